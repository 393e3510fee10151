"""The plan of one NodePool or EC2NodeClass."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec.structs import replace

from bot.model.changes import Change
from bot.model.difference import ClassChange, GroupChange, PoolChange
from bot.model.plan import Effect, PoolPlan
from bot.model.text import code
from bot.review.plan.cost import Cost, cost_of
from bot.review.plan.disruption import arrival_effects, disruption_of
from bot.review.plan.overlay import changes_between
from bot.review.plan.preference import diverted_by, move_effects, preference_effects
from bot.review.plan.proposal import Edit, Proposal
from bot.review.plan.replacement import replacement_of
from bot.review.plan.room import limit_effects
from bot.review.plan.stranded import Placement
from bot.review.plan.validity import (
    class_in_use,
    fault_effects,
    unjudged,
    unseen_subnets,
    validity_of,
)
from bot.simulation.week import Week

AnyChange = PoolChange | ClassChange | GroupChange

_STANDSTILLS = ("drift-blocked", "budget-used-up", "limits-stall")


class Outcome(NamedTuple):
    effects: list[Effect]
    replaced: int | None
    monthly: Decimal | None
    unknown: list[str]


def outline(change: AnyChange) -> PoolPlan:
    """All that can be said without a cluster."""
    kind: Literal["nodepool", "nodegroup", "nodeclass"] = "nodegroup"
    changes: Sequence[Change] = ()
    if isinstance(change, PoolChange):
        kind = "nodepool"
        if change.after:
            before = change.before.spec if change.before else None
            changes = list(changes_between(before, change.after.spec))
    elif isinstance(change, ClassChange):
        kind = "nodeclass"
    stays = change.after or change.faults
    return PoolPlan(
        name=change.name,
        kind=kind,
        action="create" if not change.before else "change" if stays else "delete",
        changes=tuple(changes),
        node_count=0,
        nodes_replaced=None,
        monthly_change=None,
        effects=tuple(fault_effects(change.faults)),
        lines=change.lines,
    )


def plan_of(
    change: PoolChange | ClassChange, proposal: Proposal, placement: Placement, week: Week
) -> tuple[PoolPlan, list[str]]:
    """A class answers for those of its pools that do not change themselves."""
    plan, is_class = outline(change), isinstance(change, ClassChange)
    if change.faults or not {"Node", "NodePool"} <= set(proposal.report.kinds):
        return replace(plan, node_count=0 if is_class else len(proposal.nodes[change.name])), []
    edits = [edit for edit in proposal.edits.values() if edit.cause is change]
    if isinstance(change, ClassChange) and (in_use := tuple(class_in_use(change, proposal))):
        return replace(plan, effects=in_use, node_count=sum(len(e.nodes) for e in edits)), []
    outcomes = [_outcome(edit, proposal, placement, week) for edit in edits]
    effects = [
        replace(each, detail=f"NodePool {code(edit.name)}: {each.detail}") if is_class else each
        for edit, outcome in zip(edits, outcomes, strict=True)
        for each in outcome.effects
    ]
    if not edits:
        detail = "Its NodePools, if any use it, are judged under their own names."
        effects.append(Effect("replacement", "notice", "class-only", detail))
    replaced = [each.replaced for each in outcomes if each.replaced is not None]
    monthly = [each.monthly for each in outcomes if each.monthly is not None]
    plan = replace(
        plan,
        node_count=sum(len(edit.nodes) for edit in edits),
        nodes_replaced=sum(replaced) if len(replaced) == len(edits) else None,
        monthly_change=sum(monthly, Decimal(0)) if len(monthly) == len(edits) else None,
        effects=tuple(effects),
    )
    return plan, [sentence for each in outcomes for sentence in each.unknown]


def _outcome(edit: Edit, proposal: Proposal, placement: Placement, week: Week) -> Outcome:
    validity = list(validity_of(edit, proposal))
    # Karpenter disrupts no node of a pool whose types it cannot list.
    if any(each.code == "missing-class" for each in validity):
        return Outcome(validity, None, None, [])
    stranded = [*placement.effects(edit.name), *limit_effects(edit, proposal)]
    replacement = list(replacement_of(edit, proposal))
    diverted = diverted_by(edit, placement, proposal)
    if any(each.level == "failure" for each in (*validity, *stranded)):
        cost = Cost(None, "the pool would not work")
    elif any(each.code in _STANDSTILLS for each in (*replacement, *stranded)):
        cost = Cost(None, "its budgets or `limits` hold back the replacement")
    elif diverted:
        cost = Cost(None, "the forecast does not follow pods that move to another pool over time")
    else:
        cost = cost_of(edit, _heir(edit, placement, proposal), proposal, week)
    before, after = proposal.pool_before(edit.name), proposal.pool_after(edit.name)
    disruption = list(disruption_of(edit, before, after, cost.evicted, proposal))
    if any(each.code == "no-room-to-launch" for each in stranded):
        disruption = [each for each in disruption if each.code != "limit-nearly-reached"]
    effects = [
        *validity,
        *replacement,
        *stranded,
        *move_effects(placement.moved[edit.name]),
        *disruption,
        *preference_effects(diverted),
        *arrival_effects(placement.moved[edit.name], placement),
        *arrival_effects(diverted, placement),
    ]
    launches = edit.live is None or edit.drift.nodes or "requirements" in edit.fields
    judged = [*([edit.name] if launches else ()), *placement.moved[edit.name]]
    unknown = [sentence for name in judged for sentence in unjudged(name, proposal)]
    unknown += unseen_subnets(edit, proposal)
    if cost.monthly is not None:
        effects.append(Effect("cost", "notice", "cost", cost.detail))
    else:
        unknown.append(f"The cost of the change to {code(edit.name)} is unknown: {cost.detail}.")
    replaced = None if edit.drift.maybe else len(edit.drift.nodes)
    return Outcome(effects, replaced, cost.monthly, unknown)


def _heir(edit: Edit, placement: Placement, proposal: Proposal) -> str | None:
    moved, pool = placement.moved[edit.name], proposal.pool_before(edit.name)
    if placement.homeless(edit.name) or pool is None:
        return None
    if not moved:
        return edit.name if edit.after else None
    [(heir, pods), *others] = moved.items()
    takes_all = not others and (edit.after is None or len(pods) == len(pool.pods))
    return heir if takes_all and proposal.report.node_pool(heir) else None
