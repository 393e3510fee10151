"""Summarise a generated CUR 2.0 Parquet bill, beside a bare DuckDB group-by of the same file.

Run `python benchmarks/bill.py [ROWS]`. It fails if the summary misses a target.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

RUNS = 5
MAX_RATIO = 2
MAX_MIB = 1024

# An hourly month. Of every 20 rows, 5 are instances (On-Demand, Savings Plan, Reserved and two
# Spot, which last 12 hours), 5 are volumes, and 10 are traffic and other services.
GENERATE = """
import duckdb, sys
unread = ", ".join(f"'value-{n}' AS unread_{n}" for n in range(80))
database = duckdb.connect()
database.execute("SET enable_progress_bar = false")
database.execute(f'''COPY (
    WITH numbered AS (
        SELECT range AS n, n // ($rows // 720 + 1) AS hour, n % ($rows // 720 + 1) AS slot,
            slot % 20 AS part, slot // 20 AS owner, part < 5 AS instance, part IN (3, 4) AS spot,
            TIMESTAMP '2026-09-01' + to_hours(hour) AS start,
            ['m6i', 'c6i', 'r6i', 'm7g', 'c7g'][owner % 5 + 1] || '.'
                || ['large', 'xlarge', '2xlarge', '4xlarge'][owner // 5 % 4 + 1] AS type,
            ['us-east-1', 'eu-west-1'][owner // 20 % 2 + 1] AS region,
            if(region = 'us-east-1', '', 'EU-') AS prefix,
            round(0.096 * (owner // 5 % 4 + 1), 10)::DOUBLE AS price
        FROM range($rows)
    )
    SELECT md5(n::VARCHAR) AS identity_line_item_id,
        strftime(start, '%Y-%m-%dT%H:00:00Z/')
            || strftime(start + INTERVAL 1 HOUR, '%Y-%m-%dT%H:00:00Z') AS identity_time_interval,
        TIMESTAMP '2026-09-01' AS bill_billing_period_start_date,
        (100000000000 + owner % 7)::VARCHAR AS line_item_usage_account_id,
        CASE part WHEN 1 THEN 'SavingsPlanCoveredUsage' WHEN 2 THEN 'DiscountedUsage' ELSE 'Usage'
            END AS line_item_line_item_type,
        start AS line_item_usage_start_date,
        start + INTERVAL 1 HOUR AS line_item_usage_end_date,
        if(part < 13, 'AmazonEC2', ['AmazonS3', 'AmazonRDS', 'AWSLambda'][part % 3 + 1])
            AS line_item_product_code,
        prefix || CASE WHEN spot THEN 'SpotUsage:' || type WHEN instance THEN 'BoxUsage:' || type
            WHEN part < 10 THEN 'EBS:VolumeUsage.gp3' ELSE 'Requests-Tier' || owner % 40
            END AS line_item_usage_type,
        if(instance, if(spot, 'RunInstances:SV001', 'RunInstances'), 'Operation' || part)
            AS line_item_operation,
        region || 'a' AS line_item_availability_zone,
        if(instance, 'i-', 'vol-') || left(md5(slot || '/' || if(spot, hour // 12, 0)), 17)
            AS line_item_resource_id,
        if(instance, 1, (hash(slot) % 9999) / 720)::DOUBLE AS line_item_usage_amount,
        'USD' AS line_item_currency_code,
        CASE WHEN part = 2 THEN 0 WHEN part < 2 THEN price
            ELSE price * (3000 + hash(n) % 999) / 10000 END AS line_item_unblended_cost,
        CASE WHEN spot THEN type || ' Linux/UNIX Spot Instance-hour in ' || region
            WHEN instance THEN price || ' per On Demand Linux ' || type || ' Instance Hour'
            ELSE 'USD 0.08 per unit of ' || line_item_usage_type
            END AS line_item_line_item_description,
        region AS product_region_code,
        MAP {{'region': region, 'operating_system': 'Linux', 'tenancy': 'Shared'}} AS product,
        price AS pricing_public_on_demand_cost,
        if(part = 2, 'arn:aws:ec2:ri/' || type, '') AS reservation_reservation_a_r_n,
        if(part = 2, price * 0.6, 0) AS reservation_effective_cost,
        if(part = 1, 'arn:aws:savingsplans::1:plan/a', '') AS savings_plan_savings_plan_a_r_n,
        if(part = 1, 'ComputeSavingsPlans', '') AS savings_plan_offering_type,
        if(part = 1, price * 0.7, 0) AS savings_plan_savings_plan_effective_cost,
        if(part < 10, MAP {{
            'aws_eks_cluster_name': 'cluster-' || owner % 3,
            'user_karpenter_sh_nodepool': 'pool-' || owner % 12,
            'user_team': 'team-' || owner % 9
        }}, MAP {{}}) AS resource_tags,
        {unread}
    FROM numbered
) TO $path''', dict(path=sys.argv[1], rows=int(sys.argv[2])))
"""
# Like the summary, it keys on resource and day. It reads 7 columns, and checks none.
GROUP_BY = """
import duckdb, sys
duckdb.execute('''
    SELECT line_item_usage_type, line_item_line_item_type,
        resource_tags['user_karpenter_sh_nodepool'], line_item_resource_id,
        line_item_usage_start_date::DATE, sum(line_item_usage_amount), sum(line_item_unblended_cost)
    FROM read_parquet(?) GROUP BY ALL
''', sys.argv[1:]).fetchall()
"""
SUMMARY = """
import sys
from bot.billing.read import read_bill
read_bill(sys.argv[1:])
"""


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mib: float


def run(program: str, *arguments: str) -> Cost:
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-c", program, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("A step of the benchmark failed.")
    wall = time.perf_counter() - started
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(runs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*runs, strict=True)))


def main(rows: str = "5000000") -> None:
    group_bys, summaries = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bill.parquet")
        run(GENERATE, str(path), rows)
        print(f"{int(rows):,} rows, {path.stat().st_size / 2**20:.0f} MiB; median of {RUNS} runs")
        for _ in range(RUNS):
            group_bys.append(run(GROUP_BY, str(path)))
            summaries.append(run(SUMMARY, str(path)))
    baseline, summary = median(group_bys), median(summaries)
    print(f"{'':10}{'wall s':>8}{'CPU s':>8}{'MiB':>6}")
    for name, cost in (("group-by", baseline), ("summary", summary)):
        print(f"{name:10}{cost.wall_seconds:8.2f}{cost.cpu_seconds:8.2f}{cost.peak_mib:6.0f}")
    ratio = summary.cpu_seconds / baseline.cpu_seconds
    print(f"The summary takes {ratio:.2f} times the group-by's CPU.")
    if ratio > MAX_RATIO or summary.peak_mib >= MAX_MIB:
        sys.exit(f"Missed: at most {MAX_RATIO} times the group-by's CPU, and under {MAX_MIB} MiB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
