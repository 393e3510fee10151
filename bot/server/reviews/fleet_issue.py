"""One issue for a repository's clusters, made from their summaries."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal

from msgspec.structs import replace

from bot.fleet.allowance import settle
from bot.github.app import Repository
from bot.github.issues import find_issue, write_issue
from bot.github.markers import digest
from bot.model.bill import BillSummary
from bot.model.fleet import Fleet, FleetCluster, FleetMonth, Progress
from bot.model.ledger import Dashboard
from bot.model.record import Record
from bot.model.review import Savings
from bot.model.settings import RolloutSettings
from bot.server.reviews import worker_tasks
from bot.server.reviews.summaries import Summary
from bot.server.reviews.turns import in_turn
from bot.server.workers import Workers
from renderers import fleet as views

_KEY, _TITLE = "fleet", "nodeopt fleet"
_MONTHS_SHOWN = 12


class Payer(Record):
    """One bill, with all its clusters, also those of other repositories."""

    months: Sequence[bytes]
    clusters: Mapping[str, Summary]


def is_fresh(last: Dashboard | None, shown: Mapping[str, Summary], now: datetime) -> bool:
    return last is not None and (last.gist, last.written_at.date()) == (_news(shown), now.date())


def _news(shown: Mapping[str, Summary]) -> str:
    """Return a digest of what cannot wait for the day's refresh."""
    rows = (
        (name, x.next_action, x.progress, x.rollout.stage_of(name)) for name, x in shown.items()
    )
    return digest(sorted(rows, key=lambda row: row[0]))


def last_written(shown: Mapping[str, Summary], home: Repository) -> Dashboard | None:
    issues = (summary.fleet_issue for summary in shown.values() if summary.fleet_issue)
    ours = (issue for issue in issues if issue.repository_id == home.id)
    return max(ours, key=lambda issue: issue.written_at, default=None)


async def write(
    home: Repository,
    name: str,
    shown: Mapping[str, Summary],
    payers: Sequence[Payer],
    workers: Workers,
    now: datetime,
) -> Summary:
    """Write the issue, and return the summary of the cluster `name` with a record of that."""
    last = last_written(shown, home)
    issue = await find_issue(home, _KEY, last.number if last else None)
    body, month = await workers.run(_draw, name, shown, payers, now)
    if issue is None or issue.body != body:
        issue = await write_issue(home, _KEY, _TITLE, body, issue)
    written = issue and Dashboard(home.id, issue.number, issue.url, _news(shown), now)
    months = _by_month([*shown.values()], month)
    return replace(shown[name], fleet_issue=written, fleet_months=months)


def _draw(
    name: str, shown: Mapping[str, Summary], payers: Sequence[Payer], now: datetime
) -> tuple[str, FleetMonth]:
    bills = [(worker_tasks.decode_bill(payer.months), payer.clusters) for payer in payers]
    fleet = fleet_of(name, shown, bills, now)
    return views.as_issue(fleet), fleet.months[-1]


def fleet_of(
    name: str,
    shown: Mapping[str, Summary],
    bills: Iterable[tuple[BillSummary | None, Mapping[str, Summary]]],
    now: datetime,
) -> Fleet:
    """Add up the `shown` clusters, in the currency of the one called `name`."""
    own, rollout = shown[name], shown[name].rollout
    currency = own.figures.currency if own.figures else None
    savings: dict[str, Savings] = {}
    held_back = []
    for bill, summaries in bills:
        order = RolloutSettings(tuple((key,) for key in in_turn(summaries)))
        settled = settle([x.member(key, now) for key, x in summaries.items()], bill, order)
        savings |= settled.clusters
        if summaries.keys() <= shown.keys():  # or it would tell of other repositories
            held_back.append(settled.held_back)
    clusters = []
    for key, summary in sorted(shown.items(), key=lambda x: (rollout.stage_of(x[0]), x[0])):
        stage, figures = rollout.stage_of(key) if rollout.stages else None, summary.figures
        row = FleetCluster(key, stage, next_action=summary.next_action, url=summary.url)
        if figures is None or figures.node_monthly is None or figures.currency != currency:
            row = replace(row, error=f"It has no review with prices in {currency}.")
        else:
            spend, progress = figures.node_monthly, summary.progress
            held_monthly = figures.gross.uncommitted.monthly - (savings[key].possible_monthly or 0)
            row = replace(row, node_monthly=spend, savings=savings[key], progress=progress)
            row = replace(row, is_held_back=held_monthly >= 1)
        clusters.append(row)
    progresses = [row.progress for row in clusters if row.progress]
    total = Progress(
        sum((x.open_monthly for x in progresses), Decimal(0)),
        sum((x.merged_monthly for x in progresses), Decimal(0)),
        _known_sum(x.realised_monthly for x in progresses),
    )
    node_monthly = _known_sum(row.node_monthly for row in clusters)
    possible = _known_sum(row.savings.possible_monthly for row in clusters)
    month = FleetMonth(now.date().replace(day=1), node_monthly, possible, total)
    return Fleet(
        currency,
        node_monthly,
        Savings(_known_sum(row.savings.proposed_monthly for row in clusters), possible),
        tuple(clusters),
        held_back=held_back[0] if len(held_back) == 1 else None,
        progress=total,
        months=_by_month(list(shown.values()), month),
    )


def _by_month(summaries: Sequence[Summary], newest: FleetMonth) -> tuple[FleetMonth, ...]:
    """Return each month as the issue last showed it, up to the `newest`."""
    writers = [(x.fleet_issue.written_at, x.fleet_months) for x in summaries if x.fleet_issue]
    _, earlier = max(writers, key=lambda writer: writer[0], default=(None, ()))
    return (*(x for x in earlier if x.month < newest.month), newest)[-_MONTHS_SHOWN:]


def _known_sum(amounts: Iterable[Decimal | None]) -> Decimal | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known, Decimal(0)) if known else None
