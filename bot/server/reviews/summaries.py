"""What a cluster's review tells the other clusters' reviews, in a few kilobytes. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec.structs import replace

from bot.fleet.allowance import member_of
from bot.model.board import PoolOutcome, Status
from bot.model.commitments import Freed, GrossSaving, GrossSavings
from bot.model.fleet import FleetMonth, Member, Progress, RolledOutChange
from bot.model.ledger import Dashboard, PoolLedger, Tracked, without_team
from bot.model.predictions import FollowUp, Measurement, Prediction, joint_saving
from bot.model.record import Stored
from bot.model.review import Review
from bot.model.settings import RolloutSettings
from bot.pricing.commitments import as_freed, as_removed
from bot.pull_requests.desired import DesiredState
from bot.pull_requests.joint import Sharing
from bot.server.reviews.status import MissingInput

# A little under a day, so that yesterday's daily review does not count against today's.
_NEW_FOR = timedelta(hours=23)
# A cluster whose reviews fail for this long loses its turn and its share of the allowance.
_PROPOSALS_LAST = timedelta(days=2)
_MEASUREMENTS_MATTER = timedelta(weeks=14)
_GETS_NO_PULL_REQUEST = (Status.TOO_SMALL, Status.CLOSED, Status.IGNORED, Status.REFUSED)
_IS_NOT_TO_BE_MADE = (Status.TOO_SMALL, Status.CLOSED, Status.IGNORED, Status.STOPPED)


class CountedPullRequest(Stored):
    """A pull request that counts toward its repository's limits."""

    repository_id: int
    proposal: str  # its branch, without the team: a proposal's shares take one place
    opened_at: datetime
    is_open: bool = True


class Figures(Stored):
    """What the others need of the cluster's last review."""

    at: datetime
    reported_at: datetime
    currency: str | None = None
    node_monthly: Decimal | None = None
    gross: GrossSavings = GrossSavings()
    levers: tuple[str, ...] = ()  # of its proposals


class Summary(Stored):
    """What one cluster tells the others. Only its own review writes it."""

    joined_at: datetime  # which fixes its turn at the allowance, as no figure that moves could
    rollout: RolloutSettings = RolloutSettings()
    settings_id: str = ""  # a digest of the settings file. Blank if the last review failed
    figures: Figures | None = None
    proposed: tuple[str, ...] = ()  # the levers that have, or are to get, a pull request
    proposed_at: datetime | None = None
    still_wanted: GrossSaving | None = None  # of its proposals, if some are not to be made
    opened: tuple[str, ...] = ()
    merged: tuple[RolledOutChange, ...] = ()
    places: tuple[CountedPullRequest, ...] = ()
    measurements: tuple[Measurement, ...] = ()  # those that commitments bear on
    waiting: tuple[tuple[str, ...], ...] = ()  # the levers of each proposal in a later stage
    sharing: Sharing = Sharing()
    # For the fleet issue, which has only the clusters that have a dashboard.
    url: str | None = None
    progress: Progress = Progress()
    next_action: str = ""
    fleet_issue: Dashboard | None = None  # as this cluster's review last wrote it
    fleet_months: tuple[FleetMonth, ...] = ()
    writing_since: datetime | None = None  # while this cluster's review is the issue's one writer

    @property
    def frees_usage(self) -> bool:
        """Tell whether it has a call on the allowance. None has on a bill without commitments."""
        proposed = self.figures.gross.proposed if self.figures else None
        return any(call and call.freed for call in (proposed, self.still_wanted, *self.merged))

    def is_older_than(self, time: datetime) -> bool:
        return self.figures is not None and self.figures.at < time

    def member(self, name: str, now: datetime) -> Member:
        """Return the cluster as the allowance and the stages see it, without what has lapsed."""
        figures = self.figures

        def stands(since: datetime) -> bool:
            # With no failure since, the server was away, which costs no cluster its turn.
            return bool(self.settings_id) or now - since < _PROPOSALS_LAST

        is_proposing = self.proposed_at and stands(self.proposed_at)
        gross = figures.gross if figures and stands(figures.at) else GrossSavings()
        if self.still_wanted and self.still_wanted.monthly < gross.proposed.monthly:
            gross = replace(gross, proposed=self.still_wanted)
        # A change soaks only for as long as reports have shown it to be healthy.
        unwatched = max(now - figures.reported_at, timedelta()) if figures else timedelta()
        merged = (
            replace(change, live_at=change.live_at + unwatched) if change.live_at else change
            for change in self.merged
        )
        return Member(
            name,
            figures.node_monthly if figures else None,
            _unmerged(gross, self.merged),
            self.proposed if is_proposing else self.opened,
            self.opened,
            tuple(merged),
        )


def figures_of(review: Review) -> Figures:
    member = member_of(review)
    return Figures(
        review.now,
        review.reported_at or review.now,
        review.currency,
        member.node_monthly,
        member.gross,
        member.proposed,
    )


def with_figures(
    summary: Summary, figures: Figures | None, settings_id: str, missing: Sequence[MissingInput]
) -> Summary:
    """Return the summary with a new review, which has yet to tend its pull requests.

    A cluster that lacks only a day of reports keeps its turn. One that lacks more soon loses it.
    """
    summary = replace(summary, waiting=())
    if figures is None:
        return replace(summary, settings_id="")
    if any(item.code != "history" for item in missing) or not settings_id:
        gross = replace(figures.gross, proposed=GrossSaving())
        if summary.figures and summary.member("", figures.at).proposed:
            gross = summary.figures.gross  # as its pull requests were last described
        return replace(summary, figures=replace(figures, gross=gross), settings_id="")
    known = summary.figures.levers if summary.figures and summary.settings_id else ()
    new = (lever for lever in figures.levers if lever not in known or lever in summary.proposed)
    return replace(
        summary,
        figures=figures,
        settings_id=settings_id,
        proposed=tuple(new),
        proposed_at=figures.at,
    )


def with_ledger(summary: Summary, pools: Mapping[str, PoolLedger], now: datetime) -> Summary:
    """Return the summary with the cluster's pull requests as they stand."""
    pulls = [(branch, pull) for branch, pool in pools.items() for pull in pool.pulls]
    places = (
        CountedPullRequest(
            pull.repository_id, without_team(branch), pull.opened_at, pull.state == "open"
        )
        for branch, pull in pulls
        if pull.state == "open" or now - pull.opened_at < _NEW_FOR
        if not pull.leader  # whose summary counts it
    )
    in_order = sorted(
        (pull for _, pull in pulls), key=lambda pull: pull.closed_at or pull.opened_at
    )
    opened = (
        pull.described.prediction for pull in in_order if pull.described and pull.state == "open"
    )
    measured = (pull.follow_up.measurement for pull in in_order if pull.follow_up)
    since = (now - _MEASUREMENTS_MATTER).date()
    recent = (found for found in measured if found and found.after.last_day >= since)
    return replace(
        summary,
        opened=_levers(opened),
        merged=tuple(_merged(in_order)),
        places=tuple(places),
        progress=_progress(in_order, summary.figures.currency if summary.figures else None),
        measurements=tuple(measurement for measurement in recent if measurement.freed),
    )


def with_places_kept(summary: Summary, taken: Iterable[CountedPullRequest]) -> Summary:
    """Return the summary with each open place of `taken` that it lacks."""
    held = {(place.repository_id, place.proposal) for place in summary.places if place.is_open}
    open_places = {(place.repository_id, place.proposal): place for place in taken if place.is_open}
    lacking = (place for key, place in open_places.items() if key not in held)
    return replace(summary, places=(*summary.places, *lacking))


def with_outcomes(
    summary: Summary, desired_state: DesiredState, outcomes: Sequence[PoolOutcome]
) -> Summary:
    """Return the summary with only those proposals that are to get a pull request."""
    predictions = {own.branch: own.prediction for own in desired_state.pools if own.prediction}
    rows = [(predictions[row.branch], row.outcome) for row in outcomes if row.branch in predictions]
    coming = (prediction for prediction, status in rows if status not in _GETS_NO_PULL_REQUEST)
    waiting = {
        prediction.levers
        for prediction, status in rows
        if status in (Status.STAGED, Status.STOPPED)
    }
    wanted = [prediction for prediction, status in rows if status not in _IS_NOT_TO_BE_MADE]
    return replace(
        summary,
        proposed=_levers(coming),
        waiting=tuple(sorted(waiting)),
        still_wanted=_gross(wanted) if len(wanted) < len(rows) else None,
    )


def _gross(predictions: Sequence[Prediction]) -> GrossSaving:
    stranded = sum(prediction.stranded_monthly for prediction in predictions)
    freed = tuple(usage for prediction in predictions for usage in prediction.freed)
    return GrossSaving(joint_saving(predictions) + stranded, as_freed(as_removed(freed)))


def counts_in(repository_id: int, summaries: Iterable[Summary], now: datetime) -> tuple[int, int]:
    """Count a repository's proposals that are open, and its pull requests of the last day."""
    places = [
        place
        for summary in summaries
        for place in summary.places
        if place.repository_id == repository_id
    ]
    new = sum(now - place.opened_at < _NEW_FOR for place in places)
    return len({place.proposal for place in places if place.is_open}), new


def _progress(pulls: Iterable[Tracked], currency: str | None) -> Progress:
    """Add up the open savings, the merged ones that are yet to be measured, and the realised."""
    opened, merged, live, realised = [], [], [], []
    for pull in pulls:
        if pull.described is None or pull.described.prediction.currency != currency:
            continue
        if pull.state == "open":
            opened.append(pull.described.prediction)
        elif pull.follow_up and not pull.follow_up.is_over:
            merged.append(pull.described.prediction)
            if pull.follow_up.live_at:
                live.append(pull.described.prediction)
        elif pull.follow_up and pull.follow_up.billed_monthly_saving is not None:
            realised.append(pull.follow_up.billed_monthly_saving)
    total = sum(realised, Decimal(0)) if realised else None
    # An open one was priced before the merge of its pool's other change, which may overlap it.
    still_open = joint_saving([*opened, *merged]) - joint_saving(merged)
    undeployed = joint_saving(merged) - joint_saving(live)
    return Progress(still_open, joint_saving(merged), total, undeployed)


def _levers(predictions: Iterable[Prediction]) -> tuple[str, ...]:
    return tuple(sorted({lever for prediction in predictions for lever in prediction.levers}))


def _merged(pulls: Iterable[Tracked]) -> Iterator[RolledOutChange]:
    for pull in pulls:
        if pull.state != "merged" or pull.described is None:
            continue
        prediction, state = pull.described.prediction, pull.follow_up
        if state is None:  # it was merged long before the database was lost
            yield RolledOutChange(prediction.levers, pull.closed_at)
        elif state.live_at or not state.is_over:  # one that never went live proves nothing
            freed = () if state.is_over else _dated(prediction.freed, state)
            yield RolledOutChange(prediction.levers, state.live_at, state.is_healthy, freed)


def _dated(freed: Freed, state: FollowUp) -> Freed:
    """Note from when the bill shows a merged change, so that it does not count twice."""
    if state.live_at is None or state.keeps_old_nodes:
        return freed
    arrived = max(state.live_at, state.renewed_at or state.live_at)
    return tuple(replace(usage, shown_from=arrived) for usage in freed)


def _unmerged(gross: GrossSavings, merged: Iterable[RolledOutChange]) -> GrossSavings:
    """Leave out what is merged and not yet deployed, which a review still proposes."""
    undeployed: Freed = tuple(
        usage for change in merged if not change.live_at for usage in change.freed
    )
    counted = as_removed(undeployed)

    def rest(saving: GrossSaving) -> GrossSaving:
        removed = dict(as_removed(saving.freed))
        for family, amount in removed.items():
            if amount > 0:
                removed[family] = max(amount - counted.get(family, 0), Decimal(0))
        return replace(saving, freed=as_freed(removed))

    return replace(gross, proposed=rest(gross.proposed)) if undeployed else gross
