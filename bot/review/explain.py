"""Why is this node still here?"""

import difflib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from bot.model.duration import in_words
from bot.model.errors import InputError
from bot.model.holds import NEW_NODE, Blocker, Explanation, Move, Obstacle, Replacement
from bot.model.pods import Pod
from bot.model.text import code, count, listed, money, names
from bot.review.holds.freeing import Freeing
from bot.review.holds.holders import quotes_by_node
from bot.review.holds.obstacles import obstacles_of
from bot.scheduling.scheduler import Host
from bot.simulation.blockers import blockers_of, placement
from bot.simulation.cluster import Cluster
from bot.simulation.pool import KarpenterPool, Pool, pools_of
from bot.simulation.removal import Market, Provisioner, Purchase, Removal, comparable, remove


def explain(name: str, cluster: Cluster) -> Explanation:
    host = _find(name, cluster)
    node, requested = host.node, host.requested
    blockers = tuple(blockers_of(host, cluster))
    pools = pools_of(cluster, blockers)
    freeing = Freeing(cluster, pools)
    obstacles = obstacles_of(host, freeing.pool_of.get(node.name), cluster)
    attempt = _attempt(host, freeing, pools)
    obstacles += attempt.obstacles
    sentences = [*_holds(host, blockers, obstacles), attempt.sentence]
    if len(sentences) == 1 and attempt.possible:
        sentences.append(_nothing(host, cluster))
    if cluster.bill_warning:
        sentences.append(cluster.bill_warning)
    return Explanation(
        node=node.name,
        pool=node.pool,
        autoscaler=cluster.autoscaler_of(node),
        instance_type=node.instance_type,
        currency=cluster.currency,
        monthly=freeing.monthly([host]),
        cpu_requested_percent=_percent(requested.cpu_millis, node.allocatable.cpu_millis),
        memory_requested_percent=_percent(requested.memory_bytes, node.allocatable.memory_bytes),
        verdict=" ".join(sentences),
        blockers=blockers,
        obstacles=tuple(obstacles),
        moves=attempt.moves,
        replacement=attempt.replacement,
        karpenter_says=quotes_by_node(cluster).get(node.name, ()),
    )


class _Attempt(NamedTuple):
    possible: bool
    sentence: str
    moves: tuple[Move, ...]
    replacement: Replacement | None
    obstacles: list[Obstacle]


def _attempt(host: Host, freeing: Freeing, pools: Sequence[Pool]) -> _Attempt:
    """Remove the node as its autoscaler would, were nothing in the way."""
    cluster, market = freeing.cluster, _provisioner(host, pools)
    pods, others = host.movable(), freeing.destinations(host)
    seen_as = partial(market.as_seen, cluster=cluster) if market else None
    with cluster.scheduler.trial():
        without_preferences = remove(cluster, [host], list(others), market).possible
    with cluster.scheduler.trial():
        removal = remove(cluster, [host], others, market, seen_as)
        purchase = _purchase(removal, host, market)
        replacement = _replacement(purchase) if purchase else None
        moves = tuple(_move(pod, removal, host, cluster, replacement is not None) for pod in pods)
    obstacles = [removal.obstacle] if removal.obstacle else []
    if without_preferences and not removal.possible:
        detail = "Karpenter treats its pods' preferred affinity or spread as required."
        obstacles.append(Obstacle("preferences", detail))
    if any(map(cluster.scheduler.unreadable, pods)):
        sentence = "nodeopt cannot tell where some of its pods may run."
        return _Attempt(False, sentence, moves, replacement, obstacles)
    sentence = _room(removal, replacement, cluster, market is not None)
    if purchase and purchase.pool.name != host.node.node_pool:
        sentence += f" Karpenter would launch it from the NodePool {code(purchase.pool.name)}."
    return _Attempt(removal.possible, sentence, moves, replacement, obstacles)


def _provisioner(host: Host, pools: Sequence[Pool]) -> Provisioner | None:
    """Return the NodePools that could launch the node's replacement, if it is Karpenter's."""
    node_pools = [pool for pool in pools if isinstance(pool, KarpenterPool)]
    own = next((pool for pool in node_pools if host in pool.hosts), None)
    if own is None or not own.sized:
        return None
    return Provisioner(Market(pool, pool.spec) for pool in comparable(node_pools, own.priced))


def _find(name: str, cluster: Cluster) -> Host:
    """By its name, the first part of that, its instance id or its NodeClaim's name."""
    if host := cluster.scheduler.hosts.get(name):
        return host
    claimed = [node for node, claim in cluster.node_claims.items() if claim.name == name]
    found = [
        host
        for host in cluster.hosts
        if name in (host.node.name.partition(".")[0], host.node.instance_id)
        or host.node.name in claimed
    ]
    if len(found) == 1:
        return found[0]
    near = difflib.get_close_matches(name, cluster.scheduler.hosts, n=3)
    cure = f"Did you mean {names(near)}?" if near else "`kubectl get nodes` lists them."
    raise InputError(f"The report has no node {code(name)}. {cure}")


def _purchase(removal: Removal, host: Host, provisioner: Provisioner | None) -> Purchase | None:
    """Return the node that the stranded pods need, cheaper than this one or not."""
    if not removal.stranded or provisioner is None:
        return None
    market = provisioner.market_for(removal.stranded, [host])
    market = market or provisioner.markets[provisioner.pool_of(host).name]
    return removal.purchase or next(market.holding(removal.stranded), None)


def _replacement(purchase: Purchase) -> Replacement:
    offering = purchase.offering
    return Replacement(
        offering.instance.name, offering.capacity_type, purchase.pool.monthly([offering])
    )


def _move(pod: Pod, removal: Removal, own: Host, cluster: Cluster, replaced: bool) -> Move:
    if unreadable := cluster.scheduler.unreadable(pod):
        return Move(pod.key, None, f"unknown, since it has {listed(unreadable)}")
    if destination := removal.moved.get(pod.key):
        return Move(pod.key, destination.node.name, None)
    as_seen = next(each for each in removal.stranded if each.key == pod.key)
    rejections = placement.rejections_of(as_seen, cluster, {own})
    why = placement.rejections_in_words(rejections) or "there is no other ready node"
    return Move(pod.key, NEW_NODE if replaced else None, why)


def _holds(host: Host, blockers: Sequence[Blocker], obstacles: Sequence[Obstacle]) -> list[str]:
    leaving = ["It is already being deleted."] if host.node.deleted_at else []
    blocked = [f"It is held by {names(each.subject for each in blockers)}."] if blockers else []
    return [*leaving, *blocked, *(each.detail for each in obstacles)]


def _room(
    removal: Removal, replacement: Replacement | None, cluster: Cluster, launches: bool
) -> str:
    if not removal.stranded:
        return "Its pods all fit on other nodes." if removal.moved else "It has no pod to move."
    left = f"{count(len(removal.stranded), 'pod')} would find no room on another node"
    if replacement is None:
        return f"{left}{', nor together on a new one' if launches else ''}."
    price = (
        f" at {money(replacement.monthly, cluster.currency)} a month" if replacement.monthly else ""
    )
    new = f"{code(replacement.instance_type)}{price}"
    if removal.purchase:
        return f"{left}, and a cheaper {new} would hold them."
    return f"{left}. The cheapest node that holds them is {new}, which saves nothing."


def _nothing(host: Host, cluster: Cluster) -> str:
    if cluster.autoscaler_of(host.node) == "karpenter":
        return "Nothing that nodeopt can see holds it, so Karpenter should consolidate it soon."
    wait = in_words(cluster.cluster_autoscaler.unneeded_time)
    return f"It should go after {wait}. If it stays, its group is probably at its minimum size."


def _percent(part: int, whole: int) -> int:
    return round(100 * part / whole) if whole else 0
