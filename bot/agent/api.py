"""List and watch, as raw JSON. The library's models would cost ten times the CPU."""

import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus

import aiohttp
import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject

from bot.agent.credentials import load_credentials
from bot.cluster.kinds import Kind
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


class Unreachable(InputError):
    """The API server gives no answer, or does not know us."""


class Unreadable(Exception):
    """One kind cannot be read. The message is the reason that a report gives."""


class NotServed(Unreadable):
    """404."""


class Failing(Unreadable):
    """The same request may succeed later."""


class Expired(Failing):
    """410 Gone: the resource version is older than the API server remembers."""


class _Position(Schema):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(Schema):
    metadata: _Position
    items: list[msgspec.Raw] | None


class Change(Schema):
    type: str  # ADDED, MODIFIED, DELETED, BOOKMARK or ERROR
    object: msgspec.Raw


class _Changed(Schema):
    metadata: _Position = _Position()
    code: int = 0  # of an ERROR


class Api:
    def __init__(self, context: str | None, configuration: Configuration) -> None:
        self._context = context
        self._configuration = configuration
        self._client = RESTClientObject(configuration)
        self._served: dict[str, str] = {}  # by kind, the version that last answered
        self.host = str(configuration.host)

    async def pages(self, kind: Kind) -> AsyncIterator[Page]:
        page = await self._first_page(kind)
        yield page
        while page.metadata.next_page:
            page = await self._page(kind, self._served[kind.name], page.metadata.next_page)
            yield page

    async def changes(self, kind: Kind, since: str) -> AsyncIterator[tuple[Change, str]]:
        """Each change after a listing, and the version to resume from. Ends after some minutes."""
        query = {
            "watch": "true",
            "resourceVersion": since,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        async with self._get(kind, self._served[kind.name], query, _WATCH_TIMEOUT) as response:
            async for line in response.content:
                change = msgspec.json.decode(line, type=Change)
                changed = msgspec.json.decode(change.object, type=_Changed)
                if change.type == "ERROR":
                    raise self._failure(kind, changed.code)
                yield change, changed.metadata.resource_version

    async def authorization(self) -> dict[str, str]:
        settings = await self._configuration.auth_settings()
        # A token file may end in a line break.
        return {each["key"]: each["value"].strip() for each in settings.values()}

    def cluster_trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self._configuration.ssl_ca_cert)

    async def close(self) -> None:
        await self._client.close()

    async def _first_page(self, kind: Kind) -> Page:
        for version in kind.versions:
            try:
                page = await self._page(kind, version)
            except NotServed:
                continue
            self._served[kind.name] = version
            return page
        raise self._failure(kind, HTTPStatus.NOT_FOUND)

    async def _page(self, kind: Kind, version: str, token: str = "") -> Page:
        query = {"limit": str(PAGE_SIZE), "continue": token}
        async with self._get(kind, version, query, _LIST_TIMEOUT) as response:
            return msgspec.json.decode(await response.read(), type=Page)

    @asynccontextmanager
    async def _get(
        self, kind: Kind, version: str, query: Mapping[str, str], limit: aiohttp.ClientTimeout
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
        response: aiohttp.ClientResponse = await self._client.GET(
            url,
            headers=await self.authorization(),
            query_params={name: value for name, value in query.items() if value},
            _preload_content=False,
            _request_timeout=limit,
        )
        return response

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(
                f"Cannot reach the API server at {self.host} ({str(error) or 'timed out'}). "
                "Check the address, and the VPN if the endpoint is private."
            ) from error
        except msgspec.DecodeError as error:
            raise Unreachable(
                f"{self.host} does not answer as an API server does. Check the address."
            ) from error

    def _failure(self, kind: Kind, status: int) -> Exception:
        resource = f"{kind.plural}.{kind.group}".rstrip(".")
        match status:
            case HTTPStatus.UNAUTHORIZED:
                return Unreachable(
                    f"The API server at {self.host} does not accept these credentials. "
                    "Log in again, or check the cluster's access entries."
                )
            case HTTPStatus.FORBIDDEN:
                return Unreadable(f"no permission to read {resource} (HTTP 403)")
            case HTTPStatus.NOT_FOUND:
                return NotServed(f"the cluster has no CRD {resource}")
            case HTTPStatus.GONE:
                return Expired(f"the listing of {resource} expired (HTTP 410)")
        return Failing(f"the API server answered HTTP {status} for {resource}")


@asynccontextmanager
async def connect(context: str | None) -> AsyncIterator[Api]:
    """With no context, as the pod's ServiceAccount."""
    configuration = await load_credentials(context)
    try:
        api = Api(context, configuration)
    except OSError as error:
        raise InputError(
            f"Cannot load the certificates for {configuration.host} ({error}). "
            "Run `aws eks update-kubeconfig` again."
        ) from error
    try:
        yield api
    finally:
        await api.close()
