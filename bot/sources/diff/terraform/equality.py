"""Whether two values of an argument are the same to Terraform."""

import json
from typing import Any

from bot.sources.formats.terraform.values import Unknown, Value
from bot.sources.patterns import UNKNOWN_MARK

_UNORDERED = ("subnet_ids", "taints", "vpc_security_group_ids")


def comparable(key: str, value: Value) -> Any:
    """Spell a value as Terraform compares it: `3` is `"3"`, null is absent, a set has no order."""
    if isinstance(value.data, dict):
        return {k: comparable("", v) for k, v in value.data.items() if v.data is not None}
    if isinstance(value.data, list):
        items = [comparable("", item) for item in value.data]
        return sorted(items, key=_json) if key in _UNORDERED else items
    return _json(value.data) if isinstance(value.data, int | float) else value.plain


def may_equal(one: Any, other: Any) -> bool:
    if isinstance(one, Unknown) or isinstance(other, Unknown):
        sketch, rest = (one, other) if isinstance(one, Unknown) else (other, one)
        if isinstance(rest, Unknown):
            ours, theirs = (UNKNOWN_MARK.findall(side.sketch) for side in (sketch, rest))
            return ours != theirs or sketch == rest
        return sketch.may_be(rest) if isinstance(rest, str) else True
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(may_equal, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(may_equal(one[k], other[k]) for k in one)
    return bool(one == other)


def _json(data: Any) -> str:
    return json.dumps(data, sort_keys=True, ensure_ascii=False, default=lambda part: part.sketch)


def shown(value: Value) -> str:
    """Spell a value for people. One that is not set is empty."""
    data = value.plain
    if isinstance(data, list) and all(isinstance(item, str) for item in data):
        data = ", ".join(data)
    text = "" if data is None else data if isinstance(data, str) else _json(data).strip('"')
    text = UNKNOWN_MARK.sub("(unknown)", text)
    return text if len(text) <= 200 else f"({len(text):,} characters)"
