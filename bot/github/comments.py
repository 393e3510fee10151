"""Who may give a command, and acknowledging one."""

from typing import Literal

from bot.github.app import Repository
from bot.model.record import Record

Reaction = Literal["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"]


class _Access(Record):
    permission: str  # GitHub reports maintain as write, and triage as read


async def may_write(repository: Repository, login: str) -> bool:
    access = await repository.api.find(_Access, "/collaborators/{login}/permission", login=login)
    return access is not None and access.permission in ("admin", "write")


async def react(repository: Repository, comment_id: int, content: Reaction) -> None:
    """Safe to repeat: GitHub keeps one reaction of each kind from us."""
    path = "/issues/comments/{id}/reactions"
    await repository.api.post(Record, path, {"content": content}, id=comment_id)
