"""The Applications that an ApplicationSet makes, as far as Git alone can tell.

What a generator learns elsewhere (clusters, pull requests, plugins) stays a placeholder.
"""

import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import islice, product

from bot.sources.documents import Object, dig
from bot.sources.files import Files, folders_above
from bot.sources.patterns import PLACEHOLDER

Parameters = dict[str, str]

_MOST_APPLICATIONS = 2000
_UNKNOWN: list[Parameters] = [{}]


def is_patched(application_set: Object) -> bool:
    """Whether anything overrides the template, so that it alone does not tell the source."""
    spec = application_set.get("spec")
    generators = json.dumps(dig(spec, "generators"))
    return bool(dig(spec, "templatePatch")) or '"template":' in generators


def applications_of(application_set: Object, files: Files) -> Iterator[Object]:
    template = {
        "apiVersion": application_set["apiVersion"],
        "kind": "Application",
        "metadata": {
            "name": dig(application_set, "spec", "template", "metadata", "name"),
            "namespace": dig(application_set, "metadata", "namespace") or "",
        },
        "spec": dig(application_set, "spec", "template", "spec"),
    }
    generators = _items(dig(application_set, "spec", "generators"))
    rows = _bounded(row for generator in generators for row in _generate(generator, files))
    return (json.loads(_filled(json.dumps(template), row)) for row in rows)


def _generate(generator: object, files: Files) -> list[Parameters]:
    if elements := _items(dig(generator, "list", "elements")):
        return [dict(_flat(element)) for element in elements]
    if directories := _items(dig(generator, "git", "directories")):
        return [_of_folder(folder) for folder in _folders(directories, files)]
    if factors := _items(dig(generator, "matrix", "generators")):
        tables = product(*(_generate(factor, files) for factor in factors))
        return _bounded({key: row[key] for row in rows for key in row} for rows in tables)
    return _UNKNOWN


def _folders(rules: list[object], files: Files) -> Iterator[str]:
    for folder in sorted({folder for path in files.paths for folder in folders_above(path)} - {""}):
        matching = [rule for rule in rules if _selects(str(dig(rule, "path")), folder)]
        if matching and not any(dig(rule, "exclude") is True for rule in matching):
            yield folder


def _selects(pattern: str, folder: str) -> bool:
    """Here `*` stops at a slash."""
    any_depth = "**" in pattern or PLACEHOLDER.search(pattern)
    same_depth = pattern.count("/") == folder.count("/")
    return bool(any_depth or same_depth) and fnmatchcase(folder, PLACEHOLDER.sub("*", pattern))


def _of_folder(folder: str) -> Parameters:
    return {"path": folder, "path.path": folder, "path.basename": folder.rpartition("/")[2]}


def _flat(value: object, prefix: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(inner, f"{prefix}{key}.")
    elif isinstance(value, str):
        yield prefix.removesuffix("."), value


def _filled(text: str, row: Parameters) -> str:
    escaped = {key: json.dumps(value)[1:-1] for key, value in row.items()}
    return PLACEHOLDER.sub(lambda found: escaped.get(found[0].strip("{} ."), found[0]), text)


def _bounded(rows: Iterator[Parameters]) -> list[Parameters]:
    first = list(islice(rows, _MOST_APPLICATIONS + 1))
    return first if len(first) <= _MOST_APPLICATIONS else _UNKNOWN


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []
