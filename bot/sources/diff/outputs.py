"""What a source renders to, as far as pools go, or as far as workloads do."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from bot.sources.deployers.deployed import DeployedSource, Opaque
from bot.sources.diff.matching import Source
from bot.sources.diff.objects import Name, name_of, workload_name_of
from bot.sources.documents import UNRENDERED, Object
from bot.sources.formats.helm import Chart, Release
from bot.sources.formats.manifests import Directory
from bot.sources.index.source_index import WORKLOAD_KINDS
from bot.sources.refusals import Refused

# Not Karpenter's labels alone, which any workload may select by.
_POOL = re.compile(
    r"""kind\W{1,6}(?i:NodePool|EC2NodeClass)\b|karpenter\.(sh|k8s\.aws)\\?/v\d"""
    r"|nodeClassRef|consolidat(ionPolicy|eAfter)|(ami|subnet)SelectorTerms"
    r"""|\brequirements["']?:[\s\S]{0,400}karpenter\."""
)
_WORKLOAD = re.compile(rf"kind\W{{1,6}}({'|'.join(WORKLOAD_KINDS)})\b")
DEPLOYERS = ("Application", "ApplicationSet", "HelmRelease")
_BORROWS = re.compile(r"^(dependencies|helmCharts):", re.MULTILINE)
_SETTINGS = (
    *("ConfigMap", "Secret", "Kustomization", "Component", "PatchTransformer", *DEPLOYERS),
    *("GitRepository", "OCIRepository", "HelmRepository", "HelmChart", "ArtifactGenerator"),
)


@dataclass
class Output:
    objects: list[Object] = field(default_factory=list)  # of the kinds that are asked for
    charts: list[Object] = field(default_factory=list)  # from elsewhere, each with its values
    failures: list[Refused] = field(default_factory=list)
    names: set[Name] = field(default_factory=set)


class Outputs:
    """Each source is rendered once."""

    def __init__(self, of_workloads: bool = False) -> None:
        self._name_of = workload_name_of if of_workloads else name_of
        self._may_define = _speaks_of_workloads if of_workloads else speaks_of_pools
        self._known: dict[Source, Output] = {}

    def __getitem__(self, source: Source) -> Output:
        if source not in self._known:
            self._known[source] = output = Output()
            for part in source:
                try:
                    found = _render(part, source, self._may_define)
                except Refused as refused:
                    output.failures.append(refused)
                    continue
                output.objects += filter(self._name_of, found)
                output.names.update(filter(None, map(self._name_of, found)))
                output.charts += (one for one in found if one.get("kind") == UNRENDERED)
        return self._known[source]


def speaks_of_pools(text: str) -> bool:
    return bool(_POOL.search(text))


def is_bystander(found: Object) -> bool:
    """Tell whether an object can give a pool nothing, being no pool, settings or deployer."""
    is_object = bool(found.get("apiVersion") and found.get("kind"))
    return is_object and not name_of(found) and found["kind"] not in _SETTINGS


def has_pool_values(charts: Sequence[Object]) -> bool:
    return speaks_of_pools(json.dumps(charts, default=str))


def may_hold_pools(source: Source) -> bool:
    """Tell by its text alone whether a source may hold pools."""
    for part in source:
        inline = str(part.definition.body.get("spec")) if part.definition else ""
        # A release reads all that installs its deployer, where other things' pools may be.
        parent = part.definition.parent if part.definition else None
        paths = part.reads
        if parent and isinstance(part.unit, Release):
            inline += "".join(_values_of(part.unit))
            paths = paths - parent.reads | {*part.value_files}
        if any(map(speaks_of_pools, (inline, *map(part.unit.files.read, paths)))):
            return True
    return False


def may_hold_workloads(source: Source) -> bool:
    """Tell by its text whether a source may hold workloads. A remote or packed chart may."""
    for part in source:
        unit, texts = part.unit, list(map(part.unit.files.read, part.reads))
        if isinstance(unit, Release):
            if not isinstance(unit.chart, Chart) or any(
                path.endswith(".tgz") for path in part.reads
            ):
                return True
            texts += map(unit.chart.files.read, unit.chart.paths())
        if any(_speaks_of_workloads(text) or _BORROWS.search(text) for text in texts):
            return True
    return False


def _speaks_of_workloads(text: str) -> bool:
    return bool(_WORKLOAD.search(text))


def _values_of(release: Release) -> Iterator[str]:
    for layer in release.layers:
        with suppress(Refused):
            yield str(layer.source.read({}))


def _render(
    deployed: DeployedSource, source: Source, may_define: Callable[[str], bool]
) -> Sequence[Object]:
    unit = deployed.unit
    if deployed.stopped:
        raise deployed.stopped
    if isinstance(unit, Opaque) and not unit.why:
        releases = (part.unit for part in source if isinstance(part.unit, Release))
        if any(unit.description == release.description for release in releases):
            return []  # the part of a release that is in another checkout
    if isinstance(unit, Directory):
        kept = (path for path in unit.manifests if may_define(unit.files.read(path)))
        return replace(unit, manifests=frozenset(kept)).render({})
    return deployed.remembered.render({})
