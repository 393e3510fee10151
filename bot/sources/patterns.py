"""Globs, and text with placeholders whose values we do not know."""

import glob
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice

from bot.sources.refusals import Code, Refused

# A value that is known only when a source is deployed, as each tool leaves it in a text.
UNKNOWN = "__unknown_"  # starts one that a Go template could not evaluate
UNKNOWN_MARK = re.compile(r"unknown-[0-9a-f]{16}")  # Terraform's
PLACEHOLDER = re.compile(rf"\{{\{{[^{{}}]*\}}\}}|\$\{{[^{{}}]*\}}|{UNKNOWN_MARK.pattern}")
COMMENT = re.compile(r"(?:^|\s)#.*", re.MULTILINE)
PATH_WORD = re.compile(r"""[^\s"',\[\]{}=]+""")  # in YAML that is not parsed

_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")
_MOST_ALTERNATIVES = 256


def may_equal(template: str, text: str) -> bool:
    """Tell whether some values of the placeholders give this text."""
    if not PLACEHOLDER.search(template):
        return template == text
    return fnmatchcase(text, "*".join(map(glob.escape, PLACEHOLDER.split(template))))


def words(text: str) -> set[str]:
    return set(re.findall("[a-z0-9]+", text.lower()))


def path_matches(pattern: str, path: str) -> bool:
    """Match a path against a glob in which `*` stops at a slash, and `**` does not."""
    if "**" in pattern:
        return any(fnmatchcase(path, glob) for glob in (pattern, pattern.replace("**/", "")))
    return pattern.count("/") == path.count("/") and fnmatchcase(path, pattern)


def glob_matches(pattern: str, path: str) -> bool:
    """Match as Argo CD's `include` and `exclude` do: `{a,b}` is either, and `*` crosses slashes."""
    if pattern.count("{") < _MOST_ALTERNATIVES:
        patterns = list(islice(_expand(pattern), _MOST_ALTERNATIVES + 1))
        if len(patterns) <= _MOST_ALTERNATIVES:
            return any(fnmatchcase(path, one) for one in patterns)
    raise Refused(Code.UNREADABLE, "An Application's include or exclude has too many alternatives.")


def _expand(pattern: str) -> Iterator[str]:
    if group := _ALTERNATIVES.search(pattern):
        for choice in group[1].split(","):
            yield from _expand(pattern[: group.start()] + choice + pattern[group.end() :])
    else:
        yield pattern
