"""How far each request of a workload's template could come down, and what keeps it up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from bot.model.containers import Container, PodTemplate, ResourceLimits
from bot.model.pods import Owner
from bot.model.quantity import MIB
from bot.model.report import HorizontalAutoscaler, Workload
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.usage import Usage, WorkloadKey, rounded_up, usage_of

# A smaller fall is not worth a restart, and would be proposed anew as usage wavers.
_LEAST_FALL = {"cpu": 25, "memory": 64 * MIB}
_LEAST_FALL_PERCENT = 20

KeptBy = Literal["oom-kill", "guaranteed", "hpa", "limit-range"]


class Excess(NamedTuple):
    """A request that a template writes, well above what its container needs."""

    container: Container
    resource: str
    lowered: int
    source: str
    kept_by: KeptBy | None = None
    scaler: HorizontalAutoscaler | None = None  # the HPA that keeps it

    @property
    def request(self) -> int:
        return self.container.requests[self.resource]

    @property
    def fall(self) -> int:
        return self.request - self.lowered


class Sizing(NamedTuple):
    workload: Workload
    excesses: tuple[Excess, ...]

    @property
    def lowered(self) -> list[Excess]:
        return [excess for excess in self.excesses if not excess.kept_by]


@once_per_cluster
def sizings(cluster: Cluster) -> dict[WorkloadKey, Sizing]:
    """Return the workloads that request too much, without those that a VPA manages."""
    report, usage = cluster.report, usage_of(cluster)
    managed = {
        (scaler.namespace, scaler.workload)
        for scaler in report.vertical_autoscalers
        if scaler.update_mode != "Off"
    }
    scalers: dict[WorkloadKey, list[HorizontalAutoscaler]] = defaultdict(list)
    for scaler in report.horizontal_autoscalers:
        scalers[scaler.namespace, scaler.workload].append(scaler)
    ranges: dict[str, list[ResourceLimits]] = defaultdict(list)
    for limit_range in report.limit_ranges:
        ranges[limit_range.namespace] += limit_range.limits
    found = {}
    for workload in report.workloads:
        key, template = (
            (workload.namespace, Owner(workload.kind, workload.name)),
            workload.pod_template,
        )
        if template and key in usage.workloads and key not in managed:
            rules = _SizingRules(key, template, usage, scalers[key], ranges[workload.namespace])
            if excesses := rules.excesses():
                found[key] = Sizing(workload, excesses)
    return found


class _SizingRules(NamedTuple):
    key: WorkloadKey
    template: PodTemplate
    usage: Usage
    scalers: Sequence[HorizontalAutoscaler]
    ranges: Sequence[ResourceLimits]

    def excesses(self) -> tuple[Excess, ...]:
        if self.template.requests or self.template.limits:
            return ()  # the pod's own amounts decide its place and its QoS class
        found = [self._judged(excess) for excess in self._above_demand()]
        refused = {resource for resource in _LEAST_FALL if self._refuses_pod(found, resource)}
        return tuple(
            excess._replace(kept_by=excess.kept_by or "limit-range")
            if excess.resource in refused
            else excess
            for excess in found
        )

    def _above_demand(self) -> Iterator[Excess]:
        for container in self.template.containers:
            demand = self.usage.demand(self.key, container.name)
            if container.role == "init" or isinstance(demand, str):
                continue
            for resource, needed in demand.requests.items():
                if self._runs_as_written(container, resource):
                    excess = Excess(container, resource, needed, demand.source)
                    if _is_worth_a_restart(excess):
                        yield excess

    def _runs_as_written(self, container: Container, resource: str) -> bool:
        """Tell whether the template sets the request: no default, webhook or rollout is at work."""
        written = container.requests.get(resource)
        live = (own for own in self.usage.admitted(self.key) if own.name == container.name)
        return bool(written) and all(own.requests.get(resource) == written for own in live)

    def _judged(self, excess: Excess) -> Excess:
        container, resource = excess.container, excess.resource
        if resource == "memory" and self.usage.was_oom_killed(self.key, container.name):
            return excess._replace(kept_by="oom-kill")
        if all(map(_is_guaranteed, map(self._with_defaults, self.template.containers))):
            return excess._replace(kept_by="guaranteed")
        limit = self._with_defaults(container).limits.get(resource, 0)
        least = rounded_up(resource, self._least_request("Container", resource, limit))
        allowed = excess._replace(lowered=max(excess.lowered, least))
        if not _is_worth_a_restart(allowed):
            return excess._replace(kept_by="limit-range")
        for scaler in self.scalers:
            if _scales_on(scaler, container.name, resource):
                return allowed._replace(kept_by="hpa", scaler=scaler)
        return allowed

    def _with_defaults(self, container: Container) -> Container:
        """Return it as admitted. A limit stands in for a request before a LimitRange does."""
        requests, limits = container.limits | container.requests, container.limits
        for entry in self.ranges:
            requests, limits = entry.default_requests | requests, entry.default_limits | limits
        return replace(container, requests=requests, limits=limits)

    def _least_request(self, scope: str, resource: str, limit: int) -> int:
        """Return the least that the LimitRanges admit (admission/limitranger/admission.go)."""
        least = 0
        for entry in self.ranges:
            if entry.type == scope:
                ratio = entry.max_ratio_millis.get(resource)
                by_ratio = -(-limit * 1000 // ratio) if ratio else 0
                least = max(least, entry.min.get(resource, 0), by_ratio)
        return least

    def _refuses_pod(self, excesses: Sequence[Excess], resource: str) -> bool:
        """Tell whether a LimitRange would refuse the pod's total, injected containers included."""
        written = map(self._with_defaults, self.template.containers)
        containers = {own.name: own for own in (*self.usage.admitted(self.key), *written)}.values()
        running = [own for own in containers if own.role != "init"]
        limits = [sum(own.limits.get(resource, 0) for own in running)]
        limits += (own.limits.get(resource, 0) for own in containers)
        fall = sum(
            excess.fall for excess in excesses if excess.resource == resource and not excess.kept_by
        )
        requested = sum(own.requests.get(resource, 0) for own in running) - fall
        return requested < self._least_request("Pod", resource, max(limits))


def _is_worth_a_restart(excess: Excess) -> bool:
    is_large_share = 100 * excess.fall >= _LEAST_FALL_PERCENT * excess.request
    return is_large_share and excess.fall >= _LEAST_FALL[excess.resource]


def _is_guaranteed(container: Container) -> bool:
    limits = container.limits
    return all(
        limits.get(resource) and limits[resource] == container.requests.get(resource)
        for resource in _LEAST_FALL
    )


def _scales_on(scaler: HorizontalAutoscaler, container: str, resource: str) -> bool:
    """Tell whether it divides usage by this request (podautoscaler/replica_calculator.go)."""
    if scaler.metrics is None:  # the report does not show them
        return True
    return any(
        (metric.name, metric.target_type) == (resource, "Utilization")
        and metric.container in (None, container)
        for metric in scaler.metrics
    )
