"""What to do about one proposal's pull request, given what is wanted and what is there. No I/O."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from msgspec import field
from msgspec.structs import replace

from bot.github.checks import Check, CheckRun
from bot.github.declined import is_alike
from bot.github.marks import EditId, described
from bot.model.board import Status, Tick
from bot.model.changes import Change, values_of
from bot.model.edits import Proposal
from bot.model.labels import requirement_named
from bot.model.ledger import Described, PullState
from bot.model.offers import FollowUp, Offer
from bot.model.record import Record
from bot.model.settings import PullRequestSettings
from bot.model.text import code, count, money, names

REVIEW_CHECK = "nodeopt / review"

_MATERIAL_SHARE = Decimal("0.1")  # of the saving, to rewrite a description
_WOBBLE_SHARE = Decimal("0.25")  # of the fitted set's cost, which moves a node at a time
_REOPEN_WITHIN = timedelta(days=7)
_WOBBLE_LASTS = timedelta(days=7)
# A little under three days, so that the hour of a daily review does not matter.
_RETURN_LASTS = timedelta(hours=71)
_WAITS = "Another change to the pool was merged. This one waits until that is measured."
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
    described: Described | None
    is_recorded: bool = False  # a run has finished with it
    is_revived: bool = False  # we withdrew it, and a person reopened it
    forgiven: bool = False
    lapses: int = 0
    follow_up: FollowUp | None = None

    @property
    def offer(self) -> Offer | None:
        """None for a description that was wiped before we recorded it."""
        return self.described.offer if self.described else None


class Branch(Record):
    head: str
    edit: EditId | None  # None when the head is a person's commit
    check_run: CheckRun | None = None
    merges_as_wanted: bool = False  # into today's base, by GitHub's own test merge


class Actual(Record):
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


class Occasion(Record):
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


class Leave(Record):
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


Decision = Leave | Close | Writes


def review_check(proposal: Proposal, pull: int) -> Check:
    return Check(
        name=REVIEW_CHECK,
        conclusion="success" if proposal.edit.verified else "neutral",
        title=proposal.check_title,
        summary=proposal.check_summary,
        pull=pull,
        annotations=proposal.annotations,
    )


def decide(wanted: Proposal | NoProposal, actual: Actual, occasion: Occasion) -> Decision:
    pull = actual.open
    if pull and not pull.ours:
        return Leave(Status.HELD, "Someone else has a pull request open from its branch.", pull)
    if isinstance(wanted, NoProposal):
        return _without_proposal(wanted, actual)
    if waits := _behind_another(wanted.offer, actual):
        return waits
    pointless = _left_alone(wanted.offer, actual, occasion)
    pointless = pointless or _stopped(occasion)
    if pull and pointless:
        return _withdraw(pull, actual, pointless)
    if pull:
        return _with_open(wanted, pull, actual, occasion)
    return (
        _earlier_answer(wanted.offer, actual)
        or (pointless and Leave(pointless.status, pointless.reason, tick=pointless.tick))
        or _obstacle(actual)
        or _limit(wanted.offer, actual, occasion)
        or _unsteady(actual, occasion)
        or Writes(
            reopen=_to_reopen(wanted, actual, occasion.now),
            push=actual.branch is None or actual.branch.edit != EditId.of(wanted.edit),
            describe=True,
            introduce=True,
            check=True,
            to_draft=wanted.draft,
        )
    )


def _saving_moved(new: Offer, old: Offer) -> bool:
    figures = ((new.monthly_saving, old.monthly_saving), (new.stake, old.stake))
    return any(abs(now - then) > max(then * _MATERIAL_SHARE, Decimal(1)) for now, then in figures)


def _is_ignored(wanted: Proposal | NoProposal) -> bool:
    return isinstance(wanted, NoProposal) and wanted.status is Status.IGNORED


def _without_proposal(wanted: NoProposal, actual: Actual) -> Leave | Close:
    if pull := actual.open:
        for lever in pull.offer.levers if pull.offer else ():
            if reason := wanted.unsafe.get(lever):
                return _withdraw(pull, actual, replace(wanted, reason=reason, code="unsafe"))
        # Its source differs from the cluster for now, so the review may have left that team out.
        if not _is_ignored(wanted) and _deploying(_of_other_teams(pull.offer, actual)):
            return Leave(Status.HELD, _DEPLOYS, pull)
        if wanted.closes:
            return _withdraw(pull, actual, wanted)
        if _under_way(actual.related):  # which is why the source differs from the cluster
            return Leave(Status.HELD, _WAITS, pull)
    earlier = [*actual.pull_requests, *actual.related]
    if not _is_ignored(wanted) and (merged := _under_way(earlier)):
        return _merged(merged)
    is_unknown = actual.open and wanted.status is Status.DECLINED  # or it would have closed
    status = Status.HELD if is_unknown else wanted.status
    return Leave(status, wanted.reason, actual.open, wanted.tick)


def _withdraw(pull: PullRequest, actual: Actual, why: NoProposal) -> Leave | Close:
    if actual.holds_a_persons_work or pull.is_revived:
        yours = f"{why.reason} nodeopt leaves the pull request open, as it is in a person's hands."
        return Leave(Status.EDITED, yours, pull, why.tick, notice="lapsed")
    return Close(pull, why)


def _with_open(
    proposal: Proposal, pull: PullRequest, actual: Actual, occasion: Occasion
) -> Decision:
    old, new = pull.described, described(proposal, pull.repository_id)
    least = _least_saving(proposal.offer, occasion.settings)
    # For a week, some reports are from before another team's merge, and understate the saving.
    is_wanted = occasion.approved or _under_way(_of_other_teams(proposal.offer, actual))
    # Half, so that a saving near the minimum does not close and reopen it by turns.
    if proposal.offer.stake < least / 2 and not is_wanted:
        reason = _too_small(proposal.offer, least)
        return _withdraw(pull, actual, NoProposal(Status.TOO_SMALL, reason, tick=Tick.APPROVE))
    if actual.repository_id != pull.repository_id or (old and old.target != new.target):
        reason = "The pool is now deployed from another repository or branch, so the change moves."
        return _withdraw(pull, actual, NoProposal(Status.QUEUED, reason, tick=Tick.APPROVE))
    if pull.base != proposal.edit.checkout.branch:
        return Leave(Status.EDITED, "A person has moved it to another base branch.", pull)
    if obstacle := _obstacle(actual):
        return obstacle
    branch, run = actual.branch, actual.branch and actual.branch.check_run
    is_whole = run and old and branch and branch.edit and branch.edit.lines == old.lines
    if is_whole and old and not (occasion.asked or pull.is_revived) and _is_wobble(new, old):
        since = occasion.unsettled_since or occasion.now
        if occasion.now - since < _WOBBLE_LASTS:
            return Leave(Status.OPEN, "It is up to date.", pull, unsettled_since=since)
    describe = old is None or pull.is_revived or _is_news(new, old, occasion.asked)
    is_outdated = not (run and run.shows(review_check(proposal, pull.number)))
    check = run is None or occasion.rerun or (is_outdated and (describe or occasion.asked))
    is_exact = branch is not None and branch.edit == EditId.of(proposal.edit)
    # Every push reruns CI and may dismiss approvals, so a base that merges cleanly gets none.
    push = not is_exact and (describe or check or not (branch and branch.merges_as_wanted))
    if not (push or describe or check):
        return Leave(Status.OPEN, "It is up to date.", pull)
    introduce = run is None and not pull.is_recorded
    # Only as the need arises, so that a person who marks it ready has the last word.
    to_draft = new.draft and not (old and old.draft)
    return Writes(None, push, describe, introduce, check or push, to_draft)


def _is_wobble(new: Described, old: Described) -> bool:
    """A difference that a few pods bring about, and that leaves the old text safe to act on."""

    def grounds(each: Described) -> object:
        firm = [change for change in each.offer.changes if not _adds_types(change)]
        return each.basis, each.draft, each.offer.settings, firm

    fitted = old.offer.fitted_monthly
    return (
        _is_news(new, old, asked=False)
        and abs(new.offer.fitted_monthly - fitted) <= fitted * _WOBBLE_SHARE
        and grounds(new) == grounds(old)
        and _values_in(old.offer) <= _values_in(new.offer)  # one that has gone may be unsafe now
        and set(new.offer.note_keys) <= set(old.offer.note_keys)
        and not _saving_moved(new.offer, old.offer)
    )


def _values_in(offer: Offer) -> set[tuple[str, str]]:
    return {(change.field, value) for change in offer.changes for value in values_of(change.after)}


def _adds_types(change: Change) -> bool:
    """Karpenter keeps every choice that it had, so each pod still has a node that fits."""
    before, after = change.before, change.after
    return (
        "/instance-" in change.field
        and requirement_named(change.field).operator == "In"
        and isinstance(before, tuple)
        and isinstance(after, tuple)
        and set(before) < set(after)
    )


def _is_news(new: Described, old: Described, asked: bool) -> bool:
    return (
        (new.lines, new.draft, new.offer.changes, new.offer.note_keys)
        != (old.lines, old.draft, old.offer.changes, old.offer.note_keys)
        or _saving_moved(new.offer, old.offer)
        or (asked and new.text != old.text)
    )


def _obstacle(actual: Actual) -> Leave | None:
    if actual.holds_a_persons_work and actual.open:
        reason = "A person has changed the branch, so nodeopt no longer updates it."
        return Leave(Status.EDITED, reason, actual.open, notice="edited")
    if actual.holds_a_persons_work:
        reason = "Its branch holds a person's commit. Delete the branch to get a pull request."
        return Leave(Status.HELD, reason, tick=Tick.RETRY)
    if actual.source_moved:
        reason = "An edited file changed during the review, so it waits for the next."
        return Leave(Status.HELD, reason, actual.open, Tick.RETRY)
    return None


def _answers(pulls: Iterable[PullRequest]) -> list[PullRequest]:
    return [pull for pull in pulls if pull.ours and not pull.forgiven]


def _under_way(pulls: Iterable[PullRequest]) -> PullRequest | None:
    return next((p for p in _answers(pulls) if p.follow_up and p.follow_up.is_pending), None)


def _of_other_teams(offer: Offer | None, actual: Actual) -> list[PullRequest]:
    """List the pull requests for the other shares of the offer's proposal, newest first."""
    if not (offer and offer.share):
        return []
    return [
        pull
        for pull in _answers(actual.related)
        if pull.offer and pull.offer.share and pull.offer.share.lever == offer.share.lever
        if not offer.meets(pull.offer)
    ]


def _deploying(pulls: Iterable[PullRequest]) -> bool:
    """Tell whether one is merged and not yet live. After three days it is overdue instead."""
    return any(pull.follow_up and pull.follow_up.stage == "waiting" for pull in pulls)


def _left_alone(offer: Offer, actual: Actual, occasion: Occasion) -> NoProposal | None:
    """Give up a share that is not worth a merge alone, once every other team has said no."""
    least = Decimal(str(occasion.settings.min_monthly_saving))
    if not (offer.share and offer.share.others) or offer.monthly_saving >= least:
        return None
    answers = [(x.offer.team, x.state) for x in _of_other_teams(offer, actual) if x.offer]
    latest = dict(reversed(answers))
    if occasion.approved or any(latest.get(team) != "declined" for team in offer.share.others):
        return None
    reason = f"The other teams closed their parts. Without them: {_too_small(offer, least)}"
    return NoProposal(Status.TOO_SMALL, reason, tick=Tick.APPROVE, code="left-alone")


def _stopped(occasion: Occasion) -> NoProposal | None:
    if occasion.approved or not occasion.turn.stopped_by:
        return None
    reason = (
        f"The rollout is stopped: in {names(occasion.turn.stopped_by)}, this kind of change was "
        "followed by trouble, or was reverted."
    )
    return NoProposal(Status.STAGED, reason, tick=Tick.APPROVE, code="stopped")


def _behind_another(offer: Offer, actual: Actual) -> Leave | None:
    """Wait for the pool's other pull request, if it is under way or has this change too.

    Other teams' shares are measured together with this one, so it never waits for their bill.
    """
    own, other_teams = actual.open, _of_other_teams(offer, actual)
    if _deploying(other_teams):
        return Leave(Status.HELD, _DEPLOYS, own)
    if _under_way(pull for pull in actual.related if pull not in other_teams):
        return Leave(Status.HELD, _WAITS, own, None if own else Tick.RETRY)
    for pull in () if own else actual.related:
        # Only the bundle's branch has ever held both, so a wiped description there may too.
        has_it = None not in offer.covers and not offer.share
        if pull.offer:
            has_it = offer.covers <= pull.offer.covers and offer.meets(pull.offer)
        if pull.ours and pull.state == "open" and has_it:
            return Leave(Status.HELD, f"The pool's pull request {pull.url} has this change too.")
    return None


def _merged(pull: PullRequest, tick: Tick | None = None) -> Leave:
    is_live = pull.follow_up and pull.follow_up.stage == "live"
    waits = "is live, and waits for the bill" if is_live else "waits to be deployed"
    return Leave(Status.MERGED, f"A merged change {waits}.", pull, tick)


def _earlier_answer(offer: Offer, actual: Actual) -> Leave | None:
    if pull := _under_way(actual.pull_requests):
        return _merged(pull, Tick.RETRY)
    may_be_in_wiped = None not in offer.covers and not offer.share
    related = [pull for pull in actual.related if pull.offer or may_be_in_wiped]
    for pull in _answers([*actual.pull_requests, *related]):
        old = pull.offer
        is_answer = old is None or is_alike(offer, old)  # a wiped one could have said anything
        if pull.state == "declined" and is_answer:
            return Leave(
                Status.CLOSED, "A person closed it unmerged, which means no.", pull, Tick.RETRY
            )
        was_undone = pull.follow_up and pull.follow_up.stage == "reverted" and is_answer
        if pull.state == "merged" and (was_undone or (old and old.changes == offer.changes)):
            return Leave(Status.CLOSED, "It was merged, and then reverted.", pull, Tick.RETRY)
    return None


def _least_saving(offer: Offer, settings: PullRequestSettings) -> Decimal:
    """Return the saving that a pull request needs. A move is finished whatever is left to save."""
    return Decimal(0 if offer.is_removal else str(settings.min_monthly_saving))


def _limit(offer: Offer, actual: Actual, occasion: Occasion) -> Leave | None:
    settings = occasion.settings
    least = _least_saving(offer, settings)
    if occasion.approved:
        return None
    if offer.stake < least:
        return Leave(Status.TOO_SMALL, _too_small(offer, least), tick=Tick.APPROVE)
    if settings.require_approval:
        return Leave(Status.UNAPPROVED, "`require_approval` is set.", tick=Tick.APPROVE)
    if (turn := occasion.turn).waits_for:
        soak = f" for {count(turn.soak_days, 'day')}" if turn.soak_days else ""
        reason = f"This kind of change must first be live in {names(turn.waits_for)}{soak}."
        return Leave(Status.STAGED, reason, tick=Tick.APPROVE)
    if turn.is_overpriced:
        reason = "Another cluster has first call on the bill's commitments, so it is priced again."
        return Leave(Status.QUEUED, reason)
    # A proposal's shares take one place, or those that save only together could wait for ever.
    has_a_place = any(pull.state == "open" for pull in _of_other_teams(offer, actual))
    for name, most, used, when in (
        ("max_open", settings.max_open, 0 if has_a_place else occasion.open_count, "open"),
        ("max_new_per_day", settings.max_new_per_day, occasion.new_count, "new in a day"),
    ):
        if used >= most:
            reason = f"{code(name)} allows {count(most, 'pull request')} {when} in the repository."
            return Leave(Status.QUEUED, reason, tick=Tick.APPROVE)
    return None


def _unsteady(actual: Actual, occasion: Occasion) -> Leave | None:
    """A pool on the edge of a rule would close and reopen its pull request day after day."""
    last = next(iter(actual.pull_requests), None)
    since = occasion.unsettled_since or occasion.now
    flaps = last and last.state == "withdrawn" and last.lapses > 1
    if not flaps or occasion.approved or occasion.now - since >= _RETURN_LASTS:
        return None
    reason = "The recommendation comes and goes, so it must first hold for 3 days."
    return Leave(Status.QUEUED, reason, tick=Tick.APPROVE, unsettled_since=since)


def _too_small(offer: Offer, least: Decimal) -> str:
    amount = money(least, offer.currency, 0)
    return f"It would save less than the {amount} a month of `min_monthly_saving`."


def _to_reopen(proposal: Proposal, actual: Actual, now: datetime) -> PullRequest | None:
    """The last one, while its branch is as it left it: its conversation is worth keeping."""
    for pull in actual.pull_requests[:1]:
        is_recent = pull.closed_at is not None and now - pull.closed_at < _REOPEN_WITHIN
        is_wanted = (pull.state == "withdrawn" and is_recent) or (
            pull.state == "declined" and pull.forgiven
        )
        place = (pull.repository_id, pull.base, pull.head)
        head = actual.branch and actual.branch.head
        is_the_same = pull.offer is None or proposal.offer.covers <= pull.offer.covers
        if (
            is_wanted
            and is_the_same
            and pull.ours
            and place == (actual.repository_id, proposal.edit.checkout.branch, head)
        ):
            return pull
    return None
