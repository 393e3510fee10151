"""All that a review does on GitHub: pull requests, follow-ups, the dashboard and answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from bot.github.app import Repository
from bot.github.comments import say_once
from bot.github.issues import find_issue, write_issue
from bot.github.markers import digest
from bot.model import wire
from bot.model.board import Board, MergedChange, PoolOutcome
from bot.model.ledger import Dashboard, Ledger, PoolLedger, Request, bundle_branch
from bot.pull_requests import ledger_updates
from bot.pull_requests.desired import DesiredState
from bot.server.config import ClusterConfig
from bot.server.reviews import worker_tasks
from bot.server.reviews.errors import ReviewErrors
from bot.server.reviews.joint_proposals import JointProposals
from bot.server.reviews.other_clusters import OtherClusters
from bot.server.reviews.peers import Peers
from bot.server.reviews.reconciler import Reconciler
from bot.server.reviews.reverts import Reverts
from bot.server.reviews.sources import Sources
from bot.server.reviews.status import MissingInput
from bot.server.workers import Workers
from bot.store.store import Store
from renderers import dashboard, fleet, follow_up, replies
from renderers.names import slug
from renderers.ticks import ticked

_REQUESTS_REMEMBERED = 200


@dataclass(frozen=True)
class ReviewResult:
    """What a review has found, for `GitHubSync` to publish."""

    inputs: worker_tasks.StoredInputs | None
    desired_state: DesiredState
    missing: Sequence[MissingInput]
    errors: ReviewErrors  # to which `GitHubSync` adds its own
    earlier: Sequence[PoolOutcome]
    reverts: Reverts | None = None  # None while no pull request may open
    others: OtherClusters | None = None

    @property
    def problems(self) -> tuple[str, ...]:
        failures = map(replies.failure, self.errors.messages)
        return (*failures, *(item.message for item in self.missing))


class GitHubSync:
    def __init__(
        self,
        name: str,
        cluster: ClusterConfig,
        store: Store,
        workers: Workers,
        sources: Sources,
        peers: Peers,
        ledger: tuple[int, Ledger],
        now: datetime,
    ) -> None:
        self._name = name
        self._store = store
        self._workers = workers
        self._peers = peers
        self._home = sources.home
        self._settings = sources.declared.settings
        self._knows_settings = sources.checkouts is not None  # or they are only the defaults
        self._now = now
        self._version, self._saved = ledger
        self._ledger = replace(self._saved, pools=dict(self._saved.pools))
        self._pools = self._ledger.pools
        self._reconciler = Reconciler(name, cluster, sources.repositories, self._pools, peers, now)

    async def run(self, found: ReviewResult, requests: Sequence[Request]) -> Sequence[PoolOutcome]:
        """Bring GitHub up to date with the review, and return how each proposal stands.

        A step that fails leaves the others, so that the dashboard and the answers can tell of it.
        """
        errors, pools = found.errors, found.earlier
        try:
            with errors.noted():
                pools = await self._reconcile(found, requests)
            if errors.may_pass:
                return pools
            with errors.noted():
                await self._say_what_followed()
            await self._reconcile_reverts(found)
            with errors.noted():
                await self.show(found, pools, is_asked=bool(requests))
        finally:
            await self._save()
        if errors.may_pass:
            return pools
        for request in requests:
            with errors.noted():
                await self._answer(request, found, pools)
        return pools

    async def _reconcile(
        self, found: ReviewResult, requests: Sequence[Request]
    ) -> list[PoolOutcome]:
        try:
            await self._reconciler.observe(found.desired_state)
        finally:
            self._grant(requests)  # even so, since they may be answered and forgotten
        with found.errors.noted():
            await self._follow(found.inputs)
        await self._save()
        settings, is_last_try = self._settings, found.errors.is_lasting
        grants_a_skip = any(request.parts for request in requests)
        joint = JointProposals(self._peers, found.others, self._now, grants_a_skip=grants_a_skip)
        pools = await self._reconciler.reconcile(
            found.desired_state, settings, requests, joint, is_last_try=is_last_try
        )
        found.errors.has_put_off = self._reconciler.has_put_off
        return pools

    async def _save(self) -> None:
        for branch, pool in list(self._pools.items()):
            if kept := ledger_updates.pruned(pool, self._now):
                self._pools[branch] = kept
            else:
                del self._pools[branch]
        self._peers.note_ledger(self._pools)
        if self._ledger != self._saved:
            await self._store.save_ledger(self._name, self._version, wire.encode(self._ledger))
            self._version += 1
            self._saved = replace(self._ledger, pools=dict(self._pools))

    def _grant(self, requests: Sequence[Request]) -> None:
        """Apply each request only once: a retry, granted again, could undo a later close."""
        for request in sorted(requests, key=lambda request: request.at):
            if request.branch and request.id not in self._ledger.granted:
                self._pools.update(ledger_updates.granted(self._pools, request))
                granted = (*self._ledger.granted, request.id)[-_REQUESTS_REMEMBERED:]
                self._ledger = replace(self._ledger.with_skips_of(request), granted=granted)

    async def _follow(self, inputs: worker_tasks.StoredInputs | None) -> None:
        """Advance the follow-up of each merged change, again if another review measures first."""
        merged = [
            (branch, pull, (pull.described.prediction, pull.follow_up))
            for branch, pull in self._ledger.pulls()
            if pull.described and pull.follow_up
        ]
        changes = [change for *_, change in merged]
        while inputs and any(state.is_watched for _, state in changes):
            pools, elsewhere = dict(self._pools), self._peers.other_changes()
            followed = await self._workers.run(
                worker_tasks.follow_all, inputs, self._settings, changes, elsewhere
            )
            for (branch, pull, _), new in zip(merged, followed, strict=True):
                # A measurement is final, and it needs the fee for each node.
                if self._knows_settings or new.stage != "measured":
                    pools[branch] = ledger_updates.amended(pools[branch], pull, follow_up=new)
            if await self._peers.credit(pools):
                self._pools.update(pools)
                return

    async def _say_what_followed(self) -> None:
        """Comment on each merged pull request what has newly become of it."""
        for branch, pull in self._ledger.pulls():
            repository = self._reconciler.writable.get(pull.repository_id)
            if repository and pull.described and pull.follow_up:
                due = dict(follow_up.comments(pull.described.prediction, pull.follow_up))
                for key, text in due.items():
                    if key in pull.said:
                        continue
                    if pull.leader or pull.described.others:
                        key, text = replies.about_cluster(self._name, key, text)
                    await say_once(repository, pull.number, key, text)
                said = tuple(sorted({*pull.said, *due}))
                self._pools[branch] = ledger_updates.amended(self._pools[branch], pull, said=said)

    async def _reconcile_reverts(self, found: ReviewResult) -> None:
        for branch, pull in self._ledger.pulls():
            repository = self._reconciler.writable.get(pull.repository_id)
            if found.reverts and repository and pull.described and pull.follow_up:
                with found.errors.noted():
                    state = await found.reverts.reconcile(repository, pull, pull.follow_up)
                    self._pools[branch] = ledger_updates.amended(
                        self._pools[branch], pull, follow_up=state
                    )

    async def show(self, found: ReviewResult, pools: Sequence[PoolOutcome], is_asked: bool) -> None:
        home = self._home
        if not (home and home.has_issues and self._settings.dashboard):
            self._peers.own = replace(self._peers.own, url=None)
            return
        if home.id not in self._reconciler.writable:
            return
        if found.errors.transient and not (self._knows_settings or self._ledger.dashboard):
            return  # the settings may say that none is wanted
        merged = [
            MergedChange(pull.url, pull.described.prediction, pull.follow_up)
            for _, pull in self._ledger.pulls()
            if pull.described and pull.follow_up
        ]
        merged.sort(key=lambda change: change.follow_up.merged_at, reverse=True)
        news = digest(
            [item.code for item in found.missing],
            found.errors.messages,
            sorted((row.branch, row.outcome, row.url or "", row.tick or "") for row in pools),
            [(change.url, change.follow_up.stage) for change in merged],
        )
        board = Board(self._name, found.problems, tuple(pools), tuple(merged))
        await self._write_dashboard(home, board, news, is_asked)
        self._peers.own = replace(
            self._peers.own,
            url=self._ledger.dashboard.url if self._ledger.dashboard else None,
            next_action=fleet.next_step(board),
        )

    async def _write_dashboard(
        self, home: Repository, board: Board, news: str, is_asked: bool
    ) -> None:
        """Write the dashboard: its figures once a day, and its news at once."""
        last, key = self._ledger.dashboard, f"dashboard-{slug(self._name)}"
        number = last.number if last and last.repository_id == home.id else None
        issue = await find_issue(home, key, number)
        is_fresh = last and (last.gist, last.written_at.date()) == (news, self._now.date())
        if issue and issue.number == number and is_fresh and not (is_asked or ticked(issue.body)):
            return
        review = await self._store.last_review(self._name)
        body = await self._workers.run(worker_tasks.draw_dashboard, board, review)
        if issue is None or issue.body != body:
            issue = await write_issue(home, key, dashboard.title(self._name), body, issue)
        shown = issue and Dashboard(home.id, issue.number, issue.url, news, self._now)
        self._ledger = replace(self._ledger, dashboard=shown)

    async def _answer(
        self, request: Request, found: ReviewResult, pools: Sequence[PoolOutcome]
    ) -> None:
        repository = self._reconciler.writable.get(request.repository_id)
        if repository and request.answer_in:
            asked_of = [row for row in pools if request.is_about(row.branch)]
            written, currency = self._reconciler.written, found.desired_state.currency
            news = replies.news(asked_of, found.earlier, written, currency)
            if request.verb == "recheck":
                text = replies.rechecked(self._name, found.problems, news)
            elif request.parts:
                text = replies.skipped(request, self._ledger, asked_of, [*found.problems, *news])
            else:
                pool = self._pools.get(bundle_branch(request.branch or ""), PoolLedger())
                hold = pool.hold_at(self._now)
                text = replies.held(hold, asked_of, found.problems)
            await say_once(repository, request.answer_in, f"{request.id}-{slug(self._name)}", text)
        elif found.errors.transient:
            return  # its repository may answer next time, and a check run may yet be written
        await self._store.forget_request(self._name, request.id)
