import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import msgspec
import pytest

from bot.server.reviews.status import LastReview
from bot.store.database import STORE_FILE, open_database, postgres_url, sqlite_url
from bot.store.store import Store
from tests.support.command import refusal
from tests.support.server import holder

INFRA = "acme/infra"


class Installation:
    """A healthy one, until a test breaks it."""

    def __init__(self, folder, github, run):
        self.folder, self.github, self.run = folder, github, run
        self.infra = github.create_repository(INFRA, {".github/nodeopt.yml": "dashboard: true"})
        self.database = folder / "nodeopt-data" / STORE_FILE
        self.database.parent.mkdir()
        (folder / "key").write_text(github.private_key)
        (folder / "secret").write_text(github.webhook_secret)
        self.config = {
            "clusters": {"shop": holder("shop", bill="main", repositories=[INFRA])},
            "bills": {"main": holder("main")},
            "github": {
                "app_id": int(github.app_id),
                "api_url": github.api_url,
                "private_key_file": "key",
                "webhook_secret_file": "secret",
            },
        }
        self.deliver(202)
        self.tool("helm", "echo v4")
        self.tool("kustomize", "echo v5")

    def tool(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def deliver(self, status):
        self.github.log(self.github.repository_event(self.infra, "edited"), status)

    def fill(self, url=None, *, hours_ago=0, span=24, failure=None):
        at = datetime.now(UTC) - timedelta(hours=hours_ago)

        async def fill(store):
            for taken_at in (at, at - timedelta(hours=span)):
                await store.add_report("shop", taken_at, b"", at)
            await store.replace_bill_months("main", {at.date().replace(day=1): b""}, at)
            await store.save_run("shop", msgspec.json.encode(LastReview(at, (), failure=failure)))

        with open_database(url or sqlite_url(self.database)) as engine:
            asyncio.run(fill(Store(engine)))

    def doctor(self, *options):
        (self.folder / "server.yml").write_text(json.dumps(self.config))
        return self.run("doctor", *options)

    def expect(self, *wanted):
        """All that is not ok, each as "STATUS CHECK: part of its message"."""
        result = self.doctor("--format", "json")
        checks = [each for each in json.loads(result.stdout)["checks"] if each["status"] != "ok"]
        heads, parts = (
            zip(*(each.split(": ", 1) for each in wanted), strict=True) if wanted else ((), ())
        )
        assert tuple(f"{each['status']} {each['check']}" for each in checks) == heads, checks
        for check, part in zip(checks, parts, strict=True):
            assert part in check["message"]
        assert result.returncode == any(head.startswith("failed") for head in heads)
        assert self.github.writes == []


@pytest.fixture
def it(here, github, run, monkeypatch):
    monkeypatch.setenv("PATH", str(here), prepend=":")
    return Installation(here, github, run)


def test_a_healthy_installation_passes_and_its_database_is_left_untouched(it):
    it.fill()
    before = it.database.read_bytes()

    it.expect()

    assert list(it.database.parent.iterdir()) == [it.database]
    assert it.database.read_bytes() == before


def test_only_team_reviewers_need_the_members_permission(it, github):
    it.fill()
    del github.permissions["members"]
    it.expect()

    it.infra.push({".github/nodeopt.yml": "pull_requests: {reviewers: [alice, acme/platform]}"})
    it.expect("failed team-reviewers: acme/platform for a review needs members: read")


@pytest.mark.parametrize(
    "settings",
    [
        "rollout: {stages: [[shpo], ['*']]}",
        "overrides: [{clusters: [sh*, shpo], allowed_changes: [sizes]}]",
    ],
)
def test_a_pattern_that_names_no_cluster_is_a_warning(it, settings):
    it.fill()
    it.infra.push({".github/nodeopt.yml": settings})
    it.expect("warning settings: no cluster matches shpo.")


def test_every_fault_shows_at_once_with_its_cure(it, github):
    it.fill(hours_ago=80, failure="The worker was killed.")
    github.asked = {
        "permissions": github.permissions | {"issues": "read", "administration": "write"},
        "events": ["issue_comment", "issues", "pull_request", "repository"],
    }
    github.permissions = github.permissions | {"checks": "read"}
    github.hook["url"] = "https://me:hunter2@example.com/hook?key=hunter2"
    it.deliver(401)
    it.infra.private = False
    it.infra.push({".github/nodeopt.yml": "\ndashbord: true"})
    it.config["clusters"]["shop"]["repositories"].append("acme/absent")
    it.tool("helm", "echo No version is set >&2; exit 1")

    it.expect(
        "failed permissions: lacks issues: write and push events.",
        "warning permissions: does not need administration: write.",
        "failed installation: lacks checks: write. Once the App asks for that, an owner must",
        "failed webhook: Its URL is https://example.com/hook. In the App's settings",
        "failed deliveries: the same webhook secret",
        "failed repository: allow_public_repositories",
        "failed settings: nodeopt.yml:2: dashbord is not a setting. Did you mean dashboard?",
        "failed repository: add it at https://github.com/apps/acme-nodeopt/installations/new",
        "skipped settings: needs the repository",
        "failed tool: No version is set",
        "failed cluster: The newest report is 3 days old",
        "failed review: The worker was killed.",
        "warning bill: pushed 3 days ago",
    )


def test_what_only_needs_time_or_tidying_is_a_warning(it, github):
    it.fill(span=3)
    github.hook["insecure_ssl"] = "1"
    it.deliver(0)
    it.deliver(200)
    it.infra.has_issues = False
    it.infra.rename("acme/platform")
    it.config["bills"]["spare"] = holder("spare")

    it.expect(
        "warning webhook: enable SSL verification",
        "warning deliveries: 1 of the last day's 3 deliveries never did",
        "warning repository: It is now acme/platform.",
        "warning settings: Issues are disabled",
        "warning cluster: 3 of the 24 hours",
        "warning bill: It prices no cluster.",
    )


def test_what_has_been_switched_off_fails(it, github):
    it.fill(hours_ago=30)
    it.config["reports"] = {"stale_after_hours": 48}
    github.suspended_at, github.hook, it.infra.archived = "2026-01-01T00:00:00Z", None, True

    it.expect(
        "failed installation: Unsuspend it at https://",
        "failed webhook: Its URL is not set.",
        "failed repository: is archived. Unarchive it",
        "failed review: 30 hours ago, is overdue.",
    )


NO_APP = [
    f"skipped {check}: It needs the App."
    for check in ("permissions", "installation", "webhook", "deliveries", "repository")
]
NO_DATABASE = ["skipped cluster: needs the database", "skipped bill: needs the database"]


def test_a_wrong_clock_shows_though_github_refuses_and_no_database_is_made(it, github):
    date = format_datetime(datetime.now(UTC) - timedelta(minutes=20), usegmt=True)
    github.fail("apps/get-authenticated", 401, headers={"Date": date}, times=2)
    (it.folder / "secret").unlink()

    it.expect(
        "failed app: Check the App's id",
        "failed webhook-secret: Cannot read github.webhook_secret_file",
        "failed clock: 20 minutes ahead of GitHub's.",
        *NO_APP,
        "failed database: `nodeopt serve` makes it",
        *NO_DATABASE,
    )
    assert list(it.database.parent.iterdir()) == []


def test_another_releases_database_is_named_and_not_migrated(it):
    del it.config["github"]
    it.fill()
    for change, message in [
        ("UPDATE alembic_version SET version_num = '9999'", "a newer nodeopt"),
        ("DROP TABLE alembic_version", "has no tables. Start `nodeopt serve`"),
    ]:
        with closing(sqlite3.connect(it.database, isolation_level=None)) as connection:
            connection.execute(change)
        before = it.database.read_bytes()

        it.expect("failed app: nodeopt setup", *NO_APP, f"failed database: {message}", *NO_DATABASE)
        assert it.database.read_bytes() == before


def test_postgresql_is_read_but_gets_no_tables(it, postgres, monkeypatch):
    url = postgres.new_database()
    for _ in range(2):
        monkeypatch.setenv("NODEOPT_DATABASE_URL", url)
        it.expect("failed database: has no tables", *NO_DATABASE)

    it.fill(postgres_url(url, "the test"))
    monkeypatch.setenv("NODEOPT_DATABASE_URL", url)
    it.expect()


def test_outside_text_stays_text_in_the_terminal_and_in_markdown(it):
    del it.config["github"]
    it.fill(failure="\x1b[2J@everyone\n```\n# Boo")

    text, markdown = it.doctor().stdout, it.doctor("--format=markdown").stdout

    assert "FAILED   review shop: The last one" in text
    assert "\x1b" not in text + markdown
    assert markdown.startswith("**13 checks: 2 failed, 0 warnings, 5 skipped.**\n\n````text\n")


def test_a_configuration_that_cannot_be_read_is_bad_input(run):
    assert "There is no server.yml. `nodeopt setup`" in refusal(run("doctor"))
