"""A seeded synthetic cluster dump and its bill.

Each `work-N` NodePool is pinned to 4xlarge and about half full. The tainted `samples` pool runs one
node of every allowed type, so that each type has a measured size and a billed rate.

Run it from the repository's root: python -m benchmarks.synthetic FOLDER [PODS [POOLS [SEED]]]
"""

import csv
import json
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

NOW = datetime(2026, 11, 15, tzinfo=UTC)
FAMILIES = {"c6i": (2, 0.0425), "m6i": (4, 0.048), "r6i": (8, 0.063)}  # GiB and USD an hour, a vCPU
SIZES = {
    "large": (2, 29),
    "xlarge": (4, 58),
    "2xlarge": (8, 58),
    "4xlarge": (16, 234),
}  # vCPU, pods
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
DAEMONS = {"aws-node": (50, 128), "kube-proxy": (100, 128), "log-shipper": (100, 256)}
Json = dict[str, Any]


@dataclass(frozen=True)
class NodeType:
    name: str
    vcpu: int
    gib: float
    max_pods: int
    usd_hour: float

    @property
    def capacity_mib(self) -> int:
        return int(self.gib * 1024 * 0.96)

    @property
    def allocatable(self) -> tuple[int, int, int]:
        """Millicores, MiB and pod slots after the kubelet's reservation."""
        reserved = 70 + 5 * min(self.vcpu - 2, 2) + 2.5 * max(self.vcpu - 4, 0)
        mib = self.capacity_mib - (255 + 11 * self.max_pods) - 100
        return int(self.vcpu * 1000 - reserved), mib, self.max_pods

    @property
    def room(self) -> tuple[int, int, int]:
        """What is left for workloads once the DaemonSets run."""
        cpu, mib, slots = self.allocatable
        daemon_cpu, daemon_mib = map(sum, zip(*DAEMONS.values(), strict=True))
        return cpu - daemon_cpu, mib - daemon_mib, slots - len(DAEMONS)


@dataclass(frozen=True)
class Workload:
    name: str
    cpu: int
    mib: int
    replicas: int
    one_per_node: bool


TYPES = {
    name: NodeType(name, vcpu, vcpu * gib, max_pods, vcpu * usd_hour)
    for family, (gib, usd_hour) in FAMILIES.items()
    for size, (vcpu, max_pods) in sorted(SIZES.items())
    for name in [f"{family}.{size}"]
}


def workloads(pool: str, seed: int, pods: int) -> list[Workload]:
    rng = random.Random(f"{pool}/{seed}")
    found: list[Workload] = []
    left = pods
    while left:
        cpu = rng.choices((50, 100, 250, 500, 1000, 1500, 2000, 4000), (2, 4, 5, 5, 4, 1, 2, 1))[0]
        mib = min(max(int(cpu * rng.choice((1, 2, 2, 4, 4, 8, 12)) * 1.024) // 64 * 64, 64), 24576)
        one_per_node = rng.random() < 0.2
        replicas = rng.choice((2, 3, 3, 5)) if one_per_node else int(2 * rng.paretovariate(1.1))
        replicas = min(replicas, left, max(pods // 8, 3))
        found.append(Workload(f"{pool}-app-{len(found)}", cpu, mib, replicas, one_per_node))
        left -= replicas
    return found


def stamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def node(index: int, pool: str, kind: NodeType) -> Json:
    name, zone = f"node-{index}.ec2.internal", ZONES[index % 3]
    family, size = kind.name.split(".")
    cpu, mib, slots = kind.allocatable
    taints = [{"key": "samples", "effect": "NoSchedule"}] if pool == "samples" else []
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "topology.kubernetes.io/region": "us-east-1",
        "topology.kubernetes.io/zone": zone,
        "node.kubernetes.io/instance-type": kind.name,
        "karpenter.sh/nodepool": pool,
        "karpenter.sh/capacity-type": "on-demand",
        "karpenter.sh/registered": "true",
        "karpenter.sh/initialized": "true",
        "karpenter.k8s.aws/instance-category": family[0],
        "karpenter.k8s.aws/instance-generation": family[1],
        "karpenter.k8s.aws/instance-family": family,
        "karpenter.k8s.aws/instance-size": size,
        "karpenter.k8s.aws/instance-cpu": str(kind.vcpu),
        "karpenter.k8s.aws/instance-memory": str(int(kind.gib * 1024)),
    }
    born = stamp(NOW - timedelta(days=10))
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "creationTimestamp": born},
        "spec": {"providerID": f"aws:///{zone}/i-{index:017x}", "taints": taints},
        "status": {
            "capacity": {
                "cpu": str(kind.vcpu),
                "memory": f"{kind.capacity_mib}Mi",
                "pods": str(slots),
            },
            "allocatable": {"cpu": f"{cpu}m", "memory": f"{mib}Mi", "pods": str(slots)},
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": stamp(NOW)}],
        },
    }


def pod(name: str, app: str, owner: str, cpu: int, mib: int, spec: Json) -> Json:
    requests = {"cpu": f"{cpu}m", "memory": f"{mib}Mi"}
    container = {"name": "main", "image": f"example/{app}:1", "resources": {"requests": requests}}
    reference = {
        "apiVersion": "apps/v1",
        "kind": owner,
        "name": app,
        "uid": app,
        "controller": True,
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "kube-system" if owner == "DaemonSet" else "apps",
            "labels": {"app": app},
            "ownerReferences": [reference],
            "creationTimestamp": stamp(NOW - timedelta(days=8)),
        },
        "spec": {"containers": [container], **spec},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }


def node_pool(name: str) -> Json:
    sizes = tuple(SIZES) if name == "samples" else ("4xlarge",)
    requirements = {
        "karpenter.k8s.aws/instance-family": tuple(FAMILIES),
        "karpenter.k8s.aws/instance-size": sizes,
        "karpenter.sh/capacity-type": ("on-demand",),
        "kubernetes.io/arch": ("amd64",),
    }
    template = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [
            {"key": k, "operator": "In", "values": v} for k, v in requirements.items()
        ],
        "taints": [{"key": "samples", "effect": "NoSchedule"}] if name == "samples" else [],
    }
    disruption = {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1h"}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": {"spec": template}, "disruption": disruption},
    }


def spread(apps: list[Workload], kind: NodeType) -> list[list[tuple[Workload, int]]]:
    """Deal pods round robin over enough nodes to leave each about half full."""
    cpu, mib, slots = kind.room
    need = max(
        sum(a.cpu * a.replicas for a in apps) / cpu,
        sum(a.mib * a.replicas for a in apps) / mib,
        sum(a.replicas for a in apps) / slots,
    )
    count = max(int(need * 2) + 2, *(a.replicas for a in apps if a.one_per_node), 1)
    replicas = [(a, i) for a in sorted(apps, key=lambda a: -a.cpu) for i in range(a.replicas)]
    while True:
        nodes = [replicas[start::count] for start in range(count)]
        if all(sum(a.cpu for a, _ in n) <= cpu and sum(a.mib for a, _ in n) <= mib for n in nodes):
            return nodes
        count += 1


def cluster(pools: dict[str, list[Workload]]) -> list[Json]:
    hosts: list[tuple[str, NodeType, list[tuple[Workload, int]]]]
    hosts = [("samples", kind, []) for kind in TYPES.values()]
    for pool, apps in pools.items():
        hosts += [(pool, TYPES["m6i.4xlarge"], pods) for pods in spread(apps, TYPES["m6i.4xlarge"])]
    items = [node_pool(name) for name in ("samples", *pools)]
    for index, (pool, kind, pods) in enumerate(hosts):
        host = node(index, pool, kind)
        on_host = {"nodeName": host["metadata"]["name"]}
        items.append(host)
        for app, (cpu, mib) in DAEMONS.items():
            spec = {**on_host, "tolerations": [{"operator": "Exists"}]}
            items.append(pod(f"{app}-{index}", app, "DaemonSet", cpu, mib, spec))
        for app, i in pods:
            spec = {**on_host, "nodeSelector": {"karpenter.sh/nodepool": pool}}
            if app.one_per_node:
                selector = {"matchLabels": {"app": app.name}}
                term = {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}
                spec["affinity"] = {
                    "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
                }
            items.append(pod(f"{app.name}-{i}", app.name, "ReplicaSet", app.cpu, app.mib, spec))
    return items


def bill_rows(host: Json) -> Iterator[Json]:
    """A legacy Cost and Usage Report: a row for each of the 7 days before NOW."""
    kind = TYPES[host["metadata"]["labels"]["node.kubernetes.io/instance-type"]]
    zone, instance = host["spec"]["providerID"].split("/")[-2:]
    for days_ago in range(7, 0, -1):
        start, end = (stamp(NOW - timedelta(days=days)) for days in (days_ago, days_ago - 1))
        yield {
            "identity/LineItemId": f"{instance}-{days_ago}",
            "identity/TimeInterval": f"{start}/{end}",
            "bill/BillingPeriodStartDate": stamp(NOW.replace(day=1)),
            "lineItem/UsageAccountId": "111122223333",
            "lineItem/LineItemType": "Usage",
            "lineItem/UsageStartDate": start,
            "lineItem/UsageEndDate": end,
            "lineItem/ProductCode": "AmazonEC2",
            "lineItem/UsageType": f"BoxUsage:{kind.name}",
            "lineItem/Operation": "RunInstances",
            "lineItem/AvailabilityZone": zone,
            "lineItem/ResourceId": instance,
            "lineItem/UsageAmount": 24,
            "lineItem/CurrencyCode": "USD",
            "lineItem/UnblendedCost": round(24 * kind.usd_hour, 6),
            "lineItem/LineItemDescription": f"On Demand Linux {kind.name} Instance Hour",
            "product/instanceType": kind.name,
            "product/region": zone[:-1],
            "pricing/unit": "Hrs",
        }


def write(folder: Path, pods: int = 500, pools: int = 1, seed: int = 1) -> None:
    """Write cluster.json and cur.csv. `pods` counts the workload pods of all pools."""
    names = [f"work-{index}" for index in range(pools)]
    items = cluster({name: workloads(name, seed, pods // pools) for name in names})
    save(folder, items, [item for item in items if item["kind"] == "Node"])


def save(folder: Path, items: list[Json], billed: list[Json]) -> None:
    """Write the objects as cluster.json, and a week of the `billed` nodes as cur.csv."""
    rows = [row for host in billed for row in bill_rows(host)]
    folder.mkdir(parents=True, exist_ok=True)
    dump = {"apiVersion": "v1", "kind": "List", "items": items}
    (folder / "cluster.json").write_text(json.dumps(dump))
    with (folder / "cur.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    write(Path(sys.argv[1]), *map(int, sys.argv[2:]))
