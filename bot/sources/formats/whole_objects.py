"""The edits worth trying to copy an object under a new name, or to delete it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from bot.sources.documents import Object, dig, is_called, objects_in
from bot.sources.formats.attempts import editable_texts
from bot.sources.formats.goals import Alternatives, Attempt, replacement
from bot.sources.formats.helm import Release
from bot.sources.formats.inputs import Remembered
from bot.sources.formats.kustomize import Overlay
from bot.sources.formats.terraform import entries
from bot.sources.formats.terraform.applied import Applied
from bot.sources.formats.terraform.syntax import Source
from bot.sources.formats.units import Edited, Renderable, text_of
from renderers import yaml_splice as yaml

_SHORT_NAMES = {"PodDisruptionBudget": ("pdb",), "HorizontalPodAutoscaler": ("hpa", "autoscaling")}
_SEPARATOR = re.compile(r"(?m)^(?=---[ \t]*\r?$)")


def copies(
    unit: Renderable, found: Object, new_name: str, edited: Edited
) -> Iterator[Alternatives]:
    """Yield the object's document, or its entry among values, repeated beside itself."""
    kind, name = found["kind"], found["metadata"]["name"]
    for path, text in editable_texts(unit, edited).items():
        for after in _repeated(text, kind, name, new_name):
            yield from (
                [replacement(path, renamed)] for renamed in _renamed(text, after, name, new_name)
            )
    inner = unit.original if isinstance(unit, Remembered) else unit
    for source in _code_of(inner, edited):
        for after in entries.copies(source, name, new_name, unit.place):
            renamed = _renamed(source.text, after, name, new_name)
            yield from ([replacement(source.path, text)] for text in renamed)
    if isinstance(inner, Overlay):
        yield inner.with_resource(yaml.with_value(found, ("metadata", "name"), new_name), edited)


def removals(unit: Renderable, found: Object, edited: Edited) -> Iterator[Alternatives]:
    kind, name = found["kind"], found["metadata"]["name"]
    inner = unit.original if isinstance(unit, Remembered) else unit
    if isinstance(inner, Release):
        yield from inner.placed(_switches(inner.values(edited), kind, name), edited)
    for path, text in editable_texts(unit, edited).items():
        for at in _places(text, kind, name):
            if len(at) == 1 and len(objects_in(text)) == 1:
                unlisted = (
                    inner.without_resource(path, edited) if isinstance(inner, Overlay) else {}
                )
                yield [Attempt(path, lambda _: "", also=unlisted)]
            else:
                yield [Attempt(path, partial(yaml.drop, path=at))]
        for document in _template_documents(text, kind, name):
            rest = text.replace(document, "", 1)
            yield [replacement(path, rest if rest.strip() else "")]
    for source in _code_of(inner, edited):
        yield from (
            [replacement(source.path, rest)] for rest in entries.removals(source, name, unit.place)
        )
    if isinstance(inner, Overlay):
        yield inner.deleting(found, edited)


def _switches(values: Any, kind: str, name: str) -> Iterator[tuple[yaml.KeyPath, bool]]:
    """Yield each `enabled: true` that is named like the object or its kind, switched off."""
    words = {name, kind.lower(), *_SHORT_NAMES.get(kind, ())}
    for at, value in yaml.walk(values):
        if value is True and at[-1] in ("enabled", "create") and str(at[-2:][0]).lower() in words:
            yield at, False


def _repeated(text: str, kind: str, name: str, new_name: str) -> Iterator[str]:
    for at in _places(text, kind, name):
        with suppress(yaml.YamlError):
            yield yaml.duplicate(text, at, new_name if isinstance(at[-1], str) else None)
    for document in _template_documents(text, kind, name):
        newline = "\r\n" if "\r\n" in text else "\n"
        ended = document if document.endswith("\n") else document + newline
        copy = document if document.startswith("---") else f"---{newline}{document}"
        yield text.replace(document, ended + copy, 1)


def _places(text: str, kind: str, name: str) -> Iterator[yaml.KeyPath]:
    """Yield its document, and each entry or item that has its name."""
    try:
        documents = yaml.load(text) if name in text else []
    except yaml.YamlError:
        return
    for at, value in yaml.walk(documents):
        if at and isinstance(value, dict) and at[-1] not in ("metadata", "nodeClassRef"):
            is_entry = len(at) > 1 and name in (at[-1], dig(value, "name"))
            if is_entry or is_called(value, kind, name):
                yield at


def _template_documents(text: str, kind: str, name: str) -> list[str]:
    is_it = re.compile(rf"""(?ms)^kind: ["']?{kind}\b.*^  name: ["']?{re.escape(name)}["']?\s*$""")
    return list(filter(is_it.search, _SEPARATOR.split(text))) if "{{" in text else []


def _renamed(before: str, after: str, name: str, new_name: str) -> Iterator[str]:
    """Yield `after` as it is, then with each mention of the name in its new lines changed."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    kept = next(
        (n for n, pair in enumerate(zip(old, new, strict=False)) if _differ(*pair)), len(old)
    )
    start, end = (len("".join(new[:n])) for n in (kept, kept + max(len(new) - len(old), 1)))
    mentions = list(
        re.compile(rf"(?<![\w-]){re.escape(name)}(?!\w|-\w)").finditer(after, start, end)
    )
    yield after
    yield from (
        after[: mention.start()] + new_name + after[mention.end() :] for mention in mentions
    )


def _differ(one: str, other: str) -> bool:
    """Tell whether two lines differ in more than the spaces and commas that a copy may move."""
    return one.replace(",", " ").split() != other.replace(",", " ").split()


def _code_of(unit: Renderable, edited: Edited) -> list[Source]:
    paths = unit.paths() if isinstance(unit, Applied) else ()
    code = (path for path in paths if path.endswith((".tf", ".tfvars", ".hcl")))
    return [Source(path, text_of(unit.files, path, edited)) for path in code]
