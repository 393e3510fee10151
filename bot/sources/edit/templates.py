"""Edits to a text that is not YAML as a whole. Its actions are masked, and a block is cut out."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bot.sources.edit.goals import Goal
from bot.sources.edit.holders import holders
from renderers import yaml_splice as yaml

_ACTION = re.compile(r"\{\{(?:(?!\{\{).)*?\}\}", re.DOTALL)
_ELSE = re.compile(r"\{\{-?\s*else\b")
_MASK = re.compile(r"(?:#(?=masked))?masked(\d+)action")
_LINE_OF_MASKS = re.compile(r"(?m)^([ \t]*)(?=(?:masked\d+action[ \t]*)+(?:#.*)?\r?$)")


@dataclass(frozen=True)
class Rewrite:
    path: str
    text: str

    def applied_to(self, text: str) -> str:
        return self.text


@dataclass(frozen=True)
class _Block:
    """A key and its value, as a document of their own."""

    before: str
    text: str
    after: str
    actions: list[str]
    data: list[Any]

    @property
    def is_a_branch(self) -> bool:
        """One side of an `else` states what a switch means, which is not ours to change."""
        around = self.before.rstrip().rpartition("\n")[2] + self.text
        return any(_ELSE.match(self.actions[int(n)]) for n in _MASK.findall(around))

    def with_value(self, at: yaml.KeyPath, value: Any) -> Iterator[str]:
        try:
            whole = self.before + yaml.put(self.text, at, value) + self.after
        except yaml.YamlError:
            return
        yield _MASK.sub(lambda mask: self.actions[int(mask[1])], whole)


def literals(goal: Goal, text: str) -> Iterator[str]:
    """The text with one literal changed. Those after the pool's name come first."""
    keys = ("requirements", "values") if goal.is_requirement else (goal.field, "disruption")
    for key in keys:
        for block in _blocks(goal, text, key):
            if key in ("values", goal.field) and block.is_a_branch:
                continue
            for at, value in holders(goal, block.data):
                yield from block.with_value(at, value)


def values(goal: Goal, text: str) -> Iterator[str]:
    """A value file with actions or a repeated key in it, one top-level key at a time."""
    if not re.search("(?m)^kind:", text):
        for key in dict.fromkeys(re.findall(r"(?m)^([\w.-]+):", text)):
            for block in _blocks(goal, text, key):
                for at, value in holders(goal, block.data):
                    yield from block.with_value(at, value)


def additions(goal: Goal, text: str) -> Iterator[str]:
    """The text with a field that it lacks."""
    if not goal.is_new:
        return
    if goal.is_requirement:
        for block in _blocks(goal, text, "requirements"):
            if isinstance(entries := block.data[0]["requirements"], list):
                yield from block.with_value((0, "requirements"), [*entries, goal.entry])
    elif goal.rendered:
        for block in _blocks(goal, text, "disruption"):
            yield from block.with_value((0, "disruption", goal.field), goal.value)
    else:
        for block in _blocks(goal, text, "spec"):
            if yaml.value_at(block.data, (0, "spec", "template")):
                yield from block.with_value((0, "spec", "disruption"), goal.block)


def defaults(goal: Goal, text: str) -> Iterator[str]:
    """The text with a literal inside an action changed: `default "1h"`, `list "a" "b"`."""
    if goal.is_new:
        return
    old, new = map(_as_arguments, (goal.old, goal.value))
    for action in _ACTION.finditer(text):
        for found in re.finditer(re.escape(old), action[0]):
            start = action.start() + found.start()
            yield text[:start] + new + text[start + len(old) :]


def _as_arguments(value: Any) -> str:
    return " ".join(map(json.dumps, value if isinstance(value, list) else [value]))


def _blocks(goal: Goal, text: str, key: str) -> list[_Block]:
    if key not in text or _MASK.search(text):
        return []
    actions = _ACTION.findall(text)
    numbers = iter(range(len(actions)))
    masked = _LINE_OF_MASKS.sub(r"\1#", _ACTION.sub(lambda _: f"masked{next(numbers)}action", text))
    inner = r"\n(?:\1(?: |- ).*|[ \t]*(?:#.*)?\r?$)"
    blocks = []
    for found in re.finditer(rf"(?m)^( *){re.escape(key)}:(?!\S).*(?:{inner})*\n?", masked):
        try:
            data = yaml.load(found[0])
        except yaml.YamlError:
            continue
        before, after = masked[: found.start()], masked[found.end() :]
        blocks.append(_Block(before, found[0], after, actions, data))
    return sorted(blocks, key=lambda block: goal.pool not in block.before.rpartition("\n---")[2])
