"""The sources that may own a live object, by the best evidence that there is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bot.model.gitops import ArgoApplication
from bot.model.patches import NODE_CLASS, NODE_GROUP, NODE_POOL
from bot.model.settings import SourceMapping
from bot.model.text import code
from bot.sources.deployers.argocd.applications import value_file_path
from bot.sources.deployers.deployed import Definition, DeployedSource, Deployer, Opaque, has_inline
from bot.sources.deployers.marks import (
    deployer_name,
    installed_release,
    is_from_helm,
    is_managed_by,
    may_be,
    points_to,
)
from bot.sources.files import MANIFEST_SUFFIXES, TERRAFORM_SUFFIXES, Files, clean, folder_of
from bot.sources.formats.helm import Chart, Release
from bot.sources.formats.manifests import Directory
from bot.sources.formats.terraform.roots import is_mapped
from bot.sources.index.likeness import is_elsewhere, likeness
from bot.sources.index.other_tools import terraform_readers
from bot.sources.index.source_index import SourceIndex
from bot.sources.mapping import SETTINGS_FILE, mapping_for
from bot.sources.names import OWN_CLUSTER
from bot.sources.patterns import PLACEHOLDER
from bot.sources.refusals import Code, Place, Refused
from bot.sources.subjects import Subject

_POOL_SETTING = re.compile(r"karpenter\.sh/capacity-type|\.aws/instance-|consolidat|(?i:nodepool)")
_CONTROLLERS = ("argocd", "kustomize-controller", "helm-controller")
_OPEN_NAME = re.compile(r"NodePool(?:.*\n){1,4}?.*name.*[${]")


@dataclass(frozen=True)
class Candidates:
    sources: Sequence[DeployedSource]
    evidence: str  # a sentence
    is_named: bool = True  # by the object's marks or the repository's mapping
    is_ours: bool = False  # surely this cluster's, whatever their names suggest
    is_mapped: bool = False


def candidates_for(subject: Subject, index: SourceIndex, with_terraform: bool = True) -> Candidates:
    entries = (
        (files, mapping_for(files, index.report.cluster, subject.target)) for files in index.homes
    )
    mapped = next(((files, entry) for files, entry in entries if entry), None)
    if live := index.live_deployers(subject.marks):
        found = [source for deployer in live for source in of_live(deployer, index)]
        fitting = [source for source in found if mapped and fits(source, mapped[1])]
        return Candidates(fitting or found, "", is_ours=True, is_mapped=bool(fitting))
    candidates = _in_git(subject, index) or _by_values(subject, index, with_terraform)
    return _as_mapped(candidates, subject, index, *mapped) if mapped else candidates


def of_live(deployer: Deployer, index: SourceIndex) -> list[DeployedSource]:
    """Return what a live deployer deploys.

    The live object says what is deployed, and Git adds the values that are inside it.
    """
    if deployer in index.as_live:
        return index.as_live[deployer]
    written = [source for source in index.written_as(deployer) if source.definitions()[0].body]
    if parents := index.live_deployers(deployer.marks):
        written = [source for source in written if is_under(source, parents)] or written
    cluster = index.report.cluster
    written.sort(key=lambda one: (is_elsewhere(one, cluster), -len(likeness(one, cluster))))
    definitions = list(dict.fromkeys(source.definitions()[0] for source in written))
    if not has_inline(deployer):
        definitions = definitions[:1]  # they all give the same unit, and the rest share it
    index.as_live[deployer] = [
        source
        for definition in definitions or [index.only_live(deployer)]
        for source in index.sources_of(replace(definition, deployer=deployer, of=definition))
    ]
    return index.as_live[deployer]


def is_under(deployed: DeployedSource, parents: Sequence[Deployer]) -> bool:
    """Tell whether one of the live `parents` installs the source's deployer.

    A parent whose own values are not in Git is known by its chart and its last value file.
    """
    above = deployed.installers()[:1]
    if above and above[0].is_guess and above[0].value_files:
        sources = (
            source
            for parent in parents
            if isinstance(parent, ArgoApplication)
            for source in parent.sources
        )
        given = [
            (clean(source.path), value_file_path(source.helm.value_files[-1], source.path))
            for source in sources
            if source.helm and source.helm.value_files
        ]
        return (above[0].folder, above[0].value_files[-1]) in given
    written = deployed.definitions()[1:2]
    return any(may_be(definition.deployer, parent) for definition in written for parent in parents)


def _in_git(subject: Subject, index: SourceIndex) -> Candidates | None:
    """Return what the marked deployer deploys, if only Git has it, as when it runs in a hub."""
    if subject.target.kind == NODE_GROUP:
        return None
    found = [
        source
        for source in index.declared
        if source.definition
        and points_to(subject.marks, source.definition.deployer)
        and not would_be_live(source.definition, index.report.kinds)
    ]
    # A name that is all placeholders answers to anything, so it must also hold such an object.
    open_names = [source for source in found if not _has_telling_name(source)]
    unlikely = set(open_names).difference(_may_hold(subject, open_names))
    if not (found := [source for source in found if source not in unlikely]):
        return None
    return Candidates(found, "That is not in the cluster's report, so it was read from Git.")


def _has_telling_name(source: DeployedSource) -> bool:
    return not PLACEHOLDER.search(source.definitions()[0].deployer.name)


def would_be_live(definition: Definition, kinds: Sequence[str]) -> bool:
    deployer = definition.deployer
    is_local = isinstance(deployer, ArgoApplication) and deployer.destination_cluster in OWN_CLUSTER
    return is_local and "Application" in kinds


def _by_values(subject: Subject, index: SourceIndex, with_terraform: bool) -> Candidates:
    marks, applied = subject.marks, list[DeployedSource]()
    if with_terraform and not deployer_name(marks):
        applied = [
            source for files in index.homes for source in index.terraform[files].sources_of(subject)
        ]
    if subject.target.kind == NODE_GROUP or (with_terraform and is_managed_by(marks, "terraform")):
        return Candidates(applied, "", is_named=False)
    around = [source for source in index.around(subject) if not source.root]
    found = _may_hold(subject, around)
    evidence = "The live object names no source, so its values and the cluster's name chose."
    if name := deployer_name(marks):
        found = [source for source in found if source.is_guess]
        evidence = (
            f"Its deployer, {code(name)}, is in neither the report nor Git, so its values and the "
            "cluster's name chose, on the default branch."
        )
    elif release := installed_release(marks):
        found = [
            source
            for source in around
            if _is_release(source, release) and (source in found or not source.is_guess)
        ]
        evidence = f"The live object names only its Helm release, {code(release)}."
    elif is_managed_by(marks, "kubectl") and not is_managed_by(marks, *_CONTROLLERS):
        found = [source for source in found if not source.definition]
    if is_from_helm(marks):
        found = [source for source in found if _may_label_as_helm(source)]
    elif not deployer_name(marks) and subject.target.kind == NODE_POOL:
        found += _programs(subject, index)
    if applied:
        read = {path for source in applied for path in source.reads}
        found = [source for source in found if not _is_terraforms(source, read)]
    return Candidates([*applied, *found], evidence, is_named=False)


def _is_terraforms(source: DeployedSource, read: set[str]) -> bool:
    """Tell whether it is only a guess at files that Terraform applies with values of its own."""
    is_read = not read.isdisjoint((*source.reads, source.unit.place.path))
    return source.is_guess and (is_read or any(terraform_readers(source)))


def _may_label_as_helm(source: DeployedSource) -> bool:
    texts = map(source.unit.files.read, source.reads)
    return not isinstance(source.unit, Directory) or any("managed-by" in text for text in texts)


def _is_release(source: DeployedSource, name: str) -> bool:
    unit = source.unit
    is_argo = any(
        isinstance(definition.deployer, ArgoApplication) for definition in source.definitions()[:1]
    )
    return isinstance(unit, Release) and unit.name == name and not is_argo


def _may_hold(subject: Subject, sources: Sequence[DeployedSource]) -> list[DeployedSource]:
    """Keep those whose text could give this object."""
    target, repositories = subject.target, {source.unit.files for source in sources}
    kinds = () if target.namespace else (NODE_POOL, NODE_CLASS)
    about = {
        files: {*files.about(target), *(path for kind in kinds for path in files.declaring(kind))}
        for files in repositories
    }

    def may_hold(deployed: DeployedSource) -> bool:
        unit, is_about = (
            deployed.unit,
            not deployed.reads.isdisjoint(about[deployed.unit.files]),
        )
        if not isinstance(unit, Release):
            return is_about
        if not target.namespace:
            return is_about or any(
                _POOL_SETTING.search(unit.files.read(path)) for path in deployed.reads
            )
        return (is_about or not deployed.is_guess) and _may_be_its_chart(unit, subject)

    return list(filter(may_hold, sources))


def _may_be_its_chart(release: Release, subject: Subject) -> bool:
    """Tell whether the release's chart may have made the object, by the chart's own label."""
    label = subject.marks.labels.get("helm.sh/chart")
    if not label or not isinstance(chart := release.chart, Chart):
        return True
    listings = (
        path for path in chart.paths() if path.endswith(("Chart.yaml", "requirements.yaml"))
    )
    name = re.sub(r"-v?\d+\.\d.*", "", label)
    return any(name in chart.files.read(path) for path in listings)


def _programs(pool: Subject, index: SourceIndex) -> Iterator[DeployedSource]:
    """Yield scripts and templates that may make this pool."""
    for files in index.homes:
        for path, text in files.declaring("NodePool").items():
            is_yaml = path.endswith(MANIFEST_SUFFIXES)
            is_open = _OPEN_NAME.search(text)
            if files.chart_of(path) or path.endswith(TERRAFORM_SUFFIXES):
                continue
            if is_yaml and any(
                path in source.reads and not source.is_guess for source in index.declared
            ):
                continue
            if is_open or (pool.name in text and not is_yaml):
                place = Place.at(path, text, text.find("NodePool"))
                cause = f"The pool may come from a script or a template: {place} makes NodePools."
                why = Refused(Code.UNSUPPORTED, cause, place)
                yield DeployedSource(Opaque(files, place, code(path), why=why), path)


def _as_mapped(
    candidates: Candidates, subject: Subject, index: SourceIndex, files: Files, entry: SourceMapping
) -> Candidates:
    found = [
        source
        for source in candidates.sources
        if source.unit.files is files and fits(source, entry)
    ]
    is_terraform = any(path.endswith((".tf", ".hcl")) for path in files.under(clean(entry.path)))
    if not (found or is_terraform or subject.target.kind == NODE_GROUP):
        found = [
            source
            for source in index.around(subject)
            if source.unit.files is files and fits(source, entry)
        ]
        found = found or [index.guesses[files].mapped(entry, index.release_of(subject))]
    evidence = f"{code(SETTINGS_FILE)} maps the cluster to it."
    return Candidates(found, evidence, is_ours=True, is_mapped=True)


def fits(deployed: DeployedSource, entry: SourceMapping) -> bool:
    """Tell whether a `sources:` entry names this source.

    The path may also be that of whatever installs the unit's deployer.
    """
    if any(source.root and is_mapped(source.root, entry) for source in deployed.lineage()):
        return True
    if deployed.root:
        return False
    path, unit = clean(entry.path), deployed.unit
    if entry.environment:
        is_there = path in (deployed.folder, unit.place.path, folder_of(unit.place.path))
        return is_there and deployed.environment == entry.environment
    value_files = tuple(map(clean, entry.value_files))
    if isinstance(unit, Directory) and deployed.is_guess:
        return path in (unit.name, deployed.folder)
    return any(
        (source.folder, source.value_files) == (path, value_files) for source in deployed.lineage()
    )
