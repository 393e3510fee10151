"""Create an object as a copy of its sibling, or delete one, and prove that no other changes."""

from collections.abc import Sequence
from typing import Any

from bot.model.patches import NODE_GROUP
from bot.model.requests import EditRequest
from bot.model.text import code
from bot.sources.documents import Object, dig, is_called
from bot.sources.edit.search import EditSearch
from bot.sources.fields import with_changes
from bot.sources.formats import whole_objects
from bot.sources.refusals import Code, Refused


def copy(search: EditSearch, position: int, request: EditRequest) -> int:
    """Return the copy's position among the objects. Raises `Refused`."""
    before, sibling = list(search.objects), search.objects[position]
    kind, name = sibling["kind"], sibling["metadata"]["name"]
    new_name = request.target.name

    def is_copy(of: Object, found: Object) -> bool:
        if kind == NODE_GROUP and _selected_by(of) != _selected_by(found):
            return False
        return _is_alike(of | {"metadata": None}, found | {"metadata": None}, name, new_name)

    def positions(objects: Sequence[Object]) -> list[int]:
        return [at for at, found in enumerate(objects) if is_called(found, kind, new_name)]

    def judge(objects: Sequence[Object]) -> tuple[list[Object], list[Object]] | None:
        for at in positions(objects):
            if is_copy(sibling, objects[at]):
                return before, [*objects[:at], *objects[at + 1 :]]
        return None

    if not positions(before):
        ideas = whole_objects.copies(search.unit, sibling, new_name, search.edited)
        search.reach(ideas, judge, f"a copy of {code(name)}")
    elif not is_copy(with_changes(sibling, request.changes), before[positions(before)[0]]):
        cause = f"The source already has another {code(new_name)}, which is not live yet."
        raise Refused(Code.INVALID, cause, search.unit.place_at(positions(before)[0]))
    return positions(search.objects)[0]


def delete(search: EditSearch, position: int) -> None:
    """Delete the object at this position. Raises `Refused`."""
    gone, rest = search.objects[position], list(search.objects)
    del rest[position]
    kind, name = gone["kind"], gone["metadata"]["name"]

    def judge(objects: Sequence[Object]) -> tuple[list[Object], Sequence[Object]] | None:
        namespace = dig(gone, "metadata", "namespace")
        twins = (found for found in objects if is_called(found, kind, name))
        stays = any(dig(found, "metadata", "namespace") == namespace for found in twins)
        return None if stays else (rest, objects)

    search.reach(whole_objects.removals(search.unit, gone, search.edited), judge, code(name))


def _selected_by(group: Object) -> list[Any]:
    """Return a group's labels and taints. With others, its copy could not take over its pods."""
    return [dig(group["settings"][0], key) for key in ("labels", "taint", "taints")]


def _is_alike(sibling: Any, copied: Any, name: str, new_name: str) -> bool:
    """Tell whether a copy differs from its sibling only by its name.

    A source may put the name in a label or a taint. It must not move the class with it.
    """
    if isinstance(sibling, dict) and isinstance(copied, dict) and sibling.keys() == copied.keys():
        return sibling.get("nodeClassRef") == copied.get("nodeClassRef") and all(
            _is_alike(sibling[key], copied[key], name, new_name) for key in sibling
        )
    if isinstance(sibling, list) and isinstance(copied, list) and len(sibling) == len(copied):
        return all(_is_alike(*pair, name, new_name) for pair in zip(sibling, copied, strict=True))
    is_renamed = isinstance(sibling, str) and sibling.replace(name, new_name) == copied
    return bool(sibling == copied or is_renamed)
