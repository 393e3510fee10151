"""The managed node groups that differ between two evaluations of a root."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from bot.model.difference import Difference, Fault, GroupChange, Lines
from bot.model.node_groups import ADDRESS, CAPACITY_TYPE, INSTANCE_TYPES, NAME, GroupDefinition
from bot.model.report import ClusterReport
from bot.model.text import code, count
from bot.sources.diff.terraform.arguments import TEMPLATE, Action, Group
from bot.sources.diff.terraform.equality import comparable, may_equal, shown
from bot.sources.diff.terraform.faults import faults_of
from bot.sources.diff.terraform.pairs import live_name, new_name, pairs_of
from bot.sources.formats.terraform import groups
from bot.sources.formats.terraform.resources import PRESUMED_GROUP
from bot.sources.formats.terraform.values import UNKNOWN_MARK, Value, sites_in

# Optional and computed: taken out, they keep their value. These are what EKS then chose.
_COMPUTED: dict[str, Any] = {
    INSTANCE_TYPES: ["t3.medium"],
    CAPACITY_TYPE: "ON_DEMAND",
    "disk_size": "20",
    "ami_type": None,
    "version": None,
    "release_version": None,
}
_DEFAULT_IMAGES = ("AL2_x86_64", "AL2023_x86_64_STANDARD")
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
        name = live_name(old, before, report) if old else new_name(subject, report)
        found = _Comparison(name, report, lines).of(old, new, has_moved)
        is_hidden = any(_is_vague(each) for each in (after if old else before))
        if found and (_is_vague(subject) or (_is_vague(new) if old and new else is_hidden)):
            cause = f"The change reaches {code(subject.address)}, whose groups cannot be evaluated."
            found = Difference(unknown=(cause,))
        elif found.groups and name is None:
            found = Difference(unknown=(_unnamed(subject, found.groups[0]),))
        elif not found and old and new and name and _shrinks(new.definition, name, report):
            quiet.append(GroupChange(name, old.definition, new.definition))
        total += found
    # The same apply also resets the other groups' sizes.
    return total + Difference(groups=tuple(quiet)) if total.groups else total


def _is_vague(group: Group) -> bool:
    return group.is_opaque or bool(UNKNOWN_MARK.search(group.address))


def _shrinks(written: GroupDefinition, name: str, report: ClusterReport) -> bool:
    desired = written.desired_size
    return (
        not written.ignores_desired_size and desired is not None and desired < _size(name, report)
    )


def _size(name: str | None, report: ClusterReport) -> int:
    return sum(node.node_group == name for node in report.nodes) if name else 0


def _unnamed(group: Group, change: GroupChange) -> str:
    if change.after is None or change.replacing:
        fate = "loses all its nodes at once, and PDBs will not stop it"
    else:
        fate = "gets a rolling update" if change.rolling else "changes in place"
    return f"{code(group.address)} {fate}. Its name does not show which live group it is."


class _Comparison:
    def __init__(self, name: str | None, report: ClusterReport, lines: Sequence[Lines]) -> None:
        self._name, self._report, self._lines = name or "", report, tuple(lines)
        self._changed: dict[Action, dict[str, tuple[str, str]]] = {
            "replacing": {},
            "rolling": {},
            "in_place": {},
        }
        self._unknown: list[str] = []

    def of(self, old: Group | None, new: Group | None, has_moved: bool) -> Difference:
        if old and new:
            return self._between(old, new, has_moved)
        before, after = (each.definition if each else None for each in (old, new))
        if new and _size(self._name, self._report):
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
        keys = sorted(old.arguments | new.arguments)
        differing = [
            key for key in keys if comparable(key, old.get(key)) != comparable(key, new.get(key))
        ]
        for key in differing:
            self._sort(key, old, new)
        replacing, rolling, in_place = self._changed.values()
        if has_moved:
            replacing[ADDRESS] = (old.address, new.address)
        if replacing and new.resource.type == PRESUMED_GROUP:
            self._unknown.append(
                f"The module of {code(self._name)} was not read. It is taken to pass its inputs on."
            )
        known = faults_of(old, is_created=False)
        faults = [each for each in faults_of(new, bool(replacing)) if each not in known]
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
        )
        return Difference(groups=(change,), unknown=tuple(self._unknown))

    def _sort(self, key: str, old: Group, new: Group) -> None:
        was, now, action = old.get(key), new.get(key), new.action(key)
        if new.ignores(key) or (key in _COMPUTED and now.data is None):
            action = "in_place"
        elif was.data is None and key in _COMPUTED and comparable(key, now) == _COMPUTED[key]:
            return
        elif doubt := self._doubt(key, old, new):
            nodes = count(_size(self._name, self._report), "node")
            subject = f"{code(key)} of {code(self._name or new.address)}"
            self._unknown.append(f"{subject} {doubt}. {_IF_SO[action].format(nodes)}")
            return
        if action:
            self._changed[action][key] = (shown(was), shown(now))

    def _doubt(self, key: str, old: Group, new: Group) -> str | None:
        was, now, action = old.get(key), new.get(key), new.action(key)
        if action is None:
            return "changes, and nodeopt does not know that argument"
        if key == NAME and groups.is_named(new.resource, self._name) is False:
            return None
        if may_equal(comparable(key, was), comparable(key, now)):
            is_minor = action == "in_place" and key not in ("labels", "taints", *groups.SIZES)
            return None if is_minor else "depends on something that only Terraform can evaluate"
        if key == "create_iam_role" and any(x.get("node_role_arn").is_unknown for x in (old, new)):
            return "changes, but the role may be the same one, moved"
        if was.data is None and (key == "version" or now.data in _DEFAULT_IMAGES):
            return "was left to EKS, which may have chosen the same"
        if key in (INSTANCE_TYPES, CAPACITY_TYPE):
            faults = [groups.fault_of(x.resource, self._report, self._name, {}) for x in (old, new)]
            if faults[0] and not faults[1]:
                return "now agrees with the running nodes, so the group may already have it"
        return None

    def _placed(self, faults: Sequence[Fault], group: Group) -> tuple[Fault, ...]:
        return tuple(
            replace(each, lines=next(iter(self._near(group.get(each.field))), None))
            for each in faults
        )

    def _near(self, *values: Value) -> tuple[Lines, ...]:
        """The changed lines that the values come from, or else all of them."""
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
