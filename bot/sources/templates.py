"""The part of Go's templates that names things: variables, `index` and a few functions.

ApplicationSets and helmfiles build paths with it. Any other action stays as a placeholder.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from bot.sources.documents import dig

_ACTION = re.compile(r"\{\{-?\s*([^{}]*?)\s*-?\}\}")
_TOKEN = re.compile(r'"[^"\\]*"|`[^`]*`|\||[^\s|]+')
_VARIABLE = re.compile(r"\$?\.?[A-Za-z_][\w./\[\]-]*")


def _index(value: Any, *keys: Any) -> Any:
    for key in keys:
        value = value[key]
    return value


_FUNCTIONS: dict[str, Callable[..., object]] = {
    "index": _index,
    "default": lambda fallback, value: value or fallback,
    "lower": str.lower,
    "upper": str.upper,
    "quote": lambda value: json.dumps(_printed(value)),
    "toString": lambda value: _printed(value),
    "toJson": json.dumps,
    "toYaml": json.dumps,  # flow style is YAML too, and needs no indenting
    "indent": lambda width, text: " " * width + text,
    "nindent": lambda width, text: "\n" + " " * width + text,
    "replace": lambda old, new, text: text.replace(old, new),
    "trimPrefix": lambda prefix, text: text.removeprefix(prefix),
    "trimSuffix": lambda suffix, text: text.removesuffix(suffix),
    "normalize": lambda text: normalized(text),
}


def filled(template: str, variables: Mapping[str, object]) -> str:
    def result(action: re.Match[str]) -> str:
        try:
            return _printed(_evaluate(action[1], variables))
        except (LookupError, TypeError, AttributeError):
            return action[0]

    return _ACTION.sub(result, template)


def filled_in(value: object, variables: Mapping[str, object]) -> Any:
    """A parsed document with every string filled."""
    if isinstance(value, dict):
        return {key: filled_in(inner, variables) for key, inner in value.items()}
    if isinstance(value, list):
        return [filled_in(inner, variables) for inner in value]
    return filled(value, variables) if isinstance(value, str) else value


def normalized(name: str) -> str:
    """As Argo CD makes a DNS name of it."""
    return re.sub(r"[^a-z0-9.-]", "-", name.lower()).strip("-.")


def _evaluate(pipeline: str, variables: Mapping[str, object]) -> object:
    stages: list[list[str]] = [[]]
    for token in _TOKEN.findall(pipeline):
        stages.append([]) if token == "|" else stages[-1].append(token)
    piped: list[object] = []
    for stage in stages:
        if stage[0] in _FUNCTIONS and (piped or stage[1:]):
            arguments = (_operand(token, variables) for token in stage[1:])
            piped = [_FUNCTIONS[stage[0]](*arguments, *piped)]
        elif piped or stage[1:]:
            raise LookupError(stage[0])
        else:
            piped = [_operand(stage[0], variables)]
    return piped[0]


def _operand(token: str, variables: Mapping[str, object]) -> object:
    if token[0] in '"`':
        return token[1:-1]
    if token.isdecimal():
        return int(token)
    name = token.lstrip("$.")
    value = variables.get(name, dig(variables, *name.split(".")))
    if value is None or not _VARIABLE.fullmatch(token):
        raise LookupError(token)
    return value


def _printed(value: object) -> str:
    if isinstance(value, dict | list):
        raise TypeError("Go prints a collection in a form of its own")
    return value if isinstance(value, str) else json.dumps(value)
