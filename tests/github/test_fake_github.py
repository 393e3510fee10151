"""The fake must refuse what GitHub refuses, or the other tests prove little."""

import asyncio
import hmac
import json
import time

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.fake_github import schema
from tests.support.fake_github.items import CheckRun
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
        body = await request.read()
        signature = hmac.new(github.webhook_secret.encode(), body, "sha256").hexdigest()
        assert request.headers["X-Hub-Signature-256"] == f"sha256={signature}"
        return web.Response(text=json.loads(body)["sender"]["login"])

    app = web.Application()
    app.router.add_post("/hook", hear)
    infra.push({"a": ""}, "topic")
    delivery = github.delivery(infra.open_pull_request("topic").comment("/nodeopt recheck", "bo"))
    async with TestServer(app) as server:
        assert await asyncio.to_thread(delivery.send, str(server.make_url("/hook"))) == (200, "bo")


@pytest.mark.parametrize(
    ("meanwhile", "status", "words"),
    [
        (lambda infra: None, 200, '"state": "open"'),
        (lambda infra: infra.push({"b": ""}, "topic"), 200, '"state": "open"'),
        (lambda infra: infra.push({"b": ""}, "topic", amend=True), 422, "force-pushed"),
        (lambda infra: infra.delete_branch("topic"), 422, "deleted"),
        (lambda infra: infra.open_pull_request("topic"), 422, "already an open"),
        (lambda infra: (pull := infra.pull_requests[0]).reopen() or pull.merge(), 422, "merged"),
    ],
)
async def test_reopening_depends_on_what_happened_since(infra, send, meanwhile, status, words):
    infra.open_pull_request("topic").close()
    meanwhile(infra)
    answer = await send("PATCH", f"{REPO}/pulls/1", {"state": "open"})
    assert answer[0] == status
    assert words in answer[1]


async def test_mergeable_comes_from_a_real_merge(infra, send):
    async def ask():
        return json.loads((await send("GET", f"{REPO}/pulls/1"))[1])

    infra.open_pull_request("topic")
    infra.push({"b": "base"})
    assert infra.read("b", (await ask())["merge_commit_sha"]) == b"base"
    infra.push({"b": "topic"}, "topic")
    assert (await ask())["mergeable"] is False
    infra.computes_mergeable = False
    assert (await ask())["mergeable"] is None


async def test_a_renamed_file_has_its_previous_name(infra, send):
    infra.push({"README.md": None, "READ.md": "Hello\n"}, "topic")
    infra.open_pull_request("topic")
    assert json.loads((await send("GET", f"{REPO}/pulls/1/files"))[1]) == [
        {"filename": "READ.md", "status": "renamed", "previous_filename": "README.md"},
        {"filename": "a", "status": "added"},
    ]


async def test_labels_stick_and_only_collaborators_review(infra, send):
    pull = infra.open_pull_request("topic", by="bo")
    await send("POST", f"{REPO}/issues/1/labels", {"labels": ["cost"]})
    path = f"{REPO}/pulls/1/requested_reviewers"
    assert (await send("POST", path, {"reviewers": ["rita", "stranger"]}))[0] == 422
    await send("POST", path, {"reviewers": ["alice"], "team_reviewers": ["platform"]})
    assert (pull.labels, pull.reviewers, pull.team_reviewers) == (["cost"], ["alice"], ["platform"])


async def test_an_update_appends_annotations(infra, send):
    note = {"path": "a", "start_line": 1, "end_line": 1, "annotation_level": "notice"}
    output = {"title": "", "summary": "", "annotations": [note | {"message": "Look"}] * 30}
    created = {"name": "check", "head_sha": infra.branches["main"], "output": output}
    await send("POST", f"{REPO}/check-runs", created)
    (run,) = infra.check_runs
    await send("PATCH", f"{REPO}/check-runs/{run.id}", {"output": output})
    assert len(run.annotations) == 60


def test_a_tick_and_a_push_say_what_changed(github, infra):
    issue = infra.open_issue(body="- [ ] one\n- [ ] two")
    ticked = json.loads(github.tick(issue, "two").body)
    assert ticked["changes"]["body"]["from"] == "- [ ] one\n- [ ] two"
    assert ticked["issue"]["body"] == issue.body == "- [ ] one\n- [x] two"

    commit = infra.push({"new": "", "README.md": None, "k8s/pools.yaml": ""})
    (pushed,) = json.loads(github.push_event(infra, commit).body)["commits"]
    changed = [pushed[how] for how in ("added", "removed", "modified")]
    assert changed == [["new"], ["README.md"], ["k8s/pools.yaml"]]


def test_deliveries_invent_no_field(github, infra):
    infra.push({"a": ""}, "topic")
    pull = infra.open_pull_request("topic")
    run = CheckRun("check", pull.head_sha, github.slug, actions=[{"identifier": "recheck"}])
    infra.check_runs.append(run)
    made = {
        "check_run.requested_action": github.press(run),
        "check_run.rerequested": github.rerun(run),
        "check_suite.rerequested": github.rerun(run, suite=True),
        "installation.deleted": github.installation_event(infra, "deleted"),
        "installation_repositories.added": github.installation_event(infra, "added"),
        "issue_comment.created": github.delivery(infra.open_issue().comment("Hello")),
        "pull_request.synchronize": github.pull_event(pull, "synchronize"),
        "push": github.push_event(infra, pull.head_sha, "topic"),
    }
    for name, delivery in made.items():
        real = json.loads(public_data(f"github/webhooks/{name}.json").read_bytes())
        assert delivery.headers["X-GitHub-Event"] == name.partition(".")[0]
        for key, value in json.loads(delivery.body).items():
            assert key in real, name
            assert not isinstance(value, dict) or value.keys() <= real[key].keys(), (name, key)


def test_a_rename_is_delivered_with_the_former_name(github, infra):
    infra.rename("acme/platform")
    payload = json.loads(github.repository_event(infra, "renamed").body)
    assert payload["changes"]["repository"]["name"]["from"] == "infra"
    assert payload["repository"]["full_name"] == "acme/platform"
