"""What one cluster's proposal does to another's objects, by that cluster's own report."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from bot.model.changes import Change
from bot.model.difference import Difference
from bot.model.edits import Checkout, Edit, FileChange
from bot.model.encoding import decode_leniently
from bot.model.karpenter import NodePool
from bot.model.patches import Target
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.review import PoolKind
from bot.sources.deployers.marks import deployers_of
from bot.sources.deployers.revisions import deployed_revisions
from bot.sources.diff.objects import is_same
from bot.sources.diff.sides import SideFolders
from bot.sources.documents import dig, is_kind, objects_in
from bot.sources.files import MANIFEST_SUFFIXES
from bot.sources.subjects.node_pools import LivePool
from renderers.yaml_splice import YamlError

_PLAIN_NAME = re.compile(r"[a-z0-9.-]+")


class EditScope(Record):
    """The objects that an edit could change, in any cluster."""

    kind: PoolKind
    names: frozenset[str] | None = None  # None where a template or a patch may give any name
    workload_kinds: frozenset[str] = frozenset()  # that it edits, budgets and HPAs included

    def covers(self, name: str) -> bool:
        # A deployer can add a prefix or a suffix.
        return self.names is None or any(own in name for own in self.names)

    def meets(self, report: ClusterReport) -> bool:
        if self.workload_kinds:
            return True  # a release gives one template's objects other names in each cluster
        if self.kind == "nodegroup":
            return any(node.node_group for node in report.nodes)
        # Nodes name their pools even in a report that lacks NodePools.
        of_nodes = {node.node_pool for node in report.nodes if node.node_pool}
        return any(map(self.covers, of_nodes.union(pool.name for pool in report.node_pools)))


class Reach(Record):
    pools: tuple[str, ...] = ()  # that the edit changes
    unknown: tuple[str, ...] = ()  # Markdown: why it may change others
    workloads: tuple[str, ...] = ()  # and the budgets and HPAs, as KIND/NAMESPACE/NAME


def scope_of(edit: Edit, kind: PoolKind, changes: Sequence[Change] = ()) -> EditScope:
    targets = (Target.parse(change.target) for change in changes if change.target)
    if workload_kinds := frozenset(target.kind for target in targets if target.namespace):
        return EditScope(kind, None, workload_kinds)
    names: set[str] = set()
    for change in edit.files:
        if not (defined := _pools_edited_in(change)):
            return EditScope(kind)
        names |= defined
    return EditScope(kind, frozenset(names))


def _pools_edited_in(change: FileChange) -> set[str] | None:
    """Name the NodePools that change or go. Return None if any cluster's pools may change.

    That is so unless each is written out whole, and when one is new: no cluster has its name yet.
    """
    if not change.path.endswith(MANIFEST_SUFFIXES):
        return None
    try:
        before, after = (
            list(objects_in(decode_leniently(side or b"")).values())
            for side in (change.before, change.after)
        )
    except YamlError:
        return None
    old = _pool_names(found for found in before if found not in after)
    new = _pool_names(found for found in after if found not in before)
    return old if old and new is not None and new <= old else None


def _pool_names(objects: Iterable[Any]) -> set[str] | None:
    names = set()
    for edited in objects:
        name = str(dig(edited, "metadata", "name") or "")
        is_whole = dig(edited, "spec", "template", "spec", "nodeClassRef")
        if not (is_kind(edited, "karpenter.sh", "NodePool") and is_whole):
            return None
        if not _PLAIN_NAME.fullmatch(name):
            return None
        names.add(name)
    return names


def reach_of(
    sides: SideFolders,
    scope: EditScope,
    base: Checkout,
    checkouts: Sequence[Checkout],
    report: ClusterReport,
) -> Reach:
    """Find the cluster's objects that an edit changes or adds. `base` is its branch's checkout."""
    reach = _pools_reached(sides, scope, base, checkouts, report)
    if not scope.workload_kinds:
        return reach
    difference = sides.difference(base, checkouts, report, only="workloads")
    workloads = tuple(str(change.target) for change in difference.workloads)
    return Reach(reach.pools, (*reach.unknown, *difference.unread), workloads)


def _pools_reached(
    sides: SideFolders,
    scope: EditScope,
    base: Checkout,
    checkouts: Sequence[Checkout],
    report: ClusterReport,
) -> Reach:
    def difference_to(pools: Sequence[NodePool]) -> Difference:
        # Only these: a guess at the source of another object would claim all that source's pools.
        nodes = report.nodes if scope.kind == "nodegroup" else ()
        narrowed = replace(report, node_pools=tuple(pools), node_classes=(), nodes=nodes)
        return sides.difference(base, checkouts, narrowed, only="pools")

    if scope.kind == "nodegroup":
        running = {node.node_group for node in report.nodes}
        return Reach(
            tuple(group.name for group in difference_to(()).groups if group.name in running)
        )

    pools = [pool for pool in report.node_pools if scope.covers(pool.name)]
    traced = {
        pool.name: pool for pool in pools if deployers_of(LivePool(report, pool).marks, report)
    }
    guessed = {pool.name: pool for pool in pools if pool.name not in traced}
    changed: list[str] = []
    unknown: tuple[str, ...] = ()
    if traced and base.repository in deployed_revisions(report):
        difference = difference_to([*traced.values()])
        changed += (
            change.name for change in difference.pools if change.name in traced or not change.before
        )
        unknown = difference.unknown
    if guessed:
        # With no deployer to follow, only equal values show that a pool comes from the file.
        changes = difference_to([*guessed.values()]).pools
        changed += (
            change.name for change in changes if is_same(change.before, guessed.get(change.name))
        )
    return Reach(tuple(changed), unknown)
