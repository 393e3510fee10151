"""NodePools."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from bot.cluster.validity import faults_of
from bot.cluster.validity.node_pool import UNDERUTILIZED, UNDERUTILIZED_IN_V1BETA1
from bot.model.changes import (
    CONSOLIDATE_AFTER,
    DISRUPTION_FIELDS,
    POLICY,
    Change,
    by_value,
    comparable,
    policy_in_v1,
)
from bot.model.duration import parse_timer
from bot.model.karpenter import NodePool, NodePoolSpec
from bot.model.labels import requirement_name
from bot.model.patches import NODE_POOL, Path, Target
from bot.model.report import ClusterReport
from bot.model.requests import FieldChange
from bot.model.text import code
from bot.sources.documents import Object, dig, items
from bot.sources.fields import DISRUPTION, REQUIREMENTS, holds, value_of, with_changes
from bot.sources.formats.terraform import partial
from bot.sources.patterns import UNKNOWN_MARK
from bot.sources.refusals import Code, Refused
from bot.sources.subjects.pool_rules import faults_in
from bot.sources.subjects.shapes import Shape, maps_in, moved_to
from bot.sources.subjects.subject import Changes, Facts, Subject, parsed
from renderers.yaml_splice import KeyPath, value_at

_POLICY, _DELAY = (*DISRUPTION, POLICY), (*DISRUPTION, CONSOLIDATE_AFTER)
_NODE = ("spec", "template", "spec")
# Where a manifest has each field of the record.
_PATHS = {
    "labels": ("spec", "template", "metadata", "labels"),
    "annotations_digest": ("spec", "template", "metadata", "annotations"),
    "taints": (*_NODE, "taints"),
    "startup_taints": (*_NODE, "startupTaints"),
    "node_class": (*_NODE, "nodeClassRef", "name"),
    "node_class_group": (*_NODE, "nodeClassRef", "group"),
    "kubelet": (*_NODE, "kubelet"),
    "expire_after": (*_NODE, "expireAfter"),
    "termination_grace_period": (*_NODE, "terminationGracePeriod"),
    "consolidation_policy": _POLICY,
    "consolidate_after": _DELAY,
    "budgets": (*DISRUPTION, "budgets"),
}
# From the map that describes a pool in a chart's values, to its blocks.
_WAYS = ((), ("spec",), ("template",), ("template", "spec"), _NODE)


def subjects_in(report: ClusterReport) -> Iterator[Subject]:
    return (LivePool(report, pool) for pool in report.node_pools)


def field_change(change: Change) -> FieldChange:
    """Spell a change to a disruption setting, or to a requirement's values."""
    if isinstance(change.after, str):
        return FieldChange((*DISRUPTION, change.field), change.after)
    return FieldChange((*REQUIREMENTS, change.field, "values"), list(change.after))


class LivePool(Subject):
    group = "karpenter.sh"

    def __init__(self, report: ClusterReport, pool: NodePool) -> None:
        super().__init__(report, Target(NODE_POOL, pool.name), pool.marks)
        self._spec = pool.spec

    def drift(self, found: Object, changes: Changes, is_named: bool) -> list[str]:
        return super().drift(found, _in_its_version(found, changes), is_named)

    def differing(self, found: Object, changes: Changes, is_named: bool) -> Iterator[Path]:
        known = partial.known_part(found)
        (pool,) = parsed(known).node_pools
        live = partial.as_far_as_known(self._spec, known, pool.spec)
        if UNKNOWN_MARK.search(str(found)) or pool.api_version == "v1":
            live = replace(live, kubelet=pool.spec.kubelet)  # the API server drops it from v1
        ours, theirs = _facts(pool.spec), _facts(live)
        return (path for path in ours | theirs if ours.get(path) != theirs.get(path))

    def faults(self, changes: Changes) -> Iterator[str]:
        yield from faults_in(list(_short_changes(changes)), self._spec, self.report.karpenter)
        report = self.report
        classes = report.auto_mode_classes if self._spec.auto_mode else report.node_classes
        wanted = value_of(with_changes({}, changes), _PATHS["node_class"])
        if wanted and classes and all(node_class.name != wanted for node_class in classes):
            yield f"the cluster has no class {code(wanted)}"

    def faults_after(self, before: Object, after: Object) -> Iterator[str]:
        return new_faults(before, after, self.report)

    def as_written(self, found: Object, changes: Changes) -> list[FieldChange]:
        needed = [
            change
            for wanted in _in_its_version(found, changes)
            for change in _for_each_entry(found, wanted)
            if not holds(found, change) and not _is_default(found, change)
        ]
        if any(change.path[:2] == DISRUPTION for change in needed):
            needed += _with_the_block(found, needed)
        return list({change.path: change for change in needed}.values())

    def in_values(self, chart: Object, changes: Changes) -> list[list[FieldChange]]:
        """Take each map that describes the pool in Karpenter's own words, and agrees with it."""
        places = []
        for at, scope in maps_in(chart["values"]):
            shape = self._shape_of(at, scope)
            moved = moved_to(shape, changes) if shape else None
            if moved is not None and self._agrees(chart, shape, changes, moved):
                places.append(moved)
        return places

    def _shape_of(self, at: KeyPath, scope: Object) -> Shape:
        """Return a map's blocks, if it has the pool's name, or its requirements and no name."""
        if at[-1] in ("spec", "template", "disruption"):
            return {}
        shape: dict[Path, KeyPath] = {}
        for block in (REQUIREMENTS, DISRUPTION):
            ways = [(*way, block[-1]) for way in _WAYS if dig(scope, *way, block[-1])]
            if ways:
                shape[block] = (*at, *ways[0])
        if DISRUPTION not in shape and any(key in scope for key in DISRUPTION_FIELDS):
            shape[DISRUPTION] = at
        own_name = scope.get("name") or dig(scope, "metadata", "name")
        is_nameless = not own_name and (len(at) == 1 or "pool" in str(at[-1]).lower())
        is_named = (own_name or at[-1]) == self.name
        return shape if is_named or (is_nameless and REQUIREMENTS in shape) else {}

    def _agrees(self, chart: Object, shape: Shape, changes: Changes, moved: Changes) -> bool:
        done = [
            change.path for change, there in zip(changes, moved, strict=True) if holds(chart, there)
        ]
        said: Facts = {}
        live = _facts(self._spec)
        if REQUIREMENTS in shape:
            entries = items(value_at(chart, shape[REQUIREMENTS]))
            said = dict.fromkeys(path for path in live if path[:-1] == REQUIREMENTS)
            said |= _by_key(
                (dig(entry, "key"), dig(entry, "operator"), items(dig(entry, "values")))
                for entry in entries
            )
        settings = value_at(chart, shape[DISRUPTION]) if DISRUPTION in shape else {}
        for path in (_POLICY, _DELAY):
            if (value := dig(settings, path[-1])) is not None:
                said[path] = by_value(policy_in_v1(str(value)))
            elif any(change.path == path for change in changes):
                return False  # the chart may not read a key that nobody has given it
        return all(
            live.get(path) == value or any(own[: len(path)] == path for own in done)
            for path, value in said.items()
        )


def new_faults(before: Object, after: Object, report: ClusterReport) -> Iterator[str]:
    """Yield what Karpenter's CRDs reject in the edited object, and did not reject before."""
    known = faults_of(before, None, report.karpenter)
    for fault in faults_of(after, before, report.karpenter):
        if fault not in known:
            yield f"{code(fault.field)}: {fault.message.rstrip('.')}"


def _facts(spec: NodePoolSpec) -> Facts:
    fields = comparable(spec)
    entries = (
        (entry.key, entry.operator, list(entry.values)) for entry in fields.pop("requirements")
    )
    facts = {_PATHS.get(name, ("spec", name)): value for name, value in fields.items()}
    facts[(*_NODE, "minValues")] = {
        entry.key: entry.min_values for entry in spec.requirements if entry.min_values
    }
    return facts | _by_key(entries)


def _by_key(entries: Iterable[tuple[Any, Any, list[Any]]]) -> Facts:
    facts: Facts = {}
    for key, operator, values in entries:
        name = requirement_name(str(key), operator)
        facts.setdefault((*REQUIREMENTS, name), []).append((operator, values))
    return facts


def _short_changes(changes: Changes) -> Iterator[Change]:
    for change in changes:
        path, value = change.path, change.value
        if path in (_POLICY, _DELAY) and value is not None:
            yield Change(path[-1], None, str(value))
        elif path[:-2] == REQUIREMENTS and path[-1] == "values" and not path[-2].isdecimal():
            yield Change(path[-2], None, tuple(map(str, items(value))))


def _is_old(found: Object) -> bool:
    return str(found.get("apiVersion")).endswith("v1beta1")


def _in_its_version(found: Object, changes: Changes) -> list[FieldChange]:
    underutilized = UNDERUTILIZED_IN_V1BETA1 if _is_old(found) else UNDERUTILIZED
    return [
        FieldChange(_POLICY, underutilized)
        if change.path == _POLICY and policy_in_v1(change.value) == UNDERUTILIZED
        else change
        for change in changes
    ]


def _for_each_entry(found: Object, change: FieldChange) -> list[FieldChange]:
    """Give the values to every entry of that name, since such entries intersect."""
    if change.path[:-2] != REQUIREMENTS:
        return [change]
    entries = items(value_of(found, REQUIREMENTS))
    names = (requirement_name(dig(entry, "key"), dig(entry, "operator")) for entry in entries)
    own = [n for n, name in enumerate(names) if name == change.path[-2]]
    others = (FieldChange((*REQUIREMENTS, str(n), change.path[-1]), change.value) for n in own[1:])
    return [change, *others]


def _is_default(found: Object, change: FieldChange) -> bool:
    if change.path not in (_POLICY, _DELAY) or value_of(found, change.path) is not None:
        return False
    return bool(by_value(policy_in_v1(change.value)) == _facts(NodePoolSpec())[change.path])


def _with_the_block(found: Object, changes: Changes) -> list[FieldChange]:
    """Return what else `disruption` needs. v1 requires a delay, and v1beta1 mostly forbids one."""
    wanted = {change.path: change.value for change in changes}
    policy, delay = (wanted.get(path, value_of(found, path)) for path in (_POLICY, _DELAY))
    if policy == "WhenEmpty" or not _is_old(found):
        return [] if delay else [FieldChange(_DELAY, NodePoolSpec().consolidate_after)]
    if delay and delay != "Never" and parse_timer(delay):
        cause = (
            f"A v1beta1 NodePool cannot have the policy {code(UNDERUTILIZED)} with a delay of "
            f"{code(delay)}. Move it to v1 first."
        )
        raise Refused(Code.INVALID, cause)
    return [FieldChange(_DELAY, None)] if delay not in (None, "Never") else []
