import io
import os
import shutil
import tarfile
from pathlib import Path

import pytest
from aiohttp import web

from bot.github.checkouts import Limits, fetch_checkouts
from bot.github.errors import GitHubError
from tests.support.fake_github import Executable, Symlink


@pytest.fixture
def fetch(github, app, tmp_path):
    """The folder of a new repository's default branch."""

    async def fetch(files, /, **limits):
        github.create_repository("acme/new", files)
        repository = await app.repository("acme/new")
        (checkout,) = await fetch_checkouts(repository, [], tmp_path / "work", Limits(**limits))
        return checkout.root

    return fetch


def contents(root):
    return {str(p.relative_to(root)): p.read_text() for p in root.rglob("*") if p.is_file()}


def tarball(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, Symlink):
                member.type, member.linkname, content = tarfile.SYMTYPE, content.content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


async def test_the_default_branch_and_each_named_branch_arrive(github, infra, repository, tmp_path):
    commit = infra.push({"README.md": "Live"}, "env/prod")
    infra.push({"README.md": "Not asked for"}, "topic")
    revisions = ["HEAD", "v1.2", commit, "refs/heads/env/prod", "env/prod", "main"]

    main, prod = await fetch_checkouts(repository, revisions, tmp_path / "work")

    assert (main.branch, main.commit) == ("main", infra.branches["main"])
    assert (prod.branch, prod.commit, prod.default_branch) == ("env/prod", commit, "main")
    assert (prod.repository, prod.branches) == (repository.name, {"main", "env/prod", "topic"})
    assert [contents(each.root)["README.md"] for each in (main, prod)] == ["Hello\n", "Live"]
    assert github.count("git/get-blob") == 0


async def test_a_push_while_fetching_is_not_mixed_in(github, infra, repository, tmp_path):
    github.before("repos/download-tarball-archive", lambda: infra.push({"README.md": "Later"}))
    (checkout,) = await fetch_checkouts(repository, [], tmp_path / "work")
    assert contents(checkout.root)["README.md"] == "Hello\n"


async def test_attributes_neither_hide_nor_alter_a_file(github, fetch):
    files = {
        ".gitattributes": "hidden export-ignore\nstamp export-subst\ndos eol=crlf\n",
        "hidden/pool.yaml": "kind: NodePool\n",
        "stamp": "$Format:%H$\n",
        "dos": "a\nb\n",
        "café/empty file": "",
    }
    root = await fetch(files)
    assert contents(root) == files
    assert (root / "dos").read_bytes() == b"a\nb\n"
    assert github.count("git/get-blob") == 2


@pytest.mark.parametrize(
    "attributes",
    [
        "* text eol=crlf",
        "* text=auto eol=crlf",
        "*.yaml ident",
        "*.yaml working-tree-encoding=UTF-16",
        "*.yaml working-tree-encoding=UTF-16LE-BOM eol=crlf ident",
        "*.yaml working-tree-encoding=UTF-32BE",
        "*.yaml working-tree-encoding=CP1252 eol=crlf",
    ],
)
async def test_files_that_the_archive_converts_cost_no_request(github, fetch, attributes):
    files = {".gitattributes": f"{attributes}\n", "a/pool.yaml": "# café $Id$\nkind: NodePool\n"}
    root = await fetch(files, files_fetched_singly=0)
    assert {name: (root / name).read_bytes().decode() for name in files} == files
    assert github.count("git/get-blob") == 0


async def test_a_hidden_file_is_fetched_once_and_only_if_it_can_matter(github, app, tmp_path):
    files = {".gitattributes": "own export-ignore", "own/a.yaml": "a", "own/b.yaml": "b"}
    infra = github.create_repository("acme/hidden", files | {"own/c.png": "c", "own/d.md": "d"})
    repository = await app.repository("acme/hidden")
    await fetch_checkouts(repository, [], tmp_path)
    assert github.count("git/get-blob") == 2

    infra.push({"own/b.yaml": "new"})
    [checkout] = await fetch_checkouts(repository, [], tmp_path)
    assert github.count("git/get-blob") == 3
    expected = {"a.yaml": "a", "b.yaml": "new", "c.png": "", "d.md": ""}
    assert contents(checkout.root / "own") == expected


async def test_a_truncated_tree_hides_nothing(github, fetch):
    github.max_tree_entries = 3
    files = {f"{a}/{b}/pool.yaml": a + b for a in "ab" for b in "xyz"} | {"top": ""}
    assert contents(await fetch(files)) == files


async def test_a_folder_too_large_to_list_is_an_error(github, fetch):
    github.max_tree_entries = 1
    with pytest.raises(GitHubError, match="more files than GitHub lists"):
        await fetch({"a": "", "b": ""})


async def test_executables_stay_executable(fetch):
    root = await fetch({"run": Executable(""), "plain": ""})
    assert [os.access(root / name, os.X_OK) for name in ("run", "plain")] == [True, False]


async def test_only_symlinks_that_lead_inside_are_kept(fetch, tmp_path):
    (tmp_path / "outside").write_text("private")
    links = {
        "a/inside": "../file",
        "a/top": "..",
        "up": "../../outside",
        "absolute": str(tmp_path / "outside"),
        "indirect": "a/top/../../outside",
        "circle": "circle",
    }
    root = await fetch({"file": "text"} | {path: Symlink(to) for path, to in links.items()})
    assert sorted(path.name for path in root.iterdir()) == ["a", "file"]
    assert (root / "a/inside").read_text() == (root / "a/top/file").read_text() == "text"


async def test_members_that_the_tree_does_not_list_are_not_written(github, fetch, tmp_path):
    github.alter_tarball = lambda _: tarball(
        ("top/../../escaped", b"x"),
        ("top/a", Symlink(str(tmp_path))),
        ("top/a/escaped", b"x"),
        ("top/a/file", b"fake"),
    )
    assert contents(await fetch({"a/file": "real"})) == {"a/file": "real"}
    assert list(tmp_path.rglob("escaped")) == []


@pytest.mark.parametrize("path", ["../escaped", ".GIT/config"])
async def test_a_tree_with_an_unsafe_path_is_refused(github, fetch, path):
    entry = {"path": path, "mode": "100644", "type": "blob", "sha": "0" * 40}
    answer = web.json_response({"tree": [entry], "truncated": False})
    github.intercept("git/get-tree", lambda _: answer)
    with pytest.raises(GitHubError, match="unsafe path"):
        await fetch({"a": ""})


@pytest.mark.parametrize("limits", [{"files": 1}, {"total_bytes": 7}])
async def test_too_large_a_branch_is_refused_before_its_download(github, fetch, limits):
    with pytest.raises(GitHubError, match="acme/new is too large"):
        await fetch({"a": "four", "b": "four"}, **limits)
    assert github.count("repos/download-tarball-archive") == 0


@pytest.mark.parametrize("archive", [bytes(10_001), tarball(("top/bomb", bytes(10**6)))], ids=len)
async def test_an_archive_is_bounded_packed_and_unpacked(github, fetch, archive):
    github.alter_tarball = lambda _: archive
    with pytest.raises(GitHubError, match="larger than"):
        await fetch({"a": ""}, total_bytes=10_000)


async def test_hidden_files_cannot_spend_the_whole_quota(fetch):
    with pytest.raises(GitHubError, match="Narrow export-ignore"):
        await fetch({".gitattributes": "? export-ignore", "a": "", "b": ""}, files_fetched_singly=1)


async def test_a_damaged_archive_is_worth_another_try(github, fetch):
    github.alter_tarball = lambda archive: archive[:30]
    with pytest.raises(GitHubError, match="Could not unpack acme/new") as caught:
        await fetch({"a": ""})
    assert caught.value.transient


async def test_an_empty_repository_is_said_to_be_empty(fetch):
    with pytest.raises(GitHubError, match=r"acme/new.*is empty"):
        await fetch({})


async def test_a_commit_is_fetched_once_and_forgotten_when_unused(github, app, tmp_path):
    infra = github.create_repository("example-org/cached", {"a.txt": "one"})
    repository = await app.repository("example-org/cached")
    [first], [again] = [await fetch_checkouts(repository, [], tmp_path / "cache") for _ in range(2)]
    assert (again, github.count("repos/download-tarball-archive")) == (first, 1)

    os.utime(first.root, (0, 0))
    infra.push({"a.txt": "two"})
    [newer] = await fetch_checkouts(repository, [], tmp_path / "cache")
    assert ((newer.root / "a.txt").read_text(), first.root.exists()) == ("two", False)


async def test_a_folder_that_is_half_deleted_is_not_handed_out(github, app, tmp_path, monkeypatch):
    github.create_repository("example-org/cached", {"a.txt": "one", "b.txt": "two"})
    repository = await app.repository("example-org/cached")
    [old] = await fetch_checkouts(repository, [], tmp_path / "cache")
    os.utime(old.root, (0, 0))

    def only_begin(folder, **options):
        """As another review finds it, while the first is deleting."""
        for file in Path(folder).rglob("a.txt"):
            file.unlink()

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", only_begin)
        [new] = await fetch_checkouts(repository, [], tmp_path / "cache")
    assert contents(new.root) == {"a.txt": "one", "b.txt": "two"}
