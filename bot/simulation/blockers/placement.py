"""Pods with nowhere else to go."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from bot.model.pods import Pod, Toleration
from bot.model.resources import Resources
from bot.model.text import code, count, listed
from bot.scheduling.launcher import Launcher
from bot.scheduling.rejection import Rejection, Rule
from bot.scheduling.scheduler import Host
from bot.simulation.blockers.eviction import Verdict
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster

# Each rule's reason, how it rules a node out, and its fix.
_WORDS = {
    Rule.NODE_SELECTOR: (
        "node-selector",
        "not matching {}",
        "Loosen its node selector or affinity.",
    ),
    Rule.TAINT: ("taint", "tainted {}", "Let it tolerate the taint."),
    Rule.VOLUME: (
        "volume",
        "out of reach of its claim {}",
        "Move its data to a volume that other nodes can reach.",
    ),
    Rule.HOST_PORT: ("host-port", "with port {} taken", "Use a Service in place of the host port."),
    Rule.POD_AFFINITY: (
        "pod-affinity",
        "without the pods that it must share {} with",
        "Make the affinity preferred.",
    ),
    Rule.POD_ANTI_AFFINITY: (
        "pod-anti-affinity",
        "barred by anti-affinity on {}",
        "Make the anti-affinity preferred, or run fewer replicas.",
    ),
    Rule.TOPOLOGY_SPREAD: (
        "topology-spread",
        "over its `maxSkew` on {}",
        "Raise `maxSkew`, or use `ScheduleAnyway`.",
    ),
    Rule.ATTACH_LIMIT: (
        "attach-limit",
        "at the attach limit of {}",
        "Use types that attach more volumes.",
    ),
    Rule.RESOURCES: ("no-room", "short of {}", "Lower its requests, if it uses less."),
}
PLACEMENT_REASONS = {reason for reason, _, _ in _WORDS.values()} | {"only-node"}

_NEARBY = 100  # nodes tried before asking for a new one, which is quicker than trying them all
# Whether a pod has a place is always settled on every node. Saying why not draws on these steps:
# one is a pod against a node, and every pod of the cluster has an equal share.
_STEPS = 2_000_000
_FEWEST_ASKED = 50


@dataclass
class _Roomy:
    """In one state of the scheduler, the destinations with room for each size of pod."""

    version: int = 0
    hosts: dict[tuple[int, Resources], list[Host]] = field(default_factory=dict)


@once_per_cluster
def _roomy(cluster: Cluster) -> _Roomy:
    return _Roomy()


def nowhere_else(
    pod: Pod, cluster: Cluster, launchers: Collection[Launcher] = ()
) -> Verdict | None:
    scheduler = cluster.scheduler
    own = scheduler.hosts[pod.node or ""]
    if not pod.movable or scheduler.unreadable(pod):
        return None
    destinations, version = cluster.destinations(pod), scheduler.version

    def fits_one(hosts: list[Host]) -> bool:
        return scheduler.first_host(pod, (host for host in hosts if host is not own)) is not None

    nearby = destinations[:_NEARBY]
    # Leaving its node can only help a pod without these, which spares most pods the trial.
    if not (pod.rules.affinity or pod.rules.spreads) and fits_one(nearby):
        return None
    with scheduler.trial():
        scheduler.unbind(own.pods[pod.key], own)
        if fits_one(nearby) or any(launcher.can_serve(pod, own) for launcher in launchers):
            return None
        if fits_one(_far_with_room(pod, cluster, version)):
            return None
        most = max(_STEPS // len(cluster.report.pods), _FEWEST_ASKED)
        asked = _sample(destinations, cluster.hosts, most)
        rejections = _rejections_among(asked, pod, cluster, {own})
    unlaunchable = " No NodePool can launch a node for it." if launchers else ""
    if not rejections:
        return Verdict("only-node", f"There is no other ready node.{unlaunchable}", "Add a node.")
    reason, _, fix = _WORDS[_nearest_first(rejections)[0].rule]
    why = rejections_in_words(rejections)
    if len(cluster.hosts) > most:
        why += ", in a sample of the nodes"
    return Verdict(reason, f"It has nowhere else to go: {why}.{unlaunchable}", fix)


def _far_with_room(pod: Pod, cluster: Cluster, version: int) -> list[Host]:
    """Return the destinations past the nearby ones that have room. A full cluster has few."""
    known, destinations = _roomy(cluster), cluster.destinations(pod)
    if known.version != version:
        known.version, known.hosts = version, {}
    key = (id(destinations), pod.requests)
    if key not in known.hosts:
        far = destinations[_NEARBY:]
        known.hosts[key] = [host for host in far if not host.free.shortage(pod.requests)]
    return known.hosts[key]


def _sample(destinations: list[Host], hosts: list[Host], most: int) -> list[Host]:
    """Return evenly spaced hosts, and as many destinations, which come nearest to fitting."""
    if len(hosts) <= most:
        return hosts
    spaced = (some[:: 2 * len(some) // most + 1] for some in (destinations, hosts))
    return list(dict.fromkeys(host for some in spaced for host in some))


def rejections_of(pod: Pod, cluster: Cluster, leaving: set[Host]) -> Counter[Rejection]:
    return _rejections_among(cluster.hosts, pod, cluster, leaving)


def _rejections_among(
    hosts: list[Host], pod: Pod, cluster: Cluster, leaving: set[Host]
) -> Counter[Rejection]:
    staying = (host for host in hosts if host.usable and host not in leaving)
    return Counter(filter(None, cluster.scheduler.rejections(pod, staying)))


def rejections_in_words(rejections: Counter[Rejection]) -> str:
    phrases = (
        f"{count(rejections[why], 'node')} {_WORDS[why.rule][1].format(code(why.subject))}"
        for why in _nearest_first(rejections)
    )
    return listed(phrases, most=3)


def relieved(pod: Pod, reason: str) -> Pod:
    """Return the pod as it would be once the fix for `reason` is made."""
    rules, requests = pod.rules, pod.requests
    match reason:
        case "node-selector":
            return replace(pod, rules=replace(rules, node_selector=(), node_affinity=None))
        case "host-port":
            return replace(pod, rules=replace(rules, host_ports=()))
        case "pod-affinity":
            return replace(pod, rules=replace(rules, affinity=()))
        case "pod-anti-affinity":  # without labels, its other replicas stop avoiding it too
            return replace(pod, rules=replace(rules, anti_affinity=()), labels={})
        case "topology-spread":
            return replace(pod, rules=replace(rules, spreads=()))
        case "taint":
            return replace(pod, rules=replace(rules, tolerations=(Toleration(operator="Exists"),)))
        case "volume" | "attach-limit":
            return replace(pod, claims=())
        case "no-room":
            return replace(pod, requests=Resources(requests.cpu_millis, requests.memory_bytes, 1))
    return pod


def _nearest_first(rejections: Counter[Rejection]) -> list[Rejection]:
    """Sort the rejections by how many filters came before: the last is really in the way."""
    order = list(Rule)
    return sorted(rejections, key=lambda r: (-order.index(r.rule), -rejections[r], r.subject))
