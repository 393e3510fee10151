import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from bot.model.changes import Change
from bot.model.edits import Checkout, Edit, FileChange, Refusal
from renderers.annotations import annotations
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


@pytest.mark.parametrize("path", ["new/pool.yaml", "my pools/größe.yaml"])
@pytest.mark.parametrize("content", [b"a\n", b"a\r\nb", b"", b"caf\xe9\n", "a\n".encode("utf-16")])
def test_git_applies_a_diff_that_creates_a_file_and_one_that_deletes_it(tmp_path, path, content):
    make_repository(tmp_path, {"other.yaml": "a\n"})
    created = FileChange(path, None, content), FileChange("other.yaml", b"a\n", b"b\n")
    git(tmp_path, "apply", stdin=diff(Edit(CHECKOUT, created, True, "")).encode())
    assert (tmp_path / path).read_bytes() == content

    deleted = FileChange("other.yaml", b"b\n", b"c\n"), FileChange(path, content, None)
    git(tmp_path, "apply", stdin=diff(Edit(CHECKOUT, deleted, True, "")).encode())
    assert not (tmp_path / path).exists()
    assert (tmp_path / "other.yaml").read_text() == "c\n"


def test_a_new_file_has_one_note_and_a_deleted_file_none():
    files = FileChange("new.yaml", None, b"a\n\nb\n"), FileChange("old.yaml", b"a\n", None)
    [note] = annotations(
        Edit(CHECKOUT, files, True, ""), "nodepool", [Change("size", None, ("a",))]
    )
    assert (note.path, note.first_line, note.last_line) == ("new.yaml", 1, 3)
