"""Patches to workloads, budgets, HPAs and autoscalers: the pools they reach, and their rollout."""

import shlex
from collections.abc import Iterator, Sequence
from typing import TypeVar

from bot import kinds
from bot.impact.evictions import data_notes, node_data_notes
from bot.impact.rescheduling import RolledOut, rolled_out
from bot.kinds import autoscaler
from bot.kinds.pods import owner_of, pods_by_owner
from bot.kinds.scaler import workload_of
from bot.kinds.workload import REPLICAS
from bot.model import keys
from bot.model.nodes import Node
from bot.model.notes import Note, about
from bot.model.patches import AUTOSCALER, NODE_GROUP, NODE_POOL, SCALER, WORKLOADS, Patch, Target
from bot.model.pods import Pod
from bot.model.text import code, count, names
from bot.simulation.blockers import blockers_of
from bot.simulation.cluster import Cluster
from bot.simulation.evictions import host_data, single_replicas
from bot.simulation.pdbs import covered_by
from bot.simulation.week import Moment, Week

T = TypeVar("T")

KEEP_OFF_GROUPS = f"Annotate those pods {code(f'{keys.SAFE_TO_EVICT}: false')} first."


def with_pods_patched(
    week: Week, patches: tuple[Patch, ...], of_pools: tuple[Patch, ...] = ()
) -> Week:
    """Return the week once the patches are rolled out. `of_pools` decide what can be launched."""
    if not patches:
        return week
    groups = week.groups
    # The levers try many patches to pools beside one set of pins, which move no pod.
    alone = week.patched(patches, lambda moment: rolled_out(moment, patches, (), groups))
    may_launch = any(patch.target.kind == SCALER or patch.path == REPLICAS for patch in patches)
    assert isinstance(alone.newest, RolledOut)
    if not (of_pools and (may_launch or alone.newest.is_rescheduled)):
        return alone
    return week.patched(
        (patches, of_pools), lambda moment: rolled_out(moment, patches, of_pools, groups)
    )


def pods_reached(moment: RolledOut) -> tuple[list[Pod], list[Pod]]:
    """Return the pods that change, or whose budget or HPA does: as they were, and as they are."""
    sides = (moment.unpatched.cluster, moment.cluster)
    reports = [side.report for side in sides]
    budgets = _differing(*(report.disruption_budgets for report in reports))
    scalers = _differing(*(report.horizontal_autoscalers for report in reports))
    scaled = set(map(workload_of, scalers))
    found = []
    for side, changed in zip(sides, moment.changed, strict=True):
        pods = [*changed]
        pods += (
            pod
            for budget in budgets
            for covered in covered_by(budget, side)
            for pod in covered.pods
        )
        for own in pods_by_owner(side.report, scaled).values() if scaled else ():
            pods += own
        found.append(pods)
    return found[0], found[1]


def _differing(old: Sequence[T], new: Sequence[T]) -> list[T]:
    same = set(map(id, old)) & set(map(id, new))
    return [record for record in (*old, *new) if id(record) not in same]


def pools_reached(moment: Moment) -> list[Target]:
    """List the pools whose pods, budgets or autoscaler a change makes differ."""
    if not isinstance(moment, RolledOut):
        return []
    after = moment.cluster
    old, new = moment.unpatched.cluster.report, after.report
    hosting = {pod.node for pods in pods_reached(moment) for pod in pods}

    def is_reached(node: Node) -> bool:
        if node.node_pool:
            return node.name in hosting or old.karpenter != new.karpenter
        return node.name in hosting or old.cluster_autoscaler != new.cluster_autoscaler

    def is_known(node: Node) -> bool:
        return node.node_pool in after.launchers or node.name in moment.launched

    nodes = [node for node in new.nodes if node.deleted_at is None and is_reached(node)]
    pools = {
        Target(NODE_POOL, node.node_pool) for node in nodes if node.node_pool and is_known(node)
    }
    groups = {
        Target(NODE_GROUP, node.node_group)
        for node in nodes
        if node.node_group and not node.node_pool
    }
    return sorted(pools | groups)


def pod_change_notes(patches: Sequence[Patch], cluster: Cluster) -> Iterator[Note]:
    """Say what the rollout itself does, before any node goes."""
    targets = list(kinds.by_target(patches))
    templates = (patch for patch in patches if patch.path not in ((), REPLICAS))
    workloads = {patch.target for patch in templates if patch.target.kind in WORKLOADS}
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
    scaler = cluster.report.cluster_autoscaler
    if scaler and autoscaler.target_of(scaler) in targets:
        yield from _data_outside_pools(cluster)


def _data_outside_pools(cluster: Cluster) -> Iterator[Note]:
    """Name the data on self-managed nodes, which the Cluster Autoscaler's settings reach too."""
    exposed = [
        host
        for host in cluster.hosts
        if not host.node.pool
        and cluster.autoscaler_of(host.node) == "cluster-autoscaler"
        and not any(blockers_of(host, cluster))
    ]
    pods = [pod for host in exposed for pod in host.movable()]
    yield from data_notes(pods, cluster, "unsafe", KEEP_OFF_GROUPS)
    yield from node_data_notes([host.node.name for host in exposed], cluster, "unsafe")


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
    if alone := about(
        single_replicas([pod for pod in pods if _stops_first(pod, cluster)], cluster)
    ):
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
