"""Let Karpenter remove underused nodes, and do so within the hour."""

from collections.abc import Iterator

from bot.levers.lever import Alternatives, Lever, patches_for
from bot.model.changes import CONSOLIDATE_AFTER, POLICY, Change, change_to
from bot.model.duration import parse_timer
from bot.simulation.karpenter.timers import pod_churn
from bot.simulation.pool import KarpenterPool

_LONGEST_WAIT = "1h"


def for_node_pool(pool: KarpenterPool) -> Alternatives:
    spec, wait = pool.spec, list(_shorter_wait(pool))
    if pool.node_pool.api_version == "v1beta1" and not spec.evicts_to_consolidate:
        # That version allows no wait beside this policy.
        policy = change_to(spec, POLICY, "WhenUnderutilized")
        yield patches_for(pool, [policy, change_to(spec, CONSOLIDATE_AFTER, "0s")])
    elif spec.consolidation_policy == "WhenEmpty":
        yield patches_for(pool, [change_to(spec, POLICY, "WhenEmptyOrUnderutilized"), *wait])
    yield patches_for(pool, wait)


def _shorter_wait(pool: KarpenterPool) -> Iterator[Change]:
    spec, longest = pool.spec, parse_timer(_LONGEST_WAIT)
    if parse_timer(spec.consolidate_after) <= longest:
        return
    if pool.node_pool.api_version == "v1beta1" and spec.consolidation_policy != "WhenEmpty":
        return
    churn = pod_churn(pool)
    if churn is None or churn.interval > longest:  # or the timer would still never run out
        yield change_to(spec, CONSOLIDATE_AFTER, _LONGEST_WAIT)


LEVER = Lever("consolidation", for_node_pool)
