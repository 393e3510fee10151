"""The rules that make a change unsafe, though it is valid and every pod has a place.

A person's plan gets each as a warning. nodeopt itself proposes nothing that breaks one.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from datetime import timedelta

from msgspec.structs import replace

from bot.impact.outlook import Outlook, Side
from bot.model import keys
from bot.model.notes import Level, Note, about, workloads_of
from bot.model.pods import Pod, Rules, Toleration
from bot.model.quantity import MIB
from bot.model.resources import Resources
from bot.model.samples import size_of
from bot.model.text import code, count, names
from bot.scheduling.launcher import Offering
from bot.scheduling.node_rules import suits
from bot.simulation.forecast.expiry import life_left
from bot.simulation.pool import KarpenterPool, Pool
from bot.simulation.removal import SPOT_CHOICES
from bot.simulation.spot_fit import unfit_for_spot

FEWEST_GROUP_SPOT_TYPES = 2

_MOST_MEMORY_LIMITS = 2  # times the allocatable memory
_UNSIZED_SHARE = 4  # one pod in four
_ASSUMED_BYTES = 256 * MIB
_TINY = 8  # a request this many times under its limit says little
_OLD_NODE = timedelta(days=7)
_EXPIRES_SOON = timedelta(days=2)


# What the pool may launch.


def adds_spot(before: Pool, after: Pool) -> bool:
    old, new = (any(o.capacity_type == "spot" for o in pool.allowed) for pool in (before, after))
    return new and not old and bool(before.allowed)


def spot_types(pool: Pool) -> list[str]:
    """List the Spot types that could hold any one of the pool's pods."""
    sizes = {pod.requests for pod in pool.pods} or {Resources()}
    largest = Resources(max(x.cpu_millis for x in sizes), max(x.memory_bytes for x in sizes), 1)
    probe = [Pod("", "", largest, rules=Rules(tolerations=(Toleration(operator="Exists"),)))]
    return [
        offering.instance.name
        for offering in pool.allowed
        if offering.capacity_type == "spot"
        and pool.launcher.site_for(probe, largest, offering) is not None
    ]


def _spot_without_handling(before: Pool, after: Pool) -> Iterator[Note]:
    """Managed groups and EKS Auto Mode drain an interrupted node themselves."""
    cluster = after.cluster
    if not (adds_spot(before, after) and after.kind == "nodepool") or after.auto_mode:
        return
    if cluster.lacks_interruption_queue:
        text = (
            "Karpenter has no interruption queue, so EC2 ends a Spot node before it is drained. "
            "Set `settings.interruptionQueue` in Karpenter's Helm values first."
        )
        yield Note("disruption", "unsafe", "no-interruption-queue", text)
    elif not (cluster.report.karpenter or cluster.report.termination_handlers):
        text = (
            "The report does not show Karpenter's Deployment, so nothing shows that a Spot node "
            "would be drained in time. It needs `settings.interruptionQueue`."
        )
        yield Note("disruption", "unsafe", "no-interruption-queue", text)


def _few_spot_types(before: Pool, after: Pool) -> Iterator[Note]:
    if not adds_spot(before, after):
        return
    types = spot_types(after)
    wanted = SPOT_CHOICES if after.kind == "nodepool" else FEWEST_GROUP_SPOT_TYPES
    if len(types) < wanted:
        which = f" ({names(types, 3)})" if types else ""
        text = (
            f"Only {count(len(types), 'Spot type')}{which} would hold its pods, so one shortage "
            f"could take many nodes at once. Allow at least {wanted}: more families, or more sizes."
        )
        yield Note("disruption", "unsafe", "few-spot-types", text)


def _unfit_for_spot(before: Pool, after: Pool) -> Iterator[Note]:
    if not (adds_spot(before, after) and (unfit := unfit_for_spot(before))):
        return
    reasons = " ".join(f"{code(workload)} {why}." for workload, why in list(unfit.items())[:5])
    more = f" So do {len(unfit) - 5:,} more." if len(unfit) > 5 else ""
    if after.kind == "nodepool":
        cure = f"Give those the node selector {code(f'{keys.CAPACITY_TYPE}: on-demand')} first."
    else:
        cure = "Move those to an On-Demand pool first."
    text = f"EC2 takes a Spot node back whatever the PDBs say. {reasons}{more} {cure}"
    yield Note("disruption", "unsafe", "spot-unsafe", text, about(unfit))


def _lost_daemons(before: Pool, after: Pool) -> Iterator[Note]:
    """Name the DaemonSets on today's nodes that some or all new nodes would go without."""
    if not (before.hosts and before.allowed and after.allowed):
        return
    added = list(set(after.allowed) - set(before.allowed))
    lost = []
    for workload, rules in _daemon_rules(before).items():
        is_on_all = all(suits(rules, host.node) for host in before.hosts)
        if _runs_on(before, rules, before.allowed) and not _runs_on(after, rules, after.allowed):
            lost.append(workload)
        elif is_on_all and not all(_runs_on(after, rules, [offering]) for offering in added):
            lost += [workload] if _runs_on(before, rules, before.allowed) else []
    if lost:
        text = (
            f"New nodes could go without {count(len(lost), 'DaemonSet')} that today's run, for "
            f"want of a toleration or a label: {names(lost)}. Let those run on the new nodes first."
        )
        yield Note("stranded", "unsafe", "daemonset-lost", text, about(lost))


def _daemon_rules(pool: Pool) -> dict[str, Rules]:
    running = {pod.workload_key: pod for host in pool.hosts for pod in host.daemons()}
    # A running pod's affinity names its own node, so only a template's is of use.
    rules = {
        workload: replace(pod.rules, node_affinity=None)
        for workload, pod in running.items()
        if not pod.static
    }
    for workload in pool.cluster.report.workloads:
        template = workload.template
        if template and any(suits(template.rules, host.node) for host in pool.hosts):
            rules[template.workload_key] = template.rules
    return {workload: found.node_only() for workload, found in rules.items()}


def _runs_on(pool: Pool, rules: Rules, offerings: list[Offering]) -> bool:
    probe = [Pod("", "", Resources(), rules=rules)]
    return any(pool.launcher.site_for(probe, Resources(), x) is not None for x in offerings)


POOL_GUARDS: tuple[Callable[[Pool, Pool], Iterator[Note]], ...] = (
    _spot_without_handling,
    _few_spot_types,
    _unfit_for_spot,
    _lost_daemons,
)


# What the pools should come to.


def _one_node(outlook: Outlook) -> Iterator[Note]:
    pools, after = outlook.without.pools.values(), outlook.after.offerings
    before = sum(len(pool.hosts) for pool in pools)
    if before < 2 or len(after) != 1 or after == outlook.without.offerings:
        return
    replicas = Counter(pod.workload_key for pod in outlook.pods if pod.controller and not pod.job)
    if replicated := about(workload for workload, number in replicas.items() if number > 1):
        text = (
            f"{before} nodes would become one, so one failure would take every replica of "
            f"{names(replicated)}. First give those a `topologySpreadConstraints` over "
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
    limits = sum(pod.memory_limit_bytes or pod.requests.memory_bytes for pod in outlook.pods)
    without, after = (side.allocatable("memory_bytes") for side in (outlook.without, outlook.after))
    return limits / max(without, 1), limits / max(after, 1)


def _memory_overcommit(outlook: Outlook) -> Iterator[Note]:
    before, after = memory_limits(outlook)
    if after <= max(before, _MOST_MEMORY_LIMITS) or not outlook.after.offerings:
        return
    greedy = workloads_of(
        pod
        for pod in outlook.pods
        if (pod.memory_limit_bytes or 0) > _MOST_MEMORY_LIMITS * pod.requests.memory_bytes
    )
    text = (
        f"Memory limits would go from {before:.0%} to {after:.0%} of allocatable, so a node could "
        f"run out. Bring the requests and limits of {names(greedy)} closer together first."
    )
    yield Note("disruption", "unsafe", "memory-overcommit", text, greedy)


def _unsized_pods(outlook: Outlook) -> Iterator[Note]:
    """Requests are all that the forecast sees, so they must be worth believing."""
    pods = outlook.pods
    before, after = (side.allocatable("memory_bytes") for side in (outlook.without, outlook.after))
    doubtful = [p for p in pods if not p.sized or _likely_bytes(p) > p.requests.memory_bytes]
    are_many = _UNSIZED_SHARE * sum(not pod.sized for pod in pods) >= len(pods)
    if doubtful and 0 < after < before and (are_many or sum(map(_likely_bytes, pods)) > after):
        text = (
            f"The nodes shrink only because {count(len(doubtful), 'pod')} of {len(pods)} request "
            f"little or nothing: {names(workloads_of(doubtful))}. Fuller nodes could run out of "
            "memory. Give those pods the requests that they need first."
        )
        yield Note("disruption", "unsafe", "unsized-pods", text, workloads_of(doubtful))


def _likely_bytes(pod: Pod) -> int:
    requested, limit = pod.requests.memory_bytes, pod.memory_limit_bytes
    if limit and requested * _TINY <= limit:
        return limit
    return _ASSUMED_BYTES if requested * _TINY <= _ASSUMED_BYTES and not limit else requested


def _headroom(outlook: Outlook) -> Iterator[Note]:
    """A change is not to blame for pools that would be as full without it."""
    percent = next((x.cluster.settings.headroom_percent for x in outlook.without.pools.values()), 0)
    if not (percent and outlook.pods and outlook.after.offerings):
        return
    for resource in ("cpu_millis", "memory_bytes"):
        without, after = (_fullness(outlook, s, resource) for s in (outlook.without, outlook.after))
        if after > max(1 - percent / 100, without):
            text = (
                f"The nodes would be {after:.0%} requested, and `headroom_percent` asks that "
                f"{percent}% stay free."
            )
            yield Note("disruption", "unsafe", "headroom", text)
            return


def _fullness(outlook: Outlook, side: Side, resource: str) -> float:
    """Each node carries what today's do in DaemonSet and static pods."""
    hosts = [host for pool in outlook.without.pools.values() for host in pool.hosts]
    moving: int = sum(getattr(pod.requests, resource) for pod in outlook.pods)
    requested: int = sum(getattr(host.requested, resource) for host in hosts)
    fixed = (requested - moving) * len(side.offerings) / len(hosts)
    return (moving + fixed) / max(side.allocatable(resource), 1)


OUTLOOK_GUARDS: tuple[Callable[[Outlook], Iterator[Note]], ...] = (
    _one_node,
    _memory_overcommit,
    _unsized_pods,
    _headroom,
)


def expires_soon(pool: KarpenterPool) -> Iterator[Note]:
    """Expiry packs the pods anew, so the pool may be about to save the same money by itself."""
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
