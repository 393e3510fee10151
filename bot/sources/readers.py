"""Who else reads a file. A live cluster cannot tell; only the repository can."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from bot.model.gitops import ArgoApplication
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.text import code
from bot.sources.applications import Declared, declared_in, may_read, selects
from bot.sources.documents import dig, is_kind, objects_in
from bot.sources.files import (
    KUSTOMIZATIONS,
    MANIFEST_SUFFIXES,
    Files,
    clean,
    folder_of,
    folders_above,
)
from bot.sources.patterns import PLACEHOLDER, may_equal
from bot.sources.refusals import Code, Place, Refused
from renderers.yaml_splice import YamlError, line_of

_CONFIGURATION = (*MANIFEST_SUFFIXES, ".tf", ".tfvars", ".hcl", "tpl", ".gotmpl", "sonnet", ".j2")
_RELATIVE_PATH = rf"""["']?[ \t]*[:=][ \t]*["']?(?!/)((?:{PLACEHOLDER.pattern}|[\w./-])++)"""
_PATH_SETTING = re.compile(rf"[Pp]ath{_RELATIVE_PATH}")
_PATCH_SETTING = re.compile(rf"(?:[Pp]ath|\bvalue){_RELATIVE_PATH}")  # JSON 6902
_CLUSTER_NAME = re.compile(r"\{\{\s*\.?(name|nameNormalized)\s*\}\}")
_COMMENT = re.compile(r"(?:^|\s)#.*", re.MULTILINE)
_WORD = re.compile(r"""[^\s"',\[\]{}=]+""")


class Reader(Record):
    name: str  # for a sentence
    place: Place
    declared: Declared | None = None
    many: bool = False  # it may deploy the file to several clusters


class Readers:
    def __init__(self, files: Files, report: ClusterReport) -> None:
        self._files = files
        self._report = report

    @cached_property
    def applications(self) -> list[Declared]:
        return declared_in(self._files)

    def check_alone(self, place: Place, owner: ArgoApplication | None) -> None:
        """Refuse unless the file reaches this cluster only, through `owner` or by hand."""
        readers = [*self._of(place.path), *self._templates(place.path)]
        own = next((r for r in readers if owner and r.declared and r.declared.may_be(owner)), None)
        others = [reader for reader in readers if reader is not own or reader.many]
        if others:
            raise _shared(f"The file is {_read_by(others)}", place)
        for application in self._report.applications:
            if application != owner and self._deploys(application, place.path):
                raise _shared(
                    f"The Application {code(application.name)} deploys the file too", place
                )
        if own:
            self._check_deployed_once(own.place, place)

    def kustomizations(self, path: str) -> Iterator[Reader]:
        """Those that name the file or, if it is a kustomization, its folder."""
        target = folder_of(path) if posixpath.basename(path) in KUSTOMIZATIONS else path
        for kustomization, line in self._kustomized.get(target, {}).items():
            if kustomization != path:
                yield Reader("a kustomization", Place(kustomization, line))

    def _check_deployed_once(self, application: Place, place: Place) -> None:
        """One manifest of an Application can itself be applied to several clusters."""
        seen = [application.path]
        while readers := [r for r in self._of(seen[-1]) if r.place.path not in seen]:
            if len(readers) > 1 or readers[0].many:
                cause = f"The Application at {application} depends on {code(seen[-1])}, which is "
                raise _shared(cause + _read_by(readers), place)
            seen.append(readers[0].place.path)

    def _of(self, path: str) -> Iterator[Reader]:
        for declared in self.applications:
            if self._deploys(declared.application, path):
                name = f"the Application {code(declared.application.name)}"
                yield Reader(name, declared.place, declared, self._fans_out(declared, path))
        yield from self.kustomizations(path)
        yield from self._flux(path)
        for link, target in sorted(self._files.links.items()):
            if target in (path, *folders_above(path)):
                yield Reader("a symbolic link", Place(link), many=True)

    def _deploys(self, application: ArgoApplication, path: str) -> bool:
        sources = (s for s in application.sources if may_read(s, self._files.checkout))
        return any(selects(source, path) for source in sources if self._is_entry(path))

    def _is_entry(self, path: str) -> bool:
        """Where a folder has a kustomization, that is the only file a tool starts from."""
        return self._files.first_in(folder_of(path), *KUSTOMIZATIONS) in (None, path)

    def _fans_out(self, declared: Declared, path: str) -> bool:
        """Whether an ApplicationSet sends one folder to clusters that Git does not list."""
        application = declared.application
        clusters = PLACEHOLDER.findall(application.destination_cluster)
        if not clusters or self._is_named_for_cluster(path):
            return False
        folders = [source.path for source in application.sources if selects(source, path)]
        return not all(
            _CLUSTER_NAME.search(folder) or all(cluster in folder for cluster in clusters)
            for folder in folders
        )

    def _is_named_for_cluster(self, path: str) -> bool:
        return self._report.cluster in folder_of(path).split("/")

    @cached_property
    def _kustomized(self) -> dict[str, dict[str, int]]:
        """For each path, the kustomizations that name it and the line. Any field counts."""
        named: dict[str, dict[str, int]] = {}
        for path, text in self._files.containing("", KUSTOMIZATIONS):
            for number, line in enumerate(text.split("\n"), start=1):
                for word in _WORD.findall(_COMMENT.sub("", line)):
                    target = clean(posixpath.join(folder_of(path), word))
                    named.setdefault(target, {}).setdefault(path, number)
        return named

    def _flux(self, path: str) -> Iterator[Reader]:
        """Flux takes every manifest under a folder that has no kustomization."""
        for source, text in self._files.declaring("Kustomization").items():
            try:
                objects = objects_in(text)
            except YamlError:
                continue
            for at, found in objects.items():
                if is_kind(found, "kustomize.toolkit.fluxcd.io", "Kustomization"):
                    folder = clean(str(dig(found, "spec", "path") or ""))
                    entry = self._files.first_in(folder, *KUSTOMIZATIONS)
                    if (
                        folder in folders_above(path)
                        and entry in (None, path)
                        and self._is_entry(path)
                    ):
                        yield Reader("Flux", Place(source, line_of(text, (*at, "spec", "path"))))

    def _templates(self, path: str) -> Iterator[Reader]:
        """Templates, patches and values that may point an Application at the file's folder."""
        if self._is_named_for_cluster(path):
            return
        understood = {declared.place.path for declared in self.applications} | {path}
        argo = self._files.declaring("Application") | self._files.declaring("ApplicationSet")
        folders = list(folders_above(path))
        mentions = dict(self._files.containing(folders[0], _CONFIGURATION)) if folders[0] else {}
        for source, text in sorted((mentions | argo).items()):
            if source not in understood and not source.startswith(".github/"):
                reach = folders if source in argo and "recurse" in text else folders[:1]
                if line := _line_naming(text, reach):
                    yield Reader("a template or its values", Place(source, line), many=True)


def _line_naming(text: str, folders: Sequence[str]) -> int | None:
    settings = _PATCH_SETTING if "/spec/source" in text else _PATH_SETTING
    for number, line in enumerate(text.split("\n"), start=1):
        for setting in settings.findall(_COMMENT.sub("", line)):
            # A path that is all placeholders gets its value elsewhere, and is found there.
            is_telling = PLACEHOLDER.sub("", setting).strip("/")
            if is_telling and any(may_equal(clean(setting), folder) for folder in folders):
                return number
    return None


def _read_by(readers: Sequence[Reader]) -> str:
    named = " and ".join(f"{reader.name} at {reader.place}" for reader in readers[:2])
    return f"read by {named}" + (f", and {len(readers) - 2} more" if len(readers) > 2 else "")


def _shared(cause: str, place: Place) -> Refused:
    return Refused(Code.SHARED, f"{cause}, so an edit may reach other clusters.", place)
