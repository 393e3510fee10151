"""Read a configuration file, or say where it is wrong and what would cure it.

No message repeats a value, which may be a token pasted in the wrong place.
"""

import difflib
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec
from msgspec.inspect import BoolType, FloatType, IntType, LiteralType, Metadata, StrType, type_info
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from bot.config_file.document import Unreadable, load, shown
from bot.model.errors import InputError
from bot.model.record import ConfigSection

Root = TypeVar("Root", bound=ConfigSection)
Place = tuple[str | int, ...]

MOST_BYTES = 256 * 1024


class ConfigError(InputError):
    def __init__(self, file: str, line: int, problem: str) -> None:
        super().__init__(file, line, problem)  # all three, so that it can be pickled
        self.file = file
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.problem}"


class Mistake(Exception):
    def __init__(self, place: Place, problem: str) -> None:
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{shown(key)}" for key in place)
        super().__init__(f"{name.removeprefix('.') or 'the file'} {problem}")
        self.place = place


def read_file(path: Path, kind: type[Root], *checks: Callable[[Root], None]) -> Root:
    return parse(content_of(path), str(path), kind, *checks)


def content_of(path: Path) -> bytes:
    """No more than it takes for `parse` to refuse a file that is too large."""
    try:
        with path.open("rb") as file:
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the configuration {path}: {error.strerror}.") from error


def parse(content: bytes, file: str, kind: type[Root], *checks: Callable[[Root], None]) -> Root:
    """Each of `checks` may raise a `Mistake` that no single value shows."""
    if len(content) > MOST_BYTES:
        raise ConfigError(file, 1, f"the file is over {MOST_BYTES // 1024} KiB. Shorten it.")
    try:
        data, tree = load(content)
    except Unreadable as error:
        raise ConfigError(file, error.line, str(error)) from None
    if isinstance(data, dict):
        data.pop("$schema", None)
    try:
        config = msgspec.convert(_checked(data, kind, ()), kind)
        for place, problem in config.mistakes():
            raise Mistake(place, problem)
        for check in checks:
            check(config)
    except Mistake as mistake:
        raise ConfigError(file, _line(tree, mistake.place), str(mistake)) from None
    return config


def _checked(value: object, declared: Any, place: Place) -> object:
    """msgspec finds the same mistakes, but its messages leave out the keys of a mapping.

    A section or a list with nothing under its key is an empty one.
    """
    kind = _bare(declared)
    parts = get_args(kind)
    if NoneType in parts:
        return None if value is None else _checked(value, parts[0], place)
    if get_origin(kind) is tuple:
        return _checked_list([] if value is None else value, declared, place)
    if get_origin(kind) is dict:
        if not isinstance(value, dict):
            raise Mistake(place, "must be a mapping, with each name as a key.")
        return {
            _checked(name, parts[0], (*place, str(name))): _checked(item, parts[1], (*place, name))
            for name, item in value.items()
        }
    if _fields(kind):
        return _checked_section({} if value is None else value, kind, place)
    with suppress(msgspec.ValidationError, OverflowError):
        return msgspec.convert(value, declared)
    raise Mistake(place, _wanted(value, declared))


def _checked_list(value: object, declared: Any, place: Place) -> list[object]:
    if not isinstance(value, list):
        raise Mistake(place, "must be a list: put it in [ ].")
    most = next(filter(None, (getattr(x, "max_length", 0) for x in get_args(declared))), None)
    if most and len(value) > most:
        raise Mistake(place, f"has {len(value)} entries. Keep at most {most}.")
    kind = get_args(_bare(declared))[0]
    return [_checked(item, kind, (*place, index)) for index, item in enumerate(value)]


def _checked_section(value: object, kind: type[ConfigSection], place: Place) -> dict[str, object]:
    fields, checked = _fields(kind), {}
    if not isinstance(value, dict):
        raise Mistake(
            place, f"must be a mapping. Its keys can be: {', '.join(fields)}. Write `key: value`."
        )
    for key, item in value.items():
        if key not in fields:
            name = _as_written(key)
            raise Mistake((*place, name), f"is not a setting. {_cure_for_key(name, kind)}")
        checked[key] = _checked(item, fields[key].type, (*place, key))
    for field in fields.values():
        if field.required and field.name not in value:
            raise Mistake(place, f"has no {field.name}. Add it.")
    return checked


def _as_written(key: object) -> str:
    too_long = isinstance(key, int) and key.bit_length() > 64  # Python refuses to print some
    return "a number" if too_long else str(key)


def _bare(kind: Any) -> Any:
    return get_args(kind)[0] if get_origin(kind) is Annotated else kind


def _fields(kind: Any) -> dict[str, msgspec.structs.FieldInfo]:
    """Empty, unless it is a section."""
    is_section = isinstance(kind, type) and issubclass(kind, ConfigSection)
    return {field.name: field for field in msgspec.structs.fields(kind)} if is_section else {}


def _wanted(value: object, kind: Any) -> str:
    info = type_info(kind)
    match info:
        case Metadata(type=StrType(pattern=str()), extra_json_schema={"description": wanted}):
            return f"must be {wanted}."
    match info.type if isinstance(info, Metadata) else info:
        case LiteralType(values=choices):
            word = value if isinstance(value, str) else ""
            return f"is not one of the choices. {suggest(word, map(str, choices))}"
        case IntType(ge=int(least), le=int(most)):
            wanted = f"a whole number from {least} to {most}"
            wanted += ". Leave out any unit or quotes" if isinstance(value, str) else ""
        case IntType():
            wanted = "a positive whole number, without quotes"
        case FloatType(ge=least_number, le=most_number):
            wanted = f"a number from {least_number} to {most_number}, with no unit or quotes"
        case BoolType():
            wanted = "true or false"
        case _:
            wanted = "text"
    return f"must be {wanted}."


def _cure_for_key(key: str, kind: type[ConfigSection]) -> str:
    fields = _fields(kind)
    for name, field in fields.items():
        for inner in _fields(_bare(field.type)):
            if _letters(inner) == _letters(key):
                return f"Did you mean {inner}, indented under {name}?"
    return suggest(key, fields)


def suggest(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    spellings = {_letters(each): each for each in choices}
    if close := difflib.get_close_matches(_letters(word), spellings, n=1):
        return f"Did you mean {spellings[close[0]]}?"
    return f"Use one of: {', '.join(choices)}."


def _letters(word: str) -> str:
    """The same for snake_case, kebab-case and camelCase."""
    return re.sub(r"[-_ ]", "", word[:200]).lower()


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
