"""From the options of `nodeopt setup` to an application that GitHub will accept."""

import ipaddress
import re
from contextlib import suppress

from yarl import URL

from bot.github.manifest import read_manifest
from bot.github.registration import LONGEST_NAME, Application
from bot.github.webhooks import WEBHOOK_PATH
from bot.model import plain_http
from bot.model.errors import InputError


def application(site: str, organization: str | None, name: str | None, server: str) -> Application:
    if organization is not None and not re.fullmatch(r"[A-Za-z0-9][\w-]*", organization, re.ASCII):
        raise InputError("--org must be the name in the organization's URL, such as example-org.")
    if name is None:
        # Names are global on GitHub, so the plain one will have been taken.
        name = "-".join(filter(None, [read_manifest().name, organization]))[:LONGEST_NAME]
    if not (name.isprintable() and 0 < len(name.strip()) <= LONGEST_NAME):
        raise InputError(f"--name must have 1 to {LONGEST_NAME} characters.")
    return Application(_site(site), organization, name.strip(), _server(server))


def _site(text: str) -> URL:
    url = _url(text, "--github-url", "https://github.example.com").origin()
    if plain_http.is_exposed(url.scheme, url.host):
        raise InputError(f"--github-url would carry the App's key unencrypted. {plain_http.RULE}")
    return url.with_host(re.sub(r"^(api|www)\.(?=github\.com$|.+\.ghe\.com$)", "", url.host or ""))


def _server(text: str) -> URL:
    url = _url(text.rstrip("/").removesuffix(WEBHOOK_PATH), "--url", "https://nodeopt.example.com")
    is_local = url.host == "localhost"
    with suppress(ValueError):
        address = ipaddress.ip_address(url.host or "")
        is_local = address.is_loopback or address.is_unspecified
    if is_local:
        raise InputError(
            "GitHub cannot send webhooks to this machine's own address. Give --url the address "
            "that the server will have. It need not answer yet."
        )
    return url


def _url(text: str, option: str, example: str) -> URL:
    with suppress(ValueError):
        url = URL(text)
        has_more = url.user or url.password or url.query or url.fragment
        if url.scheme in ("http", "https") and url.host and not has_more and " " not in text:
            return url
    raise InputError(f"{option} must look like {example}.")
