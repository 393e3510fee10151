"""Why a pod has no pool after a change, and whether that will last."""

from collections.abc import Collection

from msgspec.structs import replace

from bot.impact.placement.min_values import shortfall
from bot.impact.placement.supply import Supply
from bot.impact.scenario import Scenario
from bot.model import keys
from bot.model.pods import Pod, Rules
from bot.model.resources import Resources
from bot.model.text import code, names
from bot.scheduling.node_rules import selector_rejection, taint_rejection
from bot.simulation.refusals import bare_pod, refusal_of, why_and_cure

_MOST_POOLS = 3


def why_no_pool(pod: Pod, blamed: str, supply: Supply, scenario: Scenario) -> str:
    if full := list(supply.pools_for(pod)):
        return f"the `limits` of {names(full)} leave too little room"
    if blamed in supply.launchers:
        return _refusal(pod, blamed, supply)
    new = (delta.name for delta in scenario.deltas.values() if delta.after and not delta.live)
    nearest = next(new, None) or next(iter(supply.launchers), None)
    return f"{code(blamed)} is gone" + (
        f", and {_refusal(pod, nearest, supply)}" if nearest else ""
    )


def why_none_serves(pod: Pod, own: str | None, supply: Supply) -> str:
    """Say why no pool launches a node for a pending pod. `own` is the pool that it left."""
    if full := list(supply.pools_for(pod)):
        return f"the `limits` or `max_size` of {names(full)} leave too little room"
    if not supply.launchers:
        return "no node that suits it has room, and no autoscaler adds one"
    probe = Pod("", "", Resources(), rules=pod.rules.node_only())
    suited = [name for name in supply.launchers if supply.admits(name, probe)]
    nearest = sorted(suited or supply.launchers, key=lambda name: name != own)
    others = "; and so on" if nearest[_MOST_POOLS:] else ""
    return "; ".join(_refusal(pod, name, supply) for name in nearest[:_MOST_POOLS]) + others


def _refusal(pod: Pod, name: str, supply: Supply) -> str:
    launcher, scheduler = supply.launchers[name], supply.cluster.scheduler
    if name in supply.stopped or not launcher.offerings():
        return f"{code(name)} can launch no node"
    if not supply.admits(name, replace(bare_pod(Rules()), requests=Resources(pods=1))):
        return f"in {code(name)}, DaemonSets take every pod slot of a node"
    with scheduler.trial():
        supply.lift(pod)
        if launcher.can_serve(pod) and (why := shortfall(name, pod, supply.cluster)):
            return f"in {code(name)}, {why}"
        return f"in {code(name)}, {why_and_cure(refusal_of(launcher, scheduler, pod))[0]}"


def spread_lasts(pod: Pod, supply: Supply, going: Collection[str]) -> bool:
    """Tell whether the pod's zone will still count, or too few are left for its `minDomains`."""
    cluster = supply.cluster
    staying = [node for node in cluster.report.nodes if node.name not in going]
    own = cluster.scheduler.hosts[pod.node].node.zone if pod.node else None
    pools = supply.pools_for(without_spreads(pod))
    launched = {s.get(keys.ZONE) for name in pools for s in supply.launchers[name].sites}
    for spread in (rule for rule in pod.rules.spreads if rule.topology_key == keys.ZONE):
        counted = {
            node.zone
            for node in staying
            if not (spread.honors_affinity and selector_rejection(pod.rules, node))
            and not (spread.honors_taints and taint_rejection(pod.rules, node))
        }
        if own in counted - launched or len(counted | launched) < spread.min_domains:
            return True
    return False


def without_spreads(pod: Pod) -> Pod:
    return replace(pod, rules=replace(pod.rules, spreads=())) if pod.rules.spreads else pod


def finds_own_zone(pod: Pod, pool: str, supply: Supply) -> bool:
    """Tell whether a pod that shuns its replicas' zones finds one, which they may all want.

    So a pod that must change zone is really moved. Call it in a trial.
    """
    scheduler = supply.cluster.scheduler
    host = scheduler.hosts.get(pod.node or "")
    shuns = any(term.topology_key == keys.ZONE for term in pod.rules.anti_affinity)
    zones = (site.get(keys.ZONE) for site in supply.launchers[pool].sites)
    if not (shuns and host) or host.node.zone in zones:
        return True
    with scheduler.trial() as trial:
        supply.lift(pod)
        if new := supply.launchers[pool].launch_for(pod):
            scheduler.bind(pod, new)
            trial.kept = True
    return trial.kept
