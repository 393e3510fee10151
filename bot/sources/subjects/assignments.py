"""Read `--set FIELD=VALUE` and `--unset FIELD`, so that a misspelt field is never written."""

import json
import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from bot.model.changes import DISRUPTION_FIELDS, Change
from bot.model.errors import InputError
from bot.model.patches import BUDGET, NODE_CLASS, NODE_GROUP, NODE_POOL, SCALER, Path
from bot.model.quantity import is_count, parse_quantity
from bot.model.requests import FieldChange
from bot.model.text import code, names
from bot.sources.subjects import node_groups, node_pools
from bot.sources.subjects.pool_rules import faults_in_setting
from bot.sources.subjects.subject import meet
from renderers import yaml_splice as yaml

_STEP = re.compile(r"(?:^|(?<=.)\.)([\w-]+)|\[([^\]]+)\]")
_ASSIGNMENT = re.compile(r"((?:\[[^\]]*\]|[^=])*)=(.*)", re.DOTALL)
_CONTAINERS = ("containers", "initContainers")
_FRAME = ("spec", "template", "jobTemplate", "metadata", *_CONTAINERS)

# The fields that may be set. A dict is a map, in which `*` is any key or any item of a list, and
# `...` takes any YAML. Immutable fields are left out. Karpenter's own rules judge its objects.
_TEXT, _WORDS, _COUNT, _SHARE, _QUANTITY = "text", "words", "count", "share", "quantity"
_BYTES = "bytes"
_AMOUNTS = {"memory": _BYTES, "ephemeral-storage": _BYTES, "*": _QUANTITY}
_TEXTS = {"*": _TEXT}
_METADATA = {"labels": _TEXTS, "annotations": _TEXTS}
_CONTAINER = {
    "resources": {"requests": _AMOUNTS, "limits": _AMOUNTS},
    "env": {"*": {"name": _TEXT, "value": _TEXT}},
    "args": _TEXTS,
    "command": _TEXTS,
    "image": _TEXT,
}
_TOLERATION = dict.fromkeys(("key", "operator", "value", "effect"), _TEXT) | {
    "tolerationSeconds": _COUNT
}
_SPREAD = {
    **dict.fromkeys(("topologyKey", "whenUnsatisfiable"), _TEXT),
    **dict.fromkeys(("nodeAffinityPolicy", "nodeTaintsPolicy"), _TEXT),
    **dict.fromkeys(("maxSkew", "minDomains"), _COUNT),
    **dict.fromkeys(("labelSelector", "matchLabelKeys"), ...),
}
_POD = {
    "containers": {"*": _CONTAINER},
    "initContainers": {"*": _CONTAINER},
    "nodeSelector": _TEXTS,
    "tolerations": {"*": _TOLERATION},
    "topologySpreadConstraints": {"*": _SPREAD},
    "affinity": dict.fromkeys(("nodeAffinity", "podAffinity", "podAntiAffinity"), ...),
    "priorityClassName": _TEXT,
    "terminationGracePeriodSeconds": _COUNT,
}
_TEMPLATE = {"template": {"metadata": _METADATA, "spec": _POD}}
_ROLLING = {"rollingUpdate": {"maxSurge": _SHARE, "maxUnavailable": _SHARE}}
_WORKLOAD = _TEMPLATE | {"minReadySeconds": _COUNT, "revisionHistoryLimit": _COUNT}
_TARGET = {"target": {"averageUtilization": _COUNT, "averageValue": _QUANTITY}}
_SPECS: dict[str, Any] = {
    "Deployment": _WORKLOAD | {"replicas": _COUNT, "strategy": _ROLLING},
    "StatefulSet": _WORKLOAD | {"replicas": _COUNT},
    "DaemonSet": _WORKLOAD | {"updateStrategy": _ROLLING},
    "CronJob": {"jobTemplate": {"spec": _TEMPLATE}, "schedule": _TEXT, "suspend": ...},
    BUDGET: {"minAvailable": _SHARE, "maxUnavailable": _SHARE, "unhealthyPodEvictionPolicy": _TEXT},
    SCALER: {
        "minReplicas": _COUNT,
        "maxReplicas": _COUNT,
        "metrics": {"*": {"resource": _TARGET, "containerResource": _TARGET}},
        "behavior": dict.fromkeys(("scaleUp", "scaleDown"), ...),
    },
    NODE_POOL: {
        "template": {
            "metadata": _METADATA,
            "spec": {"requirements": {"*": {"values": _WORDS, "minValues": _COUNT}}, "*": ...},
        },
        "disruption": {"budgets": {"*": {"nodes": _TEXT, "*": ...}}, "*": ...},
        "limits": _AMOUNTS,
        "*": ...,
    },
    NODE_CLASS: {"tags": _TEXTS, "userData": _TEXT, "*": ...},
}


KINDS = (*_SPECS, NODE_GROUP)


def parse_changes(
    kind: str, settings: Sequence[str], unset: Sequence[str]
) -> tuple[FieldChange, ...]:
    """Return the changes to an object of this kind. Raises `InputError`."""
    changes: list[FieldChange] = []
    for option, text in [
        *(("--set", given) for given in settings),
        *(("--unset", given) for given in unset),
    ]:
        try:
            change = _parse_set(kind, text) if option == "--set" else _parse_unset(kind, text)
        except ValueError as error:
            raise InputError(f"{option} {code(text)}: {error}.") from error
        if any(meet(change.path, earlier.path) for earlier in changes):
            raise InputError(f"{option} names {code(change.field)} twice. Give it one value.")
        changes.append(change)
    return tuple(changes)


def _parse_set(kind: str, setting: str) -> FieldChange:
    if not (found := _ASSIGNMENT.fullmatch(setting)):
        raise ValueError("write it as FIELD=VALUE")
    field, text = found.groups()
    if kind == NODE_GROUP or (kind == NODE_POOL and not field.startswith(("spec.", "metadata."))):
        value = text if field in DISRUPTION_FIELDS else tuple(map(str.strip, text.split(",")))
        if fault := next(faults_in_setting(field, value), None):
            raise ValueError(fault)
        spell = node_pools.field_change if kind == NODE_POOL else node_groups.field_change
        return spell(Change(field, None, value))
    path = _path_of(field)
    _check_not_a_frame(path)
    form = _form_of(_forms(kind), path)
    return FieldChange(path, _scalar(form, text) if isinstance(form, str) else _block(form, text))


def _parse_unset(kind: str, field: str) -> FieldChange:
    if kind == NODE_GROUP:
        raise ValueError("a node group's arguments can only be set")
    path = _path_of(field)
    _check_not_a_frame(path)
    _form_of(_forms(kind), path)
    return FieldChange(path, None)


def _check_not_a_frame(path: Path) -> None:
    if path[-1] in _FRAME or path[-2] in _CONTAINERS:
        raise ValueError("name a field within it")


def _forms(kind: str) -> dict[str, Any]:
    return {"metadata": _METADATA, "spec": _SPECS[kind]}


def _path_of(field: str) -> Path:
    steps = list(_STEP.finditer(field))
    if len(steps) < 2 or "".join(step[0] for step in steps) != field:
        raise ValueError("a field is a path such as spec.template.spec.containers[app].image")
    return tuple(step[1] or step[2] for step in steps)


def _form_of(form: Any, path: Path) -> Any:
    for step in path:
        if form is ...:
            break
        if isinstance(form, str):
            raise ValueError(f"there is no field {code(step)} within a single value")
        if step not in form and "*" not in form:
            offered = get_close_matches(step, form, n=1) or form
            raise ValueError(f"{code(step)} cannot be set there. Try {names(offered, 10)}")
        form = form.get(step, form.get("*"))
    return form


def _scalar(form: str, text: str) -> Any:
    if form == _WORDS:
        return [word.strip() for word in text.strip("[]").split(",")]
    if form == _QUANTITY and parse_quantity(text) < 0:
        raise ValueError("a quantity cannot be negative")
    if form == _BYTES and (parse_quantity(text) < 0 or text.endswith("m")):
        raise ValueError("write a size such as 512Mi. A small `m` means thousandths of a byte")
    if form in (_COUNT, _SHARE) and is_count(text):
        return int(text)
    if form == _COUNT or (form == _SHARE and not re.fullmatch("(100|[1-9]?[0-9])%", text)):
        raise ValueError(f"it takes a whole number{' or a percentage' if form == _SHARE else ''}")
    return text


def _block(form: Any, text: str) -> Any:
    try:
        value = yaml.value_at(yaml.load(text), (0,))
    except yaml.YamlError as error:
        raise ValueError(f"the value cannot be read: {error}") from error
    if value is None:
        raise ValueError("it has no value. To remove the field, use --unset")
    return _checked(form, value)


def _checked(form: Any, value: Any) -> Any:
    """Return a value that was written in YAML, with each of its fields known and of its type."""
    if form is ... or (form == _WORDS and isinstance(value, list)):
        return value
    if isinstance(form, str) == isinstance(value, dict | list):
        raise ValueError(
            "it takes a single value"
            if isinstance(form, str)
            else "it takes a list or a map, in YAML or JSON"
        )
    if isinstance(value, list):
        return [_checked(_form_of(form, ("*",)), item) for item in value]
    if isinstance(value, dict):
        return {key: _checked(_form_of(form, (key,)), inner) for key, inner in value.items()}
    return _scalar(form, value if isinstance(value, str) else json.dumps(value))
