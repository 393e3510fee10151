"""Why is this node still here?"""

import difflib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from bot.model.blockers import NEW_NODE, Explanation, Move, Obstacle, Replacement
from bot.model.duration import NEVER, parse_timer
from bot.model.errors import InputError
from bot.model.pods import Pod
from bot.model.text import code, count, listed, money, names
from bot.review.blockers.fix_savings import FixSavings
from bot.review.blockers.obstacles import obstacles_of
from bot.review.blockers.soft_blockers import quotes_by_node
from bot.review.states import states_of
from bot.review.states.controller import DOWN
from bot.review.states.karpenter import stopped_pool
from bot.review.states.leaving import departure_of
from bot.review.states.outlook import doubts_of, free_to_go, other_ways_out
from bot.scheduling.rejection import Rejection, Rule
from bot.scheduling.scheduler import Host
from bot.simulation.blockers import blockers_of, placement
from bot.simulation.blockers.cluster_autoscaler import expendable_pods
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.lifecycle import is_going, is_initialized
from bot.simulation.karpenter.readiness import stoppages
from bot.simulation.karpenter.timers import SPARES_WAITING_NODES_SINCE, last_pod_events
from bot.simulation.pod_categories import age, shows_pods
from bot.simulation.pool import KarpenterPool, Pool, pools_of
from bot.simulation.removal import Market, Provisioner, Purchase, Removal, comparable, remove

_RULE_NAMES = {Rule.POD_ANTI_AFFINITY: "anti-affinity", Rule.TAINT: "missing toleration"}


def explain(name: str, cluster: Cluster) -> Explanation:
    host = _find(name, cluster)
    node, requested = host.node, host.requested
    blockers = tuple(blockers_of(host, cluster))
    pools = pools_of(cluster, blockers)
    fix_savings = FixSavings(cluster, pools)
    quotes = quotes_by_node(cluster).get(node.name, ())
    with cluster.scheduler.trial():
        if cluster.autoscaler_of(node) == "cluster-autoscaler":  # whose simulation leaves them out
            for pod in expendable_pods(cluster):
                cluster.scheduler.unbind(pod, cluster.scheduler.hosts[pod.node or ""])
        attempt = _try_removing(host, fix_savings, pools)
    if departure := departure_of(host, cluster):  # no policy, budget or price matters any more
        down = [found for found in states_of(host, cluster) if found.code == DOWN]
        obstacles, blockers = [departure[0], *down], tuple(departure[1])
        sentences = [obstacle.detail for obstacle in obstacles]
    else:
        pool = fix_savings.pool_of.get(node.name)
        obstacles = states_of(host, cluster) + obstacles_of(host, pool, cluster) + attempt.obstacles
        held = [f"It is held by {names(found.subject for found in blockers)}."] if blockers else []
        sentences = [*held, *(obstacle.detail for obstacle in obstacles), attempt.sentence]
        if blockers or obstacles or not attempt.possible:
            sentences += other_ways_out(host, pool)
        elif obstacles := doubts_of(host, pool, quotes, cluster):
            sentences.append(
                "Nothing that nodeopt can see holds it, but it cannot tell if it will go."
            )
            sentences += [doubt.detail for doubt in obstacles]
        else:
            sentences.append(free_to_go(host, pool, cluster))
    if cluster.bill_warning:
        sentences.append(cluster.bill_warning)
    return Explanation(
        node=node.name,
        pool=node.pool,
        autoscaler=cluster.autoscaler_of(node),
        instance_type=node.instance_type,
        currency=cluster.currency,
        priced_from=cluster.priced_from,
        monthly=fix_savings.monthly([host]),
        cpu_requested_percent=_percent(requested.cpu_millis, node.allocatable.cpu_millis),
        memory_requested_percent=_percent(requested.memory_bytes, node.allocatable.memory_bytes),
        verdict=" ".join(sentences),
        blockers=blockers,
        obstacles=tuple(obstacles),
        moves=attempt.moves,
        replacement=attempt.replacement,
        karpenter_says=quotes,
    )


class _TrialRemoval(NamedTuple):
    possible: bool
    sentence: str
    moves: tuple[Move, ...]
    replacement: Replacement | None
    obstacles: list[Obstacle]


def _try_removing(host: Host, fix_savings: FixSavings, pools: Sequence[Pool]) -> _TrialRemoval:
    """Remove the node as its autoscaler would, were nothing in the way."""
    cluster, market = fix_savings.cluster, _provisioner(host, pools)
    if not shows_pods(cluster):
        sentence = "The report has no pods, so nodeopt cannot tell whether any holds it."
        return _TrialRemoval(False, sentence, (), None, [])
    pods, every = host.movable(), fix_savings.destinations(host)
    excluded = _excluded_destinations(every, pools, cluster) if host.node.node_pool else {}
    others = [other for other in every if other not in excluded]
    seen_as = partial(market.as_seen, cluster=cluster) if market else None
    with cluster.scheduler.trial():
        without_preferences = remove(cluster, [host], list(others), market).possible
    with cluster.scheduler.trial():
        with_excluded = remove(cluster, [host], every, market, seen_as)
    with cluster.scheduler.trial():
        removal = remove(cluster, [host], others, market, seen_as)
        purchase = _purchase(removal, host, market)
        replacement = _replacement(purchase) if purchase else None
        moves = tuple(_move(pod, removal, host, cluster, replacement is not None) for pod in pods)
        no_purchase = _why_no_purchase(removal, purchase, host, market) if market else None
    obstacles = list(filter(None, [removal.obstacle, no_purchase]))
    if without_preferences and not removal.possible:
        detail = "Karpenter treats its pods' preferred affinity or spread as required."
        obstacles.append(Obstacle("preferences", detail))
    if with_excluded.possible and not removal.possible:
        needed = (excluded[other] for other in with_excluded.moved.values() if other in excluded)
        detail = f"Karpenter does not count on the room of {listed(sorted(set(needed)), 3)}."
        obstacles.append(Obstacle("room-not-counted", detail, lasting=False))
    if any(map(cluster.scheduler.unreadable, pods)):
        sentence = "nodeopt cannot tell where some of its pods may run."
        return _TrialRemoval(False, sentence, moves, replacement, obstacles)
    sentence = _room(removal, replacement, cluster, market is not None, no_purchase is not None)
    if removal.stranded and host.node.node_pool and market is None:
        sentence += " nodeopt cannot tell whether Karpenter could launch a cheaper node for them."
    if purchase and purchase.pool.name != host.node.node_pool:
        sentence += f" Karpenter would launch it from the NodePool {code(purchase.pool.name)}."
    return _TrialRemoval(removal.possible, sentence, moves, replacement, obstacles)


def _excluded_destinations(
    hosts: Sequence[Host], pools: Sequence[Pool], cluster: Cluster
) -> dict[Host, str]:
    """Return the nodes onto which consolidation plans no pod, each named with the reason."""
    excluded = {}
    for pool in pools if cluster.karpenter_version >= SPARES_WAITING_NODES_SINCE else ():
        if not isinstance(pool, KarpenterPool):
            continue
        wait = parse_timer(pool.spec.consolidate_after)
        for host, at in last_pod_events(pool).items():
            if wait != NEVER and host.node.name in cluster.node_claims and age(at, cluster) < wait:
                excluded[host] = f"{code(host.node.name)} (its `consolidateAfter` still runs)"
    for host in hosts:
        if not is_initialized(host.node, cluster):
            excluded[host] = f"{code(host.node.name)} (not initialised)"
        elif is_going(host.node, cluster):
            excluded[host] = f"{code(host.node.name)} (being removed)"
    return excluded


def _why_no_purchase(
    removal: Removal, cheapest: Purchase | None, host: Host, provisioner: Provisioner
) -> Obstacle | None:
    """Say what, other than price, keeps Karpenter from replacing the node. Call it drained."""
    if not removal.stranded:
        return None
    if host.node.capacity_type == "reserved":
        detail = "It fills a capacity reservation, so to Karpenter no other node is cheaper."
        return Obstacle("reservation", detail)
    if removal.purchase:
        return None
    own = provisioner.markets[provisioner.pool_of(host).name]
    market = provisioner.market_for(removal.stranded, [host]) or own
    pool = market.pool
    if stops := stoppages(pool.node_pool, pool.cluster):
        if any(stopped_pool(host, pool.cluster)):  # which says it already
            return None
        why = " ".join(note.text for note in stops)
        return Obstacle("no-launch", f"Its NodePool can launch no replacement. {why}")
    if cheapest is None:
        return _several_nodes(removal.stranded, host, provisioner)
    if pool.asked_for(cheapest.offering) >= provisioner.price(host):
        return None
    if not market.within_limits([host])(cheapest.offering):
        detail = f"The `limits` of the NodePool {code(pool.name)} leave no room for a replacement."
        return Obstacle("limits", detail)
    detail = "A cheaper type would hold its pods, but Karpenter must take Spot or meet `minValues`."
    return Obstacle("launch-rules", detail)


def _several_nodes(pods: Sequence[Pod], leaving: Host, provisioner: Provisioner) -> Obstacle | None:
    """Say what splits the pods, if new nodes would hold them and no single one does."""
    scheduler = provisioner.pool_of(leaving).cluster.scheduler
    launched: list[Host] = []
    causes: dict[str, None] = {}

    def launch(pod: Pod) -> Host | None:
        market = provisioner.market_for([pod], [leaving])
        if launched and (rejection := scheduler.rejection(pod, launched[0])):
            causes[_split_in_words(pod, rejection)] = None
        new = market.pool.launcher.launch_for(pod) if market else None
        launched.extend([new] if new else [])
        return new

    with scheduler.trial():
        left = scheduler.place(pods, [], launch)
    if left or len(launched) < 2:
        return None
    detail = (
        f"Removing it takes {len(launched):,} new nodes, because of {listed(causes, 3)}. "
        "Consolidation launches at most one new node, so Karpenter will not act."
    )
    return Obstacle("several-new-nodes", detail)


def _split_in_words(pod: Pod, rejection: Rejection) -> str:
    if rejection.rule is Rule.RESOURCES:
        return f"its pods' need for more {code(rejection.subject)} than one node has"
    rule = _RULE_NAMES.get(rejection.rule, rejection.rule.replace("-", " "))
    return f"the {rule} of {code(pod.workload_key)} ({code(rejection.subject)})"


def _provisioner(host: Host, pools: Sequence[Pool]) -> Provisioner | None:
    """Return the NodePools that could launch the node's replacement, if it is Karpenter's."""
    node_pools = [pool for pool in pools if isinstance(pool, KarpenterPool)]
    own = next((pool for pool in node_pools if host in pool.hosts), None)
    if own is None or not own.sized:
        return None
    return Provisioner(Market(pool, pool.spec) for pool in comparable(node_pools, own.priced))


def _find(name: str, cluster: Cluster) -> Host:
    """Find a node by its name, the first part of that, its instance id or its NodeClaim's name."""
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
    as_seen = next(stranded for stranded in removal.stranded if stranded.key == pod.key)
    rejections = placement.rejections_of(as_seen, cluster, {own})
    why = placement.rejections_in_words(rejections) or "there is no other ready node"
    return Move(pod.key, NEW_NODE if replaced else None, why)


def _room(
    removal: Removal,
    replacement: Replacement | None,
    cluster: Cluster,
    launches: bool,
    is_ruled_out: bool,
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
    if is_ruled_out:
        return f"{left}. The cheapest node that holds them is {new}."
    if removal.purchase:
        return f"{left}, and a cheaper {new} would hold them."
    return f"{left}. The cheapest node that holds them is {new}, which saves nothing."


def _percent(part: int, whole: int) -> int:
    return round(100 * part / whole) if whole else 0
