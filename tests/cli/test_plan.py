import json

import pytest

from tests.support.command import nodeopt, refusal
from tests.support.repositories import git, make_repository, write_files
from tests.support.shop import BILL, DUMP, infra_files

SHOP = ("--cluster", DUMP, "--bill", BILL)
FRESH = ("--now", "2026-12-25T03:00:00Z")
POOLS = "clusters/shop/karpenter/pools.yaml"
TEXT = infra_files()[POOLS]
RENAMED = TEXT.replace("tier: general", "tier: storefront")


def plan(*arguments, **options):
    result = nodeopt("plan", *SHOP, *arguments, "--format", "json", **options)
    assert result.stderr == ""
    return result.returncode, json.loads(result.stdout)


@pytest.fixture
def repo(tmp_path):
    return make_repository(tmp_path / "infra", {POOLS: TEXT})


def test_a_working_tree_a_commit_and_a_manifest_give_one_answer(repo):
    write_files(repo, {POOLS: RENAMED})
    status, uncommitted = plan("--base", "HEAD", *FRESH, cwd=repo)
    assert (status, uncommitted["conclusion"]) == (1, "failure")

    git(repo, "switch", "--quiet", "--detach")
    git(repo, "commit", "--all", "--message", "Rename")
    assert plan("--repo", repo, "--base", "main", *FRESH) == (1, uncommitted)
    assert git(repo, "status", "--porcelain") == ""

    status, of_file = plan("--pools", repo / POOLS, *FRESH)
    assert (status, of_file["pools"][0]["effects"]) == (1, uncommitted["pools"][0]["effects"])


def test_a_file_that_git_does_not_know_yet_counts(repo):
    write_files(repo, {POOLS.replace("pools", "new"): TEXT.replace("general", "spare")})
    status, found = plan("--repo", repo, "--base", "main", *FRESH)
    assert (status, [(x["name"], x["action"]) for x in found["pools"]]) == (
        0,
        [("spare", "create")],
    )


def test_a_report_is_stale_by_the_clock(repo):
    write_files(repo, {POOLS: TEXT.replace('"400"', '"500"')})
    conclusions = [
        plan("--pools", repo / POOLS, *when)[1]["conclusion"]
        for when in (FRESH, ("--stale-after-hours", "1"))
    ]
    assert conclusions == ["success", "neutral"]


def test_no_change_is_said_in_a_line(repo):
    result = nodeopt("plan", *SHOP, *FRESH, "--repo", repo, "--base", "main")
    assert (result.returncode, result.stdout.startswith("No pool of")) == (0, True)


def test_bad_input_names_its_cure(repo):
    assert "--pools FILE" in refusal(nodeopt("plan", *SHOP))
    assert "Fetch it" in refusal(nodeopt("plan", *SHOP, "--repo", repo, "--base=--all"))
    git(repo, "switch", "--quiet", "--orphan", "shallow")
    git(repo, "commit", "--allow-empty", "--message", "Alone")
    assert "fetch-depth" in refusal(nodeopt("plan", *SHOP, "--repo", repo, "--base", "main"))
