"""An edit to one pool, and what should come of it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from bot.model.changes import Change
from bot.model.duration import in_words
from bot.model.pods import Pod
from bot.model.quantity import MIB
from bot.model.record import Record
from bot.model.text import count, money, names
from bot.pricing.commitments import Family, Removed
from bot.scheduling.launcher import Offering
from bot.simulation.pool import Pool
from bot.simulation.spend import share_spent

OLDEST_REPORT = timedelta(hours=24)  # that a change is recommended from
_UNSIZED_SHARE = 4  # one pod in four
_ASSUMED_BYTES = 256 * MIB
_TINY = 8  # a request this many times under its limit says little


class Outlook(Record):
    """One moment of the week, without the edit and with it."""

    share: Decimal
    without: Sequence[Offering]
    after: Sequence[Offering]


class Rollout(Record):
    pool: Pool
    changes: Sequence[Change]
    week: Sequence[Outlook]  # quietest first
    nodes: Sequence[Offering]  # with the edit, for today's pods
    evicted: Sequence[Pod]

    @property
    def saving(self) -> Decimal:
        """Before commitments."""
        spend, total = self.pool.spend_on, Decimal(0)
        for moment in self.week:
            kept = self.pool.credits_kept(moment.without, moment.after)
            total += moment.share * (spend(moment.without) - spend(moment.after) - kept)
        return total

    @property
    def added_nodes(self) -> Decimal:
        return sum(
            (each.share * (len(each.after) - len(each.without)) for each in self.week), Decimal(0)
        )

    @property
    def adds_spot(self) -> bool:
        ran_spot = any(host.node.capacity_type == "spot" for host in self.pool.hosts)
        return not ran_spot and any(each.capacity_type == "spot" for each in self.nodes)

    @property
    def scale(self) -> Decimal:
        """A week of reports shows the pool's real size. Without one, the bill stands in."""
        return share_spent(self.pool) if len(self.week) == 1 else Decimal(1)

    def removed(self) -> Removed:
        return removed_by(self.pool, self.week, self.scale)

    def memory_bytes(self) -> tuple[int, int]:
        """Allocatable, today and after."""
        after = Counter(self.nodes)
        return (
            sum(host.node.allocatable.memory_bytes for host in self.pool.hosts),
            sum(
                self.pool.launcher.allocatable(each.instance).memory_bytes * n
                for each, n in after.items()
            ),
        )


def removed_by(pool: Pool, week: Sequence[Outlook], scale: Decimal = Decimal(1)) -> Removed:
    """The On-Demand usage that goes, of a pool that has nodes."""
    region = pool.hosts[0].node.region or ""
    value: dict[Family, Decimal] = defaultdict(Decimal)
    for each in week:
        nodes = Counter(each.without)
        nodes.subtract(each.after)
        for offering, number in nodes.items():
            if offering.capacity_type != "spot":
                cost = pool.cost_of([offering]) * number
                value[region, offering.instance.family] += cost * each.share * scale
    return dict(value)


def why_not_now(pool: Pool) -> str | None:
    cluster = pool.cluster
    if (taken_at := cluster.report.taken_at) and cluster.now - taken_at > OLDEST_REPORT:
        return (
            f"The report is {in_words(cluster.now - taken_at)} old. A change needs one from the "
            "last day."
        )
    return (
        None if pool.priced else "Its nodes have no price. A bill with their hours would give one."
    )


def why_withheld(rollout: Rollout) -> str | None:
    """Requests are all that the forecast sees, so they must be worth believing."""
    pods, (before, after) = rollout.pool.pods, rollout.memory_bytes()
    doubtful = [
        pod for pod in pods if not pod.sized or _likely_bytes(pod) > pod.requests.memory_bytes
    ]
    many = _UNSIZED_SHARE * sum(not pod.sized for pod in pods) >= len(pods)
    if not doubtful or after >= before or not (many or sum(map(_likely_bytes, pods)) > after):
        return None
    limits = sum(pod.memory_limit_bytes or 0 for pod in pods)
    return (
        f"A change would save {money(rollout.saving, rollout.pool.cluster.currency)} a month, but "
        f"only because {count(len(doubtful), 'pod')} of {len(pods)} request little or nothing: "
        f"{names(pod.workload_key for pod in doubtful)}. Memory limits would go from "
        f"{limits / before:.0%} to {limits / max(after, 1):.0%} of allocatable, and fuller nodes "
        "could run out. Give those pods the requests that they need first."
    )


def _likely_bytes(pod: Pod) -> int:
    requested, limit = pod.requests.memory_bytes, pod.memory_limit_bytes
    if limit and requested * _TINY <= limit:
        return limit
    return _ASSUMED_BYTES if requested * _TINY <= _ASSUMED_BYTES and not limit else requested
