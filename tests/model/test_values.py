from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.model.duration import parse_duration
from bot.model.edits import RepositoryName
from bot.model.labels import Requirement
from bot.model.quantity import to_millis, to_units
from bot.model.resources import Resources
from bot.model.text import code, money, names


@pytest.mark.parametrize(
    ("text", "millis"),
    [
        ("1", 1000),
        ("1.", 1000),
        (".5", 500),
        ("+250m", 250),
        ("100u", 1),
        ("1n", 1),
        (0.1, 100),
        (2, 2000),
    ],
)
def test_cpu_rounds_up_to_millicores(text, millis):
    assert to_millis(text) == millis


@pytest.mark.parametrize(
    ("text", "units"),
    [
        ("1Ki", 1024),
        ("1.5Gi", 3 * 2**29),
        ("1k", 1000),
        ("1e3", 1000),
        ("1E3", 1000),
        ("1E", 10**18),
        ("1500m", 2),
        ("9007199254740993", 2**53 + 1),
    ],
)
def test_memory_is_exact(text, units):
    assert to_units(text) == units


@pytest.mark.parametrize("text", ["", "1K", "1gi", "Mi", "1 Gi", "1e", "1e999", "٣", "1_000"])
def test_what_kubernetes_refuses_is_no_quantity(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        to_units(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1h30m", 5400), ("1h0m0s", 3600), ("1.5h", 5400), ("0", 0), ("-5m", -300), ("500ms", 0.5)],
)
def test_durations_are_read_as_go_reads_them(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize("text", ["", "1d", "10", "true", "h", "9999999999h", "1s" * 99])
def test_what_go_refuses_is_no_duration(text):
    with pytest.raises(ValueError, match="is not a duration"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("operator", "values", "allowed"),
    [
        ("In", ("4", "x"), {"4", "x"}),
        ("NotIn", ("4",), {"16", "x", None}),
        ("Exists", (), {"4", "16", "x"}),
        ("DoesNotExist", (), {None}),
        ("Gt", ("4",), {"16"}),
        ("Gte", ("4",), {"4", "16"}),
        ("Lt", ("16",), {"4"}),
        ("Lte", ("16",), {"4", "16"}),
        ("Gt", ("x",), set()),
    ],
)
def test_each_operator_allows_its_values(operator, values, allowed):
    requirement = Requirement("key", operator, values)
    assert {value for value in ("4", "16", "x", None) if requirement.allows(value)} == allowed


amounts = st.dictionaries(
    st.sampled_from(["cpu", "memory", "pods", "a/b", "c/d"]), st.integers(0, 9)
)


@given(amounts.map(Resources.of), amounts.map(Resources.of))
def test_subtracting_undoes_adding(one, other):
    assert one + other - other == one
    assert (one + other).shortage(other) is None


def test_a_zero_request_fits_an_overcommitted_node():
    assert Resources(cpu_millis=-5, memory_bytes=9, pods=1).shortage(Resources(0, 9, 1)) is None


@pytest.mark.parametrize(
    "url",
    [
        "https://github.com/Org/Infra",
        "https://user:secret@github.com/org/infra.git/",
        "git@github.com:org/infra.git",
        "ssh://git@github.com:22/org/infra",
    ],
)
def test_every_spelling_names_the_same_repository(url):
    assert RepositoryName.from_url(url) == RepositoryName("github.com", "org", "infra")


@given(st.text())
def test_any_text_stays_inside_one_code_span(text):
    from markdown_it import MarkdownIt

    [_, line, _] = MarkdownIt().parse(f"x {code(text + '`@team [a](b)`')} y")
    assert [token.type for token in line.children] == ["text", "code_inline", "text"]


def test_outside_text_loses_what_steers_a_terminal():
    assert code("a\x1b[2J\u202eb\n/lgtm") == "`a[2Jb /lgtm`"


def test_long_lists_are_cut_short():
    assert names("dcba", most=2) == "`a`, `b` and 2 more"


def test_money_keeps_its_currency_and_its_sign():
    assert money(Decimal("-1234.505"), "USD") == "-$1,234.51"
    assert money(Decimal("1234.5"), "NOK", places=0) == "1,235 NOK"
    assert money(None, "USD") == "unknown"


@pytest.mark.parametrize("parse", [to_units, parse_duration])
def test_an_error_quotes_only_the_start_of_a_long_value(parse):
    with pytest.raises(ValueError, match=r"^'9{100,200}… is not a"):
        parse("9" * 5000)
