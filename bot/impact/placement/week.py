"""Whether every pod has a place at the week's other moments too."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from bot.impact.placement.stranded import Placement
from bot.impact.scenario import Scenario
from bot.model.notes import Note
from bot.model.pods import Pod, Rules
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster

_LASTING_KINDS = ("Deployment", "StatefulSet")


class WeekPlacement:
    def __init__(self, now: Scenario, earlier: Sequence[Scenario]) -> None:
        self.now = Placement(now)
        self._earlier = [(then, Placement(then, _is_outdated_in(now.today))) for then in earlier]

    def notes(self, pool: str) -> Iterator[Note]:
        """Yield today's notes, and those of the first other moment at which more pods fail."""
        today = list(self.now.notes(pool))
        yield from today
        named = {name for note in today if note.level == "failure" for name in note.subjects}
        for scenario, placement in self._earlier:
            failures = (note for note in placement.notes(pool) if note.level == "failure")
            if new := [note for note in failures if not named.issuperset(note.subjects)]:
                yield from (at_that_time(note, scenario, "stranded-at-times") for note in new)
                return


def at_that_time(note: Note, scenario: Scenario, code: str) -> Note:
    return replace(note, code=code, text=f"On {scenario.today.now:%A at %H:%M} UTC: {note.text}")


def _is_outdated_in(newest: Cluster) -> Callable[[Pod], bool]:
    def is_outdated(pod: Pod) -> bool:
        """Tell whether an earlier pod's workload has been deleted since, or has other rules."""
        if rules := _rules_by_workload(newest).get(pod.workload_key):
            return pod.rules.node_only() not in rules
        owner = pod.workload
        if owner is None or owner.kind not in _LASTING_KINDS:
            return False
        is_listed = (pod.namespace, owner.kind, owner.name) in newest.workloads
        return owner.kind in newest.report.kinds and not is_listed

    return is_outdated


@once_per_cluster
def _rules_by_workload(cluster: Cluster) -> dict[str, set[Rules]]:
    rules: dict[str, set[Rules]] = {}
    for workload, own in {(pod.workload_key, pod.rules) for pod in cluster.report.pods}:
        rules.setdefault(workload, set()).add(own.node_only())
    return rules
