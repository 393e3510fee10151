"""Values that are filled in only when a source is deployed. They must never fail a plan."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import TypeVar

from msgspec.structs import replace

from bot.model.difference import ClassChange, Difference, PoolChange
from bot.model.text import code, names
from bot.sources.deployers.helmfile import statements_left_out
from bot.sources.diff.matching import Pair
from bot.sources.diff.objects import CLASS, POOL, Name, by_name, name_of
from bot.sources.documents import Object, dig
from bot.sources.fields import REQUIREMENTS
from bot.sources.patterns import UNKNOWN
from bot.sources.refusals import Refused
from renderers.yaml_splice import KeyPath, value_at, walk

_Change = TypeVar("_Change", PoolChange, ClassChange)


def may_have_placeholders(pair: Pair) -> bool:
    """Tell whether helmfile, Flux's `postBuild` or a pipeline's `envsubst` may fill in values."""
    definitions = (source[0].definition for source in (pair.before, pair.after) if source)
    return any(
        not definition or dig(definition.body, "spec", "postBuild") for definition in definitions
    )


def left_out(pair: Pair, changed: Collection[str]) -> Iterator[str]:
    releases = [source for source in pair.before + pair.after if source.environment]
    if pair.before and pair.after:
        old, new = pair.before[0].left_out, pair.after[0].left_out
        keys = {key for key in old | new if old.get(key) != new.get(key)}
        if unseen := keys.union(path for path in new.get("secrets", ()) if path in changed):
            yield f"Only helmfile can evaluate the change to {names(unseen)} of {pair.description}."
    for release in releases:
        for path in sorted({*changed} & {*release.value_files}):
            with suppress(Refused):
                if path.endswith(".gotmpl") and (left := statements_left_out(release, path)):
                    yield f"{code(path)} changes, and only helmfile can evaluate {code(left[0])}."


class DeployTimeValues:
    """Those that a change adds or alters. The planner takes the others from the live object."""

    def __init__(self, before: Sequence[Object], after: Sequence[Object]) -> None:
        self._old, new = by_name(before), by_name(after)
        self._paths = {
            name: _new_placeholders(one, self._old.get(name)) for name, one in new.items()
        }
        self._nameless = {
            name
            for name in self._old.keys() | new.keys()
            if _is_placeholder(name.name) and self._old.get(name) != new.get(name)
        }

    def without(self, objects: Sequence[Object]) -> list[Object]:
        return [found for found in objects if name_of(found) not in self._nameless]

    def filled(self, objects: Sequence[Object]) -> list[Object]:
        """Fill each pool's new placeholders so that they allow anything, or stay as they were."""
        found = deepcopy(self.without(objects))
        for name, pool in by_name(found).items():
            for path in self._paths.get(name, ()) if name.kind == POOL else ():
                _fill(pool, path, value_at(self._old.get(name), path))
        return found

    def excused(self, found: Difference) -> Difference:
        def excuse(change: _Change, kind: str) -> _Change:
            placeholders = [*map(_dotted, self._paths.get(Name(kind, change.name), ()))]
            kept = (
                fault
                for fault in change.faults
                if not fault.field or not _is_on(fault.field, placeholders)
            )
            return replace(change, faults=tuple(kept))

        unknown = [
            f"In {name}, {names(map(_dotted, paths), 3)} is filled in only when it is deployed, "
            "so it was not evaluated."
            for name, paths in self._paths.items()
            if paths and name not in self._nameless
        ]
        unknown += (
            f"The change reaches {name}, whose name is filled in only when it is deployed."
            for name in sorted(self._nameless)
        )
        pools = tuple(excuse(pool, POOL) for pool in found.pools)
        classes = tuple(excuse(node_class, CLASS) for node_class in found.classes)
        return Difference(pools, classes, unknown=(*found.unknown, *unknown))


def _is_placeholder(value: object) -> bool:
    return isinstance(value, str) and (UNKNOWN in value or "${" in value)


def _new_placeholders(new: Object, old: Object | None) -> list[KeyPath]:
    """List where the new object has new placeholders. A script in `userData` has its own."""
    known = [value for _, value in walk(dig(old, "spec")) if _is_placeholder(value)]
    return [
        path
        for path, value in walk(new.get("spec"), ("spec",))
        if _is_placeholder(value) and value not in known and "userData" not in path
    ]


def _fill(pool: Object, path: KeyPath, old: object) -> None:
    depth = len(REQUIREMENTS) + 1
    if path[: depth - 1] == REQUIREMENTS and path[depth : depth + 1] == ("values",):
        entry = value_at(pool, path[:depth])
        entry |= {"operator": "Exists", "values": None, "minValues": None}
    elif isinstance(holder := value_at(pool, path[:-1]), dict | list):
        holder[path[-1]] = old  # type: ignore[index]  # the path was found in it


def _dotted(path: KeyPath) -> str:
    return "".join(
        f"[{step}]" if isinstance(step, int) else f".{step}" for step in path
    ).removeprefix(".")


def _is_on(field: str, placeholders: Sequence[str]) -> bool:
    return any(
        placeholder.startswith(field) or field.startswith(placeholder)
        for placeholder in placeholders
    )
