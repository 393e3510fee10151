"""Which types a NodePool could be opened to, and the edit that opens it.

Edits only widen, so that no running node drifts.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from bot.model import keys
from bot.model.changes import Change, apply_changes, change_to
from bot.model.labels import Requirement, requirement_name
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.simulation.pool import KarpenterPool, Pool

_MOST_FAMILIES_LISTED = 40

# The operators that an edit may loosen, by label. A family, a processor or a generation that a
# pool rules out with `NotIn` or a lower bound stays out.
_BOUNDS = ("Gt", "Gte", "Lt", "Lte")
_ON_SIZE = {
    "size": ("In", "NotIn"),
    "cpu": ("In", "NotIn", *_BOUNDS),
    "memory": ("In", *_BOUNDS),
    "type": ("In",),
}
_ON_FAMILY = {
    "family": ("In",),
    "category": ("In",),
    "generation": ("In", "Lt", "Lte"),
    "cpu-manufacturer": ("In",),
    "type": ("In",),
}


def may_buy(pool: Pool, instance: InstanceType, larger: bool = False) -> bool:
    """Tell whether a type is on today's architectures, no larger, and not unusual unasked."""
    running = pool.instances
    is_own = instance in running or (
        not instance.metal and any(instance.family == own.family for own in running)
    )
    return (
        any(instance.arch == own.arch for own in running)
        and (larger or any(instance.vcpus <= own.vcpus for own in running))
        and (is_own or _is_welcome(pool, instance))
    )


def _is_welcome(pool: Pool, instance: InstanceType) -> bool:
    settings = pool.settings
    is_asked = (instance.burstable and settings.allow_burstable) or (
        instance.flex and settings.allow_flex
    )
    return instance.ordinary or (is_asked and not (instance.metal or instance.accelerated))


def generation_of(instance: InstanceType) -> int:
    return int(instance.generation or 0)


def candidates(
    pool: KarpenterPool,
    families: Collection[str] = (),
    more_sizes: bool = True,
    larger: bool = False,
) -> list[Offering]:
    """Return what an edit could let the pool buy of more families and sizes, cheapest first."""
    allowed = set(pool.allowed)
    own = {offering.instance.family for offering in allowed}
    is_possible: dict[Hashable, bool] = {}  # most types need the same edit as some other
    found = []
    for offering in within_reach(pool, families, more_sizes, larger):
        if offering not in allowed:
            family = offering.instance.family
            edit = (family in own or family, *_loosened(pool, [offering.instance]))
            if edit not in is_possible:
                is_possible[edit] = bool(changes_to_allow(pool, [offering.instance]))
            if not is_possible[edit]:
                continue
        found.append(offering)
    return found


def within_reach(
    pool: KarpenterPool, families: Collection[str], more_sizes: bool, larger: bool = False
) -> list[Offering]:
    """Return the `candidates`, and those that no edit lets in without others that are unasked."""
    on_size = _limits(pool, _ON_SIZE) if more_sizes else []
    if not larger:
        on_size = [entry for entry in on_size if entry.operator not in ("Lt", "Lte")]
    types = [
        name.partition(".") for entry in _limits(pool, {"type": ("In",)}) for name in entry.values
    ]
    own_families, own_sizes = {family for family, _, _ in types}, {size for _, _, size in types}
    found = {
        offering
        for offering in _offerings_without(pool, on_size)
        if not types or offering.instance.family in own_families
    }
    if families:
        found |= {
            offering
            for offering in _offerings_without(pool, on_size + _limits(pool, _ON_FAMILY))
            if offering.instance.family in families
            and (more_sizes or not types or offering.instance.size in own_sizes)
        }
    if not larger and any(_label(entry, pool) == "memory" for entry in on_size):
        most = max((offering.instance.memory_mib for offering in pool.allowed), default=0)
        found = {offering for offering in found if offering.instance.memory_mib <= most}
    return pool.comparable(
        offering for offering in found if may_buy(pool, offering.instance, larger)
    )


def changes_to_allow(pool: KarpenterPool, instances: Iterable[InstanceType]) -> list[Change]:
    """Loosen each requirement that keeps the types out, and keep out what would come with them.

    Requirements multiply, so they let in more than they were loosened for. Return nothing if some
    of that is unasked, and cannot be kept out.
    """
    wanted = set(instances)
    changes = {change.field: change for change in _loosened(pool, wanted)}
    if not changes or not all(change.after for change in changes.values()):
        return []
    before = _allowed(pool, ())
    known = before | set(pool.instances)
    for guard in (_no_larger, _no_metal, _no_other_families):
        edit = list(changes.values())
        new = _allowed(pool, edit) - before
        kept_out = guard(pool, edit, new, known, wanted)
        if kept_out is None:
            return []
        changes |= {change.field: change for change in kept_out}
    return list(changes.values())


def _loosened(pool: KarpenterPool, instances: Iterable[InstanceType]) -> Iterator[Change]:
    by_size = sorted(instances, key=lambda instance: (-instance.vcpus, instance.name))
    labelled = [instance.labels(pool.spec.label_domain) for instance in by_size]
    for entry in dict.fromkeys(_limits(pool, _ON_SIZE | _ON_FAMILY)):
        values = (labels.get(keys.ALIASES.get(entry.key, entry.key)) for labels in labelled)
        if missing := [value for value in values if value and not entry.allows(value)]:
            yield change_to(pool.spec, entry.name, _admitting(entry, missing))


def _admitting(entry: Requirement, missing: Sequence[str]) -> tuple[str, ...]:
    """Return the values with which the entry allows those too. A list keeps its order."""
    match entry.operator:
        case "In":
            return tuple(dict.fromkeys([*entry.values, *missing]))
        case "NotIn":
            return tuple(value for value in entry.values if value not in missing)
    least, most = min(map(int, missing)), max(map(int, missing))
    return (str({"Gt": least - 1, "Gte": least, "Lt": most + 1, "Lte": most}[entry.operator]),)


# Each guard gets the edit so far, the types that it lets in, those that the pool has, and those
# that the edit is for. It returns what to add to the edit, or None if nothing would do.
_Types = set[InstanceType]


def _no_larger(
    pool: KarpenterPool, edit: Sequence[Change], new: _Types, known: _Types, wanted: _Types
) -> list[Change] | None:
    most = max(instance.vcpus for instance in known | wanted)
    if all(instance.vcpus <= most for instance in new):
        return []
    key = _key(pool, "cpu")
    if not _is_on_every_node(pool, key):
        return None
    return [change_to(pool.spec, requirement_name(key, "Lt"), (str(most + 1),))]


def _no_metal(
    pool: KarpenterPool, edit: Sequence[Change], new: _Types, known: _Types, wanted: _Types
) -> list[Change] | None:
    sizes = {instance.size for instance in new if instance.metal}
    # Karpenter buys metal only as a last resort, so more of it is nothing new to a pool with some.
    if not sizes or any(instance.metal for instance in known):
        return []
    return [_ruling_out(pool, edit, "size", sizes)]


def _no_other_families(
    pool: KarpenterPool, edit: Sequence[Change], new: _Types, known: _Types, wanted: _Types
) -> list[Change] | None:
    settings, key = pool.settings, _key(pool, "family")
    own, architectures = (
        {instance.family for instance in known},
        {instance.arch for instance in known},
    )
    asked = own | {instance.family for instance in wanted}
    oldest = min(map(generation_of, pool.instances or known)) if asked != own else 0
    welcome = {instance.family for instance in new if _is_welcome(pool, instance)}
    unasked = {
        instance.family
        for instance in new
        if instance.arch not in architectures
        or settings.excludes(instance.family)
        or (instance.family not in own and not settings.allows("families"))
        or instance.family not in asked | welcome
        or (instance.family not in asked and generation_of(instance) < oldest)
    }
    if not unasked:
        return []
    if unasked & asked or any(entry.name == key for entry in pool.spec.requirements):
        return None
    if len(asked) <= min(len(unasked), _MOST_FAMILIES_LISTED) and _is_on_every_node(pool, key):
        return [change_to(pool.spec, key, tuple(sorted(asked)))]
    if len(unasked) > _MOST_FAMILIES_LISTED:
        return None
    return [_ruling_out(pool, edit, "family", unasked)]


def _ruling_out(
    pool: KarpenterPool, edit: Sequence[Change], label: str, values: Collection[str]
) -> Change:
    name = requirement_name(_key(pool, label), "NotIn")
    entries = (entry for entry in apply_changes(pool.spec, edit).requirements if entry.name == name)
    written = dict.fromkeys(value for entry in entries for value in entry.values)
    return change_to(pool.spec, name, (*written, *sorted(values)))


def _is_on_every_node(pool: KarpenterPool, key: str) -> bool:
    """Tell whether every node has the label. A new requirement would drift one that lacks it."""
    return all(key in host.node.labels for host in pool.hosts)


def _allowed(pool: KarpenterPool, changes: Iterable[Change]) -> set[InstanceType]:
    requirements = apply_changes(pool.spec, changes).requirements
    return {offering.instance for offering in pool.launcher.offerings(requirements)}


def _offerings_without(pool: KarpenterPool, entries: Collection[Requirement]) -> list[Offering]:
    return pool.launcher.offerings(
        tuple(entry for entry in pool.spec.requirements if entry not in entries)
    )


def _key(pool: KarpenterPool, label: str) -> str:
    return f"{pool.spec.label_domain}/instance-{label}"


def _label(entry: Requirement, pool: KarpenterPool) -> str:
    """Return `size` for the instance size, `type` for the instance type, and so on."""
    if keys.ALIASES.get(entry.key, entry.key) == keys.INSTANCE_TYPE:
        return "type"
    domain, _, name = entry.key.partition("/instance-")
    return name if domain == pool.spec.label_domain else ""


def _limits(pool: KarpenterPool, operators: dict[str, tuple[str, ...]]) -> list[Requirement]:
    """Return the requirements with those labels and operators that an edit can loosen."""
    entries = pool.spec.requirements
    # An edit gives all entries of a name the same values.
    spellings = Counter(name for name, _ in {(entry.name, entry.values) for entry in entries})
    return [
        entry
        for entry in entries
        if entry.operator in operators.get(_label(entry, pool), ())
        and spellings[entry.name] == 1
        # Beside a list of what is allowed, `NotIn` is no bound: it names what must stay out.
        and not (entry.operator == "NotIn" and entry.key in spellings)
    ]
