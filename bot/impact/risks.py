"""What a reader should know of a forecast. Each rule speaks only when it applies."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from bot.impact.cost import SystemCost
from bot.impact.guards import memory_limits
from bot.impact.lowered_requests import basis_of_requests
from bot.impact.outlook import Outlook
from bot.model.notes import Note, about, workloads_of
from bot.model.text import code, count, listed, money, names
from bot.pricing.prices import HOURS_A_MONTH, Basis
from bot.scheduling.templates import is_spot
from bot.simulation.cluster import Cluster
from bot.simulation.interruptions import interruptions_in
from bot.simulation.removal import SPOT_CHOICES, SPOT_GATE

_OLD_BILL = timedelta(days=14)


class Forecasts(NamedTuple):
    cluster: Cluster
    system: SystemCost
    shown: Outlook  # the moment that is described


def _interruptions(forecasts: Forecasts) -> Iterator[Note]:
    cluster, _, shown = forecasts
    old, new = (
        {name for name, nodes in side.nodes.items() if any(map(is_spot, nodes))}
        for side in (shown.without, shown.after)
    )
    if new <= old:  # no pool gets its first Spot node
        return
    seen = interruptions_in(cluster)
    if seen.per_node_day is None:
        rate = f"The interruption rate is unknown. {seen.why_no_rate}"
    else:
        rate = f"This cluster's Spot nodes see {seen.per_node_day:.2f} for each node-day."
    text = f"EC2 can take a Spot node back at two minutes' notice, whatever the PDBs say. {rate}"
    yield Note("disruption", "notice", "spot-interruptions", text)
    if all(pool.kind == "nodegroup" for pool in shown.after.pools.values()):
        text = "A Spot group has no On-Demand fallback: pods wait when EC2 has none of its types."
        yield Note("disruption", "notice", "no-fallback", text)


def _spot_gate(forecasts: Forecasts) -> Iterator[Note]:
    cluster, system, shown = forecasts
    on_spot = any(
        is_spot(node)
        for name, pool in shown.after.pools.items()
        if name in system.edited and pool.kind == "nodepool" and not pool.auto_mode
        for node in shown.after.nodes[name]
    )
    if on_spot and not cluster.karpenter_gate(SPOT_GATE):
        text = (
            f"Without {code(SPOT_GATE)}, a Spot node that becomes too large shrinks only when it "
            "is interrupted, drifts or expires."
        )
        yield Note("cost", "notice", "spot-gate", text, (SPOT_GATE,))
        step = (
            "To let Spot nodes shrink sooner, set `settings.featureGates.spotToSpotConsolidation: "
            f"true` in Karpenter's Helm values. One node then needs {SPOT_CHOICES} cheaper types "
            "that hold its pods."
        )
        yield Note("cost", "step", "open-spot-gate", step)


def _other_pools(forecasts: Forecasts) -> Iterator[Note]:
    """Say what becomes of the pools that share its pods, so that the figures add up."""
    cluster, system, shown = forecasts
    moves = [
        f"{code(name)} costs {money(abs(change), cluster.currency, 0)} "
        f"{'more' if change > 0 else 'less'}"
        for name, change in sorted(shown.changes().items())
        if name not in system.patched and abs(change) >= 1
    ]
    if moves:
        text = f"The figure counts the pools that share its pods, where {listed(moves)} a month."
        yield Note("cost", "notice", "other-pools", text)


def _one_size(forecasts: Forecasts) -> Iterator[Note]:
    shown = forecasts.shown
    sizes = {o.instance.vcpus for pool in shown.after.pools.values() for o in pool.allowed}
    if len(sizes) == 1 and shown.evicted:
        text = (
            "The pool keeps one size, so a pod that the scheduler strands brings a whole node "
            "back. The forecast is least sure of such pools."
        )
        yield Note("cost", "notice", "one-size", text)


def _shared_cpu(forecasts: Forecasts) -> Iterator[Note]:
    old, new = (
        {
            node.instance.family
            for node in side.offerings
            if node.instance.burstable or node.instance.flex
        }
        for side in (forecasts.shown.without, forecasts.shown.after)
    )
    if families := about(new - old):
        text = (
            f"Nodes of {names(families)} do not promise their full vCPUs under steady load. A "
            "burstable one may be charged for CPU credits."
        )
        yield Note("disruption", "notice", "shared-cpu", text, families)


def _less_room(forecasts: Forecasts) -> Iterator[Note]:
    shown = forecasts.shown
    hosts = [(pool, host) for pool in shown.without.pools.values() for host in pool.hosts]
    before = sum(pool.offering_of(host).instance.vcpus for pool, host in hosts)
    after = sum(node.instance.vcpus for node in shown.after.offerings)
    if not (0 < after < before and shown.pods):
        return
    cores = sum(pod.requests.cpu_millis for pod in shown.pods) / 1000
    text = (
        f"The nodes go from {before:,} vCPUs to {after:,}, of which pods request {cores:,.0f}. "
        "Pods that use more than they request have less to borrow, and a burst waits for a node."
    )
    yield Note("disruption", "notice", "less-room", text)
    if unsized := [pod for pod in shown.pods if not pod.sized]:
        text = (
            f"Fuller nodes leave less for the {count(len(unsized), 'pod')} with no CPU or no "
            f"memory request: {names(workloads_of(unsized))}."
        )
        yield Note("disruption", "notice", "no-requests", text, workloads_of(unsized))


def _lower_requests(forecasts: Forecasts) -> Iterator[Note]:
    return basis_of_requests(forecasts.shown)


def _memory_limits(forecasts: Forecasts) -> Iterator[Note]:
    shown = forecasts.shown
    before, after = memory_limits(shown)
    if after > before and shown.after.offerings:
        unlimited = sum(pod.memory_limit_bytes is None for pod in shown.pods)
        counted = f", counting the requests of {count(unlimited, 'pod')} with no limit"
        text = (
            f"Memory limits go from {before:.0%} to {after:.0%} of "
            f"allocatable{counted if unlimited else ''}."
        )
        yield Note("disruption", "notice", "memory-limits", text)


def _more_nodes(forecasts: Forecasts) -> Iterator[Note]:
    cluster, system, _ = forecasts
    added = sum(
        share * (len(outlook.after.offerings) - len(outlook.without.offerings))
        for (_, share), outlook in zip(system.moments, system.outlooks, strict=True)
    )
    saving = -sum(system.changes.values(), Decimal(0))
    if added > 0 and saving > 0:
        fee = money(saving / added / HOURS_A_MONTH, cluster.currency, places=4)
        further = "further " if cluster.settings.node_fee_hourly else ""
        text = (
            f"The node count is {added:.3g} higher than without the change. A {further}fee of "
            f"{fee} for each node-hour, such as a licence, would cancel the saving; "
            "`node_fee_hourly` counts one."
        )
        yield Note("cost", "notice", "more-nodes", text)


def _prices(forecasts: Forecasts) -> Iterator[Note]:
    cluster, _, shown = forecasts
    guessed = {
        f"{node.capacity_type} {node.instance.name}"
        for name, nodes in shown.after.nodes.items()
        for node in set(nodes)
        if (rate := shown.after.pools[name].rate(node)) and rate.basis is not Basis.BILLED
    }
    if cluster.bill is None:
        text = f"Priced from {cluster.priced_from}. Discounts and commitments are not counted."
        yield Note("cost", "notice", "list-prices", text)
    elif guessed:
        text = f"The bill has no hours of {names(guessed)}, so the rate is an estimate."
        yield Note("cost", "notice", "estimated-rates", text, about(guessed))
    last = cluster.bill.last_day() if cluster.bill else None
    if last and cluster.now.date() - last > _OLD_BILL:
        text = f"The bill ends on {last}, and rates may have moved since."
        yield Note("cost", "notice", "old-bill", text)


def changed_disks(shown: Outlook) -> Iterator[Note]:
    """Say what a change of disks does to a node's cost, or that it is left out."""
    for name, after in shown.after.pools.items():
        before = shown.without.pools.get(name)
        if before is None or before.disks == after.disks:
            continue
        old, new, currency = before.disks_monthly, after.disks_monthly, after.cluster.currency
        if old is None or new is None:
            text = f"The disks of {code(name)} change, but are left out: the bill has no EBS rate."
            yield Note("cost", "notice", "disks-left-out", text, (name,))
        elif old != new:
            text = (
                f"The disks of each node of {code(name)} cost {money(new, currency)} a month, "
                f"against {money(old, currency)} today."
            )
            yield Note("cost", "notice", "disk-cost", text, (name,))


def _load(forecasts: Forecasts) -> Iterator[Note]:
    cluster, system, _ = forecasts
    if len(system.outlooks) > 1:
        is_saving = sum(system.changes.values()) < 0
        sign, what = (-1, "saving") if is_saving else (1, "cost")
        quiet, *_, busy = (
            money(sign * outlook.monthly_change, cluster.currency, 0) for outlook in system.outlooks
        )
        text = (
            f"The {what} follows the load: {quiet} a month at the week's quietest, and {busy} at "
            "its busiest."
        )
        yield Note("cost", "notice", "load", text)
    elif len(cluster.history.week()) <= 1:
        text = "The forecast rests on one report. At busier hours the pool needs more nodes."
        yield Note("cost", "notice", "one-report", text)


def _unknown_budgets(forecasts: Forecasts) -> Iterator[Note]:
    if forecasts.shown.evicted and "PodDisruptionBudget" not in forecasts.cluster.report.kinds:
        text = (
            "The report has no PodDisruptionBudgets. If the cluster has some, they may hold nodes."
        )
        yield Note("cost", "notice", "no-budgets", text)


RISKS: tuple[Callable[[Forecasts], Iterator[Note]], ...] = (
    _interruptions,
    _spot_gate,
    _other_pools,
    _one_size,
    _shared_cpu,
    _less_room,
    _lower_requests,
    _memory_limits,
    _more_nodes,
    _prices,
    _unknown_budgets,
    _load,
)
