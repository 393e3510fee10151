"""The nodes that a pool could launch."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from bot.model import keys
from bot.model.labels import Labels, Selector, matches
from bot.model.pods import Pod, Rules
from bot.model.report import ClusterReport
from bot.model.resources import Resources
from bot.scheduling.addresses import AddressShortage
from bot.scheduling.blueprints import library_for
from bot.scheduling.catalogue import Catalogue, InstanceType
from bot.scheduling.node_rules import suits
from bot.scheduling.scheduler import Host, Scheduler
from bot.scheduling.templates import NodeTemplate, Offering, TypeFault
from bot.scheduling.volumes import volume_rejection

__all__ = ["Launcher", "Offering"]


class _Question:
    """Whether some pods fit on one new node. It is asked of hundreds of offerings in a row."""

    def __init__(self, pods: Sequence[Pod], scheduler: Scheduler) -> None:
        self.pods = tuple(pods)
        self.version = scheduler.version
        self.node_rules = {rules.node_only() for rules in {pod.rules for pod in pods}}
        self.is_plain = all(map(scheduler.is_plain, pods))
        self.mounts = (
            [] if self.is_plain else [m for p in pods for m in scheduler.volumes.mounts(p)]
        )
        terms = (term for mount in self.mounts for term in mount.node_affinity or ())
        read = {entry.key for term in terms for entry in term.labels}
        read |= {entry.key for rules in self.node_rules for entry in rules.node_requirements()}
        read |= {keys.ALIASES.get(key, key) for key in read}
        self.labels = frozenset(read.union(() if self.is_plain else scheduler.topology_keys(pods)))
        self.answers: dict[str, bool] = {}  # by the node's likeness


class Launcher:
    def __init__(
        self,
        template: NodeTemplate,
        report: ClusterReport,
        catalogue: Catalogue,
        scheduler: Scheduler,
    ) -> None:
        self._template = template
        self._scheduler = scheduler
        self._library = library_for(scheduler, report, catalogue)
        self._blueprints = self._library.blueprints(template, scheduler)  # by site
        self._question: _Question | None = None
        self._suited: dict[Rules, bool] = {}
        self._serves_plain: dict[tuple[Resources, Rules], bool] = {}

    def offerings(self, requirements: Selector | None = None) -> list[Offering]:
        """Return what gives a working node, under the pool's requirements or under these."""
        requirements = self._template.requirements if requirements is None else requirements
        return self._library.choice(self._template, requirements).offerings

    def ruled_out(self) -> dict[InstanceType, TypeFault]:
        """Return the types that the pool's requirements allow and `offerings` leaves out."""
        return self._library.choice(self._template, self._template.requirements).ruled_out

    def can_run(self, instance: InstanceType) -> bool:
        """Tell whether the type would give a working node, if the pool allowed it."""
        return self._template.obstacle(instance) is None

    def architectures(self) -> set[str]:
        """Return those that the pool would launch, if it had an AMI for each."""
        unbooted = (known for known, why in self.ruled_out().items() if why == TypeFault.NO_IMAGE)
        return {known.arch for known in (*unbooted, *(o.instance for o in self.offerings()))}

    def sale_is_unknown(self, instance: InstanceType) -> bool:
        """Tell whether nothing shows either way that the pool's zones sell the type."""
        template = self._template
        return all(template.availability.is_unknown(instance, zone) for zone in template.zones)

    @property
    def sites(self) -> list[Labels]:
        return self._template.sites

    def allocatable(self, instance: InstanceType) -> Resources:
        """Return what pods can count on, which may be less than a node advertises."""
        return self._template.sizes.allocatable(instance)

    @property
    def knows_addresses(self) -> bool:
        """Whether the report shows the VPC CNI's settings. If not, no shortage is known."""
        return self._template.sizes.knows_addresses

    def address_shortage(self, instance: InstanceType) -> AddressShortage | None:
        return self._template.sizes.address_shortage(instance)

    def zone(self, site: int) -> str | None:
        return self.sites[site].get(keys.ZONE)

    def launch(self, offering: Offering, site: int) -> Host:
        """Add a node to the scheduler, its DaemonSets running. `site` is an index of `sites`."""
        node, daemons, *_ = self._blueprints[site][offering]
        name = f"(new node {len(self._scheduler.hosts)})"  # no real node can be named so
        named = replace(node, name=name, labels=node.labels | {keys.HOSTNAME: name})
        return self._scheduler.add(named, daemons)

    def could_hold(
        self, pods: Sequence[Pod], needed: Resources, offering: Offering, site: int
    ) -> bool:
        """Tell whether the unbound pods, which request `needed` in all, fit on one new node."""
        return self._site_among((site,), pods, needed, offering) is not None

    def _site_among(
        self, sites: Iterable[int], pods: Sequence[Pod], needed: Resources, offering: Offering
    ) -> int | None:
        question = None
        for site in sites:
            blueprint = self._blueprints[site][offering]
            if not blueprint.launches or blueprint.room.shortage(needed):
                continue
            question = question or self._question_about(pods)
            likeness = blueprint.likeness(question.labels)
            if likeness not in question.answers:
                question.answers[likeness] = self._answer(question, offering, site)
            if question.answers[likeness]:
                return site
        return None

    def _answer(self, question: _Question, offering: Offering, site: int) -> bool:
        """Tell whether the pods would run on a new node that has room for them."""
        blueprint = self._blueprints[site][offering]
        if not all(suits(rules, blueprint.node) for rules in question.node_rules):
            return False
        if question.is_plain and not blueprint.repels:
            return True
        if volume_rejection(question.mounts, blueprint.node):
            return False
        with self._scheduler.trial():
            return not self._scheduler.place(question.pods, [self.launch(offering, site)])

    def may_suit(self, pods: Sequence[Pod]) -> bool:
        """Tell whether some new node's labels and taints suit each pod. Only a "no" is sure."""
        return all(map(self._suits_some, self._question_about(pods).node_rules))

    def _suits_some(self, rules: Rules) -> bool:
        if rules not in self._suited:
            nodes = (
                site[offering].node for offering in self.offerings() for site in self._blueprints
            )
            self._suited[rules] = any(suits(rules, node) for node in nodes)
        return self._suited[rules]

    def site_for(self, pods: Sequence[Pod], needed: Resources, offering: Offering) -> int | None:
        return self._site_among(range(len(self._blueprints)), pods, needed, offering)

    def can_serve(self, pod: Pod, leaving: Host | None = None) -> bool:
        """Tell whether some node that the pool may launch would take the unbound pod.

        The neighbours on `leaving` that it must be with come along.
        """
        if self.serves_anywhere(pod):
            return True
        wanted = [term.pods.labels for term in pod.rules.affinity if term.pods.labels is not None]
        neighbours = leaving.movable() if leaving and wanted else []
        company = [other for other in neighbours if all(matches(s, other.labels) for s in wanted)][
            :1
        ]
        if self._holds_somewhere([pod]):
            return True
        if not (leaving and company):
            return False
        with self._scheduler.trial():
            self._scheduler.unbind(company[0], leaving)
            return self._holds_somewhere([pod, *company])

    def serves_anywhere(self, pod: Pod) -> bool:
        """Tell whether `can_serve` holds wherever other pods are, even while this one is bound.

        False settles nothing. Pods of one size and one set of rules share the answer.
        """
        if not self._scheduler.is_plain(pod):
            return False
        key = (pod.requests, pod.rules)
        if (known := self._serves_plain.get(key)) is None:
            sites = self._blueprints
            every = (site[offering] for offering in self._largest_first for site in sites)
            known = self._serves_plain[key] = self._suits_some(pod.rules.node_only()) and any(
                not (repels or room.shortage(pod.requests)) and suits(pod.rules, node)
                for node, _, room, repels, launches, _ in every
                if launches
            )
        return known

    def launch_for(self, pod: Pod) -> Host | None:
        """Launch the largest node that would take the unbound pod."""
        for offering in self._largest_first:
            if (site := self.site_for([pod], pod.requests, offering)) is not None:
                return self.launch(offering, site)
        return None

    def _holds_somewhere(self, pods: Sequence[Pod]) -> bool:
        needed = Resources.total(pod.requests for pod in pods)
        return self.may_suit(pods) and any(
            self.site_for(pods, needed, offering) is not None for offering in self._largest_first
        )

    @cached_property
    def _largest_first(self) -> list[Offering]:
        """The likeliest to hold a pod come first."""
        return sorted(self.offerings(), key=lambda o: (-o.instance.vcpus, -o.instance.memory_mib))

    def _question_about(self, pods: Sequence[Pod]) -> _Question:
        last = self._question
        if last is None or last.version != self._scheduler.version or last.pods != tuple(pods):
            last = self._question = _Question(pods, self._scheduler)
        return last
