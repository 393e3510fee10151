"""One pull request for several clusters: who is in it, who writes it, and who waits. No I/O.

Each review publishes an *offer* for each proposal whose source other clusters read. The first
review to find that offers can share a line becomes the *leader*: it opens the pull request on its
own branch, and only it writes there. The description hides each other *member's* prediction, from
which that member keeps its own ledger.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta

from msgspec import field
from msgspec.structs import replace

from bot.github.markers import digest
from bot.model.ledger import PublishedState, Tracked
from bot.model.predictions import Prediction
from bot.model.record import Record, Stored
from bot.pull_requests.lifecycle import PullRequest

# A cluster that cannot be reviewed for this long is left out.
OFFERS_LAST = timedelta(days=2)
# A review from this long before an offer is recent enough to have made the same one.
SAME_ROUND = timedelta(hours=1)

_LONGEST_WAIT = timedelta(hours=23)  # for a cluster that might join: until the next daily review
_CLOSED_LEADS_LAST = timedelta(days=30)  # for a member that has yet to see the merge


class Offer(Stored):
    """A proposal that may go out with other clusters'."""

    gist: str  # blank while its cluster cannot tell whether it still wants it
    levers: tuple[str, ...]
    rules: str  # a digest of its currency and `pull_requests` settings, which members must share
    since: datetime  # the others must have been reviewed after this
    awaits: tuple[str, ...] = ()  # those that have not
    approved: bool = False  # by a tick on its own cluster's dashboard
    is_outdated: bool = False  # the description has another saving for it
    changes: str = ""  # a digest of those alone. Blank with the gist


class Lead(Stored):
    """The joint pull requests of one of the cluster's branches."""

    at: datetime  # when the last opened or closed
    members: tuple[str, ...] = ()  # of the one that is open, or about to be
    earlier: tuple[str, ...] = ()  # the members of those that are closed
    text: str = ""  # a digest of the open one's description


class Sharing(Stored):
    """What a cluster tells the others. A topic is a branch's name without the cluster."""

    reviewed_at: datetime | None = None  # by the last review that could judge its proposals
    settings_id: str = ""  # of that review
    offers: dict[str, Offer] = field(default_factory=dict)  # by topic
    leads: dict[str, Lead] = field(default_factory=dict)  # by topic


class Siblings(Record):
    """The clusters that have one home repository, as the one called `name` sees them."""

    name: str
    settings_id: str  # of its review under way
    sharing: Mapping[str, Sharing]  # its own too
    in_stage: Collection[str]  # the others of its stage and repositories that still report
    now: datetime

    def leaders(self) -> dict[str, list[str]]:
        """Return, by topic, the clusters whose pull requests name this one, or once did."""
        leaders: dict[str, list[str]] = {}
        for other, sharing in self.sharing.items():
            for topic, lead in sharing.leads.items():
                if self.name in (*lead.members, *lead.earlier):
                    leaders.setdefault(topic, []).append(other)
        return leaders

    def taken(self, topic: str) -> dict[str, str]:
        """Map each cluster that is in another's joint pull request to its leader."""
        taken: dict[str, str] = {}
        for other, sharing in self.sharing.items():
            lead = sharing.leads.get(topic)
            if other != self.name and lead and lead.members and self._is_recent(other, lead.at):
                taken |= dict.fromkeys((other, *lead.members), other)
        return taken

    def free(self, topic: str) -> list[str]:
        """List the clusters that a new pull request could take in."""
        taken = self.taken(topic)
        return sorted(other for other in self.in_stage if other not in taken)

    def have_left(self, topic: str, members: Iterable[str]) -> list[str]:
        """List the members that no longer want the change, or have not said so for too long."""
        return [member for member in members if self._has_left(topic, member)]

    def want_otherwise(self, topic: str, published: PublishedState) -> list[str]:
        """List the clusters that now ask for other changes than the pull request makes."""
        differing = []
        for name, prediction in {self.name: published.prediction, **published.others}.items():
            offer = self._of(name).offers.get(topic)
            if offer and offer.changes not in ("", digest(prediction.changes)):
                differing.append(name)
        return differing

    def awaited(self, topic: str, own: Offer, published: PublishedState | None) -> tuple[str, ...]:
        """Name those whose next review must come first: its members, or else those that are free.

        An outdated edit may be unsafe, so its rebuild waits for no member that cannot be judged.
        """
        if published is None:
            others = self.free(topic) if self.now - own.since < _LONGEST_WAIT else []
        elif self.want_otherwise(topic, published):
            others = [name for name in published.others if not self._cannot_tell(topic, name)]
        else:
            others = list(published.others)
        return tuple(sorted(other for other in others if not self._is_current(other, topic, own)))

    def offers(self, topic: str, own: Offer, among: Iterable[str]) -> dict[str, Offer]:
        """Return the offers of those clusters that can go out with `own`."""
        found = {}
        for other in among:
            offer = self._of(other).offers.get(topic)
            is_fresh = self._is_current(other, topic, own) and not self._has_left(topic, other)
            if offer and is_fresh and offer.rules == own.rules:
                found[other] = offer
        return found

    def to_wake(self, before: Sharing) -> set[str]:
        """Name the clusters that need a review, now that this one's has changed `before`."""
        own, due = self._of(self.name), set[str]()
        for topic in own.leads.keys() | before.leads.keys():
            new_lead, old_lead = own.leads.get(topic), before.leads.get(topic)
            if new_lead != old_lead:
                for lead in filter(None, (new_lead, old_lead)):
                    due.update(lead.members)
        for topic in own.offers.keys() | before.offers.keys():
            new, old = own.offers.get(topic), before.offers.get(topic)
            leader = self.taken(topic).get(self.name)
            if leader and _news_in(new) != _news_in(old):
                due.add(leader)
            were_woken = new and old and old.awaits and old.since == new.since
            if new and not were_woken:
                due.update(new.awaits)
        if own.reviewed_at == self.now:  # or a review that keeps failing would keep waking them
            due.update(other for other in self.sharing if self._ends_the_wait_of(other))
        return due

    def _ends_the_wait_of(self, waiting: str) -> bool:
        """Tell whether all that a cluster awaited are reviewed, with this one among the last."""
        theirs = replace(self, name=waiting, settings_id=self._of(waiting).settings_id)
        return any(
            all(theirs._is_current(other, topic, offer) for other in offer.awaits)
            for topic, offer in self._of(waiting).offers.items()
            if offer.awaits and self.name in (waiting, *offer.awaits)
        )

    def _is_current(self, other: str, topic: str, own: Offer) -> bool:
        """Tell whether a cluster has been judged since the offer, with the same settings."""
        theirs = self._of(other)
        return (
            theirs.reviewed_at is not None
            and theirs.reviewed_at >= own.since
            and theirs.settings_id == self.settings_id
            and not self._cannot_tell(topic, other)
        )

    def _cannot_tell(self, topic: str, name: str) -> bool:
        offer = self._of(name).offers.get(topic)
        return offer is not None and not offer.gist

    def _has_left(self, topic: str, other: str) -> bool:
        theirs = self._of(other)
        if other not in self.in_stage:
            return True
        if theirs.reviewed_at is None:  # the database is new
            return False
        return topic not in theirs.offers or self.now - theirs.reviewed_at >= OFFERS_LAST

    def _is_recent(self, leader: str, led_at: datetime) -> bool:
        return self.now - max(led_at, self._of(leader).reviewed_at or led_at) < OFFERS_LAST

    def _of(self, name: str) -> Sharing:
        return self.sharing.get(name, Sharing())


def _news_in(offer: Offer | None) -> tuple[str, bool] | None:
    return (offer.gist, offer.is_outdated) if offer else None


def gist_of(prediction: Prediction) -> str:
    """Return a digest of the changes and the risks, without the figures."""
    return digest(prediction.changes, prediction.note_keys)


def lead_of(pulls: Iterable[PullRequest], now: datetime) -> Lead | None:
    """Return what the members must know of one branch's pull requests, if anything."""
    lead = None
    for pull in sorted(pulls, key=lambda pull: pull.closed_at or now):
        if pull.leader or not (pull.ours and pull.described and pull.described.others):
            continue
        members, earlier = tuple(sorted(pull.described.others)), lead.earlier if lead else ()
        if pull.state == "open":
            lead = Lead(pull.opened_at, members, earlier, pull.described.text)
        else:
            lead = Lead(pull.closed_at or now, (), tuple(sorted({*earlier, *members})))
    return lead if lead and is_worth_keeping(lead, now) else None


def is_worth_keeping(lead: Lead, now: datetime) -> bool:
    return bool(lead.members) or now - lead.at < _CLOSED_LEADS_LAST


def as_member_sees(
    cluster: str, leader: str, pull: PullRequest, known: Tracked | None, now: datetime
) -> PullRequest | None:
    """Return another cluster's pull request as if it were this one's. None if it never was."""
    pull, published = replace(pull, leader=leader), pull.described
    if pull.ours and published and cluster in published.others:
        own = replace(published, prediction=published.others[cluster], others={})
        return replace(pull, described=own)
    if known is None:
        return None
    pull = replace(pull, described=known.described)
    if known.state != "open":  # what became of it since is no answer of this cluster's
        return replace(pull, state=known.state, closed_at=known.closed_at)
    if published is None:  # a person has wiped the description
        return pull
    return replace(pull, state="withdrawn", closed_at=now)
