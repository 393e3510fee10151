import json

import pytest

from tests.support.command import in_process, nodeopt, refusal
from tests.support.repositories import git, make_repository, write_files
from tests.support.shop import BILL, DUMP, infra_files

SHOP = ("--cluster", DUMP, "--bill", BILL)
FRESH = ("--now", "2026-12-25T03:00:00Z")
POOLS = "clusters/shop/karpenter/pools.yaml"
TEXT = infra_files()[POOLS]
RENAMED = TEXT.replace("tier: general", "tier: storefront")
RAISED = TEXT.replace('"400"', '"500"')


def run(*arguments):
    return in_process("plan", *arguments)


def plan(*arguments):
    result = run(*SHOP, *arguments, "--format", "json")
    return result.returncode, json.loads(result.stdout)


def changes(repo):
    found = json.loads(
        run("--cluster", DUMP, *FRESH, "--repo", repo, "--base", "main", "--format", "json").stdout
    )
    return [(pool["name"], pool["action"]) for pool in found["pools"]]


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "infra", {POOLS: TEXT})


def test_a_working_tree_a_commit_and_a_manifest_give_one_answer(repo):
    write_files(repo, {POOLS: RENAMED})
    result = nodeopt("plan", *SHOP, *FRESH, "--base", "HEAD", "--format", "json", cwd=repo)
    uncommitted = json.loads(result.stdout)
    assert (result.returncode, result.stderr, uncommitted["conclusion"]) == (1, "", "failure")

    git(repo, "switch", "--quiet", "--detach")
    git(repo, "commit", "--all", "--message", "Rename")
    assert plan("--repo", repo, "--base", "main", *FRESH) == (1, uncommitted)
    assert git(repo, "status", "--porcelain") == ""

    status, of_file = plan("--pools", repo / POOLS, *FRESH)
    assert (status, of_file["pools"][0]["effects"]) == (1, uncommitted["pools"][0]["effects"])


def test_a_file_that_git_does_not_know_yet_counts_even_in_utf_16(repo):
    new = repo / POOLS.replace("pools", "new")
    new.write_text(TEXT.replace("general", "spare"), encoding="utf-16")
    assert changes(repo) == [("spare", "create")]


def test_a_report_is_stale_by_the_clock(repo):
    write_files(repo, {POOLS: RAISED})
    conclusions = [
        plan("--pools", repo / POOLS, *when)[1]["conclusion"]
        for when in (FRESH, ("--stale-after-hours", "1"))
    ]
    assert conclusions == ["success", "neutral"]


def test_a_roll_that_could_not_be_judged_exits_1(repo):
    write_files(repo, {POOLS: TEXT.replace("tier: general", "tier: general\n        rolled: a")})
    status, found = plan("--pools", repo / POOLS, "--now", "2026-12-26T03:00:00Z")
    assert (status, found["conclusion"]) == (1, "action_required")


def test_no_change_is_said_in_a_line(repo):
    result = run("--cluster", DUMP, *FRESH, "--repo", repo, "--base", "main")
    assert (result.returncode, result.stdout.startswith("No pool of")) == (0, True)


def test_bad_input_names_its_cure(repo):
    assert "--pools FILE" in refusal(run(*SHOP))
    assert "Fetch it" in refusal(run("--cluster", DUMP, "--repo", repo, "--base", "--all"))
    git(repo, "switch", "--quiet", "--orphan", "shallow")
    git(repo, "commit", "--allow-empty", "--message", "Alone")
    assert "fetch-depth" in refusal(run("--cluster", DUMP, "--repo", repo, "--base", "main"))
