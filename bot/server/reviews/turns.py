"""Whose turn it is at a bill's allowance and in a rollout, going by the summaries. No I/O."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal

from msgspec.structs import replace

from bot.fleet.allowance import freed_before
from bot.fleet.stages import waits_for
from bot.model.commitments import Freed, GrossSavings
from bot.model.fleet import Member
from bot.model.settings import RolloutSettings
from bot.pull_requests.lifecycle import Turn
from bot.server.reviews.status import CURRENT_FOR
from bot.server.reviews.summaries import Summary


def in_turn(on_bill: Mapping[str, Summary]) -> list[str]:
    """Name a bill's clusters by their call on its allowance.

    A bill may serve repositories with stages of their own, so each cluster brings its stage.
    """

    def call_of(name: str) -> tuple[int, datetime, str]:
        return on_bill[name].rollout.stage_of(name), on_bill[name].joined_at, name

    return sorted(on_bill, key=call_of)


def freed_elsewhere(name: str, on_bill: Mapping[str, Summary], now: datetime) -> Freed:
    """Return the usage that has first call on the allowance, before the cluster's proposals."""
    freeing = {other: summary for other, summary in on_bill.items() if summary.frees_usage}
    order = in_turn(freeing | {name: on_bill[name]})
    members, own = [on_bill[other].member(other, now) for other in order], order.index(name)
    # What is not live yet is still among its own proposals.
    live = tuple(change for change in members[own].merged if change.live_at)
    members[own] = replace(members[own], merged=live)
    members[own:] = [replace(member, gross=GrossSavings()) for member in members[own:]]
    return freed_before("", members, RolloutSettings())  # a name that is not among them comes last


class Stages:
    """The clusters that share their settings.

    The `unreviewed` may yet propose anything. So may those last reviewed with other settings.
    """

    def __init__(
        self, summaries: Mapping[str, Summary], unreviewed: Collection[str], now: datetime
    ) -> None:
        self._summaries, self._unreviewed, self._now = summaries, unreviewed, now
        self._members = {name: summary.member(name, now) for name, summary in summaries.items()}
        self._ahead: dict[object, frozenset[str]] = {}

    def turn_of(self, name: str, levers: Sequence[str], beside: Iterable[str] = ()) -> Turn:
        rollout = self._summaries[name].rollout
        members = {other: Member(other, Decimal(0)) for other in self._unreviewed} | self._members
        for other in (name, *beside, *self._unreviewed, *self._outdated_beside(name)):
            members[other] = replace(members[other], proposed=tuple(levers))
        ahead = waits_for(name, levers, list(members.values()), rollout, self._now)
        stopped_by = (other for other in ahead if _went_badly(members[other], levers))
        return Turn(ahead, tuple(stopped_by), rollout.soak_days)

    def is_released(self, name: str) -> bool:
        """Tell whether a proposal that the cluster's last review held back may now go ahead."""
        return not all(self._still_waits(name, levers) for levers in self._summaries[name].waiting)

    def _still_waits(self, name: str, levers: tuple[str, ...]) -> bool:
        """Tell whether others are ahead. Those ahead of one are ahead of the rest of its stage."""
        summary = self._summaries[name]
        alike = (summary.settings_id, summary.rollout, summary.rollout.stage_of(name), levers)
        ahead = self._ahead.get(alike)
        if not ahead or name in ahead:
            ahead = self._ahead[alike] = frozenset(self.turn_of(name, levers).waits_for)
        return bool(ahead)

    def _outdated_beside(self, name: str) -> Iterator[str]:
        settings_id = self._summaries[name].settings_id
        for other, summary in self._summaries.items():
            is_active = summary.figures and self._now - summary.figures.at < CURRENT_FOR
            if is_active and summary.settings_id not in ("", settings_id):
                yield other


def failed_levers(member: Member | Summary) -> set[str]:
    """Return the levers whose last change in the cluster went badly."""
    last = {lever: change.is_healthy for change in member.merged for lever in change.levers}
    return {lever for lever, is_healthy in last.items() if not is_healthy}


def _went_badly(member: Member, levers: Sequence[str]) -> bool:
    return not failed_levers(member).isdisjoint(levers)
