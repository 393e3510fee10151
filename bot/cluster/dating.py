"""Work out when a dump was taken, from the times in its objects."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from statistics import median_high, median_low

# A kubelet reports a Ready node's status every five minutes (`nodeStatusReportFrequency`).
_LONGEST_SILENCE = timedelta(minutes=10)
_WITNESSES = 5


def dump_time(times: Collection[datetime], heartbeats: Collection[datetime]) -> datetime | None:
    """Return the newest time that the Ready nodes' heartbeats bear out.

    Each writer has its own clock, and an Event may name any time, so the newest of all will not do.
    """
    if not times:
        return None
    agreed = median_low(heartbeats) if heartbeats else median_high(nlargest(_WITNESSES, times))
    return max(time for time in times if time <= agreed + _LONGEST_SILENCE).astimezone(UTC)
