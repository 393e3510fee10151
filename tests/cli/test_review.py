import pytest

from bot.model import wire
from tests.support.command import in_process, nodeopt, refusal
from tests.support.shop import BILL, CANARY, DUMP, sharing_reviews, shop_with_only

SHOP = ("--cluster", DUMP, "--bill", BILL)


@pytest.fixture(scope="module")
def short():
    with sharing_reviews():
        return in_process("review", *SHOP).stdout


@pytest.fixture
def one_pool(tmp_path):
    (tmp_path / "report.json.gz").write_bytes(wire.encode(shop_with_only("render-arm")))
    return tmp_path / "report.json.gz"


def test_the_text_leads_with_the_money_and_fits_a_terminal(short):
    assert "would save $" in short.splitlines()[0]
    assert max(map(len, short.splitlines())) <= 100
    assert CANARY not in short


def test_without_a_bill_the_figures_rest_on_list_prices_and_say_so(one_pool):
    with one_pool.open("rb") as dump:
        text = nodeopt("review", "--cluster", "-", "--format", "markdown", stdin=dump).stdout
    assert "built-in list prices of 2026-07-20 for `us-east-1`, with no bill" in text
    assert "$" in text


def test_without_a_bill_or_list_prices_there_is_a_review_that_says_so(one_pool):
    options = ("--prices", "none", "--format", "markdown")
    text = in_process("review", "--cluster", one_pool, *options).stdout
    assert "There is no bill" in text
    assert "$" not in text


def test_the_age_of_the_report_is_measured_from_now(one_pool):
    options = ("--prices", "none", "--now", "2026-12-25T08:00:00Z")
    assert "5 hours old" in in_process("review", "--cluster", one_pool, *options).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--cluster", BILL), "bill.csv.gz"),
        (("--cluster", DUMP, "--bill", DUMP), "cluster.json.gz"),
        ((*SHOP, "--now", "noon"), "is not a time"),
        ((*SHOP, "--now", "0001-01-01T00:00+05:00"), "is not a time"),
        ((*SHOP, "--now", "9999-12-31"), "is not a time"),
        ((*SHOP, "--repo", "/"), "not a git checkout"),
    ],
)
def test_bad_input_gets_one_message(arguments, cause):
    [message] = refusal(in_process("review", *arguments)).splitlines()
    assert cause in message


def test_a_misspelt_setting_gets_its_line_and_a_suggestion(tmp_path):
    (tmp_path / "nodeopt.yml").write_text("# ours\nallow_large_nodes: true\n")
    message = refusal(in_process("review", *SHOP, "--config", tmp_path / "nodeopt.yml"))
    assert "nodeopt.yml:2" in message
    assert "Did you mean allow_larger_nodes?" in message


def test_the_short_view_leaves_the_rest_to_all(short):
    with sharing_reviews():
        full = in_process("review", *SHOP, "--all").stdout
    assert "Next: " in short.partition("\n\n")[0]
    assert max(map(len, full.splitlines())) <= 100
    for heading in ("Held nodes", "Every blocker", "Purchase balance", "Pool general"):
        assert (heading in short, heading in full) == (False, True)


def test_explain_says_what_holds_a_node():
    text = in_process("explain", "ip-10-0-21-51", *SHOP).stdout
    assert "It is held by `payments/fraud` and `payments/ledger`." in text
    assert "Karpenter says" in text
    assert "no node `nope`" in refusal(in_process("explain", "nope", *SHOP))
