"""The pods that have no place after a change, with all its pools and groups judged together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from bot.model import keys
from bot.model.nodes import Node
from bot.model.plan import Effect, Level
from bot.model.pods import Pod, Rules
from bot.model.report import ClusterReport
from bot.model.resources import Resources
from bot.model.text import code, count, names
from bot.review.context import Cluster
from bot.review.findings.census import census
from bot.review.findings.pending import shows_every_node_pool
from bot.review.plan.group_template import nodes_of, template_after
from bot.review.plan.proposal import Proposal
from bot.review.plan.room import Room, is_squeezed
from bot.review.plan.supply import Supply, kind_of
from bot.review.pool import NodeGroup, pools_of
from bot.review.refusals import bare_pod, refusal_of, why_and_cure
from bot.scheduling.launcher import Launcher
from bot.scheduling.node_rules import selector_rejection, taint_rejection

# What may come of a pod with no pool: the level, and the words for those pods.
_FATES: dict[str, tuple[Level, str]] = {
    "stranded": ("failure", "No pool could serve {}"),
    "spare-room-only": ("warning", "Only spare room on other nodes would hold {}"),
    "stranded-at-times": ("warning", "No pool could serve {}, seen earlier this week"),
    "spread-stalls": ("warning", "Until the last node has left their zone, nothing takes {}"),
    "unplaceable-already": ("warning", "Even today, no pool could replace the node of {}"),
}
_MOST_RULES = 5


class Placement:
    """`blamed` is the changed pool or group that served a pod before."""

    def __init__(self, proposal: Proposal, earlier: Sequence[ClusterReport]) -> None:
        self._proposal = proposal
        self.before = Supply(proposal.before, _groups(proposal.before))
        self.after = Supply(proposal.after, _groups_after(proposal))
        self.moved: dict[str, dict[str, list[Pod]]] = defaultdict(lambda: defaultdict(list))
        self.unreadable: list[Pod] = []
        self._fates: dict[str, dict[tuple[str, str], list[Pod]]] = defaultdict(dict)
        self._whys: dict[object, str] = {}
        edits, groups = proposal.edits.values(), proposal.difference.groups
        self._changed = {*proposal.edits, *(each.name for each in groups)}
        self._going = {name for edit in edits for name in edit.drift.nodes}
        self._squeezed = {edit.name for edit in edits if is_squeezed(edit, proposal.today)}
        self._going |= {node for name in self._squeezed for node in proposal.nodes[name]}
        self._room_today = Room(proposal.before)
        self._going |= {
            node.name
            for group in groups
            if not group.faults
            for node in nodes_of(group, proposal.today)
        }
        self._place_running()
        self._place_earlier(earlier)

    def effects(self, blamed: str) -> Iterator[Effect]:
        whole = shows_every_node_pool(self._proposal.today)
        for fate, (level, words) in _FATES.items():
            found = [(why, pods) for (f, why), pods in self._fates[blamed].items() if f == fate]
            found.sort(key=lambda pair: -len(pair[1]))
            if rest := [pod for _, pods in found[_MOST_RULES:] for pod in pods]:
                found[_MOST_RULES:] = [("other rules keep them out", rest)]
            for why, pods in found:
                who = f"{count(len(pods), 'pod')} of {names(pod.workload_key for pod in pods)}"
                detail = f"{words.format(who)}: {why}."
                yield Effect("stranded", level if whole else "warning", fate, detail)

    def homeless(self, blamed: str) -> list[Pod]:
        """Those with no pool, whether or not they find spare room."""
        fates = self._fates[blamed].items()
        lost = ("stranded", "spare-room-only")
        return [pod for (fate, _), pods in fates if fate in lost for pod in pods]

    def _place_running(self) -> None:
        cluster, room = self.after.cluster, Room(self.after.cluster, self._going)
        scheduler = cluster.scheduler
        going = self._proposal.hosts_after(sorted(self._going))
        waiting: list[tuple[Pod, str]] = []
        for pod in [*(p for host in going for p in host.movable()), *census(cluster).pending]:
            if scheduler.unreadable(pod):
                self.unreadable += [pod] if pod.node else []
                continue
            pod = self.before.as_far_as_known(pod)
            own = scheduler.hosts[pod.node].node.pool if pod.node else None
            if blamed := self._blamed(pod, own):
                waiting.append((self._despite_spread(pod, blamed), blamed))
        # The pods with one pool to go to have first call on its limits.
        waiting.sort(key=lambda pair: len(list(islice(self.after.pools_for(*pair), 2))))
        lost = []
        for pod, blamed in waiting:
            # A limit that holds the pool's own pods today is not the change's doing.
            home = blamed if pod.node and blamed not in self._squeezed else None
            pools = self.after.pools_for(pod, blamed)
            taker = next((name for name in pools if room.take(name, pod) or name == home), None)
            if taker is None:
                lost.append((pod, blamed, self._why(pod, blamed)))
            elif taker != blamed and pod.node:
                self.moved[blamed][taker].append(pod)
        self._try_spare_room(lost)

    def _try_spare_room(self, lost: Sequence[tuple[Pod, str, str]]) -> None:
        cluster, scheduler = self.after.cluster, self.after.cluster.scheduler
        with scheduler.trial():
            for pod, _, _ in lost:
                if pod.node:
                    host = scheduler.hosts[pod.node]
                    scheduler.unbind(host.pods[pod.key], host)
            staying = [h for h in cluster.hosts if h.usable and h.node.name not in self._going]
            left = {pod.key for pod in scheduler.place([pod for pod, _, _ in lost], staying)}
        for pod, blamed, why in lost:
            self._note(blamed, "stranded" if pod.key in left else "spare-room-only", why, pod)

    def _place_earlier(self, reports: Sequence[ClusterReport]) -> None:
        """Workloads that do not run now, such as a nightly job."""
        seen = {pod.workload_key for pod in self._proposal.report.pods} if reports else set()
        for report in reversed(reports):
            homes = {node.name: node.pool for node in report.nodes}
            absent = [p for p in report.pods if p.movable and p.workload_key not in seen]
            seen |= {pod.workload_key for pod in absent}
            for pod in absent:
                if (blamed := homes.get(pod.node or "")) not in self._changed or blamed is None:
                    continue
                rules = replace(pod.rules, spreads=(), anti_affinity=())
                pod = self.before.as_far_as_known(replace(pod, node=None, rules=rules))
                if any(self.before.pools_for(pod, blamed)) > any(self.after.pools_for(pod, blamed)):
                    self._note(blamed, "stranded-at-times", self._why(pod, blamed), pod)

    def _blamed(self, pod: Pod, own: str | None) -> str | None:
        """None unless the change could be the cause."""
        lenient = _without_spreads(pod)
        if own is None:  # pending, perhaps for want of room under today's limits
            changed = (name for name in self.before.pools_for(pod) if name in self._changed)
            return next((name for name in changed if self._room_today.take(name, pod)), None)
        if any(self.before.pools_for(lenient, own)):
            return own
        edit = self._proposal.edits.get(own)
        mounts = self.before.cluster.scheduler.volumes.mounts(pod)
        evicted = edit and pod.node in edit.drift.nodes and not any(m.local for m in mounts)
        if evicted and not any(self.after.pools_for(lenient, own)):
            self._note(own, "unplaceable-already", self._why(lenient, own), pod)
        return None

    def _despite_spread(self, pod: Pod, blamed: str) -> Pod:
        """A zone counts in a spread while it has a node, so most refusals pass with the drift."""
        if not pod.rules.spreads or any(self.after.pools_for(pod, blamed)):
            return pod
        lenient = _without_spreads(pod)
        if not any(self.after.pools_for(lenient, blamed)):
            return lenient
        if not any(self.before.pools_for(pod, blamed)):
            return lenient
        if self._spread_lasts(pod):
            return pod
        self._note(blamed, "spread-stalls", self._why(pod, blamed), pod)
        return lenient

    def _spread_lasts(self, pod: Pod) -> bool:
        """Whether its zone will still count, or too few zones are left for its `minDomains`."""
        cluster = self.after.cluster
        staying = [node for node in cluster.report.nodes if node.name not in self._going]
        own = cluster.scheduler.hosts[pod.node].node.zone if pod.node else None
        pools = self.after.pools_for(_without_spreads(pod))
        launched = {s.get(keys.ZONE) for name in pools for s in self.after.launchers[name].sites}
        for spread in (each for each in pod.rules.spreads if each.topology_key == keys.ZONE):
            counted = {
                node.zone
                for node in staying
                if not (spread.honors_affinity and selector_rejection(pod.rules, node))
                and not (spread.honors_taints and taint_rejection(pod.rules, node))
            }
            if own in counted - launched or len(counted | launched) < spread.min_domains:
                return True
        return False

    def _why(self, pod: Pod, blamed: str) -> str:
        key = (blamed, kind_of(pod, self.after.cluster))
        if key not in self._whys:
            self._whys[key] = _why(pod, blamed, self.after, self._proposal)
        return self._whys[key]

    def _note(self, blamed: str, fate: str, why: str, pod: Pod) -> None:
        self._fates[blamed].setdefault((fate, why), []).append(pod)


def _why(pod: Pod, blamed: str, supply: Supply, proposal: Proposal) -> str:
    if full := list(supply.pools_for(pod)):
        return f"the `limits` of {names(full)} leave too little room"
    if blamed in supply.launchers:
        return _refusal(pod, blamed, supply)
    new = (edit.name for edit in proposal.edits.values() if edit.after and not edit.live)
    nearest = next(new, None) or next(iter(supply.launchers), None)
    return f"{code(blamed)} is gone" + (
        f", and {_refusal(pod, nearest, supply)}" if nearest else ""
    )


def _refusal(pod: Pod, name: str, supply: Supply) -> str:
    launcher, scheduler = supply.launchers[name], supply.cluster.scheduler
    if not launcher.offerings():
        return f"{code(name)} can launch no node"
    if not supply.admits(name, replace(bare_pod(Rules()), requests=Resources(pods=1))):
        return f"in {code(name)}, DaemonSets take every pod slot of a node"
    with scheduler.trial():
        if host := scheduler.hosts.get(pod.node or ""):
            scheduler.unbind(host.pods[pod.key], host)
        return f"in {code(name)}, {why_and_cure(refusal_of(launcher, scheduler, pod))[0]}"


def _without_spreads(pod: Pod) -> Pod:
    return replace(pod, rules=replace(pod.rules, spreads=())) if pod.rules.spreads else pod


def _groups(cluster: Cluster) -> dict[str, Launcher]:
    return {
        each.name: each.launcher for each in pools_of(cluster, ()) if isinstance(each, NodeGroup)
    }


def _groups_after(proposal: Proposal) -> dict[str, Launcher]:
    """With no Cluster Autoscaler, a group that the change leaves alone gets no new node."""
    cluster = proposal.after
    scales = cluster.autoscaler_of(Node("", {}, Resources())) == "cluster-autoscaler"
    launchers = _groups(cluster) if scales else {}
    for change in (each for each in proposal.difference.groups if not each.faults):
        launchers.pop(change.name, None)
        if template := template_after(change, cluster):
            launcher = Launcher(template, cluster.report, cluster.catalogue, cluster.scheduler)
            launchers[change.name] = launcher
    return launchers
