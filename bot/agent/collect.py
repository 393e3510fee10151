"""A live cluster to a `ClusterReport`."""

import asyncio
from datetime import UTC, datetime
from importlib.metadata import version

from msgspec.structs import replace
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from bot.agent.api import (
    ClusterUnreachable,
    Failing,
    KindUnreadable,
    KubernetesApi,
    NotServed,
    connect,
)
from bot.agent.containers import ContainerMeter
from bot.agent.journal import Journal
from bot.agent.volumes import VolumeMeter
from bot.cluster.inventory import Inventory
from bot.cluster.kinds import KINDS, ApiResource
from bot.model.errors import InputError
from bot.model.report import ClusterReport

FIRST_RETRY_SECONDS = 0.5


def collect_once(context: str, prometheus_url: str | None = None) -> ClusterReport:
    """Report the cluster of a kubeconfig's context, as it is now."""

    async def once() -> ClusterReport:
        volumes, containers = VolumeMeter(prometheus_url), ContainerMeter(prometheus_url)
        async with connect(context) as api:
            report = await collect(api, volumes, Journal())
        await containers.refresh(report)
        return containers.added_to(report)

    return asyncio.run(once())


async def collect(api: KubernetesApi, meter: VolumeMeter, journal: Journal) -> ClusterReport:
    taken_at = datetime.now(UTC)
    inventory = await _read_kinds(api)
    journal.add_events_to(inventory)
    report = replace(inventory.report(), taken_at=taken_at, agent_version=version("nodeopt"))
    return journal.close(await meter.measure(api, report, taken_at), taken_at)


async def _read_kinds(api: KubernetesApi) -> Inventory:
    inventory = Inventory()
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(Failing),
        stop=stop_after_attempt(3),
        wait=wait_exponential(FIRST_RETRY_SECONDS, exp_base=4),
        reraise=True,
    )
    for kind in KINDS:
        try:
            inventory.merge(await retrying(_read, api, kind))
        except KindUnreadable as error:
            if isinstance(error, Failing) and kind.essential:
                raise ClusterUnreachable(f"Cannot read {api.host}: {error}. Try again.") from error
            absent = kind.custom and isinstance(error, NotServed)
            inventory.lacks(kind, str(error), not_installed=absent)
    if not inventory.kinds:
        raise InputError(
            f"Cannot read anything at {api.host}: {inventory.unread['Node']}. "
            "Bind this user to the ClusterRole of the chart deploy/agent."
        )
    return inventory


async def _read(api: KubernetesApi, kind: ApiResource) -> Inventory:
    """Read all of a kind or none of it: a part would pass for the whole."""
    inventory = Inventory()
    inventory.kinds.add(kind.name)  # known, even when there are none
    async for page in api.pages(kind):
        try:
            for item in page.items or ():
                inventory.add(kind, item, "the cluster")
        except InputError as error:
            raise KindUnreadable(str(error).removeprefix("the cluster: ").rstrip(".")) from error
    return inventory
