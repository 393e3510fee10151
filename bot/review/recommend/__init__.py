"""One recommendation for each pool, or the reason that it gets none."""

from bot.model.text import names
from bot.review.recommend import node_groups, node_pools
from bot.review.recommend.options import Advice, Choice, choose
from bot.review.recommend.restraints import with_restraints_named
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.week import Week

__all__ = ["Advice", "Choice", "Week", "advise", "choose"]


def advise(pool: Pool, week: Week, cluster_name: str) -> Advice:
    if pool.settings.ignores(cluster_name, pool.name):
        return _advise(pool, week, "It is listed in `ignore_pools`.")
    return with_restraints_named(pool, lambda each: _advise(each, week, None))


def _advise(pool: Pool, week: Week, declined: str | None) -> Advice:
    """A pool that is declined beforehand still gets its fit."""
    if reason := _why_no_fit(pool):
        return Advice(None, declined=declined or reason)
    if isinstance(pool, KarpenterPool):
        return node_pools.advise(pool, week, declined)
    assert isinstance(pool, NodeGroup)
    return node_groups.advise(pool, week, declined)


def _why_no_fit(pool: Pool) -> str | None:
    if not pool.hosts:
        return "It has no nodes."
    if unknown := [h.node.name for h in pool.hosts if not pool.cluster.instance_of(h.node)]:
        return f"The instance type of {names(unknown)} is unknown."
    if any(instance.accelerated for instance in pool.instances):
        return "It runs accelerator nodes, whose cost does not follow CPU and memory."
    if "Pod" not in pool.cluster.report.kinds:
        return "The report has no pods, so every node would look empty."
    return None
