"""The defaults and templates of a chart with its subcharts, each under the key that reaches it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bot.model.encoding import decode_leniently
from bot.sources.documents import dig, items, merged
from bot.sources.formats.helm.guesses import Template
from renderers import yaml_splice as yaml

Tree = Mapping[str, bytes]

_DEEPEST = 4


def defaults_of(tree: Tree) -> Any:
    values: Any = {}
    for scope, folder in reversed(list(_charts(tree, "", ()))):
        own = _loaded(tree, f"{folder}values.yaml")
        values = merged(values, yaml.with_value({}, scope, own if isinstance(own, dict) else {}))
    return values


def templates_of(tree: Tree) -> list[Template]:
    return [
        Template(scope, decode_leniently(content))
        for scope, folder in _charts(tree, "", ())
        for name, content in tree.items()
        if name.startswith(f"{folder}templates/")
    ]


def _charts(tree: Tree, folder: str, scope: yaml.KeyPath) -> Iterator[tuple[yaml.KeyPath, str]]:
    """Yield each chart's scope and folder, a parent before its subcharts."""
    yield scope, folder
    listings = (_loaded(tree, folder + name) for name in ("Chart.yaml", "requirements.yaml"))
    declared = [entry for listing in listings for entry in items(dig(listing, "dependencies"))]
    inner = re.compile(rf"({re.escape(folder)}charts/[^/]+/)Chart\.yaml")
    for found in filter(None, map(inner.fullmatch, tree)) if len(scope) < _DEEPEST else ():
        name = dig(_loaded(tree, found[0]), "name")
        aliases = [dig(entry, "alias") or name for entry in declared if dig(entry, "name") == name]
        for alias in aliases or [name]:
            yield from _charts(tree, found[1], (*scope, str(alias)))


def _loaded(tree: Tree, name: str) -> Any:
    try:
        return yaml.value_at(yaml.load(decode_leniently(tree.get(name, b""))), (0,))
    except yaml.YamlError:
        return None  # Helm accepts more, or will say what is wrong
