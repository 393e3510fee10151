"""What awaits pods on the nodes that a change brings: Spot, another architecture, no DaemonSet."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bot.impact.architectures import architecture_notes, arrivals, by_needs, everyone
from bot.impact.scenario import Scenario
from bot.model import keys
from bot.model.notes import Note, about, workloads_of
from bot.model.pods import Pod, Rules, Toleration
from bot.model.resources import Resources
from bot.model.text import code, count, names
from bot.scheduling.launcher import Offering
from bot.scheduling.node_rules import suits
from bot.scheduling.templates import is_spot
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import Pool
from bot.simulation.removal import SPOT_CHOICES
from bot.simulation.spot_fit import (
    is_pinned,
    spot_allowance,
    spot_requests,
    unfit_for_spot,
    unfit_visitors,
)

_FEWEST_GROUP_SPOT_TYPES = 2
_MOST_REASONS = 5
_QUEUE = "settings.interruptionQueue"


class Route(NamedTuple):
    """Pods whose next node comes from `after`: their own pool once patched, or another."""

    before: Pool
    after: Pool
    pods: Sequence[Pod]
    system: Sequence[str] = ()  # the pools that share pods with these

    @property
    def stays(self) -> bool:
        return self.before.name == self.after.name

    @property
    def adds_spot(self) -> bool:
        if not (self.stays or any(not is_pinned(pod) for pod in self.pods)):
            return False
        old, new = (any(map(is_spot, pool.allowed)) for pool in (self.before, self.after))
        return new and not old and bool(self.before.allowed)

    @property
    def added_architectures(self) -> set[str]:
        old, new = ({o.instance.arch for o in pool.allowed} for pool in (self.before, self.after))
        return new - old if old else set()


def routes_of(moves: Mapping[str, Sequence[Pod]], scenario: Scenario) -> Iterator[Route]:
    """Yield a route for each pair of pools. `moves` gives pods by the pool that takes them."""
    pods_by_pair = defaultdict(list)
    for receiving_pool, pods in moves.items():
        for pod in pods:
            if own := scenario.today.scheduler.hosts[pod.node or ""].node.pool:
                pods_by_pair[own, receiving_pool].append(pod)
    for (own, receiving_pool), pods in pods_by_pair.items():
        before = scenario.pool_before(own) or scenario.group(own, None)
        yield Route(
            before,
            scenario.pool_after(receiving_pool) or scenario.group_after(receiving_pool),
            pods,
        )


def route_notes(routes: Iterable[Route]) -> Iterator[Note]:
    for route in routes:
        for guard in _GUARDS:
            yield from guard(route)


def spot_types(pool: Pool, offerings: Iterable[Offering], pods: Iterable[Pod]) -> list[str]:
    """List the Spot types among `offerings` that could hold any one of the pods."""
    sizes = {pod.requests for pod in pods} or {Resources()}
    largest = Resources(
        max(size.cpu_millis for size in sizes), max(size.memory_bytes for size in sizes), 1
    )
    probe = [Pod("", "", largest, rules=Rules(tolerations=(Toleration(operator="Exists"),)))]
    return [
        offering.instance.name
        for offering in filter(is_spot, offerings)
        if pool.launcher.site_for(probe, largest, offering) is not None
    ]


def bundle_note(what: str, settings: Iterable[str]) -> Note:
    subjects = about(settings)
    text = (
        f"{what} comes with a change of {names(subjects)}, which is safe without it. Merged apart, "
        "each could be reverted alone."
    )
    return Note("disruption", "notice", "bundled", text, subjects)


def _spot_without_handling(route: Route) -> Iterator[Note]:
    """Object to Spot nodes that nothing drains. Managed groups and EKS Auto Mode do it unasked."""
    pool, cluster = route.after, route.after.cluster
    if pool.kind != "nodepool" or pool.auto_mode or not route.adds_spot:
        return
    if cluster.lacks_interruption_queue:
        text = (
            "Karpenter has no interruption queue, so EC2 ends a Spot node before it is drained. "
            f"Set {code(_QUEUE)} in Karpenter's Helm values first."
        )
    elif not (cluster.report.karpenter or cluster.report.termination_handlers):
        text = (
            "The report does not show Karpenter's Deployment, so nothing shows that a Spot node "
            f"would be drained in time. It needs {code(_QUEUE)}."
        )
    else:
        return
    yield Note("disruption", "unsafe", "no-interruption-queue", text, (_QUEUE,))


def _few_spot_types(route: Route) -> Iterator[Note]:
    if not route.adds_spot:
        return
    pool = route.after
    types = spot_types(pool, pool.allowed, pool.pods if route.stays else route.pods)
    wanted = SPOT_CHOICES if pool.kind == "nodepool" else _FEWEST_GROUP_SPOT_TYPES
    if len(types) < wanted:
        which = f" ({names(types, 3)})" if types else ""
        text = (
            f"Only {count(len(types), 'Spot type')}{which} of {code(pool.name)} would hold the "
            f"pods, so one shortage could take many nodes at once. Allow at least {wanted}: more "
            "families, or more sizes."
        )
        yield Note("disruption", "unsafe", "few-spot-types", text, about(types))


def unfit_for_spot_notes(route: Route) -> Iterator[Note]:
    if not route.adds_spot:
        return
    unfit = unfit_for_spot(route.before, route.system)
    # A pool's own route covers the workloads that only its history knows, too.
    known = workloads_of(route.before.pods) if route.stays else unfit
    others = set(known).difference(workloads_of(route.pods))
    reasons = {name: f"{code(name)} {why}." for name, why in unfit.items() if name not in others}
    if reasons and route.after.kind == "nodepool":
        cure = f"Give those the node selector {code(f'{keys.CAPACITY_TYPE}: on-demand')} first."
        yield _spot_unsafe(reasons, cure)
    elif reasons:
        yield _spot_unsafe(reasons, "Move those to an On-Demand pool first.")
    elif route.stays and (visitors := unfit_visitors(route.before)):
        reasons = {name: f"{code(name)} {why}." for name, why in sorted(visitors.items())}
        yield _spot_unsafe(reasons, "First give those a node selector for the nodes they are on.")


def _spot_unsafe(reasons: Mapping[str, str], cure: str) -> Note:
    sentences = list(reasons.values())[:_MOST_REASONS]
    if len(reasons) > _MOST_REASONS:
        sentences.append(f"{len(reasons) - _MOST_REASONS:,} more cannot take it either.")
    text = f"EC2 takes a Spot node back whatever the PDBs say. {' '.join(sentences)} {cure}"
    return Note("disruption", "unsafe", "spot-unsafe", text, about(reasons))


def _spot_share(route: Route) -> Iterator[Note]:
    pool = route.before
    is_capped = pool.settings.max_spot_percent < 100
    if is_capped and route.adds_spot and spot_requests(route.pods).total() > spot_allowance(pool):
        text = (
            f"More than the {pool.settings.max_spot_percent}% of `max_spot_percent` could go to "
            f"Spot from {code(pool.name)}. Pin more workloads to On-Demand, or raise the setting."
        )
        yield Note("disruption", "unsafe", "spot-share", text, ("max_spot_percent",))


def new_architecture_notes(route: Route) -> Iterator[Note]:
    if not route.added_architectures:
        return
    cluster, pods = route.after.cluster, by_needs(route.pods)
    if cluster.newest is None:  # an earlier hour adds only the workloads that have gone
        pods += (alike for alike in everyone(cluster) if route.stays or alike[0].daemon)
    for architecture in sorted(route.added_architectures):
        yield from architecture_notes(arrivals(route.after, architecture, pods, cluster), cluster)


def _lost_daemons(route: Route) -> Iterator[Note]:
    """Name the DaemonSets on a pool's nodes that some or all of its new nodes would go without."""
    before, after = route.before, route.after
    if not (route.stays and before.hosts and before.allowed and after.allowed):
        return
    added = set(after.allowed) - set(before.allowed)

    def is_lost(rules: Rules) -> bool:
        if not _runs_on(before, rules, before.allowed):
            return False
        if not _runs_on(after, rules, after.allowed):
            return True
        is_on_all = all(suits(rules, host.node) for host in before.hosts)
        return is_on_all and not all(_runs_on(after, rules, [offering]) for offering in added)

    daemons = _daemon_rules(before)
    fatal = set(filter(is_lost, set(daemons.values())))
    if lost := about(workload for workload, rules in daemons.items() if rules in fatal):
        text = (
            f"New nodes could go without {count(len(lost), 'DaemonSet')} that today's run, for "
            f"want of a toleration or a label: {names(lost)}. Let those run on the new nodes first."
        )
        yield Note("stranded", "unsafe", "daemonset-lost", text, lost)


def _daemon_rules(pool: Pool) -> dict[str, Rules]:
    running = {pod.workload_key: pod for host in pool.hosts for pod in host.daemons()}
    # A running pod's affinity names its own node, so only a template's is of use.
    rules = {
        workload: replace(pod.rules, node_affinity=None)
        for workload, pod in running.items()
        if not pod.static
    }
    for template in _daemon_templates(pool.cluster):
        if any(suits(template.rules, host.node) for host in pool.hosts):
            rules[template.workload_key] = template.rules
    return {workload: found.node_only() for workload, found in rules.items()}


@once_per_cluster
def _daemon_templates(cluster: Cluster) -> list[Pod]:
    return [workload.template for workload in cluster.report.workloads if workload.template]


def _runs_on(pool: Pool, rules: Rules, offerings: Iterable[Offering]) -> bool:
    probe = [Pod("", "", Resources(), rules=rules)]
    sites = (pool.launcher.site_for(probe, Resources(), offering) for offering in offerings)
    return any(site is not None for site in sites)


_GUARDS: tuple[Callable[[Route], Iterator[Note]], ...] = (
    _spot_without_handling,
    _few_spot_types,
    unfit_for_spot_notes,
    _spot_share,
    new_architecture_notes,
    _lost_daemons,
)
