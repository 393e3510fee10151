"""What today's nodes get from their class, and the nodes that take their pods will not."""

from collections.abc import Iterator, Mapping, Sequence

from bot.impact.scenario import PoolDelta, Scenario
from bot.model.karpenter import NodeClass
from bot.model.notes import Note, about, workloads_of
from bot.model.pods import Pod
from bot.model.text import code, listed
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.readiness import class_of

_HOPS = "httpPutResponseHopLimit"
# Unless they are given these as settings, they ask the metadata service for the region or VPC.
_KNOWN_READERS = ("load-balancer-controller", "ebs-csi", "efs-csi", "cloudwatch", "fluent")
_ON_HOST_NETWORK = ("kube-system/aws-node", "kube-system/kube-proxy")

# What new nodes lose when a field is removed.
_REMOVED = {
    "userData": "whatever it sets up at boot",
    "instanceStorePolicy": "their local NVMe disks as the pods' storage",
    "ipPrefixCount": "the address prefixes that they get at launch",
    "capacityReservationSelectorTerms": "their capacity reservations, which are still billed",
}
# What they may lose when it is removed or has another value.
_REPLACED = {
    "role": "that role's permissions, and its right to join the cluster",
    "instanceProfile": "that profile's permissions, and its right to join the cluster",
    "securityGroupSelectorTerms": "the traffic that today's security groups allow",
}


def loss_notes(
    delta: PoolDelta, scenario: Scenario, moved: Mapping[str, Sequence[Pod]]
) -> Iterator[Note]:
    """Warn of what pods lose on the pool's own new nodes, and in the pools that they move to."""
    today = scenario.today
    old = class_of(delta.live, today.report) if delta.live else None
    if old is None:
        return
    new = class_of(delta.after, scenario.report) if delta.after else None
    if new and new != old:
        pods = [pod for host in scenario.hosts(delta.nodes) for pod in host.pods.values()]
        yield from _metadata(old, new, delta.name, pods, today)
        yield from _setup(old, new)
    for name, leaving in sorted(moved.items()):
        receiving_pool = scenario.report.node_pool(name)
        if receiving_pool and (its_class := class_of(receiving_pool, scenario.report)):
            yield from _metadata(old, its_class, name, leaving, today)


def _metadata(
    old: NodeClass, new: NodeClass, pool: str, pods: Sequence[Pod], cluster: Cluster
) -> Iterator[Note]:
    """Follow Karpenter's manual, concepts/nodeclasses.md, on `spec.metadataOptions`."""
    before, after = old.metadata_options, new.metadata_options
    if not (before and after) or before.get("httpEndpoint") == "disabled":
        return
    had_hops, has_hops = before.get(_HOPS) != 1, after.get(_HOPS) != 1
    had_v1, has_v1 = (options.get("httpTokens") == "optional" for options in (before, after))
    off_host = [pod for pod in pods if not _on_host_network(pod, cluster)]
    if after.get("httpEndpoint") == "disabled":
        what = "the instance metadata service is off, for every pod and for the node's own boot"
        cure = "Keep `httpEndpoint: enabled`."
    elif had_hops and not has_hops:
        pods = off_host
        what = (
            f"the hop limit is 1, not {code(before.get(_HOPS))}, so pods off the host network lose "
            f"the instance metadata service{', but for IMDSv1' if has_v1 else ''}"
        )
        cure = f"Set `{_HOPS}: 2`, or first give them their own credentials, region and VPC id."
    elif had_v1 and not has_v1:
        what = "the instance metadata service needs a token, so clients of IMDSv1 lose it"
        cure = "Check first that they use IMDSv2."
        if not has_hops:
            pods = off_host
            cure = f"At a hop limit of 1, no pod off the host network gets one. Set `{_HOPS}: 2`."
    else:
        return
    workloads = workloads_of(pods)
    likeliest_first = sorted(workloads, key=lambda name: not _is_known_reader(name))
    who = f" That may affect {listed(map(code, likeliest_first))}." if workloads else ""
    text = f"On new nodes of {code(pool)}, {what}.{who} {cure}"
    yield Note("disruption", "warning", "metadata-lost", text, workloads)


def _is_known_reader(workload: str) -> bool:
    return any(word in workload for word in _KNOWN_READERS)


def _on_host_network(pod: Pod, cluster: Cluster) -> bool:
    """Tell whether the pod is on the host network. But for EKS's own, only its template tells."""
    if pod.workload_key in _ON_HOST_NETWORK:
        return True
    owner = pod.workload
    workload = cluster.workloads.get((pod.namespace, owner.kind, owner.name)) if owner else None
    return bool(workload and workload.pod_template and workload.pod_template.host_network)


def _setup(old: NodeClass, new: NodeClass) -> Iterator[Note]:
    before, after = old.digests, new.digests
    if not (before and after):  # an older agent's report
        return
    for field, what in _REMOVED.items():
        if field in before and field not in after:
            text = f"Without {code(field)}, new nodes lose {what}."
            yield Note("disruption", "warning", "setup-lost", text, (field,))
    for field, what in _REPLACED.items():
        if field in before and before[field] != after.get(field):
            text = f"With the change of {code(field)}, new nodes may lose {what}."
            yield Note("disruption", "warning", "setup-lost", text, (field,))
    families = {old.ami_family, new.ami_family}
    keeps_user_data = "userData" in before and before["userData"] == after.get("userData")
    if keeps_user_data and len(families) == 2:
        text = (
            f"`userData` was written for {code(old.ami_family)}, and {code(new.ami_family)} reads "
            "it in another way. New nodes may ignore it, or fail to join."
        )
        yield Note("validity", "warning", "user-data-format", text, about(families))
