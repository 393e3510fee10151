"""Pods that do no work, and only keep room free for others."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal

from bot.model.blockers import Blocker
from bot.model.pods import Owner, Pod
from bot.model.quantity import spelt_bytes, spelt_cpu
from bot.model.resources import Resources
from bot.model.review import Finding
from bot.model.text import count, money, names
from bot.review.blockers.fix_savings import STEPS, FixSavings, FreedNodes, Steps
from bot.scheduling.scheduler import Host
from bot.simulation.blockers.cluster_autoscaler import is_expendable
from bot.simulation.cluster import Cluster
from bot.simulation.pod_categories import nodes_and_cost, only

_NAME = re.compile(
    r"over-?provision|place-?holder|balloon|head-?room|ballast"
    r"|\b(pause|spare|dummy|capacity-(buffer|reserv\w+)|warm-?(pool|up))\b"
)
_PAUSE = re.compile(r"(.*/)?pause(-\w+)?([:@][^/]*)?")
# Where pause is not to hand, people run `sleep` in one of these. So do real jobs.
_SHELL = re.compile(r"(.*/)?(busybox|alpine)([:@][^/]*)?")
_MOST_NODES_SIMULATED = 200


def placeholder_pods(blockers: Sequence[Blocker], fix_savings: FixSavings) -> Iterator[Finding]:
    """Yield one finding for all of them, priced by the nodes that would go without them."""
    cluster = fix_savings.cluster
    placed = _placeholders(cluster)
    pods = [pod for on_host in placed.values() for pod in on_host]
    own = {pod.key for pod in pods}
    blocked = {blocker.node for blocker in blockers if blocker.pod not in own}
    hosts = [host for host in placed if host.node.name not in blocked]
    hosts.sort(key=lambda host: len(host.movable()) - len(placed[host]))
    tried = fix_savings.affordable(hosts[:_MOST_NODES_SIMULATED], Steps(STEPS))
    held = {blocker.node for blocker in blockers}
    anyway = _free([host for host in tried if host.node.name not in held], fix_savings)
    with cluster.scheduler.trial():
        for host, on_host in placed.items():
            for pod in on_host:
                cluster.scheduler.unbind(pod, host)
        emptied = {host.node.name for host in tried if not host.movable()}
        without = _free(tried, fix_savings)
    monthly = None
    if without.monthly is not None and anyway.monthly is not None:
        monthly = without.monthly - anyway.monthly
    if (len(without.nodes) - len(anyway.nodes) if monthly is None else monthly) <= 0:
        return
    alone = sorted(emptied.intersection(without.nodes))
    room = Resources.total(pod.requests for pod in pods)
    detail = (
        f"{count(len(pods), 'placeholder pod')} of {names(pod.workload_key for pod in pods)} "
        f"{'keeps' if len(pods) == 1 else 'keep'} {spelt_cpu(room.cpu_millis)} CPU and "
        f"{spelt_bytes(room.memory_bytes)} free as headroom. {_cost(alone, monthly, cluster)} "
        "If new pods can wait for a node, run fewer, or run them only in the busy hours."
    )
    if untried := len(hosts) - len(tried):
        detail += f" They may hold more: the search left out {count(untried, 'node')}."
    yield Finding("placeholder-pods", "saving", "replicas", only(without.nodes), detail, monthly)


def _free(hosts: Sequence[Host], fix_savings: FixSavings) -> FreedNodes:
    clear = [host for host in hosts if not fix_savings.lasting_obstacles(host)]
    return fix_savings.free(clear, lambda pod: pod)


def _cost(alone: Sequence[str], monthly: Decimal | None, cluster: Cluster) -> str:
    amount = money(monthly, cluster.currency)
    if not alone:
        price = "" if monthly is None else f", for {amount} a month less"
        return f"Without them, the pods beside them would run on fewer or smaller nodes{price}."
    held = f"They alone hold {nodes_and_cost(alone, cluster)}."
    if monthly is None or amount in held:
        return held
    return f"{held} Without them, the cluster's nodes would cost {amount} a month less."


def _placeholders(cluster: Cluster) -> dict[Host, list[Pod]]:
    images: dict[tuple[str, Owner | None], list[str]] = defaultdict(list)
    for live in cluster.report.containers or ():
        if live.container.role == "main":
            images[live.namespace, live.workload].append(live.container.image)
    verdicts: dict[tuple[str, int], bool] = {}
    found = defaultdict(list)
    for host in cluster.hosts:
        autoscaler = cluster.autoscaler_of(host.node)
        for pod in host.movable() if autoscaler and host.node.deleted_at is None else ():
            # The Cluster Autoscaler keeps no node for a pod below its cutoff.
            if autoscaler == "cluster-autoscaler" and is_expendable(pod, cluster):
                continue
            if (key := (pod.workload_key, pod.priority)) not in verdicts:
                own = images[pod.namespace, pod.workload or Owner("Pod", pod.name)]
                verdicts[key] = _is_placeholder(pod, own, cluster)
            if verdicts[key]:
                found[host].append(pod)
    return found


def _is_placeholder(pod: Pod, images: Sequence[str], cluster: Cluster) -> bool:
    """Ask for two of three signs, since real work may have any one of them."""
    yields = pod.priority < 0
    idles = any(map(_PAUSE.fullmatch, images))
    sleeps = bool(images) and all(map(_SHELL.fullmatch, images)) and not pod.job
    words = [pod.workload_key, *pod.labels.values()]
    if pod.workload:
        workload = cluster.workloads.get((pod.namespace, pod.workload.kind, pod.workload.name))
        if workload and workload.pod_template:
            words.append(workload.pod_template.priority_class or "")
    named = bool(_NAME.search(" ".join(words).lower()))
    return sum((yields, idles or sleeps, named)) >= 2
