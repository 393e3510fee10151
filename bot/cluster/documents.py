"""The bytes of a dump, however it was saved, as JSON documents."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from bot.model.encoding import decode_text
from bot.model.errors import InputError

MAX_DEPTH = 100

_STARTS_AS_JSON = re.compile(r"\s*[\[{]")
# Between JSON documents: blanks, YAML's separator, and the logs in `kubectl cluster-info dump`.
_BETWEEN = re.compile(r"(?:[\s\ufeff]+|---|==== START logs .*?==== END logs [^\n]*)*", re.DOTALL)


def documents(content: bytes, source: str) -> list[msgspec.Raw]:
    return whole_json(content) or documents_in(decode_text(content, source), source)


def whole_json(content: bytes | str) -> list[msgspec.Raw]:
    """Return the one document of what is plain JSON, else none. Bytes are not even copied."""
    try:
        return [msgspec.json.decode(content, type=msgspec.Raw)]
    except (ValueError, RecursionError):
        return []


def documents_in(text: str, source: str) -> list[msgspec.Raw]:
    try:
        if _STARTS_AS_JSON.match(text):
            # Several documents, or a fault, take the slower reader, which can place it.
            return whole_json(text) or _encoded(_json_values(text, source))
        return _encoded(_yaml_values(text, source))
    except RecursionError as error:
        raise InputError(f"{source} is nested deeper than any Kubernetes object.") from error
    # Half of a surrogate pair, thousands of digits, a date as a key, a tag that does not fit...
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise InputError(
            f"{source} holds a key or a value that no Kubernetes object can. "
            "Save the output of `kubectl get ... -o json`."
        ) from error


def _json_values(text: str, source: str) -> Iterator[object]:
    decoder, position = json.JSONDecoder(), 0
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            rest = text[error.pos :].strip()
            cut = "\n" not in rest and not rest.startswith(("}", "]"))
            cause = "ends in the middle of its JSON" if cut else f"is not valid JSON ({error.msg})"
            raise InputError(
                f"{source} {cause} at line {error.lineno}, column {error.colno}. "
                "Dump it again, with kubectl's errors kept out of the file."
            ) from error
        yield value


def _yaml_values(text: str, source: str) -> list[object]:
    import yaml  # ten times as fast as ruamel.yaml, and a dump needs no positions

    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        pass

    for tag in ("timestamp", "value"):  # Kubernetes reads both as strings
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", Loader.construct_yaml_str)
    try:
        _check_shape(yaml.parse(text, Loader), source)
        return [value for value in yaml.load_all(text, Loader) if value is not None]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}" if mark else ""
        raise InputError(
            f"{source} is neither JSON nor valid YAML{place}. "
            "Save the output of `kubectl get ... -o json`, with kubectl's errors kept out."
        ) from error


def _check_shape(events: Iterator[Any], source: str) -> None:
    """Refuse what would exhaust memory, and what a YAML loader would silently drop."""
    import yaml

    depth, top_level = 0, list[str]()
    for event in events:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            raise InputError(f"{source} has a YAML alias at line {line}; kubectl writes none.")
        if isinstance(event, yaml.DocumentStartEvent):
            top_level.clear()
        elif isinstance(event, yaml.CollectionStartEvent):
            depth += 1
            if depth > MAX_DEPTH:
                raise InputError(f"{source} is nested over {MAX_DEPTH} levels deep at line {line}.")
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        elif depth == 1 and getattr(event, "value", None) in ("items", "kind"):
            if event.value in top_level:
                raise InputError(
                    f"{source} starts another YAML document near line {line} without a `---` line. "
                    "Put one between the outputs, or give each as its own --cluster."
                )
            top_level.append(event.value)


def _encoded(values: Iterable[object]) -> list[msgspec.Raw]:
    return [msgspec.Raw(msgspec.json.encode(value)) for value in values]
