"""Tell which of an unrendered chart's values describe an object, by their shape and their keys."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from bot.model.patches import Path
from bot.model.requests import FieldChange
from bot.sources.documents import Object
from bot.sources.fields import with_changes
from renderers.yaml_splice import KeyPath, value_at

# Where a chart's values hold blocks of the manifest, by each block's path in the manifest.
Shape = Mapping[Path, KeyPath]


class Neighbour(NamedTuple):
    """Another object or container of the same release."""

    names: Sequence[str]
    agrees_with: Callable[[KeyPath], bool]


def moved_to(shape: Shape, changes: Sequence[FieldChange]) -> list[FieldChange] | None:
    """Return the changes at their places among the values, or None if one has no place."""
    moved = []
    for change in changes:
        blocks = [block for block in shape if change.path[: len(block)] == block]
        if not blocks:
            return None
        block = max(blocks, key=len)
        path = (*map(str, shape[block]), *change.path[len(block) :])
        moved.append(FieldChange(path, change.value))
    return moved


def maps_in(values: Any, at: KeyPath = ("values",)) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    """Yield each map among a chart's values that is not switched off, with its path."""
    if isinstance(values, dict):
        if values.get("enabled") is False:
            return
        yield at, values
    if isinstance(values, dict | list):
        for step, inner in values.items() if isinstance(values, dict) else enumerate(values):
            yield from maps_in(inner, (*at, step))


def flat_amounts(scope: object) -> dict[Path, str]:
    """Return the keys such as `cpuRequests` or `limits_memory`, by their paths in `resources`."""
    found: dict[Path, str] = {}
    for key in scope if isinstance(scope, dict) else ():
        word = re.sub("[-_]", "", str(key)).lower()
        for side, name in product(("request", "limit"), ("cpu", "memory")):
            if re.fullmatch(f"{name}{side}s?|{side}s?{name}", word):
                found[f"{side}s", name] = key
    return found


def unflattened(scope: Any) -> Any:
    """Return such keys as a container's `resources`. Any other value stays as it is."""
    amounts = [FieldChange(path, scope[key]) for path, key in flat_amounts(scope).items()]
    return with_changes({}, amounts) if amounts else scope


def own_places(
    chart: Object, places: Iterable[KeyPath], names: Sequence[str], neighbours: Sequence[Neighbour]
) -> list[KeyPath]:
    """Keep, of the places that agree with an object, those whose keys best fit its names.

    One that is named for a neighbour is dropped. One that fits a neighbour just as well is given
    twice, since it is no less ambiguous than two places are. That is not so if the neighbour has
    the same values under a key that fits it better.
    """
    scores = {at: _naming(at, names) for at in places}
    kept = [
        at for at in scores if all(_naming(at, other.names) <= scores[at] for other in neighbours)
    ]
    best = [at for at in kept if scores[at] == max(scores[other] for other in kept)]

    def may_read(neighbour: Neighbour, at: KeyPath) -> bool:
        twins = (other for other in scores if value_at(chart, other) == value_at(chart, at))
        fit = max(_naming(twin, neighbour.names) for twin in twins)
        return fit == _naming(at, neighbour.names) == scores[at] and neighbour.agrees_with(at)

    shared = (at for at in best if any(may_read(neighbour, at) for neighbour in neighbours))
    return [*best, *shared]


def _naming(at: KeyPath, names: Sequence[str]) -> int:
    """Count the letters of the keys that are in a name, as `repoServer` is in `x-repo-server`."""
    keys = (re.sub("(?<=[a-z])(?=[A-Z])|_", "-", str(step)).lower() for step in at)
    return sum(len(key) for key in keys if any(f"-{key}-" in f"-{name}-" for name in names))
