"""Join one cluster's proposals with other clusters', by the rules in `pull_requests.joint`."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from bot.github.markers import digest
from bot.model.board import Status, Tick
from bot.model.edits import Proposal
from bot.model.ledger import PublishedState
from bot.model.predictions import Prediction
from bot.model.text import code, names
from bot.pull_requests import joint
from bot.pull_requests.desired import DesiredPullRequest
from bot.pull_requests.joint import Lead, Offer, Sharing
from bot.pull_requests.lifecycle import (
    Close,
    Context,
    NoAction,
    NoProposal,
    Observed,
    PullRequest,
    limit,
    objection,
)
from bot.pull_requests.news import saving_moved
from bot.server.reviews.other_clusters import OtherClusters
from bot.server.reviews.peers import Peers
from renderers.names import topic_of


class JointProposals:
    """Serves one review, and keeps the cluster's offers and leads up to date in its summary."""

    def __init__(
        self, peers: Peers, others: OtherClusters | None, now: datetime, *, grants_a_skip: bool
    ) -> None:
        self._peers, self._others, self._now = peers, others, now
        # A `skip` or an `unskip` is for every member, and an earlier review may not have had it.
        self._since = now if grants_a_skip else now - joint.SAME_ROUND
        self._before = peers.own.sharing
        self._decided: set[str] = set()  # the topics that this review has decided on

    def as_member(
        self, desired: DesiredPullRequest, observed: Observed, context: Context
    ) -> NoAction:
        """Say how the cluster stands to an open pull request that another cluster leads."""
        pull = observed.open
        assert pull
        wanted = (desired.shared or desired.prediction) if desired.prediction else desired.wanted
        assert isinstance(wanted, Prediction | NoProposal)
        decision = objection(wanted, observed, context)
        if isinstance(decision, Close):
            self._offer(desired.branch, None)
            why = decision.why
            reason = (
                f"{why.reason} The next review of {code(pull.leader)} takes this cluster out of "
                "the pull request."
            )
            # Said at once, since it can be merged until then.
            notice = None if why.status is Status.IGNORED else f"left-{why.code}"
            return NoAction(why.status, reason, pull, why.tick, notice)
        if decision and decision.status is Status.EDITED:  # it would leave, but for a person's work
            self._offer(desired.branch, None)
            return decision
        if decision:
            self._hold(desired.branch)
            return decision
        assert isinstance(wanted, Prediction)
        offer = self._offer_of(desired.branch, wanted, context)
        if observed.holds_a_persons_work:
            self._offer(desired.branch, offer)
            return NoAction(Status.EDITED, "A person has changed the branch.", pull)
        is_outdated = pull.prediction is not None and saving_moved(wanted, pull.prediction)
        self._offer(desired.branch, replace(offer, is_outdated=is_outdated))
        return NoAction(Status.OPEN, f"It shares a pull request with {code(pull.leader)}.", pull)

    async def wanted(
        self, desired: DesiredPullRequest, observed: Observed, context: Context
    ) -> Proposal | NoProposal:
        """Return what the cluster's own branch should hold: a joint edit, its own, or none yet."""
        pull, topic, prediction = observed.open, topic_of(desired.branch), desired.joinable
        published = pull.described if pull and pull.ours else None
        members = tuple(published.others) if published else ()
        if pull and not members:
            self._offer(desired.branch, None)
            return desired.wanted
        if prediction is None or objection(prediction, observed, context):
            return self._without_offer(desired, published, observed, context)
        offer = self._offer_of(desired.branch, prediction, context)
        self._offer(desired.branch, offer)
        siblings, is_refused = self._peers.siblings(), isinstance(desired.wanted, NoProposal)
        if not pull and (leader := siblings.taken(topic).get(siblings.name)):
            return NoProposal(Status.QUEUED, f"It is to share a pull request with {code(leader)}.")
        waits = None if pull else limit(prediction, observed, context)
        if waits and not is_refused:
            return desired.wanted  # so nothing is rendered until it can open
        # One that has left may find the change unsafe, so that rebuild waits for nobody.
        is_urgent = siblings.have_left(topic, members) if pull else context.approved
        if not is_urgent and (awaits := siblings.awaited(topic, offer, published)):
            self._offer(desired.branch, replace(offer, awaits=awaits))
            return desired.wanted if is_refused and not pull else _waiting_for(awaits, pull)
        offers = siblings.offers(topic, offer, members or siblings.free(topic))
        if waits and offers:  # a refusal has no box to tick, and is not woken in its turn
            return NoProposal(waits.status, waits.reason, tick=waits.tick)
        if not pull:
            offers = self._in_turn(offer, offers, context)
        if not (offers and self._others):
            return desired.wanted
        gists = {name: other.gist for name, other in offers.items()}
        return await self._others.joined(desired, gists) or desired.wanted

    async def stop_of(self, proposal: Proposal) -> NoProposal | None:
        """Return what keeps the cluster's own edit back, for the sake of another cluster."""
        return await self._others.stop_of(proposal) if self._others else None

    def may_be_shared(self, desired: DesiredPullRequest) -> bool:
        """Tell whether another cluster's offer suggests a reader that Git does not show."""
        offers = (sharing.offers for sharing in self._peers.siblings().sharing.values())
        return not desired.joinable and any(topic_of(desired.branch) in own for own in offers)

    async def reserve(self, repository_id: int, proposal: Proposal) -> bool:
        """Take a place, and the members, for a new pull request. False if a review got in first."""
        sharing, topic = self._sharing, topic_of(proposal.branch)
        if proposal.others:
            lead = sharing.leads.get(topic, Lead(self._now))
            lead = Lead(self._now, tuple(sorted(proposal.others)), lead.earlier)
            self._publish(replace(sharing, leads=sharing.leads | {topic: lead}))
        else:
            self._offer(proposal.branch, None)
        if await self._peers.reserve(repository_id, proposal.branch, proposal.prediction):
            return True
        self._publish(sharing)
        return False

    def conclude(
        self, pulls: Mapping[str, Sequence[PullRequest]], failed: Collection[str], is_whole: bool
    ) -> None:
        """Record the leads as GitHub has them. `pulls` and `failed` go by branch."""
        sharing = self._sharing
        leads = {
            topic: lead
            for topic, lead in sharing.leads.items()
            if not lead.members and joint.is_worth_keeping(lead, self._now)
        }
        for branch, own in pulls.items():
            topic = topic_of(branch)
            # A call that failed may have opened the pull request all the same.
            lead = sharing.leads.get(topic) if branch in failed else joint.lead_of(own, self._now)
            if lead:
                leads[topic] = lead
        offers = {topic: offer for topic, offer in sharing.offers.items() if topic in self._decided}
        sharing = replace(sharing, offers=offers, leads=leads)
        if is_whole:
            settings_id = self._peers.own.settings_id
            sharing = replace(sharing, reviewed_at=self._now, settings_id=settings_id)
        self._publish(sharing)

    def _without_offer(
        self,
        desired: DesiredPullRequest,
        published: PublishedState | None,
        observed: Observed,
        context: Context,
    ) -> Proposal | NoProposal:
        """Return what is wanted for a proposal that cannot be joined now."""
        self._offer(desired.branch, None)
        wanted, prediction = desired.wanted, desired.joinable
        decision = objection(prediction, observed, context) if prediction else None
        if isinstance(decision, Close):
            return replace(decision.why, closes=True)
        siblings, topic, left = self._peers.siblings(), topic_of(desired.branch), []
        if published:
            left = siblings.have_left(topic, published.others)
            left += siblings.want_otherwise(topic, published)
        if left:
            if decision or (isinstance(wanted, NoProposal) and not wanted.closes):
                reason = f"This edit is no longer recommended for {names(left)}."
                return NoProposal(Status.QUEUED, reason, closes=True, code="member-left")
        elif decision and isinstance(wanted, NoProposal):  # which says more than its refusal
            return NoProposal(decision.status, decision.reason, tick=decision.tick)
        return wanted

    def _in_turn(
        self, own: Offer, offers: Mapping[str, Offer], context: Context
    ) -> dict[str, Offer]:
        """Keep the offers that could each open a pull request now. A tick is for one cluster."""
        leader = self._peers.siblings().name
        everyone, settings = {leader: own, **offers}, context.settings
        opens_none = 0 in (settings.max_open, settings.max_new_per_day)

        def may_open(name: str) -> bool:
            if everyone[name].approved:
                return True
            waits_for = self._peers.waits_of(name, everyone[name].levers, everyone)
            return not (settings.require_approval or opens_none or waits_for)

        if not may_open(leader):
            return {}
        return {name: offer for name, offer in offers.items() if may_open(name)}

    def _offer_of(self, branch: str, prediction: Prediction, context: Context) -> Offer:
        gist, old = joint.gist_of(prediction), self._before.offers.get(topic_of(branch))
        has_same_settings = self._before.settings_id == self._peers.own.settings_id
        since = old.since if old and old.gist == gist and has_same_settings else self._since
        rules = digest(prediction.currency, context.settings)
        since = min(since, self._now)  # the clock may have been ahead
        changes, approved = digest(prediction.changes), context.approved
        return Offer(gist, prediction.levers, rules, since, approved=approved, changes=changes)

    def _hold(self, branch: str) -> None:
        """Stay in the pull request, but have its leader leave it as it is."""
        self._offer(branch, Offer("", (), "", self._now))

    def _offer(self, branch: str, offer: Offer | None) -> None:
        offers, topic = dict(self._sharing.offers), topic_of(branch)
        offers.pop(topic, None)
        if offer:
            offers[topic] = offer
        self._decided.add(topic)
        self._publish(replace(self._sharing, offers=offers))

    @property
    def _sharing(self) -> Sharing:
        return self._peers.own.sharing

    def _publish(self, sharing: Sharing) -> None:
        """Put it in the summary, which is stored with a reservation and at the review's end."""
        self._peers.own = replace(self._peers.own, sharing=sharing)


def _waiting_for(clusters: Sequence[str], pull: PullRequest | None) -> NoProposal:
    if pull:
        reason = f"Its pull request is updated after the next review of {names(clusters)}."
        return NoProposal(Status.HELD, reason)
    reason = f"It waits for a review of {names(clusters)}, which may share its pull request."
    return NoProposal(Status.QUEUED, reason, tick=Tick.APPROVE)
