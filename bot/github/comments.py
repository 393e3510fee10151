"""Who may give a command, acknowledging one, and saying a thing once."""

from typing import Literal
from urllib.parse import quote

from bot.github.app import Repository
from bot.github.errors import GitHubError
from bot.model.record import Record

Reaction = Literal["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"]


class _Access(Record):
    permission: str  # GitHub reports maintain as write, and triage as read


class Author(Record):
    login: str


class _Comment(Record):
    id: int
    user: Author | None  # None once the account is deleted
    body: str = ""


def marker(kind: str, key: str) -> str:
    """Return a hidden line. The key is escaped, so it ends neither the line nor the comment."""
    return f"<!-- nodeopt {kind}={quote(key, safe='')} -->"


async def may_write(repository: Repository, login: str) -> bool:
    access = await repository.api.find(_Access, "/collaborators/{login}/permission", login=login)
    return access is not None and access.permission in ("admin", "write")


async def react(repository: Repository, comment_id: int, content: Reaction) -> None:
    """React to a comment. It is safe to repeat: GitHub keeps one reaction of each kind from us."""
    path = "/issues/comments/{id}/reactions"
    await repository.api.post(Record, path, {"content": content}, id=comment_id)


async def say_once(repository: Repository, issue: int, key: str, text: str) -> bool:
    """Post a comment unless it is there or the thread takes none. Say whether this call did."""
    mark = marker("said", key)
    try:
        if await _keep_first(repository, issue, mark) is not None:
            return False
        body = {"body": f"{mark}\n{text}"}
        posted = await repository.api.post(_Comment, "/issues/{n}/comments", body, n=issue)
        # Another replica may have looked at the same moment. The list may also lag behind.
        return await _keep_first(repository, issue, mark) in (posted.id, None)
    except GitHubError as error:
        if error.is_gone or (error.status == 403 and "is locked" in str(error)):
            return False
        raise


async def _keep_first(repository: Repository, issue: int, mark: str) -> int | None:
    """Return the id of our first comment under the marker, and delete the later ones."""
    path = "/issues/{n}/comments?per_page=100"
    ours = {
        comment.id
        async for page in repository.api.pages(list[_Comment], path, n=issue)
        for comment in page
        if comment.user == Author(repository.bot_login) and comment.body.startswith(mark)
    }
    for later in sorted(ours)[1:]:
        await repository.api.delete("/issues/comments/{id}", id=later)
    return min(ours, default=None)
