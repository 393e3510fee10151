"""What stops Karpenter from removing a node (utils/pod/scheduling.go, utils/pdb/pdb.go)."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from msgspec.structs import replace

from bot.model import keys
from bot.model.duration import parse_duration
from bot.model.nodes import Taint
from bot.model.pods import Pod
from bot.model.review import Blocker
from bot.model.text import code, names
from bot.review.context import Cluster
from bot.scheduling.node_rules import tolerates
from bot.scheduling.scheduler import Host

Verdict = tuple[str, str] | None  # a reason and its sentence, or no opinion

_DISRUPTED = Taint("karpenter.sh/disrupted", "NoSchedule")


def opted_out(pod: Pod, cluster: Cluster) -> Verdict:
    value = pod.annotations.get(keys.DO_NOT_DISRUPT)
    if value is None or pod.terminating:
        return None
    if value != "true":
        try:
            lasts = parse_duration(value)
        except ValueError:
            return None
        if lasts <= timedelta() or (pod.started_at and cluster.now - pod.started_at >= lasts):
            return None
    return "do-not-disrupt", f"It is annotated {code(f'{keys.DO_NOT_DISRUPT}: {value}')}."


def disruption_budget(pod: Pod, cluster: Cluster) -> Verdict:
    budgets = cluster.budgets_of(pod)
    if not budgets or pod.terminating or pod.static or tolerates(pod.rules.tolerations, _DISRUPTED):
        return None
    if len(budgets) > 1:
        several = names(budget.name for budget in budgets)
        return "several-pdbs", f"PodDisruptionBudgets {several} all match it, so eviction fails."
    [budget] = budgets
    if budget.disruptions_allowed > 0 or (budget.always_evicts_unhealthy and pod.ready is False):
        return None
    return "pdb-at-zero", f"PodDisruptionBudget {code(budget.name)} allows no disruption."


def nowhere_else(pod: Pod, cluster: Cluster) -> Verdict:
    scheduler = cluster.scheduler
    if not pod.movable or scheduler.unreadable(pod):
        return None
    own = scheduler.hosts[pod.node or ""]
    # Karpenter leaves a local volume's node out of its simulation.
    lasting = [mount.claim for mount in scheduler.volumes.mounts(pod) if not mount.local]
    moved = replace(pod, claims=tuple(claim for claim in pod.claims if claim in lasting))
    with scheduler.trial():
        scheduler.unbind(pod, own)
        others = (host for host in scheduler.hosts.values() if host is not own and host.usable)
        if any(scheduler.fits(moved, host) for host in others):
            return None
        if any(launcher.can_serve(moved, own) for launcher in cluster.launchers.values()):
            return None
    return "nowhere-else", "No other node can take it, and no NodePool can launch one that would."


_RULES: tuple[Callable[[Pod, Cluster], Verdict], ...] = (opted_out, disruption_budget, nowhere_else)


def blockers_of(host: Host, cluster: Cluster) -> Iterator[Blocker]:
    node = host.node
    if node.node_pool not in cluster.launchers:
        return
    if node.annotations.get(keys.DO_NOT_DISRUPT) == "true":
        detail = f"The node is annotated {code(keys.DO_NOT_DISRUPT)}."
        yield Blocker(node.name, None, "karpenter", "node-opted-out", detail)
    for key, pod in sorted(host.pods.items()):
        for rule in _RULES:
            if verdict := rule(pod, cluster):
                yield Blocker(node.name, key, "karpenter", *verdict)


def blockers_in(cluster: Cluster) -> tuple[Blocker, ...]:
    hosts = list(cluster.scheduler.hosts.values())
    return tuple(blocker for host in hosts for blocker in blockers_of(host, cluster))
