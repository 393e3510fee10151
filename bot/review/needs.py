"""What each part of the review needs, and the report lacks."""

from collections.abc import Callable, Iterator

from bot.model.report import ClusterReport
from bot.model.review import Need
from bot.model.text import code, visible


def _always(report: ClusterReport) -> bool:
    return True


def _runs_karpenter(report: ClusterReport) -> bool:
    return any(node.node_pool for node in report.nodes)


def _mounts_claims(report: ClusterReport) -> bool:
    return any(pod.claims for pod in report.pods)


def _was_refused(kind: str) -> Callable[[ClusterReport], bool]:
    """For kinds that many clusters simply have none of."""
    return lambda report: "403" in report.unread.get(kind, "")


# A kind, the part of the review that goes without it, and when that matters.
_NEEDS: tuple[tuple[str, str, Callable[[ClusterReport], bool]], ...] = (
    ("Node", "Every part of the review", _always),
    ("Pod", "Finding blockers and savings", _always),
    ("NodePool", "The review of Karpenter's nodes", _runs_karpenter),
    ("PodDisruptionBudget", "Finding pods that cannot be evicted", _always),
    ("Deployment", "Reading the autoscalers' settings", _always),
    ("DaemonSet", "Telling which DaemonSets a new node would run", _runs_karpenter),
    (
        "EC2NodeClass",
        "Sizing a type that does not run yet",
        lambda report: any(not p.spec.auto_mode for p in report.node_pools),
    ),
    ("NodeClaim", "Reading consolidation timers and drift", _runs_karpenter),
    ("Event", "Quoting Karpenter and counting interruptions", _runs_karpenter),
    ("PersistentVolumeClaim", "Moving a pod that has a volume", _mounts_claims),
    ("PersistentVolume", "Moving a pod that has a volume", _mounts_claims),
    ("CSINode", "Checking today's nodes for attach limits", _mounts_claims),
    (
        "HorizontalPodAutoscaler",
        "Judging a budget against the fewest replicas",
        _was_refused("HorizontalPodAutoscaler"),
    ),
    (
        "VerticalPodAutoscaler",
        "Comparing requests with their targets",
        _was_refused("VerticalPodAutoscaler"),
    ),
)


def needs_of(report: ClusterReport) -> Iterator[Need]:
    for kind, part, matters in _NEEDS:
        if kind not in report.kinds and matters(report):
            yield Need(part, kind, why_absent(report, kind))


def why_absent(report: ClusterReport, kind: str) -> str:
    if reason := report.unread.get(kind):
        return visible(reason)
    if report.agent_version:
        return f"Agent {code(report.agent_version)} does not send them. Upgrade it."
    if report.empty_lists:
        return (
            "The dump has none, or kubectl could not list them. `nodeopt report write` tells which."
        )
    return "The dump has none."
