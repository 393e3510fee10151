"""A live cluster to a `ClusterReport`."""

import asyncio
from datetime import UTC, datetime
from importlib.metadata import version

from msgspec.structs import replace

from bot.agent.api import Api, Failing, NotServed, Unreachable, Unreadable, connect
from bot.agent.journal import Journal
from bot.agent.volumes import VolumeMeter
from bot.cluster.inventory import Inventory
from bot.cluster.kinds import KINDS, Kind
from bot.model.errors import InputError
from bot.model.report import ClusterReport

RETRY_SECONDS = (0.5, 2)

_ESSENTIAL = ("Node", "Pod")


def collect_once(context: str, prometheus_url: str | None = None) -> ClusterReport:
    """The cluster of a kubeconfig's context, now."""

    async def once() -> ClusterReport:
        meter = VolumeMeter(prometheus_url)
        async with connect(context) as api:
            return await collect(api, meter, Journal())

    return asyncio.run(once())


async def collect(api: Api, meter: VolumeMeter, journal: Journal) -> ClusterReport:
    taken_at = datetime.now(UTC)
    inventory, unread = await _read_kinds(api)
    journal.add_events_to(inventory)
    report = replace(
        inventory.report(),
        taken_at=taken_at,
        unread=unread,
        agent_version=version("nodeopt"),
    )
    return journal.close(await meter.measure(api, report, taken_at), taken_at)


async def _read_kinds(api: Api) -> tuple[Inventory, dict[str, str]]:
    inventory, unread = Inventory(), {}
    for kind in KINDS:
        try:
            inventory.merge(await _read_patiently(api, kind))
        except Unreadable as error:
            if isinstance(error, Failing) and kind.name in _ESSENTIAL:
                raise Unreachable(f"Cannot read {api.host}: {error}. Try again.") from error
            if isinstance(error, NotServed):
                inventory.not_installed.add(kind.name)
            unread[kind.name] = str(error)
    if not inventory.kinds:
        raise InputError(
            f"Cannot read anything at {api.host}: {unread['Node']}. "
            "Bind this user to the ClusterRole of the chart deploy/agent."
        )
    return inventory, unread


async def _read_patiently(api: Api, kind: Kind) -> Inventory:
    for seconds in RETRY_SECONDS:
        try:
            return await _read(api, kind)
        except Failing:
            await asyncio.sleep(seconds)
    return await _read(api, kind)


async def _read(api: Api, kind: Kind) -> Inventory:
    """All of a kind or none of it: a part would pass for the whole."""
    inventory = Inventory()
    inventory.kinds.add(kind.name)  # known, even when there are none
    async for page in api.pages(kind):
        try:
            for item in page.items or ():
                inventory.add(kind, item, "the cluster")
        except InputError as error:
            raise Unreadable(str(error).removeprefix("the cluster: ").rstrip(".")) from error
    return inventory
