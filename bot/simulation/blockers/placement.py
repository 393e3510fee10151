"""Pods with nowhere else to go."""

from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace

from bot.model.pods import Pod, Toleration
from bot.model.resources import Resources
from bot.model.text import code, count, listed
from bot.scheduling.launcher import Launcher
from bot.scheduling.rejection import Rejection, Rule
from bot.scheduling.scheduler import Host
from bot.simulation.blockers.verdict import Verdict
from bot.simulation.cluster import Cluster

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


def nowhere_else(
    pod: Pod, cluster: Cluster, launchers: Collection[Launcher] = ()
) -> Verdict | None:
    scheduler = cluster.scheduler
    own = scheduler.hosts[pod.node or ""]
    if not pod.movable or scheduler.unreadable(pod):
        return None
    others = (host for host in cluster.destinations(pod) if host is not own)
    # Leaving its node can only help a pod without these, which spares most pods the trial.
    settled = not (pod.rules.affinity or pod.rules.spreads)
    if settled and any(scheduler.fits(pod, host) for host in others):
        return None
    with scheduler.trial():
        scheduler.unbind(own.pods[pod.key], own)
        if any(scheduler.fits(pod, h) for h in cluster.destinations(pod) if h is not own):
            return None
        if any(launcher.can_serve(pod, own) for launcher in launchers):
            return None
        rejections = rejections_of(pod, cluster, {own})
    unlaunchable = " No NodePool can launch a node for it." if launchers else ""
    if not rejections:
        return Verdict("only-node", f"There is no other ready node.{unlaunchable}", "Add a node.")
    reason, _, fix = _WORDS[_nearest_first(rejections)[0].rule]
    why = rejections_in_words(rejections)
    return Verdict(reason, f"It has nowhere else to go: {why}.{unlaunchable}", fix)


def rejections_of(pod: Pod, cluster: Cluster, leaving: set[Host]) -> Counter[Rejection]:
    hosts = (host for host in cluster.hosts if host.usable and host not in leaving)
    return Counter(filter(None, (cluster.scheduler.rejection(pod, host) for host in hosts)))


def rejections_in_words(rejections: Counter[Rejection]) -> str:
    phrases = (
        f"{count(rejections[each], 'node')} {_WORDS[each.rule][1].format(code(each.subject))}"
        for each in _nearest_first(rejections)
    )
    return listed(phrases, most=3)


def relieved(pod: Pod, reason: str) -> Pod:
    """The pod once the fix for `reason` is made."""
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
    """The nodes that passed the most filters tell what is really in the way."""
    order = list(Rule)
    return sorted(rejections, key=lambda r: (-order.index(r.rule), -rejections[r], r.subject))
