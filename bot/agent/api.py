"""List and watch, as raw JSON. The library's models would cost ten times the CPU."""

import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus

import aiohttp
import msgspec
from kubernetes_asyncio.client import Configuration

from bot.agent.credentials import load_credentials
from bot.agent.transport import CONNECTION_ERRORS, Transport
from bot.cluster.kinds import ApiResource
from bot.cluster.schema import Schema
from bot.model.errors import InputError

PAGE_SIZE = 250

_WATCH_SECONDS = 300
_LIST_TIMEOUT = aiohttp.ClientTimeout(total=120, connect=15)
_WATCH_TIMEOUT = aiohttp.ClientTimeout(total=_WATCH_SECONDS + 30, connect=15)
# What a report would drop anyway need not be sent.
_FIELD_SELECTORS = {
    "Pod": "status.phase!=Succeeded,status.phase!=Failed",
    "Event": "involvedObject.namespace=",
}


class ClusterUnreachable(InputError):
    """The API server gives no answer, or does not know us."""


class KindUnreadable(Exception):
    """One kind cannot be read. The message is the reason that a report gives."""


class NotServed(KindUnreadable):
    """404."""


class Forbidden(KindUnreadable):
    """403."""


class Failing(KindUnreadable):
    """The same request may succeed later."""


class Expired(Failing):
    """410 Gone: the resource version is older than the API server remembers."""


class _ListMetadata(Schema):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class ObjectList(Schema):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None


class WatchEvent(Schema):
    type: str  # ADDED, MODIFIED, DELETED, BOOKMARK or ERROR
    object: msgspec.Raw


class _WatchedObject(Schema):
    metadata: _ListMetadata = _ListMetadata()
    code: int = 0  # of an ERROR


class _DiscoveredResource(Schema):
    name: str


class _Discovery(Schema):
    resources: tuple[_DiscoveredResource, ...] | None = None


class KubernetesApi:
    def __init__(self, context: str | None, configuration: Configuration) -> None:
        self._context = context
        self._configuration = configuration
        self._transport = Transport(configuration)
        self._served: dict[str, str] = {}  # by kind, the version that last answered
        self.host = str(configuration.host)

    async def pages(self, kind: ApiResource) -> AsyncIterator[ObjectList]:
        page = await self._first_page(kind)
        yield page
        while page.metadata.next_page:
            page = await self._page(kind, self._served[kind.name], page.metadata.next_page)
            yield page

    async def changes(self, kind: ApiResource, since: str) -> AsyncIterator[tuple[WatchEvent, str]]:
        """Yield each change after a listing, with the version to resume from, for some minutes."""
        query = {
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        async with self._get(kind, self._served[kind.name], query, _WATCH_TIMEOUT) as response:
            async for line in response.content:
                change = msgspec.json.decode(line, type=WatchEvent)
                changed = msgspec.json.decode(change.object, type=_WatchedObject)
                if change.type == "ERROR":
                    raise self._failure(kind, changed.code)
                yield change, changed.metadata.resource_version

    async def authorization(self) -> dict[str, str]:
        settings = await self._configuration.auth_settings()
        # A token file may end in a line break.
        return {setting["key"]: setting["value"].strip() for setting in settings.values()}

    def cluster_trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self._configuration.ssl_ca_cert)

    async def close(self) -> None:
        await self._transport.close()

    async def _first_page(self, kind: ApiResource) -> ObjectList:
        for version in kind.versions:
            try:
                page = await self._page(kind, version)
            except NotServed:
                continue
            except Forbidden:
                # The API server checks permission first, so it forbids what does not exist too.
                if kind.custom and await self._lacks(kind, version):
                    continue
                raise
            self._served[kind.name] = version
            return page
        raise self._failure(kind, HTTPStatus.NOT_FOUND)

    async def _lacks(self, kind: ApiResource, version: str) -> bool:
        """Ask discovery, which every user may read, whether this version of a kind is absent."""
        with self._reaching():
            url = f"{self.host}/apis/{kind.group}/{version}"
            async with await self._request(url, {}, _LIST_TIMEOUT) as response:
                if response.status != HTTPStatus.OK:
                    return response.status == HTTPStatus.NOT_FOUND
                served = msgspec.json.decode(await response.read(), type=_Discovery).resources
        return served is not None and kind.plural not in (resource.name for resource in served)

    async def _page(self, kind: ApiResource, version: str, token: str = "") -> ObjectList:
        query = {"limit": str(PAGE_SIZE), "continue": token}
        async with self._get(kind, version, query, _LIST_TIMEOUT) as response:
            return msgspec.json.decode(await response.read(), type=ObjectList)

    @asynccontextmanager
    async def _get(
        self,
        kind: ApiResource,
        version: str,
        query: Mapping[str, str],
        limit: aiohttp.ClientTimeout,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        root = f"apis/{kind.group}" if kind.group else "api"
        url = f"{self.host}/{root}/{version}/{kind.plural}"
        query = {**query, "fieldSelector": _FIELD_SELECTORS.get(kind.name, "")}
        with self._reaching():
            response = await self._request(url, query, limit)
            if response.status == HTTPStatus.UNAUTHORIZED:
                response.release()
                self._configuration = await load_credentials(self._context)
                response = await self._request(url, query, limit)
            async with response:
                if response.status != HTTPStatus.OK:
                    raise self._failure(kind, response.status)
                yield response

    async def _request(
        self, url: str, query: Mapping[str, str], limit: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        given = {name: value for name, value in query.items() if value}
        return await self._transport.get(url, given, await self.authorization(), limit)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except CONNECTION_ERRORS as error:
            proxy = self._transport.proxy
            route = f" through the proxy {proxy.with_user(None)}" if proxy else ""
            # The library's own text for a proxy's refusal quotes its address, password included.
            if isinstance(error, aiohttp.ClientResponseError):
                cause = f"HTTP {error.status}"
            else:
                cause = str(error) or "timed out"
            raise ClusterUnreachable(
                f"Cannot reach the API server at {self.host}{route} ({cause}). "
                "Check the address, and the VPN if the endpoint is private."
            ) from error
        except msgspec.DecodeError as error:
            raise ClusterUnreachable(
                f"{self.host} does not answer as an API server does. Check the address."
            ) from error

    def _failure(self, kind: ApiResource, status: int) -> Exception:
        match status:
            case HTTPStatus.UNAUTHORIZED:
                return ClusterUnreachable(
                    f"The API server at {self.host} does not accept these credentials. "
                    "Log in again, or check the cluster's access entries."
                )
            case HTTPStatus.FORBIDDEN:
                return Forbidden(kind.why_forbidden)
            case HTTPStatus.NOT_FOUND:
                return NotServed(kind.why_not_installed)
            case HTTPStatus.GONE:
                return Expired(f"the listing of {kind.resource} expired (HTTP 410)")
        return Failing(f"the API server answered HTTP {status} for {kind.resource}")


@asynccontextmanager
async def connect(context: str | None) -> AsyncIterator[KubernetesApi]:
    """Connect with a kubeconfig's context, or with none as the pod's ServiceAccount."""
    configuration = await load_credentials(context)
    try:
        api = KubernetesApi(context, configuration)
    except OSError as error:
        raise InputError(
            f"Cannot load the certificates for {configuration.host} ({error}). "
            "Run `aws eks update-kubeconfig` again."
        ) from error
    except ValueError as error:
        raise InputError(f"The API server's address {configuration.host!r} is no URL.") from error
    try:
        yield api
    finally:
        await api.close()
