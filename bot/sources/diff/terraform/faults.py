"""What the provider or EKS would reject in a managed node group."""

import re
from collections.abc import Iterator

from bot.model.difference import Fault
from bot.model.node_groups import CAPACITY_TYPE, DESIRED_SIZE, INSTANCE_TYPES, NAME
from bot.model.text import code, names
from bot.scheduling.catalogue import shipped
from bot.sources.diff.terraform.arguments import EFFECTS, TEMPLATE, Group, first_of, number_in
from bot.sources.formats.terraform.values import instances_of
from bot.sources.subjects.pool_rules import GROUP_CAPACITY_TYPES

_AMI_TYPE = re.compile(r"CUSTOM|[A-Z0-9_]+_(?P<arch>x86_64|ARM_64)(_[A-Z_]+)?")
_RESERVED_LABELS = ("kubernetes.io/", "k8s.io/", "eks.amazonaws.com/")
_LONGEST_NAME = 63
_SUFFIX_LENGTH = 26
_LAST_WITH_AL2 = 32  # Kubernetes 1.32


def faults_of(group: Group, is_created: bool) -> list[Fault]:
    rules = (_inputs, _words, _images, _templates, _pace)
    return [*_sizes(group, is_created), *(fault for rule in rules for fault in rule(group))]


def _sizes(group: Group, is_created: bool) -> Iterator[Fault]:
    written = group.definition
    least, most, desired = written.min_size, written.max_size, written.desired_size
    if most is not None and most < 1:
        yield Fault("max_size", f"`max_size` is {most}, and must be at least 1.")
    elif least is not None and least < 0:
        yield Fault("min_size", f"`min_size` is {least}, and must be at least 0.")
    elif least is not None and most is not None and least > most:
        yield Fault("min_size", f"`min_size` ({least}) is above `max_size` ({most}).")
    elif desired is not None and (is_created or not written.ignores_desired_size):
        if least is not None and desired < least:
            yield Fault(DESIRED_SIZE, f"`desired_size` ({desired}) is below `min_size` ({least}).")
        if most is not None and desired > most:
            yield Fault(DESIRED_SIZE, f"`desired_size` ({desired}) is above `max_size` ({most}).")


def _inputs(group: Group) -> Iterator[Fault]:
    for name in group.resource.rejected_inputs:
        yield Fault(name, f"Version {group.major} of the EKS module has no input {code(name)}.")


def _words(group: Group) -> Iterator[Fault]:
    written = group.definition
    if written.capacity_type not in (None, *GROUP_CAPACITY_TYPES):
        wrong, known = code(written.capacity_type), names(GROUP_CAPACITY_TYPES)
        yield Fault(CAPACITY_TYPE, f"`capacity_type` is {wrong}, which is none of {known}.")
    most = _LONGEST_NAME - (_SUFFIX_LENGTH + group.is_module) * written.generated_name
    if written.name and len(written.name) > most:
        yield Fault(NAME, f"The name {code(written.name)} is longer than {most} characters.")
    for _, taint in instances_of(group.get("taints")):
        if isinstance(effect := taint.get("effect").data, str) and effect not in EFFECTS:
            yield Fault("taints", f"The taint effect {code(effect)} is none of {names(EFFECTS)}.")
    if reserved := [key for key in written.labels or () if key.startswith(_RESERVED_LABELS)]:
        yield Fault("labels", f"EKS reserves the prefix of the label {names(reserved)}.")


def _images(group: Group) -> Iterator[Fault]:
    known = filter(None, map(shipped().get, group.definition.instance_types or ()))
    arches = {instance.name: instance.arch for instance in known}
    image = group.get("ami_type").data
    form = _AMI_TYPE.fullmatch(image) if isinstance(image, str) else None
    is_custom = any(group.get(key).data for key in ("ami_id", f"{TEMPLATE}.image_id"))
    if isinstance(image, str) and not form:
        yield Fault("ami_type", f"EKS has no `ami_type` {code(image)}.")
    elif len(set(arches.values())) > 1:
        yield Fault(INSTANCE_TYPES, f"One image cannot run {names(arches)}: they mix x86 and Arm.")
    elif is_custom:
        return
    elif (form and form["arch"]) or (image is None and not _names_a_template(group)):
        arch = "arm64" if form and form["arch"] == "ARM_64" else "amd64"
        if others := [name for name, own in arches.items() if own != arch]:
            source = f"`ami_type` {code(image)}" if image else "The default `ami_type`"
            message = f"{source} is for {arch}, so EKS rejects {names(others)}."
            yield Fault(INSTANCE_TYPES, message)
    version = re.fullmatch(r"1\.([0-9]{1,3})", str(group.get("version").data))
    if str(image).startswith("AL2_") and version and int(version[1]) > _LAST_WITH_AL2:
        yield Fault("ami_type", f"EKS has no Amazon Linux 2 image for Kubernetes {version[0]}.")


def _templates(group: Group) -> Iterator[Fault]:
    has_template = group.owns_template if group.is_module else _names_a_template(group)
    is_sure = group.is_module or not first_of(group.resource.settings.get(TEMPLATE)).is_unknown
    clashing = ["remote_access", *(() if group.is_module else ["disk_size"])]
    for name in clashing if has_template and is_sure else ():
        if (value := first_of(group.get(name))).data and not value.is_unknown:
            yield Fault(name, f"EKS rejects {code(name)} in a group with a launch template.")
    if group.get(INSTANCE_TYPES).data and isinstance(
        group.get(f"{TEMPLATE}.instance_type").data, str
    ):
        yield Fault(INSTANCE_TYPES, "Both the group and its launch template name instance types.")


def _pace(group: Group) -> Iterator[Fault]:
    pace = first_of(group.get("update_config"))
    given = (number_in(pace.get(key)) for key in ("max_unavailable", "max_unavailable_percentage"))
    numbers = [number for number in given if number is not None]
    if len(numbers) > 1 or any(not 1 <= number <= 100 for number in numbers):
        message = (
            "`update_config` takes one of `max_unavailable` and its percentage, from 1 to 100."
        )
        yield Fault("update_config", message)


def _names_a_template(group: Group) -> bool:
    keys = ("id",) if group.is_module else ("id", "name")
    return any(group.get(f"{TEMPLATE}_{key}").data for key in keys)
