"""Issues, pull requests, comments and check runs, and what a person can do to them."""

import functools
import itertools
import subprocess
from dataclasses import dataclass, field

from tests.support.fake_github.calls import invalid

ids = itertools.count(1000)


def atomic(method):
    """A test's thread and the server's take turns."""

    @functools.wraps(method)
    def locked(self, *args, **options):
        with self.lock:
            return method(self, *args, **options)

    return locked


@dataclass
class CheckRun:
    name: str
    head_sha: str
    app: str
    status: str = "queued"
    conclusion: str | None = None
    external_id: str | None = None
    details_url: str | None = None
    title: str | None = None
    summary: str | None = None
    annotations: list[dict] = field(default_factory=list)
    actions: list[dict] = field(default_factory=list)
    id: int = field(default_factory=ids.__next__)


class Comment:
    def __init__(self, issue, body, author):
        self.id = next(ids)
        self.issue = issue  # or pull request
        self.body = body
        self.author = author
        self.created_at = issue.repository.now()
        self.reactions = []

    def __repr__(self):
        return f"<comment by {self.author}: {self.body[:200]!r}>"


class _Thread:
    """What issues and pull requests share."""

    def __init__(self, repository, title, body, author):
        self.repository = repository
        self.lock = repository.lock
        self.number = next(repository.numbers)
        self.title = title
        self.body = body
        self.author = author
        self.state = "open"
        self.locked = False
        self.labels = []
        self.comments = []
        self.created_at = self.updated_at = repository.now()
        self.closed_at = None

    def __repr__(self):
        return f"<{type(self).__name__} {self.number}, {self.state}: {self.title}>"

    def touch(self):
        self.updated_at = self.repository.now()

    @atomic
    def comment(self, body, by="alice"):
        comment = Comment(self, body, by)
        self.comments.append(comment)
        self.touch()
        return comment

    @atomic
    def close(self):
        if self.state == "open":
            self.touch()
            self.state, self.closed_at = "closed", self.updated_at

    @atomic
    def reopen(self):
        self.touch()
        self.state, self.closed_at = "open", None


class Issue(_Thread):
    @property
    def url(self):
        return f"{self.repository.html_url}/issues/{self.number}"

    @atomic
    def delete(self):
        self.repository.issues.remove(self)
        self.repository.deleted_numbers.add(self.number)


class PullRequest(_Thread):
    def __init__(self, repository, title, body, author, *, branch, base, from_fork):
        heads = repository.branches
        super().__init__(repository, title, body, author)
        self.branch, self.head_sha = branch, heads[branch]
        self.base, self.base_sha = base, heads[base]
        self.from_fork = from_fork
        self.draft = False
        self.reviewers = []
        self.team_reviewers = []
        self.merged_at = None
        self.merge_commit_sha = None
        self.previous_head_sha = self.head_sha
        self.lost_its_branch = False
        self._test_merges = {}

    @property
    def node_id(self):
        return f"{self.repository.node_id}#{self.number}"

    @property
    def merged(self):
        return self.merged_at is not None

    @property
    def url(self):
        return f"{self.repository.html_url}/pull/{self.number}"

    @property
    def diff(self):
        return self._diff().decode()

    @property
    def changed_files(self):
        return self._diff("--name-only").decode().splitlines()

    @property
    def file_changes(self):
        """Git's status letter, the path, and the path before a rename."""
        words = iter(self._diff("--name-status", "-M", "-z").decode().split("\0")[:-1])
        changes = []
        for status in words:
            previous = next(words) if status.startswith("R") else None
            changes.append((status[0], next(words), previous))
        return changes

    @property
    def changed_lines(self):
        """The diff's `-` and `+` lines."""
        marks = ["--output-indicator-old=<", "--output-indicator-new=>"]
        signs = {"<": "-", ">": "+"}
        lines = self._diff("-U0", *marks).decode().splitlines()
        return [signs[line[0]] + line[1:] for line in lines if line[:1] in signs]

    @property
    def commits(self):
        return self.repository.git.text("rev-list", f"{self.base_sha}..{self.head_sha}").split()

    @property
    def check_runs(self):
        """Those on the head commit."""
        return [run for run in self.repository.check_runs if run.head_sha == self.head_sha]

    @atomic
    def test_merge(self):
        """A commit of the head merged into the base, on no branch. None on a conflict."""
        git, parents = self.repository.git, (self.base_sha, self.head_sha)
        if parents not in self._test_merges:
            try:
                tree = git.text("merge-tree", "--write-tree", *parents)
                self._test_merges[parents] = git.write_commit(tree, parents, "Merge", "GitHub")
            except subprocess.CalledProcessError:
                self._test_merges[parents] = None
        return self._test_merges[parents]

    @atomic
    def merge(self, by="alice", *, delete_branch=False):
        """Squash and merge. A conflict raises."""
        assert self.state == "open"
        git = self.repository.git
        tree = git.text("merge-tree", "--write-tree", self.base_sha, self.head_sha)
        self.close()
        self.merged_at = self.closed_at
        self.merge_commit_sha = git.write_commit(tree, [self.base_sha], self.title, by)
        self.repository.move(self.base, self.merge_commit_sha)
        if delete_branch:
            self.repository.delete_branch(self.branch)

    @property
    def why_not_reopen(self):
        """GitHub's words, or None when it would reopen."""
        git, heads = self.repository.git, self.repository.branches
        head = self.head_sha if self.from_fork else heads.get(self.branch)
        if self.merged:
            return "The pull request has already been merged."
        if head is None or self.base not in heads:
            return f"The {self.base if head else self.branch} branch has been deleted."
        moved_on = not self.lost_its_branch and git.is_ancestor(self.head_sha, head)
        if head != self.head_sha and not moved_on:
            return f"The {self.branch} branch was force-pushed or recreated."
        if git.is_ancestor(head, heads[self.base]):
            return f"There are no new commits on the {self.branch} branch."
        if not self.from_fork and self.repository.open_between(self.branch, self.base):
            return f"There is already an open pull request from {self.branch} to {self.base}."
        return None

    @atomic
    def reopen(self):
        """Raises where GitHub refuses."""
        if self.state == "open":
            return
        if reason := self.why_not_reopen:
            raise invalid(f"state cannot be changed. {reason}")
        super().reopen()
        heads = self.repository.branches
        self.head_sha = self.head_sha if self.from_fork else heads[self.branch]
        self.base_sha, self.lost_its_branch = heads[self.base], False

    def follow(self, branch, commit):
        """React to a branch that moved, or with no commit was deleted."""
        is_head = branch == self.branch and not self.from_fork
        self.lost_its_branch |= is_head and commit is None
        if self.state != "open":
            return
        if is_head:
            self.previous_head_sha, self.head_sha = self.head_sha, commit or self.head_sha
            self.touch()
        elif branch == self.base:
            self.base_sha = commit or self.base_sha
        else:
            return
        if commit is None or self.repository.git.is_ancestor(self.head_sha, self.base_sha):
            self.close()

    def _diff(self, *options):
        return self.repository.git.run("diff", *options, f"{self.base_sha}...{self.head_sha}")
