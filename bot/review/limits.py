"""A NodePool's `limits`, which cap the summed capacity of its nodes."""

from bot.review.pool import KarpenterPool, Pool

NEAR_PERCENT = 90


def near_limit(pool: Pool) -> str | None:
    """The resource that is nearest its limit, if it has reached 90% of it."""
    if not isinstance(pool, KarpenterPool):
        return None
    used = pool.node_pool.usage.amounts()
    percents = {
        resource: 100 * used[resource] / max(limit, 1)
        for resource, limit in sorted(pool.spec.limits.items())
        if resource in used
    }
    near = (resource for resource, percent in percents.items() if percent >= NEAR_PERCENT)
    return max(near, key=percents.__getitem__, default=None)
