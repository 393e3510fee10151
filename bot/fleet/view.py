"""The reviews of a fleet's clusters as one result."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from decimal import Decimal

from bot.fleet.allowance import member_of, settle
from bot.fleet.stages import waits_for
from bot.model.bill import BillSummary
from bot.model.fleet import Fleet, FleetCluster, Member
from bot.model.review import Recommendation, Review, Savings
from bot.model.settings import PullRequestSettings, RepositorySettings


class Rollout:
    """Where each cluster's proposals stand in the order of a rollout."""

    def __init__(
        self,
        fleet: Sequence[Member],
        settings: RepositorySettings,
        now: datetime,
        unreviewed: Collection[str] = (),
    ) -> None:
        """Take the reviewed clusters, and the names of the rest, which may want any change."""
        self._fleet, self._settings, self._now = fleet, settings, now
        self.unreviewed = unreviewed

    def stage_of(self, cluster: str) -> int | None:
        rollout = self._settings.rollout
        return rollout.stage_of(cluster) if rollout.stages else None

    def waits_for(self, cluster: str, advice: Recommendation) -> tuple[str, ...]:
        rollout = self._settings.for_cluster(cluster).rollout
        unknown = (Member(name, proposed=advice.levers) for name in self.unreviewed)
        return waits_for(cluster, advice.levers, [*self._fleet, *unknown], rollout, self._now)

    def rules_for(self, cluster: str, pool: str) -> PullRequestSettings:
        return self._settings.for_cluster(cluster).for_pool(pool).pull_requests


def fleet_of(
    reviews: Sequence[Review],
    errors: Mapping[str, str],
    bill: BillSummary | None,
    settings: RepositorySettings,
    rollout: Rollout,
) -> Fleet:
    """Add up the reviews. `errors` says why each of the other clusters has none."""
    priced = [review for review in reviews if review.savings.possible_monthly is not None]
    settled = settle(list(map(member_of, priced)), bill, settings.rollout)
    first_notes = reviews[0].notes if reviews else ()
    common = tuple(note for note in first_notes if all(note in review.notes for review in reviews))
    clusters = [
        FleetCluster(name, rollout.stage_of(name), error=error) for name, error in errors.items()
    ]
    for review in reviews:
        name = review.cluster
        proposals = (advice for pool in review.pools for advice in pool.proposals)
        waits = [rollout.waits_for(name, advice) for advice in proposals]
        notes = filter(None, [review.bill_warning, *review.notes])
        clusters.append(
            FleetCluster(
                name=name,
                stage=rollout.stage_of(name),
                node_monthly=review.node_monthly,
                savings=settled.clusters.get(name, Savings()),
                opportunities=review.opportunities,
                ready=waits.count(()),
                waits_for=tuple(sorted({other for others in waits for other in others})),
                notes=tuple(note for note in notes if note not in common),
                is_held_back=review.held_back is not None,
            )
        )
    spends = [review.node_monthly for review in reviews if review.node_monthly is not None]
    return Fleet(
        currency=priced[0].currency if priced else None,
        node_monthly=sum(spends, Decimal(0)) if spends else None,
        savings=settled.total if priced else Savings(),
        clusters=tuple(sorted(clusters, key=lambda cluster: (cluster.stage or 0, cluster.name))),
        held_back=settled.held_back,
        notes=common,
    )
