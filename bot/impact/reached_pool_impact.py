"""What comes of a pool that a change reaches only through its pods, budgets or autoscaler."""

from collections.abc import Iterator, Sequence

from bot.impact.cost import SystemCost
from bot.impact.evictions import data_notes, eviction_notes, node_data_notes
from bot.impact.hours import Hour
from bot.impact.node_pools import rollout
from bot.impact.node_pools.exposure import ANNOTATE
from bot.impact.outlook import Outlook
from bot.impact.pod_changes import KEEP_OFF_GROUPS
from bot.model.duration import in_words
from bot.model.impact import PoolImpact
from bot.model.notes import Note
from bot.model.patches import Target
from bot.model.text import count, names
from bot.scheduling.scheduler import Host
from bot.simulation.pool import KarpenterPool, Pool

_WAY_BACK = "Revert the merge. The autoscaler adds nodes again as pods need them."


def reached_pool_impact(name: str, system: SystemCost, now: Hour, cause: Target) -> PoolImpact:
    target, shown = Target(system.kind, name), system.shown
    nodes = len(now.scenario.unaided.moment.nodes.get(name, ()))
    if shown is None or shown.is_as_launched:
        return PoolImpact(target, cause, nodes, (), nodes_replaced=0)
    before, pool = shown.without.pools[name], shown.after.pools[name]
    if isinstance(pool, KarpenterPool):
        going = [host for host in pool.hosts if host.node.name in shown.drained]
        drained, arrives = len(going), rollout.arrival(pool, system.on_expiry)
        effect = f"{rollout.drains(pool, shown)} {rollout.end(name, shown)}"
    else:
        # Which of the free nodes the Cluster Autoscaler takes is down to chance.
        drained = max(len(shown.without.nodes[name]) - len(shown.after.nodes[name]), 0)
        going = [host for host in pool.hosts if drained and not pool.stays(host)]
        arrives, effect = _scale_down(pool, drained, shown)
    if going:
        among = "" if drained == len(going) else "some of "
        effect += f" Today, {among}these would go: {names(host.node.name for host in going)}."
    pods = sum(len(host.movable()) for host in going)
    return PoolImpact(
        pool=target,
        cause=cause,
        node_count=nodes,
        notes=(*_removal_notes(before, pool, going), rollout.NO_POD_WAITS),
        nodes_replaced=0,
        nodes_drained=drained,
        pods_evicted=pods * drained // len(going) if going else 0,
        forecast=pool.counted(shown.after.nodes[name]),
        arrives=arrives,
        effect=effect,
        way_back=_WAY_BACK,
    )


def _scale_down(group: Pool, drained: int, shown: Outlook) -> tuple[str, str]:
    wait = in_words(group.cluster.cluster_autoscaler.unneeded_time)
    arrives = f"On merge, as the Cluster Autoscaler removes each node that is unneeded for {wait}."
    nodes = f"{count(drained, 'more node')} of {len(group.hosts):,}"
    return arrives, f"The Cluster Autoscaler should drain {nodes}. {rollout.end(group.name, shown)}"


def _removal_notes(before: Pool, pool: Pool, going: Sequence[Host]) -> Iterator[Note]:
    """Yield what the pods lose on the nodes that go, and on those that nothing holds any more."""
    cluster, gone = pool.cluster, {host.node.name for host in going}
    cure = ANNOTATE if isinstance(pool, KarpenterPool) else KEEP_OFF_GROUPS
    evicted = [pod for host in going for pod in host.movable()]
    yield from eviction_notes(evicted, cluster)
    yield from data_notes(evicted, cluster, "failure", cure)
    yield from node_data_notes(gone, cluster, "failure")
    was, now = before.cluster.report, cluster.report
    is_bolder = (was.karpenter, was.cluster_autoscaler) != (now.karpenter, now.cluster_autoscaler)
    exposed = (pool.node_names if is_bolder else before.staying) - pool.staying - gone
    yield from data_notes(
        [pod for pod in pool.pods if pod.node in exposed], cluster, "unsafe", cure
    )
    yield from node_data_notes(exposed, cluster, "unsafe")
