"""The edit to a NodePool: size pin, shape, Spot and consolidation."""

from collections.abc import Iterator, Sequence
from copy import copy
from decimal import Decimal
from typing import NamedTuple

from bot.model import keys
from bot.model.changes import CONSOLIDATE_AFTER, POLICY, Change, apply_changes, change_to
from bot.model.duration import parse_timer
from bot.model.review import Recommendation
from bot.model.text import code, count, money
from bot.pricing.prices import cents
from bot.review.recommend import node_pool_words as words
from bot.review.recommend.headroom import keeps_headroom
from bot.review.recommend.options import LEAST_SAVING, Advice, Option
from bot.review.recommend.rollout import Outlook, Rollout, why_not_now, why_withheld
from bot.review.recommend.widening import candidates, changes_to_allow, new_families
from bot.scheduling.launcher import Offering
from bot.simulation.fit import Packing, Placement, best_fit, cost_of, fit_of
from bot.simulation.forecast import Forecast, forecast
from bot.simulation.karpenter.budgets import Reason, most_at_once
from bot.simulation.karpenter.limits import NEAR_PERCENT, near_limit
from bot.simulation.karpenter.timers import pod_churn
from bot.simulation.pool import KarpenterPool
from bot.simulation.spend import share_spent
from bot.simulation.spot_fit import holds_back
from bot.simulation.week import Moment, Week

_LONGEST_WAIT = "1h"

_Step = tuple[Change, ...]  # changes that only work together


def advise(pool: KarpenterPool, week: Week, declined: str | None) -> Advice:
    packings = _packings(pool)
    fit = fit_of(pool, packings[0])
    if reason := declined or why_not_now(pool) or _must_not_change(pool):
        return Advice(fit, declined=reason)
    replay = _Replay(pool, week.moments(pool))
    found = [] if words.would_be_lost(pool) else list(_rollouts(replay, packings))
    withheld = [why_withheld(each.rollout) for each in found]
    safe = [each for each, why in zip(found, withheld, strict=True) if not why]
    roomy = map(_option, _with_headroom(replay, safe))
    if options := [x for x in roomy if x.recommendation.best_case_monthly_saving >= LEAST_SAVING]:
        return Advice(fit, options)
    reason = next(filter(None, withheld), None) or _why_none(replay, packings[-1])
    return Advice(fit, declined=reason)


class _Found(NamedTuple):
    rollout: Rollout
    packing: Packing
    today: Forecast
    on_expiry: bool


class _Replay:
    """Forecasts for the week, each made once."""

    def __init__(self, pool: KarpenterPool, moments: Sequence[Moment[KarpenterPool]]) -> None:
        self.pool = pool
        self.moments = moments
        self._made: dict[tuple[KarpenterPool, frozenset[Change]], Forecast] = {}

    def of(
        self, pool: KarpenterPool, changes: Sequence[Change], on_expiry: bool = False
    ) -> Forecast:
        key = (pool, frozenset(changes))
        if key not in self._made:
            self._made[key] = _alone(pool, changes)
        return (on_expiry and self._made[key].on_expiry) or self._made[key]

    def week(self, changes: Sequence[Change], on_expiry: bool) -> list[Outlook]:
        return [
            Outlook(
                share,
                _nodes(self.of(pool, (), on_expiry)),
                _nodes(self.of(pool, changes, on_expiry)),
            )
            for pool, share in self.moments
        ]

    def saving(self, changes: Sequence[Change], on_expiry: bool) -> Decimal:
        return Rollout(self.pool, changes, self.week(changes, on_expiry), (), ()).saving

    def least_saving(self) -> Decimal:
        return self.of(self.pool, ()).sampling_error or LEAST_SAVING


def _alone(pool: KarpenterPool, changes: Sequence[Change]) -> Forecast:
    edited = copy(pool)
    edited.staying = pool.staying
    edited.spec = apply_changes(pool.spec, changes)
    return forecast([edited], borrows=edited.spec == pool.spec)


def _nodes(result: Forecast) -> tuple[Offering, ...]:
    [nodes] = result.nodes.values()
    return nodes


def _must_not_change(pool: KarpenterPool) -> str | None:
    if pool.spec.replicas is not None:
        return "It is a static pool, which Karpenter never consolidates."
    if pool.node_pool.built_in:
        return "It is built into EKS Auto Mode, and cannot be changed. A NodePool of your own can."
    if resource := near_limit(pool):
        return (
            f"It is at {NEAR_PERCENT}% or more of its {code(resource)} limit, which leaves no room "
            "to launch a replacement. Raise the limit first."
        )
    if not (_may_go(pool, "Empty") or _may_go(pool, "Underutilized")):
        return "Its disruption budgets never let a node go. Open them for some hours first."
    return None


def _may_go(pool: KarpenterPool, reason: Reason) -> bool:
    return most_at_once(pool.spec.budgets, reason, len(pool.hosts), pool.cluster.now) > 0


def _packings(pool: KarpenterPool) -> list[Packing]:
    """On the pool's own families and then, if it is cheaper, with new ones too."""
    offerings = candidates(pool)
    own = best_fit(pool, offerings)
    if (families := new_families(pool)) and (wider := candidates(pool, families)) != offerings:
        reshaped = best_fit(pool, wider)
        if cost_of(pool, reshaped.placements) < cost_of(pool, own.placements):
            return [own, reshaped]
    return [own]


def _rollouts(replay: _Replay, packings: Sequence[Packing]) -> Iterator[_Found]:
    """Each saves more than the simpler ones before it, before commitments are netted out."""
    pool, best = replay.pool, Decimal(0)
    spot = _spot(pool)
    # Spot can strand a commitment, so then the edit without it must be on offer too.
    for with_spot in ((), spot) if spot and pool.cluster.commitments else (spot,):
        for packing in packings:
            new = (each.offering.instance for each in packing.placements if not each.node)
            types = changes_to_allow(pool, new)
            # A new list of families guards the other changes, so those stand or fall together.
            guarded = any(change.before is None for change in types)
            steps = [tuple(types)] if guarded else [(change,) for change in types]
            found = _best(replay, [*steps, with_spot, _policy(pool)], packing)
            if found and found.rollout.saving > best:
                best = found.rollout.saving
                yield found


def _with_headroom(replay: _Replay, found: Sequence[_Found]) -> list[_Found]:
    """If all are too tight, Spot alone may still save on nodes as roomy as today's."""
    roomy = [each for each in found if keeps_headroom(each.rollout, replay.moments)]
    if roomy or not found or not (spot := _spot(replay.pool)):
        return roomy
    alone = _best(replay, [spot], found[0].packing)
    if not alone or why_withheld(alone.rollout) or alone.rollout.saving > found[-1].rollout.saving:
        return []
    return [alone] if keeps_headroom(alone.rollout, replay.moments) else []


def _best(replay: _Replay, steps: list[_Step], packing: Packing) -> _Found | None:
    """Less each step that adds nothing. A shorter wait always brings the rest sooner."""
    pool, steps = replay.pool, list(filter(None, steps))

    def joined(some: Sequence[_Step]) -> list[Change]:
        changes = [change for step in some for change in step]
        return changes + ([] if any(c.field == CONSOLIDATE_AFTER for c in changes) else _wait(pool))

    # Where a budget forbids consolidation, that is the thing to change: expiry would bypass it.
    for on_expiry in (False, True) if _may_go(pool, "Underutilized") else (False,):
        if (saving := replay.saving(joined(steps), on_expiry)) >= replay.least_saving():
            break
    else:
        return None
    for step in list(steps):
        rest = [each for each in steps if each is not step]
        if (without := replay.saving(joined(rest), on_expiry)) >= saving:
            steps, saving = rest, without
    changes = joined(steps)
    today = replay.of(pool, changes, on_expiry)
    rollout = Rollout(pool, changes, replay.week(changes, on_expiry), _nodes(today), today.evicted)
    return _Found(rollout, packing, today, on_expiry)


def _spot(pool: KarpenterPool) -> _Step:
    entries = {each for each in pool.spec.requirements if each.key == keys.CAPACITY_TYPE}
    if not pool.settings.allows("spot") or len(entries) != 1 or holds_back(pool):
        return ()
    [entry] = entries
    billed = all(pool.has_billed_family(Offering(each, "spot")) for each in pool.instances)
    if entry.operator != "In" or "spot" in entry.values or not billed:
        return ()
    return (change_to(pool.spec, keys.CAPACITY_TYPE, (*entry.values, "spot")),)


def _policy(pool: KarpenterPool) -> _Step:
    if not pool.settings.allows("consolidation"):
        return ()
    wanted = {}
    if pool.node_pool.api_version == "v1beta1" and not pool.spec.evicts_to_consolidate:
        wanted = {POLICY: "WhenUnderutilized", CONSOLIDATE_AFTER: "0s"}  # it allows no delay
    elif pool.spec.consolidation_policy == "WhenEmpty":
        wanted = {POLICY: "WhenEmptyOrUnderutilized"}
    changes = (change_to(pool.spec, field, value) for field, value in wanted.items())
    return tuple(each for each in changes if each.before != each.after)


def _wait(pool: KarpenterPool) -> list[Change]:
    spec, longest = pool.spec, parse_timer(_LONGEST_WAIT)
    if not pool.settings.allows("consolidation") or parse_timer(spec.consolidate_after) <= longest:
        return []
    if pool.node_pool.api_version == "v1beta1" and spec.consolidation_policy != "WhenEmpty":
        return []
    if (churn := pod_churn(pool)) and churn.interval <= longest:  # it would still never run out
        return []
    return [change_to(spec, CONSOLIDATE_AFTER, _LONGEST_WAIT)]


def _option(found: _Found) -> Option:
    rollout, pool = found.rollout, found.rollout.pool
    assert isinstance(pool, KarpenterPool)
    fitted = [each.offering for each in found.packing.placements]
    if rollout.adds_spot:
        fitted = [_on_spot(pool, each) for each in found.packing.placements]
    best = (pool.spend_today() - pool.spend_on(fitted)) * share_spent(pool)
    recommendation = Recommendation(
        monthly_saving=cents(rollout.saving * rollout.scale),
        best_case_monthly_saving=cents(best),
        arrives=words.arrival(pool, rollout, found.on_expiry),
        effect=words.effect(pool, rollout, found.today, found.on_expiry),
        changes=tuple(rollout.changes),
        forecast=pool.counted(rollout.nodes),
        nodes_replaced=len(found.today.removed),
        pods_moved=len(rollout.evicted),
        risks=words.risks(pool, rollout),
        steps=words.steps(pool, rollout),
        way_back=words.way_back(rollout),
    )
    return Option(recommendation, fit_of(pool, found.packing), rollout.removed())


def _on_spot(pool: KarpenterPool, placement: Placement) -> Offering:
    """The node at its Spot rate, unless it must stay or a pod on it reads the capacity type."""
    spot = Offering(placement.offering.instance, "spot")
    asked = (each for pod in placement.pods for each in pod.rules.node_requirements())
    refused = any(each.key == keys.CAPACITY_TYPE and not each.allows("spot") for each in asked)
    stays = refused or placement.node in pool.staying or not pool.rate(spot)
    return placement.offering if stays else spot


def _why_none(replay: _Replay, packing: Packing) -> str:
    pool = replay.pool
    today = pool.spend_today()
    gap = (today - cost_of(pool, packing.placements)) * share_spent(pool)
    if gap < LEAST_SAVING:
        held = f", with {count(len(pool.staying), 'node')} held in place" if pool.staying else ""
        return (
            f"No cheaper set holds its pods{held}. Lower "
            f"requests{' or fewer blockers' if held else ''} would change that."
        )
    unaided = pool.spend_on(_nodes(replay.of(pool, ()))) < today
    return (
        f"A fitted set would save {money(gap, pool.cluster.currency)} a month, but no edit "
        f"brings that about: {words.out_of_reach(pool, unaided)}."
    )
