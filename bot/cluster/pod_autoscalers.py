"""HorizontalPodAutoscalers and VerticalPodAutoscalers."""

from msgspec import field

from bot.cluster.gitops import deploy_marks
from bot.cluster.requests import Quantities
from bot.cluster.schema import Object, Schema
from bot.model.pods import Owner
from bot.model.quantity import Quantity
from bot.model.report import (
    ContainerPolicy,
    ContainerTarget,
    HorizontalAutoscaler,
    ScalingMetric,
    VerticalAutoscaler,
)
from bot.model.resources import Resources

_DEFAULT_UTILIZATION = 80  # of CPU, for an HPA that names no metric
# Where autoscaling/v1 puts the metrics that it has no field for.
_HIDDEN_METRICS = "autoscaling.alpha.kubernetes.io/metrics"


class _MetricTarget(Schema):
    type: str = ""
    average_utilization: int | None = None
    average_value: Quantity | None = None
    value: Quantity | None = None


class _MetricName(Schema):
    name: str = ""


class _MetricSource(Schema):
    name: str = ""
    container: str | None = None
    metric: _MetricName = _MetricName()
    target: _MetricTarget = _MetricTarget()


class _Metric(Schema):
    type: str = ""
    resource: _MetricSource | None = None
    container_resource: _MetricSource | None = None
    pods: _MetricSource | None = None
    object: _MetricSource | None = None
    external: _MetricSource | None = None

    def metric(self) -> ScalingMetric:
        sources = (self.resource, self.container_resource, self.pods, self.object, self.external)
        source = next(filter(None, sources), _MetricSource())
        target = source.target
        value = target.value if target.type == "Value" else target.average_value
        return ScalingMetric(
            type=self.type,
            name=source.name or source.metric.name,
            target_type=target.type,
            utilization=target.average_utilization,
            value=None if value is None else str(value),
            container=source.container,
        )


class _HorizontalSpec(Schema):
    scale_target_ref: Owner
    max_replicas: int
    min_replicas: int = 1
    metrics: tuple[_Metric, ...] = ()
    cpu_utilization: int = field(  # of autoscaling/v1
        default=_DEFAULT_UTILIZATION, name="targetCPUUtilizationPercentage"
    )


class HorizontalAutoscalerObject(Object):
    spec: _HorizontalSpec

    def record(self) -> HorizontalAutoscaler:
        metadata, spec = self.metadata, self.spec
        return HorizontalAutoscaler(
            namespace=metadata.namespace,
            name=metadata.name,
            workload=spec.scale_target_ref,
            min_replicas=spec.min_replicas,
            max_replicas=spec.max_replicas,
            metrics=self._metrics(),
            owner=metadata.controller,
            marks=deploy_marks(metadata),
        )

    def _metrics(self) -> tuple[ScalingMetric, ...] | None:
        if self.spec.metrics:
            return tuple(entry.metric() for entry in self.spec.metrics)
        if _HIDDEN_METRICS in self.metadata.annotations:
            return None
        return (ScalingMetric("Resource", "cpu", "Utilization", self.spec.cpu_utilization),)


class _UpdatePolicy(Schema):
    update_mode: str = "Auto"


class _ContainerResourcePolicy(Schema):
    container_name: str = ""
    mode: str = "Auto"
    controlled_resources: tuple[str, ...] = ("cpu", "memory")

    def policy(self) -> ContainerPolicy:
        resources = () if self.mode == "Off" else self.controlled_resources
        return ContainerPolicy(self.container_name, resources)


class _ResourcePolicy(Schema):
    container_policies: tuple[_ContainerResourcePolicy, ...] = ()


class _VerticalSpec(Schema):
    target_ref: Owner | None = None
    update_policy: _UpdatePolicy = _UpdatePolicy()
    resource_policy: _ResourcePolicy = _ResourcePolicy()


class _ContainerRecommendation(Schema):
    container_name: str = ""
    target: Quantities = field(default_factory=dict)
    lower_bound: Quantities = field(default_factory=dict)
    upper_bound: Quantities = field(default_factory=dict)
    uncapped_target: Quantities = field(default_factory=dict)

    def container_target(self) -> ContainerTarget:
        sizes = (self.target, self.lower_bound, self.upper_bound, self.uncapped_target)
        return ContainerTarget(self.container_name, *map(Resources.parse, sizes))


class _RecommendedPodResources(Schema):
    container_recommendations: tuple[_ContainerRecommendation, ...] = ()


class _VerticalStatus(Schema):
    recommendation: _RecommendedPodResources = _RecommendedPodResources()


class VerticalAutoscalerObject(Object):
    spec: _VerticalSpec
    status: _VerticalStatus = _VerticalStatus()

    def record(self) -> VerticalAutoscaler | None:
        spec = self.spec
        if spec.target_ref is None:
            return None
        recommended = self.status.recommendation.container_recommendations
        containers = tuple(entry.container_target() for entry in recommended)
        return VerticalAutoscaler(
            namespace=self.metadata.namespace,
            name=self.metadata.name,
            workload=spec.target_ref,
            target=Resources.total(container.target for container in containers),
            update_mode=spec.update_policy.update_mode,
            containers=containers,
            policies=tuple(entry.policy() for entry in spec.resource_policy.container_policies),
        )
