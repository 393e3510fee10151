"""The routes of a real server on loopback. Its GitHub is the fake."""

import gzip
import json
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bot.model import wire
from bot.model.bill import BillSummary
from bot.model.report import ClusterReport
from tests.fuzz import comments, examples, mutate
from tests.fuzz.harness import Target, refused
from tests.fuzz.mutate import words
from tests.support.fake_github import FakeGitHub
from tests.support.fake_github.webhooks import Delivery
from tests.support.server import Server, holder, token_of

_REPOSITORY = {"id": 1, "full_name": "acme/infra"}
_USER = {"login": "alice", "type": "User"}
_AT = "2026-09-08T12:00:00Z"
_ISSUE = {"number": 1, "user": _USER, "updated_at": _AT}
_JSON_PIECES = (*words('[ ] { } , : " null \\ \\u \\ud800 {"a":'), " ")


@contextmanager
def running_server():
    config = {
        "clusters": {
            "prod": holder("prod", bill="main"),
            "bound": holder("bound", repositories=[_REPOSITORY["full_name"]]),
        },
        "bills": {"main": holder("main")},
        # Each accepted document is reviewed here instead, where a fault has its case.
        "reviews": {"after_push_seconds": 3600},
        "limits": {"requests_per_minute": 1_000_000},
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        FakeGitHub(Path(folder, "github")) as github,
        Server(Path(folder), config, github=github) as server,
    ):
        yield server
        server.kill()  # a clean stop wants a clean log, and each delivery's job finds no repository


def _body(rng, data):
    text = mutate.as_json(mutate.tree(rng, data))
    return mutate.as_bytes(text if rng.random() < 0.9 else mutate.text(rng, text, _JSON_PIECES))


def _push(document, rng):
    body = _body(rng, json.loads(gzip.decompress(wire.encode(document))))
    packed = gzip.compress(body, mtime=0)
    return rng.choice([body] * 10 + [packed] * 9 + [packed[: rng.randrange(len(packed))]])


def _is_accepted(status, answer):
    assert status < 500, answer
    assert status not in (401, 429), "the case did not reach the parser"
    return status < 300 or refused(answer["message"])


def _check_report(server, body):
    if is_accepted := _is_accepted(*server.request("POST", "/v1/reports", body, token_of("prod"))):
        examples.review_and_draw(report=wire.decode(body, ClusterReport, "The body"))
    return is_accepted


def _check_bill(server, body):
    answer = server.request("POST", "/v1/bills?force=true", body, token_of("main"))
    if is_accepted := _is_accepted(*answer):
        examples.review_and_draw(bill=wire.decode(body, BillSummary, "The body"))
    return is_accepted


def _delivery(rng):
    comment = {"id": 7, "body": comments.comment(rng), "user": _USER, "created_at": _AT}
    edit = {"issue": _ISSUE | {"body": comments.dashboard_body(rng)}}
    commits = [{"added": ["a"], "modified": [".github/nodeopt.yml"]}]
    event, action, payload = rng.choice(
        [
            ("issue_comment", "created", {"issue": _ISSUE, "comment": comment}),
            ("issues", "edited", edit | {"changes": {"body": {"from": ""}}}),
            ("check_run", "rerequested", {"check_run": {"head_sha": "a" * 40}}),
            ("pull_request", "edited", {"number": 1, "changes": {"base": {}}}),
            ("push", None, {"ref": "refs/heads/main", "commits": commits, "forced": False}),
            ("push", None, {"ref": "refs/heads/gh-readonly-queue/main/pr-1-ab", "after": "ab"}),
            ("repository", "renamed", {}),
            ("installation", "created", {"repositories": [_REPOSITORY]}),
        ]
    )
    return event, _body(
        rng, payload | {"action": action, "repository": _REPOSITORY, "sender": _USER}
    )


def _check_delivery(server, case):
    secret = server.env["NODEOPT_GITHUB_WEBHOOK_SECRET"]
    return _is_accepted(*server.deliver(Delivery.signed(*case, secret)))


def targets(server):
    """`server` gives the running server, so that it starts only if it is needed."""
    return {
        name: Target(make, lambda case, check=check: check(server(), case))
        for name, make, check in [
            ("reports", partial(_push, examples.REPORT), _check_report),
            ("bills", partial(_push, examples.BILL), _check_bill),
            ("webhooks", _delivery, _check_delivery),
        ]
    }
