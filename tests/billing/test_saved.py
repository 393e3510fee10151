"""Bills that have been through Excel or Athena."""

import csv
import io

import pytest

from bot.billing.read import read_bill
from bot.model.errors import InputError
from tests.support.bills import (
    as_focus,
    on_demand,
    plan_fee,
    reservation_fee,
    reserved,
    savings_plan,
    spot,
    write_bill,
)

ROWS = [on_demand(description="Linux, Zürich"), spot(day="2026-09-13", hour=13)]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read_bill([str(write_bill(tmp_path_factory.mktemp("clean") / "b.csv", ROWS))])


@pytest.fixture
def saved(tmp_path):
    def save(separator=",", encoding="utf-8", edit=str):
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows([ROWS[0], *map(dict.values, ROWS)])
        path = tmp_path / "saved.csv"
        path.write_bytes(edit(text.getvalue()).encode(encoding))
        return read_bill([str(path)])

    return save


@pytest.mark.parametrize("separator", [";", "\t", "|", "\x01"])
def test_the_separator_changes_nothing(clean, saved, separator):
    assert saved(separator) == clean


@pytest.mark.parametrize(
    "encoding",
    ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"],
)
def test_the_encoding_changes_nothing(clean, saved, encoding):
    assert saved(encoding=encoding) == clean


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "[AWS] Costs, September\r\n\r\n" + text,
        lambda text: "sep=,\r\n" + text,
        lambda text: text.replace("\r\n", "\r\n,,\n  \n"),
        lambda text: text.replace(",Usage,", ", Usage ,").replace("AmazonEC2", " AmazonEC2 "),
    ],
    ids=["title", "separator hint", "blank rows", "padding"],
)
def test_what_surrounds_the_values_changes_nothing(clean, saved, edit):
    assert saved(edit=edit) == clean


@pytest.mark.parametrize(
    ("quantity", "cost"),
    [("1,234.5", "$0.096"), ("1.234,5", "0,096 €"), ("1 234,5", "9,6E-02"), ("1'234.5", ".096")],
)
def test_a_number_is_read_as_its_file_spells_numbers(read, quantity, cost):
    assert read(on_demand(quantity=quantity, cost=cost)) == read(on_demand(quantity="1234.5"))


def test_one_decimal_comma_tells_that_points_group_thousands(read):
    assert read(on_demand(quantity="1.234", cost="0,096")) == read(on_demand(quantity="1234"))


@pytest.mark.parametrize(
    ("period", "start"),
    [
        ("9/1/2026", "9/2/2026 1:00 PM"),
        ("01/09/26 00:00", "02/09/26 13:00"),
        ("01.09.2026", "02.09.2026 13:00:00"),
        ("1-Sep-26", "Sep 2, 2026 13:00"),
        ("46266", "46267.5416666667"),
        ("2026-09-01", "2026-09-02 13:00:00.000 UTC"),
    ],
)
def test_a_time_is_read_as_its_file_spells_times(read, period, start):
    row = on_demand(day="2026-09-02", hour=13)
    respelt = row | on_demand(period=period, start=start, end="2026-09-02 14:00:00")
    assert read(respelt) == read(row)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([on_demand(cost="1,234")], '"1,234" in lineItem/UnblendedCost, and nothing tells'),
        ([on_demand(start="01/09/26")], "whether it is written day first or month first"),
        ([on_demand(), spot(cost="0,035")], '"0.096" in .* decimal point, and "0,035" in'),
        ([on_demand(start="13/9/2026"), spot(start="9/13/2026")], "day first, and .* month first"),
        ([on_demand(cost="18.432"), spot(cost="N/A")], '"N/A" in lineItem/UnblendedCost'),
        ([on_demand(cost="18.432"), spot(start="N/A")], '"N/A" in lineItem/UsageStartDate'),
        ([on_demand(cost="0,096"), spot(cost="####")], '"####" in lineItem/UnblendedCost'),
    ],
)
def test_a_spelling_that_could_be_misread_is_refused(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(*rows)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_whole_last_row_needs_no_line_break(clean, saved, encoding):
    assert saved(encoding=encoding, edit=str.rstrip) == clean


@pytest.mark.parametrize(
    "cut",
    [
        lambda text: text.rpartition(",")[0],
        lambda text: text.rpartition(",")[0] + ',"us-ea',
        lambda text: text.splitlines()[0][:-3],
    ],
    ids=["before the last column", "inside quotes", "in the header"],
)
def test_a_last_row_that_is_cut_short_is_refused(saved, cut):
    with pytest.raises(InputError, match="stops in the middle of a line"):
        saved(edit=cut)


@pytest.mark.parametrize("name", ["b.csv", "b.parquet"])
@pytest.mark.parametrize("retype", [str.upper, str.lower, " {}\t\xa0".format, " ".join])
def test_a_line_item_type_is_read_in_any_case_and_spacing(read, retype, name):
    rows = [on_demand(), reserved(hour=1), savings_plan(hour=2), reservation_fee(), plan_fee()]
    column = "lineItem/LineItemType"
    assert read(*(row | {column: retype(row[column])} for row in rows), name=name) == read(*rows)


@pytest.mark.parametrize("name", ["b.csv", "b.parquet"])
@pytest.mark.parametrize(
    "column",
    [
        "lineItem/LineItemType",
        "ProviderName",
        "ChargeCategory",
        "CommitmentDiscountType",
        "CommitmentDiscountStatus",
        "x_ServiceCode",
        "x_UsageType",
    ],
)
def test_a_label_in_full_width_letters_is_refused_by_name(read, column, name):
    [row] = [savings_plan()] if "/" in column else as_focus(savings_plan())
    wide = "".join(chr(ord(each) + 0xFEE0) if each.isalpha() else each for each in row[column])
    with pytest.raises(InputError, match=f'"{wide}" in {column}, which is not in plain letters'):
        read(row | {column: wide}, name=name)
