"""The cheapest set of nodes that holds a pool's pods. docs/fit.md explains the method."""

from bot.simulation.fit.best import best_fit
from bot.simulation.fit.packing import Packing, Placement, cost_of, placement_of
from bot.simulation.fit.summary import fit_of

__all__ = ["Packing", "Placement", "best_fit", "cost_of", "fit_of", "placement_of"]
