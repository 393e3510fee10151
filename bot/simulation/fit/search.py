"""A cheap set of whole nodes: round the relaxation, then repack a few nodes at a time."""

import numpy as np

from bot.simulation.fit.patterns import every_full_node, greedy_set
from bot.simulation.fit.problem import TOLERANCE, Effort, Floats, Nodes, Problem
from bot.simulation.fit.relaxation import Relaxation

_FIRST_ROUNDS, _LATER_ROUNDS = 60, 3  # of column generation
_LEAST_STEPS_A_SHAPE = 0.5  # with fewer, the relaxation does not get past the greedy set
_AS_GOOD = 1.0001  # of the floor
_BRANCHES = 300
_PATIENCE = 40  # repackings in a row that save nothing


def cheapest(problem: Problem, floor: float, effort: Effort) -> Nodes:
    """Search for the cheapest set, until the effort is spent or it reaches `floor`.

    Every shape must fit some kind.
    """
    if (every := every_full_node(problem)) and (
        exact := Relaxation(problem, every, effort).whole(_BRANCHES)
    ):
        return exact
    best = greedy_set(problem, effort)
    if effort.steps < _LEAST_STEPS_A_SHAPE * len(problem.demand):
        return best
    root = Relaxation(problem, best, effort)
    root.improve(_FIRST_ROUNDS, reserve=effort.steps * 0.4)
    best, failures = min(best, _dive(problem, root, effort), key=problem.cost_of), 0
    while effort and failures < _PATIENCE and problem.cost_of(best) > floor * _AS_GOOD:
        other = _repacked(problem, best, root, effort)
        saving = problem.cost_of(best) - problem.cost_of(other)
        failures = 0 if saving > TOLERANCE else failures + 1
        if saving > -TOLERANCE:  # an equal set is a new place to search from
            best = other
    return best


def _dive(problem: Problem, relaxation: Relaxation, effort: Effort) -> Nodes:
    """Buy the nodes that the relaxation is surest of, and solve it again for the pods left."""
    bought = [problem.no_nodes()]
    while (sure := _surest(problem, relaxation, effort)).kinds.size:
        bought.append(sure)
        problem = problem.after(sure)
        if not (effort and problem.demand.any()):
            break
        relaxation = Relaxation(problem, relaxation.promising(4 * len(problem.demand)), effort)
        relaxation.improve(_LATER_ROUNDS)
    return Nodes.joined([*bought, greedy_set(problem, effort)])


def _surest(problem: Problem, relaxation: Relaxation, effort: Effort) -> Nodes:
    """Return the whole part of each amount, or else one node of a much-used pattern."""
    patterns, amounts = relaxation.patterns, relaxation.amounts
    whole = patterns.times(np.floor(amounts + TOLERANCE))
    if (sure := problem.affordable(whole)).kinds.size:
        return sure.trimmed(problem.demand)
    odds = amounts * problem.within_quota()[patterns.kinds]
    odds *= effort.random.uniform(0.5, 1, len(odds))
    return patterns.pick((odds == odds.max()) & (odds > 0))


def _repacked(problem: Problem, nodes: Nodes, root: Relaxation, effort: Effort) -> Nodes:
    """Pack the pods of a few nodes anew, choosing wasteful nodes more often than others."""
    waste: Floats = np.maximum(-root.gain(nodes), 0)
    odds = (waste + waste.mean() / 2 + TOLERANCE) * effort.random.random(len(waste)) ** 2
    order, count = np.argsort(-odds, kind="stable"), effort.random.integers(3, 9)
    others = nodes.pick(order[count:])
    rest = problem.after(others)
    shapes = rest.demand > 0
    part = rest.only(shapes)
    known = Nodes.joined([nodes.pick(order[:count]), root.promising(60)])
    relaxation = Relaxation(part, Nodes(known.kinds, known.pods[:, shapes]), effort)
    relaxation.improve(2 * _LATER_ROUNDS)
    packed = _dive(part, relaxation, effort)
    pods = np.zeros((len(packed.kinds), len(shapes)))
    pods[:, shapes] = packed.pods
    return Nodes.joined([others, Nodes(packed.kinds, pods)])
