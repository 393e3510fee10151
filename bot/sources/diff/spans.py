"""Narrow a change's lines to those about each object, and a fault to its field's line."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from bot.model.difference import ClassChange, Difference, Fault, Lines, PoolChange
from bot.sources.diff.objects import CLASS, KINDS, POOL, Name, name_of
from bot.sources.diff.outputs import is_bystander
from bot.sources.documents import dig, is_called, objects_in
from renderers.yaml_splice import KeyPath, YamlError
from renderers.yaml_splice.nodes import YamlNode, line_at, parse

_ANY = "*"
_STEP = re.compile(r"\[(\d+)\]|\[([^\]]+)\]|([^.\[]+)")

_Change = TypeVar("_Change", PoolChange, ClassChange)


class _Span(NamedTuple):
    name: str | None  # None for an object that is neither a pool nor a class
    kind: str | None  # None for an entry among values
    lines: range


def located(
    found: Difference, lines: Mapping[Name, Sequence[Lines]], text_of: Callable[[str], str]
) -> Difference:
    """Give each change and each fault its own lines.

    `lines` has each object of the sources, changed or not, with all that its source changes.
    """
    names = {name.name for name in lines}

    def place(change: _Change, kind: str) -> _Change:
        name = Name(kind, change.name)
        runs = list(dict.fromkeys(lines.get(name, ())))
        own = [one for run in runs for one in _about(name, run, text_of(run.path), names)] or runs
        faults = (
            replace(fault, lines=fault.lines or _line_of(fault, name, own, text_of))
            for fault in change.faults
        )
        return replace(change, lines=tuple(own), faults=tuple(faults))

    return replace(
        found,
        pools=tuple(place(pool, POOL) for pool in found.pools),
        classes=tuple(place(node_class, CLASS) for node_class in found.classes),
    )


def lines_about(name: Name, runs: Sequence[Lines], text_of: Callable[[str], str]) -> list[Lines]:
    """Narrow the runs to those inside a workload's own manifests, if any are."""
    own = []
    for run in runs:
        text = text_of(run.path)
        with suppress(YamlError):  # a template
            for at, found in objects_in(text).items():
                if is_called(found, *name):
                    node, _ = _descend(text, at)
                    span = _lines(text, node.start, node.end)
                    own.append(Lines(run.path, max(run.first, span[0]), min(run.last, span[-1])))
    return [run for run in own if run.first <= run.last] or list(runs)


def _about(name: Name, run: Lines, text: str, names: Collection[str]) -> Iterator[Lines]:
    spans = [
        span
        for span in _spans(text, names)
        if span.lines.start <= run.last and run.first < span.lines.stop
    ]
    if not spans:
        yield run  # all may depend on it
    for span in spans:
        if span.name in (name.name, _ANY) and span.kind in (None, name.kind):
            yield Lines(run.path, max(run.first, span.lines[0]), min(run.last, span.lines[-1]))


def _spans(text: str, names: Collection[str]) -> Iterator[_Span]:
    try:
        objects = objects_in(text)
    except YamlError:  # a template
        kinds = [kind for kind in KINDS if re.search(rf"(?m)^kind: *{kind}\b", text)]
        if len(kinds) == 1:
            yield _Span(_ANY, kinds[0], _lines(text, 0, len(text)))
        return
    for at, found in objects.items():
        node, _ = _descend(text, at)
        if name := name_of(found):
            yield _Span(name.name, name.kind, _lines(text, node.start, node.end))
        elif is_bystander(found):
            yield _Span(None, None, _lines(text, node.start, node.end))
        else:
            yield from _entries(text, node, names)


def _entries(text: str, node: YamlNode, names: Collection[str]) -> Iterator[_Span]:
    """Yield the outermost maps that have an object's name, as their key or in `name`."""
    for index, child in enumerate(node.children):
        key = node.keys[index] if node.keys else None
        called = (dig(child.data, "name"), dig(child.data, "target", "name"), key and key.data)
        name = next((word for word in called if isinstance(word, str) and word in names), None)
        if name and child.kind == "map" and (not key or key.data != "nodeClassRef"):
            yield _Span(name, None, _lines(text, (key or child).start, child.end))
        else:
            yield from _entries(text, child, names)


def _line_of(
    fault: Fault, name: Name, runs: Sequence[Lines], text_of: Callable[[str], str]
) -> Lines | None:
    steps = [
        int(index) if index else key or word for index, key, word in _STEP.findall(fault.field)
    ]
    for path in dict.fromkeys(run.path for run in runs):
        text = text_of(path)
        try:
            homes = [at for at, found in objects_in(text).items() if name_of(found) == name]
        except YamlError:
            continue
        for at in homes:
            node, start = _descend(text, (*at, *steps))
            span = _lines(text, start, node.end)
            inside = [
                run
                for run in runs
                if run.path == path and run.first < span.stop and span[0] <= run.last
            ]
            if inside:
                return Lines(path, max(inside[0].first, span[0]), min(inside[-1].last, span[-1]))
    words = [step for step in steps if isinstance(step, str)][-1:]
    naming = [
        Lines(run.path, number, number)
        for run in runs
        for number, line in enumerate(
            text_of(run.path).split("\n")[run.first - 1 : run.last], run.first
        )
        if any(word in line for word in words)
    ]
    return next((some[0] for some in (naming, runs) if len(some) == 1), None)


def _descend(text: str, path: KeyPath) -> tuple[YamlNode, int]:
    """Follow a path as far as the text goes. Return the value there, and where its key starts."""
    node, start = parse(text), 0
    for step in path:
        if (index := node.position(step)) is None:
            break
        node, start = node.children[index], (node.keys or node.children)[index].start
    return node, start


def _lines(text: str, start: int, end: int) -> range:
    return range(line_at(text, start), line_at(text, end) + 1)
