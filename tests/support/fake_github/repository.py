"""What a repository holds, and what a person can do to it."""

import functools
import itertools
from dataclasses import dataclass, field

_ids = itertools.count(1000)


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
    title: str | None = None
    summary: str | None = None
    id: int = field(default_factory=_ids.__next__)


@dataclass
class Comment:
    pull_request: "PullRequest"
    body: str
    author: str
    reactions: list[str] = field(default_factory=list)
    id: int = field(default_factory=_ids.__next__)


@dataclass
class PullRequest:
    repository: "Repository" = field(repr=False)
    number: int
    title: str
    body: str | None = field(repr=False)
    author: str
    branch: str
    base: str
    head_sha: str
    base_sha: str
    from_fork: bool = False
    state: str = "open"
    merged: bool = False
    draft: bool = False

    @property
    def lock(self):
        return self.repository.lock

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
    def comment(self, body, by="alice"):
        comment = Comment(self, body, by)
        self.repository.comments[comment.id] = comment
        return comment

    @atomic
    def close(self):
        self.state = "closed"

    @atomic
    def merge(self, by="alice"):
        """Squash and merge. A conflict raises."""
        git = self.repository.git
        tree = git.text("merge-tree", "--write-tree", self.base_sha, self.head_sha)
        self.state, self.merged = "closed", True
        self.repository.move(self.base, git.write_commit(tree, [self.base_sha], self.title, by))

    def _diff(self, *options):
        return self.repository.git.run("diff", *options, f"{self.base_sha}...{self.head_sha}")


class Repository:
    def __init__(self, git, lock, full_name, *, host, default_branch, private):
        self.git = git
        self.lock = lock
        self.id = next(_ids)
        self.node_id = f"R_{self.id}"
        self.full_name = full_name
        self.owner, self.name = full_name.split("/")
        self.html_url = f"https://{host}/{full_name}"
        self.default_branch = default_branch
        self.private = private
        self.archived = False
        self.installed = True
        self.allows_forced_pushes = True
        self.collaborators = {"alice": "write", "rita": "read"}
        self.pull_requests = []
        self.check_runs = []
        self.comments = {}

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
            if pull.state == "open":
                self._follow(pull, branch, commit)

    def _follow(self, pull, branch, commit):
        if branch == pull.branch and not pull.from_fork:
            pull.head_sha = commit or pull.head_sha
        elif branch == pull.base:
            pull.base_sha = commit or pull.base_sha
        else:
            return
        if commit is None or self.git.is_ancestor(pull.head_sha, pull.base_sha):
            pull.close()

    @atomic
    def open_pull_request(
        self, branch, *, base=None, title="A change", body=None, by="alice", from_fork=False
    ):
        base, heads = base or self.default_branch, self.branches
        number = len(self.pull_requests) + 1
        pull = PullRequest(
            self, number, title, body, by, branch, base, heads[branch], heads[base], from_fork
        )
        self.pull_requests.append(pull)
        return pull
