"""Ways to fill nodes without a solver."""

import numpy as np
from numpy.typing import NDArray

from bot.simulation.fit.problem import TOLERANCE, Effort, Floats, Indices, Nodes, Problem

_CELLS_A_STEP = 120_000
_MOST_COMBINATIONS = 1024


def filled(problem: Problem, kinds: Indices, worth: Floats, effort: Effort, *, vary: bool) -> Nodes:
    """Fill one node of each of `kinds` greedily, with the pods of most `worth` for their size.

    Size is measured against the room that is left, which keeps CPU and memory in balance. All nodes
    fill at once. With `vary`, each node chooses a little differently, so a kind is worth naming
    often.
    """
    shapes, random = np.flatnonzero(problem.demand), effort.random
    requests, left = problem.requests[shapes], problem.room[kinds]
    most = problem.most[kinds][:, shapes]
    tries, spare = np.arange(len(kinds)), most.copy()

    def noise(*size: int) -> NDArray[np.float32]:
        return random.random(size, np.float32) * vary

    # A pod of no worth is still taken where there is room.
    appeal = (np.maximum(worth, problem.bulk / 1000)[shapes] * (most > 0)).astype(np.float32)
    appeal *= 1 + 0.2 * noise(*most.shape)
    weights = (1 - noise(left.shape[1], len(kinds), 1)) ** 2
    overhead = 0.3 * noise(len(kinds), 1)  # on each pod's size: it favours large ones
    opening = 1 + 10 * noise(*most.shape) ** 4  # the first pod is a long shot
    columns = np.ascontiguousarray(requests.T, np.float32)[:, None, :]
    score = appeal * opening
    while tries.size:
        shares = columns / (left[tries].T[:, :, None] + 0.01).astype(np.float32)
        score *= shares.max(axis=0) <= 1
        score /= (shares * weights[:, tries]).sum(axis=0) + overhead[tries]
        effort.spend(0.07 + shares.size / _CELLS_A_STEP)
        has_room = score.max(axis=1) > 0
        tries, chosen = tries[has_room], score.argmax(axis=1)[has_room]
        fit = np.minimum(copies_in(left[tries], requests[chosen]), spare[tries, chosen])
        # Taking only some leaves room for a shape that evens the node out.
        taken = np.ceil(fit * random.uniform(0.3, 1, len(tries)))
        left[tries] -= taken[:, None] * requests[chosen]
        spare[tries, chosen] -= taken
        appeal[tries, chosen] *= taken < fit
        score = appeal[tries]
    pods = np.zeros((len(kinds), len(worth)))
    pods[:, shapes] = most - spare
    return Nodes(kinds, pods)


def greedy_set(problem: Problem, effort: Effort) -> Nodes:
    """Buy the node that holds the most for its cost, until all pods fit. It ignores the effort."""
    bought, bulk = [problem.no_nodes()], problem.bulk
    worth = bulk**1.1  # large pods first: small ones fill the gaps
    while problem.demand.any():
        useful = problem.most.any(axis=1)
        allowed = useful & problem.within_quota()
        kinds = np.flatnonzero(allowed if allowed.any() else useful)
        found = filled(problem, kinds, worth, effort, vary=False)
        value = (found.pods * bulk).sum(axis=1) / (problem.cost[kinds] + TOLERANCE)
        best = found.pick(value.argmax(keepdims=True))
        more = problem.affordable(best.times(np.ceil(copies_in(problem.demand, best.pods) / 2)))
        bought.append(more if more.kinds.size else best)
        problem = problem.after(bought[-1])
    return Nodes.joined(bought)


def copies_in(room: Floats, requests: Floats) -> Floats:
    """Return how many times the requests fit the room. Resources run along the last axis."""
    copies: Floats = np.where(requests > 0, room // np.maximum(requests, 1), np.inf).min(axis=-1)
    return copies


def alone(problem: Problem) -> Nodes:
    """Return the cheapest node for each shape alone. Enough of these meet any demand."""
    cost_a_pod = np.where(
        problem.most > 0, problem.cost[:, None] / np.maximum(problem.most, 1), np.inf
    )
    cost_a_pod += problem.penalty * (problem.uses > 0).any(axis=1, keepdims=True)
    kinds = cost_a_pod.argmin(axis=0)
    return Nodes(kinds, np.diag(problem.most[kinds, np.arange(len(kinds))])).occupied()


def every_full_node(problem: Problem) -> Nodes | None:
    """Return every pattern with no room for another pod, or None if there are too many."""
    if np.log2(problem.demand + 1).sum() > np.log2(_MOST_COMBINATIONS):
        return None
    counts = np.indices([int(n) + 1 for n in problem.demand], np.float64)
    pods = counts.reshape(len(problem.demand), -1).T
    found = []
    for kind, (room, most) in enumerate(zip(problem.room, problem.most, strict=True)):
        left = room - pods @ problem.requests
        fits = (left >= 0).all(axis=1) & (pods <= most).all(axis=1)
        grows = ((left[:, None] >= problem.requests).all(axis=2) & (pods < most)).any(axis=1)
        full = pods[fits & ~grows]
        found.append(Nodes(np.full(len(full), kind), full))
    return Nodes.joined(found).occupied()
