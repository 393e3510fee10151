"""Download from listed hosts only, with no credentials and under limits.

`helm pull` cannot be held to a list of hosts: it follows whatever an index, a redirect or a
registry names, and goes around a proxy for loopback. So every request of a pull is made here.
"""

import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
from yarl import URL

from bot.model.quantity import MIB
from bot.model.text import code
from bot.sources.formats.helm.addresses import NotPulled, check_allowed, host_of

_CONNECT_SECONDS = 10
_MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)


class Unavailable(NotPulled):
    """The host may answer another time."""


class Unreachable(Unavailable):
    """No connection could be made, or it broke."""


class Denied(NotPulled):
    """The host has no such thing, or wants credentials for it."""

    def __init__(self, url: URL, status: int, challenge: str) -> None:
        super().__init__(
            f"{code(host_of(url))} answered {status}. Check the chart's name and version. "
            "nodeopt sends no credentials, so a private chart must be vendored."
        )
        self.host, self.status, self.challenge = host_of(url), status, challenge


@dataclass(frozen=True)
class Downloader:
    session: aiohttp.ClientSession
    hosts: Sequence[str]

    async def get(self, url: URL, most_bytes: int, headers: Mapping[str, str] = {}) -> bytes:
        """Return the body, after any redirects. Raises `NotPulled`."""
        for _ in range(_MOST_REDIRECTS + 1):
            check_allowed(url, self.hosts, "Pulling it also needs")
            answer = await self._request(url.with_user(None), most_bytes, headers)
            if isinstance(answer, bytes):
                return answer
            if answer.origin() != url.origin():
                headers = {}  # a registry's token is not for its storage
            url = answer
        raise NotPulled(f"{code(host_of(url))} redirects too often. Check the repository's URL.")

    async def _request(self, url: URL, most_bytes: int, headers: Mapping[str, str]) -> bytes | URL:
        """Return the body, or the URL that it has moved to."""
        host = code(host_of(url))
        try:
            async with self.session.get(url, headers=headers, allow_redirects=False) as response:
                if response.status in _REDIRECTS and "Location" in response.headers:
                    # Left as it is spelled, because a storage URL's signature covers that.
                    return url.join(URL(response.headers["Location"], encoded=True))
                if response.status in (401, 403, 404):
                    raise Denied(url, response.status, response.headers.get("WWW-Authenticate", ""))
                if response.status != 200:
                    raise Unavailable(f"{host} answered {response.status}. Try again later.")
                return await _body(response, most_bytes)
        except aiohttp.ClientConnectorCertificateError as error:
            cure = "For a private CA, name its bundle in `SSL_CERT_FILE`."
            raise NotPulled(f"The certificate of {host} is not trusted. {cure}") from error
        except (aiohttp.ClientError, OSError) as error:
            cure = "Check that outbound traffic to it is allowed."
            raise Unreachable(f"{host} could not be reached. {cure}") from error


@asynccontextmanager
async def downloading(hosts: Sequence[str]) -> AsyncIterator[Downloader]:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context()),
        timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "nodeopt", "Accept-Encoding": "identity"},
        auto_decompress=False,  # some servers call a chart's own gzip a content encoding
        trust_env=False,  # no `.netrc`, and no proxy
    ) as session:
        yield Downloader(session, hosts)


async def _body(response: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > most_bytes:
            raise NotPulled(
                f"{code(host_of(response.url))} sent over {most_bytes // MIB} MiB for one file. "
                "Vendor the chart, or take it from a smaller repository."
            )
    return bytes(body)
