"""Container images, and what a registry says that they are built for."""

from collections.abc import Mapping
from pathlib import Path

from bot.model.record import Record


class Image(Record, order=True):
    """What a container runs, or would pull."""

    written: str  # as in the pod's spec
    digest: str = ""  # empty where only a tag is known

    @property
    def name(self) -> str:
        """The host and the repository, with no tag or digest."""
        tagged = self.written.partition("@")[0]
        return tagged.removesuffix(f":{self.tag}")

    @property
    def tag(self) -> str:
        last = self.written.partition("@")[0].rpartition("/")[2]
        return last.partition(":")[2] or "latest"


def pinned_digest(written: str) -> str:
    return written.partition("@")[2]


class Platforms(Record):
    """A registry's answer about one image."""

    architectures: tuple[str, ...] = ()  # for Linux
    unknown: str | None = None  # why there is no answer, in Markdown
    is_outage: bool = False  # the next review may well get one


RegistryAnswers = Mapping[Image, Platforms]


class RegistryAccess(Record):
    """Which registries may be asked. Only the server's or the command line's settings say."""

    hosts: tuple[str, ...]
    cache: Path
