"""Fetch a chart's archive from a chart repository or an OCI registry, as `helm pull` does."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from yarl import URL

from bot.model.quantity import MIB
from bot.model.text import code
from bot.sources.documents import dig, items
from bot.sources.formats.helm.addresses import ChartAddress, NotPulled
from bot.sources.formats.helm.downloads import Denied, Downloader, downloading
from bot.sources.formats.helm.oci import DIGEST, OciRepository, api_origin
from bot.sources.formats.helm.repository_index import find_entry

SECONDS = 60
INDEX_BYTES = 64 * MIB
ARCHIVE_BYTES = 16 * MIB

# The second is from before Helm 3.7.
_CHART_LAYERS = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")


def fetch_archive(address: ChartAddress, hosts: tuple[str, ...]) -> bytes:
    """Download the chart's archive. Raises `NotPulled`."""
    # In a thread of its own, because the caller's may have an event loop already.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _fetch(address, hosts)).result()


async def _fetch(address: ChartAddress, hosts: tuple[str, ...]) -> bytes:
    try:
        async with asyncio.timeout(SECONDS), downloading(hosts) as downloader:
            fetch = _from_registry if address.is_oci else _from_repository
            return await fetch(downloader, address)
    except TimeoutError as error:
        raise NotPulled(f"Pulling it took over {SECONDS} seconds. Try again later.") from error
    except (ValueError, RecursionError) as error:
        cause = f"Its repository's answer cannot be used: {code(error)}. Check its URL."
        raise NotPulled(cause) from error


async def _from_repository(downloader: Downloader, address: ChartAddress) -> bytes:
    index_url = (address.repository / "index.yaml").with_query(address.repository.query)
    index = await downloader.get(index_url, INDEX_BYTES)
    if not (entry := find_entry(index, address.name, address.version)):
        wanted = code(f"{address.name} {address.version}")
        raise NotPulled(f"Its repository does not list {wanted}. Pin a version that it has.")
    url = index_url.join(URL(entry.url))
    if url.scheme == "oci":  # as in the index of a repository that has moved to a registry
        name, _, tag = url.name.partition(":")
        moved = ChartAddress.parse(str(url.parent), name, tag.replace("_", "+") or entry.version)
        return await _from_registry(downloader, moved)
    # Helm does not check the index's digest, and many that deploy well are out of date.
    return await downloader.get(url, ARCHIVE_BYTES)


async def _from_registry(downloader: Downloader, address: ChartAddress) -> bytes:
    url = address.web_url
    folder = url.path.strip("/")
    repository = OciRepository(downloader, api_origin(url), f"{folder}/{address.name}".lstrip("/"))
    try:
        return await _chart(repository, address.version)
    except Denied:
        if url.name != address.name:
            raise
        # Argo CD's `oci://` URL is the chart's own, even with the name beside it.
        return await _chart(replace(repository, path=folder, token=""), address.version)


async def _chart(repository: OciRepository, version: str) -> bytes:
    manifest = await repository.manifest(version.replace("+", "_"))  # a tag cannot hold a plus
    for layer in items(dig(json.loads(manifest), "layers")):
        digest = str(dig(layer, "digest"))
        if dig(layer, "mediaType") in _CHART_LAYERS and DIGEST.fullmatch(digest):
            return await repository.blob(digest, ARCHIVE_BYTES)
    raise NotPulled(f"{code(repository.path)} is not a Helm chart. Publish it with `helm push`.")
