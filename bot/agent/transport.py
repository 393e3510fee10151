"""Open connections to the API server as kubectl does: its TLS settings, its proxy, and no netrc."""

import os
import ssl
from collections.abc import Mapping
from typing import Any

import aiohttp
import aiohttp_socks
from kubernetes_asyncio.client import Configuration
from yarl import URL

from bot.agent.proxy import SOCKS_SCHEMES, proxy_for

CONNECTION_ERRORS = (
    aiohttp.ClientError,
    OSError,
    EOFError,  # a SOCKS proxy hung up
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)

_LONGEST_LINE_BYTES = 2**21  # of a watch: etcd holds objects of up to 1.5 MiB
_SOCKS_PORT = 1080


class Transport:
    def __init__(self, configuration: Configuration) -> None:
        self.proxy = proxy_for(URL(str(configuration.host)), configuration.proxy, os.environ)
        self._server_name = configuration.tls_server_name
        tls = _tls_context(configuration)
        connector: aiohttp.TCPConnector
        if self.proxy and self.proxy.scheme in SOCKS_SCHEMES:
            connector, http_proxy = _socks_connector(self.proxy, tls, self._server_name), None
        else:
            connector, http_proxy = aiohttp.TCPConnector(ssl=tls), self.proxy
        self._session = aiohttp.ClientSession(
            connector=connector, proxy=http_proxy, read_bufsize=_LONGEST_LINE_BYTES
        )

    async def get(
        self,
        url: str,
        query: Mapping[str, str],
        headers: Mapping[str, str],
        limit: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        return await self._session.get(
            url, params=query, headers=headers, timeout=limit, server_hostname=self._server_name
        )

    async def close(self) -> None:
        await self._session.close()


def _tls_context(configuration: Configuration) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    # Python 3.13 turns this on. Go does not, and the CAs of older EKS clusters fail it.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if configuration.cert_file:
        tls.load_cert_chain(configuration.cert_file, configuration.key_file)
    if not configuration.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls


def _socks_connector(
    proxy: URL, tls: ssl.SSLContext, server_name: str | None
) -> aiohttp_socks.ProxyConnector:
    if server_name:
        # aiohttp-socks ignores a request's `server_hostname`, and so `tls-server-name`.
        wrap_bio = tls.wrap_bio

        def wrap_named(*args: Any, **options: Any) -> ssl.SSLObject:
            options["server_hostname"] = server_name
            return wrap_bio(*args, **options)

        tls.wrap_bio = wrap_named  # type: ignore[method-assign]
    return aiohttp_socks.ProxyConnector(
        host=proxy.host or "",
        port=proxy.port or _SOCKS_PORT,
        username=proxy.user,
        password=proxy.password,
        rdns=True,
        ssl=tls,
    )
