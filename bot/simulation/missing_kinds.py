"""The kinds of object that a report lacks: what the review goes without, and what must wait.

A kind that is missing is never taken for a kind with no objects: that would be news, and a pull
request would open, close or move on it.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta

from bot.model.gitops import ARGO_INSTANCE_LABELS, ARGO_TRACKING_ID
from bot.model.history import History, KindSeen
from bot.model.report import ClusterReport
from bot.model.review import Need
from bot.model.text import code, names, visible

# kubectl prints the same empty list for "none" and for "failed", and a CRD can be reinstalled.
_EMPTY_FOR = timedelta(hours=23)

_NOT_IN_FORMAT_1 = ("CronJob", "LimitRange", "NodeClass")

_IsRead = Callable[[ClusterReport], bool]


def _always(report: ClusterReport) -> bool:
    return True


def _runs_karpenter(report: ClusterReport) -> bool:
    return any(node.node_pool for node in report.nodes)


def _uses_ec2_classes(report: ClusterReport) -> bool:
    return any(not pool.spec.auto_mode for pool in report.node_pools)


def _mounts_claims(report: ClusterReport) -> bool:
    return any(pod.claims for pod in report.pods)


def _has_budgets(report: ClusterReport) -> bool:
    return bool(report.disruption_budgets)


def _failed(kind: str) -> _IsRead:
    """Return the test for a kind that many clusters have none of: only a failed list is a gap."""
    return lambda report: report.failed_to_list(kind)


def _controls_pods(kind: str) -> _IsRead:
    return lambda report: any(pod.controlled_by(kind) for pod in report.pods)


def _is_marked_by_argo(report: ClusterReport) -> bool:
    return any(
        ARGO_TRACKING_ID in pool.marks.annotations
        or not pool.marks.labels.keys().isdisjoint(ARGO_INSTANCE_LABELS)
        for pool in report.node_pools
    )


def _is_marked_by_flux(*controllers: str) -> _IsRead:
    def is_marked(report: ClusterReport) -> bool:
        marks = [pool.marks for pool in report.node_pools]
        marks += [release.marks for release in report.flux_releases]
        return any(found.flux_owner(name)[1] for found in marks for name in controllers)

    return is_marked


# A kind, the part of the review that goes without it, and when that matters.
_NEEDS: tuple[tuple[str, str, _IsRead], ...] = (
    ("Node", "Every part of the review", _always),
    ("Pod", "Finding blockers and savings", _always),
    ("NodePool", "The review of Karpenter's nodes", _runs_karpenter),
    ("PodDisruptionBudget", "Finding pods that cannot be evicted", _always),
    ("Deployment", "Reading the autoscalers' settings", _always),
    ("DaemonSet", "Telling which DaemonSets a new node would run", _runs_karpenter),
    ("EC2NodeClass", "Sizing a type that does not run yet", _uses_ec2_classes),
    ("NodeClaim", "Reading consolidation timers and drift", _runs_karpenter),
    ("Event", "Quoting Karpenter and counting interruptions", _runs_karpenter),
    ("PersistentVolumeClaim", "Moving a pod that has a volume", _mounts_claims),
    ("PersistentVolume", "Moving a pod that has a volume", _mounts_claims),
    ("CSINode", "Checking today's nodes for attach limits", _mounts_claims),
    (
        "HorizontalPodAutoscaler",
        "Judging a budget against the fewest replicas",
        _failed("HorizontalPodAutoscaler"),
    ),
    (
        "VerticalPodAutoscaler",
        "Comparing requests with their targets",
        _failed("VerticalPodAutoscaler"),
    ),
)
# These say which repository and branch a pool is deployed from.
DEPLOYER_KINDS: dict[str, _IsRead] = {
    "Application": _is_marked_by_argo,
    "Kustomization": _is_marked_by_flux("kustomize"),
    "HelmRelease": _is_marked_by_flux("helm"),
    "GitRepository": _is_marked_by_flux("kustomize", "helm"),
}
# No pull request opens, closes or changes while one of these is missing and would be read.
_READ_WHEN: dict[str, _IsRead] = {
    "Node": _always,
    "Pod": _always,
    "Namespace": _always,
    "PodDisruptionBudget": _always,
    "Deployment": _always,
    "HorizontalPodAutoscaler": _has_budgets,
    "NodePool": _runs_karpenter,
    "NodeClaim": _runs_karpenter,
    "EC2NodeClass": _uses_ec2_classes,
    **{kind: _controls_pods(kind) for kind in ("DaemonSet", "ReplicaSet", "StatefulSet", "Job")},
    **dict.fromkeys(
        ("PersistentVolumeClaim", "PersistentVolume", "StorageClass", "CSINode"), _mounts_claims
    ),
    **DEPLOYER_KINDS,
}


def needs_of(report: ClusterReport) -> Iterator[Need]:
    """Yield each part of the review that goes without a kind."""
    for kind, part, matters in _NEEDS:
        if kind not in report.kinds and matters(report):
            yield Need(part, kind, why_absent(report, kind))


def why_absent(report: ClusterReport, kind: str) -> str:
    if reason := report.unread.get(kind):
        return visible(reason)
    if report.agent_version or (report.migrated_from == 1 and kind in _NOT_IN_FORMAT_1):
        return why_too_old(report)
    if report.empty_lists:
        return (
            "The dump has none, or kubectl could not list them. `nodeopt report write` tells which."
        )
    return "The dump has none."


def why_too_old(report: ClusterReport) -> str:
    """Say how to get the objects or the fields that the report's maker did not know of."""
    if report.agent_version:
        return f"Agent {code(report.agent_version)} does not send them. Upgrade it."
    return "An older nodeopt left them out. Write the report again with `nodeopt report write`."


def gaps_in(report: ClusterReport, history: History) -> Iterator[str]:
    """Yield each kind that a decision reads, and that failed to be read or has gone missing."""
    last_seen = {seen.kind: seen for seen in history.kinds}
    for kind, is_read in _READ_WHEN.items():
        if kind in report.kinds or not is_read(report):
            continue
        has_gone = kind in last_seen and not _has_emptied(last_seen[kind], report)
        if has_gone or report.failed_to_list(kind):
            yield kind


def describe_gaps(kinds: Sequence[str], report: ClusterReport) -> str:
    """Say which kinds the newest report lacks, and how to get them."""
    if reason := next(filter(None, map(report.unread.get, kinds)), None):
        cure = visible(reason)
    elif report.agent_version:
        cure = "Upgrade the agent."
    else:
        cure = "If the cluster has none, make reports with `nodeopt report write`, which says so."
    return f"The newest report lacks {names(kinds, len(kinds))} objects. {cure}"


def _has_emptied(seen: KindSeen, report: ClusterReport) -> bool:
    """Tell whether a kind's last object went a day ago, as far as a report can show that."""
    if report.taken_at is None or report.taken_at - seen.at < _EMPTY_FOR:
        return False
    # A dump that was made by the same commands has an empty list in the kind's place.
    listings = len(report.kinds) + report.empty_lists
    is_listed_empty = report.empty_lists > 0 and listings >= seen.listings
    is_uninstalled = seen.kind in report.unread and not report.failed_to_list(seen.kind)
    return is_listed_empty or is_uninstalled
