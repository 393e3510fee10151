"""Set a value in a layer that does not set it yet."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

from bot.sources.documents import merged
from bot.sources.edit.goals import Alternatives, Goal, Splice
from bot.sources.formats.helm.guesses import guesses
from bot.sources.formats.helm.layers import Values
from bot.sources.formats.inputs import Written
from bot.sources.formats.units import Edited
from bot.sources.refusals import Refused
from renderers import yaml_splice as yaml


def overrides(
    goal: Goal,
    edited: Edited,
    layers: Sequence[Values],
    defaults: Written | None,
    templates: Sequence[str],
) -> Iterator[Alternatives]:
    """For each key that may set the field, the layers that could hold it."""
    weakest = [Values(defaults)] if defaults and defaults.exists else []
    values: Any = reduce(merged, _readable([*weakest, *layers], edited), {})
    homes = [
        home
        for layer in reversed([*weakest, *layers])
        for home in layer.source.homes()
        if _takes_values(home, edited)
    ]
    for at, value in guesses(goal, values, templates):
        whole = up_to_a_list(at)
        splices = []
        for home in homes:
            held = home.read(edited)
            root = (*home.at, 0) if isinstance(held, str) else home.at
            held = yaml.value_at(held, root[len(home.at) :])
            is_set = yaml.value_at(held, whole) is not None
            if is_set:
                splice = Splice(home.paths()[0], (*root, *at), value)
            else:  # lists are replaced whole
                copy = yaml.with_value(yaml.value_at(values, whole), at[len(whole) :], value)
                splice = Splice(home.paths()[0], (*root, *whole), copy)
            splices.append((home == defaults, -_depth(held, at), splice))
            if is_set:
                break  # weaker layers have no say
        yield [splice for *_, splice in sorted(splices, key=lambda ranked: ranked[:2])]


def _readable(layers: Sequence[Values], edited: Edited) -> Iterator[Any]:
    for layer in layers:
        with suppress(Refused):
            yield layer.data(edited)


def _takes_values(home: Written, edited: Edited) -> bool:
    """A new `helm` field in an Application could hide another, so only Flux's is created."""
    try:
        return bool(home.read(edited)) or home.at == (0,) or home.at[-2:] == ("spec", "values")
    except Refused:
        return False


def up_to_a_list(at: yaml.KeyPath) -> yaml.KeyPath:
    return next((at[:cut] for cut, step in enumerate(at) if isinstance(step, int)), at)


def _depth(held: Any, at: yaml.KeyPath) -> int:
    """How much of the path a layer has already."""
    return sum(yaml.value_at(held, at[:cut]) is not None for cut in range(len(at) + 1))
