"""Whether a change takes all of a cluster's nodes, with nothing to bring new ones."""

from collections.abc import Iterator

from bot.impact.node_groups.outcome import GroupOutcome
from bot.impact.scenario import Scenario
from bot.model.notes import Note
from bot.simulation.evictions import replicas_in
from bot.simulation.karpenter.limits import launches_nothing

NO_NODE_LEFT = Note(
    "stranded",
    "failure",
    "no-node-left",
    "The change takes all the cluster's nodes before it has others.",
)


def pools_that_empty_the_cluster(now: Scenario) -> list[str]:
    """List the pools and groups whose nodes all go at once, if no other is left or comes."""
    groups = [change.name for change in now.groups if GroupOutcome(now, change.name).is_wiped]
    wiped = [*groups, *_wiped_node_pools(now)]
    running = now.moment.nodes.keys()
    if not running <= set(wiped) or _adds_a_group(now):
        return []
    if _node_pool_can_launch(now, is_on_a_group=not running.isdisjoint(groups)):
        return []
    return [name for name in wiped if name in running]


def _wiped_node_pools(now: Scenario) -> Iterator[str]:
    for name, delta in now.deltas.items():
        if delta.after is None or ("replicas" in delta.fields and delta.after.spec.replicas == 0):
            yield name


def _adds_a_group(now: Scenario) -> bool:
    created = (change.after for change in now.groups if change.before is None)
    return any(written and written.desired_size != 0 for written in created)


def _node_pool_can_launch(now: Scenario, is_on_a_group: bool) -> bool:
    """Tell whether a NodePool is left, with a controller that does not go with the nodes."""
    specs = [
        pool.spec
        for pool in now.report.node_pools
        if pool.spec.replicas != 0 and not launches_nothing(pool.spec.limits)
    ]
    if any(spec.auto_mode for spec in specs):  # EKS runs that controller
        return True
    karpenter = now.report.karpenter
    is_here = karpenter and replicas_in(now.today)[karpenter.workload_key]
    return bool(specs) and not (is_on_a_group or is_here)
