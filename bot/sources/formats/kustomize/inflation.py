"""A kustomization's `helmCharts` as releases. nodeopt renders them, so Kustomize runs nothing."""

import json
import posixpath
from collections.abc import Iterator
from typing import Any

from bot.sources.documents import UNRENDERED, dig, items
from bot.sources.files import Files, clean, folder_of
from bot.sources.formats.helm import Chart, ExternalChart, Release, Values
from bot.sources.formats.inputs import Written
from bot.sources.formats.units import Edited
from bot.sources.refusals import Place


def releases_in(files: Files, path: str, settings: Any) -> Iterator[Release]:
    """Yield a kustomization's releases.

    As in api/types/helmchartargs.go of Kustomize 5, inline values beat the file's.
    """
    folder, home = folder_of(path), dig(settings, "helmGlobals", "chartHome") or "charts"
    for index, entry in enumerate(items(dig(settings, "helmCharts"))):
        name, version = (str(dig(entry, key) or "") for key in ("name", "version"))
        local = clean(posixpath.join(folder, str(home), name))
        chart: Chart | ExternalChart = Chart(files, local)
        if not files.first_in(local, "Chart.yaml"):
            chart = ExternalChart(name, version, str(dig(entry, "repo")), files.checkout.charts)
        named = [dig(entry, "valuesFile"), None, *items(dig(entry, "additionalValuesFiles"))]
        given = [
            Written(files, clean(posixpath.join(folder, str(file)))) if file else None
            for file in named
        ]
        if dig(entry, "valuesInline") or not any(named):
            given[1] = Written(files, path, (0, "helmCharts", index, "valuesInline"))
        namespace = str(dig(entry, "namespace") or dig(settings, "namespace") or "default")
        layers = tuple(map(Values, filter(None, given)))
        release = str(dig(entry, "releaseName") or "release-name")
        yield Release(files, Place(path), chart, release, namespace, layers)


def manifests_of(release: Release, edited: Edited) -> str:
    """Return its objects as a file that Kustomize takes, for which each needs a name."""
    documents = []
    for position, found in enumerate(release.render(edited)):
        if found.get("kind") == UNRENDERED:
            documents.append(found | {"metadata": {"name": f"{release.name}-{position}"}})
        elif dig(found, "metadata", "name"):
            documents.append(found)
    return "\n---\n".join(map(json.dumps, documents))
