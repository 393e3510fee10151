"""The review: a pure function, so the same input gives the same bytes."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from bot.model.bill import BillSummary
from bot.model.history import History
from bot.model.report import ClusterReport
from bot.model.review import NodeReview, PoolReview, Review
from bot.model.settings import Settings
from bot.model.text import names
from bot.review.blockers import blockers_of
from bot.review.context import Cluster
from bot.review.first_fit import first_fit
from bot.review.fit import fit_of
from bot.review.needs import needs_of
from bot.review.pool import KarpenterPool, Pool, pools_of
from bot.review.recommend import recommend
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
    hosts = list(cluster.scheduler.hosts.values())
    blockers = tuple(blocker for host in hosts for blocker in blockers_of(host, cluster))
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
        nodes=tuple(map(_node_review, hosts)),
        blockers=blockers,
        pools=tuple(map(_pool_review, pools_of(cluster, blockers))),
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


def _pool_review(pool: Pool) -> PoolReview:
    review = PoolReview(pool.name, pool.kind, len(pool.hosts))
    if not isinstance(pool, KarpenterPool):
        return replace(review, declined="nodeopt does not fit node groups.")
    if reason := _why_no_fit(pool):
        return replace(review, declined=reason)
    fitted = first_fit(pool, candidates(pool))
    review, result = replace(review, fit=fit_of(pool, fitted)), recommend(pool, fitted)
    if isinstance(result, str):
        return replace(review, declined=result)
    return replace(review, recommendation=result)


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
