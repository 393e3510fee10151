"""The PodDisruptionBudgets that select a pod."""

from collections.abc import Iterable

from bot.model.labels import matches
from bot.model.pods import Pod, PodSelector
from bot.model.report import DisruptionBudget
from bot.scheduling.pod_index import SelectorIndex


class PdbIndex:
    """Files each budget under a label that it requires, so that a pod is tried on few of them."""

    def __init__(self, budgets: Iterable[DisruptionBudget]) -> None:
        self._budgets = [budget for budget in budgets if budget.selector is not None]
        self._namespaces = {budget.namespace for budget in self._budgets}
        self._positions: SelectorIndex[int] = SelectorIndex()
        self._found: dict[tuple[str, frozenset[tuple[str, str]]], list[DisruptionBudget]] = {}
        for position, budget in enumerate(self._budgets):
            self._positions.add(PodSelector(budget.selector, (budget.namespace,)), position)

    def selecting(self, pod: Pod) -> list[DisruptionBudget]:
        """Return the budgets that select the pod, in the report's order."""
        if pod.namespace not in self._namespaces:
            return []
        key = (pod.namespace, frozenset(pod.labels.items()))
        if (found := self._found.get(key)) is None:
            positions = sorted(self._positions.shortlist(pod.namespace, pod.labels))
            likely = (self._budgets[position] for position in positions)
            found = [budget for budget in likely if matches(budget.selector or (), pod.labels)]
            self._found[key] = found
        return found
