"""Every edit worth trying for a goal, the smallest and likeliest first."""

from collections.abc import Callable, Iterator, Mapping

from bot.sources.edit import templates
from bot.sources.edit.goals import Alternatives, Goal, Overridable, Splice
from bot.sources.edit.holders import holders
from bot.sources.formats.inputs import strongest_first
from bot.sources.formats.units import Edited, Unit, text_of
from renderers import yaml_splice as yaml


def attempts(unit: Unit, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
    texts = {path: text_of(unit.files, path, edited) for path in strongest_first(unit)}
    texts = {path: text for path, text in texts.items() if _is_editable(text)}
    for path, text in texts.items():
        yield from _in_place(goal, path, text)
    if isinstance(unit, Overridable):
        yield from unit.overrides(goal, edited)
    yield from _rewrites(templates.additions, goal, texts)
    yield from _rewrites(templates.defaults, goal, texts)


def _in_place(goal: Goal, path: str, text: str) -> Iterator[Alternatives]:
    words = goal.old if isinstance(goal.old, list) else [goal.old]
    if goal.is_new or not all(str(word) in text for word in words):
        return
    try:
        found = list(holders(goal, yaml.load(text)))
    except yaml.YamlError:
        found = []
        yield from _rewrites(templates.values, goal, {path: text})
    yield from ([Splice(path, at, value)] for at, value in found)
    yield from _rewrites(templates.literals, goal, {path: text})


def _rewrites(
    edit: Callable[[Goal, str], Iterator[str]], goal: Goal, texts: Mapping[str, str]
) -> Iterator[Alternatives]:
    for path, text in texts.items():
        yield from ([templates.Rewrite(path, after)] for after in edit(goal, text))


def _is_editable(text: str) -> bool:
    """Binary files are not, and a schema mentions every field but sets none."""
    return "\0" not in text and "openAPIV3Schema" not in text
