import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from bot.model.edits import Checkout, Edit, FileChange, Refusal
from renderers.edit import as_json, as_markdown, as_text, diff
from tests.support.repositories import git, make_repository

CHECKOUT = Checkout(Path(), None, "main", "main", frozenset({"main"}))
REFUSAL = Refusal("shared-source", "Staging reads it too.")


def edit_of(before, after, path="pool.yaml"):
    change = FileChange(path, before.encode(), after.encode())
    return Edit(CHECKOUT, (change,), verified=True, message="Found it.")


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("pool.yaml", "a\nb\n", "a\nc\n"),
        ("pool.yaml", "a\r\nb\r\n", "a\r\nb\r\nc\r\n"),
        ("pool.yaml", "a\r\nb", "a\r\nb\r\nc"),
        ("pool.yaml", "a\nb", "c\nb"),
        ("pool.yaml", "\ufeffé\u2028x\x0c\nb\n", "\ufeffé\u2028x\x0c\nc\n"),
        ("my pools/a b.yaml", "a\n", "b\n"),
        ('größe/"a"\n\\.yaml', "a\n", "b\n"),
    ],
)
def test_git_applies_the_diff_byte_for_byte(tmp_path, path, before, after):
    make_repository(tmp_path, {path: before})
    git(tmp_path, "apply", stdin=diff(edit_of(before, after, path)).encode())
    assert (tmp_path / path).read_bytes() == after.encode()


def test_the_text_view_is_a_patch_too(tmp_path):
    make_repository(tmp_path, {"pool.yaml": "a\r\n\tb\r\n"})
    git(tmp_path, "apply", stdin=as_text(edit_of("a\r\n\tb\r\n", "a\r\n\tc\r\n")).encode())
    assert (tmp_path / "pool.yaml").read_bytes() == b"a\r\n\tc\r\n"


def test_a_file_cannot_steer_the_terminal():
    shown = as_text(edit_of("\x1b[2J\r\u202e\na\n", "\x1b[2J\r\u202e\nb\n"))
    assert not set(shown) & set("\x1b\r\u202e")


def test_a_file_cannot_close_the_markdown_fence():
    tokens = MarkdownIt().parse(as_markdown(edit_of("```\n@all\n", "```\n@you\n")))
    assert [token.type for token in tokens if "@" in token.content] == ["fence"]


def test_an_edit_with_no_files_shows_only_its_message():
    edit = Edit(CHECKOUT, (), verified=True, message="Nothing to do.")
    assert as_text(edit) == as_markdown(edit) == "Nothing to do.\n"


@pytest.mark.parametrize("view", [as_text, as_markdown])
def test_a_refusal_shows_its_code_and_its_reason(view):
    assert REFUSAL.code in view(REFUSAL)
    assert REFUSAL.message in view(REFUSAL)


def test_a_refusal_has_the_same_json_fields_as_an_edit():
    refused = json.loads(as_json(REFUSAL))
    assert refused.keys() == json.loads(as_json(edit_of("a\n", "b\n"))).keys()
    assert (refused["refused"], refused["files"], refused["verified"]) == (
        "shared-source",
        [],
        False,
    )
