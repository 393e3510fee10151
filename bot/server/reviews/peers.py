"""The clusters that share a bill or a repository with the one under review."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache

import msgspec
import structlog
from msgspec.structs import replace

from bot.follow_up import OtherChanges
from bot.github.app import Repository
from bot.model.commitments import Freed
from bot.model.ledger import PoolLedger, without_team
from bot.model.predictions import Prediction
from bot.model.settings import RolloutSettings
from bot.pull_requests.joint import OFFERS_LAST, Sharing, Siblings
from bot.pull_requests.lifecycle import Turn
from bot.server.config import Config
from bot.server.reviews import fleet_issue, turns
from bot.server.reviews.stored import read_bill_months
from bot.server.reviews.summaries import (
    CountedPullRequest,
    Summary,
    counts_in,
    with_ledger,
    with_places_kept,
)
from bot.store.store import Store

_INSTANT = timedelta(microseconds=1)
_SUMMARIES_KEPT = 2048

log = structlog.get_logger(__name__)


class Peers:
    """The other clusters, as one review sees them: by their summaries, not their reports."""

    def __init__(self, name: str, config: Config, store: Store, now: datetime) -> None:
        self._name, self._config, self._store, self._now = name, config, store, now
        self._on_bill = config.clusters_billed_by(config.clusters[name].bill) or [name]
        self._at_home = [name]  # those with the same home repository, and so the same settings
        self._seen: dict[str, bytes | None] = dict.fromkeys(self._on_bill)
        self._others: dict[str, Summary] = {}
        self._unreviewed: list[str] = []
        self._priced_after: Freed | None = None
        self._failed: set[str] = set()  # the levers that had gone badly before this review
        self._has_joined = False
        self._shared_before = Sharing()
        self._taken: tuple[CountedPullRequest, ...] = ()  # before this review, or by it
        self.own = Summary(now)

    async def read(self, repositories: Sequence[Repository], home: Repository | None) -> None:
        """Find the peers, and read their summaries and the cluster's own."""
        for repository in repositories:
            known_as = [repository.full_name, *await self._store.names_of(repository.id)]
            bound = self._config.clusters_deployed_from(known_as)
            self._seen.update(dict.fromkeys(bound))
            if repository is home:
                self._at_home = self._config.clusters_at_home_in(known_as)
        self._seen.pop(self._name, None)
        if body := (await self._store.summaries([self._name])).get(self._name):
            self.own = replace(self._decoded(self._name, body), writing_since=None)
            self._has_joined = True
        self._failed, self._shared_before = turns.failed_levers(self.own), self.own.sharing
        self._taken = self.own.places
        await self._refresh()

    def price_by(self, rollout: RolloutSettings | None) -> Freed:
        """Return the usage with first call on the allowance. No `rollout` keeps the last one."""
        self.own = replace(self.own, rollout=rollout or self.own.rollout)
        self._priced_after = self._freed_elsewhere()
        return self._priced_after

    def note_ledger(self, pools: Mapping[str, PoolLedger]) -> None:
        self.own = with_ledger(self.own, pools, self._now)

    def keep_places(self) -> None:
        """Give up no place: a call that failed may have opened its pull request all the same."""
        self.own = with_places_kept(self.own, self._taken)

    def counts_in(self, repository_id: int) -> tuple[int, int]:
        return counts_in(repository_id, [self.own, *self._others.values()], self._now)

    def turn_of(self, prediction: Prediction) -> Turn:
        if prediction.is_removal:  # it ends a move that has begun
            return Turn()
        turn = self._stages().turn_of(self._name, prediction.levers)
        return replace(turn, is_overpriced=bool(prediction.freed) and self._is_overpriced())

    def waits_of(self, name: str, levers: Sequence[str], beside: Iterable[str]) -> tuple[str, ...]:
        """Name the clusters that must have the levers first, if those `beside` it want them too."""
        return self._stages().turn_of(name, levers, beside).waits_for

    def is_configured(self, name: str) -> bool:
        return name in self._config.clusters

    def siblings(self) -> Siblings:
        """Return what the clusters of the same home offer each other."""
        summaries, clusters = self._summaries(self._at_home), self._config.clusters
        reporting = [
            name
            for name, summary in summaries.items()
            if summary.figures and self._now - summary.figures.reported_at < OFFERS_LAST
        ]
        stage_of, own = self.own.rollout.stage_of, clusters[self._name]
        in_stage = {
            name
            for name in (*reporting, *self._unreviewed)
            if name != self._name and stage_of(name) == stage_of(self._name)
            if clusters[name].repositories[1:] == own.repositories[1:]
        }
        sharing = {name: summary.sharing for name, summary in summaries.items()}
        return Siblings(self._name, self.own.settings_id, sharing, in_stage, self._now)

    def other_changes(self) -> OtherChanges:
        """Return the merged changes of the bill's other clusters."""
        others = [self._others[name] for name in self._on_bill if name in self._others]
        merged = (change for summary in others for change in summary.merged)
        return OtherChanges(
            [measurement for summary in others for measurement in summary.measurements],
            tuple(usage for change in merged for usage in change.freed),
        )

    async def reserve(self, repository_id: int, branch: str, prediction: Prediction) -> bool:
        """Take a place for a new pull request, as `commit` does."""
        place = CountedPullRequest(repository_id, without_team(branch), self._now)
        opened = tuple(sorted({*self.own.opened, *prediction.levers}))
        if not await self.commit(
            replace(self.own, places=(*self.own.places, place), opened=opened)
        ):
            return False
        self._taken += (place,)
        return True

    async def credit(self, pools: Mapping[str, PoolLedger]) -> bool:
        """Claim the savings that `pools` has newly measured, as `commit` does."""
        summary = with_ledger(self.own, pools, self._now)
        return summary.measurements == self.own.measurements or await self.commit(summary)

    async def become_writer(self, home: Repository, now: datetime) -> bool:
        """Become the fleet issue's one writer, if it needs one, and say whether."""
        while self.owes_fleet_issue(home, now):
            if await self.commit(replace(self.own, writing_since=now)):
                return True
        return False

    def owes_fleet_issue(self, home: Repository, now: datetime) -> bool:
        shown = self.shown_in(home)
        return self._name in shown and fleet_issue.needs_a_writer(shown, home, now)

    async def commit(self, summary: Summary) -> bool:
        """Publish a decision. False if another review got in first, so it must be made again."""
        if await self._store.swap_summary(self._name, msgspec.json.encode(summary), self._seen):
            self.own = summary
            return True
        await self._refresh()
        return False

    async def publish(self, summary: Summary) -> None:
        """Store the summary, whatever the others have done meanwhile, and read theirs again."""
        self.own = summary
        while not self._has_joined:  # behind all that have, even since this review began
            last = max([self._now, *(other.joined_at for other in self._others.values())])
            self._has_joined = await self.commit(replace(self.own, joined_at=last + _INSTANT))
        await self._store.save_summary(self._name, msgspec.json.encode(self.own))
        await self._refresh()

    async def wake(self, now: datetime) -> None:
        """Ask for a review of each cluster whose turn has come, or whose rollout must stop."""
        at_home, stages = self._summaries(self._at_home), self._stages()
        failed = turns.failed_levers(self.own) - self._failed
        due = {self._name} if self.own.proposed and self._is_overpriced() else set()
        asked_at = await self._store.review_asked_times(at_home)
        for name, summary in at_home.items():
            is_stopped = name != self._name and not failed.isdisjoint(summary.opened)
            # Or each review of a stage that is released would wake all the rest again.
            is_awake = name in asked_at and summary.is_older_than(asked_at[name])
            if is_stopped or (not is_awake and stages.is_released(name)):
                due.add(name)
        for name in sorted(due | self.siblings().to_wake(self._shared_before)):
            await self.ask_for_review(name, now)

    async def ask_for_review(self, name: str, now: datetime) -> None:
        """Ask for a review that comes after this one."""
        await self._store.ask_for_review(name, max(now, self._now + _INSTANT))

    def shown_in(self, home: Repository) -> dict[str, Summary]:
        """Return the summaries of the clusters whose figures may be in the repository's issue."""
        return {
            name: summary
            for name, summary in self._summaries(self._at_home).items()
            if summary.url and not self._config.clusters[name].why_not_write(home)
        }

    async def payers_of(self, names: Iterable[str]) -> list[fleet_issue.Payer]:
        """Return the bills of those clusters, each with all the clusters on it."""
        payers = []
        for bill in {self._config.clusters[name].bill for name in names}:
            clusters = self._config.clusters.items()
            on_bill = [name for name, cluster in clusters if cluster.bill == bill]
            stored = await self._store.summaries(on_bill)
            summaries = {name: self._decoded(name, body) for name, body in stored.items()}
            months = await read_bill_months(self._store, bill, self._now)
            payers.append(fleet_issue.Payer(months, summaries))
        return payers

    def _is_overpriced(self) -> bool:
        """Tell whether others have taken more of the allowance since the review was priced."""
        if self._priced_after is None or not (self.own.figures and self.own.settings_id):
            return False
        taken = _total(self._freed_elsewhere()) - _total(self._priced_after)
        return bool(self.own.figures.gross.proposed.freed) and taken >= 1

    def _freed_elsewhere(self) -> Freed:
        return turns.freed_elsewhere(self._name, self._summaries(self._on_bill), self._now)

    def _stages(self) -> turns.Stages:
        return turns.Stages(self._summaries(self._at_home), self._unreviewed, self._now)

    def _summaries(self, names: Iterable[str]) -> dict[str, Summary]:
        known = self._others | {self._name: self.own}
        return {name: known[name] for name in names if name in known}

    async def _refresh(self) -> None:
        stored = await self._store.summaries(list(self._seen)) if self._seen else {}
        for name, body in stored.items():
            if body != self._seen[name]:
                self._seen[name], self._others[name] = body, self._decoded(name, body)
        # Any review leaves a summary, even one that fails, so these are not waited for long.
        absent = [name for name in self._at_home if name != self._name and name not in stored]
        reported = await self._store.newest_report_times(self._now, absent) if absent else {}
        since = self._now - timedelta(hours=self._config.reports.stale_after_hours)
        self._unreviewed = [name for name in absent if reported.get(name, since) > since]

    def _decoded(self, name: str, body: bytes) -> Summary:
        try:
            return _summary_in(body)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            log.error("stored summary skipped", of=name, cause=str(error))
            return Summary(self._now)  # until that cluster's next review replaces it


@lru_cache(maxsize=_SUMMARIES_KEPT)  # from one review to the next, few have changed
def _summary_in(body: bytes) -> Summary:
    return msgspec.json.decode(body, type=Summary)


def _total(freed: Freed) -> Decimal:
    return sum((usage.monthly for usage in freed), Decimal(0))
