from typing import Annotated

from msgspec import Meta

from bot.model.record import Section


class Settings(Section):
    """What a user may tune in the review."""

    # One big node carries one set of DaemonSets, and takes more pods with it when it goes.
    allow_larger_nodes: bool = False
    # Licences and agents that are charged by the node, in the bill's currency.
    node_fee_hourly: Annotated[float, Meta(ge=0, le=1000, description="a number such as 0.03")] = 0
    ignore_pools: tuple[str, ...] = ()

    def ignores(self, cluster: str, pool: str) -> bool:
        return pool in self.ignore_pools or f"{cluster}/{pool}" in self.ignore_pools


class SourceMapping(Section):
    """Where a cluster's pools come from, when the live objects do not settle it."""

    cluster: str
    path: str  # a folder of manifests, a chart, an overlay or a Terraform root
    pools: tuple[str, ...] = ()  # none means all
    value_files: tuple[str, ...] = ()  # from the repository's root, lowest first
    var_files: tuple[str, ...] = ()
    workspace: str | None = None
    environment: str | None = None  # helmfile's


class PullRequestSettings(Section):
    max_open: int = 5
    max_new_per_day: int = 3
    min_monthly_saving: float = 10
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()  # logins, and teams as ORGANIZATION/TEAM
    draft: bool = False
    require_approval: bool = False


class RepositorySettings(Settings):
    """`.github/nodeopt.yml`."""

    pull_requests: PullRequestSettings = PullRequestSettings()
    sources: tuple[SourceMapping, ...] = ()
