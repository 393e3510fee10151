"""Spot, with enough types that one shortage cannot take the pool."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product

from bot.impact.new_nodes import spot_types
from bot.levers.built_in import preferred_copy, steps_to_copy
from bot.levers.group_types import listed_types, listing, shapes_of
from bot.levers.instance_types import candidates, changes_to_allow
from bot.levers.lever import Alternatives, Lever, edited, patches_for
from bot.levers.pins import pins, pools_that_feed
from bot.levers.sizes import FEWEST_VCPUS
from bot.model import keys
from bot.model.changes import Change, change_to
from bot.model.patches import Patch
from bot.pricing.prices import Basis, extras_of
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.removal import SPOT_CHOICES
from bot.simulation.shape import GIB_PER_VCPU_OF
from bot.simulation.spot_fit import spot_allowance, spot_requests, unfit_for_spot, unfit_visitors

_GROUP_TYPES = 4


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    """Add Spot, and as few further types as make enough. On-Demand stays, as the fallback."""
    entries = {entry for entry in pool.spec.requirements if entry.key == keys.CAPACITY_TYPE}
    if len(entries) != 1 or not all(_has_spot_rate(pool, own) for own in pool.instances):
        return
    [entry] = entries
    if entry.operator != "In" or "spot" in entry.values:
        return
    spot = change_to(pool.spec, keys.CAPACITY_TYPE, (*entry.values, "spot"))
    # Where no widening is enough, Spot alone is priced, and its note asks for more types.
    widenings = [] if _has_enough_types(pool, [spot]) else list(_widenings(pool, spot))
    staying = _pins(pool)
    if staying is None:  # any saving would come from the further types, and none from Spot
        return
    for changes in widenings or [[spot]]:
        if pool.node_pool.built_in:
            yield [preferred_copy(pool, changes, "spot"), *staying]
        else:
            yield [*patches_for(pool, changes), *staying]


def _has_spot_rate(pool: Pool, instance: InstanceType) -> bool:
    """Tell whether Spot has a real rate. One for each core, from other families, is too rough."""
    rate = pool.rate(Offering(instance, "spot"))
    return rate is not None and rate.basis not in (Basis.SOLVED, Basis.WEIGHED)


def _pins(pool: KarpenterPool) -> list[Patch] | None:
    """Keep on On-Demand what cannot take an interruption, and what `max_spot_percent` asks for.

    Return None if that leaves no workload to move.
    """
    feeders = pools_that_feed(pool)
    system, staying = [feeder.name for feeder in feeders], set[str]()
    for feeder in feeders:
        unfit = set(unfit_for_spot(feeder, system))
        if feeder is not pool:
            one_each = {pod.workload_key: pod for pod in feeder.pods if pod.workload_key in unfit}
            unfit = {name for name, pod in one_each.items() if pool.launcher.may_suit([pod])}
        staying |= unfit
    patches = list(pins(staying, keys.CAPACITY_TYPE, "on-demand", pool.cluster))
    visitors = unfit_visitors(pool).keys() - staying
    patches += pins(visitors, keys.GROUP_CAPACITY_TYPE, "ON_DEMAND", pool.cluster)
    free = spot_requests(pod for pod in pool.pods if pod.workload_key not in staying)
    excess = sum(free.values()) - spot_allowance(pool)
    stateful = {pod.workload_key for pod in pool.pods if pod.claims}
    # The stateful gain most by staying, and the largest take the fewest edits.
    for name in sorted(free, key=lambda name: (name not in stateful, -free[name], name)):
        if excess <= 0:
            break
        if pin := list(pins([name], keys.CAPACITY_TYPE, "on-demand", pool.cluster)):
            patches, excess = patches + pin, excess - free.pop(name)
    return patches if free or not patches else None


def _has_enough_types(pool: KarpenterPool, changes: Sequence[Change]) -> bool:
    after = edited(pool, changes)
    return len(spot_types(after, after.allowed, pool.pods)) >= SPOT_CHOICES


def _widenings(pool: KarpenterPool, spot: Change) -> Iterator[list[Change]]:
    """Yield the edits that give Spot enough types. A later one has more families, and fewer sizes.

    Smaller sizes come only where families are not enough, since they also repack the pods.
    """
    tiers = _further_types(pool)
    today = min(
        own.vcpus for own in (*pool.instances, *(offering.instance for offering in pool.allowed))
    )
    smaller = {instance.vcpus for instance in tiers[-1] if FEWEST_VCPUS <= instance.vcpus < today}
    reached = 0
    for floors in ([today], sorted(smaller, reverse=True)):
        for instances, fewest in product(tiers, floors):
            if fewest <= reached:
                continue
            wider = changes_to_allow(pool, (new for new in instances if new.vcpus >= fewest))
            if wider and _has_enough_types(pool, [*wider, spot]):
                reached = fewest
                yield [*wider, spot]


def _further_types(pool: KarpenterPool) -> list[list[InstanceType]]:
    """Return three lists: families with Spot on the bill, today's categories too, and all."""
    running, allowed = pool.instances, {offering.instance for offering in pool.allowed}
    categories = {own.category for own in running}
    is_general = categories <= GIB_PER_VCPU_OF.keys()
    families = _siblings(pool, running, GIB_PER_VCPU_OF if is_general else categories)
    priced = [
        offering.instance
        for offering in candidates(pool, families, pool.settings.allows("sizes"))
        if offering.instance not in allowed and pool.rate(Offering(offering.instance, "spot"))
    ]
    billed = [new for new in priced if pool.has_billed_family(Offering(new, "spot"))]
    alike = [new for new in priced if new in billed or new.category in categories]
    return [billed, alike, priced]


def for_node_group(group: NodeGroup) -> Alternatives:
    """List today's types, and the cheapest siblings of the same shape."""
    listed = listed_types(group)
    if group.definition.capacity_type == "SPOT" or group.hosts[0].node.capacity_type != "on-demand":
        return
    own, first = {instance.family for instance in listed}, listed[0]
    for alike in shapes_of(group, own | _siblings(group, [first], [first.category]), "spot"):
        shape = alike[0].instance
        if (shape.vcpus, shape.memory_mib) != (first.vcpus, first.memory_mib):
            continue
        kept = [offering for offering in alike if offering.instance.family in own]
        others = [offering for offering in alike if offering not in kept]
        chosen = kept + others[: max(_GROUP_TYPES - len(kept), 0)]
        if any(_has_spot_rate(group, offering.instance) for offering in chosen):
            yield listing(group, chosen)


def _siblings(pool: Pool, types: Sequence[InstanceType], categories: Collection[str]) -> set[str]:
    """Return the families of those categories that have the types' extras, and are no older."""
    if not pool.settings.allows("families"):
        return set()
    extras, oldest = set(map(extras_of, types)), min(int(own.generation or 0) for own in types)
    return {
        instance.family
        for instance in pool.cluster.catalogue.values()
        if instance.category in categories
        and extras_of(instance) in extras
        and int(instance.generation or 0) >= oldest
    }


LEVER = Lever(
    "spot",
    for_node_pool,
    for_node_group,
    obstacles=steps_to_copy,
    is_never_bundled=True,
)
