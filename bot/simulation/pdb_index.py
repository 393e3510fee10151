"""The PodDisruptionBudgets that select a pod."""

from collections import defaultdict
from collections.abc import Iterable

from bot.model.labels import matches
from bot.model.pods import Pod
from bot.model.report import DisruptionBudget

_Label = tuple[str, str]


class PdbIndex:
    """Files each budget under a label that it requires, so that a pod is tried on few of them."""

    def __init__(self, budgets: Iterable[DisruptionBudget]) -> None:
        self._budgets = [budget for budget in budgets if budget.selector is not None]
        self._filed: dict[str, dict[_Label | None, list[int]]] = {}  # by namespace
        self._found: dict[tuple[str, frozenset[_Label]], list[DisruptionBudget]] = {}
        for index, budget in enumerate(self._budgets):
            filed = self._filed.setdefault(budget.namespace, defaultdict(list))
            for label in _required_labels(budget) or [None]:
                filed[label].append(index)

    def selecting(self, pod: Pod) -> list[DisruptionBudget]:
        """In the report's order."""
        if not (filed := self._filed.get(pod.namespace)):
            return []
        labels = frozenset(pod.labels.items())
        if (found := self._found.get((pod.namespace, labels))) is None:
            likely = sorted({index for label in (None, *labels) for index in filed.get(label, ())})
            budgets = (self._budgets[index] for index in likely)
            found = [each for each in budgets if matches(each.selector or (), pod.labels)]
            self._found[pod.namespace, labels] = found
        return found


def _required_labels(budget: DisruptionBudget) -> list[_Label | None]:
    """A pod that the budget selects has each key, with one of these values."""
    listed = (each for each in budget.selector or () if each.operator == "In")
    return [(each.key, value) for each in listed for value in each.values]
