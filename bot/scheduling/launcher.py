"""The nodes that a pool could launch."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from bot.model import keys
from bot.model.labels import Labels, Selector, matches
from bot.model.nodes import CapacityType, Node
from bot.model.pods import Pod
from bot.model.report import ClusterReport
from bot.model.resources import Resources
from bot.scheduling.catalogue import Catalogue, InstanceType
from bot.scheduling.daemons import Daemons
from bot.scheduling.node_rules import selector_rejection, taint_rejection
from bot.scheduling.scheduler import Host, Scheduler
from bot.scheduling.templates import NodeTemplate, Offering, allows_given

__all__ = ["Launcher", "Offering"]

_CAPACITY_TYPES: tuple[CapacityType, ...] = ("on-demand", "spot")


class _Blueprint(NamedTuple):
    node: Node
    daemons: list[Pod]
    room: Resources


class Launcher:
    def __init__(
        self,
        template: NodeTemplate,
        report: ClusterReport,
        catalogue: Catalogue,
        scheduler: Scheduler,
    ) -> None:
        self._template = template
        self._catalogue = catalogue
        self._scheduler = scheduler
        self._daemons = Daemons(report.workloads, (scheduler.hosts[n.name] for n in template.nodes))
        self._offerings: dict[Selector, list[Offering]] = {}
        self._blueprints: dict[tuple[Offering, int], _Blueprint] = {}

    def offerings(self, requirements: Selector | None = None) -> list[Offering]:
        """What the pool may buy: under its own requirements, or under these in their place."""
        requirements = self._template.requirements if requirements is None else requirements
        if requirements not in self._offerings:
            self._offerings[requirements] = list(self._allowed_by(requirements))
        return self._offerings[requirements]

    @property
    def sites(self) -> list[Labels]:
        return self._template.sites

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
        requirements += self._template.implied
        on_type = tuple(each for each in requirements if each.key != keys.CAPACITY_TYPE)
        purchases = [
            c for c in _CAPACITY_TYPES if allows_given(requirements, {keys.CAPACITY_TYPE: c})
        ]
        for instance, labels in self._type_labels:
            if matches(on_type, labels):
                sold = (c for c in purchases if c != "spot" or not instance.on_demand_only)
                yield from (Offering(instance, capacity_type) for capacity_type in sold)

    @cached_property
    def _type_labels(self) -> list[tuple[InstanceType, Labels]]:
        site = self.sites[0]  # no type depends on the site, and each of them is allowed
        instances = self._catalogue.values()
        return [
            (each, self._template.labels(Offering(each, "on-demand"), site)) for each in instances
        ]

    def _blueprint(self, offering: Offering, site: int) -> _Blueprint:
        if (offering, site) not in self._blueprints:
            node = Node(
                name="",
                labels=self._template.labels(offering, self.sites[site]) | {keys.HOSTNAME: ""},
                allocatable=self._template.allocatable(offering.instance),
                taints=self._template.taints,
                attach_limits=self._template.sizes.attach_limits(offering.instance),
            )
            daemons = self._daemons.on(node)
            room = node.allocatable - Resources.total(pod.requests for pod in daemons)
            self._blueprints[offering, site] = _Blueprint(node, daemons, room)
        return self._blueprints[offering, site]
