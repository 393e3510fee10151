"""Review one cluster from what is stored, and record how it went."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import msgspec
import structlog
from msgspec.structs import replace

from bot.github.app import Repository
from bot.model.board import PoolOutcome
from bot.model.errors import InputError
from bot.model.images import RegistryAccess
from bot.model.ledger import Ledger, Request
from bot.pull_requests.desired import DesiredState
from bot.server.config import Config
from bot.server.counters import JOB_FAILURES
from bot.server.reviews import fleet_issue, worker_tasks
from bot.server.reviews.errors import ReviewErrors
from bot.server.reviews.github_sync import GitHubSync, ReviewResult
from bot.server.reviews.other_clusters import OtherClusters
from bot.server.reviews.peers import Peers
from bot.server.reviews.reverts import Reverts
from bot.server.reviews.sources import SourceReader, Sources
from bot.server.reviews.status import (
    LastReview,
    MissingInput,
    ReviewStatus,
    find_missing,
    is_current,
)
from bot.server.reviews.stored import (
    decode_run,
    mend_history,
    read_answers,
    read_bill_months,
    read_history,
    read_ledger,
    read_requests,
)
from bot.server.reviews.summaries import with_figures, with_outcomes
from bot.server.workers import WorkerError, Workers
from bot.store.store import Store

# Of a job's tries, only the last comes this long after the one before.
_LASTING = timedelta(minutes=1)
_FLEET_WRITES = 3  # in one review
_BRINGS_THE_SERVER_DOWN = (
    "The server stopped each time that it began this review, perhaps out of memory. "
    "Give it more, or lower reviews.workers."
)

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class Reviewer:
    config: Config
    store: Store
    workers: Workers
    reader: SourceReader | None  # None without a GitHub App
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    registries: RegistryAccess | None = None

    async def review_status(self, name: str) -> ReviewStatus:
        now = self.clock()
        stored = await self.store.stored_inputs(name, self.config.clusters[name].bill, now)
        missing = find_missing(self.config, name, stored, now)
        run = decode_run(await self.store.last_run(name), now)
        if run and run.reported_at == stored.last_report_at:
            missing += run.gaps
        is_due = stored.reports > 0 and not is_current(run, missing, now)
        return ReviewStatus(stored, missing, run, is_due)

    async def inputs(self, name: str) -> worker_tasks.StoredInputs | None:
        """Return what is stored for a review, or None before the first report."""
        now, bill = self.clock(), self.config.clusters[name].bill
        if (history := await read_history(self.store, self.workers, name, now)) is None:
            return None
        times = await self.workers.run(worker_tasks.find_samples, history)
        # A late report can make a sample of one that is already pruned.
        reports = {at: body for at in times if (body := await self.store.report(name, at))}
        if not reports:
            raise InputError("The stored history names no stored report. Push a new one.")
        months = await read_bill_months(self.store, bill, now)
        allowed = self.config.clusters[name].allow_list_prices
        return worker_tasks.StoredInputs(
            name,
            list(reports.values()),
            max(reports),
            history,
            months,
            now,
            allowed,
            self.registries,
        )

    async def review(self, name: str, *, keeps_crashing: bool = False) -> None:
        """Review a cluster, and raise only a failure that is worth another try.

        A review that `keeps_crashing` is not run again, and is recorded as failed.
        """
        if name in self.config.clusters:  # it may have gone while the job waited
            with structlog.contextvars.bound_contextvars(cluster=name):
                await self._review(name, keeps_crashing)

    async def _review(self, name: str, keeps_crashing: bool) -> None:
        cluster, now = self.config.clusters[name], self.clock()
        # These come first, so that whatever arrives meanwhile gets another review.
        review_status = await self.review_status(name)
        requests = await read_requests(self.store, name)
        last = review_status.last_run
        errors = ReviewErrors(is_lasting=bool(last and last.failure and now - last.at >= _LASTING))
        inputs, sources, desired_state = None, Sources(), DesiredState()
        gaps: tuple[MissingInput, ...] = ()
        with errors.noted():
            if keeps_crashing:
                raise WorkerError(_BRINGS_THE_SERVER_DOWN)
            inputs = await self.inputs(name)
        if inputs is None and not (requests or errors.messages):
            return
        missing = self._missing_from(inputs, review_status) if inputs else review_status.missing
        if self.reader:
            newest = inputs.reports[-1] if inputs else None
            sources = await self.reader.read(name, cluster, newest, errors)
        peers = Peers(name, self.config, self.store, now)
        await peers.read(sources.repositories, sources.home)
        figures, others = None, None
        if self.reader:
            others = OtherClusters(name, self.config, self.reader, sources, errors, now)
        if inputs:
            with errors.noted():
                checkouts = None if missing else sources.checkouts
                inputs = replace(inputs, answers=await read_answers(self.store, name, requests))
                rollout = sources.declared.settings.rollout if sources.settings_id else None
                inputs = replace(inputs, freed_elsewhere=peers.price_by(rollout))
                review, figures, desired_state, gaps = await self.workers.run(
                    worker_tasks.study, inputs, sources.declared, checkouts
                )
                missing = [*missing, *gaps]
                await self.store.save_review(name, review)
        pools = last.pools if last else ()
        if not errors.may_pass:
            with errors.noted():
                await peers.publish(with_figures(peers.own, figures, sources.settings_id, missing))
                reverts = None if missing else self._reverts(inputs, sources)
                found = ReviewResult(inputs, desired_state, missing, errors, pools, reverts, others)
                pools = tuple(await self._sync(name, sources, peers, found, requests, now))
            with errors.noted():
                if errors.leave_work_undone:
                    peers.keep_places()
                is_whole = peers.own.settings_id and not (missing or errors.may_pass)
                await peers.publish(
                    with_outcomes(peers.own, desired_state, pools) if is_whole else peers.own
                )
                await peers.wake(self.clock())
                await self._show_fleet(name, peers, sources.home, errors)
        codes = tuple(item.code for item in missing)
        failure, took = " ".join(errors.messages) or None, self.clock() - now
        run = LastReview(
            now,
            codes,
            pools,
            failure,
            took.total_seconds(),
            errors.leave_work_undone,
            gaps,
            inputs.reported_at if inputs else None,
        )
        await self._save(name, run)
        if errors.transient:
            raise errors.transient
        if failure:  # the job counts only what is raised
            JOB_FAILURES.labels("review").inc()

    def _reverts(
        self, inputs: worker_tasks.StoredInputs | None, sources: Sources
    ) -> Reverts | None:
        if inputs is None or sources.checkouts is None:
            return None
        stale_after = timedelta(hours=self.config.reports.stale_after_hours)
        return Reverts(inputs, sources.checkouts, sources.declared, stale_after, self.workers)

    async def _show_fleet(
        self, name: str, peers: Peers, home: Repository | None, errors: ReviewErrors
    ) -> None:
        """Refresh the fleet issue's figures once a day, and its news at once.

        One review writes at a time, and then looks for the news that came meanwhile.
        """
        if home is None or errors.messages:
            return
        for _ in range(_FLEET_WRITES):
            if not await peers.become_writer(home, self.clock()):
                return
            try:
                shown, now = peers.shown_in(home), self.clock()
                payers = await peers.payers_of(shown)
                peers.own = await fleet_issue.write(home, name, shown, payers, self.workers, now)
            finally:
                await peers.publish(replace(peers.own, writing_since=None))
        if peers.owes_fleet_issue(home, self.clock()):
            await peers.ask_for_review(name, self.clock())

    def _missing_from(
        self, inputs: worker_tasks.StoredInputs, review_status: ReviewStatus
    ) -> list[MissingInput]:
        """List what `inputs` lack. A push stores its report first, so they may not have it yet."""
        held = replace(review_status.stored, last_report_at=inputs.reported_at)
        return find_missing(self.config, inputs.name, held, inputs.now)

    async def _sync(
        self,
        name: str,
        sources: Sources,
        peers: Peers,
        found: ReviewResult,
        requests: Sequence[Request],
        now: datetime,
    ) -> Sequence[PoolOutcome]:
        def sync(ledger: tuple[int, Ledger]) -> GitHubSync:
            cluster = self.config.clusters[name]
            return GitHubSync(name, cluster, self.store, self.workers, sources, peers, ledger, now)

        try:
            ledger = await read_ledger(self.store, name)
        except InputError as error:
            # It holds what people have refused, so no pull request is touched without it.
            found.errors.messages.append(str(error))
            await sync((0, Ledger())).show(found, found.earlier, is_asked=False)
            return found.earlier
        return await sync(ledger).run(found, requests)

    async def prune(self) -> None:
        """Delete the reports that no review needs. A cluster that fails keeps them all."""
        for name in self.config.clusters:
            errors, now = ReviewErrors(), self.clock()
            with errors.noted():
                if history := await mend_history(self.store, self.workers, name, now):
                    keep = await self.workers.run(worker_tasks.find_reports_to_keep, history)
                    count = await self.store.prune_reports(name, keep, now)
                    log.info("reports pruned", cluster=name, count=count)
            if errors.transient:
                raise errors.transient
            if errors.messages:
                log.error("pruning failed", cluster=name, failure=errors.messages[0])
                JOB_FAILURES.labels("prune").inc()

    async def _save(self, name: str, run: LastReview) -> None:
        await self.store.save_run(name, msgspec.json.encode(run))
        if run.failure:
            log.error("review failed", failure=run.failure)
        else:
            outcomes = {
                "/".join(filter(None, [row.pool, row.lever])): row.outcome for row in run.pools
            }
            log.info("reviewed", missing=run.missing, pools=outcomes)
