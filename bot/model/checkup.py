"""What `nodeopt doctor` found."""

from typing import Literal

from bot.model.record import Record

Status = Literal["ok", "warning", "failed", "skipped"]


class Diagnosis(Record):
    check: str
    subject: str | None  # a cluster, bill, repository, account or program
    status: Status
    message: str  # plain text, with the cure if one is needed


class Checkup(Record):
    checks: tuple[Diagnosis, ...]

    @property
    def failed(self) -> bool:
        return any(check.status == "failed" for check in self.checks)
