"""Set a value in a layer that does not set it yet."""

from collections.abc import Iterator, Sequence
from typing import Any

from bot.sources.formats.goals import Attempt, splice
from bot.sources.formats.inputs import Written
from bot.sources.formats.units import Edited
from bot.sources.refusals import Refused
from renderers import yaml_splice as yaml

# The keys that hold a deployer's values as a map, and that may be added if they are missing.
_MAPS = (("valuesInline",), ("spec", "values"), ("helm", "valuesObject"))


def in_layers(
    at: yaml.KeyPath, value: Any, values: Any, homes: Sequence[Written], edited: Edited
) -> list[Attempt]:
    """Return the key written in each home that has a say, those nearest to having it first.

    `values` are the release's, merged, and `homes` are the strongest first.
    """
    ranked: list[tuple[bool, int, Attempt]] = []
    for home in homes:
        held = home.read(edited)
        root = (*home.at, 0) if isinstance(held, str) else home.at
        held = yaml.value_at(held, root[len(home.at) :])
        is_set = yaml.value_at(held, up_to_a_list(at)) is not None
        key, data = (at, value) if is_set else as_override(at, value, values)
        attempt = splice(home.paths()[0], (*root, *key), data)
        ranked.append((not home.exists, -_depth(held, at), attempt))
        if is_set:
            break  # weaker layers have no say
    return [attempt for *_, attempt in sorted(ranked, key=lambda entry: entry[:2])]


def as_override(at: yaml.KeyPath, value: Any, values: Any) -> tuple[yaml.KeyPath, Any]:
    """Return what a stronger layer must say. Helm replaces lists whole, so it repeats one."""
    whole = up_to_a_list(at)
    return whole, yaml.with_value(yaml.value_at(values, whole), at[len(whole) :], value)


def taking_values(homes: Sequence[Written], edited: Edited) -> Iterator[Written]:
    """Keep the homes that can be read. A new `values` string could hide an Application's others."""
    for home in homes:
        try:
            is_made = home.at == (0,) or any(home.at[-len(key) :] == key for key in _MAPS)
            if home.read(edited) or is_made:
                yield home
        except Refused:
            continue


def up_to_a_list(at: yaml.KeyPath) -> yaml.KeyPath:
    return next((at[:cut] for cut, step in enumerate(at) if isinstance(step, int)), at)


def _depth(held: Any, at: yaml.KeyPath) -> int:
    """Count how much of the path a layer has already."""
    return sum(yaml.value_at(held, at[:cut]) is not None for cut in range(len(at) + 1))
