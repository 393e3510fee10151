"""What a release or an overlay is given. Each input is read anew for every edit that is tried.

Written(files, "envs/prod.yaml")                                   # a whole file
Written(files, "app.yaml", (0, "spec", "source", "helm", "values"))  # a part of one
Rendered(overlay, "HelmRelease", "pool", ("spec", "values"))       # a part of a unit's output
Fixed({"region": "eu-west-1"})                                     # cannot be edited
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Protocol

from bot.model.requests import FieldChange
from bot.sources.documents import Object, dig, is_called
from bot.sources.files import MANIFEST_SUFFIXES, Files
from bot.sources.formats.goals import Alternatives, Goal
from bot.sources.formats.units import Edited, Renderable, text_of, version_of
from bot.sources.refusals import Code, Place, Refused
from bot.sources.unreadable import check_readable
from renderers import yaml_splice as yaml

_VERSIONS_KEPT = 8
_TOP_KEY = re.compile(r"""^(?=[\w"'])""", re.MULTILINE)


class Input(Protocol):
    def read(self, edited: Edited) -> Any:
        """Return its value, or None if it is not set. Raises `Refused`."""

    def paths(self) -> Sequence[str]:
        """List the files that it comes from, the strongest first."""

    def homes(self) -> Sequence["Written"]:
        """Say where a new key could be written, the strongest first."""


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
    is_optional: bool = False  # its deployer passes over a missing file, so an edit may create it

    @property
    def exists(self) -> bool:
        return self.paths()[0] in self.files.paths

    def read(self, edited: Edited) -> Any:
        path = self.paths()[0]
        if not (self.exists or self.is_optional):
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


class Remembered(Renderable):
    """A unit that is asked for the same render many times."""

    def __init__(self, unit: Renderable) -> None:
        self.files, self.place, self.original = unit.files, unit.place, unit
        self._paths = cache(unit.paths)
        self._unedited = cache(lambda: unit.render({}))
        self._render = lru_cache(_VERSIONS_KEPT)(lambda version: unit.render(dict(version)))

    @property
    def description(self) -> str:
        return self.original.description

    def paths(self) -> Sequence[str]:
        return self._paths()

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        return self.original.overrides(goal, edited)

    def render(self, edited: Edited) -> Sequence[Object]:
        version = version_of(self, edited)
        return self._render(version) if version else self._unedited()

    def is_general(self, path: str) -> bool:
        return self.original.is_general(path)

    def why_not_deployed(self, path: str) -> str | None:
        return self.original.why_not_deployed(path)


@dataclass(frozen=True)
class Rendered:
    """A part of the one object of this kind and name that another unit renders."""

    unit: Renderable
    kind: str
    name: str
    at: yaml.KeyPath
    namespace: str | None = None  # needed only to tell two of one name apart

    def read(self, edited: Edited) -> Any:
        return yaml.value_at(self._object(edited), self.at)

    def paths(self) -> Sequence[str]:
        return self.unit.paths()

    def overrides(self, at: yaml.KeyPath, value: Any, edited: Edited) -> Iterator[Alternatives]:
        """Yield the other unit's own ways to set a value within this part, such as a patch."""
        found = self._object(edited)
        held = yaml.value_at(found, self.at)
        if isinstance(held, str):  # YAML in a string, which is followed as if it were written out
            found = yaml.with_value(found, self.at, values_in(held))
        change = FieldChange(tuple(map(str, (*self.at, *at))), value)
        return self.unit.overrides(Goal(self.name, found, change), edited)

    def homes(self) -> Sequence[Written]:
        return [
            Written(self.unit.files, path, (index, *self.at))
            for path, index, document in documents_in(self.unit.files, self.paths(), {})
            if is_called(document, self.kind, self.name)
        ]

    def _object(self, edited: Edited) -> Object:
        found = [
            rendered
            for rendered in self.unit.render(edited)
            if is_called(rendered, self.kind, self.name)
            and self.namespace in (None, dig(rendered, "metadata", "namespace"))
        ]
        if len(found) != 1:
            cause = f"The object that holds the values is not once in {self.unit.description}."
            raise Refused(Code.UNREADABLE, cause, self.unit.place)
        return found[0]


def values_in(text: str) -> Any:
    """Read Helm's values from a string. Of a repeated top-level key, Helm takes the last.

    A template repeats one when it prints the common values and then an Application's own.
    """
    if (whole := yaml.value_at(text, (0,))) is not None:
        return whole
    entries = (yaml.value_at(entry, (0,)) for entry in _TOP_KEY.split(text))
    maps = [entry for entry in entries if isinstance(entry, dict)]
    return {key: value for entry in maps for key, value in entry.items()} or None


def documents_in(
    files: Files, paths: Iterable[str], edited: Edited
) -> Iterator[tuple[str, int, Any]]:
    """Yield each document with its file and index. Files that are not YAML have none."""
    for path in paths:
        try:
            is_yaml = path.endswith(MANIFEST_SUFFIXES)
            documents = yaml.load(text_of(files, path, edited)) if is_yaml else []
        except yaml.YamlError:
            continue
        yield from ((path, index, document) for index, document in enumerate(documents))
