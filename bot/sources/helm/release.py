"""Render a release with `helm template`."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.model.text import code
from bot.sources.documents import Object
from bot.sources.files import Files
from bot.sources.helm.charts import Chart, ExternalChart
from bot.sources.helm.layers import Layer
from bot.sources.refusals import Place, Tool, unsupported
from bot.sources.units import Edited


@dataclass(frozen=True)
class Release:
    files: Files  # the checkout that may be edited
    place: Place
    chart: Chart | ExternalChart
    name: str
    namespace: str = "default"
    layers: Sequence[Layer] = ()  # the weakest first, without the chart's own `values.yaml`

    @property
    def description(self) -> str:
        return f"the Helm release {code(self.name)}"

    def reads(self) -> frozenset[str]:
        return frozenset(path for layer in self.layers for path in layer.source.paths())

    def render(self, edited: Edited) -> Sequence[Object]:
        """Refuses for an external chart."""
        raise unsupported(Tool.HELM, self.description, self.place)
