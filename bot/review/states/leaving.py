"""What a node that is on its way out still waits for."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from bot.model.blockers import Blocker, Obstacle
from bot.model.duration import in_words, parse_duration
from bot.model.nodes import Node
from bot.model.text import code, names
from bot.review.states.cluster_autoscaler import BEING_DELETED, tainted_at
from bot.scheduling.scheduler import Host
from bot.simulation.blockers.eviction import disruption_budget
from bot.simulation.blockers.karpenter import drain_verdicts
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.lifecycle import (
    PATIENCE,
    deleted_at,
    grace_on,
    has_taint,
    is_going,
    is_initialized,
)
from bot.simulation.pod_categories import age

_UNKNOWN = "nodeopt cannot tell what it waits for."


def departure_of(host: Host, cluster: Cluster) -> tuple[Obstacle, list[Blocker]] | None:
    """Return how the node's removal stands, and what blocks its drain. None if it has not begun."""
    node = host.node
    if node.node_pool and (since := deleted_at(node, cluster)):
        blockers = _drain_blockers(host, cluster)
        return _karpenter_drain(host, since, blockers, cluster), blockers
    if node.node_pool and is_going(node, cluster):
        return _awaits_replacement(cluster), []
    if has_taint(node, BEING_DELETED):
        return _scale_down(host, cluster), []
    if node.deleted_at:
        waited = age(node.deleted_at, cluster)
        detail = f"It was deleted {in_words(waited)} ago, and a finalizer still keeps it."
        return Obstacle("deleting", detail, waited > PATIENCE), []
    return None


def _drain_blockers(host: Host, cluster: Cluster) -> list[Blocker]:
    return [
        Blocker(
            host.node.name,
            key,
            "karpenter",
            verdict.reason,
            verdict.detail,
            verdict.subject or pod.workload_key,
            verdict.fix,
        )
        for key, pod in sorted(host.pods.items())
        for verdict in drain_verdicts(pod, cluster)
    ]


def _karpenter_drain(
    host: Host, since: datetime, blockers: Sequence[Blocker], cluster: Cluster
) -> Obstacle:
    """Follow controllers/node/termination: evict, await the volumes, then end the instance."""
    node, waited = host.node, age(since, cluster)
    span = f"for {in_words(waited)} (since {since:%Y-%m-%d %H:%M} UTC)"
    grace = _grace(node, cluster)
    is_slow = waited > PATIENCE
    if blockers:
        state = "has been stuck" if is_slow else "has waited"
        subjects = names(blocker.subject for blocker in blockers)
        details = list(dict.fromkeys(blocker.detail for blocker in blockers))[:3]
        sentences = [f"Its drain {state} {span} on {subjects}.", *details]
        sentences.append(_end_of_drain(grace, waited))
        return Obstacle("drain-stuck", " ".join(sentences), grace is None or waited > grace)
    opening = f"Karpenter has been removing it {span}."
    if wait := _last_steps(host, cluster):
        return Obstacle("draining", f"{opening} {wait}", lasting=False)
    if not is_slow:
        return Obstacle("draining", f"{opening} Nothing blocks its drain.", lasting=False)
    detail = f"{opening} {_UNKNOWN} Look at Karpenter's log, and at the node's finalizers."
    return Obstacle("unknown", detail)


def _grace(node: Node, cluster: Cluster) -> timedelta | None:
    pool = cluster.report.node_pool(node.node_pool or "")
    try:
        return parse_duration(grace_on(node.name, pool.spec if pool else None, cluster) or "")
    except ValueError:
        return None


def _end_of_drain(grace: timedelta | None, waited: timedelta) -> str:
    if grace is None:
        return "The node has no `terminationGracePeriod`, so nothing will end the wait by itself."
    if waited < grace:
        left = in_words(grace - waited)
        return f"Its `terminationGracePeriod` ends the wait within {left}, and deletes those pods."
    return (
        "Its `terminationGracePeriod` has run out, and nodeopt cannot tell why those pods remain."
    )


def _last_steps(host: Host, cluster: Cluster) -> str | None:
    # A pod's `deleted_at` is the end of its grace period, soon after which Karpenter moves on.
    stopping = [
        pod.key
        for pod in host.pods.values()
        if pod.deleted_at and age(pod.deleted_at, cluster) < timedelta(minutes=1)
    ]
    if stopping:
        return f"It waits for {names(stopping, 3)} to shut down."
    claim = cluster.node_claims.get(host.node.name)
    if claim is None:
        return None
    if "InstanceTerminating" in claim.conditions:
        return "It is drained, and waits for EC2 to terminate its instance."
    states = {(found.type, found.status) for found in claim.explained_conditions or ()}
    if ("VolumesDetached", "Unknown") in states:
        return "It is drained, and waits for its volumes to detach. Look at its VolumeAttachments."
    return None


def _awaits_replacement(cluster: Cluster) -> Obstacle:
    """Describe a tainted node, which goes once its replacement is up (disruption/queue.go)."""
    report = cluster.report
    starting = [node.name for node in report.nodes if not is_initialized(node, cluster)]
    starting += [claim.name for claim in report.node_claims if claim.node is None]
    which = "The report shows no node that is starting."
    if starting:
        which = f"Not yet initialised: {names(starting, 3)}."
    detail = (
        "Karpenter has marked it for removal, and drains it once any replacement is initialised. "
        f"If that fails, it keeps the node and tries again. {which}"
    )
    return Obstacle("awaits-replacement", detail, lasting=False)


def _scale_down(host: Host, cluster: Cluster) -> Obstacle:
    waited = age(tainted_at(host.node, BEING_DELETED), cluster)
    sentences = [f"The Cluster Autoscaler has been removing it for {in_words(waited)}."]
    refusals = filter(None, (disruption_budget(pod, cluster) for pod in host.movable()))
    if details := list(dict.fromkeys(verdict.detail for verdict in refusals))[:3]:
        sentences += details
    elif waited > PATIENCE:
        sentences.append(
            f"{_UNKNOWN} Look for a lifecycle hook on its group, or a taint {code(BEING_DELETED)} "
            "that a restart left behind."
        )
    return Obstacle("draining", " ".join(sentences), waited > PATIENCE)
