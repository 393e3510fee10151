"""Kubernetes objects as the API server gives them: defaults, plus the fields a test is about."""

from datetime import UTC, datetime, timedelta

from bot.cluster.dump import report_of
from bot.model import keys
from bot.scheduling.catalogue import shipped

NOW = datetime(2026, 9, 8, 12, tzinfo=UTC)
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
SIZE = "karpenter.k8s.aws/instance-size"
FAMILY = "karpenter.k8s.aws/instance-family"


def ago(**span):
    return f"{NOW - timedelta(**span):%FT%TZ}"


def report(*objects):
    """Lists of objects may stand among single ones."""
    return report_of(flat(objects), "the test")


def flat(objects):
    return [o for item in objects for o in (flat(item) if isinstance(item, list) else [item])]


def resource(api_version, kind, name, *, metadata=None, **body):
    return {
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
        **body,
    }


def owned_by(kind, name):
    return [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}]


def node(
    name="a",
    instance_type="m6i.xlarge",
    *,
    pool="general",
    zone=ZONES[0],
    capacity_type="on-demand",
    labels=None,
    annotations=None,
    allocatable=None,
    conditions=None,
    age=timedelta(days=3),
    **spec,
):
    instance = shipped().get(instance_type) or shipped()["m6i.xlarge"]
    standard = instance.labels() | {
        keys.INSTANCE_TYPE: instance_type,
        keys.HOSTNAME: name,
        keys.OS: "linux",
        keys.REGION: "us-east-1",
        keys.ZONE: zone,
        keys.NODE_POOL: pool,
        keys.CAPACITY_TYPE: pool and capacity_type,
    }
    memory_mib = instance.memory_mib * 88 // 100
    capacity = {
        "cpu": str(instance.vcpus),
        "memory": f"{memory_mib + 11 * instance.pod_slots() + 355}Mi",  # as the EKS AMI reserves
        "ephemeral-storage": "20Gi",
        "pods": str(instance.pod_slots()),
    }
    offered = capacity | {
        "cpu": f"{instance.vcpus * 1000 - 100}m",
        "memory": f"{memory_mib}Mi",
        "ephemeral-storage": "17Gi",
    }
    metadata = {
        "labels": {key: value for key, value in (standard | (labels or {})).items() if value},
        "annotations": annotations or {},
        "creationTimestamp": f"{NOW - age:%FT%TZ}",
    }
    status = {
        "capacity": capacity | (allocatable or {}),
        "allocatable": offered | (allocatable or {}),
        "conditions": [
            {"type": kind, "status": value, "lastHeartbeatTime": ago(seconds=0)}
            for kind, value in ({"Ready": "True"} | (conditions or {})).items()
        ],
    }
    spec = {"providerID": f"aws:///{zone}/i-{name}", **spec}
    return resource("v1", "Node", name, metadata=metadata, spec=spec, status=status)


def container(name="main", *, limits=None, requests=None, **fields):
    resources = {"requests": requests or {}, "limits": limits or {}}
    return {"name": name, "image": "example/app:1", "resources": resources, **fields}


def pod(
    name="web-0",
    on="a",
    *,
    cpu="100m",
    memory="128Mi",
    namespace="default",
    labels=None,
    annotations=None,
    owner="ReplicaSet",
    terminating=False,
    status=None,
    **spec,
):
    """Its `app` label and its owner are named after it: `web` for web-0."""
    app = name.rpartition("-")[0] or name
    metadata = {
        "namespace": namespace,
        "labels": {"app": app} | (labels or {}),
        "annotations": annotations or {},
        "ownerReferences": owned_by(owner, app) if owner else [],
        "creationTimestamp": ago(days=2),
        "deletionTimestamp": ago(minutes=1) if terminating else None,
    }
    spec = {
        "nodeName": on,
        "containers": [container(requests={"cpu": cpu, "memory": memory})],
        **spec,
    }
    running = {
        "phase": "Running" if on else "Pending",
        "startTime": ago(days=2),
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return resource(
        "v1", "Pod", name, metadata=metadata, spec=spec, status=running | (status or {})
    )


def replicas(app, nodes, **fields):
    """One pod on each of the named nodes; name a node twice for two."""
    return [pod(f"{app}-{index}", name, **fields) for index, name in enumerate(nodes)]


def workload(kind, name, *, namespace="default", owner=None, count=None, labels=None, **pod_spec):
    metadata = {
        "namespace": namespace,
        "labels": labels or {},
        "ownerReferences": owned_by(*owner) if owner else [],
    }
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [container()], **pod_spec},
    }
    group = {"Job": "batch/v1", "ReplicationController": "v1"}.get(kind, "apps/v1")
    return resource(
        group, kind, name, metadata=metadata, spec={"replicas": count, "template": template}
    )


def karpenter(version="1.14.1", **env):
    variables = [{"name": name, "value": value} for name, value in env.items()]
    controller = container(image=f"example/karpenter/controller:{version}", env=variables)
    return workload("Deployment", "karpenter", namespace="karpenter", containers=[controller])


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_affinity(*terms):
    """Each term is a list of expressions."""
    return {
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": t} for t in terms]}}
    }


def term(app, key=keys.HOSTNAME, **fields):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **fields}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def together(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def spread(app, key=keys.ZONE, **fields):
    return term(app, key, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | fields


def pdb(app, allowed=0, *, name=None, namespace="default", **spec):
    return resource(
        "policy/v1",
        "PodDisruptionBudget",
        name or app,
        metadata={"namespace": namespace},
        spec={"selector": {"matchLabels": {"app": app}}, **spec},
        status={"disruptionsAllowed": allowed},
    )


def namespace(name, **labels):
    return resource("v1", "Namespace", name, metadata={"labels": labels})


def mounts(*claims):
    return [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]


def bound_volume(name, *expressions, local=False, size="10Gi", storage_class="gp3"):
    """A claim and its volume."""
    source = (
        {"local": {"path": "/data"}}
        if local
        else {"csi": {"driver": keys.EBS_DRIVER, "volumeHandle": f"vol-{name}"}}
    )
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}}
    volume = {
        **source,
        "capacity": {"storage": size},
        "nodeAffinity": affinity if expressions else None,
    }
    claim = {"volumeName": f"pv-{name}", "storageClassName": storage_class}
    status = {"phase": "Bound", "capacity": {"storage": size}}
    return [
        resource("v1", "PersistentVolumeClaim", name, spec=claim, status=status),
        resource("v1", "PersistentVolume", f"pv-{name}", spec=volume),
    ]


def node_pool(
    name="general",
    requirements=None,
    *,
    extra=(),
    policy="WhenEmptyOrUnderutilized",
    after="1m",
    budgets=None,
    template=None,
    labels=None,
    status=None,
    **spec,
):
    """`requirements` maps keys to `In` values, None dropping a default. `extra` has the rest."""
    lists = {keys.CAPACITY_TYPE: ["on-demand"], keys.ARCH: ["amd64"], FAMILY: ["m6i"]} | (
        requirements or {}
    )
    claim = {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [*(expression(k, "In", *v) for k, v in lists.items() if v), *extra],
        **(template or {}),
    }
    spec |= {
        "template": {"metadata": {"labels": labels or {}}, "spec": claim},
        "disruption": {
            "consolidationPolicy": policy,
            "consolidateAfter": after,
            "budgets": budgets,
        },
    }
    return resource(
        "karpenter.sh/v1", "NodePool", name, spec=spec, status={"resources": status or {}}
    )


def node_class(zones=ZONES, **spec):
    spec = {"amiSelectorTerms": [{"alias": "al2023@latest"}], **spec}
    status = {"subnets": [{"id": f"subnet-{zone}", "zone": zone} for zone in zones]}
    return resource("karpenter.k8s.aws/v1", "EC2NodeClass", "default", spec=spec, status=status)


def group_node(
    name="a", instance_type="m6i.xlarge", *, group="workers", spot=False, labels=None, **fields
):
    own = {keys.NODE_GROUP: group, keys.GROUP_CAPACITY_TYPE: "SPOT" if spot else "ON_DEMAND"}
    built = node(name, instance_type, pool=None, labels=own | (labels or {}), **fields)
    kept = {k: v for k, v in built["metadata"]["labels"].items() if not k.startswith("karpenter")}
    return built | {"metadata": built["metadata"] | {"labels": kept}}


def cluster_autoscaler(*flags, version="1.32.0"):
    image = f"example/cluster-autoscaler:v{version}"
    scaler = container(image=image, command=["./cluster-autoscaler", *flags])
    return workload(
        "Deployment", "cluster-autoscaler", namespace="kube-system", containers=[scaler]
    )


def event(reason, message="", *, on="a", kind="Node", **age):
    subject, at = {"kind": kind, "name": on}, ago(**(age or {"minutes": 5}))
    name = f"{on}.{kind}.{reason}.{at}"
    return resource(
        "v1",
        "Event",
        name,
        reason=reason,
        message=message,
        involvedObject=subject,
        lastTimestamp=at,
    )
