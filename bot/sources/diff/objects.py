"""The NodePools and EC2NodeClasses that differ between two sets of objects."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bot.cluster.dump import report_of
from bot.cluster.schema import without_nulls
from bot.cluster.validity import doubts_of, faults_of
from bot.kinds.node_pool import differing
from bot.model.changes import comparable
from bot.model.difference import ClassChange, Difference, Fault, Lines, PoolChange
from bot.model.errors import InputError
from bot.model.karpenter import NodeClass, NodePool
from bot.model.patches import BUDGET, SCALER
from bot.model.report import ClusterReport
from bot.model.text import code
from bot.sources.documents import Object, dig, is_kind
from bot.sources.subjects.budgets import LiveBudget, LiveScaler
from bot.sources.subjects.workloads import GROUPS

POOL, CLASS = "NodePool", "EC2NodeClass"
KINDS = (POOL, CLASS)
_GROUPS = GROUPS | {BUDGET: LiveBudget.group, SCALER: LiveScaler.group}

Subject = NodePool | NodeClass


class Name(NamedTuple):
    kind: str
    name: str

    def __str__(self) -> str:
        return f"the {self.kind} {code(self.name)}"


def name_of(found: Object) -> Name | None:
    """Name a pool or a class, or return None. A misspelt one counts, or it would seem removed."""
    kind = next((known for known in KINDS if known.lower() == str(found.get("kind")).lower()), None)
    if not kind or "karpenter" not in str(found.get("apiVersion") or "karpenter").lower():
        return None
    return Name(kind, str(dig(found, "metadata", "name") or ""))


def workload_name_of(found: Object) -> Name | None:
    """Name a workload, a budget or an HPA, but not an operator's kind of the same name."""
    kind, name = str(found.get("kind")), dig(found, "metadata", "name")
    is_known = kind in _GROUPS and is_kind(found, _GROUPS[kind], kind)
    return Name(kind, name) if is_known and isinstance(name, str) else None


def by_name(objects: Iterable[Object]) -> dict[Name, Object]:
    named = ((name_of(found), found) for found in objects)
    return {name: found for name, found in named if name}


def live_objects(report: ClusterReport) -> dict[Name, Subject]:
    found: dict[Name, Subject] = {Name(POOL, pool.name): pool for pool in report.node_pools}
    return found | {Name(CLASS, node_class.name): node_class for node_class in report.node_classes}


def changes_between(
    before: Sequence[Object], after: Sequence[Object], report: ClusterReport, lines: Sequence[Lines]
) -> Difference:
    """Return the changes to pools and classes. Every change gets all of `lines`."""
    old, new = by_name(before), by_name(after)
    total = Difference()
    for name in sorted(old.keys() | new.keys()):
        total += _change(name, old.get(name), new.get(name), report, tuple(lines))
    for name in new:
        earlier, later = (_specs(name, objects) for objects in (before, after))
        if later != earlier and any(spec != later[0] for spec in later):
            cause = f"The change leaves {name} with two definitions. Either may be deployed."
            total += Difference(unknown=(cause,))
    return total


def change_of(
    name: Name,
    before: Subject | None,
    after: Subject | None,
    faults: Sequence[Fault] = (),
    lines: Sequence[Lines] = (),
) -> Difference:
    rest = tuple(faults), tuple(lines)
    if name.kind == POOL:
        old, new = (side if isinstance(side, NodePool) else None for side in (before, after))
        return Difference(pools=(PoolChange(name.name, old, new, *rest),))
    was, now = (side if isinstance(side, NodeClass) else None for side in (before, after))
    return Difference(classes=(ClassChange(name.name, was, now, *rest),))


def record_of(found: Object | None) -> Subject | None:
    """Parse a manifest as a live object is parsed, so that both get the same defaults."""
    try:
        return _parsed(found) if found else None
    except ValueError:
        return None


def read(
    found: Object, before: Object | None, report: ClusterReport
) -> tuple[Subject | None, list[Fault]]:
    """Return the record, and the faults that `before` lacked. With no record, there is a fault."""
    faults = faults_of(found, before, report.karpenter)
    known = faults_of(before, None, report.karpenter) if before else []
    new = [fault for fault in faults if fault not in known]
    try:
        return _parsed(found), new
    except ValueError as error:
        return None, new or faults or [Fault("", f"It cannot be read: {code(error)}.")]


def against_live(objects: Iterable[Object], report: ClusterReport) -> Difference:
    """Compare objects with the live ones. A live object that is not among them is unchanged."""
    live, total = live_objects(report), Difference()
    for name, found in sorted(by_name(objects).items()):
        after, faults = read(found, None, report)
        if faults or not _means_the_same(live.get(name), after):
            total += change_of(name, live.get(name), after, faults)
        total += _doubts(name, found, None, report)
    return total


def is_same(one: Subject | None, other: Subject | None) -> bool:
    if isinstance(one, NodePool) and isinstance(other, NodePool):
        return comparable(one.spec) == comparable(other.spec)
    if isinstance(one, NodeClass) and isinstance(other, NodeClass):
        return bool(one.digests) and one.digests == other.digests
    return False


def _means_the_same(before: Subject | None, after: Subject | None) -> bool:
    """Compare as Karpenter does, to which an empty list in the template is not an absent one."""
    if isinstance(before, NodePool) and isinstance(after, NodePool):
        return not differing(before.spec, after.spec)
    return is_same(before, after)


def _change(
    name: Name,
    old: Object | None,
    new: Object | None,
    report: ClusterReport,
    lines: Sequence[Lines],
) -> Difference:
    if old == new:
        return Difference()
    before = record_of(old)
    after, faults = read(new, old, report) if new else (None, [])
    is_alike = old and new and (_essence(old) == _essence(new) or _means_the_same(before, after))
    if is_alike and not (faults and (before or after)):
        return _doubts(name, new, old, report) + _conversion(name, old, new)
    if old and not before:
        before = live_objects(report).get(name)
    return change_of(name, before, after, faults, lines) + _doubts(name, new, old, report)


def _conversion(name: Name, old: Object | None, new: Object | None) -> Difference:
    was, now = (code(dig(side, "apiVersion")) for side in (old, new))
    cause = (
        f"The change takes {name} from {was} to {now} with the same settings. "
        "Karpenter's conversion between the two was not evaluated."
    )
    return Difference(unknown=() if was == now else (cause,))


def _doubts(
    name: Name, new: Object | None, old: Object | None, report: ClusterReport
) -> Difference:
    now, known = (doubts_of(side, report.karpenter) if side else [] for side in (new, old))
    return Difference(unknown=tuple(f"In {name}: {doubt}" for doubt in now if doubt not in known))


def _essence(found: Object) -> list[object]:
    return [found.get(key) for key in ("apiVersion", "kind", "spec")]


def _specs(name: Name, objects: Sequence[Object]) -> list[object]:
    return [found.get("spec") for found in objects if name_of(found) == name]


def _parsed(found: Object) -> Subject:
    try:
        report = report_of([without_nulls(found)], "The manifest")  # as the API server does
    except InputError as error:
        raise ValueError(str(error).rpartition("writes it: ")[2].rstrip(".")) from error
    for record in live_objects(report).values():
        return record
    raise ValueError("Karpenter has no such apiVersion")
