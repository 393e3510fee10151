"""Taking a merged change out of files that may have moved on."""

import pytest

from bot.model.edits import Changeset, Checkout, FileChange, Version
from bot.server.reviews.reverts import undo_lines, undoing


def text(letters):
    return letters and "".join(f"{letter}\n" for letter in letters).encode()


@pytest.mark.parametrize(
    ("old", "new", "today", "undone"),
    [
        ("abcde", "abXde", "12abXde3", "12abcde3"),
        ("abcde", "aXcdeY", "1aXcdeY", "1abcde"),
        ("abcde", "abde", "Zbde", "Zbcde"),
        ("abcde", "abXde", "abYde", None),  # changed again
        ("abcde", "abXde", "aZXde", None),  # and so has its neighbour
        ("abcde", "abXde", "abcde", None),  # undone already
    ],
)
def test_lines_are_undone_unless_they_have_changed_again(old, new, today, undone):
    assert undo_lines(text(old), text(new), text(today)) == text(undone)


@pytest.mark.parametrize(
    ("old", "new", "today", "is_undone"),
    [
        (None, "a", "a", True),
        ("a", None, None, True),
        (None, "a", "ab", False),
        ("a", "b", None, False),
    ],
)
def test_a_whole_file_goes_or_returns_only_if_it_is_as_merged(tmp_path, old, new, today, is_undone):
    if today:
        (tmp_path / "pool.yaml").write_bytes(text(today))
    sides = ({"pool.yaml": side and Version(text(side))} for side in (old, new))
    files = undoing(Changeset(*sides), Checkout(tmp_path, None, "main", "main", frozenset()))
    assert files == ((FileChange("pool.yaml", text(today), text(old)),) if is_undone else None)
