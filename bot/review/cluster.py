"""The review: a pure function, so the same input gives the same bytes."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from bot.model.bill import BillSummary
from bot.model.history import History
from bot.model.holds import SoftHolder
from bot.model.report import ClusterReport
from bot.model.resources import in_units
from bot.model.review import Finding, Fit, NodeReview, PoolReview, Recommendation, Review
from bot.model.settings import Settings
from bot.model.text import names
from bot.review.balance import balance_in, balance_of
from bot.review.blockers import blockers_in
from bot.review.context import Cluster
from bot.review.findings import settings as setup
from bot.review.findings import sprawl, workloads
from bot.review.first_fit import first_fit
from bot.review.fit import fit_of
from bot.review.fixes import fixes_for
from bot.review.freeing import Freeing
from bot.review.holders import held_nodes, soft_holder, unsafe_evictions
from bot.review.interruptions import interruptions_in, interruptions_of
from bot.review.needs import needs_of
from bot.review.node_history import nodes_of
from bot.review.pool import KarpenterPool, Pool, pools_of
from bot.review.recommend import recommend
from bot.review.volumes import storage_classes_in, volumes_in
from bot.review.widening import candidates
from bot.scheduling.scheduler import Host


def review_cluster(
    name: str,
    reports: Sequence[ClusterReport],
    history: History,
    bill: BillSummary | None,
    settings: Settings,
    now: datetime,
) -> Review:
    """`reports` are the history's samples, oldest first."""
    report = reports[-1]
    cluster = Cluster(report, history, bill, settings, now)
    blockers = blockers_in(cluster)
    pools = pools_of(cluster, blockers)
    freeing = Freeing(cluster, pools)
    soft: dict[Pool, SoftHolder | None]
    soft = {pool: soft_holder(pool, freeing) for pool in pools if isinstance(pool, KarpenterPool)}
    reviews = tuple(_pool_review(pool, soft.get(pool)) for pool in pools)
    week = [load.at for load in history.week()]
    return Review(
        cluster=name,
        now=now,
        reported_at=report.taken_at,
        reported_since=min(week, default=None),
        reports=len(week) or 1,
        billed_until=max((row.day for row in bill.usage()), default=None) if bill else None,
        currency=cluster.currency,
        notes=tuple(_notes(cluster)),
        needs=tuple(needs_of(report)),
        nodes=tuple(map(_node_review, cluster.hosts)),
        blockers=blockers,
        fixes=fixes_for(blockers, freeing),
        held_nodes=tuple(held_nodes(blockers, freeing)),
        soft_holders=tuple(filter(None, soft.values())),
        unsafe_evictions=tuple(unsafe_evictions(cluster, blockers)),
        findings=tuple(finding for rule in workloads.RULES for finding in rule(cluster)),
        pools=reviews,
        interruptions=interruptions_in(cluster),
        balance=balance_in(cluster, [review.balance for review in reviews]),
        volumes=volumes_in(cluster),
        storage_classes=storage_classes_in(cluster),
    )


def _node_review(host: Host) -> NodeReview:
    node = host.node
    return NodeReview(
        name=node.name,
        pool=node.pool,
        instance_type=node.instance_type,
        capacity_type=node.capacity_type,
        zone=node.zone,
        cpu_requested_millis=host.requested.cpu_millis,
        memory_requested_bytes=host.requested.memory_bytes,
        cpu_allocatable_millis=node.allocatable.cpu_millis,
        memory_allocatable_bytes=node.allocatable.memory_bytes,
    )


def _pool_review(pool: Pool, soft: SoftHolder | None) -> PoolReview:
    findings = [finding for rule in (*setup.RULES, *sprawl.RULES) for finding in rule(pool)]
    if soft:
        findings.append(Finding("soft-holder", "saving", None, None, soft.detail))
    fit, result = _fit_and_advice(pool)
    return PoolReview(
        name=pool.name,
        kind=pool.kind,
        node_count=len(pool.hosts),
        settings=_settings_of(pool),
        findings=tuple(findings),
        nodes=nodes_of(pool),
        interruptions=interruptions_of(pool),
        balance=balance_of(pool),
        fit=fit,
        recommendation=None if isinstance(result, str) else result,
        declined=result if isinstance(result, str) else None,
    )


def _fit_and_advice(pool: Pool) -> tuple[Fit | None, Recommendation | str]:
    if not isinstance(pool, KarpenterPool):
        return None, "nodeopt does not fit node groups."
    if reason := _why_no_fit(pool):
        return None, reason
    fitted = first_fit(pool, candidates(pool))
    return fit_of(pool, fitted), recommend(pool, fitted)


def _settings_of(pool: Pool) -> dict[str, str]:
    if not isinstance(pool, KarpenterPool):
        return {"instance types in use": ", ".join(each.name for each in pool.instances)}
    spec = pool.spec
    budgets = (
        " ".join(filter(None, [b.nodes, *b.reasons, b.schedule, b.duration])) for b in spec.budgets
    )
    limits = (f"{name} {in_units(name, amount)}" for name, amount in sorted(spec.limits.items()))
    return {
        "requirements": "; ".join(map(str, spec.requirements)),
        "consolidationPolicy": spec.consolidation_policy,
        "consolidateAfter": spec.consolidate_after,
        "expireAfter": spec.expire_after,
        "budgets": "; ".join(budgets) or "none",
        "limits": "; ".join(limits) or "none",
    }


def _why_no_fit(pool: Pool) -> str | None:
    if not pool.hosts:
        return "It has no nodes."
    if unknown := [h.node.name for h in pool.hosts if not pool.cluster.instance_of(h.node)]:
        return f"The instance type of {names(unknown)} is unknown."
    if any(instance.accelerated for instance in pool.instances):
        return "It runs accelerator nodes, whose cost does not follow CPU and memory."
    if "Pod" not in pool.cluster.report.kinds:
        return "The report has no pods, so every node would look empty."
    return None


def _notes(cluster: Cluster) -> Iterator[str]:
    report = cluster.report
    if cluster.bill is None:
        yield "There is no bill, so nothing has a price and no change is recommended."
    missing = {n.node_pool for n in report.nodes if n.node_pool} - set(cluster.launchers)
    if missing and "NodePool" in report.kinds:
        yield f"The report lacks the NodePool of some nodes, which are left out: {names(missing)}."
