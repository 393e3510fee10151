"""Writing to our branches. No other module writes a commit or a ref."""

import base64
import re
from collections.abc import Awaitable, Iterable, Mapping

from bot.github import git
from bot.github.app import Repository
from bot.github.errors import GitHubError
from bot.github.markers import sealed_message
from bot.model.edits import FileChange, Proposal, blob_id
from bot.model.record import Record

_OUR_BRANCH = re.compile(r"nodeopt(/[\w-]+(\.[\w-]+)*)+", re.ASCII)
_WORKFLOWS = ".github/workflows/"
_NEW_FILE_MODE = "100644"
_SWAP_REF = """
mutation($repository: ID!, $ref: GitRefname!, $before: GitObjectID!, $after: GitObjectID!) {
  updateRefs(input: {
    repositoryId: $repository
    refUpdates: [{name: $ref, beforeOid: $before, afterOid: $after, force: true}]
  }) { clientMutationId }
}
"""


class Base(Record):
    """The newest commit of the branch that a pull request is for."""

    commit: git.Commit
    modes: Mapping[str, str]  # of each edited file that is as it was reviewed, or still absent


def check_in_bounds(repository: Repository, proposal: Proposal) -> None:
    """Refuse to write outside our branches and plain files. GitHub has no such limit."""
    branch, checkout = proposal.branch, proposal.edit.checkout
    if not _OUR_BRANCH.fullmatch(branch) or branch in (repository.default_branch, checkout.branch):
        raise GitHubError(f"Refusing to write {branch!r}: only our own branches under nodeopt/.")
    if checkout.repository not in (None, *repository.names):
        raise GitHubError(
            f"Refusing to write an edit of {checkout.repository} to {repository.full_name}."
        )
    for file in proposal.edit.files:
        if not git.is_plain_path(file.path) or file.path.lower().startswith(_WORKFLOWS):
            raise GitHubError(
                f"Refusing to write {file.path!r}: only the repository's own files, "
                f"and nothing under {_WORKFLOWS}."
            )


async def read_base(repository: Repository, proposal: Proposal) -> Base:
    branch = proposal.edit.checkout.branch
    head = await git.branch_head(repository, branch)
    if head is None:
        raise GitHubError(f"{repository.full_name} no longer has the branch {branch}.")
    commit = await git.read_commit(repository, head)
    modes = {}
    for file in proposal.edit.files:
        if file.before is None:
            if await _is_free(repository, commit.tree.sha, file.path):
                modes[file.path] = _NEW_FILE_MODE
            continue
        entry = await git.find_entry(repository, commit.tree.sha, file.path)
        if entry and entry.mode in git.FILE_MODES and entry.sha == blob_id(file.before):
            modes[file.path] = entry.mode
    return Base(commit, modes)


async def _is_free(repository: Repository, tree: str, path: str) -> bool:
    """Say whether a new file would replace nothing: no file, and no link or submodule above it."""
    for name in path.split("/"):
        entry = await git.find_entry(repository, tree, name)
        if entry is None:
            return True
        if entry.type != "tree":
            return False
        tree = entry.sha
    return False


async def push(
    repository: Repository, proposal: Proposal, base: Base, expected_head: str | None
) -> str | None:
    """Make the branch hold the edit, and give its new head. None when someone pushed first.

    The ref moves once, to a finished commit: GitHub closes a pull request for good if its
    branch equals the base even for a moment.
    """
    check_in_bounds(repository, proposal)
    tree = await _write_tree(repository, proposal.edit.files, base)
    commit = await _write_commit(repository, proposal, tree, [base.commit.sha])
    ref = _Ref(repository, proposal.branch, expected_head)
    if expected_head is None:
        return await ref.create(commit)
    try:
        return await ref.swap(commit)
    except GitHubError as error:
        if error.transient:
            raise
    # No `updateRefs` here, or a rule against forced pushes. A fast-forward loses nothing either.
    merge = await _write_commit(repository, proposal, tree, [expected_head, base.commit.sha])
    return await ref.fast_forward(merge)


async def _write_tree(repository: Repository, files: Iterable[FileChange], base: Base) -> str:
    entries = []
    for file in files:
        sha = None  # which deletes the file
        if file.after is not None:
            content = {"content": base64.b64encode(file.after).decode(), "encoding": "base64"}
            sha = (await repository.api.post(git.GitObject, "/git/blobs", content)).sha
        mode = base.modes[file.path]
        entries.append({"path": file.path, "mode": mode, "type": "blob", "sha": sha})
    tree = {"base_tree": base.commit.tree.sha, "tree": entries}
    return (await repository.api.post(git.GitObject, "/git/trees", tree)).sha


async def _write_commit(
    repository: Repository, proposal: Proposal, tree: str, parents: list[str]
) -> str:
    # With no author or committer given, GitHub signs the commit.
    commit = {"message": sealed_message(proposal, tree, parents), "tree": tree, "parents": parents}
    return (await repository.api.post(git.GitObject, "/git/commits", commit)).sha


class _Ref(Record):
    """A branch, with three ways to move it. None can drop a commit that we have not seen."""

    repository: Repository
    branch: str
    expected: str | None

    async def create(self, commit: str) -> str | None:
        ref = {"ref": git.HEADS + self.branch, "sha": commit}
        return await self._settle(commit, self.repository.api.post(Record, "/git/refs", ref))

    async def swap(self, commit: str) -> str | None:
        # REST has no compare-and-swap.
        move = self.repository.api.mutate(
            _SWAP_REF,
            repository=self.repository.node_id,
            ref=git.HEADS + self.branch,
            before=self.expected,
            after=commit,
        )
        return await self._settle(commit, move)

    async def fast_forward(self, commit: str) -> str | None:
        path = f"/git/refs/heads/{self.branch}"
        move = self.repository.api.patch(Record, path, {"sha": commit, "force": False})
        return await self._settle(commit, move)

    async def _settle(self, commit: str, move: Awaitable[object]) -> str | None:
        """Return the commit if the branch moved to it, or None if someone else moved it.

        An error does not say whether the move happened, lost a race or failed. The ref does.
        """
        try:
            await move
        except GitHubError:
            head = await git.branch_head(self.repository, self.branch)
            if head == self.expected:
                raise
            return commit if head == commit else None
        return commit
