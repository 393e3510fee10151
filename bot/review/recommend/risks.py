"""The risks that both kinds of pool share. Each rule speaks only when it applies to this pool."""

from collections.abc import Callable
from datetime import timedelta

from bot.model.text import count, money, names
from bot.pricing.prices import HOURS_A_MONTH, Basis
from bot.review.recommend.rollout import Rollout
from bot.review.recommend.widening import opted_in
from bot.simulation.evictions import lost_files, lost_work, outages, single_replicas
from bot.simulation.interruptions import interruptions_in

_OLD_BILL = timedelta(days=14)


def _lost_work(rollout: Rollout) -> str | None:
    return lost_work(rollout.evicted)


def _outages(rollout: Rollout) -> str | None:
    return outages(rollout.evicted, rollout.pool.cluster)


def _lost_files(rollout: Rollout) -> str | None:
    return lost_files(rollout.evicted)


def _interruptions(rollout: Rollout) -> str | None:
    pool = rollout.pool
    if not rollout.adds_spot:
        return None
    seen = interruptions_in(pool.cluster)
    rate = (
        f"This cluster's Spot nodes see {seen.per_node_day:.2f} interruptions for each node-day."
        if seen.per_node_day is not None
        else f"The interruption rate is unknown. {seen.why_no_rate}"
    )
    return f"EC2 can take a Spot node back at two minutes' notice, whatever the PDBs say. {rate}"


def _shared_cpu(rollout: Rollout) -> str | None:
    pool = rollout.pool
    families = {each.instance.family for each in rollout.nodes if opted_in(pool, each.instance)}
    if not (new := families - {each.family for each in pool.instances}):
        return None
    return (
        f"Nodes of {names(new)} do not promise their full vCPUs under steady load. A burstable "
        "one may be charged for CPU credits, which the saving leaves out."
    )


def _unsized_pods(rollout: Rollout) -> str | None:
    pods = [pod for pod in rollout.pool.pods if not pod.sized]
    if not pods:
        return None
    return (
        f"Fuller nodes leave less for the {count(len(pods), 'pod')} with no CPU or no memory "
        f"request: {names(pod.workload_key for pod in pods)}."
    )


def _less_headroom(rollout: Rollout) -> str | None:
    pool = rollout.pool
    cores = sum(pod.requests.cpu_millis for pod in pool.pods) / 1000
    before = sum(pool.offering_of(host).instance.vcpus for host in pool.hosts)
    after = sum(offering.instance.vcpus for offering in rollout.nodes)
    if after >= before:
        return None
    return (
        f"The pool goes from {before:,} vCPUs to {after:,}, of which its pods request "
        f"{cores:,.0f}. Pods that use more than they request have less to borrow, and a burst "
        "waits for a node."
    )


def _overcommit(rollout: Rollout) -> str | None:
    pods, (before, after) = rollout.pool.pods, rollout.memory_bytes()
    if after >= before or not pods:
        return None
    most = sum(pod.memory_limit_bytes or pod.requests.memory_bytes for pod in pods)
    unlimited = sum(pod.memory_limit_bytes is None for pod in pods)
    counted = f", counting the requests of {count(unlimited, 'pod')} with no limit"
    return (
        f"Memory limits go from {most / before:.0%} to {most / max(after, 1):.0%} of "
        f"allocatable{counted if unlimited else ''}."
    )


def _more_nodes(rollout: Rollout) -> str | None:
    pool, added = rollout.pool, rollout.added_nodes
    if added <= 0:
        return None
    fee = money(rollout.saving / added / HOURS_A_MONTH, pool.cluster.currency, places=4)
    further = "further " if pool.settings.node_fee_hourly else ""
    return (
        f"The pool grows by {added:.3g} nodes. A {further}fee of {fee} for each node-hour, such "
        "as a licence, would cancel the saving; `node_fee_hourly` counts one."
    )


def _estimated_prices(rollout: Rollout) -> str | None:
    rates = {
        f"{each.capacity_type} {each.instance.name}": rollout.pool.rate(each)
        for each in set(rollout.nodes)
    }
    guessed = [name for name, rate in rates.items() if rate and rate.basis is not Basis.BILLED]
    return (
        f"The bill has no hours of {names(guessed)}, so the rate is an estimate."
        if guessed
        else None
    )


def _old_bill(rollout: Rollout) -> str | None:
    cluster = rollout.pool.cluster
    last = cluster.bill.last_day() if cluster.bill else None
    is_old = last is not None and cluster.now.date() - last > _OLD_BILL
    return f"The bill ends on {last}, and rates may have moved since." if is_old else None


def _unknown_budgets(rollout: Rollout) -> str | None:
    if "PodDisruptionBudget" in rollout.pool.cluster.report.kinds:
        return None
    return "The report has no PodDisruptionBudgets. If the cluster has some, they may hold nodes."


def _load(rollout: Rollout) -> str | None:
    if len(rollout.week) > 1:
        spend, currency = rollout.pool.spend_on, rollout.pool.cluster.currency
        quiet, *_, busy = (
            money(spend(x.without) - spend(x.after), currency, 0) for x in rollout.week
        )
        return (
            f"The saving follows the load: {quiet} a month at the week's quietest, and {busy} at "
            "its busiest."
        )
    if len(rollout.pool.cluster.history.week()) > 1:
        return None
    return "The forecast rests on one report. At busier hours the pool needs more nodes."


_RULES: tuple[Callable[[Rollout], str | None], ...] = (
    _lost_work,
    _outages,
    _interruptions,
    _lost_files,
    _shared_cpu,
    _unsized_pods,
    _less_headroom,
    _overcommit,
    _more_nodes,
    _estimated_prices,
    _old_bill,
    _unknown_budgets,
    _load,
)


def risks_of(rollout: Rollout) -> list[str]:
    return [risk for rule in _RULES if (risk := rule(rollout))]


def steps_before(rollout: Rollout) -> list[str]:
    alone = single_replicas(rollout.evicted, rollout.pool.cluster)
    return [f"Give {names(alone)} a second replica, or accept a short outage."] if alone else []


NO_POD_WAITS = (
    "See that no pod is left waiting: `kubectl get pods -A --field-selector status.phase=Pending`."
)
