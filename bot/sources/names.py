"""What names say of the cluster that a unit is meant for. They choose only among equals."""

import re
from collections.abc import Iterator, Sequence

from bot.model.gitops import ArgoApplication
from bot.sources.deployers.deployed import DeployedSource
from bot.sources.directories import Directory
from bot.sources.patterns import PLACEHOLDER, words

OWN_CLUSTER = ("", "in-cluster", "https://kubernetes.default.svc")

_SPELLINGS = {
    "prod": "production prd",
    "staging": "stage stg",
    "dev": "development develop",
    "test": "testing tst",
    "sandbox": "sbx",
    "preprod": "preproduction",
    "nonprod": "nonproduction",
    "qa": "",
    "uat": "",
}
_ENVIRONMENTS = {word: name for name, more in _SPELLINGS.items() for word in (name, *more.split())}
_SAY_NOTHING = {"eks", "k8s", "aws", "cluster", "clusters", "karpenter", "kubernetes"}
_NEGATED = re.compile(r"\b(non|pre)[-_](?=prod)", re.IGNORECASE)
_COPIES = re.compile(r"docs?|examples?|samples?|tests|testdata|fixtures|archived?|old|backups?")


def environments_in(text: str) -> set[str]:
    return _meaning(text) & _SPELLINGS.keys()


def is_named_for(path: str, cluster: str | None) -> bool:
    """Whether a folder or the file has exactly the cluster's name."""
    name = re.escape(cluster or "")
    pattern = rf"(^|/)(values[-_.])?{name}([-_.]values)?(/|\.ya?ml$|\.json$)"
    return bool(cluster and re.search(pattern, path))


def likeness(deployment: DeployedSource, cluster: str | None) -> set[str]:
    """The signs that it is this cluster's. One set beats another only by holding all of it."""
    if not cluster:
        return set()
    labels, files = list(_labels(deployment)), deployment.unit.files
    signs = shared_words(" ".join(labels), cluster)
    if any(is_named_for(f"{label}/", cluster) or is_named_for(label, cluster) for label in labels):
        signs.add("its name")
    setting = re.compile(rf"""(?i:cluster_?name)["']?: *["']?{re.escape(cluster)}(?![\w.-])""")
    if any(setting.search(files.read(path)) for path in deployment.value_files):
        signs |= {"its name", *_meaning(cluster)}
    return signs


def likeliest(deployments: Sequence[DeployedSource], cluster: str | None) -> list[DeployedSource]:
    """Those that no other beats."""
    signs = {each: likeness(each, cluster) for each in deployments}
    return [e for e in deployments if not any(signs[e] < other for other in signs.values())]


def shared_words(text: str, cluster: str | None) -> set[str]:
    return _meaning(text) & _meaning(cluster or "")


def is_elsewhere(deployment: DeployedSource, cluster: str | None) -> bool:
    """Whether it names another cluster, or only other environments."""
    if not cluster or "its name" in likeness(deployment, cluster):
        return False
    ours, theirs = environments_in(cluster), environments_in(" ".join(_labels(deployment)))
    if ours and theirs and not ours & theirs:
        return True
    named = _meaning(next(_destinations(deployment), ""))
    return bool(named) and not (named <= _meaning(cluster) or _meaning(cluster) <= named)


def is_copy(deployment: DeployedSource, cluster: str | None) -> bool:
    """Examples and old copies repeat both a pool's name and its values."""
    lies_aside = deployment.is_guess and is_aside((deployment.folder, *deployment.value_files))
    return lies_aside and "its name" not in likeness(deployment, cluster)


def is_foreign(deployment: DeployedSource, cluster: str | None) -> bool:
    return is_elsewhere(deployment, cluster) or is_copy(deployment, cluster)


def is_aside(paths: Sequence[str]) -> bool:
    return any(_COPIES.fullmatch(part) for path in paths for part in path.lower().split("/"))


def _labels(deployment: DeployedSource) -> Iterator[str]:
    yield from _destinations(deployment)
    for each in deployment.lineage():
        yield from (each.folder, *each.value_files, each.environment or "")
        if each.definition:
            yield from (each.definition.place.path, each.definition.deployer.name)
        elif isinstance(each.unit, Directory):
            yield each.unit.name


def _destinations(deployment: DeployedSource) -> Iterator[str]:
    for definition in deployment.definitions():
        if definition.cluster:
            yield definition.cluster
        elif isinstance(definition.deployer, ArgoApplication):
            name = definition.deployer.destination_cluster
            if name not in OWN_CLUSTER and "://" not in name and not PLACEHOLDER.search(name):
                yield name


def _meaning(text: str) -> set[str]:
    return {
        _ENVIRONMENTS.get(word, word) for word in words(_NEGATED.sub(r"\1", text))
    } - _SAY_NOTHING
