"""Set a field in an overlay that does not set it yet."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from bot.model.requests import NAMING_KEYS, FieldChange
from bot.sources.documents import Object, dig, items
from bot.sources.fields import END, write_of
from bot.sources.files import Files
from bot.sources.formats.goals import Alternatives, Attempt, Goal, splice
from bot.sources.formats.inputs import Written, documents_in
from bot.sources.formats.kustomize.variables import VARIABLE
from bot.sources.formats.matching_values import respelled
from bot.sources.formats.units import Edited, text_of
from renderers import yaml_splice as yaml

Operation = dict[str, Any]


def new_variables(goal: Goal, built: str, homes: Sequence[Written]) -> Iterator[Alternatives]:
    """Set each `${name:=default}` whose default is the field's value."""
    defaults = {found["name"]: found["default"] for found in VARIABLE.finditer(built)}
    for name, default in defaults.items():
        # Quotes around a default are YAML's, once it is substituted.
        for value in respelled(goal, default and default.strip("'\"")):
            if isinstance(value, str):
                yield [splice(home.paths()[0], (*home.at, name), value) for home in homes]


def in_patches(
    goal: Goal, files: Files, paths: Sequence[str], edited: Edited
) -> Iterator[Alternatives]:
    """Write in the object's own manifest, or in a patch of either kind that is there already."""
    ranked: list[tuple[bool, Attempt]] = []
    for path, at, found in _parts(goal, files, paths, edited):
        if goal.is_document(found):
            lacks_block = yaml.value_at(found, goal.at[: len(goal.at) - (not goal.added)]) is None
            ranked += ((lacks_block, attempt) for attempt in _merges(goal, path, at, found))
        elif _are_operations_near(goal, found, is_inline=len(at) > 1):
            new = [operation for operation in _operations(goal) if operation not in found]
            ranked.append((True, Attempt(path, partial(_appended, at, new))))
    yield from ([attempt] for _, attempt in sorted(ranked, key=lambda entry: entry[0]))


def patches_for(goal: Goal, files: Files, paths: Sequence[str], edited: Edited) -> list[Object]:
    """Return a patch for each name that the object may have before any prefix or suffix."""
    documents = (found for _, _, found in _parts(goal, files, paths, edited))
    names = {found["metadata"]["name"] for found in documents if goal.is_document(found)}
    text = "\n".join(map(_as_text, _operations(goal)))
    return [
        {"target": {"kind": goal.kind, "name": name}, "patch": text}
        for name in sorted(names, key=len, reverse=True)
    ]


def new_patches(
    goal: Goal, patches: Sequence[Object], homes: Sequence[Written], edited: Edited
) -> Iterator[Alternatives]:
    """Add one of the patches to one of the homes."""
    for patch in patches:
        for home in homes:
            if goal.at == ("spec", "replicas") and goal.value is not None and home.at == (0,):
                counts = items(dig(home.read(edited), "replicas"))
                count = {"name": patch["target"]["name"], "count": goal.value}
                yield [splice(home.paths()[0], (0, "replicas"), [*counts, count])]
            listed = dig(home.read(edited), "patches") or []
            yield [splice(home.paths()[0], (*home.at, "patches"), [*listed, patch])]


def _merges(goal: Goal, path: str, at: yaml.KeyPath, document: Any) -> Iterator[Attempt]:
    """Yield the field alone, then its whole list: a patch replaces most lists whole."""
    key, value = write_of(document, goal.change)
    if goal.value is not None:
        yield splice(path, (*at, *key), value)
    elif value is None:
        yield splice(path, (*at, *key), None)
    elif goal.change.path[-1] == goal.at[-1]:  # the patch does not name the item yet
        yield splice(path, (*at, *key), value)
    positions = [depth for depth, step in enumerate(goal.at) if isinstance(step, int)]
    if depth := len(goal.at) if goal.added else max(positions, default=0):
        whole = FieldChange(goal.change.path[:depth], goal.block(depth))
        key, value = write_of(document, whole)
        yield splice(path, (*at, *key), value)


def _parts(
    goal: Goal, files: Files, paths: Sequence[str], edited: Edited
) -> Iterator[tuple[str, yaml.KeyPath, Any]]:
    """Yield each document, and each patch that is written inside one."""
    words = (goal.kind, _pointer(goal.at[:2]))
    about = [path for path in paths if any(word in text_of(files, path, edited) for word in words)]
    for path, index, document in documents_in(files, about, edited):
        for at, found in yaml.walk(document):
            if not at or at[-2:] == ("patch", 0) or at[0] == "patchesStrategicMerge":
                yield path, (index, *at), found


def _are_operations_near(goal: Goal, found: Any, is_inline: bool) -> bool:
    """Tell whether a JSON patch is a fitting place for the goal.

    A workload's patch in a file of its own has a subject, such as its `env`, and keeps to it.
    """
    paths = [str(dig(step, "path")) for step in items(found) if dig(step, "op")]
    shared = 1 if goal.kind == "NodePool" or is_inline else max(len(goal.at) - 2, 2)
    return any(path.startswith(_pointer(goal.at[:shared])) for path in paths)


def _appended(at: yaml.KeyPath, operations: Sequence[Operation], text: str) -> str:
    for operation in operations:
        text = yaml.put(text, at, [*yaml.value_at(yaml.load(text), at), operation])
    return text


def _operations(goal: Goal) -> list[Operation]:
    """Return a JSON patch. Its tests fail the build if the base is ever reordered."""
    at = goal.at
    tests = []
    for depth, step in enumerate(at):
        if isinstance(step, int):
            key = NAMING_KEYS.get(str(at[depth - 1]))
            name = (*at[: depth + 1], key) if key else at[: depth + 1]
            tests.append(_operation("test", name, yaml.value_at(goal.found, name)))
    if goal.value is None:
        return [*tests, {"op": "remove", "path": _pointer(at)}]
    if goal.added and goal.old:
        return [*tests, _operation("add", (*at, END), goal.added)]
    if goal.old is not None:
        return [*tests, _operation("replace", at, goal.value)]
    missing = (
        length for length in range(1, len(at) + 1) if yaml.value_at(goal.found, at[:length]) is None
    )
    depth = next(missing)
    return [*tests, _operation("add", at[:depth], goal.block(depth))]


def _operation(verb: str, at: yaml.KeyPath, value: object) -> Operation:
    return {"op": verb, "path": _pointer(at), "value": value}


def _pointer(at: yaml.KeyPath) -> str:
    return "".join(f"/{str(step).replace('~', '~0').replace('/', '~1')}" for step in at)


def _as_text(operation: Operation) -> str:
    if operation["path"].endswith(("/patches", f"/patches/{END}")):  # too long for one line
        return yaml.put("", (0,), [operation]).rstrip("\n")
    return "\n".join(
        f"{'  ' if index else '- '}{key}: {value if key == 'op' else _spelt(key, value)}"
        for index, (key, value) in enumerate(operation.items())
    )


def _spelt(key: str, value: Any) -> str:
    is_plain = key == "path" and not set(value) & set(": #\n")
    return str(value) if is_plain else json.dumps(value)
