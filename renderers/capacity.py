"""Views of a pool's nodes, its Spot interruptions and its purchase balance."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from bot.model.capacity import Balance, Interruptions, WindowNode
from bot.model.text import code, count, listed, money, names
from renderers.document import Block, Bullets, Section, Table
from renderers.pools import PURCHASES

_UNKNOWN = "unknown"


def nodes_section(nodes: Sequence[WindowNode]) -> Section:
    """Show a pool's nodes: marked and interrupted ones first, then the emptiest."""

    def order(node: WindowNode) -> tuple[bool, bool, float]:
        notable = node.cordoned or node.opted_out or node.status not in ("Ready", "Gone")
        used = (node.cpu_requested_millis or 0) / (node.cpu_allocatable_millis or 1)
        return node.ended_at is not None, not notable, 0 if node.ended_at else used

    ordered = sorted(nodes, key=order)
    rows = [
        [
            code(node.name),
            _name(node.instance_type),
            PURCHASES[node.capacity_type],
            _name(node.zone),
            node.status,
            _percent(node.cpu_requested_millis, node.cpu_allocatable_millis),
            _percent(node.memory_requested_bytes, node.memory_allocatable_bytes),
        ]
        for node in ordered
    ]
    header = ("Node", "Type", "Purchase", "Zone", "Status", "CPU", "Memory")
    running = [node for node in nodes if node.ended_at is None]
    summary = (
        f"{count(len(running), 'node')} now, and {len(nodes) - len(running):,} gone in the window. "
        "CPU and memory are requests, as a share of allocatable."
    )
    blocks: list[Block] = [
        summary,
        Table(header, rows, right=(5, 6)),
        Bullets(list(_marks(running))),
    ]
    return Section("Nodes", blocks if nodes else [])


def _marks(nodes: Sequence[WindowNode]) -> Iterator[str]:
    if cordoned := [node.name for node in nodes if node.cordoned]:
        yield f"Cordoned: {names(cordoned)}."
    if opted_out := [node.name for node in nodes if node.opted_out]:
        yield f"Opted out of disruption: {names(opted_out)}."
    for taint in sorted({taint for node in nodes for taint in node.taints}):
        tainted = [node.name for node in nodes if taint in node.taints]
        yield f"Tainted {code(taint)}: {'all' if len(tainted) == len(nodes) else names(tainted)}."


def interruptions_section(interruptions: Interruptions) -> Section:
    pools = [
        [
            _name(pool.pool),
            f"{pool.count:,}",
            f"{pool.spot_node_days:,.1f}",
            _rate(pool.per_node_day),
        ]
        for pool in interruptions.pools
    ]
    days = [
        [str(day.day), f"{day.interrupted:,}", f"{day.rebalance_advised:,}", f"{day.terminated:,}"]
        for day in interruptions.days
    ]
    nodes = [
        [
            code(node.node),
            _name(node.pool),
            _name(node.instance_type),
            _name(node.zone),
            f"{node.at:%Y-%m-%d %H:%M}",
        ]
        for node in interruptions.nodes
    ]
    pool_header = ("Pool", "Interrupted", "Spot node-days", "Per node-day")
    day_header = ("Day", "Interrupted", "Rebalance advised", "Terminated, any cause")
    return Section(
        "Spot interruptions",
        [
            _interruption_summary(interruptions),
            Table(pool_header, pools, right=(1, 2, 3)) if len(pools) > 1 else None,
            Table(day_header, days, right=(1, 2, 3)),
            Table(("Node", "Pool", "Type", "Zone", "At (UTC)"), nodes),
        ],
    )


def _interruption_summary(interruptions: Interruptions) -> str | None:
    seen = count(interruptions.count or 0, "node")
    if interruptions.per_node_day is not None:
        return (
            f"{seen} interrupted in {interruptions.spot_node_days:,.1f} Spot node-days: "
            f"{_rate(interruptions.per_node_day)} for each node-day."
        )
    if interruptions.count:
        return f"At least {seen} interrupted. {interruptions.why_no_rate}"
    return interruptions.why_no_rate


def balance_section(
    balance: Balance, currency: str | None, pools: Sequence[Balance] = ()
) -> Section:
    """Show the balance of one pool, or of the cluster with its `pools`."""
    ranked = sorted(
        (pool for pool in pools if pool.mix),
        key=lambda pool: (
            -(pool.to_spot.monthly_saving or 0),
            -(pool.baseline.uncovered_monthly_cost or 0),
        ),
    )
    header = ("Pool", "Spot", "Hours to move", "Saves a month", "vCPUs to commit", "Cost a month")
    held = [
        f"{code(pool.pool)} stays off Spot. {pool.held_back}" for pool in ranked if pool.held_back
    ]
    blocks: list[Block] = [
        Bullets([_to_spot(balance, currency), _baseline(balance, currency), _mix(balance)]),
        Table(header, [_pool_row(pool, currency) for pool in ranked], right=(2, 3, 4, 5)),
        Bullets(held),
        *balance.notes,
    ]
    return Section("Purchase balance", blocks if balance.mix else [])


def _to_spot(balance: Balance, currency: str | None) -> str:
    if balance.held_back:
        return f"Stays off Spot. {balance.held_back}"
    move, verdict = balance.to_spot, "Spot fits. " if balance.pool else ""
    if not move.node_hours:
        return f"{verdict}No On-Demand hours could move to Spot."
    text = f"{verdict}{move.node_hours:,.0f} On-Demand node hours could move to Spot"
    if move.monthly_saving is None:
        return f"{text}. {move.why_no_saving}"
    text += f", and save {_monthly(move.monthly_saving, currency)} a month"
    if move.uncovered_monthly_saving not in (None, move.monthly_saving):
        uncovered = _monthly(move.uncovered_monthly_saving, currency)
        text += f" at most: {uncovered} after the commitments that it would strand"
    rate = balance.interruptions_per_node_day
    return f"{text}." + (
        "" if rate is None else f" Interruptions for each node-day: {_rate(rate)}."
    )


def _baseline(balance: Balance, currency: str | None) -> str:
    baseline = balance.baseline
    if not baseline.vcpus:
        return "No On-Demand capacity ran in every hour, so there is nothing to commit."
    text = f"{_vcpus(baseline.vcpus)} On-Demand vCPUs ran in every hour."
    if baseline.uncovered_vcpus is not None:
        text += f" {_vcpus(baseline.uncovered_vcpus)} are uncovered and could be committed."
    if baseline.uncovered_monthly_cost is None:
        return f"{text} {baseline.why_no_cost}"
    text += f" They cost {_monthly(baseline.uncovered_monthly_cost, currency)} a month."
    return text + (" Commit only what will not move to Spot." if balance.to_spot.node_hours else "")


def _mix(balance: Balance) -> str:
    total = sum(share.vcpu_hours for share in balance.mix)
    shares = (
        f"{_percent(share.vcpu_hours, total)} {PURCHASES[share.capacity_type]}"
        for share in balance.mix
    )
    covered = "" if balance.coverage is None else f" Commitment coverage is {balance.coverage:.0%}."
    return f"Over {balance.window_hours:,.0f} hours, vCPU-hours were {listed(shares)}.{covered}"


def _pool_row(pool: Balance, currency: str | None) -> list[str]:
    move, baseline = pool.to_spot, pool.baseline
    return [
        code(pool.pool),
        "stays off" if pool.held_back else "fits",
        f"{move.node_hours:,.0f}",
        _monthly(move.monthly_saving, currency) if move.node_hours else "-",
        _vcpus(baseline.uncovered_vcpus),
        _monthly(baseline.uncovered_monthly_cost, currency) if baseline.vcpus else "-",
    ]


def _name(name: str | None) -> str:
    return code(name) if name else _UNKNOWN


def _percent(part: float | None, whole: float) -> str:
    return f"{part / whole:.0%}" if part is not None and whole else _UNKNOWN


def _rate(per_node_day: float | None) -> str:
    return _UNKNOWN if per_node_day is None else f"{per_node_day:.3f}"


def _vcpus(vcpus: float | None) -> str:
    return _UNKNOWN if vcpus is None else f"{vcpus:,.1f}".removesuffix(".0")


def _monthly(amount: Decimal | None, currency: str | None) -> str:
    return money(amount, currency, places=0)
