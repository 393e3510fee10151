"""Set a field in an overlay that does not set it yet."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from bot.sources.documents import dig
from bot.sources.edit.goals import Alternatives, Goal, Splice
from bot.sources.edit.holders import rewritten
from bot.sources.fields import DISRUPTION, REQUIREMENTS
from bot.sources.files import Files
from bot.sources.formats.inputs import Written, documents_in
from bot.sources.formats.kustomize.variables import VARIABLE
from bot.sources.formats.units import Edited, text_of
from renderers import yaml_splice as yaml

_ABOUT_POOLS = re.compile("NodePool|/spec/(template/spec/requirements|disruption|limits)")


def new_variables(goal: Goal, built: str, homes: Sequence[Written]) -> Iterator[Alternatives]:
    """For each `${name:=default}` whose default is the field's value."""
    defaults = {found["name"]: found["default"] for found in VARIABLE.finditer(built)}
    for name, default in defaults.items():
        for value in rewritten(goal, default):
            if isinstance(value, str):
                yield [Splice(home.paths()[0], (*home.at, name), value) for home in homes]


def in_patches(
    goal: Goal, files: Files, paths: Sequence[str], edited: Edited
) -> Iterator[Alternatives]:
    """In the pool's own manifest, or in a patch of either kind that is there already."""
    block = REQUIREMENTS if goal.is_requirement else DISRUPTION
    splices = []
    for path, at, found in _parts(files, paths, edited):
        if _is_pool(goal, found):
            has_block = yaml.value_at(found, block) is not None
            if not goal.is_requirement:
                splices.append((not has_block, Splice(path, (*at, *block, goal.field), goal.value)))
            elif goal.is_new or not has_block:  # a patch replaces a NodePool's lists whole
                own = [*yaml.value_at(found, block), goal.entry] if has_block else goal.block
                splices.append((not has_block, Splice(path, (*at, *block), own)))
        elif _is_operations(found):
            splices.append((True, Splice(path, at, [*found, _operations(goal)[-1]])))
    yield from ([splice] for _, splice in sorted(splices, key=lambda ranked: ranked[0]))


def new_patches(
    goal: Goal, files: Files, paths: Sequence[str], homes: Sequence[Written], edited: Edited
) -> Iterator[Alternatives]:
    """A patch's target has the name from before any prefix or suffix."""
    pools = (found for _, _, found in _parts(files, paths, edited) if _is_pool(goal, found))
    text = "\n".join(
        f"{'  ' if index else '- '}{key}: {value if key != 'value' else json.dumps(value)}"
        for operation in _operations(goal)
        for index, (key, value) in enumerate(operation.items())
    )
    for name in dict.fromkeys(found["metadata"]["name"] for found in pools):
        patch = {"target": {"kind": "NodePool", "name": name}, "patch": text}
        for home in homes:
            patches = dig(home.read(edited), "patches") or []
            yield [Splice(home.paths()[0], (*home.at, "patches"), [*patches, patch])]


def _parts(
    files: Files, paths: Sequence[str], edited: Edited
) -> Iterator[tuple[str, yaml.KeyPath, Any]]:
    """Each document, and each patch that is written inside one."""
    about_pools = (path for path in paths if _ABOUT_POOLS.search(text_of(files, path, edited)))
    for path, index, document in documents_in(files, about_pools, edited):
        for at, found in yaml.walk(document):
            if not at or at[-2:] == ("patch", 0) or at[0] == "patchesStrategicMerge":
                yield path, (index, *at), found


def _is_pool(goal: Goal, found: Any) -> bool:
    name = dig(found, "metadata", "name")
    return dig(found, "kind") == "NodePool" and isinstance(name, str) and name in goal.pool


def _is_operations(found: Any) -> bool:
    steps = found if isinstance(found, list) else ()
    fields = ("/spec/template/spec/requirements", "/spec/disruption", "/spec/limits")
    return any(dig(step, "op") and str(dig(step, "path")).startswith(fields) for step in steps)


def _operations(goal: Goal) -> list[dict[str, Any]]:
    """The test fails the build if the base is ever reordered."""
    if not goal.is_requirement:
        if goal.block.keys() == {goal.field}:
            return [_operation("add", DISRUPTION, goal.block)]
        return [_operation("add", (*DISRUPTION, goal.field), goal.value)]
    if goal.is_new:
        return [_operation("add", (*REQUIREMENTS, "-"), goal.entry)]
    entry = (*REQUIREMENTS, next(i for i, one in enumerate(goal.block) if goal.is_entry(one)))
    return [
        _operation("test", (*entry, "key"), goal.field),
        _operation("replace", (*entry, "values"), goal.value),
    ]


def _operation(verb: str, at: yaml.KeyPath, value: object) -> dict[str, Any]:
    return {"op": verb, "path": "".join(f"/{step}" for step in at), "value": value}
