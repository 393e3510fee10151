"""Containers' usage from Prometheus, a day at a time. A failure never stops a report."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from bot.agent import prometheus
from bot.agent.api import KindUnreadable
from bot.agent.usage_queries import STEP_MINUTES, PodNames, pages, pod_names, queries_for
from bot.model.duration import DAY
from bot.model.history import day_of
from bot.model.pods import Owner
from bot.model.report import ClusterReport
from bot.model.usage import CONTAINER_USAGE, USAGE_DAYS, ContainerUsage

MOST_SECONDS = 300  # for one report; the next goes on from there
_SECOND = timedelta(seconds=1)
_SCRAPE_LAG = timedelta(minutes=10)  # until then, a day's last samples may still arrive


class _Day(NamedTuple):
    """One container's day, in the order of `Queries`."""

    steps: float
    cores: float
    peak_cores: float
    peak_memory_bytes: float
    oom_kills: float


class _Reading(NamedTuple):
    at: datetime
    containers: dict[str, _Day]


class ContainerMeter:
    """Reads containers' usage. It remembers each day, and asks again only if it was not over."""

    def __init__(self, prometheus_url: str | None = None) -> None:
        self._prometheus = prometheus.parse_url(prometheus_url) if prometheus_url else None
        self._readings: dict[tuple[PodNames, datetime], _Reading] = {}
        self._failure: str | None = None

    async def refresh(self, report: ClusterReport) -> None:
        """Read the days that its workloads lack, up to the time of the report."""
        now = report.taken_at
        if self._prometheus is None or now is None:
            return
        workloads, days = _workloads(report), _days_up_to(now)
        pods = Counter((pod.namespace, pod.workload) for pod in report.pods)
        sizes = {names: pods[names.namespace, owner] for names, owner in workloads}
        wanted = {(names, day) for names in sizes for day in days}
        self._readings = {key: found for key, found in self._readings.items() if key in wanted}
        self._failure = None
        try:
            async with asyncio.timeout(MOST_SECONDS):
                for page in pages(sizes.items()):
                    for day in days:
                        if unread := [names for names in page if not self._is_final(names, day)]:
                            await self._read(unread, day, now)
        except KindUnreadable as error:
            self._failure = str(error)
        except TimeoutError:
            self._failure = f"Prometheus did not answer every query within {MOST_SECONDS} s"

    def added_to(self, report: ClusterReport) -> ClusterReport:
        """Return the report with what is known of its usage, and the reason for any gap."""
        workloads, now = _workloads(report), report.taken_at
        if self._prometheus is None or now is None or not workloads:
            return report
        usage = [
            found for names, owner in workloads for found in self._summaries(names, owner, now)
        ]
        reason = self._failure
        if not (usage or reason):
            reason = "Prometheus has no CPU and memory series for any workload of this cluster"
        unread = report.unread | ({CONTAINER_USAGE: reason} if reason else {})
        return replace(report, container_usage=tuple(usage), unread=unread)

    def _is_final(self, names: PodNames, day: datetime) -> bool:
        reading = self._readings.get((names, day))
        return reading is not None and reading.at >= day + DAY + _SCRAPE_LAG

    async def _read(self, page: list[PodNames], day: datetime, now: datetime) -> None:
        assert self._prometheus
        end = min(day + DAY - _SECOND, now)
        queries = queries_for(page, max((end - day) // _SECOND, 1))
        *measures, kills = await prometheus.container_values(self._prometheus, queries, end)
        found: dict[tuple[str, str], dict[str, _Day]] = defaultdict(dict)
        for key in measures[0]:
            if all(key in values for values in measures):
                namespace, stem, container = key
                figures = [*(values[key] for values in measures), kills.get(key, 0)]
                found[namespace, stem][container] = _Day(*figures)
        for names in page:
            self._readings[names, day] = _Reading(now, found[names.namespace, names.stem])

    def _summaries(self, names: PodNames, owner: Owner, now: datetime) -> Iterator[ContainerUsage]:
        """Yield each container's usage, or none if an earlier day, maybe the peak, is unread."""
        today, *earlier = (self._readings.get((names, day)) for day in _days_up_to(now))
        if not all(earlier):
            return
        by_container = defaultdict(list)
        for reading in filter(None, (today, *earlier)):
            for container, day in reading.containers.items():
                by_container[container].append(day)
        for container, days in sorted(by_container.items()):
            yield _summary(names.namespace, owner, container, days)


def _workloads(report: ClusterReport) -> list[tuple[PodNames, Owner]]:
    named = ((pod_names(workload), workload) for workload in report.workloads)
    return [(names, Owner(workload.kind, workload.name)) for names, workload in named if names]


def _days_up_to(now: datetime) -> list[datetime]:
    return [day_of(now) - ago * DAY for ago in range(USAGE_DAYS)]


def _summary(namespace: str, owner: Owner, container: str, days: Sequence[_Day]) -> ContainerUsage:
    return ContainerUsage(
        namespace=namespace,
        workload=owner,
        container=container,
        hours=int(sum(day.steps for day in days)) * STEP_MINUTES // 60,
        cpu_millis=_millis(max(day.cores for day in days)),
        peak_cpu_millis=_millis(max(day.peak_cores for day in days)),
        peak_memory_bytes=math.ceil(max(day.peak_memory_bytes for day in days)),
        oom_killed=any(day.oom_kills for day in days),
    )


def _millis(cores: float) -> int:
    return math.ceil(round(cores * 1000, 3))  # a rate carries the error of floats
