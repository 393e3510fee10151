"""A change to one of EKS Auto Mode's own pools, which no one can edit, is a copy of it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bot.model.changes import Change, apply_changes
from bot.model.duration import parse_timer
from bot.model.karpenter import NodePool
from bot.model.notes import Note
from bot.model.patches import NODE_POOL, WORKLOADS, Patch, Target
from bot.model.text import code, listed, names
from bot.simulation.pool import KarpenterPool, Pool

_AUTO_MODE_LIFE = "336h"  # its default, which is within the limit for a pool of your own


def preferred_copy(pool: KarpenterPool, changes: Sequence[Change], suffix: str) -> Patch:
    """Return a new NodePool that Karpenter tries before the built-in one."""
    spec = replace(apply_changes(pool.spec, changes), weight=pool.spec.weight + 10)
    spec = replace(spec, expire_after=min(spec.expire_after, _AUTO_MODE_LIFE, key=parse_timer))
    new = NodePool(f"{pool.name}-{suffix}", spec, pool.node_pool.api_version)
    return Patch(Target(NODE_POOL, new.name), (), None, new)


def steps_to_copy(pool: Pool, patches: Sequence[Patch]) -> Iterator[Note]:
    for new in (patch.after for patch in patches if isinstance(patch.after, NodePool)):
        assert isinstance(pool, KarpenterPool)
        widened = [x for x in new.spec.requirements if x not in pool.spec.requirements]
        settings = [f"weight: {new.spec.weight}", f"expireAfter: {new.spec.expire_after}", *widened]
        text = (
            f"EKS owns {code(pool.name)}, so no file defines it. Deploy a copy of it named "
            f"{code(new.name)}, with {listed(map(code, settings), len(settings))}. "
            f"{code(f'kubectl get nodepool {pool.name} -o yaml')} shows what to copy."
        )
        if pins := [patch for patch in patches if patch.target.kind in WORKLOADS]:
            selector = code(f"{pins[0].path[-1]}: {pins[0].after}")
            text += f" First give {names(pin.target for pin in pins)} the node selector {selector}."
        yield Note("cost", "manual", "built-in", text, (pool.name,))
