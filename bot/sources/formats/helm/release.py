"""Render a release with `helm template`."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bot.model.encoding import decode_leniently
from bot.model.text import code
from bot.sources.documents import Object
from bot.sources.edit.goals import Alternatives, Goal
from bot.sources.files import Files
from bot.sources.formats import sandbox
from bot.sources.formats.helm.charts import Chart, ExternalChart
from bot.sources.formats.helm.layers import Layer, Parameters, Values
from bot.sources.formats.helm.overrides import overrides
from bot.sources.formats.inputs import Written
from bot.sources.formats.units import Edited
from bot.sources.refusals import Place
from bot.sources.unreadable import naming_encodings

# What a cluster with a NodePool serves, for charts that ask `.Capabilities`.
_API_VERSIONS = "karpenter.sh/v1,karpenter.sh/v1/NodePool"


@dataclass(frozen=True)
class Release:
    files: Files  # the checkout that may be edited
    place: Place
    chart: Chart | ExternalChart
    name: str
    namespace: str = "default"
    layers: Sequence[Layer] = ()  # the weakest first, without the chart's own `values.yaml`
    # Flux's `valuesFiles`, which are among the layers. They take the place of `values.yaml`.
    packaged: tuple[str, ...] = ()
    chart_held: str = ""  # why a change to the chart alone is not deployed, and the cure

    @property
    def description(self) -> str:
        return f"the Helm release {code(self.name)}"

    def reads(self) -> frozenset[str]:
        return frozenset(self.paths())

    def paths(self) -> Sequence[str]:
        """The strongest first."""
        layers = sorted(self.layers, key=lambda layer: isinstance(layer, Parameters))
        given = [path for layer in reversed(layers) for path in layer.source.paths()]
        return [*dict.fromkeys([*given, *(self._own_chart.paths() if self._own_chart else ())])]

    def holds_back(self, path: str) -> str | None:
        """Say why a change to this file alone would not be deployed."""
        if not (self.chart_held and isinstance(self.chart, Chart)):
            return None
        is_passed = any(path in layer.source.paths() for layer in self.layers)
        is_inside = path in self.packaged or (path in self.chart.paths() and not is_passed)
        return self.chart_held if is_inside else None

    def render(self, edited: Edited) -> Sequence[Object]:
        """A chart or a dependency from elsewhere gives one object, which holds its values."""
        chart = self.chart.tree(edited if self._own_chart else {})
        tree = {f"chart/{name}": content for name, content in chart.items()}
        if self.packaged:
            tree.pop("chart/values.yaml", None)
        flags = [f"--namespace={self.namespace or 'default'}", f"--api-versions={_API_VERSIONS}"]
        for index, layer in enumerate(self.layers):
            if isinstance(layer, Values):
                tree[f"{index}.yaml"] = layer.content(edited)
                flags.append(f"--values={index}.yaml")
            else:
                flags += layer.arguments(edited)
        arguments = ["template", *flags, "--", self.name, "./chart"]
        with naming_encodings(self.files, self.paths()):
            output = sandbox.run("helm", arguments, tree, self.place)
        return sandbox.objects_of(sandbox.documents_of(output), self.place)

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        layers = [layer for layer in self.layers if isinstance(layer, Values)]
        defaults = None
        if (chart := self._own_chart) and not self.packaged:
            defaults = Written(self.files, posixpath.join(chart.folder, "values.yaml"))
        return overrides(goal, edited, layers, defaults, self.templates(edited))

    def templates(self, edited: Edited) -> list[str]:
        if not isinstance(self.chart, Chart):
            return []
        tree = self.chart.tree(edited if self._own_chart else {})
        return [decode_leniently(tree[name]) for name in tree if "templates/" in name]

    @property
    def _own_chart(self) -> Chart | None:
        chart = self.chart
        if isinstance(chart, Chart) and chart.files.checkout == self.files.checkout:
            return chart
        return None
