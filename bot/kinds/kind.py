"""What a kind of object must supply, for its objects to be compared and patched."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from bot.model.changes import Change
from bot.model.node_groups import GroupDefinition
from bot.model.patches import Patch, Path, Target
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.requests import FieldChange

T = TypeVar("T")

Values = dict[Path, object]


class Objects(Record):
    """All that can be patched. Node groups are not in the cluster, so not in its report."""

    report: ClusterReport
    groups: Mapping[str, GroupDefinition]


def _as_it_is(path: Path, value: object) -> object:
    return value


@dataclass(frozen=True)
class Kind(Generic[T]):
    name: str
    live: Callable[[Objects], dict[Target, T]]
    put: Callable[[Objects, Mapping[Target, T]], Objects]  # in the place of all of this kind
    values: Callable[[T], Values]
    with_values: Callable[[T, Values], T]
    as_change: Callable[[Patch], Change]  # as a source's editor takes it, and a reader sees it
    meaning: Callable[[Path, object], object] = _as_it_is  # equal for two spellings of a value
    # One object's patches as changes, where they create or delete an object. Else None.
    as_whole: Callable[[Sequence[Patch]], list[Change] | None] = lambda patches: None

    def compare(
        self, name: str, before: T | None, after: T | None, namespace: str = ""
    ) -> Iterator[Patch]:
        """Yield the patches that make `after` of `before`."""
        target = Target(self.name, name, namespace)
        if before is None or after is None:
            yield Patch(target, (), before, after)
            return
        old, new = self.values(before), self.values(after)
        for path in old | new:
            if self.meaning(path, old.get(path)) != self.meaning(path, new.get(path)):
                yield Patch(target, path, old.get(path), new.get(path))

    def apply(self, objects: Objects, patches: Mapping[Target, Sequence[Patch]]) -> Objects:
        """Patch the live objects, so that they keep whatever they have that their sources lack."""
        live = self.live(objects)
        for target, own in patches.items():
            found: Any = next(
                (patch.after for patch in reversed(own) if not patch.path), live.get(target)
            )
            if found is None:
                live.pop(target, None)
            else:
                live[target] = self.patched(found, own)
        return self.put(objects, live)

    def patched(self, found: T, patches: Sequence[Patch]) -> T:
        changed = {patch.path: patch.after for patch in patches if patch.path}
        return self.with_values(found, self.values(found) | changed) if changed else found


def under(name: str, values: Values) -> dict[str, object]:
    """Return the entries of the map at `name`, less those that are absent."""
    return {
        path[1]: value for path, value in values.items() if path[0] == name and value is not None
    }


def manifest_change(target: Target, path: Path, before: object, after: object) -> Change:
    """Return a change to one field of a manifest. None is a value that is absent."""
    old, new = None if before is None else str(before), () if after is None else str(after)
    return Change(FieldChange(path, None).field, old, new, str(target))
