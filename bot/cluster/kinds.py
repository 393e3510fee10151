"""The kinds of object that go into a report."""

import unicodedata
from typing import NamedTuple

from bot.cluster.argocd import ApplicationObject
from bot.cluster.containers import LimitRangeObject
from bot.cluster.events import EventObject
from bot.cluster.flux import GitRepositoryObject, HelmReleaseObject, KustomizationObject
from bot.cluster.karpenter import (
    NodeClaimObject,
    NodePoolObject,
    ProvisionerObject,
)
from bot.cluster.node_classes import AutoModeClassObject, NodeClassObject
from bot.cluster.nodes import CSINodeObject, NamespaceObject, NodeObject
from bot.cluster.pod_autoscalers import HorizontalAutoscalerObject, VerticalAutoscalerObject
from bot.cluster.pods import PodObject
from bot.cluster.schema import Object
from bot.cluster.storage import ClaimObject, StorageClassObject, VolumeObject
from bot.cluster.workloads import DisruptionBudgetObject, WorkloadObject


class ApiResource(NamedTuple):
    name: str
    group: str
    schema: type[Object]
    namespaced: bool = True
    versions: tuple[str, ...] = ("v1",)  # the most preferred first

    @property
    def plural(self) -> str:
        name = self.name.lower()
        if name.endswith("y"):
            return f"{name[:-1]}ies"
        return f"{name}es" if name.endswith("s") else f"{name}s"

    @property
    def resource(self) -> str:
        """The name that kubectl and RBAC know it by."""
        return f"{self.plural}.{self.group}".rstrip(".")

    @property
    def custom(self) -> bool:
        """Whether it needs a CRD."""
        return self.group not in ("", "apps", "batch", "policy", "autoscaling", "storage.k8s.io")

    @property
    def essential(self) -> bool:
        """Whether a passing failure to list it leaves no report worth having."""
        return self.name in ("Node", "Pod")

    @property
    def why_forbidden(self) -> str:
        return f"no permission to read {self.resource} (HTTP 403)"

    @property
    def why_not_installed(self) -> str:
        return f"the cluster has no CRD {self.resource}"


_KARPENTER = ("v1", "v1beta1")
_FLUX = ("v1", "v1beta2")
_CLUSTER_WIDE = False

KINDS = (
    ApiResource("Node", "", NodeObject, _CLUSTER_WIDE),
    ApiResource("Pod", "", PodObject),
    ApiResource("Namespace", "", NamespaceObject, _CLUSTER_WIDE),
    ApiResource("PersistentVolumeClaim", "", ClaimObject),
    ApiResource("PersistentVolume", "", VolumeObject, _CLUSTER_WIDE),
    ApiResource("ReplicationController", "", WorkloadObject),
    ApiResource("LimitRange", "", LimitRangeObject),
    ApiResource("Event", "", EventObject),
    ApiResource("Deployment", "apps", WorkloadObject),
    ApiResource("ReplicaSet", "apps", WorkloadObject),
    ApiResource("StatefulSet", "apps", WorkloadObject),
    ApiResource("DaemonSet", "apps", WorkloadObject),
    ApiResource("Job", "batch", WorkloadObject),
    ApiResource("CronJob", "batch", WorkloadObject),
    ApiResource("PodDisruptionBudget", "policy", DisruptionBudgetObject),
    ApiResource(
        "HorizontalPodAutoscaler", "autoscaling", HorizontalAutoscalerObject, versions=("v2",)
    ),
    ApiResource("VerticalPodAutoscaler", "autoscaling.k8s.io", VerticalAutoscalerObject),
    ApiResource("StorageClass", "storage.k8s.io", StorageClassObject, _CLUSTER_WIDE),
    ApiResource("CSINode", "storage.k8s.io", CSINodeObject, _CLUSTER_WIDE),
    ApiResource("NodePool", "karpenter.sh", NodePoolObject, _CLUSTER_WIDE, _KARPENTER),
    ApiResource("NodeClaim", "karpenter.sh", NodeClaimObject, _CLUSTER_WIDE, _KARPENTER),
    ApiResource("Provisioner", "karpenter.sh", ProvisionerObject, _CLUSTER_WIDE, ("v1alpha5",)),
    ApiResource("EC2NodeClass", "karpenter.k8s.aws", NodeClassObject, _CLUSTER_WIDE, _KARPENTER),
    ApiResource("NodeClass", "eks.amazonaws.com", AutoModeClassObject, _CLUSTER_WIDE),
    ApiResource("Application", "argoproj.io", ApplicationObject, versions=("v1alpha1",)),
    ApiResource(
        "Kustomization", "kustomize.toolkit.fluxcd.io", KustomizationObject, versions=_FLUX
    ),
    ApiResource("GitRepository", "source.toolkit.fluxcd.io", GitRepositoryObject, versions=_FLUX),
    ApiResource(
        "HelmRelease",
        "helm.toolkit.fluxcd.io",
        HelmReleaseObject,
        versions=("v2", "v2beta2", "v2beta1"),
    ),
)
_BY_NAME = {kind.name: kind for kind in KINDS}
_BY_LETTERS = {kind.name.lower(): kind for kind in KINDS}


def kind_of(name: str, api_version: str) -> ApiResource | None:
    """Return the kind if its group agrees: other projects have a NodePool or an Application too."""
    kind = _BY_NAME.get(name)
    group = api_version.rpartition("/")[0]
    if kind and (not api_version or group in (kind.group, "events.k8s.io")):
        return kind
    return None


def misspelt(name: str) -> ApiResource | None:
    """Return the kind that `name` would be, but for case, spaces or punctuation."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name))).lower()
    return None if name in _BY_NAME else _BY_LETTERS.get(letters)
