"""One issue for a repository's clusters, made from their summaries."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from operator import itemgetter

from msgspec.structs import replace

from bot.fleet.allowance import settle_in_order
from bot.github.app import Repository
from bot.github.issues import find_issue, write_issue
from bot.github.markers import digest
from bot.model.bill import BillSummary
from bot.model.commitments import HeldBack
from bot.model.fleet import Fleet, FleetCluster, FleetMonth, Progress
from bot.model.ledger import Dashboard
from bot.model.record import Record
from bot.model.review import Savings
from bot.server.reviews import worker_tasks
from bot.server.reviews.summaries import Summary
from bot.server.reviews.turns import in_turn
from bot.server.workers import Workers
from renderers import fleet as views

_KEY, _TITLE = "fleet", "nodeopt fleet"
_MONTHS_SHOWN = 12
_LONGEST_WRITE = timedelta(minutes=10)  # after which its review is taken to have died
_INSTANT = timedelta(microseconds=1)


class Payer(Record):
    """One bill, with all its clusters, also those of other repositories."""

    months: Sequence[bytes]
    clusters: Mapping[str, Summary]


def needs_a_writer(shown: Mapping[str, Summary], home: Repository, now: datetime) -> bool:
    """Tell whether the issue lacks news or today's figures, and no review is writing it."""
    starts = (summary.writing_since for summary in shown.values() if summary.writing_since)
    if len(shown) < 2 or any(abs(now - start) < _LONGEST_WRITE for start in starts):
        return False
    last = _last_written(shown, home)
    return last is None or (last.gist, last.written_at.date()) != (_news(shown), now.date())


def _news(shown: Mapping[str, Summary]) -> str:
    """Return a digest of what cannot wait for the day's refresh."""
    rows = (
        (name, summary.next_action, summary.progress, summary.rollout.stage_of(name))
        for name, summary in sorted(shown.items())
    )
    return digest(list(rows))


def _last_written(shown: Mapping[str, Summary], home: Repository) -> Dashboard | None:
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
    last = _last_written(shown, home)
    issue = await find_issue(home, _KEY, last.number if last else None)
    body, month = await workers.run(_draw, name, shown, payers, now)
    if issue is None or issue.body != body:
        issue = await write_issue(home, _KEY, _TITLE, body, issue)
    # After the last write, even if that replica's clock is a little ahead.
    at = max(now, last.written_at + _INSTANT) if last else now
    written = issue and Dashboard(home.id, issue.number, issue.url, _news(shown), at)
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
        members = [summaries[cluster].member(cluster, now) for cluster in in_turn(summaries)]
        settled = settle_in_order(members, bill)
        savings |= settled.clusters
        is_all_shown = summaries.keys() <= shown.keys()  # or it would tell of other repositories
        if settled.held_back and is_all_shown and bill and bill.currency == currency:
            held_back.append(settled.held_back)
    clusters = []
    for cluster in sorted(sorted(shown), key=rollout.stage_of):
        summary, figures = shown[cluster], shown[cluster].figures
        stage = rollout.stage_of(cluster) if rollout.stages else None
        row = FleetCluster(cluster, stage, next_action=summary.next_action, url=summary.url)
        if figures is None or figures.node_monthly is None or figures.currency != currency:
            row = replace(row, error=f"It has no review with prices in {currency}.")
        else:
            spend, progress = figures.node_monthly, summary.progress
            held_monthly = figures.gross.uncommitted.monthly - (
                savings[cluster].possible_monthly or 0
            )
            unmerged = _less(savings[cluster], progress.undeployed_monthly)
            row = replace(row, node_monthly=spend, savings=unmerged, progress=progress)
            row = replace(row, is_held_back=held_monthly >= 1)
        clusters.append(row)
    progresses = [row.progress for row in clusters if row.progress]
    total = Progress(
        sum((progress.open_monthly for progress in progresses), Decimal(0)),
        sum((progress.merged_monthly for progress in progresses), Decimal(0)),
        _known_sum(progress.realised_monthly for progress in progresses),
        sum((progress.undeployed_monthly for progress in progresses), Decimal(0)),
    )
    node_monthly = _known_sum(row.node_monthly for row in clusters)
    possible = _known_sum(row.savings.possible_monthly for row in clusters)
    month = FleetMonth(now.date().replace(day=1), node_monthly, possible, total)
    return Fleet(
        currency,
        node_monthly,
        Savings(_known_sum(row.savings.proposed_monthly for row in clusters), possible),
        tuple(clusters),
        held_back=_added_up(held_back) if held_back else None,
        progress=total,
        months=_by_month(list(shown.values()), month),
    )


def _added_up(bills: Sequence[HeldBack]) -> HeldBack:
    """Return what the commitments of several bills hold back together."""
    return HeldBack(
        sum((held.monthly for held in bills), Decimal(0)),
        tuple(sorted({day for held in bills for day in held.ends})),
        sum((held.covered_hourly for held in bills), Decimal(0)),
        sum((held.renew_hourly for held in bills), Decimal(0)),
        sum((held.renew_hourly_after_all for held in bills), Decimal(0)),
    )


def _less(savings: Savings, undeployed: Decimal) -> Savings:
    """Take off what is merged and not yet deployed, which a review still finds."""
    amounts = (savings.proposed_monthly, savings.possible_monthly)
    return Savings(*(amount and max(amount - undeployed, Decimal(0)) for amount in amounts))


def _by_month(summaries: Sequence[Summary], newest: FleetMonth) -> tuple[FleetMonth, ...]:
    """Return each month as the issue last showed it, up to the `newest`."""
    writes = [
        (summary.fleet_issue.written_at, summary.fleet_months)
        for summary in summaries
        if summary.fleet_issue
    ]
    _, shown = max(writes, key=itemgetter(0), default=(None, ()))
    earlier = (month for month in shown if month.month < newest.month)
    return (*earlier, newest)[-_MONTHS_SHOWN:]


def _known_sum(amounts: Iterable[Decimal | None]) -> Decimal | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known, Decimal(0)) if known else None
