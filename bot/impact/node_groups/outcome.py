"""How many nodes a managed node group has after an apply, and where its pods then are."""

from collections.abc import Collection, Iterator
from functools import cached_property

from msgspec.structs import replace

from bot.impact.group_template import groups_scale, launcher_after
from bot.impact.scenario import Scenario
from bot.model.node_groups import GroupDefinition
from bot.model.pods import Pod
from bot.scheduling.launcher import Launcher, Offering
from bot.simulation.group_sizing import Growing, left_alone, needed
from bot.simulation.pool import pools_of


class GroupOutcome:
    def __init__(self, scenario: Scenario, name: str, stranded: Collection[str] = ()) -> None:
        """`stranded` holds the keys of pods that are reported already as having no pool."""
        self._scenario, self.stranded = scenario, stranded
        self.change = change = next(group for group in scenario.groups if group.name == name)
        self.cluster = cluster = scenario.today
        self.written = change.after or GroupDefinition()
        launcher = launcher_after(change, cluster)
        self.today = scenario.group(name, change.before)
        self.count = len(self.today.hosts)
        self.offerings = launcher.offerings() if launcher else []
        self.is_new = change.before is None or bool(change.replacing)
        self.loses_nodes = bool(change.after is None or change.replacing or change.rolling)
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
    def has_successor(self) -> bool:
        """Whether the same change creates another group with nodes."""
        created = (group.after for group in self._scenario.groups if group.before is None)
        return any(written and written.desired_size != 0 for written in created)

    @property
    def keeps_shape(self) -> bool:
        old, new = (
            {(each.vcpus, each.memory_mib) for each in instances}
            for instances in (self.today.instances, [o.instance for o in self.offerings])
        )
        return not self.loses_nodes or old == new

    def overflow(self, size: int) -> list[Pod]:
        """The pods that fit neither on so many of its nodes nor on the cluster's other nodes."""
        scheduler, own = self.cluster.scheduler, set(self.today.hosts)
        gone = {each.name for each in self._scenario.groups if each.after is None}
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
            return [pod for pod in left if not any(each.can_serve(pod) for each in launchers)]

    def _needed(self, least: int) -> int | None:
        """Whichever listed type EC2 launches."""
        group = self.after.defined_as(replace(self.written, min_size=least))
        without = {pod.key for pod in self.leaving}
        shapes = {_size(each): each for each in self.offerings}
        counts = (needed(group, each, without) for each in shapes.values())
        return max((count for count in counts if count is not None), default=None)

    def _other_launchers(self) -> Iterator[Launcher]:
        cluster, changed = self.cluster, {each.name for each in self._scenario.groups}
        for pool in pools_of(cluster, ()):
            is_other = pool.name != self.change.name and pool.name not in changed
            if pool.kind == "nodepool" or (self.scales and is_other):
                yield pool.launcher
        for other in self._scenario.groups:
            if other != self.change and (launcher := launcher_after(other, cluster)):
                yield launcher


def _size(offering: Offering) -> tuple[int, int]:
    return offering.instance.vcpus, offering.instance.memory_mib


def _lenient(pod: Pod) -> Pod:
    """Drained nodes still count in a spread, and a neighbour may not be placed yet."""
    return replace(pod, rules=replace(pod.rules, spreads=(), affinity=()))
