"""A pool's fitted node set, beside today's."""

from collections.abc import Sequence

from bot.model.review import Fit, FittedNode
from bot.model.text import names
from bot.pricing.prices import cents
from bot.simulation.fit.packing import Packing, Placement
from bot.simulation.pool import Pool


def fit_of(pool: Pool, packing: Packing) -> Fit:
    placements, bound = packing.placements, packing.lower_bound
    today = [pool.offering_of(host) for host in pool.hosts]
    fitted = [placement.offering for placement in placements]
    kept = {held.node for held in pool.kept}
    nodes = tuple(
        FittedNode(
            instance_type=placement.offering.instance.name,
            capacity_type=placement.offering.capacity_type,
            zone=placement.zone,
            kept=placement.node in kept,
            pods=tuple(pod.key for pod in placement.pods),
        )
        for placement in placements
    )
    return Fit(
        today_monthly=pool.monthly(today),
        fitted_monthly=pool.monthly(fitted),
        first_fit_monthly=cents(packing.first_fit) if pool.priced else None,
        lower_bound_monthly=None if bound is None else cents(bound),
        priced_from=_priced_from(pool, placements),
        today=pool.counted(today),
        fitted=pool.counted(fitted),
        kept=tuple(pool.kept),
        nodes=nodes,
    )


def _priced_from(pool: Pool, placements: Sequence[Placement]) -> str:
    offerings = {
        *map(pool.offering_of, pool.hosts),
        *(placement.offering for placement in placements),
    }
    if not pool.cluster.has_prices:
        return "There is no bill, so nothing has a price."
    if not pool.priced:
        missing = names(
            f"{offering.capacity_type} {offering.instance.name}"
            for offering in map(pool.offering_of, pool.hosts)
            if not pool.rate(offering)
        )
        region = pool.hosts[0].node.region
        where = f"in {names([region])}" if region else "(the nodes have no region label)"
        if pool.cluster.bill is None:
            return f"There is no bill, and no list price for {missing} {where}."
        return f"The bill has no rate for {missing} {where}, nor for a sibling family."
    bases = (rate.basis for rate in map(pool.rate, offerings) if rate)
    weakest = max(bases, key=lambda basis: basis.doubt)
    if pool.cluster.bill is None:
        return f"Priced from {pool.cluster.priced_from}."
    disks = (
        " Disks are left out: the bill has no rate for them." if pool.disks_monthly is None else ""
    )
    return f"Priced from {weakest.value}.{disks}"
