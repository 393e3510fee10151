"""The one row shape that every bill format is mapped onto, and the query that sums it by day."""

from datetime import date
from decimal import Decimal
from typing import Literal

from bot.billing import ec2
from bot.billing.table import Sql, Table
from bot.model.bill import MissingColumn
from bot.model.record import Record

Cover = Literal["on_demand", "reserved", "savings_plan"]  # Spot is never covered


class Mapping(Record):
    """A bill format: SQL for each field of a row, in terms of one file's columns."""

    # Evaluated for every row.
    month: Sql
    currency: Sql
    product_code: Sql
    usage_type: Sql
    cover: Sql  # NULL unless the row is usage: not a fee, discount, credit or tax
    # Evaluated for instance hours and volume storage.
    start: Sql
    quantity: Sql
    amortized_cost: Sql
    identity: Sql  # tells a row from the rest of its delivery, and is the same in the next
    # Evaluated for instance hours.
    end: Sql
    region: Sql
    operation: Sql
    description: Sql
    resource_id: Sql
    unblended_cost: Sql
    rated_cost: Sql  # NULL or 0 where the row tells no rate

    missing_columns: tuple[MissingColumn, ...]


class Charge(Record):
    """The sum of a file's like rows that start on one day: instance hours or volume storage."""

    month: date
    day: date
    days: int  # more than one only in a monthly report
    usage_type: str
    cover: Cover
    region: str
    operation: str
    description: str
    resource_id: str
    quantity: Decimal
    unblended_cost: Decimal
    amortized_cost: Decimal
    rated_quantity: Decimal
    rated_cost: Decimal
    least_identity: int  # the smallest hash of the rows' identities


class Charges(Record):
    """All that is kept of one file. Equal for the same rows in any order or file format."""

    months: frozenset[date]
    currencies: frozenset[str]
    rows: frozenset[Charge]
    missing_columns: tuple[MissingColumn, ...]


def sum_charges(table: Table, mapping: Mapping) -> Charges:
    groups = table.query(_query(table, mapping))
    return Charges(
        months=frozenset(month for _, _, month, *_ in groups if month),
        currencies=frozenset(currency for _, currency, *_ in groups if currency),
        rows=frozenset(Charge(*fields) for wanted, _, *fields in groups if wanted),
        missing_columns=mapping.missing_columns,
    )


def _query(table: Table, row: Mapping) -> Sql:
    # One pass. The rows of other services are not parsed, but still tell their month and currency.
    return f"""
        WITH sorted AS (
            SELECT *,
                {row.product_code} = '{ec2.PRODUCT_CODE}' AND {row.cover} IS NOT NULL AS used,
                if(used, regexp_full_match({row.usage_type}, '{ec2.INSTANCE_HOURS}'), false)
                    AS instance,
                if(used, regexp_full_match({row.usage_type}, '{ec2.VOLUME_STORAGE}'), false)
                    OR instance AS wanted
            FROM {table.source}
        ), parsed AS (
            SELECT wanted,
                {row.currency} AS currency,
                {row.month} AS month,
                if(wanted, {row.usage_type}, NULL) AS usage_type,
                if(wanted, {row.cover}, NULL) AS cover,
                if(wanted, {row.start}, NULL) AS started,
                if(wanted, {row.quantity}, NULL) AS quantity,
                if(wanted, {row.amortized_cost}, NULL) AS amortized_cost,
                if(wanted, {row.identity}, NULL) AS identity,
                if(instance, {row.end}, NULL) AS ended,
                if(instance, {row.region}, NULL) AS region,
                if(instance, {row.operation}, NULL) AS operation,
                if(instance, {row.description}, NULL) AS description,
                if(instance, {row.resource_id}, NULL) AS resource_id,
                if(instance, {row.unblended_cost}, NULL) AS unblended_cost,
                if(instance, {row.rated_cost}, NULL) AS rated_cost
            FROM sorted
        )
        SELECT wanted, currency,
            -- The rest are the fields of Charge, in order.
            date_trunc('month', month)::DATE,
            started::DATE,
            1 + least(
                greatest(0, (ended - INTERVAL 1 SECOND)::DATE - started::DATE),
                last_day(started) - started::DATE
            ),
            usage_type,
            cover,
            coalesce(region, ''),
            coalesce(operation, ''),
            coalesce(description, ''),
            coalesce(resource_id, ''),
            sum(quantity),
            coalesce(sum(unblended_cost), 0),
            sum(amortized_cost),
            coalesce(sum(quantity) FILTER (rated_cost <> 0), 0),
            coalesce(sum(rated_cost), 0),
            min(hash(identity, started, usage_type, cover, quantity, operation, description))
        FROM parsed
        GROUP BY ALL
    """
