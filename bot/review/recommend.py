"""One recommendation for a NodePool, or the reason that it gets none."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from bot.model import keys
from bot.model.changes import CONSOLIDATE_AFTER, POLICY, Change, apply_changes, change_to
from bot.model.duration import parse_timer
from bot.model.pods import Pod
from bot.model.review import Recommendation
from bot.model.text import code, count, money, names
from bot.review import advice
from bot.review.budgets import most_at_once
from bot.review.first_fit import Placement, cost_of
from bot.review.forecast import forecast
from bot.review.limits import NEAR_PERCENT, near_limit
from bot.review.pool import KarpenterPool
from bot.review.prices import cents
from bot.review.removal import SPOT_GATE
from bot.review.widening import changes_to_allow

_LONGEST_WAIT = "1h"


def recommend(pool: KarpenterPool, fitted: Sequence[Placement]) -> Recommendation | str:
    if reason := _must_not_change(pool):
        return reason
    gap = pool.cost(pool.hosts) - cost_of(pool, fitted)
    if cents(gap) <= 0:
        held = count(len({kept.node for kept in pool.kept}), "node")
        return "No cheaper set holds its pods" + (
            f", with {held} held in place." if pool.kept else "."
        )
    baseline = forecast(pool, pool.spec)
    changes = _useful(pool, _possible_changes(pool, fitted))
    reached = forecast(pool, apply_changes(pool.spec, changes))
    paid = pool.share_really_paid()
    saving = cents(min(baseline.monthly - reached.monthly, gap) * paid)
    if saving <= 0:
        best = money(cents(gap * paid), pool.cluster.currency)
        why = _out_of_reach(pool, baseline.monthly)
        return f"The fitted set would save {best} a month, but no edit brings that about: {why}."
    rollout = advice.Rollout(pool, changes, reached, paid)
    return Recommendation(
        monthly_saving=saving,
        best_case_monthly_saving=cents(gap * paid),
        arrives=advice.arrival(rollout),
        effect=advice.effect(rollout),
        changes=tuple(changes),
        forecast=pool.counted(reached.nodes),
        risks=advice.risks(rollout),
        steps=advice.steps(rollout),
    )


def _must_not_change(pool: KarpenterPool) -> str | None:
    spec = pool.spec
    if spec.replicas is not None:
        return "It is a static pool, which Karpenter never consolidates."
    if pool.node_pool.built_in:
        return "It is built into EKS Auto Mode, and cannot be changed."
    if resource := near_limit(pool):
        return (
            f"It is at {NEAR_PERCENT}% or more of its {code(resource)} limit, which leaves no room "
            "to launch a replacement. Raise the limit first."
        )
    return None if pool.priced else "Its nodes have no price, so there is no saving to state."


def _possible_changes(pool: KarpenterPool, fitted: Sequence[Placement]) -> list[Change]:
    spec = pool.spec
    if _would_be_lost(pool):
        return []
    changes = changes_to_allow(pool, (each.offering.instance for each in fitted if not each.node))
    legacy = pool.node_pool.api_version == "v1beta1"
    if spec.consolidation_policy == "WhenEmpty" and not legacy:
        changes.append(change_to(spec, POLICY, "WhenEmptyOrUnderutilized"))
    if parse_timer(spec.consolidate_after) > timedelta(hours=1) and not legacy:
        changes.append(change_to(spec, CONSOLIDATE_AFTER, _LONGEST_WAIT))
    return changes


def _useful(pool: KarpenterPool, changes: list[Change]) -> list[Change]:
    """Less those that add nothing. A shorter wait always brings the rest sooner."""

    def monthly(some: Sequence[Change]) -> Decimal:
        return forecast(pool, apply_changes(pool.spec, some)).monthly

    best = monthly(changes)
    for change in [each for each in changes if each.field != CONSOLIDATE_AFTER]:
        without = [each for each in changes if each is not change]
        if (cost := monthly(without)) <= best:
            changes, best = without, cost
    return changes


def _would_be_lost(pool: KarpenterPool) -> list[Pod]:
    """Pods that an edit could get evicted, though they cannot simply start again.

    Jobs and bare pods in a pool that already consolidates live with it. A local volume never does.
    """
    volumes, sheltered = pool.cluster.scheduler.volumes, not pool.spec.evicts_to_consolidate
    return [
        pod
        for pod in pool.pods
        if pod.annotations.get(keys.DO_NOT_DISRUPT) != "true"
        and (
            any(mount.local for mount in volumes.mounts(pod))
            or (sheltered and (pod.controller is None or pod.controlled_by("Job")))
        )
    ]


def _out_of_reach(pool: KarpenterPool, unaided_monthly: Decimal) -> str:
    spec, cluster = pool.spec, pool.cluster
    if unaided_monthly < pool.cost(pool.hosts):
        return "by our replay, today's settings already let Karpenter go as far as it can"
    if not most_at_once(spec.budgets, "Underutilized", len(pool.hosts), cluster.now):
        return "its disruption budgets never let an underutilized node go"
    if lost := _would_be_lost(pool):
        return (
            f"consolidation would evict {names(pod.workload_key for pod in lost)}, whose work or "
            f"data would be lost. Annotate those pods {code(f'{keys.DO_NOT_DISRUPT}: true')} first"
        )
    if spec.consolidation_policy == "WhenEmpty" and pool.node_pool.api_version == "v1beta1":
        return "nodeopt does not change the policy of a v1beta1 NodePool"
    spot = any(host.node.capacity_type == "spot" for host in pool.hosts)
    if spot and not cluster.karpenter_gate(SPOT_GATE):
        return f"Karpenter replaces no Spot node with a cheaper one unless {code(SPOT_GATE)} is on"
    return "Karpenter only deletes nodes or replaces them with one cheaper node, and neither works"
