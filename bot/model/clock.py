"""Tell a time that a wrong clock wrote."""

from datetime import datetime, timedelta

CLOCK_SKEW = timedelta(minutes=15)  # how far two working clocks may differ


def is_ahead(moment: datetime | None, now: datetime) -> bool:
    """Tell whether `moment` is further in the future than a working clock would put it."""
    return moment is not None and moment > now + CLOCK_SKEW
