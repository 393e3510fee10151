"""Capacity reservations that the bill shows idle, and what keeps the cluster out of them."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from bot.model import keys
from bot.model.bill import IdleReservation
from bot.model.duration import DAY
from bot.model.history import REVIEW_WINDOW
from bot.model.karpenter import NodePool
from bot.model.nodes import Node
from bot.model.review import Finding, FindingImpact
from bot.model.text import code, count, listed, money
from bot.pricing.prices import HOURS_A_MONTH, cents
from bot.scheduling.templates import node_class_of
from bot.simulation.cluster import Cluster
from bot.simulation.pod_categories import nodes_and_cost, only

_SELECTOR = "capacityReservationSelectorTerms"
_GATE = "ReservedCapacity"
_LEAST_HOURS = 1  # in a day. Less is the pause while a node is replaced.


class _Cure(NamedTuple):
    impact: FindingImpact
    field: str | None
    text: str


_UNWANTED = _Cure(
    "notice",
    None,
    "No On-Demand node of this cluster has that type and zone. Cancel or shrink what is not kept "
    "for failover, or for something else on this bill.",
)
_TOO_LARGE = _Cure(
    "notice",
    None,
    "The pool may already use it. Karpenter moves pods there as it consolidates, unless blockers "
    "hold their nodes. Shrink what stays idle.",
)
_GROUP = _Cure(
    "saving",
    "capacity_reservation_specification",
    "An open reservation of their account and platform would take them by itself. Name it in "
    "their launch template's `capacity_reservation_specification`, which replaces the nodes.",
)


def idle_reservations(cluster: Cluster) -> Iterator[Finding]:
    """Yield one finding for all the reservations that have the same cure."""
    by_cure: dict[_Cure, list[IdleReservation]] = defaultdict(list)
    for idle in _idle(cluster):
        by_cure[_cure(idle, cluster)].append(idle)
    for cure, group in by_cure.items():
        monthly = cents(sum((idle.cost for idle in group), Decimal(0)) / 24 * HOURS_A_MONTH)
        nodes = sorted({node.name for idle in group for node in _matching(idle, cluster)})
        beside = f", beside {nodes_and_cost(nodes, cluster)} of that type and zone" if nodes else ""
        detail = (
            f"{count(len(group), 'idle capacity reservation')} "
            f"{'costs' if len(group) == 1 else 'cost'} "
            f"{money(monthly, cluster.currency)} a month{beside}: "
            f"{listed(map(_in_words, group), 3)}. {cure.text}"
        )
        yield Finding("idle-reservation", cure.impact, cure.field, only(nodes), detail, monthly)


def _idle(cluster: Cluster) -> list[IdleReservation]:
    """Return a recent day of each reservation in the cluster's region that is still idle."""
    bill = cluster.bill
    if bill is None or cluster.bill_warning or not (last := bill.last_day()):
        return []
    if cluster.now.date() - last > REVIEW_WINDOW:
        return []
    since = bill.complete_days()[-1]
    days: dict[tuple[str, str, str], list[IdleReservation]] = defaultdict(list)
    for row in (row for month in bill.months for row in month.idle_reservations):
        is_idle = row.hours >= _LEAST_HOURS and row.cost > 0
        if is_idle and row.day >= since and row.region == cluster.report.region:
            days[row.reservation_id, row.instance_type, row.zone].append(row)
    # The last days may be billed in part, so the fullest stands for them.
    return [
        max(rows, key=lambda row: row.hours)
        for _, rows in sorted(days.items())
        if any(row.day >= last - DAY for row in rows)
    ]


def _matching(idle: IdleReservation, cluster: Cluster) -> list[Node]:
    return [
        node
        for node in cluster.report.nodes
        if (node.instance_type, node.capacity_type) == (idle.instance_type, "on-demand")
        and idle.zone in ("", node.zone)
    ]


def _cure(idle: IdleReservation, cluster: Cluster) -> _Cure:
    nodes = _matching(idle, cluster)
    running = {node.node_pool for node in nodes}
    if pools := [pool for pool in cluster.report.node_pools if pool.name in running]:
        return _for_karpenter(idle, pools, cluster)
    if any(running):
        return _Cure("saving", _SELECTOR, "Check that their NodePool and its class select it.")
    return _GROUP if nodes else _UNWANTED


def _for_karpenter(idle: IdleReservation, pools: list[NodePool], cluster: Cluster) -> _Cure:
    pool = max(pools, key=lambda pool: (_selects(pool, idle, cluster), _allows_reserved(pool)))
    steps = {}
    if not _selects(pool, idle, cluster):
        kind = "NodeClass" if pool.spec.auto_mode else "EC2NodeClass"
        steps[_SELECTOR] = f"select it in {code(_SELECTOR)} of {kind} {code(pool.spec.node_class)}"
    if not _allows_reserved(pool):
        steps[keys.CAPACITY_TYPE] = f"allow `reserved` in NodePool {code(pool.name)}"
    why, otherwise = "", ""
    if not (pool.spec.auto_mode or _gate_is_on(cluster)):
        why = "An open reservation of their account and platform would take them by itself. "
        steps = {"featureGates": f"turn on Karpenter's {code(_GATE)} gate (1.3+)"} | steps
    elif not pool.spec.auto_mode:
        # pkg/providers/launchtemplate/types.go: the gate opts every other launch out.
        why = f"With {code(_GATE)} on, Karpenter's On-Demand nodes stay out of open reservations. "
        otherwise = " Or turn the gate off, so that new nodes match an open one."
    if not steps:
        return _TOO_LARGE
    text = f"{why}If it is this account's, {listed(steps.values())}.{otherwise}"
    return _Cure("saving", next(iter(steps)), text)


def _selects(pool: NodePool, idle: IdleReservation, cluster: Cluster) -> bool:
    selected = node_class_of(pool, cluster.report).capacity_reservations or ()
    if idle.reservation_id:
        return any(held.id == idle.reservation_id for held in selected)
    of_type = (held for held in selected if held.instance_type == idle.instance_type)
    return any(idle.zone in ("", held.zone) for held in of_type)


def _allows_reserved(pool: NodePool) -> bool:
    entries = (entry for entry in pool.spec.requirements if entry.key == keys.CAPACITY_TYPE)
    return all(entry.allows("reserved") for entry in entries)


def _gate_is_on(cluster: Cluster) -> bool:
    """Tell whether the gate is on, as by default from 1.6 (pkg/operator/options/options.go)."""
    gates = (cluster.karpenter_setting("feature-gates") or "").lower()
    if _GATE.lower() in gates:
        return bool(cluster.karpenter_gate(_GATE))
    return cluster.karpenter_version >= (1, 6)


def _in_words(idle: IdleReservation) -> str:
    where = f" in {code(idle.zone)}" if idle.zone else ""
    size = f"{float(idle.hours / 24):.3g} {code(idle.instance_type)}{where}"
    return f"{code(idle.reservation_id)} ({size})" if idle.reservation_id else size
