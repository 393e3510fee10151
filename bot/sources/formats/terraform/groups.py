"""Managed node groups: `aws_eks_node_group`, and the community module's."""

import re
from typing import Any

from bot.model import keys
from bot.model.node_groups import CAPACITY_TYPE, INSTANCE_TYPES, GroupDefinition
from bot.model.nodes import pool_identity
from bot.model.patches import NODE_GROUP
from bot.model.report import ClusterReport
from bot.sources.documents import Object
from bot.sources.formats.terraform.remote import OLD_GROUPS
from bot.sources.formats.terraform.resources import (
    GROUP_MODULE,
    PRESUMED_GROUP,
    Resource,
    computed,
)
from bot.sources.formats.terraform.roots import EvaluatedRoot
from bot.sources.formats.terraform.values import (
    Unknown,
    Value,
    from_plain,
    is_known,
    sketched,
    unknown,
)

WORDS = ("node_group", "terraform-aws-modules/eks/aws", "terraform-aws-eks")

RESOURCE = "aws_eks_node_group"
TYPES = (RESOURCE, GROUP_MODULE, PRESUMED_GROUP)
SIZES = {"min_size": 1, "max_size": 3, "desired_size": 1}  # the module's defaults

_SCALING = "scaling_config"
_DEFAULTS = {INSTANCE_TYPES: ["t3.medium"], CAPACITY_TYPE: "ON_DEMAND"}
_NAMES = ("name", "node_group_name", "node_group_name_prefix")


def live_names(report: ClusterReport) -> list[str]:
    return sorted({node.node_group for node in report.nodes if node.node_group})


def as_object(group: Resource, plan: EvaluatedRoot) -> Object:
    """Return the group in the shape of a manifest, so that an edit to it is proved like any."""
    fields = (*_DEFAULTS, *SIZES)
    rest = {key: value for key, value in group.settings.plain.items() if key not in _NAMES}
    template = template_of(group, plan)
    launched = template.settings.plain | {"instance_type": None} if template else None
    return {
        "kind": NODE_GROUP,
        "metadata": {
            "name": name_of(group),
            "naming": [sketched(group.settings.get(key).plain) for key in _NAMES],
        },
        "spec": {field: sketched(value_in(plan, group, field).plain) for field in fields},
        "ignored": sorted(ignored_by(group)),
        "settings": sketched([_without(rest, fields), launched]),
    }


def value_in(plan: EvaluatedRoot, group: Resource, field: str) -> Value:
    """Return a field with its default. A launch template may name the one instance type."""
    template = template_of(group, plan) if field == INSTANCE_TYPES else None
    if template and (launched := template.settings.get("instance_type")).data is not None:
        return Value([launched])
    if field == CAPACITY_TYPE and _is_beside_spot(group, plan):
        return _default(group.settings, field)
    return _field(group, field)


def _is_beside_spot(group: Resource, plan: EvaluatedRoot) -> bool:
    """Tell whether a sibling shows that an unknown module takes the key that this group lacks."""
    if group.type != PRESUMED_GROUP or not group.parent or group.settings.is_unknown:
        return False
    return CAPACITY_TYPE not in group.settings.data and any(
        other.settings.get(CAPACITY_TYPE).data == "SPOT"
        for other in plan.resources.values()
        if other.parent and other.parent.address == group.parent.address
    )


def template_of(group: Resource, plan: EvaluatedRoot) -> Resource | None:
    """Return the `aws_launch_template` whose new versions the group is moved to."""
    block = block_of(group.settings, "launch_template")
    own_id, name, version = (block.get(key).plain for key in ("id", "name", "version"))
    return followed_template(plan, group, own_id, name, version)


def followed_template(
    plan: EvaluatedRoot, group: Resource, own_id: Any, name: Any, version: Any
) -> Resource | None:
    templates = [other for other in plan.resources.values() if other.type == "aws_launch_template"]
    # Each call of one module has a template at the same local address.
    module = group.address.rpartition(f"{group.type}.")[0]
    for template in sorted(templates, key=lambda other: not other.address.startswith(module)):
        local = template.address[template.address.rindex(template.type) :]
        get = template.settings.get
        ids = [computed(local, key, get).plain for key in ("id", "name", "latest_version")]
        if own_id == ids[0] or (name and name in (ids[1], get("name").plain)):
            is_default = get("update_default_version").data and not str(version).isdecimal()
            if version in ("$Latest", ids[2]) or is_default:
                return template
    return None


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


def _field(group: Resource, field: str) -> Value:
    """Return a field of the group, or its default where it has one."""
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
    return _default(holder, field)


def _default(holder: Value, field: str) -> Value:
    found = from_plain(SIZES.get(field) or _DEFAULTS[field])
    is_absent = field not in holder.data
    return found.before(holder.gaps(field, found) if is_absent else holder.get(field).sites)


def block_of(settings: Value, name: str) -> Value:
    blocks = settings.get(name).data
    return blocks[0] if blocks and isinstance(blocks, list) else unknown()


def _has_launch_template(group: Resource) -> bool:
    """Tell whether it has a launch template, which may name the type in the group's stead."""
    own = ("launch_template", "launch_template_id", "dynamic")
    return any(group.settings.get(name).data for name in own)


def ignored_by(group: Resource) -> set[str]:
    """Return its `ignore_changes`, each as a path such as `scaling_config.desired_size`."""
    blocks = (site.node for site in block_of(group.settings, "lifecycle").sites)
    lists = filter(None, (block.attribute("ignore_changes") for block in blocks))
    items = (item.text for node in lists for item in node.children or [node])
    return {re.sub(r'\[0\]|\.0\b|["\]]', "", text).replace("[", ".") for text in items}


def _without(settings: dict[str, Any], fields: tuple[str, ...]) -> dict[str, Any]:
    rest = {key: value for key, value in settings.items() if key not in fields}
    if isinstance(blocks := rest.get(_SCALING), list):
        rest[_SCALING] = [
            _without(block, fields) if isinstance(block, dict) else block for block in blocks
        ]
    return rest


def name_of(group: Resource) -> str:
    """Return its name less any generated suffix, with a mark for each part that is unknown."""
    return str(sketched(naming_of(group)[0])).removesuffix("-")


def naming_of(group: Resource) -> tuple[Any, bool | None]:
    """Return the name or its prefix, and whether Terraform adds a suffix (None if unknown)."""
    get = group.settings.get
    if group.type != RESOURCE:
        prefixed = get("use_name_prefix")
        is_generated = None if prefixed.is_unknown else prefixed.data not in (False, "false")
        return get("name").plain, is_generated
    if get("node_group_name").data is not None:
        return get("node_group_name").plain, False
    return get("node_group_name_prefix").plain or "terraform-", True


def is_named(group: Resource, live: str) -> bool | None:
    """Tell whether the group has the live name. None if its name is unknown, and could be that."""
    if group.settings.get("create").data is False:
        return False
    name, generated = naming_of(group)
    spellings = [live]  # also when the name is generated now: the group may be older than that
    if generated is not False and (stem := pool_identity(live)) != live:
        # The module adds a dash to a name, but not to the `name_prefix` of its version 17.
        prefix = f"{stem}-" if live.startswith(f"{stem}-") else stem
        spellings += [prefix] if group.type == RESOURCE else [stem]
        spellings += [prefix] if OLD_GROUPS in (group.stored_at or "") else []
    if isinstance(name, Unknown):
        return None if any(map(name.may_be, spellings)) else False
    return name in spellings


def running_values(report: ClusterReport, name: str) -> dict[str, set[str]]:
    """Return what a group's nodes show of its fields. Its list of types may be longer."""
    nodes = [node for node in report.nodes if node.node_group == name]
    capacities = (node.labels.get(keys.GROUP_CAPACITY_TYPE) for node in nodes)
    return {
        INSTANCE_TYPES: {node.instance_type for node in nodes if node.instance_type},
        CAPACITY_TYPE: set(filter(None, capacities)),
    }


def has_drifted(group: Resource, report: ClusterReport, name: str) -> bool:
    """Tell whether the nodes of the group with this name could not come from this resource."""
    for field, seen in running_values(report, name).items():
        if is_known(value := _field(group, field)):
            allowed = value.plain if field == INSTANCE_TYPES else [value.plain]
            if any(running not in allowed for running in seen):
                return True
    return False
