"""Deliveries from GitHub: the signature is checked before anything is parsed."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
from gidgethub import ValidationFailure, sansio

from bot.github.errors import WebhookError
from bot.model.record import Record

T = TypeVar("T")

WEBHOOK_PATH = "/webhooks/github"


class Delivery(Record):
    name: str
    delivery_id: str  # a redelivery has the same one
    action: str | None
    body: bytes


class _Envelope(Record):
    action: str | None = None


def verified_delivery(headers: Mapping[str, str], body: bytes, secret: str) -> Delivery:
    headers = {name.lower(): value for name, value in headers.items()}
    _check_signature(headers.get("x-hub-signature-256", ""), body, secret)
    name, delivery_id = headers.get("x-github-event"), headers.get("x-github-delivery")
    if not name or not delivery_id:
        raise WebhookError("The X-GitHub-Event or X-GitHub-Delivery header is missing.")
    return Delivery(name, delivery_id, decoded(_Envelope, body).action, body)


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


def decoded(shape: type[T], body: bytes) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise WebhookError(f"The body is not a GitHub event in JSON ({error}).") from None
