"""Read from an OCI registry, with no credentials. See the distribution specification, "Pull"."""

import hashlib
import json
import re
from dataclasses import dataclass

from yarl import URL

from bot.model import plain_http
from bot.model.quantity import MIB
from bot.sources.documents import dig
from bot.sources.formats.helm.addresses import NotPulled
from bot.sources.formats.helm.downloads import Denied, Downloader, Unreachable

JSON_BYTES = MIB
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_API_HOSTS = {"docker.io": "registry-1.docker.io", "index.docker.io": "registry-1.docker.io"}


def api_origin(url: URL) -> URL:
    return url.origin().with_host(_API_HOSTS.get(str(url.host), str(url.host)))


@dataclass
class OciRepository:
    """One name in a registry. What is asked for by its digest is checked against it."""

    downloader: Downloader
    origin: URL
    path: str
    media_types: tuple[str, ...] = (MANIFEST,)
    token: str = ""

    async def manifest(self, reference: str) -> bytes:
        manifest = await self._manifest(reference)
        if DIGEST.fullmatch(reference):
            check_digest(manifest, reference)
        return manifest

    async def blob(self, digest: str, most_bytes: int) -> bytes:
        blob = await self._get(f"blobs/{digest}", most_bytes)
        check_digest(blob, digest)
        return blob

    async def _manifest(self, reference: str) -> bytes:
        try:
            return await self._get(f"manifests/{reference}", JSON_BYTES)
        except Unreachable:
            if plain_http.is_exposed("http", self.origin.raw_host):
                raise
        # `oci://` does not say whether a local registry has TLS.
        self.origin = self.origin.with_scheme("http")
        return await self._get(f"manifests/{reference}", JSON_BYTES)

    async def _get(self, resource: str, most_bytes: int) -> bytes:
        url = self.origin / "v2" / self.path / resource
        headers = {"Accept": ", ".join([*self.media_types, "*/*"])}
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
        """Ask for the token that most registries want even for what is public."""
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        if not challenge.lower().startswith("bearer ") or "realm" not in fields:
            return ""
        query = {"scope": fields.get("scope", f"repository:{self.path}:pull")}
        if "service" in fields:
            query["service"] = fields["service"]
        url = URL(fields["realm"]).update_query(query)
        answer = json.loads(await self.downloader.get(url, JSON_BYTES))
        return str(dig(answer, "token") or dig(answer, "access_token") or "")


def check_digest(content: bytes, digest: str) -> None:
    if f"sha256:{hashlib.sha256(content).hexdigest()}" != digest:
        raise NotPulled("What its registry sent does not match its digest. Publish it again.")
