"""Whether the live pool shows a change.

A person may have altered the values before merging, so any move from the old ones counts.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from bot import kinds
from bot.follow_up.members import lives_of, nodes_of
from bot.model import keys
from bot.model.changes import (
    CONSOLIDATE_AFTER,
    DISRUPTION_FIELDS,
    Change,
    Value,
    change_to,
    copies_in,
    values_of,
)
from bot.model.duration import DAY, NEVER, parse_timer
from bot.model.history import REVIEW_WINDOW
from bot.model.karpenter import NodePoolSpec
from bot.model.labels import requirement_named
from bot.model.node_groups import CAPACITY_TYPE, INSTANCE_TYPES, group_capacity_type
from bot.model.nodes import Node, pool_identity
from bot.model.patches import Target
from bot.model.predictions import FollowUp, Prediction
from bot.model.record import Record
from bot.model.text import code, names
from bot.simulation.cluster import Cluster

_OVERDUE = timedelta(days=3)  # a weekend
_TELLING_KEYS = {"spot": keys.CAPACITY_TYPE, "arm64": keys.ARCH}  # by lever
_LONGEST_RENEWAL = timedelta(days=31)


class _Sight(Record):
    verdict: Literal["shown", "under-way", "absent", "deleted", "unknown"]
    since: datetime | None = None  # where the pool tells
    altered: bool = False


def sighted(prediction: Prediction, state: FollowUp, cluster: Cluster) -> FollowUp:
    """Move the follow-up to the stage that the newest report shows."""
    at = cluster.report.taken_at
    if not state.is_watched or at is None or at < max(state.merged_at, state.live_at or at):
        return state
    prediction = replace(prediction, changes=prediction.telling_changes)
    sight = _sight(prediction, cluster)
    # An old report can show that something happened, but not that it still has not.
    is_recent = cluster.now - at <= DAY
    if state.is_over:
        # A later move may bring back the name of a group that an earlier one left.
        is_gone = sight.verdict == "absent" and not _is_move(prediction)
        return _reverted(state, at) if is_gone and is_recent else state
    if sight.verdict == "shown" and prediction.is_removal:
        # The saving is measured on the move's first pull request.
        return replace(state, stage="measured", live_at=at, counted_elsewhere=True)
    if sight.verdict == "shown":
        live_at = state.live_at or min(sight.since or at, at)
        state = replace(state, stage="live", live_at=live_at, altered=sight.altered)
        return _with_renewal(prediction, state, cluster, live_at, at)
    if sight.verdict == "unknown" or not is_recent:
        return state
    if sight.verdict == "deleted":
        return replace(state, stage="measured", why_unmeasured=_why_deleted(prediction))
    if state.live_at and sight.verdict == "absent":
        return _reverted(state, at)
    if state.live_at:  # the old group had only scaled to zero, and has nodes again
        state = replace(state, stage="waiting", live_at=None)
    return replace(state, stage="overdue") if at - state.merged_at >= _OVERDUE else state


def _reverted(state: FollowUp, at: datetime) -> FollowUp:
    return replace(
        state, stage="reverted", reverted_at=at, measurement=None, billed_monthly_saving=None
    )


def _is_move(prediction: Prediction) -> bool:
    adds_a_group = prediction.kind == "nodegroup" and bool(copies_in(prediction.changes))
    return adds_a_group or prediction.is_removal


def _targets(prediction: Prediction) -> list[Target]:
    return [Target.parse(change.target) for change in prediction.changes]


def _sight(prediction: Prediction, cluster: Cluster) -> _Sight:
    copies = {Target.parse(new).name: old for new, old in copies_in(prediction.changes).items()}
    if prediction.is_removal:
        removed = [target.name for target in _targets(prediction)]
        return _move(removed, [prediction.pool], cluster)
    if copies and prediction.kind == "nodegroup":
        return _move(copies.values(), copies.keys(), cluster)
    if copies:
        is_there = all(map(cluster.report.node_pool, copies))
        missing = _Sight("absent" if "NodePool" in cluster.report.kinds else "unknown")
        return _Sight("shown") if is_there else missing
    if prediction.changes[0].target:
        return _objects(prediction, cluster)
    if prediction.kind == "nodepool":
        return _node_pool(prediction, cluster)
    return _group(prediction, cluster)


def _move(old: Iterable[str], new: Iterable[str], cluster: Cluster) -> _Sight:
    """Look at a move between node groups, which saves nothing until the old nodes have gone."""
    running = {pool_identity(node.node_group) for node in cluster.report.nodes if node.node_group}
    has_old = any(pool_identity(name) in running for name in old)
    has_new = any(pool_identity(name) in running for name in new)
    if has_old:
        return _Sight("under-way" if has_new else "absent")
    return _Sight("shown" if has_new else "unknown")


def _objects(prediction: Prediction, cluster: Cluster) -> _Sight:
    """Look at workloads, budgets or an autoscaler, of which some may have gone since."""
    objects = kinds.Objects(cluster.report, {})
    values = list(kinds.live_values(objects, prediction.changes).items())
    if not values:
        is_read = all(target.kind in cluster.report.kinds for target in _targets(prediction))
        return _Sight("deleted" if is_read else "unknown")
    if all(value == change.before for change, value in values):
        return _Sight("absent")
    return _Sight("shown", altered=any(value != (change.after or None) for change, value in values))


def _why_deleted(prediction: Prediction) -> str:
    if prediction.changes[0].target:
        return f"The cluster no longer has {names(change.target for change in prediction.changes)}."
    if prediction.kind == "nodepool":
        return f"The NodePool {code(prediction.pool)} was deleted or renamed."
    return (
        f"The node group {code(prediction.pool)} had no nodes for a week: it was deleted, "
        "renamed or scaled to zero."
    )


def _node_pool(prediction: Prediction, cluster: Cluster) -> _Sight:
    pool = cluster.report.node_pool(prediction.pool)
    if pool is None:
        return _Sight("deleted" if "NodePool" in cluster.report.kinds else "unknown")
    values = [(change, _value_in(pool.spec, change)) for change in prediction.changes]
    # The sizes that come with Spot may be live through the pool's other change.
    key = None if None in prediction.covers else _TELLING_KEYS.get(prediction.levers[0])
    telling = [(change, value) for change, value in values if key in (None, change.field)]
    if not any(_moved(change, value) for change, value in telling):
        return _Sight("absent")
    return _Sight("shown", altered=not all(_same(change, value) for change, value in values))


def _value_in(spec: NodePoolSpec, change: Change) -> Value | None:
    return change_to(spec, change.field, change.after).before


def _moved(change: Change, value: Value | None) -> bool:
    if isinstance(value, tuple) and isinstance(change.before, tuple):
        if requirement_named(change.field).operator == "NotIn":
            return set(value) != set(change.before)
        return bool(set(value) - set(change.before))
    if change.field == CONSOLIDATE_AFTER:
        return _timer(value) < _timer(change.before)
    return value != change.before


def _same(change: Change, value: Value | None) -> bool:
    if change.field == CONSOLIDATE_AFTER:
        return _timer(value) == _timer(change.after)
    return set(value) == set(change.after) if isinstance(value, tuple) else value == change.after


def _timer(value: Value | None) -> timedelta:
    try:
        return parse_timer(value) if isinstance(value, str) else NEVER
    except ValueError:
        return NEVER


def _group(prediction: Prediction, cluster: Cluster) -> _Sight:
    """Look at a group's nodes, since the cluster holds no spec of a group."""
    nodes = nodes_of(prediction, cluster)
    if not nodes:
        return _Sight("deleted" if _long_empty(prediction, cluster) else "unknown")
    verdicts = [(node, _is_new(node, prediction)) for node in nodes]
    if new := [node for node, is_new in verdicts if is_new]:
        told = (pair for node in new for pair in _told_by(node, prediction))
        return _Sight(
            "shown",
            since=min(filter(None, (node.created_at for node in new)), default=None),
            altered=any(value not in values_of(change.after) for change, value in told),
        )
    return _Sight("unknown" if any(is_new is None for _, is_new in verdicts) else "absent")


def _is_new(node: Node, prediction: Prediction) -> bool | None:
    """Tell whether the node is from after the change, or return None if it cannot tell."""
    told = _told_by(node, prediction)
    if any(value not in values_of(change.before) for change, value in told):
        return True
    if any(value not in values_of(change.after) for change, value in told):
        return False
    # Its type is on both lists. Any edit replaces the group, which a generated name shows.
    is_renamed = node.node_group not in {pool.name for pool in prediction.pools}
    return True if told and is_renamed else None


def _told_by(node: Node, prediction: Prediction) -> list[tuple[Change, str]]:
    """Pair each change that a node can show with the node's value."""
    values = {CAPACITY_TYPE: group_capacity_type(node.capacity_type)}
    if node.instance_type:
        values[INSTANCE_TYPES] = node.instance_type
    return [
        (change, values[change.field]) for change in prediction.changes if change.field in values
    ]


def _long_empty(prediction: Prediction, cluster: Cluster) -> bool:
    """Tell whether a group has had no node for a week. One that is being replaced is soon back."""
    days = {load.at.date() for load in cluster.history.loads if load.pools}
    watched = "Node" in cluster.report.kinds and len(days) >= REVIEW_WINDOW.days
    return watched and not lives_of(prediction, cluster)


def _with_renewal(
    prediction: Prediction, state: FollowUp, cluster: Cluster, live_at: datetime, at: datetime
) -> FollowUp:
    """Note when the last old node goes, since a wider requirement drifts none of them."""
    pool = cluster.report.node_pool(prediction.pool) if prediction.kind == "nodepool" else None
    own_fields = (change.field for change in prediction.changes if not change.target)
    widens = any(field not in DISRUPTION_FIELDS for field in own_fields)
    if pool is None or not widens or "Node" not in cluster.report.kinds:
        return state
    births = (node.created_at for node in nodes_of(prediction, cluster))
    if youngest := max((born for born in births if born and born < live_at), default=None):
        lifetime = _timer(pool.spec.expire_after)
        if max(lifetime, at - youngest) > live_at - youngest + _LONGEST_RENEWAL:
            return replace(state, renewed_at=None, keeps_old_nodes=True)
        return replace(state, renewed_at=max(youngest + lifetime, at), keeps_old_nodes=False)
    ends = (life.seen_at for life in lives_of(prediction, cluster) if life.started_at < live_at)
    renewed_at = max(ends, default=min(state.renewed_at or at, at))
    return replace(state, renewed_at=renewed_at, keeps_old_nodes=False)
