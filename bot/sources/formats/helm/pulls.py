"""Pull a chart from a listed host, once, or make a stand-in for one that cannot be pulled."""

import hashlib
import json
import os
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from bot.model.edits import ChartAccess
from bot.model.quantity import MIB
from bot.sources.documents import UNRENDERED
from bot.sources.formats.helm.addresses import ChartAddress, NotPulled, check_allowed
from bot.sources.formats.helm.guards import checked_chart
from bot.sources.formats.sandbox import as_files
from bot.sources.refusals import Refused

CACHE_BYTES = 256 * MIB
RETRY_SECONDS = 600
# A failure stands while it is being asked for, so that all the renders of one proof agree.
QUIET_SECONDS = 60

_TEMPLATE = (
    f"apiVersion: v1\nkind: {UNRENDERED}\n"
    "chart: {{ toJson .Chart.Description }}\nvalues: {{ toJson .Values }}\n"
    "version: {{ toJson .Chart.AppVersion }}\nwhy: {{ toJson .Chart.Annotations.why }}\n"
)


@dataclass
class _Failure:
    why: str
    stands_until: float


_failures: dict[tuple[ChartAddress, ChartAccess], _Failure] = {}


def pull(
    repository: str, name: str, version: str, access: ChartAccess | None
) -> Mapping[str, bytes]:
    """Return the chart's files, which have passed the guards. Raises `NotPulled`."""
    address = ChartAddress.parse(repository, name, version)
    # Before the cache, so that a host which is taken off the list is no longer used.
    check_allowed(address.web_url, access.hosts if access else ())
    assert access
    now = time.monotonic()
    if (failure := _failures.get((address, access))) and now < failure.stands_until:
        failure.stands_until = max(failure.stands_until, now + QUIET_SECONDS)
        raise NotPulled(failure.why)
    try:
        return _files(address, access)
    except NotPulled as error:
        _failures[address, access] = _Failure(str(error), time.monotonic() + RETRY_SECONDS)
        raise


@lru_cache(maxsize=16)  # a proof renders one chart many times
def _files(address: ChartAddress, access: ChartAccess) -> Mapping[str, bytes]:
    key = f"{address.repository} {address.name} {address.version}"
    path = access.cache / f"{hashlib.sha256(key.encode()).hexdigest()}.tgz"
    with suppress(OSError, Refused):  # one that is damaged is pulled again
        files = checked_chart(path.read_bytes())
        with suppress(OSError):
            os.utime(path)
        return files
    from bot.sources.formats.helm.protocols import fetch_archive  # aiohttp is slow to import

    archive = fetch_archive(address, access.hosts)
    try:
        files = checked_chart(archive)
    except Refused as refused:
        raise NotPulled(f"{refused} Pin another version, or vendor a mended copy.") from refused
    with suppress(OSError):  # a cache that cannot be written only costs time
        _store(archive, path)
        _trim(access.cache)
    return files


def _store(archive: bytes, path: Path) -> None:
    """Give the file its name only when it is whole: other processes share the cache."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".tgz", delete=False) as partial:
        partial.write(archive)
    Path(partial.name).replace(path)


def _trim(cache: Path) -> None:
    """Delete the archives that were used longest ago, until the rest fit."""
    statuses = {path: path.stat() for path in cache.glob("*.tgz")}
    room = CACHE_BYTES
    for path in sorted(statuses, key=lambda path: -statuses[path].st_mtime_ns):
        room -= statuses[path].st_size
        if room < 0:
            path.unlink(missing_ok=True)


def stand_in(
    title: str, origin: str, why: str, name: str = "external", version: str = "0.0.0"
) -> dict[str, bytes]:
    """Return a chart that prints the values that it gets, so that a change to them shows.

    `name` and `version` are what Helm knows it by. The rest is printed too.
    """
    metadata = {
        "apiVersion": "v2",
        "name": name,
        "version": version,
        "description": title,
        "appVersion": origin,
        "annotations": {"why": why},
    }
    return as_files({"Chart.yaml": json.dumps(metadata), "templates/values.yaml": _TEMPLATE})
