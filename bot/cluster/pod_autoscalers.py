from msgspec import field

from bot.cluster.requests import Quantities
from bot.cluster.schema import Object, Schema
from bot.model.pods import Owner
from bot.model.report import HorizontalAutoscaler, VerticalAutoscaler
from bot.model.resources import Resources


class _HorizontalSpec(Schema):
    scale_target_ref: Owner
    max_replicas: int
    min_replicas: int = 1


class HorizontalAutoscalerObject(Object):
    spec: _HorizontalSpec

    def record(self) -> HorizontalAutoscaler:
        metadata, spec = self.metadata, self.spec
        return HorizontalAutoscaler(
            metadata.namespace,
            metadata.name,
            spec.scale_target_ref,
            spec.min_replicas,
            spec.max_replicas,
        )


class _VerticalSpec(Schema):
    target_ref: Owner | None = None


class _ContainerRecommendation(Schema):
    target: Quantities = field(default_factory=dict)


class _Recommendation(Schema):
    container_recommendations: tuple[_ContainerRecommendation, ...] = ()


class _VerticalStatus(Schema):
    recommendation: _Recommendation = _Recommendation()


class VerticalAutoscalerObject(Object):
    spec: _VerticalSpec
    status: _VerticalStatus = _VerticalStatus()

    def record(self) -> VerticalAutoscaler | None:
        containers = self.status.recommendation.container_recommendations
        if self.spec.target_ref is None or not containers:
            return None
        target = Resources.total(Resources.parse(each.target) for each in containers)
        return VerticalAutoscaler(
            self.metadata.namespace, self.metadata.name, self.spec.target_ref, target
        )
