"""Files, folders and summaries as sources."""

import bz2
import gzip
import json
from datetime import date
from decimal import Decimal

import pytest

from bot.billing.read import read_bill
from bot.model import wire
from bot.model.bill import BillMonth, BillSummary
from bot.model.errors import InputError
from tests.support.bills import (
    as_focus,
    athena_name,
    on_demand,
    reserved,
    savings_plan,
    spot,
    volume,
    write_bill,
)
from tests.support.outside import public_data

ROWS = [on_demand(), reserved(hour=1), savings_plan(hour=2), spot(day="2026-09-02"), volume()]
ODD_SUMMARY = wire.encode(
    BillSummary("USD", (BillMonth(date(2026, 9, 1), ebs_storage_cost=Decimal("NaN")),))
)


def read(*paths):
    return read_bill([str(path) for path in paths])


def refusal(*paths):
    with pytest.raises(InputError) as raised:
        read(*paths)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def hours(bill):
    return sum(row.hours for row in bill.usage())


@pytest.fixture
def september(tmp_path):
    return write_bill(tmp_path / "september.csv", ROWS)


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("b.csv.gz", str), ("b.parquet", str), ("b.csv", athena_name), ("b.csv", str.upper)],
)
def test_every_format_and_spelling_gives_the_same_bytes(tmp_path, september, name, spelling):
    other = write_bill(tmp_path / name, ROWS, spelling)
    assert wire.encode(read(other)) == wire.encode(read(september))


def test_a_byte_order_mark_crlf_and_a_blank_row_change_nothing(tmp_path, september):
    text = september.read_text()
    blank_row = "," * text.splitlines()[0].count(",") + "\n"
    saved = tmp_path / "saved.csv"
    saved.write_text(text + blank_row, encoding="utf-8-sig", newline="\r\n")
    assert read(saved) == read(september)


@pytest.mark.parametrize("name", ["b.csv.gz", "b.parquet"])
def test_a_file_is_known_by_its_content_not_its_name(tmp_path, name):
    assert hours(read(write_bill(tmp_path / name, ROWS).rename(tmp_path / "download"))) == 4


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("name", ["it's; --", "b[1]", "b*", "b?", "c1=x/b1"])
def test_a_path_is_neither_sql_nor_a_pattern(tmp_path, name, suffix):
    write_bill(tmp_path / f"b1{suffix}", [on_demand(quantity="100")])
    assert hours(read(write_bill(tmp_path / f"{name}{suffix}", ROWS))) == 4


def test_quotes_in_names_and_values_stay_text(tmp_path):
    row = on_demand(description='it\'s "big",\nreally') | {"resourceTags/user:a\"'); --": "'"}
    assert hours(read(write_bill(tmp_path / "b.csv", [row]))) == 1


def test_a_folder_is_read_through_its_months_and_chunks(tmp_path):
    write_bill(tmp_path / "month=9/b-1.csv.gz", [on_demand()])
    write_bill(tmp_path / "month=9/b-2.csv.gz", [on_demand(resource="i-0b")])
    write_bill(tmp_path / "month=10/b-1.parquet", [reserved(day="2026-10-01")])
    write_bill(tmp_path / "cost_and_usage_data_status/s.parquet", [{"status": "READY"}])
    (tmp_path / "month=9/b-3.csv.gz").write_bytes(gzip.compress(b""))
    (tmp_path / "month=9/b-RedshiftManifest.json").write_text("{}")
    (tmp_path / "._b-1.csv.gz").write_bytes(b"\0\5")
    months = [(month.month.month, month.usage[0].hours) for month in read(tmp_path).months]
    assert months == [(9, 2), (10, 1)]


def test_a_file_given_twice_or_copied_counts_once(tmp_path, september):
    copy = write_bill(tmp_path / "copy.parquet", ROWS[::-1])
    assert read(september, september, copy, tmp_path) == read(september)


@pytest.mark.parametrize("resource", ["i-0a", None])
def test_two_deliveries_of_a_month_are_refused_however_they_are_chunked(tmp_path, resource):
    rows = [on_demand(hour=hour, resource=resource) for hour in range(36)]
    write_bill(tmp_path / "monday/b-1.csv", rows[:24])
    write_bill(tmp_path / "tuesday/b-1.csv", rows[0::2])
    write_bill(tmp_path / "tuesday/b-2.csv", rows[1::2])
    assert "both hold the usage of 2026-09-01" in refusal(tmp_path)
    assert hours(read(tmp_path / "tuesday")) == 36


@pytest.mark.parametrize(
    "rows",
    [
        [on_demand(resource=None, team=team) for team in ("web", "data")],
        [reserved(quantity="0.5", reservation=arn) for arn in ("arn:1", "arn:2")],
    ],
    ids=["tags", "reservations"],
)
def test_chunks_whose_rows_barely_differ_both_count(tmp_path, rows):
    chunks = [write_bill(tmp_path / f"b-{n}.csv", [row]) for n, row in enumerate(rows)]
    assert read(*chunks) == read(write_bill(tmp_path / "whole.csv", rows))


def hours_of(account, **fields):
    return [
        on_demand(hour=hour, **fields) | {"lineItem/UsageAccountId": account} for hour in (0, 1)
    ]


OTHER_EXPORTS = {
    "without ids": [hours_of("1", resource=None, quantity="2")[0]],
    "daily": hours_of("1", end="2026-09-02T00:00:00Z", quantity="2")[:1],
    "without accounts": [on_demand()],
    "FOCUS": [row | {"SubAccountId": "1"} for row in as_focus(on_demand())],
}


@pytest.mark.parametrize("rows", OTHER_EXPORTS.values(), ids=OTHER_EXPORTS)
def test_two_exports_of_the_same_usage_are_refused_by_name(tmp_path, rows):
    one, other = write_bill(tmp_path / "a.csv", hours_of("1")), write_bill(tmp_path / "b.csv", rows)
    assert f"{one} and {other} are two exports" in refusal(tmp_path)


@pytest.mark.parametrize(("account", "day"), [("2", "2026-09-01"), ("1", "2026-09-02")])
def test_exports_of_other_accounts_or_days_add_up(tmp_path, account, day):
    write_bill(tmp_path / "a.csv", hours_of("1"))
    write_bill(tmp_path / "b.csv", hours_of(account, day=day, resource=None))
    assert hours(read(tmp_path)) == 4


def test_a_plain_file_may_have_the_name_of_a_gzip(tmp_path, september):
    assert hours(read(september.rename(tmp_path / "b.csv.gz"))) == 4


class TestSummaries:
    @pytest.fixture
    def stored(self, tmp_path, september):
        path = tmp_path / "bill.json.gz"
        path.write_bytes(wire.encode(read(september)))
        return path

    def test_one_is_read_back_gzipped_or_not(self, tmp_path, stored, september):
        plain = tmp_path / "bill.json"
        plain.write_bytes(gzip.decompress(stored.read_bytes()))
        assert read(stored) == read(plain) == read(stored, plain, september) == read(september)

    def test_one_joins_a_report_of_another_month(self, tmp_path, stored, september):
        august = write_bill(tmp_path / "august.csv", [spot(day="2026-08-31")])
        assert read(stored, august) == read(august, september)

    def test_one_that_disagrees_with_a_report_is_refused(self, tmp_path, stored):
        newer = write_bill(tmp_path / "newer.csv", [*ROWS, spot(day="2026-09-03")])
        assert f"{stored} and {newer} differ on September 2026" in refusal(stored, newer)

    def test_one_in_another_currency_is_refused(self, tmp_path, stored):
        china = write_bill(tmp_path / "china.csv", [spot(day="2026-08-31", currency="CNY")])
        assert f"'CNY' in {china} and 'USD' in {stored}" in refusal(stored, china)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("b.csv", lambda data: data[:-2], "stops in the middle of a line"),
        ("b.csv", lambda data: data[:-40] + b"\n", "is damaged at line 6"),
        ("b.csv", lambda data: data + b'"open\n', "is damaged at line 7"),
        ("b.csv", lambda data: data + data, '"lineItem/UsageStartDate" in lineItem/UsageStartDate'),
        ("b.csv", lambda data: data.splitlines(keepends=True)[0], "is empty"),
        ("b.csv", lambda data: b"", "is empty"),
        ("b.csv", lambda data: b'{"kind": "List"}', "is JSON, but not a bill summary"),
        ("b.csv", lambda data: ODD_SUMMARY, "'NaN' as `ebs_storage_cost`"),
        ("b.csv", lambda data: b'{"format": "nodeopt.bill", "ver', "not a valid nodeopt.bill"),
        ("b.csv.gz", lambda data: data[:-30], "truncated or damaged gzip"),
        ("b.csv.gz", lambda data: data[:-8] + bytes(4) + data[-4:], "truncated or damaged gzip"),
        ("b.parquet", lambda data: data[:-30], "truncated or damaged Parquet"),
        ("b.parquet", lambda data: data[:4] + bytes(400) + data[404:], "damaged Parquet"),
        (
            "b.csv",
            lambda data: data[:-1] + b"x" * 40_000_000 + b"\n",
            "longer than the limit of 2 MiB",
        ),
        ("b.csv", bz2.compress, "compressed, but not with gzip"),
        ("b.parquet", gzip.compress, "is a gzipped Parquet file"),
    ],
)
def test_a_damaged_or_wrong_file_is_refused_by_name(tmp_path, name, damage, cause):
    path = write_bill(tmp_path / name, ROWS)
    path.write_bytes(damage(path.read_bytes()))
    message = refusal(path)
    assert message.startswith(f"{path} ")
    assert cause in message


def test_a_source_with_no_bill_is_refused(tmp_path):
    assert "holds no .csv, .csv.gz, .zip or .parquet file" in refusal(tmp_path)
    assert "absent.csv is not a file or a folder" in refusal(tmp_path / "absent.csv")
    assert "not a local path" in refusal("gs://bucket/prefix")
    assert "No bill was named" in refusal()


@pytest.mark.parametrize(
    "name",
    [
        "real/cur-legacy-no-ec2-2023-11.csv.gz",
        "synthetic/cur-legacy-bucket",
        "synthetic/cur-legacy-savings-plan-nok.csv",
        "synthetic/cur-athena-names-marketplace.csv",
    ],
)
def test_public_csv_reports_give_the_independently_computed_totals(name):
    expected = json.loads(public_data("bills/expected.json").read_text())["files"][name]
    bill = read(public_data(f"bills/{name}"))
    cost = sum(row.amortized_cost for row in bill.usage())
    their_cost = sum(row["amortized_cost"] for row in expected["instances"])
    assert [float(hours(bill)), float(cost), float(bill.ebs_storage_cost())] == pytest.approx(
        [expected["instance_hours"], their_cost, expected["ebs_storage_cost"]], abs=1e-5
    )
    assert [bill.currency] == expected["currencies"]
    assert len({row.instance_id for row in bill.spend()}) == expected["distinct_instances"]
