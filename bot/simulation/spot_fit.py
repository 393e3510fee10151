"""Whether a pool's pods can take a Spot interruption, which no opt-out or budget can refuse."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from bot.model import keys
from bot.model.labels import Requirement, Selector
from bot.model.nodes import Node
from bot.model.pods import Owner, Pod
from bot.model.text import code, names
from bot.simulation.blockers.karpenter import opted_out
from bot.simulation.cluster import Cluster
from bot.simulation.evictions import kept_volumes, local_claims, replicas_of
from bot.simulation.once import once_per_cluster
from bot.simulation.pdbs import covered_by
from bot.simulation.pool import KarpenterPool, Pool

_LONGEST_SHUTDOWN_SECONDS = 120  # EC2's notice
_CORE_DNS = "kube-system/coredns"


def why_not_spot(pool: Pool) -> str | None:
    """Return a sentence that names what keeps the pool off Spot, or None when Spot fits."""
    if pool.hosts and "Pod" not in pool.cluster.report.kinds:
        return "The report has no pods, so nothing shows that they can take an interruption."
    return next((f"{code(name)} {why}." for name, why in unfit_for_spot(pool).items()), None)


def unfit_for_spot(pool: Pool, system: Collection[str] = ()) -> dict[str, str]:
    """Return each workload that must not land on Spot, and why. One that is pinned cannot.

    `system` names the pools that share pods with this one.
    """
    cluster, unfit = pool.cluster, dict[str, str]()
    at_stake, budgets = list(_pods_at_stake(pool)), _budgets_at_zero(cluster)
    for pod in at_stake:
        workload = pod.workload_key
        if workload in unfit or is_pinned(pod):
            continue
        if why := _fragility(pod, cluster):
            unfit[workload] = why
        elif budget := budgets.get(pod.key):
            unfit[workload] = f"is held by PodDisruptionBudget {code(budget)}, now at zero"
        elif workload == _CORE_DNS and _leaves_no_dns({pool.name, *system}, cluster):
            unfit[workload] = "is the cluster's DNS, and all its replicas could be on Spot"
    earlier = dict.fromkeys(
        cluster.history.opted_out_on(pool.name), "opted out of disruption this week"
    )
    # Its owners chose not to have pods evicted, and these would lose their work.
    if isinstance(pool, KarpenterPool) and not pool.spec.evicts_to_consolidate:
        why = "would lose its work, and the pool shelters it from eviction"
        earlier = dict.fromkeys(cluster.history.jobs_on(pool.name), why) | earlier
    for pod, why in _fragile_templates(cluster):
        if pool.launcher.serves_anywhere(pod):
            earlier.setdefault(pod.workload_key, why)
    pinned = {pod.workload_key for pod in at_stake if is_pinned(pod)} | _pinned_templates(cluster)
    return unfit | {name: earlier[name] for name in sorted(earlier.keys() - unfit.keys() - pinned)}


def unfit_visitors(pool: Pool) -> dict[str, str]:
    """Return each workload that runs on other On-Demand nodes, is unfit for Spot, and could come.

    NodePools that share pods are left out: each is judged whole, as the pool itself is.
    """
    return {
        pod.workload_key: f"{why}, and its next pod could land here"
        for pod, node, why in _fragile_pods(pool.cluster)
        if node.pool != pool.name
        and not (node.node_pool and isinstance(pool, KarpenterPool))
        and not _can_fall_back(pod, node, pool.cluster)
        and pool.launcher.serves_anywhere(pod)
    }


def _can_fall_back(pod: Pod, home: Node, cluster: Cluster) -> bool:
    """Tell whether it is a replicated autoscaler that could return to a node group.

    An autoscaler is unfit for Spot because only it could launch a node for itself. One that lives
    on a group needs no new node, and its other replica leads meanwhile.
    """
    return _is_autoscaler(pod, cluster) and not home.node_pool and replicas_of(pod, cluster) > 1


def _is_autoscaler(pod: Pod, cluster: Cluster) -> bool:
    autoscalers = filter(None, (cluster.report.karpenter, cluster.report.cluster_autoscaler))
    return any(pod.workload_key == found.workload_key for found in autoscalers)


def spot_requests(pods: Iterable[Pod]) -> Counter[str]:
    """Return the millicores that may go to Spot, by workload."""
    requests: Counter[str] = Counter()
    for pod in pods:
        if not is_pinned(pod):
            requests[pod.workload_key] += pod.requests.cpu_millis
    return requests


def spot_allowance(pool: Pool) -> int:
    """Return the millicores of its pods that `max_spot_percent` lets go to Spot."""
    return sum(pod.requests.cpu_millis for pod in pool.pods) * pool.settings.max_spot_percent // 100


@once_per_cluster
def _pinned_templates(cluster: Cluster) -> set[str]:
    """Return the names under which every workload, of whatever kind, is pinned."""
    pods = [found.pod_template.pod for found in cluster.report.workloads if found.pod_template]
    free = {pod.workload_key for pod in pods if not (pod.daemon or is_pinned(pod))}
    return {pod.workload_key for pod in pods if is_pinned(pod)} - free


def _leaves_no_dns(pools: Collection[str], cluster: Cluster) -> bool:
    nodes = _dns_nodes(cluster)
    return all(node.pool in pools or node.capacity_type == "spot" for node in nodes)


@once_per_cluster
def _dns_nodes(cluster: Cluster) -> list[Node]:
    hosts = cluster.scheduler.hosts
    running = (pod for pod in cluster.report.pods if pod.namespace == "kube-system" and pod.movable)
    dns = (pod for pod in running if pod.workload_key == _CORE_DNS)
    return [hosts[pod.node].node for pod in dns if pod.node in hosts]


@once_per_cluster
def _fragile_templates(cluster: Cluster) -> list[tuple[Pod, str]]:
    """Return the next pod of each workload that runs none now and is unfit, such as a CronJob's."""
    found = []
    for workload in cluster.report.workloads:
        if workload.pod_template is None or not (workload.schedule or workload.replicas == 0):
            continue
        owner, template = Owner(workload.kind, workload.name), workload.pod_template.pod
        pod = replace(template, controller=owner, workload=owner, claims=(), ephemeral_claims=())
        if replicas_of(pod, cluster) or is_pinned(pod):
            continue
        if why := _fragility(pod, cluster):
            found.append((replace(pod, rules=pod.rules.node_only()), why))
    return found


@once_per_cluster
def _fragile_pods(cluster: Cluster) -> list[tuple[Pod, Node, str]]:
    """Return a pod of each unfit workload on each On-Demand pool, if it could move elsewhere."""
    found = {}
    for host in cluster.hosts:
        node = host.node
        if node.capacity_type == "spot" or node.labels.get(keys.COMPUTE_TYPE) == "fargate":
            continue
        for pod in host.movable():
            found[node.pool or "", pod.workload_key, pod.controller] = pod, node
    fragile = []
    for pod, node in found.values():
        if not pod.controller or is_pinned(pod) or (pod.claims and local_claims(pod, cluster)):
            continue
        if why := _fragility(pod, cluster):
            anywhere = replace(pod, rules=pod.rules.node_only(), claims=(), ephemeral_claims=())
            fragile.append((anywhere, node, why))
    return fragile


def _pods_at_stake(pool: Pool) -> Iterator[Pod]:
    for host in sorted(pool.hosts, key=lambda host: host.node.name):
        for _, pod in sorted(host.pods.items()):
            if not pod.controlled_by("DaemonSet") and not pod.terminating:
                yield pod


def is_pinned(pod: Pod) -> bool:
    """Tell whether its node selector, or every term of its affinity, rules Spot out."""

    def rules_out_spot(entries: Selector) -> bool:
        return any(map(_rules_out_spot, entries))

    terms = pod.rules.node_affinity
    by_affinity = bool(terms) and all(rules_out_spot(term.labels) for term in terms or ())
    return by_affinity or rules_out_spot(pod.rules.node_selector)


def _rules_out_spot(entry: Requirement) -> bool:
    if entry.key == keys.GROUP_CAPACITY_TYPE:  # which Karpenter's nodes lack
        return not (entry.allows("SPOT") or entry.allows(None))
    return entry.key == keys.CAPACITY_TYPE and not entry.allows("spot")


def _fragility(pod: Pod, cluster: Cluster) -> str | None:
    if pod.static:
        return "is a static pod, which no other node would start"
    if _is_autoscaler(pod, cluster):
        return "is the autoscaler, which must be up to replace an interrupted node"
    if pod.controller is None:
        return "has no controller to recreate it"
    if opted_out(pod, cluster):
        return f"opts out of disruption with {code(keys.DO_NOT_DISRUPT)}"
    if pod.annotations.get(keys.SAFE_TO_EVICT) == "false":
        return f"is annotated {code(f'{keys.SAFE_TO_EVICT}: false')}"
    claims = local_claims(pod, cluster) if pod.claims else []
    if volumes := [*claims, *kept_volumes(pod, pod.local_volumes)]:
        return f"keeps data on its node, in {names(volumes)}"
    is_stateful = pod.controlled_by("StatefulSet") or pod.claims
    if is_stateful and not pod.job and replicas_of(pod, cluster) == 1:
        return "is stateful, and has one replica"
    if pod.grace_seconds > _LONGEST_SHUTDOWN_SECONDS:
        return f"asks for {pod.grace_seconds:,} seconds to stop, and EC2 gives two minutes"
    return None


@once_per_cluster
def _budgets_at_zero(cluster: Cluster) -> dict[str, str]:
    """Return the name of the budget that holds each pod, by the pod's key."""
    return {
        pod.key: budget.name
        for budget in cluster.report.disruption_budgets
        if budget.disruptions_allowed <= 0
        for covered in covered_by(budget, cluster)
        for pod in covered.pods
    }
