"""What each mounted claim holds now, from the kubelets themselves.

The route through the API server needs `nodes/proxy`, which also permits commands in any container.
"""

import asyncio
from collections.abc import Collection, Mapping
from datetime import datetime
from http import HTTPStatus

import aiohttp
import msgspec
from yarl import URL

from bot.agent.api import KindUnreadable, KubernetesApi
from bot.agent.journal import NODE
from bot.cluster.schema import Metadata, Schema
from bot.model.report import VolumeUsage

_AT_ONCE = 16
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=15)


class _Address(Schema):
    type: str
    address: str


class _Endpoint(Schema):
    port: int = msgspec.field(default=0, name="Port")


class _Endpoints(Schema):
    kubelet_endpoint: _Endpoint = _Endpoint()


class _KubeletAddresses(Schema):
    addresses: tuple[_Address, ...] = ()
    daemon_endpoints: _Endpoints = _Endpoints()


class _KubeletNode(Schema):
    metadata: Metadata
    status: _KubeletAddresses = _KubeletAddresses()

    def summary_url(self) -> URL | None:
        port = self.status.daemon_endpoints.kubelet_endpoint.port
        internal = (entry for entry in self.status.addresses if entry.type == "InternalIP")
        host = next((entry.address for entry in internal), None)
        if not host or not port:
            return None
        return URL.build(scheme="https", host=host, port=port, path="/stats/summary")


class _PvcReference(Schema):
    namespace: str
    name: str


class _VolumeStats(Schema):
    pvc_ref: _PvcReference | None = None
    used_bytes: int | None = None


class _PodStats(Schema):
    volume: tuple[_VolumeStats, ...] | None = None


class _StatsSummary(Schema):
    pods: tuple[_PodStats, ...] | None = None


async def present_usage(
    api: KubernetesApi, nodes: Collection[str], now: datetime
) -> tuple[list[VolumeUsage], str | None]:
    """Return what the kubelets of these nodes report, and why some did not."""
    urls = await _summary_urls(api, nodes)
    used: dict[tuple[str, str], int] = {}
    failures: dict[str, str] = {}

    async def ask(session: aiohttp.ClientSession, node: str) -> None:
        try:
            summary = await _summary(session, urls.get(node), await api.authorization())
        except KindUnreadable as error:
            failures[node] = str(error)
            return
        for volume in (volume for pod in summary.pods or () for volume in pod.volume or ()):
            if volume.pvc_ref and volume.used_bytes is not None:
                claim = (volume.pvc_ref.namespace, volume.pvc_ref.name)
                used[claim] = max(volume.used_bytes, used.get(claim, 0))

    # The token goes only to a kubelet whose certificate the cluster has signed, as EKS does.
    connector = aiohttp.TCPConnector(ssl=api.cluster_trust(), limit=_AT_ONCE, force_close=True)
    async with aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT) as session:
        await asyncio.gather(*(ask(session, node) for node in nodes))
    usage = [VolumeUsage(*claim, now, size) for claim, size in used.items()]
    if not failures:
        return usage, None
    node, reason = min(failures.items())
    return usage, f"{len(failures)} of {len(nodes)} kubelets gave no stats ({node}: {reason})"


async def _summary_urls(api: KubernetesApi, names: Collection[str]) -> dict[str, URL | None]:
    urls: dict[str, URL | None] = {}
    async for page in api.pages(NODE):
        nodes = (msgspec.json.decode(item, type=_KubeletNode) for item in page.items or ())
        urls |= {
            node.metadata.name: node.summary_url() for node in nodes if node.metadata.name in names
        }
    return urls


async def _summary(
    session: aiohttp.ClientSession, url: URL | None, headers: Mapping[str, str]
) -> _StatsSummary:
    if url is None:
        raise KindUnreadable("it has no address")
    try:
        async with session.get(url, headers=headers, allow_redirects=False) as response:
            if response.status == HTTPStatus.FORBIDDEN:
                raise KindUnreadable("no permission to get nodes/stats")
            if response.status != HTTPStatus.OK:
                raise KindUnreadable(f"HTTP {response.status}")
            return msgspec.json.decode(await response.read(), type=_StatsSummary)
    except aiohttp.ClientConnectorCertificateError as error:
        raise KindUnreadable("the cluster did not sign its certificate") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise KindUnreadable(f"cannot reach port {url.port}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise KindUnreadable("its answer is not a stats summary") from error
