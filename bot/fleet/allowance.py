"""All clusters on a bill share one allowance: the usage that its commitments leave uncovered.

Merged changes have first call on it. Proposals follow by stage, since they are merged in that
order, and in a stage the largest cluster's first. A saving would not do as the measure, because it
depends on the order.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from bot.model.bill import BillSummary
from bot.model.commitments import Freed, GrossSaving, HeldBack
from bot.model.fleet import Member
from bot.model.review import Review, Savings
from bot.model.settings import RolloutSettings
from bot.pricing.commitments import Commitments, as_freed, as_removed
from bot.pricing.prices import cents

_ZERO = Decimal(0)


class Settled(NamedTuple):
    clusters: dict[str, Savings]  # they add up to the total
    total: Savings
    held_back: HeldBack | None


def member_of(review: Review) -> Member:
    """Return what a review tells of its cluster. It knows of no pull request."""
    proposals = (advice for pool in review.pools for advice in pool.proposals)
    levers = {lever for advice in proposals for lever in advice.levers}
    return Member(review.cluster, review.node_monthly, review.gross_savings, tuple(sorted(levers)))


def in_order_of_call(fleet: Iterable[Member], rollout: RolloutSettings) -> list[Member]:
    def turn(member: Member) -> tuple[int, Decimal, str]:
        return rollout.stage_of(member.name), -(member.node_monthly or _ZERO), member.name

    return sorted(fleet, key=turn)


def freed_before(cluster: str, fleet: Sequence[Member], rollout: RolloutSettings) -> Freed:
    """Return the usage that has first call on the allowance: `review_cluster`'s `freed_elsewhere`.

    `fleet` has the bill's clusters. One that is not among them yet comes last.
    """
    proposed: Freed = ()
    for member in in_order_of_call(fleet, rollout):
        if member.name == cluster:
            break
        proposed += member.gross.proposed.freed
    return _freed_by_merges(fleet) + as_freed(as_removed(proposed))


def settle(fleet: Sequence[Member], bill: BillSummary | None, rollout: RolloutSettings) -> Settled:
    """Add up the savings of a bill's clusters. What is only possible comes after all proposals."""
    return settle_in_order(in_order_of_call(fleet, rollout), bill)


def settle_in_order(members: Sequence[Member], bill: BillSummary | None) -> Settled:
    commitments = Commitments(bill, freed_elsewhere=_freed_by_merges(members))
    allowance = _Allowance(commitments)
    proposed = [allowance.draw(member.gross.proposed) for member in members]
    freed_by_proposals = allowance.freed
    clusters = {}
    for member, saving in zip(members, proposed, strict=True):
        counted = member.gross.proposed if saving else GrossSaving()
        more = allowance.draw(_beyond(counted, member.gross.possible))
        clusters[member.name] = Savings(saving, saving + more)
    possible = sum((savings.possible_monthly or _ZERO for savings in clusters.values()), _ZERO)
    uncommitted = [member.gross.uncommitted for member in members]
    held_back = commitments.held_back(
        sum(gross.monthly for gross in uncommitted) - possible,
        freed_by_proposals,
        tuple(usage for gross in uncommitted for usage in gross.freed),
    )
    return Settled(clusters, Savings(sum(proposed, _ZERO), possible), held_back)


def _freed_by_merges(fleet: Iterable[Member]) -> Freed:
    return tuple(usage for member in fleet for change in member.merged for usage in change.freed)


def _beyond(part: GrossSaving, whole: GrossSaving) -> GrossSaving:
    """Return what `whole` saves and frees that `part` does not."""
    given_back = as_freed({family: -amount for family, amount in as_removed(part.freed).items()})
    return GrossSaving(whole.monthly - part.monthly, whole.freed + given_back)


class _Allowance:
    def __init__(self, commitments: Commitments) -> None:
        self._commitments, self._stranded = commitments, _ZERO
        self.freed: Freed = ()

    def draw(self, gross: GrossSaving) -> Decimal:
        """Return what some changes save after those before them. Those that lose are left out."""
        removed = as_removed(self.freed + gross.freed)
        stranded = cents(self._commitments.stranded(removed))
        saving = gross.monthly - (stranded - self._stranded)
        if saving <= 0:
            return _ZERO
        self.freed, self._stranded = as_freed(removed), stranded
        return saving
