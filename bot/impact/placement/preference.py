"""The pods whose next node would come from another pool, by `weight` or because it is new."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bot.impact.placement.stranded import Placement
from bot.impact.placement.supply import Supply
from bot.impact.scenario import PoolDelta, Scenario
from bot.model.notes import Note, workloads_of
from bot.model.pods import Pod
from bot.model.text import code, count, names


def diverted_by(
    delta: PoolDelta, system: Sequence[str], placement: Placement, scenario: Scenario
) -> dict[str, list[Pod]]:
    """Return one pod of each workload, by the pool that Karpenter will now try first for it.

    `system` names the pools that share pods with this one.
    """
    reaches = {"weight", "requirements", "labels", "taints"}
    if len(system) < 2 or delta.after is None or (delta.live and not reaches & set(delta.fields)):
        return {}
    hosts = (host for name in system for host in scenario.hosts(scenario.nodes_of(name)))
    going = {node for each in scenario.deltas.values() for node in each.drift.nodes}
    staying = (host for host in hosts if host.node.name not in going)
    pods = {pod.workload_key: pod for h in staying for pod in h.pods.values() if pod.movable}
    diverted = defaultdict(list)
    for pod in pods.values():
        if not placement.after.serves(delta.name, pod):
            continue
        old, new = (_first_choice(pod, side) for side in (placement.before, placement.after))
        if old and new and old != new and delta.name in (old, new):
            diverted[new].append(pod)
    return diverted


def preference_notes(diverted: dict[str, list[Pod]]) -> Iterator[Note]:
    for pool, pods in sorted(diverted.items()):
        detail = (
            f"Karpenter will now try {code(pool)} first for {count(len(pods), 'workload')}: "
            f"{names(pod.workload_key for pod in pods)}. They move as they scale or consolidate."
        )
        yield Note("disruption", "notice", "first-choice", detail, workloads_of(pods))


def move_notes(moved: dict[str, list[Pod]]) -> Iterator[Note]:
    for pool, pods in sorted(moved.items()):
        detail = (
            f"{count(len(pods), 'pod')} of {names(pod.workload_key for pod in pods)} must move to "
            f"{code(pool)}."
        )
        yield Note("stranded", "notice", "moves", detail, workloads_of(pods))


def _first_choice(pod: Pod, supply: Supply) -> str | None:
    return next((name for name in supply.pools_for(pod) if name in supply.cluster.launchers), None)
