"""NodePools that Terraform applies as manifests."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from msgspec.structs import replace

from bot.model.changes import CONSOLIDATE_AFTER, POLICY, Change, apply_changes, change_to
from bot.model.edits import Edit
from bot.model.karpenter import NodePool, NodePoolSpec
from bot.sources import v1beta1
from bot.sources.documents import Object, dig, is_kind, objects_in
from bot.sources.files import Files
from bot.sources.formats.terraform import functions, partial
from bot.sources.formats.terraform.owners import Candidate, Owner
from bot.sources.formats.terraform.recreation import forced_new
from bot.sources.formats.terraform.resources import Resource
from bot.sources.formats.terraform.rewrites import Rewrite, in_template, rewrites, written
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
from bot.sources.manifests import Manifest
from bot.sources.proof import differences, is_pool, prove, read_pool
from bot.sources.refusals import Code, Refused, recreates
from renderers import yaml_splice as yaml

BODIES = {"kubectl_manifest": "yaml_body", "kubernetes_manifest": "manifest"}


def candidates(plan: Plan, live: NodePool, changes: Sequence[Change]) -> Iterator[Candidate]:
    for resource in plan.resources.values():
        for found in _objects(resource) if resource.type in BODIES else ():
            name = str(dig(found, "metadata", "name"))
            if is_pool(found, live.name):
                fault = fault_of(found, resource, live, changes)
                yield Candidate(plan, resource, plan.clusters, fault)
            elif is_kind(found, "karpenter.sh", "NodePool") and _may_be(name, live.name):
                yield Candidate(plan, resource, plan.clusters, unreadable(resource), is_named=False)


def fault_of(
    found: Object, resource: Resource, live: NodePool, changes: Sequence[Change]
) -> Refused | None:
    """One that already has the change counts too: it may be merged and not yet applied."""
    try:
        spec = read_pool(found, resource.place).spec
    except Refused as refused:
        return unreadable(resource) if UNKNOWN_MARK.search(str(found)) else refused
    if partial.hides(found, changes):
        return unreadable(resource)
    # The API server drops `kubelet` from a v1 pool.
    known = replace(partial.as_far_as_known(live.spec, found, spec), kubelet=spec.kubelet)
    if not (differences(spec, known) and differences(spec, apply_changes(known, changes))):
        return None
    if UNKNOWN_MARK.search(str(found.get("spec"))):
        return unreadable(resource)
    settings = ", ".join(differences(spec, known))
    cause = f"Terraform and the live pool differ ({settings}). Bring them into line first."
    return Refused(Code.DRIFTED, cause, resource.place)


def edit(owner: Owner, name: str, changes: Sequence[Change]) -> Edit:
    trials = Trials(owner)
    for change in changes:
        change_pool(trials, name, change, _objects, sites_in(_body(trials.resource)))
    if trials.edited and (cause := forced_new(owner.resource)):
        raise recreates("the pool", cause, owner.resource.place)
    return trials.edit()


def change_pool(
    trials: Trials,
    name: str,
    change: Change,
    render: Callable[[Resource], Sequence[Object]],
    sites: Sequence[Site],
    additions: Iterable[Rewrite] = (),
) -> None:
    resource = trials.resource
    before = render(resource)
    pool = next(found for found in before if is_pool(found, name))
    spec = read_pool(pool, resource.place).spec
    wanted = apply_changes(spec, [change])
    if not differences(spec, wanted):
        return

    def is_wanted(edited: Resource) -> bool:
        try:
            after = render(edited)
            prove(before, after, name, wanted, resource.place)
        except Refused:
            return False
        return all(_suits_its_version(found) for found in after if is_pool(found, name))

    in_texts = (
        rewrite
        for site in sites
        if site.kind is Kind.TEXT
        for text in _rerendered(trials.files, site, name, spec, change)
        for rewrite in in_template(site, text)
    )
    in_values = _in_values(sites, pool, spec, change)
    trials.make(change.field, chain(in_values, in_texts, additions), is_wanted)


def _suits_its_version(pool: Object) -> bool:
    policy, delay = (dig(pool, "spec", "disruption", key) for key in (POLICY, CONSOLIDATE_AFTER))
    return not str(pool.get("apiVersion")).endswith("v1beta1") or v1beta1.allows(policy, delay)


def _in_values(
    sites: Sequence[Site], pool: Object, spec: NodePoolSpec, change: Change
) -> Iterator[Rewrite]:
    old, new = _plain(_current(spec, change)), _plain(change.after)
    if isinstance(new, list) and old is None:
        entry = {"key": change.field, "operator": "In", "values": new}
        for site in sites:
            if isinstance(site.current, list) and any(
                dig(each, "operator") for each in site.current
            ):
                yield from (
                    written(site, [*site.current, entry]) if site.kind is Kind.LITERAL else ()
                )
        return
    disruption = dig(pool, "spec", "disruption")
    if isinstance(new, str) and dig(disruption, change.field) is None:
        block = {change.field: new}
        block.setdefault(CONSOLIDATE_AFTER, spec.consolidate_after)  # required once it exists
        holder, key, data = (
            (disruption, change.field, new)
            if disruption
            else (pool.get("spec"), "disruption", block)
        )
        for site in sites:
            if site.kind is Kind.LITERAL and site.current == holder:
                yield from written(Site(Kind.GAP, site.node, None, (key,)), data)
    values = [site for site in sites if site.current or site.current is False]
    yield from rewrites(values, old, new)
    yield from _in_requirements(sites, change.field, old, new)
    if isinstance(new, str):
        # A chart or a template may read the setting from the object that describes this pool.
        name = dig(pool, "metadata", "name")
        owns = [dig(site.current, name) for site in sites]
        for site in sites:
            is_own = dig(site.current, "name") == name or site.current in owns
            if site.kind is Kind.LITERAL and site.node.kind == "object" and is_own:
                yield from written(Site(Kind.GAP, site.node, None, (change.field,)), new)


def _in_requirements(sites: Sequence[Site], key: str, old: Any, new: Any) -> Iterator[Rewrite]:
    """Where a shared list of requirements is a default, this pool gets a whole list of its own."""
    for site in sites:
        if (
            site.kind is Kind.GAP
            and isinstance(site.current, list)
            and not UNKNOWN_MARK.search(str(site.current))
        ):
            entries = [
                each | {"values": new}
                if (dig(each, "key"), dig(each, "values")) == (key, old)
                else each
                for each in site.current
            ]
            yield from written(site, entries) if entries != site.current else ()


def _rerendered(
    files: Files, site: Site, name: str, spec: NodePoolSpec, change: Change
) -> Iterator[str]:
    """What a template might have to render: the changed pool, or changed values for one."""
    text, place = site.current, site.node.place
    with suppress(yaml.YamlError, Refused):
        for at, found in objects_in(text).items():
            if is_pool(found, name):
                with suppress(Refused):  # an unknown part may leave it invalid
                    manifest = Manifest(files, place, text, at, read_pool(found, place))
                    yield from filter(None, [manifest.edited([change])])
            may_hold = is_pool(found, name) or "kind" not in found
            if may_hold and (old := _plain(_current(spec, change))):
                paths = _paths_to(old, found, at)
                yield from (yaml.set_value(text, path, change.after) for path in paths)


def _paths_to(sought: object, data: object, at: yaml.KeyPath) -> Iterator[yaml.KeyPath]:
    if data == sought:
        yield at
    elif isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _paths_to(sought, item, (*at, key))


def _current(spec: NodePoolSpec, change: Change) -> str | tuple[str, ...] | None:
    return change_to(spec, change.field, change.after).before


def _body(resource: Resource) -> Value:
    return resource.settings.get(BODIES[resource.type])


def text_of(resource: Resource) -> str:
    body = _body(resource)
    text = functions.call("jsonencode", [body]) if isinstance(body.data, dict) else body
    return as_text(text.data) if isinstance(text.data, str | Unknown) else ""


def _objects(resource: Resource) -> list[Object]:
    if "NodePool" not in (text := text_of(resource)):
        return []
    try:
        return [*map(partial.known_part, objects_in(text).values())]
    except yaml.YamlError:
        return []


def _plain(value: str | tuple[str, ...] | None) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _may_be(sketch: str, name: str) -> bool:
    return bool(UNKNOWN_MARK.search(sketch)) and Unknown(sketch).may_be(name)


def unreadable(resource: Resource) -> Refused:
    cause = (
        "The pool depends on something that is not in the repository, or that only Terraform "
        "can evaluate."
    )
    return Refused(Code.UNREADABLE, cause, resource.place)
