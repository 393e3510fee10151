"""What a release or an overlay is given. Each input is read anew for every edit that is tried.

Written(files, "envs/prod.yaml")                                   # a whole file
Written(files, "app.yaml", (0, "spec", "source", "helm", "values"))  # a part of one
Rendered(overlay, "HelmRelease", "pool", ("spec", "values"))       # a part of a unit's output
Fixed({"region": "eu-west-1"})                                     # cannot be edited
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from bot.sources.documents import Object, dig, is_called
from bot.sources.files import MANIFEST_SUFFIXES, Files
from bot.sources.formats.units import Edited, Unit, text_of
from bot.sources.refusals import Code, Place, Refused
from bot.sources.unreadable import check_readable
from renderers import yaml_splice as yaml


class Input(Protocol):
    def read(self, edited: Edited) -> Any:
        """None if it is not set. Raises `Refused`."""

    def paths(self) -> Sequence[str]:
        """The files that it comes from, the strongest first."""

    def homes(self) -> Sequence["Written"]:
        """Where a new key could be written, the strongest first."""


@dataclass(frozen=True)
class Fixed:
    """From the live cluster, from another repository, or computed."""

    value: Any

    def read(self, edited: Edited) -> Any:
        return self.value

    def paths(self) -> Sequence[str]:
        return ()

    def homes(self) -> Sequence["Written"]:
        return ()


@dataclass(frozen=True)
class Written:
    """`at` is a document's index, then keys and list indexes."""

    files: Files
    path: str
    at: yaml.KeyPath = (0,)

    @property
    def exists(self) -> bool:
        return self.paths()[0] in self.files.paths

    def read(self, edited: Edited) -> Any:
        path = self.paths()[0]
        if not self.exists:
            raise Refused(Code.UNREADABLE, "A file of values is missing.", Place(self.path))
        check_readable(self.files, path)
        try:
            return yaml.value_at(yaml.load(text_of(self.files, path, edited)), self.at)
        except yaml.YamlError as error:
            cause = f"A file of values cannot be read: {error}."
            raise Refused(Code.UNREADABLE, cause, Place(path, error.line)) from error

    def paths(self) -> Sequence[str]:
        return (self.files.resolve(self.path) or self.path,)

    def homes(self) -> Sequence["Written"]:
        return (self,)


class Remembered:
    """A unit that many others take their values from. Each version of it is rendered once."""

    def __init__(self, unit: Unit) -> None:
        self.files, self.place, self.description = unit.files, unit.place, unit.description
        self._unit = unit
        self._paths = cache(lambda: strongest_first(unit))
        self._render = cache(lambda version: unit.render(dict(version)))

    def paths(self) -> Sequence[str]:
        return self._paths()

    def reads(self) -> frozenset[str]:
        return self._unit.reads()

    def render(self, edited: Edited) -> Sequence[Object]:
        return self._render(frozenset(item for item in edited.items() if item[0] in self.paths()))


@dataclass(frozen=True)
class Rendered:
    """A part of the one object of this kind and name that another unit renders."""

    unit: Unit
    kind: str
    name: str
    at: yaml.KeyPath
    namespace: str | None = None  # needed only to tell two of one name apart

    def read(self, edited: Edited) -> Any:
        found = [
            one
            for one in self.unit.render(edited)
            if is_called(one, self.kind, self.name)
            and self.namespace in (None, dig(one, "metadata", "namespace"))
        ]
        if len(found) != 1:
            cause = f"The object that holds the values is not once in {self.unit.description}."
            raise Refused(Code.UNREADABLE, cause, self.unit.place)
        return yaml.value_at(found[0], self.at)

    def paths(self) -> Sequence[str]:
        return strongest_first(self.unit)

    def homes(self) -> Sequence[Written]:
        return [
            Written(self.unit.files, path, (index, *self.at))
            for path, index, document in documents_in(self.unit.files, self.paths(), {})
            if is_called(document, self.kind, self.name)
        ]


def strongest_first(unit: Unit) -> Sequence[str]:
    """What a unit reads, in its own order of precedence if it has one."""
    return unit.paths() if hasattr(unit, "paths") else sorted(unit.reads())


def documents_in(
    files: Files, paths: Iterable[str], edited: Edited
) -> Iterator[tuple[str, int, Any]]:
    """Each document with its file and index. Files that are not YAML have none."""
    for path in paths:
        try:
            is_yaml = path.endswith(MANIFEST_SUFFIXES)
            documents = yaml.load(text_of(files, path, edited)) if is_yaml else []
        except yaml.YamlError:
            continue
        yield from ((path, index, document) for index, document in enumerate(documents))
