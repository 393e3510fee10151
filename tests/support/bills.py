"""Rows and files of a Cost and Usage Report: defaults, plus the fields that a test is about."""

import csv
import gzip
import re
from datetime import datetime, timedelta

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
        database.execute("COPY bill TO ? (FORMAT parquet)", [str(path)])


def _parquet_type(column):
    if column.endswith(("Cost", "Amount")):
        return "DOUBLE"
    return "TIMESTAMP" if column.endswith("Date") else "VARCHAR"
