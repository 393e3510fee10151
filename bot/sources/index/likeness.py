"""What names say of the cluster that a source is meant for. They choose only among equals."""

import re
from collections.abc import Iterator, Sequence

from bot.model.gitops import ArgoApplication
from bot.sources.deployers.deployed import DeployedSource
from bot.sources.deployers.terraform import may_be_ours, names_cluster
from bot.sources.formats.manifests import Directory
from bot.sources.names import (
    OWN_CLUSTER,
    environments_in,
    is_aside,
    is_named_for,
    meaning_of,
    shared_words,
)
from bot.sources.patterns import PLACEHOLDER

# Signs that are no word of the cluster's name.
ITS_NAME = "its name"  # a path, a destination or a value has the whole name
ITS_CLUSTER = "its cluster"  # Terraform evaluates to it


def likeness(deployment: DeployedSource, cluster: str | None) -> set[str]:
    """Return the signs that it is this cluster's. One set beats another by holding all of it."""
    if not cluster:
        return set()
    if deployment.root and names_cluster(deployment.clusters, cluster):
        return {ITS_CLUSTER, ITS_NAME, *meaning_of(cluster)}
    labels, files = list(_labels(deployment)), deployment.unit.files
    signs = shared_words(" ".join(labels), cluster)
    if any(is_named_for(f"{label}/", cluster) or is_named_for(label, cluster) for label in labels):
        signs.add(ITS_NAME)
    setting = re.compile(rf"""(?i:cluster_?name)["']?: *["']?{re.escape(cluster)}(?![\w.-])""")
    if any(setting.search(files.read(path)) for path in deployment.value_files):
        signs |= {ITS_NAME, *meaning_of(cluster)}
    return signs


def likeliest(deployments: Sequence[DeployedSource], cluster: str | None) -> list[DeployedSource]:
    """Return the sources whose signs no other source beats."""
    signs = {source: likeness(source, cluster) for source in deployments}
    return [e for e in deployments if not any(signs[e] < other for other in signs.values())]


def is_elsewhere(deployment: DeployedSource, cluster: str | None) -> bool:
    """Tell whether it names another cluster, or only other environments."""
    if deployment.root:
        names = deployment.clusters
        return not (names_cluster(names, cluster) or may_be_ours(deployment.root, names, cluster))
    if not cluster or ITS_NAME in likeness(deployment, cluster):
        return False
    ours, theirs = environments_in(cluster), environments_in(" ".join(_labels(deployment)))
    if ours and theirs and not ours & theirs:
        return True
    named = meaning_of(next(_destinations(deployment), ""))
    return bool(named) and not (named <= meaning_of(cluster) or meaning_of(cluster) <= named)


def is_copy(deployment: DeployedSource, cluster: str | None) -> bool:
    """Tell whether it lies among examples or old copies, which repeat names and values."""
    lies_aside = deployment.is_guess and is_aside((deployment.folder, *deployment.value_files))
    return lies_aside and ITS_NAME not in likeness(deployment, cluster)


def is_foreign(deployment: DeployedSource, cluster: str | None) -> bool:
    return is_elsewhere(deployment, cluster) or is_copy(deployment, cluster)


def _labels(deployment: DeployedSource) -> Iterator[str]:
    yield from _destinations(deployment)
    for source in deployment.lineage():
        yield from (source.folder, *source.value_files, source.environment or "")
        if source.root:
            yield source.root.root.label
        elif source.definition:
            yield from (source.definition.place.path, source.definition.deployer.name)
        elif source.environment:
            yield source.unit.place.path  # a helmfile may be named for its cluster
        elif isinstance(source.unit, Directory):
            yield source.unit.name


def _destinations(deployment: DeployedSource) -> Iterator[str]:
    for definition in deployment.definitions():
        if definition.cluster:
            yield definition.cluster
        elif isinstance(definition.deployer, ArgoApplication):
            name = definition.deployer.destination_cluster
            if name not in OWN_CLUSTER and "://" not in name and not PLACEHOLDER.search(name):
                yield name
