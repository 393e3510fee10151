"""Check runs: at most one of each name on a commit, always finished."""

from typing import Literal

from bot.github.app import Repository
from bot.github.marks import digest
from bot.model.record import Record


class Check(Record):
    """A check run as it should be."""

    name: str
    conclusion: Literal["success", "neutral", "failure"]
    title: str
    summary: str


class _App(Record):
    slug: str = ""


class CheckRun(Record):
    id: int
    external_id: str | None
    app: _App | None

    def shows(self, check: Check) -> bool:
        return self.external_id == digest(check)


class _Page(Record):
    check_runs: tuple[CheckRun, ...]


async def find_check_run(repository: Repository, commit: str, name: str) -> CheckRun | None:
    path = "/commits/{commit}/check-runs{?check_name}"
    runs = [
        run
        async for page in repository.api.pages(_Page, path, commit=commit, check_name=name)
        for run in page.check_runs
        if run.app and run.app.slug == repository.bot_login.removesuffix("[bot]")
    ]
    return max(runs, key=lambda run: run.id, default=None)


async def write_check_run(
    repository: Repository, commit: str, check: Check, existing: CheckRun | None
) -> None:
    run = {
        "name": check.name,
        "external_id": digest(check),
        "status": "completed",
        "conclusion": check.conclusion,
        "output": {"title": check.title, "summary": check.summary},
    }
    if existing:
        await repository.api.patch(Record, "/check-runs/{id}", run, id=existing.id)
    else:
        await repository.api.post(Record, "/check-runs", {**run, "head_sha": commit})
