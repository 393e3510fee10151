"""A month of a pool with a change and without it, by the forecast."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import NamedTuple

from bot.model.pods import Pod
from bot.model.text import code, count, money, names
from bot.pricing.prices import Basis, cents
from bot.review.plan.proposal import Edit, Proposal
from bot.review.recommend.rollout import Outlook, Rollout
from bot.scheduling.launcher import Offering
from bot.simulation.forecast import Forecast, forecast
from bot.simulation.forecast.expiry import expiring
from bot.simulation.pool import KarpenterPool
from bot.simulation.week import Week

_SOONER = (
    " New nodes pack the pods more tightly, but that comes without the change too, once today's "
    "nodes expire, so it is not counted."
)


class Cost(NamedTuple):
    monthly: Decimal | None
    detail: str  # without a figure, the reason
    evicted: Sequence[Pod] = ()  # only with the change


class _Pair(NamedTuple):
    without: Sequence[Forecast]  # of the pool, and of the one that takes its pods
    after: Forecast
    expired: Forecast | None = None  # of the pool without the change, where that costs less

    @property
    def today(self) -> list[Offering]:
        return [node for each in self.without for node in _nodes(each)]

    @property
    def baseline(self) -> list[Offering]:
        """What the change is priced against."""
        own, *others = self.without
        return [node for each in (self.expired or own, *others) for node in _nodes(each)]


def _nodes(result: Forecast) -> tuple[Offering, ...]:
    [nodes] = result.nodes.values()
    return nodes


def cost_of(edit: Edit, heir: str | None, proposal: Proposal, week: Week) -> Cost:
    """`heir` is the NodePool that runs the pool's pods afterwards; None if no single one does."""
    pool = proposal.pool_before(edit.name)
    if pool is None or not pool.hosts:
        if edit.after and edit.after.spec.replicas:
            return Cost(None, "it has no node yet to show which types it will launch")
        return Cost(Decimal(0), "It has no nodes today.")
    if not (edit.drift.nodes or set(edit.fields) - {"weight"}):
        return Cost(Decimal(0), "Nothing changes that decides its cost.")
    if not pool.sized or "Pod" not in pool.cluster.report.kinds:
        return Cost(None, "the report lacks its pods, or the types of its nodes")
    if edit.after is None and not pool.pods and pool.priced:
        spent = cents(pool.spend_today())
        return Cost(-spent, f"Its idle nodes cost {money(spent, pool.cluster.currency)} a month.")
    if heir is None:
        return Cost(None, "no single NodePool takes all its pods")
    if (receiver := proposal.pool_after(heir)) and not receiver.sized:
        return Cost(None, f"the types of some nodes of {code(heir)} are not known")
    today = _forecasts(edit.name, heir, proposal)
    stayed = {pod.key for each in today.without for pod in each.evicted}
    is_tighter = pool.cost_of(_nodes(today.after)) < pool.cost_of(today.today)
    evicted = [pod for pod in today.after.evicted if is_tighter and pod.key not in stayed]
    if why := _why_unknown(edit, heir, today, proposal):
        return Cost(None, why, evicted)
    outlooks = []
    for then, share in week.moments(pool):
        is_today = then is pool
        pair = today if is_today else _forecasts(edit.name, heir, proposal.at(then.cluster))
        outlooks.append(Outlook(share, pair.baseline, _resized(_nodes(pair.after), edit)))
    size = len(_resized(_nodes(today.after), edit))
    return _priced(Rollout(pool, (), outlooks, _nodes(today.after), evicted), today, size)


def _forecasts(name: str, heir: str, proposal: Proposal) -> _Pair:
    """The heir's own changes are priced under its own name, so they stand on both sides here."""
    pool, drifted = proposal.pool_before(name), set(proposal.edits[name].drift.nodes)
    joined = proposal.pool_after(heir, also=name)
    assert pool
    assert joined
    without = [forecast([pool])]
    if heir != name:
        own = set(proposal.edits[heir].drift.nodes if heir in proposal.edits else ())
        if (receiver := proposal.pool_after(heir)) and receiver.hosts:
            without.append(forecast([receiver], own))
        drifted |= own
    after = forecast([joined], drifted)
    if heir == name and after.monthly < without[0].monthly:
        # As for a recommendation, room in other pools can only make a saving smaller.
        unaided = min(forecast([pool], borrows=True), without[0], key=lambda each: each.monthly)
        without = [max(after, unaided, key=lambda each: each.monthly)]
    saves = after.monthly < sum(each.monthly for each in without)
    return _Pair(without, after, _expired(pool, drifted, without[0]) if saves else None)


def _expired(pool: KarpenterPool, drifted: Collection[str], today: Forecast) -> Forecast | None:
    """Replacing nodes packs their pods anew, which their expiry would do without the change.

    The same nodes go in the same order, so a change that only replaces them comes to nothing.
    """
    going = (host for host in pool.hosts if host.node.name in drifted)
    if not (mortal := {host.node.name for host in expiring(pool, pool.spec, going)}):
        return None
    later = forecast([pool], mortal)
    return later if later.monthly < today.monthly else None


def _resized(nodes: Sequence[Offering], edit: Edit) -> Sequence[Offering]:
    if "replicas" not in edit.fields:
        return nodes
    replicas = (edit.after and edit.after.spec.replicas) or 0
    return [nodes[index % len(nodes)] for index in range(replicas if nodes else 0)]


def _why_unknown(edit: Edit, heir: str, pair: _Pair, proposal: Proposal) -> str | None:
    before, after = proposal.pool_before(edit.name), proposal.pool_after(heir, also=edit.name)
    assert before
    assert after
    if proposal.today.bill is None:
        return "there is no bill"
    if not (before.priced and after.priced):
        return "the bill gives no rate for some of its nodes"
    allowed = after.launcher.offerings(after.spec.requirements)
    added = set(allowed) - set(before.launcher.offerings())
    if not allowed:
        return "nodeopt knows no type that it could launch"
    if added and not any(map(after.rate, added)):
        return f"the bill gives no rate for {_in_words(list(added))}"
    if pair.after.stuck:
        return "no type with a rate on the bill could replace some of its nodes"
    return None


def _priced(rollout: Rollout, pair: _Pair, size: int) -> Cost:
    pool, currency = rollout.pool, rollout.pool.cluster.currency
    owed = pool.cluster.commitments.stranded(rollout.removed())
    change = cents(owed - rollout.saving * rollout.scale) + 0  # never a negative zero
    if 0 < -change < sum(each.sampling_error for each in pair.without):
        why = "the saving is within the error of a forecast from a sample of its nodes"
        return Cost(None, why, rollout.evicted)
    sooner = _SOONER if pair.expired else ""
    if not change:
        return Cost(change, f"The forecast is the same with the change.{sooner}", rollout.evicted)
    detail = (
        f"The forecast is {money(abs(change), currency)} a month {'more' if change > 0 else 'less'}"
        f": {count(size, 'node')} for today's pods, against {len(pair.baseline):,} "
        "without the change."
    )
    if owed:
        detail += f" That counts {money(owed, currency)} of commitments left unused."
    detail += sooner
    rates = {each: pool.rate(each) for each in set(_nodes(pair.after))}
    if guessed := [each for each, rate in rates.items() if rate and rate.basis is not Basis.BILLED]:
        detail += f" Some rates of {_in_words(guessed)} are estimates."
    return Cost(change, detail, rollout.evicted)


def _in_words(offerings: Sequence[Offering]) -> str:
    return names((f"{each.capacity_type} {each.instance.family}" for each in offerings), 3)
