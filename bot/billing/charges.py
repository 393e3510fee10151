"""The one row shape that every bill format is mapped onto, and the queries that sum it."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Literal

from bot.billing import ec2, tags
from bot.billing.spelling import Sql
from bot.billing.table import Table
from bot.model.bill import Fact, MissingColumn
from bot.model.record import Record

Cover = Literal["on_demand", "reserved", "savings_plan"]  # Spot is never covered
Kind = Literal["instance", "volume", "auto_mode", "fee"]  # a fee pays for a commitment


class Mapping(Record):
    """A bill format: SQL for each field of a row, in terms of one file's columns."""

    # Evaluated for every row. The fields below may refer to `cover` and `fee`.
    month: Sql
    currency: Sql
    product_code: Sql
    usage_type: Sql
    cover: Sql  # NULL unless the row is usage: not a fee, discount, credit or tax
    fee: Sql  # NULL unless the row pays for a commitment, and then the cover that it buys
    # Evaluated for the rows that are kept, where they apply.
    start: Sql
    end: Sql
    interval: Sql  # start/end of the report's hour or day, of which the usage may be a part
    region: Sql
    without_region: Sql
    resource_id: Sql
    commitment_id: Sql
    offering: Sql
    operation: Sql
    description: Sql
    tags: Sql
    identity: (
        Sql  # what else tells a row from the rest of its delivery, and is the same in the next
    )
    quantity: Sql
    unblended_cost: Sql
    amortized_cost: Sql
    public_cost: Sql
    unused_cost: Sql

    missing_columns: tuple[MissingColumn, ...]


class Charge(Record):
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
    quantity: Decimal
    unblended_cost: Decimal
    amortized_cost: Decimal  # of a fee, the unused part
    cost_known: bool
    rated_quantity: Decimal
    rated_cost: Decimal
    longest_seconds: int
    least_identity: int  # the smallest hash of the rows' identities


class ResourceCharge(Record, gc=False):
    """An instance's day, or a volume's month."""

    month: date
    day: date
    days: int
    kind: Kind
    resource_id: str
    usage_type: str
    region: str
    quantity: Decimal
    amortized_cost: Decimal


class HourCharge(Record, gc=False):
    """The On-Demand instance hours that start in one hour."""

    month: date
    day: date
    hour: int
    usage_type: str
    region: str
    cost: Decimal


class Charges(Record):
    """All that is kept of one file. Equal for the same rows in any order or file format."""

    months: frozenset[date]
    currencies: frozenset[str]
    rows: frozenset[Charge]
    resources: frozenset[ResourceCharge]
    hours: frozenset[HourCharge]
    missing_columns: tuple[MissingColumn, ...]


def missing_columns(table: Table, helpful: dict[str, Fact]) -> tuple[MissingColumn, ...]:
    return tuple(MissingColumn(name, fact) for name, fact in helpful.items() if not table.has(name))


def region(table: Table, columns: Sequence[str], zone: str) -> Sql:
    of_zone = f"nullif(regexp_extract({table.text(zone)}, '^[a-z]+(-[a-z]+)+-[0-9]+'), '')"
    return f"coalesce({', '.join(map(table.text, columns))}, {of_zone})"


def sum_charges(table: Table, mapping: Mapping) -> Charges:
    table.query(f"CREATE OR REPLACE TEMP TABLE sums AS {_scan(table, mapping)}")
    seen = table.query("SELECT DISTINCT month, currency FROM sums")
    return Charges(
        months=frozenset(month for month, _ in seen if month),
        currencies=frozenset(currency for _, currency in seen if currency),
        rows=frozenset(Charge(*fields) for fields in table.query(_CHARGES)),
        resources=frozenset(ResourceCharge(*fields) for fields in table.query(_RESOURCES)),
        hours=frozenset(HourCharge(*fields) for fields in table.query(_HOURS)),
        missing_columns=mapping.missing_columns,
    )


def _scan(table: Table, row: Mapping) -> Sql:
    """The one pass over the file: sums by resource and day, and On-Demand sums by hour.

    The rows of other services are not parsed, but still tell their month and currency.
    """
    return f"""
        WITH typed AS (
            SELECT *, {row.product_code} AS product, {row.usage_type} AS meter,
                {row.cover} AS cover, {row.fee} AS fee
            FROM {table.source}
        ), sorted AS (
            SELECT *, CASE
                WHEN fee = 'savings_plan' OR fee = 'reserved' AND product = '{ec2.PRODUCT_CODE}'
                    THEN 'fee'
                WHEN cover IS NULL THEN NULL
                WHEN product = '{ec2.PRODUCT_CODE}' THEN CASE
                    WHEN regexp_full_match(meter, '{ec2.INSTANCE_HOURS}') THEN 'instance'
                    WHEN regexp_full_match(meter, '{ec2.VOLUME_STORAGE}') THEN 'volume'
                END
                WHEN product = '{ec2.EKS_PRODUCT_CODE}'
                    AND regexp_full_match(meter, '{ec2.AUTO_MODE_FEE}') THEN 'auto_mode'
            END AS kind, kind IS NOT NULL AS kept, kind = 'instance' AS instance
            FROM typed
        ), parsed AS (
            SELECT kind, kept, instance,
                {row.currency} AS currency,
                {row.month} AS period,
                if(kept, meter, NULL) AS usage_type,
                if(kept, coalesce(cover, fee), NULL) AS bought,
                if(kept, {row.start}, NULL) AS started,
                if(instance, {row.end}, NULL) AS ended,
                if(instance, {row.interval}, NULL) AS span,
                if(kept, coalesce(
                    {row.region},
                    if(regexp_matches(meter, '^(Box|Spot|EBS:Volume)Usage'),
                        '{ec2.UNPREFIXED_REGION}', NULL),
                    if(instance, {row.without_region}, '')
                ), NULL) AS region,
                if(kept, {row.resource_id}, NULL) AS resource_id,
                if(bought = 'savings_plan', {row.commitment_id}, NULL) AS commitment_id,
                if(bought = 'savings_plan', {row.offering}, NULL) AS offering,
                if(instance, {row.operation}, NULL) AS operation,
                if(instance, {row.description}, NULL) AS description,
                {row.tags} AS labels,
                if(kind <> 'fee', {row.quantity}, NULL) AS quantity,
                if(kind <> 'fee', {row.unblended_cost}, NULL) AS unblended_cost,
                CASE WHEN kind = 'fee' THEN {row.unused_cost} WHEN kept THEN {row.amortized_cost}
                END AS amortized_cost,
                if(instance AND cover = 'reserved', {row.public_cost}, NULL) AS public_cost,
                if(kept, hash({row.identity}), NULL) AS others
            FROM sorted
        ), keyed AS (
            SELECT *, period::DATE AS billed, started::DATE AS day,
                if(bought = 'reserved', public_cost, unblended_cost) AS rated_cost,
                hash(
                    started, usage_type, bought, resource_id, quantity,
                    operation, description, others
                ) AS identity,
                if(instance, hash(labels), NULL) AS label_hash,
                (ended - INTERVAL 1 SECOND)::DATE AS final_day,
                if(instance AND bought = 'on_demand', started, NULL) AS hour
            FROM parsed
        )
        SELECT date_trunc('month', billed)::DATE AS month,
            1 + least(greatest(0, final_day - day), last_day(day) - day) AS days,
            currency, day, hour, kind, usage_type, bought, region, resource_id, commitment_id,
            offering, operation, description,
            any_value(labels) AS labels,
            any_value(span) AS span,
            max(epoch_us(ended) - epoch_us(started)) // 1000000 AS longest_seconds,
            sum(quantity) AS quantity,
            sum(unblended_cost) AS unblended_cost,
            sum(amortized_cost) AS amortized_cost,
            sum(if(rated_cost <> 0, quantity, 0)) AS rated_quantity,
            sum(rated_cost) AS rated_cost,
            min(identity) AS least_identity
        FROM keyed
        GROUP BY billed, usage_type, region, GROUPING SETS ((hour), (
            currency, day, final_day, kind, bought, resource_id, commitment_id, offering,
            operation, description, label_hash
        ))
    """


# Each selects the fields of its record, in order.
_CHARGES = f"""
    SELECT month, day, days, kind, coalesce(usage_type, ''), bought, region,
        coalesce(operation, ''), coalesce(description, ''),
        coalesce(commitment_id, ''), coalesce(offering, ''),
        if(kind = 'instance', {tags.value("labels", tags.CLUSTER)}, ''),
        if(kind = 'instance', {tags.value("labels", tags.POOL)}, ''),
        coalesce(sum(quantity), 0), coalesce(sum(unblended_cost), 0),
        coalesce(sum(amortized_cost), 0), count(amortized_cost) = count(*),
        sum(rated_quantity), coalesce(sum(rated_cost), 0),
        coalesce(max(greatest(longest_seconds, date_diff('second',
            try_cast(split_part(span, '/', 1) AS TIMESTAMP),
            try_cast(split_part(span, '/', 2) AS TIMESTAMP)
        ))), 0),
        min(least_identity)
    FROM sums WHERE kind IS NOT NULL GROUP BY ALL
"""
_RESOURCES = """
    SELECT month, if(kind = 'instance', day, month), days, kind,
        split_part(resource_id, '/', -1),  -- bare, or the end of an ARN
        usage_type, region, sum(quantity), sum(amortized_cost)
    FROM sums WHERE kind IN ('instance', 'volume') AND resource_id IS NOT NULL GROUP BY ALL
"""
_HOURS = """
    SELECT month, hour::DATE, hour(hour), split_part(usage_type, '.', 1), region,
        sum(amortized_cost)
    FROM sums WHERE hour IS NOT NULL AND usage_type NOT LIKE '%SpotUsage%' GROUP BY ALL
"""
