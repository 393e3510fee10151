"""Findings about when Karpenter consolidates a pool, and whether it has the room to."""

from collections.abc import Iterator
from datetime import timedelta

from bot.model import keys
from bot.model.changes import CONSOLIDATE_AFTER, POLICY
from bot.model.duration import NEVER, in_words, parse_timer
from bot.model.quantity import GIB
from bot.model.resources import EPHEMERAL_STORAGE, Resources
from bot.model.review import Finding
from bot.model.text import code, names
from bot.simulation.karpenter.limits import near_limit
from bot.simulation.karpenter.timers import Churn, pod_churn
from bot.simulation.pool import KarpenterPool
from bot.simulation.shape import requested_shares

_SLOW = timedelta(hours=1)
_WELL_PACKED = 0.8  # above it, a big pool's spare room is scraps that hold no pod


def consolidates_empty_only(pool: KarpenterPool) -> Iterator[Finding]:
    if pool.spec.consolidation_policy != "WhenEmpty" or not _has_capacity_unused(pool):
        return
    cpu, memory = requested_shares(pool.hosts)
    cure = (
        "Switch to `WhenUnderutilized` and remove `consolidateAfter`"
        if pool.node_pool.api_version == "v1beta1"
        else "Switch to `WhenEmptyOrUnderutilized`"
    )
    if fragile := [
        pod.workload_key
        for pod in pool.pods
        if (pod.controller is None or pod.job)
        and pod.annotations.get(keys.DO_NOT_DISRUPT) != "true"
    ]:
        cure += (
            f", but first annotate {names(fragile)} with {code(keys.DO_NOT_DISRUPT)}, or "
            "evictions will lose their work"
        )
    detail = (
        f"With `WhenEmpty`, one pod keeps a whole node, and the pool has {cpu:.0%} of its CPU and "
        f"{memory:.0%} of its memory requested. {cure}."
    )
    yield Finding("consolidates-empty-only", "saving", POLICY, None, detail)


def slow_consolidation(pool: KarpenterPool) -> Iterator[Finding]:
    wait = parse_timer(pool.spec.consolidate_after)
    if wait <= _SLOW:
        return
    effect = (
        "Karpenter consolidates no node, not even an empty one"
        if wait == NEVER
        else f"a node stays until it has gone {in_words(wait)} without gaining or losing a pod"
    )
    churn = _churn_within(pool, _SLOW)
    value = f"less than {in_words(churn.interval)}, as pods arrive that often" if churn else "`1h`"
    detail = (
        f"`consolidateAfter` is {code(pool.spec.consolidate_after)}, so {effect}. "
        f"Lower it to {value}."
    )
    yield Finding("slow-consolidation", "saving", CONSOLIDATE_AFTER, None, detail)


def timer_never_runs_out(pool: KarpenterPool) -> Iterator[Finding]:
    wait = parse_timer(pool.spec.consolidate_after)
    if wait and wait != NEVER and (churn := _churn_within(pool, wait)):
        interval = in_words(churn.interval)
        detail = (
            f"The {code(pool.spec.consolidate_after)} of `consolidateAfter` never runs out: it "
            "restarts whenever a node gains or loses a pod, and no node goes more than "
            f"{interval} without that, in step with the jobs of {names(churn.workloads)}. "
            f"Set it under {interval}, or give those jobs a pool of their own."
        )
        yield Finding("timer-never-runs-out", "saving", CONSOLIDATE_AFTER, None, detail)


def limit_nearly_reached(pool: KarpenterPool) -> Iterator[Finding]:
    if resource := near_limit(pool):
        used, limit = pool.node_pool.usage.amounts()[resource], pool.spec.limits[resource]
        detail = (
            f"The pool is at {_amount(resource, used)} of its {code(resource)} limit of "
            f"{_amount(resource, limit)}. Karpenter launches no node past a limit, neither for "
            "pending pods nor to replace another node. Raise the limit."
        )
        yield Finding("limit-nearly-reached", "reliability", "limits", None, detail)


def _has_capacity_unused(pool: KarpenterPool) -> bool:
    """Tell whether some node's pods would fit on half of it, or in the others' room."""
    spare = Resources.total(host.free for host in pool.hosts)
    loose = max(requested_shares(pool.hosts)) < _WELL_PACKED
    return any(
        not host.node.allocatable.shortage(host.requested + host.requested)
        or (loose and not (spare - host.free).shortage(host.requested))
        for host in pool.hosts
        if any(pod.movable for pod in host.pods.values())
    )


def _churn_within(pool: KarpenterPool, wait: timedelta) -> Churn | None:
    churn = pod_churn(pool)
    return churn if churn and churn.interval <= wait else None


def _amount(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount / 1000:,g} vCPUs"
    in_bytes = resource in ("memory", EPHEMERAL_STORAGE)
    return f"{amount / GIB:,.0f} GiB" if in_bytes else f"{amount:,}"
