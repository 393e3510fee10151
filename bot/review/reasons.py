"""Why a pool gets no proposal. An `unjudged` reason closes no pull request: we cannot tell."""

from decimal import Decimal

from msgspec.structs import replace

from bot.impact.cost import LEAST_SAVING
from bot.model.duration import in_words, parse_timer
from bot.model.notes import Level, Note
from bot.model.resources import Resources
from bot.model.samples import OLDEST_REPORT
from bot.model.text import code, count, money, names
from bot.review.best_case import packing_for
from bot.review.states.karpenter import used_up
from bot.simulation.fit import Packing
from bot.simulation.group_sizing import scales
from bot.simulation.karpenter.budgets import Reason, most_at_once
from bot.simulation.karpenter.limits import NEAR_PERCENT, near_limit
from bot.simulation.karpenter.readiness import stoppages
from bot.simulation.karpenter.timers import pod_churn
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.removal import SPOT_GATE
from bot.simulation.spend import share_spent
from bot.simulation.week import Week


def _reason(code: str, text: str, level: Level = "notice") -> Note:
    return Note("cost", level, code, text)


IGNORED = _reason("ignored", "It is listed in `ignore_pools`.")


def why_no_fit(pool: Pool) -> Note | None:
    if not pool.hosts:
        return _reason("no-nodes", "It has no nodes.")
    nodes = (host.node for host in pool.hosts)
    if unknown := [node.name for node in nodes if not pool.cluster.instance_of(node)]:
        text = f"The instance type of {names(unknown)} is unknown."
        return _reason("unknown-type", text, "unjudged")
    if any(instance.accelerated for instance in pool.instances):
        text = "It runs accelerator nodes, whose cost does not follow CPU and memory."
        return _reason("accelerators", text, "unjudged")
    if "Pod" not in pool.cluster.report.kinds:
        text = "The report has no pods, so every node would look empty."
        return _reason("no-pods", text, "unjudged")
    return None


def why_no_change(pool: Pool, week: Week) -> Note | None:
    """Say what rules out every lever, before any is tried."""
    cluster = week.cluster
    if (taken_at := cluster.report.taken_at) and cluster.now - taken_at > OLDEST_REPORT:
        age = in_words(cluster.now - taken_at)
        text = f"The report is {age} old. A change needs one from the last day."
        return _reason("old-report", text, "unjudged")
    if not pool.priced:
        text = "Its nodes have no price. A bill with their hours would give one."
        return _reason("no-price", text, "unjudged")
    if isinstance(pool, KarpenterPool):
        if pool.spec.replicas is None:
            return None
        return _reason("static", "It is a static pool, which Karpenter never consolidates.")
    if pool.hosts[0].node.capacity_type == "reserved":
        text = "It fills a capacity reservation, which is paid for even when empty."
        return _reason("reservation", text)
    return None


def why_held_back(pool: Pool, week: Week) -> Note | None:
    """Say what must change before the pool gets any proposal. Its levers are still priced."""
    if not isinstance(pool, KarpenterPool) or stoppages(pool.node_pool, pool.cluster):
        return None
    if resource := near_limit(pool) or _near_limit_earlier(pool, week):
        text = (
            f"It reaches {NEAR_PERCENT}% or more of its {code(resource)} limit, which leaves no "
            "room to launch a replacement. Raise the limit first."
        )
        return _reason("near-limit", text)
    if not (_may_go(pool, "Empty") or _may_go(pool, "Underutilized")):
        text = "Its disruption budgets never let a node go. Open them for some hours first."
        return _reason("no-budget", text)
    for obstacle in used_up(pool.node_pool, "Underutilized", pool.cluster):
        if obstacle.lasting:
            return _reason(obstacle.code, obstacle.detail, "unjudged")
    return None


def _near_limit_earlier(pool: KarpenterPool, week: Week) -> str | None:
    """Return a limit that the week's busiest hour neared, so the review's hour does not matter."""
    busiest = week.busiest(pool.name)
    if busiest is week.newest:
        return None
    used = Resources.total(node.capacity for node in busiest.nodes.get(pool.name, ()))
    return near_limit(KarpenterPool(replace(pool.node_pool, usage=used), pool.cluster, (), ()))


def _may_go(pool: KarpenterPool, reason: Reason) -> bool:
    return most_at_once(pool.spec.budgets, reason, len(pool.hosts), pool.cluster.now) > 0


def why_none_found(pool: Pool, packing: Packing, week: Week) -> Note:
    """Say why no lever saves anything: there is nothing to save, or no edit gets there."""
    if isinstance(pool, KarpenterPool) and pool.node_pool.built_in:
        text = "It is built into EKS Auto Mode, and cannot be changed. A NodePool of your own can."
        return _reason("built-in", text)
    if pool.settings.node_fee_hourly:  # see what the fee rules out
        packing = packing_for(pool.under(replace(pool.settings, node_fee_hourly=0)), ())
    fitted = [placement.offering for placement in packing.placements]
    gap = (pool.cost(pool.hosts) - pool.cost_of(fitted)) * share_spent(pool)
    if gap < LEAST_SAVING:
        return _reason("nothing-cheaper", _nothing_cheaper(pool))
    saving = f"A fitted set would save {money(Decimal(gap), pool.cluster.currency)} a month"
    if pool.settings.node_fee_hourly and pool.spend_on(fitted) >= pool.spend_today():
        return _reason(
            "node-fee", f"{saving}, but `node_fee_hourly` on its further nodes costs more."
        )
    if isinstance(pool, KarpenterPool):
        why = _out_of_reach(pool, week)
        return _reason("out-of-reach", f"{saving}, but no edit brings that about: {why}.")
    assert isinstance(pool, NodeGroup)
    limit = "" if scales(pool) else ", on today's number of nodes: it has no autoscaler to add more"
    return _reason(
        "out-of-reach", f"{saving}, but no other type is cheaper for the week's pods{limit}."
    )


def _nothing_cheaper(pool: Pool) -> str:
    if isinstance(pool, NodeGroup):
        return (
            f"No cheaper type holds its pods on {count(pool.min_size, 'node')} or more, which is "
            "taken as its minimum. Less load or a lower `min_size` would change that."
        )
    if not pool.staying:
        return "No cheaper set holds its pods at the size and number that they have."
    return (
        f"No cheaper set holds its pods, with {count(len(pool.staying), 'node')} held in place. "
        "Less load or fewer blockers would change that."
    )


def _out_of_reach(pool: KarpenterPool, week: Week) -> str:
    spec, cluster = pool.spec, pool.cluster
    if not _may_go(pool, "Underutilized"):
        return "its disruption budgets never let an underutilized node go. Open one for some hours"
    if (churn := pod_churn(pool)) and churn.interval <= parse_timer(spec.consolidate_after):
        return (
            f"{names(churn.workloads)} restarts every node's timer each "
            f"{in_words(churn.interval)}. Set `consolidateAfter` below that, or give those jobs a "
            "pool of their own"
        )
    runs_spot = any(host.node.capacity_type == "spot" for host in pool.hosts)
    if runs_spot and not cluster.karpenter_gate(SPOT_GATE):
        return f"Karpenter replaces no Spot node with a cheaper one unless {code(SPOT_GATE)} is on"
    moment = week.newest if cluster is week.cluster else week.busiest(pool.name)
    if moment.forecast([pool], (), [pool.name]).monthly < pool.spend_today():
        return (
            "today's settings already let Karpenter go as far as it can. `nodeopt explain` says "
            "what it waits for"
        )
    return (
        "Karpenter only deletes nodes or replaces them with one cheaper node, and never splits "
        "one. Removing today's sizes would force it, but drifts their nodes"
    )
