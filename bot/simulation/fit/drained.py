"""Where every fit starts: the nodes that may go are empty, and their pods wait."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction

from bot.model.pods import Pod
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.pool import Pool


@dataclass(frozen=True)
class Drained:
    pool: Pool
    pods: list[Pod]
    kept: list[Host]
    # A new node of each offering at each site, its DaemonSets running. None is in the scheduler.
    samples: dict[tuple[Offering, int], Host]
    offerings: Sequence[Offering]
    topped_up: bool = False  # whether the nodes that stay have taken all the pods that they will

    @property
    def open(self) -> list[Host]:
        """The nodes that stay and take pods."""
        return [] if self.topped_up else [host for host in self.kept if host.usable]


@contextmanager
def drained(pool: Pool, offerings: Sequence[Offering]) -> Iterator[Drained]:
    scheduler, launcher = pool.cluster.scheduler, pool.launcher
    kept = [host for host in pool.hosts if pool.stays(host)]
    samples = {}
    for offering in offerings:
        for site in range(len(launcher.sites)):
            with scheduler.trial():
                host = launcher.launch(offering, site)
                samples[offering, site] = Host(host.node, host.free)
    with scheduler.trial():
        pods = [pod for host in pool.hosts if not pool.stays(host) for pod in scheduler.drain(host)]
        yield Drained(pool, sorted(pods, key=lambda pod: pod.key), kept, samples, offerings)


def spot_share(offerings: Iterable[Offering]) -> Fraction:
    """Return the share of the vCPUs that is Spot."""
    vcpus = [(offering.instance.vcpus, offering.capacity_type == "spot") for offering in offerings]
    return Fraction(sum(n for n, spot in vcpus if spot), sum(n for n, _ in vcpus) or 1)
