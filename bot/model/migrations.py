"""Readers of the formats that earlier releases stored or sent."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from bot.model.report import ClusterReport


def _report_from_version_1(data: msgspec.Raw) -> ClusterReport:
    """Read a version 1 report. Version 2 only adds fields, whose defaults mean "not known"."""
    report = msgspec.json.decode(data, type=ClusterReport)
    # The first agents said only in words that a kind is not installed.
    absent = {kind for kind, reason in report.unread.items() if "has no CRD" in reason}
    not_installed = tuple(sorted(absent.union(report.not_installed)))
    return replace(report, not_installed=not_installed, migrated_from=1)


# By document and older version: from that version's `data` to today's record. A fault in the data
# is a `msgspec.DecodeError`. A version that is not listed is read as today's.
MIGRATIONS: dict[tuple[type, int], Callable[[msgspec.Raw], Any]] = {
    (ClusterReport, 1): _report_from_version_1,
}
