"""The edits to Terraform that might reach a goal, at the sites that its values come from."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from bot.sources.documents import dig, objects_in
from bot.sources.formats.goals import Alternatives, Goal, replacement
from bot.sources.formats.matching_values import matching_values, respelled
from bot.sources.formats.terraform.manifests import as_argument, as_manifest
from bot.sources.formats.terraform.rewrites import (
    Rewrite,
    in_template,
    reshaped,
    without_key,
    written,
)
from bot.sources.formats.terraform.values import Site, ValueKind, sketched
from bot.sources.patterns import UNKNOWN_MARK
from renderers import yaml_splice as yaml
from renderers.hcl_splice import Raw
from renderers.hcl_splice import written as spelt


def as_attempts(rewrites: Iterable[Rewrite]) -> Iterator[Alternatives]:
    """Yield an attempt for each rewrite. A literal replaces a variable only if that is shared."""
    for site, text in rewrites:
        yield [replacement(site.node.source.path, text, site.kind is ValueKind.REFERENCE)]


def at_sites(goal: Goal, sites: Sequence[Site]) -> Iterator[Rewrite]:
    """Yield the value changed where it may come from, then in texts. A reference is cut last."""
    for site in sorted(
        sites, key=lambda site: (site.kind is ValueKind.REFERENCE, site.kind is ValueKind.TEXT)
    ):
        if site.kind is ValueKind.TEXT:
            yield from _in_text(goal, site)
        elif goal.value is None:
            yield from _removed(goal, site)
        elif site.current or site.current in (False, 0):
            yield from _in_value(goal, site)


def new_fields(goal: Goal, sites: Sequence[Site]) -> Iterator[Rewrite]:
    """Yield the field added to the object that is its nearest parent, or that has its name."""
    if goal.value is None:
        return
    depth = max(
        length
        for length in range(len(goal.at))
        if yaml.value_at(goal.found, goal.at[:length]) is not None
    )
    parent, key = yaml.value_at(goal.found, goal.at[:depth]), str(goal.at[depth])
    objects = [
        site for site in sites if site.kind is ValueKind.LITERAL and isinstance(site.current, dict)
    ]
    for site in objects:
        if site.node.kind == "block" and as_manifest(sketched(site.current)) == parent:
            if depth >= len(goal.at) - 2:  # an attribute, where anything deeper is a block
                yield from written(_gap(site, as_argument(key)), goal.block(depth + 1))
        elif site.node.kind == "object" and _is_like(sketched(site.current), parent):
            yield from written(_gap(site, key), goal.block(depth + 1))
    # A chart or a template may read the setting from the entry that describes the object.
    entries = [dig(site.current, goal.name) for site in sites]
    for site in objects if isinstance(goal.value, str | int) else ():
        if site.node.kind == "object" and (
            dig(site.current, "name") == goal.name or site.current in entries
        ):
            yield from written(_gap(site, str(goal.at[-1])), goal.value)


def new_value(
    sites: Sequence[Site], release: Site, at: yaml.KeyPath, data: Any
) -> Iterator[Rewrite]:
    """Yield a chart's key written into each text or object of `values`, then into a new one."""
    if UNKNOWN_MARK.search(str(data)):
        return
    for site in sites:
        if site.kind is ValueKind.TEXT:
            with suppress(yaml.YamlError):
                yield from in_template(site, yaml.put(site.current, (0, *at), data))
        elif site.kind is ValueKind.LITERAL and site.node.kind == "object":
            # The object may be the values themselves, or any map on the way to the key.
            for depth in _depths_of(site, at, sites):
                inner = yaml.with_value(None, at[depth + 1 :], data)
                yield from written(_gap(site, str(at[depth])), inner)
    layer = Raw(f"yamlencode({spelt(yaml.with_value(None, at, data))})")
    yield from written(_gap(release, "values"), [layer])
    listed = release.node.attribute("values")
    for site in sites:
        if site.node is listed and listed.kind == "tuple":
            yield from written(site, [*site.current, layer])


def _depths_of(site: Site, at: yaml.KeyPath, sites: Sequence[Site]) -> Iterator[int]:
    """Yield the steps of the path that the object can hold: under no key, or the one before."""
    keys = {
        key
        for other in sites
        if isinstance(other.current, dict)
        for key, inner in other.current.items()
        if inner == site.current
    }
    yield from (depth for depth in range(len(at)) if (at[depth - 1] in keys if depth else not keys))


def _in_value(goal: Goal, site: Site) -> Iterator[Rewrite]:
    current = sketched(site.current)
    shapes = [*reshaped(site, goal.old, goal.value), *respelled(goal, current)]
    if (
        goal.added
        and isinstance(current, list)
        and all(_is_like(item, goal.added) for item in current)
    ):
        shapes.append([*site.current, goal.added])
    if site.kind is ValueKind.GAP and isinstance(current, list | dict):
        # A shared list is a default here, so this object gets a whole list of its own.
        matches = matching_values(goal, current)
        shapes += (yaml.with_value(current, at, value) for at, value in matches)
    for data in shapes:
        if not (site.kind is ValueKind.GAP and UNKNOWN_MARK.search(str(data))):
            yield from written(site, data)


def _in_text(goal: Goal, site: Site) -> Iterator[Rewrite]:
    """Change what a heredoc or a template renders, and carry that back to its lines."""
    text = site.current
    try:
        objects = objects_in(text)
    except yaml.YamlError:
        return
    settings = [
        ((*at, *goal.at), goal.value) for at, found in objects.items() if goal.is_document(found)
    ]
    for at, value in [*settings, *matching_values(goal, yaml.load(text))]:
        for attempt in goal.removals("", at) if value is None else [None]:
            with suppress(yaml.YamlError):
                after = attempt.rewrite(text) if attempt else yaml.put(text, at, value)
                yield from in_template(site, after)


def _removed(goal: Goal, site: Site) -> Iterator[Rewrite]:
    """Yield the key removed or set to null, which drops a chart's default."""
    key = str(goal.at[-1])
    if (
        site.kind is ValueKind.LITERAL
        and dig(site.current, key) == goal.old
        and not goal.is_stand_in
    ):
        yield from without_key(site, key)
    if (
        site.kind is ValueKind.LITERAL
        and dig(site.current, as_argument(key))
        and site.node.kind == "block"
    ):
        yield from without_key(site, as_argument(key))
    if any(True for _ in respelled(goal, site.current)):
        yield from written(site, None)


def _is_like(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one == other or bool(one.keys() & other.keys())
    return type(one) is type(other)


def _gap(site: Site, key: str) -> Site:
    return Site(ValueKind.GAP, site.node, None, (key,))
