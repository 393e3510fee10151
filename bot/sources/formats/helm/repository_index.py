"""Find one version of a chart in a repository's `index.yaml`.

An index can be tens of megabytes, so it is read as a stream of events and never built.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import yaml

_DEEPEST = 50
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass
class IndexEntry:
    version: str = ""
    url: str = ""  # it may be relative to the repository


@dataclass
class _Level:
    """An open mapping or list, and the place in it."""

    is_mapping: bool
    nodes_seen: int = 0
    key: str | int = ""


def find_entry(index: bytes, name: str, version: str) -> IndexEntry | None:
    """Prefer the version as it is spelled, as Helm does. Raises `ValueError`."""
    try:
        entries = [entry for entry in _entries(index, name) if entry.url]
    except yaml.YAMLError as error:
        raise ValueError("its index is not YAML") from error
    same = [entry for entry in entries if _bare(entry.version) == _bare(version)]
    return min(same, key=lambda entry: entry.version != version, default=None)


def _bare(version: str) -> str:
    return version.removeprefix("v").partition("+")[0]


def _entries(index: bytes, name: str) -> list[IndexEntry]:
    found: dict[str | int, IndexEntry] = {}
    for levels, value in _scalars(index):
        if len(levels) < 4 or levels[1].key != name or levels[0].key != "entries":
            if found:
                break
            continue
        entry = found.setdefault(levels[2].key, IndexEntry())
        match [level.key for level in levels[3:]]:
            case ["version"]:
                entry.version = value
            case ["urls", 0]:
                entry.url = value
    return list(found.values())


def _scalars(index: bytes) -> Iterator[tuple[list[_Level], str]]:
    """Yield each value with the way to it, which is valid only until the next."""
    levels = [_Level(is_mapping=False)]
    for event in yaml.parse(index, _LOADER):
        if isinstance(event, yaml.CollectionEndEvent):
            levels.pop()
        elif isinstance(event, yaml.NodeEvent):
            level = levels[-1]
            is_key = level.is_mapping and level.nodes_seen % 2 == 0
            if is_key:
                level.key = getattr(event, "value", "")
            elif not level.is_mapping:
                level.key = level.nodes_seen
            level.nodes_seen += 1
            if isinstance(event, yaml.CollectionStartEvent):
                levels.append(_Level(isinstance(event, yaml.MappingStartEvent)))
                if len(levels) > _DEEPEST:
                    raise ValueError("its index is nested too deeply")
            elif isinstance(event, yaml.ScalarEvent) and not is_key:
                yield levels[1:], event.value
