"""Handle an event from GitHub. Handling it twice is safe."""

from dataclasses import dataclass
from functools import partial

import structlog

from bot.github.app import GitHubApp, Repository
from bot.github.checks import write_check_run
from bot.github.comments import may_write
from bot.github.events import (
    Commanded,
    GitHubEvent,
    PullChanged,
    Pushed,
    Queued,
    RepositoryChanged,
    Rerun,
    Ticked,
    Where,
)
from bot.model.errors import InputError
from bot.model.ledger import Ledger
from bot.server.events.commands import CommandHandler
from bot.server.events.planner import Planner, queued
from bot.server.events.pull_checks import PullChecks
from bot.server.events.repricing import reprice
from bot.server.reviews.reviewer import Reviewer
from bot.server.reviews.stored import read_ledger
from bot.sources.mapping import SETTINGS_FILE

log = structlog.get_logger(__name__)


@dataclass(frozen=True)
class EventHandler:
    reviewer: Reviewer
    github: GitHubApp

    async def clusters_of(self, repository: Where) -> list[str]:
        names = [repository.full_name, *await self.reviewer.store.names_of(repository.id)]
        return self.reviewer.config.clusters_deployed_from(names)

    async def handle(self, delivery: str, event: GitHubEvent) -> list[str]:
        """Handle one event, and return the clusters that need a review now."""
        where = event.repository
        ledgers = {name: await self._ledger(name) for name in await self.clusters_of(where)}
        if isinstance(event, RepositoryChanged) or not ledgers:
            return list(ledgers)
        if isinstance(event, Pushed):
            return [name for name, ledger in ledgers.items() if _touches(event, ledger)]
        repository = await self.github.repository(where.full_name)
        clusters = self.reviewer.config.clusters
        ledgers = {
            name: ledger
            for name, ledger in ledgers.items()
            if not clusters[name].why_not_write(repository)
        }
        if not ledgers:
            log.info("notice ignored", repository=where.full_name, why="archived or not private")
            return []
        if isinstance(event, Queued):
            await write_check_run(repository, event.commit, queued(event.number))
            return []
        on_planned = partial(reprice, self.reviewer, repository, ledgers)
        planner = Planner(self.reviewer, repository, list(ledgers), on_planned)
        checks = PullChecks(repository, planner)
        if isinstance(event, PullChanged):
            return await self._pull_changed(event, repository, ledgers, checks)
        if not await may_write(repository, event.author):
            log.info("notice ignored", repository=where.full_name, why="no write access")
            return []
        commands = CommandHandler(self.reviewer, repository, ledgers, checks)
        match event:
            case Commanded():
                return await commands.obey(event)
            case Ticked():
                return await commands.tick(delivery, event)
            case Rerun():
                return await commands.rerun(delivery, event)

    async def _ledger(self, name: str) -> Ledger:
        """Read a ledger. A damaged one counts as empty, so that other clusters get the event."""
        try:
            return (await read_ledger(self.reviewer.store, name))[1]
        except InputError:
            return Ledger()

    async def _pull_changed(
        self,
        event: PullChanged,
        repository: Repository,
        ledgers: dict[str, Ledger],
        checks: PullChecks,
    ) -> list[str]:
        if event.is_open:
            await checks.write(event.number)
        if event.author == repository.bot_login:
            return []
        return [
            name
            for name, ledger in ledgers.items()
            if ledger.branch_of(repository.id, event.number)
            or ledger.has_revert(repository.id, event.number)
        ]


def _touches(push: Pushed, ledger: Ledger) -> bool:
    """Tell whether a push may change the settings, or a file of an open pull request."""
    watched = ledger.open_files(push.repository.id)
    return push.paths is None or not {SETTINGS_FILE, *watched}.isdisjoint(push.paths)
