"""The deployments that may own a live pool, by the best evidence that there is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bot.model.gitops import ArgoApplication
from bot.model.karpenter import NodeClass, NodePool
from bot.model.settings import SourceMapping
from bot.model.text import code
from bot.sources.deployers.deployed import Definition, DeployedSource, Deployer, Opaque, has_inline
from bot.sources.deployers.marks import (
    claimant,
    deployers_of,
    installed_release,
    is_from_helm,
    is_managed_by,
    may_be,
    points_to,
)
from bot.sources.deployers.remotes import default_branches
from bot.sources.directories import Directory
from bot.sources.files import MANIFEST_SUFFIXES, TERRAFORM_SUFFIXES, clean, folder_of
from bot.sources.formats.helm import Release
from bot.sources.index.source_index import SourceIndex
from bot.sources.mapping import SETTINGS_FILE, mapping_for
from bot.sources.names import OWN_CLUSTER, is_elsewhere, likeness
from bot.sources.refusals import Code, Place, Refused

_POOL_SETTING = re.compile(r"karpenter\.sh/capacity-type|\.aws/instance-|consolidat|(?i:nodepool)")
_KINDS = ("NodePool", "EC2NodeClass")
_CONTROLLERS = ("argocd", "kustomize-controller", "helm-controller")
_OPEN_NAME = re.compile(r"NodePool(?:.*\n){1,4}?.*name.*[${]")


@dataclass(frozen=True)
class Candidates:
    deployments: Sequence[DeployedSource]
    evidence: str  # a sentence
    is_named: bool = True  # by the pool's marks or the repository's mapping
    is_ours: bool = False  # surely this cluster's, whatever their names suggest


def candidates_for(pool: NodePool | NodeClass, index: SourceIndex) -> Candidates:
    if live := deployers_of(pool.marks, index.report):
        found = [each for deployer in live for each in of_live(deployer, index)]
        return Candidates(_as_mapped(found, pool, index) or found, "", is_ours=True)
    candidates = _in_git(pool, index) or _by_values(pool, index)
    for files in default_branches(index.repositories):
        if entry := mapping_for(files, index.report.cluster, pool.name):
            known = [each for each in index.deployments if each.unit.files is files]
            found = (
                [each for each in candidates.deployments if each in known and _fits(each, entry)]
                or [each for each in known if _fits(each, entry)]
                or [index.guesses[files].mapped(entry)]
            )
            return Candidates(found, f"{code(SETTINGS_FILE)} maps the cluster to it.", is_ours=True)
    return candidates


def of_live(deployer: Deployer, index: SourceIndex) -> Iterator[DeployedSource]:
    """The live object says what is deployed, and Git adds the values that are inside it."""
    written = [
        each
        for each in index.deployments
        if each.definition and each.definition.body and may_be(each.definition.deployer, deployer)
    ]
    if parents := deployers_of(deployer.marks, index.report):
        written = [each for each in written if _is_under(each, parents)] or written
    cluster = index.report.cluster
    written.sort(key=lambda each: (is_elsewhere(each, cluster), -len(likeness(each, cluster))))
    definitions = list(dict.fromkeys(each.definitions()[0] for each in written))
    if not has_inline(deployer):
        definitions = definitions[:1]  # they all give the same unit, and the rest share it
    for definition in definitions or [index.only_live(deployer)]:
        yield from index.deployments_of(replace(definition, deployer=deployer, of=definition))


def _is_under(deployment: DeployedSource, parents: Sequence[Deployer]) -> bool:
    above = deployment.definitions()[1:2]
    return any(may_be(each.deployer, parent) for each in above for parent in parents)


def _in_git(pool: NodePool | NodeClass, index: SourceIndex) -> Candidates | None:
    """As when the Application lives in a hub cluster."""
    report = index.report
    found = [
        each
        for each in index.deployments
        if each.definition
        and points_to(pool.marks, each.definition.deployer)
        and not would_be_live(each.definition, report.kinds)
    ]
    # A name that is all placeholders answers to anything, so it must also hold a pool.
    found = [e for e in found if "{{" not in e.definitions()[0].deployer.name or _may_hold_pools(e)]
    if not found:
        return None
    return Candidates(found, "That is not in the cluster's report, so it was read from Git.")


def would_be_live(definition: Definition, kinds: Sequence[str]) -> bool:
    deployer = definition.deployer
    is_local = isinstance(deployer, ArgoApplication) and deployer.destination_cluster in OWN_CLUSTER
    return is_local and "Application" in kinds


def _by_values(pool: NodePool | NodeClass, index: SourceIndex) -> Candidates:
    marks = pool.marks
    found = list(filter(_may_hold_pools, index.deployments))
    evidence = "The live pool names no source, so its values and the cluster's name chose."
    if name := claimant(marks):
        found = [each for each in found if each.is_guess]
        evidence = (
            f"The pool's deployer, {code(name)}, is in neither the report nor Git, so the pool's "
            "values and the cluster's name chose, on the default branch."
        )
    elif release := installed_release(marks):
        found = [each for each in found if _is_release(each, release)]
        evidence = f"The live pool names only its Helm release, {code(release)}."
    elif is_managed_by(marks, "kubectl") and not is_managed_by(marks, *_CONTROLLERS):
        found = [each for each in found if not each.definition]
    if is_from_helm(marks):
        found = [each for each in found if _may_label_as_helm(each)]
    elif not claimant(marks):
        found += _programs(pool, index)
    return Candidates(found, evidence, is_named=False)


def _may_label_as_helm(deployment: DeployedSource) -> bool:
    texts = map(deployment.unit.files.read, deployment.reads)
    return not isinstance(deployment.unit, Directory) or any("managed-by" in t for t in texts)


def _is_release(deployment: DeployedSource, name: str) -> bool:
    unit = deployment.unit
    is_argo = any(isinstance(d.deployer, ArgoApplication) for d in deployment.definitions()[:1])
    return isinstance(unit, Release) and unit.name == name and not is_argo


def _may_hold_pools(deployment: DeployedSource) -> bool:
    unit, files = deployment.unit, deployment.unit.files
    if any(not deployment.reads.isdisjoint(files.declaring(kind)) for kind in _KINDS):
        return True
    texts = map(files.read, deployment.reads) if isinstance(unit, Release) else ()
    return any(map(_POOL_SETTING.search, texts))


def _programs(pool: NodePool | NodeClass, index: SourceIndex) -> Iterator[DeployedSource]:
    """Scripts and templates that may make this pool. Terraform has been asked already."""
    for files in default_branches(index.repositories):
        for path, text in files.declaring("NodePool").items():
            is_yaml = path.endswith(MANIFEST_SUFFIXES)
            is_open = _OPEN_NAME.search(text)
            if files.chart_of(path) or path.endswith(TERRAFORM_SUFFIXES):
                continue
            if is_yaml and any(path in e.reads and not e.is_guess for e in index.deployments):
                continue
            if is_open or (pool.name in text and not is_yaml):
                place = Place.at(path, text, text.find("NodePool"))
                cause = f"The pool may come from a script or a template: {place} makes NodePools."
                why = Refused(Code.UNSUPPORTED, cause, place)
                yield DeployedSource(Opaque(files, place, code(path), why=why), path)


def _as_mapped(
    found: Sequence[DeployedSource], pool: NodePool | NodeClass, index: SourceIndex
) -> list[DeployedSource]:
    cluster = index.report.cluster
    entries = (mapping_for(f, cluster, pool.name) for f in default_branches(index.repositories))
    entry = next(filter(None, entries), None)
    return [each for each in found if entry and _fits(each, entry)]


def _fits(deployment: DeployedSource, entry: SourceMapping) -> bool:
    """The path may also be that of whatever installs the unit's deployer."""
    path, unit = clean(entry.path), deployment.unit
    if entry.environment:
        is_there = path in (deployment.folder, unit.place.path, folder_of(unit.place.path))
        return is_there and deployment.environment == entry.environment
    value_files = tuple(map(clean, entry.value_files))
    if isinstance(unit, Directory) and deployment.is_guess:
        return path in (unit.name, deployment.folder)
    return any(
        (each.folder, each.value_files) == (path, value_files) for each in deployment.lineage()
    )
