"""Who else reads the owner's files. A live cluster cannot tell; only the repository can."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bot.model.gitops import ArgoApplication, FluxKustomization, FluxRelease
from bot.sources.deployers.argocd import named_by_failed
from bot.sources.deployers.deployed import Definition, DeployedSource, Deployer, Opaque
from bot.sources.deployers.flux import live_repository
from bot.sources.deployers.marks import may_be
from bot.sources.documents import dig
from bot.sources.formats.helm import ExternalChart, Release
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.terraform.applied import Applied, AppliedRelease, ChartUser
from bot.sources.formats.terraform.layout import is_code
from bot.sources.formats.units import Renderable
from bot.sources.index.candidates import is_under
from bot.sources.index.installers import installers_of
from bot.sources.index.likeness import is_copy
from bot.sources.index.mentions import links_to, mentions_of
from bot.sources.index.other_tools import (
    inflating_readers,
    pipeline_readers,
    remote_readers,
    terraform_readers,
)
from bot.sources.index.source_index import SourceIndex
from bot.sources.mapping import settings_in
from bot.sources.names import OWN_CLUSTER, environments_in, is_aside, is_named_for, shared_words
from bot.sources.patterns import PLACEHOLDER
from bot.sources.refusals import Place
from bot.sources.subjects import Subject


def other_readers(owner: DeployedSource, subject: Subject, index: SourceIndex) -> list[Renderable]:
    """Return every unit but the owner that reads one of its files, and would deploy a merge."""
    if isinstance(owner.unit, Applied):
        return _beside_terraform(owner, owner.unit, subject, index)
    files, cluster = owner.unit.files, index.report.cluster
    guesses = index.guesses[files]
    known = [*index.around(subject), *_only_live(owner, index)]
    if isinstance(owner.unit, Release) and not any(
        source.is_guess and source.folder == owner.folder for source in known
    ):
        # A chart that only wraps another shows no kind of object, and may have more value files.
        charts = [
            path for path in owner.reads if path == posixpath.join(owner.folder, "Chart.yaml")
        ]
        known += guesses.releases(
            charts, [source for source in known if source.unit.files is files and source.reads]
        )
    entries = (entry for entry in settings_in(files).sources if entry.cluster != cluster)
    known += [guesses.mapped(entry) for entry in entries if not entry.environment]
    here = (
        source
        for source in known
        if source.unit.files is files and not (source.stopped or source.root)
    )
    reached = [as_reader(source, owner.reads) for source in here]
    reached = [source for source in reached if not source.reads.isdisjoint(owner.reads)]
    others = [source for source in reached if _is_other(source, owner, index)]
    units = [source.unit for source in _without_repeats(others, owner, cluster)]
    fanned = [source for source in reached if not _is_only_copy(source, owner, index)]
    units += (unit for source in fanned for unit in _unlisted_clusters(source, cluster))
    units += installers_of(owner, subject.target.kind, index)
    units += (*links_to(owner), *mentions_of(owner, index), *_variants(owner, known, index))
    units += (*terraform_readers(owner), *inflating_readers(owner), *remote_readers(owner))
    return [*units, *pipeline_readers(owner, cluster)]


def _variants(
    owner: DeployedSource, known: Sequence[DeployedSource], index: SourceIndex
) -> Iterator[Renderable]:
    """Yield other environments' value files, which lie on the owner's common ones."""
    unit, (*common, last) = owner.unit, owner.value_files or ("",)
    if common and isinstance(unit, Release) and isinstance(unit.chart, ExternalChart):
        given = {path for source in known for path in source.value_files}
        for path in index.guesses[unit.files].variants_of(last):
            if path not in given:
                yield Opaque(unit.files, Place(path), "another environment", frozenset(common))


def _beside_terraform(
    owner: DeployedSource, unit: Applied, subject: Subject, index: SourceIndex
) -> list[Renderable]:
    """Return the deployers and overlays that take a file which Terraform applies.

    Terraform finds its own readers. A chart or a manifest that is only guessed at is the one that
    Terraform applies.
    """
    paths = frozenset(path for path in owner.reads if not is_code(path))
    units: list[Renderable] = []
    if isinstance(unit, AppliedRelease):
        units += (ChartUser(other) for other in index.terraform[unit.files].neighbours(unit))
    for source in index.around(subject) if paths else ():
        is_overlay = isinstance(source.unit, Overlay) and not is_copy(source, index.report.cluster)
        if is_overlay or not (source.is_guess or source.root):
            units.append(as_reader(source, paths).unit)
    return units


def as_reader(source: DeployedSource, paths: Iterable[str]) -> DeployedSource:
    """Return the source with the paths that it names, even if it cannot be rendered."""
    unit = source.unit
    if isinstance(unit, Opaque) and (read := named_by_failed(source, paths)):
        return replace(source, unit=replace(unit, read=read))
    return source


def _is_other(source: DeployedSource, owner: DeployedSource, index: SourceIndex) -> bool:
    cluster = index.report.cluster
    if source is owner or is_copy(source, cluster):
        return False
    if source.is_guess and owner.is_guess and source.reads <= owner.reads:
        # One manifest of a mapped folder is no second reader. A chart's defaults can be one.
        return source.folder != owner.folder or source.value_files != owner.value_files
    for above in owner.lineage():
        if source is above or _is_same(source.definition, above.definition):
            return False  # what installs the owner changes with its inline values
    if (live := source.definition) and not live.body and is_under(owner, [live.deployer]):
        return False  # the owner's installer, whose own values are not in Git
    return not (_is_beside(source, owner) or _is_leftover(source, owner, index))


def _is_leftover(source: DeployedSource, owner: DeployedSource, index: SourceIndex) -> bool:
    """Tell whether it is an old copy of the owner's deployer, which a live parent has elsewhere.

    Nothing may install it, and its names must suit this cluster no less than the owner's do. Else
    it may be another cluster's, which is applied by hand.
    """
    twin, own, cluster = source.definition, owner.definition, index.report.cluster
    if not (twin and own and own.of and may_be(twin.deployer, own.deployer)):
        return False
    is_installed = is_under(owner, index.live_deployers(own.deployer.marks))
    places = " ".join([twin.place.path, *(above.folder for above in source.installers())])
    is_for_us = shared_words(places, cluster) >= shared_words(own.place.path, cluster)
    return (
        is_installed
        and all(above.is_guess for above in source.installers())
        and not twin.fans_out
        and is_for_us
        and bool(shared_words(places, cluster) or is_aside([twin.place.path]))
        and environments_in(places) <= environments_in(cluster or "")
    )


def _without_repeats(
    others: Sequence[DeployedSource], owner: DeployedSource, cluster: str | None
) -> Sequence[DeployedSource]:
    """Drop each guess that only repeats the owner, being made from its last value file.

    If other value files may lie on top of that one, the guess stands for their clusters, and stays.
    """
    last = owner.value_files[-1:]
    guesses = [source for source in others if source.is_guess and source.folder == owner.folder]
    repeats = [
        source for source in guesses if source.value_files[-1:] == last or not source.value_files
    ]
    if owner.is_guess:
        return others
    if len(repeats) < len(guesses):
        is_ours = any(is_named_for(path, cluster) or _is_our_stage(path, cluster) for path in last)
        repeats = [source for source in repeats if is_ours and source.value_files]
    return [source for source in others if source not in repeats]


def _is_our_stage(path: str, cluster: str | None) -> bool:
    return bool(environments_in(path) & environments_in(cluster or ""))


def _is_same(one: Definition | None, other: Definition | None) -> bool:
    if not one or not other:
        return False
    is_same_cluster = bool(one.cluster) and (one.place, one.cluster) == (other.place, other.cluster)
    return one is (other.of or other) or is_same_cluster


def _is_beside(source: DeployedSource, owner: DeployedSource) -> bool:
    """Tell whether a guess reads just what the owner or an installer does, and so is that one."""
    return source.is_guess and any(
        source.reads == above.reads & above.unit.files.paths
        for above in owner.lineage()
        if above is not owner or not above.is_guess
    )


def _only_live(owner: DeployedSource, index: SourceIndex) -> Iterator[DeployedSource]:
    own = [definition.deployer for definition in owner.definitions()]
    report = index.report
    # Of any other source, nothing shows that it is this repository.
    ours = [getattr(definition.deployer, "source", None) for definition in owner.definitions()]
    flux: list[FluxKustomization | FluxRelease] = [
        *report.flux_kustomizations,
        *report.flux_releases,
    ]
    flux = [live for live in flux if live.source in ours or live_repository(report, live.source)]
    deployers: list[Deployer] = [*report.applications, *flux]
    for deployer in deployers:
        if any(may_be(known, deployer) for known in own):
            continue
        if not (written := index.written_as(deployer)):
            yield from index.unseen(deployer)
        elif all(_is_applied_twice(source, owner) for source in written):
            twin = index.only_live(deployer)
            unit = Opaque(owner.unit.files, twin.place, twin.description, owner.reads)
            yield DeployedSource(unit, definition=twin)


def _is_applied_twice(source: DeployedSource, owner: DeployedSource) -> bool:
    """Tell whether it is the owner's own definition, and could be applied in any namespace."""
    written, own = source.definition, owner.definition
    if not (written and own and written is own.of):
        return False
    return not written.deployer.namespace and written.deployer.name == own.deployer.name


def _is_only_copy(source: DeployedSource, owner: DeployedSource, index: SourceIndex) -> bool:
    """Tell whether it is the owner's ApplicationSet, which runs here and has made no other copy.

    A report has every Application for another cluster. But a set that fills in its sources for
    each cluster, or that is a copy itself, may also run in those clusters' own Argo CD.
    """
    own, written = owner.definition, source.definition
    if not (own and written and own.of is written and isinstance(own.deployer, ArgoApplication)):
        return False
    live, spec = own.deployer, written.body.get("spec")
    return (
        bool(live.application_set)
        and not any(definition.fans_out for definition in source.definitions()[1:])
        and not PLACEHOLDER.search(str(dig(spec, "sources") or dig(spec, "source")))
        and all(
            application.destination_cluster in OWN_CLUSTER
            for application in index.report.applications
            if application.application_set == live.application_set
        )
    )


def _unlisted_clusters(deployed: DeployedSource, cluster: str | None) -> Iterator[Renderable]:
    """Yield a reader for an ApplicationSet's clusters that Git does not list.

    They share every file that is not named for one cluster.
    """
    definitions = deployed.definitions()
    if source := next((definition for definition in definitions if definition.fans_out), None):
        own = (cluster, *(definition.cluster for definition in definitions))
        read = frozenset(
            path for path in deployed.reads if not any(is_named_for(path, name) for name in own)
        )
        description = f"every cluster's copy of {source.description}"
        yield Opaque(deployed.unit.files, source.place, description, read)
