import pytest

from bot.model.edits import Edit, FileChange, RepositoryName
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


def write(root, *changes):
    write_edit(Edit(open_checkout(root), changes, True, ""))


def test_an_edit_creates_a_file_with_its_folders_and_deletes_another(tmp_path):
    make_repository(tmp_path, FILES)
    gone = FileChange("prod/pool.yaml", POOL.encode(), None)
    write(tmp_path, FileChange("a/b/new.yaml", None, b"new"), gone)
    assert (tmp_path / "a/b/new.yaml").read_text() == "new"
    assert not (tmp_path / gone.path).exists()


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("prod/pool.yaml", "changed"),
        ("prod/pool.yaml/new.yaml", "Not a directory"),
        ("linked/new.yaml", "symbolic link"),
        ("dangling.yaml", "symbolic link"),
        ("../outside/new.yaml", "own files"),
        (".git/new", "own files"),
    ],
)
def test_nothing_is_written_if_a_new_files_place_is_taken_or_elsewhere(tmp_path, path, reason):
    root, outside = tmp_path / "repository", tmp_path / "outside"
    for folder in (root, outside):
        folder.mkdir()
    make_repository(root, FILES)
    (root / "linked").symlink_to(outside)
    (root / "dangling.yaml").symlink_to(outside / "new.yaml")
    with pytest.raises(InputError, match=reason):
        write(root, FileChange("first.yaml", None, b""), FileChange(path, None, b"new"))
    assert not (root / "first.yaml").exists()
    assert not list(outside.iterdir())
