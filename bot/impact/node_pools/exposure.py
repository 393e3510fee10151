"""Which of a NodePool's nodes a change removes or puts at risk, and the data and work on them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from functools import cached_property

from bot.impact.evictions import MOVE_THE_DATA, data_notes, holds_data, node_data_notes
from bot.impact.pool_checks.budget_hours import budget_blocks_consolidation
from bot.impact.scenario import PoolDelta, Scenario
from bot.model import keys
from bot.model.duration import parse_timer
from bot.model.notes import Level, Note, about
from bot.model.pods import Pod
from bot.model.text import code, names
from bot.scheduling.scheduler import Host
from bot.simulation.karpenter.budgets import most_at_once
from bot.simulation.karpenter.lifecycle import grace_on
from bot.simulation.karpenter.readiness import grace_of
from bot.simulation.pool import KarpenterPool

ANNOTATE = f"Annotate those pods {code(f'{keys.DO_NOT_DISRUPT}: true')} first."
_OVERRIDDEN = (
    f"{code(keys.DO_NOT_DISRUPT)} holds a node only until its `terminationGracePeriod` runs out. "
    f"{MOVE_THE_DATA}"
)


class Exposure:
    """What a change lets Karpenter do to the nodes of a pool that exists today."""

    def __init__(self, delta: PoolDelta, scenario: Scenario, before: KarpenterPool) -> None:
        self._delta, self._cluster, self._before = delta, scenario.today, before
        self._after = after = scenario.pool_after(delta.name)
        self.surplus = _surplus(before, after) if after else set()
        self.starts_evicting = after is not None and _starts_evicting(before, after)
        self._consolidates_more = after is not None and _consolidates_more(before, after)
        self._opted_out = {host.node.name for host in before.hosts if _opts_out(host)}
        self._forced = self._forced_nodes()

    @property
    def going(self) -> set[str]:
        """The nodes that the settings alone put up for removal, whatever the forecast says."""
        return {*self._delta.at_stake, *self._forced, *self._unsheltered}

    def data_notes(self, pods: Sequence[Pod], drained: Collection[str]) -> Iterator[Note]:
        """Fail the loss of the pods' data, and object to a risk of it.

        `drained` names the nodes that the forecast consolidates.
        """
        consolidated = {*drained, *self._unsheltered}
        fates: dict[tuple[Level, str], list[Pod]] = defaultdict(list)
        for pod in pods:
            if holds_data(pod, self._cluster) and (fate := self._fate(pod, consolidated)):
                fates[fate].append(pod)
        for (level, cure), alike in sorted(fates.items(), key=lambda item: item[0]):
            yield from data_notes(alike, self._cluster, level, cure)

    def node_data_notes(self, drained: Collection[str]) -> Iterator[Note]:
        """Do the same for data that stays with its node, whichever pods run there."""
        lost = {*self._forced, *self._unsheltered, *drained}
        yield from node_data_notes(lost, self._cluster, "failure")
        if self._consolidates_more or self._expires_sooner():
            at_risk = self._before.node_names - self._opted_out - lost
            yield from node_data_notes(at_risk, self._cluster, "unsafe")

    def sheltered_jobs(self) -> Iterator[Note]:
        """Object to evicting work from a pool whose policy may have been chosen for its sake."""
        if not self.starts_evicting:
            return
        jobs = self._cluster.history.jobs_on(self._delta.name) | {
            pod.workload_key
            for pod in self._before.pods
            if (pod.job or not pod.controller) and not _is_annotated(pod)
        }
        if jobs:
            text = f"Consolidation would evict {names(jobs)}, whose work would be lost. {ANNOTATE}"
            yield Note("disruption", "unsafe", "sheltered-jobs", text, about(jobs))

    @property
    def _unsheltered(self) -> set[str]:
        return self._before.node_names - self._before.staying if self.starts_evicting else set()

    def _fate(self, pod: Pod, consolidated: Collection[str]) -> tuple[Level, str] | None:
        """Return how sure the pod's data is to go, and the cure. None if it is as safe as today."""
        node = pod.node or ""
        if node in self._forced and grace_on(node, self._before.spec, self._cluster):
            return "failure", _OVERRIDDEN
        if self._overrides_opt_outs_later() and _is_annotated(pod):
            return "unsafe", _OVERRIDDEN
        if node in self._drifting and grace_on(node, self._before.spec, self._cluster):
            return "unsafe", _OVERRIDDEN
        if _is_annotated(pod):
            return None
        if node in self._forced or node in consolidated:
            return "failure", ANNOTATE
        may_be_consolidated = self._consolidates_more and node not in self._opted_out
        if may_be_consolidated or node in self._drifting or self._expires_sooner():
            return "unsafe", ANNOTATE
        return None

    @cached_property
    def _drifting(self) -> set[str]:
        return set(self._delta.at_stake) - self._opted_out

    def _forced_nodes(self) -> set[str]:
        """Return the nodes that surely go, unless a pod holds them."""
        before, after, now = self._before, self._after, self._cluster.now
        if after is None or self._delta.recreated:
            return before.node_names
        replaced = set(self._delta.drift.nodes)
        if before.node_pool.api_version == "v1beta1" and self._expires_sooner():
            life = parse_timer(after.spec.expire_after)
            replaced |= {host.node.name for host in before.hosts if _age(host, before) >= life}
        if replaced and not most_at_once(after.spec.budgets, "Drifted", 1, now):
            replaced = set()
        return (replaced - self._opted_out) | self.surplus

    def _expires_sooner(self) -> bool:
        if self._after is None:
            return False
        old, new = self._before.spec, self._after.spec
        return parse_timer(new.expire_after) < parse_timer(old.expire_after)

    def _overrides_opt_outs_later(self) -> bool:
        """Tell whether the pool's next nodes will lose protected pods sooner than today's would."""
        if self._after is None or not grace_of(self._after.spec):
            return False
        return not grace_of(self._before.spec) or self._expires_sooner()


def _is_annotated(pod: Pod) -> bool:
    return pod.annotations.get(keys.DO_NOT_DISRUPT) == "true"


def _opts_out(host: Host) -> bool:
    return host.node.annotations.get(keys.DO_NOT_DISRUPT) == "true"


def _age(host: Host, pool: KarpenterPool) -> timedelta:
    return pool.cluster.now - (host.node.created_at or pool.cluster.now)


def _surplus(before: KarpenterPool, after: KarpenterPool) -> set[str]:
    """Return the nodes that a static pool no longer wants. The least busy go first."""
    if after.spec.replicas is None or after.spec.replicas == before.spec.replicas:
        return set()
    busiest = sorted(before.hosts, key=lambda host: -len(host.movable()))
    return {host.node.name for host in busiest[after.spec.replicas :]}


def _starts_evicting(before: KarpenterPool, after: KarpenterPool) -> bool:
    """Tell whether Karpenter may evict pods to save money, and could not before."""
    return _may_consolidate(after) and not _may_consolidate(before)


def _consolidates_more(before: KarpenterPool, after: KarpenterPool) -> bool:
    """Tell whether consolidation gains a type, a bolder policy, a shorter wait or a budget."""
    if not _may_consolidate(after):
        return False
    old, new = before.spec, after.spec
    nodes, now = len(before.hosts), before.cluster.now
    was, will_be = (most_at_once(spec.budgets, "Underutilized", nodes, now) for spec in (old, new))
    return (
        not _may_consolidate(before)
        or not set(after.allowed) <= set(before.allowed)
        or (old.consolidation_policy == "Balanced" and new.consolidation_policy != "Balanced")
        or parse_timer(new.consolidate_after) < parse_timer(old.consolidate_after)
        or will_be > was
    )


def _may_consolidate(pool: KarpenterPool) -> bool:
    if not pool.spec.evicts_to_consolidate or pool.spec.replicas is not None:
        return False
    return not any(budget_blocks_consolidation(pool, len(pool.hosts) or 1))
