"""Read a configuration file, or say where it is wrong and what would cure it.

No message repeats a value, which may be a token pasted in the wrong place.
"""

import difflib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin

import msgspec
from msgspec.inspect import BoolType, IntType, Metadata, type_info
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from bot.model.errors import InputError
from bot.model.record import Section

Root = TypeVar("Root", bound=Section)
Place = tuple[str | int, ...]


class Mistake(Exception):
    def __init__(self, place: Place, problem: str) -> None:
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place)
        super().__init__(f"{name.removeprefix('.') or 'the file'} {problem}")
        self.place = place


def read_file(path: Path, kind: type[Root], *checks: Callable[[Root], None]) -> Root:
    """Each of `checks` may raise a `Mistake` that no single value shows."""
    try:
        text = path.read_bytes()
        data = YAML(typ="safe", pure=True).load(text)
        data = {} if data is None else data  # only comments
    except OSError as error:
        raise InputError(f"Cannot read the configuration {path}: {error.strerror}.") from error
    except MarkedYAMLError as error:
        problem = str(error.problem).partition(" with value")[0]
        line = error.problem_mark.line + 1
        raise InputError(f"{path}:{line}: this is not valid YAML: {problem}.") from error
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML. Save it as UTF-8 text.") from error

    try:
        _check(data, kind, ())
        config = msgspec.convert(data, kind)
        for check in checks:
            check(config)
    except Mistake as mistake:
        line = _line(YAML(typ="safe", pure=True).compose(text), mistake.place)
        raise InputError(f"{path}:{line}: {mistake}") from None
    return config


def _check(value: object, kind: Any, place: Place) -> None:
    """msgspec finds the same mistakes, but its messages leave out the keys of a mapping."""
    parts = get_args(kind)
    if NoneType in parts:
        if value is not None:
            _check(value, parts[0], place)
    elif get_origin(kind) is tuple:
        if not isinstance(value, list):
            raise Mistake(place, "must be a list: put it in [ ].")
        for index, item in enumerate(value):
            _check(item, parts[0], (*place, index))
    elif get_origin(kind) is dict:
        if not isinstance(value, dict):
            raise Mistake(place, "must be a mapping, with each name as a key.")
        for name, item in value.items():
            _check(name, parts[0], (*place, str(name)))
            _check(item, parts[1], (*place, name))
    elif isinstance(kind, type) and issubclass(kind, Section):
        _check_section(value, kind, place)
    else:
        _check_scalar(value, kind, place)


def _check_section(value: object, kind: type[Section], place: Place) -> None:
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    if not isinstance(value, dict):
        raise Mistake(place, f"must be a mapping. Its keys can be: {', '.join(fields)}.")
    for key, item in value.items():
        if key not in fields:
            raise Mistake((*place, str(key)), f"is not a setting. {suggest(str(key), fields)}")
        _check(item, fields[key].type, (*place, key))
    for field in fields.values():
        if field.required and field.name not in value:
            raise Mistake(place, f"has no {field.name}. Add it.")


def _check_scalar(value: object, kind: Any, place: Place) -> None:
    with suppress(msgspec.ValidationError):
        msgspec.convert(value, kind)
        return
    match type_info(kind):
        case Metadata(extra_json_schema={"description": wanted}):
            pass
        case IntType(ge=int(least), le=int(most)):
            wanted = f"a whole number from {least} to {most}"
        case IntType():
            wanted = "a positive whole number, without quotes"
        case BoolType():
            wanted = "true or false"
        case _:
            wanted = "text"
    raise Mistake(place, f"must be {wanted}.")


def suggest(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices)}."


def _line(node: Node | None, place: Place) -> int:
    """The line of `place`, or of its nearest parent that is written out."""
    line = 0
    for key in place:
        children: dict[str | int, tuple[Node, Node]] = {}
        if isinstance(node, MappingNode):
            children = {str(name.value): (name, child) for name, child in node.value}
        elif isinstance(node, SequenceNode):
            children = {index: (child, child) for index, child in enumerate(node.value)}
        if key not in children:
            break
        start, node = children[key]
        line = start.start_mark.line
    return line + 1
