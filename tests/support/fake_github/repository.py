"""What a repository holds, and what a person can do to it."""

import itertools

from tests.support.fake_github.items import CheckRun, Issue, PullRequest, atomic, ids

__all__ = ["CheckRun", "Repository"]


class Repository:
    def __init__(self, github, git, full_name, *, default_branch, private):
        self._github = github
        self.git = git
        self.lock = github.lock
        self.id = next(ids)
        self.node_id = f"R_{self.id}"
        self.host = github.host
        self.owner, self.name = full_name.split("/")
        self.former_names = []
        self.default_branch = default_branch
        self.private = private
        self.archived = False
        self.installed = True
        self.has_issues = True
        self.allows_forced_pushes = True
        self.allows_drafts = True
        self.computes_mergeable = True
        self.collaborators = {"alice": "write", "rita": "read"}
        self.teams = {"platform"}
        self.numbers = itertools.count(1)
        self.deleted_numbers = set()
        self.pull_requests = []
        self.issues = []
        self.check_runs = []

    def now(self):
        return self._github.now()

    @property
    def full_name(self):
        return f"{self.owner}/{self.name}"

    @property
    def html_url(self):
        return f"https://{self.host}/{self.full_name}"

    @property
    def threads(self):
        return self.issues + self.pull_requests

    @atomic
    def rename(self, new_full_name):
        """With another owner this is a transfer, to that owner's installation."""
        known = self._github.repositories
        known[new_full_name.lower()] = known.pop(self.full_name.lower())
        self._github.redirects[self.full_name.lower()] = self
        self.former_names.append(self.full_name)
        self.owner, self.name = new_full_name.split("/")

    @property
    def branches(self):
        """Each branch's head, by name."""
        return self.git.branches()

    def read(self, path, branch=None):
        return self.git.run("cat-file", "blob", f"{branch or self.default_branch}:{path}")

    def mode(self, path, branch=None):
        return self.git.text("ls-tree", branch or self.default_branch, path).split()[0]

    @atomic
    def push(self, files, branch=None, *, by="alice", amend=False):
        """Commit text, bytes, `Executable`s, `Symlink`s, or None to delete.

        A new branch starts from the default one.
        """
        branch, heads = branch or self.default_branch, self.branches
        head = heads.get(branch) or heads.get(self.default_branch)
        parents, message = [head] if head else [], f"Change {len(files)} files"
        if amend:
            old = self.git.read_commit(head)
            parents = [parent["sha"] for parent in old["parents"]]
            message, by = old["message"], old["author"]["name"]
        commit = self.git.write_commit(self.git.write_files(head, files), parents, message, by)
        self.move(branch, commit)
        return commit

    def delete_branch(self, branch):
        self.move(branch, None)

    @atomic
    def move(self, branch, commit):
        ref = f"refs/heads/{branch}"
        self.git.run("update-ref", *([ref, commit] if commit else ["-d", ref]))
        for pull in self.pull_requests:
            pull.follow(branch, commit)

    def open_between(self, branch, base):
        return any(
            (pull.state, pull.branch, pull.base, pull.from_fork) == ("open", branch, base, False)
            for pull in self.pull_requests
        )

    @atomic
    def open_issue(self, title="A question", body=None, *, by="alice"):
        self.issues.append(Issue(self, title, body, by))
        return self.issues[-1]

    @atomic
    def open_pull_request(
        self, branch, *, base=None, title="A change", body=None, by="alice", from_fork=False
    ):
        base = base or self.default_branch
        pull = PullRequest(self, title, body, by, branch=branch, base=base, from_fork=from_fork)
        self.pull_requests.append(pull)
        return pull
