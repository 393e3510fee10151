"""The review: a pure function, so the same input gives the same bytes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from bot.levers.choice import Choice
from bot.levers.together import reconcile
from bot.model.answers import Answers
from bot.model.bill import BillSummary
from bot.model.blockers import SoftBlocker
from bot.model.commitments import Freed
from bot.model.edits import WorkloadSources
from bot.model.history import History
from bot.model.images import RegistryAnswers
from bot.model.node_groups import GroupDefinition
from bot.model.price_list import PriceList
from bot.model.report import ClusterReport
from bot.model.resources import in_units
from bot.model.review import Finding, NodeReview, Opportunity, PoolReview, Review, Savings
from bot.model.settings import Settings
from bot.model.text import names
from bot.review.blockers.fix_savings import FixSavings
from bot.review.blockers.fixes import fixes_for
from bot.review.blockers.soft_blockers import held_nodes, soft_blocker, unsafe_evictions
from bot.review.capacity.balance import balance_in, balance_of, with_spot_lever
from bot.review.capacity.node_history import nodes_of
from bot.review.findings.churn import why_not_sized
from bot.review.findings.levers import priced_by_levers
from bot.review.findings.rules import cluster_findings, pool_findings
from bot.review.recommendations import PoolCandidate, candidate_for, recommendations, scopes_in
from bot.review.volumes.claims import storage_classes_in, volumes_in
from bot.scheduling.scheduler import Host
from bot.simulation.blockers import blockers_in
from bot.simulation.cluster import Cluster
from bot.simulation.interruptions import interruptions_in, interruptions_of
from bot.simulation.missing_kinds import needs_of
from bot.simulation.pool import KarpenterPool, Pool, pools_of
from bot.simulation.week import Week

_WORTH_SPREADING = 5000  # pods


class _PoolAnalysis(NamedTuple):
    review: PoolReview
    soft: SoftBlocker | None
    candidate: PoolCandidate


ParallelMap = Callable[[Callable[[int], _PoolAnalysis], Sequence[int]], list[_PoolAnalysis]]


def review_cluster(
    name: str,
    reports: Sequence[ClusterReport],
    history: History,
    bill: BillSummary | None,
    settings: Settings,
    now: datetime,
    definitions: Mapping[str, GroupDefinition] | None = None,
    spread: ParallelMap | None = None,
    price_list: PriceList | None = None,
    sources: WorkloadSources | None = None,
    registry_answers: RegistryAnswers | None = None,
    freed_elsewhere: Freed = (),
    answers: Answers | None = None,
) -> Review:
    """Review a cluster from `reports`, which are the history's samples, oldest first.

    `spread` may share work among cores. `freed_elsewhere` is the usage that other changes on the
    bill have first call on: see `bot.fleet.allowance`. `answers` are the parts that people refuse.
    """
    report, settings = reports[-1], settings.for_cluster(name)
    cluster = Cluster(
        report, history, bill, settings, now, price_list, registry_answers, freed_elsewhere
    )
    blockers = blockers_in(cluster)
    pools = pools_of(cluster, blockers, definitions)
    fix_savings = FixSavings(cluster, pools)
    week = Week(cluster, reports, definitions, blockers)
    scopes = scopes_in(pools, week, name, sources or {})

    def analyse(index: int) -> _PoolAnalysis:
        pool = pools[index]
        soft = soft_blocker(pool, fix_savings) if isinstance(pool, KarpenterPool) else None
        review, candidate = (
            _pool_review(pool, soft),
            candidate_for(pool, scopes, week, name, answers),
        )
        if candidate.choice.entries and (reason := why_not_sized(pool, review.findings)):
            candidate = replace(candidate, choice=candidate.choice.held_back(reason))
        return _PoolAnalysis(review, soft, candidate)

    if spread and len(report.pods) >= _WORTH_SPREADING:
        analyses = spread(analyse, range(len(pools)))
    else:
        analyses = list(map(analyse, range(len(pools))))
    choices, opportunities, savings, gross = reconcile(
        [analysis.candidate.choice for analysis in analyses], week
    )
    held_monthly = gross.uncommitted.monthly - (savings.possible_monthly or 0)
    reviews = tuple(
        _with_choice(analysis, choice, opportunities, cluster.currency)
        for analysis, choice in zip(analyses, choices, strict=True)
    )
    times = [load.at for load in history.week()]
    return Review(
        cluster=name,
        now=now,
        reported_at=report.taken_at,
        reported_since=min(times, default=None),
        reports=len(times) or 1,
        billed_until=bill.last_day() if bill else None,
        currency=cluster.currency,
        notes=tuple(_notes(cluster)),
        needs=tuple(needs_of(report)),
        nodes=tuple(map(_node_review, cluster.hosts)),
        blockers=blockers,
        fixes=fixes_for(blockers, fix_savings),
        held_nodes=tuple(held_nodes(blockers, fix_savings)),
        soft_holders=tuple(analysis.soft for analysis in analyses if analysis.soft),
        unsafe_evictions=tuple(unsafe_evictions(cluster, blockers)),
        findings=cluster_findings(blockers, fix_savings),
        pools=reviews,
        interruptions=interruptions_in(cluster),
        balance=balance_in(cluster, [review.balance for review in reviews]),
        volumes=volumes_in(cluster),
        storage_classes=storage_classes_in(cluster),
        bill_warning=cluster.bill_warning,
        opportunities=tuple(opportunities),
        savings=savings if cluster.has_prices else Savings(),
        priced_from=cluster.priced_from,
        node_monthly=cluster.node_monthly,
        gross_savings=gross,
        held_back=cluster.commitments.held_back(
            held_monthly, gross.proposed.freed, gross.uncommitted.freed
        ),
    )


def _with_choice(
    analysis: _PoolAnalysis,
    choice: Choice,
    opportunities: Sequence[Opportunity],
    currency: str | None,
) -> PoolReview:
    joint, proposals = recommendations(choice, analysis.candidate, currency)
    spot = [
        entry
        for entry in opportunities
        if entry.lever == "spot" and entry.is_listed_under(choice.pool)
    ]
    gross = max(
        (entry.alone.gross for entry in choice.entries if entry.lever == "spot"), default=Decimal(0)
    )
    return replace(
        analysis.review,
        findings=tuple(
            priced_by_levers(analysis.review.findings, choice.pool, opportunities, currency)
        ),
        balance=with_spot_lever(analysis.review.balance, spot, gross),
        fit=analysis.candidate.fit,
        recommendation=joint,
        declined=choice.reasons[0].text if choice.reasons else None,
        proposals=proposals,
        reasons=choice.reasons,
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


def _pool_review(pool: Pool, soft: SoftBlocker | None) -> PoolReview:
    findings = pool_findings(pool)
    if soft:
        findings.append(Finding("soft-holder", "saving", None, None, soft.detail))
    return PoolReview(
        name=pool.name,
        kind=pool.kind,
        node_count=len(pool.hosts),
        settings=_settings_of(pool),
        findings=tuple(findings),
        nodes=nodes_of(pool),
        interruptions=interruptions_of(pool),
        balance=balance_of(pool),
    )


def _settings_of(pool: Pool) -> dict[str, str]:
    if not isinstance(pool, KarpenterPool):
        return {"instance types in use": ", ".join(instance.name for instance in pool.instances)}
    spec = pool.spec
    budgets = (
        " ".join(filter(None, [budget.nodes, *budget.reasons, budget.schedule, budget.duration]))
        for budget in spec.budgets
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


def _notes(cluster: Cluster) -> Iterator[str]:
    report = cluster.report
    if not cluster.has_prices:
        yield "There is no bill, so nothing has a price and no change is recommended."
    elif cluster.bill is None:
        yield f"Priced from {cluster.priced_from}. Discounts and commitments are not counted."
    elif cluster.price_list:
        yield f"Priced from {cluster.priced_from}."
    if cluster.commitments and cluster.freed_elsewhere:
        yield (
            "Other changes on this bill have first call on the usage that commitments leave "
            "uncovered. The savings here are net of that."
        )
    missing = {node.node_pool for node in report.nodes if node.node_pool} - set(cluster.launchers)
    if missing and "NodePool" in report.kinds:
        yield f"The report lacks the NodePool of some nodes, which are left out: {names(missing)}."
