"""Patches to workloads, budgets, HPAs and autoscalers: the pools they reach, and their rollout."""

import shlex
from collections.abc import Iterator, Sequence

from bot import kinds
from bot.kinds.workload import owner_of
from bot.model.nodes import Node
from bot.model.notes import Note, about
from bot.model.patches import AUTOSCALER, NODE_GROUP, NODE_POOL, WORKLOADS, Patch, Target
from bot.model.pods import Pod
from bot.model.report import ClusterReport
from bot.model.text import code, count, names
from bot.simulation.cluster import Cluster
from bot.simulation.evictions import host_data, single_replicas
from bot.simulation.pdbs import covered_by
from bot.simulation.week import Week


def with_pods_patched(week: Week, patches: tuple[Patch, ...]) -> Week:
    def patch(report: ClusterReport) -> ClusterReport:
        return kinds.apply(kinds.Objects(report, {}), patches).report

    return week.patched(patches, patch) if patches else week


def pools_reached(before: Cluster, after: Cluster) -> list[Target]:
    """List the pools whose pods, budgets or autoscaler differ between two sides of a change."""
    if before is after:
        return []
    old, new = before.report, after.report
    unchanged = set(map(id, old.pods)) & set(map(id, new.pods))
    pods = [pod for pod in (*old.pods, *new.pods) if id(pod) not in unchanged]
    budgets = set(map(id, old.disruption_budgets)) & set(map(id, new.disruption_budgets))
    for side in (before, after):
        changed = (x for x in side.report.disruption_budgets if id(x) not in budgets)
        pods += (pod for x in changed for covered in covered_by(x, side) for pod in covered.pods)
    hosting = {pod.node for pod in pods}

    def is_reached(node: Node) -> bool:
        if node.node_pool:
            return node.name in hosting or old.karpenter != new.karpenter
        return node.name in hosting or old.cluster_autoscaler != new.cluster_autoscaler

    nodes = [node for node in new.nodes if node.deleted_at is None and is_reached(node)]
    pools = {Target(NODE_POOL, x.node_pool) for x in nodes if x.node_pool in after.launchers}
    groups = {Target(NODE_GROUP, x.node_group) for x in nodes if x.node_group and not x.node_pool}
    return sorted(pools | groups)


def pod_change_notes(patches: Sequence[Patch], cluster: Cluster) -> Iterator[Note]:
    """Say what the rollout itself does, before any node goes."""
    targets = list(kinds.by_target(patches))
    workloads = {target for target in targets if target.kind in WORKLOADS}
    yield from _restarts(workloads, cluster)
    if workloads and any(target.makes_nodes for target in targets):
        step = (
            "Deploy the workloads before the pool, if they are synced apart. Until they have their "
            "new template, nothing keeps their pods off the new nodes."
        )
        yield Note("disruption", "step", "pins-first", step)
    for target in targets:
        if target.kind == AUTOSCALER:
            text = (
                f"The autoscaler {code(target.name)} restarts, and the new setting holds for all "
                "its pools."
            )
            yield Note("disruption", "notice", "restarts-autoscaler", text, (target.name,))


def _restarts(workloads: set[Target], cluster: Cluster) -> Iterator[Note]:
    if not (namespaces := {target.namespace for target in workloads}):
        return
    in_reach = (pod for pod in cluster.report.pods if pod.namespace in namespaces)
    # A CronJob's running pods are left to finish.
    pods = [pod for pod in in_reach if owner_of(pod) in workloads and not pod.job]
    if not (restarted := about(pod.workload_key for pod in pods)):
        return
    text = f"The merge restarts {count(len(pods), 'pod')} of {names(restarted)}."
    yield Note("disruption", "notice", "restarts-pods", text, restarted)
    if alone := about(single_replicas([x for x in pods if _stops_first(x, cluster)], cluster)):
        text = f"With one replica, these are down while they restart: {names(alone)}."
        yield Note("disruption", "warning", "restart-downtime", text, alone)
    moving = [pod for pod in pods if host_data(pod) and not pod.daemon]
    if stateful := about(pod.workload_key for pod in moving):
        text = (
            f"A restart may put {names(stateful)} on another node, away from the data in a "
            "writable `hostPath`. Move the data first."
        )
        yield Note("disruption", "unsafe", "restart-loses-data", text, stateful)
    first = min(target for target in workloads if f"{target.namespace}/{target.name}" in restarted)
    words = ["kubectl", "rollout", "status", "-n", first.namespace, f"{first.kind}/{first.name}"]
    others = ", and so on" if len(restarted) > 1 else ""
    step = f"See that each rollout ends: {code(shlex.join(words))}{others}."
    yield Note("disruption", "step", "watch-rollouts", step)


def _stops_first(pod: Pod, cluster: Cluster) -> bool:
    """Tell whether its workload ends a pod before it starts the next."""
    assert pod.workload
    workload = cluster.workloads.get((pod.namespace, pod.workload.kind, pod.workload.name))
    strategy = workload.update_strategy if workload else None
    return strategy is None or strategy.max_surge in (None, "0", "0%")
