"""What a source renders to, as far as pools go."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bot.sources.deployers.deployed import DeployedSource, Opaque
from bot.sources.diff.matching import Source
from bot.sources.diff.objects import Name, by_name, name_of
from bot.sources.documents import UNRENDERED, Object
from bot.sources.formats.helm import Release
from bot.sources.formats.manifests import Directory
from bot.sources.refusals import Refused

# Not Karpenter's labels alone, which any workload may select by.
_POOL = re.compile(
    r"""kind\W{1,6}(?i:NodePool|EC2NodeClass)\b|karpenter\.(sh|k8s\.aws)\\?/v\d"""
    r"|nodeClassRef|consolidat(ionPolicy|eAfter)|(ami|subnet)SelectorTerms"
    r"""|\brequirements["']?:[\s\S]{0,400}karpenter\."""
)
DEPLOYERS = ("Application", "ApplicationSet", "HelmRelease")
_SETTINGS = (
    *("ConfigMap", "Secret", "Kustomization", "Component", "PatchTransformer", *DEPLOYERS),
    *("GitRepository", "OCIRepository", "HelmRepository", "HelmChart", "ArtifactGenerator"),
)


@dataclass
class Output:
    objects: list[Object] = field(default_factory=list)  # NodePools and EC2NodeClasses
    charts: list[Object] = field(default_factory=list)  # from elsewhere, each with its values
    failures: list[Refused] = field(default_factory=list)

    @property
    def names(self) -> set[Name]:
        return set(by_name(self.objects))


class Outputs:
    """Each source is rendered once."""

    def __init__(self) -> None:
        self._known: dict[Source, Output] = {}

    def __getitem__(self, source: Source) -> Output:
        if source not in self._known:
            self._known[source] = output = Output()
            for each in source:
                try:
                    found = _render(each, source)
                except Refused as refused:
                    output.failures.append(refused)
                    continue
                output.objects += filter(name_of, found)
                output.charts += (one for one in found if one.get("kind") == UNRENDERED)
        return self._known[source]


def speaks_of_pools(text: str) -> bool:
    return bool(_POOL.search(text))


def is_bystander(found: Object) -> bool:
    """An object that can give a pool nothing: no pool, no settings and no deployer."""
    is_object = bool(found.get("apiVersion") and found.get("kind"))
    return is_object and not name_of(found) and found["kind"] not in _SETTINGS


def has_pool_values(charts: Sequence[Object]) -> bool:
    return speaks_of_pools(json.dumps(charts, default=str))


def may_hold_pools(source: Source) -> bool:
    """By its text alone."""
    for each in source:
        inline = str(each.definition.body.get("spec")) if each.definition else ""
        # A release reads all that installs its deployer, where other things' pools may be.
        parent = each.definition.parent if each.definition else None
        paths = each.reads
        if parent and isinstance(each.unit, Release):
            inline += "".join(_values_of(each.unit))
            paths = paths - parent.reads | {*each.value_files}
        if any(map(speaks_of_pools, (inline, *map(each.unit.files.read, paths)))):
            return True
    return False


def _values_of(release: Release) -> Iterator[str]:
    for layer in release.layers:
        with suppress(Refused):
            yield str(layer.source.read({}))


def _render(deployment: DeployedSource, source: Source) -> Sequence[Object]:
    unit = deployment.unit
    if deployment.stopped:
        raise deployment.stopped
    if isinstance(unit, Opaque) and not unit.why:
        releases = (each.unit for each in source if isinstance(each.unit, Release))
        if any(unit.description == release.description for release in releases):
            return []  # the part of a release that is in another checkout
    if isinstance(unit, Directory):
        kept = (path for path in unit.manifests if speaks_of_pools(unit.files.read(path)))
        return replace(unit, manifests=frozenset(kept)).render({})
    return deployment.remembered.render({})
