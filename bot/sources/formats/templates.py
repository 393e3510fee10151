"""Edits to a text that is not YAML as a whole. Its actions are masked, and a block is cut out."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bot.sources.formats.goals import Goal
from bot.sources.formats.matching_values import matching_values
from renderers import yaml_splice as yaml

_ACTION = re.compile(r"\{\{(?:(?!\{\{).)*?\}\}", re.DOTALL)
_ELSE = re.compile(r"\{\{-?\s*else\b")
_ENTRY = re.compile(r"( *[\w./-]+: +)([^{}#\s](?:[^{}#]*[^{}#\s])?)(\s+#.*|\s*)")
_MASK = re.compile(r"(?:#(?=masked))?masked(\d+)action")
_LINE_OF_MASKS = re.compile(r"(?m)^([ \t]*)(?=(?:masked\d+action[ \t]*)+(?:#.*)?\r?$)")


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
        """Yield the whole text with the value set, or removed if it is None."""
        try:
            block = yaml.drop(self.text, at) if value is None else yaml.put(self.text, at, value)
        except yaml.YamlError:
            return
        yield _MASK.sub(lambda mask: self.actions[int(mask[1])], self.before + block + self.after)


def literals(goal: Goal, text: str) -> Iterator[str]:
    """Yield the text with one literal changed. Those after the object's name come first."""
    keys = [step for step in goal.at if isinstance(step, str)][-2:]
    for key in keys:
        for block in _blocks(goal, text, key):
            if key == keys[-1] and block.is_a_branch:
                continue
            for at, value in matching_values(goal, block.data):
                yield from block.with_value(at, value)


def values(goal: Goal, text: str) -> Iterator[str]:
    """Edit a value file with actions or a repeated key in it, one top-level key at a time."""
    if not re.search("(?m)^kind:", text):
        for key in dict.fromkeys(re.findall(r"(?m)^([\w.-]+):", text)):
            for block in _blocks(goal, text, key):
                for at, value in matching_values(goal, block.data):
                    yield from block.with_value(at, value)


def additions(goal: Goal, text: str) -> Iterator[str]:
    """Yield the text with a field that it lacks, under the nearest key that is rendered."""
    if goal.value is None or not (goal.added or goal.old is None):
        return
    rendered = (
        depth
        for depth, step in enumerate(goal.at)
        if isinstance(step, str) and yaml.value_at(goal.found, goal.at[: depth + 1])
    )
    depth = max(rendered, default=0)
    for block in _blocks(goal, text, str(goal.at[depth])):
        at = (0, *goal.at[depth:])
        held = yaml.value_at(block.data, at[:2])
        if goal.added and goal.old:
            if isinstance(held, list):
                yield from block.with_value(at, [*held, goal.added])
        elif isinstance(held, dict | list) and _is_like(held, goal, depth):
            yield from block.with_value(at, goal.value)


def defaults(goal: Goal, text: str) -> Iterator[str]:
    """Yield the text with a literal inside an action changed: `default "1h"`, `list "a" "b"`."""
    if goal.old is None or goal.value is None or goal.added:
        return
    old, new = map(_as_arguments, (goal.old, goal.value))
    for action in _ACTION.finditer(text):
        for found in re.finditer(rf"(?<![\w.]){re.escape(old)}(?![\w.])", action[0]):
            start = action.start() + found.start()
            yield text[:start] + new + text[start + len(old) :]


def branches(goal: Goal, text: str) -> Iterator[str]:
    """Yield a helmfile's template with the value changed in one environment's branch."""
    if ".Environment" not in text or not isinstance(goal.old, str | int) or goal.value is None:
        return
    value = re.compile(rf"(?<![\w.]){re.escape(str(goal.old))}(?![\w.])")
    for line in re.finditer(rf"(?im)^.*{re.escape(str(goal.at[-1])[:5])}.*:.*$", text):
        for found in value.finditer(text, line.start(), line.end()):
            yield text[: found.start()] + str(goal.value) + text[found.end() :]


def new_branches(goal: Goal, text: str, environment: str) -> Iterator[str]:
    """Yield a helmfile's template with a value changed in a new branch for one environment."""
    lines, condition = text.split("\n"), f"eq $.Environment.Name {json.dumps(environment)}"
    for after in values(goal, text):
        pairs = enumerate(zip(lines, after.split("\n"), strict=False))
        changed = [(number, old, new) for number, (old, new) in pairs if old != new]
        if len(changed) != 1:
            continue
        [(number, before, now)] = changed
        if (old := _ENTRY.fullmatch(before)) and (new := _ENTRY.fullmatch(now)):
            choice = f"{{{{ if {condition} }}}}{new[2]}{{{{ else }}}}{old[2]}{{{{ end }}}}"
            yield "\n".join([*lines[:number], old[1] + choice + old[3], *lines[number + 1 :]])


def _is_like(held: Any, goal: Goal, depth: int) -> bool:
    """Tell one `spec` from another by their keys."""
    rendered = yaml.value_at(goal.found, goal.at[: depth + 1])
    return isinstance(held, list) or any(key in rendered for key in held)


def _as_arguments(value: Any) -> str:
    words = value if isinstance(value, list) else [value]
    return " ".join(json.dumps(word, default=str) for word in words)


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
    return sorted(blocks, key=lambda block: goal.name not in block.before.rpartition("\n---")[2])
