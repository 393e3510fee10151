"""Findings about how a pool buys Spot and On-Demand capacity."""

from collections.abc import Iterator

from bot.model import keys
from bot.model.labels import selector_of
from bot.model.nodes import CapacityType
from bot.model.pods import Pod
from bot.model.review import Finding
from bot.model.text import code, count, names
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.removal import SPOT_CHOICES
from bot.simulation.spot_fit import why_not_spot


def on_demand_only(pool: KarpenterPool) -> Iterator[Finding]:
    if pool.node_pool.built_in or _allows(pool, "spot") or not _allows(pool, "on-demand"):
        return
    if not pool.pods or why_not_spot(pool):
        return
    detail = (
        f"The pool allows no Spot, though its {count(len(pool.pods), 'pod')} can take an "
        "interruption. Add `spot` and keep `on-demand` as the fallback, unless a Savings Plan or "
        "Reserved Instance already pays for these nodes."
    )
    yield Finding("on-demand-only", "saving", keys.CAPACITY_TYPE, None, detail)


def spot_no_fallback(pool: KarpenterPool) -> Iterator[Finding]:
    if _allows(pool, "spot") and not _allows(pool, "on-demand") and not _has_fallback(pool):
        detail = (
            "The pool allows `spot` without `on-demand`, so when EC2 has no Spot capacity its pods "
            "stay pending unless another pool takes them. Add `on-demand`: Karpenter still buys "
            "Spot first."
        )
        yield Finding("spot-no-fallback", "reliability", keys.CAPACITY_TYPE, None, detail)


def _has_fallback(pool: KarpenterPool) -> bool:
    """Tell whether other NodePools could launch On-Demand nodes for all the pool's pods."""
    others = [
        launcher
        for name, launcher in pool.cluster.launchers.items()
        if name != pool.name and any(o.capacity_type == "on-demand" for o in launcher.offerings())
    ]
    kinds = {(pod.rules.node_only(), pod.requests) for pod in pool.pods}
    probes = [Pod("", "", requests, rules=rules) for rules, requests in kinds]
    return bool(probes) and all(any(other.can_serve(pod) for other in others) for pod in probes)


def spot_group_of_one_type(pool: Pool) -> Iterator[Finding]:
    if not isinstance(pool, NodeGroup) or not _spot_nodes(pool):
        return
    earlier = (life for life in pool.cluster.history.nodes if life.pool == pool.name)
    types = {host.node.instance_type for host in pool.hosts}
    types |= {life.instance_type for life in earlier if life.instance_type}
    if len(types) == 1 and None not in types:
        detail = (
            f"This Spot group has run only {names(types)}, and a group never falls back to "
            "On-Demand, so one Spot shortage can take all its nodes. If it lists no other type, "
            "add some with the same vCPUs and memory, which replaces the group."
        )
        yield Finding("spot-no-fallback", "reliability", "instance_types", None, detail)


def few_spot_types(pool: KarpenterPool) -> Iterator[Finding]:
    offerings = pool.launcher.offerings()
    types = [offering.instance.name for offering in offerings if offering.capacity_type == "spot"]
    if 0 < len(types) < SPOT_CHOICES:
        detail = (
            f"The pool allows {count(len(types), 'Spot type')} ({names(types, 3)}). Few types mean "
            "more interruptions, and Karpenter swaps a Spot node for a cheaper one only when it "
            f"has {SPOT_CHOICES} to choose from. Allow more families, generations or sizes."
        )
        yield Finding("few-spot-types", "reliability", "requirements", None, detail)


def interruption_handling_off(pool: KarpenterPool) -> Iterator[Finding]:
    karpenter, spot_nodes = pool.cluster.report.karpenter, _spot_nodes(pool)
    # EKS Auto Mode handles interruptions itself.
    if not spot_nodes or not karpenter or pool.spec.auto_mode:
        return
    if pool.cluster.lacks_interruption_queue:
        detail = (
            f"The pool runs {count(spot_nodes, 'Spot node')} and Karpenter has no interruption "
            "queue, so it neither drains a node that EC2 is about to reclaim nor records the "
            "event. Unless another handler does that, set `settings.interruptionQueue` in "
            f"the Helm values of {code(karpenter.workload_key)}."
        )
        yield Finding("interruption-handling-off", "notice", "INTERRUPTION_QUEUE", None, detail)


def _allows(pool: KarpenterPool, capacity_type: CapacityType) -> bool:
    """Tell whether the pool allows the capacity type. With no requirement, it allows all."""
    requirements = pool.spec.requirements + selector_of(pool.spec.labels)
    return all(e.allows(capacity_type) for e in requirements if e.key == keys.CAPACITY_TYPE)


def _spot_nodes(pool: Pool) -> int:
    return sum(host.node.capacity_type == "spot" for host in pool.hosts)
