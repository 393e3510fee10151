"""What a pool's new budgets, timers and node setup mean for the pods that stay with it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from bot.impact.evictions import data_notes
from bot.impact.guards import adds_spot
from bot.impact.placement.stranded import Placement
from bot.impact.pool_checks import budget_hours, capacity_type, disruption, instance_types
from bot.impact.scenario import PoolDelta, Scenario
from bot.model import keys
from bot.model.duration import NEVER, in_words, parse_timer
from bot.model.karpenter import NodePool
from bot.model.notes import Level, Note, Topic, about
from bot.model.pods import Pod
from bot.model.review import Finding
from bot.model.text import code, count, names
from bot.scheduling.launcher import Offering
from bot.simulation.pool import KarpenterPool

_TYPICAL_NODES = 10  # for reading the percentages of a pool that has none
_CONSOLIDATION = ("requirements", "consolidation_policy", "consolidate_after", "budgets")
# The review's findings, said only when the change brings them about.
_FINDINGS = (
    disruption.slow_consolidation,
    disruption.timer_never_runs_out,
    disruption.limit_nearly_reached,
    capacity_type.spot_no_fallback,
    capacity_type.few_spot_types,
    instance_types.burstable_or_flex,
)


def disruption_of(delta: PoolDelta, scenario: Scenario) -> Iterator[Note]:
    before, after = scenario.pool_before(delta.name), scenario.pool_after(delta.name)
    if before and after:
        if starts_evicting(before, after):
            yield from _now_consolidates(before, after)
        yield from _scaled_down(before, _surplus(before, after))
        yield from _timers(delta, before.node_pool, after.node_pool)
        yield from _new_kinds_of_node(before, after)
    if after:
        yield from _budgets(delta, after)
        yield from _new_findings(before, after)


def exposed_pods(delta: PoolDelta, scenario: Scenario) -> list[Pod]:
    """Return the pods that the settings alone put up for eviction, whatever the forecast says."""
    before, after = scenario.pool_before(delta.name), scenario.pool_after(delta.name)
    if before is None:
        return []
    going = set(delta.at_stake)
    if after:
        going |= _surplus(before, after)
        if starts_evicting(before, after):
            going |= before.node_names - before.staying
    return [pod for pod in before.pods if pod.node in going]


def newly_exposed(delta: PoolDelta, scenario: Scenario) -> Iterator[Note]:
    """Name the pods that cannot simply start again, where the change puts their node at risk."""
    before, after = scenario.pool_before(delta.name), scenario.pool_after(delta.name)
    if not (before and after):
        return
    if after.spec.evicts_to_consolidate and not set(delta.fields).isdisjoint(_CONSOLIDATION):
        yield from data_notes(before.pods, scenario.today, "unsafe")
    if not starts_evicting(before, after):
        return
    # Its owners may have chosen the policy for the sake of these pods.
    jobs = scenario.today.history.jobs_on(delta.name) | {
        pod.workload_key
        for pod in before.pods
        if (pod.job or not pod.controller) and pod.annotations.get(keys.DO_NOT_DISRUPT) != "true"
    }
    if jobs:
        text = (
            f"Consolidation would evict {names(jobs)}, whose work would be lost. Annotate those "
            f"pods {code(f'{keys.DO_NOT_DISRUPT}: true')} first."
        )
        yield Note("disruption", "unsafe", "sheltered-jobs", text, about(jobs))


def starts_evicting(before: KarpenterPool, after: KarpenterPool) -> bool:
    """Tell whether Karpenter may evict pods to save money, and could not before."""
    has_new_policy = after.spec.evicts_to_consolidate and not before.spec.evicts_to_consolidate
    return has_new_policy or (_may_consolidate(after) and not _may_consolidate(before))


def _may_consolidate(pool: KarpenterPool) -> bool:
    blocked = any(budget_hours.budget_blocks_consolidation(pool))
    return pool.spec.evicts_to_consolidate and pool.spec.replicas is None and not blocked


def _now_consolidates(pool: KarpenterPool, after: KarpenterPool) -> Iterator[Note]:
    cluster = pool.cluster
    workloads = about({pod.workload_key for pod in pool.pods} | cluster.history.jobs_on(pool.name))
    if not workloads:
        return
    detail = (
        "Karpenter will now evict running pods whenever that saves money, so "
        f"{count(len(workloads), 'workload')} must stand a restart: {names(workloads)}. "
        f"Annotate those that cannot with {code(keys.DO_NOT_DISRUPT)} first."
    )
    has_balanced = cluster.report.karpenter and cluster.karpenter_version >= (1, 14)
    if has_balanced and after.spec.consolidation_policy != "Balanced":
        detail += " The policy `Balanced` evicts less, and saves less."
    yield Note("disruption", "warning", "now-consolidates", detail, workloads)


def _surplus(before: KarpenterPool, after: KarpenterPool) -> set[str]:
    """Of a static pool. Karpenter removes the least busy nodes first."""
    if after.spec.replicas is None or after.spec.replicas == before.spec.replicas:
        return set()
    busiest = sorted(before.hosts, key=lambda host: -len(host.movable()))
    return {host.node.name for host in busiest[after.spec.replicas :]}


def _scaled_down(pool: KarpenterPool, surplus: set[str]) -> Iterator[Note]:
    if surplus:
        detail = (
            f"Lowering `replicas` removes {len(surplus):,} of {count(len(pool.hosts), 'node')}, "
            "whatever the budgets say."
        )
        yield Note("replacement", "warning", "scaled-down", detail)


def _timers(delta: PoolDelta, before: NodePool, after: NodePool) -> Iterator[Note]:
    spec, legacy = after.spec, before.api_version == "v1beta1"
    if "expire_after" in delta.fields:
        life = parse_timer(spec.expire_after)
        if life == NEVER:
            detail = "Nodes will no longer expire, so only drift brings them a new image."
        elif legacy:
            detail = f"Nodes older than {in_words(life)} expire, within the budgets."
        else:
            detail = (
                f"Each new node expires after {in_words(life)}. Expiry ignores the budgets and "
                "their schedules, and nodes that are replaced together now may expire together."
            )
        shorter = life < parse_timer(before.spec.expire_after)
        yield Note("disruption", "warning" if shorter else "notice", "expiry", detail)
    if "termination_grace_period" in delta.fields and spec.termination_grace_period:
        detail = (
            "On new nodes, drift and expiry delete pods after "
            f"{code(spec.termination_grace_period)}, whatever their PDBs and "
            f"{code(keys.DO_NOT_DISRUPT)} say."
        )
        yield Note("disruption", "warning", "grace-period", detail)
    if "consolidate_after" in delta.fields and spec.evicts_to_consolidate:
        wait = parse_timer(spec.consolidate_after)
        if wait < parse_timer(before.spec.consolidate_after):
            when = f"{in_words(wait)} after" if wait else "as soon as"
            detail = f"A node can now be consolidated {when} it has gained or lost a pod."
            yield Note("disruption", "notice", "shorter-wait", detail)


def _new_kinds_of_node(before: KarpenterPool, after: KarpenterPool) -> Iterator[Note]:
    old, new = (pool.launcher.offerings(pool.spec.requirements) for pool in (before, after))
    if not (old and new):
        return
    if added := _architectures(new) - _architectures(old):
        yield from _new_architecture(before.pods, added)
    if taints := set(after.spec.startup_taints) - set(before.spec.startup_taints):
        detail = f"New nodes take no pod until something removes {names(taints)} from them."
        yield Note("stranded", "warning", "startup-taint", detail, about(taints))


def arrival_notes(moves: Mapping[str, Sequence[Pod]], placement: Placement) -> Iterator[Note]:
    """For pods whose next node comes from another pool, which `moves` gives."""
    before, hosts = placement.before.launchers, placement.before.cluster.scheduler.hosts
    routes: dict[tuple[str | None, str], list[Pod]] = defaultdict(list)
    for heir, pods in moves.items():
        for pod in pods:
            routes[hosts[pod.node or ""].node.pool, heir].append(pod)
    for (own, heir), pods in routes.items():
        old = _architectures(before[own].offerings()) if own in before else frozenset()
        if old and (added := _architectures(placement.after.launchers[heir].offerings()) - old):
            yield from _new_architecture(pods, added)


def _architectures(offerings: Sequence[Offering]) -> frozenset[str]:
    return frozenset(each.instance.arch for each in offerings)


def _new_architecture(pods: Sequence[Pod], added: frozenset[str]) -> Iterator[Note]:
    def may_move(pod: Pod) -> bool:
        asked = pod.rules.node_requirements()
        return all(keys.ALIASES.get(each.key, each.key) != keys.ARCH for each in asked)

    if free := {pod.workload_key for pod in pods if may_move(pod)}:
        detail = (
            f"{names(free)} may land on {names(added)} nodes, since nothing ties them to an "
            "architecture. An image that is not built for it will crash."
        )
        yield Note("disruption", "unsafe", "new-architecture", detail, about(free))


def _budgets(delta: PoolDelta, pool: KarpenterPool) -> Iterator[Note]:
    settings = {"budgets", "consolidation_policy", "consolidate_after"}
    if delta.live and not settings & set(delta.fields):
        return
    nodes = len(pool.hosts) or _TYPICAL_NODES
    supposing = "" if pool.hosts else f"Suppose that it has {nodes} nodes. "
    gaps = [] if pool.spec.replicas is not None else list(budget_hours.budget_gap(pool, nodes))
    blocks = budget_hours.budget_blocks_consolidation(pool, nodes)
    for finding in (*gaps, *(blocks if pool.spec.evicts_to_consolidate else ())):
        yield Note("disruption", "warning", finding.code, supposing + finding.detail)
    if "budgets" in delta.fields and not gaps:
        detail = supposing + budget_hours.allowances(pool, nodes)
        yield Note("disruption", "notice", "budgets", detail)


def _new_findings(before: KarpenterPool | None, after: KarpenterPool) -> Iterator[Note]:
    if after.launcher.offerings() != after.launcher.offerings(after.spec.requirements):
        return  # its launcher allows more than it does, to be on the safe side
    for rule in _FINDINGS:
        is_guarded = rule is capacity_type.few_spot_types and before and adds_spot(before, after)
        if not (is_guarded or (before and any(rule(before)))):
            yield from map(_as_note, rule(after))


def _as_note(finding: Finding) -> Note:
    level: Level = "warning" if finding.impact == "reliability" else "notice"
    topic: Topic = "stranded" if finding.field == "limits" else "disruption"
    return Note(topic, level, finding.code, finding.detail)
