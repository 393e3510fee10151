"""The one row shape that every bill format is mapped onto, and the sums that are kept of it."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Literal

from bot.billing import ec2
from bot.billing.spelling import Sql
from bot.billing.table import BillTable
from bot.model.bill import Fact, MissingColumn
from bot.model.record import Record

Cover = Literal["on_demand", "reserved", "savings_plan"]  # Spot is never covered
# A fee pays for a commitment. Idle hours are those of a capacity reservation.
Kind = Literal[
    "instance", "volume", "auto_mode", "support", "cpu_credits", "idle", "fee", "discount"
]


class RowSql(Record):
    """A bill format: SQL for each field of a row, in terms of one file's columns."""

    # Evaluated for every row. A field after `cover` or `fee` may refer to it.
    month: Sql
    currency: Sql
    product_code: Sql
    usage_type: Sql
    cover: Sql  # NULL unless the row is usage: not a fee, discount, credit or tax
    fee: Sql  # NULL unless the row pays for a commitment, and then the cover that it buys
    is_discount: Sql  # asked only of a row that is neither
    # Evaluated for the rows that are kept, where they apply.
    start: Sql
    end: Sql
    interval: Sql  # start/end of the report's hour or day, of which the usage may be a part
    region: Sql
    without_region: Sql
    zone: Sql
    account: Sql
    resource_id: Sql
    commitment_id: Sql
    offering: Sql
    operation: Sql
    description: Sql
    tags: Sql
    identity: Sql  # what else tells a row from the rest, and is the same in the next delivery
    quantity: Sql
    unblended_cost: Sql
    amortized_cost: Sql
    public_cost: Sql
    unused_cost: Sql
    owed_cost: Sql  # of a fee, used or not
    is_net: Sql  # whether a discount is already off the cost

    layout: tuple[str, ...]  # the columns that tell rows apart, alike in all chunks of an export
    missing_columns: tuple[MissingColumn, ...]
    commitment_end: Sql = "NULL::TIMESTAMP"  # of a fee, where the format tells it


class Charge(Record, array_like=True, gc=False):
    """The sum of a file's like rows that start on one day."""

    month: date
    day: date
    days: int  # more than one only in a monthly report
    kind: Kind
    usage_type: str
    cover: Cover
    region: str
    operation: str
    description: str
    commitment_id: str  # of a Savings Plan
    offering: str
    cluster: str
    pool: str
    local_zone: str
    hour: int  # in which the last row starts. Fees are summed for each hour.
    is_net: bool
    quantity: Decimal
    unblended_cost: Decimal  # of a fee, all that is owed
    amortized_cost: Decimal  # of a fee, the unused part
    cost_known: bool
    rated_quantity: Decimal
    rated_cost: Decimal
    longest_seconds: int
    commitment_end: date | None = None  # of a fee


class ResourceCharge(Record, array_like=True, gc=False):
    """An instance's day of hours or of CPU credits, a reservation's day, or a volume's month."""

    month: date
    day: date
    days: int
    kind: Kind
    resource_id: str  # blank only for CPU credits and idle hours
    usage_type: str
    cover: Cover
    region: str
    zone: str  # of idle hours
    cluster: str
    pool: str
    quantity: Decimal
    amortized_cost: Decimal


class HourCharge(Record, array_like=True, gc=False):
    """The On-Demand instance hours that start in one hour."""

    month: date
    day: date
    hour: int
    usage_type: str
    region: str
    cost: Decimal  # before discount rows


class AccountDay(Record, array_like=True, gc=False):
    """A day on which an account ran an instance type."""

    month: date
    day: date
    instance_type: str
    account: int  # a hash, or 0 where the file does not tell


class LeastRow(Record, array_like=True, gc=False):
    """The row of a day that has the smallest hashes. It marks the day's delivery."""

    day: date
    texts_hash: int
    figures_hash: int  # of its start and quantity


class Charges(Record):
    """All that is kept of one file. Equal for the same rows in any order or file format."""

    months: frozenset[date]
    currencies: frozenset[str]
    rows: tuple[Charge, ...]
    resources: tuple[ResourceCharge, ...]
    hours: tuple[HourCharge, ...]
    accounts: tuple[AccountDay, ...]
    least_rows: tuple[LeastRow, ...]
    layout: tuple[str, ...]
    missing_columns: tuple[MissingColumn, ...]

    def __hash__(self) -> int:
        # Not of every field, since decimals are slow to hash.
        return hash(self.least_rows)


def missing_columns(table: BillTable, helpful: dict[str, Fact]) -> tuple[MissingColumn, ...]:
    return tuple(MissingColumn(name, fact) for name, fact in helpful.items() if not table.has(name))


def region(table: BillTable, columns: Sequence[str], zone: str) -> Sql:
    told = f"coalesce({', '.join(map(table.text, columns))})"
    of_zone = f"nullif(regexp_extract({table.text(zone)}, '^{ec2.REGION}'), '')"
    # In a coalesce, DuckDB would match the pattern in every row.
    return f"if({told} IS NULL, {of_zone}, {told})"
