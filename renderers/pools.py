"""The rows and phrases that the terminal and Markdown views of a pool share."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal

from bot.model.changes import Change, Value, values_of
from bot.model.duration import in_words
from bot.model.impact import NodeCount
from bot.model.review import Fit, Opportunity, PoolReview, Recommendation, Review
from bot.model.text import code, count, money
from renderers.document import Block, Bullets, Section, Table

KINDS = {"nodepool": "NodePool", "nodegroup": "node group"}
CHANGE_HEADER = ("Field", "Now", "After")
NODE_HEADER = ("Set", "Instance type", "Purchase", "Nodes", "A month")
NODE_NUMBERS = (3, 4)

PURCHASES = {"on-demand": "On-Demand", "spot": "Spot", "reserved": "Reservation"}

_LEVERS = {"spot": "Spot", "sizes": "other sizes", "families": "other families"}
_HELD_BACK = {"blocked": "Blocked", "opt-in": "Opt-in", "manual": "By hand"}


def saving_of(pool: PoolReview) -> Decimal:
    return pool.recommendation.monthly_saving if pool.recommendation else Decimal(0)


def by_saving(pools: Iterable[PoolReview]) -> list[PoolReview]:
    return sorted(pools, key=lambda pool: (-saving_of(pool), pool.name))


def with_lever(lever: str | None) -> str:
    """Return what follows a pool's name, to tell a lever that stands alone from the bundle."""
    return f" with {_LEVERS.get(lever, lever)}" if lever else ""


def headline(review: Review) -> str:
    changes = sum(len(pool.proposals) for pool in review.pools)
    if not changes:
        return f"No change to recommend in {code(review.cluster)}."
    total = money(review.savings.proposed_monthly, review.currency, places=0)
    return f"{count(changes, 'change')} would save {total} a month in {code(review.cluster)}."


def opportunities_of(review: Review, pool: PoolReview) -> list[Opportunity]:
    """By its target, since a NodePool and a node group can have one name."""
    own = (item for item in review.opportunities if item.pool == pool.name)
    return [item for item in own if str(pool.target) in item.targets]


def held_back_section(review: Review) -> Section:
    """List the savings that get no pull request, each with what is in its way."""
    currency, savings = review.currency, review.savings
    items = [
        f"**{_HELD_BACK[item.status]}:** {money(item.monthly_saving, currency, 0)} a month on "
        f"{code(item.pool)}{with_lever(item.lever)}. {item.detail}"
        for item in review.opportunities
        if item.status != "proposed"
    ]
    total = None
    if items and (savings.possible_monthly or 0) > (savings.proposed_monthly or 0):
        total = (
            f"With nothing in the way, all changes together would save "
            f"{money(savings.possible_monthly, currency, 0)} a month. The figures below overlap."
        )
    return Section("Savings that are held back", [total, Bullets(items)])


def bill_warning(review: Review) -> str | None:
    return f"**Check the bill.** {review.bill_warning}" if review.bill_warning else None


def size(review: Review) -> str:
    return f"{count(len(review.nodes), 'node')} in {count(len(review.pools), 'pool')}"


def data_ages(review: Review) -> str:
    report = "The report has no date."
    if review.reported_at:
        age = review.now - review.reported_at
        old = f", {in_words(age)} old" if age.total_seconds() >= 60 else ""
        report = f"Report of {review.reported_at:%Y-%m-%d %H:%M} UTC{old}."
        if review.reported_since and review.reports > 1:
            span = in_words(review.reported_at - review.reported_since)
            report += f" It is the newest of {review.reports:,} over {span}."
    return report + _bill_date(review)


def data_dates(review: Review) -> str:
    """Dates, not ages, for a text that is not rewritten as it grows old."""
    last, first = review.reported_at, review.reported_since
    if last is None:
        report = "The report has no date."
    elif review.reports == 1 or first is None:
        report = f"One report, of {last:%Y-%m-%d}."
    elif first.date() == last.date():
        report = f"Reports of {last:%Y-%m-%d}."
    else:
        report = f"Reports from {first:%Y-%m-%d} to {last:%Y-%m-%d}."
    return report + _bill_date(review)


def _bill_date(review: Review) -> str:
    return f" Bill up to {review.billed_until}." if review.billed_until else ""


def cost_table(pools: Iterable[PoolReview], currency: str | None) -> Table:
    def row(pool: PoolReview) -> list[str]:
        costs = (pool.fit.today_monthly, pool.fit.fitted_monthly) if pool.fit else ()
        today, fitted = [money(cost, currency, places=0) for cost in costs] or ["-", "-"]
        if pool.fit and not pool.node_count:
            today = f"{today} at its busiest"
        saving = money(saving_of(pool), currency, 0) if pool.recommendation else "-"
        return [code(pool.name), KINDS[pool.kind], str(pool.node_count), today, fitted, saving]

    header = ("Pool", "Kind", "Nodes", "Today", "Fitted", "Saving")
    return Table(header, list(map(row, pools)), right=(2, 3, 4, 5))


def settings_table(pool: PoolReview) -> Table:
    return Table(("Setting", "Value"), [[code(k), code(v)] for k, v in pool.settings.items()])


def fit_blocks(
    pool: PoolReview, advice: Recommendation | None, currency: str | None, most: int = 15
) -> list[Block]:
    """`most` is the most instance types that a set shows."""
    return [
        Table(NODE_HEADER, node_rows(pool, advice, currency, most), NODE_NUMBERS),
        pricing(pool.fit) if pool.fit else None,
    ]


def notes(review: Review) -> list[str]:
    return [
        *review.notes,
        *(f"{need.part} needs {need.kind} objects. {need.why}" for need in review.needs),
    ]


def change_rows(changes: Iterable[Change]) -> list[list[str]]:
    return [[code(each.field), _value(each.before), _value(each.after)] for each in changes]


def node_rows(
    pool: PoolReview, advice: Recommendation | None, currency: str | None, most: int = 15
) -> list[list[str]]:
    sets: dict[str, Sequence[NodeCount]] = {}
    if pool.fit:
        sets["Today" if pool.node_count else "Busiest"] = pool.fit.today
    if advice:
        sets["Forecast"] = advice.forecast
    if pool.fit:
        sets["Fitted"] = pool.fit.fitted
    return [row for name, nodes in sets.items() for row in _set_rows(name, nodes, currency, most)]


def _set_rows(
    name: str, nodes: Sequence[NodeCount], currency: str | None, most: int
) -> list[list[str]]:
    def row(label: str, purchase: str, some: Sequence[NodeCount]) -> list[str]:
        costs = [each.monthly for each in some if each.monthly is not None]
        monthly = sum(costs, Decimal(0)) if len(costs) == len(some) else None
        return [
            "",
            label,
            purchase,
            f"{sum(each.count for each in some):,}",
            money(monthly, currency),
        ]

    rows = [
        row(code(each.instance_type), PURCHASES[each.capacity_type], [each])
        for each in nodes[:most]
    ]
    if nodes[most:]:
        rows.append(row(count(len(nodes) - most, "other type"), "", nodes[most:]))
    if len(rows) != 1:
        rows.append(row("in all", "", nodes))
    rows[0][0] = name
    return rows


def pricing(fit: Fit) -> str:
    """Where the prices come from, and how near the fit is to the best there can be."""
    if fit.lower_bound_monthly is None or not fit.fitted_monthly:
        return fit.priced_from
    gap = math.ceil(100 * max(1 - fit.lower_bound_monthly / fit.fitted_monthly, Decimal(0)))
    if not gap:
        return f"{fit.priced_from} No set is cheaper than the fitted one."
    return f"{fit.priced_from} No set is more than {gap}% cheaper than the fitted one."


def _value(value: Value | None) -> str:
    return "not set" if value is None else code(", ".join(values_of(value)))
