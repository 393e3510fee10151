"""What a pool's new budgets, timers and node setup mean for the pods that stay with it."""

from collections.abc import Iterator

from bot.impact.new_nodes import Route, bundle_note, spot_types
from bot.impact.node_pools.exposure import Exposure
from bot.impact.pool_checks import budget_hours, capacity_type, disruption, instance_types
from bot.impact.scenario import PoolDelta, Scenario
from bot.kinds.node_pool import KIND, spelt
from bot.model import keys
from bot.model.changes import CONSOLIDATE_AFTER
from bot.model.duration import NEVER, in_words, parse_timer
from bot.model.karpenter import NodePool
from bot.model.labels import requirement_named
from bot.model.notes import Level, Note, Topic, about
from bot.model.review import Finding
from bot.model.text import code, count, names
from bot.simulation.karpenter.budgets import is_readable
from bot.simulation.pool import KarpenterPool
from bot.simulation.removal import SPOT_CHOICES

_TYPICAL_NODES = 10  # for reading the percentages of a pool that has none
# The review's findings, said only when the change brings them about.
_FINDINGS = (
    disruption.slow_consolidation,
    disruption.timer_never_runs_out,
    disruption.limit_nearly_reached,
    capacity_type.spot_no_fallback,
    capacity_type.few_spot_types,
    instance_types.burstable_or_flex,
)


def disruption_of(
    delta: PoolDelta, scenario: Scenario, exposure: Exposure | None
) -> Iterator[Note]:
    before, after = scenario.pool_before(delta.name), scenario.pool_after(delta.name)
    if before and after and exposure:
        if exposure.starts_evicting:
            yield from _now_consolidates(before, after)
        yield from _scaled_down(before, exposure.surplus)
        yield from _timers(delta, before.node_pool, after.node_pool)
        yield from _startup_taints(before, after)
        yield from _bundled(before, after)
    if after:
        yield from _budgets(delta, after)
        yield from _new_findings(before, after)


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


def _scaled_down(pool: KarpenterPool, surplus: set[str]) -> Iterator[Note]:
    if surplus:
        detail = (
            f"Lowering `replicas` removes {len(surplus):,} of {count(len(pool.hosts), 'node')}, "
            "whatever the budgets say."
        )
        yield Note("replacement", "warning", "scaled-down", detail, ("replicas",))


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
        yield Note(
            "disruption", "warning" if shorter else "notice", "expiry", detail, ("expireAfter",)
        )
    if "termination_grace_period" in delta.fields and spec.termination_grace_period:
        detail = (
            "On new nodes, drift and expiry delete pods after "
            f"{code(spec.termination_grace_period)}, whatever their PDBs and "
            f"{code(keys.DO_NOT_DISRUPT)} say."
        )
        yield Note("disruption", "warning", "grace-period", detail, ("terminationGracePeriod",))
    if "consolidate_after" in delta.fields and spec.evicts_to_consolidate:
        wait = parse_timer(spec.consolidate_after)
        if wait < parse_timer(before.spec.consolidate_after):
            when = f"{in_words(wait)} after" if wait else "as soon as"
            detail = f"A node can now be consolidated {when} it has gained or lost a pod."
            yield Note("disruption", "notice", "shorter-wait", detail, (CONSOLIDATE_AFTER,))


def _startup_taints(before: KarpenterPool, after: KarpenterPool) -> Iterator[Note]:
    if taints := set(after.spec.startup_taints) - set(before.spec.startup_taints):
        detail = f"New nodes take no pod until something removes {names(taints)} from them."
        yield Note("stranded", "warning", "startup-taint", detail, about(taints))


def _bundled(before: KarpenterPool, after: KarpenterPool) -> Iterator[Note]:
    """Name the changes that come with Spot or another architecture, and that it does not need."""
    route = Route(before, after, before.pods)
    paths = [patch.path for patch in KIND.compare(before.name, before.node_pool, after.node_pool)]
    requirements = {requirement_named(path[1]).key for path in paths if path[0] == "requirements"}
    others = {spelt(path[0]) for path in paths if path[0] != "requirements"}
    if route.adds_spot:
        if not _needs_more_types_for_spot(before, after):
            others |= requirements - {keys.CAPACITY_TYPE}
        if others:
            yield bundle_note("Spot", others)
    elif route.added_architectures and others:  # its families come with it
        yield bundle_note(names(route.added_architectures), others)


def _needs_more_types_for_spot(before: KarpenterPool, after: KarpenterPool) -> bool:
    spot_alone = (
        *(entry for entry in before.spec.requirements if entry.key != keys.CAPACITY_TYPE),
        *(entry for entry in after.spec.requirements if entry.key == keys.CAPACITY_TYPE),
    )
    return len(spot_types(after, after.launcher.offerings(spot_alone), before.pods)) < SPOT_CHOICES


def _budgets(delta: PoolDelta, pool: KarpenterPool) -> Iterator[Note]:
    settings = {"budgets", "consolidation_policy", "consolidate_after"}
    if delta.live and not settings & set(delta.fields):
        return
    if unreadable := about(budget for budget in pool.spec.budgets if not is_readable(budget)):
        detail = (
            f"Karpenter cannot read the budget {names(unreadable)}, so it will neither consolidate "
            "nor drift any node of the pool, at any hour. In a schedule, a range must ascend and "
            "Sunday is 0: write `sat,sun`, not `sat-sun`."
        )
        yield Note("validity", "warning", "unreadable-budget", detail, unreadable)
        return
    nodes, budgets = len(pool.hosts) or _TYPICAL_NODES, about(pool.spec.budgets)
    supposing = "" if pool.hosts else f"Suppose that it has {nodes} nodes. "
    gaps = [] if pool.spec.replicas is not None else list(budget_hours.budget_gap(pool, nodes))
    blocks = budget_hours.budget_blocks_consolidation(pool, nodes)
    for finding in (*gaps, *(blocks if pool.spec.evicts_to_consolidate else ())):
        yield Note("disruption", "warning", finding.code, supposing + finding.detail, budgets)
    if "budgets" in delta.fields and not gaps:
        detail = supposing + budget_hours.allowances(pool, nodes)
        yield Note("disruption", "notice", "budgets", detail, budgets)


def _new_findings(before: KarpenterPool | None, after: KarpenterPool) -> Iterator[Note]:
    if after.launcher.offerings() != after.launcher.offerings(after.spec.requirements):
        return  # its launcher allows more than it does, to be on the safe side
    for rule in _FINDINGS:
        if before is None or not any(rule(before)):
            yield from map(_as_note, rule(after))


def _as_note(finding: Finding) -> Note:
    level: Level = "warning" if finding.impact == "reliability" else "notice"
    topic: Topic = "stranded" if finding.field == "limits" else "disruption"
    return Note(topic, level, finding.code, finding.detail, about(filter(None, [finding.field])))
