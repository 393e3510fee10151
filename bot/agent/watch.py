"""Keep the journal up to date with one kind, whatever the API server does."""

import asyncio
from datetime import UTC, datetime
from typing import NoReturn

import msgspec
import structlog

from bot.agent.api import Expired, KindUnreadable, KubernetesApi, NotServed, WatchEvent
from bot.agent.journal import NODE, Journal
from bot.cluster.kinds import ApiResource
from bot.model.errors import InputError

_SHORTEST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30

log = structlog.get_logger(__name__)


async def watch(api: KubernetesApi, kind: ApiResource, journal: Journal) -> NoReturn:
    version, pause, last_error = None, _SHORTEST_PAUSE_SECONDS, None
    while True:
        try:
            if version is None:
                version = await _list(api, kind, journal)
                log.info("watching", kind=kind.name)
            async for change, reached in api.changes(kind, version):
                _apply(journal, kind, change)
                version, pause, last_error = reached, _SHORTEST_PAUSE_SECONDS, None
        except Expired:
            log.info("watch expired", kind=kind.name)
            version, pause = None, _SHORTEST_PAUSE_SECONDS
        except (KindUnreadable, InputError) as error:
            if str(error) != last_error:
                log.warning("cannot watch", kind=kind.name, reason=str(error))
            if isinstance(error, NotServed):
                version = None  # an upgrade may have replaced the CRD's version
            pause, last_error = min(pause * 2, _LONGEST_PAUSE_SECONDS), str(error)
        await asyncio.sleep(pause)


async def _list(api: KubernetesApi, kind: ApiResource, journal: Journal) -> str:
    names: set[str | None] = set()
    async for page in api.pages(kind):
        names.update(_note(journal, kind, item) for item in page.items or ())
    journal.listed(kind, set(filter(None, names)), datetime.now(UTC))
    return page.metadata.resource_version


def _apply(journal: Journal, kind: ApiResource, change: WatchEvent) -> None:
    if change.type == "DELETED":
        name = _note(journal, kind, change.object, deleted=True)
        if kind is NODE:
            log.info("node gone", node=name)
    elif change.type != "BOOKMARK":
        _note(journal, kind, change.object)


def _note(
    journal: Journal, kind: ApiResource, item: msgspec.Raw, *, deleted: bool = False
) -> str | None:
    try:
        return journal.saw(kind, bytes(item), datetime.now(UTC), deleted=deleted)
    except InputError as error:
        log.warning("object skipped", reason=str(error))
        return None
