"""The Kubernetes objects in a YAML or JSON text."""

from collections.abc import Iterable, Iterator
from typing import Any

from renderers.yaml_splice import KeyPath, load

Object = dict[str, Any]

# The kind of the object that stands in for a chart from elsewhere. It has `chart` and `values`.
UNRENDERED = "UnrenderedChart"
# The annotation of an object from a remote base, of which only the local patches are known.
REMOTE_MARK = "nodeopt/remote"


def objects_in(text: str) -> dict[KeyPath, Object]:
    """Return each object by its place in the text, with those of a `kind: List` taken out of it."""
    return objects_among(load(text))


def objects_among(documents: Iterable[object]) -> dict[KeyPath, Object]:
    return {at: found for i, one in enumerate(documents) for at, found in _unpack((i,), one)}


def is_kind(found: Object, group: str, kind: str) -> bool:
    return found.get("kind") == kind and str(found.get("apiVersion")).startswith(f"{group}/")


def is_called(found: object, kind: str, name: str) -> bool:
    return (dig(found, "kind"), dig(found, "metadata", "name")) == (kind, name)


def is_remote(found: object) -> bool:
    return bool(dig(found, "metadata", "annotations", REMOTE_MARK))


def dig(value: object, *keys: str) -> Any:
    """Return the value under the keys, or None where a file does not have that shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def merged(weaker: Any, stronger: Any) -> Any:
    """Merge two sets of values as Helm does: maps key by key, and anything else whole."""
    if not isinstance(weaker, dict) or not isinstance(stronger, dict):
        return stronger
    return weaker | {key: merged(weaker.get(key), value) for key, value in stronger.items()}


def _unpack(at: KeyPath, value: object) -> Iterator[tuple[KeyPath, Object]]:
    if not isinstance(value, dict):
        return
    if str(value.get("kind")).endswith("List") and isinstance(value.get("items"), list):
        for index, item in enumerate(value["items"]):
            yield from _unpack((*at, "items", index), item)
    else:
        yield at, value
