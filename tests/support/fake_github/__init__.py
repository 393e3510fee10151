"""The suite's GitHub: real git repositories behind an HTTP server on loopback.

It serves from its own thread, so plain tests, async tests and child processes can all use it.

    with FakeGitHub(tmp_path / "github") as github:
        infra = github.create_repository("acme/infra", {"pools.yaml": "..."})
        ...  # give the product github.api_url, .app_id, .private_key and .webhook_secret
        (pull,) = infra.pull_requests
        pull.title, pull.body, pull.diff, pull.changed_lines, pull.check_runs, github.writes

        infra.push({"pools.yaml": "..."}, branch=pull.branch)  # as a person
        comment = pull.comment("/nodeopt recheck", by="alice")  # alice has write access
        status, text = github.delivery(comment).send(f"{server}/webhooks/github")
        comment.reactions

        github.fail("pulls/create", 502, after_effect=True)
"""

from tests.support.fake_github.git import Executable, Symlink
from tests.support.fake_github.server import FakeGitHub

__all__ = ["Executable", "FakeGitHub", "Symlink"]
