"""The fake must refuse what GitHub refuses, or the other tests prove little."""

import asyncio
import time

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.github.webhooks import command_in, verified_event
from tests.support.fake_github import schema
from tests.support.outside import public_data

REPO = "/repos/acme/infra"
PULL = {"title": "A change", "head": "topic", "base": "main"}


@pytest.fixture
def send(github, infra, session, repository):
    """Raw requests, by default with the token for acme/infra."""
    infra.push({"a": ""}, "topic")
    (token,) = github.tokens

    async def send(method, path, body=None, bearer=token):
        headers = {"Authorization": f"Bearer {bearer}", "X-GitHub-Api-Version": "2022-11-28"}
        async with session.request(method, github.api_url + path, json=body, headers=headers) as r:
            return r.status, await r.text()

    return send


@pytest.mark.parametrize(
    ("issuer", "seconds", "status"),
    [("4242", 500, 200), ("1", 500, 401), ("4242", -5, 401), ("4242", 3600, 401)],
)
async def test_a_jwt_must_be_the_apps_and_short_lived(github, send, issuer, seconds, status):
    now = int(time.time())
    claims = {"iss": issuer, "iat": now - 60, "exp": now + seconds}
    bearer = jwt.encode(claims, github.private_key, "RS256")
    assert (await send("GET", "/app", bearer=bearer))[0] == status


async def test_a_token_reaches_only_its_repository(github, send):
    github.create_repository("acme/other", {"a": ""})
    paths = [REPO, "/repos/acme/other", "/app"]
    assert [(await send("GET", path))[0] for path in paths] == [200, 404, 401]


@pytest.mark.parametrize(
    ("body", "words"),
    [({"ref": "refs/heads/x"}, "required"), ({"ref": "x", "sha": "1", "froce": True}, "froce")],
)
async def test_a_request_outside_the_schema_is_a_violation(github, send, body, words):
    public_data("github/openapi-subset.json")
    assert (await send("POST", f"{REPO}/git/refs", body))[0] == 422
    assert words in github.violations.pop()


async def test_it_works_without_the_schema(send, monkeypatch):
    monkeypatch.setattr(schema, "_description", lambda: None)
    assert (await send("POST", f"{REPO}/pulls", PULL))[0] == 201


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "already exists"),
        ({"head": "main"}, "No commits between"),
        ({"head": "absent"}, "invalid"),
        ({"body": "x" * 65_537}, "body is too long"),
    ],
)
async def test_an_impossible_pull_request_is_a_422(infra, send, fields, words):
    infra.open_pull_request("topic")
    status, text = await send("POST", f"{REPO}/pulls", PULL | fields)
    assert status == 422
    assert words in text


async def test_a_check_summary_is_limited_in_bytes(infra, send):
    output = {"title": "", "summary": "é" * 40_000}
    run = {"name": "check", "head_sha": infra.branches["main"], "output": output}
    assert (await send("POST", f"{REPO}/check-runs", run))[0] == 422


async def test_a_pull_request_closes_for_good_when_its_branch_equals_the_base(infra, send):
    pull, heads = infra.open_pull_request("topic"), infra.branches
    ref = f"{REPO}/git/refs/heads/topic"
    assert (await send("PATCH", ref, {"sha": heads["main"]}))[0] == 422
    assert pull.state == "open"

    await send("PATCH", ref, {"sha": heads["main"], "force": True})
    await send("PATCH", ref, {"sha": heads["topic"]})
    assert pull.state == "closed"


async def test_a_comment_is_delivered_signed(github, infra):
    async def hear(request):
        event = verified_event(request.headers, await request.read(), github.webhook_secret)
        return web.Response(text=command_in(event).author)

    app = web.Application()
    app.router.add_post("/hook", hear)
    infra.push({"a": ""}, "topic")
    delivery = github.delivery(infra.open_pull_request("topic").comment("/nodeopt recheck", "bo"))
    async with TestServer(app) as server:
        assert await asyncio.to_thread(delivery.send, str(server.make_url("/hook"))) == (200, "bo")
