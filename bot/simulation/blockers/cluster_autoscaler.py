"""What stops the Cluster Autoscaler from removing a node (simulator/drainability/rules)."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from bot.model import keys
from bot.model.duration import in_words
from bot.model.pods import Pod
from bot.model.text import code, names
from bot.simulation.blockers.eviction import BlockerRule, Verdict, disruption_budget
from bot.simulation.blockers.placement import nowhere_else
from bot.simulation.cluster import Cluster
from bot.simulation.cluster_autoscaler import UNKNOWN_VERSION
from bot.simulation.once import once_per_cluster

_CUSTOM_CONTROLLERS = "skip-nodes-with-custom-controller-pods"
_SYSTEM_PODS = "skip-nodes-with-system-pods"
_LOCAL_STORAGE = "skip-nodes-with-local-storage"
_KNOWN_CONTROLLERS = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job", "DaemonSet")
_ANNOTATE = f'annotate it `{keys.SAFE_TO_EVICT}: "true"`'

# One annotation clears them all.
WAIVED_REASONS = (
    "no-controller",
    "custom-controller",
    "kube-system-no-pdb",
    "not-safe-to-evict",
    "local-storage",
)

# Ends the list for a pod: no later rule about eviction applies to it.
Waiver = Callable[[Pod, Cluster], bool]


def owner_gone(pod: Pod, cluster: Cluster) -> Verdict | None:
    owner = pod.controller
    if (
        owner is None
        or owner.kind not in _KNOWN_CONTROLLERS
        or owner.kind not in cluster.report.kinds
    ):
        return None
    workload = cluster.workloads.get((pod.namespace, owner.kind, owner.name))
    if workload is None:
        detail = f"Its {owner.kind} {code(owner.name)} no longer exists."
        return Verdict("owner-gone", detail, "Delete the pod.")
    least = cluster.cluster_autoscaler.number("min-replica-count", 0)
    if owner.kind.startswith("Replica") and (workload.replicas or least) < least:
        detail = (
            f"{code(pod.workload_key)} has fewer replicas than `--min-replica-count={least:g}`."
        )
        return Verdict("too-few-replicas", detail, "Add replicas, or lower the flag.")
    return None


def is_safe_to_evict(pod: Pod, cluster: Cluster) -> bool:
    return pod.annotations.get(keys.SAFE_TO_EVICT) == "true" or _is_daemon(pod)


def runs_to_completion(pod: Pod, cluster: Cluster) -> Verdict | None:
    value = pod.annotations.get(keys.SAFE_TO_EVICT)
    if value != "on-completion" or cluster.cluster_autoscaler.version < (1, 36):
        return None
    detail = f"{code(pod.workload_key)} is annotated `{keys.SAFE_TO_EVICT}: on-completion`."
    return Verdict("on-completion", detail, "Wait for it to finish.")


def no_controller(pod: Pod, cluster: Cluster) -> Verdict | None:
    if pod.controller is None:
        detail = f"{code(pod.key)} has no controller to recreate it."
        return Verdict("no-controller", detail, f"Run it in a Deployment, or {_ANNOTATE}.")
    return None


def custom_controller(pod: Pod, cluster: Cluster) -> Verdict | None:
    if pod.controller is None or pod.controller.kind in _KNOWN_CONTROLLERS:
        return None
    return Verdict(
        "custom-controller",
        f"Its controller is {code(pod.controller)}, and `--{_CUSTOM_CONTROLLERS}` is on.",
        f"Turn the flag off, or {_ANNOTATE}.",
    )


def has_outlasted_its_grace(pod: Pod, cluster: Cluster) -> bool:
    """Tell whether a system pod with no PDB is past the hour after which 1.33 evicts it."""
    left = _system_grace_left(pod, cluster)
    applies = cluster.cluster_autoscaler.is_on(_SYSTEM_PODS) and _is_bare_system_pod(pod, cluster)
    return applies and left is not None and left < timedelta()


def system_pod(pod: Pod, cluster: Cluster) -> Verdict | None:
    if not _is_bare_system_pod(pod, cluster):
        return None
    left = _system_grace_left(pod, cluster)
    lapses = "" if left is None else f" That lapses in {in_words(left)}."
    return Verdict(
        "kube-system-no-pdb",
        f"{code(pod.workload_key)} has no PodDisruptionBudget, "
        f"and `--{_SYSTEM_PODS}` is on.{lapses}",
        "Give it a PodDisruptionBudget with `maxUnavailable: 1`.",
    )


def not_safe_to_evict(pod: Pod, cluster: Cluster) -> Verdict | None:
    if pod.annotations.get(keys.SAFE_TO_EVICT) != "false":
        return None
    detail = f'{code(pod.workload_key)} is annotated `{keys.SAFE_TO_EVICT}: "false"`.'
    return Verdict("not-safe-to-evict", detail, "Remove the annotation, if it can stand a restart.")


def blocking_volumes(pod: Pod) -> set[str]:
    # Upstream does not trim the names.
    exempt = pod.annotations.get(keys.SAFE_TO_EVICT_VOLUMES, "").split(",")
    return set(pod.local_volumes).difference(exempt)


def local_storage(pod: Pod, cluster: Cluster) -> Verdict | None:
    if not (volumes := blocking_volumes(pod)):
        return None
    annotation = f"{keys.SAFE_TO_EVICT_VOLUMES}: {','.join(pod.local_volumes)}"
    return Verdict(
        "local-storage",
        f"{code(pod.workload_key)} keeps {names(volumes)} on the node, "
        f"and `--{_LOCAL_STORAGE}` is on.",
        f"If those files can go, annotate it {code(annotation)}.",
    )


def stranded(pod: Pod, cluster: Cluster) -> Verdict | None:
    """Expendable pods take no room in the autoscaler's simulation."""
    if not (verdict := nowhere_else(pod, cluster)) or not (expendable := expendable_pods(cluster)):
        return verdict
    scheduler = cluster.scheduler
    with scheduler.trial():
        for other in expendable:
            scheduler.unbind(other, scheduler.hosts[other.node or ""])
        return nowhere_else(pod, cluster)


@once_per_cluster
def expendable_pods(cluster: Cluster) -> list[Pod]:
    return [pod for host in cluster.hosts for pod in host.movable() if is_expendable(pod, cluster)]


def is_expendable(pod: Pod, cluster: Cluster) -> bool:
    return pod.priority < cluster.cluster_autoscaler.number("expendable-pods-priority-cutoff", -10)


# In upstream's order, each with the flag that turns it off.
_RULES: tuple[tuple[BlockerRule | Waiver, str | None], ...] = (
    (owner_gone, _CUSTOM_CONTROLLERS),
    (is_safe_to_evict, None),
    (runs_to_completion, None),
    (no_controller, None),
    (custom_controller, _CUSTOM_CONTROLLERS),
    (has_outlasted_its_grace, None),
    (system_pod, _SYSTEM_PODS),
    (not_safe_to_evict, None),
    (local_storage, _LOCAL_STORAGE),
)


def verdicts(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    if _is_overlooked(pod, cluster):
        return
    for rule, flag in _RULES:
        verdict = rule(pod, cluster) if not flag or cluster.cluster_autoscaler.is_on(flag) else None
        if verdict is True:
            break
        if verdict:
            yield verdict
    # No annotation gets past the Eviction API or the scheduler.
    for rule in () if _is_daemon(pod) else (disruption_budget, stranded):
        if found := rule(pod, cluster):
            yield found


def _is_overlooked(pod: Pod, cluster: Cluster) -> bool:
    grace = timedelta(seconds=pod.grace_seconds + 30)
    long_gone = pod.deleted_at is not None and cluster.now - pod.deleted_at > grace
    return pod.static or long_gone or is_expendable(pod, cluster)


def _is_daemon(pod: Pod) -> bool:
    return pod.daemon or pod.annotations.get(keys.DAEMON_SET_POD) == "true"


def _is_bare_system_pod(pod: Pod, cluster: Cluster) -> bool:
    return pod.namespace == "kube-system" and not cluster.budgets_of(pod)


def _system_grace_left(pod: Pod, cluster: Cluster) -> timedelta | None:
    """Return how long a system pod still keeps its node. None if for ever, or if unknown."""
    autoscaler = cluster.cluster_autoscaler
    if not (1, 33) <= autoscaler.version < UNKNOWN_VERSION or pod.created_at is None:
        return None
    timeout = autoscaler.duration("blocking-system-pod-distruption-timeout", timedelta(hours=1))
    return pod.created_at + timeout - cluster.now
