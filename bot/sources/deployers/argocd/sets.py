"""The Applications that an ApplicationSet makes, as far as Git alone can tell.

What a generator learns elsewhere (clusters, pull requests, plugins) is a placeholder. One that is
part of a path takes each value for which the repository has a file.
"""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from bot.model.errors import InputError
from bot.sources.deployers.argocd.applications import value_file_path
from bot.sources.deployers.go_templates import filled_in, normalized
from bot.sources.documents import Object, dig, items
from bot.sources.files import Files, clean, folder_of
from bot.sources.formats.inputs import Written
from bot.sources.formats.units import Edited
from bot.sources.patterns import PLACEHOLDER, path_matches

_MOST_APPLICATIONS = 2000
_CLUSTER_NAME = re.compile(r"\{\{\s*\.?(name|nameNormalized)\s*\}\}")
_FILE = "nodeopt/file"  # in a row: the file that it was read from

Row = dict[str, Any]


@dataclass(frozen=True)
class Stamp:
    application: Object
    file: str | None  # a git generator's
    cluster: str
    fans_out: bool


def stamps_of(
    application_set: Object, files: Files, cluster: str | None, edited: Edited
) -> list[Stamp]:
    spec = application_set.get("spec")
    overrides = re.search(r'"template": \{.*"sources?":', json.dumps(dig(spec, "generators")))
    if overrides or re.search(r"\bsources?:", str(dig(spec, "templatePatch"))):
        raise InputError("The ApplicationSet patches its template's source.")
    template = {
        "apiVersion": application_set["apiVersion"],
        "kind": "Application",
        "metadata": {
            "name": dig(spec, "template", "metadata", "name"),
            "namespace": dig(application_set, "metadata", "namespace") or "",
        },
        "spec": dig(spec, "template", "spec"),
    }
    rows = (
        row
        for generator in items(dig(spec, "generators"))
        for row in _rows(generator, files, edited)
    )
    return _bounded(
        stamp
        for row in rows
        # Twice, since a generator's values can be templates too.
        for stamp in _bound(filled_in(filled_in(template, row), row), row, files, cluster)
    )


def _rows(generator: object, files: Files, edited: Edited) -> list[Row]:
    if elements := items(dig(generator, "list", "elements")):
        return [element for element in elements if isinstance(element, dict)]
    if git := dig(generator, "git"):
        return [row | {"values": dig(git, "values")} for row in _git_rows(git, files, edited)]
    if factors := items(dig(generator, "matrix", "generators")):
        return _bounded(
            second | first
            for first in _rows(factors[0], files, edited)
            for second in _rows(filled_in(factors[-1], first), files, edited)
        )
    if merged := items(dig(generator, "merge", "generators")):
        keys = list(map(str, items(dig(generator, "merge", "mergeKeys"))))
        base, *patches = (_rows(inner, files, edited) for inner in merged)
        return _bounded(_merged(base, [row for rows in patches for row in rows], keys))
    values = dig(generator, "clusters", "values")
    return [{"values": values}] if values else [{}]


def _merged(base: list[Row], patches: list[Row], keys: list[str]) -> Iterator[Row]:
    for row in base:
        if any(key not in row for key in keys):  # any patch may apply, or none
            yield row
            yield from (row | patch for patch in patches if row | patch != row)
        else:
            same = [patch for patch in patches if all(patch.get(key) == row[key] for key in keys)]
            yield {key: value for layer in (row, *same) for key, value in layer.items()}


def _git_rows(git: object, files: Files, edited: Edited) -> Iterator[Row]:
    prefix = dig(git, "pathParamPrefix")
    for folder in _selected(items(dig(git, "directories")), files.folders):
        yield _path_parameters(folder, prefix)
    for path in _selected(items(dig(git, "files")), files.paths, any_depth=True):
        content = Written(files, path).read(edited)
        for entry in content if isinstance(content, list) else [content]:
            row = _path_parameters(folder_of(path), prefix, posixpath.basename(path))
            yield (entry if isinstance(entry, dict) else {}) | row | {_FILE: path}


def _selected(rules: list[Any], paths: Iterable[str], any_depth: bool = False) -> list[str]:
    chosen: dict[bool, set[str]] = {True: set(), False: set()}
    for rule in rules:
        pattern = clean(PLACEHOLDER.sub("**", str(dig(rule, "path"))))
        pattern = re.sub(r"\*+", "**", pattern) if any_depth else pattern
        chosen[dig(rule, "exclude") is True].update(
            path for path in paths if path_matches(pattern, path)
        )
    return sorted(chosen[False] - chosen[True])


def _path_parameters(folder: str, prefix: str | None, filename: str = "") -> Row:
    segments = folder.split("/")
    names = {"basename": segments[-1], "filename": filename}
    names |= {f"{key}Normalized": normalized(name) for key, name in names.items()}
    row: Row = {f"path.{key}": name for key, name in names.items()}
    row |= {"path": folder, "path.path": folder, "path.segments": segments}
    row |= {f"path[{index}]": segment for index, segment in enumerate(segments)}
    return {f"{prefix}.{key}": value for key, value in row.items()} if prefix else row


def _bound(application: Object, row: Row, files: Files, cluster: str | None) -> Iterator[Stamp]:
    folders, value_files = _paths_of(application)
    choices: dict[str, set[str]] = {}
    for patterns, paths in ((folders, files.folders), (value_files, files.paths)):
        for pattern in filter(PLACEHOLDER.search, patterns):
            for placeholder, value in _bindings(pattern, paths):
                choices.setdefault(placeholder, set()).add(value)
    name = next(filter(_CLUSTER_NAME.fullmatch, choices), None)
    if name and cluster:
        choices[name].add(cluster)
    destination = dig(application, "spec", "destination")
    is_open = PLACEHOLDER.search(str(dig(destination, "name") or dig(destination, "server")))
    fans_out = bool(is_open) and not any(map(_CLUSTER_NAME.search, folders))
    text = json.dumps(application)
    for values in product(*map(sorted, choices.values())):
        binding, bound = dict(zip(choices, values, strict=True)), text
        for placeholder, value in binding.items():
            bound = bound.replace(json.dumps(placeholder)[1:-1], json.dumps(value)[1:-1])
        yield Stamp(json.loads(bound), row.get(_FILE), binding[name] if name else "", fans_out)


def _paths_of(application: Object) -> tuple[list[str], list[str]]:
    """Return its folders and its value files, from the repository's root."""
    spec = application.get("spec")
    folders, value_files = [], []
    for source in items(dig(spec, "sources")) or [dig(spec, "source")]:
        folder = str(dig(source, "path") or "")
        folders += [clean(folder)] if folder else []
        for name in map(str, items(dig(source, "helm", "valueFiles"))):
            value_files.append(value_file_path(name, folder))
    return folders, value_files


def _bindings(pattern: str, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    placeholders = PLACEHOLDER.findall(pattern)
    literals = [re.escape(literal) for literal in PLACEHOLDER.split(pattern)]
    groups = [
        "(.*?)" if "path" in placeholder.lower() else "([^/]+?)" for placeholder in placeholders
    ]
    expression = re.compile("".join(map("".join, zip(literals, [*groups, ""], strict=True))))
    for found in filter(None, map(expression.fullmatch, paths)):
        yield from zip(placeholders, found.groups(), strict=True)


def _bounded(rows: Iterable[Any]) -> list[Any]:
    first = list(islice(rows, _MOST_APPLICATIONS + 1))
    if len(first) > _MOST_APPLICATIONS:
        raise InputError("The ApplicationSet makes too many Applications.")
    return first
