"""What a review wants on each branch, before anyone has looked at GitHub. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.github.markers import digest
from bot.levers import STANDING_ALONE
from bot.levers.withheld import SKIPPED
from bot.model.board import Status
from bot.model.edits import Outcome, Proposal, Refusal
from bot.model.ledger import without_team
from bot.model.notes import Note
from bot.model.predictions import REMOVAL, Prediction, lone_lever
from bot.model.record import Record
from bot.model.review import Opportunity, PoolReview, Review
from bot.model.samples import OLDEST_REPORT
from bot.model.settings import Settings
from bot.model.teams import Share
from bot.pull_requests.lifecycle import NoProposal
from bot.sources.proposals import NOT_DEPLOYED
from bot.sources.refusals import Code
from renderers.names import branch_for, branch_of
from renderers.pools import by_saving, opportunities_of
from renderers.pull_request import prediction_of

WAITING = NoProposal(Status.HELD, "Pull requests are held back for now.")
GONE = NoProposal(Status.DECLINED, "The cluster no longer has the pool.", closes=True, code="gone")

# These show that an open pull request is wrong now. The rest may be our own blindness.
_CONCLUSIVE = {
    Code.GENERATED,
    Code.INVALID,
    Code.OTHER_BRANCH,
    Code.OTHER_REPOSITORY,
    Code.PINNED,
    Code.SHARED,
}


class DesiredPullRequest(Record):
    pool: str
    branch: str
    monthly_saving: Decimal | None
    wanted: Proposal | NoProposal
    lever: str | None = None  # that stands alone. None is the pool's bundle
    is_listed: bool = True  # or it matters only to a pull request that is open already
    share: Share | None = None
    lapsed: NoProposal = WAITING  # for a team that has no share of this lever today
    shared: Prediction | None = None  # of a proposal of a sort that clusters can share

    @property
    def prediction(self) -> Prediction | None:
        """Return the proposal's prediction, if any pull request could carry it out."""
        return self.wanted.prediction if isinstance(self.wanted, Proposal) else self.joinable

    @property
    def joinable(self) -> Prediction | None:
        """Return the proposal's prediction, if a joint pull request could carry it out."""
        if isinstance(self.wanted, Proposal):
            return self.shared if self.wanted.edit.has_other_readers else None
        return self.shared if self.wanted.refusal == Code.SHARED else None


class DesiredState(Record):
    # The largest saving first, and a pool's bundle before the rest.
    pools: tuple[DesiredPullRequest, ...] = ()
    otherwise: NoProposal = WAITING  # for a pool that is not among them
    currency: str | None = None


def desired_state_of(
    review: Review, settings: Settings, outcomes: Sequence[Outcome] | None
) -> DesiredState:
    """Return what each branch of each pool should hold. With no `outcomes`, all are held back."""
    results = {(outcome.pool, outcome.branch): outcome.result for outcome in outcomes or ()}
    # `reports.stale_after_hours` may let in a report that the review finds too old to go by.
    is_old = review.now - (review.reported_at or review.now) > OLDEST_REPORT
    can_tell = outcomes is not None and not is_old
    desired_state: dict[str, DesiredPullRequest] = {}
    for pool in by_saving(review.pools):
        for desired in _of_pool(review, pool, settings.for_pool(pool.name), results, can_tell):
            # Two generations of a node group run side by side while one replaces the other.
            desired_state.setdefault(desired.branch, desired)
    return DesiredState(
        tuple(desired_state.values()), GONE if can_tell else WAITING, review.currency
    )


def _of_pool(
    review: Review,
    pool: PoolReview,
    settings: Settings,
    results: Mapping[tuple[str, str], Proposal | Refusal],
    can_tell: bool,
) -> Iterator[DesiredPullRequest]:
    proposals = {branch_for(review.cluster, pool, advice): advice for advice in pool.proposals}
    held_back = [item for item in opportunities_of(review, pool) if item.status != "proposed"]
    removal = [REMOVAL] if pool.kind == "nodegroup" else []
    is_ignored = settings.ignores(review.cluster, pool.name)
    for lever in (None, *(alone.name for alone in STANDING_ALONE), *removal):
        own = branch_of(review.cluster, pool.kind, pool.name, lever)
        if is_ignored:
            lapsed = NoProposal(Status.IGNORED, "`ignore_pools` names the pool.", closes=True)
        elif can_tell:
            lapsed = _lapsed(pool, lever, held_back)
        else:
            lapsed = NoProposal(Status.DECLINED, pool.declined or WAITING.reason)
        if own not in proposals:
            is_listed = lever is None and not proposals
            yield DesiredPullRequest(pool.name, own, None, lapsed, lever, is_listed, lapsed=lapsed)
        for branch, advice in proposals.items():
            if without_team(branch) != own:
                continue
            result, saving = results.get((pool.name, branch)), advice.monthly_saving
            wanted = lapsed if is_ignored else _carried_out(result, pool, settings)
            shared = None
            if pool.kind == "nodepool" and advice.share is None:
                shared = _with_grounds(prediction_of(review, pool, advice), pool, settings)
            yield DesiredPullRequest(
                pool.name,
                branch,
                saving,
                wanted,
                lever,
                share=advice.share,
                lapsed=lapsed,
                shared=shared,
            )


def _carried_out(
    result: Proposal | Refusal | None, pool: PoolReview, settings: Settings
) -> Proposal | NoProposal:
    if result is None:
        return WAITING
    if isinstance(result, Proposal):
        return replace(result, prediction=_with_grounds(result.prediction, pool, settings))
    return refused(result)


def _with_grounds(prediction: Prediction, pool: PoolReview, settings: Settings) -> Prediction:
    """Add what tells a later review whether a difference is minor."""
    fitted = (pool.fit.fitted_monthly if pool.fit else None) or Decimal(0)
    return replace(prediction, settings=digest(settings), fitted_monthly=fitted)


def refused(refusal: Refusal) -> NoProposal:
    """Return a refused edit as the reason why its branch has no pull request."""
    if refusal.code == NOT_DEPLOYED:
        return NoProposal(Status.MERGED, refusal.message, closes=True)
    closes = refusal.code in _CONCLUSIVE
    return NoProposal(Status.REFUSED, refusal.message, closes, refusal.code, code=refusal.code)


def _lapsed(pool: PoolReview, lever: str | None, held_back: Sequence[Opportunity]) -> NoProposal:
    """Say why a branch has no proposal. What could not be judged has not lapsed."""
    own = [item for item in held_back if lone_lever([item.lever]) == lever]
    # A reason with subjects is about those levers, and the others about the whole pool.
    reasons = [
        note for note in pool.reasons if not note.subjects or lone_lever(note.subjects) == lever
    ]
    notes = [*reasons, *(note for item in own for note in item.notes)]
    if lever is None and pool.declined:
        reason = reasons[0].text if reasons else pool.declined
    else:
        texts = [*(note.text for note in reasons), *(item.detail for item in own)]
        reason = texts[0] if texts else "The review no longer recommends this change."
    unsafe = {
        item.lever: f"The change is no longer safe. {item.detail}"
        for item in held_back
        if item.status == "blocked" and any(map(_is_unsafe, item.notes))
    }
    closes = not any(note.level == "unjudged" for note in notes)
    code = notes[0].code if notes else "lapsed"
    if closes and (skip := next((note for note in notes if note.code == SKIPPED), None)):
        return NoProposal(Status.IGNORED, skip.text, closes, code=SKIPPED, unsafe=unsafe)
    return NoProposal(Status.DECLINED, reason, closes, code=code, unsafe=unsafe)


def _is_unsafe(note: Note) -> bool:
    return note.level in ("unsafe", "failure")
