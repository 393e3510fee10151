"""The one loop: try an edit, render, and keep it if its only effect is the wanted one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from bot.model.patches import Target
from bot.model.requests import FieldChange
from bot.model.text import code
from bot.sources.documents import Object, dig
from bot.sources.edit.generated import check_handwritten
from bot.sources.edit.proof import Baseline, in_one_spelling
from bot.sources.fields import holds
from bot.sources.formats.attempts import attempts
from bot.sources.formats.goals import Alternatives, Attempt, Goal
from bot.sources.formats.terraform.applied import Applied
from bot.sources.formats.units import Edited, text_of
from bot.sources.refusals import Code, Place, Refused, not_deployed, recreates
from renderers import yaml_splice as yaml

_MOST_TRIALS = 60  # for one field

# What an attempt should render, and what it does. They are equal unless it has a second effect.
_Verdict = tuple[Sequence[Object], Sequence[Object]]
# From the objects that an attempt renders. None if it lacks the wanted effect.
Judge = Callable[[Sequence[Object]], _Verdict | None]


class Reader(Protocol):
    def objection(self, edited: Edited) -> str | None:
        """Say why what it renders rules the edit out."""


class _Step(NamedTuple):
    edited: Edited
    objects: Sequence[Object]


@dataclass
class _Trials:
    """What the attempts for one goal have shown."""

    judge: Judge
    what: str  # the goal, for a sentence
    worked: dict[tuple[str, str], bool] = field(default_factory=dict)  # by path and new text
    obstacles: list[Refused] = field(default_factory=list)
    held: _Step | None = None  # the first that is right, but that would not be deployed alone

    @property
    def is_spent(self) -> bool:
        return len(self.worked) >= _MOST_TRIALS

    def has_worked(self) -> bool:
        return any(self.worked.values())

    def shared(self, reason: str, place: Place) -> Refused:
        cause = (
            f"The line that sets {self.what} is shared: {reason.rstrip('.')}. "
            "No layer of this object's own could override it."
        )
        return Refused(Code.SHARED, cause, place)


class EditSearch:
    """Holds the edits that are proved so far, and what the unit renders with them."""

    def __init__(
        self, target: Target, own: Baseline, others: Sequence[Reader], applied: Sequence[Applied]
    ) -> None:
        """Start with no edit. `applied` is the Terraform that deploys the unit or its deployer."""
        self._target, self._own, self._others, self._applied = target, own, others, applied
        self.unit = own.unit
        self.edited: Edited = {}
        self.objects: Sequence[Object] = own.objects
        self.takes_held_back = False

    def resume(self, edited: Edited, others: Sequence[Reader]) -> None:
        """Go on from edits that were proved for other clusters too. Raises `Refused`."""
        self.edited, self._others = edited, others
        self.objects = self.unit.render(edited) if edited else self._own.objects

    def change(self, position: int, changes: Sequence[FieldChange]) -> None:
        """Make the changes to one of the objects. Raises `Refused`.

        A chart may show one field only once another is gone, or set two at once. So they are
        tried in turn, for as long as any succeeds.
        """
        pending = list(changes)
        while pending := [
            change for change in pending if not holds(self.objects[position], change)
        ]:
            self._change_one(position, pending)

    def _change_one(self, position: int, pending: Sequence[FieldChange]) -> None:
        refusals = []
        for change in pending:
            goal = Goal(self._target.name, self.objects[position], change)
            trials = _Trials(self._judge_of(position, change, pending), code(change.short))
            try:
                return self._reach(
                    attempts(self.unit, goal, self.edited, trials.has_worked), trials
                )
            except Refused as refused:
                refusals.append(refused)
        raise min(refusals, key=lambda refused: refused.code is Code.UNSUPPORTED)

    def reach(self, ideas: Iterable[Alternatives], judge: Judge, what: str) -> None:
        """Keep the first attempt that is proved. Raises `Refused` with the gravest obstacle."""
        self._reach(ideas, _Trials(judge, what))

    def _reach(self, ideas: Iterable[Alternatives], trials: _Trials) -> None:
        for alternatives in ideas:
            if self._keep_one(alternatives, trials):
                return
            if trials.is_spent:
                break
        if trials.held and self.takes_held_back:
            self.edited, self.objects = trials.held
            return
        cause = (
            f"No edit to {self.unit.description} gives {trials.what} as wanted and changes nothing "
            "else. The value may be computed, or held in a form that cannot say this."
        )
        order = (Code.RECREATES, Code.GENERATED, Code.SHARED, Code.WOULD_NOT_DEPLOY)
        ranks = {reason: rank for rank, reason in enumerate(order)}
        trials.obstacles.sort(key=lambda obstacle: ranks.get(obstacle.code, len(order)))
        raise next(iter(trials.obstacles), Refused(Code.UNSUPPORTED, cause, self.unit.place))

    def _judge_of(
        self, position: int, change: FieldChange, pending: Sequence[FieldChange]
    ) -> Judge:
        before = list(self.objects)

        def judge(objects: Sequence[Object]) -> tuple[list[Object], list[Object]] | None:
            if position >= len(objects) or not holds(objects[position], change):
                return None
            done = [other for other in pending if holds(objects[position], other)]
            wanted, found = list(before), list(objects)
            wanted[position], found[position] = in_one_spelling(
                before[position], found[position], done
            )
            return wanted, found

        return judge

    def _keep_one(self, alternatives: Alternatives, trials: _Trials) -> bool:
        has_worked = False
        for attempt in alternatives:
            if trials.is_spent:
                break
            if (text := self._rewritten(attempt, trials)) is None:
                continue
            if (attempt.path, text) not in trials.worked and self._try(attempt, text, trials):
                return True
            has_worked = has_worked or trials.worked[attempt.path, text]
            if not has_worked:
                break
        return False

    def _rewritten(self, attempt: Attempt, trials: _Trials) -> str | None:
        if attempt.needs_obstacle and not trials.obstacles:
            return None
        try:
            return attempt.rewrite(text_of(self.unit.files, attempt.path, self.edited))
        except yaml.SharedValueError as error:
            trials.obstacles.append(trials.shared(str(error), Place(attempt.path, error.line)))
        except yaml.YamlError:
            pass
        return None

    def _try(self, attempt: Attempt, text: str, trials: _Trials) -> bool:
        path, files = attempt.path, self.unit.files
        edited = {**self.edited, **attempt.also, path: text}
        try:
            objects = self.unit.render(edited)
            verdict = trials.judge(objects)
        except Refused:
            verdict = None
        trials.worked[path, text] = verdict is not None
        if verdict is None:
            return False
        place = Place(path, _first_changed_line(text_of(files, path, self.edited), text))
        try:
            self._check_applied(edited)
            if reason := self._other_effect(edited, verdict):
                raise trials.shared(reason, place)
            for written in (place, *map(Place, attempt.also)):
                check_handwritten(files, written)
        except Refused as refused:
            trials.obstacles.append(refused)
            return False
        if cause := self.unit.why_not_deployed(path):
            trials.obstacles.append(not_deployed(cause, place))
            trials.held = trials.held or _Step(edited, objects)
            return False
        self.edited, self.objects = edited, objects
        return True

    def _check_applied(self, edited: Edited) -> None:
        for applied in self._applied:
            if cause := applied.omission(edited):
                raise not_deployed(cause, applied.place)
            if cause := applied.recreation(edited):
                raise recreates(self._target, cause, applied.place)

    def _other_effect(self, edited: Edited, verdict: _Verdict) -> str | None:
        if not self._own.agrees(*verdict):
            pairs = zip(*verdict, strict=False)
            moved = (old for old, new in pairs if not self._own.agrees([old], [new]))
            return f"an edit would change more of {self.unit.description}{_such_as(moved)}"
        readers: list[Reader] = [*self._applied, *self._others]
        return next(filter(None, (reader.objection(edited) for reader in readers)), None)


def _such_as(objects: Iterable[Object]) -> str:
    for found in objects:
        if name := dig(found, "metadata", "name"):
            label = f"{found.get('kind')}/{name}"
            return f", in {code(label)}"
    return ""


def _first_changed_line(before: str, after: str) -> int:
    pairs = enumerate(zip(before.split("\n"), after.split("\n"), strict=False), start=1)
    return next((line for line, (old, new) in pairs if old != new), 1)
