"""The queries that sum a file's rows into its charges."""

from typing import TypeVar, get_args

import msgspec

from bot.billing import ec2, tags
from bot.billing.charges import (
    AccountDay,
    Charge,
    Charges,
    HourCharge,
    Kind,
    LeastRow,
    ResourceCharge,
    RowSql,
)
from bot.billing.spelling import Sql
from bot.billing.table import BillTable

Sum = TypeVar("Sum", Charge, ResourceCharge, HourCharge, AccountDay, LeastRow)

_KIND = f"ENUM{get_args(Kind)}"  # quicker than text in every row
_USAGE_KIND = f"""CASE
    WHEN product = '{ec2.PRODUCT_CODE}' THEN CASE
        WHEN {ec2.is_instance_hours("meter")} THEN 'instance'::{_KIND}
        WHEN {ec2.is_volume_storage("meter")} THEN 'volume'::{_KIND}
        WHEN {ec2.is_cpu_credits("meter")} THEN 'cpu_credits'::{_KIND}
        WHEN {ec2.is_idle_reservation("meter")} THEN 'idle'::{_KIND}
    END
    WHEN product = '{ec2.EKS_PRODUCT_CODE}' THEN CASE
        WHEN regexp_full_match(meter, '{ec2.AUTO_MODE_FEE}') THEN 'auto_mode'::{_KIND}
        WHEN regexp_full_match(meter, '{ec2.EXTENDED_SUPPORT}') THEN 'support'::{_KIND}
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
        least_rows=_fetch(table, LeastRow, _LEAST_ROWS),
        layout=row.layout,
        missing_columns=row.missing_columns,
    )


def _fetch(table: BillTable, record: type[Sum], select: Sql) -> tuple[Sum, ...]:
    """Return the query's records in a fixed order.

    They come by way of JSON, since DuckDB is slow to make dates and decimals.
    """
    rows = table.query(f"SELECT to_json([UNPACK(COLUMNS(*)::VARCHAR)]) FROM ({select})")
    decode = msgspec.json.Decoder(record, strict=False).decode
    return tuple(map(decode, sorted(row for (row,) in rows)))


def _scan(table: BillTable, row: RowSql) -> Sql:
    """Build the one pass over the file. Each sort of row streams into a sum of its own.

    Only times and numbers are read in every row; texts are read once for each group. The rows of
    other services tell only their month and currency.
    Only `classified` is shared: with a second shared step, DuckDB would hold every row in memory.
    """
    return f"""
        WITH classified AS MATERIALIZED ({_classified(table, row)}),
            sums AS (
                SELECT DISTINCT billed, currency FROM classified
                UNION ALL BY NAME ({_instance_days(table, row)})
                UNION ALL BY NAME ({_metered_days(table, row)})
                UNION ALL BY NAME ({_periodic_days(table, row)})
                UNION ALL BY NAME ({_by_hour(table, row)})
            )
        SELECT COLUMNS(lambda name: NOT regexp_full_match(name, 'c[0-9]+|billed|meter|final_day')),
            date_trunc('month', billed)::DATE AS month,
            1 + least(greatest(0, final_day - day), last_day(day) - day) AS days
        FROM sums
    """


def _classified(table: BillTable, row: RowSql) -> Sql:
    """Select every row with its kind, which is NULL for a row that does not count."""
    return f"""
        WITH typed AS (
            SELECT *, {row.product_code} AS product, {row.usage_type} AS meter, {row.fee} AS fee
            FROM (SELECT *, {row.cover} AS cover FROM {table.source})
        )
        SELECT *, {row.currency} AS currency, {row.month} AS billed, CASE
            WHEN cover IS NOT NULL THEN {_USAGE_KIND}
            WHEN fee = 'savings_plan' OR fee = 'reserved' AND product = '{ec2.PRODUCT_CODE}'
                THEN 'fee'::{_KIND}
            WHEN {row.is_discount} THEN if({_USAGE_KIND} IS NULL, NULL, 'discount'::{_KIND})
        END AS kind
        FROM typed
    """


def _instance_rows(row: RowSql) -> Sql:
    """Select the instance hours, with their times and numbers read and checked."""
    return f"""
        SELECT *, cover AS bought, {row.start} AS started, {row.end} AS ended,
            {row.quantity} AS quantity, {_amortized_cost(row)} AS amortized_cost,
            if(cover = 'reserved', {row.public_cost}, unblended_cost) AS rated_cost
        FROM (
            SELECT *, {row.unblended_cost} AS unblended_cost FROM classified WHERE kind = 'instance'
        )
    """


def _instance_days(table: BillTable, row: RowSql) -> Sql:
    texts = _text_columns(table, row, row.operation, row.description, row.tags)
    return f"""
        SELECT *, {row.operation} AS operation, {row.description} AS description,
            {row.tags} AS labels, hash(labels) AS label_hash, {_texts(row, "true")}
        FROM (
            SELECT unnest(first(struct_pack({texts}))), {_DAY_SUMS}, {_PERIOD},
                bool_or({row.is_net}) AS is_net, any_value({row.interval}) AS span
            FROM ({_instance_rows(row)})
            GROUP BY day, final_day, hash({texts})
        )
    """


def _metered_days(table: BillTable, row: RowSql) -> Sql:
    """Sum by day the usage whose end does not matter, such as a volume's."""
    texts = _text_columns(table, row)
    return f"""
        WITH costed AS (
            SELECT *, {row.unblended_cost} AS unblended_cost FROM classified
            WHERE kind IN ('volume', 'auto_mode', 'support', 'cpu_credits')
        ), parsed AS (
            SELECT *, cover AS bought, {row.start} AS started, {row.quantity} AS quantity,
                {_amortized_cost(row)} AS amortized_cost,
                if(cover = 'reserved', NULL, unblended_cost) AS rated_cost
            FROM costed
        )
        SELECT *, NULL::VARCHAR AS operation, NULL::VARCHAR AS description, {_texts(row, "false")}
        FROM (
            SELECT unnest(first(struct_pack({texts}))), {_DAY_SUMS}
            FROM parsed GROUP BY day, hash({texts})
        )
    """


def _periodic_days(table: BillTable, row: RowSql) -> Sql:
    """Sum discounts and idle reservations by day, and fees by hour."""
    texts = _text_columns(table, row, row.commitment_end)
    return f"""
        WITH costed AS (
            SELECT *, if(kind = 'fee', {row.owed_cost}, {row.unblended_cost}) AS unblended_cost
            FROM classified WHERE kind IN ('idle', 'fee', 'discount')
        ), parsed AS (
            SELECT *, coalesce(cover, fee, 'on_demand') AS bought,
                {row.start} AS started, {row.end} AS ended,
                if(kind = 'idle', {row.quantity}, NULL) AS quantity,
                if(kind = 'fee', {row.unused_cost}, {_amortized_cost(row)}) AS amortized_cost,
                if(bought = 'reserved', NULL, unblended_cost) AS rated_cost
            FROM costed
        )
        SELECT *, NULL::VARCHAR AS operation, NULL::VARCHAR AS description, {_texts(row, "false")},
            if(kind = 'fee', ({row.commitment_end})::DATE, NULL) AS commitment_end
        FROM (
            SELECT unnest(first(struct_pack({texts}))), {_DAY_SUMS}, {_PERIOD}
            FROM parsed GROUP BY day, final_day, hash({texts}, if(kind = 'fee', started, NULL))
        )
    """


def _amortized_cost(row: RowSql) -> Sql:
    # The two costs are equal for On-Demand usage, and a number is slow to read twice.
    is_equal = "cover = 'on_demand' AND unblended_cost IS NOT NULL"
    return f"if({is_equal}, unblended_cost, {row.amortized_cost})"


def _text_columns(table: BillTable, row: RowSql, *more: Sql) -> Sql:
    """List the columns that `_texts` and `more` read. Rows are grouped by a hash of them."""
    place = (row.region, row.zone, row.account)
    names = (row.resource_id, row.commitment_id, row.offering, row.identity)
    columns = table.columns_in(*place, *names, *more)
    return ", ".join(["billed", "kind", "meter", "bought", *columns])


_DAY_SUMS = """
    started::DATE AS day,
    max(started) AS last_start,
    sum(quantity) AS quantity,
    sum(unblended_cost) AS unblended_cost,
    sum(amortized_cost) AS amortized_cost,
    coalesce(sum(if(rated_cost <> 0, quantity, NULL)), 0) AS rated_quantity,
    sum(rated_cost) AS rated_cost,
    min(hash(started, quantity)) AS least_row
"""
_PERIOD = """
    (ended - INTERVAL 1 SECOND)::DATE AS final_day,
    max(epoch_us(ended) - epoch_us(started)) // 1000000 AS longest_seconds
"""


def _by_hour(table: BillTable, row: RowSql) -> Sql:
    """Sum the On-Demand instance hours that start in each hour."""
    keys = ", ".join(["billed", "meter", *table.columns_in(row.region)])
    return f"""
        SELECT billed, hour, meter AS usage_type, {_region(row, "true")} AS region, amortized_cost
        FROM (
            SELECT {keys}, started AS hour, sum(amortized_cost) AS amortized_cost
            FROM ({_instance_rows(row)})
            WHERE cover = 'on_demand' AND meter NOT LIKE '%SpotUsage%'
            GROUP BY ALL
        )
    """


def _texts(row: RowSql, is_instance: Sql) -> Sql:
    """List a group's texts, read and checked."""
    return f"""
        meter AS usage_type, {_region(row, is_instance)} AS region,
        {row.resource_id} AS resource_id,
        if(bought = 'savings_plan', {row.commitment_id}, NULL) AS commitment_id,
        if(bought = 'savings_plan', {row.offering}, NULL) AS offering,
        -- A reservation's zone, or a Local Zone: only that has so long a name.
        if(kind = 'idle' OR strlen({row.zone}) > strlen('ap-southeast-1a'), {row.zone}, NULL)
            AS zone,
        hash({row.account}) AS account,
        hash(day, meter, bought, resource_id, operation, description, {row.identity}) AS item
    """


def _region(row: RowSql, is_instance: Sql) -> Sql:
    return f"""coalesce(
        {row.region},
        if(regexp_matches(meter, '^((Box|Spot|EBS:Volume)Usage|CPUCredits|UnusedBox)'),
            '{ec2.UNPREFIXED_REGION}', NULL),
        if({is_instance}, {row.without_region}, '')
    )"""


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
        commitment_end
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
_LEAST_ROWS = """
    SELECT day, item, min(least_row) FROM sums
    WHERE (day, item) IN (SELECT day, min(item) FROM sums WHERE kind IS NOT NULL GROUP BY day)
    GROUP BY ALL
"""
