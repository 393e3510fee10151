"""Claims that could be smaller, and the classes that they come from."""

from decimal import Decimal

from bot.model.record import Record


class ResizeStep(Record):
    what: str
    commands: tuple[str, ...] = ()  # for a POSIX shell, one line each


class Resize(Record):
    new_size_gib: int
    growth_bytes: int  # expected over the next 30 days
    monthly_saving: Decimal
    steps: tuple[ResizeStep, ...]


class VolumeReview(Record):
    claim: str  # namespace/name
    storage_class: str | None
    size_bytes: int
    peak_used_bytes: int | None
    resize: Resize | None = None
    declined: str | None = None  # why there is no resize


class StorageClassReview(Record):
    name: str
    provisioner: str
    volume_type: str | None
    expandable: bool
    reclaim_policy: str
    claims: int
    size_bytes: int  # of those claims
