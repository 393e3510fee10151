"""Follows a merged change to the live pool, and on to the bill."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from bot.follow_up.commitments import OtherChanges
from bot.follow_up.daily_usage import changed_at, recorded, reverted_days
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

__all__ = ["OtherChanges", "follow"]

# Long enough for Karpenter's default expiry of 30 days, a week after it, and the bill's lag.
_GIVE_UP = timedelta(weeks=6)
_NO_OTHERS = OtherChanges()
_PARTLY_REVERTED = "It was measured together with another change, which has since been reverted."


def follow(
    changes: Sequence[tuple[Prediction, FollowUp]],
    cluster: Cluster,
    elsewhere: OtherChanges = _NO_OTHERS,
) -> list[FollowUp]:
    """Bring a cluster's merged changes up to date. Pure and idempotent, so call it at any interval.

    Those that are over are needed too, since a fall in a pool's cost is credited only once.
    `elsewhere` has the changes of the bill's other clusters.
    """
    followed = {index: state for index, (_, state) in enumerate(changes)}
    for indices in on_shared_pools([prediction for prediction, _ in changes]):
        predictions = [changes[index][0] for index in indices]
        states = [sighted(*changes[index], cluster) for index in indices]
        states = [_without_reverted_figure(state, states) for state in states]
        on_other_pools = [state for index, state in followed.items() if index not in indices]
        on_bill = elsewhere.with_more(_measurements(on_other_pools))
        states = _follow_one_pool(predictions, states, cluster, on_bill)
        followed.update(zip(indices, states, strict=True))
    return [followed[index] for index in range(len(changes))]


def _follow_one_pool(
    predictions: Sequence[Prediction],
    sighted_states: Sequence[FollowUp],
    cluster: Cluster,
    elsewhere: OtherChanges,
) -> list[FollowUp]:
    """Record, watch and measure one pool's changes.

    Of those that are live together, the first measures them all, since it has the clean baseline.
    """
    states = list(sighted_states)
    live = [index for index, state in enumerate(states) if state.stage == "live"]
    live.sort(key=lambda index: changed_at(states[index]))
    measured, left_out = _measurements(states), reverted_days(states)
    credited_from = max((measurement.after.first_day for measurement in measured), default=None)
    pending = [index for index, state in enumerate(states) if not state.is_over]
    for index in pending:
        prediction = _over_all_pools(predictions[index], predictions)
        state = replace(states[index], baseline_from=credited_from)
        if index in live:
            together = live if index == live[0] else [index]
            state = _joined(state, [(predictions[other], states[other]) for other in together])
            # Its figure includes theirs, so it must allow for the requests that they lowered.
            joint = (change for other in together for change in predictions[other].changes)
            prediction = replace(prediction, changes=tuple(dict.fromkeys(joint)))
        state = recorded(prediction, state, cluster, left_out)
        state = watched(prediction, state, cluster)
        if index not in live[1:]:
            state = _concluded(prediction, state, cluster, elsewhere.with_more(measured))
        states[index] = state
    for index in live[1:]:
        states[index] = _ended_with(states[live[0]], states[index])
    states = [
        replace(state, daily_usage=DailyUsage()) if state.is_over else state for state in states
    ]
    # A new measurement moves the baseline of a change that is still to come.
    if len(_measurements(states)) > len(measured):
        return _follow_one_pool(predictions, states, cluster, elsewhere)
    return states


def _measurements(states: Sequence[FollowUp]) -> list[Measurement]:
    return [state.measurement for state in states if state.measurement]


def _over_all_pools(prediction: Prediction, predictions: Sequence[Prediction]) -> Prediction:
    """Return the prediction as it is measured: on every pool that the others reach too."""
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


def _ended_with(first: FollowUp, later: FollowUp) -> FollowUp:
    """End a later change's follow-up once the first, whose figure includes it, is over."""
    if not first.is_over:
        return later
    return replace(
        later,
        stage="measured",
        counted_elsewhere=first.measurement is not None,
        why_unmeasured=first.why_unmeasured,
    )


def _without_reverted_figure(state: FollowUp, of_pool: Sequence[FollowUp]) -> FollowUp:
    """Withdraw a figure that includes a reverted change, whose part in it is unknown."""
    if state.measurement is None or state.joined_at is None:
        return state
    for other in of_pool:
        is_included = changed_at(state) <= changed_at(other) <= state.joined_at
        if other.stage == "reverted" and other.counted_elsewhere and is_included:
            return replace(
                state, measurement=None, billed_monthly_saving=None, why_unmeasured=_PARTLY_REVERTED
            )
    return state


def _concluded(
    prediction: Prediction, state: FollowUp, cluster: Cluster, on_bill: OtherChanges
) -> FollowUp:
    """End the follow-up with a measurement, or with why there is none, unless waiting may help."""
    out_of_time = cluster.now - (state.joined_at or state.live_at or state.merged_at) >= _GIVE_UP
    result: Measurement | str | None = None
    if state.live_at:
        result = conclusion(prediction, state, cluster, on_bill, out_of_time=out_of_time)
    elif out_of_time:
        result = f"No report showed the change in the {in_words(_GIVE_UP)} after the merge."
    if isinstance(result, Measurement):
        return replace(
            state, stage="measured", measurement=result, billed_monthly_saving=result.saving
        )
    return replace(state, stage="measured", why_unmeasured=result) if result else state
