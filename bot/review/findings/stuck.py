"""Nodes and pods that wait for something that is not coming."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from bot.model.blockers import Obstacle
from bot.model.duration import in_words
from bot.model.pods import Pod
from bot.model.review import Finding, FindingImpact
from bot.model.text import code, count, names
from bot.review.states.karpenter import uninitialized
from bot.review.states.leaving import departure_of
from bot.simulation.blockers.karpenter import OVERRIDDEN_BY_GRACE
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.budgets import most_at_once
from bot.simulation.karpenter.lifecycle import has_lasted
from bot.simulation.karpenter.readiness import stoppages
from bot.simulation.once import once_per_cluster
from bot.simulation.pod_categories import Nodes, age, categories, home, nodes_and_cost, only
from bot.simulation.pool import KarpenterPool, Pool

_STUCK_AFTER = timedelta(minutes=5)  # past `deletionTimestamp`, which includes the grace period
_GANG_WAIT = timedelta(minutes=15)  # a GPU node is slow to start

# Labels that join the pods of one job across several controllers.
_GANG_LABELS = (
    "jobset.sigs.k8s.io/jobset-name",
    "training.kubeflow.org/job-name",
    "scheduling.x-k8s.io/pod-group",
    "kueue.x-k8s.io/pod-group-name",
    "leaderworkerset.sigs.k8s.io/group-key",
)
_SERVICES = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Node")

_DEVICE = re.compile(r"gpu|^nvidia\.com/|^habana\.ai/|^aws\.amazon\.com/neuron")

_Job = tuple[str, str]  # namespace and name


def cannot_launch(pool: Pool) -> Iterator[Finding]:
    cluster = pool.cluster
    if not isinstance(pool, KarpenterPool) or not (stops := stoppages(pool.node_pool, cluster)):
        return
    sentences = ["The pool can launch no node.", *(note.text for note in stops)]
    if waiting := [pod for pod in categories(cluster).pending if pool.launcher.may_suit([pod])]:
        longest = in_words(max(age(pod.created_at, cluster) for pod in waiting))
        sentences.append(
            f"{count(len(waiting), 'pod')} that it could serve waited up to {longest}, still "
            f"Pending: {names(pod.key for pod in waiting)}."
        )
    yield Finding("cannot-launch", "reliability", None, None, " ".join(sentences))


def stuck_nodes(pool: Pool) -> Iterator[Finding]:
    """Yield one finding for the nodes that never started, and one for those that never left."""
    cluster = pool.cluster
    stuck: dict[str, dict[str, Obstacle]] = defaultdict(dict)
    for host in cluster.hosts if isinstance(pool, KarpenterPool) else ():
        if host.node.node_pool != pool.name:
            continue
        departure = departure_of(host, cluster)
        obstacle = departure[0] if departure else next(uninitialized(host, cluster), None)
        if obstacle and obstacle.lasting and (not departure or has_lasted(host.node, cluster)):
            stuck["stuck-draining" if departure else "never-initialized"][host.node.name] = obstacle
    for name, obstacles in stuck.items():
        nodes = sorted(obstacles)
        detail = (
            f"Karpenter cannot remove {nodes_and_cost(nodes, cluster)}: {names(nodes, 3)}. "
            f"Take {code(nodes[0])}. {obstacles[nodes[0]].detail}"
        )
        yield Finding(name, "saving", None, only(nodes), detail)


def drifted_nodes(pool: Pool) -> Iterator[Finding]:
    claims = pool.cluster.node_claims
    drifted = {
        name for name in pool.node_names if name in claims and "Drifted" in claims[name].conditions
    }
    if not (drifted and isinstance(pool, KarpenterPool)):
        return
    # With a grace period, drift overrides what pods ask for, but never the node's own opt-out.
    blockers = [
        blocker
        for blocker in pool.blockers
        if blocker.node in drifted
        and not (
            blocker.reason in OVERRIDDEN_BY_GRACE and claims[blocker.node].termination_grace_period
        )
    ]
    impact: FindingImpact = "reliability"
    if not most_at_once(pool.spec.budgets, "Drifted", len(pool.hosts), pool.cluster.now):
        field, outlook = "budgets", f"The budgets never allow {code('Drifted')}: open a window."
    elif blockers:
        held = count(len({blocker.node for blocker in blockers}), "node")
        who = names((blocker.pod or blocker.node for blocker in blockers), 3)
        field, outlook = None, f"Karpenter cannot replace {held} until {who} no longer blocks it."
    else:
        impact, field = "notice", None
        outlook = "Karpenter replaces such nodes as the budgets allow, before it consolidates."
    detail = (
        f"{count(len(drifted), 'node has', 'nodes have')} drifted from the NodePool or its node "
        f"class: {names(drifted, 3)}. {outlook}"
    )
    yield Finding("drifted-nodes", impact, field, only(drifted), detail)


def stuck_terminating(nodes: Nodes) -> Iterator[Finding]:
    cluster = nodes.cluster
    terminating = categories(cluster).terminating[home(nodes)]
    if stuck := [pod for pod in terminating if age(pod.deleted_at, cluster) > _STUCK_AFTER]:
        longest = in_words(max(age(pod.deleted_at, cluster) for pod in stuck))
        detail = (
            f"{count(len(stuck), 'pod is', 'pods are')} still terminating, up to {longest} past "
            f"the grace period: {names((pod.key for pod in stuck), 3)}. Such a pod blocks neither "
            "autoscaler, but its requests still take up room. Look for a finalizer whose "
            "controller is gone, or a kubelet that does not answer."
        )
        node = only({pod.node for pod in stuck if pod.node})
        yield Finding("stuck-terminating", "notice", "finalizers", node, detail)


def partly_scheduled_jobs(nodes: Nodes) -> Iterator[Finding]:
    waiting = _waiting_jobs(nodes.cluster)
    if not waiting:
        return
    with_devices = ((_job_of(pod), pod) for pod in nodes.pods if _wants_devices(pod))
    holding = [(job, pod) for job, pod in with_devices if job and job in waiting]
    if not holding:
        return
    jobs = {job for job, _ in holding}
    pending = [pod for job in jobs for pod in waiting[job]]
    longest = in_words(max(age(pod.created_at, nodes.cluster) for pod in pending))
    held = sorted({pod.node for _, pod in holding if pod.node})
    detail = (
        f"Pods of {names(map('/'.join, jobs), 3)} hold the GPUs of "
        f"{nodes_and_cost(held, nodes.cluster)} while {count(len(pending), 'other pod')} of the "
        f"same job waited up to {longest} for a node. If they only work together, those GPUs are "
        "idle. Admit the whole job or none of it, with Kueue or another gang scheduler."
    )
    yield Finding("partly-scheduled-job", "saving", None, only(held), detail)


@once_per_cluster
def _waiting_jobs(cluster: Cluster) -> dict[_Job, list[Pod]]:
    jobs = defaultdict(list)
    for pod in categories(cluster).pending:
        if age(pod.created_at, cluster) > _GANG_WAIT and (job := _job_of(pod)):
            jobs[job].append(pod)
    return jobs


def _job_of(pod: Pod) -> _Job | None:
    """Return the pod's job, or None for a service, whose replicas work without one another."""
    for label in _GANG_LABELS:
        if label in pod.labels:
            return pod.namespace, pod.labels[label]
    owner = pod.controller
    return (pod.namespace, owner.name) if owner and owner.kind not in _SERVICES else None


def _wants_devices(pod: Pod) -> bool:
    return any(_DEVICE.search(name) for name, _ in pod.requests.other)
