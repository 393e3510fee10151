"""The PromQL that summarises containers' use, for one page of workloads over one day at most.

Pods are matched by name, so that those which a rollout has replaced count too.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bot.model.report import Workload
from bot.model.usage import CPU_PERCENTILE

STEP_MINUTES = 5
PAGE_WORKLOADS = 100
PAGE_PODS = 500  # a larger workload has a page to itself

# A generated name is a base of up to 58 characters, and 5 random ones (apiserver, storage/names).
_LONGEST_BASE = 58
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_LONGEST_HASH = 10  # of a ReplicaSet's template


class PodNames(NamedTuple):
    """How a workload's pods are named."""

    namespace: str
    stem: str
    ending: str  # a regular expression


class Queries(NamedTuple):
    """The queries for one page. Each answers by `namespace`, `stem` and `container`."""

    steps: str
    cpu: str
    peak_cpu: str
    peak_memory: str
    oom_kills: str


def pod_names(workload: Workload) -> PodNames | None:
    """Return how its pods are named, or None if they may be too brief for a scrape to see."""
    stem = f"{workload.name}-"
    if workload.kind == "StatefulSet":
        return PodNames(workload.namespace, stem, "[0-9]+")
    if workload.kind == "DaemonSet":
        middle = ""
    elif workload.kind != "Deployment":
        return None
    elif len(stem) + _LONGEST_HASH < _LONGEST_BASE:
        middle = f"{_RANDOM}{{5,{_LONGEST_HASH}}}-"
    else:
        middle = f"{_RANDOM}{{0,{_LONGEST_HASH}}}-?"
    return PodNames(workload.namespace, stem[:_LONGEST_BASE], f"{middle}{_RANDOM}{{5}}")


def pages(pods: Iterable[tuple[PodNames, int]]) -> Iterator[list[PodNames]]:
    """Split workloads, each given with its number of pods, into pages of one ending."""
    by_ending = defaultdict(list)
    for names, number in sorted(pods):
        by_ending[names.ending].append((names, number))
    for alike in by_ending.values():
        page: list[PodNames] = []
        size = 0
        for names, number in alike:
            if page and (len(page) == PAGE_WORKLOADS or size + number > PAGE_PODS):
                yield page
                page, size = [], 0
            page.append(names)
            size += number
        yield page


def queries_for(page: list[PodNames], seconds: int) -> Queries:
    """Return the queries for the last so many seconds. At each moment the busiest pod counts."""
    pods = json.dumps(f"({_any_of(names.stem for names in page)}){page[0].ending}")
    namespaces = json.dumps(_any_of(names.namespace for names in page))
    ours = f'namespace=~{namespaces},pod=~{pods},container!="",container!="POD"'

    def busiest(series: str) -> str:
        named = f'label_replace({series}, "stem", "$1", "pod", {pods})'
        return f"max by (namespace, stem, container) ({named})"

    cores = busiest(f"rate(container_cpu_usage_seconds_total{{{ours}}}[{STEP_MINUTES}m])")
    cpu = f"({cores})[{seconds}s:{STEP_MINUTES}m]"
    killed = f'kube_pod_container_status_last_terminated_reason{{reason="OOMKilled",{ours}}}'
    memory = f"container_memory_working_set_bytes{{{ours}}}"
    return Queries(
        steps=f"count_over_time({cpu})",
        cpu=f"quantile_over_time({CPU_PERCENTILE / 100}, {cpu})",
        peak_cpu=f"max_over_time({cpu})",
        peak_memory=busiest(f"max_over_time({memory}[{seconds}s])"),
        oom_kills=busiest(f"max_over_time({killed}[{seconds}s])"),
    )


def _any_of(names: Iterable[str]) -> str:
    """Return a pattern for the names. Of their characters, only the dot needs escaping."""
    return "|".join(name.replace(".", r"\.") for name in sorted(set(names)))
