"""What an edit does to this NodePool, in sentences."""

import shlex

from bot.model import keys
from bot.model.changes import DISRUPTION_FIELDS, apply_changes
from bot.model.duration import in_words, parse_timer
from bot.model.text import code, count, names
from bot.review.recommend.risks import NO_POD_WAITS, risks_of, steps_before
from bot.review.recommend.rollout import Rollout
from bot.simulation.evictions import harm_of_evicting
from bot.simulation.forecast import Forecast
from bot.simulation.karpenter.budgets import Reason, most_at_once, week_of
from bot.simulation.karpenter.timers import pod_churn
from bot.simulation.pool import KarpenterPool
from bot.simulation.removal import SPOT_CHOICES, SPOT_GATE


def arrival(pool: KarpenterPool, rollout: Rollout, on_expiry: bool) -> str:
    spec = apply_changes(pool.spec, rollout.changes)
    if on_expiry:
        return (
            "As nodes are replaced: each expires within "
            f"{in_words(parse_timer(spec.expire_after))}."
        )
    wait = parse_timer(spec.consolidate_after)
    settled = f", each once its pods have not changed for {in_words(wait)}" if wait else ""
    windows = week_of(spec.budgets, "Underutilized", len(pool.hosts), pool.cluster.now)
    pauses = any(window.nodes == 0 for window in windows)
    hours = " It works only in the hours that its budgets allow." if pauses else ""
    return f"On merge, as Karpenter consolidates the nodes{settled}.{hours}"


def effect(pool: KarpenterPool, rollout: Rollout, forecast: Forecast, on_expiry: bool) -> str:
    end = f"The pool should end with {count(len(forecast.nodes[pool.name]), 'node')}."
    if on_expiry:
        return f"No node drifts, and the merge itself evicts no pod. {end}"
    reason: Reason = "Underutilized" if forecast.evicted else "Empty"
    at_once = most_at_once(pool.spec.budgets, reason, len(pool.hosts), pool.cluster.now)
    evicts = f"{count(len(forecast.evicted), 'pod')}, some perhaps more than once"
    return (
        f"No node drifts. Karpenter should drain {count(len(forecast.removed), 'node')} of "
        f"{len(pool.hosts)}, at most {at_once} at a time, which evicts "
        f"{evicts if forecast.evicted else 'no pod'}. {end}"
    )


def risks(pool: KarpenterPool, rollout: Rollout) -> tuple[str, ...]:
    own, spec = [], apply_changes(pool.spec, rollout.changes)
    if spec.evicts_to_consolidate and not pool.spec.evicts_to_consolidate:
        workloads = {pod.workload_key for pod in pool.pods}
        own.append(
            "From now on Karpenter evicts running pods whenever that saves money, so the pool's "
            f"{count(len(workloads), 'workload')} must stand a restart: {names(workloads)}."
        )
        if pool.cluster.report.karpenter and pool.cluster.karpenter_version >= (1, 14):
            own[-1] += " The policy `Balanced` evicts less, and saves less."
    after = pool.launcher.offerings(spec.requirements)
    if len({each.instance.vcpus for each in after}) == 1 and rollout.evicted:
        own.append(
            "The pool keeps one size, so a pod that the scheduler strands brings a whole node "
            "back. Such pools have cost up to a quarter more than their forecast."
        )
    if _lacks_gate(pool, rollout):
        own.append(
            f"Without {code(SPOT_GATE)}, a Spot node that becomes too large shrinks only when it "
            "is interrupted, drifts or expires."
        )
    if _lacks_queue(pool, rollout):
        own.append("Karpenter has no interruption queue, so it cannot drain a Spot node in time.")
    return (*own, *risks_of(rollout))


def steps(pool: KarpenterPool, rollout: Rollout) -> tuple[str, ...]:
    selector = shlex.quote(f"{keys.NODE_POOL}={pool.name}")
    queue = "Set `settings.interruptionQueue` in Karpenter's Helm values."
    gate = (
        "To let Spot nodes shrink sooner, set `settings.featureGates.spotToSpotConsolidation: "
        f"true` in Karpenter's Helm values. One node then needs {SPOT_CHOICES} cheaper types that "
        "hold its pods."
    )
    return (
        *steps_before(rollout),
        *([queue] if _lacks_queue(pool, rollout) else []),
        "Merge, and see that it is live: "
        f"{code(f'kubectl get nodepool {shlex.quote(pool.name)} -o yaml')}.",
        f"Watch the pool settle: {code(f'kubectl get nodeclaims -l {selector} -w')}.",
        NO_POD_WAITS,
        *([gate] if _lacks_gate(pool, rollout) else []),
    )


def way_back(rollout: Rollout) -> str:
    if all(change.field in DISRUPTION_FIELDS for change in rollout.changes):
        return "Revert the merge. No node drifts."
    return "Revert the merge. Nodes of the added kinds then drift, and Karpenter replaces them."


def would_be_lost(pool: KarpenterPool) -> set[str]:
    """Workloads that an edit could get evicted, though they cannot simply start again.

    Jobs and bare pods in a pool that already consolidates live with it. A local volume never does.
    """
    sheltered = not pool.spec.evicts_to_consolidate
    today = {
        pod.workload_key
        for pod in pool.pods
        if (harm := harm_of_evicting(pod, pool.cluster))
        and (sheltered or harm[0] == "local-volume")
        and pod.annotations.get(keys.DO_NOT_DISRUPT) != "true"
    }
    return today | (pool.cluster.history.jobs_on(pool.name) if sheltered else set())


def out_of_reach(pool: KarpenterPool, reached_unaided: bool) -> str:
    spec, cluster = pool.spec, pool.cluster
    if lost := would_be_lost(pool):
        return (
            f"consolidation would evict {names(lost)}, whose work or "
            f"data would be lost. Annotate those pods {code(f'{keys.DO_NOT_DISRUPT}: true')} first"
        )
    if not most_at_once(spec.budgets, "Underutilized", len(pool.hosts), cluster.now):
        return "its disruption budgets never let an underutilized node go. Open one for some hours"
    if (churn := pod_churn(pool)) and churn.interval <= parse_timer(spec.consolidate_after):
        return (
            f"{names(churn.workloads)} restarts every node's timer each "
            f"{in_words(churn.interval)}. Set `consolidateAfter` below that, or give those jobs a "
            "pool of their own"
        )
    runs_spot = any(host.node.capacity_type == "spot" for host in pool.hosts)
    if runs_spot and not cluster.karpenter_gate(SPOT_GATE):
        return f"Karpenter replaces no Spot node with a cheaper one unless {code(SPOT_GATE)} is on"
    if reached_unaided:
        return (
            "today's settings already let Karpenter go as far as it can. `nodeopt explain` says "
            "what it waits for"
        )
    return (
        "Karpenter only deletes nodes or replaces them with one cheaper node, and never splits "
        "one. Removing today's sizes would force it, but drifts their nodes"
    )


def _lacks_gate(pool: KarpenterPool, rollout: Rollout) -> bool:
    on_spot = any(each.capacity_type == "spot" for each in rollout.nodes)
    return on_spot and not pool.auto_mode and not pool.cluster.karpenter_gate(SPOT_GATE)


def _lacks_queue(pool: KarpenterPool, rollout: Rollout) -> bool:
    return rollout.adds_spot and pool.cluster.lacks_interruption_queue
