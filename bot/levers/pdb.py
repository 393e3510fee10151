"""Let a PodDisruptionBudget that can never allow an eviction allow one at a time."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.kinds.budget import patches_between, target_of
from bot.kinds.workload import owner_of
from bot.levers.lever import Draft, Lever, unseen_kinds
from bot.model.notes import Note, workloads_of
from bot.model.patches import SCALER, Target
from bot.model.pods import Pod
from bot.model.report import DisruptionBudget
from bot.model.text import code, money, names
from bot.simulation.cluster import Cluster
from bot.simulation.evictions import replicas_in
from bot.simulation.once import once_per_cluster
from bot.simulation.pdbs import Covered, covered_by, never_allows, replicas_needed
from bot.simulation.pool import Pool


def for_workloads(pool: Pool, workloads: frozenset[Target]) -> Iterator[Draft]:
    return (draft for workload, draft in _drafts(pool.cluster) if workload in workloads)


@once_per_cluster
def _drafts(cluster: Cluster) -> list[tuple[Target, Draft]]:
    """Return each budget's draft with its first workload. Those on the most nodes come first."""
    found = []
    for budget in cluster.report.disruption_budgets:
        if not never_allows(budget, cluster):
            continue
        covered = covered_by(budget, cluster)
        pods = [pod for own in covered for pod in own.pods]
        # `maxUnavailable` needs a controller with replicas (disruption.go, getExpectedScale).
        if any(pod.job or pod.daemon or pod.workload is None for pod in pods):
            continue
        after = replace(budget, min_available=None, max_unavailable="1")
        obstacles = tuple(_obstacles(budget, covered, cluster))
        draft = Draft(tuple(patches_between(budget, after)), target_of(budget), obstacles)
        nodes = len({pod.node for pod in pods})
        found.append((-nodes, target_of(budget), min(filter(None, map(owner_of, pods))), draft))
    return [(workload, draft) for *_, workload, draft in sorted(found, key=lambda row: row[:2])]


def _obstacles(
    budget: DisruptionBudget, covered: Sequence[Covered], cluster: Cluster
) -> Iterator[Note]:
    yield from unseen_kinds(cluster.report, [SCALER], "scale its pods down to one replica")
    named = code(f"{budget.namespace}/{budget.name}")
    if budget.owner or any(_is_operated(own.pods[0], cluster) for own in covered):
        text = (
            f"An operator manages the budget {named} or its pods. Change it in the operator's "
            "resource, if that allows it."
        )
        yield Note("validity", "manual", "operator-owned", text, (str(target_of(budget)),))
    if members := workloads_of(own.pods[0] for own in covered if _may_be_quorum(own, cluster)):
        text = (
            f"The budget {named} may guard a quorum or a primary of {names(members)}. Set "
            "`maxUnavailable: 1` only if any one member can be away."
        )
        yield Note("disruption", "manual", "may-guard-quorum", text, members)
    for own in covered:
        if own.fewest == 1 and not _is_a_role(own, cluster):
            yield _downtime(budget, own, cluster)


def _is_operated(pod: Pod, cluster: Cluster) -> bool:
    assert pod.workload
    workload = cluster.workloads.get((pod.namespace, pod.workload.kind, pod.workload.name))
    return workload is not None and workload.owner is not None


def _may_be_quorum(covered: Covered, cluster: Cluster) -> bool:
    """Tell whether the pods are other than a ReplicaSet's, of which any one is as good as any."""
    is_replica_set = all(pod.controlled_by("ReplicaSet") for pod in covered.pods)
    return _is_a_role(covered, cluster) or (covered.fewest > 1 and not is_replica_set)


def _is_a_role(covered: Covered, cluster: Cluster) -> bool:
    """Tell whether the budget selects only some of the workload's pods, such as its leader."""
    return len(covered.pods) < replicas_in(cluster)[covered.pods[0].workload_key]


def _downtime(budget: DisruptionBudget, covered: Covered, cluster: Cluster) -> Note:
    pod = covered.pods[0]
    monthly = _share_of_its_node(pod, cluster)
    cost = "its cost is unknown"
    if monthly is not None:
        cost = f"its share of a node costs about {money(monthly, cluster.currency)} a month"
    instead = "in place of" if replicas_needed(budget, 1) == 2 else "as well as"
    replicas = "can scale down to" if covered.scaler else "has"
    text = (
        f"{code(pod.workload_key)} {replicas} one replica, so with `maxUnavailable: 1` it is down "
        f"each time its pod moves. To avoid that, run a second replica {instead} the change: "
        f"{cost}."
    )
    return Note("disruption", "manual", "one-replica", text, (pod.workload_key,))


def _share_of_its_node(pod: Pod, cluster: Cluster) -> Decimal | None:
    """Return a month of the pod's node, times the larger of its shares of CPU and memory."""
    host = cluster.scheduler.hosts.get(pod.node or "")
    monthly = cluster.monthly(host.node) if host else None
    if host is None or monthly is None:
        return None
    room = host.node.allocatable
    cpu = Decimal(pod.requests.cpu_millis) / max(room.cpu_millis, 1)
    memory = Decimal(pod.requests.memory_bytes) / max(room.memory_bytes, 1)
    return monthly * max(cpu, memory)


LEVER = Lever("pdb", for_workloads=for_workloads)
