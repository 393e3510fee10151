"""The view of claims that could be smaller."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

from bot.model.quantity import GIB
from bot.model.text import code, count, money, names
from bot.model.volumes import Resize, StorageClassReview, VolumeReview
from renderers.document import Block, Bullets, Commands, Section, Table


def volumes_section(
    volumes: Sequence[VolumeReview], classes: Sequence[StorageClassReview], currency: str | None
) -> Section:
    return Section(
        "Volumes",
        [
            *resize_blocks(volumes, currency),
            *step_sections(volumes),
            *other_sections(volumes, classes),
        ],
    )


def resize_blocks(volumes: Sequence[VolumeReview], currency: str | None) -> list[Block]:
    resizes = [(volume, volume.resize) for volume in volumes if volume.resize]
    rows = [
        [
            code(volume.claim),
            _gib(volume.size_bytes),
            _gib(volume.peak_used_bytes or 0),
            _gib(resize.growth_bytes),
            _gib(resize.new_size_gib * GIB),
            money(resize.monthly_saving, currency),
        ]
        for volume, resize in resizes
    ]
    header = ("Claim", "Size", "Most used", "30-day growth", "New size", "Saves a month")
    total = sum((resize.monthly_saving for _, resize in resizes), Decimal(0))
    summary = (
        f"Resizing {count(len(resizes), 'claim')} would save {money(total, currency)} a month. "
        "EBS cannot shrink a volume, so each is a copy by hand while its workload is stopped."
    )
    return [summary if resizes else None, Table(header, rows, right=range(1, len(header)))]


def step_sections(volumes: Sequence[VolumeReview]) -> list[Section]:
    return [
        Section(f"Resize {code(volume.claim)}", list(_steps(volume.resize)))
        for volume in volumes
        if volume.resize
    ]


def other_sections(
    volumes: Sequence[VolumeReview], classes: Sequence[StorageClassReview]
) -> list[Section]:
    return [
        Section("No resize", [Bullets(_declined(volumes))]),
        Section("Storage classes", [_classes(classes)]),
    ]


def _steps(resize: Resize) -> Iterator[Block]:
    """Yield the steps as paragraphs, since a list may be cut short."""
    for number, step in enumerate(resize.steps, 1):
        yield f"Step {number}. {step.what}"
        yield Commands(step.commands)


def _declined(volumes: Sequence[VolumeReview]) -> list[str]:
    """List each reason once, that of the most storage first."""
    groups: dict[str, list[VolumeReview]] = defaultdict(list)
    for volume in volumes:
        if volume.declined:
            groups[volume.declined].append(volume)
    sizes = {why: sum(volume.size_bytes for volume in same) for why, same in groups.items()}
    return [
        f"{names((volume.claim for volume in groups[why]), most=3)} ({_gib(sizes[why])}): {why}"
        for why in sorted(groups, key=lambda why: -sizes[why])
    ]


def _classes(classes: Sequence[StorageClassReview]) -> Table:
    rows = [
        [
            code(storage_class.name),
            code(storage_class.provisioner),
            code(storage_class.volume_type) if storage_class.volume_type else "-",
            "yes" if storage_class.expandable else "no",
            code(storage_class.reclaim_policy),
            f"{storage_class.claims:,}",
            _gib(storage_class.size_bytes),
        ]
        for storage_class in classes
    ]
    header = ("Class", "Provisioner", "Type", "Expands", "Reclaim", "Claims", "Size")
    return Table(header, rows, right=(5, 6))


def _gib(size_bytes: int) -> str:
    return f"{size_bytes / GIB:,.1f}".removesuffix(".0") + " GiB"
