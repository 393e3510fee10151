"""Set a chart's value in the `values` of a `helm_release` that does not pass it yet."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from typing import Any

from bot.model.changes import Change
from bot.sources.documents import merged
from bot.sources.edit.goals import Goal
from bot.sources.fields import DISRUPTION, REQUIREMENTS
from bot.sources.formats.helm import Chart, Release, Values
from bot.sources.formats.helm.guesses import guesses
from bot.sources.formats.helm.overrides import up_to_a_list
from bot.sources.formats.inputs import Written
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.rewrites import Rewrite, in_template, written
from bot.sources.formats.terraform.values import UNKNOWN_MARK, Kind, Site, sites_in
from bot.sources.proof import is_pool
from renderers import yaml_splice as yaml


def new_keys(release: Release, resource: Resource, name: str, change: Change) -> Iterator[Rewrite]:
    """Yield each key that may set the field, written into each text or object of `values`."""
    pool = next(found for found in release.render({}) if is_pool(found, name))
    wanted = change.after if isinstance(change.after, str) else list(change.after)
    block = yaml.value_at(pool, DISRUPTION if isinstance(wanted, str) else REQUIREMENTS)
    values, sites = _values_of(release), sites_in(resource.settings.get("values"))
    for at, value in guesses(
        Goal(name, change.field, wanted, block), values, release.templates({})
    ):
        whole = up_to_a_list(at)  # lists are replaced whole
        data = yaml.with_value(yaml.value_at(values, whole), at[len(whole) :], value)
        for site in () if UNKNOWN_MARK.search(str(data)) else sites:
            yield from _with_key(site, whole, data)


def _values_of(release: Release) -> Any:
    layers = [layer for layer in release.layers if isinstance(layer, Values)]
    if isinstance(release.chart, Chart):
        defaults = Written(release.files, posixpath.join(release.chart.folder, "values.yaml"))
        layers = [Values(defaults), *layers] if defaults.exists else layers
    return reduce(merged, (layer.data({}) for layer in layers), {})


def _with_key(site: Site, at: yaml.KeyPath, data: Any) -> Iterator[Rewrite]:
    if site.kind is Kind.TEXT:
        with suppress(yaml.YamlError):
            yield from in_template(site, yaml.put(site.current, (0, *at), data))
    elif site.kind is Kind.LITERAL and site.node.kind == "object":
        # The object may be the values themselves, or any map on the way to the key.
        for depth, key in enumerate(at):
            inner = yaml.with_value(None, at[depth + 1 :], data)
            yield from written(Site(Kind.GAP, site.node, None, (key,)), inner)
