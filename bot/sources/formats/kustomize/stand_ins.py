"""Empty objects in place of a remote base's, so that the patches to them still build."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bot.sources.documents import REMOTE_MARK, Object, dig, is_remote, items

_SCALED = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")


def patch_entries(settings: Any) -> list[str]:
    """List the paths and texts of the patches that must find the object which they name."""
    untargeted = (entry for entry in items(dig(settings, "patches")) if not dig(entry, "target"))
    entries = [dig(entry, "path") or dig(entry, "patch") for entry in untargeted]
    return [str(entry) for entry in (*entries, *items(dig(settings, "patchesStrategicMerge")))]


def stand_ins(settings: Any, patches: Iterable[Any], present: Sequence[Any]) -> Iterator[Object]:
    """Yield one for each object that a patch or a count of replicas names, and that is absent."""
    local = {_identity(found) for found in present if not is_remote(found)}
    known = local | {_identity(found) for found in present}
    for patch in patches:
        kind, name = _identity(patch)
        may_be_renamed = any(own == kind and stem in name for own, stem in local)  # by a prefix
        if isinstance(patch, dict) and (kind, name) not in known and not may_be_renamed:
            known.add((kind, name))
            yield _empty(patch.get("apiVersion"), kind, name, dig(patch, "metadata", "namespace"))
    for name in (str(dig(count, "name")) for count in items(dig(settings, "replicas"))):
        may_be_renamed = any(own in _SCALED and stem in name for own, stem in local)
        if known.isdisjoint((kind, name) for kind in _SCALED) and not may_be_renamed:
            yield _empty("apps/v1", "Deployment", name, None)


def _identity(found: Any) -> tuple[str, str]:
    return str(dig(found, "kind")), str(dig(found, "metadata", "name"))


def _empty(version: object, kind: str, name: str, namespace: object) -> Object:
    metadata = {"name": name, "annotations": {REMOTE_MARK: "true"}}
    placed = {"namespace": namespace} if namespace else {}
    return {"apiVersion": version, "kind": kind, "metadata": metadata | placed}
