"""A pool's pods and nodes as a `Problem`.

On its own the model holds only what is true of every legal set, so a bound on it is valid. Given a
legal set as a `guide`, it also copies that set's answers to the rules that it cannot express.
Its size is bounded, whatever the pool's: pods too varied for the steps are merged into few shapes.
"""

import math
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
from bot.simulation.fit.shapes import (
    MOST_MERGED,
    Attachments,
    Resource,
    Traits,
    Unit,
    exact,
    merged,
)

MOST_OPEN = 32  # nodes that stay, each as a kind of its own
# A cell is a shape by a resource. A greedy set reads each of them about once for each pod.
_FEW_CELLS = 1000
_CELLS_A_STEP = 2000
_MOST_SHAPES = 4 * MOST_MERGED

_LIFTED_BY_OTHER_PODS = (Rule.POD_AFFINITY, Rule.TOPOLOGY_SPREAD)


class NodeKind(NamedTuple):
    host: Host  # a node that stays, or a sample of a new one
    offering: Offering
    sites: list[int]  # where such a node may be launched; none for a node that stays


class Model:
    def __init__(
        self,
        start: Drained,
        spot: Fraction,
        guide: Sequence[Placement] = (),
        steps: float = math.inf,
    ) -> None:
        """Build the problem. With a `guide`, no more than `MOST_OPEN` nodes may be open."""
        self._start, self._pool, self._guided = start, start.pool, bool(guide)
        self._scheduler = start.pool.cluster.scheduler
        self._open = start.open
        self._kinds = [NodeKind(host, start.pool.offering_of(host), []) for host in self._open]
        self._kinds += [
            NodeKind(host, offering, [site]) for (offering, site), host in start.samples.items()
        ]
        self._suits: dict[Hashable, bytes] = {}
        self._mounted = Counter(
            mount.handle
            for pod in (*start.pods, *(pod for host in start.open for pod in host.pods.values()))
            for mount in self._scheduler.volumes.mounts(pod)
        )
        units = self._units_by_traits(guide)
        self.shapes = exact(units) if _is_affordable(units, steps) else merged(units, not guide)
        self.solvable = len(self.shapes) <= _MOST_SHAPES
        if self.solvable:
            problem = self._problem(spot)
            useful = problem.undominated(self._merging_sites(problem))
            self.problem = problem.on(useful)
            self.kinds = [self._kinds[index] for index in useful]
            self.solvable = bool(self.problem.most.any(axis=0).all())

    def _units_by_traits(self, guide: Sequence[Placement]) -> dict[Traits, list[Unit]]:
        units: dict[Traits, list[Unit]] = defaultdict(list)
        previous, traits = None, None
        for unit, zone in _units(self._start.pods, guide):
            # Replicas come one after another, and comparing is cheaper than hashing.
            fields = zone, [_fields(pod) for pod in unit]
            if traits is None or fields != previous:
                previous, traits = fields, self._traits(unit, zone)
            units[traits].append(unit)
        return units

    def _traits(self, unit: Unit, zone: str | None) -> Traits:
        requests: Counter[Resource] = Counter()
        for pod in unit:
            requests.update(pod.requests.amounts())
            requests.update(self._other_requests(pod))
        suits = _for_all([self._suits_labels(pod, zone) for pod in unit])
        admitted = _for_all([self._admitted(pod) for pod in unit])
        return Traits(frozenset(requests.items()), suits, admitted)

    def _other_requests(self, pod: Pod) -> Iterator[Resource]:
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
                yield Attachments(mount.driver)

    def _suits_labels(self, pod: Pod, zone: str | None) -> bytes:
        """Return, for each kind, whether its labels and taints suit the pod."""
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

    def _admitted(self, pod: Pod) -> bytes:
        """Return, for each node that stays, whether the pods there let this one in."""
        if len(self._open) > MOST_OPEN:
            return b""
        verdicts = self._scheduler.rejections(pod, self._open)
        return bytes(not verdict or verdict.rule in _LIFTED_BY_OTHER_PODS for verdict in verdicts)

    def _problem(self, spot: Fraction) -> Problem:
        shapes, kept = self.shapes, len(self._open)
        users = Counter(resource for shape in shapes for resource, n in shape.requests.items() if n)
        resources = sorted(users, key=repr)
        requests = np.array([[s.requests.get(r, 0) for r in resources] for s in shapes], float)
        unseen = np.array([[s.unseen[r] for r in resources] for s in shapes], float).sum(axis=0)
        room = np.array([_room(kind.host, resources) for kind in self._kinds], float)
        demand = np.array([shape.count for shape in shapes], float)

        suits = np.array([list(shape.suits) for shape in shapes], float).T
        most = suits * np.minimum(demand, [shape.most for shape in shapes])
        for index, (shape, row) in enumerate(zip(shapes, requests, strict=True)):
            most[: len(shape.admitted), index] *= list(shape.admitted)
            most[:, index] = np.minimum(most[:, index], copies_in(room[:, row > 0], row[row > 0]))
        if kept > MOST_OPEN:  # one node with all their room holds whatever they could
            room, most = (
                np.vstack([rows[:kept].sum(axis=0), rows[kept:]]) for rows in (room, most)
            )
            most = np.minimum(most, demand)
            del self._kinds[1:kept]
        # `most` says all there is to say of a resource that only one shape asks for.
        shared = np.array([users[resource] > 1 or resource == "pods" for resource in resources]) | (
            unseen > 0
        )
        requests, room, unseen = requests[:, shared], room[:, shared], unseen[shared]
        cost = self._costs()
        bulk = bulk_of(requests, cost, room)
        # Room that no pods could use must not save a kind from being dominated.
        room = np.minimum(room, demand @ requests + unseen)
        return Problem(demand, requests, cost, room, most, *self._quotas(spot), bulk, unseen)

    def _costs(self) -> Floats:
        pool = self._pool
        cost = {
            offering: float(
                cautious_cost(pool, [offering]) if self._guided else pool.spend_on([offering])
            )
            for offering in self._start.offerings
        }
        return np.array([cost[kind.offering] if kind.sites else 0 for kind in self._kinds], float)

    def _quotas(self, spot: Fraction) -> tuple[Floats, Floats]:
        def over_share(offering: Offering) -> float:
            return offering.instance.vcpus * ((offering.capacity_type == "spot") - float(spot))

        kept = sum(not kind.sites for kind in self._kinds)
        once = np.eye(len(self._kinds), kept)
        uses = np.array([over_share(kind.offering) if kind.sites else 0 for kind in self._kinds])
        left = -sum(over_share(self._pool.offering_of(host)) for host in self._start.kept)
        if uses.max() <= 0 <= left:  # no set can exceed the share
            return once, np.ones(kept)
        return np.column_stack([once, uses]), np.append(np.ones(kept), left)

    def _merging_sites(self, problem: Problem) -> Iterator[int]:
        """Yield one kind for all the sites of an offering that no pod tells apart."""
        alike: dict[Hashable, NodeKind] = {}
        for index, kind in enumerate(self._kinds):
            key = kind.offering, problem.room[index].tobytes(), problem.most[index].tobytes()
            if kind.sites and alike.setdefault(key, kind) is not kind:
                alike[key].sites.extend(kind.sites)
            else:
                yield index


def _is_affordable(units: dict[Traits, list[Unit]], steps: float) -> bool:
    """Tell whether the steps pay for a greedy set with no shapes merged."""
    users = Counter(resource for traits in units for resource, n in traits.requests if n)
    cells = len(units) * max(sum(count > 1 for count in users.values()), 1)
    pods = sum(map(len, units.values()))
    if len(units) > _MOST_SHAPES:
        return False
    return cells <= _FEW_CELLS or cells * pods / _CELLS_A_STEP <= steps


def _for_all(verdicts: list[bytes]) -> bytes:
    return verdicts[0] if len(verdicts) == 1 else bytes(map(min, *verdicts))


def _units(pods: Sequence[Pod], guide: Sequence[Placement]) -> Iterator[tuple[Unit, str | None]]:
    """Yield the pods that are placed together, with the zone that they are held to, if any."""
    if not (
        guide and any(_topology_keys(pod) - {keys.HOSTNAME} or pod.rules.affinity for pod in pods)
    ):
        yield from (((pod,), None) for pod in pods)
        return
    terms = {term for pod in pods for term in pod.rules.affinity}
    where = {pod.key: index for index, placement in enumerate(guide) for pod in placement.pods}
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
    yield from (((pod,), zone) for zone, zonal in held.items() for pod in zonal)
    yield from ((tuple(together), guide[index].zone) for index, together in company.items())


def _topology_keys(pod: Pod) -> set[str]:
    rules = pod.rules
    return {term.topology_key for term in rules.anti_affinity} | {
        spread.topology_key for spread in rules.spreads
    }


def _fields(pod: Pod) -> tuple[object, ...]:
    return pod.requests, pod.rules, pod.namespace, pod.labels, pod.claims, pod.ephemeral_claims


def _selects(selector: PodSelector, pod: Pod) -> bool:
    """Tell whether the selector surely matches. The scheduler judges namespace selectors."""
    labels = selector.labels
    return (
        labels is not None and pod.namespace in selector.namespaces and matches(labels, pod.labels)
    )


def _room(host: Host, resources: Sequence[Resource]) -> list[int]:
    free = host.free.amounts()

    def amount(resource: Resource) -> int:
        match resource:
            case HostPort() | PodTerm():
                return 1
            case Spread(pods=selector, max_skew=skew):
                return skew - sum(_selects(selector, pod) for pod in host.pods.values())
            case Attachments(driver):
                limit = host.node.attach_limits.get(driver, sys.maxsize)
                return limit - sum(of_driver == driver for of_driver, _ in host.attached)
            case name:
                return free.get(name, 0)

    return [max(amount(resource), 0) for resource in resources]
