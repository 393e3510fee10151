"""How a change to a NodePool goes: when, its effect on nodes, the steps and the way back."""

import shlex
from collections.abc import Iterator

from bot.impact.outlook import Outlook
from bot.impact.scenario import PoolDelta
from bot.model import keys
from bot.model.duration import NEVER, in_words, parse_timer
from bot.model.notes import Note
from bot.model.text import code, count
from bot.simulation.karpenter.budgets import Reason, most_at_once, week_of
from bot.simulation.pool import KarpenterPool

NO_POD_WAITS = Note(
    "stranded",
    "step",
    "no-pod-waits",
    "See that no pod is left waiting: `kubectl get pods -A --field-selector status.phase=Pending`.",
)


def arrival(pool: KarpenterPool, on_expiry: bool) -> str:
    """Say when the saving arrives, under the patched pool's settings."""
    spec = pool.spec
    if on_expiry and (life := parse_timer(spec.expire_after)) != NEVER:
        return f"As nodes are replaced: each expires within {in_words(life)}."
    if on_expiry:
        return "As nodes expire."
    wait = parse_timer(spec.consolidate_after)
    settled = ""
    if wait and wait != NEVER:
        settled = f", each once its pods have not changed for {in_words(wait)}"
    windows = week_of(spec.budgets, "Underutilized", len(pool.hosts), pool.cluster.now)
    pauses = any(window.nodes == 0 for window in windows)
    hours = " It works only in the hours that its budgets allow." if pauses else ""
    return f"On merge, as Karpenter consolidates the nodes{settled}.{hours}"


def drains(pool: KarpenterPool, outlook: Outlook) -> str:
    """Say what consolidation does to the running nodes."""
    if not outlook.drained:
        return "The merge itself evicts no pod."
    own = len(pool.node_names.intersection(outlook.drained))
    reason: Reason = "Underutilized" if outlook.evicted else "Empty"
    at_once = most_at_once(pool.spec.budgets, reason, len(pool.hosts), pool.cluster.now)
    others = f"{count(len(outlook.drained) - own, 'node')} in other pools"
    evicts = "no pod"
    if outlook.evicted:
        evicts = f"{count(len(outlook.evicted), 'pod')}, some perhaps more than once"
    drained = f"{own:,} of the pool's {count(len(pool.hosts), 'node')}, at most {at_once} at a time"
    if not own:
        drained = others
    elif own < len(outlook.drained):
        drained += f", and {others}"
    return f"Karpenter should drain {drained}. That evicts {evicts}."


def effect(delta: PoolDelta, pool: KarpenterPool, outlook: Outlook) -> str:
    drifts = (
        f"{count(len(delta.at_stake), 'node')} may drift." if delta.at_stake else "No node drifts."
    )
    return f"{drifts} {drains(pool, outlook)} {end(pool.name, outlook)}"


def end(pool: str, outlook: Outlook) -> str:
    return f"The pool should end with {count(len(outlook.after.nodes[pool]), 'node')}."


def way_back(delta: PoolDelta) -> str:
    if delta.live is None:
        return "Revert the merge. Once the pool is deleted, Karpenter drains all its nodes at once."
    if "requirements" in delta.fields:
        return "Revert the merge. Nodes of the added kinds then drift, and Karpenter replaces them."
    return f"Revert the merge. {'The nodes drift again' if delta.at_stake else 'No node drifts'}."


def steps(name: str) -> Iterator[Note]:
    look = code(f"kubectl get nodepool {shlex.quote(name)} -o yaml")
    watch = code(f"kubectl get nodeclaims -l {shlex.quote(f'{keys.NODE_POOL}={name}')} -w")
    yield Note("replacement", "step", "merge", f"Merge, and see that it is live: {look}.")
    yield Note("replacement", "step", "watch", f"Watch the pool settle: {watch}.")
    yield NO_POD_WAITS
