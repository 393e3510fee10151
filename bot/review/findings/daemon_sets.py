"""What DaemonSets cost a pool: room on every node, and sometimes the nodes themselves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

from bot.model import keys
from bot.model.history import LONG_PENDING
from bot.model.pods import Pod
from bot.model.resources import Resources
from bot.model.review import Finding
from bot.model.text import code, count, listed, money, names
from bot.pricing.prices import cents
from bot.scheduling.rejection import Rejection, Rule
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.pod_categories import (
    age,
    categories,
    daemon_requests,
    node_names,
    nodes_and_cost,
    only,
    types_field,
)
from bot.simulation.pool import Pool

# The share of a node from which they are worth a finding. Slots are cheaper than CPU and memory.
_HEAVY = {"cpu": 0.25, "memory": 0.25, "pods": 0.5}
_WORDS = {"cpu": "CPU", "memory": "memory", "pods": "pod slots"}

_PREEMPT = (
    "Set `priorityClassName: system-node-critical`, so that it evicts other pods, for which the "
    "autoscaler does add nodes."
)
_SHRINK = (
    "It would not fit even beside the other DaemonSets alone: request less, or use larger nodes."
)
_FREE_PORT = "Move it, or the pod that has the port, to another port."


def daemon_set_overhead(pool: Pool) -> Iterator[Finding]:
    taken = daemon_requests(pool.cluster)

    def share(host: Host, resource: str) -> float:
        offered = _amount(host.node.allocatable, resource)
        return _amount(taken[host.node.name], resource) / offered if offered else 0

    for resource, heavy in _HEAVY.items():
        hosts = [host for host in pool.hosts if share(host, resource) >= heavy]
        if len(hosts) < 2:  # one node cannot become fewer
            continue
        daemons = categories(pool.cluster).daemons[hosts[0].node.name]
        largest = sorted(daemons, key=lambda pod: -_amount(pod.requests, resource))[:3]
        least = min(share(host, resource) for host in hosts)
        detail = (
            f"DaemonSets take {least:.0%} or more of the {_WORDS[resource]} on "
            f"{count(len(hosts), 'node')}, led by {names(pod.workload_key for pod in largest)}. "
            "Every node pays for them again, so use fewer and larger nodes, or trim the DaemonSets."
        )
        yield Finding("daemonset-overhead", "saving", types_field(pool), None, detail)
        return


def daemon_set_opted_out(pool: Pool) -> Iterator[Finding]:
    opted_out = {blocker.pod for blocker in pool.blockers if blocker.reason == "do-not-disrupt"}
    daemons = categories(pool.cluster).daemons
    pods = [
        pod
        for node in (node_names(pool.hosts) if opted_out else ())
        for pod in daemons[node]
        if pod.key in opted_out and not pod.static
    ]
    if held := sorted({pod.node for pod in pods if pod.node}):
        detail = (
            f"{code(keys.DO_NOT_DISRUPT)} on DaemonSet {names(pod.workload_key for pod in pods)} "
            f"keeps Karpenter from consolidating {nodes_and_cost(held, pool.cluster)}, even when "
            "nothing else runs there. Remove the annotation from the pod template."
        )
        yield Finding("daemonset-opted-out", "saving", keys.DO_NOT_DISRUPT, only(held), detail)


def pending_daemon_sets(cluster: Cluster) -> Iterator[Finding]:
    """Yield one finding for each cure, however many DaemonSets and nodes need it."""
    waiting: dict[str, list[tuple[Pod, Host, Rejection]]] = defaultdict(list)
    for pod in cluster.report.pods:
        if pod.node or pod.terminating or not pod.controlled_by("DaemonSet"):
            continue
        host = _host_meant_for(pod, cluster)
        if not (host and host.usable) or age(pod.created_at, cluster) <= LONG_PENDING:
            continue
        rejection = cluster.scheduler.rejection(pod, host)
        if rejection and rejection.rule in (Rule.RESOURCES, Rule.HOST_PORT):
            waiting[_cure(pod, host, rejection, cluster)].append((pod, host, rejection))
    for cure, found in waiting.items():
        nodes = {host.node.name for _, host, _ in found}
        lacks = listed(sorted({_lack(rejection) for _, _, rejection in found}), 3)
        monthly = _cost_of_room(found, cluster) if cure == _PREEMPT else None
        detail = (
            f"DaemonSet {names(pod.workload_key for pod, _, _ in found)} is Pending on "
            f"{count(len(nodes), 'node')}, for lack of {lacks}: {names(nodes, 3)}. No autoscaler "
            f"adds or replaces a node for a DaemonSet's pod. {cure}"
        )
        if monthly:
            detail += f" That room costs about {money(monthly, cluster.currency)} a month."
        field = "priorityClassName" if cure == _PREEMPT else None
        yield Finding("daemonset-pending", "reliability", field, only(nodes), detail, monthly)


def _host_meant_for(pod: Pod, cluster: Cluster) -> Host | None:
    """Return the node that its affinity names (controller/daemon/util/daemonset_util.go)."""
    fields = (entry for term in pod.rules.node_affinity or () for entry in term.fields)
    name = next(
        (entry.values[0] for entry in fields if entry.operator == "In" and entry.values), ""
    )
    return cluster.scheduler.hosts.get(name)


def _cure(pod: Pod, host: Host, rejection: Rejection, cluster: Cluster) -> str:
    if rejection.rule is Rule.HOST_PORT:
        return _FREE_PORT
    room = host.node.allocatable - daemon_requests(cluster)[host.node.name]
    return _SHRINK if room.shortage(pod.requests) else _PREEMPT


def _lack(rejection: Rejection) -> str:
    if rejection.rule is Rule.HOST_PORT:
        return f"host port {code(rejection.subject)}"
    return _WORDS.get(rejection.subject) or code(rejection.subject)


def _cost_of_room(found: Sequence[tuple[Pod, Host, Rejection]], cluster: Cluster) -> Decimal | None:
    """Return each node's price, times the share of its scarce resource that the pod asks for."""
    total = Decimal(0)
    for pod, host, rejection in found:
        if (price := cluster.monthly(host.node)) is None:
            return None
        scarce = rejection.subject
        total += price * _amount(pod.requests, scarce) / _amount(host.node.allocatable, scarce)
    return cents(total)


def _amount(resources: Resources, name: str) -> int:
    return resources.amounts()[name]
