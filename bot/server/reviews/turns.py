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
    return sorted(on_bill, key=lambda x: (on_bill[x].rollout.stage_of(x), on_bill[x].joined_at, x))


def freed_elsewhere(name: str, on_bill: Mapping[str, Summary], now: datetime) -> Freed:
    """Return the usage that has first call on the allowance, before the cluster's proposals."""
    order = in_turn(on_bill)
    members, own = [on_bill[x].member(x, now) for x in order], order.index(name)
    # What is not live yet is still among its own proposals.
    members[own] = replace(members[own], merged=tuple(x for x in members[own].merged if x.live_at))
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
        waiting = self._summaries[name].waiting
        return any(not self.turn_of(name, levers).waits_for for levers in waiting)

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
