import pytest

from bot.model.edits import RepositoryName
from bot.model.errors import InputError
from bot.sources.checkout import open_checkout, write_edit
from tests.sources.cases import POOL, attempt, refused
from tests.support.repositories import git, make_repository, write_files

FILES = {"prod/pool.yaml": POOL}


def test_a_checkout_is_opened_from_any_of_its_folders(tmp_path):
    make_repository(tmp_path, FILES, origin="git@github.com:Example-Org/Infra.git")
    checkout = open_checkout(tmp_path / "prod")
    assert checkout.root == tmp_path.resolve()
    assert checkout.repository == RepositoryName("github.com", "example-org", "infra")
    assert checkout.commit == git(tmp_path, "rev-parse", "HEAD").strip()


def test_a_clone_knows_the_default_branch_and_tells_branches_from_tags(tmp_path):
    remote = make_repository(tmp_path / "remote", FILES, branch="trunk")
    git(remote, "branch", "main")
    git(remote, "branch", "release/eu")
    git(remote, "tag", "v1")
    git(tmp_path, "clone", "--quiet", "--branch", "main", remote, "clone")
    checkout = open_checkout(tmp_path / "clone")
    assert (checkout.branch, checkout.default_branch) == ("main", "trunk")
    assert checkout.branches == {"trunk", "main", "release/eu"}


def test_a_detached_head_is_not_the_deployed_branch(tmp_path):
    git(make_repository(tmp_path, FILES), "switch", "--quiet", "--detach")
    refused(attempt(open_checkout(tmp_path)), "other-branch")


def test_a_checkout_with_no_origin_is_no_applications_repository(tmp_path):
    refused(attempt(open_checkout(make_repository(tmp_path, FILES, None))), "other-repository")


def test_a_file_that_git_does_not_track_is_not_a_source(tmp_path):
    write_files(make_repository(tmp_path, {}), FILES)
    refused(attempt(open_checkout(tmp_path)), "source-not-found")


def test_a_folder_without_git_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="not a git checkout"):
        open_checkout(tmp_path / "missing")


def test_a_file_that_changed_since_it_was_read_is_not_overwritten(tmp_path):
    edit = attempt(open_checkout(make_repository(tmp_path, FILES)))
    write_files(tmp_path, {"prod/pool.yaml": "newer"})
    with pytest.raises(InputError, match="changed"):
        write_edit(edit)
    assert (tmp_path / "prod/pool.yaml").read_text() == "newer"
