"""What a kind of object must supply, for its objects to be compared and patched."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from bot.model.changes import Change
from bot.model.node_groups import GroupDefinition
from bot.model.patches import Patch, Path, Target
from bot.model.record import Record
from bot.model.report import ClusterReport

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
    find: Callable[[Objects, Target], T | None]
    put: Callable[[Objects, Target, T | None], Objects]  # None deletes it
    values: Callable[[T], Values]
    with_values: Callable[[T, Values], T]
    as_change: Callable[[Patch], Change]  # as a source's editor takes it, and a reader sees it
    meaning: Callable[[Path, object], object] = _as_it_is  # equal for two spellings of a value

    def compare(self, name: str, before: T | None, after: T | None) -> Iterator[Patch]:
        """Yield the patches that make `after` of `before`."""
        target = Target(self.name, name)
        if before is None or after is None:
            yield Patch(target, (), before, after)
            return
        old, new = self.values(before), self.values(after)
        for path in old | new:
            if self.meaning(path, old.get(path)) != self.meaning(path, new.get(path)):
                yield Patch(target, path, old.get(path), new.get(path))

    def apply(self, objects: Objects, target: Target, patches: Sequence[Patch]) -> Objects:
        """Patch the live object, so that it keeps whatever else it has that its source lacks."""
        found = self.find(objects, target)
        for patch in patches:
            if not patch.path:
                found = patch.after  # type: ignore[assignment]
        return self.put(objects, target, None if found is None else self.patched(found, patches))

    def patched(self, found: T, patches: Sequence[Patch]) -> T:
        changed = {patch.path: patch.after for patch in patches if patch.path}
        return self.with_values(found, self.values(found) | changed) if changed else found


def under(name: str, values: Values) -> dict[str, object]:
    """Return the entries of the map at `name`, less those that are absent."""
    return {
        path[1]: value for path, value in values.items() if path[0] == name and value is not None
    }
