"""What the words in a name or a path say of a cluster."""

import re
from collections.abc import Sequence

from bot.sources.patterns import words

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
    return meaning_of(text) & _SPELLINGS.keys()


def is_named_for(path: str, cluster: str | None) -> bool:
    """Tell whether a folder or the file has exactly the cluster's name."""
    name = re.escape(cluster or "")
    pattern = rf"(^|/)(values[-_.])?{name}([-_.]values)?(/|\.ya?ml$|\.json$)"
    return bool(cluster and re.search(pattern, path))


def shared_words(text: str, cluster: str | None) -> set[str]:
    return meaning_of(text) & meaning_of(cluster or "")


def is_aside(paths: Sequence[str]) -> bool:
    return any(_COPIES.fullmatch(part) for path in paths for part in path.lower().split("/"))


def meaning_of(text: str) -> set[str]:
    return {
        _ENVIRONMENTS.get(word, word) for word in words(_NEGATED.sub(r"\1", text))
    } - _SAY_NOTHING
