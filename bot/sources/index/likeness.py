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


def likeness(source: DeployedSource, cluster: str | None) -> set[str]:
    """Return the signs that it is this cluster's. One set beats another by holding all of it."""
    if not cluster:
        return set()
    if source.root and names_cluster(source.clusters, cluster):
        return {ITS_CLUSTER, ITS_NAME, *meaning_of(cluster)}
    labels, files = list(_labels(source)), source.unit.files
    signs = shared_words(" ".join(labels), cluster)
    if any(is_named_for(f"{label}/", cluster) or is_named_for(label, cluster) for label in labels):
        signs.add(ITS_NAME)
    setting = re.compile(rf"""(?i:cluster_?name)["']?: *["']?{re.escape(cluster)}(?![\w.-])""")
    if any(setting.search(files.read(path)) for path in source.value_files):
        signs |= {ITS_NAME, *meaning_of(cluster)}
    return signs


def likeliest(sources: Sequence[DeployedSource], cluster: str | None) -> list[DeployedSource]:
    """Return the sources whose signs no other source beats."""
    signs = {source: likeness(source, cluster) for source in sources}
    return [
        source for source in sources if not any(signs[source] < other for other in signs.values())
    ]


def is_elsewhere(source: DeployedSource, cluster: str | None) -> bool:
    """Tell whether it names another cluster, or only other environments."""
    if source.root:
        names = source.clusters
        return not (names_cluster(names, cluster) or may_be_ours(source.root, names, cluster))
    if not cluster or ITS_NAME in likeness(source, cluster):
        return False
    ours, theirs = environments_in(cluster), environments_in(" ".join(_labels(source)))
    if ours and theirs and not ours & theirs:
        return True
    named = meaning_of(next(_destinations(source), ""))
    return bool(named) and not (named <= meaning_of(cluster) or meaning_of(cluster) <= named)


def is_copy(source: DeployedSource, cluster: str | None) -> bool:
    """Tell whether it lies among examples or old copies, which repeat names and values."""
    lies_aside = source.is_guess and is_aside((source.folder, *source.value_files))
    return lies_aside and ITS_NAME not in likeness(source, cluster)


def is_foreign(source: DeployedSource, cluster: str | None) -> bool:
    return is_elsewhere(source, cluster) or is_copy(source, cluster)


def _labels(deployed: DeployedSource) -> Iterator[str]:
    yield from _destinations(deployed)
    for source in deployed.lineage():
        yield from (source.folder, *source.value_files, source.environment or "")
        if source.root:
            yield source.root.root.label
        elif source.definition:
            yield from (source.definition.place.path, source.definition.deployer.name)
        elif source.environment:
            yield source.unit.place.path  # a helmfile may be named for its cluster
        elif isinstance(source.unit, Directory):
            yield source.unit.name


def _destinations(source: DeployedSource) -> Iterator[str]:
    for definition in source.definitions():
        if definition.cluster:
            yield definition.cluster
        elif isinstance(definition.deployer, ArgoApplication):
            name = definition.deployer.destination_cluster
            if name not in OWN_CLUSTER and "://" not in name and not PLACEHOLDER.search(name):
                yield name
