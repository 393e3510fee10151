"""Spot nodes that Karpenter will not swap for smaller ones (disruption/consolidation.go)."""

import re
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from itertools import islice

from bot.model.duration import in_words, parse_timer
from bot.model.quantity import MIB
from bot.model.report import Event
from bot.model.resources import Resources
from bot.model.review import Finding
from bot.model.text import code, count, names
from bot.pricing.prices import weight
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.scheduling.scheduler import Host
from bot.simulation.karpenter.timers import last_pod_events, observed_at
from bot.simulation.pool import KarpenterPool
from bot.simulation.removal import SPOT_CHOICES, SPOT_GATE
from bot.simulation.shape import requested_shares

_CODE = "oversized-spot-node"
_HELM_VALUE = "settings.featureGates.spotToSpotConsolidation"
_GATE_IS_OFF = re.compile(f"{SPOT_GATE} is disabled", re.IGNORECASE)
_TOO_FEW_TYPES = re.compile(rf"{SPOT_GATE} requires .* got (\d{{1,2}})\b", re.IGNORECASE)

# Each node costs up to 15 trial placements, so the cluster's pools share this many by size.
_MOST_EXAMINED = 100


def oversized_spot_nodes(pool: KarpenterPool) -> Iterator[Finding]:
    if not (hosts := _underused(pool)):
        return
    share = max(_MOST_EXAMINED * len(pool.hosts) // len(pool.cluster.report.nodes), 2)
    events = _newest_events(pool)
    found = (_examine(pool, host, events.get(host.node.name)) for host in hosts[:share])
    findings = list(filter(None, found))
    yield from findings
    if findings and (rest := [host.node.name for host in hosts[share:]]):
        detail = (
            f"Under half is requested on {count(len(rest), 'more Spot node')} too "
            f"({names(rest, 3)}). nodeopt looked for a smaller type only for the {share} largest."
        )
        yield Finding(_CODE, "saving", findings[0].field, None, detail)


def _underused(pool: KarpenterPool) -> list[Host]:
    """Return the Spot nodes under half requested whose timer has run out, the largest first."""
    hosts = [
        host
        for host in pool.hosts
        if host.node.capacity_type == "spot"
        and max(requested_shares([host])) < 0.5
        and pool.cluster.instance_of(host.node)
        and any(pod.movable for pod in host.pods.values())
    ]
    if not hosts:
        return []
    now, restarted = observed_at(pool), last_pod_events(pool)
    wait = parse_timer(pool.spec.consolidate_after)
    due = (host for host in hosts if host in restarted and now - restarted[host] >= wait)
    return sorted(due, key=lambda host: (-host.node.allocatable.cpu_millis, host.node.name))


def _examine(pool: KarpenterPool, host: Host, event: Event | None) -> Finding | None:
    instance, cheaper = pool.offering_of(host).instance, _cheaper_types(pool, host)
    smaller = next((other for other in cheaper if weight(other) < weight(instance)), None)
    gate, choices = pool.cluster.karpenter_gate(SPOT_GATE), len(cheaper)
    if event and _GATE_IS_OFF.search(event.message):
        # The gate may have been turned on since.
        gate, event = bool(gate), None if gate else event
    elif event and (counted := _TOO_FEW_TYPES.search(event.message)):
        # Karpenter knows today's Spot prices and shortages, and counts only with the gate on.
        gate, choices = gate is not False, int(counted[1])
    if smaller is None or (gate is not False and choices >= SPOT_CHOICES):
        return None
    cpu, memory = requested_shares([host])
    detail = (
        f"This {code(instance.name)} has {cpu:.0%} of its CPU and {memory:.0%} of its memory "
        f"requested, and {code(smaller.name)} would hold its pods{_other_obstacle(pool, host)}. "
        f"{_cure(gate, choices)}"
    )
    if event:
        age = in_words(pool.cluster.now - event.last_at)
        detail += f" Karpenter said {age} ago: {code(f'{event.reason}: {event.message}')}."
    field = _HELM_VALUE if gate is False else "requirements"
    return Finding(_CODE, "saving", field, host.node.name, detail)


def _cure(gate: bool | None, choices: int) -> str:
    turn_on = f"set `{_HELM_VALUE}: true` in Karpenter's Helm values"
    if choices >= SPOT_CHOICES:
        return f"Karpenter will not swap it while `{SPOT_GATE}` is off: {turn_on}."
    too_few = f"{choices} of the {SPOT_CHOICES} needed cheaper types that hold them"
    widen = f"allow at least {SPOT_CHOICES - choices} more"
    if gate is False:
        return (
            f"`{SPOT_GATE}` is off and the pool has {too_few}, so a swap needs both: "
            f"{turn_on}, and {widen}."
        )
    unknown = "" if gate else f", and check `{_HELM_VALUE}`, which the report does not show"
    return f"For a swap, the pool has only {too_few}: {widen}{unknown}."


def _other_obstacle(pool: KarpenterPool, host: Host) -> str:
    if any(blocker.node == host.node.name for blocker in pool.blockers):
        return ", though a blocker also keeps the node"
    return "" if pool.spec.evicts_to_consolidate else ", though `WhenEmpty` also keeps the node"


def _cheaper_types(pool: KarpenterPool, host: Host) -> list[InstanceType]:
    """Return up to 15 cheaper types that hold the node's pods, the best one to suggest first."""
    current, scheduler = pool.offering_of(host), pool.cluster.scheduler
    today = pool.rate(current)

    def costs_less(offering: Offering) -> bool:
        # Karpenter has a price for every type. Where the bill has none, size stands in for it.
        if today and (rate := pool.rate(offering)):
            return round(rate.hourly, 6) < round(today.hourly, 6)
        return weight(offering.instance) < weight(current.instance)

    def order(offering: Offering) -> tuple[bool, bool, bool, Decimal, str]:
        instance, rate = offering.instance, pool.rate(offering)
        unasked = not instance.ordinary and instance.family != current.instance.family
        cost = rate.hourly if rate else weight(instance)
        return instance.arch != current.instance.arch, unasked, rate is None, cost, instance.name

    with scheduler.trial():
        pods = scheduler.drain(host)
        needed = Resources.total(pod.requests for pod in pods)
        cheaper = (
            offering
            for offering in pool.launcher.offerings()
            if offering.capacity_type == "spot"
            and offering.instance.vcpus * 1000 > needed.cpu_millis
            and offering.instance.memory_mib * MIB > needed.memory_bytes
            and costs_less(offering)
        )
        holding = (
            offering.instance
            for offering in sorted(cheaper, key=order)
            if pool.launcher.site_for(pods, needed, offering) is not None
        )
        return list(islice(holding, SPOT_CHOICES))


def _newest_events(pool: KarpenterPool) -> dict[str | None, Event]:
    """Return, for each node, Karpenter's last event of the past day about swapping it."""
    cluster, since = pool.cluster, observed_at(pool) - timedelta(days=1)
    events = (
        event
        for event in (*cluster.history.events, *cluster.report.events)
        if event.node in pool.node_names
        and event.reason == "Unconsolidatable"
        and event.last_at >= since
        and SPOT_GATE.lower() in event.message.lower()
    )
    return {event.node: event for event in sorted(events, key=lambda event: event.last_at)}
