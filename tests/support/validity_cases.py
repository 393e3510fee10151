"""Good and bad NodePools and EC2NodeClasses: each a sound object with a few fields set."""

import copy
import re
from typing import NamedTuple

GONE = object()
AWS = "karpenter.k8s.aws"
CLAIM = "spec.template.spec"
LABELS = "spec.template.metadata.labels"
AFTER, POLICY = "spec.disruption.consolidateAfter", "spec.disruption.consolidationPolicy"
REFERENCE = f"{CLAIM}.nodeClassRef"


class Case(NamedTuple):
    found: dict
    is_valid: bool
    before: dict | None = None


def changed(document, changes):
    document = copy.deepcopy(document)
    for path, value in changes.items():
        *parents, last = (int(s) if s.isdigit() else s for s in re.findall(r"[^.\[\]]+", path))
        inner = document
        for step in parents:
            inner = inner[step] if isinstance(step, int) else inner.setdefault(step, {})
        if value is GONE:
            del inner[last]
        else:
            inner[last] = copy.deepcopy(value)
    return document


POOL = {
    "apiVersion": "karpenter.sh/v1",
    "kind": "NodePool",
    "metadata": {"name": "general"},
    "spec": {
        "template": {
            "spec": {
                "nodeClassRef": {"group": AWS, "kind": "EC2NodeClass", "name": "default"},
                "requirements": [
                    {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}
                ],
            }
        },
        "disruption": {"consolidateAfter": "1m"},
    },
}
BETA_POOL = changed(
    POOL, {"apiVersion": "karpenter.sh/v1beta1", f"{REFERENCE}.group": GONE, AFTER: GONE}
)
CLASS = {
    "apiVersion": f"{AWS}/v1",
    "kind": "EC2NodeClass",
    "metadata": {"name": "default"},
    "spec": {
        "role": "node",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": [{"tags": {"karpenter.sh/discovery": "shop"}}],
        "securityGroupSelectorTerms": [{"id": "sg-0a1"}],
    },
}


def requirement(key="team", operator="In", values=("a",), **more):
    entry = {"key": key, "operator": operator, **more}
    return {f"{CLAIM}.requirements": [entry | ({} if values is None else {"values": list(values)})]}


def budget(**fields):
    return {"spec.disruption.budgets": [fields]}


def taint(key="team", effect="NoSchedule", **more):
    return {f"{CLAIM}.taints": [{"key": key, "effect": effect, **more}]}


def amis(*terms, **spec):
    return {"spec.amiSelectorTerms": list(terms)} | {f"spec.{k}": v for k, v in spec.items()}


def disk(**ebs):
    return {"spec.blockDeviceMappings": [{"deviceName": "/dev/xvda", "ebs": ebs}]}


def interfaces(*slots):
    names = ("networkCardIndex", "deviceIndex", "interfaceType")
    return {"spec.networkInterfaces": [dict(zip(names, slot, strict=True)) for slot in slots]}


GOOD_POOLS = [
    {},
    {"spec.disruption": GONE},
    {"spec.disruption": None, "spec.limits": {"cpu": None}, f"{CLAIM}.taints": None},
    {"metadata.name": "a.b-1", "metadata.namespace": "karpenter"},
    {"metadata.labels": {"example.com/team": ""}, "metadata.annotations": {"A.b/c": "x y"}},
    {f"{CLAIM}.requirements": []},
    {f"{REFERENCE}.group": "eks.amazonaws.com", f"{REFERENCE}.kind": "NodeClass"},
    *({AFTER: timer} for timer in ("0s", "1h30m", "Never")),
    *({POLICY: policy} for policy in ("WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced")),
    {f"{CLAIM}.expireAfter": "Never", f"{CLAIM}.terminationGracePeriod": "48h"},
    {"spec.limits": {"cpu": 1000, "memory": "1.5Ti", "nvidia.com/gpu": "1e3"}},
    {"spec.weight": 100},
    {"spec.replicas": 0, "spec.limits": {"nodes": 5}},
    {LABELS: {"karpenter.sh/capacity-type": "spot", "node-role.kubernetes.io/web": ""}},
    requirement(f"{AWS}/instance-generation", "Gt", ["4"]),
    requirement(f"{AWS}/instance-cpu", "Lte", ["+16"]),
    requirement(f"{AWS}/instance-tenancy"),
    requirement("karpenter.sh/capacity-type", values=["ondemand"]),
    requirement(values=["not a label value"]),
    requirement(values=["a", "b"], minValues=2),
    requirement(operator="Exists", values=None, minValues=5),
    requirement(operator="NotIn", values=[]),
    budget(),
    budget(nodes="0", schedule="0 9 * * mon-fri", duration="8h", reasons=["Drifted", "Empty"]),
    budget(nodes="100%", schedule="@daily", duration="1h30m0s"),
    budget(schedule="a b c d e f", duration="10m"),
    taint("nvidia.com/gpu", value="true"),
    taint(effect="NoExecute", timeAdded="2025-01-31T12:00:00Z"),
]
BAD_POOLS = [
    {"spec": GONE},
    {"spec.template": GONE},
    {"specs": {}},
    *({"metadata.name": name} for name in (GONE, "General", "a_b")),
    {"metadata.namespace": 101},
    {"metadata.labels": {"team": 1}},
    {"metadata.labels": {"a b": "c"}},
    {"metadata.label": {"a": "b"}},
    *({REFERENCE + part: GONE} for part in ("", ".group", ".kind", ".name")),
    {f"{REFERENCE}.name": ""},
    {f"{REFERENCE}.group": f"{AWS}/v1"},
    {f"{REFERENCE}.apiVersion": f"{AWS}/v1"},
    *({f"{CLAIM}.requirements": value} for value in (GONE, {"key": "a"}, [None])),
    {f"{CLAIM}.requirements": [{"key": "a", "operator": "Exists"}] * 101},
    {f"{CLAIM}.kubelet": {"maxPods": 110}},
    {"spec.template.taints": []},
    {"spec.disruption.expireAfter": "720h"},
    *({AFTER: timer} for timer in (GONE, None, "1d", "1.5h", "never", "30", 30, "1m\n")),
    *({POLICY: policy} for policy in ("WhenUnderutilized", "Always")),
    {f"{CLAIM}.expireAfter": "30d"},
    {f"{CLAIM}.terminationGracePeriod": "Never"},
    *({"spec.limits": {"memory": size}} for size in ("100GB", "1 Gi", 0.5, True)),
    *({"spec.weight": weight} for weight in (0, 101, "10")),
    {"spec.replicas": -1},
    {"spec.replicas": 2, "spec.weight": 1},
    {"spec.replicas": 2, "spec.limits": {"cpu": 5}},
    *({LABELS: {"team": value}} for value in (True, "a b", "-a", "a" * 64)),
    *({LABELS: {key: "a"}} for key in ("karpenter.sh/nodepool", f"{AWS}/team")),
    *map(requirement, ("kubernetes.io/hostname", "karpenter.sh/nodepool", "mykarpenter.sh/a")),
    *map(requirement, (f"{AWS}/instance-type", f"{AWS}/instance-sizes", "a/b/c", "")),
    *(requirement(operator=operator) for operator in ("in", "Equals")),
    *(requirement(values=values) for values in (None, [], [4])),
    *(requirement(operator="Gt", values=v) for v in (None, ["1", "2"], ["-1"], ["1.5"], ["a"])),
    *(requirement(minValues=least) for least in (0, 2)),
    *(budget(nodes=nodes) for nodes in (0, "101%", "2.5%", "-1")),
    budget(schedule="@daily"),
    budget(duration="1h"),
    budget(schedule="0 9 * *", duration="1h"),
    *(budget(schedule="@daily", duration=span) for span in ("30s", "1d", "30m1h")),
    *(budget(reasons=reasons) for reasons in (["Expired"], ["Empty", "Empty"], "Empty")),
    taint(effect="NoScheduled"),
    taint(effect=None),
    taint(key=""),
    *(taint(value=value) for value in ("", True, "a b")),
    taint(operator="Exists"),
]
GOOD_BETA_POOLS = [
    {},
    {POLICY: "WhenUnderutilized", AFTER: "Never", "spec.disruption.expireAfter": "720h"},
    {POLICY: "WhenEmpty", AFTER: "30s"},
    {f"{CLAIM}.kubelet": {"maxPods": 110}},
    {LABELS: {"node-restriction.kubernetes.io/team": "a"}},
]
BAD_BETA_POOLS = [
    {POLICY: "WhenEmpty"},
    {POLICY: "WhenEmptyOrUnderutilized"},
    {AFTER: "30s"},
    {f"{CLAIM}.expireAfter": "720h"},
    {f"{REFERENCE}.group": AWS},
    {LABELS: {"node-role.kubernetes.io/web": ""}},
    budget(reasons=["Empty"]),
    requirement(operator="Gte", values=["1"]),
]
SOFT = {"evictionSoft": {"memory.available": "5%"}}
GOOD_CLASSES = [
    {},
    {"spec.role": GONE, "spec.instanceProfile": "node"},
    {"spec.userData": "#!/bin/sh\n", "spec.tags": {"team": ""}, "spec.ipPrefixCount": 1},
    {"spec.metadataOptions": {"httpPutResponseHopLimit": 2}, "spec.detailedMonitoring": False},
    {"spec.kubelet": SOFT | {"evictionSoftGracePeriod": {"memory.available": "1m"}}},
    {"spec.kubelet": {"kubeReserved": {"cpu": "200m"}, "imageGCHighThresholdPercent": 80}},
    {"spec.subnetSelectorTerms": [{"id": "subnet-1", "tags": {"a": "b"}}, {"id": "subnet-2"}]},
    {"spec.capacityReservationSelectorTerms": [{"tags": {"a": "b"}, "ownerID": "1" * 12}]},
    {"spec.placementGroupSelector": {"name": "a"}, "spec.connectionTracking": {"udpTimeout": 30}},
    amis({"alias": "bottlerocket@v1.30.0"}, amiFamily="Custom"),
    amis({"id": "ami-0a1"}, {"name": "a", "owner": "self"}, amiFamily="AL2023"),
    disk(volumeSize="100Gi", volumeType="gp3", encrypted=True),
    disk(snapshotID="snap-1", volumeInitializationRate=100),
    interfaces((0, 0, "interface"), (0, 1, "efa-only")),
]
BAD_CLASSES = [
    *({"spec.role": role} for role in (GONE, "")),
    {"spec.instanceProfile": "node"},
    *({"spec.subnetSelectorTerms": terms} for terms in (GONE, [], [{}], [{"id": "vpc-1"}])),
    {"spec.subnetSelectorTerms": [{"tags": {"karpenter.sh/discovery": ""}}]},
    {"spec.securityGroupSelectorTerms": [{"id": "sg-1", "name": "a"}]},
    {"spec.capacityReservationSelectorTerms": []},
    {"spec.placementGroupSelector": {"name": "a", "id": "pg-1"}},
    {"spec.tags": {"kubernetes.io/cluster/shop": "owned"}},
    {"spec.tags": {"cost-centre": 12}},
    {"spec.userdata": "a"},
    {"spec.metadataOptions": {"httpPutResponseHopLimit": 65}},
    {"spec.instanceStorePolicy": "RAID1"},
    {"spec.kubelet": SOFT},
    {"spec.kubelet": {"kubeReserved": {"cpu": 1}}},
    {"spec.kubelet": {"evictionHard": {"memory": "5%"}}},
    {"spec.kubelet": {"imageGCHighThresholdPercent": 50, "imageGCLowThresholdPercent": 50}},
    *(amis({"alias": alias}) for alias in ("al2023", "ubuntu@latest", "windows2022@v1")),
    amis({"alias": "al2023@latest"}, amiFamily="AL2"),
    amis({"alias": "al2023@latest"}, {"id": "ami-1"}),
    amis({"id": "ami-1"}),
    *(disk(volumeSize=size) for size in (100, "100GB", "0Gi", "512Mi", "18Ti")),
    disk(volumeType="gp3"),
    interfaces((0, 1, "interface")),
    interfaces((0, 0, "interface"), (0, 1, "efa-only"), (0, 2, "efa-only")),
]
STATIC = changed(POOL, {"spec.replicas": 2})
UPDATES = [
    (POOL, {f"{REFERENCE}.name": "other"}, True),
    (POOL, {f"{REFERENCE}.kind": "NodeClass"}, False),
    (POOL, {f"{REFERENCE}.group": "eks.amazonaws.com"}, False),
    (POOL, {"spec.replicas": 2}, False),
    (STATIC, {"spec.replicas": 3}, True),
    (STATIC, {"spec.replicas": GONE}, False),
    (CLASS, {"spec.role": "other"}, True),
    (CLASS, {"spec.role": GONE, "spec.instanceProfile": "node"}, True),
]

CASES = [
    Case(changed(base, changes), is_valid)
    for base, good, bad in (
        (POOL, GOOD_POOLS, BAD_POOLS),
        (BETA_POOL, GOOD_BETA_POOLS, BAD_BETA_POOLS),
        (CLASS, GOOD_CLASSES, BAD_CLASSES),
    )
    for is_valid, table in ((True, good), (False, bad))
    for changes in table
] + [Case(changed(before, changes), is_valid, before) for before, changes, is_valid in UPDATES]
