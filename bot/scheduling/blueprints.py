"""What launchers of alike templates work out once: allowed types, DaemonSets and new nodes."""

from collections.abc import Hashable, Iterator
from copy import copy
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

from bot.model import keys
from bot.model.labels import Labels, Requirement, Selector
from bot.model.nodes import CapacityType, Node
from bot.model.pods import Pod
from bot.model.report import ClusterReport
from bot.model.resources import Resources
from bot.scheduling.catalogue import Catalogue, InstanceType
from bot.scheduling.daemons import Daemons, daemon_templates
from bot.scheduling.scheduler import Scheduler
from bot.scheduling.templates import NodeTemplate, Offering, TypeFault, allows_given

_CAPACITY_TYPES: tuple[CapacityType, ...] = ("on-demand", "spot")


class Blueprint(NamedTuple):
    node: Node
    daemons: list[Pod]
    room: Resources
    repels: bool  # whether one of its daemons has an anti-affinity
    launches: bool  # if not, it offers nothing
    likenesses: dict[frozenset[str], str]

    def likeness(self, labels: frozenset[str]) -> str:
        """Return all but its room that matters to pods whose rules read only these labels."""
        if labels not in self.likenesses:
            node = self.node
            read = [node.labels.get(key) for key in sorted(labels)]
            # The daemons of one that repels may bring topology keys of their own.
            daemons = id(self) if self.repels else [pod.key for pod in self.daemons]
            self.likenesses[labels] = repr((read, node.taints, daemons, node.attach_limits))
        return self.likenesses[labels]


class AllowedOfferings(NamedTuple):
    """What some requirements allow."""

    offerings: list[Offering]
    ruled_out: dict[InstanceType, TypeFault]


class Blueprints(dict[Offering, Blueprint]):
    """The new nodes of one template at one site, each drawn when it is first asked for."""

    def __init__(self, template: NodeTemplate, site: Labels, daemons: Daemons) -> None:
        self._template = template
        self._site = site
        self._daemons = daemons

    def __missing__(self, offering: Offering) -> Blueprint:
        template = self._template
        launches = template.launches(offering.instance, self._site)
        node = Node(
            name="",
            labels=template.labels(offering, self._site) | {keys.HOSTNAME: ""},
            allocatable=template.sizes.allocatable(offering.instance) if launches else Resources(),
            taints=template.taints,
            attach_limits=template.sizes.attach_limits(offering.instance),
        )
        daemons = self._daemons.on(node)
        room = node.allocatable - Resources.total(pod.requests for pod in daemons)
        repels = any(pod.rules.anti_affinity for pod in daemons)
        blueprint = self[offering] = Blueprint(node, daemons, room, repels, launches, {})
        return blueprint


class _Types:
    """The catalogue with one template's labels. Each requirement is tried on it once."""

    def __init__(self, labelled: list[tuple[InstanceType, Labels]]) -> None:
        self._labelled = labelled
        self._meeting: dict[Requirement, set[int]] = {}

    def allowed_by(self, requirements: Selector) -> Iterator[Offering]:
        on_type = (entry for entry in requirements if entry.key != keys.CAPACITY_TYPE)
        purchases = [
            purchase
            for purchase in _CAPACITY_TYPES
            if allows_given(requirements, {keys.CAPACITY_TYPE: purchase})
        ]
        positions = set(range(len(self._labelled))).intersection(*map(self._that_meet, on_type))
        for position in sorted(positions):
            instance, _ = self._labelled[position]
            sold = (
                purchase
                for purchase in purchases
                if purchase != "spot" or not instance.on_demand_only
            )
            yield from (Offering(instance, capacity_type) for capacity_type in sold)

    def _that_meet(self, entry: Requirement) -> set[int]:
        if entry not in self._meeting:
            values = (labels.get(entry.key) for _, labels in self._labelled)
            self._meeting[entry] = {at for at, value in enumerate(values) if entry.allows(value)}
        return self._meeting[entry]


class Library:
    """Shared by the launchers of one scheduler. It must not refer to it, or neither is freed."""

    def __init__(self, report: ClusterReport, catalogue: Catalogue) -> None:
        self.workloads = report.workloads
        self.catalogue = catalogue
        self._daemon_templates = daemon_templates(report.workloads)
        self._daemons: dict[tuple[str, ...], Daemons] = {}
        self._blueprints: WeakValueDictionary[Hashable, Blueprints] = WeakValueDictionary()
        self._type_labels: dict[Hashable, _Types] = {}
        self._choices: dict[Hashable, AllowedOfferings] = {}

    def blueprints(self, template: NodeTemplate, scheduler: Scheduler) -> list[Blueprints]:
        """Return those of each of the template's sites."""
        names = tuple(node.name for node in template.nodes)
        if names not in self._daemons:
            hosts = (scheduler.hosts[name] for name in names)
            self._daemons[names] = Daemons(self._daemon_templates, hosts)
        daemons, found = self._daemons[names], []
        for site in template.sites:
            key = (template.labelling, template.taints, template.sizes, daemons, *site.items())
            found.append(self._blueprints.setdefault(key, Blueprints(template, site, daemons)))
        return found

    def choice(self, template: NodeTemplate, requirements: Selector) -> AllowedOfferings:
        if not template.sites:
            return AllowedOfferings([], {})
        site = template.sites[0]  # the requirements allow each of them
        labelling = (template.labelling, *site.items())
        if labelling not in self._type_labels:
            labelled: list[tuple[InstanceType, Labels]] = [
                (instance, template.labels(Offering(instance, "on-demand"), site))
                for instance in self.catalogue.values()
            ]
            self._type_labels[labelling] = _Types(labelled)
        requirements += template.implied
        key = (labelling, requirements, template.sizes, template.zones)
        if key not in self._choices:
            choice = self._choices[key] = AllowedOfferings([], {})
            for offering in self._type_labels[labelling].allowed_by(requirements):
                if obstacle := template.obstacle(offering.instance):
                    choice.ruled_out[offering.instance] = obstacle
                else:
                    choice.offerings.append(offering)
        return self._choices[key]


_LIBRARIES: WeakKeyDictionary[Scheduler, Library] = WeakKeyDictionary()


def library_for(scheduler: Scheduler, report: ClusterReport, catalogue: Catalogue) -> Library:
    """Return the scheduler's library, or a new one for other workloads or another catalogue."""
    known = _LIBRARIES.get(scheduler)
    if known and known.workloads is report.workloads and known.catalogue is catalogue:
        return known
    library = Library(report, catalogue)
    _LIBRARIES.setdefault(scheduler, library)
    return library


def lend_library(lender: Scheduler, scheduler: Scheduler, report: ClusterReport) -> None:
    """Let a scheduler use the blueprints of another, which has the same nodes and DaemonSets."""
    if known := _LIBRARIES.get(lender):
        _LIBRARIES[scheduler] = library = copy(known)
        library.workloads = report.workloads
