"""What a recommendation does to this pool: its effect, risks and steps."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal

from bot.model import keys
from bot.model.changes import DISRUPTION_FIELDS, Change, apply_changes
from bot.model.duration import in_words, parse_timer
from bot.model.karpenter import NodePoolSpec
from bot.model.record import Record
from bot.model.text import code, count, names
from bot.review.budgets import Reason, most_at_once
from bot.review.forecast import Forecast
from bot.review.pool import KarpenterPool
from bot.review.prices import Basis


class Rollout(Record):
    pool: KarpenterPool
    changes: Sequence[Change]
    forecast: Forecast
    share_paid: Decimal

    @property
    def spec(self) -> NodePoolSpec:
        return apply_changes(self.pool.spec, self.changes)

    @property
    def widens(self) -> bool:
        return any(change.field not in DISRUPTION_FIELDS for change in self.changes)


def arrival(rollout: Rollout) -> str:
    wait = parse_timer(rollout.spec.consolidate_after)
    settled = f", each once its pods have not changed for {in_words(wait)}" if wait else ""
    return f"After the merge is deployed, as Karpenter consolidates the nodes{settled}."


def effect(rollout: Rollout) -> str:
    pool, forecast = rollout.pool, rollout.forecast
    reason: Reason = "Underutilized" if forecast.evicted else "Empty"
    at_once = most_at_once(rollout.spec.budgets, reason, len(pool.hosts), pool.cluster.now)
    launched = len(forecast.nodes) - len(pool.hosts) + len(forecast.removed)
    evictions = f"evicts {count(len(forecast.evicted), 'pod')}, some perhaps more than once"
    return (
        f"No node drifts. Karpenter should drain {count(len(forecast.removed), 'node')} of "
        f"{len(pool.hosts)}, at most {at_once} at a time, and "
        f"{'end with ' + count(launched, 'new one') if launched else 'launch none'}. "
        f"That {evictions if forecast.evicted else 'evicts no pod'}."
    )


def risks(rollout: Rollout) -> tuple[str, ...]:
    return tuple(risk for rule in _RISKS if (risk := rule(rollout)))


def steps(rollout: Rollout) -> tuple[str, ...]:
    pool = rollout.pool
    name = pool.node_pool.name
    selector = shlex.quote(f"{keys.NODE_POOL}={name}")
    alone = _single_replicas(rollout)
    drifts = (
        " Nodes of the added sizes then drift, and Karpenter replaces them."
        if rollout.widens
        else " No node drifts."
    )
    every = (
        alone and f"Give {names(alone)} a second replica, or accept a short outage.",
        "Merge, and see that the change is live: "
        f"{code(f'kubectl get nodepool {shlex.quote(name)} -o yaml')}.",
        f"Watch the pool settle at about {count(len(rollout.forecast.nodes), 'node')}: "
        f"{code(f'kubectl get nodeclaims -l {selector} -w')}.",
        "See that no pod is left waiting: "
        f"{code('kubectl get pods -A --field-selector status.phase=Pending')}.",
        f"To go back, revert the merge.{drifts}",
    )
    return tuple(step for step in every if step)


def _single_replicas(rollout: Rollout) -> list[str]:
    pods = rollout.pool.cluster.report.pods
    replicas = Counter(pod.workload_key for pod in pods if not pod.terminating)
    return [
        pod.workload_key
        for pod in rollout.forecast.evicted
        if replicas[pod.workload_key] == 1 and pod.controller and not pod.controlled_by("Job")
    ]


def _lasting_evictions(rollout: Rollout) -> str | None:
    if rollout.pool.spec.evicts_to_consolidate or not rollout.spec.evicts_to_consolidate:
        return None
    workloads = {pod.workload_key for pod in rollout.pool.pods}
    return (
        "From now on Karpenter evicts running pods whenever that saves money, so the pool's "
        f"{count(len(workloads), 'workload')} must stand a restart: {names(workloads)}."
    )


def _outages(rollout: Rollout) -> str | None:
    alone = _single_replicas(rollout)
    return f"With one replica, these are down while they move: {names(alone)}." if alone else None


def _lost_work(rollout: Rollout) -> str | None:
    pods = [p for p in rollout.forecast.evicted if p.controller is None or p.controlled_by("Job")]
    if not pods:
        return None
    return (
        "An evicted job starts over, and a pod with no controller never comes back: "
        f"{names(pod.workload_key for pod in pods)}."
    )


def _lost_files(rollout: Rollout) -> str | None:
    users = [pod.workload_key for pod in rollout.forecast.evicted if pod.local_volumes]
    return f"Files in emptyDir or hostPath volumes are lost for {names(users)}." if users else None


def _unsized_pods(rollout: Rollout) -> str | None:
    pods = [p for p in rollout.pool.pods if not p.sized]
    if not pods:
        return None
    return (
        f"Fuller nodes leave less for the {count(len(pods), 'pod')} with no CPU or no memory "
        f"request: {names(pod.workload_key for pod in pods)}."
    )


def _less_headroom(rollout: Rollout) -> str:
    pool = rollout.pool
    cores = sum(pod.requests.cpu_millis for pod in pool.pods) / 1000
    before = sum(pool.offering_of(host).instance.vcpus for host in pool.hosts)
    after = sum(offering.instance.vcpus for offering in rollout.forecast.nodes)
    return (
        f"The pool goes from {before} vCPUs to {after}, of which its pods request {cores:g}. "
        "Pods that use more than they request have less to borrow, and a burst waits for a node."
    )


def _estimated_prices(rollout: Rollout) -> str | None:
    rates = {each.instance.name: rollout.pool.rate(each) for each in rollout.forecast.nodes}
    guessed = [name for name, rate in rates.items() if rate and rate.basis is not Basis.BILLED]
    return (
        f"The bill has no hours of {names(guessed)}, so the rate is an estimate."
        if guessed
        else None
    )


def _commitments(rollout: Rollout) -> str | None:
    bill, region = rollout.pool.cluster.bill, rollout.pool.hosts[0].node.region
    rows = (row for row in (bill.usage() if bill else ()) if row.region == region)
    if not any(row.purchase in ("reserved", "savings_plan") for row in rows):
        return None
    return (
        "Savings Plans or Reserved Instances cover hours in this region, and are owed even when "
        "unused. The saving arrives only as far as other usage takes them up, which was not "
        f"checked. These nodes are billed {rollout.share_paid:.0%} of their rates, and the saving "
        "is scaled to match."
    )


def _unknown_budgets(rollout: Rollout) -> str | None:
    if "PodDisruptionBudget" in rollout.pool.cluster.report.kinds:
        return None
    return "The report has no PodDisruptionBudgets. If the cluster has some, they may hold nodes."


def _one_moment(rollout: Rollout) -> str:
    return "The forecast rests on one report. At busier hours the pool needs more nodes."


_RISKS: tuple[Callable[[Rollout], str | None], ...] = (
    _lost_work,
    _outages,
    _lasting_evictions,
    _lost_files,
    _unsized_pods,
    _less_headroom,
    _commitments,
    _estimated_prices,
    _unknown_budgets,
    _one_moment,
)
