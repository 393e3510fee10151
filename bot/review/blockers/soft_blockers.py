"""Karpenter's own complaints, the preferences that keep nodes, and unsafe evictions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta

from msgspec.structs import replace

from bot.model import keys
from bot.model.blockers import Blocker, HeldNode, Quote, SoftBlocker, UnsafeEviction
from bot.model.history import COMPLAINTS
from bot.model.pods import Pod
from bot.model.text import count, names
from bot.review.blockers.fix_savings import STEPS, FixSavings, Steps
from bot.simulation.cluster import Cluster
from bot.simulation.evictions import harm_of_evicting
from bot.simulation.pool import KarpenterPool
from bot.simulation.removal import as_karpenter_sees, has_preferences
from bot.simulation.shared_volumes import SharedVolumes, shared_volumes

_RECENT = timedelta(hours=24)
_MOST_QUOTES = 5
_MOST_NODES_SIMULATED = 100  # in each pool
_LEAST_STEPS = 100_000


def quotes_by_node(cluster: Cluster) -> dict[str | None, tuple[Quote, ...]]:
    """Return Karpenter's newest complaints by node. One on both Node and NodeClaim counts once."""
    newest: dict[str | None, dict[tuple[str, str], Quote]] = defaultdict(dict)
    events = cluster.history.events or cluster.report.events
    for event in sorted(events, key=lambda event: event.last_at, reverse=True):
        if event.reason in COMPLAINTS:
            age = max(int((cluster.now - event.last_at).total_seconds()), 0)
            quote = Quote(event.reason, event.message, event.last_at, age)
            newest[event.node].setdefault(
                (event.reason, event.message.replace("NodeClaim", "Node")), quote
            )
    return {node: tuple(quotes.values())[:_MOST_QUOTES] for node, quotes in newest.items()}


def held_nodes(blockers: Sequence[Blocker], fix_savings: FixSavings) -> Iterator[HeldNode]:
    cluster, reasons = fix_savings.cluster, defaultdict(set)
    for blocker in blockers:
        reasons[blocker.node].add(blocker.reason)
    quotes = quotes_by_node(cluster)
    for host in cluster.hosts:
        node, says = host.node, quotes.get(host.node.name, ())
        if node.name in reasons or (says and says[0].age_seconds <= _RECENT.total_seconds()):
            why = tuple(sorted(reasons.get(node.name, ())))
            yield HeldNode(
                node.name,
                node.pool,
                cluster.autoscaler_of(node),
                fix_savings.monthly([host]),
                why,
                says,
            )


def soft_blocker(pool: KarpenterPool, fix_savings: FixSavings) -> SoftBlocker | None:
    """Compare consolidating the pool with its pods' preferences and without."""
    if not any(map(has_preferences, pool.pods)):
        return None
    blocked = {blocker.node for blocker in pool.blockers}
    suspects = [
        host
        for host in pool.hosts
        if host.node.name not in blocked and any(map(has_preferences, host.movable()))
    ]
    # The pools share the steps by their nodes, but each may try a few.
    share = len(pool.hosts) / len(pool.cluster.hosts)
    steps = Steps(max(STEPS * share, _LEAST_STEPS))
    hosts = fix_savings.affordable(suspects[:_MOST_NODES_SIMULATED], steps)
    loose = fix_savings.free(hosts, lambda pod: pod)
    strict = fix_savings.free(hosts, lambda pod: as_karpenter_sees(pod, pool))
    held = (
        None if loose.monthly is None or strict.monthly is None else loose.monthly - strict.monthly
    )
    if (len(loose.nodes) - len(strict.nodes) if held is None else held) <= 0:
        return None
    nodes = sorted(set(loose.nodes) - set(strict.nodes) or loose.nodes)
    scheduler = pool.cluster.scheduler
    pods = (
        pod for node in nodes for pod in scheduler.hosts[node].movable() if has_preferences(pod)
    )
    workloads = sorted({pod.workload_key for pod in pods})
    detail = (
        f"Karpenter treats the preferred affinity or `ScheduleAnyway` spread of {names(workloads)} "
        f"as required, which likely keeps {count(len(nodes), 'node')} running. Drop the "
        "preference, or set `settings.preferencePolicy: Ignore` in Karpenter's Helm values (1.4+)."
    )
    if untried := len(suspects) - len(hosts):
        detail += f" It may keep more: the search left out {count(untried, 'node')}."
    return SoftBlocker(pool.name, tuple(workloads), tuple(nodes), held, detail)


def unsafe_evictions(cluster: Cluster, blockers: Sequence[Blocker]) -> Iterator[UnsafeEviction]:
    """Yield each such pod. One stands for all whose only files are in volumes that they share."""
    protected, shared = {blocker.pod for blocker in blockers}, shared_volumes(cluster)
    sharing: dict[frozenset[SharedVolumes], list[UnsafeEviction]] = defaultdict(list)
    for host in cluster.hosts:
        autoscaler = cluster.autoscaler_of(host.node)
        for pod in host.movable() if autoscaler else ():
            if pod.key in protected or pod.annotations.get(keys.SAFE_TO_EVICT) == "true":
                continue
            harm = harm_of_evicting(pod, cluster) if autoscaler == "karpenter" else None
            if harm := harm or _unprotected(pod, autoscaler == "karpenter"):
                found = UnsafeEviction(host.node.name, pod.key, *harm)
                if found.reason == "local-files" and shared.keys() >= set(pod.local_volumes):
                    sharing[frozenset(shared[name] for name in pod.local_volumes)].append(found)
                else:
                    yield found
    for first, *others in sharing.values():
        more = f" The same goes for {count(len(others), 'other pod')}." if others else ""
        yield replace(first, detail=first.detail + more)


def _unprotected(pod: Pod, on_karpenter: bool) -> tuple[str, str] | None:
    """Return the reason and detail, if a pod that no rule protects seems to count on one."""
    if pod.annotations.get(keys.SAFE_TO_EVICT) == "false":
        why = "Karpenter does not read" if on_karpenter else "its age or priority overrides"
        return "ignored-annotation", f"It has `safe-to-evict: false`, which {why}."
    if not on_karpenter and pod.annotations.get(keys.DO_NOT_DISRUPT) == "true":
        return "ignored-annotation", "It has `do-not-disrupt`, which only Karpenter reads."
    if on_karpenter and pod.local_volumes:
        return "local-files", f"The files in {names(pod.local_volumes)} would be lost."
    return None
