"""The columns of FOCUS 1.0 and 1.2, mapped onto charges so that they sum as the report's do."""

from bot.billing import ec2
from bot.billing.charges import RowSql, missing_columns, region
from bot.billing.spelling import Sql
from bot.billing.table import BillTable
from bot.model.bill import Fact

CATEGORY = "ChargeCategory"
START = "ChargePeriodStart"
QUANTITY = "ConsumedQuantity"
DESCRIPTION = "ChargeDescription"
BILLED_COST = "BilledCost"
EFFECTIVE_COST = "EffectiveCost"
LIST_COST = "ListCost"
CURRENCY = "BillingCurrency"
RESOURCE_ID = "ResourceId"
COMMITMENT_ID = "CommitmentDiscountId"
COMMITMENT_TYPE = "CommitmentDiscountType"
STATUS = "CommitmentDiscountStatus"
OPERATION = "x_Operation"

_HELPFUL: dict[str, Fact] = {
    CURRENCY: "currency",
    RESOURCE_ID: "instances",
    OPERATION: "platform",
    DESCRIPTION: "platform",
    LIST_COST: "reserved_rate",
    EFFECTIVE_COST: "unused_commitments",
}


def row_sql(table: BillTable) -> RowSql:
    _check_essentials(table)
    text, label, number = table.text, table.label, table.number
    # A file may hold other clouds, in other currencies.
    provider = f"coalesce({label('ProviderName')}, 'AWS')"
    aws = f"regexp_matches({provider}, '(?i)^(aws|amazon)')"
    commitment = _commitment(table)
    unused = f"{label(STATUS)} ILIKE 'Unused'"
    # A correction belongs to an earlier month, as a refund does.
    usage = f"{aws} AND {label(CATEGORY)} ILIKE 'Usage' AND {text('ChargeClass')} IS NULL"
    product_code = _product_code(table)
    usage_type = _usage_type(table, f"{usage} AND {product_code} = '{ec2.PRODUCT_CODE}'")
    billed = f"coalesce({number(BILLED_COST)}, {table.refuse_without(BILLED_COST, 'usage')})"
    on_demand = f"coalesce(nullif({number('ContractedCost')}, 0), {number(LIST_COST)})"
    fee = f"{aws} AND ({unused} OR {label(CATEGORY)} ILIKE 'Purchase')"
    period = table.time("BillingPeriodStart", starts_month=True)
    distinguishing = [CATEGORY, "SubAccountId", "AvailabilityZone", COMMITMENT_ID]
    if not table.has(RESOURCE_ID):
        distinguishing.append("Tags")
    # FOCUS has no row type for a discount. It is inside the costs, or else a credit that says so.
    is_credit = f"lower({text(CATEGORY)}) IN ('credit', 'adjustment')"
    is_current = f"{aws} AND {text('ChargeClass')} IS NULL"

    return RowSql(
        month=f"if({aws}, coalesce({period}, {table.time(START)}), NULL)",
        currency=f"if({aws}, {text(CURRENCY)}, NULL)",
        product_code=product_code,
        usage_type=usage_type,
        cover=f"if({usage} AND ({unused}) IS NOT true, coalesce({commitment}, 'on_demand'), NULL)",
        fee=f"if({fee}, {commitment}, NULL)",
        is_discount=f"{is_current} AND {is_credit} AND {text(DESCRIPTION)} ILIKE '%discount%'",
        start=f"coalesce({table.time(START)}, {table.refuse_without(START, 'usage')})",
        region=region(table, ["RegionId"], "AvailabilityZone"),
        resource_id=text(RESOURCE_ID),
        commitment_id=text(COMMITMENT_ID),
        identity=", ".join(map(text, distinguishing)),
        layout=tuple(filter(table.has, [RESOURCE_ID, OPERATION, DESCRIPTION, *distinguishing])),
        zone=text("AvailabilityZone"),
        account=text("SubAccountId"),
        quantity=f"coalesce({number(QUANTITY)}, {table.refuse_without(QUANTITY, 'usage')})",
        # With no commitment the two costs are equal, and the billed one is what was invoiced.
        amortized_cost=f"""if(cover = 'on_demand' OR cover IS NULL, {billed}, coalesce(
            {number(EFFECTIVE_COST)}, {table.refuse_without(EFFECTIVE_COST, "covered hours")}
        ))""",
        unblended_cost=f"if(cover = 'savings_plan', {on_demand}, {billed})",
        public_cost=number(LIST_COST),
        unused_cost=f"if({unused}, {number(EFFECTIVE_COST)}, 0)",
        owed_cost=number(BILLED_COST),
        is_net="false",
        end=table.time("ChargePeriodEnd"),
        interval="NULL::VARCHAR",
        operation=text(OPERATION),
        description=text(DESCRIPTION),
        offering="NULL::VARCHAR",
        tags=table.raw("Tags"),
        without_region=table.refuse_without("RegionId", "instance hours"),
        missing_columns=missing_columns(table, _HELPFUL),
    )


def _check_essentials(table: BillTable) -> None:
    table.require(CATEGORY, START, QUANTITY, BILLED_COST)
    # Without one of each, the file would read as having no commitment, or no EC2.
    for name, *others in (
        (COMMITMENT_TYPE, COMMITMENT_ID),
        ("ServiceName", "x_ServiceCode"),
        (DESCRIPTION, "x_UsageType", "SkuMeter"),
    ):
        if not any(map(table.has, others)):
            table.require(name)


def _commitment(table: BillTable) -> Sql:
    told = f"coalesce({table.label(COMMITMENT_TYPE)}, {table.label(COMMITMENT_ID)})"
    return f"""CASE
        WHEN {told} IS NULL THEN NULL
        WHEN {told} ILIKE '%savings%' THEN 'savings_plan'
        ELSE 'reserved'
    END"""


def _product_code(table: BillTable) -> Sql:
    return f"""coalesce({table.label("x_ServiceCode")}, CASE {table.label("ServiceName")}
        WHEN 'Amazon Elastic Compute Cloud' THEN '{ec2.PRODUCT_CODE}'
        WHEN 'Amazon Elastic Container Service for Kubernetes' THEN '{ec2.EKS_PRODUCT_CODE}'
        WHEN 'Amazon Elastic Kubernetes Service' THEN '{ec2.EKS_PRODUCT_CODE}'
    END)"""


def _usage_type(table: BillTable, ec2_usage: Sql) -> Sql:
    """Select the usage type, from 1.0's column or 1.2's, or else from the description.

    Tools that convert a bill keep neither column, or put prose there.
    """
    meter, description = table.label("SkuMeter"), table.label(DESCRIPTION)

    def described(pattern: str, usage_type: str) -> Sql:
        return f"""WHEN regexp_matches({description}, '{pattern}')
            THEN regexp_replace({description}, '^.*?{pattern}.*', '{usage_type}')"""

    instance_type = r"([a-z][a-z0-9-]*\.[a-z0-9-]+)"
    storage = "per GB-month of .*{}.* provisioned storage"
    on_demand = described(f"per On Demand .* {instance_type} Instance Hour", r"BoxUsage:\1")
    spot = described(f"{instance_type} .*Spot Instance-hour", r"SpotUsage:\1")
    volume = described(storage.format("[(](gp2|gp3|io1|io2|st1|sc1)[)]"), r"EBS:VolumeUsage.\1")
    magnetic = described(storage.format("Magnetic"), "EBS:VolumeUsage")
    return f"""coalesce({table.label("x_UsageType")}, if({meter} LIKE '% %', NULL, {meter}), CASE
        WHEN ({ec2_usage}) IS NOT true THEN NULL
        {on_demand} {spot} {volume} {magnetic}
        -- This names the reservation's size, which need not be the instance's.
        WHEN {description} LIKE '%reserved instance applied%'
            THEN {table.refuse_without("x_UsageType", "Reserved hours")}
    END)"""
