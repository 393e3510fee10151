import json
import subprocess

import pytest

from tests.support.command import nodeopt, refusal
from tests.support.shop import BILL, CANARY, DUMP, kubernetes_answers

SHOP = ("--cluster", DUMP, "--bill", BILL)


def git(root, *words):
    return subprocess.check_output(["git", "-C", root, *words], text=True)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    result = nodeopt("demo", "--dir", root, "--format", "json")
    assert result.returncode == 0, result.stderr
    assert str(root) in result.stderr
    return root, json.loads(result.stdout)


def test_the_demo_leaves_a_branch_and_a_description_for_each_pull_request(demo):
    root, printed = demo
    opened = {each["pool"]: each for each in printed["pull_requests"] if not each["refused"]}
    branches = git(root, "branch", "--format=%(refname:short)").split()
    assert sorted(branches) == sorted(
        ["main", "rename-tier", *(each["branch"] for each in opened.values())]
    )
    for pool, each in opened.items():
        assert each["body"] in (root / "pull-requests" / f"{pool}.md").read_text()
    changed = git(root, "diff", "--name-only", f"main..{opened['general']['branch']}")
    assert changed == "clusters/shop/karpenter/pools.yaml\n"


def test_the_demo_shows_a_plan_that_fails(demo):
    check = (demo[0] / "pull-requests/plan.check.md").read_text()
    assert check.startswith("# Pods would have no place; 5 of 5 nodes will be replaced")


def test_review_shows_the_same_pull_requests_and_writes_nothing(demo):
    root, printed = demo
    assert (
        json.loads(nodeopt("review", *SHOP, "--repo", root, "--format", "json").stdout) == printed
    )
    assert git(root, "status", "--porcelain") == ""


def test_the_json_has_each_nodes_requests(demo):
    ours = {node["name"]: node["cpu_requested_millis"] for node in demo[1]["nodes"]}
    assert ours == {
        name: n["scheduler_cpu_millis"] for name, n in kubernetes_answers()["nodes"].items()
    }


def test_the_text_leads_with_the_money_and_fits_a_terminal():
    text = nodeopt("review", *SHOP, "--now", "2026-12-25T08:00:00Z").stdout
    assert "would save $" in text.splitlines()[0]
    assert "5 hours old" in text
    assert max(map(len, text.splitlines())) <= 100
    assert CANARY not in text


def test_without_a_bill_there_is_a_review_that_says_so():
    with DUMP.open("rb") as dump:
        text = nodeopt("review", "--cluster", "-", "--format", "markdown", stdin=dump).stdout
    assert "There is no bill" in text
    assert "$" not in text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--cluster", BILL), "bill.csv.gz"),
        (("--cluster", DUMP, "--bill", DUMP), "cluster.json.gz"),
        ((*SHOP, "--now", "noon"), "is not a time"),
        ((*SHOP, "--repo", "/"), "not a git checkout"),
    ],
)
def test_bad_input_gets_one_message(arguments, cause):
    [message] = refusal(nodeopt("review", *arguments)).splitlines()
    assert cause in message


def test_the_demo_never_writes_into_a_folder_in_use(tmp_path):
    (tmp_path / "mine").touch()
    assert "is not empty" in refusal(nodeopt("demo", "--dir", tmp_path))


def test_a_misspelt_setting_gets_its_line_and_a_suggestion(tmp_path):
    (tmp_path / "nodeopt.yml").write_text("# ours\nallow_large_nodes: true\n")
    message = refusal(nodeopt("review", *SHOP, "--config", tmp_path / "nodeopt.yml"))
    assert "nodeopt.yml:2" in message
    assert "Did you mean allow_larger_nodes?" in message


def test_the_short_view_leaves_the_rest_to_all():
    short, full = (nodeopt("review", *SHOP, *flag).stdout for flag in ([], ["--all"]))
    assert "Next: " in short.splitlines()[0]
    assert max(map(len, full.splitlines())) <= 100
    for heading in ("Held nodes", "Every blocker", "Purchase balance", "Pool general"):
        assert (heading in short, heading in full) == (False, True)


def test_explain_says_what_holds_a_node():
    text = nodeopt("explain", "ip-10-0-21-51", *SHOP).stdout
    assert "It is held by `payments/fraud` and `payments/ledger`." in text
    assert "Karpenter says" in text
    assert "no node `nope`" in refusal(nodeopt("explain", "nope", *SHOP))
