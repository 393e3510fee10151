"""The suite's GitHub: real git repositories behind an HTTP server on loopback.

It serves from its own thread, so plain tests, async tests and child processes can all use it.

    with FakeGitHub(tmp_path / "github") as github:
        infra = github.create_repository("acme/infra", {"pools.yaml": "..."})
        ...  # give the product github.api_url, .app_id, .private_key and .webhook_secret
        (pull,), (issue,) = infra.pull_requests, infra.issues
        pull.title, pull.body, pull.diff, pull.changed_lines, pull.check_runs, github.writes
        pull.labels, pull.reviewers, pull.team_reviewers, pull.comments, issue.comments

What people do (alice has write access, rita may read):

    commit = infra.push({"pools.yaml": "..."}, branch=pull.branch)
    comment = pull.comment("/nodeopt recheck", by="alice")
    pull.close(), pull.reopen(), pull.merge(delete_branch=True), issue.close(), issue.delete()
    infra.open_issue("Title", "Body"), infra.rename("acme/platform")
    infra.archived, infra.installed, infra.has_issues, infra.computes_mergeable, issue.locked

Nothing is delivered until a test sends it. These make signed deliveries:

    status, text = github.delivery(comment).send(f"{server}/webhooks/github")
    github.tick(issue, "words on the box's line"), github.pull_event(pull, "closed")
    github.push_event(infra, commit), github.press(check_run), github.rerun(check_run)
    github.repository_event(infra, "renamed"), github.installation_event(infra, "removed")

What goes wrong:

    github.fail("pulls/create", 502, after_effect=True)
    github.before("graphql", lambda: infra.push(...))
    github.exhaust_quota(infra, seconds=1800), github.secondary_limit("issues/create")
    github.lose(delivery)  # logged in github.attempts; redelivered to github.webhook_url
    github.permissions, github.events, github.asked, github.hook, github.suspended_at
    github.now = lambda: datetime(...)  # the time on issues, comments and deliveries
"""

from tests.support.fake_github.git import Executable, Symlink
from tests.support.fake_github.server import FakeGitHub

__all__ = ["Executable", "FakeGitHub", "Symlink"]
