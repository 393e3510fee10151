"""The review's part of the dashboard: blockers, findings, pools, capacity and volumes."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal

from bot.model.capacity import Interruptions
from bot.model.review import PoolReview, Review
from bot.model.text import code, count, money
from renderers import blockers, capacity, charts, findings, pools, volumes
from renderers.document import Block, Bullets, Folded, Section, Series
from renderers.names import slug
from renderers.page import PagePart

_OPEN_BLOCKERS = 5
_SLICES = 6
_TYPES_IN_A_SET = 5
_RESIZES_WITH_STEPS = 3
_FRESH_DAYS = {"report": 1, "bill": 3}  # a bill always lags
_COST_KEY = (
    "Costs are for a month. *Fitted* packs the pods afresh, at today's mix of On-Demand and Spot; "
    "*saving* is what the autoscaler should reach with the recommended change."
)
_IMPACTS = {"saving": "Cost", "reliability": "Reliability", "notice": "Notices"}


def data(review: Review) -> list[Block]:
    reported = review.reported_at.date() if review.reported_at else None
    ages = [_age("report", reported, review), _age("bill", review.billed_until, review)]
    size = f"Cluster {code(review.cluster)}: {pools.size(review)}."
    sentences = [size, pools.data_dates(review), *ages]
    return [
        pools.bill_warning(review),
        " ".join(filter(None, sentences)),
        Bullets(pools.notes(review)),
    ]


def _age(what: str, day: date | None, review: Review) -> str | None:
    days = (review.now.date() - day).days if day else 0
    return f"**The {what} is {count(days, 'day')} old.**" if days > _FRESH_DAYS[what] else None


def parts(review: Review) -> list[PagePart]:
    ranked = sorted(
        review.pools, key=lambda pool: (-pools.saving_of(pool), -_cost(pool), pool.name)
    )
    key = _COST_KEY if any(map(_cost, ranked)) else None
    overview = [_cost_chart(review), pools.cost_table(ranked, review.currency), key]
    details = Series([_pool(pool, review.currency) for pool in ranked])
    return [
        PagePart([pools.levers_section(review, folds=True)], weight=2),
        PagePart([_blockers(review)], weight=2),
        PagePart([_findings(review)], weight=3),
        PagePart([Section("Pools", overview)]),
        PagePart([details], weight=3),
        PagePart([_capacity(review)], weight=2),
        PagePart([_volumes(review)], weight=2),
    ]


def _blockers(review: Review) -> Section:
    top, rest = review.fixes[:_OPEN_BLOCKERS], review.fixes[_OPEN_BLOCKERS:]
    key = "*Holds* is what the held nodes cost a month; *frees* is what each cure adds in turn."
    return Section(
        "What blocks consolidation",
        [
            key if top else None,
            blockers.fixes_table(top, review.currency),
            Folded(count(len(rest), "more blocker"), [blockers.fixes_table(rest, review.currency)]),
            _fold(blockers.soft_holders_section(review)),
            _fold(blockers.unsafe_section(review)),
        ],
    )


def _findings(review: Review) -> Section:
    ranked = findings.ranked(review)

    def group(impact: str, name: str) -> Folded:
        lines = [findings.line_under_impact(*pair) for pair in ranked if pair[1].impact == impact]
        return Folded(f"{name}: {count(len(lines), 'finding')}", [Bullets(lines)])

    return Section("Findings", [group(impact, name) for impact, name in _IMPACTS.items()])


def _cost(pool: PoolReview) -> Decimal:
    """Return today's cost. A pool that is empty now has none: its fit is of its busiest moment."""
    return (pool.fit.today_monthly if pool.fit and pool.node_count else None) or Decimal(0)


def _cost_chart(review: Review) -> str | None:
    priced = sorted(filter(_cost, review.pools), key=lambda pool: (-_cost(pool), pool.name))
    if len(priced) < 3:
        return None
    slices = [(f"Pool {slug(pool.name)}", _cost(pool)) for pool in priced[:_SLICES]]
    if rest := priced[_SLICES:]:
        slices.append((count(len(rest), "other pool"), sum(map(_cost, rest), Decimal(0))))
    return charts.pie("Cost today, of the pools with a fit", slices)


def _pool(pool: PoolReview, currency: str | None) -> Folded:
    cost = f", {money(_cost(pool), currency, 0)} a month" if _cost(pool) else ""
    change: Sequence[Block] = ()
    if advice := pool.recommendation:
        change = [pools.change_table(advice.changes), pools.effect_of(advice)]
    return Folded(
        f"<code>{slug(pool.name)}</code>: {count(pool.node_count, 'node')}{cost}",
        [
            Section("Recommended change", change),
            Section("Settings", [pools.settings_table(pool)]),
            Section("Fit", pools.fit_blocks(pool, advice, currency, _TYPES_IN_A_SET)),
            capacity.balance_section(pool.balance, currency),
            capacity.interruptions_section(pool.interruptions),
        ],
    )


def _capacity(review: Review) -> Section:
    balances = [pool.balance for pool in review.pools]
    balance = capacity.balance_section(review.balance, review.currency, balances).blocks
    interruptions = capacity.interruptions_section(review.interruptions).blocks
    return Section(
        "Spot and commitments",
        [
            *balance[:1],  # each section opens with its summary
            Folded("The purchase balance of each pool", balance[1:]),
            *(f"**Spot interruptions:** {summary}" for summary in interruptions[:1] if summary),
            _days_chart(review.interruptions),
            Folded("Spot interruptions by pool, day and node", interruptions[1:]),
        ],
    )


def _days_chart(interruptions: Interruptions) -> str | None:
    days = [(f"{day.day:%m-%d}", day.interrupted) for day in reversed(interruptions.days)]
    worth_it = len(days) > 2 and any(number for _, number in days)
    return charts.bars("Nodes interrupted each day", days) if worth_it else None


def _volumes(review: Review) -> Section:
    steps = volumes.step_sections(review.volumes)
    return Section(
        "Volumes",
        [
            "No resize to recommend." if review.volumes and not steps else None,
            *volumes.resize_blocks(review.volumes, review.currency),
            Folded("The steps of the largest resizes", [Series(steps[:_RESIZES_WITH_STEPS])]),
            *map(_fold, volumes.other_sections(review.volumes, review.storage_classes)),
        ],
    )


def _fold(section: Section) -> Folded:
    """Fold a section. Its title must hold no outside text, since a summary is HTML."""
    return Folded(section.title, section.blocks)
