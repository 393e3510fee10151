"""What DaemonSets cost a pool: room on every node, and sometimes the nodes themselves."""

from collections.abc import Iterator

from bot.model import keys
from bot.model.resources import Resources
from bot.model.review import Finding
from bot.model.text import code, count, names
from bot.scheduling.scheduler import Host
from bot.simulation.census import (
    census,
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


def daemon_set_overhead(pool: Pool) -> Iterator[Finding]:
    taken = daemon_requests(pool.cluster)

    def share(host: Host, resource: str) -> float:
        offered = _amount(host.node.allocatable, resource)
        return _amount(taken[host.node.name], resource) / offered if offered else 0

    for resource, heavy in _HEAVY.items():
        hosts = [host for host in pool.hosts if share(host, resource) >= heavy]
        if len(hosts) < 2:  # one node cannot become fewer
            continue
        daemons = census(pool.cluster).daemons[hosts[0].node.name]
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
    opted_out = {each.pod for each in pool.blockers if each.reason == "do-not-disrupt"}
    daemons = census(pool.cluster).daemons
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


def _amount(resources: Resources, name: str) -> int:
    return resources.amounts()[name]
