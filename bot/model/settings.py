from typing import Annotated

from msgspec import Meta

from bot.model.record import Section


class Settings(Section):
    """What a user may tune in the review."""

    # One big node carries one set of DaemonSets, and takes more pods with it when it goes.
    allow_larger_nodes: bool = False
    # Licences and agents that are charged by the node, in the bill's currency.
    node_fee_hourly: Annotated[float, Meta(ge=0, le=1000, description="a number such as 0.03")] = 0


class SourceMapping(Section):
    """Where a cluster's pools come from, when the live objects do not settle it."""

    cluster: str
    path: str  # a folder of manifests, a chart, an overlay or a Terraform root
    pools: tuple[str, ...] = ()  # none means all
    value_files: tuple[str, ...] = ()  # from the repository's root, lowest first
    var_files: tuple[str, ...] = ()
    workspace: str | None = None
    environment: str | None = None  # helmfile's


class RepositorySettings(Settings):
    """`.github/nodeopt.yml`."""

    sources: tuple[SourceMapping, ...] = ()
