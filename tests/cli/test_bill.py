import json

import pytest

from tests.support.bills import on_demand, write_bill
from tests.support.command import in_process, nodeopt, refusal
from tests.support.outside import public_data

OCTOBER = "real/cur-legacy-2018-10.snappy.parquet"
DECEMBER = "real/cur-legacy-2018-12.snappy.parquet"
REGIONS = {"": "us-east-1", "EUW2": "eu-west-2"}


def figures(instances):
    total = {}
    for row in instances:
        region = row.get("region") or REGIONS[row["region_prefix"]]
        for figure in ("hours", "unblended_cost", "amortized_cost"):
            key = (region, row["instance_type"], row["platform"], row["purchase"], figure)
            total[key] = total.get(key, 0) + float(row[figure])
    return total


@pytest.mark.parametrize("names", [[OCTOBER], [DECEMBER], [DECEMBER, OCTOBER]], ids=" ".join)
def test_real_months_give_the_independently_computed_figures(names):
    files = json.loads(public_data("bills/expected.json").read_text())["files"]
    paths = [public_data(f"bills/{name}") for name in names]

    shown = json.loads(in_process("bill", "show", *paths, "--format", "json").stdout)

    expected = figures(row for name in names for row in files[name]["instances"])
    storage = sum(files[name]["ebs_storage_cost"] for name in names)
    assert figures(shown["instances"]) == pytest.approx(expected, abs=1e-5)
    assert float(shown["ebs_storage_cost"]) == pytest.approx(storage, abs=1e-5)
    assert shown["currency"] == "USD"


@pytest.mark.parametrize(
    ("options", "start"), [([], "AWS bill for"), (["--format", "markdown"], "## AWS bill for")]
)
def test_the_result_goes_to_stdout_and_nothing_is_left_behind(tmp_path, options, start):
    bill = write_bill(tmp_path / "bill.csv", [on_demand()])
    result = nodeopt("bill", "show", "bill.csv", *options, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith(start)
    assert list(tmp_path.iterdir()) == [bill]


def test_a_truncated_file_gets_one_message(tmp_path):
    bill = write_bill(tmp_path / "bill.csv.gz", [on_demand()])
    bill.write_bytes(bill.read_bytes()[:-20])
    [message] = refusal(nodeopt("bill", "show", bill)).splitlines()
    assert message.startswith(f"nodeopt: {bill} is a truncated or damaged gzip file")
