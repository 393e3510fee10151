"""The values that a text holds, and what an edit should turn them into."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from renderers.yaml_splice.tree import KeyPath

Scalar: TypeAlias = str | int | float | None
Data: TypeAlias = Scalar | Sequence["Data"] | Mapping[str, "Data"]

ABSENT = object()


def plain(data: Data) -> Any:
    """Return the value in the types that `load` gives."""
    if isinstance(data, Scalar):
        return data
    if isinstance(data, Mapping):
        return {key: plain(inner) for key, inner in data.items()}
    return [plain(item) for item in data]


def same(one: Any, other: Any) -> bool:
    """Compare two values. Unlike `==`, tell `true` from 1."""
    if one is other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(map(same, one.values(), map(other.get, one)))
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def find(data: Any, path: KeyPath) -> Any:
    """Return the value at a path, or ABSENT. It does not look into strings."""
    for step in path:
        if isinstance(data, dict):
            data = data.get(step, ABSENT)
        elif isinstance(data, list) and isinstance(step, int) and 0 <= step < len(data):
            data = data[step]
        else:
            return ABSENT
    return data


def with_value(data: Any, path: KeyPath, value: object) -> Any:
    """Return a copy with one value changed. What an alias shares with it stays as it was.

    An index equal to a list's length adds an item. ABSENT removes the value.
    """
    if not path:
        return value
    step, rest = path[0], path[1:]
    if data is None and step == 0:
        data = []
    if isinstance(data, list):
        if not isinstance(step, int) or not 0 <= step <= len(data):
            return data
        item = with_value(data[step] if step < len(data) else None, rest, value)
        return [*data[:step], *([] if item is ABSENT else [item]), *data[step + 1 :]]
    entries = dict(data) if isinstance(data, dict) else {}
    entries[step] = with_value(entries.get(step), rest, value)
    if entries[step] is ABSENT:
        del entries[step]
    return entries
