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
from bot.review.blockers.soft_blockers import held_nodes, soft_holder, unsafe_evictions
from bot.review.capacity.balance import balance_in, balance_of, with_spot_lever
from bot.review.capacity.node_history import nodes_of
from bot.review.findings import settings as setup
from bot.review.findings import sprawl, workloads
from bot.review.findings.churn import why_not_sized
from bot.review.findings.levers import priced_by_levers
from bot.review.recommendations import Advice, advise, recommendations, scopes_in
from bot.review.volumes.claims import storage_classes_in, volumes_in
from bot.scheduling.scheduler import Host
from bot.simulation.blockers import blockers_in
from bot.simulation.cluster import Cluster
from bot.simulation.interruptions import interruptions_in, interruptions_of
from bot.simulation.missing_kinds import needs_of
from bot.simulation.pool import KarpenterPool, Pool, pools_of
from bot.simulation.week import Week

_WORTH_SPREADING = 5000  # pods


class _Study(NamedTuple):
    review: PoolReview
    soft: SoftBlocker | None
    advice: Advice


Spread = Callable[[Callable[[int], _Study], Sequence[int]], list[_Study]]


def review_cluster(
    name: str,
    reports: Sequence[ClusterReport],
    history: History,
    bill: BillSummary | None,
    settings: Settings,
    now: datetime,
    definitions: Mapping[str, GroupDefinition] | None = None,
    spread: Spread | None = None,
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
    freeing = FixSavings(cluster, pools)
    week = Week(cluster, reports, definitions, blockers)
    scopes = scopes_in(pools, week, name, sources or {})

    def study(index: int) -> _Study:
        pool = pools[index]
        soft = soft_holder(pool, freeing) if isinstance(pool, KarpenterPool) else None
        review, advice = _pool_review(pool, soft), advise(pool, scopes, week, name, answers)
        if advice.choice.entries and (reason := why_not_sized(pool, review.findings)):
            advice = replace(advice, choice=advice.choice.held_back(reason))
        return _Study(review, soft, advice)

    if spread and len(report.pods) >= _WORTH_SPREADING:
        studies = spread(study, range(len(pools)))
    else:
        studies = list(map(study, range(len(pools))))
    choices, opportunities, savings, gross = reconcile([x.advice.choice for x in studies], week)
    held_monthly = gross.uncommitted.monthly - (savings.possible_monthly or 0)
    reviews = tuple(
        _with_choice(study, choice, opportunities, cluster.currency)
        for study, choice in zip(studies, choices, strict=True)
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
        fixes=fixes_for(blockers, freeing),
        held_nodes=tuple(held_nodes(blockers, freeing)),
        soft_holders=tuple(study.soft for study in studies if study.soft),
        unsafe_evictions=tuple(unsafe_evictions(cluster, blockers)),
        findings=workloads.cluster_findings(blockers, freeing),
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
    study: _Study, choice: Choice, opportunities: Sequence[Opportunity], currency: str | None
) -> PoolReview:
    joint, proposals = recommendations(choice, study.advice, currency)
    spot = [x for x in opportunities if x.lever == "spot" and x.is_listed_under(choice.pool)]
    gross = max((x.alone.gross for x in choice.entries if x.lever == "spot"), default=Decimal(0))
    return replace(
        study.review,
        findings=tuple(
            priced_by_levers(study.review.findings, choice.pool, opportunities, currency)
        ),
        balance=with_spot_lever(study.review.balance, spot, gross),
        fit=study.advice.fit,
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
    findings = [finding for rule in (*setup.RULES, *sprawl.RULES) for finding in rule(pool)]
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
        return {"instance types in use": ", ".join(x.name for x in pool.instances)}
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
    missing = {n.node_pool for n in report.nodes if n.node_pool} - set(cluster.launchers)
    if missing and "NodePool" in report.kinds:
        yield f"The report lacks the NodePool of some nodes, which are left out: {names(missing)}."
