import json

import pytest

from tests.sources.cases import POOL, SIZE, WIDENED, application, live_pool
from tests.support.command import in_process, refusal
from tests.support.repositories import git, make_repository

WIDEN = f"{SIZE}=4xlarge,2xlarge"
GROUP_NODE = {
    "apiVersion": "v1",
    "kind": "Node",
    "metadata": {"name": "a", "labels": {"eks.amazonaws.com/nodegroup": "system"}},
    "status": {"allocatable": {"cpu": "4"}},
}


@pytest.fixture
def repo(tmp_path):
    files = {"prod/pool.yaml": POOL, "eks.tf": 'system = {\n  instance_types = ["m5.large"]\n}\n'}
    return make_repository(tmp_path / "repo", files)


@pytest.fixture
def edit(tmp_path, repo):
    def edit(pool, setting, *args, **source):
        dump = tmp_path / "cluster.json"
        items = [live_pool(), application(**source), GROUP_NODE]
        dump.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        return in_process("edit", pool, "--cluster", dump, "--repo", repo, "--set", setting, *args)

    return edit


def test_the_diff_is_shown_and_nothing_is_written_unasked(edit, repo):
    result = edit("general", WIDEN)
    assert (result.returncode, result.stderr) == (0, "")
    assert "+          values: [4xlarge, 2xlarge]\n" in result.stdout
    assert git(repo, "status", "--porcelain") == ""


def test_write_changes_the_file(edit, repo):
    printed = json.loads(edit("general", WIDEN, "--write", "--format", "json").stdout)
    assert printed["files"] == ["prod/pool.yaml"]
    assert (printed["verified"], printed["refused"]) == (True, None)
    assert (repo / "prod/pool.yaml").read_text() == WIDENED


def test_a_refusal_is_printed_exits_1_and_writes_nothing(edit, repo):
    result = edit("general", WIDEN, "--write", "--format", "markdown", targetRevision="v1")
    assert result.returncode == 1
    assert result.stdout.startswith("**Refused:** `pinned-revision`")
    assert git(repo, "status", "--porcelain") == ""


def test_a_node_group_is_refused_with_the_nearest_terraform(edit):
    result = edit("system", "instance_types=m6i.large", "--format", "json")
    printed = json.loads(result.stdout)
    assert (result.returncode, printed["refused"]) == (1, "source-not-found")
    assert "`eks.tf:1`" in printed["message"]


def test_a_bad_value_is_bad_input(edit):
    assert "such as 1h30m" in refusal(edit("general", "consolidateAfter=soon"))


def test_an_unknown_pool_is_bad_input_that_lists_the_known_ones(edit):
    assert "`general` and `system`" in refusal(edit("batch", WIDEN))
