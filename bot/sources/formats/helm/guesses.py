"""Which of a release's values may set a field. These are only guesses: rendering decides."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from bot.sources.edit.goals import Goal
from bot.sources.edit.holders import holders, is_about, rank
from renderers.yaml_splice import KeyPath, value_at, walk

Setting = tuple[KeyPath, Any]

_MOST_MAPS = 4
_REFERENCE = re.compile(r"(?<![\w)])(?:\$\w*)?((?:\.[A-Za-z_]\w*\)?)+)")
_LOOKUP = re.compile(r"""\b(?:dig|(?:get|index|hasKey) +\S+)((?: +"[\w-]+")+)""")
# A list or a word would pass for `true` there, and render well, but say something else.
_CONDITION = re.compile(r"\{\{-?\s*(?:else +)?if\b.*?\}\}|\{\{[^{}]*\bternary\b.*?\}\}")
_BUILT_IN = ("Release", "Chart", "Capabilities", "Files", "Template")


def guesses(goal: Goal, values: Any, templates: Sequence[str]) -> Iterator[Setting]:
    """The likeliest first."""
    held = list(holders(goal, values))
    yield from held
    if goal.is_new and goal.is_requirement:
        lists = [(at, one) for at, one in walk(values) if _is_requirements(at, one)]
        for at, entries in sorted(lists, key=lambda found: rank(goal, values, found[0])):
            yield at, [*entries, goal.entry]
    keys = list(_keys(goal, templates))
    for base in _pool_maps(goal, values):
        for at, value in [*keys, *_inherited(held)]:
            path = at[1:] if at[0] == "Values" else (*base, *at)
            if path and _is_free(values, path):
                yield path, value


def _is_requirements(at: KeyPath, value: Any) -> bool:
    return isinstance(value, list) and bool(at) and "requirements" in str(at[-1]).lower()


def _pool_maps(goal: Goal, values: Any) -> list[KeyPath]:
    """The maps that may describe this pool: those with its name, or else the likeliest."""
    maps = [at for at, value in walk(values) if isinstance(value, dict)]
    named = [at for at in maps if at and is_about(goal, at[-1], value_at(values, at))]
    likely = [at for at in maps if at and re.search("pool|karpenter", str(at[-1]), re.IGNORECASE)]
    named.sort(key=lambda at: rank(goal, values, at))
    return [*(named or likely)[:_MOST_MAPS], ()]


def _keys(goal: Goal, templates: Sequence[str]) -> Iterator[Setting]:
    """What the templates read near the field, and near the block that holds it."""
    block = "requirements" if goal.is_requirement else "disruption"
    for chain in _read_near(goal.field, templates, below=4 if goal.is_requirement else 0):
        yield chain, goal.value
        if not goal.is_requirement and len(chain) == 1:
            yield (block, *chain), goal.value
    for chain in _read_near(f"{block}:", templates, below=2):
        if not goal.is_requirement:
            yield (*chain, goal.field), goal.value
        yield chain, goal.block


def _read_near(word: str, templates: Sequence[str], below: int) -> list[KeyPath]:
    near = []
    for text in templates:
        lines = _CONDITION.sub("{{}}", text).splitlines()
        for index in (index for index, line in enumerate(lines) if word in line):
            above = [line for line in lines[max(index - 1, 0) : index] if line.strip()[:2] == "{{"]
            near += (window := [*lines[index : index + below + 1], *above])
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
    """A chart that merges `defaults.x` into each pool also reads the pool's own `x`."""
    for at, value in held:
        if all(isinstance(step, str) for step in at):
            yield from ((at[cut:], value) for cut in range(1, len(at)))


def _is_free(values: Any, path: KeyPath) -> bool:
    """Nothing is there, and nothing but a map or an item of a list is on the way."""
    way = ((value_at(values, path[:cut]), step) for cut, step in enumerate(path))
    return value_at(values, path) in (None, "", [], {}) and all(
        holder is None or isinstance(holder, dict) or isinstance(step, int) for holder, step in way
    )
