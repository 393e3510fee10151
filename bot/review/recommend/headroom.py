"""Whether an edit leaves the spare capacity that the settings ask for.

No autoscaler keeps room free, so this only ever turns an edit down. It changes no forecast.
"""

from collections import Counter
from collections.abc import Sequence

from bot.model.resources import Resources
from bot.review.recommend.rollout import Rollout
from bot.scheduling.launcher import Offering
from bot.simulation.pool import Pool
from bot.simulation.week import Moment, P


def keeps_headroom(rollout: Rollout, moments: Sequence[Moment[P]]) -> bool:
    """An edit is not to blame for a pool that would be as full without it."""
    percent = rollout.pool.settings.headroom_percent
    return not percent or all(
        after <= max(1 - percent / 100, without)
        for (pool, _), outlook in zip(moments, rollout.week, strict=True)
        for after, without in zip(
            _fullness(pool, outlook.after), _fullness(pool, outlook.without), strict=True
        )
    )


def _fullness(pool: Pool, nodes: Sequence[Offering]) -> list[float]:
    """Of CPU and of memory. Each node carries what today's do in DaemonSet and static pods."""
    if not nodes:
        return [0, 0]
    moving = Resources.total(pod.requests for pod in pool.pods)
    requested = Resources.total(host.requested for host in pool.hosts)
    sizes = [(pool.launcher.allocatable(each.instance), n) for each, n in Counter(nodes).items()]

    def share(resource: str) -> float:
        pods: int = getattr(moving, resource)
        fixed: float = (getattr(requested, resource) - pods) * len(nodes) / len(pool.hosts)
        offered: int = sum(getattr(size, resource) * n for size, n in sizes)
        return (pods + fixed) / max(offered, 1)

    return [share("cpu_millis"), share("memory_bytes")]
