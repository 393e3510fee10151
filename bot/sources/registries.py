"""Ask the listed registries which architectures the cluster's images are built for.

An image's name is text from the cluster, so it only ever chooses among the listed hosts.
"""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from yarl import URL

from bot.model.errors import InputError
from bot.model.images import Image, Platforms, RegistryAccess, RegistryAnswers
from bot.model.report import ClusterReport
from bot.model.text import code
from bot.simulation.images import images_in_question
from bot.sources.documents import dig, items
from bot.sources.formats.helm import oci
from bot.sources.formats.helm.addresses import NotPulled, Unlisted, check_allowed
from bot.sources.formats.helm.downloads import Denied, Downloader, Unavailable, downloading

SECONDS = 60  # for all of a review's images. The next review goes on from the cache
_AT_ONCE = 4  # on each host

_MEDIA_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    oci.MANIFEST,
    "application/vnd.docker.distribution.manifest.v2+json",
)
# The grammar of distribution/reference, regexp.go.
_HOST = re.compile(r"[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]{1,5})?")
_PATH = re.compile(r"[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_ECR = re.compile(r"([0-9]{12})\.dkr\.ecr\.([a-z]{2}(?:-[a-z]+)+-[0-9])\.amazonaws\.com(?:\.cn)?")
_ECR_REFUSALS = {
    "AccessDeniedException": "nodeopt needs `ecr:BatchGetImage` on the repository.",
    "RepositoryNotFoundException": "it has no such repository.",
}
_DOCKER_HUB = ("docker.io", "index.docker.io")

_ONE_PLATFORM = Platforms(unknown="Each is built for one platform only.")
_UNREADABLE = Platforms(unknown="The registry's answer is not an image's manifest.")
_TOO_SLOW = Platforms(unknown=f"The registries took over {SECONDS} seconds.", is_outage=True)


def ask_registries(
    reports: Sequence[ClusterReport], access: RegistryAccess | None
) -> RegistryAnswers:
    """Return an answer for each image in question, or none if no host is listed. Never raises."""
    if not (access and access.hosts):
        return {}
    # In a thread of its own, because the caller's may have an event loop already.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _ask(images_in_question(reports), access)).result()


async def _ask(images: Sequence[Image], access: RegistryAccess) -> RegistryAnswers:
    answers = dict.fromkeys(images, _TOO_SLOW)
    async with downloading(access.hosts) as downloader:
        lookups = _Lookups(downloader, access)

        async def answer(image: Image) -> None:
            answers[image] = await lookups.platforms(image)

        with suppress(TimeoutError):
            async with asyncio.timeout(SECONDS):
                await asyncio.gather(*map(answer, images))
    return answers


class _Lookups:
    def __init__(self, downloader: Downloader, access: RegistryAccess) -> None:
        self._downloader, self._access = downloader, access
        self._turns: dict[URL, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(_AT_ONCE))
        self._outages: dict[URL, Platforms] = {}

    async def platforms(self, image: Image) -> Platforms:
        try:
            origin, path = _address(image)
        except ValueError:
            return Platforms(unknown="That is not the name of an image.")
        try:
            # Before the cache, so that a host which is taken off the list is no longer used.
            check_allowed(origin, self._access.hosts)
            return self._cached(image) or await self._in_turn(image, origin, path)
        except Unlisted as error:
            cure = "`--image-host`, or in the server's `image_hosts`"
            return Platforms(unknown=f"To ask {code(error.host)}, list it in {cure}.")
        except Denied as error:
            why = f"{code(error.host)} answered {error.status}, and nodeopt has no pull secret."
            return Platforms(unknown=why)
        except NotPulled as error:
            return Platforms(unknown=str(error))
        except (ValueError, RecursionError):
            return _UNREADABLE

    async def _in_turn(self, image: Image, origin: URL, path: str) -> Platforms:
        """Ask a host, unless it has already failed: the nodes may share our allowance of pulls."""
        async with self._turns[origin]:
            if origin in self._outages:
                return self._outages[origin]
            try:
                found = await self._fetched(image, origin, path)
            except Unavailable as error:
                outage = Platforms(unknown=str(error), is_outage=True)
                return self._outages.setdefault(origin, outage)
        if image.digest and found.unknown in (None, _ONE_PLATFORM.unknown):
            with suppress(OSError):  # a cache that cannot be written only costs time
                self._access.cache.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._file(image).write_bytes(msgspec.json.encode(found))
        return found

    async def _fetched(self, image: Image, origin: URL, path: str) -> Platforms:
        if ecr := _ECR.fullmatch(str(origin.host)):
            return await asyncio.to_thread(_from_ecr, image, path, account=ecr[1], region=ecr[2])
        repository = oci.OciRepository(self._downloader, origin, path, _MEDIA_TYPES)
        manifest = json.loads(await repository.manifest(image.digest or image.tag))
        config = str(dig(manifest, "config", "digest"))
        if oci.DIGEST.fullmatch(config):
            with suppress(Unlisted):  # blobs are often on another host
                return _built_for([json.loads(await repository.blob(config, oci.JSON_BYTES))])
        return _listed_in(manifest)

    def _cached(self, image: Image) -> Platforms | None:
        """Return the cached answer, if any. A tag may move, so only a digest's answer is kept."""
        if image.digest:
            with suppress(OSError, msgspec.DecodeError):
                return msgspec.json.decode(self._file(image).read_bytes(), type=Platforms)
        return None

    def _file(self, image: Image) -> Path:
        return self._access.cache / f"{image.digest.removeprefix('sha256:')}.json"


def _address(image: Image) -> tuple[URL, str]:
    """Return the registry and the repository, as a container runtime reads the name."""
    host, slash, path = image.name.partition("/")
    if not slash or not ("." in host or ":" in host or host == "localhost"):
        host, path = _DOCKER_HUB[0], image.name
    if host in _DOCKER_HUB and "/" not in path:
        path = f"library/{path}"
    reference = oci.DIGEST.fullmatch(image.digest) if image.digest else _TAG.fullmatch(image.tag)
    if not (_HOST.fullmatch(host) and _PATH.fullmatch(path) and reference):
        raise ValueError(image.written)
    return oci.api_origin(URL(f"https://{host}")), path


def _listed_in(manifest: object) -> Platforms:
    if entries := items(dig(manifest, "manifests")):
        return _built_for([dig(entry, "platform") for entry in entries])
    return _ONE_PLATFORM if dig(manifest, "config") else _UNREADABLE


def _built_for(platforms: Sequence[object]) -> Platforms:
    """Return the Linux architectures. An index lists attestations too, as `unknown/unknown`."""
    of_linux = (platform for platform in platforms if dig(platform, "os") == "linux")
    return Platforms(tuple(sorted({str(dig(platform, "architecture")) for platform in of_linux})))


def _from_ecr(image: Image, path: str, account: str, region: str) -> Platforms:
    """Ask ECR's API, which gives a manifest with our own AWS credentials and no token."""
    from bot.billing import aws

    wanted = {"imageDigest": image.digest} if image.digest else {"imageTag": image.tag}
    try:
        with aws.explained("ECR", _ECR_REFUSALS):
            answer = _ecr_client(region).batch_get_image(
                registryId=account,
                repositoryName=path,
                imageIds=[wanted],
                acceptedMediaTypes=list(_MEDIA_TYPES),
            )
    except InputError as error:
        if dig(getattr(error.__cause__, "response", None), "Error", "Code") in _ECR_REFUSALS:
            return Platforms(unknown=str(error))
        raise Unavailable(code(error)) from error
    if not answer["images"]:
        return Platforms(unknown="ECR has no such image.")
    manifest = answer["images"][0]["imageManifest"].encode()
    if image.digest:
        oci.check_digest(manifest, image.digest)
    return _listed_in(json.loads(manifest))


@lru_cache(maxsize=8)
def _ecr_client(region: str) -> Any:
    from bot.billing import aws

    return aws.client("ecr", region)
