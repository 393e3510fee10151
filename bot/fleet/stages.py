"""Which clusters must have a kind of change before another gets it."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from bot.model.fleet import Member, RolledOutChange
from bot.model.settings import RolloutSettings


def waits_for(
    cluster: str,
    levers: Iterable[str],
    fleet: Sequence[Member],
    rollout: RolloutSettings,
    now: datetime,
) -> tuple[str, ...]:
    """Name the clusters in which the levers must first be live and healthy for `soak_days`.

    `fleet` has the clusters that share the settings, this one included.
    """
    soaked_by = now - timedelta(days=rollout.soak_days)
    ahead: set[str] = set()
    if rollout.stages:
        stage = rollout.stage_of(cluster)
        earlier = [member for member in fleet if rollout.stage_of(member.name) < stage]
        for lever in levers:
            ahead.update(other.name for other in earlier if _is_unproven(other, lever, soaked_by))
    else:
        for lever in levers:
            pilots = [member.name for member in _pilots(lever, fleet, soaked_by)]
            if cluster not in pilots:
                ahead.update(pilots)
    return tuple(sorted(ahead))


def _is_unproven(member: Member, lever: str, soaked_by: datetime) -> bool:
    """Tell whether the cluster is to have the change, and has not yet shown it to be safe."""
    if _merged(member, lever):
        return _has_failed(member, lever) or not _has_soaked(member, lever, soaked_by)
    return lever in member.proposed


def _pilots(lever: str, fleet: Sequence[Member], soaked_by: datetime) -> list[Member]:
    """Return the clusters that try the lever for all the others. None once it is proven."""
    if failed := [member for member in fleet if _has_failed(member, lever)]:
        return failed
    if any(_has_soaked(member, lever, soaked_by) for member in fleet):
        return []
    started = [member for member in fleet if _merged(member, lever) or lever in member.opened]
    wanting = (member for member in fleet if lever in member.proposed)
    return started or sorted(wanting, key=_cheapest_first)[:1]


def _cheapest_first(member: Member) -> tuple[bool, Decimal, str]:
    return member.node_monthly is None, member.node_monthly or Decimal(0), member.name


def _merged(member: Member, lever: str) -> list[RolledOutChange]:
    return [change for change in member.merged if lever in change.levers]


def _has_failed(member: Member, lever: str) -> bool:
    """Tell whether its last change of the kind went badly. A second try makes up for the first."""
    changes = _merged(member, lever)
    return bool(changes) and not changes[-1].is_healthy


def _has_soaked(member: Member, lever: str, soaked_by: datetime) -> bool:
    healthy = (change for change in _merged(member, lever) if change.is_healthy)
    return any(change.live_at is not None and change.live_at <= soaked_by for change in healthy)
