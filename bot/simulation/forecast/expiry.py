"""When nodes reach their `expireAfter` (controllers/nodeclaim/expiration)."""

from collections.abc import Iterable
from datetime import timedelta

from bot.model.duration import NEVER, parse_timer
from bot.model.karpenter import NodePoolSpec
from bot.scheduling.scheduler import Host
from bot.simulation.karpenter.budgets import most_at_once
from bot.simulation.pool import KarpenterPool


def expiring(pool: KarpenterPool, spec: NodePoolSpec, hosts: Iterable[Host]) -> list[Host]:
    """Soonest first. What blocks consolidation holds up the drain of an expired node too."""
    # Before v1, expiry waited for the budgets like any other disruption.
    legacy = pool.node_pool.api_version == "v1beta1"
    if spec.replicas is not None or (
        legacy and not most_at_once(spec.budgets, "Drifted", len(pool.hosts), pool.cluster.now)
    ):
        return []
    free = (host for host in hosts if not pool.stays(host))
    mortal = (host for host in free if _lifetime(pool, spec, host) != NEVER)
    return sorted(mortal, key=lambda host: _lifetime(pool, spec, host) - _age(pool, host))


def life_left(pool: KarpenterPool, host: Host) -> timedelta:
    return _lifetime(pool, pool.spec, host) - _age(pool, host)


def share_of_life_left(pool: KarpenterPool, spec: NodePoolSpec, host: Host) -> float:
    lifetime = _lifetime(pool, spec, host)
    return max(1 - _age(pool, host) / lifetime, 0) if lifetime else 0


def _lifetime(pool: KarpenterPool, spec: NodePoolSpec, host: Host) -> timedelta:
    """Return the node's `expireAfter`. A NodeClaim keeps the one that it was launched with."""
    claim = pool.cluster.node_claims.get(host.node.name)
    return parse_timer((claim and claim.expire_after) or spec.expire_after)


def _age(pool: KarpenterPool, host: Host) -> timedelta:
    now = pool.cluster.now
    return max(now - (host.node.created_at or now), timedelta(0))
