"""The managed node groups that differ between two evaluations of a root."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from msgspec.structs import replace

from bot.model import keys
from bot.model.difference import Difference, Fault, GroupChange, Lines
from bot.model.node_groups import (
    ADDRESS,
    CAPACITY_TYPE,
    INSTANCE_TYPES,
    NAME,
    GroupDefinition,
    group_capacity_type,
)
from bot.model.report import ClusterReport
from bot.model.text import code, count, listed
from bot.sources.diff.terraform.arguments import TEMPLATE, Action, Group
from bot.sources.diff.terraform.equality import comparable, may_equal, shown
from bot.sources.diff.terraform.faults import faults_of
from bot.sources.diff.terraform.live_groups import GroupMatch, match_of, new_name
from bot.sources.diff.terraform.pairs import pairs_of
from bot.sources.formats.terraform import groups
from bot.sources.formats.terraform.eks_module import AL2023
from bot.sources.formats.terraform.recreation import triggered
from bot.sources.formats.terraform.resources import PRESUMED_GROUP
from bot.sources.formats.terraform.values import Value, sites_in
from bot.sources.patterns import UNKNOWN_MARK

# Optional and computed: taken out, they keep their value. These are what EKS then chose.
_COMPUTED: dict[str, Any] = {
    INSTANCE_TYPES: ["t3.medium"],
    CAPACITY_TYPE: "ON_DEMAND",
    "disk_size": "20",
    "ami_type": None,
    "version": None,
    "release_version": None,
}
# The `ami_type` that EKS may have chosen, by the start of a node's `osImage`.
_DEFAULT_IMAGES = {"Amazon Linux 2": "AL2_x86_64", "Amazon Linux 2023": AL2023}
_OWN_IMAGES = ("ami_id", f"{TEMPLATE}.image_id")
_IN_PLACE, _UNCHANGED = "changes in place", "does not change"
_IF_SO: dict[Action | None, str] = {
    "replacing": "If it changes, Terraform replaces the group's {}, and PDBs will not stop it.",
    "rolling": "If it changes, a rolling update replaces the group's {}.",
    "in_place": "No node is replaced for it.",
    None: "What that does to the group's {} is unknown.",
}


def changes_between(
    before: Sequence[Group], after: Sequence[Group], report: ClusterReport, lines: Sequence[Lines]
) -> Difference:
    total, quiet = Difference(), []
    for old, new, has_moved in pairs_of(before, after):
        subject = old or new
        assert subject
        match = match_of(old, before, report) if old else GroupMatch(new_name(subject, report))
        name, found = match.name, _under_every_version(match, old, new, has_moved, report, lines)
        is_hidden = any(_is_vague(group) for group in (after if old else before))
        if found and (_is_vague(subject) or (_is_vague(new) if old and new else is_hidden)):
            cause = f"The change reaches {code(subject.address)}, whose groups cannot be evaluated."
            found = Difference(unknown=(cause,))
        elif found and match.doubt:
            found = _unmatched(subject, found, match.doubt)
        elif not found and old and new and _shrinks(new.definition, name, report):
            quiet.append(GroupChange(name, old.definition, new.definition))
        total += found
    # The same apply also resets the other groups' sizes.
    return total + Difference(groups=tuple(quiet)) if total.groups else total


def _under_every_version(
    match: GroupMatch,
    old: Group | None,
    new: Group | None,
    has_moved: bool,
    report: ClusterReport,
    lines: Sequence[Lines],
) -> Difference:
    """Compare under each version that the module may have. It is a doubt if they disagree."""
    if not (old and new):
        return _Comparison(match.name, report, lines).of(old, new, has_moved)
    earlier, later = (_readings(group) for group in (old, new))
    is_same_pin = old.resource.majors == new.resource.majors
    by_fate: dict[str, Difference] = {}
    majors: dict[str, dict[str, None]] = {}
    for was, now in zip(earlier, later, strict=True) if is_same_pin else product(earlier, later):
        found = _Comparison(match.name, report, lines).of(was, now, has_moved)
        by_fate[fate := _fate(found)] = found
        version = str(now.major) if is_same_pin else f"{was.major} to {now.major}"
        majors.setdefault(fate, {})[version] = None
    if len(by_fate) == 1 or by_fate.keys() == {_IN_PLACE, _UNCHANGED}:
        return by_fate.get(_IN_PLACE, found)
    fates = " ".join(f"Under {listed(versions)} it {fate}." for fate, versions in majors.items())
    cause = (
        f"What happens to {code(new.resource.address)} depends on the EKS module's major version, "
        f"which is not pinned. {fates} Pin it with `version`, or with a tag in `ref`."
    )
    return Difference(unknown=(cause,))


def _readings(group: Group) -> list[Group]:
    older = (Group(group.resource, group.plan, major) for major in group.resource.majors[:-1])
    return [*older, group]


def _fate(found: Difference) -> str:
    change = next(iter(found.groups), None)
    if change and change.faults:
        return "is invalid"
    if change and (change.after is None or change.replacing):
        return "loses all its nodes at once, and PDBs will not stop it"
    if change and change.rolling:
        return "gets a rolling update"
    if found.unknown:
        return "may change"
    return _IN_PLACE if change else _UNCHANGED


def _is_vague(group: Group) -> bool:
    return group.is_opaque or bool(UNKNOWN_MARK.search(group.address))


def _shrinks(written: GroupDefinition, name: str, report: ClusterReport) -> bool:
    desired = written.desired_size
    return (
        not written.ignores_desired_size and desired is not None and desired < _size(name, report)
    )


def _size(name: str, report: ClusterReport) -> int:
    return sum(node.node_group == name for node in report.nodes)


def _unmatched(group: Group, found: Difference, doubt: str) -> Difference:
    """Keep only what holds whichever nodes the group has."""
    cause = f"{code(group.resource.address)} {_fate(found)}. {doubt}"
    invalid = tuple(change for change in found.groups if change.faults)
    return Difference(groups=invalid, unknown=(cause, *found.unknown))


class _Comparison:
    def __init__(self, name: str, report: ClusterReport, lines: Sequence[Lines]) -> None:
        self._name, self._report, self._lines = name, report, tuple(lines)
        self._nodes = [node for node in report.nodes if node.node_group == name]
        self._changed: dict[Action, dict[str, tuple[str, str]]] = {
            "replacing": {},
            "rolling": {},
            "in_place": {},
        }
        self._unknown: list[str] = []

    def of(self, old: Group | None, new: Group | None, has_moved: bool) -> Difference:
        if old and new:
            return self._between(old, new, has_moved)
        before, after = (group.definition if group else None for group in (old, new))
        if new and self._nodes:
            cause = (
                f"The change adds {code(new.address)}, and a group {code(self._name)} already "
                "runs. Whether Terraform's state has it is unknown."
            )
            return Difference(unknown=(cause,))
        faults = self._placed(faults_of(new, is_created=True), new) if new else ()
        lines = self._near(new.resource.settings) if new else self._lines
        return Difference(
            groups=(GroupChange(self._name, before, after, faults=faults, lines=lines),)
        )

    def _between(self, old: Group, new: Group, has_moved: bool) -> Difference:
        if old.is_opaque or new.is_opaque:
            is_same = old.resource.settings.plain == new.resource.settings.plain
            return Difference(unknown=() if is_same else (code(new.address),))
        written = sorted(old.arguments | new.arguments)
        differing = [
            key for key in written if comparable(key, old.get(key)) != comparable(key, new.get(key))
        ]
        for key in differing:
            self._sort(key, old, new)
        replacing, rolling, in_place = self._changed.values()
        if has_moved:
            replacing[ADDRESS] = (old.address, new.address)
        elif trigger := triggered(new.resource, old.plan, new.plan):
            if trigger.is_sure:
                replacing["replace_triggered_by"] = ("", trigger.reference)
            else:
                self._unknown.append(trigger.cause)
        if replacing and new.resource.type == PRESUMED_GROUP:
            self._unknown.append(
                f"The module of {code(self._name)} was not read. It is taken to pass its inputs on."
            )
        known = faults_of(old, is_created=False)
        faults = [fault for fault in faults_of(new, bool(replacing)) if fault not in known]
        faults += _protection(new) if replacing else ()
        before, after = old.definition, new.definition
        if not replacing:  # the group keeps what it was made with
            kept = {key: getattr(before, key) for key in (INSTANCE_TYPES, CAPACITY_TYPE)}
            if f"{TEMPLATE}.instance_type" in rolling:
                del kept[INSTANCE_TYPES]
            after = replace(after, **kept)
        resets = before.ignores_desired_size and not after.ignores_desired_size
        if not (replacing or rolling or in_place or faults or resets):
            return Difference(unknown=tuple(self._unknown))
        change = GroupChange(
            self._name,
            before,
            after,
            replacing,
            rolling,
            in_place,
            self._placed(faults, new),
            self._near(*map(new.get, differing)),
            new.follows_latest_image,
        )
        return Difference(groups=(change,), unknown=tuple(self._unknown))

    def _sort(self, key: str, old: Group, new: Group) -> None:
        was, now, action = old.get(key), new.get(key), new.action(key)
        if was.data is None and key in _COMPUTED and now.data is not None:
            was = self._chosen(key, old)
            if comparable(key, now) == (comparable(key, was) or _COMPUTED[key]):
                return
        if new.ignores(key) or (key in _COMPUTED and now.data is None):
            action = "in_place"
        elif doubt := self._doubt(key, was, old, new):
            nodes = count(len(self._nodes), "node") if self._nodes else "nodes"
            subject = f"{code(key)} of {code(self._name)}"
            self._unknown.append(f"{subject} {doubt}. {_IF_SO[action].format(nodes)}")
            return
        if action:
            self._changed[action][key] = (shown(was), shown(now))

    def _chosen(self, key: str, old: Group) -> Value:
        """Return the value of an argument that was left to EKS, where the nodes show it."""
        seen: set[str | None] = set()
        if key == CAPACITY_TYPE:
            seen = {group_capacity_type(node.capacity_type) for node in self._nodes}
        elif key == "ami_type" and not any(old.get(name).data for name in _OWN_IMAGES):
            x86 = all(node.labels.get(keys.ARCH) == "amd64" for node in self._nodes)
            systems = ((node.os_image or "").partition(".")[0] for node in self._nodes if x86)
            seen = set(map(_DEFAULT_IMAGES.get, systems))
        return Value(seen.pop() if len(seen) == 1 else None)

    def _doubt(self, key: str, was: Value, old: Group, new: Group) -> str | None:
        now, action = new.get(key), new.action(key)
        if action is None:
            return "changes, and nodeopt does not know that argument"
        if key == NAME and groups.is_named(new.resource, self._name) is False:
            return None
        if may_equal(comparable(key, was), comparable(key, now)):
            is_minor = action == "in_place" and key not in ("labels", "taints", *groups.SIZES)
            return None if is_minor else "depends on something that only Terraform can evaluate"
        if key == "create_iam_role" and any(
            group.get("node_role_arn").is_unknown for group in (old, new)
        ):
            return "changes, but the role may be the same one, moved"
        may_be_chosen = key == "version" or now.data in _DEFAULT_IMAGES.values()
        if was.data is None and may_be_chosen and action != "in_place" and not old.has_own_image:
            return "was left to EKS, which may have chosen the same"
        if key in (INSTANCE_TYPES, CAPACITY_TYPE):
            faults = [
                groups.has_drifted(group.resource, self._report, self._name) for group in (old, new)
            ]
            if faults[0] and not faults[1]:
                return "now agrees with the running nodes, so the group may already have it"
        return None

    def _placed(self, faults: Sequence[Fault], group: Group) -> tuple[Fault, ...]:
        return tuple(
            replace(fault, lines=next(iter(self._near(group.get(fault.field))), None))
            for fault in faults
        )

    def _near(self, *values: Value) -> tuple[Lines, ...]:
        """Return the changed lines that the values come from, or else all of them."""
        spans = [(site.node.place, site.node.text.count("\n")) for site in sites_in(*values)]
        own = (
            run
            for run in self._lines
            if any(
                at.path == run.path and run.first <= at.line + more and at.line <= run.last
                for at, more in spans
            )
        )
        return tuple(own) or self._lines


def _protection(group: Group) -> Iterator[Fault]:
    if groups.block_of(group.resource.settings, "lifecycle").get("prevent_destroy").data is True:
        yield Fault("lifecycle", "The group has `prevent_destroy`, so Terraform cannot replace it.")
