"""What there is to say of a change: its risks, its steps, and the reasons against it."""

from collections.abc import Iterable
from typing import Literal

from bot.model.pods import Pod
from bot.model.record import Record

Topic = Literal["validity", "replacement", "stranded", "disruption", "cost"]
Level = Literal[
    "failure",  # fails a plan
    "unjudged",  # safety could not be judged, so a plan needs a person's action
    "unsafe",  # a warning to a person, and nodeopt itself proposes no such change
    "manual",  # nodeopt prices the change, and leaves it to a person
    "warning",
    "unknown",  # something other than safety could not be worked out
    "notice",
    "step",  # for whoever merges
]

_STOPPING = ("failure", "unjudged", "unsafe", "manual")


class Note(Record):
    """A risk, a step or a reason. Programs read its code, level and subjects, never its text."""

    topic: Topic
    level: Level
    code: str
    text: str  # Markdown
    # The workloads, types or settings that it names. Never nodes or pods, which come and go.
    subjects: tuple[str, ...] = ()

    @property
    def stops_a_proposal(self) -> bool:
        return self.level in _STOPPING


def about(names: Iterable[object]) -> tuple[str, ...]:
    """Return names as a note's subjects."""
    return tuple(sorted(set(map(str, names))))


def workloads_of(pods: Iterable[Pod]) -> tuple[str, ...]:
    return about(pod.workload_key for pod in pods)
