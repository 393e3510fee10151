"""Evaluate expressions as far as the repository allows. The rest is unknown."""

import operator
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

from bot.sources.formats.terraform import functions
from bot.sources.formats.terraform.conversions import (
    Unsure,
    are_equal,
    as_number,
    as_whole,
    from_number,
    unified,
)
from bot.sources.formats.terraform.runs import OTHER_WORKSPACE, TerraformRun
from bot.sources.formats.terraform.syntax import SyntaxNode
from bot.sources.formats.terraform.templates import TemplatePart, parts_of
from bot.sources.formats.terraform.values import (
    Invalid,
    Site,
    Unknown,
    Value,
    ValueKind,
    as_bool,
    as_set,
    as_text,
    from_plain,
    from_sketch,
    instances_of,
    is_known,
    items_of,
    literal,
    sites_in,
    unknown,
)

_CAPACITIES = re.compile(r'\[?\s*(?:"(?:spot|on[-_]demand)"[\s,]*)+\]?', re.IGNORECASE)
_READS_A_FILE = re.compile(r"file(base64|md5|(base64)?sha\d+)|read_tfvars_file")
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "LT": operator.lt,
    "GT": operator.gt,
    "LEQ": operator.le,
    "GEQ": operator.ge,
    "PLUS": operator.add,
    "MINUS": operator.sub,
    "ASTERISK": operator.mul,
    "SLASH": operator.truediv,
    "PERCENT": operator.mod,
}


class MissingValue(Invalid):
    def __init__(self, table: Value, key: str) -> None:
        self.table, self.key = table, key


@dataclass(frozen=True)
class EvaluationScope:
    run: TerraformRun
    resolve: Callable[[str], Value]
    names: Mapping[str, Value] = field(default_factory=dict)
    functions: Mapping[str, Callable[..., Value]] = field(default_factory=dict)

    def naming(self, names: Mapping[str, Value]) -> "EvaluationScope":
        return replace(self, names={**self.names, **names})

    def value(self, node: SyntaxNode) -> Value:
        """Evaluate a node. An error gives an unknown, since it may come from an input we lack."""
        try:
            return self._evaluate(node)
        except Invalid as error:
            # A workspace that a table lacks cannot exist. Any other failure may hide a reader.
            is_moot = isinstance(error, MissingValue) and error.key == OTHER_WORKSPACE
            operands = _operands(node) if self.run.watched and not is_moot else ()
            return unknown(*map(self.value, operands))

    def setting(self, entry: SyntaxNode) -> Value:
        value = self.value(entry.children[1])
        # Naming a large value is free, but each instance that keeps it is walked again.
        self.run.spend(sum(map(_weight, value.walk())), entry)
        return _referring(value, entry)

    def settings(self, block: SyntaxNode) -> Value:
        """Evaluate a block as an object. A nested block is a list of objects."""
        entries = {entry.word: self.setting(entry) for entry in block.entries}
        for inner in block.children:
            if inner.kind == "block":
                for name, settings in ((inner.word[0], self.settings(inner)), *self._made(inner)):
                    earlier = entries.get(name, Value([])).data
                    others = earlier if isinstance(earlier, list) else []
                    entries[name] = Value([*others, settings])
        return literal(entries, block)

    def _made(self, block: SyntaxNode) -> Iterator[tuple[str, Value]]:
        """Yield the blocks that a `dynamic` one makes. An unknown number of them is one unknown."""
        for_each, own = block.attribute("for_each"), block.attribute("iterator")
        if block.word[0] != "dynamic" or not for_each:
            return
        name, collection = block.word[-1], self.value(for_each)
        for key, item in instances_of(collection):
            scope = self.naming({own.text if own else name: Value({"key": key, "value": item})})
            for content in map(scope.settings, block.blocks("content")):
                yield name, unknown(collection, content) if collection.is_unknown else content

    def file(self, path: Value, variables: Value | None = None) -> Value:
        """Return a file's text; with variables, what it renders as a template."""
        found = self.run.locate(path.data) if isinstance(path.data, str) else None
        if found is None or found not in self.run.layout.files.paths:
            return unknown(self.run.read_if_meant(path), variables or path)
        source = self.run.read(found)
        node = SyntaxNode("file", source, 0, len(source.text))
        if variables is None:
            return Value(source.text, (Site(ValueKind.TEXT, node, source.text),))
        return EvaluationScope(self.run, variables.get)._template(node)

    def _evaluate(self, node: SyntaxNode) -> Value:
        value = _EVALUATORS.get(node.kind, EvaluationScope._opaque)(self, node)
        # Charged by size, so that values which double at each step end early.
        parts = [value] if node.kind in ("name", "index") else value.walk()
        self.run.spend(1 + sum(map(_weight, parts)), node)
        return value

    def _opaque(self, node: SyntaxNode) -> Value:
        return unknown(*map(self.value, node.children))

    def _name(self, node: SyntaxNode) -> Value:
        return self.names.get(node.word) or self.resolve(node.word)

    def _tuple(self, node: SyntaxNode) -> Value:
        return literal([self._evaluate(child) for child in node.children], node)

    def _object(self, node: SyntaxNode) -> Value:
        keys = [
            Value(entry.word) if entry.word else self._evaluate(entry.children[0])
            for entry in node.children
        ]
        items = [_referring(self._evaluate(entry.children[1]), entry) for entry in node.children]
        if not is_known(*keys):
            return unknown(*keys, *items)
        return literal({as_text(k.data): v for k, v in zip(keys, items, strict=True)}, node)

    def _index(self, node: SyntaxNode) -> Value:
        return self._item(*map(self._evaluate, node.children))

    def _item(self, table: Value, key: Value) -> Value:
        if callable(table.data) and isinstance(key.data, str):
            return table.get(key.data)
        if table.is_unknown or key.is_unknown:
            return unknown(table, key)
        self._note_workspaces(key, table)
        name = as_text(key.data)
        items: dict[str, Value] = table.data
        if not isinstance(items, dict):
            if table.is_set:
                raise Invalid
            items = {as_text(index.data): item for index, item in items_of(table)}
            try:
                name = str(as_whole(key)) if re.search("[0-9]", name) else name
            except Unsure:
                return unknown(table, key)
        if name not in items:
            raise MissingValue(table, name)
        return items[name]

    def _splat(self, node: SyntaxNode) -> Value:
        whole, *steps = map(self._evaluate, node.children)
        # An empty list still has a type, which may lack the steps.
        if not isinstance(whole.data, list) or (steps and whole.is_typed and not whole.data):
            return unknown(whole, *steps)
        items = whole.data
        for step in steps:
            items = [self._item(item, step) for item in items]
        return Value(items, is_typed=whole.is_typed or whole.is_set)

    def _conditional(self, node: SyntaxNode) -> Value:
        condition, *branches = node.children
        test = self._evaluate(condition)
        if test.is_unknown:
            return self._opaque(node)
        switches = [site for site in test.sites if isinstance(site.current, bool)]
        taken, other = branches if as_bool(test) else reversed(branches)
        chosen, passed = self._evaluate(taken), self.value(other)
        self.run.spend(sum(map(_weight, passed.walk())), other)
        try:
            chosen, _ = unified([chosen, Value("") if _is_text(other) else passed])
        except Unsure:
            return unknown(test, chosen, passed)
        if all(_CAPACITIES.fullmatch(branch.text) for branch in branches):
            return from_plain(chosen.plain, tuple(switches))  # a policy: only its switch may change
        return chosen.before(switches)

    def _unary(self, node: SyntaxNode) -> Value:
        value = self._evaluate(node.children[0])
        if value.is_unknown:
            return unknown(value)
        if node.word == "!":
            return Value(not as_bool(value), value.sites)
        try:
            return Value(_calculated("ASTERISK", Fraction(-1), as_number(value)))
        except Unsure:
            return unknown(value)

    def _binary(self, node: SyntaxNode) -> Value:
        if node.word in ("DOUBLE_AMP", "DOUBLE_PIPE"):
            return self._logical(node, decisive=node.word == "DOUBLE_PIPE")
        left, right = map(self._evaluate, node.children)
        self._note_workspaces(left, right)
        self._note_workspaces(right, left)
        is_equality = node.word in ("DOUBLE_EQ", "NEQ")
        is_null_test = is_equality and None in (left.data, right.data)
        if left.is_unknown or right.is_unknown or not (is_null_test or is_known(left, right)):
            return unknown(left, right)
        try:
            if is_equality:
                result = are_equal(left, right) == (node.word == "DOUBLE_EQ")
            else:
                result = _calculated(node.word, as_number(left), as_number(right))
        except Unsure:
            return unknown(left, right)
        return Value(result, left.sites).before(right.sites)

    def _logical(self, node: SyntaxNode, decisive: bool) -> Value:
        sides = [self.value(child) for child in node.children]
        if any(side.data is None for side in sides):
            return unknown(*sides)  # releases differ on whether the other side can decide
        truths = [as_bool(side) for side in sides if not side.is_unknown]
        if decisive in truths:
            return Value(decisive, sites_in(*sides))
        return Value(not decisive, sites_in(*sides)) if is_known(*sides) else unknown(*sides)

    def _each(self, names: list[str], collection: Value) -> Iterator["EvaluationScope"]:
        """Yield a scope for each item. An unknown collection gives one, with unknown names."""
        for pair in [(collection, collection)] if collection.is_unknown else items_of(collection):
            yield self.naming(dict(zip(reversed(names), reversed(pair), strict=False)))

    def _for(self, node: SyntaxNode) -> Value:
        (names, grouped), width = node.word, 2 if node.kind == "for_object" else 1
        collection = self._evaluate(node.children[0])
        results, tests = node.children[1 : 1 + width], node.children[1 + width :]
        rows, deciding = [], [Value(collection.data if collection.is_unknown else None)]
        if tests and collection.data in ([], {}):  # the condition is checked all the same
            trial = self.naming(dict.fromkeys(names, unknown()))._evaluate(tests[0])
            if not trial.is_unknown:
                as_bool(trial)
        for scope in self._each(names, collection):
            test = scope._evaluate(tests[0]) if tests else Value(True)
            if test.is_unknown or as_bool(test):
                rows.append([scope._evaluate(result) for result in results])
                deciding += [test, *rows[-1][:-1]]
        if not is_known(*deciding):
            return unknown(*deciding, *(row[-1] for row in rows))
        if width == 1:
            return Value([item for (item,) in rows], collection.sites)
        groups: dict[str, list[Value]] = {}
        for key, item in rows:
            groups.setdefault(as_text(key.data), []).append(item)
        if not grouped and len(groups) < len(rows):
            raise Invalid
        return Value({key: Value(items) if grouped else items[-1] for key, items in groups.items()})

    def _call(self, node: SyntaxNode) -> Value:
        name, spread = node.word
        if name in ("try", "can"):
            return self._try(node) if name == "try" else self._can(node)
        arguments = [self._evaluate(child) for child in node.children]
        if spread:
            if not isinstance(arguments[-1].data, list):
                return unknown(*arguments)
            arguments[-1:] = arguments[-1].data
        match name, arguments:
            case ("file", [_]) | ("templatefile", [_, _]):
                return self.file(*arguments)
            case _, [path] if _READS_A_FILE.fullmatch(name):
                return unknown(Value(name), self.file(path))
            case "fileexists", [Value(str(path))]:
                return Value(self.run.locate(path) in self.run.layout.files.paths)
            case "fileset", [Value(str(folder)), Value(str(glob))] if not set(glob) & set("/{"):
                paths = self.run.matching(posixpath.join(folder, glob))
                return as_set(from_plain([posixpath.basename(path) for path in paths]))
            case "lookup" | "contains", [table, key, *_]:
                self._note_workspaces(key, table)
        if name in self.functions:
            return self.functions[name](*arguments)
        return functions.call(name, arguments)

    def _try(self, node: SyntaxNode) -> Value:
        absent: list[MissingValue] = []
        for index, option in enumerate(node.children):
            try:
                value = self._evaluate(option)
            except Invalid as error:
                if isinstance(error, MissingValue):
                    absent.append(error)
                continue
            if value.is_unknown:
                return unknown(*map(self.value, node.children[index:]))
            return value.after(
                gap for missing in absent for gap in missing.table.gaps(missing.key, value)
            )
        raise Invalid

    def _can(self, node: SyntaxNode) -> Value:
        try:
            value = self._try(node)
        except Invalid:
            return Value(False)
        return value if value.is_unknown else Value(True)

    def _template(self, node: SyntaxNode) -> Value:
        parts = parts_of(node)
        if node.kind == "string" and not _is_text(node):
            return self._evaluate(parts[0].expression or node)
        pieces = list(self._pieces(parts, node))
        text = "".join(as_text(piece.plain) for piece in pieces)
        if node.kind == "string" and all(part.kind == "text" for part in parts):
            return literal(text, node)
        own = () if node.kind == "string" else (Site(ValueKind.TEXT, node, text),)
        return from_sketch(text, (*own, *sites_in(*pieces)))

    def _pieces(self, parts: list[TemplatePart], node: SyntaxNode) -> Iterator[Value]:
        for part in parts:
            self.run.spend(1 + len(part.text) // 64, node)
            if part.expression is None:
                yield Value(part.text)
                continue
            value = self._evaluate(part.expression)
            if part.kind == "value":
                yield value
            elif value.is_unknown:
                inner = self.naming(dict.fromkeys(part.names, value))
                yield unknown(value, *inner._pieces(part.body + part.otherwise, node))
            else:
                yield Value("", value.sites)
                if part.kind == "if":
                    yield from self._pieces(part.body if as_bool(value) else part.otherwise, node)
                for scope in self._each(part.names, value) if part.kind == "for" else ():
                    yield from scope._pieces(part.body, node)

    def _note_workspaces(self, key: Value, known: Value) -> None:
        if key.data == OTHER_WORKSPACE:
            names = known.plain if isinstance(known.data, dict | list) else [known.data]
            self.run.workspaces.update(name for name in names if isinstance(name, str))


def _is_text(node: SyntaxNode) -> bool:
    """Tell whether it gives a string, known or not. `"${x}"` gives whatever `x` is."""
    if node.kind == "string":
        return [part.kind for part in parts_of(node)] != ["value"]
    return node.kind == "heredoc"


def _constant(_: EvaluationScope, node: SyntaxNode) -> Value:
    if isinstance(node.word, float) and Decimal(repr(node.word)) != Decimal(node.text):
        return unknown(Value(node.text))  # more digits than a float holds
    return literal(node.word, node)


def _calculated(symbol: str, left: Fraction, right: Fraction) -> Any:
    if symbol in ("SLASH", "PERCENT") and not right:
        raise Unsure
    is_signed = left < 0 or right < 0
    if symbol == "PERCENT" and is_signed:
        raise Unsure  # Terraform rounds toward zero, and Python down
    result = _OPERATORS[symbol](left, right)
    if isinstance(result, bool):
        return result
    if not result and is_signed and symbol in ("ASTERISK", "SLASH"):
        raise Unsure  # Terraform has a negative zero
    return from_number(result)


def _operands(node: SyntaxNode) -> Iterator[SyntaxNode]:
    if node.kind in ("string", "heredoc"):
        with suppress(Invalid):
            yield from _expressions_in(parts_of(node))
    yield from (child.children[1] if child.kind == "entry" else child for child in node.children)


def _expressions_in(parts: list[TemplatePart]) -> Iterator[SyntaxNode]:
    for part in parts:
        yield from filter(None, [part.expression])
        yield from _expressions_in(part.body + part.otherwise)


def _weight(value: Value) -> int:
    return 1 + (len(as_text(value.data)) // 64 if isinstance(value.data, str | Unknown) else 0)


def _referring(value: Value, entry: SyntaxNode) -> Value:
    node = entry.children[1]
    inner = node.children[0] if node.kind == "tuple" and len(node.children) == 1 else node
    if inner.kind == "index" and inner.text.startswith(("var.", "local.")):
        return value.before([Site(ValueKind.REFERENCE, node, value.plain)])
    return value


_EVALUATORS: dict[str, Callable[[EvaluationScope, SyntaxNode], Value]] = {
    "binary": EvaluationScope._binary,
    "call": EvaluationScope._call,
    "conditional": EvaluationScope._conditional,
    "constant": _constant,
    "for_object": EvaluationScope._for,
    "for_tuple": EvaluationScope._for,
    "heredoc": EvaluationScope._template,
    "index": EvaluationScope._index,
    "name": EvaluationScope._name,
    "object": EvaluationScope._object,
    "splat": EvaluationScope._splat,
    "step": lambda _, node: Value(node.word),
    "string": EvaluationScope._template,
    "tuple": EvaluationScope._tuple,
    "unary_op": EvaluationScope._unary,
}
