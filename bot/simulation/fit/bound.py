"""A cost that no set can beat.

Give each pod any worth. The nodes of a set hold the worth of all its pods, and a node holds no more
than the best filling of its kind. Each choice of worths so gives an inequality on the numbers of
nodes, and the cheapest numbers that satisfy them all are a bound. A poor choice only weakens it.
"""

import numpy as np

from bot.simulation.fit.patterns import greedy_set
from bot.simulation.fit.problem import TOLERANCE, Effort, Floats, Problem
from bot.simulation.fit.program import Program
from bot.simulation.fit.relaxation import Relaxation

_ROUNDS = 60
_BRANCHES = 100
_LEAST_STEPS = 50  # with fewer, the relaxation's worths add nothing to the resources'


def lower_bound(problem: Problem, effort: Effort) -> float:
    """Return a cost that no set of nodes can beat. Every shape must fit some kind."""
    # A worth is a pod's request of one resource, or 1 for one shape and 0 for the others.
    usable = np.minimum(problem.room, problem.most @ problem.requests + problem.unseen)
    holds = [usable, problem.most]
    needs = [problem.demand @ problem.requests + problem.unseen, problem.demand]
    if effort.steps > _LEAST_STEPS:
        worth = _marginal_costs(problem, effort)
        holds.append(_best_fillings(problem, worth, effort)[:, None])
        needs.append((problem.demand * worth).sum(keepdims=True))
    need = np.concatenate(needs)
    shares = np.hstack(holds)[:, need > 0] / need[need > 0]
    program = Program(np.concatenate([np.ones(shares.shape[1]), -problem.quotas]), effort)
    # Rounded up, since HiGHS would take a tiny share for none.
    program.add(problem.cost, np.hstack([shares + TOLERANCE * (shares > 0), -problem.uses]))
    bound = program.whole(_BRANCHES).bound if effort else program.relaxed().cost
    return bound if np.isfinite(bound) else 0


def _marginal_costs(problem: Problem, effort: Effort) -> Floats:
    relaxation = Relaxation(problem, greedy_set(problem, effort), effort)
    for _ in range(3):  # the greedy fills are random, so a second look can find more
        relaxation.improve(_ROUNDS, reserve=effort.steps / 2)
    return relaxation.worth


def _best_fillings(problem: Problem, worth: Floats, effort: Effort) -> Floats:
    """Return, for each kind, a worth that no node exceeds.

    Each is a knapsack, solved as far as the effort goes.
    """
    best = np.zeros(len(problem.cost))
    # Whole pods matter most on small nodes, so those go first.
    for kind in np.argsort(problem.cost, kind="stable"):
        room = np.maximum(problem.room[kind], 1)
        program = Program(-np.ones(len(room)), effort)
        program.add(-worth, -problem.requests / room, problem.most[kind])
        best[kind] = -(program.whole(_BRANCHES).bound if effort else program.relaxed().cost)
    # A knapsack that was cut short may have proved nothing.
    everything: Floats = (problem.most * worth).sum(axis=1)
    return np.minimum(best, everything)
