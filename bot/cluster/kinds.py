"""The kinds of object that go into a report."""

from typing import NamedTuple

from bot.cluster.events import EventObject
from bot.cluster.gitops import ApplicationObject
from bot.cluster.karpenter import NodeClaimObject, NodeClassObject, NodePoolObject
from bot.cluster.nodes import CSINodeObject, NamespaceObject, NodeObject
from bot.cluster.pods import PodObject
from bot.cluster.schema import Object
from bot.cluster.storage import ClaimObject, StorageClassObject, VolumeObject
from bot.cluster.workloads import DisruptionBudgetObject, WorkloadObject


class Kind(NamedTuple):
    name: str
    group: str
    schema: type[Object]


KINDS = (
    Kind("Node", "", NodeObject),
    Kind("Pod", "", PodObject),
    Kind("Namespace", "", NamespaceObject),
    Kind("PersistentVolumeClaim", "", ClaimObject),
    Kind("PersistentVolume", "", VolumeObject),
    Kind("ReplicationController", "", WorkloadObject),
    Kind("Event", "", EventObject),
    Kind("Deployment", "apps", WorkloadObject),
    Kind("ReplicaSet", "apps", WorkloadObject),
    Kind("StatefulSet", "apps", WorkloadObject),
    Kind("DaemonSet", "apps", WorkloadObject),
    Kind("Job", "batch", WorkloadObject),
    Kind("PodDisruptionBudget", "policy", DisruptionBudgetObject),
    Kind("StorageClass", "storage.k8s.io", StorageClassObject),
    Kind("CSINode", "storage.k8s.io", CSINodeObject),
    Kind("NodePool", "karpenter.sh", NodePoolObject),
    Kind("NodeClaim", "karpenter.sh", NodeClaimObject),
    Kind("EC2NodeClass", "karpenter.k8s.aws", NodeClassObject),
    Kind("Application", "argoproj.io", ApplicationObject),
)
_BY_NAME = {kind.name: kind for kind in KINDS}


def kind_of(name: str, api_version: str) -> Kind | None:
    """Other projects have a NodePool or an Application too, so the group must agree."""
    kind = _BY_NAME.get(name)
    group = api_version.rpartition("/")[0]
    if kind and (not api_version or group in (kind.group, "events.k8s.io")):
        return kind
    return None
