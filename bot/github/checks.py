"""Check runs: always finished, and replaced instead of updated."""

import re
from typing import Literal

from bot.github.app import Repository
from bot.github.markers import digest
from bot.model.edits import Annotation
from bot.model.record import Record

RECHECK = "recheck"

_BUTTON = {"label": "Recheck", "description": "Review this again", "identifier": RECHECK}
_EXTERNAL_ID = re.compile(r"(?P<pull>\d{1,10}):\w+", re.ASCII)
_MAX_ANNOTATIONS = 50
_GRAVEST_FIRST = ("failure", "warning", "notice")
_TITLE_BYTES = 255
_MESSAGE_BYTES = 64_000
_SUMMARY_BYTES = 65_535


class DesiredCheck(Record):
    """A check run as it should be."""

    name: str
    conclusion: Literal["success", "neutral", "failure", "action_required", "skipped"]
    title: str
    summary: str
    pull: int  # check events name no pull request when it comes from a fork
    annotations: tuple[Annotation, ...] = ()
    details_url: str | None = None  # where GitHub sends a person when action is required


class _App(Record):
    slug: str = ""


class CheckRun(Record):
    id: int
    external_id: str | None
    app: _App | None

    def shows(self, check: DesiredCheck) -> bool:
        return self.external_id == _external_id(check)


class _Page(Record):
    check_runs: tuple[CheckRun, ...]


def pull_in(external_id: str | None) -> int | None:
    """Return the number of the pull request that one of our runs was written for."""
    match = _EXTERNAL_ID.fullmatch(external_id or "")
    return int(match["pull"]) if match else None


async def find_check_run(repository: Repository, commit: str, name: str) -> CheckRun | None:
    return next(iter(await _our_runs(repository, commit, check_name=name)), None)


async def pull_of_checks(repository: Repository, commit: str) -> int | None:
    pulls = (pull_in(run.external_id) for run in await _our_runs(repository, commit))
    return next(filter(None, pulls), None)


async def write_check_run(repository: Repository, commit: str, check: DesiredCheck) -> None:
    """Write a new run, as an update appends annotations. GitHub shows the newest of a name."""
    annotations = sorted(
        check.annotations, key=lambda annotation: _GRAVEST_FIRST.index(annotation.level)
    )
    run = {
        "name": check.name,
        "head_sha": commit,
        "external_id": _external_id(check),
        "status": "completed",
        "conclusion": check.conclusion,
        "actions": [_BUTTON],
        "output": {
            "title": _clipped(check.title, _TITLE_BYTES),
            "summary": _clipped(check.summary, _SUMMARY_BYTES),
            "annotations": list(map(_annotation, annotations[:_MAX_ANNOTATIONS])),
        },
    }
    if check.details_url:
        run["details_url"] = check.details_url
    await repository.api.post(Record, "/check-runs", run)


async def _our_runs(repository: Repository, commit: str, **query: str) -> list[CheckRun]:
    """List our runs on the commit, the newest first."""
    path = "/commits/{commit}/check-runs?per_page=100{&check_name}"
    runs = [
        run
        async for page in repository.api.pages(_Page, path, commit=commit, **query)
        for run in page.check_runs
        if run.app and run.app.slug == repository.bot_login.removesuffix("[bot]")
    ]
    return sorted(runs, key=lambda run: run.id, reverse=True)


def _external_id(check: DesiredCheck) -> str:
    return f"{check.pull}:{digest(check)}"


def _annotation(annotation: Annotation) -> dict[str, str | int]:
    first_line = max(annotation.first_line, 1)
    return {
        "path": annotation.path,
        "start_line": first_line,
        "end_line": max(annotation.last_line, first_line),
        "annotation_level": annotation.level,
        "title": _clipped(annotation.title, _TITLE_BYTES),
        "message": _clipped(annotation.message, _MESSAGE_BYTES),
    }


def _clipped(text: str, max_bytes: int) -> str:
    """Cut the text to a size in bytes, as GitHub counts, though it documents characters."""
    encoded = text.encode()
    if len(encoded) <= max_bytes:
        return text
    return encoded[: max_bytes - len("…".encode())].decode(errors="ignore") + "…"
