"""Keep a cluster's edits out of its repositories' other clusters, or share them with those."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from tempfile import TemporaryDirectory

import structlog
from msgspec.structs import replace

from bot.github.app import Repository
from bot.model.board import Status
from bot.model.edits import Changeset, Checkout, Edit, Proposal, Refusal
from bot.model.text import code, names
from bot.pull_requests.desired import DesiredPullRequest, refused
from bot.pull_requests.joint import gist_of
from bot.pull_requests.lifecycle import NoProposal
from bot.server.config import Config
from bot.server.reviews import worker_tasks
from bot.server.reviews.errors import ReviewErrors
from bot.server.reviews.sources import SourceReader, Sources
from bot.sources.diff.sides import SideFolders, lay_out, scratch_beside
from bot.sources.reach import EditScope, reach_of
from bot.sources.refusals import Code
from renderers.names import topic_of

log = structlog.get_logger(__name__)


@dataclass
class _Trial:
    """An edit that is tried on one cluster after another."""

    edit: Edit
    scope: EditScope
    scratch: TemporaryDirectory[str]
    sides: SideFolders | None = None  # in `scratch`, once a cluster has needed them


@dataclass
class OtherClusters:
    """Serves one review, and reads each repository once."""

    name: str  # of the cluster under review
    config: Config
    reader: SourceReader
    sources: Sources  # that cluster's
    errors: ReviewErrors  # that review's
    now: datetime
    _opened: dict[str, Repository] = field(default_factory=dict)
    _joined: dict[object, Proposal | NoProposal | None] = field(default_factory=dict)

    async def stop_of(self, proposal: Proposal) -> NoProposal | None:
        """Return a refusal if the edit changes another cluster, or a hold if it may.

        This reads every cluster of the repository, so it is asked only for a pull request.
        """
        repository = self._repository_of(proposal.edit)
        known_as = [repository.full_name, *await self.reader.store.names_of(repository.id)]
        named = {self.name, *proposal.others}
        bound = [name for name in self.config.clusters_deployed_from(known_as) if name not in named]
        if not bound:
            return None
        own_names = self.config.clusters[self.name].repositories
        self._opened.update(zip(own_names, self.sources.repositories, strict=True))
        scope, hold = await self.reader.workers.run(worker_tasks.find_scope, proposal), None
        trial = _Trial(proposal.edit, scope, scratch_beside(proposal.edit.checkout))
        try:
            for other in bound:
                stop = await self._stop_by(other, trial)
                if stop and stop.closes:
                    return stop
                hold = hold or stop
        finally:
            await asyncio.to_thread(trial.scratch.cleanup)
        return hold

    async def joined(
        self, desired: DesiredPullRequest, gists: Mapping[str, str]
    ) -> Proposal | NoProposal | None:
        """Return one proposal for this cluster and others, given the gists of their offers.

        None if no line can be shared, or the edit would reach a cluster that is not among them.
        """
        key = (desired.branch, *gists.items())
        if key not in self._joined:
            faults, self._joined[key] = ReviewErrors(), None
            with faults.noted():
                self._joined[key] = await self._join(desired, gists)
            if faults.transient:
                raise faults.transient
            if faults.messages:
                log.warning("clusters not joined", others=list(gists), cause=faults.messages[0])
        return self._joined[key]

    async def _join(
        self, desired: DesiredPullRequest, gists: Mapping[str, str]
    ) -> Proposal | NoProposal | None:
        assert desired.shared
        assert self.sources.checkouts
        stored = {}
        for name, gist in {self.name: gist_of(desired.shared), **gists}.items():
            review, report = await self.reader.store.last_review(name), await self._newest(name)
            stored[name] = worker_tasks.StoredMember(review or b"", report or b"", gist)
        joint = await self.reader.workers.run(
            worker_tasks.join, self.name, topic_of(desired.branch), stored, self.sources.checkouts
        )
        if not isinstance(joint, Proposal):
            return joint
        joint = replace(joint, prediction=desired.shared, branch=desired.branch)
        stop = await self.stop_of(joint)
        return None if stop and stop.closes else stop or joint

    async def _newest(self, name: str) -> bytes | None:
        """Return the cluster's newest report, or None before its first."""
        times = await self.reader.store.report_times(name, self.now)
        return (await self.reader.store.report(name, times[-1]) or b"") if times else None

    async def _stop_by(self, other: str, trial: _Trial) -> NoProposal | None:
        """Return how one cluster stops the edit, if it does. Its faults fail no other review."""
        faults = ReviewErrors()
        with faults.noted():
            seen = await self._outline(other, trial.scope)
            if seen is None:
                return None
            if seen.gap:
                return _held(other, seen.gap)
            bound_to = self.config.clusters[other].repositories
            repositories = [await self._open(full_name) for full_name in bound_to]
            checkouts = await self.reader.checkouts(
                repositories, seen.deployed, self.sources.fetched
            )
            return await self._stop(other, seen, trial, checkouts)
        if faults.transient:  # an outage is worth another try, whoever it concerns
            with self.errors.noted():
                raise faults.transient
        log.warning("other cluster not read", other=other, cause=faults.messages[0])
        return _held(other, code(faults.messages[0]))

    async def _outline(self, other: str, scope: EditScope) -> worker_tasks.Outline | None:
        report = await self._newest(other)
        if report is None:
            return None
        history = await self.reader.store.history(other)
        return await self.reader.workers.run(
            worker_tasks.outline, other, report, history, scope, self.now
        )

    async def _stop(
        self, other: str, seen: worker_tasks.Outline, trial: _Trial, checkouts: Sequence[Checkout]
    ) -> NoProposal | None:
        edit, run = trial.edit, self.reader.workers.run
        target = self._repository_of(edit)
        opened = [repository for repository in self._opened.values() if repository.id == target.id]
        known_as = {name for repository in opened for name in repository.names}
        on_branch = (checkout for checkout in checkouts if checkout.branch == edit.checkout.branch)
        theirs = next((checkout for checkout in on_branch if checkout.repository in known_as), None)
        if theirs is None:
            return None  # it deploys nothing from that branch
        # The branch may have moved since the edit was made.
        base = replace(edit.checkout, repository=theirs.repository)
        checkouts = [base if checkout is theirs else checkout for checkout in checkouts]
        if trial.sides is None:
            trial.sides = await run(lay_out, Changeset.of(edit.files), base, trial.scratch.name)
        reach = await run(reach_of, trial.sides, trial.scope, base, checkouts, seen.report)
        if reached := (*reach.pools, *reach.workloads):
            message = (
                f"Editing {names(change.path for change in edit.files)} would also change "
                f"{names(reached)} in the cluster {code(other)}. Override it in a "
                f"layer that only {code(self.name)} reads, such as its own overlay, values file "
                "or folder. Clusters in one stage of `rollout.stages` that ask for the same change "
                "share a pull request."
            )
            return refused(Refusal(Code.SHARED.value, message))
        return _held(other, reach.unknown[0]) if reach.unknown else None

    async def _open(self, full_name: str) -> Repository:
        if full_name not in self._opened:
            self._opened[full_name] = await self.reader.github.repository(full_name)
        return self._opened[full_name]

    def _repository_of(self, edit: Edit) -> Repository:
        name, repositories = edit.checkout.repository, self.sources.repositories
        return next(repository for repository in repositories if name in repository.names)


def _held(other: str, cause: str) -> NoProposal:
    reason = f"nodeopt cannot tell whether the edit would also change the cluster {code(other)}."
    return NoProposal(Status.HELD, f"{reason} {cause}")
