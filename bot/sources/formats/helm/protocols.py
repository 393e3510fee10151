"""Fetch a chart's archive from a chart repository or an OCI registry, as `helm pull` does."""

import asyncio
import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from yarl import URL

from bot.model import plain_http
from bot.model.quantity import MIB
from bot.model.text import code
from bot.sources.documents import dig, items
from bot.sources.formats.helm.addresses import ChartAddress, NotPulled
from bot.sources.formats.helm.downloads import Denied, Downloader, Unreachable, downloading
from bot.sources.formats.helm.repository_index import find_entry

SECONDS = 60
INDEX_BYTES = 64 * MIB
ARCHIVE_BYTES = 16 * MIB
_JSON_BYTES = MIB

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
# The second is from before Helm 3.7.
_CHART_LAYERS = ("application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_API_HOSTS = {"docker.io": "registry-1.docker.io"}


def fetch_archive(address: ChartAddress, hosts: tuple[str, ...]) -> bytes:
    """Raises `NotPulled`."""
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
    origin = url.origin().with_host(_API_HOSTS.get(str(url.host), str(url.host)))
    folder = url.path.strip("/")
    image = _Image(downloader, origin, f"{folder}/{address.name}".lstrip("/"))
    try:
        return await image.chart(address.version)
    except Denied:
        if url.name != address.name:
            raise
        # Argo CD's `oci://` URL is the chart's own, even with the name beside it.
        return await replace(image, path=folder, token="").chart(address.version)


@dataclass
class _Image:
    """One name in a registry. See the OCI distribution specification, "Pull"."""

    downloader: Downloader
    origin: URL
    path: str
    token: str = ""

    async def chart(self, version: str) -> bytes:
        reference = version.replace("+", "_")  # a tag cannot hold a plus
        manifest = await self._manifest(reference)
        if _DIGEST.fullmatch(reference):
            _check_digest(manifest, reference)
        for layer in items(dig(json.loads(manifest), "layers")):
            digest = str(dig(layer, "digest"))
            if dig(layer, "mediaType") in _CHART_LAYERS and _DIGEST.fullmatch(digest):
                archive = await self._get(f"blobs/{digest}", ARCHIVE_BYTES)
                _check_digest(archive, digest)
                return archive
        raise NotPulled(f"{code(self.path)} is not a Helm chart. Publish it with `helm push`.")

    async def _manifest(self, reference: str) -> bytes:
        try:
            return await self._get(f"manifests/{reference}", _JSON_BYTES)
        except Unreachable:
            if plain_http.is_exposed("http", self.origin.raw_host):
                raise
        # `oci://` does not say whether a local registry has TLS.
        self.origin = self.origin.with_scheme("http")
        return await self._get(f"manifests/{reference}", _JSON_BYTES)

    async def _get(self, resource: str, most_bytes: int) -> bytes:
        url = self.origin / "v2" / self.path / resource
        headers = {"Accept": f"{_MANIFEST}, */*"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        try:
            return await self.downloader.get(url, most_bytes, headers)
        except Denied as denied:
            if self.token or not (token := await self._anonymous_token(denied.challenge)):
                raise
        self.token = token
        return await self._get(resource, most_bytes)

    async def _anonymous_token(self, challenge: str) -> str:
        """Ask for the token that most registries want even for a public chart."""
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not challenge.lower().startswith("bearer ") or "realm" not in fields:
            return ""
        query = {"scope": fields.get("scope", f"repository:{self.path}:pull")}
        if "service" in fields:
            query["service"] = fields["service"]
        url = URL(fields["realm"]).update_query(query)
        answer = json.loads(await self.downloader.get(url, _JSON_BYTES))
        return str(dig(answer, "token") or dig(answer, "access_token") or "")


def _check_digest(content: bytes, digest: str) -> None:
    if f"sha256:{hashlib.sha256(content).hexdigest()}" != digest:
        raise NotPulled("What its registry sent does not match its digest. Publish it again.")
