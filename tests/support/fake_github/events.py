"""The deliveries that GitHub would make. Only `tick` changes anything."""

from tests.support.fake_github import auth, shapes
from tests.support.fake_github.git import ABSENT
from tests.support.fake_github.items import atomic
from tests.support.fake_github.webhooks import Delivery

_ALWAYS_SENT = ("installation", "installation_repositories")


class Events:
    """Part of `FakeGitHub`."""

    def delivery(self, comment, *, action="created", secret=None):
        issue = comment.issue
        fields = {"comment": shapes.comment_json(comment), "issue": shapes.issue_json(issue)}
        return self._event(
            "issue_comment", issue.repository, comment.author, secret, action=action, **fields
        )

    @atomic
    def tick(self, issue, words, by="alice"):
        before, lines = issue.body, issue.body.split("\n")
        boxes = [n for n, line in enumerate(lines) if words in line and "- [ ]" in line]
        assert len(boxes) == 1, f"{len(boxes)} empty boxes hold {words!r} in:\n{before}"
        lines[boxes[0]] = lines[boxes[0]].replace("- [ ]", "- [x]", 1)
        issue.body = "\n".join(lines)
        issue.touch()
        fields = {"issue": shapes.issue_json(issue), "changes": {"body": {"from": before}}}
        return self._event("issues", issue.repository, by, action="edited", **fields)

    def pull_event(self, pull, action, by="alice"):
        fields = {"number": pull.number, "pull_request": shapes.pull_json(pull)}
        if action == "synchronize":
            fields |= {"before": pull.previous_head_sha, "after": pull.head_sha}
        return self._event("pull_request", pull.repository, by, action=action, **fields)

    def push_event(self, repository, commit, branch=None):
        found = repository.git.read_commit(commit)
        pushed = {"id": commit, "message": found["message"], "author": found["author"]}
        for name, letter in [("added", "A"), ("modified", "M"), ("removed", "D")]:
            options = ["--root", "--no-commit-id", "--name-only", f"--diff-filter={letter}"]
            paths = repository.git.run("diff-tree", "-r", "-z", *options, commit).decode()
            pushed[name] = paths.split("\0")[:-1]
        return self._event(
            "push",
            repository,
            found["author"]["name"],
            ref=f"refs/heads/{branch or repository.default_branch}",
            before=found["parents"][0]["sha"] if found["parents"] else ABSENT,
            after=commit,
            created=not found["parents"],
            deleted=False,
            forced=False,
            commits=[pushed],
            head_commit=pushed,
        )

    def press(self, check_run, identifier="recheck", by="alice"):
        assert identifier in [each["identifier"] for each in check_run.actions], "no such button"
        button = {"identifier": identifier}
        return self._run_event(check_run, by, action="requested_action", requested_action=button)

    def rerun(self, check_run, by="alice", suite=False):
        if not suite:
            return self._run_event(check_run, by, action="rerequested")
        repository = self._home_of(check_run)
        fields = {"check_suite": _suite_json(repository, check_run)}
        return self._event("check_suite", repository, by, action="rerequested", **fields)

    def repository_event(self, repository, action, by="alice"):
        fields = {}
        if action in ("renamed", "transferred"):
            owner, name = repository.former_names[-1].split("/")
            renamed = {"repository": {"name": {"from": name}}}
            transferred = {"owner": {"from": {"organization": {"login": owner}}}}
            fields["changes"] = renamed if action == "renamed" else transferred
        return self._event("repository", repository, by, action=action, **fields)

    def installation_event(self, repository, action, by="alice"):
        """`added` or `removed` for the one repository; any other action is the installation's."""
        listed = [shapes.picked(repository, "id node_id name full_name private")]
        if action not in ("added", "removed"):
            return self._event("installation", repository, by, action=action, repositories=listed)
        fields = {"repositories_added": [], "repositories_removed": []}
        fields |= {f"repositories_{action}": listed, "repository_selection": "selected"}
        return self._event("installation_repositories", repository, by, action=action, **fields)

    def _home_of(self, run):
        return next(each for each in self.repositories.values() if run in each.check_runs)

    def _run_event(self, run, by, **fields):
        repository = self._home_of(run)
        suite = _suite_json(repository, run)
        links = {"check_suite": suite, "pull_requests": suite["pull_requests"]}
        described = shapes.check_run_json(run) | links
        return self._event("check_run", repository, by, check_run=described, **fields)

    def _event(self, event, repository, by, secret=None, /, **payload):
        payload["sender"] = shapes.user_json(by)
        payload["installation"] = {"id": auth.installation_id(self, repository.owner)}
        if event in _ALWAYS_SENT:
            payload["installation"]["account"] = {"login": repository.owner}
        else:
            assert event in auth.MANIFEST["default_events"], "the App would not be told"
            payload["repository"] = shapes.repository_json(repository)
        return Delivery.signed(event, payload, secret or self.webhook_secret, self)


def _suite_json(repository, run):
    pulls = [
        pull
        for pull in repository.pull_requests
        if pull.state == "open" and pull.head_sha == run.head_sha and not pull.from_fork
    ]
    return {
        "head_sha": run.head_sha,
        "head_branch": pulls[0].branch if pulls else None,
        "app": {"slug": run.app},
        "pull_requests": [
            {
                "number": pull.number,
                "head": {"ref": pull.branch, "sha": pull.head_sha},
                "base": {"ref": pull.base, "sha": pull.base_sha},
            }
            for pull in pulls
        ],
    }
