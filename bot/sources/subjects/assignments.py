"""Read `--set FIELD=VALUE` and `--unset FIELD`, so that a misspelt field is never written."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from bot.model.changes import DISRUPTION_FIELDS, Change
from bot.model.errors import InputError
from bot.model.patches import NODE_CLASS, NODE_GROUP, NODE_POOL, Path
from bot.model.quantity import is_count, parse_quantity
from bot.model.requests import FieldChange
from bot.model.text import code, names
from bot.sources.subjects import node_groups, node_pools
from bot.sources.subjects.budgets import BUDGET, SCALER
from bot.sources.subjects.pool_rules import faults_in_setting
from bot.sources.subjects.subject import meet
from renderers import yaml_splice as yaml

_STEP = re.compile(r"(?:^|(?<=.)\.)([\w-]+)|\[([^\]]+)\]")
_ASSIGNMENT = re.compile(r"((?:\[[^\]]*\]|[^=])*)=(.*)", re.DOTALL)

# The fields that may be set. A dict is a map, in which `*` is any key or any item of a list, and
# `...` takes any YAML. Immutable fields are left out. Karpenter's own rules judge its objects.
_TEXT, _WORDS, _COUNT, _SHARE, _QUANTITY = "text", "words", "count", "share", "quantity"
_TEXTS = {"*": _TEXT}
_METADATA = {"labels": _TEXTS, "annotations": _TEXTS}
_CONTAINER = {
    "resources": {"requests": {"*": _QUANTITY}, "limits": {"*": _QUANTITY}},
    "env": {"*": {"value": _TEXT}},
    "args": _TEXTS,
    "command": _TEXTS,
    "image": _TEXT,
}
_POD = {
    "containers": {"*": _CONTAINER},
    "initContainers": {"*": _CONTAINER},
    "nodeSelector": _TEXTS,
    "tolerations": {"*": dict.fromkeys(("operator", "value", "effect"), _TEXT)},
    "topologySpreadConstraints": {"*": {"maxSkew": _COUNT, "whenUnsatisfiable": _TEXT}},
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
        "limits": {"*": _QUANTITY},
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
    for option, text in [*(("--set", x) for x in settings), *(("--unset", x) for x in unset)]:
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
    return FieldChange(path, _typed(_form_of(kind, path), text))


def _parse_unset(kind: str, field: str) -> FieldChange:
    if kind == NODE_GROUP:
        raise ValueError("a node group's arguments can only be set")
    path = _path_of(field)
    if (
        not isinstance(_form_of(kind, path), str)
        and len(path) < 3
        and kind not in (NODE_POOL, NODE_CLASS)
    ):
        raise ValueError("name a field within it")
    return FieldChange(path, None)


def _path_of(field: str) -> Path:
    steps = list(_STEP.finditer(field))
    if len(steps) < 2 or "".join(step[0] for step in steps) != field:
        raise ValueError("a field is a path such as spec.template.spec.containers[app].image")
    return tuple(step[1] or step[2] for step in steps)


def _form_of(kind: str, path: Path) -> Any:
    form: Any = {"metadata": _METADATA, "spec": _SPECS[kind]}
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


def _typed(form: Any, text: str) -> Any:
    if form == _TEXT:
        return text
    if form == _WORDS:
        return [word.strip() for word in text.strip("[]").split(",")]
    if form == _QUANTITY:
        if parse_quantity(text) < 0:
            raise ValueError("a quantity cannot be negative")
        return text
    if form in (_COUNT, _SHARE):
        if is_count(text):
            return int(text)
        if form == _SHARE and re.fullmatch("(100|[1-9]?[0-9])%", text):
            return text
        raise ValueError(f"it takes a whole number{' or a percentage' if form == _SHARE else ''}")
    try:
        value = yaml.value_at(yaml.load(text), (0,))
    except yaml.YamlError as error:
        raise ValueError(f"the value cannot be read: {error}") from error
    if value is None or (form is not ... and not isinstance(value, dict | list)):
        raise ValueError("it takes a list or a map, in YAML or JSON")
    return value
