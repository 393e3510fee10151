"""How many nodes go and why, how fast, and which pods hold that up."""

import math
from collections.abc import Iterator, Sequence

from bot.impact.pool_checks.budget_hours import slots_in_words
from bot.model.difference import PoolChange
from bot.model.holds import Blocker
from bot.model.karpenter import NodePool
from bot.model.plan import Effect
from bot.model.text import count, listed, names
from bot.review.plan.drift import drift_of, drifted_already
from bot.review.plan.overlay import differing, spelt
from bot.review.plan.proposal import Edit, Proposal
from bot.simulation.blockers.karpenter import OVERRIDDEN_BY_GRACE
from bot.simulation.karpenter.budgets import most_at_once, timetable

_MOST_STALLS = 3


def replacement_of(edit: Edit, proposal: Proposal) -> Iterator[Effect]:
    drift, live, after = edit.drift, edit.live, edit.after
    share = f"{len(drift.nodes):,} of {count(len(edit.nodes), 'node')} will be replaced"
    if live is None:
        yield _not_live(edit)
        return
    if after is None:
        detail = f"{share}: the pool is deleted{_renamed(edit, proposal)}."
        if drift.nodes:
            detail += " Karpenter drains all its nodes at once, whatever the budgets say."
        yield Effect("replacement", "warning" if drift.nodes else "notice", "pool-deleted", detail)
    elif drift.nodes:
        yield Effect("replacement", "warning", "drift", f"{share}: {listed(drift.causes, 3)}.")
        yield _pace(edit, after, proposal)
    elif not drift.maybe:
        yield Effect("replacement", "notice", "no-drift", f"{share}.")
    if drift.maybe:
        detail = (
            f"Up to {len(edit.nodes):,} of {count(len(edit.nodes), 'node')} may be replaced: "
            f"{drift.maybe} drifts those that no longer match what it selects in AWS."
        )
        yield Effect("replacement", "warning", "may-drift", detail)
    if after and drift.maybe and not drift.nodes:
        yield _pace(edit, after, proposal)
    yield from _stalls(edit, proposal)
    if after:
        yield from _earlier_drift(edit, live, after, proposal)


def _not_live(edit: Edit) -> Effect:
    if edit.cause.before is None:
        return Effect("replacement", "notice", "pool-created", "The pool is new, and has no nodes.")
    detail = "The cluster has no NodePool of this name today, so no node is replaced."
    return Effect("replacement", "notice", "not-live", detail)


def _renamed(edit: Edit, proposal: Proposal) -> str:
    new = [each.name for each in proposal.edits.values() if each.after and not each.live]
    return f", and a new pool ({names(new)}) does not adopt its nodes" if new else ""


def _pace(edit: Edit, pool: NodePool, proposal: Proposal) -> Effect:
    budgets, size, now = pool.spec.budgets, len(edit.nodes), proposal.today.now
    going = len(edit.drift.nodes) or size
    most = most_at_once(budgets, "Drifted", size, now)
    if not most:
        detail = (
            "The budgets let no `Drifted` node go at any hour of the coming week, so the nodes "
            "stay as they are until they expire or the budgets change."
        )
        return Effect("replacement", "warning", "drift-blocked", detail)
    if len(unready := _unready(edit, proposal)) >= most:
        detail = (
            f"Nodes that are not ready ({names(unready, 3)}) use up the budgets, which allow "
            f"{count(most, 'node')} at best. Drift takes none until they recover or are removed."
        )
        return Effect("replacement", "warning", "budget-used-up", detail)
    allowed = slots_in_words(timetable(budgets, "Drifted", size, now))
    rounds = math.ceil(going / most)
    end = "All can go at once" if rounds == 1 else f"That takes at least {rounds:,} rounds"
    detail = f"At once, the budgets let drift take {allowed} (UTC). {end}."
    return Effect("replacement", "warning" if most == size > 1 else "notice", "pace", detail)


def _unready(edit: Edit, proposal: Proposal) -> list[str]:
    """A node that is still starting does not count against the budgets."""
    claims = proposal.today.node_claims
    states = {name: claims[name].conditions for name in edit.nodes if name in claims}
    starting = {name for name, met in states.items() if met and "Initialized" not in met}
    nodes = (proposal.today.scheduler.hosts[name].node for name in edit.nodes)
    return [node.name for node in nodes if not (node.ready or node.name in starting)]


def _stalls(edit: Edit, proposal: Proposal) -> Iterator[Effect]:
    """A node keeps the grace period that it was launched with, so a new one does not help it."""
    claims, live = proposal.today.node_claims, edit.live
    stalled, forced, periods = [], [], set()
    for each in proposal.holders_of(edit.at_stake):
        if edit.after is None and each.reason not in OVERRIDDEN_BY_GRACE:
            continue
        source = claims.get(each.node) or (live and live.spec)
        grace = source.termination_grace_period if source else None
        if grace and each.reason in OVERRIDDEN_BY_GRACE:
            forced.append(each)
            periods.add(grace)
        else:
            stalled.append(each)
    if stalled:
        late = "termination_grace_period" in edit.fields
        end = " The new `terminationGracePeriod` applies only to new nodes." * late
        detail = f"It will stall on {_nodes(stalled)}. {_details(stalled)}{end}"
        yield Effect("replacement", "warning", "stalled", detail)
    if forced:
        detail = (
            f"On {_nodes(forced)}, protected pods are deleted once the `terminationGracePeriod` "
            f"of {names(periods)} runs out. {_details(forced)}"
        )
        yield Effect("disruption", "warning", "forced-eviction", detail)


def _nodes(blockers: Sequence[Blocker]) -> str:
    nodes = {each.node for each in blockers}
    return f"{count(len(nodes), 'node')} ({names(nodes, 3)})"


def _details(blockers: Sequence[Blocker]) -> str:
    details = sorted({each.detail for each in blockers})
    more = len(details) - _MOST_STALLS
    return " ".join(details[:_MOST_STALLS]) + (f" {more:,} more hold it too." if more > 0 else "")


def _earlier_drift(
    edit: Edit, live: NodePool, after: NodePool, proposal: Proposal
) -> Iterator[Effect]:
    cluster, change = proposal.today, edit.cause
    if waiting := set(drifted_already(live, edit.nodes, cluster)) - set(edit.drift.nodes):
        detail = f"Apart from this change, {count(len(waiting), 'node')} had drifted already."
        yield Effect("replacement", "notice", "drifted-already", detail)
    if not (isinstance(change, PoolChange) and change.after):
        return
    if not edit.fields:
        detail = "The cluster's pool has these settings already."
        yield Effect("replacement", "notice", "already-live", detail)
    if fields := differing(after.spec, change.after.spec):
        further = set(drift_of(live, change.after, None, edit.nodes, cluster).nodes)
        further -= set(edit.drift.nodes)
        detail = (
            f"Apart from this change, the cluster differs from Git in {names(map(spelt, fields))}."
        )
        if further:
            detail += f" If the apply resets that, it replaces {count(len(further), 'more node')}."
        yield Effect("replacement", "warning" if further else "notice", "differs-from-git", detail)
