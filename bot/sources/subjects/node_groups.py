"""Managed node groups, which the cluster knows only by their nodes."""

import re
from collections.abc import Iterable, Iterator

from bot.model.changes import Change, values_of
from bot.model.gitops import DeployMarks
from bot.model.node_groups import (
    CAPACITY_TYPE,
    DESIRED_SIZE,
    INSTANCE_TYPES,
    MAX_SIZE,
    successor_name,
)
from bot.model.nodes import pool_identity
from bot.model.patches import NODE_GROUP, Path, Target
from bot.model.report import ClusterReport
from bot.model.requests import FieldChange
from bot.model.text import code
from bot.sources.documents import Object, dig, items
from bot.sources.formats.terraform import groups
from bot.sources.refusals import Code, Refused
from bot.sources.subjects.pool_rules import GROUP_CAPACITY_TYPES
from bot.sources.subjects.subject import Changes, Subject, is_unknown

_FORMS = {
    INSTANCE_TYPES: re.compile(r"[a-z0-9-]+\.[a-z0-9-]+( [a-z0-9-]+\.[a-z0-9-]+){0,19}"),
    CAPACITY_TYPE: re.compile("|".join(GROUP_CAPACITY_TYPES)),
    "min_size": re.compile("[0-9]{1,5}"),
    DESIRED_SIZE: re.compile("[0-9]{1,5}"),
    MAX_SIZE: re.compile("[1-9][0-9]{0,4}"),
}


def subjects_in(report: ClusterReport) -> Iterator[Subject]:
    return (LiveGroup(report, name) for name in groups.live_names(report))


def superseded_among(targets: Iterable[Target], report: ClusterReport) -> dict[Target, Subject]:
    """Return the groups whose successors run, which show them to exist even with no nodes."""
    running = set(map(pool_identity, groups.live_names(report)))
    return {
        target: LiveGroup(report, target.name)
        for target in targets
        if target.kind == NODE_GROUP and successor_name(target.name) in running
    }


def field_change(change: Change) -> FieldChange:
    """Spell a change to one of Terraform's arguments."""
    words = list(values_of(change.after))
    text = " ".join(words)
    single = (
        int(text) if change.field in groups.SIZES and re.fullmatch("[0-9]{1,9}", text) else text
    )
    return FieldChange(("spec", change.field), words if change.field == INSTANCE_TYPES else single)


class LiveGroup(Subject):
    def __init__(self, report: ClusterReport, name: str) -> None:
        super().__init__(report, Target(NODE_GROUP, name), DeployMarks(managers=("Terraform",)))

    def is_it(self, found: Object) -> bool:
        names = (self.name, pool_identity(self.name))
        return found.get("kind") == NODE_GROUP and dig(found, "metadata", "name") in names

    def differing(self, found: Object, changes: Changes, is_named: bool) -> Iterator[Path]:
        for field, running in groups.running_values(self.report, self.name).items():
            value = found["spec"][field]
            if not is_unknown(value) and not running <= set(items(value) or [value]):
                yield "spec", field

    def faults(self, changes: Changes) -> Iterator[str]:
        for change in changes:
            field, words = change.path[-1], [*map(str, items(change.value) or [change.value])]
            form, text = _FORMS.get(field), " ".join(words)
            if not (form and form.fullmatch(text)) or len(set(words)) < len(words):
                yield f"its {code(field)} cannot be set to {code(text)}"

    def faults_after(self, before: Object, after: Object) -> Iterator[str]:
        old, new = (
            [found["spec"][field] for field in ("min_size", DESIRED_SIZE, MAX_SIZE)]
            for found in (before, after)
        )
        sizes = [size for size in new if isinstance(size, int)]
        if new != old and sizes != sorted(sizes):
            yield "the desired size would not lie between the minimum and the maximum"

    def as_written(self, found: Object, changes: Changes) -> list[FieldChange]:
        needed = super().as_written(found, changes)
        for field in (change.path[-1] for change in needed):
            if field not in groups.SIZES and {"all", field} & set(found["ignored"]):
                cause = f"The group ignores changes to {code(field)}, so an edit would do nothing."
                raise Refused(Code.UNSUPPORTED, cause)
        return needed
