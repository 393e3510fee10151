"""The pods that have no place after a change, with all its pools and groups judged together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from bot.impact.group_template import nodes_of
from bot.impact.placement.limits import Room, is_squeezed
from bot.impact.placement.min_values import asks_min_values
from bot.impact.placement.no_place import finds_own_zone, spread_lasts, why_no_pool, without_spreads
from bot.impact.placement.supply import kind_of, supply_after, supply_before
from bot.impact.scenario import Scenario, may_turn_pods_away
from bot.model.notes import Level, Note, workloads_of
from bot.model.pods import Pod
from bot.model.text import count, names
from bot.simulation.pod_categories import categories

# What may come of a pod with no pool: the level, and the words for those pods.
_FATES: dict[str, tuple[Level, str]] = {
    "stranded": ("failure", "No pool could serve {}"),
    "spare-room-only": ("unsafe", "Only spare room on other nodes would hold {}"),
    "spread-stalls": ("warning", "Until the last node has left their zone, nothing takes {}"),
    "unplaceable-already": ("warning", "Even today, no pool could replace the node of {}"),
}
_PENDING = " A new replica stays Pending, and so does each of these once its node goes."
_HELD = " Drift waits for them to have a place, but expiry and interruptions do not."
_MOST_RULES = 5


class DisplacedPods:
    """Where each displaced pod goes. `blamed` is the changed pool or group that served it."""

    def __init__(self, scenario: Scenario, is_gone: Callable[[Pod], bool] | None = None) -> None:
        """Place the pods, less those of an earlier moment for which `is_gone` holds."""
        self._is_gone = is_gone or (lambda pod: False)
        self._scenario = scenario
        self.before = supply_before(scenario)
        self.after = supply_after(scenario)
        self.moved: dict[str, dict[str, list[Pod]]] = defaultdict(lambda: defaultdict(list))
        self.unreadable: list[Pod] = []
        self._fates: dict[str, dict[tuple[str, str], list[Pod]]] = defaultdict(dict)
        self._whys: dict[object, str] = {}
        deltas, groups = scenario.deltas.values(), scenario.groups
        self._changed = {*scenario.deltas, *(group.name for group in groups)}
        self._going = {name for delta in deltas for name in delta.drift.nodes}
        self._squeezed = {delta.name for delta in deltas if is_squeezed(delta, scenario.today)}
        self._going |= {node for name in self._squeezed for node in scenario.nodes_of(name)}
        self._going |= {node for delta in deltas if asks_min_values(delta) for node in delta.nodes}
        self._room_today = Room(scenario.before)
        choosy = filter(may_turn_pods_away, groups)
        self._going |= {node.name for group in choosy for node in nodes_of(group, scenario.today)}
        self._place_running()

    def notes(self, blamed: str) -> Iterator[Note]:
        is_sure = self._scenario.today.shows_every_node_pool and self._knows_the_groups_types()
        for fate, (level, words) in _FATES.items():
            found = [(why, pods) for (f, why), pods in self._fates[blamed].items() if f == fate]
            found.sort(key=lambda pair: -len(pair[1]))
            if rest := [pod for _, pods in found[_MOST_RULES:] for pod in pods]:
                found[_MOST_RULES:] = [("other rules keep them out", rest)]
            for why, pods in found:
                who = f"{count(len(pods), 'pod')} of {names(pod.workload_key for pod in pods)}"
                detail = f"{words.format(who)}: {why}."
                if fate == "stranded":
                    detail += _PENDING + (_HELD if self._holds_drift(blamed, pods) else "")
                yield Note(
                    "stranded",
                    "unjudged" if level == "failure" and not is_sure else level,
                    fate,
                    detail,
                    workloads_of(pods),
                )

    def homeless(self, blamed: str) -> list[Pod]:
        """Return the pods with no pool, whether or not they find spare room."""
        fates = self._fates[blamed].items()
        lost = ("stranded", "spare-room-only")
        return [pod for (fate, _), pods in fates if fate in lost for pod in pods]

    def _knows_the_groups_types(self) -> bool:
        written = (group.after.instance_types for group in self._scenario.groups if group.after)
        catalogue = self._scenario.today.catalogue
        return all(name in catalogue for types in written for name in types or ())

    def _holds_drift(self, blamed: str, pods: Sequence[Pod]) -> bool:
        """Tell whether drift waits for the pods, as it does unless the pool is static or gone."""
        delta = self._scenario.deltas.get(blamed)
        if not (delta and delta.after and delta.after.spec.replicas is None):
            return False
        return not {pod.node for pod in pods}.isdisjoint(delta.drift.nodes)

    def _place_running(self) -> None:
        cluster = self.after.cluster
        scheduler = cluster.scheduler
        going = self._scenario.hosts(sorted(self._going))
        waiting: list[tuple[Pod, str]] = []
        for pod in [*(p for host in going for p in host.movable()), *categories(cluster).pending]:
            if self._is_gone(pod):
                continue
            if scheduler.unreadable(pod):
                self.unreadable += [pod] if pod.node else []
                continue
            pod = self.before.as_far_as_known(pod)
            own = scheduler.hosts[pod.node].node.pool if pod.node else None
            if blamed := self._blamed(pod, own):
                waiting.append((self._despite_spread(pod, blamed), blamed))
        with scheduler.trial():
            lost = list(self._hand_out(waiting))
        if lost:
            self._try_spare_room(lost)

    def _hand_out(self, waiting: list[tuple[Pod, str]]) -> Iterator[tuple[Pod, str, str]]:
        """Yield the pods that no pool takes, each with the pool to blame and the reason."""
        after, room = self.after, Room(self.after.cluster, self._going)

        def choices(pair: tuple[Pod, str]) -> int:
            stays = pair[1] not in self._squeezed and pair[1] == next(after.pools_for(*pair), None)
            return 0 if stays else len(list(islice(after.pools_for(*pair), 2)))

        # The pods with the least choice have first call on a pool's limits.
        for pod, blamed in sorted(waiting, key=choices):
            # A limit that holds the pool's own pods today is not the change's doing.
            home = blamed if pod.node and blamed not in self._squeezed else None
            roomy = (n for n in after.pools_for(pod, blamed) if room.take(n, pod) or n == home)
            if (taker := next(roomy, None)) is None:
                yield pod, blamed, self._why(pod, blamed)
            elif not any(finds_own_zone(pod, n, after) for n in after.pools_for(pod, taker)):
                yield pod, blamed, "too few zones are left for its anti-affinity"
            elif taker != blamed and pod.node:
                self.moved[blamed][taker].append(pod)

    def _try_spare_room(self, lost: Sequence[tuple[Pod, str, str]]) -> None:
        cluster, scheduler = self.after.cluster, self.after.cluster.scheduler
        with scheduler.trial():
            for pod, _, _ in lost:
                self.after.lift(pod)
            staying = [h for h in cluster.hosts if h.usable and h.node.name not in self._going]
            left = {pod.key for pod in scheduler.place([pod for pod, _, _ in lost], staying)}
        for pod, blamed, why in lost:
            self._note(blamed, "stranded" if pod.key in left else "spare-room-only", why, pod)

    def _blamed(self, pod: Pod, own: str | None) -> str | None:
        """Return the pool that served the pod, or None if the change cannot be to blame."""
        lenient = without_spreads(pod)
        if own is None:  # pending, perhaps for want of room under today's limits
            changed = (name for name in self.before.pools_for(pod) if name in self._changed)
            return next((name for name in changed if self._room_today.take(name, pod)), None)
        if any(self.before.pools_for(lenient, own)):
            return own
        delta = self._scenario.deltas.get(own)
        mounts = self.before.cluster.scheduler.volumes.mounts(pod)
        evicted = delta and pod.node in delta.drift.nodes and not any(m.local for m in mounts)
        if evicted and not any(self.after.pools_for(lenient, own)):
            self._note(own, "unplaceable-already", self._why(lenient, own), pod)
        return None

    def _despite_spread(self, pod: Pod, blamed: str) -> Pod:
        """Return the pod without a spread that refuses it only until its zone has no node."""
        if not pod.rules.spreads or any(self.after.pools_for(pod, blamed)):
            return pod
        lenient = without_spreads(pod)
        if not any(self.after.pools_for(lenient, blamed)):
            return lenient
        if not any(self.before.pools_for(pod, blamed)):
            return lenient
        if spread_lasts(pod, self.after, self._going):
            return pod
        self._note(blamed, "spread-stalls", self._why(pod, blamed), pod)
        return lenient

    def _why(self, pod: Pod, blamed: str) -> str:
        key = (blamed, kind_of(pod, self.after.cluster))
        if key not in self._whys:
            self._whys[key] = why_no_pool(pod, blamed, self.after, self._scenario)
        return self._whys[key]

    def _note(self, blamed: str, fate: str, why: str, pod: Pod) -> None:
        self._fates[blamed].setdefault((fate, why), []).append(pod)
