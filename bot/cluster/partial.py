"""Detect a dump that has only some of the cluster's pods, and keep it from passing for the whole.

kubectl's output does not say what was asked for, so each rule looks for something in the dump
that a missing pod would explain, and a whole cluster would not.
"""

from collections import Counter
from collections.abc import Callable
from datetime import timedelta

from msgspec.structs import replace

from bot.cluster.kinds import KINDS
from bot.model import keys
from bot.model.nodes import Node
from bot.model.report import ClusterReport
from bot.model.text import count, quoted

_SYSTEM = "kube-system"
_BUILT_IN = {"default", _SYSTEM, "kube-public", "kube-node-lease"}
_SETTLING = timedelta(minutes=10)  # by then a node has its DaemonSets' pods
_IDLE_NAMESPACES = 3  # fewer may well be empty
# Kinds are listed one after another, so a few objects come and go in between.
_CHURN = 0.1


def without_partial_kinds(report: ClusterReport) -> ClusterReport:
    """Return the report, with every namespaced kind unread if it shows only a part of them."""
    if report.agent_version or "Pod" not in report.kinds:
        return report
    sign = next(filter(None, (rule(report) for rule in _RULES)), None)
    if sign is None:
        return report
    reason = (
        f"The dump has only a part of the cluster: {sign}. "
        "Dump it again with --all-namespaces and no selector, or use --context."
    )
    namespaced = {kind.name for kind in KINDS if kind.namespaced} - set(report.not_installed)
    return replace(
        report,
        kinds=tuple(kind for kind in report.kinds if kind not in namespaced),
        unread=report.unread | dict.fromkeys(sorted(namespaced), reason),
        pods=(),
        containers=None,
        restarts=None,
        workloads=(),
        limit_ranges=(),
        disruption_budgets=(),
        horizontal_autoscalers=(),
        vertical_autoscalers=(),
        claims=(),
        events=(),
        karpenter=None,
        cluster_autoscaler=None,
        vpc_cni=None,
        termination_handlers=None,
        applications=(),
        flux_kustomizations=(),
        flux_releases=(),
        flux_repositories=(),
        other_deployers=None,
    )


def _no_system_pod(report: ClusterReport) -> str | None:
    """Notice a dump with no system pod. Outside Auto Mode, a node gets its network from a pod."""
    nodes = _nodes_with_daemons(report)
    # Objects that were written by hand have neither of these, and often no system pod.
    is_real = _SYSTEM in report.namespaces or any(node.kubelet_version for node in nodes)
    if nodes and is_real and not any(pod.namespace == _SYSTEM or pod.daemon for pod in report.pods):
        return f"it has no pod of {_SYSTEM} or of a DaemonSet"
    return None


def _bare_nodes(report: ClusterReport) -> str | None:
    nodes, occupied = _nodes_with_daemons(report), {pod.node for pod in report.pods}
    bare = [node for node in nodes if node.name not in occupied]
    # A report of the first release has no kubelet versions, so it takes more nodes to tell.
    is_telling = len(bare) > 2 or any(node.kubelet_version for node in bare)
    if is_telling and 2 * len(bare) >= len(nodes):
        return f"it has no pod at all on {len(bare):,} of {count(len(nodes), 'node')}"
    return None


def _workloads_without_pods(report: ClusterReport) -> str | None:
    if not any(workload.ready_pods for workload in report.workloads):
        return None
    owners = {
        (pod.namespace, owner.kind, owner.name)
        for pod in report.pods
        for owner in (pod.controller, pod.workload)
        if owner
    }
    missing = [
        workload
        for workload in report.workloads
        if workload.ready_pods
        and workload.kind in ("Deployment", "StatefulSet", "DaemonSet")
        and (workload.namespace, workload.kind, workload.name) not in owners
    ]
    if len(missing) > 1 and sum(workload.ready_pods for workload in missing) > _CHURN * len(
        report.pods
    ):
        example = quoted(f"{missing[0].namespace}/{missing[0].name}")
        return f"it has none of the ready pods of {len(missing):,} workloads, such as {example}"
    return None


def _volumes_of_other_namespaces(report: ClusterReport) -> str | None:
    if "PersistentVolumeClaim" not in report.kinds:
        return None
    bound = Counter(volume.claim_namespace for volume in report.volumes if volume.claim_namespace)
    absent = bound.keys() - _namespaces_shown(report)
    if sum(bound[name] for name in absent) > _CHURN * bound.total():
        return f"it has nothing of the namespace {quoted(min(absent))}, where a volume is bound"
    return None


def _one_namespace_of_many(report: ClusterReport) -> str | None:
    shown = _namespaces_shown(report)
    others = report.namespaces.keys() - shown - _BUILT_IN
    if report.nodes and len(shown) <= 1 and len(others) >= _IDLE_NAMESPACES:
        return f"it has nothing of {len(others):,} namespaces, such as {quoted(min(others))}"
    return None


_RULES: tuple[Callable[[ClusterReport], str | None], ...] = (
    _no_system_pod,
    _bare_nodes,
    _workloads_without_pods,
    _volumes_of_other_namespaces,
    _one_namespace_of_many,
)


def _nodes_with_daemons(report: ClusterReport) -> list[Node]:
    """Return the nodes that cannot work without a DaemonSet's pod."""

    def has_settled(node: Node) -> bool:
        if node.created_at is None or report.taken_at is None:
            return False
        return node.ready and not node.deleted_at and report.taken_at - node.created_at > _SETTLING

    return [
        node
        for node in report.nodes
        if has_settled(node)
        and node.labels.get(keys.COMPUTE_TYPE) not in ("auto", "fargate")
        and node.labels.get(keys.OS) != "windows"
    ]


def _namespaces_shown(report: ClusterReport) -> set[str]:
    groups = (report.pods, report.workloads, report.claims)
    return {item.namespace for group in groups for item in group}
