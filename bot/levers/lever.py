"""A lever proposes patches of one sort, and never prices or judges them."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import field
from msgspec.structs import replace

from bot.kinds import node_group, node_pool
from bot.model.answers import lasting_part
from bot.model.changes import Change, apply_changes
from bot.model.edits import WorkloadSources
from bot.model.notes import Level, Note
from bot.model.patches import AUTOSCALER, Patch, Target, part_id
from bot.model.predictions import BUNDLED_LEVERS
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.model.settings import Settings
from bot.model.text import code
from bot.simulation.missing_kinds import why_absent
from bot.simulation.pool import KarpenterPool, NodeGroup, Pool
from bot.simulation.week import Week

Alternatives = Iterator[Sequence[Patch]]

# The settings that unlock levers, each with the value that does.
OPT_INS: dict[str, object] = {"allow_larger_nodes": True, "opt_in_namespaces": ("*",)}


class Draft(Record):
    """A part as its lever proposes it."""

    patches: tuple[Patch, ...]
    subject: Target | None = None  # of a lever that has a part for each workload
    obstacles: tuple[Note, ...] = ()  # those that `impact_of` cannot see


Drafts = tuple[Draft, ...]


class Scope(Record):
    """What is proposed under one pool's name."""

    pool: Target
    siblings: tuple[Target, ...] = ()  # node groups that change with it, one in each zone
    workloads: frozenset[Target] = frozenset()  # on it, and on the pools that share its pods
    leads: frozenset[str] = frozenset()  # the levers whose one change reaches the whole cluster
    sources: WorkloadSources = field(default_factory=dict)
    ignored: frozenset[Target] = frozenset()  # the pools that `ignore_pools` names
    moves: bool = False  # its groups cannot be replaced in place, so new ones take over


def _nothing(*_: object) -> Iterator[Any]:
    return iter(())


class Lever(NamedTuple):
    """Each function gets the pool at its busiest, as the earlier levers leave it.

    It yields alternatives, the boldest first, so that the choice can stop short of what is unsafe.
    """

    name: str
    for_node_pool: Callable[[KarpenterPool], Alternatives] = _nothing
    for_node_group: Callable[[NodeGroup], Alternatives] = _nothing
    # Yields a part for each of the workloads that it would change, the weightiest first.
    for_workloads: Callable[[Pool, frozenset[Target]], Iterable[Draft]] = _nothing
    # If set, the change is the same for every pool that passes, so only the first is asked.
    cluster_wide: Callable[[Pool], bool] | None = None
    obstacles: Callable[[Pool, Sequence[Patch]], Iterable[Note]] = _nothing
    opt_in: str | None = None  # a setting that unlocks it, and that no other lever reads
    is_never_bundled: bool = False  # not even with a change that it needs in order to save
    # If set, its drafts are for a person to carry out, and no pool's search sees them.
    for_cluster: Callable[[Week], Iterable[Draft]] | None = None

    @property
    def stands_alone(self) -> bool:
        """Whether it has a pull request of its own, since it has risks of its own."""
        return self.name not in BUNDLED_LEVERS

    def settings_in(self, settings: Settings, otherwise: Settings) -> Settings:
        """Return the settings, with other levers' opt-ins as they are `otherwise`."""
        own = (self.opt_in, None if self.for_workloads is _nothing else "opt_in_namespaces")
        others = (name for name in OPT_INS if name not in own)
        return replace(settings, **{name: getattr(otherwise, name) for name in others})

    def part_of(self, draft: Draft, scope: Scope) -> str:
        """Return the id under which people's answers to the draft are kept."""
        return lasting_part(part_id(self.name, draft.subject or scope.pool))

    def propose(
        self, scope: Scope, pools: Sequence[Pool], withheld: Container[str] = ()
    ) -> list[Drafts]:
        """List the alternatives that the settings allow, each once. `pools` are the scope's."""
        pool = pools[0]
        if not pool.settings.allows(self.name):
            return []
        drafts = (
            Draft(tuple(patches), obstacles=tuple(self.obstacles(pool, patches)))
            for patches in filter(None, self._for_pools(scope, pools))
        )
        alternatives: list[Drafts] = [(_as_written(draft, scope),) for draft in drafts]
        alternatives += self._for_workloads(scope, pool)
        wanted = (
            tuple(draft for draft in own if self.part_of(draft, scope) not in withheld)
            for own in alternatives
        )
        return list(dict.fromkeys(filter(None, wanted)))

    def _for_pools(self, scope: Scope, pools: Sequence[Pool]) -> Alternatives:
        pool = pools[0]
        if self.cluster_wide and self.name not in scope.leads:
            return
        if isinstance(pool, KarpenterPool):
            for patches in self.for_node_pool(pool):
                created = (patch.target.name for patch in patches if not patch.path)
                if not any(map(pool.cluster.report.node_pool, created)):  # or it has been done
                    yield patches
        elif isinstance(pool, NodeGroup) and self.cluster_wide:
            yield from self.for_node_group(pool)
        elif pool.settings.allows("node-group-replacement"):
            groups = (group for group in pools if isinstance(group, NodeGroup))
            moving = (scope.pool, *scope.siblings) if scope.moves else ()
            for patches in _in_common([list(self.for_node_group(group)) for group in groups]):
                yield [*patches, *map(node_group.move_of, moving)]

    def _for_workloads(self, scope: Scope, pool: Pool) -> list[Drafts]:
        """Return the parts of the workloads that have opted in: all, then the unhindered."""
        labels = pool.cluster.report.namespaces
        opted_in = frozenset(
            workload
            for workload in scope.workloads
            if pool.settings.opts_in(workload.namespace, labels.get(workload.namespace, {}))
        )
        proposed = self.for_workloads(pool, opted_in) if opted_in else ()
        drafts = tuple(_as_written(draft, scope) for draft in proposed)
        return [drafts, tuple(draft for draft in drafts if not draft.obstacles)]


def by_hand(patches: Iterable[Patch], steps: Mapping[str, str]) -> Draft:
    """Return a draft that no edit can make safely. `steps` has each sentence by its code."""
    notes = (Note("cost", "manual", step, text) for step, text in steps.items())
    return Draft(tuple(patches), obstacles=tuple(notes))


def unseen_kinds(report: ClusterReport, kinds: Iterable[str], effect: str) -> Iterator[Note]:
    """Object while any of the kinds cannot be listed. `effect` says what one of them could do."""
    for kind in filter(report.failed_to_list, kinds):
        text = f"A {kind} could {effect}. {why_absent(report, kind)}"
        yield Note("validity", "unjudged", "unseen-kind", text, (kind,))


def unnamed_container(_: Pool, patches: Sequence[Patch]) -> Iterator[Note]:
    """Object to an autoscaler's setting whose place is not known, as in a report of format 1."""
    for patch in patches:
        if patch.target.kind == AUTOSCALER and not patch.path[0]:
            text = (
                f"The report is too old a format to show where {code(patch.target.name)} has its "
                "settings. Upgrade the agent, or write the report again."
            )
            yield Note("validity", "unjudged", "unnamed-container", text, (patch.target.name,))


def _as_written(draft: Draft, scope: Scope) -> Draft:
    """Add the refusals of its sources. A pool's change without its guard would be unsafe."""
    level: Level = "manual" if draft.subject else "unsafe"
    refusals = []
    for target in dict.fromkeys(patch.target for patch in draft.patches):
        source = scope.sources.get(target)
        if source and source.refusal:
            text = f"{code(target)}: {source.refusal}"
            refusals.append(Note("validity", level, "not-editable", text, (str(target),)))
    return replace(draft, obstacles=(*draft.obstacles, *refusals))


def _in_common(siblings: Sequence[Sequence[Sequence[Patch]]]) -> Alternatives:
    """Yield the alternatives that every sibling has. Their sizes may differ, and nothing else."""

    def purchase(patches: Sequence[Patch]) -> object:
        return tuple((patch.path, patch.after) for patch in patches if patch.rollout == "replace")

    by_purchase = [{purchase(own): own for own in reversed(group) if own} for group in siblings]
    for key in dict.fromkeys(map(purchase, siblings[0])):
        if all(key in group for group in by_purchase):
            yield [patch for group in by_purchase for patch in group[key]]


def edited(pool: KarpenterPool, changes: Iterable[Change]) -> KarpenterPool:
    """Return the pool with the changes made, on today's nodes."""
    after = replace(pool.node_pool, spec=apply_changes(pool.spec, changes))
    report = pool.cluster.report
    node_pools = tuple(after if other.name == pool.name else other for other in report.node_pools)
    cluster = pool.cluster.with_pools_of(replace(report, node_pools=node_pools))
    return KarpenterPool(after, cluster, pool.hosts, pool.blockers)


def patches_for(pool: KarpenterPool, changes: Iterable[Change]) -> list[Patch]:
    """Return the changes as patches. There are none for a pool that EKS owns."""
    if pool.node_pool.built_in:
        return []
    after = replace(pool.node_pool, spec=apply_changes(pool.spec, changes))
    return list(node_pool.KIND.compare(pool.name, pool.node_pool, after))
