"""Choose the proxy that kubectl would use, by the rules of Go's `httpproxy` package."""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network

from yarl import URL

from bot.model.errors import InputError

SOCKS_SCHEMES = ("socks5", "socks5h")  # Go lets the proxy resolve names with either
_SCHEMES = ("http", "https", *SOCKS_SCHEMES)


def proxy_for(server: URL, proxy_url: str | None, environment: Mapping[str, str]) -> URL | None:
    """Return the kubeconfig's `proxy-url`, else the environment's proxy unless it is bypassed."""
    if proxy_url:
        return _parse(proxy_url, "The kubeconfig's proxy-url")
    variable = f"{server.scheme}_proxy".upper()
    proxy = environment.get(variable) or environment.get(variable.lower())
    exceptions = environment.get("NO_PROXY") or environment.get("no_proxy") or ""
    entries = filter(None, (entry.strip().lower() for entry in exceptions.split(",")))
    if not proxy or _is_loopback(server) or any(_bypasses(entry, server) for entry in entries):
        return None
    return _parse(proxy, variable)


def _parse(text: str, source: str) -> URL:
    """Parse a proxy's address. The error never quotes it, since it may hold a password."""
    with suppress(ValueError):
        url = URL(text if "://" in text else f"http://{text}")
        if url.scheme in _SCHEMES and url.host:
            return url
    raise InputError(f"{source} must be an http://, https:// or socks5:// address.")


def _is_loopback(server: URL) -> bool:
    with suppress(ValueError):
        return ip_address(server.host or "").is_loopback
    return server.host == "localhost"


def _bypasses(entry: str, server: URL) -> bool:
    """Match one entry of NO_PROXY: `*`, a CIDR, or an address or domain with an optional port."""
    host = server.raw_host or ""
    if entry == "*":
        return True
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    name, colon, port = entry.rpartition(":")
    if not colon:
        name = entry
    elif port != str(server.port):
        return False
    name = name.strip("[]")
    if name.startswith((".", "*.")):  # subdomains only
        return host.endswith(name.removeprefix("*"))
    return host == name or host.endswith(f".{name}")
