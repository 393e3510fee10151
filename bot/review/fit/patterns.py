"""Ways to fill one node."""

import numpy as np

from bot.review.fit.problem import Effort, Floats, Indices, Nodes, Problem

_CELLS_A_STEP = 120_000
_MOST_COMBINATIONS = 1024


def filled(problem: Problem, kinds: Indices, worth: Floats, effort: Effort) -> Nodes:
    """A node for each of `kinds`, filled greedily with the pods of most `worth` for their size.

    Size is measured against the room that is left, which keeps CPU and memory in balance. All
    nodes fill at once, each with its own noise, so a kind that is named twice gets two tries.
    """
    shapes = np.flatnonzero((worth > 0) & (problem.demand > 0))
    requests, most, left = (
        problem.requests[shapes],
        problem.most[kinds][:, shapes],
        problem.room[kinds],
    )
    tries, spare = np.arange(len(kinds)), most.copy()
    noise = effort.random.random(most.shape) * effort.random.random((len(kinds), 1))
    appeal = (worth[shapes] * (1 + 0.4 * noise) * (most > 0)).astype(np.float32)
    columns = np.ascontiguousarray(requests.T, np.float32)[:, None, :]
    while tries.size and shapes.size:
        shares = columns / (left[tries].T[:, :, None] + 0.01).astype(np.float32)
        score = appeal[tries] * (shares.max(axis=0) <= 1) / shares.sum(axis=0)
        effort.spend(0.07 + shares.size / _CELLS_A_STEP)
        has_room = score.max(axis=1) > 0
        tries, chosen = tries[has_room], score.argmax(axis=1)[has_room]
        fit = np.minimum(copies_in(left[tries], requests[chosen]), spare[tries, chosen])
        # Taking only some leaves room for a shape that evens the node out.
        taken = np.ceil(fit * effort.random.uniform(0.3, 1, len(tries)))
        left[tries] -= taken[:, None] * requests[chosen]
        spare[tries, chosen] -= taken
        appeal[tries, chosen] *= taken < fit
    pods = np.zeros((len(kinds), len(worth)))
    pods[:, shapes] = most - spare
    return Nodes(kinds, pods)


def copies_in(room: Floats, requests: Floats) -> Floats:
    """How many times the requests fit the room. Resources run along the last axis."""
    copies: Floats = np.where(requests > 0, room // np.maximum(requests, 1), np.inf).min(axis=-1)
    return copies


def alone(problem: Problem) -> Nodes:
    """Each shape by itself, on the kind that holds it most cheaply. They make any demand feasible."""
    each = np.where(problem.most > 0, problem.cost[:, None] / np.maximum(problem.most, 1), np.inf)
    each += problem.penalty * (problem.uses > 0).any(axis=1)[:, None]
    kinds = each.argmin(axis=0)
    return Nodes(kinds, np.diag(problem.most[kinds, np.arange(len(kinds))])).occupied()


def every_full_node(problem: Problem) -> Nodes | None:
    """Every pattern with no room for another pod, when the pods are few enough to list them."""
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
