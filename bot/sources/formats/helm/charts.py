"""A chart, and the files that Helm needs to render it."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bot.model.edits import ChartAccess
from bot.model.text import code
from bot.sources.documents import dig
from bot.sources.files import Files
from bot.sources.formats.helm.addresses import NotPulled
from bot.sources.formats.helm.dependencies import RemoteDependencies, dependencies_in
from bot.sources.formats.helm.guards import check_schemas, unpacked
from bot.sources.formats.helm.pulls import pull, stand_in
from bot.sources.formats.sandbox import files_under
from bot.sources.formats.units import Edited
from bot.sources.refusals import Code, Place, Refused
from bot.sources.unreadable import wrongly_saved
from renderers import yaml_splice as yaml

_MOST_CHARTS = 100
_LOCKS = {"Chart.yaml": "Chart.lock", "requirements.yaml": "requirements.lock"}
_TEMPLATE = re.compile(r"(.*/)?templates/.*\.(ya?ml|tpl|json)")
_USES_FILES = re.compile(r"\bFiles\b.*")
_VALUES = re.compile(r"(values[^/]*|ci/[^/]*)\.ya?ml")  # chart-testing keeps its own in ci/
_ALWAYS_READ = re.compile(
    r"(templates|charts)/.*|(Chart|values|requirements)\.yaml|values\.schema\.json|\.helmignore"
)


@dataclass(frozen=True)
class ExternalChart:
    """One from a chart repository, an OCI registry, or a Git repository with no checkout."""

    name: str
    version: str = ""
    repository: str = ""  # as its deployer spells it
    access: ChartAccess | None = None  # None where it cannot be pulled
    obstacle: str = ""  # why its render would not be what is deployed, and the cure

    def tree(self, edited: Edited) -> dict[str, bytes]:
        """Return the real chart if it can be pulled, or else a stand-in. Neither is edited."""
        why = self.obstacle
        if not why:
            try:
                return dict(pull(self.repository, self.name, self.version, self.access))
            except NotPulled as error:
                why = str(error)
        return stand_in(self.name, f"{self.repository} {self.version}", why)


@dataclass
class _Parts:
    """By their names within the chart."""

    copied: dict[str, str] = field(default_factory=dict)  # to a path of the checkout
    remote: list[tuple[str, RemoteDependencies]] = field(default_factory=list)  # by folder
    charts: int = 0


@dataclass(frozen=True)
class Chart:
    """A folder with a `Chart.yaml`. In a checkout other than the release's, it is never edited."""

    files: Files
    folder: str

    @property
    def version(self) -> object:
        return dig(_loaded(self.files.read(posixpath.join(self.folder, "Chart.yaml"))), "version")

    def paths(self) -> list[str]:
        """List its files: values before templates, and a chart before its dependencies."""
        copied = self._parts.copied
        names = sorted(copied, key=lambda name: (not name.endswith("values.yaml"), len(name)))
        return [copied[name] for name in names]

    def tree(self, edited: Edited) -> dict[str, bytes]:
        place = Place(posixpath.join(self.folder, "Chart.yaml"))
        if "Chart.yaml" not in self._parts.copied:
            raise Refused(Code.NOT_FOUND, f"There is no chart in {code(self.folder)}.", place)
        saved = {}
        for name, path in self._parts.copied.items():
            # Helm finds no `{{` in wide text, and may print it without an error.
            if _TEMPLATE.fullmatch(name) and (encoding := self.files.encoding(path)).is_wide:
                raise wrongly_saved(
                    path, f"is {encoding.name}, which Helm cannot use as a template"
                )
            saved[name] = self.files.content(path, edited.get(path))
        tree = unpacked(saved, place)
        check_schemas(tree, place)
        for prefix, dependencies in self._parts.remote:
            made = dependencies.tree(self.files.checkout.charts)
            tree |= {prefix + name: content for name, content in made.items()}
        return tree

    @cached_property
    def _parts(self) -> _Parts:
        parts = _Parts()
        self._gather(self.folder, "", parts)
        return parts

    def _gather(self, folder: str, prefix: str, parts: _Parts) -> None:
        parts.charts += 1
        found = files_under(self.files, folder)
        own = self._needed(found)
        parts.copied |= {prefix + name: path for name, path in own.items()}
        for listing in sorted(_LOCKS.keys() & own.keys()):
            declared = _loaded(self.files.read(own[listing]))
            absent = [entry for entry in dependencies_in(declared) if not _is_vendored(entry, own)]
            remote = []
            for entry in absent:
                inner, source = f"{prefix}charts/{entry['name']}/", str(entry.get("repository"))
                if not source.startswith("file://"):
                    remote.append(entry)
                elif parts.charts < _MOST_CHARTS:
                    self._gather(posixpath.join(folder, source[len("file://") :]), inner, parts)
            if remote:
                lock = None
                if lock_path := found.get(_LOCKS[listing]):
                    parts.copied[prefix + _LOCKS[listing]] = lock_path
                    lock = _loaded(self.files.read(lock_path))
                parts.remote.append((prefix, RemoteDependencies(listing, declared, remote, lock)))

    def _needed(self, found: Mapping[str, str]) -> dict[str, str]:
        """Keep the files that Helm reads.

        Other files, such as another cluster's values, are reached only through `.Files`.
        """
        read = {name: path for name, path in found.items() if _ALWAYS_READ.fullmatch(name)}
        uses = [use for path in read.values() for use in _USES_FILES.findall(self.files.read(path))]
        may_read_values = any(re.search(r'values|"\*', use) for use in uses)
        others = {
            n: path for n, path in found.items() if may_read_values or not _VALUES.fullmatch(n)
        }
        return read | others if uses else read


def _loaded(text: str) -> Any:
    try:
        return yaml.value_at(yaml.load(text), (0,))
    except yaml.YamlError:
        return None  # Helm will say what is wrong


def _is_vendored(dependency: Mapping[str, Any], own: Mapping[str, str]) -> bool:
    name = re.escape(dependency["name"])
    return any(re.fullmatch(rf"charts/{name}(/Chart\.yaml|-v?\d.*\.tgz)", path) for path in own)
