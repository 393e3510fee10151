"""From the model's nodes to a set that the scheduler accepts."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from bot.model.pods import Pod
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.fit.drained import Drained, spot_share
from bot.simulation.fit.model import Model, NodeKind
from bot.simulation.fit.packing import Placement, placement_of
from bot.simulation.fit.problem import Nodes


def placed(start: Drained, model: Model, nodes: Nodes, spot: Fraction) -> list[Placement] | None:
    """Have the scheduler place the pods on the nodes.

    Return None if a pod finds no place, or the set has more than the `spot` share.
    """
    pool, scheduler = start.pool, start.pool.cluster.scheduler
    with scheduler.trial():
        new_nodes = _NewNodes(start, spot)
        refused = new_nodes.bind(list(new_nodes.moves(model, nodes)))
        if scheduler.place(refused, new_nodes.hosts, new_nodes.launch_for):
            return None
        new = [host for host in new_nodes.hosts[len(start.open) :] if host.movable()]
        placements = [placement_of(pool, host) for host in (*start.kept, *new)]
    return (
        placements if spot_share(placement.offering for placement in placements) <= spot else None
    )


class _NewNodes:
    def __init__(self, start: Drained, spot: Fraction) -> None:
        self._start, self._pool, self._spot = start, start.pool, spot
        self._launcher, self._scheduler = start.pool.launcher, start.pool.cluster.scheduler
        self._zones = Counter(host.node.zone for host in start.kept)
        self.hosts = start.open

    def moves(self, model: Model, nodes: Nodes) -> Iterator[tuple[Pod, Host]]:
        hands = [
            shape.dealt(int(count) for count in column if count)
            for shape, column in zip(model.shapes, nodes.pods.T, strict=True)
        ]
        for kind, counts in zip(nodes.kinds, nodes.pods, strict=True):
            host = self._host(model.kinds[kind])
            for shape in counts.nonzero()[0]:
                yield from ((pod, host) for unit in next(hands[shape]) for pod in unit)

    def bind(self, moves: list[tuple[Pod, Host]]) -> list[Pod]:
        """Bind each pod to its host, and return the pods that the scheduler refuses."""
        moves = _zones_in_turn(moves)
        while True:
            refused = []
            for pod, host in moves:
                if self._scheduler.fits(pod, host):
                    self._scheduler.bind(pod, host)
                else:
                    refused.append((pod, host))
            # Affinity and spread can let a pod in once others are placed.
            if len(refused) == len(moves):
                return [pod for pod, _ in refused]
            moves = refused

    def launch_for(self, pod: Pod) -> Host | None:
        """Launch the cheapest node that takes the pod, within the share of Spot if possible."""
        bought = [self._pool.offering_of(host) for host in self.hosts]
        vcpus = sum(offering.instance.vcpus for offering in bought)
        spot_left = (self._spot - spot_share(bought)) * vcpus

        def exceeds_share(offering: Offering) -> bool:
            is_spot = offering.capacity_type == "spot"
            return is_spot and offering.instance.vcpus * (1 - self._spot) > spot_left

        for offering in sorted(self._start.offerings, key=exceeds_share):
            if (site := self._launcher.site_for([pod], pod.requests, offering)) is not None:
                return self._launcher.launch(offering, site)
        return None

    def _host(self, kind: NodeKind) -> Host:
        if not kind.sites:
            return kind.host
        site = min(kind.sites, key=lambda site: self._zones[self._launcher.zone(site)])
        self._zones[self._launcher.zone(site)] += 1
        self.hosts.append(self._launcher.launch(kind.offering, site))
        return self.hosts[-1]


def _zones_in_turn(moves: list[tuple[Pod, Host]]) -> list[tuple[Pod, Host]]:
    """Order the moves zone by zone in turn, since a spread refuses a zone that runs ahead."""
    seen: Counter[object] = Counter()

    def turn(move: tuple[Pod, Host]) -> int:
        pod, host = move
        if not pod.rules.spreads:
            return 0
        seen[pod.rules.spreads, host.node.zone] += 1
        return seen[pod.rules.spreads, host.node.zone]

    return sorted(moves, key=turn)
