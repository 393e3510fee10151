"""From a review to its pull requests: fetch the repositories, propose edits, and write them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.github.app import GitHubApp, Repository
from bot.github.checkouts import fetch_checkouts
from bot.github.errors import GitHubError
from bot.github.pull_requests import sync_pull_request
from bot.model.edits import Checkout, Proposal, Refusal
from bot.model.review import Review
from bot.server import work
from bot.server.config import ClusterConfig
from bot.server.status import PoolOutcome
from bot.server.workers import Workers
from bot.sources.proposals import Declared


@dataclass(frozen=True)
class Sources:
    """A cluster's repositories, each at one commit."""

    repositories: Sequence[Repository]
    checkouts: Sequence[Checkout]
    declared: Declared


async def read_sources(
    github: GitHubApp,
    workers: Workers,
    name: str,
    cluster: ClusterConfig,
    report: bytes,
    cache: Path,
) -> Sources:
    # All or none: with one repository unread, a pool's true owner could be missed.
    repositories = [await github.repository(each) for each in cluster.repositories]
    revisions = await workers.run(work.find_revisions, report, [each.name for each in repositories])
    checkouts: list[Checkout] = []
    for repository, deployed in zip(repositories, revisions, strict=True):
        checkouts += await fetch_checkouts(repository, deployed, cache)
    return Sources(
        repositories, checkouts, await workers.run(work.read_repositories, name, report, checkouts)
    )


async def publish(
    workers: Workers, cluster: ClusterConfig, sources: Sources, review: Review, report: bytes
) -> list[PoolOutcome]:
    """An outcome for each pool that has a recommendation."""
    by_name = {repository.name: repository for repository in sources.repositories}
    outcomes = []
    for each in await workers.run(work.make_proposals, review, report, sources.checkouts):
        match each.result:
            case Refusal(code, message):
                outcomes.append(PoolOutcome(each.pool, "refused", message, refusal=code))
            case Proposal(edit):
                assert edit.checkout.repository is not None  # we fetched it by that name
                repository = by_name[edit.checkout.repository]
                outcomes.append(await _write(cluster, repository, each.pool, each.result))
    return outcomes


async def _write(
    cluster: ClusterConfig, repository: Repository, pool: str, proposal: Proposal
) -> PoolOutcome:
    if not cluster.may_write_to(private=repository.private):
        return PoolOutcome(
            pool,
            "held",
            f"{repository.full_name} is public, and a pull request shows costs and workloads. "
            "To allow that, set the cluster's allow_public_repositories.",
        )
    try:
        result = await sync_pull_request(repository, proposal)
    except GitHubError as error:
        if error.transient:
            raise
        return PoolOutcome(pool, "failed", str(error))
    if result.reason:
        return PoolOutcome(pool, "left-alone", f"Nothing was written: {result.reason}.", result.url)
    return PoolOutcome(pool, "pull-request", f"#{result.number} was {result.action}.", result.url)
