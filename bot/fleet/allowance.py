"""All clusters on a bill share one allowance: the usage that its commitments leave uncovered.

Merged changes have first call on it. Proposals follow by stage, since they are merged in that
order, and in a stage the largest cluster's first. A saving would not do as the measure, because it
depends on the order.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from bot.model.bill import BillSummary
from bot.model.commitments import Freed, HeldBack
from bot.model.fleet import Member
from bot.model.review import Review, Savings
from bot.model.settings import RolloutSettings
from bot.pricing.commitments import Commitments, as_freed, as_removed
from bot.pricing.prices import cents


class Settled(NamedTuple):
    clusters: dict[str, Savings]  # they add up to the total
    total: Savings
    held_back: HeldBack | None


def member_of(review: Review) -> Member:
    """Return what a review tells of its cluster. It knows of no pull request."""
    levers = (x for pool in review.pools for advice in pool.proposals for x in advice.levers)
    proposed = tuple(sorted(set(levers)))
    return Member(review.cluster, review.node_monthly, review.gross_savings, proposed)


def in_order_of_call(fleet: Iterable[Member], rollout: RolloutSettings) -> list[Member]:
    return sorted(fleet, key=lambda x: (rollout.stage_of(x.name), -(x.node_monthly or 0), x.name))


def freed_before(cluster: str, fleet: Sequence[Member], rollout: RolloutSettings) -> Freed:
    """Return the usage that has first call on the allowance: `review_cluster`'s `freed_elsewhere`.

    `fleet` has the bill's clusters. One that is not among them yet comes last.
    """
    freed = list(_merged(fleet))
    for member in in_order_of_call(fleet, rollout):
        if member.name == cluster:
            break
        freed += member.gross.proposed.freed
    return as_freed(as_removed(tuple(freed)))


def settle(fleet: Sequence[Member], bill: BillSummary | None, rollout: RolloutSettings) -> Settled:
    """Add up the savings of a bill's clusters. What is only possible comes after all proposals."""
    commitments = Commitments(bill, freed_elsewhere=_merged(fleet))
    members = in_order_of_call(fleet, rollout)
    allowance = _Allowance(commitments)
    proposed = [allowance.draw(x.gross.proposed.monthly, x.gross.proposed.freed) for x in members]
    freed_by_proposals = allowance.freed
    clusters = {}
    for member, saving in zip(members, proposed, strict=True):
        counted, possible = member.gross.proposed, member.gross.possible
        given_back = as_freed({key: -x for key, x in as_removed(counted.freed).items()})
        more = allowance.draw(possible.monthly - counted.monthly, possible.freed + given_back)
        clusters[member.name] = Savings(saving, saving + more)
    most = sum(filter(None, (x.possible_monthly for x in clusters.values())), Decimal(0))
    uncommitted = [member.gross.uncommitted for member in members]
    held_back = commitments.held_back(
        sum(gross.monthly for gross in uncommitted) - most,
        freed_by_proposals,
        tuple(usage for gross in uncommitted for usage in gross.freed),
    )
    return Settled(clusters, Savings(sum(proposed, Decimal(0)), most), held_back)


def _merged(fleet: Iterable[Member]) -> Freed:
    return tuple(usage for member in fleet for change in member.merged for usage in change.freed)


class _Allowance:
    def __init__(self, commitments: Commitments) -> None:
        self._commitments, self._stranded = commitments, Decimal(0)
        self.freed: Freed = ()

    def draw(self, gross: Decimal, freed: Freed) -> Decimal:
        """Return what some changes save after those before them. Those that lose are left out."""
        removed = as_removed(self.freed + freed)
        stranded = cents(self._commitments.stranded(removed))
        saving = gross - (stranded - self._stranded)
        if saving <= 0:
            return Decimal(0)
        self.freed, self._stranded = as_freed(removed), stranded
        return saving
