"""The rules by which the nodes that a change leads to are unsafe: too few, or too full.

A person's plan gets each as a warning. nodeopt itself proposes nothing that breaks one.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import cache

from bot.impact.lowered_requests import memory_below_use
from bot.impact.outlook import Outlook, PoolsAndNodes
from bot.model import keys
from bot.model.notes import Level, Note, workloads_of
from bot.model.pods import Pod, Rules
from bot.model.quantity import MIB
from bot.model.resources import Resources
from bot.model.samples import size_of
from bot.model.text import code, count, names
from bot.simulation.forecast.expiry import life_left
from bot.simulation.pool import KarpenterPool, Pool
from bot.simulation.usage import usage_of

_MOST_MEMORY_LIMITS = 2  # times the allocatable memory
_UNSIZED_SHARE = 4  # one pod in four
_ASSUMED_BYTES = 256 * MIB
_TINY = 8  # a request this many times under its limit says little
_OLD_NODE = timedelta(days=7)
_EXPIRES_SOON = timedelta(days=2)


def _one_node(outlook: Outlook) -> Iterator[Note]:
    pools, after = outlook.without.pools.values(), outlook.after
    if after.offerings == outlook.without.offerings:
        return

    @cache
    def ends_on_one(rules: Rules) -> bool:
        """Tell whether the pools that suit a workload go from several nodes to one."""
        probe = [Pod("", "", Resources(), rules=rules.node_only())]
        suited = [name for name, pool in after.pools.items() if pool.launcher.may_suit(probe)]
        before = [pool for pool in pools if pool.name in suited]
        today = sum(len(pool.hosts) for pool in before)
        unaided = sum(len(outlook.without.nodes[pool.name]) for pool in before)
        # A pool that the change leaves alone may be about to end on one node by itself.
        is_patched = any(pool.allowed != after.pools[pool.name].allowed for pool in before)
        is_one = sum(len(after.nodes[name]) for name in suited) == 1
        return is_one and today > 1 and (unaided > 1 or is_patched)

    lasting = [pod for pod in outlook.pods if pod.controller and not pod.job]
    replicas = Counter(pod.workload_key for pod in lasting)
    exposed = (pod for pod in lasting if replicas[pod.workload_key] > 1 and ends_on_one(pod.rules))
    if replicated := workloads_of(exposed):
        text = (
            f"One node would be left for {names(replicated)}, so one failure would take every "
            f"replica. First give those a `topologySpreadConstraints` over "
            f"{code(keys.HOSTNAME)} with `minDomains: 2`, which keeps a second node."
        )
        # A pool that starts from nothing each day owes its several nodes to chance, not to design.
        level: Level = "warning" if all(map(_runs_empty, pools)) else "unsafe"
        yield Note("disruption", level, "one-node", text, replicated)


def _runs_empty(pool: Pool) -> bool:
    """Tell whether the pool had no pods at some time on two days of the week, or more."""
    loads = (load for load in pool.cluster.history.week() if load.pools)
    empty = (load.at.date() for load in loads if not size_of(load.pools.get(pool.name)))
    return len(set(empty)) > 1


def memory_limits(outlook: Outlook) -> tuple[float, float]:
    """Return the pods' memory limits as a share of allocatable, without the change and with it."""

    def share(side: PoolsAndNodes) -> float:
        limits = sum(pod.memory_limit_bytes or pod.requests.memory_bytes for pod in side.pods)
        return limits / max(side.allocatable("memory_bytes"), 1)

    return share(outlook.without), share(outlook.after)


def _memory_overcommit(outlook: Outlook) -> Iterator[Note]:
    before, after = memory_limits(outlook)
    if after <= max(before, _MOST_MEMORY_LIMITS) or not outlook.after.offerings:
        return
    if _peaks_fit(outlook):
        return
    greedy = workloads_of(
        pod
        for pod in outlook.pods
        if (pod.memory_limit_bytes or 0) > _MOST_MEMORY_LIMITS * pod.requests.memory_bytes
    )
    text = (
        f"Memory limits would go from {before:.0%} to {after:.0%} of allocatable, so a node could "
        f"run out. Bring the requests and limits of {names(greedy)} closer together first, "
        "or let Prometheus or a VPA show that their peaks fit."
    )
    yield Note("disruption", "unsafe", "memory-overcommit", text, greedy)


def _peaks(outlook: Outlook) -> list[tuple[Pod, int | None]]:
    """List each pod with the most memory that it has used, where that is known."""
    pool = next(iter(outlook.without.pools.values()), None)
    usage = usage_of(pool.cluster) if pool else None
    return [(pod, usage.peak_memory_bytes(pod) if usage else None) for pod in outlook.pods]


def _peaks_fit(outlook: Outlook) -> bool:
    """Tell whether all pods could peak at once. One that is unmeasured counts by its limit."""
    peaks = _peaks(outlook)
    if all(peak is None for _, peak in peaks):
        return False
    beyond_requests = 0
    for pod, peak in peaks:
        most = (pod.memory_limit_bytes or 0) // _MOST_MEMORY_LIMITS if peak is None else peak
        # What one pod leaves unused may be on another node than the pod that wants it.
        beyond_requests += max(most - pod.requests.memory_bytes, 0)
    share = beyond_requests / max(outlook.after.allocatable("memory_bytes"), 1)
    return _fullness(outlook.after, "memory_bytes") + share <= 1


def _unsized_pods(outlook: Outlook) -> Iterator[Note]:
    """Object to a saving that rests on requests which are not worth believing."""
    pods = outlook.pods
    before, after = (side.allocatable("memory_bytes") for side in (outlook.without, outlook.after))
    likely = [(pod, _likely_bytes(pod, peak)) for pod, peak in _peaks(outlook)]
    doubtful = [pod for pod, size in likely if not pod.sized or size > pod.requests.memory_bytes]
    are_many = _UNSIZED_SHARE * sum(not pod.sized for pod in pods) >= len(pods)
    if doubtful and 0 < after < before and (are_many or sum(size for _, size in likely) > after):
        text = (
            f"The nodes shrink only because {count(len(doubtful), 'pod')} of {len(pods)} request "
            f"little or nothing: {names(workloads_of(doubtful))}. Fuller nodes could run out of "
            "memory. Give those pods the requests that they need first."
        )
        yield Note("disruption", "unsafe", "unsized-pods", text, workloads_of(doubtful))


def _likely_bytes(pod: Pod, peak: int | None) -> int:
    requested, limit = pod.requests.memory_bytes, pod.memory_limit_bytes
    if peak is not None:
        return max(requested, peak)
    if limit and requested * _TINY <= limit:
        return limit
    return _ASSUMED_BYTES if requested * _TINY <= _ASSUMED_BYTES and not limit else requested


def _headroom(outlook: Outlook) -> Iterator[Note]:
    """Object to less room than `headroom_percent`, unless the pools would be as full anyway."""
    percent = max(
        (pool.settings.headroom_percent for pool in outlook.without.pools.values()), default=0
    )
    if not (percent and outlook.pods and outlook.after.offerings):
        return
    for resource in ("cpu_millis", "memory_bytes"):
        without, after = (_fullness(side, resource) for side in (outlook.without, outlook.after))
        if after > max(1 - percent / 100, without):
            text = (
                f"The nodes would be {after:.0%} requested, and `headroom_percent` asks that "
                f"{percent}% stay free."
            )
            yield Note("disruption", "unsafe", "headroom", text, ("headroom_percent",))
            return


def _fullness(side: PoolsAndNodes, resource: str) -> float:
    """Return the share that is requested, with today's DaemonSet and static pods on each node."""
    hosts = [host for pool in side.pools.values() for host in pool.hosts]
    moving: int = sum(getattr(pod.requests, resource) for pod in side.pods)
    requested: int = sum(getattr(host.requested, resource) for host in hosts)
    fixed = (requested - moving) * len(side.offerings) / len(hosts)
    return (moving + fixed) / max(side.allocatable(resource), 1)


OUTLOOK_GUARDS: tuple[Callable[[Outlook], Iterator[Note]], ...] = (
    _one_node,
    _memory_overcommit,
    memory_below_use,
    _unsized_pods,
    _headroom,
)


def expires_soon(pool: KarpenterPool) -> Iterator[Note]:
    """Object to a saving that expiry, which packs the pods anew, is about to bring anyway."""
    now = pool.cluster.now
    old = [host for host in pool.hosts if now - (host.node.created_at or now) > _OLD_NODE]
    # One that is overdue is held by something, so its expiry saves nothing.
    due = [host for host in old if timedelta(0) <= life_left(pool, host) <= _EXPIRES_SOON]
    if 2 * len(due) > len(pool.hosts):
        text = (
            f"{len(due):,} of its {count(len(pool.hosts), 'node')} expire within two days, and "
            "the pool may then shrink by itself. Wait until they have been replaced."
        )
        yield Note("cost", "unsafe", "expires-soon", text)
