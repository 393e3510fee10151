"""Issues that we keep up to date: one for each key."""

import re

from bot.github.app import Repository
from bot.github.comments import Author, marker
from bot.github.errors import GitHubError
from bot.model.record import Record

_MARKER_LINE = re.compile(r"\A<!-- nodeopt issue=\S* -->\n?")
_TITLE_CHARACTERS = 256


class Issue(Record):
    number: int
    url: str
    body: str  # without the marker
    is_open: bool


class _Issue(Record):
    number: int
    html_url: str
    state: str
    user: Author | None
    body: str | None = None
    pull_request: Record | None = None

    def is_ours(self, repository: Repository) -> bool:
        return self.user == Author(repository.bot_login) and self.pull_request is None

    def parsed(self) -> Issue:
        body = (self.body or "").replace("\r\n", "\n")  # as a browser saves it
        return Issue(self.number, self.html_url, _MARKER_LINE.sub("", body), self.state == "open")


async def find_issue(repository: Repository, key: str, number: int | None) -> Issue | None:
    """Find our issue by its remembered `number`, or else by the marker, which people can edit."""
    if not repository.has_issues:
        return None
    remembered = await _numbered(repository, number) if number else None
    return remembered or await _oldest_marked(repository, key)


async def write_issue(
    repository: Repository, key: str, title: str, body: str, existing: Issue | None
) -> Issue | None:
    """Edit or open the issue, and return it, or None if issues are off. One stays closed."""
    if not repository.has_issues:
        return None
    text = {"title": title[:_TITLE_CHARACTERS], "body": f"{marker('issue', key)}\n{body}"}
    existing = existing or await _oldest_marked(repository, key)
    if existing and (edited := await _edit(repository, existing.number, text)):
        return edited
    try:
        created = (await repository.api.post(_Issue, "/issues", text)).parsed()
    except GitHubError as error:
        if error.status == 410:
            return None
        raise
    oldest = await _oldest_marked(repository, key)
    if oldest is None or oldest.number >= created.number:
        return created
    # Another replica was quicker, and an App cannot delete an issue.
    duplicate = {"state": "closed", "body": f"Duplicate of #{oldest.number}"}
    await _edit(repository, created.number, duplicate)
    return await _edit(repository, oldest.number, text)


async def _numbered(repository: Repository, number: int) -> Issue | None:
    try:
        found = await repository.api.get(_Issue, "/issues/{number}", number=number)
    except GitHubError as error:
        if error.is_gone:
            return None
        raise
    # A transferred issue redirects to another repository, where our token cannot write.
    is_here = found.html_url.endswith(f"/{repository.full_name}/issues/{number}")
    return found.parsed() if is_here and found.is_ours(repository) else None


async def _oldest_marked(repository: Repository, key: str) -> Issue | None:
    # The search API would be shorter, but its index lags behind a write.
    path = "/issues?state=all&sort=created&direction=asc&per_page=100{&creator}"
    mark = marker("issue", key)
    try:
        async for page in repository.api.pages(list[_Issue], path, creator=repository.bot_login):
            for issue in page:
                if issue.is_ours(repository) and (issue.body or "").startswith(mark):
                    return issue.parsed()
    except GitHubError as error:
        if error.status != 410:
            raise
    return None


async def _edit(repository: Repository, number: int, fields: dict[str, str]) -> Issue | None:
    try:
        edited = await repository.api.patch(_Issue, "/issues/{number}", fields, number=number)
    except GitHubError as error:
        if error.is_gone:
            return None
        raise
    return edited.parsed()
