"""Try edits until one has exactly the wanted effect."""

from collections.abc import Sequence

from bot.model.changes import Change
from bot.model.edits import FileChange
from bot.model.karpenter import NodePool
from bot.model.record import Record
from bot.model.text import code, listed
from bot.sources.documents import Object
from bot.sources.edit.attempts import attempts
from bot.sources.edit.goals import Alternatives, Goal, HoldsBack
from bot.sources.edit.subjects import subject_of, unrendered_charts
from bot.sources.edit.trials import Baseline
from bot.sources.formats.units import Unit, file_changes, text_of
from bot.sources.refusals import Code, Place, Refused, not_deployed
from bot.sources.unreadable import check_layers_readable
from renderers import yaml_splice as yaml

_MOST_TRIALS = 60  # for one field


class Proved(Record):
    files: tuple[FileChange, ...]  # none when the source already says so
    verified: bool
    message: str  # what was rendered, and what could not be


def matches(unit: Unit, live: NodePool, changes: Sequence[Change] = ()) -> bool:
    """Whether the unit gives the live pool, with or without the changes.

    An external chart's values match by shape. Raises `Refused` if the unit cannot be rendered.
    """
    objects = list(unit.render({}))
    try:
        subject_of(unit, objects, live, changes)
    except Refused as refused:
        if refused.code in (Code.NOT_FOUND, Code.DRIFTED):
            return False
        raise
    return True


def edit_unit(
    unit: Unit, live: NodePool, changes: Sequence[Change], others: Sequence[Unit]
) -> Proved:
    """Raises `Refused`. Any `Unit` will do; a release or an overlay can also be given new keys.

    `others` are all the other units of the checkout. Only those that read an edited file are
    rendered, and one of those that cannot be rendered counts as changed. The caller checks that
    the edited files are handwritten and on a branch that is deployed.
    """
    check_layers_readable(unit.files, unit.reads())
    search = _Search(unit, others)
    subject = subject_of(unit, search.objects, live, changes)
    verified = subject.api_version is not None
    for at, field, value in subject.settings(changes, search.objects, unit.place):
        goal = Goal(live.name, field, value, yaml.value_at(search.objects, at))
        if not verified and (not goal.rendered or (goal.is_new and not goal.is_requirement)):
            cause = f"The chart is from elsewhere, and no value is known to set {code(field)}."
            raise Refused(Code.UNSUPPORTED, cause, unit.place)
        search.reach(goal, at)
    return Proved(file_changes(unit.files, search.edited), verified, search.account(verified))


class _Search:
    """Holds the edits that are proved so far, and what the unit renders with them."""

    def __init__(self, unit: Unit, others: Sequence[Unit]) -> None:
        self._unit, self._own = unit, Baseline(unit)
        self._others = [
            Baseline(other)
            for other in others
            if other is not unit and other.files.checkout == unit.files.checkout
        ]
        self.edited: dict[str, str] = {}
        self.objects = self._own.objects
        self._tried: dict[tuple[str, str], bool] = {}  # whether each text had the wanted effect
        self._shared: list[tuple[str, Place]] = []
        self._held_back: list[Refused] = []

    def reach(self, goal: Goal, at: yaml.KeyPath) -> None:
        self._tried, self._shared, self._held_back = {}, [], []
        for alternatives in attempts(self._unit, goal, self.edited):
            if self._keep_one(alternatives, goal, at):
                return
            if len(self._tried) >= _MOST_TRIALS:
                break
        if self._shared:
            reason, place = self._shared[0]
            cause = (
                f"The line that sets {code(goal.field)} is shared: {reason}. "
                "No layer of this pool's own could override it."
            )
            raise Refused(Code.SHARED, cause, place)
        if self._held_back:
            raise self._held_back[0]
        cause = (
            f"No edit to {self._unit.description} changes {code(goal.field)} as wanted and nothing "
            "else. The value may be computed, or held in a form that cannot say this."
        )
        raise Refused(Code.UNSUPPORTED, cause, self._unit.place)

    def account(self, verified: bool) -> str:
        name, charts = self._unit.description, listed(unrendered_charts(self.objects))
        if verified:
            said = [f"Rendered, {name} gives the live pool."]
            said += [f"Not rendered, but given the same values as before: {charts}."] * bool(charts)
        else:
            said = [
                f"Unverified: the chart {charts} is from elsewhere and was not rendered. "
                f"The values of {name} were matched to the live pool by their shape."
            ]
        if not self.edited:
            return " ".join([*said, "It already has these values."])
        said.append("After the edit, the only difference is this change.")
        if readers := [o.unit.description for o in self._others if o.reads & self.edited.keys()]:
            said.append(f"Reading the same files, and unchanged: {listed(readers)}.")
        return " ".join(said)

    def _keep_one(self, alternatives: Alternatives, goal: Goal, at: yaml.KeyPath) -> bool:
        for attempt in alternatives:
            path, text = attempt.path, text_of(self._unit.files, attempt.path, self.edited)
            try:
                after = attempt.applied_to(text)
            except yaml.YamlError as error:
                if isinstance(error, yaml.SharedValueError):
                    self._shared.append((str(error), Place(path, error.line)))
                continue
            if (path, after) not in self._tried and path in self._own.reads:
                edited = self.edited | {path: after}
                objects = self._rendered(edited)
                self._tried[path, after] = goal.is_met_by(yaml.value_at(objects, at))
                if self._tried[path, after]:
                    place, unit = Place(path, _first_changed_line(text, after)), self._unit
                    if reason := self._objection(edited, objects, at):
                        self._shared.append((reason, place))
                    elif isinstance(unit, HoldsBack) and (cause := unit.holds_back(path)):
                        self._held_back.append(not_deployed(cause, place))
                    else:
                        self.edited, self.objects = edited, objects
                        return True
            if not self._tried.get((path, after)):
                break
        return False

    def _rendered(self, edited: dict[str, str]) -> list[Object]:
        try:
            return list(self._unit.render(edited))
        except Refused:
            return []

    def _objection(
        self, edited: dict[str, str], objects: list[Object], at: yaml.KeyPath
    ) -> str | None:
        expected = yaml.with_value(self.objects, at, yaml.value_at(objects, at))
        if not self._own.agrees(expected, objects):
            return f"an edit would change more of {self._unit.description} than this field"
        return next(filter(None, (other.objection(edited) for other in self._others)), None)


def _first_changed_line(before: str, after: str) -> int:
    pairs = enumerate(zip(before.split("\n"), after.split("\n"), strict=False), start=1)
    return next((line for line, (old, new) in pairs if old != new), 1)
