"""Deliveries from GitHub: first the signature, then the few fields that we use."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
from gidgethub import ValidationFailure, sansio

from bot.github.commands import Command, find_command
from bot.github.errors import WebhookError
from bot.model.record import Record

__all__ = ["Command", "CommandComment", "Event", "WebhookError", "command_in", "verified_event"]

T = TypeVar("T")


class Event(Record):
    name: str
    delivery_id: str  # a redelivery has the same one
    action: str | None
    body: bytes


class CommandComment(Record):
    command: Command
    repository: str  # owner/name
    repository_id: int
    issue_number: int  # a pull request is an issue too
    comment_id: int
    author: str


class _Envelope(Record):
    action: str | None = None


class _User(Record):
    login: str
    type: str


class _Comment(Record):
    id: int
    body: str
    user: _User | None


class _Issue(Record):
    number: int


class _Repository(Record):
    id: int
    full_name: str


class _IssueComment(Record):
    comment: _Comment
    issue: _Issue
    repository: _Repository


def verified_event(headers: Mapping[str, str], body: bytes, secret: str) -> Event:
    headers = {name.lower(): value for name, value in headers.items()}
    _check_signature(headers.get("x-hub-signature-256", ""), body, secret)
    name, delivery_id = headers.get("x-github-event"), headers.get("x-github-delivery")
    if not name or not delivery_id:
        raise WebhookError("The X-GitHub-Event or X-GitHub-Delivery header is missing.")
    return Event(name, delivery_id, _decoded(_Envelope, body).action, body)


def command_in(event: Event) -> CommandComment | None:
    """The command in a person's new comment. Whether they may give it is still to be asked."""
    if (event.name, event.action) != ("issue_comment", "created"):
        return None
    payload = _decoded(_IssueComment, event.body)
    author = payload.comment.user
    if author is None or author.type == "Bot":
        return None
    command = find_command(payload.comment.body)
    if command is None:
        return None
    return CommandComment(
        command=command,
        repository=payload.repository.full_name,
        repository_id=payload.repository.id,
        issue_number=payload.issue.number,
        comment_id=payload.comment.id,
        author=author.login,
    )


def _check_signature(signature: str, body: bytes, secret: str) -> None:
    if not secret:
        raise WebhookError("No webhook secret is configured, so no delivery is accepted.", 503)
    # gidgethub would accept SHA-1, and raises TypeError on anything but ASCII.
    if not (signature.startswith("sha256=") and signature.isascii()):
        raise WebhookError("The X-Hub-Signature-256 header has no SHA-256 signature.", 401)
    try:
        sansio.validate_event(body, signature=signature, secret=secret)
    except ValidationFailure:
        raise WebhookError("The signature does not match the webhook secret.", 401) from None


def _decoded(shape: type[T], body: bytes) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise WebhookError(f"The body is not a GitHub event in JSON ({error}).") from None
