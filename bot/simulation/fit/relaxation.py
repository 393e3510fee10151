"""The cheapest set if nodes could be bought in fractions, by column generation."""

import numpy as np

from bot.simulation.fit.patterns import alone, filled
from bot.simulation.fit.problem import TOLERANCE, Effort, Floats, Nodes, Problem
from bot.simulation.fit.program import Program

_TRIES = 144  # greedy fills a round, over all kinds
_NEW_PATTERNS = 30  # a round
_WORTHWHILE = 1e-3  # of a node's cost


class Relaxation:
    def __init__(self, problem: Problem, known: Nodes, effort: Effort) -> None:
        self._problem, self._effort = problem, effort
        self._program = Program(np.concatenate([problem.demand, -problem.quotas]), effort)
        # A quota may be exceeded at a penalty, so that there is always a solution.
        self._quotas = len(problem.quotas)
        excess = np.eye(self._quotas, len(problem.demand) + self._quotas, len(problem.demand))
        self._program.add(np.full(self._quotas, problem.penalty), excess)
        self.patterns = problem.no_nodes()
        needed = Nodes(known.kinds, np.minimum(known.pods, problem.demand))
        self.add(Nodes.joined([alone(problem), needed]).distinct())

    def add(self, patterns: Nodes) -> None:
        problem = self._problem
        self.patterns = Nodes.joined([self.patterns, patterns])
        columns = np.hstack([patterns.pods, -problem.uses[patterns.kinds]])
        self._program.add(problem.cost[patterns.kinds], columns)
        amounts, prices, self.cost = self._program.relaxed()
        self.amounts = amounts[self._quotas :]  # by pattern
        self.worth, quota_prices = np.split(prices, [len(problem.demand)])  # by shape
        self.charge = problem.cost + (problem.uses * quota_prices).sum(axis=1)  # by kind

    def gain(self, patterns: Nodes) -> Floats:
        """Return what each pattern's pods are worth beyond what its node costs."""
        gain: Floats = (patterns.pods * self.worth).sum(axis=1) - self.charge[patterns.kinds]
        return gain

    def improve(self, rounds: int, reserve: float = 0) -> None:
        """Add patterns that gain, while there are any and more than `reserve` steps are left."""
        problem, count = self._problem, len(self._problem.cost)
        kinds = np.arange(max(_TRIES, count)) % count
        for _ in range(rounds):
            if self._effort.steps <= reserve:
                return
            found = filled(problem, kinds, self.worth, self._effort, vary=True).distinct()
            gain = self.gain(found) / (problem.cost[found.kinds] + TOLERANCE)
            best = np.argsort(-gain, kind="stable")[:_NEW_PATTERNS]
            if not (best := best[gain[best] > _WORTHWHILE]).size:
                return
            self.add(found.pick(best))

    def promising(self, count: int) -> Nodes:
        """Return the patterns in use, and then those closest to being used."""
        order = np.lexsort((-self.gain(self.patterns), self.amounts <= TOLERANCE))
        return self.patterns.pick(order[:count])

    def whole(self, branches: int) -> Nodes | None:
        """Return the cheapest whole set that so many branches find. This ends the relaxation."""
        amounts = self._program.whole(branches).amounts
        if amounts is None:
            return None
        return self.patterns.times(amounts[self._quotas :]).trimmed(self._problem.demand)
