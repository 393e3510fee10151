"""What may not change once an object exists."""

from collections.abc import Iterator

from bot.cluster.validity.rules import FieldPlace, Violation
from bot.model.text import code

CLASS_REFERENCE = "spec.template.spec.nodeClassRef"


def value_at(document: object, path: str) -> object:
    for name in path.split("."):
        document = document.get(name) if isinstance(document, dict) else None
    return document


def of_pool(new: object, old: object, at: FieldPlace) -> Iterator[Violation]:
    cure = "Create a pool with another name instead."
    if _comes_or_goes("spec.replicas", new, old):
        yield at.child("spec.replicas").problem(f"A pool cannot gain or lose `replicas`. {cure}")
    if at.release.version >= (1, 1):
        for name in ("group", "kind"):
            yield from _fixed(f"{CLASS_REFERENCE}.{name}", new, old, at, cure)


def of_class(new: object, old: object, at: FieldPlace) -> Iterator[Violation]:
    cure = "Create an EC2NodeClass with another name instead."
    if at.release.version < (1, 7):
        yield from _fixed("spec.role", new, old, at, cure)
        if _comes_or_goes("spec.role", new, old):
            yield at.child("spec.role").problem(
                f"{at.release} cannot switch between `role` and `instanceProfile`. {cure}"
            )


def _comes_or_goes(path: str, new: object, old: object) -> bool:
    return (value_at(new, path) is None) != (value_at(old, path) is None)


def _fixed(path: str, new: object, old: object, at: FieldPlace, cure: str) -> Iterator[Violation]:
    was, now = value_at(old, path), value_at(new, path)
    if was and now and was != now:
        yield at.child(path).problem(f"This cannot change from {code(was)}. {cure}")
