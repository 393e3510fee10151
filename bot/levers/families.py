"""Cheaper families: a newer generation, another processor, or a better shape for the pods."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from bot.levers.group_types import listed_types, listings, may_save, offerings_of, shapes_of
from bot.levers.instance_types import changes_to_allow, generation_of, within_reach
from bot.levers.lever import Alternatives, Lever, patches_for
from bot.pricing.prices import extras_of
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.shape import GIB_PER_VCPU_OF, PoolDemand, gib_per_vcpu

# Of the price of what the pool allows. Spot prices move by more than a few percent in a week.
_WORTH_A_FAMILY = {"on-demand": Decimal("0.97"), "spot": Decimal("0.9")}
_WORTH_A_SHAPE = 0.95
_SAME_PRICE = Decimal("1.02")  # within this, the newer generation is the better buy
_AS_MUCH = 0.9  # memory or local disk for each vCPU
_FIRST_UNLIMITED_BURSTABLE = 3  # t2 is throttled by default, once its credits run out


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    """Add all the families that pay, or else only those of today's shapes."""
    new = _cheaper(pool)
    categories = {own.category for own in pool.instances}
    for wanted in (new, [instance for instance in new if instance.category in categories]):
        yield patches_for(pool, changes_to_allow(pool, wanted))


def for_node_group(group: NodeGroup) -> Alternatives:
    listed, load = listed_types(group), PoolDemand.on(group)
    sizes = {own.vcpus for own in listed}
    every = shapes_of(group, {own.family for own in listed} | new_families(group), larger=True)
    shapes = (alike for alike in every if alike[0].instance.vcpus in sizes)
    yield from listings(group, [alike for alike in shapes if may_save(group, alike, load)])


def new_families(pool: Pool) -> set[str]:
    """Return the few families that an edit would add."""
    new = _cheaper(pool)
    families = {instance.family for instance in new}
    if isinstance(pool, NodeGroup) and pool.hosts[0].node.capacity_type == "spot":
        # It keeps as many types in the new shape: c5 and c5a, for m5 and m5a.
        lines = set(map(_line, listed_types(pool)))
        families |= {instance.category + line for instance in new for line in lines}
    return families


def _cheaper(pool: Pool) -> set[InstanceType]:
    """Return the types of one family for each category that runs, and of one better shape."""
    if not (pool.settings.allows("families") and pool.hosts and pool.sized):
        return set()
    own, others = _on_offer(pool)
    chosen: list[Offering] = []
    for kind in sorted({_kind(pool.offering_of(host)) for host in pool.hosts}):
        chosen += _same_shape(pool, _of_kind(own, kind), _of_kind(others, kind))
    chosen += _better_shape(pool, own + chosen, others)
    families = {offering.instance.family for offering in chosen}
    return {other.instance for other in others if other.instance.family in families}


def _same_shape(pool: Pool, own: Sequence[Offering], others: Sequence[Offering]) -> list[Offering]:
    """Return the family whose vCPUs cost clearly less, if one does. All are of one `_kind`."""
    if not (own and others):
        return []
    today = min(_per_vcpu(pool, offering) for offering in own)
    most = today * _WORTH_A_FAMILY[own[0].capacity_type]
    return _best_family(pool, (other for other in others if _per_vcpu(pool, other) < most))


def _better_shape(
    pool: Pool, own: Sequence[Offering], others: Sequence[Offering]
) -> list[Offering]:
    """Return the family of another category that holds the pods for clearly less, if one does."""
    categories = {instance.category for instance in pool.instances}
    others = [other for other in others if other.instance.category not in categories]
    if not (own and others) or gib_per_vcpu(pool) is None:
        return []
    load = PoolDemand.on(pool)
    cheapest = min(others, key=load.cost_on)
    if load.cost_on(cheapest) >= min(map(load.cost_on, own)) * _WORTH_A_SHAPE:
        return []
    return _best_family(pool, _of_kind(others, _kind(cheapest)))


def _best_family(pool: Pool, offerings: Iterable[Offering]) -> list[Offering]:
    """Return those of the cheapest family that an edit can add."""
    by_family: dict[str, list[Offering]] = defaultdict(list)
    for offering in offerings:
        by_family[offering.instance.family].append(offering)
    prices = {
        name: min(_per_vcpu(pool, instance) for instance in own) for name, own in by_family.items()
    }
    alike = min(prices.values(), default=0) * _SAME_PRICE

    def order(name: str) -> tuple[Decimal, int, Decimal, str]:
        generation = generation_of(by_family[name][0].instance)
        return max(prices[name], Decimal(alike)), -generation, prices[name], name

    for name in sorted(by_family, key=order):
        types = (offering.instance for offering in by_family[name])
        if not isinstance(pool, KarpenterPool) or changes_to_allow(pool, types):
            return by_family[name]
    return []


def _on_offer(pool: Pool) -> tuple[list[Offering], list[Offering]]:
    """Return what the pool may buy today, and what could stand in for it at the same sizes."""
    purchases = {host.node.capacity_type for host in pool.hosts} & _WORTH_A_FAMILY.keys()
    if isinstance(pool, KarpenterPool):
        allowed = {offering.instance for offering in pool.allowed}
        found = within_reach(pool, set(_stand_ins(pool, allowed)), more_sizes=False)
    else:
        assert isinstance(pool, NodeGroup)
        allowed = set(listed_types(pool))
        families = {*_stand_ins(pool, allowed), *(own.family for own in allowed)}
        sizes = {own.vcpus for own in allowed}
        found = offerings_of(pool, families, pool.hosts[0].node.capacity_type, larger=True)
        found = [offering for offering in found if offering.instance.vcpus in sizes]
    oldest = min(map(generation_of, pool.instances))
    lines = set(map(_line, pool.instances))
    own, others = [], []
    for offering in found:
        instance = offering.instance
        if offering.capacity_type not in purchases:
            continue
        if instance in allowed:
            if generation_of(instance) >= oldest:  # an m1's vCPU is cheap, and no measure
                own.append(offering)
        # An estimate by the core tells what another shape costs, but not another processor.
        elif pool.has_billed_family(offering) or _line(instance) in lines:
            others.append(offering)
    return own, others


def _stand_ins(pool: Pool, allowed: set[InstanceType]) -> Iterator[str]:
    """Yield the families no older than most of the pool that have what its own were chosen for."""
    running, own = pool.instances, {instance.family for instance in allowed}
    vcpus: Counter[int] = Counter()
    for host in pool.hosts:
        instance = pool.offering_of(host).instance
        vcpus[generation_of(instance)] += instance.vcpus
    oldest = max(sorted(vcpus), key=vcpus.__getitem__)
    # Any other category was chosen for its disks, accelerators or credits, not for its shape.
    is_general = all(instance.category in GIB_PER_VCPU_OF for instance in running)
    one_each = {
        instance.family: instance
        for instance in pool.cluster.catalogue.values()
        if not instance.metal
    }
    for family, new in one_each.items():
        if family in own or pool.settings.excludes(family):
            continue
        if generation_of(new) < (_FIRST_UNLIMITED_BURSTABLE if new.burstable else oldest):
            continue
        is_shape = is_general and (new.category in GIB_PER_VCPU_OF or new.burstable)
        if peers := [instance for instance in running if instance.category == new.category]:
            listed = [instance for instance in allowed if instance.category == new.category]
            if _has_the_extras(new, peers, listed) and _has_as_much(new, peers):
                yield family
        elif is_shape and _has_the_extras(new, running, ()):
            yield family


def _has_the_extras(
    new: InstanceType, running: Sequence[InstanceType], listed: Iterable[InstanceType]
) -> bool:
    """Tell whether it has the disks or the network that all those have, and none that none runs."""
    chosen_for = frozenset.intersection(*map(_extras, {*running, *listed}))
    return chosen_for <= _extras(new) <= frozenset().union(*map(_extras, running))


def _extras(instance: InstanceType) -> frozenset[str]:
    """Return the letters that follow the processor's: `d` and `n` of m6idn."""
    return frozenset(extras_of(instance)[0].removesuffix("-flex"))


def _has_as_much(new: InstanceType, peers: Sequence[InstanceType]) -> bool:
    """Tell whether it has the memory and local disk of one of those, for each vCPU."""
    if not (new.category in GIB_PER_VCPU_OF or new.burstable or new.local_nvme_gb):
        return False  # the catalogue does not show what such a category is for
    return new.burstable or any(
        new.memory_mib / new.vcpus >= own.memory_mib / own.vcpus * _AS_MUCH
        and new.local_nvme_gb / new.vcpus >= own.local_nvme_gb / own.vcpus * _AS_MUCH
        for own in peers
    )


def _kind(offering: Offering) -> tuple[str, str]:
    return offering.instance.category, offering.capacity_type


def _of_kind(offerings: Iterable[Offering], kind: tuple[str, str]) -> list[Offering]:
    return [offering for offering in offerings if _kind(offering) == kind]


def _line(instance: InstanceType) -> str:
    """Return what follows the category: `6a` of m6a."""
    return instance.generation + instance.traits


def _per_vcpu(pool: Pool, offering: Offering) -> Decimal:
    return pool.cost_of([offering]) / offering.instance.vcpus


LEVER = Lever("families", for_node_pool, for_node_group)
