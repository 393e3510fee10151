"""Find a live object among those that a unit renders."""

from collections.abc import Sequence
from typing import NamedTuple

from bot.model.text import code, names
from bot.sources.documents import UNRENDERED, Object, dig, is_remote
from bot.sources.fields import value_of
from bot.sources.formats.units import Renderable
from bot.sources.patterns import UNKNOWN_MARK
from bot.sources.refusals import Code, Place, Refused, only_terraform_knows
from bot.sources.subjects.subject import Changes, Subject, is_unknown


class Match(NamedTuple):
    position: int  # among the objects
    place: Place
    changes: Changes  # for a chart from elsewhere, they are changes to its values
    is_by_shape: bool = False


def locate(
    subject: Subject, unit: Renderable, objects: Sequence[Object], changes: Changes, is_named: bool
) -> Match:
    """Return the one object that equals the live one. Raises `Refused`."""
    positions = [position for position, found in enumerate(objects) if subject.is_it(found)]
    if not positions:
        return _by_shape(subject, unit, objects, changes)
    places = [unit.place_at(position) for position in positions[:2]]
    if positions[1:]:
        cause = f"It is deployed twice by {unit.description}, from {places[0]} and {places[1]}."
        raise Refused(Code.AMBIGUOUS, cause, places[0])
    found, place = objects[positions[0]], places[0]
    if is_remote(found):
        _check_patched(found, changes, place)
    try:
        _check_known(found, changes)
        if fields := subject.drift(found, changes, is_named):
            cause = (
                f"The cluster and {unit.description} differ in {names(fields, 3)}. "
                "Bring them into line first."
            )
            raise Refused(Code.DRIFTED, cause)
    except Refused as refused:
        if UNKNOWN_MARK.search(str(found.get("spec"))) and not _is_sure(refused, subject):
            raise only_terraform_knows(place) from refused
        raise Refused(refused.code, str(refused), place) from refused
    return Match(positions[0], place, changes, is_by_shape=is_remote(found))


def unrendered(objects: Sequence[Object]) -> list[Object]:
    return [found for found in objects if found.get("kind") == UNRENDERED and "values" in found]


def _is_sure(refused: Refused, subject: Subject) -> bool:
    """Tell whether a drift stands even though some values are unknown.

    A pool's unknown part may hide the very field that seems to differ. Others skip theirs.
    """
    return refused.code is Code.DRIFTED and subject.group != "karpenter.sh"


def _check_patched(found: Object, changes: Changes, place: Place) -> None:
    """Refuse unless each change replaces a single value that a local patch sets."""
    values = [(value_of(found, change.path), change.value) for change in changes]
    if not values or not all(
        isinstance(side, str | int | float) for pair in values for side in pair
    ):
        cause = "It comes from a remote base, so only values that a patch here sets can be changed."
        raise Refused(Code.UNSUPPORTED, cause, place)


def _check_known(found: Object, changes: Changes) -> None:
    for change in changes:
        *blocks, own = (value_of(found, change.path[: n + 1]) for n in range(len(change.path)))
        if is_unknown(own) or any(isinstance(block, str) and is_unknown(block) for block in blocks):
            cause = f"Its {code(change.field)} is filled in only when the source is deployed."
            raise Refused(Code.UNREADABLE, cause)


def _by_shape(
    subject: Subject, unit: Renderable, objects: Sequence[Object], changes: Changes
) -> Match:
    charts = unrendered(objects)
    matches = [
        Match(objects.index(chart), unit.place, moved, is_by_shape=True)
        for chart in charts
        for moved in subject.in_values(chart, changes)
    ]
    if len(matches) == 1:
        return matches[0]
    cause = f"It is not in {unit.description}."
    if not charts:
        raise Refused(Code.NOT_FOUND, cause)
    chart, why = code(charts[0].get("chart")), dig(charts[0], "why") or ""
    count = "more than one place in its values" if matches else "no place in its values"
    cause = (
        f"The chart {chart} of {unit.description} is from elsewhere, and {count} is known to set "
        f"this. {why}"
    )
    raise Refused(Code.UNSUPPORTED if matches else Code.NOT_FOUND, cause.strip(), unit.place)
