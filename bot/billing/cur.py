"""The Cost and Usage Report's columns and line item types, mapped onto charges.

Columns are named as in CSV. `Table` finds their Parquet and Athena spellings too.
"""

from bot.billing import ec2
from bot.billing.charges import Mapping
from bot.billing.files import GIVE_A_REPORT
from bot.billing.table import Sql, Table
from bot.model.bill import Fact, MissingColumn
from bot.model.errors import InputError

LINE_ITEM_TYPE = "lineItem/LineItemType"
PRODUCT_CODE = "lineItem/ProductCode"
USAGE_TYPE = "lineItem/UsageType"
START = "lineItem/UsageStartDate"
QUANTITY = "lineItem/UsageAmount"
UNBLENDED_COST = "lineItem/UnblendedCost"
CURRENCY = "lineItem/CurrencyCode"
RESOURCE_ID = "lineItem/ResourceId"
OPERATION = "lineItem/Operation"
DESCRIPTION = "lineItem/LineItemDescription"
ZONE = "lineItem/AvailabilityZone"
REGION = "product/region"
PUBLIC_COST = "pricing/publicOnDemandCost"
RESERVED_COST = "reservation/EffectiveCost"
SAVINGS_PLAN_COST = "savingsPlan/SavingsPlanEffectiveCost"

_ESSENTIAL = (LINE_ITEM_TYPE, PRODUCT_CODE, USAGE_TYPE, START, QUANTITY, UNBLENDED_COST)
_HELPFUL: dict[str, Fact] = {
    CURRENCY: "currency",
    RESOURCE_ID: "instances",
    OPERATION: "platform",
    DESCRIPTION: "platform",
    PUBLIC_COST: "reserved_rate",
}
# What else can set apart two rows of one hour and usage type.
_DISTINGUISHING = (
    "lineItem/UsageAccountId",
    RESOURCE_ID,
    ZONE,
    "reservation/ReservationARN",
    "savingsPlan/SavingsPlanARN",
)


def mapping(table: Table) -> Mapping:
    _check_essentials(table)
    line_item_type = table.text(LINE_ITEM_TYPE)
    unblended_cost = _net(table, UNBLENDED_COST)

    def cost(column: str, rows: str) -> Sql:
        return f"coalesce({_net(table, column)}, {table.refuse_without(column, rows)})"

    return Mapping(
        month=f"coalesce({table.time('bill/BillingPeriodStartDate')}, {table.time(START)})",
        currency=table.text(CURRENCY),
        product_code=table.text(PRODUCT_CODE),
        usage_type=table.text(USAGE_TYPE),
        cover=f"""CASE {line_item_type}
            WHEN 'Usage' THEN 'on_demand'
            WHEN 'DiscountedUsage' THEN 'reserved'
            WHEN 'SavingsPlanCoveredUsage' THEN 'savings_plan'
        END""",
        start=f"coalesce({table.time(START)}, {table.refuse_without(START, 'usage')})",
        quantity=f"coalesce({table.number(QUANTITY)}, {table.refuse_without(QUANTITY, 'usage')})",
        # Unblended, a reserved hour is free, and a plan's hour has a price that was not paid.
        amortized_cost=f"""CASE {line_item_type}
            WHEN 'DiscountedUsage' THEN {cost(RESERVED_COST, "Reserved hours")}
            WHEN 'SavingsPlanCoveredUsage' THEN {cost(SAVINGS_PLAN_COST, "Savings Plan hours")}
            ELSE {cost(UNBLENDED_COST, "usage")}
        END""",
        identity=_identity(table),
        end=table.time("lineItem/UsageEndDate"),
        region=_region(table),
        operation=table.text(OPERATION),
        description=table.text(DESCRIPTION),
        resource_id=table.text(RESOURCE_ID),
        unblended_cost=unblended_cost,
        rated_cost=f"""CASE {line_item_type}
            WHEN 'DiscountedUsage' THEN {table.number(PUBLIC_COST)}
            ELSE {unblended_cost}
        END""",
        missing_columns=tuple(
            MissingColumn(name, fact) for name, fact in _HELPFUL.items() if not table.has(name)
        ),
    )


def _check_essentials(table: Table) -> None:
    missing = [name for name in _ESSENTIAL if not table.has(name)]
    if len(missing) == len(_ESSENTIAL):
        raise InputError(
            f"{table.path} does not start with the comma-separated column names of a bill, "
            f"such as {USAGE_TYPE}. {GIVE_A_REPORT}"
        )
    if missing:
        raise InputError(
            f"{table.path} cannot be read without {', '.join(missing)}. "
            "Export the bill with all its columns."
        )


def _net(table: Table, column: str) -> Sql:
    """The cost after discounts. Only a month with one has net columns, where 0 can mean blank."""
    net = column.replace("/", "/Net")
    return f"coalesce(nullif({table.number(net)}, 0), {table.number(column)})"


def _region(table: Table) -> Sql:
    unprefixed = f"regexp_matches({table.text(USAGE_TYPE)}, '^(Box|Spot)Usage')"
    return f"""coalesce(
        {table.text(REGION)},
        {table.text("product/regionCode")},
        nullif(regexp_extract({table.text(ZONE)}, '^[a-z]+(-[a-z]+)+-[0-9]+'), ''),
        if({unprefixed}, '{ec2.UNPREFIXED_REGION}', NULL),
        {table.refuse_without(REGION, "instance hours")}
    )"""


def _identity(table: Table) -> Sql:
    # Not identity/LineItemId, which changes from one delivery to the next.
    parts = [table.text(name) for name in _DISTINGUISHING]
    if not table.has(RESOURCE_ID):
        parts += table.texts("resourceTags")
    # concat_ws skips NULL, so a tag column that a later delivery gains changes no other row.
    return f"concat_ws('|', {', '.join(parts)})"
