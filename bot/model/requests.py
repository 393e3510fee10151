"""What an edit is asked to do, in the terms of the object's manifest."""

import re
from itertools import pairwise
from typing import Any

from bot.model.patches import Path, Target
from bot.model.record import Record

# The key that names an item of each list. Only these lists can be addressed before they exist.
NAMING_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "env", "volumes"), "name"),
    **dict.fromkeys(("requirements", "tolerations", "taints", "startupTaints"), "key"),
    "topologySpreadConstraints": "topologyKey",
    "blockDeviceMappings": "deviceName",
}

_WORD = re.compile(r"[A-Za-z_]\w*")


class FieldChange(Record):
    """A new value for one field. None removes the field.

    A step of the path is a map's key, or a list item's name or position.
    """

    path: Path
    value: Any

    @property
    def field(self) -> str:
        """The path as the command line spells it."""
        steps = (
            f".{step}" if _WORD.fullmatch(step) and holder not in NAMING_KEYS else f"[{step}]"
            for holder, step in pairwise(("", *self.path))
        )
        return "".join(steps).removeprefix(".")

    @property
    def short(self) -> str:
        """The field without the way down to it, which every manifest has."""
        path = self.path
        while len(path) > 1 and path[0] in ("spec", "template", "jobTemplate", "disruption"):
            path = path[1:]
        if path[0] == "requirements" and path[2:] == ("values",):
            return path[1]
        return FieldChange(path, None).field


def pod_template_path(kind: str) -> Path:
    """Return where a workload of this kind has its pods' template."""
    return ("spec", *(("jobTemplate", "spec") if kind == "CronJob" else ()), "template")


class EditRequest(Record):
    target: Target
    changes: tuple[FieldChange, ...] = ()
    like: Target | None = None  # the target is new, and starts as a copy of this sibling
    deletes: bool = False
