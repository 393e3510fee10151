"""PersistentVolumes. A path is a setting of the EBS volume, and deleting one deletes that too."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from bot.kinds.kind import Kind, Objects, Values
from bot.model.changes import Change
from bot.model.patches import VOLUME, Patch, Target
from bot.model.report import Volume

_FIELDS = ("volume_type", "iops", "throughput_mibps")


def _live(objects: Objects) -> dict[Target, Volume]:
    return {Target(VOLUME, volume.name): volume for volume in objects.report.volumes}


def _put(objects: Objects, volumes: Mapping[Target, Volume]) -> Objects:
    return replace(objects, report=replace(objects.report, volumes=tuple(volumes.values())))


def _values(volume: Volume) -> Values:
    return {(field,): getattr(volume, field) for field in _FIELDS}


def _with_values(volume: Volume, values: Values) -> Volume:
    fields: dict[str, Any] = {field: values[field,] for field in _FIELDS}
    return replace(volume, **fields)


def _as_change(patch: Patch) -> Change:
    return Change(".".join(patch.path), str(patch.before), str(patch.after))


KIND = Kind(VOLUME, _live, _put, _values, _with_values, _as_change)
