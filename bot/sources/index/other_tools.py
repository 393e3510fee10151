"""Tools that read the owner's files, and whose result cannot be rendered here."""

import posixpath
import re
from collections.abc import Iterator

from bot.sources.deployers.deployed import DeployedSource, Opaque
from bot.sources.files import (
    KUSTOMIZATIONS,
    MANIFEST_SUFFIXES,
    TERRAFORM_SUFFIXES,
    clean,
    folder_of,
    folders_above,
)
from bot.sources.formats.units import Unit
from bot.sources.patterns import COMMENT, PLACEHOLDER, path_matches
from bot.sources.refusals import Place

_QUOTED = re.compile(r'"([^"\n]*)"')
_OWN_FOLDER = re.compile(r"^\$\{(path\.\w+|get_terragrunt_dir\(\))\}/")
_REPOSITORY_ROOT = "${get_repo_root()}"
_CHART_HOME = re.compile(r"""chartHome["']?: *["']?([\w./-]+)""")
_NAME = re.compile(r"""(?<![\w./-])(?:name|namespace|releaseName)["']?: *["']?([\w./-]+)""")
_WORD = re.compile(r"[\w./-]+")


def terraform_readers(owner: DeployedSource) -> Iterator[Unit]:
    """Terraform that names one of the owner's files, or a chart or an overlay among them."""
    files, targets = owner.unit.files, _targets(owner)
    for path, text in files.containing("", (*TERRAFORM_SUFFIXES, ".hcl")):
        for found in _QUOTED.finditer(text):
            if "/" in found[1] or ".y" in found[1]:
                named = _named(found[1], folder_of(path), targets)
                if read := frozenset().union(*(read_under(owner, each) for each in named)):
                    yield Opaque(files, Place.at(path, text, found.start()), "Terraform", read)


def inflating_readers(owner: DeployedSource) -> Iterator[Unit]:
    """Kustomizations whose `helmCharts` take the owner's chart or one of its value files."""
    files, targets = owner.unit.files, _targets(owner)
    for path, text in files.containing("helmCharts", KUSTOMIZATIONS):
        text = COMMENT.sub("", text)
        named = targets.intersection(
            clean(posixpath.join(folder_of(path), each)) for each in _possible_paths(text)
        )
        if named and path not in owner.reads:
            read = frozenset().union(*(read_under(owner, each) for each in named))
            yield Opaque(files, Place(path), "a kustomization with `helmCharts`", read)


def read_under(owner: DeployedSource, target: str) -> frozenset[str]:
    """Who installs the owner's chart may give it any of the owner's value files."""
    if target == owner.folder and owner.value_files:
        return owner.reads
    return frozenset(path for path in owner.reads if target in (path, *folders_above(path)))


def _targets(owner: DeployedSource) -> set[str]:
    """Not its deployer's file: what installs that one is no second reader."""
    pools = owner.unit.files.declaring("NodePool")
    paths = owner.reads - ({each.place.path for each in owner.definitions()} - pools.keys())
    entries = (p for p in paths if posixpath.basename(p) in ("Chart.yaml", *KUSTOMIZATIONS))
    return {owner.folder, *owner.value_files, *paths, *map(folder_of, entries)} - {""}


def _possible_paths(kustomization: str) -> Iterator[str]:
    """Any word but a name may be a path. A chart's name is one only under `chartHome`."""
    home = next(iter(_CHART_HOME.findall(kustomization)), "charts")
    yield from _WORD.findall(_NAME.sub("", kustomization))
    yield from (posixpath.join(home, word) for word in _WORD.findall(kustomization))


def _named(text: str, folder: str, targets: set[str]) -> list[str]:
    """The targets that a string in a folder's Terraform may stand for."""
    relative = _OWN_FOLDER.sub("", text).removeprefix(_REPOSITORY_ROOT)
    path = clean(posixpath.join(folder, relative))
    if "*" in relative:
        return [folder_of(path)] if folder_of(path) in targets else []
    if "${" not in relative:
        return [path] if path in targets else []
    if text.startswith("/") and not text.endswith(MANIFEST_SUFFIXES):
        return []  # a parameter's or a log group's name: no checkout lies at the file system's root
    # A path that is all placeholders could be anything, and most often is no path.
    is_telling = PLACEHOLDER.sub("", relative).strip("./")
    pattern = PLACEHOLDER.sub("*", path)
    return [each for each in targets if is_telling and path_matches(pattern, each)]
