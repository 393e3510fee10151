"""The verdict of a blocker rule, and the rule that every autoscaler obeys: the Eviction API's."""

from collections.abc import Callable
from typing import NamedTuple

from bot.model.pods import Pod
from bot.model.text import code, names
from bot.simulation.cluster import Cluster
from bot.simulation.pdbs import never_allows


class Verdict(NamedTuple):
    reason: str
    detail: str
    fix: str
    subject: str | None = None  # what to change, when that is not the pod's workload


BlockerRule = Callable[[Pod, Cluster], Verdict | None]


def disruption_budget(pod: Pod, cluster: Cluster) -> Verdict | None:
    budgets = cluster.budgets_of(pod)
    if len(budgets) > 1:
        return Verdict(
            "several-pdbs",
            f"PodDisruptionBudgets {names(budget.name for budget in budgets)} all match "
            f"{code(pod.workload_key)}, and eviction fails when more than one does.",
            "Narrow their selectors, so that one matches.",
        )
    if not budgets or budgets[0].disruptions_allowed > 0:
        return None
    [budget] = budgets
    subject = f"{budget.namespace}/{budget.name}"
    named, workload = f"PodDisruptionBudget {code(subject)}", code(pod.workload_key)
    if not never_allows(budget, cluster):
        fix = "Get its pods ready. The budget then has room again."
        return Verdict(
            "pdb-at-zero", f"{named} allows no disruption of {workload} now.", fix, subject
        )
    alone = "set `maxUnavailable: 1` and accept downtime while the only pod moves"
    if budget.expected_pods > 1:
        fix = "Set `maxUnavailable: 1` on the budget."
    elif budget.min_available == "1":
        fix = f"Run two replicas, or {alone}."
    else:
        fix = f"On the budget, {alone}."
    detail = f"{named} can never allow an eviction of {workload}, so this is permanent."
    return Verdict("pdb-at-zero", detail, fix, subject)
