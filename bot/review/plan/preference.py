"""The pods whose next node would come from another pool, by `weight` or because it is new."""

from collections import defaultdict
from collections.abc import Iterator

from bot.model.plan import Effect
from bot.model.pods import Pod
from bot.model.text import code, count, names
from bot.review.plan.proposal import Edit, Proposal
from bot.review.plan.stranded import Placement
from bot.review.plan.supply import Supply


def diverted_by(edit: Edit, placement: Placement, proposal: Proposal) -> dict[str, list[Pod]]:
    """One pod of each workload, by the pool that Karpenter will now try first for it."""
    reaches = {"weight", "requirements", "labels", "taints"}
    if edit.after is None or (edit.live and not reaches & set(edit.fields)):
        return {}
    hosts = (host for host in proposal.before.hosts if host.node.node_pool)
    going = {node for each in proposal.edits.values() for node in each.drift.nodes}
    staying = (host for host in hosts if host.node.name not in going)
    pods = {pod.workload_key: pod for h in staying for pod in h.pods.values() if pod.movable}
    diverted = defaultdict(list)
    for pod in pods.values():
        if not placement.after.serves(edit.name, pod):
            continue
        old, new = (_first_choice(pod, side) for side in (placement.before, placement.after))
        if old and new and old != new and edit.name in (old, new):
            diverted[new].append(pod)
    return diverted


def preference_effects(diverted: dict[str, list[Pod]]) -> Iterator[Effect]:
    for pool, pods in sorted(diverted.items()):
        detail = (
            f"Karpenter will now try {code(pool)} first for {count(len(pods), 'workload')}: "
            f"{names(pod.workload_key for pod in pods)}. They move as they scale or consolidate."
        )
        yield Effect("disruption", "notice", "first-choice", detail)


def move_effects(moved: dict[str, list[Pod]]) -> Iterator[Effect]:
    for pool, pods in sorted(moved.items()):
        detail = (
            f"{count(len(pods), 'pod')} of {names(pod.workload_key for pod in pods)} must move to "
            f"{code(pool)}."
        )
        yield Effect("stranded", "notice", "moves", detail)


def _first_choice(pod: Pod, supply: Supply) -> str | None:
    return next((name for name in supply.pools_for(pod) if name in supply.cluster.launchers), None)
