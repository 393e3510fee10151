"""Karpenter's launch, interruption and disruption events. Every other event is dropped."""

from datetime import datetime

from bot.cluster.schema import Object, Schema, Time
from bot.model.bounds import is_time
from bot.model.report import Event

_REASONS = {
    "CapacityReservationInstanceInterrupted",
    "DisruptionBlocked",
    "DisruptionTerminating",
    "InstanceStopping",
    "InstanceTerminating",
    "InstanceUnhealthy",
    "Launched",
    "NoCompatibleInstanceTypes",
    "SpotInterrupted",
    "SpotRebalanceRecommendation",
    "TerminatingOnInterruption",
    "Unconsolidatable",
}
_SUBJECTS = ("Node", "NodeClaim", "NodePool")
_LONGEST_MESSAGE = 1024


class _ObjectReference(Schema):
    kind: str = ""
    name: str = ""


class _EventSeries(Schema):
    count: int = 1
    last_observed_time: Time | None = None


class EventObject(Object):
    """Both `v1` and `events.k8s.io/v1`, which name the same fields differently."""

    reason: str = ""
    involved_object: _ObjectReference | None = None
    regarding: _ObjectReference = _ObjectReference()
    message: str = ""
    note: str = ""
    count: int | None = None
    deprecated_count: int | None = None
    series: _EventSeries = _EventSeries()
    event_time: Time | None = None
    first_timestamp: Time | None = None
    last_timestamp: Time | None = None
    deprecated_first_timestamp: Time | None = None
    deprecated_last_timestamp: Time | None = None

    def record(self) -> Event | None:
        subject, last_at = self.involved_object or self.regarding, self.seen_at()
        if self.reason not in _REASONS or subject.kind not in _SUBJECTS or last_at is None:
            return None
        first_at = self.first_timestamp or self.deprecated_first_timestamp or self.event_time
        if not (is_time(last_at) and is_time(first_at or last_at)):  # its writer chooses them
            return None
        return Event(
            reason=self.reason,
            kind=subject.kind,
            name=subject.name,
            message=(self.message or self.note)[:_LONGEST_MESSAGE],
            first_at=first_at or last_at,
            last_at=last_at,
            count=self.count or self.deprecated_count or self.series.count,
        )

    def seen_at(self) -> datetime | None:
        return (
            self.series.last_observed_time
            or self.last_timestamp
            or self.deprecated_last_timestamp
            or self.event_time
            or self.metadata.creation_timestamp
        )
