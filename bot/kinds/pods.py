"""The pods that a workload's controller leaves after a change. New ones have no node yet."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count, islice

from msgspec.structs import asdict, replace

from bot.model.nodes import Node
from bot.model.patches import Target
from bot.model.pods import Pod
from bot.model.report import ClusterReport, Workload
from bot.model.resources import Resources
from bot.scheduling.node_rules import suits

MOST_NEW_PODS = 1_000  # of one workload, so that a slip of the finger cannot stall a plan


def owner_of(pod: Pod) -> Target | None:
    return Target(pod.workload.kind, pod.workload.name, pod.namespace) if pod.workload else None


def pods_by_owner(report: ClusterReport, workloads: Collection[Target]) -> dict[Target, list[Pod]]:
    namespaces = {target.namespace for target in workloads}
    found: dict[Target, list[Pod]] = {target: [] for target in workloads}
    for pod in report.pods:
        if pod.namespace in namespaces and (owner := owner_of(pod)) in found:
            found[owner].append(pod)
    return found


def rolled_out(
    pods: Sequence[Pod], old: Workload | None, new: Workload, nodes: Sequence[Node]
) -> list[Pod]:
    """Return a workload's pods once they follow `new`. Those that do not change stay the same."""
    before = old.pod_template.pod if old and old.pod_template else None
    after = new.pod_template.pod if new.pod_template else None
    if before and after and before != after:
        pods = [restarted(pod, before, after) for pod in pods]
    if new.kind == "DaemonSet" and after:
        return _on_suitable_nodes(pods, before, after, nodes)
    if new.replicas is not None and new.replicas != (old and old.replicas):
        return scaled(pods, new, new.replicas)
    return list(pods)


def restarted(pod: Pod, old: Pod, new: Pod) -> Pod:
    """Return a pod with the difference between its old template and its new one."""
    before, after = asdict(old.rules), asdict(new.rules)
    rules = {name: rule for name, rule in after.items() if rule != before[name]}
    for name in rules.keys() & {"node_selector", "tolerations"}:
        added = set(getattr(pod.rules, name)) - {*before[name], *after[name]}
        rules[name] = (*after[name], *sorted(added, key=str))
    limit = pod.memory_limit_bytes
    if new.memory_limit_bytes != old.memory_limit_bytes:
        injected = limit - old.memory_limit_bytes if limit and old.memory_limit_bytes else 0
        limit = new.memory_limit_bytes and new.memory_limit_bytes + injected
    if (old.local_volumes, old.host_data) != (new.local_volumes, new.host_data):
        kept = (name for name in pod.local_volumes if name not in old.local_volumes)
        pod = replace(pod, local_volumes=(*new.local_volumes, *kept), host_data=new.host_data)
    return replace(
        pod,
        requests=(pod.requests + new.requests - old.requests).at_least(Resources()),
        memory_limit_bytes=limit,
        rules=replace(pod.rules, **rules),
        labels=_merged(pod.labels, old.labels, new.labels),
        annotations=_merged(pod.annotations, old.annotations, new.annotations),
    )


def scaled(pods: Sequence[Pod], workload: Workload | None, replicas: int) -> list[Pod]:
    """Return so many replicas. Pending pods go first, then the newest (controller_utils.go)."""
    running = [pod for pod in pods if not pod.terminating]
    if replicas <= len(running):
        going = {pod.key for pod in sorted(running, key=_staying_first)[max(replicas, 0) :]}
        return [pod for pod in pods if pod.key not in going]
    return [*pods, *islice(_new_replicas(pods, workload), replicas - len(running))]


def _staying_first(pod: Pod) -> tuple[bool, float, int, str]:
    is_ordered = pod.controlled_by("StatefulSet")
    created = pod.created_at.timestamp() if pod.created_at and not is_ordered else 0
    return pod.node is None and not is_ordered, created, len(pod.name), pod.name


def _new_replicas(pods: Sequence[Pod], workload: Workload | None) -> Iterator[Pod]:
    """Yield more replicas. A running pod is the best model, as it has what admission adds."""
    template = workload.pod_template.pod if workload and workload.pod_template else None
    if not (model := min(pods, key=lambda pod: pod.terminating, default=template)):
        return
    # A StatefulSet's next pod gets new volumes, which follow it to any zone.
    shared = tuple(name for name in model.claims if template and name in template.claims)
    model = replace(model, claims=shared, ephemeral_claims=(), node=None, phase="Running")
    model = replace(model, ready=True, created_at=None, started_at=None, deleted_at=None)
    taken, stem = {pod.name for pod in pods}, model.workload_key.partition("/")[2]
    names = (f"{stem} (new {number})" for number in count(1))
    for name in islice((name for name in names if name not in taken), MOST_NEW_PODS):
        yield replace(model, name=name)


def _on_suitable_nodes(
    pods: Sequence[Pod], old: Pod | None, new: Pod, nodes: Sequence[Node]
) -> list[Pod]:
    """Start and stop a DaemonSet's pods on the nodes that its two templates disagree about."""
    if old and old.rules.node_only() == new.rules.node_only():
        return list(pods)
    had = {node.name for node in nodes if old and suits(old.rules, node)}
    gets = {node.name for node in nodes if node.deleted_at is None and suits(new.rules, node)}
    left, running = had - gets, {pod.node for pod in pods}
    started = (
        replace(new, name=f"{new.name} (on {node})", node=node, ready=True)
        for node in sorted(gets - had - running)
    )
    return [*(pod for pod in pods if pod.node not in left), *started]


def _merged(live: dict[str, str], old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    if old == new:
        return live
    return {key: value for key, value in live.items() if key not in old} | new
