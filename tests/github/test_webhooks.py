import hmac
from datetime import UTC, datetime

import pytest

from bot.github.commands import Command
from bot.github.errors import WebhookError
from bot.github.events import (
    Commanded,
    PullChanged,
    Pushed,
    RepositoryChanged,
    Rerun,
    Where,
    events_in,
)
from bot.github.webhooks import verified_delivery
from tests.support.fake_github.webhooks import Delivery
from tests.support.outside import public_data

SECRET = "open sesame"
SIGNATURE = "X-Hub-Signature-256"


AT = datetime(2026, 9, 8, tzinfo=UTC)


def comment(action="created", kind="User", body="/nodeopt recheck"):
    user = {"login": "alice", "type": kind}
    return {
        "action": action,
        "comment": {"id": 5, "body": body, "user": user, "created_at": AT.isoformat()},
        "issue": {"number": 3, "user": user, "updated_at": AT.isoformat()},
        "sender": user,
        "repository": {"id": 9, "full_name": "acme/infra"},
    }


def received(payload, event="issue_comment", *, secret=SECRET, headers=None):
    delivery = Delivery.signed(event, payload, secret)
    sent = {name: value for name, value in (delivery.headers | (headers or {})).items() if value}
    return verified_delivery(sent, delivery.body, SECRET)


def test_a_signed_comment_gives_its_command():
    event = received(comment(), headers={"X-GitHub-Delivery": "abc"})
    assert event.delivery_id == "abc"
    assert events_in(event) == [
        Commanded(Where(9, "acme/infra"), "alice", AT, 3, False, 5, Command("recheck"))
    ]


@pytest.mark.parametrize(
    ("event", "payload"),
    [
        ("issue_comment", comment(action="edited")),
        ("issue_comment", comment(kind="Bot")),
        ("issue_comment", comment(body="Looks good")),
        ("commit_comment", comment()),
        ("ping", {"zen": "Hello"}),
    ],
)
def test_anything_but_a_persons_new_command_is_ignored(event, payload):
    assert events_in(received(payload, event)) == []


SHA1 = "sha1=" + hmac.new(SECRET.encode(), b"{}", "sha1").hexdigest()


@pytest.mark.parametrize(
    ("body", "options", "status", "words"),
    [
        (b"{}", {"secret": "wrong"}, 401, "does not match"),
        (b"not JSON", {"secret": "wrong"}, 401, "does not match"),
        (b"{}", {"headers": {SIGNATURE: None, "X-Hub-Signature": SHA1}}, 401, "no SHA-256"),
        (b"{}", {"headers": {SIGNATURE: SHA1}}, 401, "no SHA-256"),
        (b"{}", {"headers": {SIGNATURE: "sha256=é"}}, 401, "no SHA-256"),
        (b"{}", {"headers": {"X-GitHub-Event": None}}, 400, "header is missing"),
        (b'{"action": "crea', {}, 400, "not a GitHub event"),
        (b'{"action": "\xff"}', {}, 400, "not a GitHub event"),
        (b'{"action": "created"}', {}, 400, "missing required field"),
        pytest.param(b'{"a":' * 100_000, {}, 400, "not a GitHub event", id="deep"),
    ],
)
def test_a_bad_delivery_is_refused_in_one_sentence(body, options, status, words):
    with pytest.raises(WebhookError, match=words) as caught:
        events_in(received(body, **options))
    assert caught.value.status == status


def test_an_empty_secret_accepts_nothing():
    delivery = Delivery.signed("ping", {}, "")
    with pytest.raises(WebhookError, match="No webhook secret"):
        verified_delivery(delivery.headers, delivery.body, "")


def test_githubs_own_examples_are_all_readable():
    examples = public_data("github/webhooks").glob("*.json")
    events = [received(path.read_bytes(), path.name.split(".")[0]) for path in examples]
    assert {type(notice) for event in events for notice in events_in(event)} == {
        PullChanged,
        Pushed,
        RepositoryChanged,
        Rerun,
    }


def test_a_repository_id_that_the_database_cannot_hold_is_refused():
    payload = comment() | {"repository": {"id": 2**63, "full_name": "acme/infra"}}
    with pytest.raises(WebhookError, match=r"repository\.id"):
        events_in(received(payload))
