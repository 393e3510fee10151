"""The proof of an edit. It looks only at objects, so it serves every format."""

from collections.abc import Sequence

from bot.cluster.dump import report_of
from bot.model.changes import Change, apply_changes, comparable
from bot.model.errors import InputError
from bot.model.karpenter import NodePool, NodePoolSpec
from bot.model.text import code
from bot.sources.documents import Object, dig, is_kind
from bot.sources.refusals import Code, Place, Refused


def is_pool(found: Object, name: str) -> bool:
    return is_kind(found, "karpenter.sh", "NodePool") and dig(found, "metadata", "name") == name


def read_pool(found: Object, place: Place) -> NodePool:
    """By the parser that reads live pools, so that both get the same defaults."""
    try:
        (pool,) = report_of([found], place.path).node_pools
    except (InputError, ValueError) as error:
        cause = f"The pool's definition is not a valid NodePool: {code(str(error))}."
        raise Refused(Code.UNREADABLE, cause, place) from error
    return pool


def differences(one: NodePoolSpec, other: NodePoolSpec) -> list[str]:
    """The settings that differ, in words."""
    ours, theirs = comparable(one), comparable(other)
    return [name.replace("_", " ") for name in ours if ours[name] != theirs[name]]


def still_needed(changes: Sequence[Change], spec: NodePoolSpec) -> list[Change]:
    return [change for change in changes if differences(spec, apply_changes(spec, [change]))]


def prove(
    before: Sequence[Object], after: Sequence[Object], name: str, wanted: NodePoolSpec, place: Place
) -> None:
    """Refuse unless the pool is now as wanted, and nothing else has moved."""
    pools = [read_pool(found, place).spec for found in after if is_pool(found, name)]
    is_as_wanted = len(pools) == 1 and not differences(pools[0], wanted)
    if not is_as_wanted or _rest(before, name) != _rest(after, name):
        cause = "An edit was tried, but its result was not exactly the wanted change."
        raise Refused(Code.UNREADABLE, cause, place)


def _rest(objects: Sequence[Object], name: str) -> list[Object]:
    return [found | {"spec": None} if is_pool(found, name) else found for found in objects]
