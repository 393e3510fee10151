"""Terraform's common functions. Any other gives an unknown."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from typing import Any

from bot.sources.terraform.values import (
    NULL,
    Invalid,
    Kind,
    Site,
    Value,
    as_bool,
    as_set,
    as_text,
    from_plain,
    from_sketch,
    is_known,
    items_of,
    merged,
    sites_in,
    unknown,
)
from renderers import yaml_splice as yaml

LONGEST_TEXT = 2**20


def call(name: str, arguments: list[Value]) -> Value:
    try:
        if name in _ON_VALUES and (name in _TAKE_UNKNOWNS or not arguments[0].is_unknown):
            return _ON_VALUES[name](*arguments)
        if name in _ON_DATA and is_known(*arguments):
            data = _ON_DATA[name](*(each.plain for each in arguments))
            return from_plain(data, sites_in(*arguments))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, yaml.YamlError):
        if any(each.data is None for each in arguments):
            raise Invalid from None
    # Terraform converts more types than these do, so a failure here proves nothing.
    return unknown(Value(name), *arguments)


def _lookup(table: Value, key: Value, *default: Value) -> Value:
    if key.is_unknown:
        return unknown(table, key, *default)
    name = as_text(key.data)
    found: Value | None = table.data.get(name)
    if found is None and not default:
        raise Invalid
    return found or default[0].after(table.gaps(name, default[0]))


def _coalesce(*options: Value) -> Value:
    for index, option in enumerate(options):
        if option.is_unknown:
            return unknown(*options[index:])
        if option.data not in (None, "", []):
            passed = (site for each in options[:index] for site in each.sites)
            return option.after(Site(s.kind, s.node, option.plain, s.keys) for s in passed)
    raise Invalid


def _items(value: Value) -> list[Value]:
    if not isinstance(value.data, list):
        raise TypeError  # Python would take a string's characters, or a map's keys
    return value.data


def _concat(*lists: Value) -> Value:
    items = [item for each in lists for item in _items(each)]
    return Value(items).before(site for each in lists for site in each.sites)


def _flattened(value: Value) -> Iterator[Value]:
    for item in value.data:
        if item.is_unknown:
            raise ValueError
        yield from _flattened(item) if isinstance(item.data, list) else [item]


def _encoded(value: Value) -> Value:
    """JSON, which is YAML too."""
    text = json.dumps(value.plain, default=as_text, separators=(",", ":"), sort_keys=True)
    return from_sketch(text, sites_in(value))


def _yaml_encoded(value: Value) -> Value:
    return from_sketch("".join(f"{line}\n" for line in _yaml_lines(value)), sites_in(value))


def _yaml_lines(value: Value) -> Iterator[str]:
    """Block style, since templates indent it under a key of their own."""
    if not (isinstance(value.data, list | dict) and value.data):
        yield json.dumps(value.plain, default=as_text)
        return
    for key, item in items_of(value):
        first, *rest = _yaml_lines(item)
        if isinstance(value.data, list):
            yield from (f"- {first}", *(f"  {line}" for line in rest))
        elif isinstance(item.data, list | dict) and item.data:
            margin = "  " * isinstance(item.data, dict)
            yield from (f"{json.dumps(key.data)}:", *(margin + line for line in (first, *rest)))
        else:
            yield f"{json.dumps(key.data)}: {first}"


def _decoded(text: Value) -> Value:
    (document,) = yaml.load(as_text(text.data))
    whole = [s.node for s in text.sites if s.kind is Kind.TEXT and s.node.text == text.data]

    def convert(data: Any, keys: yaml.KeyPath) -> Value:
        sites = (*(Site(Kind.DOCUMENT, node, data, keys) for node in whole), *text.sites)
        if isinstance(data, dict):
            return Value({str(k): convert(item, (*keys, k)) for k, item in data.items()}, sites)
        if isinstance(data, list):
            return Value([convert(item, (*keys, i)) for i, item in enumerate(data)], sites)
        return from_sketch(data, sites) if isinstance(data, str) else Value(data, sites)

    return convert(document, (0,))


def _format(pattern: str, *arguments: Any) -> str:
    if re.search(r"%[^sdv]", pattern):
        raise ValueError
    rest = iter(arguments)
    return re.sub("%[sdv]", lambda _: as_text(next(rest, None)), pattern)


def _replace(text: str, old: str, new: str) -> str:
    if (len(old) > 1 and old[0] == old[-1] == "/") or len(text) * len(new) > LONGEST_TEXT:
        raise ValueError  # a pattern from outside is never run
    return text.replace(old, new)


def _join(separator: str, items: list[Any]) -> str:
    if len(separator) * len(items) > LONGEST_TEXT:
        raise ValueError
    return separator.join(map(as_text, items))


_TAKE_UNKNOWNS = ("jsonencode", "yamlencode", "yamldecode")
_ON_VALUES: dict[str, Callable[..., Value]] = {
    "coalesce": _coalesce,
    "coalescelist": _coalesce,
    "concat": _concat,
    "element": lambda items, index: _items(items)[index.data % len(items.data)],
    "flatten": lambda items: Value([*_flattened(items)], sites_in(items)),
    "jsondecode": _decoded,
    "jsonencode": _encoded,
    "keys": lambda table: Value([key for key, _ in items_of(table)]),
    "length": lambda value: Value(len(value.data)),
    "lookup": _lookup,
    "merge": merged,
    "nonsensitive": lambda value: value,
    "one": lambda items: _items(items)[0] if items.data else NULL,
    "sensitive": lambda value: value,
    "tobool": lambda value: Value(as_bool(value), value.sites),
    "tolist": lambda items: Value(items.data, items.sites),
    "tomap": lambda table: table,
    "toset": as_set,
    "values": lambda table: Value([item for _, item in items_of(table)]),
    "yamldecode": _decoded,
    "yamlencode": _yaml_encoded,
    "zipmap": lambda keys, items: Value(
        dict(zip(map(as_text, keys.plain), _items(items), strict=True))
    ),
}
_ON_DATA: dict[str, Callable[..., Any]] = {
    "abspath": posixpath.normpath,
    "alltrue": all,
    "anytrue": any,
    "basename": lambda path: posixpath.basename(posixpath.normpath(path)),
    "chomp": lambda text: text.rstrip("\r\n"),
    "compact": lambda items: [item for item in items if item not in (None, "")],
    "contains": lambda items, item: item in items,
    "dirname": posixpath.dirname,
    "distinct": lambda items: list(dict.fromkeys(items)),
    "endswith": str.endswith,
    "format": _format,
    "indent": lambda width, text: _replace(text, "\n", "\n" + " " * min(width, 200)),
    "join": _join,
    "lower": str.lower,
    "max": max,
    "min": min,
    "range": lambda *bounds: list(range(*bounds)[:1024]),
    "replace": _replace,
    "slice": lambda items, start, end: items[start:end],
    "sort": sorted,
    "split": lambda separator, text: text.split(separator),
    "startswith": str.startswith,
    "substr": lambda text, start, size: text[start:] if size < 0 else text[start:][:size],
    "tonumber": lambda text: int(as_text(text)),
    "tostring": as_text,
    "trimprefix": str.removeprefix,
    "trimspace": str.strip,
    "trimsuffix": str.removesuffix,
    "upper": str.upper,
}
