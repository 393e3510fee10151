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
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.units import Renderable
from bot.sources.names import environments_in
from bot.sources.patterns import COMMENT, PLACEHOLDER, path_matches
from bot.sources.refusals import Place

_QUOTED = re.compile(r'"([^"\n]*)"')
_OWN_FOLDER = re.compile(r"^\$\{(path\.\w+|get_terragrunt_dir\(\))\}/")
_REPOSITORY_ROOT = "${get_repo_root()}"
_CHART_HOME = re.compile(r"""chartHome["']?: *["']?([\w./-]+)""")
_NAME = re.compile(r"""(?<![\w./-])(?:name|namespace|releaseName)["']?: *["']?([\w./-]+)""")
_REVISION = re.compile(r"[?&](?:ref|version)=([^&\s\"']+)")
_COMMAND = re.compile(r"\b(?:helm +(?:upgrade|install)|kubectl +apply)\b(?:.*\\\r?\n)*.*")
_SCRIPTS = (".yaml", ".yml", ".sh", "Makefile", "Jenkinsfile")
_WORD = re.compile(r"[\w./-]+")


def terraform_readers(owner: DeployedSource) -> Iterator[Renderable]:
    """Yield the Terraform that names one of the owner's files, charts or overlays."""
    files, targets = owner.unit.files, _targets(owner)
    for path, text in files.containing("", (*TERRAFORM_SUFFIXES, ".hcl")):
        for found in _QUOTED.finditer(text):
            if "/" in found[1] or ".y" in found[1]:
                named = _named(found[1], folder_of(path), targets)
                if read := frozenset().union(*(read_under(owner, target) for target in named)):
                    yield Opaque(files, Place.at(path, text, found.start()), "Terraform", read)


def inflating_readers(owner: DeployedSource) -> Iterator[Renderable]:
    """Yield the kustomizations whose `helmCharts` take the owner's chart or its value files."""
    files, targets = owner.unit.files, _targets(owner)
    for path, text in files.containing("helmCharts", KUSTOMIZATIONS):
        text = COMMENT.sub("", text)
        named = targets.intersection(
            clean(posixpath.join(folder_of(path), word)) for word in _possible_paths(text)
        )
        if named and path not in owner.reads:
            read = frozenset().union(*(read_under(owner, target) for target in named))
            yield Opaque(files, Place(path), "a kustomization with `helmCharts`", read)


def remote_readers(owner: DeployedSource) -> Iterator[Renderable]:
    """Yield the kustomizations that take a folder of this branch by the repository's URL."""
    files, checkout = owner.unit.files, owner.unit.files.checkout
    url = re.compile(rf"(?i:{re.escape(str(checkout.repository))})(?:\.git)?/+([\w./-]+)(\S*)")
    for path, text in files.containing("", KUSTOMIZATIONS):
        for found in url.finditer(COMMENT.sub("", text)):
            revision = _REVISION.search(found[2])
            if not revision or revision[1] in (checkout.branch, "HEAD"):
                read = Overlay(files, Place(path), clean(found[1])).reads()
                yield Opaque(
                    files, Place.at(path, text, text.find(found[0])), "a remote base", read
                )


def pipeline_readers(owner: DeployedSource, cluster: str | None) -> Iterator[Renderable]:
    """Yield the commands that install the owner's folder, and that name only other environments."""
    files, ours = owner.unit.files, environments_in(cluster or "")
    if not (ours and owner.folder) or owner.is_guess:
        return
    naming = re.compile(rf"(?<![\w-]){re.escape(owner.folder)}(?![\w.-])")
    for path, text in files.containing(owner.folder, _SCRIPTS):
        for command in _COMMAND.finditer(text):
            theirs = environments_in(command[0]) - {"test"}
            if theirs and not theirs & ours and naming.search(command[0]):
                read = owner.reads.intersection(files.under(owner.folder)) - {*owner.value_files}
                yield Opaque(files, Place.at(path, text, command.start()), "a pipeline", read)


def read_under(owner: DeployedSource, target: str) -> frozenset[str]:
    """Return the owner's files that whoever names the target reads too.

    Who installs the owner's chart may give it any of the owner's value files.
    """
    if target == owner.folder and owner.value_files:
        return owner.reads
    return frozenset(path for path in owner.reads if target in (path, *folders_above(path)))


def _targets(owner: DeployedSource) -> set[str]:
    """Return the paths by which another tool could name the owner's files.

    Its deployer's file is left out: what installs that one is no second reader.
    """
    pools = owner.unit.files.declaring("NodePool")
    paths = owner.reads - (
        {definition.place.path for definition in owner.definitions()} - pools.keys()
    )
    entries = (
        path for path in paths if posixpath.basename(path) in ("Chart.yaml", *KUSTOMIZATIONS)
    )
    return {owner.folder, *owner.value_files, *paths, *map(folder_of, entries)} - {""}


def _possible_paths(kustomization: str) -> Iterator[str]:
    """Yield each word that may be a path. A chart's name is one only under `chartHome`."""
    home = next(iter(_CHART_HOME.findall(kustomization)), "charts")
    yield from _WORD.findall(_NAME.sub("", kustomization))
    yield from (posixpath.join(home, word) for word in _WORD.findall(kustomization))


def _named(text: str, folder: str, targets: set[str]) -> list[str]:
    """Return the targets that a string in a folder's Terraform may stand for."""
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
    return [target for target in targets if is_telling and path_matches(pattern, target)]
