"""The lines that a change touches."""

import os
from collections.abc import Iterable

from bot.model.difference import Lines
from bot.model.edits import FileChange
from bot.sources.files import Files
from renderers.annotations import changed_runs


def changed_lines(base: Files, head: Files, paths: Iterable[str]) -> list[Lines]:
    """Each run of them, as numbered in the head. A file that is gone has none."""
    return [
        Lines(path, first, last)
        for path in sorted(head.paths.intersection(paths))
        for first, last, _ in changed_runs(
            FileChange(path, os.fsencode(base.read(path)), os.fsencode(head.read(path)))
        )
    ]
