"""The lines that a change touches."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from bot.model.difference import Lines
from bot.sources.diff.objects import Name, by_name
from bot.sources.files import Files
from bot.sources.formats.units import Renderable
from bot.sources.refusals import Refused
from renderers.annotations import changed_runs

_MOST_TRIED = 12  # each run costs a render


def changed_lines(base: Files, head: Files, paths: Iterable[str]) -> list[Lines]:
    """Return each run of changed lines, as numbered in the head. A file that is gone has none."""
    return [
        Lines(path, first, last)
        for path in sorted(head.paths.intersection(paths))
        for first, last, _ in changed_runs(_plain(base, path), _plain(head, path))
    ]


def causes(runs: Sequence[Lines], base: Files, unit: Renderable) -> dict[Name, list[Lines]]:
    """Map each object to the runs without which the head's `unit` would render it otherwise."""
    if not 1 < len(runs) <= _MOST_TRIED:
        return {}
    now = by_name(unit.render({}))
    found: dict[Name, list[Lines]] = {}
    for path in dict.fromkeys(run.path for run in runs):
        own = [run for run in runs if run.path == path]
        for run, text in zip(own, _each_undone(base, unit.files, path), strict=True):
            try:
                without = by_name(unit.render({path: text}))
            except Refused:
                without = {}  # the other runs need this one
            for name in now.keys() | without.keys():
                if now.get(name) != without.get(name):
                    found.setdefault(name, []).append(run)
    return found


def _each_undone(base: Files, head: Files, path: str) -> Iterator[str]:
    old, new = (_plain(side, path).removesuffix("\n").split("\n") for side in (base, head))
    for tag, i, j, start, end in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield "\n".join((*new[:start], *old[i:j], *new[end:], ""))


def _plain(files: Files, path: str) -> str:
    """Read a file with LF line ends, since an editor or `core.autocrlf` may change them all."""
    return files.read(path).replace("\r\n", "\n")
