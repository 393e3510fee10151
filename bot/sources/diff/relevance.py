"""Rule a changed file out before anything is listed or rendered. Most changes touch no pool."""

import posixpath

from bot.model.report import ClusterReport
from bot.sources.diff.outputs import is_bystander, speaks_of_pools
from bot.sources.documents import objects_in
from bot.sources.files import MANIFEST_SUFFIXES, Files
from renderers.yaml_splice import YamlError

_TEMPLATES = ("tpl", "tmpl", "sonnet", "Kustomization")


def may_matter(path: str, old: Files, new: Files, report: ClusterReport) -> bool:
    sides = (old, new)
    if any(
        path in side.links or side.chart_of(path) or speaks_of_pools(side.read(path))
        for side in sides
    ):
        return True
    if path.endswith(MANIFEST_SUFFIXES):
        # An overlay that lists a deleted file no longer builds.
        return path not in new.paths or not all(_only_bystanders(side.read(path)) for side in sides)
    name, sources = (
        posixpath.basename(path),
        [source for application in report.applications for source in application.sources],
    )
    return (
        path.endswith(_TEMPLATES)
        or any(source.plugin or name in str(source.helm) for source in sources)
        or any("plugin" in text for text in old.declaring("Application").values())
        or any("plugin" in text for text in old.declaring("ApplicationSet").values())
        or any(new.containing(name, (*MANIFEST_SUFFIXES, *_TEMPLATES)))
    )


def with_link_targets(paths: frozenset[str], old: Files, new: Files) -> frozenset[str]:
    """Add what each changed link points to."""
    targets = [side.links[path] for side in (old, new) for path in paths & side.links.keys()]
    return paths.union(targets, *(side.under(to) for side in (old, new) for to in targets))


def _only_bystanders(text: str) -> bool:
    try:
        found = objects_in(text).values()
    except YamlError:
        return False
    return not text or (bool(found) and all(map(is_bystander, found)))
