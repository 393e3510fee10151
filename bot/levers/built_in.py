"""A change to one of EKS Auto Mode's own pools, which no one can edit, is a copy of it."""

import json
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bot.kinds.node_pool import differing, manifest_of
from bot.model.changes import Change, apply_changes
from bot.model.duration import parse_timer
from bot.model.karpenter import NodePool
from bot.model.notes import Note
from bot.model.patches import NODE_POOL, WORKLOADS, Patch, Target
from bot.model.text import code, names, whole_code
from bot.simulation.pool import KarpenterPool, Pool

_AUTO_MODE_LIFE = "336h"  # its default, which is within the limit for a pool of your own


def preferred_copy(pool: KarpenterPool, changes: Sequence[Change], suffix: str) -> Patch:
    """Return a new NodePool that Karpenter tries before the built-in one."""
    spec = replace(apply_changes(pool.spec, changes), weight=pool.spec.weight + 10)
    spec = replace(spec, expire_after=min(spec.expire_after, _AUTO_MODE_LIFE, key=parse_timer))
    new = NodePool(f"{pool.name}-{suffix}", spec, pool.node_pool.api_version)
    return Patch(Target(NODE_POOL, new.name), (), None, new, like=_nearest_own(new, pool))


def _nearest_own(new: NodePool, pool: Pool) -> NodePool | None:
    """Return the user's NodePool that is most like the new one, whose source will hold both."""

    def distance(other: NodePool) -> tuple[bool, int, str]:
        return not other.spec.auto_mode, len(differing(other.spec, new.spec)), other.name

    others = pool.cluster.report.node_pools
    own = (other for other in others if not other.built_in and other.api_version == "v1")
    return min(own, key=distance, default=None)


def steps_to_copy(pool: Pool, patches: Sequence[Patch]) -> Iterator[Note]:
    """Give the whole manifest of a new pool that has no other to be written beside."""
    for new in (
        patch.after for patch in patches if isinstance(patch.after, NodePool) and not patch.like
    ):
        text = (
            f"EKS owns {code(pool.name)}, and you have no NodePool to put a copy of it beside. "
            f"Give this to `kubectl apply -f -`: {whole_code(json.dumps(manifest_of(new)))}."
        )
        if pins := [patch for patch in patches if patch.target.kind in WORKLOADS]:
            selector = code(f"{pins[0].path[-1]}: {pins[0].after}")
            text += f" First give {names(pin.target for pin in pins)} the node selector {selector}."
        yield Note("cost", "manual", "built-in", text, (pool.name,))
