"""One visit to a cluster's pull requests: see what became of them, and bring each up to date."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from bot.github import git, pull_requests
from bot.github.app import Repository
from bot.github.comments import say_once
from bot.github.errors import GitHubError
from bot.github.lifecycle import (
    Actual,
    Close,
    Decision,
    Leave,
    NoProposal,
    Occasion,
    PullRequest,
    Writes,
    decide,
)
from bot.github.pulls import pulls_from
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
from bot.model.offers import REMOVAL, Offer, lone_lever
from bot.model.settings import PullRequestSettings, RepositorySettings
from bot.model.text import code
from bot.server.config import ClusterConfig
from bot.server.reviews import memory
from bot.server.reviews.peers import Peers
from bot.server.reviews.wishes import Wish, Wishes
from renderers import replies
from renderers.names import branch_prefix

_BRANCH_IN_USE = "Its branch has the pool's other pull request, which must be merged or closed."


class Steward:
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

    async def observe(self, wishes: Wishes) -> None:
        # An answer on one branch of a pool bears on the others.
        saving = {bundle_branch(x.branch) for x in wishes.pools if x.monthly_saving or x.share}
        branches = {wish.branch for wish in wishes.pools if bundle_branch(wish.branch) in saving}
        branches |= {name for name in self._pools if saving & _bundles_concerned(name)}
        branches |= {name for name, pool in self._pools.items() if pool.has_open}
        for repository in self.writable.values():
            branches |= set(await git.branch_heads(repository, branch_prefix(self._name)))
        for branch in sorted(branches):
            await self._observe(branch)

    async def tend(
        self,
        wishes: Wishes,
        settings: RepositorySettings,
        requests: Sequence[Request],
        *,
        is_last_try: bool,
    ) -> list[PoolOutcome]:
        """What may close goes first, to make room under the limits."""
        named = {self._in_use(wish.branch) for wish in wishes.pools}
        gone = [
            self._unnamed(branch, wishes)
            for branch, pool in self._pools.items()
            if branch not in named and pool.has_open
        ]
        everything = {wish.branch: self._permitted(wish) for wish in (*wishes.pools, *gone)}
        guests = {
            bundle_branch(wish.branch): wish
            for wish in everything.values()
            if self._is_on_the_bundles_branch(wish, everything)
        }
        results: dict[str, Leave] = {}
        for wish in sorted(everything.values(), key=lambda x: isinstance(x.wanted, Proposal)):
            bundle = bundle_branch(wish.branch)
            guest = guests.get(bundle)
            branch = self._in_use(bundle if wish is guest else wish.branch)
            has_open = self._pool(branch).has_open
            if guest and wish.branch == bundle and has_open:
                if wish.monthly_saving:
                    results[bundle] = Leave(Status.HELD, _BRANCH_IN_USE)
            elif wish.is_listed or has_open:
                own = settings.for_pool(wish.pool).pull_requests
                occasion = self._occasion(wish, branch, own, requests)
                tended = _moved(wish, branch)
                results[wish.branch] = await self._tend_or_fail(tended, occasion, is_last_try)
            elif isinstance(wish.wanted, NoProposal) and wish.wanted.closes:
                self._forget_approval(branch)
        return [_outcome(wish, results[key]) for key, wish in everything.items() if key in results]

    def _occasion(
        self, wish: Wish, branch: str, settings: PullRequestSettings, requests: Sequence[Request]
    ) -> Occasion:
        verbs = {request.verb for request in requests if request.is_about(branch)}
        since = self._pool(branch).unsettled_since
        return Occasion(
            self._now,
            settings,
            approved=branch != wish.branch and self._pool(wish.branch).approved,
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

    def _open_offer(self, branch: str) -> Offer | None:
        known = memory.recalled(self._pool(branch), self._seen.get(branch, []))
        return next((pull.offer for pull in known if pull.ours and pull.state == "open"), None)

    def _unnamed(self, branch: str, wishes: Wishes) -> Wish:
        """Return the wish for an open pull request whose pool, or whose team's share, is gone."""
        of_lever = (wish.lapsed for wish in wishes.pools if wish.branch == without_team(branch))
        wanted = next(of_lever, wishes.otherwise)
        if offer := self._open_offer(branch):
            lever = None if branch == bundle_branch(branch) else lone_lever(offer.levers)
            return Wish(offer.pool, branch, None, wanted, lever, share=offer.share)
        return Wish(branch, branch, None, wanted)  # nothing else is left to name it by

    def _is_on_the_bundles_branch(self, wish: Wish, everything: Mapping[str, Wish]) -> bool:
        """Tell whether the wish takes over a pull request from when a pool had only one branch."""
        bundle = bundle_branch(wish.branch)
        if wish.lever is None or self._pool(wish.branch).has_open:
            return False
        offer = self._open_offer(self._in_use(bundle))
        if offer is None or wish.lever not in offer.covers:
            return False
        rest = everything[bundle].wanted
        is_all_that_is_left = isinstance(rest, NoProposal) and rest.closes
        return None not in offer.covers or (
            is_all_that_is_left and isinstance(wish.wanted, Proposal)
        )

    async def _observe(self, branch: str) -> None:
        seen = [pull for each in self.writable.values() for pull in await pulls_from(each, branch)]
        self._seen[branch] = seen
        self._notice(branch, seen)

    def _notice(self, branch: str, seen: Sequence[PullRequest]) -> None:
        if seen:
            self._pools[branch] = memory.noticed(self._pool(branch), seen, self._now)

    def _pool(self, branch: str) -> PoolLedger:
        return self._pools.get(branch, PoolLedger())

    def _permitted(self, wish: Wish) -> Wish:
        if hold := self._pool(bundle_branch(wish.branch)).hold_at(self._now):
            wanted = NoProposal(Status.IGNORED, replies.hold(hold), True, tick=Tick.UNIGNORE)
            return replace(wish, wanted=wanted)
        target = self._repository_of(wish.wanted) if isinstance(wish.wanted, Proposal) else None
        if target and (reason := self._cluster.why_not_write(target)):
            return replace(wish, wanted=NoProposal(Status.HELD, reason))
        return wish

    def _repository_of(self, proposal: Proposal) -> Repository:
        return next(each for each in self._all if proposal.edit.checkout.repository in each.names)

    async def _tend_or_fail(self, wish: Wish, occasion: Occasion, is_last_try: bool) -> Leave:
        try:
            return await self._tend(wish, occasion)
        except GitHubError as error:
            if error.transient and not is_last_try:
                raise
            self.has_put_off |= error.transient
            pull = next((x for x in self._seen.get(wish.branch, ()) if x.state == "open"), None)
            return Leave(Status.FAILED, f"A call to GitHub failed: {code(error)}", pull, Tick.RETRY)

    async def _tend(self, wish: Wish, occasion: Occasion) -> Leave:
        branch, wanted = wish.branch, wish.wanted
        proposal = wanted if isinstance(wanted, Proposal) else None
        if isinstance(wanted, NoProposal) and wanted.closes and not self._pool(branch).has_open:
            self._forget_approval(branch)
        if proposal or self._pool(branch).has_open:
            await self._observe(branch)  # again, since a person may have acted meanwhile
        pool = self._pool(branch)
        known = memory.recalled(pool, self._seen.get(branch, []))
        holder = next((self.writable[x.repository_id] for x in known if x.state == "open"), None)
        target = (self._repository_of(proposal), proposal) if proposal else None
        actual, base = await pull_requests.look(branch, known, holder, target)
        actual = replace(actual, related=self._related(branch))
        approved = pool.approved or occasion.approved
        decision = await self._decide(wanted, actual, replace(occasion, approved=approved))
        if isinstance(decision, Leave):
            result = decision
        elif isinstance(decision, Close):
            result = await pull_requests.close(self.writable[decision.pull.repository_id], decision)
            lapses = decision.pull.lapses + (decision.why.status is not Status.IGNORED)
            self._pools[branch] = memory.amended(pool, decision.pull, lapses=lapses)
        else:
            assert target
            assert base
            result = await pull_requests.write(*target, base, actual, decision, occasion.settings)
        if result is not decision:
            self.written.add(branch)
        await self._conclude(branch, result)
        return result

    async def _decide(
        self, wanted: Proposal | NoProposal, actual: Actual, occasion: Occasion
    ) -> Decision:
        """Decide again if another cluster's review takes a place or a turn at the same moment."""
        if isinstance(wanted, NoProposal):
            return decide(wanted, actual, occasion)
        repository_id = self._repository_of(wanted).id
        self._peers.note_ledger(self._pools)
        while True:
            opened, new = self._peers.counts_in(repository_id)
            turn = self._peers.turn_of(wanted.offer)
            occasion = replace(occasion, open_count=opened, new_count=new, turn=turn)
            decision = decide(wanted, actual, occasion)
            opens = isinstance(decision, Writes) and actual.open is None
            if not opens or await self._peers.reserve(repository_id, wanted.branch, wanted.offer):
                return decision

    def _related(self, branch: str) -> tuple[PullRequest, ...]:
        bundle = bundle_branch(branch)
        if branch == lever_branch(bundle, REMOVAL):  # it ends the change that the others wait for
            return ()
        return tuple(
            pull
            for other, seen in self._seen.items()
            if other != branch and bundle in _bundles_concerned(other)
            for pull in memory.recalled(self._pool(other), seen, branch)
        )

    def _forget_approval(self, branch: str) -> None:
        if self._pool(branch).approved:
            self._pools[branch] = replace(self._pool(branch), approved=False)

    async def _conclude(self, branch: str, result: Leave) -> None:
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
            self._pools[branch] = memory.amended(self._pool(branch), pull, described=pull.described)
        if result.notice:
            repository = self.writable[pull.repository_id]
            await say_once(repository, pull.number, result.notice, result.reason)


def _bundles_concerned(branch: str) -> set[str]:
    """Return the bundle of the branch's pool, and that of a group that may take over from it."""
    bundle = bundle_branch(branch)
    folder, _, pool = bundle.rpartition("/")
    return {bundle, f"{folder}/{successor_name(pool)}"}


def _moved(wish: Wish, branch: str) -> Wish:
    wanted = (
        replace(wish.wanted, branch=branch) if isinstance(wish.wanted, Proposal) else wish.wanted
    )
    return replace(wish, branch=branch, wanted=wanted)


def _key(pull: PullRequest) -> tuple[int, int]:
    return pull.repository_id, pull.number


def _outcome(wish: Wish, result: Leave) -> PoolOutcome:
    refusal = wish.wanted.refusal if isinstance(wish.wanted, NoProposal) else None
    if result.status is Status.EDITED and result.pull and (offer := result.pull.offer):
        wish = replace(wish, monthly_saving=offer.monthly_saving, share=offer.share)  # of its diff
    return PoolOutcome(
        pool=wish.pool,
        branch=wish.branch,
        outcome=result.status,
        message=result.reason,
        monthly_saving=wish.monthly_saving,
        url=result.pull.url if result.pull else None,
        refusal=refusal if result.status is Status.REFUSED else None,
        tick=result.tick,
        lever=wish.lever,
        share=wish.share,
    )
