from decimal import Decimal
from pathlib import Path

import pytest
from msgspec.structs import replace

from bot.github import branches
from bot.github.errors import GitHubError
from bot.github.markers import EditId
from bot.model.edits import Checkout, Edit, FileChange, Proposal, RepositoryName
from bot.model.predictions import Prediction
from bot.pull_requests import pulls
from tests.support.fake_github import Executable, Symlink

POOLS = "k8s/pools.yaml"
BRANCH = "nodeopt/shop/general"


def propose(infra, *paths, base="main", files=None, **fields):
    """A proposal to allow one more size, from the base branch as it is now."""
    if files is None:
        texts = {path: infra.read(path, base) for path in paths or [POOLS]}
        files = [
            FileChange(p, x, x.replace(b"[large", b"[large, xlarge")) for p, x in texts.items()
        ]
    name = RepositoryName.from_url(infra.html_url)
    edit = Edit(Checkout(Path(), name, base, "main", frozenset({base})), tuple(files), True, "")
    prediction = Prediction("general", "nodepool", (), Decimal(10), "USD")
    return replace(Proposal(edit, prediction, BRANCH, "", "", "Allow xlarge", "", ""), **fields)


async def push(repository, proposal, expected=None):
    base = await branches.read_base(repository, proposal)
    return await branches.push(repository, proposal, base, expected)


async def test_modes_and_odd_bytes_survive_in_every_file(infra, repository):
    odd = b"\xef\xbb\xbfsizes: [large]\r\n# caf\xe9"
    infra.push({"a/run.sh": Executable("sizes=[large]"), "b/odd.yaml": odd})

    await push(repository, propose(infra, "a/run.sh", "b/odd.yaml"))

    assert infra.open_pull_request(BRANCH).changed_files == ["a/run.sh", "b/odd.yaml"]
    assert infra.mode("a/run.sh", BRANCH) == "100755"
    assert infra.read("b/odd.yaml", BRANCH) == odd.replace(b"large", b"large, xlarge")


async def test_the_commit_is_on_the_branch_that_was_edited(infra, repository):
    infra.push({"README.md": "Live"}, "env/prod#1")
    await push(repository, propose(infra, base="env/prod#1"))
    assert infra.read("README.md", BRANCH) == b"Live"


async def test_where_forced_pushes_are_refused_the_branch_moves_forward(infra, repository):
    infra.allows_forced_pushes = False
    old_head = await push(repository, propose(infra))
    pull = infra.open_pull_request(BRANCH)
    infra.push({POOLS: "sizes: [large, medium]\n"})

    await push(repository, propose(infra), old_head)

    assert old_head in pull.commits
    assert pull.changed_lines == ["-sizes: [large, medium]", "+sizes: [large, xlarge, medium]"]


@pytest.mark.parametrize("now", ["sizes: [large]\nlimit: 20\n", Symlink("[large]")])
async def test_a_file_that_changed_or_is_a_symlink_cannot_be_edited(infra, repository, now):
    infra.push({"link": "[large]"})
    proposal = propose(infra, "link")
    infra.push({"link": now})
    assert (await branches.read_base(repository, proposal)).modes == {}


@pytest.mark.parametrize(
    "branch", ["main", "nodeopt", "nodeopt/", "nodeopt-x/a", "nodeopt/../main", "nodeopt/a?b"]
)
async def test_no_branch_but_ours_is_written(github, infra, repository, branch):
    with pytest.raises(GitHubError, match="under nodeopt/"):
        await push(repository, propose(infra, branch=branch))
    assert github.writes == []


@pytest.mark.parametrize(
    "path", [".github/workflows/ci.yml", "./.github/workflows/ci.yml", "../a", "/a", ".git/config"]
)
async def test_no_workflow_or_outside_path_is_written(github, infra, repository, path):
    with pytest.raises(GitHubError, match="Refusing to write"):
        await push(repository, propose(infra, files=[FileChange(path, b"a", b"b")]))
    assert github.writes == []


async def test_an_edit_of_another_repository_is_refused(github, repository):
    other = github.create_repository("acme/other", {POOLS: "sizes: [large]"})
    with pytest.raises(GitHubError, match="an edit of acme/other to acme/infra"):
        await push(repository, propose(other))


async def test_a_commit_creates_one_file_and_deletes_another(infra, repository):
    files = [FileChange("k8s/new/a.yaml", None, b"a"), FileChange(POOLS, infra.read(POOLS), None)]
    proposal = propose(infra, files=files)

    await push(repository, proposal)

    pull = infra.open_pull_request(BRANCH)
    assert infra.read("k8s/new/a.yaml", BRANCH) == b"a"
    assert infra.mode("k8s/new/a.yaml", BRANCH) == "100644"
    assert await pulls.merges_into(repository, pull.number, proposal.edit)
    also_gone = propose(infra, files=[FileChange("k8s/new/a.yaml", b"a", None)])
    assert not await pulls.merges_into(repository, pull.number, also_gone.edit)


@pytest.mark.parametrize(
    "now", [{"new/a": ""}, {"new/a/b": "x"}, {"new": "x"}, {"new": Symlink("k8s")}, {POOLS: "x"}]
)
async def test_a_taken_place_or_a_change_to_a_deleted_file_is_noticed(infra, repository, now):
    files = [FileChange("new/a", None, b"a"), FileChange(POOLS, infra.read(POOLS), None)]
    infra.push(now)
    base = await branches.read_base(repository, propose(infra, files=files))
    assert list(base.modes) == ["new/a" if POOLS in now else POOLS]


def id_of(before, after):
    checkout = Checkout(Path(), None, "main", "main", frozenset())
    return EditId.of(Edit(checkout, (FileChange("a", before, after),), True, ""))


def test_an_edit_has_the_id_that_open_pull_requests_hold():
    assert id_of(b"x\n", b"y\n") == EditId("981e03c0ec8beb07340e", "3d812f0d18d6be974fc2")


def test_an_absent_file_is_not_an_empty_one():
    assert id_of(b"x", None).lines != id_of(b"x", b"").lines
    assert id_of(None, b"x").lines != id_of(b"", b"x").lines
