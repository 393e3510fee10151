"""What is rendered in place of a chart that was not pulled."""

import json

from bot.sources.documents import UNRENDERED
from bot.sources.formats.sandbox import as_files

_TEMPLATE = (
    f"apiVersion: v1\nkind: {UNRENDERED}\n"
    "chart: {{ toJson .Chart.Description }}\nvalues: {{ toJson .Values }}\n"
    "version: {{ toJson .Chart.AppVersion }}\nwhy: {{ toJson .Chart.Annotations.why }}\n"
)


def stand_in(
    title: str, origin: str, why: str, name: str = "external", version: str = "0.0.0"
) -> dict[str, bytes]:
    """Return a chart that prints the values that it gets, so that a change to them shows.

    `name` and `version` are what Helm knows it by. The rest is printed too.
    """
    metadata = {
        "apiVersion": "v2",
        "name": name,
        "version": version,
        "description": title,
        "appVersion": origin,
        "annotations": {"why": why},
    }
    return as_files({"Chart.yaml": json.dumps(metadata), "templates/values.yaml": _TEMPLATE})
