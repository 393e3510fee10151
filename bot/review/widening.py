"""Lifting a NodePool's size pin. Edits only widen, so that no running node drifts."""

from collections.abc import Iterable

from msgspec.structs import replace

from bot.model import keys
from bot.model.changes import Change, apply_changes, change_to
from bot.model.labels import Requirement, Selector
from bot.review.pool import KarpenterPool
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.scheduling.volumes import with_aliases


def candidates(pool: KarpenterPool) -> list[Offering]:
    """What the fit may buy, cheapest first."""
    running = [pool.offering_of(host).instance for host in pool.hosts]
    families, architectures = {each.family for each in running}, {each.arch for each in running}
    largest = max(each.vcpus for each in running)
    allowed = set(pool.launcher.offerings())

    def suits(offering: Offering) -> bool:
        instance = offering.instance
        return (
            instance.arch in architectures
            and (instance.vcpus <= largest or pool.cluster.settings.allow_larger_nodes)
            and (
                instance.ordinary
                or instance in running
                or (instance.family in families and not instance.metal)
            )
            and (offering in allowed or not _lets_in_unasked(pool, instance))
        )

    return pool.comparable(filter(suits, pool.launcher.offerings(_without_pins(pool))))


def changes_to_allow(pool: KarpenterPool, instances: Iterable[InstanceType]) -> list[Change]:
    """Each pin gains the values that the types need, largest first, after the ones it has."""
    by_size = sorted(set(instances), key=lambda each: (-each.vcpus, each.name))
    labels = [with_aliases(each.labels(pool.spec.label_domain)) for each in by_size]
    changes = {}
    for pin in _pins(pool):
        values = tuple(dict.fromkeys([*pin.values, *(each[pin.key] for each in labels)]))
        if values != pin.values:
            changes[pin.key] = change_to(pool.spec, pin.key, values)
    return list(changes.values())


def _pins(pool: KarpenterPool) -> list[Requirement]:
    """The lists that hold the pool to one size."""
    by_size = (f"{pool.spec.label_domain}/instance-{key}" for key in ("size", "cpu", "memory"))
    size_keys = {keys.INSTANCE_TYPE, *by_size}
    entries = [each for each in pool.spec.requirements if each.operator == "In"]
    return [
        entry
        for entry in entries
        if keys.ALIASES.get(entry.key, entry.key) in size_keys
        and len({value.rpartition(".")[2] for value in entry.values}) == 1
        # A change gives every list on a key the same values, which must not narrow one.
        and all(other.values == entry.values for other in entries if other.key == entry.key)
    ]


def _without_pins(pool: KarpenterPool) -> Selector:
    """A pinned instance type keeps its family."""
    pins, family_key = _pins(pool), f"{pool.spec.label_domain}/instance-family"
    families = tuple(
        replace(pin, key=family_key, values=tuple(value.partition(".")[0] for value in pin.values))
        for pin in pins
        if keys.ALIASES.get(pin.key, pin.key) == keys.INSTANCE_TYPE
    )
    return tuple(each for each in pool.spec.requirements if each not in pins) + families


def _lets_in_unasked(pool: KarpenterPool, instance: InstanceType) -> bool:
    """Allowing `large` can also allow t3.large, which `4xlarge` kept out."""

    def unusual(requirements: Selector) -> set[tuple[str, bool]]:
        instances = (each.instance for each in pool.launcher.offerings(requirements))
        return {(each.family, each.metal) for each in instances if not each.ordinary}

    widened = apply_changes(pool.spec, changes_to_allow(pool, [instance]))
    return bool(unusual(widened.requirements) - unusual(pool.spec.requirements))
