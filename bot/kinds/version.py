"""The cluster's Kubernetes version, as its minor number. A report shows it only on the nodes."""

from collections.abc import Mapping

from msgspec.structs import replace

from bot.kinds.kind import Kind, Objects, Values
from bot.model.changes import Change
from bot.model.patches import VERSION, Patch, Target

TARGET = Target(VERSION, "kubernetes")
MINOR = ("minor",)


def _live(objects: Objects) -> dict[Target, int]:
    minor = objects.report.kubernetes_minor
    return {} if minor is None else {TARGET: minor}


def _put(objects: Objects, versions: Mapping[Target, int]) -> Objects:
    text = f"v1.{versions[TARGET]}" if TARGET in versions else None
    nodes = tuple(replace(node, kubelet_version=text) for node in objects.report.nodes)
    return replace(objects, report=replace(objects.report, nodes=nodes))


def _values(minor: int) -> Values:
    return {MINOR: minor}


def _with_values(minor: int, values: Values) -> int:
    return int(str(values[MINOR]))


def _as_change(patch: Patch) -> Change:
    return Change("version", f"1.{patch.before}", f"1.{patch.after}")


KIND = Kind(VERSION, _live, _put, _values, _with_values, _as_change)
