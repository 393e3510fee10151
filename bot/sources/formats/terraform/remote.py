"""Modules from elsewhere. The community EKS module is known; any other only by its inputs."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bot.model.node_groups import CAPACITY_TYPE, INSTANCE_TYPES
from bot.sources.formats.terraform.eks_module import majors_of, rejected_inputs
from bot.sources.formats.terraform.resources import (
    EKS_MODULE,
    GROUP_MODULE,
    PRESUMED_GROUP,
    Resource,
)
from bot.sources.formats.terraform.values import (
    NULL,
    Value,
    as_text,
    from_plain,
    instances_of,
    merged,
    unknown,
)
from bot.sources.refusals import Place

OLD_GROUPS = "module.node_groups.aws_eks_node_group.workers"  # until version 17

_NEW_GROUPS = "module.eks_managed_node_group"
_COMMUNITY = re.compile(
    r"terraform-aws-modules/(?:eks/aws|terraform-aws-eks)(?:\.git)?(/[^?]*)?(\?|$)"
)
_GROUPS = re.compile(r"(eks_)?(managed_)?node_groups")
_OLD_DEFAULTS = {
    INSTANCE_TYPES: ("instance_type", "m4.large"),
    "disk_size": ("root_volume_size", 100),
    "min_capacity": ("asg_min_size", 1),
    "max_capacity": ("asg_max_size", 3),
    "desired_capacity": ("asg_desired_capacity", 1),
}
_NOT_EXPORTED = (INSTANCE_TYPES, CAPACITY_TYPE, "min_size", "max_size", "desired_size")


def is_community(source: str) -> bool:
    return bool(_COMMUNITY.search(source))


def behind_output(source: str, name: str, given: Value) -> Value:
    """Return what an output depends on, of the input with its name.

    Of each group, the community module exports ids, labels and taints, but no type or size.
    """
    if name != "eks_managed_node_groups" or not is_community(source) or given.is_unknown:
        return given

    def exported(group: Value) -> Value:
        if not isinstance(group.data, dict):
            return group
        return Value({key: item for key, item in group.data.items() if key not in _NOT_EXPORTED})

    return Value({as_text(key.data): exported(group) for key, group in instances_of(given)})


def called(address: str, source: str, inputs: Value, place: Place) -> Iterator[Resource]:
    found = _COMMUNITY.search(source)
    part = (found[1] or "").strip("/") if found else None
    if part == "modules/eks-managed-node-group":
        yield _versioned(Resource(address, GROUP_MODULE, inputs, place), inputs, source)
    elif part or not isinstance(inputs.data, dict):
        yield Resource(address, "module", inputs, place)
    elif inputs.get("create").data is not False:
        yield from (
            _community(address, source, inputs, place)
            if found
            else _by_shape(address, inputs, place)
        )


def _versioned(group: Resource, call: Value, source: str) -> Resource:
    is_submodule = group.parent is None
    majors = majors_of(call, source, is_submodule)
    # Terragrunt passes its inputs in the environment, where one that is unknown is no error.
    is_block = (group.parent or group).address != "module"
    rejected = rejected_inputs(call, majors[-1], is_submodule) if is_block else ()
    return replace(group, majors=majors, rejected_inputs=tuple(rejected))


def _community(address: str, source: str, inputs: Value, place: Place) -> Iterator[Resource]:
    own = dict(inputs.data)
    is_old = "node_groups" in own  # until version 17
    groups = own.pop("node_groups" if is_old else "eks_managed_node_groups", NULL)
    defaults = own.pop(
        "node_groups_defaults" if is_old else "eks_managed_node_group_defaults", NULL
    )
    if majors_of(inputs, source, is_submodule=False)[0] >= 21:
        defaults = NULL  # it has no such input
    cluster = own.get("cluster_name") or inputs.get("name")
    call = Resource(address, EKS_MODULE, Value(own | {"cluster_name": cluster}), place)
    yield call
    for key, entry in instances_of(groups):
        naming = _old_naming(cluster, key, entry) if is_old else {"name": _name(entry, key, "name")}
        settings = merged(defaults, entry, Value(naming | {"cluster_name": cluster}))
        if not settings.is_unknown:
            inherited = _old_defaults(inputs, entry) if is_old else {}
            settings = Value(inherited | settings.data, entry.sites)
        name, written = as_text(key.data), _place(entry, place)
        stored_at = f"{address}.{OLD_GROUPS if is_old else _NEW_GROUPS}[{name}]"
        group = Resource(f"{address}.{name}", GROUP_MODULE, settings, written, call, stored_at)
        yield _versioned(group, inputs, source)


def _old_defaults(inputs: Value, entry: Value) -> dict[str, Value]:
    """Return what version 17 takes from its self-managed workers' defaults (its locals.tf)."""
    workers = inputs.get("workers_group_defaults")
    defaults = {}
    for name, (theirs, fallback) in _OLD_DEFAULTS.items():
        data = workers.get(theirs).plain
        data = fallback if data is None else data
        value = from_plain([data] if name == INSTANCE_TYPES else data)
        # An edit overrides it in the entry, since the workers read it too.
        defaults[name] = value.before(entry.gaps(name, value))
    return defaults


def _old_naming(cluster: Value, key: Value, entry: Value) -> dict[str, Value]:
    """Return the naming of version 17, which adds a suffix to anything but `name`."""
    joined = f"{cluster.data}-{key.data}"
    is_plain = isinstance(cluster.data, str) and isinstance(key.data, str)
    name = _name(entry, Value(joined) if is_plain else unknown(key), "name", "name_prefix")
    return {"name": name, "use_name_prefix": Value(entry.get("name").data is None)}


def _by_shape(address: str, inputs: Value, place: Place) -> Iterator[Resource]:
    """Yield the resources of a fork or a wrapper: a map of groups, or the settings of one."""
    cluster = _name(inputs, unknown(), "cluster_name", "eks_cluster_name")

    def group(own: str, entry: Value, key: Value) -> Resource:
        name = _name(entry, key, "node_group_name", "name")
        known = Value({"name": name, "use_name_prefix": unknown(), "cluster_name": cluster})
        call = Resource(address, "module", inputs, place)
        return Resource(own, PRESUMED_GROUP, merged(entry, known), _place(entry, place), call)

    if INSTANCE_TYPES in inputs.data and "node_group_name" in inputs.data:
        yield group(address, inputs, NULL)
        return
    tables = [k for k, v in inputs.data.items() if _GROUPS.fullmatch(k) and not v.is_unknown]
    rest = {key: value for key, value in inputs.data.items() if key not in tables}
    yield Resource(address, "module", Value(rest), place)
    for table in tables:
        for key, entry in instances_of(inputs.get(table)):
            yield group(f"{address}.{table}.{as_text(key.data)}", entry, key)


def _name(entry: Value, fallback: Value, *keys: str) -> Value:
    return next((name for name in map(entry.get, keys) if name.data is not None), fallback)


def _place(entry: Value, call: Place) -> Place:
    return next((site.node.place for site in entry.sites), call)
