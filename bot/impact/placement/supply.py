"""Which pools could launch a node for a pod, on one side of a change."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from bot.impact.group_template import groups_scale, launcher_after, launchers_today
from bot.impact.placement.min_values import shortfall
from bot.impact.scenario import Scenario
from bot.model import keys
from bot.model.labels import Requirement
from bot.model.pods import NodeTerm, Pod, Preferences, Rules
from bot.model.resources import Resources
from bot.scheduling.launcher import Launcher
from bot.scheduling.node_rules import taint_rejection
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.readiness import stoppages
from bot.simulation.refusals import bare_pod, fixed_rejection


class Supply:
    def __init__(
        self, cluster: Cluster, groups: Mapping[str, Launcher], stopped: Collection[str] = ()
    ) -> None:
        self.cluster = cluster
        self.stopped = stopped  # the NodePools that can launch nothing
        self._groups = groups
        self._verdicts: dict[object, bool] = {}

    @cached_property
    def launchers(self) -> dict[str, Launcher]:
        """In the order that Karpenter tries them: by weight, and then the later name first."""
        pools = sorted(self.cluster.report.node_pools, key=lambda p: (p.spec.weight, p.name))
        ordered = {pool.name: self.cluster.launchers[pool.name] for pool in reversed(pools)}
        return ordered | {
            name: launcher for name, launcher in self._groups.items() if name not in ordered
        }

    def pools_for(self, pod: Pod, first: str | None = None) -> Iterator[str]:
        order = dict.fromkeys([first, *self.launchers] if first else self.launchers)
        return (name for name in order if name in self.launchers and self.serves(name, pod))

    def serves(self, name: str, pod: Pod) -> bool:
        """Tell whether the pool could launch a node for the pod. Like pods share the answer."""
        scheduler = self.cluster.scheduler
        key = (name, kind_of(pod, self.cluster))
        if key not in self._verdicts:
            if verdict := self.admits(name, Pod("", "", Resources(), rules=pod.rules.node_only())):
                with scheduler.trial():
                    self.lift(pod)
                    verdict = self.launchers[name].can_serve(pod)
                    verdict = verdict and not shortfall(name, pod, self.cluster)
            self._verdicts[key] = verdict
        return self._verdicts[key]

    def lift(self, pod: Pod) -> None:
        """Take the pod off its node, if it has one. Call it in a trial."""
        scheduler = self.cluster.scheduler
        if (host := scheduler.hosts.get(pod.node or "")) and pod.key in host.pods:
            scheduler.unbind(host.pods[pod.key], host)

    def admits(self, name: str, probe: Pod) -> bool:
        """Tell whether the pool could serve a pod that is nothing but rules and requests."""
        key = (name, probe.rules, probe.requests)
        if key not in self._verdicts:
            self._verdicts[key] = self._may_admit(name, probe.rules) and (
                self.launchers[name].can_serve(probe)
            )
        return self._verdicts[key]

    def _may_admit(self, name: str, rules: Rules) -> bool:
        """Try one sample node, which spares most pools the search of every type and zone."""
        launcher = self.launchers[name]
        if name in self.stopped or not (offerings := launcher.offerings()):
            return False
        with self.cluster.scheduler.trial():
            node = launcher.launch(offerings[0], 0).node
        return not (taint_rejection(rules, node) or fixed_rejection(rules, node, launcher))

    def as_far_as_known(self, pod: Pod) -> Pod:
        """Return the pod less the needs that no pool shows, such as an agent's node label.

        Its pod affinity goes too, since the pods that it must be with may move as well.
        """
        rules = replace(pod.rules, affinity=(), preferences=Preferences())
        host = self.cluster.scheduler.hosts.get(pod.node or "")
        if host is None or (own := host.node.pool) not in self.launchers:
            return replace(pod, rules=rules)

        def is_shown(entry: Requirement) -> bool:
            if entry.key == keys.HOSTNAME or not entry.allows(host.node.labels.get(entry.key)):
                return True
            return self.admits(own, bare_pod(Rules((entry,))))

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
            device
            for device in pod.requests.other
            if self.admits(own, replace(probe, requests=Resources(other=(device,))))
        )
        return replace(pod, rules=rules, requests=replace(pod.requests, other=other))


def kind_of(pod: Pod, cluster: Cluster) -> object:
    """Return a key that is the same for pods that a new node would treat alike."""
    scheduler = cluster.scheduler
    if scheduler.is_plain(pod):
        return pod.rules, pod.requests
    host = scheduler.hosts.get(pod.node or "")
    reach = tuple(mount.node_affinity for mount in scheduler.volumes.mounts(pod))
    return pod.rules, pod.requests, pod.workload_key, reach, host and host.node.zone


def supply_before(scenario: Scenario) -> Supply:
    return Supply(scenario.before, launchers_today(scenario.before))


def supply_after(scenario: Scenario) -> Supply:
    """Return the patched supply. With no Cluster Autoscaler, only a changed group adds nodes."""
    cluster = scenario.after
    launchers = dict(launchers_today(cluster)) if groups_scale(cluster) else {}
    for change in scenario.groups:
        launchers.pop(change.name, None)
        if launcher := launcher_after(change, cluster):
            launchers[change.name] = launcher
    stopped = {pool.name for pool in cluster.report.node_pools if stoppages(pool, cluster)}
    return Supply(cluster, launchers, stopped)
