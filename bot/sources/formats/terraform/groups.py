"""Managed node groups: `aws_eks_node_group`, and the community module's."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from bot.model import keys
from bot.model.changes import Change
from bot.model.edits import Edit
from bot.model.node_groups import CAPACITY_TYPE, INSTANCE_TYPES, GroupDefinition
from bot.model.nodes import pool_identity
from bot.model.report import ClusterReport
from bot.model.text import code, names
from bot.sources.fields import GROUP_CAPACITY_TYPES
from bot.sources.formats.terraform.owners import Candidate, Owner, Search
from bot.sources.formats.terraform.resources import GROUP_MODULE, PRESUMED_GROUP, Resource
from bot.sources.formats.terraform.rewrites import rewrites
from bot.sources.formats.terraform.roots import Plan
from bot.sources.formats.terraform.trials import Trials
from bot.sources.formats.terraform.values import (
    Unknown,
    Value,
    from_plain,
    is_known,
    sites_in,
    unknown,
)
from bot.sources.refusals import Code, Refused

WORDS = ("node_group", "terraform-aws-modules/eks/aws", "terraform-aws-eks")

RESOURCE = "aws_eks_node_group"
TYPES = (RESOURCE, GROUP_MODULE, PRESUMED_GROUP)
SIZES = {"min_size": 1, "max_size": 3, "desired_size": 1}  # the module's defaults

_SCALING = "scaling_config"
_DEFAULTS = {INSTANCE_TYPES: ["t3.medium"], CAPACITY_TYPE: "ON_DEMAND"}
_UNVERIFIED = (
    "The module is from elsewhere and was not read, so the edit is unverified: its inputs have "
    "the group's name and values."
)
_FORMS = {
    INSTANCE_TYPES: re.compile(r"[a-z0-9-]+\.[a-z0-9-]+( [a-z0-9-]+\.[a-z0-9-]+){0,19}"),
    CAPACITY_TYPE: re.compile("|".join(GROUP_CAPACITY_TYPES)),
    "desired_size": re.compile("[0-9]{1,5}"),
    "max_size": re.compile("[1-9][0-9]{0,4}"),
}


def live_names(report: ClusterReport) -> list[str]:
    return sorted({node.node_group for node in report.nodes if node.node_group})


def owner_of(search: Search, report: ClusterReport, name: str, wanted: dict[str, Any]) -> Owner:
    def find(plan: Plan) -> Iterator[Candidate]:
        for group in plan.resources.values():
            if group.type in TYPES and (named := is_named(group, name)) is not False:
                cluster = group.settings.get("cluster_name")
                fault = fault_of(group, report, name, wanted) if named else _unknown("name", group)
                yield Candidate(plan, group, [cluster], fault, is_named=bool(named))

    if owner := search.owner(name, find, doubt_defaults=True):
        return owner
    cause = f"No Terraform in the repositories defines the node group {code(name)}."
    raise next(iter(search.failures), Refused(Code.NOT_FOUND, cause))


def definition_of(group: Resource) -> GroupDefinition:
    types, capacity = (_field(group, field) for field in _DEFAULTS)
    sizes = [_field(group, field).data for field in SIZES]
    least, most, desired = (size if isinstance(size, int) else None for size in sizes)
    lifecycle = block_of(group.settings, "lifecycle")
    return GroupDefinition(
        instance_types=tuple(types.plain) if is_known(types) else None,
        capacity_type=capacity.data if is_known(capacity) else None,
        min_size=least,
        max_size=most,
        desired_size=desired,
        create_before_destroy=group.type == GROUP_MODULE
        or lifecycle.get("create_before_destroy").data is True,
        generated_name=naming_of(group)[1] is True,
    )


def wanted_by(changes: Sequence[Change]) -> dict[str, Any]:
    wanted: dict[str, Any] = {}
    for change in changes:
        words = [change.after] if isinstance(change.after, str) else [*change.after]
        form, text = _FORMS.get(change.field), " ".join(words)
        if not (form and form.fullmatch(text)) or len(set(words)) < len(words):
            cause = f"A node group's {code(change.field)} cannot be set to {code(text)}."
            raise Refused(Code.INVALID, cause)
        single = int(text) if change.field in SIZES else text
        wanted[change.field] = words if change.field == INSTANCE_TYPES else single
    return wanted


def edit(owner: Owner, wanted: dict[str, Any]) -> Edit:
    trials = Trials(owner)
    for field, value in wanted.items():
        if _field(trials.resource, field).plain != value:
            _change(trials, field, value)
    least, most, desired = (_field(trials.resource, field).data for field in SIZES)
    sizes = [size for size in (least, desired, most) if isinstance(size, int)]
    if wanted.keys() & SIZES and sizes != sorted(sizes):
        cause = "The desired size would not lie between the group's minimum and its maximum."
        raise Refused(Code.INVALID, cause, owner.resource.place)
    if owner.resource.type == PRESUMED_GROUP:
        return trials.edit(_UNVERIFIED, verified=False)
    return trials.edit()


def _change(trials: Trials, field: str, value: Any) -> None:
    group = trials.resource
    now, rest = _field(group, field), _without(group.settings.plain, field)
    if not is_known(now):
        raise _unknown(field, group)
    if field in _DEFAULTS and _ignores(group, field):
        cause = f"The group ignores changes to {code(field)}, so an edit would do nothing."
        raise Refused(Code.UNSUPPORTED, cause, group.place)

    def is_wanted(edited: Resource) -> bool:
        if _field(edited, field).plain != value:
            return False
        if _without(edited.settings.plain, field) != rest:
            cause = f"The group's {code(field)} also sets its name, labels or other settings."
            raise Refused(Code.SHARED, cause, group.place)
        return True

    trials.make(field, rewrites(sites_in(now), now.plain, value), is_wanted)


def _field(group: Resource, field: str) -> Value:
    """With its default, where it has one."""
    is_nested = field in SIZES and group.type == RESOURCE
    holder = block_of(group.settings, _SCALING) if is_nested else group.settings
    value = holder.get(field)
    if field in SIZES and isinstance(value.data, str) and value.data.isdecimal():
        return Value(int(value.data), value.sites)
    if value.data is not None and value.data != []:
        is_list = isinstance(value.data, list)
        return value if is_list == (field == INSTANCE_TYPES) else unknown(value)
    if (
        is_nested
        or group.type == PRESUMED_GROUP
        or (field == INSTANCE_TYPES and _has_launch_template(group))
    ):
        return unknown()
    found = from_plain(SIZES.get(field) or _DEFAULTS[field])
    is_absent = field not in holder.data
    return found.before(holder.gaps(field, found) if is_absent else value.sites)


def block_of(settings: Value, name: str) -> Value:
    blocks = settings.get(name).data
    return blocks[0] if blocks and isinstance(blocks, list) else unknown()


def _has_launch_template(group: Resource) -> bool:
    """One from elsewhere may name the type, and then the group must not."""
    own = ("launch_template", "launch_template_id", "dynamic")
    return any(group.settings.get(name).data for name in own)


def _ignores(group: Resource, field: str) -> bool:
    return not {"all", field}.isdisjoint(ignored_by(group))


def ignored_by(group: Resource) -> set[str]:
    """Its `ignore_changes`, each as a path such as `scaling_config.desired_size`."""
    blocks = (site.node for site in block_of(group.settings, "lifecycle").sites)
    lists = (node for block in blocks if (node := block.attribute("ignore_changes")))
    items = (item.text for node in lists for item in node.children or [node])
    return {re.sub(r'\[0\]|\.0\b|["\]]', "", text).replace("[", ".") for text in items}


def _without(settings: dict[str, Any], field: str) -> dict[str, Any]:
    rest = {key: value for key, value in settings.items() if key != field}
    if isinstance(blocks := rest.get(_SCALING), list):
        rest[_SCALING] = [_without(b, field) if isinstance(b, dict) else b for b in blocks]
    return rest


def naming_of(group: Resource) -> tuple[Any, bool | None]:
    """The name or its prefix, and whether Terraform adds a suffix; None if that is unknown."""
    get = group.settings.get
    if group.type != RESOURCE:
        prefixed = get("use_name_prefix")
        is_generated = None if prefixed.is_unknown else prefixed.data not in (False, "false")
        return get("name").plain, is_generated
    if get("node_group_name").data is not None:
        return get("node_group_name").plain, False
    return get("node_group_name_prefix").plain or "terraform-", True


def is_named(group: Resource, live: str) -> bool | None:
    """None when the name is unknown, and could be this one."""
    if group.settings.get("create").data is False:
        return False
    name, generated = naming_of(group)
    spellings = [live]  # also when the name is generated now: the group may be older than that
    if generated is not False and (stem := pool_identity(live)) != live:
        keeps_dash = group.type == RESOURCE and live.startswith(f"{stem}-")
        spellings.append(stem + "-" * keeps_dash)
    if isinstance(name, Unknown):
        return None if any(map(name.may_be, spellings)) else False
    return name in spellings


def fault_of(
    group: Resource, report: ClusterReport, name: str, wanted: dict[str, Any]
) -> Refused | None:
    """A value that is already as wanted counts: it may be merged and not yet applied."""
    nodes = [node for node in report.nodes if node.node_group == name]
    running = {
        INSTANCE_TYPES: {node.instance_type for node in nodes},
        CAPACITY_TYPE: {node.labels.get(keys.GROUP_CAPACITY_TYPE) for node in nodes},
    }
    for field, seen in running.items():
        value, seen = _field(group, field), seen - {None}
        if not is_known(value):
            if field in wanted:
                return _unknown(field, group)
            continue
        allowed = value.plain if field == INSTANCE_TYPES else [value.plain]
        if value.plain != wanted.get(field) and any(each not in allowed for each in seen):
            cause = (
                f"The group's nodes are {names(seen)}, but Terraform says {names(allowed)}. "
                "Bring them into line first."
            )
            return Refused(Code.DRIFTED, cause, group.place)
    return None


def _unknown(field: str, group: Resource) -> Refused:
    if (
        field == INSTANCE_TYPES
        and not group.settings.get(field).data
        and _has_launch_template(group)
    ):
        cause = "The group's instance type is left to its launch template, which is not edited."
        return Refused(Code.UNSUPPORTED, cause, group.place)
    cause = (
        f"The {code(field)} of {code(group.address)} depends on something that is not in the "
        "repository, or that only Terraform can evaluate."
    )
    return Refused(Code.UNREADABLE, cause, group.place)
