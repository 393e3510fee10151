"""What every edit does: keep to one document, find its place, and read its own result."""

from collections.abc import Callable, Sequence
from typing import Any

from renderers.yaml_splice import lines
from renderers.yaml_splice.data import same
from renderers.yaml_splice.nodes import load, parse, split
from renderers.yaml_splice.tree import KeyPath, YamlError, YamlNode, line_at

Splice = Callable[[str, KeyPath], str]

UNSAFE = "the value is written in a form that cannot be changed safely"


class SharedValueError(YamlError):
    def __init__(self, line: int) -> None:
        super().__init__("an anchor, alias or merge key shares the value with another place", line)


def in_document(text: str, path: KeyPath, splice: Splice) -> str:
    """Run a splice on the text of the path's document alone."""
    found = split(text)
    if not path or path[0] not in range(len(found)):
        raise YamlError("the document is missing", 1)
    index = int(path[0])
    document = found[index]
    try:
        own = splice(document.text, (0, *path[1:]))
    except YamlError as error:
        error.line += line_at(text, document.start) - 1
        raise
    if len(found) > 1 and not load(own):  # the documents after it keep their indexes
        own = "---" + lines.newline(text, 0) + own
    wanted = load(text)
    wanted[index : index + 1] = load(own)
    after = text[: document.start] + own + text[document.end :]
    if not reads_as(after, wanted):
        raise YamlError(UNSAFE, line_at(text, document.start))
    return after


def written_trail(text: str, path: KeyPath) -> list[YamlNode]:
    """Return the list of documents, then the node at each step that is written out."""
    trail = [parse(text)]
    for step in path:
        if not (child := trail[-1].child(step)):
            break
        trail.append(child)
    return trail


def own_trail(text: str, path: KeyPath) -> list[YamlNode]:
    """Return `written_trail`, unless an alias or a merge key is on the way."""
    trail = written_trail(text, path)
    node, missing = trail[-1], path[len(trail) - 1 :]
    if node.kind == "alias" or (missing and node.kind == "map" and missing[0] in node.data):
        raise SharedValueError(line_at(text, node.start))
    return trail


def reads_as(text: str, wanted: list[Any]) -> bool:
    try:
        return same(load(text), wanted)
    except YamlError:
        return False


def checked(before: str, after: str, trail: Sequence[YamlNode], wanted: list[Any]) -> str:
    """Return `after` if its documents are the wanted ones, or else raise the likely reason."""
    if reads_as(after, wanted):
        return after
    raise refusal(before, trail)


def refusal(text: str, trail: Sequence[YamlNode]) -> YamlError:
    involved = (*trail, *trail[-1].walk())
    anchored = [node for node in involved if "&" in text[node.start : node.body]]
    if anchored:
        return SharedValueError(line_at(text, anchored[-1].start))
    return YamlError(UNSAFE, line_at(text, trail[-1].start))
