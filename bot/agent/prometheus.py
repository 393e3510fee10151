"""Prometheus's query API: claims' daily peaks, and figures by container."""

import math
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import aiohttp
import msgspec
from yarl import URL

from bot.agent.api import KindUnreadable
from bot.model.errors import InputError
from bot.model.quantity import MIB
from bot.model.record import Record
from bot.model.report import VolumeUsage
from bot.push import safe_for_secrets

_METRIC = "kubelet_volume_stats_used_bytes"
# A claim has a series for each node that has mounted it.
_QUERY = f"max by (namespace, persistentvolumeclaim) (max_over_time({_METRIC}[1d]))"
_DAY = timedelta(days=1)
_TIMEOUT = aiohttp.ClientTimeout(total=120, connect=10)
_MOST_ANSWER_BYTES = 32 * MIB
_MOST_FIGURE = 1e15  # of cores or bytes

ContainerKey = tuple[str, str, str]  # its namespace, the stem of its pods' names, and its name


class _Labels(Record):
    namespace: str = ""
    persistentvolumeclaim: str = ""
    stem: str = ""
    container: str = ""


class _TimeSeries(Record):
    metric: _Labels
    values: tuple[tuple[datetime, float], ...] = ()  # of a range query
    value: tuple[float, float] | None = None  # of an instant query

    @property
    def container_key(self) -> ContainerKey:
        return self.metric.namespace, self.metric.stem, self.metric.container


class _Data(Record):
    result: list[_TimeSeries]


class _QueryResponse(Record):
    data: _Data
    warnings: tuple[str, ...] = ()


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
    async with aiohttp.ClientSession(timeout=_TIMEOUT) as session:
        answer = await _ask(session, _endpoint(url, "query_range").update_query(query))
    return [
        VolumeUsage(
            series.metric.namespace,
            series.metric.persistentvolumeclaim,
            at.astimezone(UTC),
            int(used),
        )
        for series in answer.data.result
        for at, used in series.values
        if math.isfinite(used)
    ]


async def container_values(
    url: URL, queries: Iterable[str], at: datetime
) -> list[dict[ContainerKey, float]]:
    """Return the answer to each instant query. They are asked one at a time."""
    found = []
    async with aiohttp.ClientSession(timeout=_TIMEOUT) as session:
        for query in queries:
            form = {"query": query, "time": str(int(at.timestamp()))}
            answer = await _ask(session, _endpoint(url, "query"), form)
            if answer.warnings:  # as when one of its stores is away, which may hold the peak
                raise KindUnreadable(
                    f"Prometheus at {url.origin()} warns that its answer is partial"
                )
            found.append(
                {
                    series.container_key: series.value[1]
                    for series in answer.data.result
                    if series.value and 0 <= series.value[1] < _MOST_FIGURE
                }
            )
    return found


def _endpoint(url: URL, name: str) -> URL:
    return (url / "api/v1" / name).with_query(url.query)


async def _ask(
    session: aiohttp.ClientSession, url: URL, form: dict[str, str] | None = None
) -> _QueryResponse:
    # The reason goes into a report, so it quotes neither the URL's password nor the library.
    prometheus = f"Prometheus at {url.origin()}"
    try:
        async with session.request("POST" if form else "GET", url, data=form) as response:
            if not response.ok:
                raise KindUnreadable(f"{prometheus} answered HTTP {response.status}")
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _MOST_ANSWER_BYTES:
                    raise KindUnreadable(f"{prometheus} gave over {_MOST_ANSWER_BYTES // MIB} MiB")
            return msgspec.json.decode(body, type=_QueryResponse, strict=False)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise KindUnreadable(f"cannot reach {prometheus} ({type(error).__name__})") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise KindUnreadable(f"{url.origin()} does not answer as Prometheus does") from error
