"""How closely two sources are related, which says whether they serve one cluster."""

from collections.abc import Sequence

from bot.model.gitops import ArgoApplication
from bot.sources.deployers.deployed import DeployedSource
from bot.sources.diff.matching import Pair
from bot.sources.documents import dig
from bot.sources.files import folder_of, folders_above
from bot.sources.formats.manifests import Directory
from bot.sources.names import OWN_CLUSTER


def origin_of(source: DeployedSource) -> object:
    unit, definition = source.unit, source.definition
    if source.environment:
        return unit.place.path, source.environment
    if not definition:
        return ("folder", source.folder) if isinstance(unit, Directory) else None
    parents = [(above.folder, above.value_files) for above in source.installers()]
    clusters = [above.cluster for above in source.definitions()]
    if is_installed_in_place(source):
        return parents, clusters
    return parents, clusters, destination_of(source), folder_of(definition.place.path)


def is_installed_in_place(source: DeployedSource) -> bool:
    """Tell whether it deploys to the very cluster that its parent installs it in."""
    definition = source.definition
    return bool(definition and definition.parent and not destination_of(source))


def destination_of(source: DeployedSource) -> object:
    """Return the cluster that it deploys to, or None for the one that the deployer is in."""
    if not (definition := source.definition):
        return None
    deployer = definition.deployer
    if not isinstance(deployer, ArgoApplication):
        return dig(definition.body, "spec", "kubeConfig")
    return None if deployer.destination_cluster in OWN_CLUSTER else deployer.destination_cluster


def path_of(source: DeployedSource) -> str:
    return source.value_files[-1] if source.value_files else source.unit.place.path


def closeness_of(pair: Pair, others: Sequence[Pair]) -> int:
    folders = {*folders_above(path_of(pair.first))}
    return max(
        (len(folders & {*folders_above(path_of(other.first))}) for other in others), default=0
    )
