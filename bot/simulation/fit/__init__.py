"""The cheapest set of nodes that holds a pool's pods.

1. `first_fit` packs the pods, the largest first, on one type at a time. That is the baseline.
2. `model` joins pods that no rule tells apart into shapes, and drops offerings that another beats.
3. `search` seeds a cutting-stock program with a greedy set, solves it by column generation, rounds
   it to whole nodes, and repacks a few at a time. About ten pods are solved exactly.
4. `placing` puts each pod through the scheduler's filters. If one finds no node, or the set is no
   longer cheaper, first-fit stands.

Requests, node rules, host ports, replicas that avoid each other and the share of Spot are in the
search and in the `bound`. Spreads and affinities are only in the search, where pods keep the zone
or the company that first-fit gave them. Leaving a rule out can only lower the bound, so it stays
valid.

In a mixed set, an estimated rate must undercut a billed one by 1% for each step that it is away
from the bill. A cluster gets 500 steps and 2 for each pod, up to 3,500, which its pools share.
"""

from bot.simulation.fit.best import best_fit
from bot.simulation.fit.packing import Packing, Placement, cost_of, placement_of
from bot.simulation.fit.summary import fit_of

__all__ = ["Packing", "Placement", "best_fit", "cost_of", "fit_of", "placement_of"]
