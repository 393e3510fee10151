"""Requests far above what a VPA recommends, and whether lowering them would free anything."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from bot.model.pods import Owner
from bot.model.quantity import MIB, spelt_bytes, spelt_cpu
from bot.model.report import HorizontalAutoscaler
from bot.model.resources import Resources
from bot.model.review import Finding
from bot.model.text import code, listed
from bot.simulation.census import Nodes
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster

_FAR_ABOVE = 2  # times the target
_WORTH_TRIMMING = Resources(cpu_millis=100, memory_bytes=256 * MIB)  # for each pod


class _Oversized(NamedTuple):
    """The alike pods of one workload."""

    name: str
    pods: int
    requests: Resources
    target: Resources
    scaler: HorizontalAutoscaler | None

    @property
    def excess(self) -> Resources:
        return _excess(self.requests, self.target)

    def in_words(self, excess: Resources) -> str:
        ours, theirs = _spelt(self.requests, excess), _spelt(self.target, excess)
        return f"{code(self.name)} ({ours} for {theirs})"


def far_above_vpa_target(nodes: Nodes) -> Iterator[Finding]:
    found = []
    for oversized in _oversized(nodes):
        excess = oversized.excess - _scaled_on(oversized)
        if excess != Resources():
            total = Resources.total([excess] * oversized.pods)
            found.append((total, oversized.in_words(excess)))
    if found:
        found.sort(key=lambda pair: (-pair[0].cpu_millis, -pair[0].memory_bytes))
        freed = Resources.total(total for total, _ in found)
        detail = (
            f"Requests are at least {_FAR_ABOVE} times the VPA target in "
            f"{listed((words for _, words in found), 3)}. Lowering them to the targets frees "
            f"{_spelt(freed, freed)}."
        )
        yield Finding("above-vpa-target", "saving", "resources.requests", None, detail)


def request_under_hpa(nodes: Nodes) -> Iterator[Finding]:
    """An HPA divides usage by the request (podautoscaler/replica_calculator.go)."""
    found = []
    for oversized in _oversized(nodes):
        excess = _scaled_on(oversized)
        if oversized.scaler and excess != Resources():
            most = min(_pods_needed(oversized, excess), oversized.scaler.max_replicas)
            growth = f"run up to {most} pods for {oversized.pods}"
            if most <= oversized.pods:
                growth = "stay at its `maxReplicas`"
            hpa = code(oversized.scaler.name)
            found.append(f"{oversized.in_words(excess)}, whose HPA {hpa} could then {growth}")
    if found:
        detail = (
            f"Requests are at least {_FAR_ABOVE} times the VPA target in {listed(found, 3)}. A "
            "lower request saves nothing by itself: an HPA holds usage at a share of the request, "
            "so it adds pods, each with its other requests. Raise the HPA's target in the same "
            "change, or scale on `averageValue`."
        )
        yield Finding("request-under-hpa", "notice", "averageUtilization", None, detail)


def _oversized(nodes: Nodes) -> Iterator[_Oversized]:
    targets, scalers = _targets(nodes.cluster), _scalers(nodes.cluster)
    alike = Counter(
        (pod.namespace, pod.workload, pod.requests)
        for pod in (nodes.pods if targets else ())
        if (pod.namespace, pod.workload) in targets
    )
    for (namespace, workload, requests), pods in alike.items():
        if workload:
            key, name = (namespace, workload), f"{namespace}/{workload.name}"
            yield _Oversized(name, pods, requests, targets[key], scalers.get(key))


def _scaled_on(oversized: _Oversized) -> Resources:
    """Return the part of the excess that the HPA would win back with more pods."""
    scaler, excess = oversized.scaler, oversized.excess
    if scaler is None or scaler.min_replicas >= scaler.max_replicas:
        return Resources()
    if scaler.metrics is None:  # the report does not show them, so it may be either
        return excess
    shares = {metric.name for metric in scaler.metrics if metric.target_type == "Utilization"}
    return Resources(
        excess.cpu_millis if "cpu" in shares else 0,
        excess.memory_bytes if "memory" in shares else 0,
    )


def _pods_needed(oversized: _Oversized, excess: Resources) -> int:
    """Return how many pods of the target's size request as much as today's do."""
    today, target = oversized.requests.amounts(), oversized.target.amounts()
    lowered = (name for name, amount in excess.amounts().items() if amount)
    return max(-(-oversized.pods * today[name] // target[name]) for name in lowered)


@once_per_cluster
def _scalers(cluster: Cluster) -> dict[tuple[str, Owner], HorizontalAutoscaler]:
    scalers = cluster.report.horizontal_autoscalers
    return {(scaler.namespace, scaler.workload): scaler for scaler in scalers}


@once_per_cluster
def _targets(cluster: Cluster) -> dict[tuple[str, Owner | None], Resources]:
    return {
        (scaler.namespace, scaler.workload): scaler.target
        for scaler in cluster.report.vertical_autoscalers
        if cluster.opts_in(scaler.namespace) and scaler.target != Resources()
    }


def _excess(requests: Resources, target: Resources) -> Resources:
    def over(request: int, wanted: int, least: int) -> int:
        # A VPA that controls one resource has no target for the other.
        far = wanted > 0 and request >= max(wanted * _FAR_ABOVE, wanted + least)
        return request - wanted if far else 0

    return Resources(
        over(requests.cpu_millis, target.cpu_millis, _WORTH_TRIMMING.cpu_millis),
        over(requests.memory_bytes, target.memory_bytes, _WORTH_TRIMMING.memory_bytes),
    )


def _spelt(amount: Resources, excess: Resources) -> str:
    """Only the resources that are in excess."""
    parts = {
        f"{spelt_cpu(amount.cpu_millis)} CPU": excess.cpu_millis,
        spelt_bytes(amount.memory_bytes): excess.memory_bytes,
    }
    return " and ".join(words for words, shown in parts.items() if shown)
