"""Signs that a program writes a manifest, or that people are told to leave it alone."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from bot.model.text import code
from bot.sources.files import Files, folders_above
from bot.sources.refusals import Code, Place, Refused

_COMMENT = re.compile(r"(?:^|\s)(#.*)")
_ANYWHERE = re.compile(
    r"\b(do not|don't|never) (\w+ )?(edit|modify|change)\b|@generated|^# Source: \S+/templates/",
    re.IGNORECASE,
)
_IN_HEADER = re.compile(r"generated|\brendered (by|from)\b|will be overwritten", re.IGNORECASE)
_LONGEST_QUOTE = 120


def check_handwritten(files: Files, place: Place) -> None:
    if sign := next(_signs(files, place.path), None):
        cause = f"The file seems generated, or closed to edits: {sign}. Change what writes it."
        raise Refused(Code.GENERATED, cause, place)


def _signs(files: Files, path: str) -> Iterator[str]:
    yield from _comments(files.read(path))
    if path.endswith(".k8s.yaml"):
        yield "cdk8s gives its output such names"
    for folder in folders_above(path):
        if metadata := files.first_in(folder, "hydrator.metadata"):
            yield f"{code(metadata)} shows that Argo CD's source hydrator writes it"
        attributes = files.first_in(folder, ".gitattributes")
        inside = path.removeprefix(folder).removeprefix("/")
        if attributes and _marks_generated(files.read(attributes), inside):
            yield f"{code(attributes)} marks it as generated"


def _comments(text: str) -> Iterator[str]:
    in_header = True
    for number, line in enumerate(text.split("\n"), start=1):
        in_header = line.startswith("---") or (in_header and line.strip()[:1] in ("", "#"))
        if found := _COMMENT.search(line):
            comment = found[1].strip()
            if _ANYWHERE.search(comment) or (in_header and _IN_HEADER.search(comment)):
                yield f"line {number} says {code(comment[:_LONGEST_QUOTE])}"


def _marks_generated(attributes: str, path: str) -> bool:
    generated = False
    for pattern, *settings in filter(None, map(str.split, attributes.splitlines())):
        subject = path if "/" in pattern else posixpath.basename(path)
        if fnmatchcase(subject, pattern.lstrip("/").replace("**/", "*")):
            for setting in settings:
                if "linguist-generated" in setting:
                    generated = setting in ("linguist-generated", "linguist-generated=true")
    return generated
