"""Graviton beside x86. The evidence that images run on it is `bot.impact.architectures`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bot.impact.architectures import Arrivals, arrivals, everyone
from bot.levers.built_in import preferred_copy, steps_to_copy
from bot.levers.group_types import listed_types, listing
from bot.levers.instance_types import changes_to_allow
from bot.levers.lever import Alternatives, Lever, edited, patches_for
from bot.levers.pins import pins
from bot.model import keys
from bot.model.changes import Change, change_to
from bot.model.labels import with_aliases
from bot.model.node_groups import INSTANCE_TYPES
from bot.model.notes import Note
from bot.model.patches import NODE_CLASS, Patch, Target
from bot.model.text import code, names
from bot.pricing.prices import extras_of
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.simulation.group_sizing import holds_the_largest
from bot.simulation.karpenter.readiness import ami_architectures, class_of
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool

ARM, X86 = "arm64", "amd64"
LARGE_CLUSTER_PODS = 5000
_MOST_PINS = 5
_A1 = InstanceType("a1.large", 2, 4096, ARM)
_FAMILY_LABELS = ("category", "family", "generation")
_AMI_TERMS = "amiSelectorTerms"


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    """Yield one alternative at most, since each costs a forecast."""
    if not _is_all_x86(pool) or not (changes := _changes(pool)):
        return
    after = edited(pool, changes)
    added = [offering for offering in after.allowed if offering.instance.arch == ARM]
    if not any(map(pool.has_billed_family, added)) or not _is_asked_for(added, pool):
        return
    today = pool.cluster.newest or pool.cluster
    found = arrivals(after, ARM, everyone(today), today)
    staying = _pins(found, pool)
    if found.doubts and not staying and _is_costly_to_combine(pool):
        return
    if pool.node_pool.built_in:
        yield [preferred_copy(pool, changes, ARM), *staying]
    else:
        yield [*patches_for(pool, changes), *_lacking_ami(pool), *staying]


def _is_all_x86(pool: Pool) -> bool:
    """Tell whether it is a pool of ordinary Linux nodes that cannot launch Graviton yet."""
    return (
        bool(pool.instances)
        and all(offering.instance.arch == X86 for offering in pool.allowed)
        and not any(own.accelerated for own in pool.instances)
        and all(host.node.labels.get(keys.OS, "linux") == "linux" for host in pool.hosts)
    )


def _is_costly_to_combine(pool: KarpenterPool) -> bool:
    """Tell whether another lever has changed a pool of a large cluster.

    There, a change that is blocked anyway is priced only once, against today.
    """
    report = (pool.cluster.unpatched or pool.cluster).report
    return len(report.pods) >= LARGE_CLUSTER_PODS and report.node_pool(pool.name) != pool.node_pool


def _changes(pool: KarpenterPool) -> list[Change]:
    """Open the lists of architectures and processors, and then those of families and types."""
    wanted = {keys.ARCH: ARM, f"{pool.spec.label_domain}/instance-cpu-manufacturer": "aws"}
    changes = []
    for entry in pool.spec.requirements:
        value = wanted.get(keys.ALIASES.get(entry.key, entry.key))
        if value and entry.operator == "In" and value not in entry.values:
            changes.append(change_to(pool.spec, entry.key, (*entry.values, value)))
    opened = edited(pool, changes)
    families = _sibling_families(opened, [offering.instance for offering in pool.allowed])
    # As if it ran them, so that neither their architecture nor their family counts as unasked.
    opened.instances = [*pool.instances, *(types[0] for types in families)]
    kept = [new for types in families if changes_to_allow(opened, types) for new in types]
    return [*changes, *changes_to_allow(opened, kept)]


def _sibling_families(
    opened: KarpenterPool, allowed: Sequence[InstanceType]
) -> list[list[InstanceType]]:
    """Return by family the siblings that only a list of families or types keeps out."""
    by_name = (keys.INSTANCE_TYPE, f"{opened.spec.label_domain}/instance-family")
    others = tuple(
        entry
        for entry in opened.spec.requirements
        if entry.operator != "In" or keys.ALIASES.get(entry.key, entry.key) not in by_name
    )
    if others == opened.spec.requirements:
        return []
    possible = {offering.instance for offering in opened.launcher.offerings(others)}
    families = defaultdict(list)
    for sibling in _siblings(opened, allowed):
        if sibling in possible:
            families[sibling.family].append(sibling)
    return list(families.values())


def _siblings(pool: Pool, types: Sequence[InstanceType]) -> list[InstanceType]:
    """Return the Graviton types of the same category, vCPUs and extras, and no older."""

    def kind(instance: InstanceType) -> tuple[str, int, str]:
        return instance.category, instance.vcpus, extras_of(instance)[0].removesuffix("-flex")

    newest_first = sorted(types, key=_generation, reverse=True)
    oldest = {kind(own): _generation(own) for own in newest_first if not own.accelerated}
    siblings = (
        new
        for new in pool.cluster.catalogue.values()
        if new.arch == ARM
        and not (new.metal or pool.settings.excludes(new.family))
        and kind(new) in oldest
        and _generation(new) >= oldest[kind(new)]
    )
    return sorted(siblings, key=lambda new: (new.vcpus, new.name))


def _generation(instance: InstanceType) -> int:
    return int(instance.generation or 0)


def _is_asked_for(added: Sequence[Offering], pool: KarpenterPool) -> bool:
    """Tell whether the settings admit every new type. An open list lets in what it will."""
    most_vcpus = max(offering.instance.vcpus for offering in pool.allowed)
    return not any(
        pool.settings.excludes(new.family)
        or (new.vcpus > most_vcpus and not pool.settings.allow_larger_nodes)
        for new in (offering.instance for offering in added)
    )


def _pins(found: Arrivals, pool: KarpenterPool) -> list[Patch]:
    """Keep on x86 the few workloads in the way, if that leaves nothing else in it."""
    if found.daemons or found.is_outage or len(found.doubts) > _MOST_PINS:
        return []
    held = sum(pod.requests.cpu_millis for pod in pool.pods if pod.workload_key in found.doubts)
    if 2 * held > sum(pod.requests.cpu_millis for pod in pool.pods):
        return []
    patches = list(pins(found.doubts, keys.ARCH, X86, pool.cluster.newest or pool.cluster))
    pinned = {f"{patch.target.namespace}/{patch.target.name}" for patch in patches}
    return patches if pinned == found.doubts.keys() else []


def _lacking_ami(pool: KarpenterPool) -> Iterator[Patch]:
    """Yield a stand-in for the AMI that a person must select. Without it, nothing is forecast."""
    report = pool.cluster.report
    node_class, booted = class_of(pool.node_pool, report), ami_architectures(pool.node_pool, report)
    if node_class and booted is not None and ARM not in booted:
        terms = node_class.digests.get(_AMI_TERMS)
        yield Patch(Target(NODE_CLASS, node_class.name), ("digests", _AMI_TERMS), terms, ARM)


def for_node_group(group: NodeGroup) -> Alternatives:
    """List the cheapest sibling of the first type. A Spot group lists all of that shape."""
    if not _is_all_x86(group):
        return
    is_spot = group.definition.capacity_type == "SPOT"
    purchase = "spot" if is_spot else group.hosts[0].node.capacity_type
    siblings = (Offering(new, purchase) for new in _siblings(group, listed_types(group)[:1]))
    offerings = group.comparable(
        offering
        for offering in siblings
        if group.has_billed_family(offering) and holds_the_largest(group, offering)
    )
    alike = [x for x in offerings if x.instance.memory_mib == offerings[0].instance.memory_mib]
    if alike:
        yield listing(group, alike if purchase == "spot" else alike[:1])


def _left_to_a_person(pool: Pool, patches: Sequence[Patch]) -> Iterator[Note]:
    yield from steps_to_copy(pool, patches)
    for patch in patches:
        if patch.target.kind == NODE_CLASS:
            text = (
                f"The node class {code(patch.target.name)} has no AMI for `arm64`. Add one to its "
                f"{code(_AMI_TERMS)} first."
            )
            yield Note("validity", "unsafe", "no-ami", text, (ARM,))
    if types := next((x.after for x in patches if x.path == (INSTANCE_TYPES,)), None):
        assert isinstance(types, tuple)
        text = (
            "A group has one architecture, and its `ami_type` must change too. Add a group of "
            f"{names(types)} with an `ami_type` such as `AL2023_ARM_64_STANDARD` or "
            "`BOTTLEROCKET_ARM_64`, and with the same labels, taints and zones. Then drain the "
            "old group, and remove it."
        )
        yield Note("cost", "manual", "new-ami-type", text, types)
    if isinstance(pool, KarpenterPool):
        yield from _first_graviton(pool)


def _first_graviton(pool: KarpenterPool) -> Iterator[Note]:
    """Object to a1, which is cheap, slow and not in the catalogue.

    Karpenter skips it only with AL2023 (providers/instancetype/compatibility).
    """
    node_class = class_of(pool.node_pool, pool.cluster.report)
    if pool.auto_mode or node_class is None or node_class.ami_family == "AL2023":
        return
    labels = with_aliases(_A1.labels())
    by_family = (f"{keys.KARPENTER_DOMAIN}/instance-{key}" for key in _FAMILY_LABELS)
    deciding = {keys.INSTANCE_TYPE, *by_family}
    if all(x.allows(labels[x.key]) for x in pool.spec.requirements if x.key in deciding):
        text = (
            "It would also let in `a1`, which is far slower than later Graviton. Require an "
            "`instance-generation` greater than 2 first."
        )
        yield Note("validity", "unsafe", "first-graviton", text, (_A1.family,))


LEVER = Lever(
    ARM,
    for_node_pool,
    for_node_group,
    obstacles=_left_to_a_person,
    is_never_bundled=True,
)
