"""What keeps a node from being one of Karpenter's candidates (controllers/disruption/types.go)."""

from collections.abc import Iterator
from datetime import timedelta

from bot.model import keys
from bot.model.blockers import Obstacle
from bot.model.duration import in_words
from bot.model.karpenter import NodePool
from bot.model.nodes import Node
from bot.model.text import code, count, listed, names
from bot.review.states.controller import not_running
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.budgets import Reason, most_at_once, week_of
from bot.simulation.karpenter.lifecycle import (
    PATIENCE,
    UNREGISTERED,
    deleted_at,
    has_lasted,
    has_taint,
    in_budgets,
    is_going,
    is_initialized,
)
from bot.simulation.karpenter.readiness import has_no_types, is_unready, stoppages
from bot.simulation.pod_categories import age

_NOMINATION = timedelta(minutes=5)  # its event is repeated every two minutes
# By prefix. Karpenter waits for these to go, as for a startup taint (scheduling/taints.go).
_EPHEMERAL_TAINTS = (
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "readiness.k8s.io/",
)


def _pool_of(node: Node, cluster: Cluster) -> NodePool | None:
    return cluster.report.node_pool(node.node_pool or "")


def controller_down(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    if host.node.labels.get(keys.COMPUTE_TYPE) != "auto":  # AWS runs that one
        yield from not_running(cluster.report.karpenter, "karpenter", cluster)


def unclaimed(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    node = host.node
    if has_taint(node, UNREGISTERED):
        detail = (
            f"It is not registered: it still has the taint {code(UNREGISTERED)}. Karpenter deletes "
            "a NodeClaim that does not register within 15 minutes."
        )
        if is_overdue := age(node.created_at, cluster) > PATIENCE:
            detail += " That time is past, so it may have no NodeClaim. Terminate its instance."
        yield Obstacle("not-registered", detail, is_overdue)
    elif "NodeClaim" in cluster.report.kinds and node.name not in cluster.node_claims:
        detail = (
            "None of the report's NodeClaims owns it, and Karpenter never disrupts a node without "
            "one. Drain it, and terminate its instance."
        )
        yield Obstacle("no-node-claim", detail)


def uninitialized(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    node = host.node
    if is_initialized(node, cluster) or has_taint(node, UNREGISTERED):
        return
    waited = age(node.created_at, cluster)
    why = listed(_initialization_waits(node, cluster))
    detail = f"It is not initialised after {in_words(waited)}"
    detail += f", because {why}." if why else ", and the report does not show why."
    detail += " Karpenter disrupts no such node, even an empty one."
    if waited > PATIENCE:
        detail += " It stays until someone mends that or deletes the node, or it expires."
    yield Obstacle("not-initialized", detail, waited > PATIENCE)


def _initialization_waits(node: Node, cluster: Cluster) -> list[str]:
    """Follow controllers/nodeclaim/lifecycle/initialization.go, which stops at the first."""
    claim, pool = cluster.node_claims.get(node.name), _pool_of(node, cluster)
    written = (claim and claim.startup_taints) or (pool.spec.startup_taints if pool else ())
    startup = {(taint.key, taint.effect) for taint in written}
    waits = [] if node.ready else ["it is not Ready"]
    for taint in node.taints:
        if (taint.key, taint.effect) in startup:
            waits.append(f"nothing has removed its startup taint {code(taint)}")
        elif node.ready and taint.key.startswith(_EPHEMERAL_TAINTS):
            waits.append(f"it still has the taint {code(taint)}")
    if claim is None:
        return waits
    offered = node.allocatable.amounts()
    if absent := [name for name, _ in claim.requests.other if not offered.get(name)]:
        waits.append(f"it does not offer {names(absent)}, which a device plugin must register")
    reasons = [
        f"its NodeClaim says {code(condition.reason)}"
        for condition in claim.explained_conditions or ()
        if condition.type in ("Registered", "Initialized") and condition.reason
    ]
    return waits or reasons


def unlabelled(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    """Yield the missing labels that consolidation prices by (consolidation.go, ShouldDisrupt)."""
    wanted = (keys.INSTANCE_TYPE, keys.CAPACITY_TYPE, keys.ZONE)
    if host.movable() and (missing := [key for key in wanted if key not in host.node.labels]):
        detail = f"It lacks the label {names(missing)}, without which Karpenter cannot price it."
        yield Obstacle("missing-label", detail)


def nominated(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    """Yield a recent nomination. It is only in Karpenter's memory, so its event is the one sign."""
    events = (event for event in cluster.report.events if event.node == host.node.name)
    for event in events:
        if "nominated" in event.message.lower() and age(event.last_at, cluster) <= _NOMINATION:
            waiting = (pod for pod in cluster.report.pods if pod.node is None)
            fitting = [pod.key for pod in waiting if cluster.scheduler.fits(pod, host)]
            who = f", such as {names(fitting, 3)}" if fitting else ""
            detail = (
                f"Karpenter has nominated it for a pending pod{who}, and keeps it until that pod "
                "is scheduled or gone."
            )
            yield Obstacle("nominated", detail, lasting=False)
            return


def stopped_pool(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    """Yield an obstacle if the pool cannot launch, and so no move can be simulated.

    See provisioning/provisioner.go, NewScheduler.
    """
    pool = _pool_of(host.node, cluster)
    if pool is None or not (stops := stoppages(pool, cluster)):
        return
    why = " ".join(note.text for note in stops)
    dynamic = (other for other in cluster.report.node_pools if other.spec.replicas is None)
    if has_no_types(pool, cluster):
        detail = f"{why} Karpenter cannot list the pool's types, so it disrupts none of its nodes."
        yield Obstacle("pool-stopped", detail)
    elif host.movable() and all(is_unready(other, cluster) for other in dynamic):
        detail = f"{why} With no NodePool Ready, Karpenter removes only empty nodes."
        yield Obstacle("pool-stopped", detail)


def budget_used_up(host: Host, cluster: Cluster) -> Iterator[Obstacle]:
    pool = _pool_of(host.node, cluster)
    if pool and is_initialized(host.node, cluster):
        yield from used_up(pool, "Underutilized" if host.movable() else "Empty", cluster)


def used_up(pool: NodePool, reason: Reason, cluster: Cluster) -> Iterator[Obstacle]:
    """Say which nodes take all that the pool's budgets allow, now or at every hour."""
    own = (node for node in cluster.report.nodes if node.node_pool == pool.name)
    counted, using = in_budgets(own, cluster)
    budgets, now = pool.spec.budgets, cluster.now
    most = most_at_once(budgets, reason, len(counted), now)
    windows = week_of(budgets, reason, len(counted), now)
    allowed = next(window.nodes for window in windows if window.end > now)
    is_all_week = 0 < most <= len(using)
    if not (is_all_week or (allowed and allowed <= len(using))):
        return
    users = listed((_use_in_words(node, cluster) for node in using), 3)
    limit = (
        f"{count(most, 'node')} at best" if is_all_week else f"{count(allowed or 0, 'node')} now"
    )
    detail = (
        f"The NodePool's budgets allow {limit} to go as `{reason}`, and that is used up: {users}. "
        "Mend or remove those nodes, or raise the budget."
    )
    is_lasting = is_all_week and sum(has_lasted(node, cluster) for node in using) >= most
    yield Obstacle("budget-used-up", detail, is_lasting)


def _use_in_words(node: Node, cluster: Cluster) -> str:
    name = code(node.name)
    if since := deleted_at(node, cluster):
        return f"{name} has been draining for {in_words(age(since, cluster))}"
    return f"{name} {'is being replaced' if is_going(node, cluster) else 'is not Ready'}"


RULES = (
    controller_down,
    unclaimed,
    uninitialized,
    stopped_pool,
    unlabelled,
    nominated,
    budget_used_up,
)
