"""The second half of a move to a new node group: wait for the drain, then remove the old group."""

from collections.abc import Collection, Iterator, Sequence

from bot.impact.evaluation import impact_of
from bot.impact.node_groups.guards import opts_out
from bot.levers.choice import Choice, LeverOutcome
from bot.levers.lever import Scope
from bot.levers.trials import Judged, objections_in, price
from bot.model.notes import Note, about, workloads_of
from bot.model.patches import NODE_GROUP, Part, Patch, Target
from bot.model.pods import Pod
from bot.model.predictions import REMOVAL
from bot.model.text import code, names
from bot.scheduling.scheduler import Host
from bot.simulation.week import Week


def why_moving(pool: Target, week: Week) -> Note | None:
    """Say so if the group is one end of a move, which rules out every lever until it is over."""
    for old, new in week.successors.items() if pool.kind == NODE_GROUP else ():
        if pool.name in (old, new):
            text = " ".join([f"{code(new)} is taking over from {code(old)}.", *_waits(old, week)])
            return Note("cost", "notice", "moving", text)
    return None


def removal_for(scope: Scope, week: Week) -> Choice | None:
    """Propose to remove what the scope's groups supersede, once all of that is drained.

    It goes under the new groups' name, since the old ones may have no node left to be known by.
    """
    new = {target.name for target in (scope.pool, *scope.siblings)}
    old = [name for name, successor in week.successors.items() if successor in new]
    if not old or any(any(_waits(name, week)) for name in old):
        return None
    # With no pod on either side, the old groups have only scaled to zero.
    if not any(host.movable() for host in _hosts(new, week)):
        return None
    patches = tuple(Patch(Target(NODE_GROUP, name), (), week.groups[name], None) for name in old)
    priced, impact = price(patches, week), impact_of(patches, week)
    if objections := objections_in(impact):
        text = " ".join(
            [f"{names(old)} cannot be removed yet.", *(note.text for note in objections)]
        )
        reason = Note("cost", "notice", "blocked", text, about([REMOVAL]))
        return Choice(
            scope.pool, entries=(LeverOutcome(REMOVAL, priced, objections),), reasons=(reason,)
        )
    judged = Judged((Part(REMOVAL, scope.pool, patches),), priced, impact)
    return Choice(scope.pool, (judged,), judged, (LeverOutcome(REMOVAL, priced),), priced)


def _waits(old: str, week: Week) -> Iterator[str]:
    """Yield what the removal of the old group waits for."""
    new = week.successors[old]
    if not any(host.usable for host in _hosts([new], week)):
        yield f"No node of {code(new)} is ready for pods yet."
    if left := workloads_of(_undrained(_hosts([old], week), week)):
        yield f"The old group still runs {names(left)}. Drain it, and nodeopt proposes its removal."


def _undrained(hosts: Sequence[Host], week: Week) -> Iterator[Pod]:
    """Yield the pods that keep the nodes from counting as drained.

    The removal obeys no PDB, so a cordoned node may keep only spare replicas of stateless pods.
    """
    cluster, own = week.cluster, set(hosts)
    elsewhere = {
        pod.workload_key for host in cluster.hosts if host not in own for pod in host.movable()
    }
    for host in hosts:
        for pod in host.movable():
            is_guarded = (
                pod.controlled_by("StatefulSet") or cluster.budgets_of(pod) or opts_out(pod)
            )
            if is_guarded or not host.node.cordoned or pod.workload_key not in elsewhere:
                yield pod


def _hosts(groups: Collection[str], week: Week) -> list[Host]:
    nodes = (node for name in groups for node in week.newest.nodes.get(name, ()))
    return [week.cluster.scheduler.hosts[node.name] for node in nodes if node.node_group]
