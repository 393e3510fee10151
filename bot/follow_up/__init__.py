"""Follows a merged change to the live pool, and on to the bill."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from bot.follow_up.daily_usage import changed_at, recorded
from bot.follow_up.health import watched
from bot.follow_up.live import sighted
from bot.follow_up.saving import conclusion
from bot.model.duration import in_words
from bot.model.predictions import (
    DailyUsage,
    FollowUp,
    Measurement,
    Prediction,
    joint_saving,
    on_shared_pools,
)
from bot.simulation.cluster import Cluster

__all__ = ["follow"]

# Long enough for Karpenter's default expiry of 30 days, a week after it, and the bill's lag.
_GIVE_UP = timedelta(weeks=6)


def follow(
    changes: Sequence[tuple[Prediction, FollowUp]],
    cluster: Cluster,
    elsewhere: Sequence[Measurement] = (),
) -> list[FollowUp]:
    """Bring a cluster's merged changes up to date. Pure and idempotent, so call it at any interval.

    Those that are over are needed too, since a fall in a pool's cost is credited only once.
    `elsewhere` has the measurements of the bill's other clusters.
    """
    followed = {index: state for index, (_, state) in enumerate(changes)}
    for indices in on_shared_pools([prediction for prediction, _ in changes]):
        others = (state.measurement for index, state in followed.items() if index not in indices)
        on_bill = [*elsewhere, *filter(None, others)]
        states = _of_one_pool([changes[index] for index in indices], cluster, on_bill)
        followed.update(zip(indices, states, strict=True))
    return [followed[index] for index in range(len(changes))]


def _of_one_pool(
    changes: Sequence[tuple[Prediction, FollowUp]],
    cluster: Cluster,
    elsewhere: Sequence[Measurement],
) -> list[FollowUp]:
    """Of changes that are live together, the first measures them all: it has the clean baseline."""
    predictions = [prediction for prediction, _ in changes]
    states = [x if x.is_over else sighted(prediction, x, cluster) for prediction, x in changes]
    live = [index for index, state in enumerate(states) if state.stage == "live"]
    live.sort(key=lambda index: changed_at(states[index]))
    credited = [state.measurement.after.first_day for state in states if state.measurement]
    on_bill = [*elsewhere, *(state.measurement for state in states if state.measurement)]
    pending = [index for index, state in enumerate(states) if not state.is_over]
    for index in pending:
        prediction, state = _over_all_pools(predictions[index], predictions), states[index]
        state = replace(state, baseline_from=max(credited, default=None))
        if index in live:
            together = live if index == live[0] else [index]
            state = _joined(state, [(predictions[other], states[other]) for other in together])
            # Its figure includes theirs, so it must allow for the requests that they lowered.
            joint = (change for other in together for change in predictions[other].changes)
            prediction = replace(prediction, changes=tuple(dict.fromkeys(joint)))
        state = watched(prediction, recorded(prediction, state, cluster), cluster)
        states[index] = (
            state if index in live[1:] else _concluded(prediction, state, cluster, on_bill)
        )
    if live and states[live[0]].is_over:
        first = states[live[0]]
        for index in live[1:]:
            states[index] = replace(
                states[index],
                stage="measured",
                counted_elsewhere=first.measurement is not None,
                why_unmeasured=first.why_unmeasured,
            )
    states = [
        replace(state, daily_usage=DailyUsage()) if state.is_over else state for state in states
    ]
    # A new measurement moves the baseline of a change that is still to come.
    is_credited = sum(state.measurement is not None for state in states) > len(credited)
    if is_credited:
        return _of_one_pool(list(zip(predictions, states, strict=True)), cluster, elsewhere)
    return states


def _over_all_pools(prediction: Prediction, predictions: Sequence[Prediction]) -> Prediction:
    """Return the offer as it is measured: on every pool that the others reach too."""
    pools = {pool for other in predictions for pool in other.pools} - {prediction.pools[0]}
    return replace(prediction, other_pools=tuple(map(str, sorted(pools))))


def _joined(state: FollowUp, live: Sequence[tuple[Prediction, FollowUp]]) -> FollowUp:
    """Make a change's figure wait for all the `live` ones, of which it is the first."""
    if len(live) == 1:
        return replace(state, joined_at=None, joint_prediction=None)
    renewals = [other.renewed_at for _, other in live if other.renewed_at]
    return replace(
        state,
        joined_at=max(other.live_at for _, other in live if other.live_at),
        joint_prediction=joint_saving(prediction for prediction, _ in live),
        renewed_at=max(renewals, default=None),
        keeps_old_nodes=any(other.keeps_old_nodes for _, other in live),
    )


def _concluded(
    prediction: Prediction, state: FollowUp, cluster: Cluster, on_bill: Sequence[Measurement]
) -> FollowUp:
    out_of_time = cluster.now - (state.joined_at or state.live_at or state.merged_at) >= _GIVE_UP
    found: Measurement | str | None = None
    if state.live_at:
        found = conclusion(prediction, state, cluster, on_bill, out_of_time=out_of_time)
    elif out_of_time:
        found = f"No report showed the change in the {in_words(_GIVE_UP)} after the merge."
    if isinstance(found, Measurement):
        return replace(
            state, stage="measured", measurement=found, billed_monthly_saving=found.saving
        )
    return replace(state, stage="measured", why_unmeasured=found) if found else state
