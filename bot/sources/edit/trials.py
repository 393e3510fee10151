"""Judge an edit by what is rendered with it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from bot.sources.documents import Object
from bot.sources.formats.units import Edited, Unit
from bot.sources.refusals import Refused


class Baseline:
    """What a unit renders without any edit."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    @cached_property
    def objects(self) -> list[Object]:
        return list(self.unit.render({}))

    @cached_property
    def reads(self) -> frozenset[str]:
        return self.unit.reads()

    def agrees(self, expected: Sequence[Object], found: Sequence[Object]) -> bool:
        """Equal, but for what a chart makes at random or from the clock, which a rerun shows."""
        return expected == found or _agree(expected, found, self.objects, [*self.unit.render({})])

    def objection(self, edited: Edited) -> str | None:
        """Why this unit, which is to stay as it is, rules the edit out."""
        if self.reads.isdisjoint(edited):
            return None
        who = f"{self.unit.description} ({self.unit.place})"
        try:
            is_same = self.agrees(self.objects, list(self.unit.render(edited)))
        except Refused:
            return f"{who} reads it too, and cannot be rendered"
        return None if is_same else f"an edit would also change {who}"


def _agree(expected: Any, found: Any, first: Any, second: Any) -> bool:
    if expected == found or first == second:
        return bool(expected == found)
    versions = (expected, found, first, second)
    if all(isinstance(one, dict) for one in versions):
        keys = {*expected, *found}
        return all(_agree(*(one.get(key) for one in versions)) for key in keys)
    if all(isinstance(one, list) for one in versions):
        return len({*map(len, versions)}) == 1 and all(map(_agree, *versions))
    return not any(isinstance(one, dict | list) for one in versions)
