"""A chart, and the files that Helm needs to render it."""

from dataclasses import dataclass

from bot.sources.files import Files


@dataclass(frozen=True)
class Chart:
    """A folder with a `Chart.yaml`. In a checkout other than the release's, it is never edited."""

    files: Files
    folder: str


@dataclass(frozen=True)
class ExternalChart:
    """One from a chart repository. It is never fetched."""

    name: str
