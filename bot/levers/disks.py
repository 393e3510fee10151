"""Make the nodes' disks smaller, or gp3. No edit is safe: no report shows how full a disk is."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from bot.impact.charges import DISKS, pools_by_disk_owner
from bot.levers.lever import Draft, Lever, by_hand
from bot.model import keys
from bot.model.nodes import Node
from bot.model.patches import AUTO_MODE_CLASS, NODE_CLASS, NODE_GROUP, NODE_POOL, Patch, Target
from bot.model.report import ClusterReport
from bot.model.resources import EPHEMERAL_STORAGE, Resources
from bot.model.text import code, count, listed
from bot.pricing.disks import GP3_FREE_IOPS, GP3_FREE_MIBPS, Disk, as_gp3, speed_of, whole_gib
from bot.scheduling.templates import node_class_of
from bot.simulation.cluster import Cluster
from bot.simulation.week import Week

_LARGE_GIB = 100  # two in three of the sizes that people set are no larger
_ENOUGH_GIB = 80  # what EKS Auto Mode gives a node
_IMAGES_GIB = 40  # for the system, images and logs, beside what pods request
_USABLE = 0.85  # above this share the kubelet deletes images, and at 0.9 it evicts pods
_MOST_IOPS_A_GIB = 500  # of gp3
_SETTINGS = {
    NODE_CLASS: "`blockDeviceMappings`",
    AUTO_MODE_CLASS: "`ephemeralStorage`",
    NODE_GROUP: "`disk_size`, or the launch template,",
}


def _for_cluster(week: Week) -> Iterator[Draft]:
    cluster = week.cluster
    requested: Counter[str | None] | None = None
    for owner, pools in sorted(pools_by_disk_owner(cluster.report).items()):
        nodes = [node for own in pools.values() for node in own]
        today, pods_disk = _disks_of(pools, cluster)
        disks = list(today)
        if pods_disk and _may_shrink(pods_disk, nodes, cluster):
            if requested is None:
                requested = _most_requested(week.reports)
            most = max(requested[name] for name in (None, *(pool.name for pool in pools)))
            disks[disks.index(pods_disk)] = _smaller(pods_disk, whole_gib(most))
        if (after := tuple(map(as_gp3, disks))) != today:
            yield by_hand([Patch(owner, DISKS, today, after)], _steps(owner, today, after, nodes))


def _disks_of(
    pools: Mapping[Target, Sequence[Node]], cluster: Cluster
) -> tuple[tuple[Disk, ...], Disk | None]:
    """Return the disks that each node has at least, and the one of them that pods write to."""
    first = min(pools)
    node_pool = cluster.report.node_pool(first.name) if first.kind == NODE_POOL else None
    nodes = (node for own in pools.values() for node in own)
    smallest = min(nodes, key=lambda node: _storage(node.capacity))
    disks = cluster.disks_of(node_pool, smallest)
    if len(disks) == 1:
        return disks, disks[0]
    size_bytes = node_class_of(node_pool, cluster.report).disk_bytes if node_pool else None
    return disks, next((disk for disk in disks if disk.gib == whole_gib(size_bytes or 0)), None)


def _may_shrink(disk: Disk, nodes: Collection[Node], cluster: Cluster) -> bool:
    """Tell whether it is large for no reason that shows. Windows and GPU images are large."""
    if disk.gib <= _LARGE_GIB or disk.volume_type not in ("gp2", "gp3"):
        return False
    instances = filter(None, map(cluster.instance_of, nodes))
    return (
        "Pod" in cluster.report.kinds
        and not any(instance.accelerated for instance in instances)
        and not any(node.labels.get(keys.OS) == "windows" for node in nodes)
    )


def _most_requested(reports: Sequence[ClusterReport]) -> Counter[str | None]:
    """Return the most ephemeral storage that one node's pods requested, by pool.

    Under None is the most for a pod that is pending or yet to be made, and may land on any pool.
    """
    most: Counter[str | None] = Counter()
    for workload in reports[-1].workloads:
        if workload.pod_template and not workload.ready_pods:
            most[None] = max(most[None], _storage(workload.pod_template.pod.requests))
    for report in reports:
        by_node: Counter[str] = Counter()
        for pod in report.pods:
            if not pod.requests.other:
                continue
            size_bytes = _storage(pod.requests)
            if pod.node:
                by_node[pod.node] += size_bytes
            else:
                most[None] = max(most[None], size_bytes)
        for node in report.nodes:
            if node.pool:
                most[node.pool] = max(most[node.pool], by_node[node.name])
    return most


def _storage(resources: Resources) -> int:
    return dict(resources.other).get(EPHEMERAL_STORAGE, 0)


def _smaller(disk: Disk, requested_gib: int) -> Disk:
    needed = math.ceil((requested_gib + _IMAGES_GIB) / _USABLE / 10) * 10
    gib = max(_ENOUGH_GIB, needed, math.ceil((disk.iops or 0) / _MOST_IOPS_A_GIB))
    return replace(disk, gib=min(gib, disk.gib))


def _steps(
    owner: Target, today: Sequence[Disk], after: Sequence[Disk], nodes: Collection[Node]
) -> dict[str, str]:
    changed = [(old, new) for old, new in zip(today, after, strict=True) if old != new]
    changes = listed(_in_words(old, new) for old, new in changed)
    sentences = {
        "set-disks": f"Change {_SETTINGS[owner.kind]} of {code(owner)} {changes}.",
        "replaces-nodes": (
            f"That {'replaces' if owner.kind == NODE_GROUP else 'drifts'} every node "
            f"({count(len(nodes), 'node')} today), and what is on their disks goes with them."
        ),
        "disk-use-unknown": "No report shows how full a disk is.",
    }
    if any(new.gib < old.gib for old, new in changed):
        sentences["check-disk-use"] = (
            "The new size holds what pods request as ephemeral storage, but they may write more, "
            "and a full disk evicts them. Check the peak use on the nodes first, and that the "
            "AMI's snapshot is no larger."
        )
    for old, new in changed:
        (old_iops, old_mibps), (iops, mibps) = speed_of(old), speed_of(new)
        if iops < old_iops or mibps < old_mibps:
            sentences["slower-disk"] = (
                f"The smaller disk gives {iops:,} IOPS and {mibps} MiB/s, against up to "
                f"{old_iops:,} and {old_mibps} today. On gp3, more than {GP3_FREE_IOPS:,} and "
                f"{GP3_FREE_MIBPS} costs extra."
            )
    sentences["todays-nodes"] = "The figure is for the nodes as they run, and falls if some go."
    return sentences


def _in_words(old: Disk, new: Disk) -> str:
    if old.volume_type == new.volume_type:  # which may be only assumed
        return f"from {old.gib:,} to {new.gib:,} GiB"
    speeds = {"IOPS": new.iops, "MiB/s": new.throughput_mibps}
    speed = listed(f"{amount:,} {unit}" for unit, amount in speeds.items() if amount)
    change = f"from {old.gib:,} GiB of {old.volume_type} to {new.gib:,} GiB of {new.volume_type}"
    return f"{change} with {speed}" if speed else change


LEVER = Lever("disks", for_cluster=_for_cluster)
