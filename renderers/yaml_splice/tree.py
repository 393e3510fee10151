"""A node knows its value and its place in a text. Places count characters, not bytes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

# A document's index, then keys and list indexes.
KeyPath = tuple[str | int, ...]


class YamlError(Exception):
    """Why a text cannot be read or changed, as a clause that quotes none of the text."""

    def __init__(self, reason: str, line: int) -> None:
        super().__init__(reason)
        self.line = line


@dataclass(slots=True)  # shared, so never changed; a frozen one takes far longer to make
class YamlNode:
    kind: Literal["scalar", "list", "map", "alias"]
    data: Any = field(repr=False)
    start: int  # at its anchor or tag, if it has one
    body: int  # past those
    end: int
    quote: str = ""
    flow: bool = False
    keys: tuple["YamlNode", ...] = ()
    children: tuple["YamlNode", ...] = ()
    depth: int = 1

    @property
    def is_block(self) -> bool:
        return bool(self.children) and not self.flow

    def position(self, step: str | int) -> int | None:
        """Return which child a key or index names. A key that is only merged in names none."""
        if self.keys:
            return next((index for index, key in enumerate(self.keys) if key.data == step), None)
        return step if isinstance(step, int) and 0 <= step < len(self.children) else None

    def child(self, step: str | int) -> "YamlNode | None":
        index = self.position(step)
        return None if index is None else self.children[index]

    def walk(self) -> Iterator["YamlNode"]:
        """Yield this node and the values below it, in the order of the text."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            if node.children:
                pending += node.children[::-1]

    def moved(self, by: int) -> "YamlNode":
        """Return the node as it lies `by` characters further on."""
        if not by:
            return self
        keys, children = self.keys, self.children
        if children:
            keys = tuple([key.moved(by) for key in keys])
            children = tuple([child.moved(by) for child in children])
        place = self.start + by, self.body + by, self.end + by
        return YamlNode(
            self.kind, self.data, *place, self.quote, self.flow, keys, children, self.depth
        )


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
