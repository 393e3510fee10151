"""What each container needs, by Prometheus or else by a VPA, with a margin."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from bot.model.containers import Container
from bot.model.pods import Owner, Pod
from bot.model.quantity import MIB
from bot.model.report import ClusterReport, ContainerTarget
from bot.model.text import count, visible
from bot.model.usage import CONTAINER_USAGE, ContainerUsage
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster

MARGIN_PERCENT = 15
LEAST_HOURS = 7 * 24 - 6  # a week has each weekday's load; a few hours of it may be missing

# The least request, and the steps that a request is rounded up to, so that it changes seldom.
_LEAST = {"cpu": 10, "memory": 64 * MIB}
_STEPS = {"cpu": (5, 10, 25, 50, 100, 250), "memory": tuple(MIB << n for n in range(3, 10))}
_STEPS_IN_A_REQUEST = 16  # at least

WorkloadKey = tuple[str, Owner]


class Demand(NamedTuple):
    source: Literal["Prometheus", "VPA"]
    requests: dict[str, int]  # by resource, with the margin
    peak_memory_bytes: int | None


def request_for(resource: str, used: int) -> int:
    """Return the request that covers this use of `cpu` or `memory`."""
    return rounded_up(resource, _with_margin(used))


def rounded_up(resource: str, amount: int) -> int:
    steps = _STEPS[resource]
    step = max((size for size in steps if size * _STEPS_IN_A_REQUEST <= amount), default=steps[0])
    return max(-(-amount // step) * step, _LEAST[resource])


def _with_margin(used: int) -> int:
    return -(-used * (100 + MARGIN_PERCENT) // 100)


class Usage:
    """A report's containers, and what it tells of their use."""

    def __init__(self, report: ClusterReport) -> None:
        self._why_unread = report.unread.get(CONTAINER_USAGE)
        self.has_prometheus = bool(report.container_usage or self._why_unread)
        self._measured = {
            (usage.namespace, usage.workload, usage.container): usage
            for usage in report.container_usage
        }
        self._recommended = {
            (scaler.namespace, scaler.workload, target.name): target
            for scaler in report.vertical_autoscalers
            for target in scaler.containers
        }
        self.workloads = {key[:2] for key in (*self._measured, *self._recommended)}
        self._killed = {key for key, usage in self._measured.items() if usage.oom_killed}
        self._killed |= {
            (restart.namespace, restart.workload, restart.container)
            for restart in report.restarts or ()
            if restart.oom_killed
        }
        self._admitted: dict[WorkloadKey, list[Container]] = defaultdict(list)
        for live in report.containers or ():
            self._admitted[live.namespace, live.workload].append(live.container)
        self._peaks = {key: self._peak_of(key) for key in self.workloads}

    def admitted(self, workload: WorkloadKey) -> list[Container]:
        """List its pods' containers. A name comes twice where pods differ."""
        return self._admitted.get(workload, [])

    def was_oom_killed(self, workload: WorkloadKey, container: str) -> bool:
        return (*workload, container) in self._killed

    def measured(self, workload: WorkloadKey, container: str) -> ContainerUsage | None:
        return self._measured.get((*workload, container))

    def demand(self, workload: WorkloadKey, container: str) -> Demand | str:
        """Return what a container needs, or why that is unknown."""
        measured = self.measured(workload, container)
        if measured and measured.hours >= LEAST_HOURS:
            used = {"cpu": measured.cpu_millis, "memory": measured.peak_memory_bytes}
            requests = {name: request_for(name, amount) for name, amount in used.items()}
            return Demand("Prometheus", requests, measured.peak_memory_bytes)
        if target := self._recommended.get((*workload, container)):
            requests = dict(_recommended_requests(target, measured))
            return Demand("VPA", requests, requests.get("memory"))
        if measured:
            return f"Prometheus has {count(measured.hours, 'hour')} of it, and a week is needed"
        if self._why_unread:
            return visible(self._why_unread)
        return "neither Prometheus nor a VPA has measured it"

    def peak_memory_bytes(self, pod: Pod) -> int | None:
        """Return the sum of its containers' peaks, or None if one is unknown."""
        return self._peaks.get((pod.namespace, pod.workload)) if pod.workload else None

    def _peak_of(self, workload: WorkloadKey) -> int | None:
        peaks = []
        for name in {own.name for own in self.admitted(workload) if own.role != "init"}:
            demand = self.demand(workload, name)
            # A kill cuts the peak short of what the container wanted.
            if isinstance(demand, str) or self.was_oom_killed(workload, name):
                return None
            if demand.peak_memory_bytes is None:
                return None
            peaks.append(demand.peak_memory_bytes)
        return sum(peaks) if peaks else None


def _recommended_requests(
    target: ContainerTarget, measured: ContainerUsage | None
) -> Iterator[tuple[str, int]]:
    """Yield a request for each resource that the VPA controls, above any use that was measured.

    A VPA widens its upper bound while its history is short (recommender/logic/recommender.go).
    """
    seen = {"cpu": measured.cpu_millis, "memory": measured.peak_memory_bytes} if measured else {}
    for resource in _STEPS:
        if wanted := target.target.amounts()[resource]:
            uncapped = target.uncapped_target.amounts()[resource]
            covered = _with_margin(max(wanted, uncapped, seen.get(resource, 0)))
            yield (
                resource,
                rounded_up(resource, max(covered, target.upper_bound.amounts()[resource])),
            )


@once_per_cluster
def _usage_in(cluster: Cluster) -> Usage:
    return Usage(cluster.report)


def usage_of(cluster: Cluster) -> Usage:
    """Return what the newest report tells, whichever moment of the week the cluster is."""
    return _usage_in(cluster.newest or cluster)
