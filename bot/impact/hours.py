"""The moments of the week at which a change is judged, so that the hour does not matter."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from bot.impact.cost import Cost, SystemCost
from bot.impact.placement.stranded import DisplacedPods
from bot.impact.scenario import PoolDelta, Scenario, may_lose_room
from bot.model.labels import Requirement
from bot.model.notes import Note, about
from bot.model.patches import NODE_GROUP
from bot.model.pods import Pod, Rules
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.week import Moment, Week

_LASTING_KINDS = ("Deployment", "StatefulSet")
# Of a NodePool's spec, the fields that take no place from any pod.
_STRAND_NOTHING = ("consolidation_policy", "consolidate_after", "budgets", "weight")


class Hour:
    """The change at one moment of the week."""

    def __init__(self, scenario: Scenario, week: Week) -> None:
        self.scenario, self._week = scenario, week
        self.is_now = scenario.moment is week.newest

    @cached_property
    def placement(self) -> DisplacedPods:
        return DisplacedPods(self.scenario, self.is_outdated)

    def pods_to_judge(self, pool: str) -> list[Pod]:
        """Return the pool's pods. Of an earlier hour, those that none of today's can speak for."""
        hosts = self.scenario.hosts(
            [node.name for node in self.scenario.moment.nodes.get(pool, ())]
        )
        pods = (pod for host in hosts for pod in host.movable())
        if self.is_now:
            return list(pods)
        gone = self._week.workloads_gone(pool, self.scenario.today.report)
        return [pod for pod in pods if pod.workload_key in gone and not self.is_outdated(pod)]

    def is_outdated(self, pod: Pod) -> bool:
        """Tell whether an earlier pod's workload has been deleted since, or has other rules."""
        if self.is_now:
            return False
        newest = self._week.cluster
        if rules := _rules_by_workload(newest).get(pod.workload_key):
            return pod.rules.node_only() not in rules
        owner = pod.workload
        if owner is None or owner.kind not in _LASTING_KINDS:
            return False
        is_listed = (pod.namespace, owner.kind, owner.name) in newest.workloads
        return owner.kind in newest.report.kinds and not is_listed

    def dated(self, note: Note) -> Note:
        """Return an earlier hour's note, with its time."""
        code = "stranded-at-times" if note.code == "stranded" else note.code
        when = f"{self.scenario.today.now:%A at %H:%M}"
        return replace(note, code=code, text=f"On {when} UTC: {note.text}")

    def without_pod_names(self, note: Note) -> Note:
        """Return the note with one subject for all of a namespace's pods that have no workload."""
        bare = _bare_pods(self.scenario.today)
        return replace(note, subjects=about(bare.get(name, name) for name in note.subjects))


class Hours:
    def __init__(self, cost: Cost) -> None:
        self._cost = cost
        self._hours: dict[Moment, Hour] = {}
        self.now = self._at(cost.week.newest)

    def of(self, system: SystemCost) -> list[Hour]:
        """Return now, and then the earlier hours that could show more of the change."""
        week = self._cost.week
        if _may_strand(self.now.scenario, system):
            earlier = week.earlier(system.names)
        else:
            earlier = week.with_other_workloads(system.names)
        weighed = [moment for moment, _ in system.moments] if system.outlooks else []
        return list(map(self._at, dict.fromkeys([week.newest, *reversed(weighed), *earlier])))

    def _at(self, moment: Moment) -> Hour:
        if moment not in self._hours:
            self._hours[moment] = Hour(self._cost.at(moment), self._cost.week)
        return self._hours[moment]


def over_the_week(notes_by_hour: Iterable[tuple[Hour, Iterable[Note]]]) -> list[Note]:
    """Join the hours' notes. Of an earlier hour, keep only warnings that name something new."""
    kept: list[Note] = []
    named: dict[tuple[str, str], set[str]] = {}  # by code and level
    for hour, notes in notes_by_hour:
        fresh = list(map(hour.without_pod_names, dict.fromkeys(notes)))
        if not hour.is_now:
            fresh = list(_news(fresh, named))
        for note in fresh:
            named.setdefault((note.code, note.level), set()).update(note.subjects)
        kept += fresh if hour.is_now else map(hour.dated, fresh)
    return kept


def _news(notes: Iterable[Note], named: dict[tuple[str, str], set[str]]) -> Iterator[Note]:
    for note in notes:
        known = [
            named[key] for key in {(note.code, note.level), (note.code, "failure")} & named.keys()
        ]
        is_repeat = known and set(note.subjects) <= set().union(*known)
        if note.stops_a_proposal and not is_repeat:
            yield note


def _may_strand(now: Scenario, system: SystemCost) -> bool:
    """Tell whether the pools could have less room for some pod than they have today."""
    if system.kind == NODE_GROUP:
        return any(may_lose_room(group) for group in now.groups if group.name in system.names)
    return bool(now.classes) or not all(_only_widens(now.deltas[name]) for name in system.edited)


def _only_widens(delta: PoolDelta) -> bool:
    if not (delta.live and delta.after):
        return delta.live is None
    old, new = delta.live.spec, delta.after.spec
    if delta.drift.maybe or set(delta.fields) - {*_STRAND_NOTHING, "requirements", "limits"}:
        return False
    if any(limit < old.limits.get(name, limit + 1) for name, limit in new.limits.items()):
        return False
    return all(_follows_from(entry, old.requirements) for entry in new.requirements)


def _follows_from(entry: Requirement, earlier: Collection[Requirement]) -> bool:
    if entry in earlier:
        return True
    lists = (old.values for old in earlier if (old.key, old.operator) == (entry.key, "In"))
    return not entry.min_values and any(all(map(entry.allows, values)) for values in lists)


@once_per_cluster
def _rules_by_workload(cluster: Cluster) -> dict[str, set[Rules]]:
    rules: dict[str, set[Rules]] = {}
    for workload, own in {(pod.workload_key, pod.rules) for pod in cluster.report.pods}:
        rules.setdefault(workload, set()).add(own.node_only())
    return rules


@once_per_cluster
def _bare_pods(cluster: Cluster) -> dict[str, str]:
    return {pod.key: f"{pod.namespace}/*" for pod in cluster.report.pods if pod.workload is None}
