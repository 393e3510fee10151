"""Why an edit is refused."""

from enum import StrEnum

from bot.model.record import Record
from bot.model.text import code


class Code(StrEnum):
    AMBIGUOUS = "ambiguous-source"
    DRIFTED = "drifted-source"
    GENERATED = "generated-source"
    INVALID = "invalid-change"
    WOULD_NOT_DEPLOY = "would-not-deploy"
    NOT_FOUND = "source-not-found"
    OTHER_BRANCH = "other-branch"
    OTHER_REPOSITORY = "other-repository"
    PINNED = "pinned-revision"
    RECREATES = "recreates-pool"
    SHARED = "shared-source"
    UNREADABLE = "unreadable-source"
    UNSUPPORTED = "unsupported-source"


class Place(Record):
    path: str
    line: int = 1

    @classmethod
    def at(cls, path: str, text: str, offset: int) -> "Place":
        return cls(path, text.count("\n", 0, offset) + 1)

    def __str__(self) -> str:
        return code(f"{self.path}:{self.line}")


class Refused(Exception):
    """Ends the search. `edit_pool` adds the nearest place and the change to make by hand."""

    def __init__(self, reason: Code, cause: str, place: Place | None = None) -> None:
        super().__init__(cause)
        self.code = reason
        self.place = place


def unsupported(cause: str, place: Place | None = None) -> Refused:
    return Refused(Code.UNSUPPORTED, f"nodeopt cannot edit the pool: {cause}.", place)


def recreates(pool: str, cause: str, place: Place) -> Refused:
    harm = f"The edit would delete {pool} and create it again, which drains all its nodes at once."
    return Refused(Code.RECREATES, f"{harm} {cause}", place)


def not_deployed(cause: str, place: Place | None = None) -> Refused:
    return Refused(Code.WOULD_NOT_DEPLOY, f"A merge would deploy nothing. {cause}", place)
