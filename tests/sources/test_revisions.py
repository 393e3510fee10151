from bot.model.edits import RepositoryName
from bot.sources.checkout import open_checkout
from bot.sources.diff.revisions import as_seen_from, export_base
from tests.support.repositories import git, make_repository

UPSTREAM = "https://github.com/upstream/infra"


def test_a_base_belongs_to_its_own_remote(tmp_path):
    root = make_repository(tmp_path / "fork", {"a.yaml": ""})
    git(root, "remote", "add", "upstream", UPSTREAM)
    git(root, "update-ref", "refs/remotes/upstream/live", "HEAD")
    fork = open_checkout(root)
    assert as_seen_from(fork, "main") == fork

    base = export_base(as_seen_from(fork, "upstream/live"), "upstream/live", (), tmp_path / "base")
    assert (base.repository, base.branch) == (RepositoryName.from_url(UPSTREAM), "live")
    assert "live" in base.branches


def test_a_picture_is_exported_empty_where_a_kustomization_may_name_it(tmp_path):
    files = {"app/kustomization.yaml": "{}", "app/logo.svg": "<svg/>", "main.go": "package main"}
    checkout = open_checkout(make_repository(tmp_path / "infra", files))
    root = export_base(checkout, "main", (), tmp_path / "base").root
    exported = {path.name: path.read_text() for path in root.rglob("*.*")}
    assert exported == {"kustomization.yaml": "{}", "logo.svg": ""}
