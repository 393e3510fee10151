"""A cluster's repositories, each read at one commit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from bot.github.app import GitHubApp, Repository
from bot.github.checkouts import fetch_checkouts
from bot.model.edits import ChartAccess, Checkout, RepositoryName
from bot.server.config import ClusterConfig
from bot.server.reviews import worker_tasks
from bot.server.reviews.errors import ReviewErrors
from bot.server.workers import Workers
from bot.sources.proposals import Declared
from bot.store.store import Store

# Checkouts by the repository's id, its name in a cluster, and the revisions that were asked for.
Fetched = dict[tuple[int, RepositoryName, frozenset[str]], list[Checkout]]


@dataclass
class Sources:
    repositories: list[Repository] = field(default_factory=list)  # those that answered
    home: Repository | None = None
    # None unless all were read: with one missing, a pool's true owner could be missed.
    checkouts: Sequence[Checkout] | None = None
    declared: Declared = field(default_factory=Declared)
    settings_id: str = ""  # blank without `checkouts`
    fetched: Fetched = field(default_factory=dict)


@dataclass(frozen=True)
class SourceReader:
    github: GitHubApp
    store: Store
    workers: Workers
    cache: Path  # of checkouts
    charts: ChartAccess | None = None

    async def read(
        self, name: str, cluster: ClusterConfig, report: bytes | None, errors: ReviewErrors
    ) -> Sources:
        """Read as much as can be read. A failure stops the pull requests, but not the review."""
        sources = Sources()
        for full_name in cluster.repositories:
            with errors.noted():
                repository = await self.github.repository(full_name)
                # Deliveries use a repository's newest name, and the configuration may not.
                await self.store.remember_repository(full_name, repository.id)
                sources.repositories.append(repository)
                if full_name == cluster.repositories[0]:
                    sources.home = repository
        if report and sources.home and len(sources.repositories) == len(cluster.repositories):
            with errors.noted():
                deployed = await self.workers.run(worker_tasks.find_deployed, report)
                checkouts = await self.checkouts(sources.repositories, deployed, sources.fetched)
                sources.declared = await self.workers.run(
                    worker_tasks.read_declared, name, report, checkouts
                )
                sources.settings_id = await self.workers.run(
                    worker_tasks.identify_settings, checkouts[0]
                )
                sources.checkouts = checkouts
        return sources

    async def checkouts(
        self,
        repositories: Sequence[Repository],
        deployed: Mapping[RepositoryName, set[str]],
        fetched: Fetched,
    ) -> list[Checkout]:
        """Return the branches that a cluster deploys. GitHub is asked for what `fetched` lacks."""
        checkouts = []
        for repository in repositories:
            name = next((alias for alias in repository.names if alias in deployed), repository.name)
            revisions = frozenset(deployed.get(name, ()))
            key = (repository.id, name, revisions)
            if key not in fetched:
                branches = await fetch_checkouts(repository, revisions, self.cache, name=name)
                fetched[key] = [replace(branch, charts=self.charts) for branch in branches]
            checkouts += fetched[key]
        return checkouts
