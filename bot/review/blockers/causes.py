"""Group blockers by their cause, which many workloads may share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot.model import keys
from bot.model.blockers import Blocker
from bot.model.pods import Pod
from bot.model.text import code, count, names
from bot.simulation.blockers.cluster_autoscaler import WAIVED_REASONS, blocking_volumes
from bot.simulation.cluster import Cluster
from bot.simulation.shared_volumes import SharedVolumes, shared_volumes

_WAIVE = f'If it can stand an eviction, annotate it `{keys.SAFE_TO_EVICT}: "true"`.'
_LOCAL_STORAGE = "--skip-nodes-with-local-storage"
# By reason: the flag or annotation through which workloads hold nodes, and what it says of them.
_COMMON = {
    "do-not-disrupt": (keys.DO_NOT_DISRUPT, "are annotated {}"),
    "not-safe-to-evict": (f'{keys.SAFE_TO_EVICT}: "false"', "are annotated {}"),
    "custom-controller": (
        "--skip-nodes-with-custom-controller-pods",
        "have a custom controller, and {} is on",
    ),
    "kube-system-no-pdb": (
        "--skip-nodes-with-system-pods",
        "have no PodDisruptionBudget, and {} is on",
    ),
}
_FEWEST_IN_COMMON = 3


class Cause(NamedTuple):
    """What one change would clear. A blocker with two causes needs both changes."""

    subject: str
    detail: str
    fix: str
    blockers: Sequence[Blocker]

    @property
    def reason(self) -> str:
        return self.blockers[0].reason

    @property
    def nodes(self) -> list[str]:
        return sorted({blocker.node for blocker in self.blockers})

    @property
    def pods(self) -> set[str]:
        return {blocker.pod for blocker in self.blockers if blocker.pod}


def causes_of(blockers: Sequence[Blocker], cluster: Cluster) -> list[Cause]:
    """Return the causes, the one with the most blockers first."""
    by_volumes: dict[SharedVolumes, list[Blocker]] = defaultdict(list)
    by_subject: dict[tuple[str, str], list[Blocker]] = defaultdict(list)
    shared = shared_volumes(cluster)
    for blocker in blockers:
        if blocker.reason == "local-storage":
            volumes = blocking_volumes(_pod_of(blocker, cluster))
            for common in {shared[name] for name in volumes if name in shared}:
                by_volumes[common].append(blocker)
            if all(name in shared for name in volumes):
                continue
        kind = "waived" if blocker.reason in WAIVED_REASONS else blocker.reason
        by_subject[blocker.subject, kind].append(blocker)
    causes = list(_joined([_own_cause(group) for group in by_subject.values()]))
    for common, group in by_volumes.items():
        causes.append(_volume_cause(common, group, blockers, cluster))
    return sorted(causes, key=lambda cause: (-len(cause.blockers), cause.subject, cause.reason))


def _own_cause(group: Sequence[Blocker]) -> Cause:
    details = {blocker.reason: blocker.detail for blocker in reversed(group)}
    fix = group[0].fix if len(details) == 1 else _WAIVE
    return Cause(group[0].subject, " ".join(details.values()), fix, group)


def _joined(causes: Sequence[Cause]) -> Iterator[Cause]:
    """Join the workloads that need the same cure, and have no node that it frees for one alone."""
    alike: dict[tuple[str, str], list[Cause]] = defaultdict(list)
    for cause in causes:
        alike[cause.reason, cause.fix].append(cause)
    for (reason, fix), group in alike.items():
        subjects_by_node: dict[str, list[str]] = defaultdict(list)
        for cause in group:
            for node in cause.nodes:
                subjects_by_node[node].append(cause.subject)
        apart = {subjects[0] for subjects in subjects_by_node.values() if len(subjects) == 1}
        sharing = {cause.subject for cause in group} - apart
        if reason not in _COMMON or fix == _WAIVE or len(sharing) < _FEWEST_IN_COMMON:
            yield from group
            continue
        # Whoever shares a node with them must be cured too, or that node stays.
        members = {
            name
            for subjects in subjects_by_node.values()
            if sharing & set(subjects)
            for name in subjects
        }
        yield from (cause for cause in group if cause.subject not in members)
        subject, words = _COMMON[reason]
        detail = f"{names(members)} {words.format(code(subject))}. They share their nodes."
        blockers = [
            found for cause in group if cause.subject in members for found in cause.blockers
        ]
        yield Cause(subject, detail, f"For each: {fix[0].lower()}{fix[1:]}", blockers)


def _volume_cause(
    common: SharedVolumes, group: Sequence[Blocker], blockers: Sequence[Blocker], cluster: Cluster
) -> Cause:
    workloads = {blocker.subject for blocker in group}
    detail = (
        f"The pods of {count(len(workloads), 'workload')} ({names(workloads, 3)}) keep "
        f"{names(common.names)} on the node, and {code(_LOCAL_STORAGE)} is on."
    )
    where = "in the sidecar's injector or the chart that they share"
    if common.injected:
        detail += " Their templates lack it, so a webhook adds it."
        where = "in that webhook's settings"
    annotation = f"{keys.SAFE_TO_EVICT_VOLUMES}: {','.join(common.names)}"
    fix = (
        f"If those files can go, annotate the pods {code(annotation)}, {where}. "
        f"Or set {code(f'{_LOCAL_STORAGE}=false')}"
    )
    exposed = [
        blocker.subject
        for blocker in blockers
        if blocker.reason == "local-storage"
        and not blocking_volumes(_pod_of(blocker, cluster)) <= set(common.names)
    ]
    if exposed:
        fix += f", which also gives up the files of {names(exposed, 3)}"
    return Cause(", ".join(common.names), detail, f"{fix}.", group)


def _pod_of(blocker: Blocker, cluster: Cluster) -> Pod:
    return cluster.scheduler.hosts[blocker.node].pods[blocker.pod or ""]
