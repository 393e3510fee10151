"""Go durations, as Karpenter and the Cluster Autoscaler read them."""

import re
from datetime import timedelta

from bot.model.text import quoted

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"([0-9]+\.?[0-9]*|\.[0-9]+)({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_PART.pattern})+)")
_LONGEST_SECONDS = 2**63 / 1e9
_LONGEST_TEXT = 64

HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
NEVER = timedelta.max


def parse_duration(text: str) -> timedelta:
    if len(text) <= _LONGEST_TEXT and _DURATION.fullmatch(text):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))
        if seconds < _LONGEST_SECONDS:
            return timedelta(seconds=-seconds if text.startswith("-") else seconds)
    raise ValueError(f"{quoted(text)} is not a duration such as 30s, 15m or 1h30m")


def parse_timer(text: str) -> timedelta:
    """Parse a NodePool's `consolidateAfter` or `expireAfter`, which may be `Never`."""
    return NEVER if text == "Never" else parse_duration(text)


def in_words(span: timedelta) -> str:
    """Round a span for a sentence: "5 minutes", "3 days"."""
    seconds = span.total_seconds()
    for unit, size, least in (("day", 86400, 2), ("hour", 3600, 1), ("minute", 60, 1)):
        if seconds >= size * least:
            count = round(seconds / size)
            return f"{count} {unit}{'' if count == 1 else 's'}"
    return "under a minute"
