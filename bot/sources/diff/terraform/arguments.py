"""A node group's arguments under one set of names, and what Terraform does when one changes.

After the AWS provider's internal/service/eks/node_group.go, and terraform-aws-eks 17 to 21.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

from msgspec.structs import replace

from bot.model.node_groups import CAPACITY_TYPE, DESIRED_SIZE, NAME, GroupDefinition
from bot.model.nodes import Taint
from bot.sources.formats.terraform import groups
from bot.sources.formats.terraform.eks_module import METADATA, USE_LATEST, defaults_of
from bot.sources.formats.terraform.remote import OLD_GROUPS
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.roots import EvaluatedRoot
from bot.sources.formats.terraform.values import (
    NULL,
    Invalid,
    Value,
    as_text,
    from_plain,
    instances_of,
    is_known,
    merged,
)

Action = Literal["replacing", "rolling", "in_place"]

TEMPLATE = "launch_template"
EFFECTS = {
    "NO_SCHEDULE": "NoSchedule",
    "NO_EXECUTE": "NoExecute",
    "PREFER_NO_SCHEDULE": "PreferNoSchedule",
}

_SYNONYMS = {
    "ami_release_version": "release_version",
    "cluster_version": "version",
    "desired_capacity": DESIRED_SIZE,
    "iam_role_arn": "node_role_arn",
    "k8s_labels": "labels",
    "kubernetes_version": "version",
    "max_capacity": "max_size",
    "min_capacity": "min_size",
    "subnets": "subnet_ids",
    "taint": "taints",
}
_INHERITED = ("subnet_ids", "subnets", "cluster_version", "kubernetes_version")
_NOT_ARGUMENTS = re.compile(
    "(node_group_)?name(_prefix)?|use_name_prefix|create|dynamic|lifecycle|providers?|source"
    "|timeouts|scaling_config|launch_template"
)
_REPLACING = re.compile(
    "name|ami_type|capacity_type|cluster_name|disk_size|instance_types|node_role_arn|region"
    "|remote_access|subnet_ids|(use_custom|create)_launch_template|create_iam_role"
    "|launch_template_(id|name|use_name_prefix)|iam_role_(name|path|use_name_prefix)"
)
_ROLLING = re.compile(
    r"version|release_version|use_latest_ami_release_version|launch_template(_version|\..*)"
)
# What the module puts into its own launch template.
_IN_TEMPLATE = re.compile(
    r"ami_id|.*user_?data.*|(bootstrap|kubelet)_extra_args|cloudinit_\w+|block_device_mappings"
    r"|\w+_(options|specifications?)|ebs_optimized|key_name|disable_api_termination|kernel_id"
    r"|ram_disk_id|enable_(monitoring|efa_\w+)|efa_indices|(create_)?placement\w*|tags"
    r"|network_interfaces|\w*security_group(_ids?)?|launch_template_(tags|description)|disk_\w+"
)
_IN_PLACE = re.compile(
    r"(min|max|desired)_size|labels|taints|update_config|node_repair_config|force_update_version"
    r"|\w*tags(_all)?|\w*iam_role_\w+|security_group_\w+|(create_)?schedules?|disk_size"
)
# With `ami_id`, modules/eks-managed-node-group/main.tf passes none of these to the group.
_OF_EKS_IMAGES = ("ami_type", "version", "release_version", USE_LATEST)
_USER_DATA = re.compile(r".*user_data.*|cloudinit_\w+")
_PRESUMED_DEFAULTS = {
    **groups.SIZES,
    CAPACITY_TYPE: "ON_DEMAND",
    "update_config": {"max_unavailable_percentage": 33},
}
_SWITCHED_ON = re.compile(
    r"(use_custom|create)_launch_template|create_iam_role|\w+_use_name_prefix"
)


class Group:
    def __init__(self, resource: Resource, plan: EvaluatedRoot, major: int | None = None) -> None:
        """Read it under that version of the community module, or the newest that it may get."""
        self.resource, self.plan = resource, plan
        self.major = major or max(resource.majors, default=None)
        self.address = resource.stored_at or resource.address
        self.is_module = resource.type != groups.RESOURCE
        self._is_old = OLD_GROUPS in self.address
        self.is_opaque = resource.settings.is_unknown

    def get(self, name: str) -> Value:
        return self.arguments.get(name, NULL)

    @cached_property
    def arguments(self) -> dict[str, Value]:
        """Those that are set. The name ends in a star if Terraform adds a suffix."""
        if self.is_opaque:
            return {}
        given = dict(self._from_module() if self.is_module else self._from_resource())
        found = {k: v for k, v in given.items() if not _NOT_ARGUMENTS.fullmatch(k)}
        name, generated = groups.naming_of(self.resource)
        found[NAME] = Value(f"{name}*" if generated and isinstance(name, str) else name)
        found |= self._from_template(found)
        if "taints" in found and not found["taints"].is_unknown:
            found["taints"] = Value([item for _, item in instances_of(found["taints"])])
        return found

    @property
    def owns_template(self) -> bool:
        """Whether the module makes one."""
        get = self.resource.settings.get
        if self._is_old:
            return get("create_launch_template").data is True
        switches = (get(f"{word}_launch_template").data for word in ("use_custom", "create"))
        return self.is_module and False not in switches

    @property
    def has_own_image(self) -> bool:
        """Whether the module is surely given an `ami_id`."""
        return self.is_module and not self._is_old and isinstance(self.get("ami_id").data, str)

    @property
    def follows_latest_image(self) -> bool:
        return self.get(USE_LATEST).data in (True, "true") and not self.get("ami_id").data

    def action(self, argument: str) -> Action | None:
        """Say what Terraform does when the argument gets this group's value. None if unknown."""
        if self.has_own_image and argument in _OF_EKS_IMAGES:
            given = (key for key, value in self.arguments.items() if value.data is not False)
            picks_template = argument == "ami_type" and any(map(_USER_DATA.fullmatch, given))
            return "rolling" if picks_template and self.owns_template else "in_place"
        if argument == "ami_id" and self.get("ami_type").data and not self.get(argument).data:
            return "replacing"  # from the type `CUSTOM`
        if argument == "release_version" and self.follows_latest_image:
            return "in_place"  # the module drops it
        is_unpinned = self.get("release_version").data is None
        if argument == USE_LATEST and is_unpinned and self.get(argument).data in (False, "false"):
            return "in_place"  # the group keeps the release that it has
        if argument == "disk_size" and self.is_module and self.owns_template:
            return "rolling" if self._is_old else "in_place"  # the module drops it
        if _REPLACING.fullmatch(argument):
            return "replacing"
        if _ROLLING.fullmatch(argument):
            return "rolling"
        if self.is_module and _IN_TEMPLATE.fullmatch(argument):
            return "rolling" if self.owns_template else "in_place"
        return "in_place" if _IN_PLACE.fullmatch(argument) else None

    def ignores(self, argument: str) -> bool:
        if self.is_module:
            return argument == DESIRED_SIZE
        path = {"taints": "taint", NAME: "node_group_name"}.get(argument, argument)
        path = f"scaling_config.{path}" if path in groups.SIZES else path
        path = re.sub(r"^launch_template\..*", "launch_template_version", path)
        path = path.replace(f"{TEMPLATE}_", f"{TEMPLATE}.")
        return not {"all", path, path.partition(".")[0]}.isdisjoint(self._ignored)

    @cached_property
    def definition(self) -> GroupDefinition:
        base, name = groups.definition_of(self.resource), groups.naming_of(self.resource)[0]
        least, most, desired = (number_in(self.get(field)) for field in groups.SIZES)
        labels, templated = self.get("labels"), self.get(f"{TEMPLATE}.instance_type").data
        pace = first_of(self.get("update_config"))
        number, share = (
            number_in(pace.get(f"max_unavailable{suffix}")) for suffix in ("", "_percentage")
        )
        return replace(
            base,
            instance_types=(templated,) if isinstance(templated, str) else base.instance_types,
            min_size=least,
            max_size=most,
            desired_size=desired,
            name=name if isinstance(name, str) else None,
            labels=None
            if labels.is_unknown
            else {str(key.data): _text(item) for key, item in instances_of(labels)},
            taints=self._taints(),
            max_unavailable=None if pace.is_unknown else f"{share}%" if share else str(number or 1),
            forces_update=self.get("force_update_version").data is True,
            ignores_desired_size=self.ignores(DESIRED_SIZE),
        )

    @cached_property
    def _ignored(self) -> set[str]:
        return groups.ignored_by(self.resource)

    def _taints(self) -> tuple[Taint, ...] | None:
        items = [item for _, item in instances_of(self.get("taints"))]
        if not is_known(*items):
            return None
        rows = (
            [_text(item.get(key)) or "" for key in ("key", "effect", "value")] for item in items
        )
        return tuple(Taint(key, EFFECTS.get(effect, effect), value) for key, effect, value in rows)

    def _from_resource(self) -> Iterator[tuple[str, Value]]:
        settings = self.resource.settings
        yield from _set_in(settings)
        for block, prefix, keys in (
            ("scaling_config", "", tuple(groups.SIZES)),
            (TEMPLATE, f"{TEMPLATE}_", ("id", "name", "version")),
        ):
            own = first_of(settings.get(block))
            for key in keys:
                if own.get(key).data is not None:
                    yield prefix + key, own.get(key)

    def _from_module(self) -> Iterator[tuple[str, Value]]:
        parent, own = self.resource.parent, dict(_set_in(self.resource.settings))
        if not parent:
            own.pop("version", None)  # the module's own
            yield from _set_in(_only(self.resource.settings, _INHERITED))
        if not self._is_old:
            defaults = defaults_of(self.major, not parent) if self.major else _PRESUMED_DEFAULTS
            yield from ((key, from_plain(data)) for key, data in defaults.items())
            if self.major and self.major >= 21:
                own = self._typed(own, from_plain(defaults[METADATA]))
            own = {
                k: v for k, v in own.items() if not (v.data is True and _SWITCHED_ON.fullmatch(k))
            }
        if parent and not self._is_old:
            yield from _set_in(_only(parent.settings, _INHERITED))
            if self.owns_template:  # named after the key, so a new key takes a new template
                key = self.resource.address.removeprefix(f"{parent.address}.")
                yield f"{TEMPLATE}_name", Value(key)
            layers = (parent.settings.get("tags"), own.get("tags", NULL))
            if any(layer.data for layer in layers):
                own["tags"] = merged(*layers)
        elif parent:
            yield from _set_in(_only(parent.settings, ("subnets",)))
        yield from own.items()

    def _typed(self, own: dict[str, Value], metadata: Value) -> dict[str, Value]:
        """Apply the types of version 21, which fill in an object and drop what they lack."""
        own = dict(own)
        if self.resource.settings.get("kubernetes_version").data is None:
            own.pop("version", None)  # it was spelt `cluster_version`
        if isinstance(own.get(METADATA, NULL).data, dict):
            own[METADATA] = merged(metadata, Value(dict(_set_in(own[METADATA]))))
        return own

    def _from_template(self, found: dict[str, Value]) -> dict[str, Value]:
        """Return the settings of an `aws_launch_template`, if the group follows its versions."""
        own_id, name, version = (
            found.get(f"{TEMPLATE}_{key}", NULL).plain for key in ("id", "name", "version")
        )
        template = groups.followed_template(self.plan, self.resource, own_id, name, version)
        skipped = re.compile("dynamic|lifecycle|tags|name(_prefix)?")
        settings = _set_in(template.settings) if template else ()
        return {f"{TEMPLATE}.{key}": value for key, value in settings if not skipped.fullmatch(key)}


def first_of(value: Value) -> Value:
    """Return a nested block, or the object that a module takes in its place."""
    return value.data[0] if isinstance(value.data, list) and value.data else value


def number_in(value: Value) -> int | None:
    text = _text(value) or ""
    return int(text) if re.fullmatch("-?[0-9]{1,9}", text) else None


def _set_in(settings: Value) -> Iterator[tuple[str, Value]]:
    empty: tuple[Any, ...] = (None, "", [], {})
    for key, value in settings.data.items():
        if value.data not in empty:
            yield _SYNONYMS.get(key, key), value


def _only(settings: Value, keys: tuple[str, ...]) -> Value:
    return Value({key: settings.get(key) for key in keys})


def _text(value: Value) -> str | None:
    with suppress(Invalid):
        return None if value.is_unknown else as_text(value.data)
    return None
