"""Follows a merged change to the live pool, and on to the bill."""

from datetime import timedelta

from msgspec.structs import replace

from bot.follow_up.diary import recorded
from bot.follow_up.health import watched
from bot.follow_up.live import sighted
from bot.follow_up.saving import conclusion
from bot.model.duration import in_words
from bot.model.offers import Diary, FollowUp, Measurement, Offer
from bot.simulation.cluster import Cluster

__all__ = ["follow"]

# Long enough for Karpenter's default expiry of 30 days, a week after it, and the bill's lag.
_GIVE_UP = timedelta(weeks=6)


def follow(offer: Offer, so_far: FollowUp, cluster: Cluster) -> FollowUp:
    """Pure and idempotent, so it may be called at any interval."""
    if so_far.is_over:
        return so_far
    state = sighted(offer, so_far, cluster)
    if not state.is_over:
        state = _concluded(offer, watched(offer, recorded(offer, state, cluster), cluster), cluster)
    return replace(state, diary=Diary()) if state.is_over else state


def _concluded(offer: Offer, state: FollowUp, cluster: Cluster) -> FollowUp:
    out_of_time = cluster.now - (state.live_at or state.merged_at) >= _GIVE_UP
    found: Measurement | str | None = None
    if state.live_at:
        found = conclusion(offer, state, cluster, out_of_time=out_of_time)
    elif out_of_time:
        found = f"No report showed the change in the {in_words(_GIVE_UP)} after the merge."
    if isinstance(found, Measurement):
        return replace(
            state, stage="measured", measurement=found, billed_monthly_saving=found.saving
        )
    return replace(state, stage="measured", why_unmeasured=found) if found else state
