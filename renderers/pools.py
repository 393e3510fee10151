"""The rows and phrases that the terminal and Markdown views of a pool share."""

import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from bot.model.changes import Change, Value, values_of
from bot.model.commitments import HeldBack
from bot.model.duration import in_words
from bot.model.impact import NodeCount
from bot.model.review import Fit, Opportunity, PoolReview, Recommendation, Review
from bot.model.teams import Share
from bot.model.text import code, count, listed, money
from renderers.document import Block, Bullets, Folded, Section, Table

KINDS = {"nodepool": "NodePool", "nodegroup": "node group"}
NODE_HEADER = ("Set", "Instance type", "Purchase", "Nodes", "A month")
NODE_NUMBERS = (3, 4)

PURCHASES = {"on-demand": "On-Demand", "spot": "Spot", "reserved": "Reservation"}

_BRIEF_CHARACTERS = 140
_LEVERS = {
    "spot": "Spot",
    "sizes": "other sizes",
    "families": "other families",
    "larger-nodes": "larger nodes",
    "spot-to-spot": "Spot-to-Spot consolidation",
    "scale-down": "a higher scale-down threshold",
    "pdb": "PDBs that allow an eviction",
    "safe-to-evict": "volumes marked safe to evict",
    "removal": "the old group removed",
}
_STATUSES = {"proposed": "Proposed", "opt-in": "Opt-in", "manual": "By hand", "blocked": "Blocked"}


def saving_of(pool: PoolReview) -> Decimal:
    return pool.recommendation.monthly_saving if pool.recommendation else Decimal(0)


def by_saving(pools: Iterable[PoolReview]) -> list[PoolReview]:
    return sorted(pools, key=lambda pool: (-saving_of(pool), pool.name))


def with_lever(lever: str | None) -> str:
    """Return what follows a pool's name, to tell a lever that stands alone from the bundle."""
    return f" with {_LEVERS.get(lever, lever)}" if lever else ""


def for_team(share: Share | None) -> str:
    """Return what follows a lever's name, to tell one team's pull request from the others."""
    return f" for {share.team.in_words}" if share and (share.others or share.team.id) else ""


def with_the_others(recommendation: Recommendation, currency: str | None) -> str | None:
    """Say what a team's share frees alone, and what once the other teams have merged."""
    share = recommendation.share
    if share is None or not (share.others or share.joint_saving > recommendation.monthly_saving):
        return None
    others = "changes that are merged and not yet deployed"
    if share.others:
        others = f"the changes for {listed((team.in_words for team in share.others), 3)}"
    alone = (
        count(recommendation.nodes_replaced, "node") if recommendation.nodes_replaced else "no node"
    )
    return (
        f"Alone, it frees {alone}. **Together with {others}**, it frees "
        f"{count(share.joint_nodes, 'node')} and saves about "
        f"{money(share.joint_saving, currency, 0)} a month in all."
    )


def headline(review: Review) -> str:
    """Give the two joint figures: what is proposed, and what is possible."""
    changes, cluster = sum(len(pool.proposals) for pool in review.pools), code(review.cluster)
    proposed, possible = review.savings.proposed_monthly, review.savings.possible_monthly
    opening = f"No change to recommend in {cluster}."
    if changes:
        total = money(proposed, review.currency, places=0)
        opening = f"{count(changes, 'change')} would save {total} a month in {cluster}."
    if not possible:
        return opening
    if possible - (proposed or 0) < 1:
        return f"{opening} That is all that nodeopt finds possible."
    total = money(possible, review.currency, places=0)
    return f"{opening} With nothing in the way, {total} a month is possible."


def opportunities_of(review: Review, pool: PoolReview) -> list[Opportunity]:
    return [item for item in review.opportunities if item.is_listed_under(pool.target)]


def levers_section(review: Review, *, is_brief: bool = False, folds: bool = False) -> Section:
    """List every lever's saving, and what is in the way of those that get no pull request."""

    def saving(item: Opportunity) -> str:
        return money(item.monthly_saving, review.currency, 0)

    rows = [
        [
            code(item.lever),
            code(item.pool) if item.pool else "-",
            saving(item),
            _STATUSES[item.status],
        ]
        for item in review.opportunities
    ]
    obstacles = [
        f"**{_STATUSES[item.status]}:** {subject_of(item)}, {saving(item)} a month. "
        + (_opening_of(item.detail) if is_brief else item.detail)
        for item in review.opportunities
        if item.status != "proposed" and not (is_brief and item.monthly_saving == 0)
    ]
    details: Block = Bullets(obstacles)
    if folds:
        details = Folded(f"What {count(len(obstacles), 'lever')} would need", [details])
    overlap = None
    if len({item.lever for item in review.opportunities}) > 1:
        overlap = "Each figure is one lever's alone, so those of different levers overlap."
    table = Table(("Lever", "Pool", "A month", "Status"), rows, right=(2,))
    return Section("Levers", [table, overlap, details])


def _opening_of(text: str) -> str:
    """Return as many sentences as make a few lines, and never cut a code span."""
    ends = (found.end() for found in re.finditer(r"(`+).*?\1|\.(?= |$)", text) if not found[1])
    end = next((end for end in ends if end >= _BRIEF_CHARACTERS), len(text))
    return text if end == len(text) else f"{text[:end]} `--all` has the rest."


def subject_of(item: Opportunity) -> str:
    return f"{code(item.lever)} on {code(item.pool)}" if item.pool else code(item.lever)


def next_step(opportunities: Sequence[Opportunity], currency: str | None) -> str | None:
    """Say what a person could do about the savings that get no pull request."""
    for status, verb in (("opt-in", "opt in to"), ("manual", "carry out"), ("blocked", "unblock")):
        if item := next((item for item in opportunities if item.status == status), None):
            amount = money(item.monthly_saving, currency, 0)
            return f"{verb} {subject_of(item)}, for {amount} a month"
    return None


def held_back(held: HeldBack | None, currency: str | None) -> str | None:
    """Say what commitments keep from being saved, until when, and what to renew."""
    if held is None:
        return None
    until = "The bill does not say when they end."
    if held.ends:
        until = f"They end on {listed((day.isoformat() for day in held.ends), 3)}."
    covered, renew, least = (
        money(amount, currency)
        for amount in (held.covered_hourly, held.renew_hourly, held.renew_hourly_after_all)
    )
    if not held.renew_hourly_after_all:
        least = "none of it"
    return (
        f"Savings Plans and Reserved Instances hold back about {money(held.monthly, currency, 0)} "
        f"a month more. {until} They cover {covered} an hour at On-Demand prices. Once the "
        f"proposed changes are merged, renew at most {renew} of that, or {least} to leave room "
        "for all that is held back."
    )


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
    """Give the data's dates, not ages, for a text that is not rewritten as it grows old."""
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
    return Table(
        ("Setting", "Value"), [[code(name), code(value)] for name, value in pool.settings.items()]
    )


def fit_blocks(
    pool: PoolReview, recommendation: Recommendation | None, currency: str | None, most: int = 15
) -> list[Block]:
    """Show the pool's sets of nodes. `most` is the most instance types that a set shows."""
    return [
        Table(NODE_HEADER, node_rows(pool, recommendation, currency, most), NODE_NUMBERS),
        pricing(pool.fit) if pool.fit else None,
    ]


def notes(review: Review) -> list[str]:
    return [
        *review.notes,
        *filter(None, [held_back(review.held_back, review.currency)]),
        *(f"{need.part} needs {need.kind} objects. {need.why}" for need in review.needs),
    ]


def change_table(changes: Sequence[Change]) -> Table:
    """Name each change's object, where some are not the pool itself."""
    header = ("Field", "Now", "After")
    rows = [
        [code(change.field), _value(change.before), _value(change.after or None)]
        for change in changes
    ]
    if not any(change.target for change in changes):
        return Table(header, rows)
    objects = (code(change.target) if change.target else "The pool" for change in changes)
    return Table(("Object", *header), [[own, *row] for own, row in zip(objects, rows, strict=True)])


def effect_of(recommendation: Recommendation) -> str:
    return f"{recommendation.restarts} {recommendation.effect}".strip()


def node_rows(
    pool: PoolReview, recommendation: Recommendation | None, currency: str | None, most: int = 15
) -> list[list[str]]:
    sets: dict[str, Sequence[NodeCount]] = {}
    if pool.fit:
        sets["Today" if pool.node_count else "Busiest"] = pool.fit.today
    if recommendation:
        sets["Forecast"] = recommendation.forecast
    if pool.fit:
        sets["Fitted"] = pool.fit.fitted
    return [row for name, nodes in sets.items() for row in _set_rows(name, nodes, currency, most)]


def _set_rows(
    name: str, nodes: Sequence[NodeCount], currency: str | None, most: int
) -> list[list[str]]:
    def row(label: str, purchase: str, some: Sequence[NodeCount]) -> list[str]:
        costs = [alike.monthly for alike in some if alike.monthly is not None]
        monthly = sum(costs, Decimal(0)) if len(costs) == len(some) else None
        return [
            "",
            label,
            purchase,
            f"{sum(alike.count for alike in some):,}",
            money(monthly, currency),
        ]

    rows = [
        row(code(alike.instance_type), PURCHASES[alike.capacity_type], [alike])
        for alike in nodes[:most]
    ]
    if nodes[most:]:
        rows.append(row(count(len(nodes) - most, "other type"), "", nodes[most:]))
    if len(rows) != 1:
        rows.append(row("in all", "", nodes))
    rows[0][0] = name
    return rows


def pricing(fit: Fit) -> str:
    """Say where the prices come from, and how near the fit is to the best there can be."""
    if fit.lower_bound_monthly is None or not fit.fitted_monthly:
        return fit.priced_from
    gap = math.ceil(100 * max(1 - fit.lower_bound_monthly / fit.fitted_monthly, Decimal(0)))
    cheaper = f"more than {gap}% cheaper" if gap else "cheaper"
    return (
        f"{fit.priced_from} At today's mix of On-Demand and Spot, no set that holds all the pool's "
        f"pods is {cheaper} than the fitted one."
    )


def _value(value: Value | None) -> str:
    return "not set" if value is None else code(", ".join(values_of(value)))
