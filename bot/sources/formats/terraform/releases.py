"""A `helm_release` as a Helm release."""

from typing import Any

from bot.sources.files import Files
from bot.sources.formats.helm import Chart, ExternalChart, Layer, Parameters, Release, Values
from bot.sources.formats.inputs import Fixed, Written
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.roots import EvaluatedRoot
from bot.sources.formats.terraform.values import Site, Unknown, Value, ValueKind, as_text
from bot.sources.refusals import only_terraform_knows

RESOURCE = "helm_release"

_CHART_HELD_BACK = (
    "Terraform plans no change to a `helm_release` when only its chart's files change. Raise "
    "`version` in `Chart.yaml` with the change, or pass the value in the release's `values`."
)


def release_of(plan: EvaluatedRoot, resource: Resource) -> Release:
    get, files = resource.settings.get, plan.root.layout.files
    if get("values").is_unknown or get("dynamic").data or get("postrender").data:
        raise only_terraform_knows(resource.place)
    layers: list[Layer] = [_values(files, text, resource) for text in get("values").data or ()]
    for key in ("set", "set_list", "set_sensitive"):
        if not isinstance(entries := get(key).data or [], list):
            raise only_terraform_knows(resource.place)
        layers.append(Parameters(Fixed([_parameter(entry, key) for entry in entries])))
    name, namespace = (get(key).data for key in ("name", "namespace"))
    namespace = namespace if isinstance(namespace, str) else "default"
    chart = chart_of(plan, resource)
    return Release(
        files, resource.place, chart, _text(name), namespace, layers, (), _CHART_HELD_BACK
    )


def chart_of(plan: EvaluatedRoot, resource: Resource) -> Chart | ExternalChart:
    files = plan.root.layout.files
    chart, repository = (resource.settings.get(key).data for key in ("chart", "repository"))
    folder = plan.run.locate(f"{_text(repository)}/{_text(chart)}" if repository else _text(chart))
    if folder is not None and files.first_in(folder, "Chart.yaml"):
        return Chart(files, folder)
    version = _text(resource.settings.get("version").data)
    if _text(chart).startswith("oci://"):
        repository, _, chart = _text(chart).rpartition("/")
    return ExternalChart(_text(chart), version, _text(repository), files.checkout.charts)


def _values(files: Files, text: Value, resource: Resource) -> Values:
    for site in text.sites:
        if is_plain_file(site) and site.current == text.data:
            return Values(Written(files, site.node.source.path))
    if ":" not in _text(text.data) and text.is_unknown:
        raise only_terraform_knows(resource.place)
    return Values(Fixed(_text(text.data)))


def is_plain_file(site: Site) -> bool:
    return (
        site.kind is ValueKind.TEXT and site.node.kind == "file" and site.node.text == site.current
    )


def _parameter(entry: Value, block: str) -> dict[str, Any]:
    name, value, kind = (entry.get(key).plain for key in ("name", "value", "type"))
    if block == "set_list" and isinstance(value, Unknown):
        value = [value]
    text = f"{{{','.join(map(_text, value))}}}" if isinstance(value, list) else _text(value)
    return {"name": _text(name), "value": text, "type": kind}


def _text(data: object) -> str:
    return as_text(data) if isinstance(data, str | int | float | Unknown) else ""
