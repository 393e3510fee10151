"""The Kubernetes objects that a resource applies: as YAML, as an object, or in typed blocks."""

import re
from typing import Any

from bot.sources.documents import Object, objects_in
from bot.sources.formats.terraform import functions
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.values import Unknown, Value, as_text, sketched
from renderers import yaml_splice as yaml

BODIES = {"kubectl_manifest": "yaml_body", "kubernetes_manifest": "manifest"}
# The Kubernetes provider's own resources, each also with a version at the end of its name.
_TYPED = {
    "kubernetes_deployment": ("apps/v1", "Deployment"),
    "kubernetes_stateful_set": ("apps/v1", "StatefulSet"),
    "kubernetes_daemonset": ("apps/v1", "DaemonSet"),
    "kubernetes_daemon_set": ("apps/v1", "DaemonSet"),
    "kubernetes_cron_job": ("batch/v1", "CronJob"),
    "kubernetes_pod_disruption_budget": ("policy/v1", "PodDisruptionBudget"),
    "kubernetes_horizontal_pod_autoscaler": ("autoscaling/v2", "HorizontalPodAutoscaler"),
}
_VERSION = re.compile(r"_v\d\w*$")
_REPEATED = ("container", "init_container", "toleration", "topology_spread_constraint", "metric")
_MAPS = ("labels", "annotations", "match_labels", "node_selector", "requests", "limits")
_COUNTS = ("replicas", "min_available", "max_unavailable", "min_replicas", "max_replicas")


def types_applying(kind: str) -> tuple[str, ...]:
    return (*BODIES, *(name for name, (_, made) in _TYPED.items() if made == kind))


def applies_manifests(resource: Resource) -> bool:
    return resource.type in BODIES or _VERSION.sub("", resource.type) in _TYPED


def body_of(resource: Resource) -> Value:
    key = BODIES.get(resource.type)
    return resource.settings.get(key) if key else resource.settings


def text_of(resource: Resource) -> str:
    body = body_of(resource)
    text = functions.call("jsonencode", [body]) if isinstance(body.data, dict) else body
    return as_text(text.data) if isinstance(text.data, str | Unknown) else ""


def objects_of(resource: Resource) -> list[Object]:
    """Return what it applies, with a mark for each value that only Terraform knows."""
    if typed := _TYPED.get(_VERSION.sub("", resource.type)):
        fields = as_manifest(sketched(resource.settings.plain))
        return [{"apiVersion": typed[0], "kind": typed[1], **fields}] if fields else []
    try:
        return list(objects_in(text_of(resource)).values())
    except yaml.YamlError:
        return []


def as_manifest(block: Any) -> Object:
    """Spell a typed resource's block as a manifest does."""
    fields: Object = {}
    for name, value in block.items() if isinstance(block, dict) else ():
        key = re.sub("_(.)", lambda letter: letter[1].upper(), name)
        is_blocks = isinstance(value, list) and value and isinstance(value[0], dict)
        if name in _REPEATED or name == "env":
            plural = key if name == "env" else f"{key}s"
            fields[plural] = [*map(as_manifest, value)] if is_blocks else value
        elif is_blocks and name not in _MAPS:
            fields[key] = as_manifest(value[0]) if len(value) == 1 else [*map(as_manifest, value)]
        else:
            is_count = name in _COUNTS and isinstance(value, str) and value.isdecimal()
            fields[key] = int(value) if is_count else value
    return fields


def as_argument(key: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", key)
