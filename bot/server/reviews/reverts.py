"""Open the revert of a merged change as a draft, once trouble has followed it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from difflib import SequenceMatcher

from msgspec.structs import replace

from bot.github.app import Repository
from bot.github.comments import say_once
from bot.model.board import Status
from bot.model.edits import Changeset, Checkout, Edit, FileChange
from bot.model.ledger import Tracked
from bot.model.predictions import FollowUp, RevertState
from bot.pull_requests import apply
from bot.pull_requests.changed_files import read_changeset
from bot.pull_requests.lifecycle import Close, NoProposal, PullRequest, Writes
from bot.pull_requests.pulls import pulls_from, read_pull
from bot.server.reviews import worker_tasks
from bot.server.workers import Workers
from bot.sources.diff.sides import may_be_rendered
from bot.sources.proposals import Declared
from renderers import follow_up
from renderers.names import revert_branch

_OPEN_IT = Writes(reopen=None, push=True, describe=True, introduce=True, check=False)
_GONE = NoProposal(Status.MERGED, "The cluster no longer has the change.", closes=True)


@dataclass(frozen=True)
class Reverts:
    inputs: worker_tasks.StoredInputs
    checkouts: Sequence[Checkout]
    declared: Declared
    stale_after: timedelta
    workers: Workers

    async def reconcile(self, repository: Repository, merged: Tracked, state: FollowUp) -> FollowUp:
        """Open the revert once, and then note what people make of it."""
        is_due = state.revert is None and state.rises and state.stage == "live"
        if not (is_due or state.revert == "open"):
            return state
        branch = revert_branch(merged.leader or self.inputs.name, merged.number)
        pull = next((pull for pull in await pulls_from(repository, branch) if pull.ours), None)
        is_joint = merged.leader or (merged.described and merged.described.others)
        # A revert that was closed for another cluster's trouble does not answer for this one's.
        if pull is None or (is_due and is_joint and pull.state == "declined"):
            return await self._open(repository, merged, state, branch) if is_due else state
        if pull.state == "open" and state.stage == "reverted":
            await apply.close(repository, Close(pull, _GONE))
            return replace(state, revert="by-hand")
        return await self._noted(repository, merged, state, pull)

    async def _open(
        self, repository: Repository, merged: Tracked, state: FollowUp, branch: str
    ) -> FollowUp:
        assert merged.described
        pull = await read_pull(repository, merged.number)
        changeset = await read_changeset(repository, pull, may_be_rendered)
        bases = (checkout for checkout in self.checkouts if checkout.repository in repository.names)
        base = next((checkout for checkout in bases if checkout.branch == pull.base.ref), None)
        files = await self.workers.run(undoing, changeset, base) if base else None
        if not (base and files):
            await say_once(repository, merged.number, "revert", follow_up.REVERT_BY_HAND)
            return replace(state, revert="by-hand")
        change = worker_tasks.PullRequestSides(self.checkouts, base, Changeset.of(files))
        plan = await self.workers.run(
            worker_tasks.plan, self.inputs, self.declared, change, self.stale_after
        )
        prediction, edit = merged.described.prediction, Edit(base, files, False, "")
        proposal = follow_up.revert(self.inputs.name, merged, prediction, state, edit, plan, branch)
        if merged.leader or merged.described.others:
            proposal = replace(proposal, body=f"{follow_up.REVERTS_ALL}\n\n{proposal.body}")
        observed, head = await apply.look(branch, [], None, (repository, proposal))
        if head is None or observed.source_moved or observed.holds_a_persons_work:
            return state  # the next review tries again
        settings = self.declared.settings.for_pool(prediction.pool).pull_requests
        opened = await apply.write(repository, proposal, head, observed, _OPEN_IT, settings)
        return await self._noted(repository, merged, state, opened.pull) if opened.pull else state

    async def _noted(
        self, repository: Repository, merged: Tracked, state: FollowUp, revert: PullRequest
    ) -> FollowUp:
        if state.revert is None:
            await say_once(repository, merged.number, "revert", follow_up.reverting(revert.url))
        outcome: RevertState = "by-hand" if revert.state == "withdrawn" else revert.state
        return replace(state, revert=outcome, revert_number=revert.number)


def undoing(changeset: Changeset, checkout: Checkout) -> tuple[FileChange, ...] | None:
    """Return the edits that take a merged change out of today's files, or None on a conflict."""
    files = []
    for path in changeset.before:
        sides, file = (changeset.before[path], changeset.after[path]), checkout.root / path
        is_linked = file.resolve() != checkout.root.resolve() / path
        if is_linked or any(side and side.is_link for side in sides):
            return None
        old, new = (side.content if side else None for side in sides)
        today = file.read_bytes() if file.is_file() else None
        if today == new:
            files.append(FileChange(path, today, old))
        elif old and new and today and (undone := undo_lines(old, new, today)):
            files.append(FileChange(path, today, undone))
        else:
            return None
    return tuple(file for file in files if file.before != file.after)


def undo_lines(old: bytes, new: bytes, today: bytes) -> bytes | None:
    """Undo the step from `old` to `new`, unless its lines or their neighbours have changed."""
    before, after, lines = (text.splitlines(keepends=True) for text in (old, new, today))
    kept = SequenceMatcher(None, after, lines, autojunk=False).get_matching_blocks()
    hunks = SequenceMatcher(None, after, before, autojunk=False).get_opcodes()
    for verb, start, end, first, last in reversed(hunks):
        if verb == "equal":
            continue
        low, high = max(start - 1, 0), min(end + 1, len(after))
        around = (block for block in kept if block.a <= low and high <= block.a + block.size)
        block = next(around, None)
        if block is None:
            return None
        shift = block.b - block.a
        lines[start + shift : end + shift] = before[first:last]
    return b"".join(lines)
