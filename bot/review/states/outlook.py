"""What comes next for a node: whether it goes, or when it expires, or that nodeopt cannot tell."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from bot.model.blockers import Obstacle, Quote
from bot.model.duration import NEVER, in_words, parse_timer
from bot.model.text import code, names
from bot.review.states.cluster_autoscaler import UNNEEDED, tainted_at
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.forecast.expiry import life_left
from bot.simulation.pod_categories import age
from bot.simulation.pool import KarpenterPool, Pool

_RECENT = timedelta(minutes=30)  # Karpenter repeats a complaint at least every 15 minutes
_OVERDUE = timedelta(hours=1)


def doubts_of(
    host: Host, pool: Pool | None, quotes: Sequence[Quote], cluster: Cluster
) -> list[Obstacle]:
    """Return the signs that something which nodeopt cannot see holds a node that could go."""
    if isinstance(pool, KarpenterPool):
        found = list(_karpenter_doubts(host, pool, quotes))
    else:
        found = list(_cluster_autoscaler_doubts(host, cluster))
    if host.movable() and cluster.report.failed_to_list("PodDisruptionBudget"):
        found.append("The report lacks the PodDisruptionBudgets, and one may hold it.")
    return [Obstacle("unknown", detail, lasting=False) for detail in found]


def _karpenter_doubts(host: Host, pool: KarpenterPool, quotes: Sequence[Quote]) -> Iterator[str]:
    cluster = pool.cluster
    if quotes and age(quotes[0].at, cluster) <= _RECENT:
        yield f"Karpenter itself says {code(quotes[0].message)}, which the report does not explain."
    if pool.spec.consolidation_policy == "Balanced" and host.movable():
        yield "Under `Balanced`, Karpenter may find the saving too small for the disruption."
    claim = cluster.node_claims.get(host.node.name)
    if claim and claim.conditions and "Consolidatable" not in claim.conditions:
        yield "Its NodeClaim is not marked `Consolidatable`, though its timer seems to be over."


def _cluster_autoscaler_doubts(host: Host, cluster: Cluster) -> Iterator[str]:
    found = cluster.report.cluster_autoscaler
    if found is None:
        yield "The report has no Deployments, so it does not show that a Cluster Autoscaler runs."
    elif hidden := [
        f"--{flag}"
        for flag, value in found.settings.items()
        if value is None and flag.startswith(("scale-down", "skip-nodes", "ignore-"))
    ]:
        yield f"The report does not show the value of {names(hidden)}."
    waited = age(tainted_at(host.node, UNNEEDED), cluster)
    if waited - _OVERDUE > _unneeded_time(host, cluster):
        yield (
            f"The Cluster Autoscaler has found it unneeded for {in_words(waited)}. Look for "
            "scale-ups that keep pausing it, or a minimum of its group, cores or memory."
        )


def _unneeded_time(host: Host, cluster: Cluster) -> timedelta:
    autoscaler = cluster.cluster_autoscaler
    if host.node.ready:
        return autoscaler.unneeded_time
    return autoscaler.duration("scale-down-unready-time", timedelta(minutes=20))


def free_to_go(host: Host, pool: Pool | None, cluster: Cluster) -> str:
    """Say what to expect of a node that nothing holds."""
    if not isinstance(pool, KarpenterPool):
        why = "its group is probably at its minimum size, which the cluster does not show"
        if not host.node.node_group:
            why += ", or is not one that the Cluster Autoscaler discovers"
        return f"It should go after {in_words(_unneeded_time(host, cluster))}. If it stays, {why}."
    claim = cluster.node_claims.get(host.node.name)
    quiet = age(claim.last_pod_event_at or claim.initialized_at, cluster) if claim else timedelta()
    if quiet - _OVERDUE <= parse_timer(pool.spec.consolidate_after):
        return "Nothing that nodeopt can see holds it, so Karpenter should consolidate it soon."
    unless = "Unless room or a budget has only just opened, " if host.movable() else ""
    return (
        "Nothing that nodeopt can see holds it, so it can go. Yet its pods last changed "
        f"{in_words(quiet)} ago. {unless}nodeopt cannot tell why it stays: look at Karpenter's log."
    )


def other_ways_out(host: Host, pool: Pool | None) -> Iterator[str]:
    """Say whether drift or expiry will take a node that consolidation leaves."""
    if not isinstance(pool, KarpenterPool):
        return
    cluster = pool.cluster
    claim = cluster.node_claims.get(host.node.name)
    if claim is None:  # only a NodeClaim drifts or expires
        return
    if "Drifted" in claim.conditions:
        yield (
            "It has drifted, so Karpenter replaces it at any price once a `Drifted` budget, its "
            "pods and a new node allow."
        )
    left = life_left(pool, host)
    if parse_timer(claim.expire_after or pool.spec.expire_after) == NEVER:
        yield "It never expires."
    elif left > timedelta():
        yield f"It expires in {in_words(left)}, which starts a drain."
    else:
        yield "It is past its `expireAfter`, and no drain has begun."
