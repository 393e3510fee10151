"""Read and change one field of a manifest, by a path that names list items."""

from collections.abc import Iterable
from typing import Any

from bot.model.changes import by_value
from bot.model.labels import requirement_name, requirement_named
from bot.model.patches import Path
from bot.model.quantity import parse_quantity
from bot.model.requests import NAMING_KEYS, FieldChange
from bot.sources.documents import Object, dig
from renderers.yaml_splice import KeyPath

REQUIREMENTS = ("spec", "template", "spec", "requirements")
DISRUPTION = ("spec", "disruption")

FLAG_LISTS = ("args", "command")  # an item is named by its flag, and its value follows `=`
END = "-"  # as in a JSON patch, the place after a list's last item

_TIMERS = ("consolidateAfter", "expireAfter", "terminationGracePeriod")
_QUANTITIES = ("requests", "limits", "volumeSize", "averageValue")


def value_of(found: object, path: Path) -> Any:
    """Return the field's value, or None if it is absent."""
    value: Any = found
    for depth, step in enumerate(path):
        holder = path[depth - 1] if depth else ""
        if not isinstance(value, list):
            value = dig(value, step)
        elif (position := position_of(step, value, holder)) is None:
            return None
        elif _is_flag(step, holder):
            return _flag_value(value, position)
        else:
            value = value[position]
    return value


def holds(found: object, change: FieldChange) -> bool:
    """Tell whether the object already is as the change asks."""
    return means_the_same(change.path, value_of(found, change.path), change.value)


def means_the_same(path: KeyPath, one: Any, other: Any) -> bool:
    """Compare two values of a field, so that `0.5` is `500m` and `600s` is `10m`."""
    return bool(_meaning(path, one) == _meaning(path, other))


def write_of(found: object, change: FieldChange) -> tuple[KeyPath, Any]:
    """Return where the change is written, by keys and positions, and what is written there.

    That is the field itself or, if a list lacks the named item, the list with that item added.
    """
    at: KeyPath = ()
    value: Any = found
    for depth, step in enumerate(change.path):
        holder = change.path[depth - 1] if depth else ""
        is_list = value is None and _names_an_item(step, holder)
        if not (is_list or isinstance(value, list)):
            at, value = (*at, step), dig(value, step)
        elif (position := position_of(step, value or [], holder)) is None:
            return at, [*(value or ()), _new_item(holder, change.path[depth:], change.value)]
        elif _is_flag(step, holder):
            return _flag_write(at, value, position, change.value)
        else:
            at, value = (*at, position), value[position]
    return at, change.value


def with_changes(found: Object, changes: Iterable[FieldChange]) -> Object:
    """Return a changed copy. A map or a list that a removal leaves empty goes too."""
    for change in changes:
        found = _with(found, change.path, change.value, "") or {}
    return found


def in_order_of(before: Any, after: Any, path: Path) -> Any:
    """Return `after`, with an item that is new on the path moved to the end of its list."""
    for depth, step in enumerate(path[1:], start=1):
        entries = value_of(after, path[:depth])
        if isinstance(entries, list) and value_of(before, path[: depth + 1]) is None:
            if (position := position_of(step, entries, path[depth - 1])) is not None:
                moved = [*entries[:position], *entries[position + 1 :], entries[position]]
                return _with(after, path[:depth], moved, "")
            break
    return after


def position_of(step: str, entries: list[Any], holder: str) -> int | None:
    names = [_name_of(entry, holder) for entry in entries]
    if step in names:
        return names.index(step)
    return int(step) if step.isdecimal() and int(step[:9]) < len(entries) else None


def _name_of(entry: object, holder: str) -> object:
    if isinstance(entry, str):
        return entry.partition("=")[0]
    if holder == "requirements":
        return requirement_name(dig(entry, "key"), dig(entry, "operator"))
    return dig(entry, NAMING_KEYS.get(holder, "name")) or dig(entry, "resource", "name")


def _new_item(holder: str, path: Path, value: Any) -> Any:
    name = path[0]
    if path == (END,):
        return value
    if _is_flag(name, holder):
        return f"{name}={value}"
    named = {NAMING_KEYS.get(holder, "name"): name}
    if holder == "requirements":
        entry = requirement_named(name)
        named = {"key": entry.key, "operator": entry.operator}
    return _with(named, path[1:], value, "") if path[1:] else named | value


def _with(data: Any, path: Path, value: Any, holder: str) -> Any:
    if not path:
        return value
    step, rest = path[0], path[1:]
    if data is None and _names_an_item(step, holder):
        data = []
    if not isinstance(data, list):
        entries = dict(data) if isinstance(data, dict) else {}
        entries[step] = _with(entries.get(step), rest, value, step)
        if value is None and entries[step] in (None, {}, []):
            del entries[step]
        return entries
    position = position_of(step, data, holder)
    if position is None:
        return data if value is None else [*data, _new_item(holder, path, value)]
    if value is None and not rest:
        width = 2 if _is_flag(step, holder) and _is_spaced(data, position) else 1
        return [*data[:position], *data[position + width :]]
    if _is_flag(step, holder):
        (index,), item = _flag_write((), data, position, value)
    elif rest or not isinstance(value, dict) or step.isdecimal():
        index, item = position, _with(data[position], rest, value, "")
    else:
        index, item = position, _new_item(holder, path, value)
    return [item if at == index else entry for at, entry in enumerate(data)]


def _names_an_item(step: str, holder: str) -> bool:
    return step == END or holder in NAMING_KEYS or _is_flag(step, holder)


def _is_flag(step: str, holder: str) -> bool:
    return holder in FLAG_LISTS and step.startswith("-")


def _is_spaced(words: list[Any], position: int) -> bool:
    following = words[position + 1 : position + 2]
    return "=" not in words[position] and bool(following) and str(following[0])[:1] != "-"


def _flag_value(words: list[Any], position: int) -> str:
    if _is_spaced(words, position):
        return str(words[position + 1])
    _, equals, value = words[position].partition("=")
    return str(value) if equals else "true"


def _flag_write(at: KeyPath, words: list[Any], position: int, value: Any) -> tuple[KeyPath, Any]:
    if value is None:
        return (*at, position), None
    if _is_spaced(words, position):
        return (*at, position + 1), value
    return (*at, position), f"{words[position].partition('=')[0]}={value}"


def _meaning(path: KeyPath, value: Any) -> object:
    if isinstance(value, dict):
        return {key: _meaning((*path, key), inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_meaning(path, inner) for inner in value]
    if value is None or isinstance(value, bool):
        return (repr(value),)  # so that True is not 1
    if path and path[-1] in _TIMERS:
        return by_value(str(value))
    if any(step in _QUANTITIES for step in path[-2:]):
        try:
            return parse_quantity(value)
        except (ValueError, TypeError):
            return value
    return value
