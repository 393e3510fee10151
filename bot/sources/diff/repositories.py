"""The difference that a change to one of a cluster's repositories makes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from bot.model.difference import Difference
from bot.model.edits import Checkout
from bot.model.report import ClusterReport
from bot.model.text import code
from bot.sources.deployers.remotes import default_branches
from bot.sources.diff import terraform
from bot.sources.diff.cluster_sources import ClusterSources, SourceFinder
from bot.sources.diff.comparison import Comparison
from bot.sources.diff.matching import Side, Sides
from bot.sources.diff.objects import CLASS, KINDS, POOL, Name
from bot.sources.diff.outputs import Outputs
from bot.sources.diff.relevance import may_matter, with_link_targets
from bot.sources.diff.workloads import workloads_changed
from bot.sources.files import PROSE_SUFFIXES, TERRAFORM_SUFFIXES, Files, too_large
from bot.sources.formats.terraform.layout import is_code
from bot.sources.index.source_index import SourceIndex
from bot.sources.names import is_aside
from bot.sources.refusals import Refused
from bot.sources.subjects import Subject
from bot.sources.subjects.node_classes import LiveClass
from bot.sources.subjects.node_pools import LivePool
from bot.sources.unreadable import oversized_sources, reading_fault, unread_definitions

Only = Literal["pools", "workloads"] | None

_SUBMODULE = re.compile(r"^\s*path\s*=\s*(\S+)", re.MULTILINE)


def difference_of(
    report: ClusterReport,
    base: Sequence[Checkout],
    head: Sequence[Checkout],
    paths: Iterable[str],
    only: Only = None,
) -> Difference:
    """Return what a change does to the cluster's objects.

    Both hold all of the cluster's repositories. One differs, in the files of `paths`.
    """
    changed = frozenset(path for path in paths if not path.endswith(PROSE_SUFFIXES))
    if not changed:
        return Difference()
    opened = {checkout: Files(checkout) for checkout in {*base, *head}}
    before, after = ([opened[checkout] for checkout in side] for side in (base, head))
    total = Difference()
    if only != "workloads":
        total += _pools_changed(report, before, after, changed)
    if only != "pools":
        total += workloads_changed(report, before, after, changed)
    return total


def _pools_changed(
    report: ClusterReport, before: Sequence[Files], after: Sequence[Files], changed: frozenset[str]
) -> Difference:
    oversized = sorted({path for files in {*before, *after} for path in oversized_sources(files)})
    if unread := changed.intersection(oversized):
        return Difference(unknown=(str(too_large(min(unread))),))
    theirs = terraform.difference_of(report, before, after, sorted(changed))
    try:
        ours = _rendered(report, before, after, changed)
    except Refused as refused:
        ours = Difference(unknown=(f"The repositories cannot be read. {refused}",))
    (old,), (new,) = {*before} - {*after}, {*after} - {*before}
    if oversized and any(is_code(path) or may_matter(path, old, new, report) for path in changed):
        ours += Difference(unknown=(str(too_large(oversized[0])),))
    ours += Difference(unknown=_unread(new, changed, (*theirs.unknown, *ours.unknown)))
    pools, classes = ({change.name for change in some} for some in (theirs.pools, theirs.classes))
    return theirs + replace(
        ours,
        pools=tuple(pool for pool in ours.pools if pool.name not in pools),
        classes=tuple(node_class for node_class in ours.classes if node_class.name not in classes),
    )


def _unread(head: Files, changed: frozenset[str], unknown: Sequence[str]) -> tuple[str, ...]:
    """Name the changed definitions that cannot be read, and any that may be behind an unknown."""
    if not unknown and not any(reading_fault(head, path) for path in changed):
        return ()
    said = " ".join(unknown)
    return tuple(
        str(fault)
        for path, fault in unread_definitions(head).items()
        if (unknown or path in changed) and code(path) not in said
    )


def _rendered(
    report: ClusterReport, before: Sequence[Files], after: Sequence[Files], paths: frozenset[str]
) -> Difference:
    (old,), (new,) = {*before} - {*after}, {*after} - {*before}
    unread = {path for side in (old, new) for path in _unlisted(paths, side)}
    if not unread and not any(may_matter(path, old, new, report) for path in paths):
        return Difference()
    live = _deployed(report)
    paths = with_link_targets(paths, old, new)
    base = Side(SourceIndex(report, before, [*live.values()]), old)
    head = Side(SourceIndex(report, after, [*live.values()]), new)
    sides, outputs = Sides(base, head, paths), Outputs()
    declaring = {path for side in (old, new) for kind in KINDS for path in side.declaring(kind)}
    declaring |= unread
    sources = SourceFinder(sides, outputs, live).find(changes_pool_text=bool(paths & declaring))
    unread_files = _unread_files(sides, sources, paths & declaring) if sources.sourceless else ()
    unknown = tuple(
        f"{code(path)} may make {sources.sourceless[0]}, and nodeopt cannot render it."
        for path in unread_files
    )
    return Comparison(sides, outputs).of(sources) + Difference(unknown=unknown)


def _unlisted(paths: frozenset[str], files: Files) -> set[str]:
    """Return the changed submodules and Jsonnet libraries, which no source lists."""
    found = {*_SUBMODULE.findall(files.read(".gitmodules"))} & paths
    if jsonnet := {path for path in paths if path.endswith("sonnet")}:
        makers = (path for kind in KINDS for path in files.declaring(kind))
        found |= jsonnet if any(path.endswith("sonnet") for path in makers) else set()
    return found


def _deployed(report: ClusterReport) -> dict[Name, Subject]:
    """Return the live pools, then the classes, which are often known only by those pools."""
    pools = (pool for pool in report.node_pools if not pool.built_in)
    live: dict[Name, Subject] = {Name(POOL, pool.name): LivePool(report, pool) for pool in pools}
    return live | {
        Name(CLASS, live_class.name): LiveClass(report, live_class)
        for live_class in report.node_classes
    }


def _unread_files(sides: Sides, sources: ClusterSources, paths: frozenset[str]) -> Iterator[str]:
    """Yield the scripts and templates that define pools, and that nothing known reads."""
    if sides.base.files not in default_branches(sides.base.index.repositories):
        return
    read = {
        path
        for side in (sides.base, sides.head)
        for source in side.index.of_pools
        for path in source.reads
    }
    for path in sorted(paths.difference(read, *map(sides.reach, sources.ours))):
        if not path.endswith((*TERRAFORM_SUFFIXES, ".hcl")) and not is_aside([path]):
            yield path
