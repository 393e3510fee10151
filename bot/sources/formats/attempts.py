"""Every edit worth trying for a goal, the smallest and likeliest first."""

import re
from collections.abc import Callable, Iterator, Mapping

from bot.sources.files import HCL_SUFFIXES
from bot.sources.formats import templates
from bot.sources.formats.goals import Alternatives, Goal, replacement, splice
from bot.sources.formats.manifests import Directory
from bot.sources.formats.matching_values import matching_values
from bot.sources.formats.units import Edited, Renderable, text_of
from renderers import yaml_splice as yaml

_SUBCHART = re.compile(r"(.*)/charts/[^/]+/")


def attempts(
    unit: Renderable, goal: Goal, edited: Edited, is_found: Callable[[], bool]
) -> Iterator[Alternatives]:
    """Yield changes to a value where it stands, then overrides, then additions to templates.

    `is_found` says that some attempt has worked, though it was ruled out.
    """
    if isinstance(unit, Directory):
        yield from unit.overrides(goal, edited)
        return
    texts = editable_texts(unit, edited)
    # People override these rather than edit them.
    weak = [path for path in texts if unit.is_general(path) or _is_vendored(path, unit)]
    defaults = {path: texts.pop(path) for path in weak}
    for alternatives in _in_place(goal, texts):
        yield alternatives
        if is_found() and goal.value is not None:  # a removal has two spellings
            break
    yield from _rewrites(templates.branches, goal, texts)
    yield from unit.overrides(goal, edited)
    yield from _in_place(goal, defaults)
    yield from _rewrites(templates.additions, goal, texts | defaults)
    yield from _rewrites(templates.defaults, goal, texts | defaults)


def editable_texts(unit: Renderable, edited: Edited) -> dict[str, str]:
    """Return the unit's YAML and templates, the strongest first. Terraform has its own edits."""
    paths = [*(path for path in edited if path not in unit.files.paths), *unit.paths()]
    texts = ((path, text_of(unit.files, path, edited)) for path in paths)
    return {
        path: text
        for path, text in texts
        # A schema mentions every field, and sets none.
        if not path.endswith(HCL_SUFFIXES) and "\0" not in text and "openAPIV3Schema" not in text
    }


def _in_place(goal: Goal, texts: Mapping[str, str]) -> Iterator[Alternatives]:
    if goal.old is None:
        return
    for path, text in texts.items():
        try:
            matches = matching_values(goal, yaml.load(text))
        except yaml.YamlError:
            yield from _rewrites(templates.values, goal, {path: text})
            yield from _rewrites(templates.literals, goal, {path: text})
            continue
        for at, value in matches:
            if value is None:
                yield from ([attempt] for attempt in goal.removals(path, at))
            else:
                yield [splice(path, at, value)]
        if "{{" in text:
            yield from _rewrites(templates.literals, goal, {path: text})


def _rewrites(
    edit: Callable[[Goal, str], Iterator[str]], goal: Goal, texts: Mapping[str, str]
) -> Iterator[Alternatives]:
    for path, text in texts.items():
        yield from ([replacement(path, after)] for after in edit(goal, text))


def _is_vendored(path: str, unit: Renderable) -> bool:
    found = _SUBCHART.match(path)
    return bool(found and unit.files.first_in(found[1], "Chart.yaml"))
