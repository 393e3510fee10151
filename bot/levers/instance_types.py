"""Which types a NodePool could be opened to, and the edit that opens it.

Edits only widen, so that no running node drifts.
"""

from collections.abc import Collection, Iterable

from bot.model import keys
from bot.model.changes import Change, apply_changes, change_to
from bot.model.labels import Requirement, Selector, with_aliases
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.simulation.pool import KarpenterPool, Pool
from bot.simulation.shape import GIB_PER_VCPU_OF, better_category

_MOST_FAMILIES_LISTED = 40


def may_buy(pool: Pool, instance: InstanceType) -> bool:
    """On today's architectures, no larger than today's nodes, and nothing unusual unasked."""
    running, settings = pool.instances, pool.settings
    asked_for = instance in running or (
        not instance.metal and any(instance.family == each.family for each in running)
    )
    return (
        any(instance.arch == each.arch for each in running)
        and (settings.allow_larger_nodes or any(instance.vcpus <= each.vcpus for each in running))
        and (_is_welcome(pool, instance) or asked_for)
    )


def _is_welcome(pool: Pool, instance: InstanceType) -> bool:
    return instance.ordinary or opted_in(pool, instance)


def opted_in(pool: Pool, instance: InstanceType) -> bool:
    settings = pool.settings
    asked = (instance.burstable and settings.allow_burstable) or (
        instance.flex and settings.allow_flex
    )
    return asked and not (instance.metal or instance.accelerated)


def new_families(pool: Pool) -> set[str]:
    """Those that an edit may add: the better shape, and the kinds that the settings ask for."""
    if not pool.settings.allows("families"):
        return set()
    families = _better_families(pool)
    # Any other category was chosen for its disks or its network, which these kinds lack.
    if all(each.category in (*GIB_PER_VCPU_OF, "t") for each in pool.instances):
        plain = [each for each in pool.instances if not set(each.traits) & set("dn")]
        flex = {f"{name}-flex" for name in (*families, *(each.family for each in pool.instances))}
        families |= {
            each.family
            for each in pool.cluster.catalogue.values()
            if opted_in(pool, each)
            and (each.family in flex or (each.burstable and plain == pool.instances))
        }
    return {family for family in families if not pool.settings.excludes(family)}


def _better_families(pool: Pool) -> set[str]:
    """The better shape, in the pool's own generation and processor: c7g beside m7g."""
    category = better_category(pool)
    return (
        {f"{category}{each.generation}{each.traits}" for each in pool.instances}
        if category
        else set()
    )


def candidates(
    pool: KarpenterPool, families: Collection[str] = (), lifts_size_pin: bool = True
) -> list[Offering]:
    """Return what the pool could buy with more families and sizes, cheapest first."""
    allowed, lists = set(pool.launcher.offerings()), _lists(pool)
    pins = [each for each in lists if _is_pin(each, pool) and lifts_size_pin]
    unpinned = _without(pool, pins)
    wider = {
        each for each in pool.launcher.offerings(unpinned) if _keeps_family(each.instance, pins)
    }
    if families:
        shapes = [each for each in lists if _key(each, pool) in ("family", "category", "type")]
        sizes = {
            value.partition(".")[2]
            for each in shapes
            if each not in pins and _key(each, pool) == "type"
            for value in each.values
        }
        wider |= {
            each
            for each in pool.launcher.offerings(_without(pool, pins + shapes))
            if each.instance.family in families and (not sizes or each.instance.size in sizes)
        }
    return pool.comparable(
        each
        for each in wider
        if may_buy(pool, each.instance)
        and (each in allowed or changes_to_allow(pool, [each.instance]))
    )


def changes_to_allow(pool: KarpenterPool, instances: Iterable[InstanceType]) -> list[Change]:
    """Each list gains the values that the types need, after the ones it has.

    Nothing, if that would let in unusual or excluded types and no list of families can keep them
    out.
    """
    by_size = sorted(set(instances), key=lambda each: (-each.vcpus, each.name))
    labels = [with_aliases(each.labels(pool.spec.label_domain)) for each in by_size]
    changes: dict[str, Change] = {}
    for entry in _lists(pool):
        values = tuple(dict.fromkeys([*entry.values, *(each[entry.key] for each in labels)]))
        if values != entry.values:
            changes[entry.key] = change_to(pool.spec, entry.key, values)
    if not changes:
        return []
    before = _allowed(pool, [])
    own = {each.family for each in (*before, *pool.instances)}
    wanted = own | {each.family for each in by_size}
    by_category = any(key.endswith("/instance-category") for key in changes)

    # Karpenter buys metal only as a last resort, so more of it is nothing new to a pool with some.
    had_metal = any(each.metal for each in before)

    def unasked() -> bool:
        added = _allowed(pool, changes.values()) - before
        families = {each.family for each in added}
        strangers = (each for each in added if each.family not in wanted)
        is_new_metal = not had_metal and any(each.metal for each in added)
        return (
            is_new_metal
            or any(by_category or not _is_welcome(pool, each) for each in strangers)
            or any(map(pool.settings.excludes, families))
            or not (families <= own or pool.settings.allows("families"))
        )

    if not unasked():
        return list(changes.values())
    key = f"{pool.spec.label_domain}/instance-family"
    labelled = all(key in host.node.labels for host in pool.hosts)  # or the new entry drifts it
    if not labelled or len(wanted) > _MOST_FAMILIES_LISTED:
        return []
    listed = next((entry.values for entry in _lists(pool) if entry.key == key), None)
    if listed is None:
        changes[key] = change_to(pool.spec, key, tuple(sorted(wanted)))
    return [] if unasked() else list(changes.values())


def _allowed(pool: KarpenterPool, changes: Iterable[Change]) -> set[InstanceType]:
    requirements = apply_changes(pool.spec, changes).requirements
    return {each.instance for each in pool.launcher.offerings(requirements)}


def _key(entry: Requirement, pool: KarpenterPool) -> str:
    """`size` for the instance size, `type` for the instance type..."""
    if keys.ALIASES.get(entry.key, entry.key) == keys.INSTANCE_TYPE:
        return "type"
    domain, _, name = entry.key.partition("/instance-")
    return name if domain == pool.spec.label_domain else ""


def _lists(pool: KarpenterPool) -> list[Requirement]:
    """Those that we may add to. A change gives all lists on a key the same values."""
    entries = [each for each in pool.spec.requirements if each.operator == "In"]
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
    """A pinned instance type keeps its family."""
    of_types = (pin for pin in pins if "." in pin.values[0])
    return all(
        any(value.startswith(f"{instance.family}.") for value in pin.values) for pin in of_types
    )


def _without(pool: KarpenterPool, entries: Collection[Requirement]) -> Selector:
    return tuple(each for each in pool.spec.requirements if each not in entries)
