"""The workloads that suffer when a change evicts their pods."""

from collections.abc import Iterator, Sequence

from bot.model.plan import Effect
from bot.model.pods import Pod
from bot.model.text import names
from bot.simulation.cluster import Cluster
from bot.simulation.evictions import lost_files, lost_work, outages


def eviction_effects(evicted: Sequence[Pod], cluster: Cluster) -> Iterator[Effect]:
    if detail := outages(evicted, cluster):
        yield Effect("disruption", "warning", "one-replica", detail)
    if detail := lost_work(evicted):
        yield Effect("disruption", "warning", "lost-work", detail)
    mounts = cluster.scheduler.volumes.mounts
    if local := [pod.workload_key for pod in evicted if any(each.local for each in mounts(pod))]:
        detail = (
            f"The local volumes of {names(local)} go with their nodes. Those pods stay Pending "
            "until their claims are deleted."
        )
        yield Effect("disruption", "warning", "local-volume", detail)
    if detail := lost_files(evicted):
        yield Effect("disruption", "notice", "lost-files", detail)
