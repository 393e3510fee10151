"""The tables as they are today. A change here needs a migration in `migrations/versions`.

Clusters and bills are named by the server's configuration, so they have no table of their own.
"""

from datetime import UTC, datetime

import sqlalchemy as sa


class Instant(sa.TypeDecorator[datetime]):
    """A time in UTC. SQLite would drop the zone, and PostgreSQL would answer in its own."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = sa.MetaData()

reports = sa.Table(
    "reports",
    metadata,
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("taken_at", Instant, primary_key=True),
    sa.Column("sha256", sa.Text, primary_key=True),
    sa.Column("received_at", Instant, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),  # a ClusterReport in the wire format
)

bill_months = sa.Table(
    "bill_months",
    metadata,
    sa.Column("bill", sa.Text, primary_key=True),
    sa.Column("month", sa.Date, primary_key=True),
    sa.Column("received_at", Instant, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),  # a BillSummary of this month, likewise
)

# The latest of each cluster.
reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("asked_at", Instant),  # so that a review is made up for if its job is lost
    sa.Column("run", sa.LargeBinary),  # JSON: how the last attempt went
    sa.Column("review", sa.LargeBinary),  # JSON: the last Review that was made
)

summaries = sa.Table(
    "summaries",
    metadata,
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),  # JSON: a Summary, which others read
)

histories = sa.Table(
    "histories",
    metadata,
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),  # so that two pushes cannot undo each other
    sa.Column("body", sa.LargeBinary, nullable=False),  # a History in the wire format
)

ledgers = sa.Table(
    "ledgers",
    metadata,
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),  # so that a job that overran undoes nothing
    sa.Column("body", sa.LargeBinary, nullable=False),  # a Ledger in the wire format
)

requests = sa.Table(
    "requests",
    metadata,
    sa.Column("cluster", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("received_at", Instant, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),  # JSON: a Request that awaits its review
)

repositories = sa.Table(
    "repositories",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),  # as the configuration has it
    sa.Column("id", sa.BigInteger, nullable=False),  # which outlives a rename
)

replicas = sa.Table(
    "replicas",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("seen_epoch_seconds", sa.Double, nullable=False),  # by the database's clock
)
