"""Write a new value so that it looks like one that is already there."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from renderers.yaml_splice import lines
from renderers.yaml_splice.data import Data, Scalar
from renderers.yaml_splice.entries import dash
from renderers.yaml_splice.scalars import needs_quotes, quoted
from renderers.yaml_splice.tree import YamlNode


class Writer:
    """`like` is the node to imitate. `margin` is the indentation of the line being written."""

    def __init__(self, text: str, document: YamlNode, at: int) -> None:
        self._text = text
        self._document = document
        self._newline = lines.newline(text, at)
        strings = [
            node for node in document.keys or document.children if isinstance(node.data, str)
        ]
        # An empty `{}` is JSON too, unless a comment or a `---` shows that it is not.
        could_be_json = bool(document.children) or text.strip() in ("{}", "[]")
        self._json = document.flow and could_be_json and all(node.quote == '"' for node in strings)

    def gap(self) -> str:
        """What follows a comma on one line."""
        gaps = (
            self._text[node.children[0].end : (node.keys or node.children)[1].start]
            for node in self._collections
            if node.flow and len(node.children) > 1
        )
        return next((gap[1:] for gap in gaps if gap in (",", ", ")), " ")

    def value(self, data: Data, like: YamlNode | None, margin: str, flow: bool) -> str:
        if isinstance(data, Scalar):
            return self._scalar(data, like)
        like = self._model(data, like, flow)
        if self._is_flow(data, like, flow):
            return self._flow(data, like, margin)
        if isinstance(data, Mapping):
            return f"{self._newline}{margin}".join(self._entries(data, like, margin, flow=False))
        lead = dash(self._text, like) if like else "- "
        inner, last = margin + " " * len(lead), like.children[-1] if like else None
        items = (lead + self.value(item, last, inner, flow=False) for item in data)
        return f"{self._newline}{margin}".join(items)

    def entry(
        self, key: str, data: Data, siblings: YamlNode | None, margin: str, flow: bool
    ) -> str:
        name = self._scalar(key, siblings.keys[-1] if siblings and siblings.keys else None)
        return f"{name}:{self.after_colon(key, data, siblings, margin, flow)}"

    def after_colon(
        self, key: str, data: Data, siblings: YamlNode | None, margin: str, flow: bool
    ) -> str:
        like = _sibling(key, data, siblings)
        if like and like.flow and not flow and not _is_flat_list(data):
            like = None  # in a block, only a list of scalars follows a flow example
        like = self._model(data, like, flow)
        if isinstance(data, str) and not flow and self._is_literal(data):
            margin += " " * self._step("map", None)
            rows = (margin + row if row else "" for row in data.removesuffix("\n").split("\n"))
            return self._newline.join([" |" if data.endswith("\n") else " |-", *rows])
        if isinstance(data, Scalar) or self._is_flow(data, like, flow):
            space = self.gap() if self._json and "\n" not in self._text.strip() else " "
            return space + self.value(data, like, margin, flow)
        margin += " " * self._step(_kind(data), like)
        return self._newline + margin + self.value(data, like, margin, flow)

    def _scalar(self, value: Scalar, like: YamlNode | None) -> str:
        if not isinstance(value, str):
            return json.dumps(value)
        quote = '"' if self._json else like.quote if like else ""
        if not quote and needs_quotes(value):
            quote = self._usual_quote
        return quoted(value, quote)

    def _flow(
        self, data: Sequence[Data] | Mapping[str, Data], like: YamlNode | None, margin: str
    ) -> str:
        if not data:
            return "{}" if isinstance(data, Mapping) else "[]"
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
        self, data: Mapping[str, Data], like: YamlNode | None, margin: str, flow: bool
    ) -> Iterator[str]:
        """In the order of the model's keys, when it has them all."""
        order = [key.data for key in like.keys] if like else []
        for key in sorted(data, key=order.index) if data.keys() <= set(order) else data:
            yield self.entry(key, data[key], like, margin, flow)

    def _model(self, data: Data, like: YamlNode | None, flow: bool) -> YamlNode | None:
        """Return `like` if it can be imitated, or else the last collection of that kind."""
        if isinstance(data, Scalar):
            return like
        kind = _kind(data)
        if like and like.kind == kind and like.children:
            return like
        may_flow = flow or self._json or _is_flat_list(data)
        models = (node for node in reversed(self._collections) if node.kind == kind)
        return next((node for node in models if may_flow or not node.flow), None)

    def _is_flow(self, data: Data, like: YamlNode | None, inside_flow: bool) -> bool:
        return inside_flow or self._json or not data or bool(like and like.flow)

    def _is_literal(self, data: str) -> bool:
        """Say whether a `|` block would hold exactly this string."""
        if data.endswith("\n") and not self._text.endswith("\n"):
            return False
        is_plain = data.replace("\n", "").isprintable() and not data.endswith("\n\n")
        return "\n" in data and is_plain and not data[0].isspace()

    def _step(self, kind: str, like: YamlNode | None) -> int:
        """Return how far a block is indented from its key: as `like` is, or else the first."""
        blocks = self._blocks[kind]
        if not blocks:
            return 2
        key, block = blocks.get(id(like)) or next(iter(blocks.values()))
        return lines.column(self._text, block.body) - lines.column(self._text, key.start)

    @cached_property
    def _collections(self) -> list[YamlNode]:
        return [node for node in self._document.walk() if node.children]

    @cached_property
    def _blocks(self) -> dict[str, dict[int, tuple[YamlNode, YamlNode]]]:
        """Each block under a key, with that key, by its kind and its identity."""
        blocks: dict[str, dict[int, tuple[YamlNode, YamlNode]]] = {"map": {}, "list": {}}
        for node in self._collections:
            for key, child in zip(node.keys, node.children, strict=False):
                if child.is_block:
                    blocks[child.kind][id(child)] = key, child
        return blocks

    @cached_property
    def _usual_quote(self) -> str:
        return next((node.quote for node in self._document.walk() if node.quote), '"')


def _is_flat_list(data: Data) -> bool:
    return isinstance(data, Sequence) and all(isinstance(item, Scalar) for item in data)


def _kind(data: Data) -> str:
    return "scalar" if isinstance(data, Scalar) else "map" if isinstance(data, Mapping) else "list"


def _sibling(key: str, data: Data, siblings: YamlNode | None) -> YamlNode | None:
    """The value under the same key, or else the last one of the same kind."""
    if not siblings:
        return None
    nodes = (siblings.child(key), *reversed(siblings.children))
    return next((node for node in nodes if node and node.kind == _kind(data)), None)
