"""The repositories and revisions that a cluster's pools are deployed from."""

from collections.abc import Iterator

from bot.model.edits import RepositoryName
from bot.model.gitops import ArgoApplication
from bot.model.report import ClusterReport
from bot.sources.deployers.deployed import Deployer
from bot.sources.deployers.flux import live_repository
from bot.sources.deployers.marks import deployers_of
from bot.sources.deployers.remotes import named_revision
from bot.sources.subjects import node_pools


def deployed_revisions(report: ClusterReport) -> dict[RepositoryName, set[str]]:
    """Return the branches, tags and commits that the pools' deployers name, and theirs in turn."""
    found: list[Deployer] = []
    waiting = [pool.marks for pool in node_pools.subjects_in(report)]
    while waiting:
        new = [
            deployer for deployer in deployers_of(waiting.pop(), report) if deployer not in found
        ]
        found += new
        waiting += (deployer.marks for deployer in new)
    revisions: dict[RepositoryName, set[str]] = {}
    for url, revision in (remote for deployer in found for remote in _remotes(deployer, report)):
        if name := RepositoryName.from_url(url):
            revisions.setdefault(name, set()).update(filter(None, [named_revision(revision)]))
    return revisions


def _remotes(deployer: Deployer, report: ClusterReport) -> Iterator[tuple[str, str]]:
    if isinstance(deployer, ArgoApplication):
        yield from ((source.repo_url, source.revision) for source in deployer.sources)
    elif repository := live_repository(report, deployer.source):
        yield repository.url, repository.revision
