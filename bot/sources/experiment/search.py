"""Try edits until one has exactly the wanted effect."""

from collections.abc import Sequence

from bot.model.changes import Change
from bot.model.edits import FileChange
from bot.model.karpenter import NodePool
from bot.model.record import Record
from bot.sources.refusals import Tool, unsupported
from bot.sources.units import Unit


class Proved(Record):
    files: tuple[FileChange, ...]  # none when the source already says so
    verified: bool
    message: str  # what was rendered, and what could not be


def matches(unit: Unit, live: NodePool, changes: Sequence[Change] = ()) -> bool:
    """Whether the unit gives the live pool, with or without the changes.

    An external chart's values match by shape. Raises `Refused` if the unit cannot be rendered.
    """
    raise unsupported(Tool.HELM, unit.description, unit.place)


def edit_unit(
    unit: Unit, live: NodePool, changes: Sequence[Change], others: Sequence[Unit]
) -> Proved:
    """Raises `Refused`. Any `Unit` will do; a release or an overlay can also be given new keys.

    `others` are all the other units of the checkout. Only those that read an edited file are
    rendered, and one of those that cannot be rendered counts as changed. The caller checks that
    the edited files are handwritten and on a branch that is deployed.
    """
    raise unsupported(Tool.HELM, unit.description, unit.place)
