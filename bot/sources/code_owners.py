"""A repository's CODEOWNERS, read as GitHub reads it ("About code owners", in its docs)."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from bot.sources.files import Files

_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # the first that exists
_LARGEST_BYTES = 3_000_000  # GitHub does not load a larger one
_WORD = re.compile(r"(?:\\.|\S)+")
_OWNER = re.compile(r"@[\w-]+(/[\w.-]+)?|[^@\s]+@[^@\s]+")
# Negation, ranges and an escaped `#` work in .gitignore, and make a line invalid here.
_INVALID = re.compile(r"^!|^\\#|(?<!\\)[\[\]]|\*\*\*")


class _Rule(NamedTuple):
    steps: tuple[str, ...]  # a glob for each part of a path, or `**` for any number of parts
    is_folder: bool
    owners: tuple[str, ...]

    def matches(self, parts: Sequence[str]) -> bool:
        reached = {0}  # the numbers of parts that the steps so far can take up
        for step in self.steps:
            if step == "**":
                reached = set(range(min(reached), len(parts) + 1))
            else:
                reached = {n + 1 for n in reached if n < len(parts) and fnmatchcase(parts[n], step)}
            if not reached:
                return False
        is_inside = min(reached) < len(parts)
        if self.is_folder:
            return is_inside
        # Unlike in .gitignore, `docs/*` does not reach into the folders of `docs`.
        return len(parts) in reached or (is_inside and self.steps[-1] != "*")


class CodeOwners:
    def __init__(self, text: str) -> None:
        self._rules = list(_rules_in(text))

    @classmethod
    def of(cls, files: Files) -> Self:
        path = next((path for path in _PLACES if path in files.paths), None)
        text = files.read(path) if path else ""
        return cls(text if len(text.encode(errors="replace")) < _LARGEST_BYTES else "")

    def owners_of(self, paths: Iterable[str]) -> tuple[str, ...]:
        """Return the owners of any of the files. The last line that matches a file decides."""
        owners: set[str] = set()
        for path in paths:
            parts = path.split("/")
            owners.update(
                next((rule.owners for rule in reversed(self._rules) if rule.matches(parts)), ())
            )
        return tuple(sorted(owners))


def _rules_in(text: str) -> Iterator[_Rule]:
    """Yield the valid lines. One with no owner leaves its files without any."""
    for line in text.split("\n"):
        words = _WORD.findall(re.split(r"(?:^|\s)#", line, maxsplit=1)[0])
        if not words or _INVALID.search(words[0]) or not all(map(_OWNER.fullmatch, words[1:])):
            continue
        pattern, *owners = words
        steps = [re.sub(r"\\(.)", r"[\1]", step) for step in pattern.strip("/").split("/")]
        is_folder = pattern.endswith("/") or (steps[-1] == "**" and len(steps) > 1)
        if "/" not in pattern.rstrip("/"):
            steps.insert(0, "**")
        yield _Rule(tuple(steps), is_folder, tuple(owner.lower() for owner in owners))
