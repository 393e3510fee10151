"""Why an edit is refused."""

from enum import StrEnum

from bot.model.patches import NODE_GROUP, NODE_POOL, Target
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
    """Ends the search. The editor adds the nearest place and the change to make by hand."""

    def __init__(self, reason: Code, cause: str, place: Place | None = None) -> None:
        super().__init__(cause)
        self.code = reason
        self.place = place


def unsupported(cause: str, place: Place | None = None) -> Refused:
    return Refused(Code.UNSUPPORTED, f"nodeopt cannot render its source: {cause}.", place)


def only_terraform_knows(place: Place) -> Refused:
    cause = (
        "It depends on something that is not in the repository, or that only Terraform can "
        "evaluate."
    )
    return Refused(Code.UNREADABLE, cause, place)


def recreates(target: Target, cause: str, place: Place) -> Refused:
    harm = f"The edit would delete {described(target)} and create it again"
    if target.kind == NODE_POOL:
        harm += ", which drains all its nodes at once"
    return Refused(Code.RECREATES, f"{harm}. {cause}", place)


def described(target: Target) -> str:
    kind = "node group" if target.kind == NODE_GROUP else target.kind
    return f"the {kind} {code('/'.join(filter(None, (target.namespace, target.name))))}"


def not_deployed(cause: str, place: Place | None = None) -> Refused:
    return Refused(Code.WOULD_NOT_DEPLOY, f"A merge would deploy nothing. {cause}", place)
