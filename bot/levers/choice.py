"""What one pool gets: its proposals, and each lever's saving with what stands in its way."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.impact.cost import LEAST_SAVING
from bot.levers import LEVERS
from bot.levers.search import Found, Judged, Picks, Search
from bot.model.notes import Note, about
from bot.model.patches import NODE_GROUP, Target
from bot.model.record import Record
from bot.model.review import Opportunity, OpportunityStatus
from bot.model.settings import CHANGE_KINDS, Settings
from bot.model.text import code, listed, money
from bot.simulation.week import Week

_GROUP_REPLACEMENT = "node-group-replacement"


class Choice(Record):
    pool: Target
    proposals: tuple[Judged, ...] = ()  # one for each pull request, each priced against today
    joint: Judged | None = None  # all of them together
    opportunities: tuple[Opportunity, ...] = ()
    possible: Decimal = Decimal(0)  # with nothing in the way
    reasons: tuple[Note, ...] = ()  # why there is no proposal, where a lever tells


def choose(target: Target, week: Week) -> Choice:
    return _Chooser(target, week).choice()


class _Chooser:
    def __init__(self, target: Target, week: Week) -> None:
        self._target, self._currency = target, week.cluster.currency
        self._settings = settings = week.cluster.settings
        self._search = Search(target, week, settings)
        lifted = replace(settings, allowed_changes=CHANGE_KINDS, exclude_families=())
        self._lifted = Search(target, week, lifted) if lifted != settings else None
        self._opportunities: list[Opportunity] = []

    def choice(self) -> Choice:
        allowed = [lever for lever in LEVERS if not self._settings_against([lever.name])]
        bundle = self._search.best([lever for lever in allowed if not lever.stands_alone])
        proposals, joint, picks = list(filter(None, [bundle.safe])), bundle.safe, bundle.picks
        self._list_bundle(bundle)
        for lever in (lever for lever in allowed if lever.stands_alone):
            alone = self._search.best([lever])
            both = self._search.best([lever], picks) if picks and alone.safe else alone
            if alone.safe and both.safe:
                proposals.append(alone.safe)
                joint, picks = both.safe, both.picks
                self._list(lever.name, alone.safe.saving, "proposed", "")
            elif blocked := alone.blocked or both.blocked:
                self._list_blocked(lever.name, (alone.safe or blocked).saving, blocked)
        self._list_opt_ins(proposals)
        possible = max(
            (self._lifted or self._search).saving(self._everything())
            if self._is_held_back()
            else 0,
            joint.saving if joint else 0,
            *(self._saving_of(lever.name) for lever in LEVERS),
        )
        reasons = () if proposals else tuple(self._reasons())
        opportunities = tuple(self._opportunities)
        return Choice(
            self._target, tuple(proposals), joint, opportunities, Decimal(possible), reasons
        )

    def _list_bundle(self, bundle: Found) -> None:
        """List each lever of the bundle alone, and what more a bolder bundle would save."""
        search, proposed = self._search, {lever.name for lever, _ in bundle.picks}
        for pick in bundle.picks:
            alone = search.saving(search.valid((pick,)))
            detail = "" if alone >= LEAST_SAVING else "It saves only beside the pool's other parts."
            self._list(pick[0].name, max(alone, Decimal(0)), "proposed", detail)
        for lever in LEVERS:
            if lever.name in proposed or lever.stands_alone or self._settings_against([lever.name]):
                continue
            if blocked := search.best([lever]).blocked:
                self._list_blocked(lever.name, blocked.saving, blocked)
        if bolder := bundle.blocked:
            named = {item.lever for item in self._opportunities if item.status == "blocked"}
            if named.isdisjoint(bolder.levers):
                safe = bundle.safe.parts if bundle.safe else ()
                lever_name = next(
                    (p.lever for p in bolder.parts if p not in safe), bolder.levers[0]
                )
                more = bolder.saving - (bundle.safe.saving if bundle.safe else 0)
                self._list_blocked(lever_name, more, bolder)

    def _list_opt_ins(self, proposals: Sequence[Judged]) -> None:
        """List what the settings rule out: each lever alone, or else those that save together."""
        if self._lifted is None:
            return
        listed_levers = {item.lever for item in self._opportunities}
        groups = [[lever] for lever in LEVERS if lever.name not in listed_levers]
        for levers in [*groups, [lever for lever in LEVERS if not lever.stands_alone]]:
            if len(levers) > 1 and (proposals or self._opportunities):
                continue
            found = self._lifted.best(levers)
            if not (best := found.safe or found.blocked):
                continue
            against = self._settings_against(best.levers)
            lever_name = next(
                (x for x in best.levers if self._settings_against([x])), best.levers[0]
            )
            if not found.safe:
                self._list_blocked(lever_name, best.saving, best)
            elif against or self._settings.exclude_families:
                self._list(lever_name, best.saving, "opt-in", _setting_in_the_way(against))

    def _settings_against(self, levers: Sequence[str]) -> list[str]:
        """List the kinds of change that the levers need, and `allowed_changes` lacks."""
        kinds = [*levers, *([_GROUP_REPLACEMENT] if self._target.kind == NODE_GROUP else ())]
        return [kind for kind in kinds if _is_ruled_out(kind, self._settings)]

    def _list(self, lever: str, saving: Decimal, status: OpportunityStatus, detail: str) -> None:
        target = self._target
        self._opportunities.append(
            Opportunity(lever, target.name, (str(target),), saving, status, detail)
        )

    def _list_blocked(self, lever: str, saving: Decimal, blocked: Judged) -> None:
        objections = blocked.objections
        codes = about(note.code for note in objections)
        status: OpportunityStatus = "opt-in" if codes == ("headroom",) else "blocked"
        self._list(lever, saving, status, " ".join(note.text for note in objections))
        self._opportunities[-1] = replace(self._opportunities[-1], notes=tuple(objections))

    def _is_held_back(self) -> bool:
        return any(item.status != "proposed" for item in self._opportunities)

    def _everything(self) -> Picks:
        search = self._lifted or self._search
        if self._target.kind == NODE_GROUP:
            return ()  # its levers' lists exclude one another, so the best of them is the most
        return search.valid(tuple((lever, 0) for lever in LEVERS))

    def _saving_of(self, lever: str) -> Decimal:
        own = (item.monthly_saving or 0 for item in self._opportunities if item.lever == lever)
        return Decimal(sum(own))

    def _reasons(self) -> Iterator[Note]:
        for item in sorted(self._opportunities, key=lambda item: -(item.monthly_saving or 0)):
            amount = money(item.monthly_saving, self._currency)
            is_unjudged = bool(item.notes) and all(note.level == "unjudged" for note in item.notes)
            if item.status == "opt-in":
                text = f"The settings rule out a saving of up to {amount} a month. {item.detail}"
            else:
                text = f"A change would save {amount} a month, but it is not safe. {item.detail}"
            yield Note(
                "cost", "unjudged" if is_unjudged else "notice", item.status, text, (item.lever,)
            )
        gross, stranded = self._search.best_gross
        if gross >= LEAST_SAVING > gross - stranded:
            yield all_stranded(gross, stranded, self._currency)


def all_stranded(saving: Decimal, stranded: Decimal, currency: str | None) -> Note:
    text = (
        f"A change would save {money(saving, currency)} a month at your rates, but would strand "
        f"{money(stranded, currency)} of usage that Savings Plans or Reserved Instances already "
        "pay for. That changes when a commitment ends, or when other usage grows to take it up."
    )
    return Note("cost", "notice", "all-stranded", text)


def _is_ruled_out(kind: str, settings: Settings) -> bool:
    """A lever that `allowed_changes` has no name for is allowed."""
    return kind in CHANGE_KINDS and kind not in settings.allowed_changes


def _setting_in_the_way(kinds: Sequence[str]) -> str:
    if kinds:
        return f"`allowed_changes` lacks {listed(map(code, kinds))}."
    return "`exclude_families` keeps out the types that it needs."
