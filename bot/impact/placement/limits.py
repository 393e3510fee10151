"""What the new `limits` leave for pods that need a node."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from bot.impact.scenario import PoolDelta, Scenario
from bot.model.karpenter import NodePoolSpec
from bot.model.notes import Level, Note, about
from bot.model.pods import Pod
from bot.model.quantity import MIB
from bot.model.resources import in_units
from bot.model.text import code, count, listed, names
from bot.scheduling.launcher import Offering
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.limits import usage_of, within_limits


class Room:
    """What is left under the pools' limits if pods packed perfectly, so only its "no" is sure."""

    def __init__(self, cluster: Cluster, freed: Collection[str] = ()) -> None:
        """Start with the nodes in `freed` no longer counted against their pools."""
        self._cluster = cluster
        self._freed = freed
        self._left: dict[str, dict[str, int] | None] = {}

    def take(self, pool: str, pod: Pod) -> bool:
        if pool not in self._left:
            self._left[pool] = self._measure(pool)
        left = self._left[pool]
        if not left:
            return left is not None
        wanted = pod.requests.amounts()
        if any(wanted.get(name, 0) > amount for name, amount in left.items()):
            return False
        self._left[pool] = {name: n - wanted.get(name, 0) for name, n in left.items()}
        return True

    def _measure(self, name: str) -> dict[str, int] | None:
        """Return what is left of each limit, or None when not one node fits."""
        cluster = self._cluster
        pool = cluster.report.node_pool(name)
        if pool is None or not (limits := limits_of(pool.spec)):
            return {}
        own = (h for h in cluster.hosts if h.node.node_pool == name and not h.node.deleted_at)
        staying = [host for host in own if host.node.name not in self._freed]
        offerings = cluster.launchers[name].offerings()
        if not (types := [o.instance for o in filter(within_limits(limits, staying), offerings)]):
            return None
        used = usage_of(staying)
        left = {resource: limit - used.get(resource, 0) for resource, limit in limits.items()}
        if nodes := left.pop("nodes", 0):
            cpu = nodes * max(instance.vcpus for instance in types) * 1000
            memory = nodes * max(instance.memory_mib for instance in types) * MIB
            left["cpu"] = min(left.get("cpu", cpu), cpu)
            left["memory"] = min(left.get("memory", memory), memory)
        return left


def limits_of(spec: NodePoolSpec) -> dict[str, int]:
    """Return the pool's limits. A static pool has its `replicas` and no more."""
    return spec.limits if spec.replicas is None else {"nodes": spec.replicas}


def is_squeezed(delta: PoolDelta, cluster: Cluster) -> bool:
    """Tell whether the change lowers a limit below what the pool runs."""
    if not (delta.live and delta.after):
        return False
    used = usage_of([cluster.scheduler.hosts[name] for name in delta.nodes])
    old, new = limits_of(delta.live.spec), limits_of(delta.after.spec)
    return any(n < min(used.get(name, 0), old.get(name, n + 1)) for name, n in new.items())


def limit_notes(delta: PoolDelta, scenario: Scenario) -> Iterator[Note]:
    yield from _no_room_to_launch(delta, scenario)
    if delta.after and delta.at_stake:
        is_static = delta.after.spec.replicas is not None
        why = (
            _no_spare(delta.after.spec)
            if is_static
            else _no_swap(delta, delta.after.spec, scenario)
        )
        if why:
            yield Note(
                "replacement",
                "warning",
                "limits-stall",
                f"{why} Raise `limits` first.",
                ("limits",),
            )


def _no_spare(spec: NodePoolSpec) -> str | None:
    """Say why a static pool cannot drift (Karpenter, controllers/disruption/staticdrift.go)."""
    most = spec.limits.get("nodes")
    if most is None or most > (spec.replicas or 0):
        return None
    return (
        "It will stall on every node: a static pool launches each replacement first, and "
        f"`limits.nodes` of {most} leaves no room above its `replicas`."
    )


def _no_swap(delta: PoolDelta, spec: NodePoolSpec, scenario: Scenario) -> str | None:
    """Name the nodes that make too little room, by leaving, for any type that could follow them."""
    hosts = scenario.hosts(delta.nodes)
    offerings = scenario.after.launchers[delta.name].offerings()
    going = [host for host in scenario.hosts(delta.at_stake) if host.movable()]
    kinds = {host.node.instance_type: host for host in going}
    stuck = {
        kind
        for kind, host in kinds.items()
        if offerings and not any(map(within_limits(spec.limits, hosts, [host]), offerings))
    }
    if not (nodes := [host.node.name for host in going if host.node.instance_type in stuck]):
        return None
    return (
        f"It will stall on {count(len(nodes), 'node')} ({names(nodes, 3)}), unless their pods fit "
        "elsewhere: no allowed type fits under the pool's `limits` in the place of one."
    )


def _no_room_to_launch(delta: PoolDelta, scenario: Scenario) -> Iterator[Note]:
    if delta.after is None or delta.after.spec.replicas is not None:
        return
    limits, hosts = delta.after.spec.limits, scenario.hosts(delta.nodes)
    offerings = scenario.after.launchers[delta.name].offerings()
    matters = not delta.live or delta.drift.nodes or {"limits", "requirements"} & set(delta.fields)
    if not (matters and offerings) or any(map(within_limits(limits, hosts), offerings)):
        return
    used = usage_of(hosts)
    full = listed(
        f"{in_units(name, used.get(name, 0))} of its {code(name)} limit of {in_units(name, limit)}"
        for name, limit in sorted(limits.items())
        if not any(map(within_limits({name: limit}, hosts), offerings))
    )
    is_over = any(used.get(name, 0) > limit for name, limit in limits.items())
    held = ", and so does every replacement" if is_over else ""
    detail = (
        f"The pool has no room to launch a node: it runs {full or 'close to its `limits`'}. No "
        f"node is removed for that, but new pods wait{held}."
    )
    level: Level = "warning"
    if delta.live and "limits" not in delta.fields:
        before = scenario.before.launchers[delta.name].offerings()
        had_room = any(map(within_limits(limits, hosts), before))
        if before and not had_room and not delta.drift.nodes:
            level = "notice"
        elif had_room:  # so it is the new requirements that leave nothing to launch
            level = "failure"
            detail += _limits_needed(limits, used, offerings)
    yield Note(
        "stranded", level, "no-room-to-launch", detail, about(f"limits.{name}" for name in limits)
    )


def _limits_needed(
    limits: Mapping[str, int], used: Mapping[str, int], offerings: Sequence[Offering]
) -> str:
    smallest = min(
        (o.instance for o in offerings), key=lambda instance: (instance.vcpus, instance.memory_mib)
    )
    adds = {"cpu": smallest.vcpus * 1000, "memory": smallest.memory_mib * MIB}
    needed = {name: used.get(name, 0) + adds[name] for name in adds if name in limits}
    raises = [
        f"the {code(name)} limit to {in_units(name, amount)}"
        for name, amount in needed.items()
        if amount > limits[name]
    ]
    return f" For one {code(smallest.name)}, raise {listed(raises)}."
