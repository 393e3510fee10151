"""NodePools in a chart that `helm_release` installs."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from bot.model.changes import Change, apply_changes
from bot.model.edits import Edit
from bot.model.encoding import decode_leniently
from bot.model.karpenter import NodePool
from bot.model.text import code
from bot.sources.deployers.recreation import Applier, check_updated_in_place
from bot.sources.documents import Object
from bot.sources.edit import Proved, edit_unit, matches
from bot.sources.files import Files
from bot.sources.formats.helm import Chart, ExternalChart, Layer, Parameters, Release, Values
from bot.sources.formats.inputs import Fixed, Written
from bot.sources.formats.terraform import pools
from bot.sources.formats.terraform.overrides import new_keys
from bot.sources.formats.terraform.owners import Candidate, Owner
from bot.sources.formats.terraform.partial import known_part
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.rewrites import Rewrite
from bot.sources.formats.terraform.roots import Plan
from bot.sources.formats.terraform.trials import Trials
from bot.sources.formats.terraform.values import (
    UNKNOWN_MARK,
    Kind,
    Site,
    Unknown,
    Value,
    as_text,
    sites_in,
)
from bot.sources.formats.units import Edited, Unit
from bot.sources.proof import is_pool, read_pool
from bot.sources.refusals import Code, Place, Refused

RESOURCE = "helm_release"
HELM = Applier(is_helm=True)

_CHART_HELD = (
    "Terraform plans no change to a `helm_release` when only its chart's files change. Raise "
    "`version` in `Chart.yaml` with the change, or pass the value in the release's `values`."
)


@dataclasses.dataclass(frozen=True)
class _Neighbour:
    """Another release of a chart. It is evaluated only if an edit touches that chart."""

    plan: Plan
    resource: Resource
    chart: Chart
    files: Files
    place: Place

    @property
    def description(self) -> str:
        return f"{code(self.resource.address)} in {self.plan.root}"

    def reads(self) -> frozenset[str]:
        return frozenset(self.chart.paths())

    def render(self, edited: Edited) -> Sequence[Object]:
        return release_of(self.plan, self.resource).render(edited)


def candidates(
    plan: Plan, name: str, live: NodePool, changes: Sequence[Change]
) -> Iterator[Candidate]:
    for resource in plan.resources.values():
        if resource.type != RESOURCE:
            continue
        own = resource.settings.get("name").data
        if own == name:
            yield Candidate(plan, resource, plan.clusters, _fault(plan, resource, live, changes))
        elif isinstance(own, Unknown) and own.may_be(name):
            yield Candidate(plan, resource, plan.clusters, pools.unreadable(resource), False)


def edit(owner: Owner, live: NodePool, changes: Sequence[Change]) -> Edit:
    """What Terraform passes beats the chart and is edited first. The rest is Helm's to find."""
    trials = Trials(owner)
    objects = release_of(owner.plan, owner.resource).render({})
    check_updated_in_place(HELM, objects, live.name, live.marks, owner.resource.place)
    live = _as_rendered(owner.plan, owner.resource, live, changes)
    live, left = _passed(trials, owner.plan, live, changes, adds_keys=False)
    if not left:
        return trials.edit()
    neighbours = [*_neighbours(owner)]
    try:
        proved = edit_unit(release_of(owner.plan, trials.resource), live, left, neighbours)
        return _adopted(trials, proved)
    except Refused as refused:
        if refused.code not in (Code.WOULD_NOT_DEPLOY, Code.SHARED):
            raise
    live, left = _passed(trials, owner.plan, live, left, adds_keys=True)
    if not left:
        return trials.edit()
    # Only the chart can hold the rest. It deploys if anything that Terraform passes changes too.
    release = release_of(owner.plan, trials.resource)
    proved = edit_unit(dataclasses.replace(release, chart_held=""), live, left, neighbours)
    is_held = not trials.edited and all(release.holds_back(file.path) for file in proved.files)
    made = _adopted(trials, proved)
    if not is_held:
        return made
    message = f"This edit alone deploys nothing. {_CHART_HELD} {made.message}"
    return replace(made, message=message, held_back=_CHART_HELD)


def _passed(
    trials: Trials, plan: Plan, live: NodePool, changes: Sequence[Change], adds_keys: bool
) -> tuple[NodePool, list[Change]]:
    """Make what changes Terraform can pass. Return the pool with them, and the other changes."""
    left = []
    for change in changes:
        if _change_in_terraform(trials, plan, live.name, change, adds_keys):
            live = replace(live, spec=apply_changes(live.spec, [change]))
        else:
            left.append(change)
    return live, left


def _adopted(trials: Trials, proved: Proved) -> Edit:
    for changed in proved.files:
        trials.adopt(changed.path, decode_leniently(changed.after))
    return trials.edit(proved.message, proved.verified)


def _change_in_terraform(
    trials: Trials, plan: Plan, name: str, change: Change, adds_keys: bool
) -> bool:
    def render(resource: Resource) -> Sequence[Object]:
        return release_of(plan, resource).render({})

    if not any(is_pool(found, name) for found in render(trials.resource)):
        return False  # a chart from elsewhere
    inputs = (trials.resource.settings.get(key) for key in ("values", "set", "set_list"))
    sites = [site for site in sites_in(*inputs) if not _is_plain_file(site)]
    additions: Iterable[Rewrite] = ()
    if adds_keys:
        additions = new_keys(release_of(plan, trials.resource), trials.resource, name, change)
    try:
        pools.change_pool(trials, name, change, render, () if adds_keys else sites, additions)
    except Refused as refused:
        if refused.code is Code.RECREATES:
            raise
        return False
    return True


def _fault(
    plan: Plan, resource: Resource, live: NodePool, changes: Sequence[Change]
) -> Refused | None:
    try:
        if matches(
            release_of(plan, resource), _as_rendered(plan, resource, live, changes), changes
        ):
            return None
    except Refused as refused:
        return refused
    if any(part.is_unknown for part in resource.settings.walk()):
        return pools.unreadable(resource)
    cause = "The release does not render to the live pool. Bring them into line first."
    return Refused(Code.DRIFTED, cause, resource.place)


def _as_rendered(
    plan: Plan, resource: Resource, live: NodePool, changes: Sequence[Change]
) -> NodePool:
    """The live pool, with the chart's placeholders for the parts that only Terraform knows."""
    for found in release_of(plan, resource).render({}):
        is_partial = is_pool(found, live.name) and UNKNOWN_MARK.search(str(found.get("spec")))
        if is_partial and not pools.fault_of(known_part(found), resource, live, changes):
            return replace(live, spec=read_pool(found, resource.place).spec)
    return live


def _neighbours(owner: Owner) -> Iterator[Unit]:
    for plan in owner.plans:
        for resource in plan.resources.values():
            if resource.type == RESOURCE and resource is not owner.resource:
                chart = chart_of(plan, resource)
                if isinstance(chart, Chart):
                    yield _Neighbour(plan, resource, chart, chart.files, resource.place)


def release_of(plan: Plan, resource: Resource) -> Release:
    get, files = resource.settings.get, plan.root.layout.files
    if get("values").is_unknown or get("dynamic").data or get("postrender").data:
        raise pools.unreadable(resource)
    layers: list[Layer] = [_values(files, each, resource) for each in get("values").data or ()]
    for key in ("set", "set_list", "set_sensitive"):
        if not isinstance(entries := get(key).data or [], list):
            raise pools.unreadable(resource)
        layers.append(Parameters(Fixed([_parameter(entry, key) for entry in entries])))
    name, namespace = (get(key).data for key in ("name", "namespace"))
    namespace = namespace if isinstance(namespace, str) else "default"
    chart = chart_of(plan, resource)
    return Release(files, resource.place, chart, _text(name), namespace, layers, (), _CHART_HELD)


def chart_of(plan: Plan, resource: Resource) -> Chart | ExternalChart:
    files = plan.root.layout.files
    chart, repository = (resource.settings.get(key).data for key in ("chart", "repository"))
    folder = plan.run.locate(f"{_text(repository)}/{_text(chart)}" if repository else _text(chart))
    if folder is not None and files.first_in(folder, "Chart.yaml"):
        return Chart(files, folder)
    return ExternalChart(_text(chart))


def _values(files: Files, text: Value, resource: Resource) -> Values:
    for site in text.sites:
        if _is_plain_file(site) and site.current == text.data:
            return Values(Written(files, site.node.source.path))
    if ":" not in _text(text.data) and text.is_unknown:
        raise pools.unreadable(resource)
    return Values(Fixed(_text(text.data)))


def _is_plain_file(site: Site) -> bool:
    return site.kind is Kind.TEXT and site.node.kind == "file" and site.node.text == site.current


def _parameter(entry: Value, block: str) -> dict[str, Any]:
    name, value, kind = (entry.get(key).plain for key in ("name", "value", "type"))
    if block == "set_list" and isinstance(value, Unknown):
        value = [value]
    text = f"{{{','.join(map(_text, value))}}}" if isinstance(value, list) else _text(value)
    return {"name": _text(name), "value": text, "type": kind}


def _text(data: object) -> str:
    return as_text(data) if isinstance(data, str | int | float | Unknown) else ""
