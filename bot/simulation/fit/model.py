"""A pool's pods and nodes as a `Problem`.

On its own the model holds only what is true of every legal set, so a bound on it is valid. Given a
legal set as a `guide`, it also copies that set's answers to the rules that it cannot express.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bot.model import keys
from bot.model.labels import matches
from bot.model.pods import HostPort, Pod, PodSelector, PodTerm, Spread
from bot.scheduling.launcher import Offering
from bot.scheduling.node_rules import selector_rejection, taint_rejection
from bot.scheduling.rejection import Rule
from bot.scheduling.scheduler import Host
from bot.scheduling.volumes import volume_rejection
from bot.simulation.fit.drained import Drained
from bot.simulation.fit.packing import Placement, cautious_cost
from bot.simulation.fit.patterns import copies_in
from bot.simulation.fit.problem import Floats, Problem, bulk_of

Unit = tuple[Pod, ...]  # pods that go to one node together; nearly always a single one

_LIFTED_BY_OTHER_PODS = (Rule.POD_AFFINITY, Rule.TOPOLOGY_SPREAD)


class Kind(NamedTuple):
    host: Host  # a node that stays, or a sample of a new one
    offering: Offering
    sites: list[int]  # where such a node may be launched; none for a node that stays


class _Attachments(NamedTuple):
    driver: str


# Rules are resources too. A node has one of each host port, room for one of the pods that avoid
# each other, and room for `maxSkew` of those that spread over nodes.
_Resource = str | HostPort | PodTerm | Spread | _Attachments


class _Shape(NamedTuple):
    requests: frozenset[tuple[_Resource, int]]
    suits: bytes  # `_suits_labels`, then `_suits_kept`


class Model:
    def __init__(self, start: Drained, spot: Fraction, guide: Sequence[Placement] = ()) -> None:
        self._start, self._pool, self._guided = start, start.pool, bool(guide)
        self._scheduler = start.pool.cluster.scheduler
        self._kinds = [Kind(host, start.pool.offering_of(host), []) for host in start.open]
        self._kinds += [Kind(host, each, [site]) for (each, site), host in start.samples.items()]
        self._suits: dict[Hashable, bytes] = {}
        self._mounted = Counter(
            mount.handle
            for pod in (*start.pods, *(pod for host in start.open for pod in host.pods.values()))
            for mount in self._scheduler.volumes.mounts(pod)
        )
        shapes = self._shapes(guide)
        self.units = list(shapes.values())  # by shape
        problem = self._problem(shapes, spot)
        useful = problem.undominated(self._merging_sites(problem))
        self.problem = problem.on(useful)
        self.kinds = [self._kinds[each] for each in useful]

    @property
    def solvable(self) -> bool:
        return bool(self.problem.most.any(axis=0).all())

    def _shapes(self, guide: Sequence[Placement]) -> dict[_Shape, list[Unit]]:
        shapes: dict[_Shape, list[Unit]] = defaultdict(list)
        previous, shape = None, None
        for unit, zone in _units(self._start.pods, guide):
            # Replicas come one after another, and comparing is cheaper than hashing.
            traits = zone, [_traits(pod) for pod in unit]
            if shape is None or traits != previous:
                previous, shape = traits, self._shape(unit, zone)
            shapes[shape].append(unit)
        return shapes

    def _shape(self, unit: Unit, zone: str | None) -> _Shape:
        requests: Counter[_Resource] = Counter()
        for pod in unit:
            requests.update(pod.requests.amounts())
            requests.update(self._other_requests(pod))
        suits = [self._suits_labels(pod, zone) + self._suits_kept(pod) for pod in unit]
        return _Shape(
            frozenset(requests.items()), suits[0] if len(unit) == 1 else bytes(map(min, *suits))
        )

    def _other_requests(self, pod: Pod) -> Iterator[_Resource]:
        rules = pod.rules
        yield from set(rules.host_ports)
        for term in set(rules.anti_affinity):
            if term.topology_key == keys.HOSTNAME and _selects(term.pods, pod):
                yield term
        # While an emptied node stands, the least count is 0. That is not so of every legal set.
        for spread in rules.spreads if self._guided else ():
            if spread.topology_key == keys.HOSTNAME and _selects(spread.pods, pod):
                yield spread
        for mount in self._scheduler.volumes.mounts(pod):
            if mount.driver and (self._guided or self._mounted[mount.handle] == 1):
                yield _Attachments(mount.driver)

    def _suits_labels(self, pod: Pod, zone: str | None) -> bytes:
        """By kind, whether its labels and taints suit the pod."""
        rules, mounts = pod.rules, self._scheduler.volumes.mounts(pod)
        volumes = tuple(mount.node_affinity for mount in mounts)
        key = (rules.node_selector, rules.node_affinity, rules.tolerations, volumes, zone)
        if key not in self._suits:
            self._suits[key] = bytes(
                zone in (None, node.zone)
                and not selector_rejection(rules, node)
                and not taint_rejection(rules, node)
                and not volume_rejection(mounts, node)
                for node in (kind.host.node for kind in self._kinds)
            )
        return self._suits[key]

    def _suits_kept(self, pod: Pod) -> bytes:
        """By node that stays, whether the pods that are there already let this one in."""
        verdicts = (self._scheduler.rejection(pod, host) for host in self._start.open)
        return bytes(not each or each.rule in _LIFTED_BY_OTHER_PODS for each in verdicts)

    def _problem(self, shapes: dict[_Shape, list[Unit]], spot: Fraction) -> Problem:
        users = Counter(resource for shape in shapes for resource, n in shape.requests if n)
        resources = sorted(users, key=repr)
        wanted = [dict(shape.requests) for shape in shapes]
        requests = np.array([[each.get(r, 0) for r in resources] for each in wanted], float)
        room = np.array([_room(kind.host, resources) for kind in self._kinds], float)
        demand = np.array([len(units) for units in shapes.values()], float)

        suits = np.array([list(shape.suits) for shape in shapes], float).T
        most, kept = suits[: len(self._kinds)] * demand, len(self._start.open)
        most[:kept] *= suits[len(self._kinds) :]
        for shape, row in enumerate(requests):
            most[:, shape] = np.minimum(most[:, shape], copies_in(room[:, row > 0], row[row > 0]))
        # `most` says all there is to say of a resource that only one shape asks for.
        shared = [users[each] > 1 or each == "pods" for each in resources]
        requests, room = requests[:, shared], room[:, shared]
        cost = self._costs()
        bulk = bulk_of(requests, cost, room)
        # Room that no pods could use must not save a kind from being dominated.
        room = np.minimum(room, demand @ requests)
        return Problem(demand, requests, cost, room, most, *self._quotas(spot), bulk)

    def _costs(self) -> Floats:
        pool = self._pool
        cost = {
            each: float(cautious_cost(pool, [each]) if self._guided else pool.spend_on([each]))
            for each in self._start.offerings
        }
        return np.array([cost[kind.offering] if kind.sites else 0 for kind in self._kinds], float)

    def _quotas(self, spot: Fraction) -> tuple[Floats, Floats]:
        def over_share(offering: Offering) -> float:
            return offering.instance.vcpus * ((offering.capacity_type == "spot") - float(spot))

        kept = len(self._start.open)
        once = np.eye(len(self._kinds), kept)
        uses = np.array([over_share(kind.offering) if kind.sites else 0 for kind in self._kinds])
        left = -sum(over_share(self._pool.offering_of(host)) for host in self._start.kept)
        if uses.max() <= 0 <= left:  # no set can exceed the share
            return once, np.ones(kept)
        return np.column_stack([once, uses]), np.append(np.ones(kept), left)

    def _merging_sites(self, problem: Problem) -> Iterator[int]:
        """One kind for all the sites of an offering that no pod tells apart."""
        alike: dict[Hashable, Kind] = {}
        for index, kind in enumerate(self._kinds):
            key = kind.offering, problem.room[index].tobytes(), problem.most[index].tobytes()
            if kind.sites and alike.setdefault(key, kind) is not kind:
                alike[key].sites.extend(kind.sites)
            else:
                yield index


def _units(pods: Sequence[Pod], guide: Sequence[Placement]) -> Iterator[tuple[Unit, str | None]]:
    """Pods with the zone that they are held to, if any.

    Those under a rule about zones keep the guide's zone, and those that an affinity ties to one
    node keep the guide's company.
    """
    if not (
        guide and any(_topology_keys(pod) - {keys.HOSTNAME} or pod.rules.affinity for pod in pods)
    ):
        yield from (((pod,), None) for pod in pods)
        return
    terms = {term for pod in pods for term in pod.rules.affinity}
    where = {pod.key: index for index, each in enumerate(guide) for pod in each.pods}
    company: dict[int, list[Pod]] = defaultdict(list)
    held: dict[str | None, list[Pod]] = defaultdict(list)
    for pod in pods:
        ties = [*pod.rules.affinity, *(term for term in terms if _selects(term.pods, pod))]
        tied_by = {term.topology_key for term in ties}
        if keys.HOSTNAME in tied_by:
            company[where[pod.key]].append(pod)
        else:
            zonal = tied_by or _topology_keys(pod) - {keys.HOSTNAME}
            held[guide[where[pod.key]].zone if zonal else None].append(pod)
    yield from (((pod,), zone) for zone, each in held.items() for pod in each)
    yield from ((tuple(each), guide[index].zone) for index, each in company.items())


def _topology_keys(pod: Pod) -> set[str]:
    rules = pod.rules
    return {term.topology_key for term in rules.anti_affinity} | {
        spread.topology_key for spread in rules.spreads
    }


def _traits(pod: Pod) -> tuple[object, ...]:
    return pod.requests, pod.rules, pod.namespace, pod.labels, pod.claims, pod.ephemeral_claims


def _selects(selector: PodSelector, pod: Pod) -> bool:
    """For certain. A namespace that is selected by its labels is left to the scheduler."""
    labels = selector.labels
    return (
        labels is not None and pod.namespace in selector.namespaces and matches(labels, pod.labels)
    )


def _room(host: Host, resources: Sequence[_Resource]) -> list[int]:
    free = host.free.amounts()

    def amount(resource: _Resource) -> int:
        match resource:
            case HostPort() | PodTerm():
                return 1
            case Spread(pods=selector, max_skew=skew):
                return skew - sum(_selects(selector, pod) for pod in host.pods.values())
            case _Attachments(driver):
                limit = host.node.attach_limits.get(driver, sys.maxsize)
                return limit - sum(of_driver == driver for of_driver, _ in host.attached)
            case name:
                return free.get(name, 0)

    return [max(amount(each), 0) for each in resources]
