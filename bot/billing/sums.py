"""The queries that sum a file's rows into its charges."""

from typing import TypeVar

import msgspec

from bot.billing import ec2, tags
from bot.billing.charges import AccountDay, Charge, Charges, HourCharge, ResourceCharge, RowSql
from bot.billing.spelling import Sql
from bot.billing.table import BillTable

Sum = TypeVar("Sum", Charge, ResourceCharge, HourCharge, AccountDay)

_USAGE_KIND = f"""CASE
    WHEN product = '{ec2.PRODUCT_CODE}' THEN CASE
        WHEN {ec2.is_instance_hours("meter")} THEN 'instance'
        WHEN {ec2.is_volume_storage("meter")} THEN 'volume'
        WHEN {ec2.is_cpu_credits("meter")} THEN 'cpu_credits'
        WHEN {ec2.is_idle_reservation("meter")} THEN 'idle'
    END
    WHEN product = '{ec2.EKS_PRODUCT_CODE}' THEN CASE
        WHEN regexp_full_match(meter, '{ec2.AUTO_MODE_FEE}') THEN 'auto_mode'
        WHEN regexp_full_match(meter, '{ec2.EXTENDED_SUPPORT}') THEN 'support'
    END
END"""


def sum_charges(table: BillTable, row: RowSql) -> Charges:
    table.query(f"CREATE OR REPLACE TEMP TABLE sums AS {_scan(table, row)}")
    seen = table.query("SELECT DISTINCT month, currency FROM sums")
    return Charges(
        months=frozenset(month for month, _ in seen if month),
        currencies=frozenset(currency for _, currency in seen if currency),
        rows=_fetch(table, Charge, _CHARGES),
        resources=_fetch(table, ResourceCharge, _RESOURCES),
        hours=_fetch(table, HourCharge, _HOURS),
        accounts=_fetch(table, AccountDay, _ACCOUNTS),
        layout=row.layout,
        missing_columns=row.missing_columns,
    )


def _fetch(table: BillTable, record: type[Sum], select: Sql) -> tuple[Sum, ...]:
    """In a fixed order. By way of JSON, since DuckDB is slow to make dates and decimals."""
    rows = table.query(f"SELECT to_json([UNPACK(COLUMNS(*)::VARCHAR)]) FROM ({select})")
    decode = msgspec.json.Decoder(record, strict=False).decode
    return tuple(map(decode, sorted(row for (row,) in rows)))


def _scan(table: BillTable, row: RowSql) -> Sql:
    """The one pass over the file. It streams into three sums, each with only the work it needs.

    The rows of other services are not parsed, but still tell their month and currency.
    Only `sorted` is shared: with a second shared step, DuckDB would hold every row in memory.
    """
    return f"""
        WITH sorted AS MATERIALIZED ({_sorted(table, row)}),
            parsed AS NOT MATERIALIZED ({_parsed(row)}),
            sums AS (
                SELECT DISTINCT billed, currency FROM sorted
                UNION ALL BY NAME ({_BY_RESOURCE})
                UNION ALL BY NAME ({_BY_HOUR})
            )
        SELECT *, date_trunc('month', billed)::DATE AS month,
            1 + least(greatest(0, final_day - day), last_day(day) - day) AS days
        FROM sums
    """


def _sorted(table: BillTable, row: RowSql) -> Sql:
    """Every row, with its kind. That is NULL for a row that does not count."""
    return f"""
        WITH typed AS (
            SELECT *, {row.product_code} AS product, {row.usage_type} AS meter, {row.fee} AS fee
            FROM (SELECT *, {row.cover} AS cover FROM {table.source})
        )
        SELECT *, {row.currency} AS currency, ({row.month})::DATE AS billed, CASE
            WHEN fee = 'savings_plan' OR fee = 'reserved' AND product = '{ec2.PRODUCT_CODE}'
                THEN 'fee'
            WHEN cover IS NOT NULL THEN {_USAGE_KIND}
            WHEN {row.is_discount} THEN if({_USAGE_KIND} IS NULL, NULL, 'discount')
        END AS kind
        FROM typed
    """


def _parsed(row: RowSql) -> Sql:
    """The rows that count, with their values read and checked."""
    return f"""
        WITH costed AS (
            SELECT *, if(kind = 'fee', {row.owed_cost}, {row.unblended_cost}) AS unblended_cost
            FROM sorted WHERE kind IS NOT NULL
        ), fields AS (
            SELECT billed, kind, kind = 'instance' AS instance, meter AS usage_type,
                coalesce(cover, fee, 'on_demand') AS bought,
                {row.start} AS started,
                if(instance OR kind IN ('fee', 'discount', 'idle'), {row.end}, NULL) AS ended,
                {row.interval} AS span,
                coalesce(
                    {row.region},
                    if(regexp_matches(meter, '^((Box|Spot|EBS:Volume)Usage|CPUCredits|UnusedBox)'),
                        '{ec2.UNPREFIXED_REGION}', NULL),
                    if(instance, {row.without_region}, '')
                ) AS region,
                {row.resource_id} AS resource_id,
                if(bought = 'savings_plan', {row.commitment_id}, NULL) AS commitment_id,
                if(bought = 'savings_plan', {row.offering}, NULL) AS offering,
                if(kind = 'fee', ({row.commitment_end})::DATE, NULL) AS commitment_end,
                if(instance, {row.operation}, NULL) AS operation,
                if(instance, {row.description}, NULL) AS description,
                {row.tags} AS labels,
                if(kind = 'fee' OR kind = 'discount', NULL, {row.quantity}) AS quantity,
                unblended_cost,
                if(instance, {row.is_net}, false) AS is_net,
                -- A reservation's zone, or a Local Zone: only that has so long a name.
                if(kind = 'idle' OR strlen({row.zone}) > strlen('ap-southeast-1a'),
                    {row.zone}, NULL) AS zone,
                hash({row.account}) AS account,
                CASE
                    WHEN kind = 'fee' THEN {row.unused_cost}
                    -- The two are equal here, and a number is slow to read twice.
                    WHEN cover = 'on_demand' AND unblended_cost IS NOT NULL THEN unblended_cost
                    ELSE {row.amortized_cost}
                END AS amortized_cost,
                if(instance AND cover = 'reserved', {row.public_cost}, NULL) AS public_cost,
                hash({row.identity}) AS others
            FROM costed
        )
        SELECT *, if(bought = 'reserved', public_cost, unblended_cost) AS rated_cost,
            hash(usage_type, bought, resource_id, operation, description) AS item,
            if(instance, hash(labels), NULL) AS label_hash
        FROM fields
    """


# Hashes stand in for the long texts, which are slow to compare in every row.
_BY_RESOURCE = """
    SELECT billed, started::DATE AS day, (ended - INTERVAL 1 SECOND)::DATE AS final_day, label_hash,
        first(COLUMNS([
            'kind', 'usage_type', 'bought', 'region', 'resource_id', 'commitment_id', 'offering',
            'operation', 'description', 'labels', 'zone', 'commitment_end'
        ])),
        max(started) AS last_start,
        bool_or(is_net) AS is_net,
        min(account) AS account,
        any_value(span) AS span,
        max(epoch_us(ended) - epoch_us(started)) // 1000000 AS longest_seconds,
        sum(quantity) AS quantity,
        sum(unblended_cost) AS unblended_cost,
        sum(amortized_cost) AS amortized_cost,
        coalesce(sum(if(rated_cost <> 0, quantity, NULL)), 0) AS rated_quantity,
        sum(rated_cost) AS rated_cost,
        min(hash(item, started, quantity, others)) AS least_identity
    FROM parsed
    GROUP BY billed, day, final_day, label_hash, item,
        hash(kind, region, commitment_id, offering, if(kind = 'fee', started, NULL)),
        hash(if(kind = 'idle', zone, NULL), commitment_end)
"""
_BY_HOUR = """
    SELECT billed, started AS hour, usage_type, region, sum(amortized_cost) AS amortized_cost
    FROM parsed WHERE instance AND bought = 'on_demand' AND usage_type NOT LIKE '%SpotUsage%'
    GROUP BY ALL
"""

_WITH_POOLS = f"""
    WITH tagged AS (
        SELECT label_hash, first(labels) AS labels FROM sums WHERE kind = 'instance' GROUP BY ALL
    ), pools AS (
        SELECT label_hash, {tags.value("labels", tags.CLUSTER)} AS cluster,
            {tags.value("labels", tags.POOL)} AS pool
        FROM tagged
    )
"""
# Each selects the fields of its record, in order.
_CHARGES = f"""{_WITH_POOLS}
    SELECT month, day, days, kind, coalesce(usage_type, ''), bought, region,
        coalesce(operation, ''), coalesce(description, ''),
        coalesce(commitment_id, ''), coalesce(offering, ''),
        coalesce(if(kind = 'support', split_part(resource_id, '/', -1), cluster), ''),
        coalesce(pool, ''),
        coalesce(zone, ''),
        max(hour(last_start)), coalesce(bool_or(is_net), false),
        coalesce(sum(quantity), 0), coalesce(sum(unblended_cost), 0),
        coalesce(sum(amortized_cost), 0), count(amortized_cost) = count(*),
        sum(rated_quantity), coalesce(sum(rated_cost), 0),
        coalesce(max(greatest(longest_seconds, if(kind = 'instance', date_diff('second',
            try_cast(split_part(span, '/', 1) AS TIMESTAMP),
            try_cast(split_part(span, '/', 2) AS TIMESTAMP)
        ), NULL))), 0),
        min(least_identity), commitment_end
    FROM (SELECT *, if(kind = 'fee', last_start, NULL) AS fee_start FROM sums)
        LEFT JOIN pools USING (label_hash)
    WHERE kind IS NOT NULL
    GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, fee_start, commitment_end
"""
_RESOURCES = f"""{_WITH_POOLS}
    SELECT month, if(kind = 'volume', month, day), days, kind,
        coalesce(split_part(resource_id, '/', -1), ''),  -- bare, or the end of an ARN
        usage_type, bought, region, coalesce(if(kind = 'idle', zone, NULL), ''),
        coalesce(cluster, ''), coalesce(pool, ''), sum(quantity), sum(amortized_cost)
    FROM sums LEFT JOIN pools USING (label_hash)
    WHERE kind IN ('instance', 'volume') AND resource_id IS NOT NULL
        OR kind IN ('cpu_credits', 'idle')
    GROUP BY ALL
"""
_HOURS = """
    SELECT month, hour::DATE, hour(hour), split_part(usage_type, '.', 1), region,
        sum(amortized_cost)
    FROM sums WHERE hour IS NOT NULL GROUP BY ALL
"""
_ACCOUNTS = """
    SELECT DISTINCT month, day, split_part(usage_type, ':', 2),
        if(account = hash(NULL::VARCHAR), 0, account)
    FROM sums WHERE kind = 'instance'
"""
