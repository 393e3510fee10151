"""The parts of a review that run in a worker. Documents arrive as they are stored."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec.structs import replace

from bot.model import wire
from bot.model.bill import BillSummary
from bot.model.edits import Checkout, Outcome, RepositoryName
from bot.model.history import History
from bot.model.report import ClusterReport
from bot.model.review import Review
from bot.model.samples import samples, worth_keeping
from bot.review.cluster import review_cluster
from bot.sources.pools import deployed_revisions
from bot.sources.proposals import Declared, declared_in, propose


def find_samples(history: bytes) -> list[datetime]:
    return samples(_history(history))


def find_reports_to_keep(history: bytes) -> set[datetime]:
    return worth_keeping(_history(history))


def read_repositories(name: str, report: bytes, checkouts: Sequence[Checkout]) -> Declared:
    return declared_in(_named(report, name), checkouts)


def make_review(
    name: str,
    reports: Sequence[bytes],
    history: bytes,
    bill_months: Sequence[bytes],
    declared: Declared,
    now: datetime,
) -> tuple[Review, bytes]:
    """The review, and its JSON."""
    sampled, bill = [_named(each, name) for each in reports], _bill(bill_months)
    review = review_cluster(
        name, sampled, _history(history), bill, declared.settings, now, declared.groups
    )
    return review, msgspec.json.encode(review)


def find_revisions(report: bytes, repositories: Sequence[RepositoryName]) -> list[frozenset[str]]:
    decoded = _report(report)
    return [deployed_revisions(decoded, repository) for repository in repositories]


def make_proposals(
    review: Review, report: bytes, checkouts: Sequence[Checkout]
) -> tuple[Outcome, ...]:
    return propose(review, _named(report, review.cluster), checkouts)


def _report(body: bytes) -> ClusterReport:
    return wire.decode(body, ClusterReport, "The stored report")


def _named(body: bytes, name: str) -> ClusterReport:
    """The cluster's name chooses among environments, and a report may not know it."""
    report = _report(body)
    return replace(report, cluster=report.cluster or name)


def _history(body: bytes) -> History:
    return wire.decode(body, History, "The stored history")


def _bill(bodies: Sequence[bytes]) -> BillSummary | None:
    bills = [wire.decode(body, BillSummary, "The stored bill") for body in bodies]
    if not bills:
        return None
    # Months from before a change of currency cannot be added to those after it.
    currency = bills[-1].currency
    months = (month for bill in bills if bill.currency == currency for month in bill.months)
    return BillSummary(currency, tuple(months))
