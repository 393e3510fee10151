"""What usage says of the requests that a change lowers."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bot.impact.outlook import Outlook
from bot.model.notes import Note, about
from bot.model.text import names
from bot.model.usage import CPU_PERCENTILE, USAGE_DAYS
from bot.simulation.cluster import Cluster
from bot.simulation.usage import WorkloadKey, usage_of

_BASES = {
    "Prometheus": (
        f"Prometheus has measured {{}} for up to {USAGE_DAYS} days: CPU at the "
        f"{CPU_PERCENTILE}th percentile, and memory at its peak. A rarer peak is not in that."
    ),
    "VPA": "For {}, usage is a VPA's recommendation, which shows no peak.",
}


class _Lowered(NamedTuple):
    today: Cluster
    workload: WorkloadKey
    container: str
    resource: str
    request: int

    @property
    def name(self) -> str:
        return f"{self.workload[0]}/{self.workload[1].name}"


def memory_below_use(outlook: Outlook) -> Iterator[Note]:
    if short := about(item.name for item in _lowered(outlook) if _is_short_of_memory(item)):
        text = (
            f"The memory request of {names(short)} falls below its measured peak, or after an OOM "
            "kill. A node that runs short evicts such pods first."
        )
        yield Note("disruption", "unsafe", "memory-below-use", text, short)


def basis_of_requests(outlook: Outlook) -> Iterator[Note]:
    """Say what usage is known of the lowered requests, and what the report cannot show."""
    lowered = list(_lowered(outlook))
    by_source = defaultdict(list)
    for item in lowered:
        demand = usage_of(item.today).demand(item.workload, item.container)
        if not isinstance(demand, str):
            by_source[demand.source].append(item.name)
    if by_source:
        text = " ".join(
            _BASES[source].format(names(own)) for source, own in sorted(by_source.items())
        )
        yield Note("disruption", "notice", "usage-basis", text)
        kinds, report = ("HorizontalPodAutoscaler", "LimitRange"), lowered[0].today.report
        if absent := about(kind for kind in kinds if kind not in report.kinds):
            text = f"The report has no {names(absent)} objects. Any may forbid a lower request."
            yield Note("validity", "notice", "no-request-rules", text, absent)
    if bursting := about(item.name for item in lowered if _bursts_past(item)):
        text = f"CPU peaks above the new request in {names(bursting)}, so a busy node slows those."
        yield Note("disruption", "notice", "cpu-bursts", text, bursting)


def _bursts_past(item: _Lowered) -> bool:
    measured = usage_of(item.today).measured(item.workload, item.container)
    return (
        item.resource == "cpu" and measured is not None and item.request < measured.peak_cpu_millis
    )


def _is_short_of_memory(item: _Lowered) -> bool:
    if item.resource != "memory":
        return False
    usage = usage_of(item.today)
    measured = usage.measured(item.workload, item.container)
    is_below_peak = measured is not None and item.request < measured.peak_memory_bytes
    return is_below_peak or usage.was_oom_killed(item.workload, item.container)


def _lowered(outlook: Outlook) -> Iterator[_Lowered]:
    if not (outlook.without.pools and outlook.after.pools):
        return
    before, after = (
        next(iter(side.pools.values())).cluster for side in (outlook.without, outlook.after)
    )
    if before.workloads is after.workloads:
        return
    for namespace, owner in {(pod.namespace, pod.workload) for pod in outlook.pods if pod.workload}:
        old, new = (
            cluster.workloads.get((namespace, owner.kind, owner.name))
            for cluster in (before, after)
        )
        if old is new or not (old and new and old.pod_template and new.pod_template):
            continue
        written = {own.name: own.requests for own in old.pod_template.containers}
        for container in new.pod_template.containers:
            for resource, request in container.requests.items():
                if request < written.get(container.name, {}).get(resource, 0):
                    yield _Lowered(before, (namespace, owner), container.name, resource, request)
