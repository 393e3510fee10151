"""CODEOWNERS, by GitHub's rules."""

import pytest

from bot.model.edits import Checkout
from bot.sources.code_owners import CodeOwners
from bot.sources.files import Files
from tests.support.repositories import write_files


@pytest.mark.parametrize(
    ("pattern", "owned", "not_owned"),
    [
        ("*.yaml", "a/b/c.yaml", "a/c.yml"),
        ("/apps/", "apps/a/b", "x/apps/a"),
        ("apps/", "x/apps/a", "x/apps"),
        ("apps", "x/apps", "x/Apps"),
        ("apps/web", "apps/web/values.yaml", "x/apps/web/values.yaml"),
        ("apps/*", "apps/a", "apps/a/b"),
        ("apps/*/", "apps/a/b/c", "apps/a"),
        ("**/logs", "a/b/logs/c", "a/catalogs/c"),
        ("apps/**", "apps/a/b", "apps"),
        ("a/**/b.yaml", "a/b.yaml", "x/a/b.yaml"),
        ("/v?.yaml", "v1.yaml", "v10.yaml"),
        (r"/my\ app/", "my app/a", "my/a"),
        (r"/a\*", "a*", "ab"),
    ],
)
def test_patterns(pattern, owned, not_owned):
    owners = CodeOwners(f"{pattern} @a")
    assert (owners.owners_of([owned]), owners.owners_of([not_owned])) == (("@a",), ())


@pytest.mark.parametrize(
    ("line", "owners"),
    [
        ("/a/ @Org/Team x@example.org # not @this\r", ("@org/team", "x@example.org")),
        ("/a/", ()),
        ("# /a/ @b", ("@all",)),
        ("!/a/ @b", ("@all",)),
        ("/[ab]/ @b", ("@all",)),
        ("/a/ nobody", ("@all",)),
    ],
)
def test_the_last_valid_line_decides(line, owners):
    assert CodeOwners(f"* @all\n{line}\n").owners_of(["a/b/c"]) == owners


@pytest.mark.parametrize(
    ("files", "owners"),
    [
        ({".github/CODEOWNERS": "/x @a", "CODEOWNERS": "* @b"}, ()),
        ({"CODEOWNERS": "* @b", "docs/CODEOWNERS": "* @c"}, ("@b",)),
        ({"docs/CODEOWNERS": "* @c"}, ("@c",)),
        ({"CODEOWNERS": "* @b\n" + "#" * 3_000_000}, ()),
    ],
    ids=["github-first", "then-root", "then-docs", "too-large"],
)
def test_only_the_first_file_is_read(tmp_path, files, owners):
    checkout = Checkout(write_files(tmp_path, files), None, "main", "main", frozenset())
    assert CodeOwners.of(Files(checkout)).owners_of(["a"]) == owners
