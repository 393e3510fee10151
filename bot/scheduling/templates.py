"""What a pool's next node would look like: its labels, taints, size and possible zones."""

import itertools
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from enum import StrEnum
from functools import cached_property
from operator import attrgetter

from msgspec.structs import replace

from bot.model import keys
from bot.model.karpenter import NodeClass, NodePool
from bot.model.labels import Labels, Requirement, Selector, matches, selector_of, with_aliases
from bot.model.node_groups import group_capacity_type
from bot.model.nodes import CapacityType, Node, Taint
from bot.model.quantity import GIB
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.resources import Resources
from bot.scheduling.addresses import Addresses, addresses_in
from bot.scheduling.availability import Availability
from bot.scheduling.catalogue import Catalogue, InstanceType
from bot.scheduling.kubelet import NodeSizing, is_windows, karpenter_sizing
from bot.scheduling.node_rules import lasting_taints
from bot.scheduling.sizes import NodeSizes, smallest_of_each_type

_WELL_KNOWN_DOMAINS = ("kubernetes.io", "k8s.aws", "karpenter.sh", keys.AUTO_MODE_DOMAIN)
_MOST_SITES = 64
_WINDOWS_BUILD = "node.kubernetes.io/windows-build"
# Karpenter's pkg/apis/v1/labels.go.
_WINDOWS_BUILDS = {
    "Windows2019": "10.0.17763",
    "Windows2022": "10.0.20348",
    "Windows2025": "10.0.26100",
}
_FAMILY_BY_OS_IMAGE = (
    ("Bottlerocket", "Bottlerocket"),
    ("Amazon Linux 2023", "AL2023"),
    ("Amazon Linux 2", "AL2"),
)
_AUTO_MODE_DISK_BYTES = 80 * GIB
_SETUP = attrgetter("node_class_group", "node_class", "kubelet")
_PER_NODE_LABELS = (
    keys.HOSTNAME,
    keys.ZONE,
    keys.ZONE_ID,
    keys.INSTANCE_TYPE,
    keys.ARCH,
    keys.CAPACITY_TYPE,
)


class Offering(Record):
    instance: InstanceType
    capacity_type: CapacityType


def is_spot(offering: Offering) -> bool:
    return offering.capacity_type == "spot"


class TypeFault(StrEnum):
    """Why a type that the requirements allow would give no working node."""

    NOT_SOLD = "not-sold"
    NOT_IN_EVERY_ZONE = "not-in-every-zone"  # of a node group
    NOT_IN_AUTO_MODE = "not-in-auto-mode"
    NO_IMAGE = "no-image"
    NO_ROOM = "no-room"
    NO_ADDRESSES = "no-addresses"


class NodeTemplate(ABC):
    nodes: list[Node]  # today's
    requirements: Selector
    implied: Selector = ()  # what holds under any requirements
    taints: tuple[Taint, ...]
    sites: list[Labels]  # the labels that are picked at launch besides the type, such as the zone
    sizes: NodeSizes
    availability: Availability

    @abstractmethod
    def labels(self, offering: Offering, site: Labels) -> dict[str, str]: ...

    @cached_property
    def labelling(self) -> Hashable:
        """Equal for templates whose `labels` agree."""
        return object()

    @cached_property
    def zones(self) -> tuple[str | None, ...]:
        return tuple(dict.fromkeys(site.get(keys.ZONE) for site in self.sites))

    def obstacle(self, instance: InstanceType) -> TypeFault | None:
        """Return what keeps the type from giving a working node in any zone, if anything does."""
        if not any(self.availability.may_sell(instance, zone) for zone in self.zones):
            return TypeFault.NOT_SOLD
        if not _has_image(instance, self.sizes.node_class):
            return TypeFault.NO_IMAGE
        size = self.sizes.allocatable(instance)
        # Karpenter's utils/resources/resources.go: nothing fits a type with any amount below zero.
        if min(size.amounts().values()) < 0:
            return TypeFault.NO_ROOM
        return None if size.pods else TypeFault.NO_ADDRESSES

    def launches(self, instance: InstanceType, site: Labels) -> bool:
        is_sold = self.availability.may_sell(instance, site.get(keys.ZONE))
        return is_sold and self.obstacle(instance) is None


def _has_image(instance: InstanceType, node_class: NodeClass) -> bool:
    """Follow Karpenter's instancetype/compatibility and amifamily/ami.go (MapToInstanceTypes)."""
    if node_class.ami_family == "AL2023" and instance.family == "a1":
        return False
    if is_windows(node_class) and instance.arch != "amd64":
        return False
    if node_class.ami_alias or not node_class.amis:  # an alias has an image for each architecture
        return True
    labels = instance.labels()
    return any(
        matches(tuple(filter(_is_of_the_type, ami.requirements)), labels) for ami in node_class.amis
    )


def _is_of_the_type(entry: Requirement) -> bool:
    return entry.key == keys.ARCH or "/instance-" in entry.key


def _family_of(nodes: Sequence[Node]) -> str:
    """Return the AMI family that the nodes show."""
    if any(node.labels.get(keys.OS) == "windows" for node in nodes):
        return "Windows"
    for prefix, family in _FAMILY_BY_OS_IMAGE:
        if any((node.os_image or "").startswith(prefix) for node in nodes):
            return family
    return "Custom"


class GroupTemplate(NodeTemplate):
    """A managed node group is not in the cluster, so what all its nodes share stands for it."""

    def __init__(self, nodes: list[Node], report: ClusterReport, catalogue: Catalogue) -> None:
        self.nodes = nodes
        nodes = nodes or _one_in_each_zone(report)
        first = nodes[0]
        self.requirements = (
            Requirement(
                keys.INSTANCE_TYPE, "In", tuple(sorted({n.instance_type or "" for n in nodes}))
            ),
            Requirement(keys.CAPACITY_TYPE, "In", (first.capacity_type,)),
        )
        lasting = lasting_taints(first)
        self.taints = tuple(
            taint for taint in lasting if all(taint in node.taints for node in nodes)
        )
        self.sites = _zone_sites(
            {node.zone: node.labels.get(keys.ZONE_ID, "") for node in nodes if node.zone}
        )
        anywhere = smallest_of_each_type(report.nodes, catalogue)
        node_class = NodeClass("", _family_of(self.nodes))
        sizing = NodeSizing("node-group", addresses_in(report))
        self.sizes = NodeSizes(catalogue, node_class, self.nodes, anywhere, sizing)
        self.availability = Availability(report)
        self._shared = {
            key: value
            for key, value in first.labels.items()
            if keys.ALIASES.get(key, key) not in _PER_NODE_LABELS
            and all(node.labels.get(key) == value for node in nodes)
        }

    def labels(self, offering: Offering, site: Labels) -> dict[str, str]:
        own = {
            keys.INSTANCE_TYPE: offering.instance.name,
            keys.ARCH: offering.instance.arch,
            keys.GROUP_CAPACITY_TYPE: group_capacity_type(offering.capacity_type),
        }
        return with_aliases({**self._shared, **own, **site})

    def obstacle(self, instance: InstanceType) -> TypeFault | None:
        """Ask for every zone too, since an Auto Scaling group launches in each of them."""
        if found := super().obstacle(instance):
            return found
        if self.sizes.is_measured(instance) or self.availability.may_sell_in_all(
            instance, self.zones
        ):
            return None
        return TypeFault.NOT_IN_EVERY_ZONE

    def launches(self, instance: InstanceType, site: Labels) -> bool:
        return self.obstacle(instance) is None


def _one_in_each_zone(report: ClusterReport) -> list[Node]:
    """Return stand-ins for a group with no nodes: one Linux node in each of the cluster's zones."""
    wanted = (keys.ZONE, keys.ZONE_ID, keys.REGION)
    nodes = {node.zone: node for node in report.nodes}.values()
    places = [{key: n.labels[key] for key in wanted if key in n.labels} for n in nodes]
    return [Node("", {keys.OS: "linux"} | labels, Resources()) for labels in places or [{}]]


class _Setup(Record):
    """What the pools that set their nodes up in the same way have in common."""

    node_class: NodeClass
    zones: dict[str, str]  # the id of each
    sizes: NodeSizes
    availability: Availability


class NodeSurvey:
    """What templates read from a report's nodes. It holds for any patch that leaves those alone."""

    def __init__(self, report: ClusterReport, catalogue: Catalogue) -> None:
        self.region = report.region
        self.by_pool: dict[str | None, list[Node]] = defaultdict(list)
        for node in report.nodes:
            self.by_pool[node.node_pool].append(node)
        self._report = report
        self._nodes = report.nodes
        self._catalogue = catalogue
        self._zones: dict[frozenset[str], dict[str, str]] = {}
        self._sizes: dict[tuple[frozenset[str], NodeSizing], list[tuple[NodeClass, NodeSizes]]] = {}

    def zones(self, pools: frozenset[str]) -> dict[str, str]:
        """Return the id of each zone that the pools run in, or that the cluster does if none."""
        if pools not in self._zones:
            nodes = self._nodes_of(pools) or self._nodes
            self._zones[pools] = {n.zone: n.labels.get(keys.ZONE_ID, "") for n in nodes if n.zone}
        return self._zones[pools]

    def sizes(self, node_class: NodeClass, pools: frozenset[str], sizing: NodeSizing) -> NodeSizes:
        """Return the sizes of the class's next nodes, measured on the nodes of `pools`."""
        known = self._sizes.setdefault((pools, sizing), [])
        for its_class, sizes in known:
            if its_class == node_class:
                return sizes
        alike = self._nodes_of(pools)
        sizes = NodeSizes(self._catalogue, node_class, alike, self._smallest, sizing)
        known.append((node_class, sizes))
        return sizes

    @cached_property
    def availability(self) -> Availability:
        return Availability(self._report)

    @cached_property
    def addresses(self) -> Addresses | None:
        return addresses_in(self._report)

    @cached_property
    def _smallest(self) -> dict[str, Node]:
        return smallest_of_each_type(self._nodes, self._catalogue)

    def _nodes_of(self, pools: frozenset[str]) -> list[Node]:
        return [node for node in self._nodes if node.node_pool in pools]


def karpenter_templates(
    report: ClusterReport,
    catalogue: Catalogue,
    outdated: Collection[str] = (),
    names: Collection[str] | None = None,
    survey: NodeSurvey | None = None,
) -> dict[str, NodeTemplate]:
    """Return the template of each NodePool, or of those in `names`.

    The nodes of `outdated` pools were set up otherwise, so their sizes say nothing of the next.
    Calls that share a `survey` read no node again, and their launchers share their new nodes.
    """
    survey = survey or NodeSurvey(report, catalogue)
    setups: dict[str, _Setup] = {}
    templates: dict[str, NodeTemplate] = {}
    for pool in report.node_pools:
        if names is not None and pool.name not in names:
            continue
        if pool.name not in setups:
            alike = [other for other in report.node_pools if _set_up_alike(other, pool)]
            setup = _setup_of(alike, report, survey, outdated)
            setups |= {other.name: setup for other in alike}
        nodes, region = survey.by_pool[pool.name], survey.region or ""
        templates[pool.name] = KarpenterTemplate(pool, nodes, setups[pool.name], region)
    return templates


class KarpenterTemplate(NodeTemplate):
    def __init__(self, pool: NodePool, nodes: list[Node], setup: _Setup, region: str) -> None:
        self._pool = pool
        self._setup = setup
        self._region = region
        self.nodes = nodes
        self.requirements = pool.spec.requirements
        self.implied = selector_of(pool.spec.labels)
        self.taints = pool.spec.taints
        self.sites = self._sites()
        self.sizes = setup.sizes
        self.availability = setup.availability

    def labels(self, offering: Offering, site: Labels) -> dict[str, str]:
        own = offering.instance.labels(self._pool.spec.label_domain)
        return with_aliases(
            {**self._common_labels, **own, keys.CAPACITY_TYPE: offering.capacity_type, **site}
        )

    @cached_property
    def labelling(self) -> Hashable:
        return self._pool.spec.label_domain, frozenset(self._common_labels.items())

    def obstacle(self, instance: InstanceType) -> TypeFault | None:
        # The EKS guide, automode-learn-instances.
        is_tiny = instance.vcpus < 2 or instance.size in ("nano", "micro", "small")
        if self._pool.spec.auto_mode and is_tiny:
            return TypeFault.NOT_IN_AUTO_MODE
        return super().obstacle(instance)

    def _sites(self) -> list[Labels]:
        custom = [
            [{key: value} for value in values] for key, values in self._custom_values().items()
        ]
        every = (
            {key: value for part in parts for key, value in part.items()}
            for parts in itertools.product(*custom, _zone_sites(self._setup.zones))
        )
        allowed = (site for site in every if allows_given(self.requirements, with_aliases(site)))
        return list(itertools.islice(allowed, _MOST_SITES))

    @cached_property
    def _common_labels(self) -> dict[str, str]:
        spec = self._pool.spec
        labels = self._image_labels() | {
            keys.NODE_POOL: self._pool.name,
            keys.REGION: self._region,
            keys.COMPUTE_TYPE: "auto" if spec.auto_mode else "",
            f"{spec.label_domain}/{'' if spec.auto_mode else 'ec2'}nodeclass": spec.node_class,
            f"{spec.label_domain}/instance-tenancy": "default",
            "karpenter.sh/initialized": "true",
            "karpenter.sh/registered": "true",
        }
        return {key: value for key, value in labels.items() if value} | spec.labels

    def _image_labels(self) -> dict[str, str]:
        """Return the labels that the image decides. Of a custom one, only today's nodes tell."""
        node_class = self._setup.node_class
        if build := _WINDOWS_BUILDS.get(node_class.ami_family):
            return {keys.OS: "windows", _WINDOWS_BUILD: build}
        if node_class.ami_alias or not self.nodes:
            return {keys.OS: "windows" if is_windows(node_class) else "linux"}
        labels = self.nodes[0].labels
        return {
            keys.OS: labels.get(keys.OS, "linux"),
            _WINDOWS_BUILD: labels.get(_WINDOWS_BUILD, ""),
        }

    def _custom_values(self) -> dict[str, list[str]]:
        """Return the values worth trying for each custom label that the pool requires."""
        values: dict[str, list[str]] = {}
        for entry in self._pool.spec.requirements:
            if (
                is_well_known(entry.key)
                or entry.allows(None)
                or entry.key in self._pool.spec.labels
            ):
                continue
            running = {node.labels.get(entry.key, "") for node in self.nodes}
            listed = entry.values if entry.operator == "In" else ()
            known = {*values.get(entry.key, ()), *listed, *running} - {""}
            values[entry.key] = sorted(known) or ["any"]
        return values


def is_well_known(key: str) -> bool:
    return key.rpartition("/")[0].endswith(_WELL_KNOWN_DOMAINS)


def _set_up_alike(one: NodePool, other: NodePool) -> bool:
    return bool(_SETUP(one.spec) == _SETUP(other.spec))


def _setup_of(
    pools: list[NodePool], report: ClusterReport, survey: NodeSurvey, outdated: Collection[str]
) -> _Setup:
    node_class = node_class_of(pools[0], report)
    if pools[0].spec.auto_mode:  # it has a CNI and a Karpenter of its own
        sizing = NodeSizing("auto-mode")
    else:
        sizing = karpenter_sizing(report.karpenter, survey.addresses)
    current = frozenset(pool.name for pool in pools if pool.name not in outdated)
    zones = node_class.zones or _zones_in_use(pools, survey)
    return _Setup(node_class, zones, survey.sizes(node_class, current, sizing), survey.availability)


def zones_for(pool: NodePool, report: ClusterReport) -> dict[str, str]:
    """Return the pool's zones with their ids: its class's, or else those of pools like it."""
    alike = [other for other in report.node_pools if _set_up_alike(other, pool)]
    return node_class_of(pool, report).zones or _zones_in_use(alike, NodeSurvey(report, {}))


def _zones_in_use(pools: list[NodePool], survey: NodeSurvey) -> dict[str, str]:
    lists = (r for pool in pools for r in pool.spec.requirements if r.operator == "In")
    asked = (zone for entry in lists if entry.key == keys.ZONE for zone in entry.values)
    seen = survey.zones(frozenset(pool.name for pool in pools))
    return {zone: "" for zone in asked if _is_zone_of(zone, survey.region)} | seen


def is_in_region(zone: str, report: ClusterReport) -> bool:
    return _is_zone_of(zone, report.region)


def _is_zone_of(zone: str, region: str | None) -> bool:
    return region is None or bool(re.fullmatch(rf"{re.escape(region)}([a-z]|-.+)", zone))


def node_class_of(pool: NodePool, report: ClusterReport) -> NodeClass:
    """Return the pool's class, or the defaults if the report lacks it."""
    spec = pool.spec
    classes, default = report.node_classes, NodeClass(spec.node_class)
    if spec.auto_mode:
        classes = report.auto_mode_classes
        default = NodeClass(spec.node_class, "Bottlerocket", disk_bytes=_AUTO_MODE_DISK_BYTES)
    found = next((named for named in classes if named.name == spec.node_class), default)
    return replace(found, kubelet=spec.kubelet) if spec.kubelet else found


def _zone_sites(zones: dict[str, str]) -> list[Labels]:
    return [
        {keys.ZONE: zone} | ({keys.ZONE_ID: zone_id} if zone_id else {})
        for zone, zone_id in sorted(zones.items())
    ] or [{}]


def allows_given(requirements: Selector, labels: Labels) -> bool:
    """Tell whether the labels meet the requirements on the keys that they have."""
    return all(entry.allows(labels[entry.key]) for entry in requirements if entry.key in labels)
