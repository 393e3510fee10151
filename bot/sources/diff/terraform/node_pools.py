"""The NodePools and EC2NodeClasses that differ between two evaluations of a root."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import deepcopy

from msgspec.structs import replace

from bot.model.difference import Difference, Lines, PoolChange
from bot.model.karpenter import NodePool
from bot.model.report import ClusterReport
from bot.model.text import listed, names
from bot.sources.deployers.recreation import HELM, Annotations, annotations_by_pool
from bot.sources.diff import objects
from bot.sources.diff.lines import changed_lines
from bot.sources.diff.rollouts import (
    chart_held_back,
    with_held_back,
    with_recreated,
    with_recreated_classes,
)
from bot.sources.documents import Object, dig, objects_in
from bot.sources.formats.helm import Chart
from bot.sources.formats.terraform import manifests, partial, releases
from bot.sources.formats.terraform.recreation import (
    destroys,
    forced_new,
    is_kept,
    rekeyed,
    triggered,
)
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.roots import EvaluatedRoot
from bot.sources.patterns import UNKNOWN_MARK
from bot.sources.refusals import Refused
from renderers.yaml_splice import YamlError

TYPES = (*manifests.BODIES, releases.RESOURCE)

_SPEAKS_OF_POOLS = re.compile(r"node[-_]?(pool|class)", re.IGNORECASE)

Deployer = tuple[EvaluatedRoot, Resource]


def deployers_in(plans: Sequence[EvaluatedRoot], also: Collection[str] = ()) -> Iterator[Deployer]:
    for plan in plans:
        for resource in plan.resources.values():
            if resource.type in TYPES and (
                resource.address in also or _may_hold_pools(plan, resource)
            ):
                yield plan, resource


def chart_paths(plan: EvaluatedRoot, resource: Resource) -> set[str]:
    chart = releases.chart_of(plan, resource) if resource.type == releases.RESOURCE else None
    return set(chart.paths()) if isinstance(chart, Chart) else set()


def rendered(plan: EvaluatedRoot, resource: Resource) -> list[Object] | None:
    """Return a resource's pools and classes, or None if some may be hidden."""
    try:
        if resource.type != releases.RESOURCE:
            found = list(objects_in(manifests.text_of(resource)).values())
        elif chart_paths(plan, resource):
            found = list(releases.release_of(plan, resource).render({}))
            return [manifest for manifest in found if objects.name_of(manifest)]
        else:
            return None
    except (Refused, YamlError):
        return None
    own = [manifest for manifest in found if objects.name_of(manifest)]
    is_named = not any(UNKNOWN_MARK.search(str(objects.name_of(manifest))) for manifest in own)
    return own if is_named and any("kind" in manifest for manifest in found) else None


def changes_between(
    before: Sequence[EvaluatedRoot],
    after: Sequence[EvaluatedRoot],
    paths: Collection[str],
    report: ClusterReport,
    lines: Sequence[Lines],
) -> Difference:
    known = {resource.address for _, resource in deployers_in([*before, *after])}
    old, new = list(deployers_in(before, known)), list(deployers_in(after, known))
    triggers, may_be_triggered = _triggers(old, new)
    recreated = triggers | dict(_recreated(old, new, paths))
    old, new = _touched(old, new, paths), _touched(new, old, paths)
    renders = [[rendered(*deployer) for deployer in side] for side in (old, new)]
    pairs = zip((*old, *new), (*renders[0], *renders[1]), strict=True)
    if unread := [resource.address for (_, resource), found in pairs if found is None]:
        cause = (
            f"The change reaches {names(unread)}, whose NodePools or classes cannot be rendered."
        )
        return Difference(unknown=(" ".join([cause, *_helm_failure([*new, *old])]),))
    was, now = (
        [partial.known_part(deepcopy(manifest)) for found in side for manifest in found or ()]
        for side in renders
    )
    earlier, later = (
        {objects.name_of(manifest): partial.unknown_parts(manifest) for manifest in side}
        for side in (was, now)
    )
    doubts = []
    for name, parts in later.items():
        had = earlier.get(name, {})
        if keys := [key for key in parts | had if parts.get(key) != had.get(key)]:
            doubts.append(f"In {name}, {names(keys)} may change: only Terraform can evaluate that.")
    if old and new:
        charts = {path for deployer in new for path in chart_paths(*deployer)}.intersection(paths)
        base, head = (side[0][0].root.layout.files for side in (old, new))
        lines = [*lines, *changed_lines(base, head, charts)]
    found = objects.changes_between(was, now, report, lines)
    live = {pool.name: pool for pool in report.node_pools}

    def filled(change: PoolChange) -> PoolChange:
        name, running = objects.Name(objects.POOL, change.name), live.get(change.name)
        return replace(
            change,
            before=_filled(change.before, running, earlier.get(name, {})),
            after=_filled(change.after, running, later.get(name, {})),
        )

    changes = (
        change
        for change in map(filled, found.pools)
        if change.faults or change.before != change.after
    )
    of_pools, of_classes = (
        {name.name: cause for name, cause in recreated.items() if name.kind == kind}
        for kind in objects.KINDS
    )
    found = with_recreated(replace(found, pools=tuple(changes)), of_pools, report)
    found = with_recreated_classes(found, of_classes, report, lines)
    found = with_held_back(found, dict(_held_back(old, new, paths)))
    return found + Difference(unknown=(*doubts, *may_be_triggered))


def _recreated(
    old: list[Deployer], new: list[Deployer], paths: Collection[str]
) -> Iterator[tuple[objects.Name, str]]:
    """Yield each pool or class that the apply deletes and creates again, with the cause."""
    earlier, later = (
        {
            name: (plan, resource, annotations)
            for plan, resource in _unsettled(ours, theirs, paths)
            for name, annotations in _annotations(rendered(plan, resource) or ()).items()
        }
        for ours, theirs in ((old, new), (new, old))
    )
    for name in sorted(earlier.keys() & later.keys()):
        (before, was, had), (after, now, annotations) = earlier[name], later[name]
        # A root in another folder may have another state.
        is_same_state = before.root.folder == after.root.folder
        cause = None
        if is_same_state and _deletes(was, had) and not is_kept(was, before, now, after):
            cause = rekeyed(was, "pool" if name.kind == objects.POOL else "class")
        elif now.type == releases.RESOURCE:
            cause = HELM.recreation(annotations)
        elif manifests.text_of(was) != manifests.text_of(now):
            cause = forced_new(now)
        if cause:
            yield name, cause


def _triggers(
    old: list[Deployer], new: list[Deployer]
) -> tuple[dict[objects.Name, str], list[str]]:
    """Return the objects that `replace_triggered_by` deletes, with the cause, and the doubts."""
    causes: dict[objects.Name, str] = {}
    doubts = []
    for after, now in new:
        earlier = (
            (plan, was)
            for plan, was in old
            if plan.root.folder == after.root.folder and is_kept(was, plan, now, after)
        )
        for before, was in earlier:
            if not (destroys(was) and (trigger := triggered(now, before, after))):
                continue
            found = rendered(before, was)
            deleted = [
                name for name, own in _annotations(found or ()).items() if _deletes(was, own)
            ]
            if found is None:
                doubts.append(f"{trigger.cause} Its NodePools or classes cannot be rendered.")
            elif trigger.is_sure:
                causes |= dict.fromkeys(deleted, trigger.cause)
            elif deleted:
                doubts.append(f"The apply may delete {listed(map(str, deleted))}. {trigger.cause}")
    return causes, doubts


def _deletes(resource: Resource, annotations: Annotations) -> bool:
    """Tell whether destroying the resource deletes an object with these annotations."""
    is_kept_by_helm = annotations.get("helm.sh/resource-policy") == "keep"
    return destroys(resource) and not (resource.type == releases.RESOURCE and is_kept_by_helm)


def _annotations(found: Iterable[Object]) -> dict[objects.Name, Annotations]:
    written = {
        name: dig(one, "metadata", "annotations") for name, one in objects.by_name(found).items()
    }
    return {name: own if isinstance(own, dict) else {} for name, own in written.items()}


def _held_back(
    old: list[Deployer], new: list[Deployer], paths: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield each pool of a release whose change the apply would not deploy, with the cause."""
    earlier = {resource.state_address: (plan, resource) for plan, resource in old}
    for plan, resource in new:
        if resource.type != releases.RESOURCE or resource.state_address not in earlier:
            continue
        before, was = earlier[resource.state_address]
        of_chart = None
        # With any other setting, Terraform upgrades the release to the chart as it is.
        if was.settings.plain == resource.settings.plain:
            sides = releases.release_of(before, was), releases.release_of(plan, resource)
            of_chart = chart_held_back(*sides, paths)
        for name, annotations in annotations_by_pool(rendered(plan, resource) or ()).items():
            if cause := of_chart or HELM.omission(annotations):
                yield name, cause


def _unsettled(
    ours: list[Deployer], theirs: list[Deployer], paths: Collection[str]
) -> list[Deployer]:
    """Keep those that the other side lacks at their address, or has with other inputs."""
    others = {resource.state_address: resource.settings.plain for _, resource in theirs}
    return [
        (plan, resource)
        for plan, resource in ours
        if others.get(resource.state_address) != resource.settings.plain
        or not chart_paths(plan, resource).isdisjoint(paths)
    ]


def _helm_failure(deployers: Sequence[Deployer]) -> list[str]:
    """Say why the first local chart that fails to render does."""
    for plan, resource in deployers:
        try:
            if chart_paths(plan, resource):
                releases.release_of(plan, resource).render({})
        except Refused as refused:
            return [str(refused)]
    return []


def _filled(pool: NodePool | None, live: NodePool | None, parts: Object) -> NodePool | None:
    return (
        replace(pool, spec=partial.filled(pool.spec, live.spec, parts)) if pool and live else pool
    )


def _touched(
    ours: list[Deployer], theirs: list[Deployer], paths: Collection[str]
) -> list[Deployer]:
    others = [resource.settings.plain for _, resource in theirs]
    return [
        (plan, resource)
        for plan, resource in ours
        if resource.settings.plain not in others
        or not chart_paths(plan, resource).isdisjoint(paths)
    ]


def _may_hold_pools(plan: EvaluatedRoot, resource: Resource) -> bool:
    if own := chart_paths(plan, resource):
        texts = map(plan.root.layout.files.read, own)
        return any("karpenter" in text and _SPEAKS_OF_POOLS.search(text) for text in texts)
    if resource.type == releases.RESOURCE:
        return bool(_SPEAKS_OF_POOLS.search(f"{resource.address} {resource.settings.plain}"))
    text = manifests.text_of(resource)
    if "kind" in text:
        return any(kind.lower() in text.lower() for kind in objects.KINDS)
    return bool(_SPEAKS_OF_POOLS.search(resource.address) or "karpenter" in resource.address)
