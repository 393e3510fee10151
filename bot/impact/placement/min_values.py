"""Karpenter asks `minValues` of each node that it launches, so a pod can fall short of it."""

from msgspec.structs import replace

from bot.impact.scenario import PoolDelta
from bot.model import keys
from bot.model.labels import Requirement
from bot.model.pods import Pod
from bot.model.text import code
from bot.scheduling.launcher import Launcher
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.min_values import distinct, is_best_effort


def asks_min_values(delta: PoolDelta) -> bool:
    """Tell whether `minValues` could leave a pod with no next node, though none drifts."""
    entries = delta.after.spec.requirements if delta.after else ()
    return "requirements" in delta.fields and any(entry.min_values for entry in entries)


def shortfall(name: str, pod: Pod, cluster: Cluster) -> str | None:
    """Say why the pool would launch no node for an unbound pod that its types hold."""
    if (pool := cluster.report.node_pool(name)) is None:
        return None
    launcher = cluster.launchers[name]
    for entry in pool.spec.requirements:
        if not (wanted := entry.min_values):
            continue
        alone = replace(pod, rules=pod.rules.node_only())
        if entry.key == keys.ZONE:
            found = _zones(entry, wanted, alone, launcher)
        elif is_best_effort(cluster):
            continue
        else:
            offerings = launcher.offerings()
            holding = (
                o for o in offerings if launcher.site_for([alone], pod.requests, o) is not None
            )
            found = distinct(entry.key, holding, pool.spec, wanted)
        if found < wanted:
            return (
                f"the nodes that would hold it have {found} of the {wanted} values of "
                f"{code(entry.key)} that `minValues` asks for"
            )
    return None


def _zones(entry: Requirement, wanted: int, pod: Pod, launcher: Launcher) -> int:
    """Count the zones that a pod leaves its NodeClaim. The CRD rejects too few, always."""
    sites = range(len(launcher.sites))
    zones = {
        launcher.zone(site)
        for site in sites
        if any(launcher.could_hold([pod], pod.requests, o, site) for o in launcher.offerings())
    }
    is_narrowed = entry.operator == "In" and zones != set(map(launcher.zone, sites))
    return len(zones) if is_narrowed else wanted
