"""Linear and integer programs, on HiGHS."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import highspy
import numpy as np

from bot.simulation.fit.problem import Effort, Floats

_OPTIONS = {"output_flag": False, "threads": 1, "presolve": "off"}
_INTEGER_OPTIONS = {
    "mip_rel_gap": 0.0,
    # These cost more than they find in programs this small.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_allow_restart": False,
    "mip_pscost_minreliable": 0,
}
_PRIMAL_SIMPLEX = 4  # a new column leaves the last basis feasible


class Relaxed(NamedTuple):
    amounts: Floats
    prices: Floats  # by row
    cost: float


class Whole(NamedTuple):
    amounts: Floats | None  # None when the search found no solution
    bound: float  # no solution costs less


class Program:
    """The cheapest amounts of the columns that add up to at least `needs`."""

    def __init__(self, needs: Floats, effort: Effort) -> None:
        self._effort = effort
        self._highs = highspy.Highs()  # type: ignore[no-untyped-call]
        self._set(_OPTIONS)
        none, no_limit = np.zeros(0, np.int32), np.full(len(needs), np.inf)
        self._highs.addRows(len(needs), needs, no_limit, 0, none, none, np.zeros(0))

    def add(self, costs: Floats, columns: Floats, most: Floats | None = None) -> None:
        count, (column, row) = len(costs), np.nonzero(columns)
        starts = np.searchsorted(column, np.arange(count)).astype(np.int32)
        upper = np.full(count, np.inf) if most is None else most
        entries = (len(row), starts, row.astype(np.int32), columns[column, row])
        self._highs.addCols(count, costs, np.zeros(count), upper, *entries)

    def relaxed(self) -> Relaxed:
        self._highs.run()
        self._set({"simplex_strategy": _PRIMAL_SIMPLEX})
        info, solution = self._charge(0.4), self._highs.getSolution()
        amounts, prices = np.array(solution.col_value), np.maximum(solution.row_dual, 0)
        return Relaxed(amounts, prices, info.objective_function_value)

    def whole(self, branches: int) -> Whole:
        count = self._highs.getNumCol()
        integer = np.full(count, highspy.HighsVarType.kInteger, np.uint8)
        self._highs.changeColsIntegrality(count, np.arange(count, dtype=np.int32), integer)
        self._set(_INTEGER_OPTIONS | {"mip_max_nodes": branches})
        self._highs.run()
        info = self._charge(3)
        self._effort.spend(max(info.mip_node_count, 0) / 8)
        found = info.primal_solution_status == highspy.kSolutionStatusFeasible
        amounts = np.round(self._highs.getSolution().col_value) if found else None
        return Whole(amounts, info.mip_dual_bound)

    def _charge(self, start: float) -> highspy.HighsInfo:
        info, entries = self._highs.getInfo(), self._highs.getNumNz()
        pivots = max(info.simplex_iteration_count, 0)
        self._effort.spend(start * (1 + entries / 2000) + pivots * (0.01 + entries / 200_000))
        return info

    def _set(self, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            self._highs.setOptionValue(name, value)
