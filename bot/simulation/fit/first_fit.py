"""The cheapest set of one type, or of one type and one other node, by first-fit decreasing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal

from bot.model.nodes import CapacityType
from bot.model.pods import Pod
from bot.model.resources import Resources
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.fit.drained import Drained, spot_share
from bot.simulation.fit.packing import Placement, cost_of, placement_of
from bot.simulation.fit.shortlist import likeliest_first
from bot.simulation.pool import Pool

_FAILED_TRY = 0.2  # a type that the pods cannot use counts for less


def first_fit(start: Drained, today: list[Placement], tries: float) -> list[Placement]:
    """Return the cheapest first-fit set among `tries` types, or `today` if none is cheaper."""

    def merit(placements: list[Placement]) -> tuple[Decimal, int]:
        # Within a cent, fewer nodes mean fewer DaemonSets, volumes and licences.
        return round(cost_of(pool, placements), 2), len(placements)

    pool, best = start.pool, today
    scheduler = pool.cluster.scheduler
    fixed = float(pool.spend_on(map(pool.offering_of, start.kept)))
    with scheduler.trial():
        pods = scheduler.place(start.pods, start.open) if start.open else start.pods
        for instance, floor in likeliest_first(start, pods):
            if tries > 0 and fixed + floor <= float(merit(best)[0]) + 0.01:
                with scheduler.trial():
                    sets = list(_OneType(pool, start.offerings, start.kept).sets(instance, pods))
                best = min([best, *sets], key=merit)
                tries -= 1 if sets else _FAILED_TRY
    return best if merit(best)[0] < merit(today)[0] else today


class _OneType:
    def __init__(self, pool: Pool, offerings: Sequence[Offering], kept: list[Host]) -> None:
        self._pool = pool
        self._scheduler = pool.cluster.scheduler
        self._offerings = offerings
        self._kept = kept
        self._new: list[Host] = []
        self._zones = Counter(host.node.zone for host in kept)
        self._vcpus = self._vcpus_of(kept)
        self._spot_share = spot_share(map(pool.offering_of, pool.hosts))

    def sets(self, instance: InstanceType, pods: list[Pod]) -> Iterator[list[Placement]]:
        of_type = [offering for offering in self._offerings if offering.instance == instance]
        left = self._scheduler.place(pods, self._new, lambda pod: self._launch([pod], of_type))
        yield from self._finished(left)
        if self._new:
            last = self._new.pop()
            self._count(last, -1)
            yield from self._finished(left + self._scheduler.drain(last))

    def _finished(self, left: list[Pod]) -> Iterator[list[Placement]]:
        """Yield the whole set, if one more node is enough for the pods that are left."""
        with self._scheduler.trial():
            extra = self._launch(left, self._offerings) if left else None
            if extra:
                self._count(extra, -1)
                self._scheduler.place(left, [extra])
            hosts = [*self._kept, *self._new, *filter(None, [extra])]
            placements = [placement_of(self._pool, host) for host in hosts]
        if extra or not left:
            yield placements

    def _launch(self, pods: list[Pod], offerings: Sequence[Offering]) -> Host | None:
        """Launch the first offering that holds the pods, in the zone with the fewest nodes."""
        launcher, needed = self._pool.launcher, Resources.total(pod.requests for pod in pods)
        sites = sorted(range(len(launcher.sites)), key=lambda n: self._zones[launcher.zone(n)])
        for offering in sorted(offerings, key=self._shifts_the_mix):
            for site in sites:
                if launcher.could_hold(pods, needed, offering, site):
                    host = launcher.launch(offering, site)
                    self._count(host, 1)
                    return host
        return None

    def _shifts_the_mix(self, offering: Offering) -> bool:
        """Tell whether buying it would move the set away from today's share of Spot.

        Such a node comes last, so that a set does not look cheap by buying more Spot.
        """
        vcpus = offering.instance.vcpus
        allowance = self._spot_share * (self._vcpus.total() + vcpus)
        spot_is_due = self._vcpus["spot"] + vcpus <= allowance
        return spot_is_due != (offering.capacity_type == "spot")

    def _count(self, host: Host, by: int) -> None:
        self._zones[host.node.zone] += by
        self._vcpus[host.node.capacity_type] += by * self._pool.offering_of(host).instance.vcpus

    def _vcpus_of(self, hosts: Sequence[Host]) -> Counter[CapacityType]:
        vcpus: Counter[CapacityType] = Counter()
        for offering in map(self._pool.offering_of, hosts):
            vcpus[offering.capacity_type] += offering.instance.vcpus
        return vcpus
