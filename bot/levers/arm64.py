"""Graviton beside x86. The evidence that images run on it is `bot.impact.architectures`."""

from collections.abc import Iterator, Sequence

from bot import kinds
from bot.impact.architectures import Arrivals, arrivals, everyone
from bot.levers.built_in import preferred_copy, steps_to_copy
from bot.levers.group_types import listed_types, listing
from bot.levers.instance_types import changes_to_allow, generation_of
from bot.levers.lever import Alternatives, Lever, edited, patches_for
from bot.levers.pins import pins
from bot.model import keys
from bot.model.changes import Change, change_to
from bot.model.labels import requirement_name, with_aliases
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
_A1 = InstanceType("a1.large", 2, 4096, ARM)  # cheap, far slower, and not in the catalogue
_OF_A_FAMILY = ("/instance-category", "/instance-family", "/instance-generation", "/instance-type")
_AMI_TERMS = "amiSelectorTerms"


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    """Yield one alternative at most, since each costs a forecast."""
    if not _is_all_x86(pool):
        return
    ami = list(_lacking_ami(pool))
    pool = _with_class_patched(pool, ami)
    changes = _changes(pool)
    after = edited(pool, changes)
    if not any(
        pool.has_billed_family(offering)
        for offering in after.allowed
        if offering.instance.arch == ARM
    ):
        return
    today = pool.cluster.newest or pool.cluster
    found = arrivals(after, ARM, everyone(today), today)
    staying = _pins(found, pool)
    if found.doubts and not staying and _is_costly_to_combine(pool):
        return
    if pool.node_pool.built_in:
        yield [preferred_copy(pool, changes, ARM), *staying]
    else:
        yield [*patches_for(pool, changes), *ami, *staying]


def _is_all_x86(pool: Pool) -> bool:
    """Tell whether it is a pool of ordinary Linux nodes that cannot launch Graviton yet."""
    return (
        bool(pool.instances and pool.allowed)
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
    opened = edited(pool, changes).under(pool.settings)
    siblings = _listed_siblings(opened, [offering.instance for offering in pool.allowed])
    # As if it ran them, so that neither their architecture nor their family counts as unasked.
    opened.instances = [*pool.instances, *siblings]
    changes += changes_to_allow(opened, siblings)
    return [*changes, *_keeping_out_the_unasked(pool, edited(pool, changes))]


def _listed_siblings(opened: KarpenterPool, allowed: Sequence[InstanceType]) -> list[InstanceType]:
    """Return the siblings that a list of families or types keeps out, if there is one."""
    entries, prefix = opened.spec.requirements, f"{opened.spec.label_domain}/instance-"
    by_name = (keys.INSTANCE_TYPE, f"{prefix}family")
    others = tuple(
        entry
        for entry in entries
        if entry.operator != "In" or keys.ALIASES.get(entry.key, entry.key) not in by_name
    )
    if others == entries:
        return []
    siblings = _siblings(opened, allowed)
    of_any_generation = tuple(entry for entry in others if entry.key != f"{prefix}generation")
    for requirements in (others, of_any_generation):
        possible = {offering.instance for offering in opened.launcher.offerings(requirements)}
        if found := [sibling for sibling in siblings if sibling in possible]:
            return found
    return []


def _keeping_out_the_unasked(pool: KarpenterPool, after: KarpenterPool) -> Iterator[Change]:
    """Rule out the larger types and unwanted families that come with the architecture alone."""
    prefix = f"{pool.spec.label_domain}/instance-"
    added = {offering.instance for offering in after.allowed if offering.instance.arch == ARM}
    most_vcpus = max(offering.instance.vcpus for offering in pool.allowed)
    if any(new.vcpus > most_vcpus for new in added):
        yield change_to(pool.spec, requirement_name(f"{prefix}cpu", "Lt"), (str(most_vcpus + 1),))
    unwanted = {new.family for new in added if pool.settings.excludes(new.family)}
    if _may_launch_a1(after):
        unwanted.add(_A1.family)
    if unwanted:
        name = requirement_name(f"{prefix}family", "NotIn")
        written = (
            value
            for entry in after.spec.requirements
            if entry.name == name
            for value in entry.values
        )
        yield change_to(pool.spec, name, (*written, *sorted(unwanted)))


def _may_launch_a1(pool: KarpenterPool) -> bool:
    """Tell whether the pool allows `a1`, which Karpenter skips only with AL2023.

    It follows providers/instancetype/compatibility.
    """
    node_class = class_of(pool.node_pool, pool.cluster.report)
    if pool.auto_mode or node_class is None or node_class.ami_family == "AL2023":
        return False
    labels = with_aliases(_A1.labels())
    deciding = (entry for entry in pool.spec.requirements if entry.key.endswith(_OF_A_FAMILY))
    return all(entry.allows(labels.get(entry.key)) for entry in deciding)


def _siblings(pool: Pool, types: Sequence[InstanceType]) -> list[InstanceType]:
    """Return the Graviton types of the same category, vCPUs and extras, and no older."""

    def kind(instance: InstanceType) -> tuple[str, int, str]:
        return instance.category, instance.vcpus, extras_of(instance)[0].removesuffix("-flex")

    newest_first = sorted(types, key=generation_of, reverse=True)
    oldest = {kind(own): generation_of(own) for own in newest_first if not own.accelerated}
    siblings = (
        new
        for new in pool.cluster.catalogue.values()
        if new.arch == ARM
        and not (new.metal or pool.settings.excludes(new.family))
        and kind(new) in oldest
        and generation_of(new) >= oldest[kind(new)]
    )
    return sorted(siblings, key=lambda new: (new.vcpus, new.name))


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


def _with_class_patched(pool: KarpenterPool, patches: Sequence[Patch]) -> KarpenterPool:
    if not patches:
        return pool
    report = kinds.apply(kinds.Objects(pool.cluster.report, {}), patches).report
    cluster = pool.cluster.with_pools_of(report)
    return KarpenterPool(pool.node_pool, cluster, pool.hosts, pool.blockers).under(pool.settings)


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
    alike = [
        offering
        for offering in offerings
        if offering.instance.memory_mib == offerings[0].instance.memory_mib
    ]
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
    if types := next((patch.after for patch in patches if patch.path == (INSTANCE_TYPES,)), None):
        assert isinstance(types, tuple)
        text = (
            "A group has one architecture, and its `ami_type` must change too. Add a group of "
            f"{names(types)} with an `ami_type` such as `AL2023_ARM_64_STANDARD` or "
            "`BOTTLEROCKET_ARM_64`, and with the same labels, taints and zones. Then drain the "
            "old group, and remove it."
        )
        yield Note("cost", "manual", "new-ami-type", text, types)


LEVER = Lever(
    ARM,
    for_node_pool,
    for_node_group,
    obstacles=_left_to_a_person,
    is_never_bundled=True,
)
