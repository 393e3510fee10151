"""When nodes reach their `expireAfter` (controllers/nodeclaim/expiration)."""

from datetime import timedelta

from bot.model.duration import NEVER, parse_timer
from bot.review.forecast.fleet import Fleet
from bot.review.karpenter.budgets import most_at_once
from bot.scheduling.scheduler import Host


def expiring(fleet: Fleet) -> list[Host]:
    """Soonest first. What blocks consolidation holds up the drain of an expired node too."""
    pool, spec = fleet.pool, fleet.spec
    # Before v1, expiry waited for the budgets like any other disruption.
    legacy = pool.node_pool.api_version == "v1beta1"
    if spec.replicas is not None or (
        legacy and not most_at_once(spec.budgets, "Drifted", len(pool.hosts), pool.cluster.now)
    ):
        return []
    free = (host for host in fleet.hosts if not pool.stays(host))
    mortal = (host for host in free if _lifetime(fleet, host) != NEVER)
    return sorted(mortal, key=lambda host: _lifetime(fleet, host) - _age(fleet, host))


def share_of_life_left(fleet: Fleet, host: Host) -> float:
    lifetime = _lifetime(fleet, host)
    return max(1 - _age(fleet, host) / lifetime, 0) if lifetime else 0


def _lifetime(fleet: Fleet, host: Host) -> timedelta:
    """A NodeClaim keeps the value that it was launched with."""
    claim = fleet.pool.cluster.node_claims.get(host.node.name)
    return parse_timer((claim and claim.expire_after) or fleet.spec.expire_after)


def _age(fleet: Fleet, host: Host) -> timedelta:
    now = fleet.pool.cluster.now
    return max(now - (host.node.created_at or now), timedelta(0))
