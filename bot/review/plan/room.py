"""What the new `limits` leave for pods that need a node."""

from collections.abc import Collection, Iterator

from bot.model.karpenter import NodePoolSpec
from bot.model.plan import Effect
from bot.model.pods import Pod
from bot.model.quantity import MIB
from bot.model.resources import in_units
from bot.model.text import code, count, listed, names
from bot.review.plan.proposal import Edit, Proposal
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.limits import usage_of, within_limits


class Room:
    """By requests alone, as if pods packed perfectly. Only its "no" is sure."""

    def __init__(self, cluster: Cluster, freed: Collection[str] = ()) -> None:
        """The nodes in `freed` no longer count against their pools."""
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
        """None when not one node fits."""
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
            cpu = nodes * max(each.vcpus for each in types) * 1000
            memory = nodes * max(each.memory_mib for each in types) * MIB
            left["cpu"] = min(left.get("cpu", cpu), cpu)
            left["memory"] = min(left.get("memory", memory), memory)
        return left


def limits_of(spec: NodePoolSpec) -> dict[str, int]:
    """A static pool has its `replicas` and no more."""
    return spec.limits if spec.replicas is None else {"nodes": spec.replicas}


def is_squeezed(edit: Edit, cluster: Cluster) -> bool:
    """Whether the change lowers a limit below what the pool runs."""
    if not (edit.live and edit.after):
        return False
    used = usage_of([cluster.scheduler.hosts[name] for name in edit.nodes])
    old, new = limits_of(edit.live.spec), limits_of(edit.after.spec)
    return any(n < min(used.get(name, 0), old.get(name, n + 1)) for name, n in new.items())


def limit_effects(edit: Edit, proposal: Proposal) -> Iterator[Effect]:
    yield from _no_room_to_launch(edit, proposal)
    if edit.after and edit.at_stake:
        is_static = edit.after.spec.replicas is not None
        why = _no_spare(edit.after.spec) if is_static else _no_swap(edit, edit.after.spec, proposal)
        if why:
            yield Effect("replacement", "warning", "limits-stall", f"{why} Raise `limits` first.")


def _no_spare(spec: NodePoolSpec) -> str | None:
    """Karpenter, controllers/disruption/staticdrift.go."""
    most = spec.limits.get("nodes")
    if most is None or most > (spec.replicas or 0):
        return None
    return (
        "It will stall on every node: a static pool launches each replacement first, and "
        f"`limits.nodes` of {most} leaves no room above its `replicas`."
    )


def _no_swap(edit: Edit, spec: NodePoolSpec, proposal: Proposal) -> str | None:
    """The nodes that make too little room, by leaving, for any type that could follow them."""
    hosts = proposal.hosts_after(edit.nodes)
    offerings = proposal.after.launchers[edit.name].offerings()
    going = [host for host in proposal.hosts_after(edit.at_stake) if host.movable()]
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


def _no_room_to_launch(edit: Edit, proposal: Proposal) -> Iterator[Effect]:
    if edit.after is None or edit.after.spec.replicas is not None:
        return
    limits, hosts = edit.after.spec.limits, proposal.hosts_after(edit.nodes)
    offerings = proposal.after.launchers[edit.name].offerings()
    matters = not edit.live or edit.drift.nodes or {"limits", "requirements"} & set(edit.fields)
    if not (matters and offerings) or any(map(within_limits(limits, hosts), offerings)):
        return
    used = usage_of(hosts)
    full = listed(
        f"{in_units(name, used.get(name, 0))} of its {code(name)} limit of {in_units(name, limit)}"
        for name, limit in sorted(limits.items())
        if not any(map(within_limits({name: limit}, hosts), offerings))
    )
    over = any(used.get(name, 0) > limit for name, limit in limits.items())
    detail = (
        f"The pool has no room to launch a node: it runs {full or 'close to its `limits`'}. No "
        f"node is removed for that, but new pods wait{', and so does every replacement' * over}."
    )
    is_old = edit.live and not edit.drift.nodes and "limits" not in edit.fields
    before = proposal.before.launchers[edit.name].offerings() if is_old else ()
    was_full = before and not any(map(within_limits(limits, hosts), before))
    yield Effect("stranded", "notice" if was_full else "warning", "no-room-to-launch", detail)
