"""What a pool's new budgets, timers and node setup mean for the pods that stay with it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from bot.impact.pool_checks import budget_hours, capacity_type, disruption, instance_types
from bot.model import keys
from bot.model.duration import NEVER, in_words, parse_timer
from bot.model.karpenter import NodePool
from bot.model.plan import Effect, Level, Topic
from bot.model.pods import Pod, Rules
from bot.model.resources import Resources
from bot.model.review import Finding
from bot.model.text import code, count, names
from bot.review.plan.evictions import eviction_effects
from bot.review.plan.proposal import Edit, Proposal
from bot.review.plan.stranded import Placement
from bot.scheduling.launcher import Offering
from bot.scheduling.node_rules import suits
from bot.simulation.pool import KarpenterPool
from bot.simulation.spot_fit import holds_back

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
    edit: Edit,
    before: KarpenterPool | None,
    after: KarpenterPool | None,
    consolidated: Sequence[Pod],
    proposal: Proposal,
) -> Iterator[Effect]:
    """`consolidated` are the pods that the forecast evicts only with the change."""
    going = set(edit.at_stake)
    evicted = [pod for pod in before.pods if pod.node in going] if before else []
    if before and after:
        if after.spec.evicts_to_consolidate > before.spec.evicts_to_consolidate or (
            _may_consolidate(after) > _may_consolidate(before)
        ):
            consolidated = [pod for pod in before.pods if pod.node not in before.staying]
            yield from _now_consolidates(before)
        elif consolidated and not going:
            nodes = count(len({pod.node for pod in consolidated}), "more node")
            detail = f"Consolidation should take {nodes}, with {count(len(consolidated), 'pod')}."
            yield Effect("disruption", "notice", "consolidation", detail)
        surplus = _surplus(before, after)
        evicted += [*consolidated, *(pod for pod in before.pods if pod.node in surplus)]
        yield from _scaled_down(before, surplus)
        yield from _timers(edit, before.node_pool, after.node_pool)
        yield from _new_kinds_of_node(before, after, proposal)
    yield from eviction_effects(evicted, proposal.today)
    if after:
        yield from _budgets(edit, after)
        yield from _new_findings(before, after)


def _may_consolidate(pool: KarpenterPool) -> bool:
    blocked = any(budget_hours.budget_blocks_consolidation(pool))
    return pool.spec.evicts_to_consolidate and pool.spec.replicas is None and not blocked


def _now_consolidates(pool: KarpenterPool) -> Iterator[Effect]:
    workloads = {pod.workload_key for pod in pool.pods} | pool.cluster.history.jobs_on(pool.name)
    if workloads:
        detail = (
            "Karpenter will now evict running pods whenever that saves money, so "
            f"{count(len(workloads), 'workload')} must stand a restart: {names(workloads)}. "
            f"Annotate those that cannot with {code(keys.DO_NOT_DISRUPT)} first."
        )
        yield Effect("disruption", "warning", "now-consolidates", detail)


def _surplus(before: KarpenterPool, after: KarpenterPool) -> set[str]:
    """Of a static pool. Karpenter removes the least busy nodes first."""
    if after.spec.replicas is None or after.spec.replicas == before.spec.replicas:
        return set()
    busiest = sorted(before.hosts, key=lambda host: -len(host.movable()))
    return {host.node.name for host in busiest[after.spec.replicas :]}


def _scaled_down(pool: KarpenterPool, surplus: set[str]) -> Iterator[Effect]:
    if surplus:
        detail = (
            f"Lowering `replicas` removes {len(surplus):,} of {count(len(pool.hosts), 'node')}, "
            "whatever the budgets say."
        )
        yield Effect("replacement", "warning", "scaled-down", detail)


def _timers(edit: Edit, before: NodePool, after: NodePool) -> Iterator[Effect]:
    spec, legacy = after.spec, before.api_version == "v1beta1"
    if "expire_after" in edit.fields:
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
        yield Effect("disruption", "warning" if shorter else "notice", "expiry", detail)
    if "termination_grace_period" in edit.fields and spec.termination_grace_period:
        detail = (
            "On new nodes, drift and expiry delete pods after "
            f"{code(spec.termination_grace_period)}, whatever their PDBs and "
            f"{code(keys.DO_NOT_DISRUPT)} say."
        )
        yield Effect("disruption", "warning", "grace-period", detail)
    if "consolidate_after" in edit.fields and spec.evicts_to_consolidate:
        wait = parse_timer(spec.consolidate_after)
        if wait < parse_timer(before.spec.consolidate_after):
            when = f"{in_words(wait)} after" if wait else "as soon as"
            detail = f"A node can now be consolidated {when} it has gained or lost a pod."
            yield Effect("disruption", "notice", "shorter-wait", detail)


def _new_kinds_of_node(
    before: KarpenterPool, after: KarpenterPool, proposal: Proposal
) -> Iterator[Effect]:
    old, new = (each.launcher.offerings(each.spec.requirements) for each in (before, after))
    if not (old and new):
        return
    if added := _architectures(new) - _architectures(old):
        yield from _new_architecture(before.pods, added)
    gains_spot = "spot" in {o.capacity_type for o in new} - {o.capacity_type for o in old}
    if gains_spot and (why := holds_back(before)):
        detail = f"Karpenter will prefer Spot, which EC2 takes back whatever the PDBs say. {why}"
        yield Effect("disruption", "warning", "spot-unsafe", detail)
    if taints := set(after.spec.startup_taints) - set(before.spec.startup_taints):
        detail = f"New nodes take no pod until something removes {names(taints)} from them."
        yield Effect("stranded", "warning", "startup-taint", detail)
    yield from _lost_daemons(before, after, proposal)


def arrival_effects(moves: Mapping[str, Sequence[Pod]], placement: Placement) -> Iterator[Effect]:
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


def _new_architecture(pods: Sequence[Pod], added: frozenset[str]) -> Iterator[Effect]:
    def may_move(pod: Pod) -> bool:
        asked = pod.rules.node_requirements()
        return all(keys.ALIASES.get(each.key, each.key) != keys.ARCH for each in asked)

    if free := {pod.workload_key for pod in pods if may_move(pod)}:
        detail = (
            f"{names(free)} may land on {names(added)} nodes, since nothing ties them to an "
            "architecture. An image that is not built for it will crash."
        )
        yield Effect("disruption", "warning", "new-architecture", detail)


def _lost_daemons(
    before: KarpenterPool, after: KarpenterPool, proposal: Proposal
) -> Iterator[Effect]:
    running = {pod.workload_key: pod for host in before.hosts for pod in host.daemons()}
    templates = (each.template for each in proposal.report.workloads if each.template)
    # A running pod's affinity names its own node, so only a template's is of use.
    rules = {
        key: replace(p.rules, node_affinity=None) for key, p in running.items() if not p.static
    }
    rules |= {
        pod.workload_key: pod.rules
        for pod in templates
        if any(suits(pod.rules, host.node) for host in before.hosts)
    }

    def runs_on(pool: KarpenterPool, each: Rules) -> bool:
        return pool.launcher.can_serve(Pod("", "", Resources(), rules=each.node_only()))

    if lost := [key for key, each in rules.items() if runs_on(before, each) > runs_on(after, each)]:
        detail = (
            f"The pool's new nodes will not run {count(len(lost), 'DaemonSet')} that today's do, "
            f"for want of a toleration or a label: {names(lost)}."
        )
        yield Effect("stranded", "warning", "daemonset-lost", detail)


def _budgets(edit: Edit, pool: KarpenterPool) -> Iterator[Effect]:
    settings = {"budgets", "consolidation_policy", "consolidate_after"}
    if edit.live and not settings & set(edit.fields):
        return
    nodes = len(pool.hosts) or _TYPICAL_NODES
    supposing = "" if pool.hosts else f"Suppose that it has {nodes} nodes. "
    gaps = [] if pool.spec.replicas is not None else list(budget_hours.budget_gap(pool, nodes))
    blocks = budget_hours.budget_blocks_consolidation(pool, nodes)
    for finding in (*gaps, *(blocks if pool.spec.evicts_to_consolidate else ())):
        yield Effect("disruption", "warning", finding.code, supposing + finding.detail)
    if "budgets" in edit.fields and not gaps:
        detail = supposing + budget_hours.allowances(pool, nodes)
        yield Effect("disruption", "notice", "budgets", detail)


def _new_findings(before: KarpenterPool | None, after: KarpenterPool) -> Iterator[Effect]:
    if after.launcher.offerings() != after.launcher.offerings(after.spec.requirements):
        return  # its launcher allows more than it does, to be on the safe side
    for rule in _FINDINGS:
        if not (before and any(rule(before))):
            yield from map(_as_effect, rule(after))


def _as_effect(finding: Finding) -> Effect:
    level: Level = "warning" if finding.impact == "reliability" else "notice"
    topic: Topic = "stranded" if finding.field == "limits" else "disruption"
    return Effect(topic, level, finding.code, finding.detail)
