"""The values in a document that look like the field's, and what each would become."""

import json
import re
from collections.abc import Iterator
from typing import Any

from bot.sources.documents import dig
from bot.sources.fields import means_the_same
from bot.sources.formats.goals import Goal
from renderers.yaml_splice import KeyPath, value_at, walk
from renderers.yaml_splice.scalars import read_plain

_NUMBER = re.compile(r"0|[1-9][0-9]*")
_WORD = re.compile("[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_MOST_UNLIKE = 4
_STEM = 5  # letters, so that `replicas` meets `replicaCount`


def matching_values(goal: Goal, data: Any) -> list[tuple[KeyPath, Any]]:
    """Return each path that holds the field's value with its new value, the likeliest first."""
    found = [
        (at, new)
        for at, held in walk(data)
        for new in respelled(goal, held)
        if at and _may_hold(goal, data, at)
    ]
    found.sort(key=lambda match: rank(goal, data, match[0]))
    # A long file has `2` or `false` in hundreds of places, under keys that are nothing like ours.
    unlike = [match for match in found if not _nearness(goal, data, match[0])]
    dropped = {at for at, _ in unlike[_MOST_UNLIKE:]}
    return [(at, new) for at, new in found if at not in dropped]


def respelled(goal: Goal, held: Any) -> Iterator[Any]:
    """Yield the new value in the form of what is held, if that spells the present value."""
    if held is None:
        return
    assignment = goal.assignment
    if assignment and assignment.old == _as_text(held):
        yield _typed_like(held, assignment.new)
    old, new = goal.old, goal.value
    if isinstance(old, list) and isinstance(new, list) and all(map(_is_scalar, old + new)):
        yield from _respelled_list(held, [*map(_as_text, old)], [*map(_as_text, new)])
    elif not _is_scalar(held):
        if old and held == old:
            yield new
    elif _is_scalar(old) and (
        _as_text(held) == _as_text(old) or means_the_same(goal.at, held, old)
    ):
        yield _typed_like(held, new) if _is_scalar(new) else new


def rank(goal: Goal, data: Any, at: KeyPath) -> tuple[int, ...]:
    """Order places, the likeliest lowest: under the object's name, and spelt like the field."""
    own = strangers = 0
    holder = data
    for step in at:
        holder = value_at(holder, (step,))
        lengths = [len(name) for name in _names(step, holder) if _is_own(goal, name)]
        own += max(lengths, default=0)
        strangers += not lengths and isinstance(step, str) and step not in goal.at
    return -own, -_nearness(goal, data, at), strangers


def is_about(goal: Goal, step: str | int, value: Any) -> bool:
    """Tell whether a map's key or its own name is the object's, or its container's."""
    return any(_is_own(goal, name) for name in _names(step, value))


def _nearness(goal: Goal, data: Any, at: KeyPath) -> int:
    """Count the words of the field that the end of the path has too."""
    near = f"{at[-3:]} {dig(value_at(data, at[:-1]), 'key')}".lower()
    steps = [step.rpartition("/")[2] for step in goal.change.path[-2:]]
    words = _WORD.findall(" ".join([goal.assignment.name] if goal.assignment else steps))
    return sum(word.lower()[:_STEM] in near for word in words)


def _names(step: str | int, value: Any) -> list[str]:
    names = (step, dig(value, "name"), dig(value, "metadata", "name"))
    return [name for name in names if isinstance(name, str) and name]


def _is_own(goal: Goal, name: str) -> bool:
    words = re.sub("(?<=[a-z])(?=[A-Z])|_", "-", name).lower()
    return any(f"-{words}-" in f"-{own}-" for own in goal.names)


def _may_hold(goal: Goal, data: Any, at: KeyPath) -> bool:
    parent = value_at(data, at[:-1])
    if isinstance(parent, list):  # an item is edited with its list, unless the field is an item
        return isinstance(goal.at[-1], int)
    if at[-1] == "values" and dig(parent, "operator") and "/" in str(dig(parent, "key")):
        return parent["key"] in goal.names  # another requirement's values are not this one's
    return True


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int | float)


def _as_text(value: object) -> str | None:
    if isinstance(value, str):
        return value
    return json.dumps(value) if _is_scalar(value) else None


def _typed_like(held: Any, new: Any) -> Any:
    text = _as_text(new)
    if isinstance(held, str):
        return new if isinstance(read_plain(held), str) else text
    plain = read_plain(str(text))
    return plain if _as_text(plain) == text else new


def _respelled_list(held: Any, old: list[Any], new: list[Any]) -> Iterator[Any]:
    def typed(like: list[Any]) -> list[Any]:
        are_numbers = all(isinstance(item, int) for item in like)
        return [int(item) if are_numbers and _NUMBER.fullmatch(item) else item for item in new]

    if isinstance(held, list):
        if old and [*map(_as_text, held)] == old:
            yield typed(held)
    elif [_as_text(held)] == old and len(new) == 1:
        yield typed([held])[0]
    elif isinstance(held, str) and old and old[0] in held:
        yield from _joined(held, old, new)


def _joined(held: str, old: list[str], new: list[str]) -> Iterator[str]:
    """Respell a list in a string: `a,b`, `{a,b}`, `"a", "b"` or `['a', 'b']`."""
    items = r"""(?P=quote)([,\s]+)(?P=quote)""".join(map(re.escape, old))
    pattern = rf"""(\s*[\[{{]?\s*)(?P<quote>["']?){items}(?P=quote)(\s*[\]}}]?\s*)"""
    if found := re.fullmatch(pattern, held):
        opening, quote, *gaps, closing = found.groups()
        gap = gaps[0] if gaps else ", " if quote or "[" in opening else ","
        yield opening + gap.join(f"{quote}{item}{quote}" for item in new) + closing
