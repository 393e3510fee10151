"""The values in a document that look like the field's, and what each would become."""

import re
from collections.abc import Iterator
from typing import Any

from bot.model.changes import by_value
from bot.sources.documents import dig
from bot.sources.edit.goals import Goal
from renderers.yaml_splice import KeyPath, value_at, walk

_NUMBER = re.compile(r"0|[1-9][0-9]*")


def holders(goal: Goal, data: Any) -> Iterator[tuple[KeyPath, Any]]:
    """Each path with its new value, the likeliest first."""
    found = [
        (at, new)
        for at, held in walk(data)
        for new in rewritten(goal, held)
        if at and _may_hold(goal, value_at(data, at[:-1]), at[-1])
    ]
    return iter(sorted(found, key=lambda one: rank(goal, data, one[0])))


def rewritten(goal: Goal, held: Any) -> Iterator[Any]:
    """Nothing, unless what is held spells the field's present value."""
    if goal.is_new or isinstance(held, dict):
        return
    if isinstance(goal.value, str):
        if isinstance(held, str) and by_value(held) == by_value(goal.old):
            yield goal.value
        return
    old = [str(one) for one in goal.old]
    if isinstance(held, list):
        if [str(one) for one in held] == old:
            yield [_typed_like(held, one) for one in goal.value]
    elif [str(held)] == old and len(goal.value) == 1:
        yield _typed_like([held], goal.value[0])
    elif isinstance(held, str) and old:
        yield from _joined(held, old, goal.value)


def rank(goal: Goal, data: Any, at: KeyPath) -> tuple[int, int]:
    """Lower is likelier: under the pool's name, and beside the field's."""
    way = [(at[cut], value_at(data, at[: cut + 1])) for cut in range(len(at))]
    names = [name for step, value in way for name in _names(step, value)]
    own = max((len(name) for name in names if _is_part_of(name, goal.pool)), default=0)
    near = f"{at[-1:]} {dig(value_at(data, at[:-1]), 'key')}".lower()
    words = re.findall("[A-Z]?[a-z]+", goal.field.rpartition("/")[2])
    return -own, -sum(word.lower()[:5] in near for word in words)


def is_about(goal: Goal, step: str | int, value: Any) -> bool:
    """Whether a map's key or its own name is the pool's."""
    return any(_is_part_of(name, goal.pool) for name in _names(step, value))


def _names(step: str | int, value: Any) -> list[str]:
    names = (step, dig(value, "name"), dig(value, "metadata", "name"))
    return [name for name in names if isinstance(name, str) and name]


def _is_part_of(name: str, pool: str) -> bool:
    words = re.sub("(?<=[a-z])(?=[A-Z])|_", "-", name).lower()
    return f"-{words}-" in f"-{pool}-"


def _may_hold(goal: Goal, parent: Any, step: str | int) -> bool:
    """An item is edited with its list, and another requirement's values are not this one's."""
    if isinstance(parent, list):
        return False
    is_requirement = step == "values" and dig(parent, "operator") and dig(parent, "key")
    return not is_requirement or goal.is_entry(parent) or "/" not in str(parent["key"])


def _typed_like(held: list[Any], value: str) -> str | int:
    is_number = _NUMBER.fullmatch(value) and all(isinstance(one, int) for one in held)
    return int(value) if is_number else value


def _joined(held: str, old: list[str], new: list[str]) -> Iterator[str]:
    """A list in a string: `a,b`, `{a,b}`, `"a", "b"` or `['a', 'b']`."""
    items = r"""(?P=quote)([,\s]+)(?P=quote)""".join(map(re.escape, old))
    pattern = rf"""(\s*[\[{{]?\s*)(?P<quote>["']?){items}(?P=quote)(\s*[\]}}]?\s*)"""
    if found := re.fullmatch(pattern, held):
        opening, quote, *gaps, closing = found.groups()
        gap = gaps[0] if gaps else ", " if quote or "[" in opening else ","
        yield opening + gap.join(f"{quote}{one}{quote}" for one in new) + closing
