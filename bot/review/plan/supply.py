"""Which pools could launch a node for a pod, on one side of a change."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from bot.model import keys
from bot.model.labels import Requirement
from bot.model.pods import NodeTerm, Pod, Preferences, Rules
from bot.model.resources import Resources
from bot.review.context import Cluster
from bot.review.refusals import bare_pod
from bot.scheduling.launcher import Launcher


class Supply:
    def __init__(self, cluster: Cluster, groups: Mapping[str, Launcher]) -> None:
        self.cluster = cluster
        self._groups = groups
        self._verdicts: dict[object, bool] = {}

    @cached_property
    def launchers(self) -> dict[str, Launcher]:
        """In the order that Karpenter tries them: by weight, and then the later name first."""
        pools = sorted(self.cluster.report.node_pools, key=lambda p: (p.spec.weight, p.name))
        ordered = {each.name: self.cluster.launchers[each.name] for each in reversed(pools)}
        return ordered | {name: each for name, each in self._groups.items() if name not in ordered}

    def pools_for(self, pod: Pod, first: str | None = None) -> Iterator[str]:
        order = dict.fromkeys([first, *self.launchers] if first else self.launchers)
        return (name for name in order if name in self.launchers and self.serves(name, pod))

    def serves(self, name: str, pod: Pod) -> bool:
        """Replicas in one zone share the answer."""
        rules, scheduler = pod.rules, self.cluster.scheduler
        host = scheduler.hosts.get(pod.node or "")
        key = (name, kind_of(pod, self.cluster))
        if key not in self._verdicts:
            simple = Rules(rules.node_selector, rules.node_affinity, rules.tolerations)
            if verdict := self.admits(name, Pod("", "", Resources(), rules=simple)):
                with scheduler.trial():
                    if host and pod.key in host.pods:
                        scheduler.unbind(host.pods[pod.key], host)
                    verdict = self.launchers[name].can_serve(pod)
            self._verdicts[key] = verdict
        return self._verdicts[key]

    def admits(self, name: str, probe: Pod) -> bool:
        """For a pod that is nothing but rules and requests."""
        key = (name, probe.rules, probe.requests)
        if key not in self._verdicts:
            self._verdicts[key] = self.launchers[name].can_serve(probe)
        return self._verdicts[key]

    def as_far_as_known(self, pod: Pod) -> Pod:
        """Less what no pool's settings show, such as a label that an agent puts on each node.

        Its pod affinity goes too, since the pods that it must be with may move as well.
        """
        rules = replace(pod.rules, affinity=(), preferences=Preferences())
        host = self.cluster.scheduler.hosts.get(pod.node or "")
        if host is None or (own := host.node.pool) not in self.launchers:
            return replace(pod, rules=rules)

        def is_shown(each: Requirement) -> bool:
            if each.key == keys.HOSTNAME or not each.allows(host.node.labels.get(each.key)):
                return True
            return self.admits(own, bare_pod(Rules((each,))))

        terms = [
            NodeTerm(tuple(filter(is_shown, term.labels)), term.fields)
            for term in rules.node_affinity or ()
        ]
        rules = replace(
            rules,
            node_selector=tuple(filter(is_shown, rules.node_selector)),
            node_affinity=tuple(terms) if terms and NodeTerm() not in terms else None,
        )
        probe = bare_pod(Rules())
        other = tuple(
            each
            for each in pod.requests.other
            if self.admits(own, replace(probe, requests=Resources(other=(each,))))
        )
        return replace(pod, rules=rules, requests=replace(pod.requests, other=other))


def kind_of(pod: Pod, cluster: Cluster) -> object:
    """The same for pods that a new node would treat alike."""
    scheduler = cluster.scheduler
    if scheduler.is_plain(pod):
        return pod.rules, pod.requests
    host = scheduler.hosts.get(pod.node or "")
    reach = tuple(mount.node_affinity for mount in scheduler.volumes.mounts(pod))
    return pod.rules, pod.requests, pod.workload_key, reach, host and host.node.zone
