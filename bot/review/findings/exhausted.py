"""Nodes that can take no more pods although their CPU and memory are free."""

from collections.abc import Callable, Iterator

from bot.model.pods import Pod
from bot.model.quantity import spelt_bytes
from bot.model.resources import EPHEMERAL_STORAGE, Resources
from bot.model.review import Finding
from bot.model.text import code, count, names
from bot.scheduling.scheduler import Host
from bot.simulation.pod_categories import Nodes, node_names, only, shows_pods, types_field
from bot.simulation.pool import KarpenterPool
from bot.simulation.shape import requested_shares

_FREE_UP_TO = 0.7  # of CPU and of memory
_FULL_FROM = 0.95  # of slots or attachments


def out_of_pod_slots(nodes: Nodes) -> Iterator[Finding]:
    def full(host: Host) -> bool:
        return 0 < host.node.allocatable.pods * _FULL_FROM <= len(host.pods)

    if hosts := _wasted(nodes, full):
        first = hosts[0]
        detail = (
            f"{_opening(hosts, 'out of pod slots')} {code(first.node.name)} uses "
            f"{len(first.pods)} of {first.node.allocatable.pods}. Turn on prefix delegation in the "
            f"VPC CNI and raise {code('maxPods')}, or use a type with more network interfaces."
        )
        yield Finding("out-of-pod-slots", "saving", "maxPods", only(node_names(hosts)), detail)


def out_of_ephemeral_storage(nodes: Nodes) -> Iterator[Finding]:
    def hungriest(host: Host) -> Pod:
        return max(host.movable(), key=lambda pod: _storage(pod.requests))

    def full(host: Host) -> bool:
        free, offered = _storage(host.free), _storage(host.node.allocatable)
        if free * 2 >= offered or not host.movable():  # room for a second of any pod
            return False
        return _storage(hungriest(host).requests) > max(free, 0)

    if hosts := _wasted(nodes, full):
        first, pod, field = hosts[0], hungriest(hosts[0]), _disk_field(nodes)
        detail = (
            f"{_opening(hosts, 'out of ephemeral storage')} {code(first.node.name)} has "
            f"{spelt_bytes(max(_storage(first.free), 0))} left, and a pod of "
            f"{code(pod.workload_key)} requests {spelt_bytes(_storage(pod.requests))}. Lower that "
            f"request, or enlarge the disk in {code(field)}."
        )
        yield Finding("out-of-ephemeral-storage", "saving", field, only(node_names(hosts)), detail)


def out_of_attachments(nodes: Nodes) -> Iterator[Finding]:
    if hosts := _wasted(nodes, lambda host: bool(_full_driver(host))):
        detail = (
            f"{_opening(hosts, 'out of volume attachments')} {code(hosts[0].node.name)} uses "
            f"{_full_driver(hosts[0])}. Use smaller nodes, or a type whose attachments are not "
            "shared with network interfaces, such as m7i."
        )
        field = types_field(nodes)
        yield Finding("out-of-attachments", "saving", field, only(node_names(hosts)), detail)


def disk_pressure(nodes: Nodes) -> Iterator[Finding]:
    if hosts := _wasted(nodes, lambda host: "DiskPressure" in host.node.pressures):
        field = _disk_field(nodes)
        detail = (
            f"{_opening(hosts, 'under disk pressure')} No new pod goes to "
            f"{names(node_names(hosts), 3)}, and the kubelet may evict those that run. Enlarge the "
            f"disk in {code(field)}, or limit the ephemeral storage of the pods that fill it."
        )
        yield Finding("disk-pressure", "reliability", field, only(node_names(hosts)), detail)


def _wasted(nodes: Nodes, full: Callable[[Host], bool]) -> list[Host]:
    if not shows_pods(nodes.cluster):
        return []
    return [host for host in nodes.hosts if full(host) and _share_requested(host) <= _FREE_UP_TO]


def _opening(hosts: list[Host], trouble: str) -> str:
    return (
        f"{count(len(hosts), 'node is', 'nodes are')} {trouble} with at most "
        f"{max(map(_share_requested, hosts)):.0%} of CPU and memory requested."
    )


def _share_requested(host: Host) -> float:
    return max(requested_shares([host]))


def _storage(resources: Resources) -> int:
    return dict(resources.other).get(EPHEMERAL_STORAGE, 0)


def _full_driver(host: Host) -> str | None:
    for driver, limit in sorted(host.node.attach_limits.items()):
        attached = sum(of_driver == driver for of_driver, _ in host.attached)
        if attached and attached >= limit * _FULL_FROM:
            return f"{attached} of {limit} for {code(driver)}"
    return None


def _disk_field(nodes: Nodes) -> str:
    if not isinstance(nodes, KarpenterPool):
        return "disk_size"
    return "ephemeralStorage" if nodes.spec.auto_mode else "blockDeviceMappings"
