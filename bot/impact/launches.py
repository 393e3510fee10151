"""Types that would give no working node, and needs of pods that no new node is known to meet."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from bot.impact.placement.stranded import DisplacedPods
from bot.model.notes import Level, Note, about, workloads_of
from bot.model.pods import Pod
from bot.model.resources import EPHEMERAL_STORAGE, Resources
from bot.model.text import code, count, names
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.kubelet import BRANCH_INTERFACE
from bot.scheduling.launcher import Offering
from bot.scheduling.templates import TypeFault, is_well_known
from bot.simulation.pool import KarpenterPool, Pool

_OBSTACLES = {
    TypeFault.NOT_SOLD: "by nodeopt's list of offerings, none of its zones sells {}",
    TypeFault.NOT_IN_EVERY_ZONE: "by nodeopt's list of offerings, not all of its zones sell {}",
    TypeFault.NOT_IN_AUTO_MODE: "EKS Auto Mode launches nothing as small as {}",
    TypeFault.NO_IMAGE: "it has no AMI that runs on {}",
    TypeFault.NO_ROOM: "the kubelet would reserve more than there is on {}",
    TypeFault.NO_ADDRESSES: "no pod would get a slot and an address on {}",
}
# Agents such as Node Feature Discovery set these from the hardware.
_HARDWARE_LABELS = ("nvidia.com/", "feature.node.kubernetes.io/", "k8s.amazonaws.com/accelerator")


def launch_notes(before: Pool | None, after: Pool, pods: Sequence[Pod]) -> Iterator[Note]:
    """Judge the types that a change brings to a pool or group."""
    old = {offering.instance for offering in before.allowed} if before else set()
    added = {offering.instance for offering in after.allowed} - old
    yield from _ruled_out(before, after, bool(added))
    yield from _unknown_sale(after, added)
    yield from _few_addresses(before, after, pods)
    if after.kind == "nodegroup":
        families = {new.family for new in added} - {own.family for own in old}
        yield from _hardware_labels(families, pods)


def _ruled_out(before: Pool | None, after: Pool, gains_types: bool) -> Iterator[Note]:
    is_group = after.kind == "nodegroup"
    if gains_types and not is_group:  # Karpenter passes over the rest
        return
    known = before.launcher.ruled_out() if before and after.allowed else {}
    types = defaultdict(list)
    for instance, obstacle in after.launcher.ruled_out().items():
        if instance not in known:
            types[obstacle].append(instance.name)
    for obstacle, lost in types.items():
        level: Level = "warning"
        text = f"{code(after.name)} cannot use {count(len(lost), 'type')} that it allows: "
        text += f"{_OBSTACLES[obstacle].format(names(lost, 3))}."
        if is_group:  # EKS tries each type that is listed, in each zone
            level = "unsafe" if obstacle == TypeFault.NOT_IN_EVERY_ZONE else "failure"
            text += " One such type can fail the whole group, so list others."
        yield Note("validity", level, obstacle.value, text, about(lost))


def _unknown_sale(pool: Pool, added: Iterable[InstanceType]) -> Iterator[Note]:
    unknown = about(new.name for new in added if pool.launcher.sale_is_unknown(new))
    if unknown and pool.cluster.report.region:
        text = (
            f"nodeopt does not know whether the zones of {code(pool.name)} sell "
            f"{names(unknown, 3)}. `aws ec2 describe-instance-type-offerings` tells."
        )
        level: Level = "warning" if pool.kind == "nodegroup" else "notice"
        yield Note("validity", level, "unknown-offering", text, unknown)


def _few_addresses(before: Pool | None, after: Pool, pods: Sequence[Pod]) -> Iterator[Note]:
    """Name the types that advertise more pods than they have addresses for, if that is new.

    It is new too when consolidation starts, which fills nodes to their last slot.
    """
    known = {offering.instance for offering in before.allowed} if before else set()
    if _packs(after) and not _packs(before):
        known = set()
    short = {}
    for offering in after.allowed:
        instance = offering.instance
        if (shortage := after.launcher.address_shortage(instance)) is None:
            continue
        earlier = before.launcher.address_shortage(instance) if before else None
        if instance in known and earlier and earlier.advertised >= shortage.advertised:
            continue
        short[offering] = shortage
    if not short:
        return
    addressed = _AddressedPods(pods)
    crowded = [new for new in short if addressed.most_on(after, new) > short[new].addresses]
    worst = min(crowded or short, key=lambda new: (short[new].addresses, new.instance.name))
    types, shortage = about(new.instance.name for new in crowded or short), short[worst]
    who = "Today's pods" if crowded else "Smaller or more pods than today's"
    text = (
        f"{who} could land on {names(types, 3)} and never start: {code(worst.instance.name)} "
        f"would advertise {shortage.advertised} pods, and the VPC CNI has addresses for "
        f"{shortage.addresses}. {shortage.cure}"
    )
    yield Note("stranded", "unsafe" if crowded else "warning", "few-addresses", text, types)


def _packs(pool: Pool | None) -> bool:
    return isinstance(pool, KarpenterPool) and pool.spec.evicts_to_consolidate


class _AddressedPods:
    """The pods that take an address from the VPC CNI, smallest first."""

    def __init__(self, pods: Iterable[Pod]) -> None:
        sizes = [pod.requests for pod in pods if BRANCH_INTERFACE not in dict(pod.requests.other)]
        self._cpu = list(accumulate(sorted(size.cpu_millis for size in sizes)))
        self._memory = list(accumulate(sorted(size.memory_bytes for size in sizes)))

    def most_on(self, pool: Pool, offering: Offering) -> int:
        """Return the most pods that CPU and memory let onto a new node, with its DaemonSets."""
        with pool.cluster.scheduler.trial():
            daemons = pool.launcher.launch(offering, 0).requested
        room = pool.launcher.allocatable(offering.instance) - daemons
        by_cpu = bisect_right(self._cpu, room.cpu_millis)
        return daemons.pods + min(by_cpu, bisect_right(self._memory, room.memory_bytes))


def _hardware_labels(families: set[str], pods: Iterable[Pod]) -> Iterator[Note]:
    """Doubt a label that a group's next node copies from today's, when the hardware changes."""
    needs = {
        (pod.workload_key, entry.key)
        for pod in (pods if families else ())
        for entry in pod.rules.node_requirements()
        if entry.key.startswith(_HARDWARE_LABELS)
    }
    if needs:
        workloads = about(workload for workload, _ in needs)
        text = (
            f"nodeopt cannot tell what {names(key for _, key in needs)} will be on "
            f"{names(families)}, and {names(workloads)} may run only where it matches."
        )
        yield Note("stranded", "unjudged", "unknown-label", text, workloads)


def unmet_need_notes(pods: Iterable[Pod], placement: DisplacedPods) -> Iterator[Note]:
    """Name the labels and devices that `placement` set aside, of pods whose nodes go."""
    found: dict[tuple[str, Level, str], list[Pod]] = defaultdict(list)
    hosts, after = placement.after.cluster.scheduler.hosts, placement.after
    for pod in {(pod.workload_key, pod.rules, pod.requests): pod for pod in pods}.values():
        known = placement.before.as_far_as_known(pod)
        labels = set(pod.rules.node_requirements()) - set(known.rules.node_requirements())
        devices = set(pod.requests.other) - set(known.requests.other)
        devices = {(name, n) for name, n in devices if name != EPHEMERAL_STORAGE}
        if not (labels or devices):
            continue
        needs = Resources(other=tuple(sorted(devices)))
        probe = Pod("", "", needs, rules=pod.rules.node_only())
        if any(after.admits(name, probe) for name in after.launchers):
            continue
        node = hosts[pod.node or ""].node
        launcher = after.launchers.get(node.pool or "")
        types = {offering.instance.name for offering in launcher.offerings()} if launcher else ()
        # On the same hardware, whatever gave a node these will give them to the next.
        is_sure = bool(node.node_pool) and node.instance_type in types
        for name, amount in devices:
            level: Level = "warning" if is_sure else "unjudged"
            found["uncounted-device", level, f"{name}: {amount}"].append(pod)
        for entry in labels:
            level = "warning" if is_sure and not is_well_known(entry.key) else "unjudged"
            found["unknown-label", level, str(entry)].append(pod)
    for (kind, level, need), needy in sorted(found.items()):
        workloads = workloads_of(needy)
        text = _unmet_need(kind, level, code(need), names(workloads))
        yield Note("stranded", level, kind, text, workloads)


def _unmet_need(kind: str, level: Level, need: str, who: str) -> str:
    stalls = "Their nodes are not replaced unless the pods fit on others, so a drift stalls."
    if kind == "uncounted-device":
        text = (
            f"Karpenter can launch no node with {need} for {who}: it counts a type's physical "
            f"devices, whatever time slicing or a device plugin makes a node advertise. {stalls} "
            "A NodeOverlay can tell it of more."
        )
        return text + (" Other types may lack the device." if level == "unjudged" else "")
    if level == "warning":
        return (
            f"Karpenter can launch no node that meets {need} for {who}, since the label is added "
            f"after launch. {stalls} Name the label in the NodePool's requirements."
        )
    return f"nodeopt cannot tell whether a new node would meet {need} for {who}."
