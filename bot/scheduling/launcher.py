"""The nodes that a NodePool could launch."""

import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from bot.model import keys
from bot.model.karpenter import NodeClass, NodePool
from bot.model.labels import Labels, Selector, matches, selector_of
from bot.model.nodes import CapacityType, Node
from bot.model.pods import Pod
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.resources import Resources
from bot.scheduling.catalogue import Catalogue, InstanceType
from bot.scheduling.daemons import Daemons
from bot.scheduling.node_rules import selector_rejection, taint_rejection
from bot.scheduling.scheduler import Host, Scheduler
from bot.scheduling.sizes import NodeSizes
from bot.scheduling.volumes import with_aliases

_CAPACITY_TYPES: tuple[CapacityType, ...] = ("on-demand", "spot")
_WELL_KNOWN_DOMAINS = ("kubernetes.io", "k8s.aws", "karpenter.sh", keys.AUTO_MODE_DOMAIN)
_MOST_SITES = 64


class Offering(Record):
    instance: InstanceType
    capacity_type: CapacityType


class _Blueprint(NamedTuple):
    node: Node
    daemons: list[Pod]
    room: Resources


class Launcher:
    def __init__(
        self, pool: NodePool, report: ClusterReport, catalogue: Catalogue, scheduler: Scheduler
    ) -> None:
        self.pool = pool
        self._report = report
        self._catalogue = catalogue
        self._scheduler = scheduler
        self._hosts = [h for h in scheduler.hosts.values() if h.node.node_pool == pool.name]
        self._daemons = Daemons(report.workloads, self._hosts)
        self._offerings: dict[Selector, list[Offering]] = {}
        self._blueprints: dict[tuple[Offering, int], _Blueprint] = {}

    def offerings(self, requirements: Selector | None = None) -> list[Offering]:
        """What the pool may buy: under its own requirements, or under these in their place."""
        requirements = self.pool.spec.requirements if requirements is None else requirements
        if requirements not in self._offerings:
            self._offerings[requirements] = list(self._allowed_by(requirements))
        return self._offerings[requirements]

    @cached_property
    def sites(self) -> list[Labels]:
        """The labels that Karpenter picks at launch besides the type: the zone, and custom ones."""
        zones = [
            {keys.ZONE: zone} | ({keys.ZONE_ID: zone_id} if zone_id else {})
            for zone, zone_id in sorted(self._zones().items())
        ]
        custom = [
            [{key: value} for value in values] for key, values in self._custom_values().items()
        ]
        every = (
            {key: value for part in parts for key, value in part.items()}
            for parts in itertools.product(*custom, zones or [{}])
        )
        allowed = (
            site for site in every if _allows(self.pool.spec.requirements, with_aliases(site))
        )
        return list(itertools.islice(allowed, _MOST_SITES))

    def zone(self, site: int) -> str | None:
        return self.sites[site].get(keys.ZONE)

    def launch(self, offering: Offering, site: int) -> Host:
        """Add a node to the scheduler, its DaemonSets running. `site` is an index of `sites`."""
        node, daemons, _ = self._blueprint(offering, site)
        name = f"(new node {len(self._scheduler.hosts)})"  # no real node can be named so
        named = replace(node, name=name, labels=node.labels | {keys.HOSTNAME: name})
        return self._scheduler.add(named, daemons)

    def could_hold(
        self, pods: Sequence[Pod], needed: Resources, offering: Offering, site: int
    ) -> bool:
        """Whether the pods, none of them bound now, fit on one new node. `needed` is their sum."""
        node, _, room = self._blueprint(offering, site)
        first = pods[0].rules
        if room.shortage(needed) or selector_rejection(first, node) or taint_rejection(first, node):
            return False
        with self._scheduler.trial():
            return not self._scheduler.place(pods, [self.launch(offering, site)])

    def site_for(self, pods: Sequence[Pod], needed: Resources, offering: Offering) -> int | None:
        sites = range(len(self.sites))
        return next((site for site in sites if self.could_hold(pods, needed, offering, site)), None)

    def can_serve(self, pod: Pod, leaving: Host | None = None) -> bool:
        """Whether some node that the pool may launch would take the pod, which is not bound.

        The neighbours on `leaving` that it must be with come along.
        """
        wanted = [term.pods.labels for term in pod.rules.affinity if term.pods.labels is not None]
        neighbours = leaving.movable() if leaving and wanted else []
        company = [each for each in neighbours if all(matches(s, each.labels) for s in wanted)][:1]
        if self._holds_somewhere([pod]):
            return True
        if not (leaving and company):
            return False
        with self._scheduler.trial():
            self._scheduler.unbind(company[0], leaving)
            return self._holds_somewhere([pod, *company])

    def _holds_somewhere(self, pods: Sequence[Pod]) -> bool:
        needed = Resources.total(pod.requests for pod in pods)
        return any(self.site_for(pods, needed, each) is not None for each in self.offerings())

    def _allowed_by(self, requirements: Selector) -> Iterator[Offering]:
        if not self.sites:
            return
        requirements += selector_of(self.pool.spec.labels)  # they act as requirements too
        on_type = tuple(each for each in requirements if each.key != keys.CAPACITY_TYPE)
        purchases = [c for c in _CAPACITY_TYPES if _allows(requirements, {keys.CAPACITY_TYPE: c})]
        for instance, labels in self._type_labels:
            if matches(on_type, labels):
                sold = (c for c in purchases if c != "spot" or not instance.on_demand_only)
                yield from (Offering(instance, capacity_type) for capacity_type in sold)

    @cached_property
    def _type_labels(self) -> list[tuple[InstanceType, Labels]]:
        site = self.sites[0]  # no type depends on the site, and each of them is allowed
        instances = self._catalogue.values()
        return [(each, self._labels(Offering(each, "on-demand"), site)) for each in instances]

    def _labels(self, offering: Offering, site: Labels) -> dict[str, str]:
        own = offering.instance.labels(self.pool.spec.label_domain)
        return with_aliases(
            {**self._common_labels, **own, keys.CAPACITY_TYPE: offering.capacity_type, **site}
        )

    @cached_property
    def _common_labels(self) -> dict[str, str]:
        spec = self.pool.spec
        regions = (node.region for node in self._report.nodes if node.region)
        windows = self._node_class.ami_family.startswith("Windows")
        systems = (host.node.labels.get(keys.OS) for host in self._hosts)
        labels = {
            keys.NODE_POOL: self.pool.name,
            keys.OS: next(filter(None, systems), "windows" if windows else "linux"),
            keys.REGION: next(regions, ""),
            keys.COMPUTE_TYPE: "auto" if spec.auto_mode else "",
            f"{spec.label_domain}/{'' if spec.auto_mode else 'ec2'}nodeclass": spec.node_class,
            f"{spec.label_domain}/instance-tenancy": "default",
            "karpenter.sh/initialized": "true",
            "karpenter.sh/registered": "true",
        }
        return {key: value for key, value in labels.items() if value} | spec.labels

    @cached_property
    def _node_class(self) -> NodeClass:
        spec = self.pool.spec
        named = (each for each in self._report.node_classes if each.name == spec.node_class)
        # EKS Auto Mode has node classes of another kind, and runs Bottlerocket.
        auto_mode = NodeClass(spec.node_class, "Bottlerocket")
        found = auto_mode if spec.auto_mode else next(named, NodeClass(spec.node_class))
        return replace(found, kubelet=spec.kubelet) if spec.kubelet else found

    @cached_property
    def _alike(self) -> list[Node]:
        """The nodes of this pool, and of the pools that set their nodes up in the same way."""

        def setup(pool: NodePool) -> object:
            return pool.spec.node_class_group, pool.spec.node_class, pool.spec.kubelet

        pools = {pool.name for pool in self._report.node_pools if setup(pool) == setup(self.pool)}
        return [node for node in self._report.nodes if node.node_pool in pools | {self.pool.name}]

    @cached_property
    def _sizes(self) -> NodeSizes:
        karpenter = self._report.karpenter
        reserved = (karpenter and karpenter.settings.get("reserved-enis")) or ""
        interfaces = int(reserved) if reserved.isdecimal() else 0
        return NodeSizes(
            self._catalogue, self._node_class, self._alike, self._report.nodes, interfaces
        )

    def _zones(self) -> dict[str, str]:
        nodes = self._alike or self._report.nodes
        seen = {node.zone: node.labels.get(keys.ZONE_ID, "") for node in nodes if node.zone}
        return self._node_class.zones or seen

    def _custom_values(self) -> dict[str, list[str]]:
        """For each key of the user's own that the pool requires, the values worth trying."""
        values: dict[str, list[str]] = {}
        for entry in self.pool.spec.requirements:
            well_known = entry.key.rpartition("/")[0].endswith(_WELL_KNOWN_DOMAINS)
            if well_known or entry.allows(None) or entry.key in self.pool.spec.labels:
                continue
            running = {host.node.labels.get(entry.key, "") for host in self._hosts}
            listed = entry.values if entry.operator == "In" else ()
            values[entry.key] = sorted({*values.get(entry.key, ()), *listed, *running} - {""}) or [
                "any"
            ]
        return values

    def _blueprint(self, offering: Offering, site: int) -> _Blueprint:
        if (offering, site) not in self._blueprints:
            node = Node(
                name="",
                labels=self._labels(offering, self.sites[site]) | {keys.HOSTNAME: ""},
                allocatable=self._sizes.allocatable(offering.instance),
                taints=self.pool.spec.taints,
                attach_limits=self._sizes.attach_limits(offering.instance),
            )
            daemons = self._daemons.on(node)
            room = node.allocatable - Resources.total(pod.requests for pod in daemons)
            self._blueprints[offering, site] = _Blueprint(node, daemons, room)
        return self._blueprints[offering, site]


def _allows(requirements: Selector, labels: Labels) -> bool:
    """Only the requirements on the keys that `labels` has."""
    return all(each.allows(labels[each.key]) for each in requirements if each.key in labels)
