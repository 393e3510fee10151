"""Which types a NodePool could be opened to, and the edit that opens it.

Edits only widen, so that no running node drifts.
"""

from collections.abc import Collection, Iterable, Sequence

from bot.model import keys
from bot.model.changes import Change, apply_changes, change_to
from bot.model.labels import Requirement, Selector, with_aliases
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.simulation.pool import KarpenterPool, Pool
from bot.simulation.shape import GIB_PER_VCPU_OF, better_category

_MOST_FAMILIES_LISTED = 40


def may_buy(pool: Pool, instance: InstanceType) -> bool:
    """Tell whether a type is on today's architectures, no larger, and not unusual unasked."""
    running = pool.instances
    is_own = instance in running or (
        not instance.metal and any(instance.family == own.family for own in running)
    )
    is_larger = all(instance.vcpus > own.vcpus for own in running)
    return (
        any(instance.arch == own.arch for own in running)
        and (pool.settings.allow_larger_nodes or not is_larger)
        and (is_own or _is_welcome(pool, instance))
    )


def _is_welcome(pool: Pool, instance: InstanceType) -> bool:
    return instance.ordinary or _is_opted_in(pool, instance)


def _is_opted_in(pool: Pool, instance: InstanceType) -> bool:
    settings = pool.settings
    asked = (instance.burstable and settings.allow_burstable) or (
        instance.flex and settings.allow_flex
    )
    return asked and not (instance.metal or instance.accelerated)


def new_families(pool: Pool) -> set[str]:
    """Return those that an edit may add: the better shape, and the kinds that settings ask for."""
    if not pool.settings.allows("families"):
        return set()
    families, running = _better_families(pool), pool.instances
    # Any other category was chosen for its disks or its network, which these kinds lack.
    if all(own.category in (*GIB_PER_VCPU_OF, "t") for own in running):
        is_plain = not any(set(own.traits) & set("dn") for own in running)
        flex = {f"{family}-flex" for family in (*families, *(own.family for own in running))}
        families |= {
            instance.family
            for instance in pool.cluster.catalogue.values()
            if _is_opted_in(pool, instance)
            and (instance.family in flex or (instance.burstable and is_plain))
        }
    return {family for family in families if not pool.settings.excludes(family)}


def _better_families(pool: Pool) -> set[str]:
    """Return the better shape, in the pool's own generation and processor: c7g beside m7g."""
    if not (category := better_category(pool)):
        return set()
    return {f"{category}{own.generation}{own.traits}" for own in pool.instances}


def candidates(
    pool: KarpenterPool, families: Collection[str] = (), lifts_size_pin: bool = True
) -> list[Offering]:
    """Return what the pool could buy with more families and sizes, cheapest first."""
    allowed, lists = set(pool.launcher.offerings()), _lists(pool)
    pins = [entry for entry in lists if lifts_size_pin and _is_pin(entry, pool)]
    unpinned = pool.launcher.offerings(_without(pool, pins))
    wider = {offering for offering in unpinned if _keeps_family(offering.instance, pins)}
    if families:
        shapes = [entry for entry in lists if _key(entry, pool) in ("family", "category", "type")]
        sizes = {
            value.partition(".")[2]
            for entry in shapes
            if entry not in pins and _key(entry, pool) == "type"
            for value in entry.values
        }
        wider |= {
            offering
            for offering in pool.launcher.offerings(_without(pool, pins + shapes))
            if offering.instance.family in families
            and (not sizes or offering.instance.size in sizes)
        }
    buyable = pool.comparable(offering for offering in wider if may_buy(pool, offering.instance))
    return [x for x in buyable if x in allowed or changes_to_allow(pool, [x.instance])]


def changes_to_allow(pool: KarpenterPool, instances: Iterable[InstanceType]) -> list[Change]:
    """Give each list the values that the types need, after the ones that it has.

    Return nothing if that lets in types unasked, and no list of families can keep them out.
    """
    by_size = sorted(set(instances), key=lambda instance: (-instance.vcpus, instance.name))
    labelled = [with_aliases(instance.labels(pool.spec.label_domain)) for instance in by_size]
    widened: dict[str, Change] = {}
    for entry in _lists(pool):
        values = tuple(dict.fromkeys([*entry.values, *(labels[entry.key] for labels in labelled)]))
        if values != entry.values:
            widened[entry.key] = change_to(pool.spec, entry.key, values)
    if not (changes := list(widened.values())):
        return []
    wanted = {instance.family for instance in (*_allowed(pool, ()), *pool.instances, *by_size)}
    if not _lets_in_unasked(pool, changes, wanted):
        return changes
    key = f"{pool.spec.label_domain}/instance-family"
    would_drift = any(key not in host.node.labels for host in pool.hosts)
    is_listed = any(entry.key == key for entry in _lists(pool))
    if would_drift or is_listed or len(wanted) > _MOST_FAMILIES_LISTED:
        return []
    changes.append(change_to(pool.spec, key, tuple(sorted(wanted))))
    return [] if _lets_in_unasked(pool, changes, wanted) else changes


def _lets_in_unasked(pool: KarpenterPool, changes: Sequence[Change], wanted: set[str]) -> bool:
    """Tell whether the changes bring a kind of type that neither the pool nor a setting asks for.

    Lists multiply, so they let in more than the `wanted` families that they were widened for.
    """
    settings, before = pool.settings, _allowed(pool, ())
    known = [*before, *pool.instances]
    families, architectures = {own.family for own in known}, {own.arch for own in known}
    most_vcpus = max(own.vcpus for own in known)
    # Karpenter buys metal only as a last resort, so more of it is nothing new to a pool with some.
    had_metal = any(own.metal for own in before)
    by_category = any(change.field.endswith("/instance-category") for change in changes)
    return any(
        new.arch not in architectures
        or (new.metal and not had_metal)
        or (new.vcpus > most_vcpus and not settings.allow_larger_nodes)
        or (new.family not in wanted and (by_category or not _is_welcome(pool, new)))
        or (new.family not in families and not settings.allows("families"))
        or settings.excludes(new.family)
        for new in _allowed(pool, changes) - before
    )


def _allowed(pool: KarpenterPool, changes: Iterable[Change]) -> set[InstanceType]:
    requirements = apply_changes(pool.spec, changes).requirements
    return {offering.instance for offering in pool.launcher.offerings(requirements)}


def _key(entry: Requirement, pool: KarpenterPool) -> str:
    """Return `size` for the instance size, `type` for the instance type, and so on."""
    if keys.ALIASES.get(entry.key, entry.key) == keys.INSTANCE_TYPE:
        return "type"
    domain, _, name = entry.key.partition("/instance-")
    return name if domain == pool.spec.label_domain else ""


def _lists(pool: KarpenterPool) -> list[Requirement]:
    """Return the lists that an edit may add to. It gives all lists on a key the same values."""
    entries = [entry for entry in pool.spec.requirements if entry.operator == "In"]
    return [
        entry
        for entry in entries
        if _key(entry, pool) in ("size", "cpu", "memory", "type", "family", "category")
        and all(other.values == entry.values for other in entries if other.key == entry.key)
    ]


def _is_pin(entry: Requirement, pool: KarpenterPool) -> bool:
    one_size = len({value.rpartition(".")[2] for value in entry.values}) == 1
    return one_size and _key(entry, pool) in ("size", "cpu", "memory", "type")


def _keeps_family(instance: InstanceType, pins: Iterable[Requirement]) -> bool:
    """Tell whether each pin on instance types names the type's family."""
    of_types = (pin for pin in pins if "." in pin.values[0])
    return all(
        any(value.startswith(f"{instance.family}.") for value in pin.values) for pin in of_types
    )


def _without(pool: KarpenterPool, entries: Collection[Requirement]) -> Selector:
    return tuple(entry for entry in pool.spec.requirements if entry not in entries)
