"""The Cost and Usage Report's columns and line item types, mapped onto charges.

Columns are named as in the legacy CSV. `BillTable` finds their spellings in
Parquet, Athena and CUR 2.0.
"""

from bot.billing import spelling, tags
from bot.billing.charges import RowSql, missing_columns, region
from bot.billing.spelling import Sql
from bot.billing.table import BillTable
from bot.model.bill import Fact

LINE_ITEM_TYPE = "lineItem/LineItemType"
PRODUCT_CODE = "lineItem/ProductCode"
USAGE_TYPE = "lineItem/UsageType"
START = "lineItem/UsageStartDate"
END = "lineItem/UsageEndDate"
QUANTITY = "lineItem/UsageAmount"
UNBLENDED_COST = "lineItem/UnblendedCost"
NET_COST = "lineItem/NetUnblendedCost"
CURRENCY = "lineItem/CurrencyCode"
RESOURCE_ID = "lineItem/ResourceId"
OPERATION = "lineItem/Operation"
DESCRIPTION = "lineItem/LineItemDescription"
ZONE = "lineItem/AvailabilityZone"
REGION = "product/region"
PUBLIC_COST = "pricing/publicOnDemandCost"
RESERVED_COST = "reservation/EffectiveCost"
SAVINGS_PLAN_COST = "savingsPlan/SavingsPlanEffectiveCost"
SAVINGS_PLAN_ARN = "savingsPlan/SavingsPlanARN"
COMMITTED = "savingsPlan/TotalCommitmentToDate"
USED = "savingsPlan/UsedCommitment"
UNUSED_RECURRING = "reservation/UnusedRecurringFee"
UNUSED_UPFRONT = "reservation/UnusedAmortizedUpfrontFeeForBillingPeriod"
AMORTIZED_UPFRONT = "reservation/AmortizedUpfrontFeeForBillingPeriod"
OFFERING = "savingsPlan/OfferingType"
ACCOUNT = "lineItem/UsageAccountId"

_COVERS = {
    "Usage": "on_demand",
    "DiscountedUsage": "reserved",
    "SavingsPlanCoveredUsage": "savings_plan",
}
_FEES = {"RIFee": "reserved", "SavingsPlanRecurringFee": "savings_plan"}
_HELPFUL: dict[str, Fact] = {
    CURRENCY: "currency",
    RESOURCE_ID: "instances",
    OPERATION: "platform",
    DESCRIPTION: "platform",
    PUBLIC_COST: "reserved_rate",
    COMMITTED: "unused_commitments",
    USED: "unused_commitments",
    UNUSED_RECURRING: "unused_commitments",
    UNUSED_UPFRONT: "unused_commitments",
}
_COMMITMENT_ENDS = ("savingsPlan/EndTime", "reservation/EndTime")
_DISTINGUISHING = (ACCOUNT, ZONE, "reservation/ReservationARN", SAVINGS_PLAN_ARN)


def row_sql(table: BillTable) -> RowSql:
    table.require(LINE_ITEM_TYPE, PRODUCT_CODE, USAGE_TYPE, START, QUANTITY, UNBLENDED_COST)
    text, number = table.text, table.number
    period = table.time("bill/BillingPeriodStartDate", starts_month=True)

    def cost(column: str, rows: str) -> Sql:
        return f"coalesce({_net(table, column)}, {table.refuse_without(column, rows)})"

    return RowSql(
        month=f"coalesce({period}, {table.time(START)})",
        currency=text(CURRENCY),
        product_code=text(PRODUCT_CODE),
        usage_type=text(USAGE_TYPE),
        cover=table.choice(LINE_ITEM_TYPE, _COVERS),
        fee=f"if(cover IS NULL, {table.choice(LINE_ITEM_TYPE, _FEES)}, NULL)",
        # EdpDiscount, PrivateRateDiscount, BundledDiscount, SppDiscount and more.
        is_discount=f"ends_with({spelling.key(text(LINE_ITEM_TYPE))}, 'discount')",
        start=f"coalesce({table.time(START)}, {table.refuse_without(START, 'usage')})",
        region=region(table, [REGION, "product/regionCode"], ZONE),
        resource_id=text(RESOURCE_ID),
        commitment_id=text(SAVINGS_PLAN_ARN),
        identity=_identity(table),
        quantity=f"coalesce({number(QUANTITY)}, {table.refuse_without(QUANTITY, 'usage')})",
        # Unblended, a reserved hour is free, and a plan's hour has a price that was not paid.
        amortized_cost=f"""CASE cover
            WHEN 'reserved' THEN {cost(RESERVED_COST, "Reserved hours")}
            WHEN 'savings_plan' THEN {cost(SAVINGS_PLAN_COST, "Savings Plan hours")}
            ELSE {cost(UNBLENDED_COST, "usage")}
        END""",
        unblended_cost=_net(table, UNBLENDED_COST),
        public_cost=number(PUBLIC_COST),
        unused_cost=f"""CASE fee
            WHEN 'reserved' THEN {_net(table, UNUSED_RECURRING)} + {_net(table, UNUSED_UPFRONT)}
            ELSE {number(COMMITTED)} - {number(USED)}
        END""",
        owed_cost=f"""CASE fee
            WHEN 'reserved'
                THEN {_net(table, UNBLENDED_COST)} + coalesce({_net(table, AMORTIZED_UPFRONT)}, 0)
            ELSE {number(COMMITTED)}
        END""",
        is_net=f"{number(NET_COST)} NOT IN (0, {number(UNBLENDED_COST)})"
        if table.has(NET_COST)
        else "false",
        zone=text(ZONE),
        account=text(ACCOUNT),
        layout=_layout(table),
        # A reservation's fee is for the rest of its month, even in a file with no end dates.
        end=f"""coalesce({table.time(END)},
            if(fee = 'reserved', last_day({table.time(START)}) + INTERVAL 1 DAY, NULL))""",
        interval=text("identity/TimeInterval"),
        operation=text(OPERATION),
        description=text(DESCRIPTION),
        offering=text(OFFERING),
        tags=_tags(table),
        without_region=table.refuse_without(REGION, "instance hours"),
        missing_columns=missing_columns(table, _HELPFUL),
        commitment_end=spelling.aws_time(f"coalesce({', '.join(map(text, _COMMITMENT_ENDS))})"),
    )


def _net(table: BillTable, column: str) -> Sql:
    """Select the cost after discounts.

    Only a month with a discount has net columns, in which 0 can mean blank.
    """
    net = column.replace("/", "/Net")
    return f"coalesce(nullif({table.number(net)}, 0), {table.number(column)})"


def _tags(table: BillTable) -> Sql:
    maps = [name for name in ("resource_tags", "tags") if table.has(name)]  # of CUR 2.0
    return table.raw(maps[0]) if maps else tags.from_columns(table)


def _layout(table: BillTable) -> tuple[str, ...]:
    names = [RESOURCE_ID, OPERATION, DESCRIPTION, *_DISTINGUISHING]
    if table.has(RESOURCE_ID):
        return tuple(filter(table.has, names))
    return (*filter(table.has, [*names, "tags"]), *sorted(table.texts("resourceTags")))


def _identity(table: BillTable) -> Sql:
    # Not identity/LineItemId, which changes from one delivery to the next.
    parts = [table.text(name) for name in _DISTINGUISHING]
    if not table.has(RESOURCE_ID):
        # concat_ws skips NULL, so a tag column that a later delivery gains changes no other row.
        values = [*table.texts("resourceTags").values(), table.text("tags")]
        parts.append(f"concat_ws('|', {', '.join(values)})")
    return ", ".join(parts)
