"""What stops Karpenter from removing a node (utils/pod/scheduling.go, utils/pdb/pdb.go)."""

from collections.abc import Iterator
from datetime import timedelta

from msgspec.structs import replace

from bot.model import keys
from bot.model.duration import in_words, parse_duration
from bot.model.nodes import Taint
from bot.model.pods import Pod
from bot.model.text import code
from bot.scheduling.node_rules import tolerates
from bot.simulation.blockers.eviction import BlockerRule, Verdict, disruption_budget
from bot.simulation.blockers.placement import nowhere_else
from bot.simulation.cluster import Cluster

# The reasons that stop a drain only until the node's `terminationGracePeriod` runs out.
OVERRIDDEN_BY_GRACE = ("do-not-disrupt", "pdb-at-zero", "several-pdbs")

DISRUPTED = Taint("karpenter.sh/disrupted", "NoSchedule")


def opted_out(pod: Pod, cluster: Cluster) -> Verdict | None:
    value = pod.annotations.get(keys.DO_NOT_DISRUPT)
    if value is None:
        return None
    detail = f"{code(pod.workload_key)} is annotated {code(f'{keys.DO_NOT_DISRUPT}: {value}')}"
    if value == "true":
        fix = "Remove the annotation, or give such pods a NodePool of their own."
        return Verdict("do-not-disrupt", f"{detail}.", fix)
    try:
        lasts = parse_duration(value)
    except ValueError:
        return None
    left = lasts - (cluster.now - pod.started_at if pod.started_at else timedelta())
    if cluster.karpenter_version < (1, 12) or min(lasts, left) <= timedelta():
        return None
    return Verdict(
        "do-not-disrupt", f"{detail}, for {in_words(left)} more.", "Wait, or shorten it."
    )


def _is_drained(pod: Pod) -> bool:
    return not (pod.controlled_by("Node") or tolerates(pod.rules.tolerations, DISRUPTED))


def protected_by_budget(pod: Pod, cluster: Cluster) -> Verdict | None:
    budgets = cluster.budgets_of(pod)
    if not budgets or not _is_drained(pod):
        return None
    if len(budgets) == 1 and budgets[0].always_evicts_unhealthy and pod.ready is False:
        return None
    return disruption_budget(pod, cluster)


def claims_devices(pod: Pod, cluster: Cluster) -> Verdict | None:
    if "resource claims" not in pod.rules.unreadable or pod.daemon:
        return None
    if cluster.karpenter_setting("ignore-dra-requests") == "false":
        return None
    return Verdict(
        "resource-claims",
        f"{code(pod.workload_key)} has resource claims, which Karpenter does not simulate.",
        "Give such pods a NodePool of their own.",
    )


def stranded(pod: Pod, cluster: Cluster) -> Verdict | None:
    node = cluster.scheduler.hosts[pod.node or ""].node
    launcher = cluster.launchers.get(node.node_pool or "")
    # Without its NodePool, we cannot tell what could be launched.
    if launcher is None or launcher.serves_anywhere(pod):
        return None
    if pod.claims:  # Karpenter leaves a local volume's node out of its simulation
        local = {mount.claim for mount in cluster.scheduler.volumes.mounts(pod) if mount.local}
        pod = replace(pod, claims=tuple(claim for claim in pod.claims if claim not in local))
    return nowhere_else(pod, cluster, cluster.launchers.values())


_RULES: tuple[BlockerRule, ...] = (opted_out, protected_by_budget, claims_devices, stranded)


def verdicts(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    for rule in () if pod.terminating else _RULES:
        if verdict := rule(pod, cluster):
            yield verdict


def drain_verdicts(pod: Pod, cluster: Cluster) -> Iterator[Verdict]:
    """Yield what holds up a drain that has begun. It evicts a pod that has nowhere to go."""
    if pod.terminating or not _is_drained(pod):
        return
    # The Eviction API asks no budget about a pod that has not started.
    for rule in (opted_out,) if pod.phase == "Pending" else (opted_out, protected_by_budget):
        if verdict := rule(pod, cluster):
            yield verdict
