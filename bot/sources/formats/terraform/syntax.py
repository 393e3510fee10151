"""HCL as a small tree whose nodes know their characters. Only this module knows python-hcl2."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from bot.model.encoding import STRAY_BYTE
from bot.model.text import code
from bot.sources.refusals import Code, Place, Refused
from bot.sources.unreadable import stray_byte

_LONGEST_FILE = 2**19
_PUNCTUATION = ("new_line_or_comment",)
_WRAPPERS = ("start", "expr_term", "object_elem_key", "braces_index", "for_cond")
_WORDS = {"true": True, "false": False, "null": None}


@dataclass(frozen=True)
class Source:
    path: str
    text: str = field(repr=False)


@dataclass(frozen=True, eq=False)
class SyntaxNode:
    """An expression, an `entry` (a key and its value), a `block`, or a file's `body`."""

    kind: str
    source: Source
    start: int
    end: int
    children: tuple["SyntaxNode", ...] = ()
    word: Any = None  # a constant, a name, an operator, or a block's type and labels

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def place(self) -> Place:
        return Place.at(self.source.path, self.source.text, self.start)

    @property
    def entries(self) -> list["SyntaxNode"]:
        return [child for child in self.children if child.kind == "entry"]

    def attribute(self, name: str) -> "SyntaxNode | None":
        return next((entry.children[1] for entry in self.entries if entry.word == name), None)

    def blocks(self, kind: str) -> list["SyntaxNode"]:
        return [child for child in self.children if child.kind == "block" and child.word[0] == kind]


@lru_cache(maxsize=1024)
def parse_file(source: Source) -> SyntaxNode:
    return _Reader(source, 0).read(source.text)


def parse_expression(source: Source, start: int, end: int) -> SyntaxNode:
    opening = "x = ("
    body = _Reader(source, start - len(opening)).read(f"{opening}{source.text[start:end]})")
    return body.children[0].children[1]


def unreadable(place: Place) -> Refused:
    return Refused(Code.UNREADABLE, "A Terraform file that may matter cannot be parsed.", place)


@dataclass(frozen=True)
class _Reader:
    source: Source
    offset: int

    def read(self, text: str) -> SyntaxNode:
        # Its grammar takes seconds to build, so only a repository with Terraform pays.
        from hcl2 import parses_to_tree
        from lark import LarkError

        if len(text) > _LONGEST_FILE:
            cause = (
                f"{code(self.source.path)} may bear on the pool, and is over the limit of "
                f"{_LONGEST_FILE // 1024} KiB for a Terraform file. Split it."
            )
            raise Refused(Code.UNREADABLE, cause, Place(self.source.path))
        # The grammar lets these escapes run to the next brace, past the end of their string.
        text = text.replace("$${", "___").replace("%%{", "___")
        # It also lacks the `~` of an interpolation.
        text = text.replace("${~", "${ ").replace("~}", " }")
        try:
            return self._node(parses_to_tree(text))
        except (LarkError, RecursionError, ValueError) as error:
            at = self.offset + max(getattr(error, "pos_in_stream", 0) or 0, 0)
            raise unreadable(Place.at(self.source.path, self.source.text, at)) from error

    def _node(self, tree: Any) -> SyntaxNode:
        kind, parts = str(tree.data), _subtrees(tree)
        if kind in _WRAPPERS:
            return self._node(parts[0])
        if kind == "body":
            return SyntaxNode(
                kind, self.source, 0, len(self.source.text), tuple(map(self._node, parts))
            )
        start, end = tree.meta.start_pos + self.offset, tree.meta.end_pos + self.offset
        kind, children, word = self._meaning(tree, parts, self.source.text[start:end])
        # Only a comment may hold such a byte.
        if kind in ("string", "heredoc") and (
            stray := STRAY_BYTE.search(self.source.text, start, end)
        ):
            place = Place.at(self.source.path, self.source.text, stray.start())
            raise stray_byte(place, "Terraform")
        if kind == "heredoc":
            end = start + len(self.source.text[start:end].rstrip())
        elif kind == "entry" and children[1].kind in ("heredoc", "binary", "conditional"):
            end = children[1].end
        elif kind in ("binary", "conditional"):  # the grammar adds the comment that follows
            end = children[-1].end
        return SyntaxNode(kind, self.source, start, end, tuple(children), word)

    def _meaning(self, tree: Any, parts: list[Any], text: str) -> tuple[str, list[SyntaxNode], Any]:
        match str(tree.data):
            case "int_lit":
                return "constant", [], int(text)
            case "float_lit":
                return "constant", [], float(text)
            case "literal_value":
                return "constant", [], _WORDS[text]
            case "identifier" | "keyword":
                return "name", [], text
            case "string":
                return "string", [], None
            case "heredoc_template" | "heredoc_template_trim":
                return "heredoc", [], None
            case "attribute" | "object_elem":
                key, value = map(self._node, parts)
                return "entry", [key, value], _key_of(key, self.source.text[key.start - 1])
            case "block":
                *labels, body = map(self._node, parts)
                return "block", [*body.children], tuple(word.text.strip('"') for word in labels)
            case _:
                return self._compound(tree, parts)

    def _compound(self, tree: Any, parts: list[Any]) -> tuple[str, list[SyntaxNode], Any]:
        kind, tokens = (
            str(tree.data),
            [str(token) for token in tree.children if isinstance(token, str)],
        )
        match kind:
            case "binary_op":
                operator, right = _subtrees(parts[1])
                symbol = operator.children[0].type
                return "binary", [self._node(parts[0]), self._node(right)], symbol
            case "function_call":
                names = [part.children[0] for part in parts if part.data == "identifier"]
                given = [part for part in parts if part.data == "arguments"]
                spread = any("..." in part.children for part in given)
                arguments = [self._node(argument) for part in given for argument in _subtrees(part)]
                return "call", arguments, ("::".join(names), spread)
            case "get_attr_expr_term" | "index_expr_term":
                return "index", [self._node(parts[0]), self._step(parts[1])], None
            case "attr_splat_expr_term" | "full_splat_expr_term":
                return self._splat(*parts)
            case "for_tuple_expr" | "for_object_expr":
                *names, collection = map(self._node, _subtrees(parts[0]))
                word = ([name.word for name in names], "..." in tokens)
                return kind.removesuffix("_expr"), [collection, *map(self._node, parts[1:])], word
            case _:  # a tuple, an object, a conditional or a unary operation
                return kind, [*map(self._node, parts)], tokens[0] if tokens else None

    def _splat(self, source: Any, splat: Any) -> tuple[str, list[SyntaxNode], Any]:
        whole, trees = self._node(source), _subtrees(splat)
        steps = [*map(self._step, trees)]
        if whole.kind == "splat" and "(" not in source.children:
            return "nested_splat", [whole, *steps], None  # which is not evaluated
        kinds = [tree.data for tree in trees]
        if splat.data != "attr_splat" or "braces_index" not in kinds:
            return "splat", [whole, *steps], None
        # In `a.*.b[0]` the index applies to the result, though the grammar puts it in the splat.
        first = kinds.index("braces_index")
        kind, children = "splat", [whole, *steps[:first]]
        for step in steps[first:]:
            inner = SyntaxNode(kind, self.source, whole.start, children[-1].end, tuple(children))
            kind, children = "index", [inner, step]
        return kind, children, None

    def _step(self, tree: Any) -> SyntaxNode:
        if tree.data == "braces_index":
            return self._node(tree)
        start, end = tree.meta.start_pos + self.offset, tree.meta.end_pos + self.offset
        name = self.source.text[start + 1 : end].strip()
        return SyntaxNode(
            "step", self.source, start, end, word=int(name) if name.isdigit() else name
        )


def _subtrees(tree: Any) -> list[Any]:
    children: Iterator[Any] = (child for child in tree.children if hasattr(child, "data"))
    return [child for child in children if child.data not in _PUNCTUATION]


def _key_of(key: SyntaxNode, preceding: str) -> str | None:
    """Return a key's text, or None for one that has to be evaluated."""
    is_word = key.kind == "name" or (key.kind == "constant" and key.text in _WORDS)
    is_whole = key.kind == "constant" and key.text == str(key.word) and key.text.isdigit()
    if (is_word or is_whole) and preceding != "(":
        return key.text
    is_plain = key.kind == "string" and not set(key.text) & set("$%\\")
    return key.text[1:-1] if is_plain else None
