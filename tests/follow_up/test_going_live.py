from collections import Counter

import pytest
from msgspec.structs import replace

from bot.follow_up import follow
from bot.follow_up.members import nodes_of
from bot.model.changes import CONSOLIDATE_AFTER, Change
from bot.model.history import History
from bot.model.node_groups import CAPACITY_TYPE, INSTANCE_TYPES
from bot.model.predictions import FollowUp, on_shared_pools
from bot.model.settings import Settings
from bot.simulation.cluster import Cluster
from tests.follow_up.timeline import (
    CONSOLIDATE,
    EVER,
    KINDS,
    OFFER,
    WIDEN,
    Run,
    Timeline,
    at,
    halved,
)
from tests.support.objects import karpenter, node, node_pool, pdb, workload
from tests.support.reviews import cluster_of

NEVER = (EVER, EVER)
OLD, NEW, THIRD = (f"workers-2026092{n}101010000000000001" for n in (1, 4, 8))
SMALLER = Change(INSTANCE_TYPES, ("m6i.xlarge",), ("m6i.large",))


def test_a_change_that_is_never_deployed_is_overdue_and_then_given_up():
    timeline = Timeline([Run(4)], live=NEVER)
    state = timeline.until(43)
    assert timeline.stages == {"waiting": 0.5, "overdue": 3.5, "measured": 42.5}
    assert state.billed_monthly_saving is None
    assert "No report showed" in state.why_unmeasured


def test_an_overdue_change_can_still_go_live_and_be_measured():
    timeline = Timeline(halved(20), live=(20, EVER))
    assert timeline.until(32).billed_monthly_saving == 292
    assert list(timeline.stages) == ["waiting", "overdue", "live", "measured"]


def test_a_change_that_was_live_and_is_gone_is_reverted():
    timeline = Timeline(live=(0.5, 4))
    assert timeline.until(14).billed_monthly_saving is None
    assert timeline.stages == {"live": 0.5, "reverted": 4.5}


def test_a_saving_stops_counting_when_its_change_is_reverted():
    timeline = Timeline(live=(0.5, 15))
    assert timeline.until(14).billed_monthly_saving == 292
    state = timeline.until(16)
    assert (state.stage, state.billed_monthly_saving, state.measurement) == ("reverted", None, None)


def test_a_deleted_pool_ends_the_follow_up():
    state = Timeline(deleted=2).until(3)
    assert (state.stage, state.billed_monthly_saving) == ("measured", None)
    assert "deleted" in state.why_unmeasured


def without_pools(day):
    return KINDS if day < 1 else ("Node", "Pod")


@pytest.mark.parametrize("blind", [{"silent": 1}, {"kinds": without_pools}])
@pytest.mark.parametrize(("live", "stage"), [(NEVER, "waiting"), ((0.5, 2), "live")])
def test_missing_data_makes_nothing_overdue_or_reverted(blind, live, stage):
    assert Timeline(live=live, **blind).until(9).stage == stage


@pytest.mark.parametrize(("live", "stage"), [(NEVER, "waiting"), ((0.5, 2), "live")])
def test_a_stale_report_makes_nothing_overdue_or_reverted(live, stage):
    timeline = Timeline(live=live)
    timeline.until(1)
    timeline.newest = timeline.report(5)
    timeline.review(7)
    assert timeline.state.stage == stage


def test_a_report_from_before_it_went_live_reverts_nothing():
    timeline = Timeline(live=(1.4, EVER))
    timeline.until(1.5)
    timeline.newest = timeline.report(1.25)
    timeline.review(1.6)
    assert timeline.state.stage == "live"


WAIT = Change(CONSOLIDATE_AFTER, "1m", "30s")


@pytest.mark.parametrize(
    ("offered", "deployed", "stage", "altered"),
    [
        ([WIDEN], replace(WIDEN, after=("large", "xlarge")), "live", False),
        ([WIDEN], replace(WIDEN, after=("xlarge", "2xlarge")), "live", True),
        ([WIDEN, CONSOLIDATE], CONSOLIDATE, "live", True),
        ([WIDEN], CONSOLIDATE, "waiting", False),
        ([WAIT], replace(WAIT, after="0m30s"), "live", False),
        ([WAIT], replace(WAIT, after="45s"), "live", True),
        ([WAIT], replace(WAIT, after="60s"), "waiting", False),
        ([WAIT], replace(WAIT, after="soon"), "waiting", False),
    ],
)
def test_values_that_a_person_altered_count_if_they_moved(offered, deployed, stage, altered):
    state = Timeline(prediction=replace(OFFER, changes=tuple(offered)), deployed=(deployed,)).until(
        1
    )
    assert (state.stage, state.altered) == (stage, altered)


def group(*runs, change=SMALLER, **fields):
    prediction = replace(OFFER, pool=OLD, kind="nodegroup", changes=(change,))
    return Timeline([Run(1), *runs], prediction=prediction, **fields)


@pytest.mark.parametrize("bill", [{}, {"ids": False, "tag": "prod"}])
@pytest.mark.parametrize("applied", [1, -1.5])
def test_a_group_is_followed_under_its_new_name_even_if_applied_before_the_merge(bill, applied):
    new = Run(4, start=applied, instance_type="m6i.large", group=NEW)
    state = group(Run(4, end=applied + 0.1, group=OLD), new, **bill).until(14)
    assert (state.live_at, state.billed_monthly_saving) == (at(applied), 292)


@pytest.mark.parametrize(
    ("change", "new", "stage"),
    [
        (Change(CAPACITY_TYPE, "ON_DEMAND", "SPOT"), {"spot": True, "group": OLD}, "live"),
        (SMALLER, {"instance_type": "m6i.2xlarge"}, "live"),
        (SMALLER, {}, "overdue"),
        (SMALLER, {"instance_type": "m6i.large", "group": "workers-2"}, "waiting"),
        (replace(SMALLER, after=("m6i.xlarge", "m6a.xlarge")), {}, "live"),
        (replace(SMALLER, after=("m6i.xlarge", "m6a.xlarge")), {"group": OLD}, "waiting"),
    ],
)
def test_a_group_is_live_when_its_nodes_show_it(change, new, stage):
    runs = Run(4, end=1, group=OLD), Run(4, start=1, **{"group": NEW} | new)
    assert group(*runs, change=change).until(4).stage == stage


def test_a_group_that_goes_back_to_its_old_type_is_reverted():
    runs = Run(4, end=1, group=OLD), Run(4, 1, 3, "m6i.large", group=NEW), Run(4, 4, group=THIRD)
    timeline = group(*runs)
    timeline.until(5)
    assert timeline.stages == {"waiting": 0.5, "live": 1.5, "reverted": 4.5}


def test_a_group_is_taken_for_deleted_only_after_a_week_without_nodes():
    timeline = group(Run(4, end=1, group=OLD))
    assert timeline.until(8).stage == "waiting"
    assert "no nodes for a week" in timeline.until(10).why_unmeasured


def seen(changes, *objects):
    """Follow an offer for other objects than its pool, in one report."""
    cluster = cluster_of(node_pool(), node(), *objects)
    prediction = replace(OFFER, changes=changes, parts=("spot-to-spot:NodePool/general",))
    [state] = follow([(prediction, FollowUp(cluster.now))], cluster)
    return state.stage, state.altered


GATE = Change(
    "spec.template.spec.containers[main].env[FEATURE_GATES].value",
    "SpotToSpotConsolidation=false",
    "SpotToSpotConsolidation=true",
    "Deployment/karpenter/karpenter",
)
BUDGET = (
    Change("spec.minAvailable", "2", (), "PodDisruptionBudget/default/web"),
    Change("spec.maxUnavailable", None, "1", "PodDisruptionBudget/default/web"),
)


@pytest.mark.parametrize(
    ("changes", "live", "expected"),
    [
        ((GATE,), karpenter(FEATURE_GATES=GATE.before), ("waiting", False)),
        ((GATE,), karpenter(FEATURE_GATES=GATE.after), ("live", False)),
        ((GATE,), workload("Deployment", "other"), ("measured", False)),
        (BUDGET, pdb("web", minAvailable=2), ("waiting", False)),
        (BUDGET, pdb("web", maxUnavailable=1), ("live", False)),
        (BUDGET, pdb("web", maxUnavailable="25%"), ("live", True)),
    ],
)
def test_a_change_to_another_object_is_live_once_that_object_shows_it(changes, live, expected):
    assert seen(changes, live) == expected


def test_a_change_to_several_pools_is_measured_on_all_of_them():
    groups = [Run(2, group=name) for name in ("a", "b", "c")]
    prediction = replace(OFFER, pool="a", kind="nodegroup", other_pools=("NodeGroup/b",))
    timeline = Timeline(groups, prediction)
    cluster = Cluster(timeline.report(0), History(), None, Settings(), at(0))
    assert Counter(found.node_group for found in nodes_of(prediction, cluster)) == {"a": 2, "b": 2}
    others = [replace(prediction, pool=name, other_pools=()) for name in "cb"]
    assert on_shared_pools([*others, prediction]) == [[0], [1, 2]]
