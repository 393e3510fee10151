"""Judge an edit by what is rendered with it. It looks only at objects, whatever the format."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from bot.model.requests import FieldChange
from bot.sources.documents import Object
from bot.sources.fields import in_order_of, value_of, with_changes
from bot.sources.formats.inputs import Remembered
from bot.sources.formats.units import Edited, Renderable
from bot.sources.refusals import Refused
from bot.sources.subjects.subject import Changes

_POD_ANNOTATIONS = ("spec", "template", "metadata", "annotations")
_CHECKSUM = re.compile("checksum|hash", re.IGNORECASE)


class Baseline:
    """What a unit renders without any edit."""

    def __init__(self, unit: Renderable) -> None:
        self.unit = unit

    @cached_property
    def objects(self) -> list[Object]:
        return list(self.unit.render({}))

    @cached_property
    def reads(self) -> frozenset[str]:
        return self.unit.reads()

    def agrees(self, expected: Sequence[Object], found: Sequence[Object]) -> bool:
        """Tell whether they are equal, but for what a chart makes at random or from the clock."""
        if len(expected) != len(found):
            return False
        return all(
            wanted == rendered or self._differs_by_chance(wanted, rendered)
            for wanted, rendered in zip(expected, found, strict=True)
        )

    def objection(self, edited: Edited) -> str | None:
        """Say why this unit, which is to stay as it is, rules the edit out."""
        if self.reads.isdisjoint(edited):
            return None
        who = f"{self.unit.description} ({self.unit.place})"
        try:
            is_same = not self.unit.may_change_with(edited) or self.agrees(
                self.objects, self.unit.render(edited)
            )
        except Refused:
            return f"{who} reads it too, and cannot be rendered"
        return None if is_same else f"an edit would also change {who}"

    def _differs_by_chance(self, expected: Object, found: Object) -> bool:
        runs = (run for run in self._two_runs if _identity(run[0]) == _identity(expected))
        return any(_agree(expected, found, *run) for run in runs)

    @cached_property
    def _two_runs(self) -> list[tuple[Object, Object]]:
        """Each object of a second render beside the first, which shows what is random."""
        unit = self.unit.original if isinstance(self.unit, Remembered) else self.unit
        return list(zip(self.objects, unit.render({}), strict=False))


def in_one_spelling(before: Object, after: Object, changes: Changes) -> tuple[Object, Object]:
    """Return both with the changes in one spelling. They are equal if nothing else has changed."""
    for change in changes:
        after = in_order_of(before, after, change.path)
    if any(change.path[:2] == _POD_ANNOTATIONS[:2] for change in changes):
        # The pods restart anyway, which is all that a checksum of the values is for.
        annotations = value_of(before, _POD_ANNOTATIONS) or {}
        checksums = [
            FieldChange((*_POD_ANNOTATIONS, key), "")
            for key in annotations
            if _CHECKSUM.search(key) and value_of(after, (*_POD_ANNOTATIONS, key))
        ]
        changes = [*checksums, *changes]
    return with_changes(before, changes), with_changes(after, changes)


def _identity(found: Object) -> object:
    return found.get("kind"), value_of(found, ("metadata", "name"))


def _agree(expected: Any, found: Any, first: Any, second: Any) -> bool:
    if expected == found or first == second:
        return bool(expected == found)
    versions = (expected, found, first, second)
    if all(isinstance(version, dict) for version in versions):
        keys = {*expected, *found}
        return all(_agree(*(version.get(key) for version in versions)) for key in keys)
    if all(isinstance(version, list) for version in versions):
        return len({*map(len, versions)}) == 1 and all(map(_agree, *versions))
    return not any(isinstance(version, dict | list) for version in versions)
