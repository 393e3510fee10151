"""The part of Go's templates that names things: variables, `index` and a few functions.

ApplicationSets and helmfiles build paths with it. Any other action stays as a placeholder.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from bot.sources.documents import dig
from bot.sources.patterns import UNKNOWN

_ACTION = re.compile(r"\{\{-?\s*([^{}]*?)\s*-?\}\}")
_MOST_CONDITIONS = 500
_TOKEN = re.compile(r'"[^"\\]*"|`[^`]*`|\||[^\s|]+')
_PARENTHESES = re.compile(r"\(([^()]*)\)")
_BLOCK = re.compile(r"(else if|if|else|end|range|with|define|block)\b\s*(.*)", re.DOTALL)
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
    "eq": lambda one, *others: one in others,
    "ne": lambda one, other: one != other,
    "not": lambda value: not value,
    "and": lambda *values: next((value for value in values if not value), values[-1]),
    "or": lambda *values: next((value for value in values if value), values[-1]),
}


def filled(template: str, variables: Mapping[str, object]) -> str:
    def result(action: re.Match[str]) -> str:
        try:
            return _printed(_evaluate(action[1], variables))
        except (LookupError, TypeError, AttributeError):
            return action[0]

    return _ACTION.sub(result, template)


def decided(template: str, variables: Mapping[str, object]) -> str:
    """Drop the branches that are surely not taken. An `if` that cannot be decided stays."""
    for _ in range(_MOST_CONDITIONS):
        if (shorter := _one_decided(template, variables)) is None:
            break
        template = shorter
    return template


def _one_decided(template: str, variables: Mapping[str, object]) -> str | None:
    blocks: list[list[re.Match[str]]] = []
    for action in _ACTION.finditer(template):
        word = found[1] if (found := _BLOCK.fullmatch(action[1])) else None
        if word in ("if", "range", "with", "define", "block"):
            blocks.append([])
        if word and blocks:
            blocks[-1].append(action)
        if word == "end" and blocks:
            block = blocks.pop()
            if (kept := _branch(block, variables)) is not None:
                before, after = template[: block[0].start()], template[action.end() :]
                return before + kept + after
    return None


def filled_in(value: object, variables: Mapping[str, object]) -> Any:
    """Return a parsed document with every string filled."""
    if isinstance(value, dict):
        return {key: filled_in(inner, variables) for key, inner in value.items()}
    if isinstance(value, list):
        return [filled_in(inner, variables) for inner in value]
    return filled(value, variables) if isinstance(value, str) else value


def normalized(name: str) -> str:
    """Return the DNS name that Argo CD makes of it."""
    return re.sub(r"[^a-z0-9.-]", "-", name.lower()).strip("-.")


def _branch(block: Sequence[re.Match[str]], variables: Mapping[str, object]) -> str | None:
    for action, following in pairwise(block):
        word, condition = _BLOCK.findall(action[1])[0]
        try:
            if word not in ("if", "else if") and (word, condition) != ("else", ""):
                return None
            if word == "else" or _evaluate(condition, variables):
                return action.string[action.end() : following.start()]
        except (LookupError, TypeError, AttributeError):
            return None
    return ""


def _evaluate(pipeline: str, variables: Mapping[str, object]) -> object:
    while inner := _PARENTHESES.search(pipeline):
        name = f"_{len(variables)}"
        variables = {**variables, name: _evaluate(inner[1], variables)}
        pipeline = f"{pipeline[: inner.start()]} {name} {pipeline[inner.end() :]}"
    stages: list[list[str]] = [[]]
    for token in _TOKEN.findall(pipeline):
        if token == "|":
            stages.append([])
        else:
            stages[-1].append(token)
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
    if token in ("true", "false"):
        return token == "true"
    name = token.lstrip("$.")
    value = variables.get(name, dig(variables, *name.split(".")))
    if (
        value is None
        or (isinstance(value, str) and UNKNOWN in value)
        or not _VARIABLE.fullmatch(token)
    ):
        raise LookupError(token)
    return value


def _printed(value: object) -> str:
    if isinstance(value, dict | list):
        raise TypeError("Go prints a collection in a form of its own")
    return value if isinstance(value, str) else json.dumps(value)
