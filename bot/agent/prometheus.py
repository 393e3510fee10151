"""Each claim's daily peaks, from Prometheus's query API."""

import math
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import aiohttp
import msgspec
from yarl import URL

from bot.agent.api import Unreadable
from bot.model.errors import InputError
from bot.model.record import Record
from bot.model.report import VolumeUsage
from bot.push import safe_for_secrets

_METRIC = "kubelet_volume_stats_used_bytes"
# A claim has a series for each node that has mounted it.
_QUERY = f"max by (namespace, persistentvolumeclaim) (max_over_time({_METRIC}[1d]))"
_DAY = timedelta(days=1)
_TIMEOUT = aiohttp.ClientTimeout(total=120, connect=10)


class _Labels(Record):
    namespace: str = ""
    persistentvolumeclaim: str = ""


class _Series(Record):
    metric: _Labels
    values: list[tuple[datetime, float]]


class _Matrix(Record):
    result: list[_Series]


class _Answer(Record):
    data: _Matrix


def parse_url(text: str) -> URL:
    with suppress(ValueError):
        if (url := URL(text)).scheme in ("http", "https") and url.host:
            return safe_for_secrets(url) if url.user or url.password else url
    raise InputError("Prometheus's URL must look like http://prometheus.monitoring:9090.")


async def daily_peaks(url: URL, now: datetime, days: int) -> list[VolumeUsage]:
    end = now.replace(microsecond=0)
    query: dict[str, str | int] = {
        "query": _QUERY,
        "start": int((end - (days - 1) * _DAY).timestamp()),
        "end": int(end.timestamp()),
        "step": int(_DAY.total_seconds()),
    }
    matrix = await _ask((url / "api/v1/query_range").with_query(url.query).update_query(query))
    return [
        VolumeUsage(
            each.metric.namespace, each.metric.persistentvolumeclaim, at.astimezone(UTC), int(used)
        )
        for each in matrix.result
        for at, used in each.values
        if math.isfinite(used)
    ]


async def _ask(url: URL) -> _Matrix:
    # The reason goes into a report, so it quotes neither the URL's password nor the library.
    prometheus = f"Prometheus at {url.origin()}"
    try:
        async with aiohttp.ClientSession(timeout=_TIMEOUT) as session, session.get(url) as response:
            if not response.ok:
                raise Unreadable(f"{prometheus} answered HTTP {response.status}")
            return msgspec.json.decode(await response.read(), type=_Answer, strict=False).data
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unreadable(f"cannot reach {prometheus} ({type(error).__name__})") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Unreadable(f"{url.origin()} does not answer as Prometheus does") from error
