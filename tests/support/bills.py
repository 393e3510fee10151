"""Rows and files of a Cost and Usage Report: defaults, plus the fields that a test is about."""

import csv
import gzip
import json
import re
from datetime import datetime, timedelta
from decimal import Decimal

import duckdb

COLUMNS = {
    "period": "bill/BillingPeriodStartDate",
    "line_type": "lineItem/LineItemType",
    "product": "lineItem/ProductCode",
    "usage_type": "lineItem/UsageType",
    "operation": "lineItem/Operation",
    "description": "lineItem/LineItemDescription",
    "start": "lineItem/UsageStartDate",
    "end": "lineItem/UsageEndDate",
    "zone": "lineItem/AvailabilityZone",
    "resource": "lineItem/ResourceId",
    "quantity": "lineItem/UsageAmount",
    "currency": "lineItem/CurrencyCode",
    "cost": "lineItem/UnblendedCost",
    "net_cost": "lineItem/NetUnblendedCost",
    "region": "product/region",
    "region_code": "product/regionCode",
    "public_cost": "pricing/publicOnDemandCost",
    "reservation": "reservation/ReservationARN",
    "reserved_cost": "reservation/EffectiveCost",
    "net_reserved_cost": "reservation/NetEffectiveCost",
    "plan_cost": "savingsPlan/SavingsPlanEffectiveCost",
    "net_plan_cost": "savingsPlan/NetSavingsPlanEffectiveCost",
    "plan": "savingsPlan/SavingsPlanARN",
    "offering": "savingsPlan/OfferingType",
    "committed": "savingsPlan/TotalCommitmentToDate",
    "used": "savingsPlan/UsedCommitment",
    "unused_recurring": "reservation/UnusedRecurringFee",
    "unused_upfront": "reservation/UnusedAmortizedUpfrontFeeForBillingPeriod",
    "interval": "identity/TimeInterval",
    "cluster": "resourceTags/aws:eks:cluster-name",
    "pool": "resourceTags/user:karpenter.sh/nodepool",
    "node_group": "resourceTags/user:eks:nodegroup-name",
    "team": "resourceTags/user:Team",
}


def on_demand(instance_type="m5.large", *, day="2026-09-01", hour=0, **fields):
    """One instance-hour. A field set to None leaves its column out."""
    start = datetime.fromisoformat(f"{day}T00:00Z") + timedelta(hours=hour)
    defaults = {
        "line_type": "Usage",
        "product": "AmazonEC2",
        "usage_type": f"BoxUsage:{instance_type}",
        "operation": "RunInstances",
        "description": f"On Demand Linux {instance_type} Instance Hour",
        "start": f"{start:%FT%TZ}",
        "end": f"{start + timedelta(hours=1):%FT%TZ}",
        "resource": "i-0a",
        "quantity": "1",
        "currency": "USD",
        "cost": "0.096",
        "region": "us-east-1",
    }
    row = defaults | fields
    return {COLUMNS.get(name, name): value for name, value in row.items() if value is not None}


def spot(instance_type="m5.large", **fields):
    defaults = {
        "usage_type": f"SpotUsage:{instance_type}",
        "operation": "RunInstances:SV001",
        "description": f"{instance_type} Linux/UNIX Spot Instance-hour",
        "cost": "0.035",
    }
    return on_demand(instance_type, **defaults | fields)


def reserved(instance_type="m5.large", **fields):
    costs = {"cost": "0", "reserved_cost": "0.06", "public_cost": "0.096"}
    return on_demand(instance_type, line_type="DiscountedUsage", **costs | fields)


def savings_plan(instance_type="m5.large", **fields):
    costs = {"plan_cost": "0.07"}
    return on_demand(instance_type, line_type="SavingsPlanCoveredUsage", **costs | fields)


def volume(usage_type="EBS:VolumeUsage.gp3", **fields):
    defaults = {"operation": "CreateVolume", "resource": "vol-0a", "cost": "0.08"}
    return on_demand(usage_type=usage_type, **defaults | fields)


def athena_name(column):
    return re.sub("[^a-z0-9]+", "_", re.sub("([A-Z])", r"_\1", column).lower()).strip("_")


def write_bill(path, rows, spelling=str):
    """Write the rows in the format that the path's suffix names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    values = [[row.get(column) for column in columns] for row in rows]
    if path.suffix == ".parquet":
        _write_parquet(path, columns, values)
        return path
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([map(spelling, columns), *values])
    return path


def _write_parquet(path, columns, values):
    fields = ", ".join(f"{athena_name(column)} {_parquet_type(column)}" for column in columns)
    with duckdb.connect() as database:
        database.execute(f"CREATE TABLE bill ({fields})")
        database.executemany(f"INSERT INTO bill VALUES ({', '.join('?' * len(columns))})", values)
        for column in {"resource_tags", "Tags"} & set(columns):
            kind = "MAP(VARCHAR, VARCHAR)"
            database.execute(f"ALTER TABLE bill ALTER {column} TYPE {kind} USING {column}::JSON")
        database.execute("COPY bill TO ? (FORMAT parquet)", [str(path)])


def _parquet_type(column):
    if re.search("(cost|amount|quantity|commitment(_to_date)?)$", athena_name(column)):
        return "DOUBLE"
    return "TIMESTAMP" if athena_name(column).endswith(("date", "start", "end")) else "VARCHAR"


def plan_fee(usage_type="ComputeSP:1yrNoUpfront", **fields):
    defaults = {"line_type": "SavingsPlanRecurringFee", "product": "ComputeSavingsPlans"}
    costs = {"cost": "1", "committed": "1", "used": "0.75", "resource": ""}
    return on_demand(usage_type=usage_type, **defaults | costs | fields)


def reservation_fee(instance_type="m5.large", **fields):
    defaults = {"line_type": "RIFee", "usage_type": f"HeavyUsage:{instance_type}", "resource": ""}
    costs = {"cost": "20", "unused_recurring": "2", "unused_upfront": "1"}
    return on_demand(end="2026-10-01T00:00:00Z", **defaults | costs | fields)


def auto_mode_fee(instance_type="m5.large", **fields):
    usage_type = f"USE1-EKS-Auto:{instance_type}-management-hours"
    return on_demand(product="AmazonEKS", usage_type=usage_type, **{"cost": "0.0115"} | fields)


def cpu_credits(family="t3", **fields):
    defaults = {"operation": "T3CPUCredits", "description": "CPU Credits", "cost": "0.05"}
    return on_demand(usage_type=f"CPUCredits:{family}", **defaults | fields)


def idle_reservation(instance_type="m5.large", **fields):
    arn = "arn:aws:ec2:us-east-1:111122223333:capacity-reservation/cr-0a"
    defaults = {"usage_type": f"UnusedBox:{instance_type}", "resource": arn}
    return on_demand(instance_type, **defaults | fields)


def discount(instance_type="m5.large", **fields):
    defaults = {"line_type": "EdpDiscount", "description": "Enterprise Discount Program Discount"}
    amounts = {"quantity": "0", "cost": "-0.024", "resource": ""}
    return on_demand(instance_type, **defaults | amounts | fields)


def as_cur_2(row):
    """The legacy row with snake-case names, a region code and one map of tags."""
    plain = {athena_name(name): value for name, value in row.items() if "Tags/" not in name}
    plain["product_region_code"] = plain.pop("product_region")
    tags = {athena_name(key): value for key, value in _tags(row).items()}
    return plain | {"resource_tags": json.dumps(tags)}


def as_focus(row, usage_type_column="x_UsageType"):
    """The FOCUS rows that say what the legacy row says."""
    legacy = {name: row.get(column, "") for name, column in COLUMNS.items()}
    shared = {
        "ProviderName": "AWS",
        "ChargeCategory": "Usage",
        "ChargeDescription": legacy["description"],
        "ChargePeriodStart": legacy["start"],
        "ChargePeriodEnd": legacy["end"],
        "BillingCurrency": legacy["currency"],
        "RegionId": legacy["region"],
        "ResourceId": legacy["resource"],
        "ConsumedQuantity": legacy["quantity"],
        "BilledCost": legacy["cost"],
        "EffectiveCost": legacy["cost"],
        "ContractedCost": legacy["cost"],
        "ListCost": legacy["public_cost"] or legacy["cost"],
        "CommitmentDiscountId": legacy["plan"] or legacy["reservation"],
        "Tags": json.dumps(_tags(row)),
        "x_ServiceCode": legacy["product"],
        "x_Operation": legacy["operation"],
        usage_type_column: legacy["usage_type"],
    }

    def committed(kind, status, cost):
        fields = {"CommitmentDiscountType": kind, "CommitmentDiscountStatus": status}
        return shared | fields | {"BilledCost": "0", "EffectiveCost": str(cost)}

    def fee(kind, unused):
        purchase = {"ChargeCategory": "Purchase", "BilledCost": legacy["cost"]}
        rows = [committed(kind, "", 0) | purchase, committed(kind, "Unused", unused)]
        return [row | {"ConsumedQuantity": None} for row in rows]

    match legacy["line_type"]:
        case "Usage":
            return [shared]
        case "DiscountedUsage":
            return [committed("Reserved Instance", "Used", legacy["reserved_cost"])]
        case "SavingsPlanCoveredUsage":
            return [committed("Savings Plan", "Used", legacy["plan_cost"])]
        case "SavingsPlanNegation":
            return []
        case "SavingsPlanRecurringFee":
            return fee("Savings Plan", Decimal(legacy["committed"]) - Decimal(legacy["used"]))
        case line_type if line_type.endswith("Discount"):
            return [shared | {"ChargeCategory": "Credit", "ConsumedQuantity": None}]
        case "RIFee":
            unused = Decimal(legacy["unused_recurring"]) + Decimal(legacy["unused_upfront"])
            return fee("Reserved Instance", unused)
    return [shared | {"ChargeCategory": legacy["line_type"]}]


def _tags(row):
    return {name.partition("/")[2]: value for name, value in row.items() if "Tags/" in name}
