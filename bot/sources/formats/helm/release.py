"""Render a release with `helm template`."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import Any

from bot.model.text import code
from bot.sources.documents import Object, merged
from bot.sources.files import Files
from bot.sources.formats import sandbox
from bot.sources.formats.goals import Alternatives, Attempt, Goal, replacement
from bot.sources.formats.helm.charts import Chart, ExternalChart
from bot.sources.formats.helm.guesses import Setting, guesses
from bot.sources.formats.helm.layers import Layer, Parameters, Values
from bot.sources.formats.helm.overrides import as_override, in_layers, taking_values
from bot.sources.formats.helm.subcharts import defaults_of, templates_of
from bot.sources.formats.inputs import Input, Rendered, Written
from bot.sources.formats.templates import new_branches
from bot.sources.formats.units import Edited, Renderable, text_of
from bot.sources.names import environments_in
from bot.sources.refusals import Place, Refused
from bot.sources.unreadable import naming_encodings
from renderers.yaml_splice import value_at

_MOST_WAYS = 12  # to set one key through what installs the release's deployer
# What an ordinary cluster with Karpenter serves, for charts that ask `.Capabilities`.
_SERVED = {
    "apps/v1": ("Deployment", "StatefulSet", "DaemonSet"),
    "autoscaling/v2": ("HorizontalPodAutoscaler",),
    "batch/v1": ("CronJob",),
    "cert-manager.io/v1": ("Certificate", "Issuer"),
    "karpenter.sh/v1": ("NodePool",),
    "monitoring.coreos.com/v1": ("ServiceMonitor", "PodMonitor", "PrometheusRule"),
    "networking.k8s.io/v1": ("Ingress",),
    "policy/v1": ("PodDisruptionBudget",),
}
_API_VERSIONS = ",".join(
    [*_SERVED, *(f"{version}/{kind}" for version, kinds in _SERVED.items() for kind in kinds)]
)
_DOES_NOT_RENDER = "It was pulled, but does not render with the values that Git has."


@dataclass(frozen=True)
class Release(Renderable):
    files: Files
    place: Place
    chart: Chart | ExternalChart
    name: str
    namespace: str = "default"
    layers: Sequence[Layer] = ()  # the weakest first, without the chart's own `values.yaml`
    # Flux's `valuesFiles`, which are among the layers. They take the place of `values.yaml`.
    packaged: tuple[str, ...] = ()
    chart_held_back: str = ""  # why a change to the chart alone is not deployed, and the cure
    environment: str = ""  # helmfile's

    @property
    def description(self) -> str:
        return f"the Helm release {code(self.name)}"

    def paths(self) -> Sequence[str]:
        layers = sorted(self.layers, key=lambda layer: isinstance(layer, Parameters))
        given = [path for layer in reversed(layers) for path in layer.source.paths()]
        return [*dict.fromkeys([*given, *(self._own_chart.paths() if self._own_chart else ())])]

    def may_change_with(self, edited: Edited) -> bool:
        """Tell whether the edit reaches the chart, or changes what the release is given.

        An app of apps gives each of its releases a small part of the files that all read.
        """
        if self.reads().isdisjoint(edited):
            return False
        if self._own_chart and not edited.keys().isdisjoint(self._own_chart.paths()):
            return True
        return self._arguments({}) != self._arguments(edited)

    def why_not_deployed(self, path: str) -> str | None:
        if not (self.chart_held_back and isinstance(self.chart, Chart)):
            return None
        is_passed = any(path in layer.source.paths() for layer in self.layers)
        is_inside = path in self.packaged or (path in self.chart.paths() and not is_passed)
        return self.chart_held_back if is_inside else None

    def render(self, edited: Edited) -> Sequence[Object]:
        """Return its objects. A chart that is not pulled gives one, which holds its values."""
        try:
            return self._render(edited)
        except Refused:
            chart = self.chart
            if not (isinstance(chart, ExternalChart) and chart.access and not chart.obstacle):
                raise
        # A value that it requires may come from a Secret.
        return replace(self, chart=replace(chart, obstacle=_DOES_NOT_RENDER))._render(edited)

    def _render(self, edited: Edited) -> Sequence[Object]:
        tree = {f"chart/{name}": content for name, content in self._tree(edited).items()}
        values, flags = self._arguments(edited)
        tree |= values
        flags += (f"--namespace={self.namespace or 'default'}", f"--api-versions={_API_VERSIONS}")
        arguments = ["template", *flags, "--", self.name, "./chart"]
        with naming_encodings(self.files, self.paths()):
            output = sandbox.run("helm", arguments, tree, self.place)
        return sandbox.objects_of(sandbox.documents_of(output), self.place)

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        """Yield, for each key that may set the field, the layers that could hold it."""
        yield from self._new_branches(goal, edited)
        yield from self.placed(self.settings(goal, edited), edited)

    def placed(self, settings: Iterable[Setting], edited: Edited) -> Iterator[Alternatives]:
        inputs = [layer.source for layer in reversed(self.layers) if isinstance(layer, Values)]
        homes = list(taking_values([home for given in inputs for home in given.homes()], edited))
        defaults = list(taking_values(self._defaults, edited))
        values = self.values(edited)
        for at, value in settings:
            own = in_layers(at, value, values, homes, edited)
            ways = _through_installers(inputs, as_override(at, value, values), edited)
            if not own:
                yield from ([attempt] for attempt in ways)
            is_set = any(value_at(home.read(edited), at) is not None for home in homes)
            in_chart = () if is_set else in_layers(at, value, values, defaults, edited)
            yield chain(own, ways, in_chart)

    def is_general(self, path: str) -> bool:
        """Tell whether a value file serves releases yet to come, and not this one alone.

        It does if it lies beside one for an environment. A chart's defaults do too, if the
        release keeps a file of its own outside the chart.
        """
        inputs = [*self._defaults, *(layer.source for layer in self.layers)]
        files = [
            given.path
            for given in inputs
            if isinstance(given, Written) and given.at == (0,) and given.exists
        ]
        if path not in files:
            return False
        if any(path == defaults.path for defaults in self._defaults):
            chart = PurePosixPath(path).parent
            if not all(PurePosixPath(other).is_relative_to(chart) for other in files):
                return True
        own = environments_in(path)
        return any(environments_in(other) > own for other in files)

    def settings(self, goal: Goal, edited: Edited) -> Iterator[Setting]:
        """Yield the keys that may set the field, each with its new value."""
        if goal.is_stand_in:
            return self._in_each_scope(goal, edited)
        return guesses(goal, self.values(edited), templates_of(self._tree(edited)))

    def values(self, edited: Edited) -> Any:
        """Return the chart's defaults under every layer that can be read."""
        values = defaults_of(self._tree(edited))
        for layer in self.layers:
            with suppress(Refused):
                values = merged(values, layer.data(edited)) if isinstance(layer, Values) else values
        return values

    def _new_branches(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        for path in self.paths() if self.environment else ():
            text = text_of(self.files, path, edited) if path.endswith(".gotmpl") else ""
            for after in new_branches(goal, text, self.environment):
                yield [replacement(path, after, needs_obstacle=True)]

    def _arguments(self, edited: Edited) -> tuple[dict[str, bytes], list[str]]:
        """Return the layers as files and flags."""
        files, flags = {}, []
        for index, layer in enumerate(self.layers):
            if isinstance(layer, Values):
                files[f"{index}.yaml"] = layer.content(edited)
                flags.append(f"--values={index}.yaml")
            else:
                flags += layer.arguments(edited)
        return files, flags

    def _in_each_scope(self, goal: Goal, edited: Edited) -> Iterator[Setting]:
        scopes = [template.scope for template in templates_of(self._tree(edited))]
        for scope in dict.fromkeys(scopes):
            yield (*scope, *goal.at[1:]), goal.value

    def _tree(self, edited: Edited) -> dict[str, bytes]:
        tree = dict(self.chart.tree(edited if self._own_chart else {}))
        if self.packaged:
            tree.pop("values.yaml", None)
        return tree

    @property
    def _defaults(self) -> list[Written]:
        if not self._own_chart or self.packaged:
            return []
        return [Written(self.files, posixpath.join(self._own_chart.folder, "values.yaml"))]

    @property
    def _own_chart(self) -> Chart | None:
        chart = self.chart
        if isinstance(chart, Chart) and chart.files.checkout == self.files.checkout:
            return chart
        return None


def _through_installers(
    inputs: Sequence[Input], setting: Setting, edited: Edited
) -> Iterator[Attempt]:
    """Yield the key set by what renders the release's deployer: an overlay, a chart, Terraform."""
    for given in inputs:
        if isinstance(given, Rendered):
            yield from islice(chain.from_iterable(given.overrides(*setting, edited)), _MOST_WAYS)
