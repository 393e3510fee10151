"""Terraform's common functions. Any other gives an unknown."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from bot.sources.formats.terraform.conversions import (
    Unsure,
    are_equal,
    as_list,
    as_map,
    as_number,
    as_sequence,
    as_whole,
    from_number,
    require_one_type,
    unified,
)
from bot.sources.formats.terraform.values import (
    NULL,
    Invalid,
    Site,
    Value,
    ValueKind,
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
from renderers.yaml_splice.nodes import YamlNode, parse

LONGEST_TEXT = 2**20
_LONGEST_RANGE = 1024
# Unquoted YAML that Terraform reads by other rules than kubectl, such as `010` or a date.
_YAML_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,8})?")
_YAML_DATE = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ][0-9 ].*)?")
_YAML_ODD_KEY = re.compile(r"[yn~]|yes|no|on|off|null|[-+]?(0\w+|[0-9]*\.[0-9]+)", re.IGNORECASE)
_ESCAPED_IN_JSON = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}


def call(name: str, arguments: list[Value]) -> Value:
    try:
        if name in _ON_VALUES and (name in _TAKE_UNKNOWNS or not arguments[0].is_unknown):
            return _ON_VALUES[name](*arguments)
        if name in _ON_DATA and is_known(*arguments):
            function, *parameters = _ON_DATA[name]
            if name in _REPEAT_LAST_PARAMETER:
                parameters = (parameters + parameters[-1:] * len(arguments))[: len(arguments)]
            pairs = zip(parameters, arguments, strict=True)
            data = function(*(convert(argument) for convert, argument in pairs))
            # Each of these makes a list, but for a slice, which is of the kind that it is cut from.
            is_typed = name != "slice" or arguments[0].is_typed
            return replace(from_plain(data, sites_in(*arguments)), is_typed=is_typed)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, yaml.YamlError):
        if arguments and arguments[0].data is None and name not in _TAKE_NULL:
            raise Invalid from None
    # Terraform converts more types than these do, so a failure here proves nothing.
    return unknown(Value(name), *arguments)


def _text(value: Value) -> str:
    return as_text(value.data)


def _ascii(value: Value) -> str:
    """Return text that is ASCII. Python counts and cases any other by rules of its own."""
    text = _text(value)
    if not text.isascii() or "\r\n" in text:
        raise Unsure
    return text


def _texts(value: Value) -> list[str]:
    return [_text(item) for item in as_list(value)]


def _bools(value: Value) -> list[bool]:
    if value.is_typed and not value.data:
        raise Unsure  # an empty list of numbers is an error
    return [item.data is not None and as_bool(item) for item in as_list(value)]


def _same(value: Value) -> Value:
    return value


def _lookup(table: Value, key: Value, default: Value | None = None) -> Value:
    if key.is_unknown:
        return unknown(table, key, *filter(None, [default]))
    name = as_text(key.data)
    if table.is_typed and default:
        require_one_type([*as_map(table).values(), default])
    if found := as_map(table).get(name):
        return found
    if default is None:
        raise Invalid
    return default.after(table.gaps(name, default))


def _first(options: list[Value], empty: Any) -> Value:
    for index, option in enumerate(options):
        if option.is_unknown:
            return unknown(*options[index:])
        if option.data not in (None, empty):
            passed = (site for earlier in options[:index] for site in earlier.sites)
            return option.after(
                Site(site.kind, site.node, option.plain, site.keys) for site in passed
            )
    raise Invalid


def _coalesce(*options: Value) -> Value:
    return _first(unified([*options]), "")


def _coalescelist(*options: Value) -> Value:
    for option in options:
        if not option.is_unknown:
            as_sequence(option)
    return _first([*options], [])


def _concat(*lists: Value) -> Value:
    items = [item for value in lists for item in as_sequence(value)]
    is_typed = all(value.is_typed for value in lists)
    if is_typed:
        require_one_type(items)
    return Value(items, is_typed=is_typed).before(site for value in lists for site in value.sites)


def _element(items: Value, index: Value) -> Value:
    if index.is_unknown or as_whole(index) < 0:
        raise Unsure  # releases differ on a negative index
    return as_sequence(items)[as_whole(index) % len(items.data)]


def _length(value: Value) -> Value:
    return Value(len(_ascii(value) if isinstance(value.data, str) else value.data))


def _merge(*layers: Value) -> Value:
    for layer in layers:
        if layer.data is not None and not layer.is_unknown:
            as_map(layer)
    return merged(*layers)


def _one(value: Value) -> Value:
    (item,) = as_list(value) or [NULL]
    return item


def _keys(table: Value) -> Value:
    return Value([Value(key) for key in sorted(as_map(table))], is_typed=table.is_typed)


def _values(table: Value) -> Value:
    return Value([table.data[key] for key in sorted(as_map(table))], is_typed=table.is_typed)


def _to_list(value: Value) -> Value:
    if value.data is None:
        return value
    return Value(unified(as_list(value)), value.sites, is_typed=True)


def _to_map(value: Value) -> Value:
    if value.data is None:
        return value
    entries = as_map(value)
    return replace(
        value, data=dict(zip(entries, unified([*entries.values()]), strict=True)), is_typed=True
    )


def _zipmap(keys: Value, items: Value) -> Value:
    if not is_known(keys):
        raise Unsure
    return Value(dict(zip(_texts(keys), as_sequence(items), strict=True)), is_typed=items.is_typed)


def _flattened(value: Value) -> Iterator[Value]:
    for item in as_list(value):
        if item.is_unknown or item.data is None:
            raise Unsure
        yield from _flattened(item) if isinstance(item.data, list) else [item]


def _encoded(value: Value) -> Value:
    """Encode a value as JSON."""
    return from_sketch(_json(value).translate(_ESCAPED_IN_JSON), sites_in(value))


def _json(value: Value) -> str:
    if isinstance(value.data, list):
        return f"[{','.join(map(_json, value.data))}]"
    if isinstance(value.data, dict):
        return f"{{{','.join(f'{_json(key)}:{_json(item)}' for key, item in items_of(value))}}}"
    if isinstance(value.data, float):
        return as_text(value.data)
    return json.dumps(value.plain, default=as_text, ensure_ascii=False)


def _yaml_encoded(value: Value) -> Value:
    return from_sketch("".join(f"{line}\n" for line in _yaml_lines(value)), sites_in(value))


def _yaml_lines(value: Value) -> Iterator[str]:
    """Yield YAML in block style, since templates indent it under a key of their own."""
    if not (isinstance(value.data, list | dict) and value.data):
        yield _json(value)
        return
    for key, item in items_of(value):
        first, *rest = _yaml_lines(item)
        if isinstance(value.data, list):
            yield from (f"- {first}", *(f"  {line}" for line in rest))
        elif isinstance(item.data, list | dict) and item.data:
            margin = "  " if isinstance(item.data, dict) else ""
            yield from (f"{json.dumps(key.data)}:", *(margin + line for line in (first, *rest)))
        else:
            yield f"{json.dumps(key.data)}: {first}"


def _decoded(text: Value) -> Value:
    source = as_text(text.data)
    (document,) = parse(source).children
    doubted = dict(_doubted_scalars(document, source))
    whole = [
        site.node
        for site in text.sites
        if site.kind is ValueKind.TEXT and site.node.text == text.data
    ]

    def convert(data: Any, keys: yaml.KeyPath) -> Value:
        sites = (*(Site(ValueKind.DOCUMENT, node, data, keys) for node in whole), *text.sites)
        if isinstance(data, dict):
            return Value({str(k): convert(item, (*keys, k)) for k, item in data.items()}, sites)
        if isinstance(data, list):
            return Value([convert(item, (*keys, i)) for i, item in enumerate(data)], sites)
        if not isinstance(data, bool) and data in doubted:
            return unknown(Value(doubted[data]))
        return from_sketch(data, sites) if isinstance(data, str) else Value(data, sites)

    return convert(document.data, (0,))


def _doubted_scalars(document: YamlNode, source: str) -> Iterator[tuple[Any, str]]:
    """Yield each value that Terraform may read otherwise, with its text."""
    for node in document.walk():
        if any(not key.quote and _YAML_ODD_KEY.fullmatch(key.data) for key in node.keys):
            raise Unsure
        if node.kind == "scalar" and not node.quote:
            written = source[node.body : node.end]
            is_number = type(node.data) in (int, float)
            if _YAML_DATE.fullmatch(written) or (is_number and not _YAML_NUMBER.fullmatch(written)):
                yield node.data, written


def _json_decoded(text: Value) -> Value:
    json.loads(_text(text), parse_constant=int)  # YAML takes more, and Python takes NaN
    return _decoded(text)


def _format(pattern: str, *arguments: Value) -> str:
    texts = re.split("%[sdv]", pattern)
    if "%" in "".join(texts):
        raise Unsure
    result = texts[0]
    for verb, argument, text in zip(re.findall("%.", pattern), arguments, texts[1:], strict=True):
        is_small = isinstance(argument.data, int) and abs(argument.data) < 10**6
        if verb == "%v" and not (is_small or isinstance(argument.data, str)):
            raise Unsure  # it may be written with an exponent, or as JSON
        result += (str(as_whole(argument)) if verb == "%d" else _text(argument)) + text
    return result


def _replace(text: str, old: str, new: str) -> str:
    if (len(old) > 1 and old[0] == old[-1] == "/") or len(text) * len(new) > LONGEST_TEXT:
        raise ValueError  # a pattern from outside is never run
    return text.replace(old, new)


def _indent(width: int, text: str) -> str:
    if not 0 <= width <= 200:
        raise Unsure
    return _replace(text, "\n", "\n" + " " * width)


def _join(separator: str, items: list[str]) -> str:
    if len(separator) * len(items) > LONGEST_TEXT:
        raise ValueError
    return separator.join(items)


def _clean(path: str) -> str:
    return posixpath.normpath(re.sub("^/+", "/", path))


def _basename(path: str) -> str:
    return posixpath.basename(path.rstrip("/")) or ("/" if path else ".")


def _compact(items: list[Value]) -> list[str]:
    return [_text(item) for item in items if item.data not in (None, "")]


def _contains(items: list[Value], sought: Value) -> bool:
    if sought.data is None:
        raise Unsure
    return any(are_equal(item, sought) for item in items)


def _distinct(items: list[Value]) -> list[Any]:
    return list(dict.fromkeys(item.plain for item in unified(items)))


def _range(*bounds: int) -> list[int]:
    if len(bounds) < 3:
        start, end = bounds if len(bounds) == 2 else (0, *bounds)
        bounds = (start, end, -1 if end < start else 1)
    numbers = range(*bounds)
    if len(numbers) > _LONGEST_RANGE or (numbers.stop - numbers.start) * numbers.step < 0:
        raise Invalid
    return list(numbers)


def _slice(items: list[Value], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise Invalid
    return [item.plain for item in items[start:end]]


def _substr(text: str, start: int, size: int) -> str:
    if start < 0 and (size == 0 or -start > len(text)):
        raise Unsure
    return text[start:] if size < 0 else text[start:][:size]


def _to_bool(value: Value) -> Value:
    return value if value.data is None else Value(as_bool(value), value.sites)


def _to_number(value: Value) -> int | float | None:
    return None if value.data is None else from_number(as_number(value))


def _to_text(value: Value) -> str | None:
    return None if value.data is None else _text(value)


_TAKE_UNKNOWNS = ("jsonencode", "yamlencode", "yamldecode")
_REPEAT_LAST_PARAMETER = ("format", "max", "min", "range")
_TAKE_NULL = ("coalesce", "coalescelist", "merge", "tolist", "tomap")
_ON_VALUES: dict[str, Callable[..., Value]] = {
    "coalesce": _coalesce,
    "coalescelist": _coalescelist,
    "concat": _concat,
    "element": _element,
    "flatten": lambda items: Value([*_flattened(items)], sites_in(items)),
    "jsondecode": _json_decoded,
    "jsonencode": _encoded,
    "keys": _keys,
    "length": _length,
    "lookup": _lookup,
    "merge": _merge,
    "nonsensitive": _same,
    "one": _one,
    "sensitive": _same,
    "tobool": _to_bool,
    "tolist": _to_list,
    "tomap": _to_map,
    "toset": as_set,
    "values": _values,
    "yamldecode": _decoded,
    "yamlencode": _yaml_encoded,
    "zipmap": _zipmap,
}
# Each function, then how each of its arguments is converted.
_ON_DATA: dict[str, list[Callable[..., Any]]] = {
    "abspath": [_clean, _text],
    "alltrue": [all, _bools],
    "anytrue": [any, _bools],
    "basename": [_basename, _text],
    "chomp": [lambda text: text.rstrip("\r\n"), _text],
    "compact": [_compact, as_list],
    "contains": [_contains, as_list, _same],
    "dirname": [lambda path: _clean(posixpath.dirname(path)), _text],
    "distinct": [_distinct, as_list],
    "endswith": [str.endswith, _text, _text],
    "format": [_format, _text, _same],
    "indent": [_indent, as_whole, _text],
    "join": [_join, _text, _texts],
    "lower": [str.lower, _ascii],
    "max": [lambda *numbers: from_number(max(numbers)), as_number],
    "min": [lambda *numbers: from_number(min(numbers)), as_number],
    "range": [_range, as_whole],
    "replace": [_replace, _text, _text, _text],
    "slice": [_slice, as_sequence, as_whole, as_whole],
    "sort": [sorted, _texts],
    "split": [lambda separator, text: text.split(separator), _text, _text],
    "startswith": [str.startswith, _text, _text],
    "substr": [_substr, _ascii, as_whole, as_whole],
    "tonumber": [_to_number, _same],
    "tostring": [_to_text, _same],
    "trimprefix": [str.removeprefix, _text, _text],
    "trimspace": [str.strip, _text],
    "trimsuffix": [str.removesuffix, _text, _text],
    "upper": [str.upper, _ascii],
}
