"""The releases of a helmfile, in each environment. Its files are read; helmfile is never run."""

import os
import posixpath
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bot.sources.deployers.deployed import Computed, DeployedSource
from bot.sources.deployers.go_templates import decided, filled
from bot.sources.documents import Object, dig, items, merged
from bot.sources.files import Files, clean, folder_of
from bot.sources.formats.helm import Chart, ExternalChart, Layer, Parameters, Release, Values
from bot.sources.formats.inputs import Written
from bot.sources.formats.units import Edited, text_of
from bot.sources.patterns import COMMENT, PATH_WORD, UNKNOWN
from bot.sources.refusals import Code, Place, Refused
from renderers.yaml_splice import YamlError, load, value_at

_NAME = re.compile(r"helmfile(\.d/[^/]*|[^/]*)\.ya?ml(\.gotmpl)?$")
_RELEASES = re.compile(r"^releases:", re.MULTILINE)
_OWN_KEY = re.compile(r"^(helmDefaults|repositories|environments|bases):", re.MULTILINE)
_SEPARATOR = re.compile(r"^---\s*$", re.MULTILINE)
_STATEMENT = re.compile(r"^[ \t]*\{\{[^{}]*\}\}[ \t]*\r?$", re.MULTILINE)
_ESCAPED = re.compile(r"\{\{\s*`(.*?)`\s*\}\}")
_ACTION = re.compile(r"\{\{[^{}]*\}\}")
_RELEASE_FIELD = re.compile(r"\{\{\s*\.Release\.(Name|Namespace)\s*\}\}")
_OCI_CHART = re.compile(r"(?P<folder>oci://.+)/(?P<name>[^/:@]+)(?:[:@](?P<pin>[^/]+))?")
# A release's settings that change what helmfile installs, and that no render here applies.
_LEFT_OUT = (
    *("condition", "installedTemplate", "valuesTemplate", "setTemplate", "dependencies"),
    *("jsonPatches", "strategicMergePatches", "transformers", "postRenderer", "kubeContext"),
)


def releases_in(files: Files) -> Iterator[DeployedSource]:
    for path in _helmfiles_in(files):
        try:
            found = releases_of(files, path)
        except Refused:
            continue  # it still counts as a reader of any chart that it names
        yield from found


def _helmfiles_in(files: Files) -> list[str]:
    """List those with the usual name, and those that `helmfile -f` may be given.

    A file that a helmfile names is a part of that one, and lacks its environments.
    """
    usual = [path for path in files.under("") if "helmfile" in path and _NAME.search(path)]
    others = {
        path: text
        for path, text in files.containing("releases:", (".yaml", ".yml", ".gotmpl"))
        if _RELEASES.search(text) and _OWN_KEY.search(text) and not files.chart_of(path)
    }
    parts = {
        clean(posixpath.join(folder_of(path), word))
        for path in (*usual, *others)
        for word in PATH_WORD.findall(COMMENT.sub("", files.read(path)))
    }
    return sorted({*usual, *(others.keys() - parts)})


def releases_of(files: Files, path: str) -> list[DeployedSource]:
    names = _Environment(files, path, "default").declared({}) or ["default"]
    return [release for name in names for release in _Environment(files, path, name).releases()]


def statements_left_out(release: DeployedSource, path: str) -> list[str]:
    """List the lines of one of its templates that could not be evaluated, such as a `range`."""
    environment = _Environment(
        release.unit.files, release.unit.place.path, str(release.environment)
    )
    return [line.strip() for line in _STATEMENT.findall(environment.evaluated(path))]


@dataclass(frozen=True)
class _Environment:
    files: Files
    path: str
    name: str

    def declared(self, edited: Edited) -> Object:
        """Return every environment, from this file or its bases."""
        found: Object = {}
        for part in self._parts(self.path, edited, "environments:", "bases:"):
            state = _parsed(part.split("\nreleases:")[0], self._variables({}), self.path)
            for base in items(dig(state, "bases")):
                for text in self._parts(self._beside(base), edited, "environments:"):
                    found |= _mapping(_parsed(text, self._variables({}), base), "environments")
            found |= _mapping(state, "environments")
        return found

    def evaluated(self, path: str) -> str:
        return decided(self.files.read(path), self._variables(self._values({})))

    def releases(self) -> Iterator[DeployedSource]:
        text, repositories = self.files.read(self.path), self._repositories()
        for index, release in enumerate(self._releases({})):
            name, folder = str(release.get("name")), self._beside(release.get("chart"))
            if release.get("installed") is False:
                continue
            is_local = self.files.first_in(folder, "Chart.yaml")
            layers = tuple(self._layers(index, release))
            unit = Release(
                self.files,
                Place.at(self.path, text, max(text.find(f"name: {name}"), 0)),
                Chart(self.files, folder) if is_local else self._external(release, repositories),
                name,
                str(release.get("namespace") or "default"),
                layers,
                environment=self.name,
            )
            named = (entry for entry in items(release.get("values")) if isinstance(entry, str))
            paths = tuple(self._beside(entry, release) for entry in named)
            left_out = {key: release[key] for key in _LEFT_OUT if release.get(key)}
            if secrets := items(release.get("secrets")):
                left_out["secrets"] = [self._beside(entry, release) for entry in secrets]
            yield DeployedSource(
                unit, folder if is_local else "", paths, environment=self.name, left_out=left_out
            )

    def _external(self, release: Object, repositories: dict[str, str]) -> ExternalChart:
        """Read `REPOSITORY/NAME`, or an `oci://` URL that may end in a tag or a digest."""
        name, version = str(release.get("chart")), str(release.get("version") or "")
        alias, _, inner = name.partition("/")
        repository = ""
        if found := _OCI_CHART.fullmatch(name):
            repository, name, version = found["folder"], found["name"], found["pin"] or version
        elif alias in repositories:
            repository, name = repositories[alias], inner
        return ExternalChart(name, version, repository, self.files.checkout.charts)

    def _repositories(self) -> dict[str, str]:
        """Return each chart repository's URL by its name, from this file or its bases."""
        variables, states = self._variables(self._values({})), []
        with suppress(Refused):  # the releases are still worth having
            for part in self._parts(self.path, {}, "repositories:", "bases:"):
                state = _parsed(part, variables, self.path)
                for base in items(dig(state, "bases")):
                    texts = self._parts(self._beside(base), {}, "repositories:")
                    states += [_parsed(text, variables, base) for text in texts]
                states.append(state)
        entries = (entry for state in states for entry in items(dig(state, "repositories")))
        return {str(dig(entry, "name")): str(dig(entry, "url")) for entry in entries}

    def _layers(self, index: int, release: Object) -> Iterator[Layer]:
        for position, entry in enumerate(items(release.get("values"))):
            if not isinstance(entry, str):
                yield Values(self._part(index, "values", position))
            elif (path := self._beside(entry, release)) not in self.files.paths:
                continue
            elif path.endswith(".gotmpl"):
                yield Values(self._template(path, release))
            else:
                yield Values(Written(self.files, path))
        for key in ("set", "setString"):
            if release.get(key):
                yield Parameters(self._part(index, key), as_strings=key == "setString")

    def _part(self, *at: str | int) -> Computed:
        sources = (*self._value_files()[::-1], self.path)
        return Computed(lambda edited: value_at(self._releases(edited), at), sources)

    def _template(self, path: str, release: Object) -> Computed:
        def values(edited: Edited) -> Any:
            own = {"Name": release.get("name"), "Namespace": release.get("namespace")}
            variables = self._variables(self._values(edited)) | {"Release": own}
            return _parsed(text_of(self.files, path, edited), variables, path)

        return Computed(values, (*self._value_files()[::-1], path, self.path))

    def _releases(self, edited: Edited) -> list[Object]:
        variables = self._variables(self._values(edited))
        found = []
        for part in self._parts(self.path, edited, "releases:"):
            state = _parsed(part, variables, self.path)
            for release in items(dig(state, "releases")):
                names = (str(dig(entry, "template")) for entry in items(dig(release, "inherit")))
                layers = [*(_mapping(state, "templates", name) for name in names), release]
                found.append({k: v for layer in layers for k, v in _mapping(layer).items()})
        return found

    def _entries(self, edited: Edited) -> list[Any]:
        return items(dig(self.declared(edited), self.name, "values"))

    def _value_files(self) -> list[str]:
        paths = (self._beside(entry) for entry in self._entries({}) if isinstance(entry, str))
        return [path for path in paths if path in self.files.paths]

    def _values(self, edited: Edited) -> Object:
        """Return the environment's values. Only helmfile's templates pass them to a chart."""
        values: Object = {}
        for entry in self._entries(edited):
            if isinstance(entry, str):
                text = text_of(self.files, self._beside(entry), edited)
                values = merged(values, _mapping(_parsed(text, self._variables({}), entry)))
            else:
                values = merged(values, _mapping(entry))
        return values

    def _variables(self, values: Object) -> Object:
        environment = {"Name": self.name, "Values": values}
        return {"Environment": environment, "Values": values, "StateValues": values}

    def _parts(self, path: str, edited: Edited, *keys: str) -> list[str]:
        parts = _SEPARATOR.split(text_of(self.files, path, edited))
        return [part for part in parts if any(f"\n{key}" in f"\n{part}" for key in keys)]

    def _beside(self, path: object, release: Object | None = None) -> str:
        name = str(path)
        for key in ("name", "namespace"):
            name = name.replace(f"__release_{key}__", str(dig(release, key)))
        return clean(posixpath.join(folder_of(self.path), name))


def _parsed(template: str, variables: Object, path: str) -> Any:
    """Evaluate and parse a template.

    Both branches of an undecided condition stay: that finds every reader, and maybe more.
    """
    text = filled(decided(_ESCAPED.sub(r"\1", template), variables), variables)
    text = _RELEASE_FIELD.sub(lambda found: f"__release_{found[1].lower()}__", text)
    text = _ACTION.sub(_unknown, _STATEMENT.sub("", text))
    try:
        return next(iter(load(text)), None)
    except YamlError as error:
        cause = f"A template of helmfile's is more than nodeopt can read: {error}."
        raise Refused(Code.UNREADABLE, cause, Place(path)) from error


def _unknown(action: re.Match[str]) -> str:
    """Return a placeholder that differs for each action, so that a change to one shows."""
    return f"{UNKNOWN}{zlib.crc32(os.fsencode(''.join(action[0].split()))):08x}__"


def _mapping(value: object, *keys: str) -> Object:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}
