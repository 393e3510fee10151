"""Which of a release's values may set a field. These are only guesses: rendering decides."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from bot.sources.formats.goals import Goal
from bot.sources.formats.matching_values import is_about, matching_values, rank
from renderers.yaml_splice import KeyPath, value_at, walk
from renderers.yaml_splice.scalars import read_plain

Setting = tuple[KeyPath, Any]

_MOST_MAPS = 4
_MOST_NAMESAKES = 6
_REFERENCE = re.compile(r"(?<![\w)])(?:\$\w*)?((?:\.[A-Za-z_]\w*\)?)+)")
_LOOKUP = re.compile(r"""\b(?:dig|(?:get|index|hasKey) +\S+)((?: +"[\w-]+")+)""")
# A list or a word would pass for `true` there, and render well, but say something else.
_CONDITION = re.compile(r"\{\{-?\s*(?:else +)?if\b.*?\}\}|\{\{[^{}]*\bternary\b.*?\}\}")
_BUILT_IN = ("Release", "Chart", "Capabilities", "Files", "Template")
_FRAME = ("spec", "template", "metadata", "jobTemplate", "containers", "initContainers")
_GENERAL = re.compile("pool|karpenter|controller|default", re.IGNORECASE)


class Template(NamedTuple):
    scope: KeyPath  # where its `.Values` are among the release's: under a subchart's alias
    text: str


def guesses(goal: Goal, values: Any, templates: Sequence[Template]) -> Iterator[Setting]:
    """Yield keys with their new values, the likeliest first."""
    held = matching_values(goal, values)
    yield from held
    if goal.value is None:
        return
    places = [(at, value) for at, value in walk(values) if at]
    yield from _longer_lists(goal, values, places)
    bases = [*_own_maps(goal, values, places), ()]
    relative = [*_read_by(goal, templates), *_inherited(held), *_spelt_alike(goal)]
    settings = [*_beside_siblings(goal, values, places), *_namesakes(goal, values, places)]
    settings += (
        (at[1:] if at[0] == "Values" else (*base, *at), value)
        for base in bases
        for at, value in relative
    )
    yield from ((at, value) for at, value in settings if at and _is_free(values, at))


def _longer_lists(goal: Goal, values: Any, places: Sequence[Setting]) -> Iterator[Setting]:
    """Add the new item to each list that is named like the field, such as `extraEnv`."""
    names = ("args", "command") if goal.assignment else (str(goal.at[-1]).lower(),)
    alike = [(at, held) for at, held in places if any(n in str(at[-1]).lower() for n in names)]
    for at, held in _likeliest(goal, values, alike if goal.added else []):
        if isinstance(held, list):
            yield at, [*held, goal.added]
        elif isinstance(held, dict) and goal.assignment:
            yield (*at, goal.assignment.name), read_plain(goal.assignment.new)
        elif isinstance(held, dict) and len(goal.change.path) > len(goal.at):
            yield (*at, goal.change.path[len(goal.at)]), goal.change.value


def _beside_siblings(goal: Goal, values: Any, places: Sequence[Setting]) -> Iterator[Setting]:
    """Put the key in each map that has one of the keys beside it, with its rendered value."""
    siblings = value_at(goal.found, goal.at[:-1])
    if not isinstance(siblings, dict):
        return
    beside = [
        (at, held)
        for at, held in places
        if isinstance(held, dict) and any(held.get(k) == v for k, v in siblings.items() if v)
    ]
    for at, _ in _likeliest(goal, values, beside):
        yield (*at, goal.at[-1]), goal.value


def _namesakes(goal: Goal, values: Any, places: Sequence[Setting]) -> Iterator[Setting]:
    """Use each key that is named like the field or a block around it, such as `resources: {}`."""
    for depth in _depths(goal, frame=("metadata", "containers")):
        name = str(goal.at[depth - 1]).lower()
        alike = [(at, held) for at, held in places if str(at[-1]).lower().endswith(name)]
        for at, _ in _likeliest(goal, values, alike):
            yield from _under(goal, at, depth)


def _spelt_alike(goal: Goal) -> Iterator[Setting]:
    """Spell the key as the manifest does, which a library chart's values mostly do."""
    for depth in reversed(_depths(goal, _FRAME)):
        yield from _under(goal, (goal.at[depth - 1],), depth)


def _read_by(goal: Goal, templates: Sequence[Template]) -> Iterator[Setting]:
    """Use what the templates read near the field, and near the blocks around it."""
    own = [template for template in templates if re.search(rf"\b{goal.kind}\b", template.text)]
    helpers = [template for template in templates if "kind:" not in template.text]
    for template in [*own, *helpers] if own else templates:
        for at, value in _read_in(goal, template.text):
            yield ("Values", *template.scope, *at[1:]) if at[0] == "Values" else at, value


def _read_in(goal: Goal, text: str) -> Iterator[Setting]:
    path = goal.change.path
    if goal.added:  # the item may be there already, behind a condition
        for chain in _read_near(path[len(goal.at)], text, below=4):
            yield chain, goal.change.value
    elif isinstance(goal.at[-2:][0], int):
        for chain in _read_near(path[-2], text, below=4):
            yield chain, goal.value
    for depth in _depths(goal, ("containers",))[:3]:
        is_field = depth == len(goal.at)
        key = goal.at[depth - 1]
        for chain in _read_near(f"{key}:", text, below=0 if is_field and goal.old else 2):
            yield from _under(goal, chain, depth)
            if is_field and len(chain) == 1:
                yield (*goal.at[-2:-1], *chain), goal.value


def _depths(goal: Goal, frame: Sequence[str]) -> list[int]:
    """Return the lengths of the path's beginnings that end in a telling key, the longest first."""
    steps = enumerate(goal.at, start=1)
    return [depth for depth, step in steps if isinstance(step, str) and step not in frame][::-1]


def _under(goal: Goal, at: KeyPath, depth: int) -> Iterator[Setting]:
    """Take a key for a block around the field. Set the field alone, or else the whole block."""
    rest = goal.at[depth:]
    if all(isinstance(step, str) for step in rest):
        yield (*at, *rest), goal.value
    if rest and goal.at[depth - 1] not in _FRAME:
        yield at, goal.block(depth)


def _own_maps(goal: Goal, values: Any, places: Sequence[Setting]) -> list[KeyPath]:
    """Return the maps that may describe the object: those with its name, or else general ones."""
    maps = [(at, held) for at, held in places if isinstance(held, dict)]
    named = [at for at, held in maps if is_about(goal, at[-1], held)]
    general = [at for at, _ in maps if _GENERAL.search(str(at[-1]))]
    named.sort(key=lambda at: rank(goal, values, at))
    return [*named[:_MOST_MAPS], *general[: _MOST_MAPS // 2 if named else _MOST_MAPS]]


def _likeliest(goal: Goal, values: Any, places: Sequence[Setting]) -> list[Setting]:
    return sorted(places, key=lambda place: rank(goal, values, place[0]))[:_MOST_NAMESAKES]


def _read_near(word: str, text: str, below: int) -> list[KeyPath]:
    if word not in text:
        return []
    near = []
    lines = _CONDITION.sub("{{}}", text).splitlines()
    for index in (index for index, line in enumerate(lines) if word in line):
        above = [line for line in lines[max(index - 1, 0) : index] if line.strip()[:2] == "{{"]
        window = [*lines[index : index + below + 1], *above]
        near += window
        for variable in dict.fromkeys(re.findall(r"\$\w+(?![\w.])", "\n".join(window))):
            near += re.findall(rf"{re.escape(variable)} *:?=(.*)", text)
    chains: list[KeyPath] = []
    for action in near:
        chains += [tuple(re.findall(r"\w+", found)) for found in _REFERENCE.findall(action)]
        for found in _LOOKUP.findall(action):
            words = tuple(re.findall(r"[\w-]+", found))
            chains += [words[:-1], words]  # the last argument of `dig` may be its default
    return [chain for chain in dict.fromkeys(chains) if chain and chain[0] not in _BUILT_IN]


def _inherited(held: Sequence[Setting]) -> Iterator[Setting]:
    """Yield each key under shorter paths.

    A chart that merges `defaults.x` into each entry also reads the entry's own `x`.
    """
    for at, value in held[:_MOST_NAMESAKES]:
        if all(isinstance(step, str) for step in at):
            yield from ((at[cut:], value) for cut in range(1, len(at)))


def _is_free(values: Any, path: KeyPath) -> bool:
    """Tell whether nothing is there, and nothing but a map or a list's item is on the way."""
    way = ((value_at(values, path[:cut]), step) for cut, step in enumerate(path))
    return value_at(values, path) in (None, "", [], {}) and all(
        holder is None or isinstance(holder, dict) or isinstance(step, int) for holder, step in way
    )
