"""Untrusted bytes to one YAML document of bounded size."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import Node
from ruamel.yaml.reader import ReaderError

from bot.model.encoding import NotTextError, decode_text
from bot.model.text import visible

_DEEPEST = 16
_LONGEST_KEY = 60
# In characters, once aliases are expanded. An empty value costs time too, so each has a weight.
_MOST_EXPANDED, _VALUE_WEIGHT = 2**21, 32
_QUOTE = "Put text that starts with {} in quotes."


class Unreadable(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


def load(content: bytes) -> tuple[object, Node | None]:
    """The values, and the tree that has their lines. Both are None if nothing is written."""
    text = decode(content).replace("\r\n", "\n").replace("\r", "\n")
    try:
        _check_events(_yaml().parse(text))
        yaml = _yaml()
        trees = list(yaml.compose_all(text))
        found = [(yaml.constructor.construct_document(tree), tree) for tree in trees]
    except MarkedYAMLError as error:
        raise _explained(error, text) from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Unreadable(line, "this line has a control character. Remove it.") from None
    except (YAMLError, ValueError, OverflowError, AssertionError, RecursionError):
        raise Unreadable(1, "this is not valid YAML. Check its % lines and \\ escapes.") from None
    written = [(data, tree) for data, tree in found if data is not None]
    if len(written) > 1:
        line = written[1][1].start_mark.line + 1
        raise Unreadable(line, "a second document starts here. Remove the --- above it.")
    return written[0] if written else (None, None)


def shown(key: object) -> str:
    text = visible(str(key)[: _LONGEST_KEY + 1])
    return text if len(text) <= _LONGEST_KEY else f"{text[:_LONGEST_KEY]}..."


def decode(content: bytes) -> str:
    try:
        return decode_text(content, "the file")
    except NotTextError as error:
        problem = f"this line is not {error.encoding}. Save the file as UTF-8 text."
        raise Unreadable(error.line, problem) from None


class _Constructor(SafeConstructor):
    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if node.tag.endswith((":timestamp", ":value")):  # no setting is a date, but a name may be
            return node.value
        try:
            return super().construct_object(node, deep)
        except (ValueError, IndexError):
            line = node.start_mark.line + 1
            raise Unreadable(line, "this is not a number. If it is text, quote it.") from None


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.composer.warn_double_anchors = False
    return yaml


@dataclass
class _Collection:
    anchor: str | None
    size_before: int
    is_mapping: bool
    children: int = 0
    key_lines: dict[str, int] = field(default_factory=dict)


def _check_events(stream: Iterable[events.Event]) -> None:
    """Before anything is built, since a few lines of aliases can stand for gigabytes."""
    inside: list[_Collection] = []
    anchors: dict[str | None, int] = {}
    size = 0
    for event in stream:
        if isinstance(event, events.CollectionEndEvent):
            ended = inside.pop()
            anchors[ended.anchor] = size - ended.size_before
        if not isinstance(event, events.NodeEvent):
            continue
        line = event.start_mark.line + 1
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise Unreadable(line, f"YAML tags are not read. {_QUOTE.format('!')}")
        if isinstance(event, events.AliasEvent) and event.anchor not in anchors:
            raise Unreadable(line, f"this alias has no anchor above it. {_QUOTE.format('*')}")
        if inside:
            _add_child(inside[-1], event, line)
        if isinstance(event, events.AliasEvent):
            size += anchors[event.anchor]
        elif isinstance(event, events.ScalarEvent):
            anchors[event.anchor] = _VALUE_WEIGHT + len(event.value.encode())
            size += anchors[event.anchor]
        else:
            anchors.pop(event.anchor, None)  # so that nothing contains itself
            is_mapping = isinstance(event, events.MappingStartEvent)
            inside.append(_Collection(event.anchor, size, is_mapping))
            size += _VALUE_WEIGHT
        _check_bounds(len(inside), size, line)


def _check_bounds(depth: int, size: int, line: int) -> None:
    if depth > _DEEPEST:
        raise Unreadable(line, f"this is nested over {_DEEPEST} deep, and no setting is.")
    if size > _MOST_EXPANDED:
        raise Unreadable(line, "there are too many values, counting aliases. Use fewer.")


def _add_child(parent: _Collection, event: events.NodeEvent, line: int) -> None:
    parent.children += 1
    if not parent.is_mapping or parent.children % 2 == 0:
        return
    if not isinstance(event, events.ScalarEvent):
        raise Unreadable(line, f"a key must be plain text. {_QUOTE.format('{, [ or *')}")
    if first := parent.key_lines.get(event.value):
        raise Unreadable(
            line,
            f'this is not valid YAML: found duplicate key "{shown(event.value)}". Merge it with '
            f"the one on line {first}.",
        )
    parent.key_lines[event.value] = line


def _explained(error: MarkedYAMLError, text: str) -> Unreadable:
    mark, problem = error.problem_mark, str(error.problem).partition(" with value")[0]
    character = text[mark.index : mark.index + 1]
    if character == "\t":
        return Unreadable(mark.line + 1, "this is not valid YAML: it has a tab. Use spaces.")
    cure = "Check the indentation, and that each key ends in a colon and a space."
    if "alias" in str(error.context):
        cure = _QUOTE.format("*")
    elif character in ("@", "`", "%"):
        cure = _QUOTE.format(character)
    elif error.context_mark and ("flow" in error.context or "quoted" in error.context):
        mark, cure = error.context_mark, "Check the quote or bracket that opens on this line."
    elif error.context_mark and "simple key" in error.context:
        mark = error.context_mark
    if "\xa0" in "".join(text.split("\n")[mark.line : mark.line + 1]):
        cure = "Replace this line's no-break space with a plain one."
    return Unreadable(mark.line + 1, f"this is not valid YAML: {visible(problem[:100])}. {cure}")
