"""Why the Cluster Autoscaler keeps more nodes in a group than the pods need."""

import heapq
from collections.abc import Iterable, Iterator
from datetime import timedelta

from bot.model.review import Finding
from bot.model.text import code, count, names
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.pod_categories import age, node_names, nodes_needed, only, shows_pods
from bot.simulation.pool import NodeGroup, Pool

_THRESHOLD = "scale-down-utilization-threshold"
_GPU_THRESHOLD = "scale-down-gpu-utilization-threshold"
_JUST_ABOVE = 0.2
_EVEN_SHARE = 0.8  # of the group's nodes
# Bounds on the search. Missing a removable node only silences a finding.
_CANDIDATES = 3
_DESTINATIONS = 50


def just_above_threshold(pool: Pool) -> Iterator[Finding]:
    if not _scales_down(pool):
        return
    usage = {host: pool.cluster.cluster_autoscaler.utilization(host) for host in pool.hosts}
    near = [host for host, (used, most) in usage.items() if most < used <= most + _JUST_ABOVE]
    if len(near) < len(pool.hosts) * _EVEN_SHARE or not _removable(pool, near):
        return
    shares = [usage[host][0] for host in near]
    has_gpus = "nvidia.com/gpu" in near[0].node.allocatable.amounts()
    flag = f"--{_GPU_THRESHOLD if has_gpus else _THRESHOLD}"
    span = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares))))
    enough = min((int(max(shares) * 20) + 1) / 20, 1)
    detail = (
        f"{count(len(near), 'node sits', 'nodes sit')} at {span} requested, just above the "
        f"{usage[near[0]][1]:.0%} at which the Cluster Autoscaler considers removing one, though "
        f"the others have room for a node's pods. Raise {code(flag)} to {enough:g}, or move the "
        "pods to a NodePool, which has no threshold."
    )
    yield Finding("just-above-threshold", "saving", flag, None, detail)


def at_minimum_size(pool: Pool) -> Iterator[Finding]:
    """Yield why a node that should have gone is still there."""
    if not (isinstance(pool, NodeGroup) and _scales_down(pool) and _has_settled(pool.cluster)):
        return
    underused = list(filter(pool.cluster.cluster_autoscaler.is_underused, pool.hosts))
    if host := _removable(pool, underused, _roomiest_in(pool.cluster)):
        yield _why_it_stays(host, pool)
    else:
        yield from _held_by_blockers(pool, set(node_names(underused)))


def _why_it_stays(host: Host, group: NodeGroup) -> Finding:
    name, written = host.node.name, group.definition.min_size
    used, _ = group.cluster.cluster_autoscaler.utilization(host)
    stays = (
        f"{code(name)} stays although it is {used:.0%} requested, nothing blocks it and its pods "
        "fit elsewhere"
    )
    if written is None:
        detail = (
            f"The group seems to be at its minimum size of {len(group.hosts)}. That is inferred, "
            f"as the cluster does not show it: {stays}. Lower `min_size`, or check that the "
            "Cluster Autoscaler discovers the group."
        )
    elif written >= len(group.hosts):
        detail = f"The group's `min_size` is {written}, so {stays}. Lower `min_size`."
    else:
        detail = (
            f"{stays}. The group has {len(group.hosts)} nodes and its `min_size` is written as "
            f"{written}, so nodeopt does not know why. Check that the Cluster Autoscaler discovers "
            "the group, that the Terraform was applied, and that no tag of the Auto Scaling group "
            "overrides the threshold."
        )
        return Finding("group-not-shrinking", "saving", None, name, detail)
    return Finding("group-at-minimum", "saving", "min_size", name, detail)


def _held_by_blockers(pool: Pool, underused: set[str]) -> Iterator[Finding]:
    blockers = [blocker for blocker in pool.blockers if blocker.node in underused]
    all_blocked = blockers and underused == {blocker.node for blocker in blockers}
    if all_blocked and (needed := nodes_needed(pool)) < len(pool.hosts):
        holders = names((blocker.pod or blocker.node for blocker in blockers), 3)
        detail = (
            f"The group's requests add up to {needed} of its {len(pool.hosts)} nodes, but "
            f"every underused node is blocked, by {holders}. Lowering {code('min_size')} alone "
            "frees nothing: clear a node's blockers first."
        )
        yield Finding("group-held-by-blockers", "notice", "min_size", only(underused), detail)


def _scales_down(pool: Pool) -> bool:
    """Tell whether the Cluster Autoscaler shrinks this pool, at a threshold in the report."""
    cluster, found = pool.cluster, pool.cluster.report.cluster_autoscaler
    if not (isinstance(pool, NodeGroup) and pool.hosts and found and shows_pods(cluster)):
        return False
    flags = (_THRESHOLD, _GPU_THRESHOLD, "scale-down-enabled")
    hidden = any(found.settings.get(flag, "") is None for flag in flags)
    return cluster.cluster_autoscaler.scales_down and not hidden


@once_per_cluster
def _has_settled(cluster: Cluster) -> bool:
    """Tell whether the last scale-up is long past. One in any group pauses scale-down in all."""
    autoscaler = cluster.cluster_autoscaler
    pause = autoscaler.duration("scale-down-delay-after-add", timedelta(minutes=10))
    nodes = (
        node for node in cluster.report.nodes if cluster.autoscaler_of(node) == "cluster-autoscaler"
    )
    return all(age(node.created_at, cluster) > pause + autoscaler.unneeded_time for node in nodes)


def _removable(pool: Pool, candidates: list[Host], elsewhere: Iterable[Host] = ()) -> Host | None:
    """Return an unblocked candidate whose pods all find a place, in the group or `elsewhere`."""
    scheduler, blocked = pool.cluster.scheduler, {blocker.node for blocker in pool.blockers}
    free = (host for host in candidates if host.usable and host.node.name not in blocked)
    destinations = list(dict.fromkeys([*_roomiest(pool.hosts), *elsewhere]))
    for host in heapq.nsmallest(
        _CANDIDATES, free, key=lambda candidate: candidate.requested.cpu_millis
    ):
        if any(map(scheduler.unreadable, host.movable())):
            continue
        with scheduler.trial():
            displaced = scheduler.drain(host)
            if not scheduler.place(
                displaced, [other for other in destinations if other is not host]
            ):
                return host
    return None


def _roomiest(hosts: Iterable[Host]) -> list[Host]:
    usable = (host for host in hosts if host.usable)
    return heapq.nlargest(_DESTINATIONS, usable, key=lambda host: host.free.cpu_millis)


@once_per_cluster
def _roomiest_in(cluster: Cluster) -> list[Host]:
    return _roomiest(cluster.scheduler.hosts.values())
