"""Write a new value so that it looks like one that is already there."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from renderers.yaml_splice import lines
from renderers.yaml_splice.entries import dash
from renderers.yaml_splice.nodes import Node
from renderers.yaml_splice.scalars import needs_quotes, quoted

Scalar: TypeAlias = str | int | float | None
Data: TypeAlias = Scalar | Sequence["Data"] | Mapping[str, "Data"]


class Writer:
    """`like` is the node to imitate. `margin` is the indentation of the line being written."""

    def __init__(self, text: str, document: Node, at: int) -> None:
        self._text = text
        self._nodes = list(document.walk())
        self._newline = lines.newline(text, at)
        strings = [
            node for node in document.keys or document.children if isinstance(node.data, str)
        ]
        self._json = document.flow and all(node.quote == '"' for node in strings)

    def gap(self) -> str:
        """What follows a comma on one line."""
        gaps = (
            self._text[node.children[0].end : (node.keys or node.children)[1].start]
            for node in self._nodes
            if node.flow and len(node.children) > 1
        )
        return next((gap[1:] for gap in gaps if gap in (",", ", ")), " ")

    def value(self, data: Data, like: Node | None, margin: str, flow: bool) -> str:
        if isinstance(data, Scalar):
            return self._scalar(data, like)
        like = self._model(data, like)
        if self._is_flow(data, like, flow):
            return self._flow(data, like, margin)
        if isinstance(data, Mapping):
            return f"{self._newline}{margin}".join(self._entries(data, like, margin, flow=False))
        lead = dash(self._text, like) if like else "- "
        inner, last = margin + " " * len(lead), like.children[-1] if like else None
        items = (lead + self.value(item, last, inner, flow=False) for item in data)
        return f"{self._newline}{margin}".join(items)

    def entry(self, key: str, data: Data, siblings: Node | None, margin: str, flow: bool) -> str:
        name = self._scalar(key, siblings.keys[-1] if siblings and siblings.keys else None)
        return f"{name}:{self.after_colon(key, data, siblings, margin, flow)}"

    def after_colon(
        self, key: str, data: Data, siblings: Node | None, margin: str, flow: bool
    ) -> str:
        like = self._model(data, _sibling(key, data, siblings))
        if isinstance(data, str) and "\n" in data and not flow:
            margin += " " * self._step("map", None)
            return " |-" + "".join(self._newline + margin + line for line in data.split("\n"))
        if isinstance(data, Scalar) or self._is_flow(data, like, flow):
            space = self.gap() if self._json and "\n" not in self._text.strip() else " "
            return space + self.value(data, like, margin, flow)
        margin += " " * self._step(_kind(data), like)
        return self._newline + margin + self.value(data, like, margin, flow)

    def _scalar(self, value: Scalar, like: Node | None) -> str:
        if not isinstance(value, str):
            return json.dumps(value)
        quote = '"' if self._json else like.quote if like else ""
        if not quote and needs_quotes(value):
            quote = next((node.quote for node in self._nodes if node.quote), '"')
        return quoted(value, quote)

    def _flow(
        self, data: Sequence[Data] | Mapping[str, Data], like: Node | None, margin: str
    ) -> str:
        padding, closing, gap, inner = "", "", self.gap(), margin
        if like and like.flow:
            first = (like.keys or like.children)[0].start
            before = self._text[like.body + 1 : first]
            if "\n" in before:
                outer = lines.indent(self._text, like.body)
                inner = margin + lines.indent(self._text, first).removeprefix(outer)
                padding = gap = self._newline + inner
                closing = self._newline + margin
            else:
                padding = closing = before
        if isinstance(data, Mapping):
            brackets, parts = "{}", self._entries(data, like, inner, flow=True)
        else:
            last = like.children[-1] if like else None
            brackets, parts = "[]", (self.value(item, last, inner, flow=True) for item in data)
        return brackets[0] + padding + f",{gap}".join(parts) + closing + brackets[1]

    def _entries(
        self, data: Mapping[str, Data], like: Node | None, margin: str, flow: bool
    ) -> Iterator[str]:
        """In the order of the model's keys, when it has them all."""
        order = [key.data for key in like.keys] if like else []
        for key in sorted(data, key=order.index) if data.keys() <= set(order) else data:
            yield self.entry(key, data[key], like, margin, flow)

    def _model(self, data: Data, like: Node | None) -> Node | None:
        """`like` if it can be imitated, or else the document's last collection of that kind."""
        if isinstance(data, Scalar):
            return like
        models = (like, *reversed(self._nodes))
        return next((m for m in models if m and m.kind == _kind(data) and m.children), None)

    def _is_flow(self, data: Data, like: Node | None, inside_flow: bool) -> bool:
        return inside_flow or not data or bool(like and like.flow)

    def _step(self, kind: str, like: Node | None) -> int:
        """How far a block is indented from its key."""
        steps = [
            (
                child is like,
                lines.column(self._text, child.body) - lines.column(self._text, key.start),
            )
            for node in self._nodes
            for key, child in zip(node.keys, node.children, strict=False)
            if child.kind == kind and not child.flow
        ]
        return max(steps, key=lambda step: step[0])[1] if steps else 2


def _kind(data: Data) -> str:
    return "scalar" if isinstance(data, Scalar) else "map" if isinstance(data, Mapping) else "list"


def _sibling(key: str, data: Data, siblings: Node | None) -> Node | None:
    """The value under the same key, or else the last one of the same kind."""
    if not siblings:
        return None
    nodes = (siblings.child(key), *reversed(siblings.children))
    return next((node for node in nodes if node and node.kind == _kind(data)), None)
