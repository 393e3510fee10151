"""How many nodes go and why, how fast, and which pods hold that up."""

import math
from collections.abc import Iterator, Sequence

from bot.impact.drift import drifted_already
from bot.impact.pool_checks.budget_hours import slots_in_words
from bot.impact.scenario import PoolDelta, Scenario
from bot.model import keys
from bot.model.blockers import Blocker
from bot.model.karpenter import NodePool
from bot.model.notes import Note, about
from bot.model.text import count, listed, names
from bot.simulation.blockers.karpenter import OVERRIDDEN_BY_GRACE
from bot.simulation.karpenter.budgets import most_at_once, timetable
from bot.simulation.karpenter.lifecycle import grace_on, has_lasted, in_budgets

_MOST_STALLS = 3


def replacement_of(delta: PoolDelta, scenario: Scenario) -> Iterator[Note]:
    drift, live, after = delta.drift, delta.live, delta.after
    share = f"{len(drift.nodes):,} of {count(len(delta.nodes), 'node')} will be replaced"
    if live is None:
        yield _not_live(delta)
        return
    if after is None or delta.recreated:
        then = " and created again" if delta.recreated else _renamed(delta, scenario)
        detail = f"{share}: the pool is deleted{then}."
        if drift.nodes:
            detail += " Karpenter drains all its nodes at once, whatever the budgets say."
        name = "pool-recreated" if delta.recreated else "pool-deleted"
        yield Note("replacement", "unsafe" if drift.nodes else "notice", name, detail)
    elif drift.nodes:
        yield Note(
            "replacement", "unsafe", "drift", f"{share}: {listed(drift.causes, 3)}.", drift.settings
        )
        yield _pace(delta, after, scenario)
    elif not drift.maybe:
        yield Note("replacement", "notice", "no-drift", f"{share}.")
    if drift.maybe:
        detail = (
            f"Up to {len(delta.nodes):,} of {count(len(delta.nodes), 'node')} may be replaced: "
            f"{drift.maybe}."
        )
        yield Note("replacement", "unsafe", "may-drift", detail, drift.settings)
    if after and drift.maybe and not drift.nodes:
        yield _pace(delta, after, scenario)
    yield from _stalls(delta, scenario)
    if after:
        yield from _earlier_drift(delta, live, scenario)


def _not_live(delta: PoolDelta) -> Note:
    if delta.undeployed is None:
        return Note("replacement", "notice", "pool-created", "The pool is new, and has no nodes.")
    detail = "The cluster has no NodePool of this name today, so no node is replaced."
    return Note("replacement", "notice", "not-live", detail)


def _renamed(delta: PoolDelta, scenario: Scenario) -> str:
    new = [other.name for other in scenario.deltas.values() if other.after and not other.live]
    return f", and a new pool ({names(new)}) does not adopt its nodes" if new else ""


def _pace(delta: PoolDelta, pool: NodePool, scenario: Scenario) -> Note:
    budgets, size, now = pool.spec.budgets, len(delta.nodes), scenario.today.now
    going = len(delta.drift.nodes) or size
    most = most_at_once(budgets, "Drifted", size, now)
    if not most:
        detail = (
            "The budgets let no `Drifted` node go at any hour of the coming week, so the nodes "
            "stay as they are until they expire or the budgets change."
        )
        return Note("replacement", "warning", "drift-blocked", detail)
    own = (node for node in scenario.today.report.nodes if node.node_pool == delta.name)
    stuck = [
        node.name
        for node in in_budgets(own, scenario.today)[1]
        if not node.ready or has_lasted(node, scenario.today)
    ]
    if len(stuck) >= most:
        detail = (
            f"Nodes that are not ready, or stuck in a drain ({names(stuck, 3)}), use up the "
            f"budgets, which allow {count(most, 'node')} at best. Drift takes none until they "
            "recover or are removed."
        )
        return Note("replacement", "warning", "budget-used-up", detail)
    allowed = slots_in_words(timetable(budgets, "Drifted", size, now))
    rounds = math.ceil(going / most)
    end = "All can go at once" if rounds == 1 else f"That takes at least {rounds:,} rounds"
    detail = f"At once, the budgets let drift take {allowed} (UTC). {end}."
    return Note("replacement", "warning" if most == size > 1 else "notice", "pace", detail)


def _stalls(delta: PoolDelta, scenario: Scenario) -> Iterator[Note]:
    """Name the pods that hold the replacement up, and those that are deleted all the same."""
    stalled, forced, periods = [], [], set()
    for blocker in scenario.holders_of(delta.at_stake):
        if delta.is_deleted and blocker.reason not in OVERRIDDEN_BY_GRACE:
            continue
        grace = grace_on(blocker.node, delta.live.spec if delta.live else None, scenario.today)
        if grace and blocker.reason in OVERRIDDEN_BY_GRACE:
            forced.append(blocker)
            periods.add(grace)
        else:
            stalled.append(blocker)
    if stalled:
        detail = f"It will stall on {_nodes(stalled)}. {_details(stalled)}"
        if "termination_grace_period" in delta.fields:
            detail += " The new `terminationGracePeriod` applies only to new nodes."
        yield Note("replacement", "warning", "stalled", detail, _subjects(stalled))
    if forced:
        detail = (
            f"On {_nodes(forced)}, protected pods are deleted once the `terminationGracePeriod` "
            f"of {names(periods)} runs out. {_details(forced)}"
        )
        yield Note("disruption", "warning", "forced-eviction", detail, _subjects(forced))


def _subjects(blockers: Sequence[Blocker]) -> tuple[str, ...]:
    """Return the workloads and PDBs that block, and the annotation for a node that opts out."""
    return about(blocker.subject if blocker.pod else keys.DO_NOT_DISRUPT for blocker in blockers)


def _nodes(blockers: Sequence[Blocker]) -> str:
    nodes = {blocker.node for blocker in blockers}
    return f"{count(len(nodes), 'node')} ({names(nodes, 3)})"


def _details(blockers: Sequence[Blocker]) -> str:
    details = sorted({blocker.detail for blocker in blockers})
    more = len(details) - _MOST_STALLS
    return " ".join(details[:_MOST_STALLS]) + (f" {more:,} more hold it too." if more > 0 else "")


def _earlier_drift(delta: PoolDelta, live: NodePool, scenario: Scenario) -> Iterator[Note]:
    if waiting := set(drifted_already(live, delta.nodes, scenario.today)) - set(delta.drift.nodes):
        detail = f"Apart from this change, {count(len(waiting), 'node')} had drifted already."
        yield Note("replacement", "notice", "drifted-already", detail)
