"""See what became of a cluster's pull requests, and bring each up to date."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from bot.github import branches, git
from bot.github.app import Repository
from bot.github.comments import say_once
from bot.github.errors import GitHubError
from bot.model.board import PoolOutcome, Status, Tick
from bot.model.edits import Proposal
from bot.model.ledger import (
    PoolLedger,
    Request,
    bundle_branch,
    lasting_branch,
    lever_branch,
    without_team,
)
from bot.model.node_groups import successor_name
from bot.model.predictions import REMOVAL, Prediction, lone_lever
from bot.model.settings import PullRequestSettings, RepositorySettings
from bot.model.text import code
from bot.pull_requests import apply, ledger_updates
from bot.pull_requests.desired import DesiredPullRequest, DesiredState
from bot.pull_requests.joint import as_member_sees
from bot.pull_requests.ledger_updates import key_of
from bot.pull_requests.lifecycle import (
    Close,
    Context,
    NoAction,
    NoProposal,
    Observed,
    PullRequest,
    decide,
)
from bot.pull_requests.pulls import pulls_from
from bot.server.config import ClusterConfig
from bot.server.reviews.joint_proposals import JointProposals
from bot.server.reviews.peers import Peers
from renderers import replies
from renderers.names import branch_prefix, topic_of

_BRANCH_IN_USE = "Its branch has the pool's other pull request, which must be merged or closed."


class Reconciler:
    def __init__(
        self,
        name: str,
        cluster: ClusterConfig,
        repositories: Sequence[Repository],
        pools: dict[str, PoolLedger],
        peers: Peers,
        now: datetime,
    ) -> None:
        """Start from the ledger's `pools`, which it keeps up to date in place."""
        self._name = name
        self._cluster = cluster
        self._all = repositories
        self._pools = pools
        self._peers = peers
        self._now = now
        self._seen: dict[str, list[PullRequest]] = {}
        self._stops: dict[str, NoProposal] = {}  # by branch: what other clusters made of an edit
        self.writable = {
            repository.id: repository
            for repository in repositories
            if not cluster.why_not_write(repository)
        }
        self.written: set[str] = set()  # the branches whose pull requests this review changed
        self.has_put_off = False  # a pull request that GitHub may yet accept

    async def observe(self, desired_state: DesiredState) -> None:
        """Read the pull requests of each branch that matters now, and note them in the ledger."""
        # An answer on one branch of a pool bears on the others.
        proposing = {
            bundle_branch(desired.branch)
            for desired in desired_state.pools
            if desired.monthly_saving or desired.share
        }
        prefix = branch_prefix(self._name)
        names = {
            desired.branch
            for desired in desired_state.pools
            if bundle_branch(desired.branch) in proposing
        }
        names |= {name for name in self._pools if proposing & _bundles_concerned(name)}
        names |= {name for name, pool in self._pools.items() if pool.has_open}
        names |= {prefix + topic for topic in self._peers.siblings().leaders()}
        for repository in self.writable.values():
            names |= set(await git.branch_heads(repository, prefix))
        for branch in sorted(names):
            await self._observe(branch)

    async def reconcile(
        self,
        desired_state: DesiredState,
        settings: RepositorySettings,
        requests: Sequence[Request],
        joint: JointProposals,
        *,
        is_last_try: bool,
    ) -> list[PoolOutcome]:
        """Bring each branch up to date. What may close goes first, to make room under a limit."""
        named = {self._in_use(desired.branch) for desired in desired_state.pools}
        gone = [
            self._unnamed(branch, desired_state)
            for branch, pool in self._pools.items()
            if branch not in named and pool.has_open
        ]
        everything = {
            desired.branch: self._permitted(desired) for desired in (*desired_state.pools, *gone)
        }
        takeovers = {
            bundle_branch(desired.branch): desired
            for desired in everything.values()
            if self._is_on_the_bundles_branch(desired, everything)
        }
        results: dict[str, NoAction] = {}
        closes_first = sorted(
            everything.values(), key=lambda desired: isinstance(desired.wanted, Proposal)
        )
        for desired in closes_first:
            bundle = bundle_branch(desired.branch)
            takeover = takeovers.get(bundle)
            branch = self._in_use(bundle if desired is takeover else desired.branch)
            has_open = self._pool(branch).has_open
            if takeover and desired.branch == bundle and has_open:
                if desired.monthly_saving:
                    results[bundle] = NoAction(Status.HELD, _BRANCH_IN_USE)
            elif desired.is_listed or has_open:
                own = settings.for_pool(desired.pool).pull_requests
                context = self._context(desired, branch, own, requests)
                results[desired.branch] = await self._update_or_fail(
                    _moved(desired, branch), context, joint, is_last_try
                )
                if stop := self._stops.get(branch):
                    everything[desired.branch] = replace(desired, wanted=stop)
            elif isinstance(desired.wanted, NoProposal) and desired.wanted.closes:
                self._forget_approval(branch)
        failed = [branch for branch, result in results.items() if result.status is Status.FAILED]
        pulls = {branch: self._known(branch) for branch in self._seen}
        joint.conclude(pulls, failed, is_whole=desired_state.otherwise.closes)
        return [
            _outcome(desired, results[key]) for key, desired in everything.items() if key in results
        ]

    def _context(
        self,
        desired: DesiredPullRequest,
        branch: str,
        settings: PullRequestSettings,
        requests: Sequence[Request],
    ) -> Context:
        verbs = {request.verb for request in requests if request.is_about(branch)}
        since = self._pool(branch).unsettled_since
        return Context(
            self._now,
            settings,
            approved=branch != desired.branch and self._pool(desired.branch).approved,
            asked=bool(verbs & {"recheck", "rerun", "skip", "unskip"}),
            rerun=any(
                request.verb == "rerun" and request.branch in (None, branch) for request in requests
            ),
            unsettled_since=since and min(since, self._now),  # the clock may have been ahead
        )

    def _in_use(self, branch: str) -> str:
        """Return the branch, or its namesake with a generated suffix while that has the open one.

        GitHub cannot move a pull request to another branch.
        """
        namesakes = (name for name in self._pools if lasting_branch(name) == branch)
        return next((name for name in (branch, *namesakes) if self._pool(name).has_open), branch)

    def _open_prediction(self, branch: str) -> Prediction | None:
        known = self._known(branch)
        return next((pull.prediction for pull in known if pull.ours and pull.state == "open"), None)

    def _known(self, branch: str) -> list[PullRequest]:
        """List the proposal's pull requests, with what the ledger remembers of each."""
        return ledger_updates.recalled(self._pool(branch), self._seen.get(branch, []))

    def _unnamed(self, branch: str, desired_state: DesiredState) -> DesiredPullRequest:
        """Return what is wanted of an open pull request whose pool, or team's share, is gone."""
        of_lever = (
            desired.lapsed
            for desired in desired_state.pools
            if desired.branch == without_team(branch)
        )
        wanted = next(of_lever, desired_state.otherwise)
        if prediction := self._open_prediction(branch):
            lever = None if branch == bundle_branch(branch) else lone_lever(prediction.levers)
            return DesiredPullRequest(
                prediction.pool, branch, None, wanted, lever, share=prediction.share
            )
        # Only the branch is left to name the pool by.
        return DesiredPullRequest(branch, branch, None, wanted)

    def _is_on_the_bundles_branch(
        self, desired: DesiredPullRequest, everything: Mapping[str, DesiredPullRequest]
    ) -> bool:
        """Tell whether it takes over a pull request from when a pool had only one branch."""
        bundle = bundle_branch(desired.branch)
        if desired.lever is None or self._pool(desired.branch).has_open:
            return False
        prediction = self._open_prediction(self._in_use(bundle))
        if prediction is None or desired.lever not in prediction.covers:
            return False
        rest = everything[bundle].wanted
        is_all_that_is_left = isinstance(rest, NoProposal) and rest.closes
        return None not in prediction.covers or (
            is_all_that_is_left and isinstance(desired.wanted, Proposal)
        )

    async def _observe(self, branch: str) -> None:
        """Read a branch's pull requests, and the joint ones that other clusters lead for it."""
        seen, topic = await self._pulls_from(branch), topic_of(branch)
        tracked = {key_of(pull): pull for pull in self._pool(branch).pulls if pull.leader}
        leaders = {pull.leader for pull in tracked.values()}
        leaders.update(self._peers.siblings().leaders().get(topic, ()))
        for leader in sorted(leaders):
            for pull in await self._pulls_from(branch_prefix(leader) + topic):
                known = tracked.get(key_of(pull))
                if own := as_member_sees(self._name, leader, pull, known, self._now):
                    seen.append(own)
        self._seen[branch] = seen
        self._notice(branch, seen)

    async def _pulls_from(self, branch: str) -> list[PullRequest]:
        repositories = self.writable.values()
        return [
            pull for repository in repositories for pull in await pulls_from(repository, branch)
        ]

    def _notice(self, branch: str, seen: Sequence[PullRequest]) -> None:
        if seen:
            self._pools[branch] = ledger_updates.noticed(self._pool(branch), seen, self._now)

    def _pool(self, branch: str) -> PoolLedger:
        return self._pools.get(branch, PoolLedger())

    def _permitted(self, desired: DesiredPullRequest) -> DesiredPullRequest:
        """Hold a proposal that is snoozed, or whose repository must not be written to."""
        if hold := self._pool(bundle_branch(desired.branch)).hold_at(self._now):
            wanted = NoProposal(Status.IGNORED, replies.hold(hold), True, tick=Tick.UNIGNORE)
            return replace(desired, wanted=wanted)
        if isinstance(desired.wanted, Proposal):
            reason = self._cluster.why_not_write(self._repository_of(desired.wanted))
            if reason:
                return replace(desired, wanted=NoProposal(Status.HELD, reason))
        if len(self.writable) < len(self._all):  # so that no other cluster writes its figures there
            return replace(desired, shared=None)
        return desired

    def _repository_of(self, proposal: Proposal) -> Repository:
        name = proposal.edit.checkout.repository
        return next(repository for repository in self._all if name in repository.names)

    async def _update_or_fail(
        self,
        desired: DesiredPullRequest,
        context: Context,
        joint: JointProposals,
        is_last_try: bool,
    ) -> NoAction:
        try:
            return await self._update(desired, context, joint)
        except GitHubError as error:
            if error.transient and not is_last_try:
                raise
            self.has_put_off |= error.transient
            seen = self._seen.get(desired.branch, ())
            pull = next((pull for pull in seen if pull.state == "open"), None)
            return NoAction(
                Status.FAILED, f"A call to GitHub failed: {code(error)}", pull, Tick.RETRY
            )

    async def _update(
        self, desired: DesiredPullRequest, context: Context, joint: JointProposals
    ) -> NoAction:
        """Bring one proposal's pull request up to date, and say how it stands."""
        branch, wanted = desired.branch, desired.wanted
        has_lapsed = isinstance(wanted, NoProposal) and wanted.closes and not desired.joinable
        if has_lapsed and not self._pool(branch).has_open:
            self._forget_approval(branch)
        if desired.prediction or self._pool(branch).has_open:
            await self._observe(branch)  # again, since a person may have acted meanwhile
        known = self._known(branch)
        if any(pull.state == "open" and not pull.leader for pull in known):
            # A person can reopen a joint one beside it.
            known = [pull for pull in known if not (pull.leader and pull.state == "open")]
        observed = Observed(None, None, tuple(known), related=self._related(branch))
        context = replace(context, approved=self._pool(branch).approved or context.approved)
        if observed.open and observed.open.leader:
            result = await self._update_as_member(desired, observed, context, joint)
        else:
            result = await self._update_own(desired, observed, context, joint)
        await self._record(branch, result)
        return result

    async def _update_as_member(
        self,
        desired: DesiredPullRequest,
        observed: Observed,
        context: Context,
        joint: JointProposals,
    ) -> NoAction:
        """Follow a pull request that another cluster leads, or close it once that one is gone."""
        assert observed.open
        leader = observed.open.leader
        leaders_branch = branch_prefix(leader) + topic_of(desired.branch)
        observed, _ = await self._look(leaders_branch, observed, None)
        if not self._peers.is_configured(leader):
            reason = f"It changes the cluster {code(leader)}, which nodeopt no longer reviews."
            decision = decide(NoProposal(Status.QUEUED, reason, closes=True), observed, context)
            if isinstance(decision, Close):
                return await self._close(desired.branch, decision)
        return joint.as_member(desired, observed, self._among_peers(context, desired))

    async def _update_own(
        self,
        desired: DesiredPullRequest,
        observed: Observed,
        context: Context,
        joint: JointProposals,
    ) -> NoAction:
        """Decide what to do on the cluster's own branch, and do it.

        It decides again if another cluster's review takes a place or a turn at the same moment.
        An edit is tried on the other clusters only once it has a pull request, or is about to.
        The repository's limits bound those, so that work does not grow with the square of a fleet.
        """
        branch, looked_for, alone = desired.branch, None, context
        untried = desired.wanted if isinstance(desired.wanted, Proposal) else None
        must_try = observed.open is not None or joint.may_be_shared(desired)
        while True:
            if untried and must_try:
                if stop := await joint.stop_of(untried):
                    self._stops[branch], desired = stop, replace(desired, wanted=stop)
                untried = None
            context = self._among_peers(alone, desired)
            wanted = await joint.wanted(desired, observed, context)
            proposal = wanted if isinstance(wanted, Proposal) else None
            if wanted != looked_for:
                observed, base = await self._look(branch, observed, proposal)
                looked_for = wanted
            if proposal:
                context = self._among_peers(context, replace(desired, wanted=proposal))
            decision = decide(wanted, observed, context)
            if isinstance(decision, NoAction):
                return decision
            if isinstance(decision, Close):
                return await self._close(branch, decision)
            assert proposal
            assert base
            repository = self._repository_of(proposal)
            if untried:
                must_try = True
            elif observed.open or await joint.reserve(repository.id, proposal):
                break
        result = await apply.write(repository, proposal, base, observed, decision, context.settings)
        self.written.add(branch)
        return result

    async def _look(
        self, branch: str, observed: Observed, proposal: Proposal | None
    ) -> tuple[Observed, branches.Base | None]:
        holder = self.writable[observed.open.repository_id] if observed.open else None
        target = (self._repository_of(proposal), proposal) if proposal else None
        found, base = await apply.look(branch, observed.pull_requests, holder, target)
        return replace(found, related=observed.related), base

    def _among_peers(self, context: Context, desired: DesiredPullRequest) -> Context:
        """Add the proposal's turn, and the places that its repository has given out."""
        if desired.prediction is None:
            return context
        self._peers.note_ledger(self._pools)
        turn, wanted = self._peers.turn_of(desired.prediction), desired.wanted
        if isinstance(wanted, NoProposal):
            return replace(context, turn=turn)
        opened, new = self._peers.counts_in(self._repository_of(wanted).id)
        return replace(context, open_count=opened, new_count=new, turn=turn)

    async def _close(self, branch: str, decision: Close) -> NoAction:
        pull = decision.pull
        result = await apply.close(self.writable[pull.repository_id], decision)
        if decision.why.status is not Status.IGNORED:
            times = pull.times_autoclosed + 1
            pool = ledger_updates.amended(self._pool(branch), pull, times_autoclosed=times)
            self._pools[branch] = pool
        self.written.add(branch)
        return result

    def _related(self, branch: str) -> tuple[PullRequest, ...]:
        """List the pull requests of the pool's other branches."""
        bundle = bundle_branch(branch)
        if branch == lever_branch(bundle, REMOVAL):  # it ends the change that the others wait for
            return ()
        return tuple(
            pull
            for other, seen in self._seen.items()
            if other != branch and bundle in _bundles_concerned(other)
            for pull in ledger_updates.recalled(self._pool(other), seen, branch)
        )

    def _forget_approval(self, branch: str) -> None:
        if self._pool(branch).approved:
            self._pools[branch] = replace(self._pool(branch), approved=False)

    async def _record(self, branch: str, result: NoAction) -> None:
        """Note the result in the ledger, and tell the pull request if the result has a notice."""
        if (pool := self._pool(branch)).unsettled_since != result.unsettled_since:
            self._pools[branch] = replace(pool, unsettled_since=result.unsettled_since)
        if not (pull := result.pull):
            return
        if key_of(pull) in map(key_of, self._related(branch)):
            return  # it only gives the reason
        others = [seen for seen in self._seen.get(branch, ()) if key_of(seen) != key_of(pull)]
        self._seen[branch] = [pull, *others]  # as the pool's next proposal must see it
        self._notice(branch, [pull])
        if result.status is Status.OPEN:
            self._pools[branch] = ledger_updates.amended(
                self._pool(branch), pull, described=pull.described
            )
        if result.notice:
            key, text = result.notice, result.reason
            if pull.leader:
                key, text = replies.about_cluster(self._name, key, text)
            await say_once(self.writable[pull.repository_id], pull.number, key, text)


def _bundles_concerned(branch: str) -> set[str]:
    """Return the bundle of the branch's pool, and that of a group that may take over from it."""
    bundle = bundle_branch(branch)
    folder, _, pool = bundle.rpartition("/")
    return {bundle, f"{folder}/{successor_name(pool)}"}


def _moved(desired: DesiredPullRequest, branch: str) -> DesiredPullRequest:
    wanted = desired.wanted
    if isinstance(wanted, Proposal):
        wanted = replace(wanted, branch=branch)
    return replace(desired, branch=branch, wanted=wanted)


def _outcome(desired: DesiredPullRequest, result: NoAction) -> PoolOutcome:
    refusal = desired.wanted.refusal if isinstance(desired.wanted, NoProposal) else None
    is_open = result.status in (Status.OPEN, Status.EDITED)
    if is_open and result.pull and (prediction := result.pull.prediction):
        # A title is not rewritten for a small move, and a person's diff has its own saving.
        desired = replace(desired, monthly_saving=prediction.monthly_saving, share=prediction.share)
    return PoolOutcome(
        pool=desired.pool,
        branch=desired.branch,
        outcome=result.status,
        message=result.reason,
        monthly_saving=desired.monthly_saving,
        url=result.pull.url if result.pull else None,
        refusal=refusal if result.status is Status.REFUSED else None,
        tick=result.tick,
        lever=desired.lever,
        share=desired.share,
        is_joint=result.pull is not None and result.pull.is_joint,
    )
