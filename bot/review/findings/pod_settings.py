"""Workload settings that cost nodes, or put them at risk."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bot.model import keys
from bot.model.pods import Pod
from bot.model.report import DisruptionBudget
from bot.model.review import Finding
from bot.model.text import code, count, names
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.pdbs import covered_by, never_allows, replicas_needed
from bot.simulation.pod_categories import Home, Nodes, home, home_of, nodes_and_cost, only
from bot.simulation.pool import KarpenterPool, Pool

_PDBS_IN_FULL = 5


class _BlockingBudget(NamedTuple):
    budget: DisruptionBudget
    nodes: list[str]


def pdb_never_allows(nodes: Nodes) -> Iterator[Finding]:
    cluster = nodes.cluster
    blocking = sorted(
        _blocking_budgets(cluster).get(home(nodes), ()), key=lambda entry: -len(entry.nodes)
    )
    for budget, held in blocking[:_PDBS_IN_FULL]:
        field = "minAvailable" if budget.max_unavailable is None else "maxUnavailable"
        # The prices of several would invite a sum, which is not what their fixes free together.
        extent = nodes_and_cost(held, cluster) if len(blocking) == 1 else count(len(held), "node")
        detail = _why_never(budget, extent, cluster)
        yield Finding("pdb-never-allows", "saving", field, only(held), detail)
    if rest := blocking[_PDBS_IN_FULL:]:
        held = sorted({node for entry in rest for node in entry.nodes})
        detail = (
            f"{count(len(rest), 'more PodDisruptionBudget')} can never allow an eviction from "
            f"{count(len(held), 'node')}: {names(_key(entry.budget) for entry in rest)}. "
            f"Add replicas, or set {code('maxUnavailable: 1')}."
        )
        yield Finding("pdb-never-allows", "saving", None, only(held), detail)


def missing_requests(nodes: Nodes) -> Iterator[Finding]:
    if pods := [pod for pod in nodes.pods if not pod.sized]:
        detail = (
            f"{count(len(pods), 'pod has', 'pods have')} no CPU or no memory request: "
            f"{names(pod.workload_key for pod in pods)}. The scheduler and the autoscalers leave "
            "no room for what is not requested, so tighter packing can starve the node. Set both "
            "requests, or give the namespace a LimitRange with defaults."
        )
        yield Finding("missing-requests", "reliability", "resources.requests", None, detail)


def karpenter_on_own_nodes(pool: Pool) -> Iterator[Finding]:
    # EKS runs the Karpenter that manages Auto Mode's nodes.
    if not isinstance(pool, KarpenterPool) or pool.spec.auto_mode:
        return
    if own := pool.node_names & {pod.node for pod in _karpenter_pods(pool.cluster)}:
        detail = (
            f"Karpenter's controller runs on {names(own)}, which it manages itself. If it loses "
            "its node, nothing may be left to launch the next. Run it on a node group or Fargate, "
            f"with a node affinity of {code(f'{keys.NODE_POOL} DoesNotExist')}."
        )
        yield Finding("karpenter-on-own-nodes", "reliability", "affinity", only(own), detail)


@once_per_cluster
def _blocking_budgets(cluster: Cluster) -> dict[Home, list[_BlockingBudget]]:
    blocking = defaultdict(list)
    homes = {node.name: home_of(node, cluster) for node in cluster.report.nodes}
    for budget in cluster.report.disruption_budgets:
        if not never_allows(budget, cluster):
            continue
        pods = (pod for group in covered_by(budget, cluster) for pod in group.pods)
        # A Job's budget is meant to hold it until it ends.
        lasting = (pod.node for pod in pods if pod.node and not pod.job)
        held: dict[Home, list[str]] = defaultdict(list)
        for node in sorted(set(lasting) & homes.keys()):
            held[homes[node]].append(node)
        for place, nodes in held.items():
            blocking[place].append(_BlockingBudget(budget, nodes))
    return blocking


def _why_never(budget: DisruptionBudget, extent: str, cluster: Cluster) -> str:
    covered = covered_by(budget, cluster)
    replicas = sum(group.fewest for group in covered)
    scalers = [group.scaler.name for group in covered if group.scaler]
    workloads = names((pod.workload_key for group in covered for pod in group.pods), 3)
    scale = count(replicas, "replica")
    if scalers:
        scale += f", the minimum of HPA {names(scalers)}"
    cure = f"{code('maxUnavailable: 1')}, which " + (
        "means downtime while the only pod moves" if replicas == 1 else "moves one pod at a time"
    )
    if needed := replicas_needed(budget, replicas):
        more = f"Raise {code('minReplicas')} to {needed}" if scalers else f"Run {needed} replicas"
        cure = f"{more}, or set {cure}"
    else:
        cure = f"Set {cure}"
    return (
        f"PodDisruptionBudget {code(_key(budget))} ({_setting(budget)}) never allows an eviction "
        f"of {workloads} at {scale}. That holds {extent}. {cure}."
    )


def _setting(budget: DisruptionBudget) -> str:
    if budget.max_unavailable is not None:
        return code(f"maxUnavailable: {budget.max_unavailable}")
    if budget.min_available is None:
        return "with no limit set"
    rounded = ", rounded up" if budget.min_available.endswith("%") else ""
    return code(f"minAvailable: {budget.min_available}") + rounded


def _key(budget: DisruptionBudget) -> str:
    return f"{budget.namespace}/{budget.name}"


@once_per_cluster
def _karpenter_pods(cluster: Cluster) -> list[Pod]:
    karpenter = cluster.report.karpenter
    if karpenter is None:
        return []
    near = (pod for pod in cluster.report.pods if pod.namespace == karpenter.namespace)
    return [
        pod for pod in near if pod.movable and pod.workload and pod.workload.name == karpenter.name
    ]
