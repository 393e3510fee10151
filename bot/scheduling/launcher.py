"""The nodes that a pool could launch."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from bot.model import keys
from bot.model.labels import Labels, Selector, matches
from bot.model.nodes import CapacityType, Node
from bot.model.pods import Pod, Rules
from bot.model.report import ClusterReport
from bot.model.resources import Resources
from bot.scheduling.catalogue import Catalogue, InstanceType
from bot.scheduling.daemons import Daemons
from bot.scheduling.node_rules import suits
from bot.scheduling.scheduler import Host, Scheduler
from bot.scheduling.templates import NodeTemplate, Offering, allows_given
from bot.scheduling.volumes import volume_rejection

__all__ = ["Launcher", "Offering"]

_CAPACITY_TYPES: tuple[CapacityType, ...] = ("on-demand", "spot")


class _Blueprint(NamedTuple):
    node: Node
    daemons: list[Pod]
    room: Resources
    repels: bool  # whether one of its daemons has an anti-affinity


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
        self._serves_plain: dict[tuple[Resources, Rules], bool] = {}

    def offerings(self, requirements: Selector | None = None) -> list[Offering]:
        """What the pool may buy: under its own requirements, or under these in their place."""
        requirements = self._template.requirements if requirements is None else requirements
        if requirements not in self._offerings:
            self._offerings[requirements] = list(self._allowed_by(requirements))
        return self._offerings[requirements]

    @property
    def sites(self) -> list[Labels]:
        return self._template.sites

    def allocatable(self, instance: InstanceType) -> Resources:
        return self._template.allocatable(instance)

    def zone(self, site: int) -> str | None:
        return self.sites[site].get(keys.ZONE)

    def launch(self, offering: Offering, site: int) -> Host:
        """Add a node to the scheduler, its DaemonSets running. `site` is an index of `sites`."""
        node, daemons, _, _ = self._blueprint(offering, site)
        name = f"(new node {len(self._scheduler.hosts)})"  # no real node can be named so
        named = replace(node, name=name, labels=node.labels | {keys.HOSTNAME: name})
        return self._scheduler.add(named, daemons)

    def could_hold(
        self, pods: Sequence[Pod], needed: Resources, offering: Offering, site: int
    ) -> bool:
        """Whether the pods, none of them bound now, fit on one new node. `needed` is their sum."""
        node, _, room, repels = self._blueprint(offering, site)
        if room.shortage(needed) or not suits(pods[0].rules, node):
            return False
        if not repels and all(map(self._scheduler.is_plain, pods)):
            return all(suits(rules, node) for rules in {pod.rules for pod in pods})
        if volume_rejection(self._scheduler.volumes.mounts(pods[0]), node):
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
        if self.serves_anywhere(pod):
            return True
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

    def serves_anywhere(self, pod: Pod) -> bool:
        """Whether `can_serve` holds wherever other pods are, and even while this one is bound.

        False settles nothing. Pods of one size and one set of rules share the answer.
        """
        if not self._scheduler.is_plain(pod):
            return False
        key = (pod.requests, pod.rules)
        if (known := self._serves_plain.get(key)) is None:
            sites = range(len(self.sites))
            every = (self._blueprint(each, site) for each in self._largest_first for site in sites)
            known = self._serves_plain[key] = any(
                not (repels or room.shortage(pod.requests)) and suits(pod.rules, node)
                for node, _, room, repels in every
            )
        return known

    def launch_for(self, pod: Pod) -> Host | None:
        """The largest node that would take the pod, which is not bound."""
        for offering in self._largest_first:
            if (site := self.site_for([pod], pod.requests, offering)) is not None:
                return self.launch(offering, site)
        return None

    def _holds_somewhere(self, pods: Sequence[Pod]) -> bool:
        needed = Resources.total(pod.requests for pod in pods)
        return any(self.site_for(pods, needed, each) is not None for each in self._largest_first)

    @cached_property
    def _largest_first(self) -> list[Offering]:
        """The likeliest to hold a pod come first."""
        return sorted(self.offerings(), key=lambda o: (-o.instance.vcpus, -o.instance.memory_mib))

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
        if known := self._blueprints.get((offering, site)):
            return known
        node = Node(
            name="",
            labels=self._template.labels(offering, self.sites[site]) | {keys.HOSTNAME: ""},
            allocatable=self._template.allocatable(offering.instance),
            taints=self._template.taints,
            attach_limits=self._template.sizes.attach_limits(offering.instance),
        )
        daemons = self._daemons.on(node)
        room = node.allocatable - Resources.total(pod.requests for pod in daemons)
        repels = any(pod.rules.anti_affinity for pod in daemons)
        blueprint = self._blueprints[offering, site] = _Blueprint(node, daemons, room, repels)
        return blueprint
