"""Keep a cluster's edits out of its repositories' other clusters, or share them with those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import structlog
from msgspec.structs import replace

from bot.github.app import Repository
from bot.model.board import Status
from bot.model.edits import Checkout, Edit, Proposal, Refusal
from bot.model.text import code, names
from bot.pull_requests.desired import DesiredPullRequest, DesiredState, refused
from bot.pull_requests.joint import gist_of
from bot.pull_requests.lifecycle import NoProposal
from bot.server.config import Config
from bot.server.reviews import worker_tasks
from bot.server.reviews.errors import ReviewErrors
from bot.server.reviews.sources import SourceReader, Sources
from bot.sources.reach import EditScope, reach_of
from bot.sources.refusals import Code
from renderers.names import topic_of

log = structlog.get_logger(__name__)


@dataclass
class OtherClusters:
    """Serves one review, and reads each repository and each other report once."""

    name: str  # of the cluster under review
    config: Config
    reader: SourceReader
    sources: Sources  # that cluster's
    errors: ReviewErrors  # that review's
    now: datetime
    _opened: dict[str, Repository] = field(default_factory=dict)
    _joined: dict[object, Proposal | NoProposal | None] = field(default_factory=dict)

    async def spared_by(self, desired_state: DesiredState) -> DesiredState:
        """Refuse each proposal that changes another cluster, and hold each that may."""
        proposals = {
            x.branch: x.wanted for x in desired_state.pools if isinstance(x.wanted, Proposal)
        }
        bound = await self._bound_to(proposals)
        if not bound:
            return desired_state
        own_names = self.config.clusters[self.name].repositories
        self._opened.update(zip(own_names, self.sources.repositories, strict=True))
        scopes = await self.reader.workers.run(worker_tasks.find_scopes, proposals)
        refusals: dict[str, NoProposal] = {}
        holds: dict[str, NoProposal] = {}
        for other, branches in bound.items():
            edits = {x: proposals[x].edit for x in branches if x not in refusals}
            for branch, stop in (await self._stops(other, edits, scopes)).items():
                (refusals if stop.closes else holds).setdefault(branch, stop)
        stops = holds | refusals
        pools = (
            replace(desired, wanted=stops.get(desired.branch, desired.wanted))
            for desired in desired_state.pools
        )
        return replace(desired_state, pools=tuple(pools))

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
        [spared] = (await self.spared_by(DesiredState((replace(desired, wanted=joint),)))).pools
        is_refused = isinstance(spared.wanted, NoProposal) and spared.wanted.closes
        return None if is_refused else spared.wanted

    async def _newest(self, name: str) -> bytes | None:
        """Return the cluster's newest report, or None before its first."""
        times = await self.reader.store.report_times(name, self.now)
        return (await self.reader.store.report(name, times[-1]) or b"") if times else None

    async def _bound_to(self, proposals: Mapping[str, Proposal]) -> dict[str, list[str]]:
        """Map each other cluster to the branches of the proposals that edit its repositories."""
        bound: dict[str, list[str]] = {}
        for branch, proposal in proposals.items():
            repository = self._repository_of(proposal.edit)
            known_as = [repository.full_name, *await self.reader.store.names_of(repository.id)]
            for other in self.config.clusters_deployed_from(known_as):
                if other != self.name and other not in proposal.others:
                    bound.setdefault(other, []).append(branch)
        return bound

    async def _stops(
        self, other: str, edits: Mapping[str, Edit], scopes: Mapping[str, EditScope]
    ) -> dict[str, NoProposal]:
        """Say, by branch, which edits one cluster stops. Its own faults fail no other review."""
        faults = ReviewErrors()
        with faults.noted():
            seen = await self._outline(other, {x: scopes[x] for x in edits}) if edits else None
            if seen is None:
                return {}
            edits = {branch: edits[branch] for branch in seen.branches}
            if seen.gap:
                return dict.fromkeys(edits, _held(other, seen.gap))
            repositories = [await self._open(x) for x in self.config.clusters[other].repositories]
            checkouts = await self.reader.checkouts(
                repositories, seen.deployed, self.sources.fetched
            )
            stops = {}
            for branch, edit in edits.items():
                if stop := await self._stop(other, seen, edit, scopes[branch], checkouts):
                    stops[branch] = stop
            return stops
        if faults.transient:  # an outage is worth another try, whoever it concerns
            with self.errors.noted():
                raise faults.transient
        log.warning("other cluster not read", other=other, cause=faults.messages[0])
        return dict.fromkeys(edits, _held(other, code(faults.messages[0])))

    async def _outline(
        self, other: str, scopes: Mapping[str, EditScope]
    ) -> worker_tasks.Outline | None:
        report = await self._newest(other)
        if report is None:
            return None
        history = await self.reader.store.history(other)
        return await self.reader.workers.run(
            worker_tasks.outline, other, report, history, scopes, self.now
        )

    async def _stop(
        self,
        other: str,
        seen: worker_tasks.Outline,
        edit: Edit,
        scope: EditScope,
        checkouts: Sequence[Checkout],
    ) -> NoProposal | None:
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
        reach = await self.reader.workers.run(reach_of, edit, scope, base, checkouts, seen.report)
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
