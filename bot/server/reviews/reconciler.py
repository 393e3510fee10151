"""One visit to a cluster's pull requests: see what became of them, and bring each up to date."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from bot.github import git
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
from bot.pull_requests.lifecycle import (
    Close,
    Context,
    Decision,
    NoAction,
    NoProposal,
    Observed,
    PullRequest,
    Writes,
    decide,
)
from bot.pull_requests.pulls import pulls_from
from bot.server.config import ClusterConfig
from bot.server.reviews.peers import Peers
from renderers import replies
from renderers.names import branch_prefix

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
        """`pools` is the ledger's, and is kept up to date."""
        self._name = name
        self._cluster = cluster
        self._all = repositories
        self._pools = pools
        self._peers = peers
        self._now = now
        self._seen: dict[str, list[PullRequest]] = {}
        self.writable = {each.id: each for each in repositories if not cluster.why_not_write(each)}
        self.written: set[str] = set()  # the branches whose pull requests this visit changed
        self.has_put_off = False  # a pull request that GitHub may yet accept

    async def observe(self, desired_state: DesiredState) -> None:
        # An answer on one branch of a pool bears on the others.
        saving = {
            bundle_branch(x.branch) for x in desired_state.pools if x.monthly_saving or x.share
        }
        branches = {
            desired.branch
            for desired in desired_state.pools
            if bundle_branch(desired.branch) in saving
        }
        branches |= {name for name in self._pools if saving & _bundles_concerned(name)}
        branches |= {name for name, pool in self._pools.items() if pool.has_open}
        for repository in self.writable.values():
            branches |= set(await git.branch_heads(repository, branch_prefix(self._name)))
        for branch in sorted(branches):
            await self._observe(branch)

    async def reconcile(
        self,
        desired_state: DesiredState,
        settings: RepositorySettings,
        requests: Sequence[Request],
        *,
        is_last_try: bool,
    ) -> list[PoolOutcome]:
        """What may close goes first, to make room under the limits."""
        named = {self._in_use(desired.branch) for desired in desired_state.pools}
        gone = [
            self._unnamed(branch, desired_state)
            for branch, pool in self._pools.items()
            if branch not in named and pool.has_open
        ]
        everything = {
            desired.branch: self._permitted(desired) for desired in (*desired_state.pools, *gone)
        }
        guests = {
            bundle_branch(desired.branch): desired
            for desired in everything.values()
            if self._is_on_the_bundles_branch(desired, everything)
        }
        results: dict[str, NoAction] = {}
        for desired in sorted(everything.values(), key=lambda x: isinstance(x.wanted, Proposal)):
            bundle = bundle_branch(desired.branch)
            guest = guests.get(bundle)
            branch = self._in_use(bundle if desired is guest else desired.branch)
            has_open = self._pool(branch).has_open
            if guest and desired.branch == bundle and has_open:
                if desired.monthly_saving:
                    results[bundle] = NoAction(Status.HELD, _BRANCH_IN_USE)
            elif desired.is_listed or has_open:
                own = settings.for_pool(desired.pool).pull_requests
                context = self._context(desired, branch, own, requests)
                tended = _moved(desired, branch)
                results[desired.branch] = await self._tend_or_fail(tended, context, is_last_try)
            elif isinstance(desired.wanted, NoProposal) and desired.wanted.closes:
                self._forget_approval(branch)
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
            rerun=any(x.verb == "rerun" and x.branch in (None, branch) for x in requests),
            unsettled_since=since and min(since, self._now),  # the clock may have been ahead
        )

    def _in_use(self, branch: str) -> str:
        """Return the branch, or its namesake with a generated suffix while that has the open one.

        GitHub cannot move a pull request to another branch.
        """
        namesakes = (name for name in self._pools if lasting_branch(name) == branch)
        return next((name for name in (branch, *namesakes) if self._pool(name).has_open), branch)

    def _open_prediction(self, branch: str) -> Prediction | None:
        known = ledger_updates.recalled(self._pool(branch), self._seen.get(branch, []))
        return next((pull.prediction for pull in known if pull.ours and pull.state == "open"), None)

    def _unnamed(self, branch: str, desired_state: DesiredState) -> DesiredPullRequest:
        """Return the wish for an open pull request whose pool, or whose team's share, is gone."""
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
        return DesiredPullRequest(
            branch, branch, None, wanted
        )  # nothing else is left to name it by

    def _is_on_the_bundles_branch(
        self, desired: DesiredPullRequest, everything: Mapping[str, DesiredPullRequest]
    ) -> bool:
        """Tell whether the wish takes over a pull request from when a pool had only one branch."""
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
        seen = [pull for each in self.writable.values() for pull in await pulls_from(each, branch)]
        self._seen[branch] = seen
        self._notice(branch, seen)

    def _notice(self, branch: str, seen: Sequence[PullRequest]) -> None:
        if seen:
            self._pools[branch] = ledger_updates.noticed(self._pool(branch), seen, self._now)

    def _pool(self, branch: str) -> PoolLedger:
        return self._pools.get(branch, PoolLedger())

    def _permitted(self, desired: DesiredPullRequest) -> DesiredPullRequest:
        if hold := self._pool(bundle_branch(desired.branch)).hold_at(self._now):
            wanted = NoProposal(Status.IGNORED, replies.hold(hold), True, tick=Tick.UNIGNORE)
            return replace(desired, wanted=wanted)
        target = (
            self._repository_of(desired.wanted) if isinstance(desired.wanted, Proposal) else None
        )
        if target and (reason := self._cluster.why_not_write(target)):
            return replace(desired, wanted=NoProposal(Status.HELD, reason))
        return desired

    def _repository_of(self, proposal: Proposal) -> Repository:
        return next(each for each in self._all if proposal.edit.checkout.repository in each.names)

    async def _tend_or_fail(
        self, desired: DesiredPullRequest, context: Context, is_last_try: bool
    ) -> NoAction:
        try:
            return await self._tend(desired, context)
        except GitHubError as error:
            if error.transient and not is_last_try:
                raise
            self.has_put_off |= error.transient
            pull = next((x for x in self._seen.get(desired.branch, ()) if x.state == "open"), None)
            return NoAction(
                Status.FAILED, f"A call to GitHub failed: {code(error)}", pull, Tick.RETRY
            )

    async def _tend(self, desired: DesiredPullRequest, context: Context) -> NoAction:
        branch, wanted = desired.branch, desired.wanted
        proposal = wanted if isinstance(wanted, Proposal) else None
        if isinstance(wanted, NoProposal) and wanted.closes and not self._pool(branch).has_open:
            self._forget_approval(branch)
        if proposal or self._pool(branch).has_open:
            await self._observe(branch)  # again, since a person may have acted meanwhile
        pool = self._pool(branch)
        known = ledger_updates.recalled(pool, self._seen.get(branch, []))
        holder = next((self.writable[x.repository_id] for x in known if x.state == "open"), None)
        target = (self._repository_of(proposal), proposal) if proposal else None
        observed, base = await apply.look(branch, known, holder, target)
        observed = replace(observed, related=self._related(branch))
        approved = pool.approved or context.approved
        decision = await self._decide(wanted, observed, replace(context, approved=approved))
        if isinstance(decision, NoAction):
            result = decision
        elif isinstance(decision, Close):
            result = await apply.close(self.writable[decision.pull.repository_id], decision)
            times_autoclosed = decision.pull.times_autoclosed + (
                decision.why.status is not Status.IGNORED
            )
            self._pools[branch] = ledger_updates.amended(
                pool, decision.pull, times_autoclosed=times_autoclosed
            )
        else:
            assert target
            assert base
            result = await apply.write(*target, base, observed, decision, context.settings)
        if result is not decision:
            self.written.add(branch)
        await self._conclude(branch, result)
        return result

    async def _decide(
        self, wanted: Proposal | NoProposal, observed: Observed, context: Context
    ) -> Decision:
        """Decide again if another cluster's review takes a place or a turn at the same moment."""
        if isinstance(wanted, NoProposal):
            return decide(wanted, observed, context)
        repository_id = self._repository_of(wanted).id
        self._peers.note_ledger(self._pools)
        while True:
            opened, new = self._peers.counts_in(repository_id)
            turn = self._peers.turn_of(wanted.prediction)
            context = replace(context, open_count=opened, new_count=new, turn=turn)
            decision = decide(wanted, observed, context)
            opens = isinstance(decision, Writes) and observed.open is None
            if not opens or await self._peers.reserve(
                repository_id, wanted.branch, wanted.prediction
            ):
                return decision

    def _related(self, branch: str) -> tuple[PullRequest, ...]:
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

    async def _conclude(self, branch: str, result: NoAction) -> None:
        if (pool := self._pool(branch)).unsettled_since != result.unsettled_since:
            self._pools[branch] = replace(pool, unsettled_since=result.unsettled_since)
        if not (pull := result.pull):
            return
        if _key(pull) in map(_key, self._related(branch)):
            return  # it only gives the reason
        others = [seen for seen in self._seen.get(branch, ()) if _key(seen) != _key(pull)]
        self._seen[branch] = [pull, *others]  # as the pool's next proposal must see it
        self._notice(branch, [pull])
        if result.status is Status.OPEN:
            self._pools[branch] = ledger_updates.amended(
                self._pool(branch), pull, described=pull.described
            )
        if result.notice:
            repository = self.writable[pull.repository_id]
            await say_once(repository, pull.number, result.notice, result.reason)


def _bundles_concerned(branch: str) -> set[str]:
    """Return the bundle of the branch's pool, and that of a group that may take over from it."""
    bundle = bundle_branch(branch)
    folder, _, pool = bundle.rpartition("/")
    return {bundle, f"{folder}/{successor_name(pool)}"}


def _moved(desired: DesiredPullRequest, branch: str) -> DesiredPullRequest:
    wanted = (
        replace(desired.wanted, branch=branch)
        if isinstance(desired.wanted, Proposal)
        else desired.wanted
    )
    return replace(desired, branch=branch, wanted=wanted)


def _key(pull: PullRequest) -> tuple[int, int]:
    return pull.repository_id, pull.number


def _outcome(desired: DesiredPullRequest, result: NoAction) -> PoolOutcome:
    refusal = desired.wanted.refusal if isinstance(desired.wanted, NoProposal) else None
    if result.status is Status.EDITED and result.pull and (prediction := result.pull.prediction):
        desired = replace(
            desired, monthly_saving=prediction.monthly_saving, share=prediction.share
        )  # of its diff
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
    )
