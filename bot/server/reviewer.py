"""Review one cluster from what is stored, and record how it went."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from bot.github.app import GitHubApp
from bot.github.errors import GitHubError
from bot.model.errors import InputError
from bot.server import work
from bot.server.config import Config
from bot.server.publish import Sources, publish, read_sources
from bot.server.status import Missing, Run, Standing, find_missing, is_current, unpublished
from bot.server.workers import WorkerError, Workers
from bot.sources.proposals import Declared
from bot.store.store import Store, StoreUnavailable

# Thirty days can touch three months.
_BILL_MONTHS = 3

log = structlog.get_logger(__name__)


def is_transient(error: BaseException) -> bool:
    return (
        error.transient if isinstance(error, GitHubError) else isinstance(error, StoreUnavailable)
    )


@dataclass(frozen=True)
class Reviewer:
    config: Config
    store: Store
    workers: Workers
    github: GitHubApp | None
    cache: Path  # of checkouts

    async def standing(self, name: str) -> Standing:
        now = datetime.now(UTC)
        stored = await self.store.holdings(name, self.config.clusters[name].bill)
        missing = find_missing(self.config, name, stored, now)
        saved = await self.store.last_run(name)
        run = msgspec.json.decode(saved, type=Run) if saved else None
        is_due = stored.reports > 0 and not is_current(run, missing, now)
        return Standing(stored, missing, run, is_due)

    async def review(self, name: str) -> None:
        """Raises only a failure that is worth another try."""
        cluster = self.config.clusters.get(name)  # it may have gone while the job waited
        if cluster is None:
            return
        now = datetime.now(UTC)
        # Judged first, so that input that arrives meanwhile leaves the review due again.
        missing = (await self.standing(name)).missing
        history = await self.store.history(name)
        if history is None:
            return
        bill = (
            await self.store.newest_bill_months(cluster.bill, _BILL_MONTHS) if cluster.bill else []
        )
        run, review_json = Run(now, tuple(each.code for each in missing)), None
        try:
            times = await self.workers.run(work.find_samples, history)
            # A late report can make a sample of one that is already pruned.
            reports = list(filter(None, [await self.store.report(name, at) for at in times]))
            sources, unread = await self._sources(name, reports[-1], missing)
            declared = sources.declared if sources else Declared()
            review, review_json = await self.workers.run(
                work.make_review, name, reports, history, bill, declared, now
            )
            if unread:
                raise unread
            pools = {pool.name: unpublished(pool, missing) for pool in review.pools}
            if sources:
                published = await publish(self.workers, cluster, sources, review, reports[-1])
                pools |= {outcome.pool: outcome for outcome in published}
        except Exception as error:
            await self._save(name, replace(run, failure=_explain(name, error)), review_json)
            if is_transient(error):
                raise
        else:
            await self._save(name, replace(run, pools=tuple(pools.values())), review_json)

    async def prune(self) -> None:
        for name in self.config.clusters:
            if history := await self.store.history(name):
                keep = await self.workers.run(work.find_reports_to_keep, history)
                count = await self.store.prune_reports(name, keep)
                log.info("reports pruned", cluster=name, count=count)

    async def _sources(
        self, name: str, report: bytes, missing: Sequence[Missing]
    ) -> tuple[Sources | None, Exception | None]:
        """A repository that cannot be read stops the pull requests, but not the review."""
        if self.github is None or missing:
            return None, None
        cluster = self.config.clusters[name]
        try:
            return await read_sources(
                self.github, self.workers, name, cluster, report, self.cache
            ), None
        except (GitHubError, InputError) as error:
            return None, error

    async def _save(self, name: str, run: Run, review_json: bytes | None) -> None:
        await self.store.save_run(name, msgspec.json.encode(run), review_json)
        if run.failure:
            log.error("review failed", cluster=name, failure=run.failure)
        else:
            pools = {pool.pool: pool.outcome for pool in run.pools}
            log.info("reviewed", cluster=name, missing=run.missing, pools=pools)


def _explain(name: str, error: Exception) -> str:
    if isinstance(error, GitHubError | InputError | WorkerError):
        return str(error)
    log.error("unexpected error", cluster=name, exc_info=error)
    return f"The review met an unexpected {type(error).__name__}. The server's log has the details."
