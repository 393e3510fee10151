"""What to do about one proposal's pull request, given what is wanted and what is there. No I/O."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import field
from msgspec.structs import replace

from bot.github.checks import CheckRun, DesiredCheck
from bot.github.markers import EditId, described
from bot.model.board import Status, Tick
from bot.model.edits import Proposal
from bot.model.ledger import PublishedState, PullState
from bot.model.predictions import FollowUp, Prediction
from bot.model.record import Record
from bot.model.settings import PullRequestSettings
from bot.model.text import code, count, money, names
from bot.pull_requests.declined import is_alike
from bot.pull_requests.news import is_minor_change, is_news

REVIEW_CHECK = "nodeopt / review"

_REOPEN_WITHIN = timedelta(days=7)
_MINOR_CHANGE_LASTS = timedelta(days=7)
# A little under three days, so that the hour of a daily review does not matter.
_RETURN_LASTS = timedelta(hours=71)
_WAITS = (
    "Another change to the pool was merged. This one waits until that is measured, and its diff "
    "and saving are brought up to date only then."
)
_DEPLOYS = "Another team's part was merged. This one is priced again once that is deployed."


class NoProposal(Record):
    """Why a branch should have no new pull request."""

    status: Status
    reason: str
    closes: bool = False  # only what we know closes one: never what we do not
    refusal: str | None = None
    tick: Tick | None = None
    code: str = ""  # of the reason, so that a close for another reason is told too
    # By lever, why it is unsafe now. That closes a pull request with it, whatever else is unknown.
    unsafe: Mapping[str, str] = field(default_factory=dict)


class PullRequest(Record):
    repository_id: int
    number: int
    url: str
    title: str
    state: PullState
    ours: bool
    base: str
    head: str
    opened_at: datetime
    closed_at: datetime | None
    described: PublishedState | None
    is_recorded: bool = False  # a run has finished with it
    is_revived: bool = False  # we withdrew it, and a person reopened it
    retry_requested: bool = False
    times_autoclosed: int = 0
    follow_up: FollowUp | None = None
    leader: str = ""  # of a joint pull request, if that is another cluster

    @property
    def prediction(self) -> Prediction | None:
        """Return what it promises. None if its description was wiped before we recorded it."""
        return self.described.prediction if self.described else None

    @property
    def is_joint(self) -> bool:
        return bool(self.leader or (self.described and self.described.others))


class Branch(Record):
    head: str
    edit: EditId | None  # None when the head is a person's commit
    check_run: CheckRun | None = None
    merges_as_wanted: bool = False  # into today's base, by GitHub's own test merge


class Observed(Record):
    repository_id: int | None  # of the proposal
    branch: Branch | None  # beside the open pull request, or else in the proposal's repository
    pull_requests: tuple[PullRequest, ...]  # from the branch, newest first
    source_moved: bool = False  # an edited file is no longer as it was reviewed
    related: tuple[PullRequest, ...] = ()  # from the pool's other branches

    @property
    def open(self) -> PullRequest | None:
        return next((pull for pull in self.pull_requests if pull.state == "open"), None)

    @property
    def holds_a_persons_work(self) -> bool:
        merged = {pull.head for pull in self.pull_requests if pull.state == "merged"}
        return bool(self.branch and self.branch.edit is None and self.branch.head not in merged)


class Turn(Record):
    """What the fleet's other clusters mean for a proposal."""

    waits_for: tuple[str, ...] = ()  # the clusters that must have this kind of change first
    stopped_by: tuple[str, ...] = ()  # those of them in which it went badly
    soak_days: int = 0
    is_overpriced: bool = False  # another cluster has since taken some of its allowance


class Context(Record):
    """What else bears on the decision."""

    now: datetime
    settings: PullRequestSettings = PullRequestSettings()
    open_count: int = 0  # of the repository's proposals that have a pull request open
    new_count: int = 0  # in the last day
    turn: Turn = Turn()
    approved: bool = False
    asked: bool = False  # for a fresh look, so any new word is written
    rerun: bool = False  # GitHub waits for a new check run
    unsettled_since: datetime | None = None  # as the last decision left it


class NoAction(Record):
    status: Status
    reason: str
    pull: PullRequest | None = None
    tick: Tick | None = None
    notice: str | None = None  # the key under which the pull request is told the reason, once
    unsettled_since: datetime | None = None


class Close(Record):
    pull: PullRequest
    why: NoProposal


class Writes(Record):
    reopen: PullRequest | None
    push: bool
    describe: bool  # which opens the pull request when there is none
    introduce: bool  # labels and reviewers
    check: bool
    to_draft: bool = False


Decision = NoAction | Close | Writes


def review_check(proposal: Proposal, pull: int) -> DesiredCheck:
    return DesiredCheck(
        name=REVIEW_CHECK,
        conclusion="success" if proposal.edit.verified else "neutral",
        title=proposal.check_title,
        summary=proposal.check_summary,
        pull=pull,
        annotations=proposal.annotations,
    )


def decide(wanted: Proposal | NoProposal, observed: Observed, context: Context) -> Decision:
    """Return the one thing to do about the branch: nothing, a close, or some writes."""
    pull = observed.open
    if pull and not pull.ours:
        return NoAction(Status.HELD, "Someone else has a pull request open from its branch.", pull)
    if isinstance(wanted, NoProposal):
        return _without_proposal(wanted, observed)
    if decision := objection(wanted.prediction, observed, context):
        return decision
    if pull:
        return _with_open(wanted, pull, observed, context)
    return (
        _obstacle(observed)
        or _below_minimum(wanted, context)
        or limit(wanted.prediction, observed, context)
        or _unsteady(observed, context)
        or Writes(
            reopen=_to_reopen(wanted, observed, context.now),
            push=observed.branch is None or observed.branch.edit != EditId.of(wanted.edit),
            describe=True,
            introduce=True,
            check=True,
            to_draft=wanted.draft,
        )
    )


def objection(
    wanted: Prediction | NoProposal, observed: Observed, context: Context
) -> NoAction | Close | None:
    """Return what to do if the cluster is not to have the change now, whatever its edit."""
    if isinstance(wanted, NoProposal):
        return _without_proposal(wanted, observed)
    # A no and a stop come before a wait, or the change would keep its share of the allowance.
    waits = _behind_another(wanted, observed)
    left_alone = None if waits else _left_alone(wanted, observed, context)
    pointless = left_alone or _stopped(context)
    if observed.open:
        return _withdraw(observed.open, observed, pointless) if pointless else waits
    answer = _earlier_answer(wanted, observed)
    if answer and (answer.status is Status.CLOSED or not waits):
        return answer
    return NoAction(pointless.status, pointless.reason, tick=pointless.tick) if pointless else waits


def _is_ignored(wanted: Proposal | NoProposal) -> bool:
    return isinstance(wanted, NoProposal) and wanted.status is Status.IGNORED


def _without_proposal(wanted: NoProposal, observed: Observed) -> NoAction | Close:
    if pull := observed.open:
        for lever in pull.prediction.levers if pull.prediction else ():
            if reason := wanted.unsafe.get(lever):
                return _withdraw(pull, observed, replace(wanted, reason=reason, code="unsafe"))
        # Its source differs from the cluster for now, so the review may have left that team out.
        if not _is_ignored(wanted) and _deploying(_of_other_teams(pull.prediction, observed)):
            return NoAction(Status.HELD, _DEPLOYS, pull)
        if wanted.closes:
            return _withdraw(pull, observed, wanted)
        if _under_way(observed.related):  # which is why the source differs from the cluster
            return NoAction(Status.HELD, _WAITS, pull)
    earlier = [*observed.pull_requests, *observed.related]
    if not _is_ignored(wanted) and (merged := _under_way(earlier)):
        return _merged(merged)
    is_unknown = observed.open and wanted.status is Status.DECLINED  # or it would have closed
    status = Status.HELD if is_unknown else wanted.status
    return NoAction(status, wanted.reason, observed.open, wanted.tick)


def _withdraw(pull: PullRequest, observed: Observed, why: NoProposal) -> NoAction | Close:
    """Close the pull request, unless a person has committed to it or reopened it."""
    if observed.holds_a_persons_work or pull.is_revived:
        yours = f"{why.reason} nodeopt leaves the pull request open, as it is in a person's hands."
        return NoAction(Status.EDITED, yours, pull, why.tick, notice="lapsed")
    return Close(pull, why)


def _with_open(
    proposal: Proposal, pull: PullRequest, observed: Observed, context: Context
) -> Decision:
    """Decide for a proposal whose pull request is open."""
    old, new = pull.described, described(proposal, pull.repository_id)
    least = _least_saving(proposal.prediction, context.settings)
    # For a week, some reports are from before another team's merge, and understate the saving.
    is_wanted = context.approved or _under_way(_of_other_teams(proposal.prediction, observed))
    # Half, so that a saving near the minimum does not close and reopen it by turns.
    if proposal.stake < least / 2 and not is_wanted:
        reason = _too_small(proposal.prediction, least)
        return _withdraw(pull, observed, NoProposal(Status.TOO_SMALL, reason, tick=Tick.APPROVE))
    if observed.repository_id != pull.repository_id or (old and old.target != new.target):
        reason = "The pool is now deployed from another repository or branch, so the change moves."
        return _withdraw(pull, observed, NoProposal(Status.QUEUED, reason, tick=Tick.APPROVE))
    if pull.base != proposal.edit.checkout.branch:
        return NoAction(Status.EDITED, "A person has moved it to another base branch.", pull)
    if obstacle := _obstacle(observed):
        return obstacle
    branch = observed.branch
    run = branch.check_run if branch else None
    is_whole = run and old and branch and branch.edit and branch.edit.lines == old.lines
    if is_whole and old and not (context.asked or pull.is_revived) and is_minor_change(new, old):
        since = context.unsettled_since or context.now
        if context.now - since < _MINOR_CHANGE_LASTS:
            return NoAction(Status.OPEN, "It is up to date.", pull, unsettled_since=since)
    describe = old is None or pull.is_revived or is_news(new, old, context.asked)
    is_outdated = not (run and run.shows(review_check(proposal, pull.number)))
    check = run is None or context.rerun or (is_outdated and (describe or context.asked))
    is_exact = branch is not None and branch.edit == EditId.of(proposal.edit)
    # Every push reruns CI and may dismiss approvals, so a base that merges cleanly gets none.
    push = not is_exact and (describe or check or not (branch and branch.merges_as_wanted))
    if not (push or describe or check):
        return NoAction(Status.OPEN, "It is up to date.", pull)
    introduce = run is None and not pull.is_recorded
    # Only as the need arises, so that a person who marks it ready has the last word.
    to_draft = new.draft and not (old and old.draft)
    return Writes(None, push, describe, introduce, check=check or push, to_draft=to_draft)


def _obstacle(observed: Observed) -> NoAction | None:
    """Say why the branch cannot be written now, if it cannot."""
    if observed.holds_a_persons_work and observed.open:
        reason = (
            "A person has changed the branch, so nodeopt no longer updates it or its "
            "description. The `nodeopt / plan` check says what the new diff does."
        )
        return NoAction(Status.EDITED, reason, observed.open, notice="edited")
    if observed.holds_a_persons_work:
        reason = "Its branch holds a person's commit. Delete the branch to get a pull request."
        return NoAction(Status.HELD, reason, tick=Tick.RETRY)
    if observed.source_moved:
        reason = "An edited file changed during the review, so it waits for the next."
        return NoAction(Status.HELD, reason, observed.open, Tick.RETRY)
    return None


def _answers(pulls: Iterable[PullRequest]) -> list[PullRequest]:
    """List our pull requests whose fate still counts, since nobody has asked for a retry."""
    return [pull for pull in pulls if pull.ours and not pull.retry_requested]


def _under_way(pulls: Iterable[PullRequest]) -> PullRequest | None:
    """Return a merged pull request that has yet to be measured."""
    pending = (pull for pull in _answers(pulls) if pull.follow_up and pull.follow_up.is_pending)
    return next(pending, None)


def _of_other_teams(prediction: Prediction | None, observed: Observed) -> list[PullRequest]:
    """List the pull requests for the other shares of the same proposal, newest first."""
    if not (prediction and prediction.share):
        return []
    return [
        pull
        for pull in _answers(observed.related)
        if pull.prediction
        and pull.prediction.share
        and pull.prediction.share.lever == prediction.share.lever
        if not prediction.meets(pull.prediction)
    ]


def _deploying(pulls: Iterable[PullRequest]) -> bool:
    """Tell whether one is merged and not yet live. After three days it is overdue instead."""
    return any(pull.follow_up and pull.follow_up.stage == "waiting" for pull in pulls)


def _left_alone(prediction: Prediction, observed: Observed, context: Context) -> NoProposal | None:
    """Give up a share that is not worth a merge alone, once every other team has said no."""
    least = Decimal(str(context.settings.min_monthly_saving))
    if not (prediction.share and prediction.share.others) or prediction.monthly_saving >= least:
        return None
    oldest_first = reversed(_of_other_teams(prediction, observed))
    latest = {pull.prediction.team: pull.state for pull in oldest_first if pull.prediction}
    if context.approved or any(latest.get(team) != "declined" for team in prediction.share.others):
        return None
    reason = f"The other teams closed their parts. Without them: {_too_small(prediction, least)}"
    return NoProposal(Status.TOO_SMALL, reason, tick=Tick.APPROVE, code="left-alone")


def _stopped(context: Context) -> NoProposal | None:
    if context.approved or not context.turn.stopped_by:
        return None
    reason = (
        f"The rollout is stopped: in {names(context.turn.stopped_by)}, this kind of change was "
        "followed by trouble, or was reverted."
    )
    return NoProposal(Status.STOPPED, reason, tick=Tick.APPROVE, code="stopped")


def _behind_another(prediction: Prediction, observed: Observed) -> NoAction | None:
    """Wait for the pool's other pull request, if it is under way or has this change too.

    Other teams' shares are measured together with this one, so it never waits for their bill.
    """
    own, other_teams = observed.open, _of_other_teams(prediction, observed)
    if _deploying(other_teams):
        return NoAction(Status.HELD, _DEPLOYS, own)
    if _under_way(pull for pull in observed.related if pull not in other_teams):
        notice = "waits" if own and not own.leader else None  # once for all its clusters
        return NoAction(Status.HELD, _WAITS, own, None if own else Tick.RETRY, notice)
    if own:
        return None
    for pull in observed.related:
        # Only the bundle's branch has ever held both, so a wiped description there may too.
        has_it = None not in prediction.covers and not prediction.share
        if theirs := pull.prediction:
            has_it = prediction.covers <= theirs.covers and prediction.meets(theirs)
        if pull.ours and pull.state == "open" and has_it:
            return NoAction(Status.HELD, f"The pool's pull request {pull.url} has this change too.")
    return None


def _merged(pull: PullRequest, tick: Tick | None = None) -> NoAction:
    is_live = pull.follow_up and pull.follow_up.stage == "live"
    waits = "is live, and waits for the bill" if is_live else "waits to be deployed"
    return NoAction(Status.MERGED, f"A merged change {waits}.", pull, tick)


def _earlier_answer(prediction: Prediction, observed: Observed) -> NoAction | None:
    """Say why an earlier pull request rules out a new one: it is merged, closed or reverted."""
    if pull := _under_way(observed.pull_requests):
        return _merged(pull, Tick.RETRY)
    may_be_in_wiped = None not in prediction.covers and not prediction.share
    related = [pull for pull in observed.related if pull.prediction or may_be_in_wiped]
    for pull in _answers([*observed.pull_requests, *related]):
        old = pull.prediction
        is_answer = old is None or is_alike(prediction, old)  # a wiped one could have said anything
        if pull.state == "declined" and is_answer:
            return NoAction(
                Status.CLOSED, "A person closed it unmerged, which means no.", pull, Tick.RETRY
            )
        was_undone = pull.follow_up and pull.follow_up.stage == "reverted" and is_answer
        if pull.state == "merged" and (was_undone or (old and old.changes == prediction.changes)):
            return NoAction(Status.CLOSED, "It was merged, and then reverted.", pull, Tick.RETRY)
    return None


def _least_saving(prediction: Prediction, settings: PullRequestSettings) -> Decimal:
    """Return the saving that a pull request needs. A move is finished whatever is left to save."""
    return Decimal(0 if prediction.is_removal else str(settings.min_monthly_saving))


def _below_minimum(proposal: Proposal, context: Context) -> NoAction | None:
    least = _least_saving(proposal.prediction, context.settings)
    if context.approved or proposal.stake >= least:
        return None
    return NoAction(Status.TOO_SMALL, _too_small(proposal.prediction, least), tick=Tick.APPROVE)


def limit(prediction: Prediction, observed: Observed, context: Context) -> NoAction | None:
    """Say what a new pull request must wait for: an approval, its turn, or a free place."""
    settings = context.settings
    if context.approved:
        return None
    if settings.require_approval:
        return NoAction(Status.UNAPPROVED, "`require_approval` is set.", tick=Tick.APPROVE)
    if (turn := context.turn).waits_for:
        soak = f" for {count(turn.soak_days, 'day')}" if turn.soak_days else ""
        reason = f"This kind of change must first be live in {names(turn.waits_for)}{soak}."
        return NoAction(Status.STAGED, reason, tick=Tick.APPROVE)
    if turn.is_overpriced:
        reason = "Another cluster has first call on the bill's commitments, so it is priced again."
        return NoAction(Status.QUEUED, reason)
    # A proposal's shares take one place, or those that save only together could wait for ever.
    has_a_place = any(pull.state == "open" for pull in _of_other_teams(prediction, observed))
    for name, most, used, when in (
        ("max_open", settings.max_open, 0 if has_a_place else context.open_count, "open"),
        ("max_new_per_day", settings.max_new_per_day, context.new_count, "new in a day"),
    ):
        if used >= most:
            reason = f"{code(name)} allows {count(most, 'pull request')} {when} in the repository."
            return NoAction(Status.QUEUED, reason, tick=Tick.APPROVE)
    return None


def _unsteady(observed: Observed, context: Context) -> NoAction | None:
    """Hold a proposal that comes and goes, or it would close and reopen day after day."""
    last = next(iter(observed.pull_requests), None)
    since = context.unsettled_since or context.now
    flaps = last and last.state == "withdrawn" and last.times_autoclosed > 1
    if not flaps or context.approved or context.now - since >= _RETURN_LASTS:
        return None
    reason = "The recommendation comes and goes, so it must first hold for 3 days."
    return NoAction(Status.QUEUED, reason, tick=Tick.APPROVE, unsettled_since=since)


def _too_small(prediction: Prediction, least: Decimal) -> str:
    amount = money(least, prediction.currency, 0)
    return f"It would save less than the {amount} a month of `min_monthly_saving`."


def _to_reopen(proposal: Proposal, observed: Observed, now: datetime) -> PullRequest | None:
    """Return the last pull request, if its branch is as it left it: that keeps its conversation."""
    if not (observed.pull_requests and observed.branch):
        return None
    pull = observed.pull_requests[0]
    is_recent = pull.closed_at is not None and now - pull.closed_at < _REOPEN_WITHIN
    has_returned = pull.state == "withdrawn" and is_recent
    is_retried = pull.state == "declined" and pull.retry_requested
    is_the_same = pull.prediction is None or proposal.prediction.covers <= pull.prediction.covers
    place = (observed.repository_id, proposal.edit.checkout.branch, observed.branch.head)
    is_in_place = (pull.repository_id, pull.base, pull.head) == place
    if pull.ours and (has_returned or is_retried) and is_the_same and is_in_place:
        return pull
    return None
