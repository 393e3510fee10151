"""How many nodes a managed node group has after an apply, and where its pods then are."""

from collections.abc import Collection, Iterator
from functools import cached_property

from msgspec.structs import replace

from bot.impact.group_template import groups_scale, launcher_after, launchers_today
from bot.impact.scenario import Scenario, loses_nodes
from bot.model.node_groups import ADDRESS, GroupDefinition
from bot.model.nodes import Taint
from bot.model.pods import Pod
from bot.scheduling.launcher import Launcher, Offering
from bot.scheduling.node_rules import tolerates
from bot.simulation.group_sizing import Growing, left_alone, needed
from bot.simulation.karpenter.limits import launches_nothing


class GroupOutcome:
    def __init__(self, scenario: Scenario, name: str, stranded: Collection[str] = ()) -> None:
        """Take as `stranded` the keys of pods that are reported already as having no pool."""
        self._scenario, self.stranded = scenario, stranded
        self.change = change = next(group for group in scenario.groups if group.name == name)
        self.cluster = cluster = scenario.today
        self.written = change.after or GroupDefinition()
        launcher = launcher_after(change, cluster)
        self.today = scenario.group(name, change.before)
        self.count = len(self.today.hosts)
        self.offerings = launcher.offerings() if launcher else []
        self.is_new = change.before is None or bool(change.replacing)
        self.loses_nodes = loses_nodes(change)
        self.successor = self.written.successor  # the new group, where the old one is drained first
        self.scales = groups_scale(cluster)
        # They may take its pods.
        self.pools_change = any(delta.after for delta in scenario.deltas.values())
        self.after = self.today.defined_as(self.written, launcher)

    @cached_property
    def start(self) -> int | None:
        """Its size straight after the apply. None when that is not known."""
        if self.change.after is None:
            return 0
        if not self.written.is_read:
            return max(self.count, self.need or 0) if self.scales else self.count
        if self.is_new:
            return self.written.desired_size
        resets = self.written.ignores_desired_size is False
        return self.written.desired_size if resets else self.count

    @property
    def ceiling(self) -> int | None:
        """The most nodes that it can have from then on."""
        return self.written.max_size if self.scales and self.change.after else self.start

    @cached_property
    def leaving(self) -> list[Pod]:
        """The pods that no new node of the group would take."""
        scheduler = self.cluster.scheduler
        if self.change.after is None:
            return self.today.pods
        if not (self.offerings and self.loses_nodes):
            return []
        with scheduler.trial():
            pods = [pod for host in self.today.hosts for pod in scheduler.drain(host)]
            return [pod for pod in pods if not self.after.launcher.can_serve(_lenient(pod))]

    @cached_property
    def need(self) -> int | None:
        """The nodes that today's pods fill, whatever the minimum."""
        return self._needed(0)

    @cached_property
    def settled(self) -> int | None:
        """Its size once the autoscaler, if there is one, has answered."""
        if not self.scales or self.change.after is None:
            return self.start
        if self.written.min_size is None and self.change.before is None:
            return None
        least, most = self.after.min_size, self.written.max_size
        if not self.count:
            size: int | None = 0
        elif not self.keeps_shape:
            size = self._needed(least)
        else:
            size = len(left_alone(self.after)) if self.today.sized else self.count
        if size is None:
            return None
        return max(size, least) if most is None else min(max(size, least), most)

    @property
    def removed(self) -> int:
        """The nodes that the apply takes away by a lower `desired_size`."""
        if self.loses_nodes or self.start is None:
            return 0
        return max(self.count - self.start, 0)

    @cached_property
    def evicting_taints(self) -> list[Taint]:
        before = self.change.before or GroupDefinition()
        added = set(self.written.taints or ()) - set(before.taints or ())
        return [taint for taint in added if taint.effect == "NoExecute"]

    def taints_evict(self, pod: Pod) -> bool:
        return not all(tolerates(pod.rules.tolerations, taint) for taint in self.evicting_taints)

    @property
    def is_wiped(self) -> bool:
        """Whether the apply leaves it with no node, for a while or for good."""
        if self.successor or not self.written.is_read:
            return False
        replacing = self.change.replacing
        destroys_first = ADDRESS in replacing or not self.written.create_before_destroy
        return self.start == 0 or (bool(replacing) and destroys_first)

    @property
    def replaces_every_node(self) -> bool:
        """Whether the cluster has only this group and others that the same apply replaces."""
        replaced = {group.name for group in self._scenario.groups if group.replacing}
        return all(host.node.node_group in replaced for host in self.cluster.hosts)

    @property
    def keeps_shape(self) -> bool:
        old, new = (
            {(instance.vcpus, instance.memory_mib) for instance in instances}
            for instances in (self.today.instances, [o.instance for o in self.offerings])
        )
        return not self.loses_nodes or old == new

    def overflow(self, size: int) -> list[Pod]:
        """Return the pods that fit neither on so many of its nodes nor on the cluster's others."""
        scheduler, own = self.cluster.scheduler, set(self.today.hosts)
        gone = {group.name for group in self._scenario.groups if group.after is None}
        others = [
            host
            for host in self.cluster.hosts
            if host.usable and host not in own and host.node.node_group not in gone
        ]
        with scheduler.trial():
            pods = [pod for host in self.today.hosts for pod in scheduler.drain(host)]
            judged = (p for p in pods if not (p.key in self.stranded or scheduler.unreadable(p)))
            largest = max(self.offerings, key=_size, default=None)
            new = Growing(self.after, largest, size).hosts if largest else []
            return scheduler.place(map(_lenient, judged), [*new, *others])

    @cached_property
    def homeless(self) -> list[Pod]:
        """Those of the overflow at its ceiling for which no other pool could add a node."""
        if self.ceiling is None or not self.count or (self.change.after and not self.offerings):
            return []
        if not self.leaving and self.ceiling >= (
            self.count if self.keeps_shape else self.need or 0
        ):
            return []
        left, scheduler = self.overflow(self.ceiling), self.cluster.scheduler
        launchers = list(self._other_launchers()) if left else []
        with scheduler.trial():
            for host in self.today.hosts:
                scheduler.drain(host)
            return [
                pod for pod in left if not any(launcher.can_serve(pod) for launcher in launchers)
            ]

    def _needed(self, least: int) -> int | None:
        """Count the nodes that the pods need, whichever listed type EC2 launches."""
        group = self.after.defined_as(replace(self.written, min_size=least))
        without = {pod.key for pod in self.leaving}
        shapes = {_size(offering): offering for offering in self.offerings}
        counts = (needed(group, offering, without) for offering in shapes.values())
        return max((count for count in counts if count is not None), default=None)

    def _other_launchers(self) -> Iterator[Launcher]:
        cluster, changed = self.cluster, {group.name for group in self._scenario.groups}
        for pool in cluster.report.node_pools:
            if not launches_nothing(pool.spec.limits):
                yield cluster.launchers[pool.name]
        if self.scales:
            today = launchers_today(cluster)
            yield from (launcher for name, launcher in today.items() if name not in changed)
        for other in self._scenario.groups:
            if other != self.change and (launcher := launcher_after(other, cluster)):
                yield launcher


def _size(offering: Offering) -> tuple[int, int]:
    return offering.instance.vcpus, offering.instance.memory_mib


def _lenient(pod: Pod) -> Pod:
    """Return the pod without spreads and affinity, which a half-placed group would fail."""
    return replace(pod, rules=replace(pod.rules, spreads=(), affinity=()))
