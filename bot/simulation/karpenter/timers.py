"""The `consolidateAfter` clock, which restarts whenever a node gains or loses a pod."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import median_low

from bot.model.pods import Pod
from bot.model.record import Record
from bot.scheduling.scheduler import Host
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster
from bot.simulation.pool import Pool

# From this version, consolidation plans no pod onto a node whose clock still runs.
SPARES_WAITING_NODES_SINCE = (1, 14)

_MINUTE = timedelta(minutes=1)
_FILLING = timedelta(minutes=10)  # a new node's first pods are no sign of churn
_SHORT_RUN = timedelta(minutes=5)
# The CronJob controller names each Job after its scheduled time, in minutes since 1970.
_SCHEDULED_JOB = re.compile(r"(?P<cron_job>.+)-(?P<minute>[23][0-9]{7})")

_Runs = dict[str, set[datetime]]  # by namespace/name


class Churn(Record):
    interval: timedelta  # no node has gone longer without gaining or losing a pod
    workloads: tuple[str, ...]  # namespace/name of each CronJob, or of each Job without one


def pod_churn(pool: Pool) -> Churn | None:
    """Return the jobs that keep arriving on every node. A rollout comes only once."""
    if not _has_jobs(pool.cluster):
        return None
    now, events = observed_at(pool), last_pod_events(pool)
    settled = [at for host, at in events.items() if not _still_filling(host, at)]
    if not settled or len(events) < len(pool.hosts):
        return None
    quiet_since = min(settled)
    scheduled = _scheduled_runs(pool.cluster)
    runs = _running_jobs(pool, scheduled, quiet_since) or _finished_jobs(scheduled, settled)
    if not runs:
        return None
    every_run = {at for times in runs.values() for at in times}
    periods = filter(None, map(_period, runs.values()))
    period = min(periods, default=_period(every_run) or _MINUTE)
    return Churn(max(period, now - quiet_since), tuple(sorted(runs)))


def observed_at(pool: Pool) -> datetime:
    """Return when the report was taken. It shows nothing later, so timers are read as of then."""
    return pool.cluster.report.taken_at or pool.cluster.now


def last_pod_events(pool: Pool) -> dict[Host, datetime]:
    """Return when each node's timer last restarted. Without a NodeClaim, its newest pod tells."""

    def restarted(host: Host) -> datetime | None:
        claim = pool.cluster.node_claims.get(host.node.name)
        if claim and (recorded := claim.last_pod_event_at or claim.initialized_at):
            return recorded
        arrivals = (_arrival(pod) for pod in host.pods.values() if not pod.daemon)
        return max(filter(None, [host.node.created_at, *arrivals]), default=None)

    return {host: at for host in pool.hosts if (at := restarted(host))}


def _arrival(pod: Pod) -> datetime | None:
    return pod.started_at or pod.created_at


def _still_filling(host: Host, last_event: datetime) -> bool:
    created = host.node.created_at
    return created is not None and timedelta(0) <= last_event - created < _FILLING


@once_per_cluster
def _has_jobs(cluster: Cluster) -> bool:
    has_run = bool(_scheduled_runs(cluster))
    return has_run or any(pod.controlled_by("Job") for pod in cluster.report.pods)


@once_per_cluster
def _scheduled_runs(cluster: Cluster) -> _Runs:
    """Return when each CronJob ran, from the last few Jobs that it leaves behind."""
    runs: _Runs = defaultdict(set)
    for job in cluster.report.workloads:
        if job.kind != "Job" or not job.owner or job.owner.kind != "CronJob":
            continue
        if match := _SCHEDULED_JOB.fullmatch(job.name):
            at = datetime.fromtimestamp(int(match["minute"]) * 60, UTC)
            runs[f"{job.namespace}/{job.owner.name}"].add(at)
    return runs


def _running_jobs(pool: Pool, scheduled: _Runs, since: datetime) -> _Runs:
    """Return the recurring jobs whose pods have arrived lately. One Job alone does not recur."""
    cron_jobs: _Runs = defaultdict(set)
    others: _Runs = defaultdict(set)
    for pod in pool.pods:
        job, at = pod.controller, _arrival(pod)
        if not job or job.kind != "Job" or not at or at < since - _SHORT_RUN:
            continue
        minute = at.replace(second=0, microsecond=0)
        if pod.workload and pod.workload.kind == "CronJob":
            cron_jobs[pod.workload_key].add(minute)
        elif match := _SCHEDULED_JOB.fullmatch(job.name):
            cron_jobs[f"{pod.namespace}/{match['cron_job']}"].add(minute)
        else:
            others[pod.workload_key].add(minute)
    if cron_jobs:
        return {name: scheduled.get(name) or starts for name, starts in cron_jobs.items()}
    return others if len({min(starts) for starts in others.values()}) > 2 else {}


def _finished_jobs(scheduled: _Runs, events: Collection[datetime]) -> _Runs:
    """Between runs a CronJob has no pods. It shows in pod events that each follow one of them."""

    def explains(runs: set[datetime]) -> bool:
        return all(any(run <= at <= run + _SHORT_RUN for run in runs) for at in events)

    # A period no longer than a run would explain any event at all.
    return {
        name: runs
        for name, runs in scheduled.items()
        if (_period(runs) or _SHORT_RUN) > _SHORT_RUN and explains(runs)
    }


def _period(runs: Iterable[datetime]) -> timedelta | None:
    """Return the median gap between runs, since an old failed Job stays beside recent ones."""
    gaps = [later - earlier for earlier, later in pairwise(sorted(runs))]
    return median_low(gaps) if gaps else None
