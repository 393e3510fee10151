"""A set of nodes with a pool's pods on them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

from bot.model.pods import Pod
from bot.model.record import Record
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.pool import Pool

# What an estimated rate must undercut a billed one by, for each step away from the bill.
_NOISE = Decimal("0.01")
# Within a cent, fewer nodes mean fewer DaemonSets, volumes and licences.
_A_NODE = Decimal("0.001")


class Placement(Record):
    """One node of a set."""

    offering: Offering
    zone: str | None
    pods: tuple[Pod, ...]
    node: str | None = None  # one of today's


class Packing(Record):
    """The cheapest set found, between two yardsticks in the units of `cost_of`."""

    placements: Sequence[Placement]
    first_fit: Decimal
    lower_bound: Decimal | None  # no set costs less; None without prices


def placement_of(pool: Pool, host: Host) -> Placement:
    name = host.node.name if host.node.name in pool.node_names else None
    return Placement(pool.offering_of(host), host.node.zone, tuple(host.movable()), name)


def cost_of(pool: Pool, placements: Sequence[Placement]) -> Decimal:
    counts = Counter(placement.offering for placement in placements)
    return sum((pool.spend_on([offering]) * n for offering, n in counts.items()), Decimal(0))


def cautious_cost(pool: Pool, offerings: Iterable[Offering]) -> Decimal:
    """Return what the search minimises: the spend, with ties to billed rates and fewer nodes."""

    def cost(offering: Offering) -> Decimal:
        rate = pool.rate(offering) if pool.priced else None
        return (
            pool.spend_on([offering]) * (1 + _NOISE * (rate.basis.doubt if rate else 0)) + _A_NODE
        )

    return sum((cost(offering) * n for offering, n in Counter(offerings).items()), Decimal(0))
