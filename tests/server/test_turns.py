"""What clusters make of each other's summaries."""

from datetime import date, timedelta
from decimal import Decimal

import msgspec
import pytest
from msgspec.structs import replace

from bot.model.board import PoolOutcome, Status
from bot.model.commitments import FreedUsage, GrossSaving, GrossSavings
from bot.model.fleet import FleetMonth, Progress, RolledOutChange
from bot.model.ledger import Dashboard, PoolLedger, PublishedState, Tracked
from bot.model.predictions import FollowUp, Health, Rise
from bot.model.settings import RolloutSettings
from bot.pull_requests.desired import DesiredPullRequest, DesiredState
from bot.server.reviews.fleet_issue import fleet_of
from bot.server.reviews.status import MissingInput
from bot.server.reviews.summaries import (
    Figures,
    Summary,
    counts_in,
    with_figures,
    with_ledger,
    with_outcomes,
)
from bot.server.reviews.turns import Stages, freed_elsewhere
from tests.pricing.test_commitments import committed
from tests.pull_requests.test_lifecycle import proposal
from tests.support.objects import NOW

STAGED = RolloutSettings((("dev",), ("prod",)))
RISES = (Rise("restarts", Health(1, 1), Health(1, 1)),)
SPOT = ("spot",)


def ago(days):
    return NOW - timedelta(days=days)


def freed(monthly):
    return (FreedUsage("us-east-1", "m6i", Decimal(monthly)),)


def figures(cost=100, frees=0, age=0):
    gross = GrossSavings(GrossSaving(Decimal(frees), freed(frees)))
    return Figures(ago(age), ago(age), "USD", Decimal(cost), gross, SPOT)


def cluster(cost=100, frees=0, age=0, joined=9, **fields):
    summary = with_figures(Summary(ago(joined)), figures(cost, frees, age), "settings", [])
    return msgspec.json.decode(msgspec.json.encode(replace(summary, **fields)), type=Summary)


def tracked(state="merged", repository=1, age=20, **follow_up):
    described = PublishedState(proposal("spot", freed=freed(70)).prediction, "", (), "", "")
    followed = FollowUp(ago(age), **follow_up) if state == "merged" else None
    return Tracked(repository, 1, "", state, ago(age), None, described, follow_up=followed)


def having(summary, *pulls, branch="nodeopt/dev/nodepool-spot/web"):
    return with_ledger(summary, {branch: PoolLedger(pulls)}, NOW)


def live(days, **fields):
    return tracked(**{"stage": "live", "live_at": ago(days)} | fields)


@pytest.mark.parametrize(
    ("other", "taken"),
    [
        (cluster(frees=50, joined=10), 50),
        (cluster(frees=50, joined=10, cost=1), 50),  # its size moves, and its turn does not
        (cluster(frees=50, joined=8, cost=999), 0),
        (cluster(frees=50, joined=8, rollout=RolloutSettings((("other",),))), 50),
        (cluster(frees=50, joined=10, age=3, settings_id=""), 0),  # its reviews fail
        (cluster(frees=50, joined=10, age=3), 50),  # the server was away
        (having(cluster(joined=8), tracked()), 70),
        (having(cluster(frees=70, joined=10), tracked()), 70),  # merged, and still proposed
        (having(cluster(joined=8), live(2)), 70),
        (having(cluster(joined=8), live(12, stage="measured")), 0),
        (having(cluster(joined=8), live(1, stage="reverted")), 0),
    ],
)
def test_merged_changes_and_then_earlier_clusters_have_first_call(other, taken):
    rollout = other.rollout
    fleet = {"own": cluster(frees=30, rollout=rollout), "other": other}
    assert sum(usage.monthly for usage in freed_elsewhere("own", fleet, NOW)) == taken


@pytest.mark.parametrize(("pull", "taken"), [(tracked(), 0), (live(1), 70)])
def test_a_clusters_own_merge_counts_once_it_is_no_longer_proposed(pull, taken):
    fleet = {"own": having(cluster(frees=70), pull)}
    assert sum(usage.monthly for usage in freed_elsewhere("own", fleet, NOW)) == taken


@pytest.mark.parametrize(
    ("pull", "shown_from"),
    [
        (tracked(), None),
        (live(5), ago(5)),
        (live(9, renewed_at=ago(2)), ago(2)),
        (live(9, keeps_old_nodes=True), None),
    ],
)
def test_a_merged_change_says_from_when_the_bill_shows_it(pull, shown_from):
    [usage] = freed_elsewhere("own", {"own": cluster(), "other": having(cluster(), pull)}, NOW)
    assert usage.shown_from == shown_from


@pytest.mark.parametrize(
    ("status", "taken"),
    [(Status.STAGED, 50), (Status.REFUSED, 50), (Status.STOPPED, 20), (Status.CLOSED, 20)],
)
def test_a_proposal_that_is_not_to_be_made_gives_up_its_allowance(status, taken):
    wanted = {
        "spot": proposal("spot", freed=freed(30)),
        "bundle": proposal("sizes", freed=freed(20)),
    }
    desired = tuple(DesiredPullRequest("web", name, None, own) for name, own in wanted.items())
    rows = [PoolOutcome("web", "spot", status, ""), PoolOutcome("web", "bundle", Status.OPEN, "")]
    reviewed = replace(figures(), gross=GrossSavings(GrossSaving(Decimal(2000), freed(50))))
    other = with_outcomes(cluster(joined=10, figures=reviewed), DesiredState(desired), rows)
    for summary in (other, with_figures(other, reviewed, "settings", [])):  # and in its next review
        elsewhere = freed_elsewhere("own", {"own": cluster(), "other": summary}, NOW)
        assert sum(usage.monthly for usage in elsewhere) == taken


def lacking(code):
    return with_figures(Summary(NOW), figures(), "settings", [MissingInput(code, "")])


@pytest.mark.parametrize("rollout", [STAGED, RolloutSettings()], ids=["stages", "none"])
@pytest.mark.parametrize(
    ("dev", "expected"),
    [
        (cluster(), "waits"),
        (cluster(proposed=()), "goes"),
        (cluster(proposed=(), settings_id="older"), "waits"),
        (cluster(proposed=(), settings_id="older", age=1.5), "goes"),
        (cluster(age=3), "waits"),  # the server was away
        (cluster(age=3, settings_id=""), "goes"),  # its reviews fail
        (cluster(age=3, settings_id="", opened=SPOT), "waits"),
        (with_figures(Summary(NOW), None, "", []), "goes"),
        (lacking("history"), "waits"),
        (lacking("bill"), "goes"),
        (having(cluster(), tracked()), "waits"),
        (having(cluster(), live(2)), "waits"),
        (having(cluster(), live(3)), "goes"),
        (having(cluster(age=1.5), live(4)), "waits"),  # no report has shown the third day
        (having(cluster(), live(4, rises=RISES)), "stops"),
        (having(cluster(), live(4, rises=RISES, revert="declined")), "goes"),
        (having(cluster(), live(4, stage="reverted")), "stops"),
        (having(cluster(proposed=()), tracked(stage="measured")), "goes"),  # it never went live
        (None, "waits"),  # it has reported, and its review is to come
    ],
)
def test_a_later_cluster_waits_only_for_one_that_is_to_prove_the_change(rollout, dev, expected):
    fleet = {"prod": cluster(900, rollout=rollout, waiting=(SPOT,))} | ({"dev": dev} if dev else {})
    stages = Stages(fleet, [] if dev else ["dev"], NOW)
    turn = stages.turn_of("prod", SPOT)
    assert ("stops" if turn.stopped_by else "waits" if turn.waits_for else "goes") == expected
    assert stages.is_released("prod") == (expected == "goes")


def test_the_pilot_is_released_and_those_that_wait_for_it_are_not():
    costs = {"large": 900, "small": 1, "medium": 50}
    stages = Stages({name: cluster(costs[name], waiting=(SPOT,)) for name in costs}, [], NOW)
    assert list(filter(stages.is_released, costs)) == ["small"]


def test_a_lone_cluster_is_never_held_back():
    failed = cluster(merged=(RolledOutChange(SPOT, NOW, False),))
    assert Stages({"prod": failed}, [], NOW).turn_of("prod", SPOT).waits_for == ()


@pytest.mark.parametrize(
    ("status", "proposed"),
    [(Status.OPEN, SPOT), (Status.QUEUED, SPOT), (Status.TOO_SMALL, ()), (Status.CLOSED, ())],
)
def test_only_a_proposal_that_is_to_get_a_pull_request_is_waited_for(status, proposed):
    desired_state = DesiredState((DesiredPullRequest("web", "branch", None, proposal("spot")),))
    summary = with_outcomes(cluster(), desired_state, [PoolOutcome("web", "branch", status, "")])
    assert summary.proposed == with_figures(summary, figures(), "settings", []).proposed == proposed


def test_limits_count_one_repository_across_its_clusters():
    summaries = [
        having(cluster(), tracked("open"), tracked("declined", age=0.5)),
        having(cluster(), tracked("open", age=0.1), branch="nodeopt/prod/nodepool/web"),
        having(cluster(), tracked("open", repository=2, age=0), branch="nodeopt/lab/nodepool/web"),
    ]
    assert [counts_in(repository, summaries, NOW) for repository in (1, 2)] == [(2, 2), (1, 1)]


def test_an_open_pull_request_adds_only_what_its_pools_merged_one_leaves():
    def overlapping(pull):
        prediction = replace(pull.described.prediction, pool_saving=Decimal(1300))
        return replace(pull, described=replace(pull.described, prediction=prediction))

    summary = having(cluster(), overlapping(tracked("open")), overlapping(live(1)))
    assert summary.progress == Progress(300, 1000)


def test_the_fleet_issue_adds_up_one_currency_and_keeps_earlier_months():
    earlier = FleetMonth(date(2020, 1, 1), Decimal(1), None, Progress())
    issue = Dashboard(1, 1, "", "", ago(40))
    measured = tracked(stage="measured", billed_monthly_saving=Decimal(7))
    shown = {
        "dev": having(cluster(10), tracked("open"), measured),
        "prod": having(cluster(90, fleet_issue=issue, fleet_months=(earlier,)), live(1)),
        "china": cluster(figures=replace(figures(), currency="CNY")),
        "broken": Summary(NOW),
    }
    fleet = fleet_of("dev", shown, [(None, shown)], NOW)
    assert (fleet.node_monthly, fleet.progress) == (100, Progress(1000, 1000, 7))
    assert [row.name for row in fleet.clusters if row.error] == ["broken", "china"]
    assert [month.node_monthly for month in fleet.months] == [1, 100]


def test_the_fleet_issue_adds_up_what_each_of_its_bills_holds_back():
    gross = GrossSavings(uncommitted=GrossSaving(Decimal(30)))
    shown = {name: cluster(figures=replace(figures(), gross=gross)) for name in "abcd"}
    ends = date(2027, 3, 1), date(2027, 1, 1)
    bills = [
        (committed(2, commitment_ends=ends[:1]), {"a": shown["a"]}),
        (committed(2, commitment_ends=ends[1:]), {"b": shown["b"]}),
        (None, {"c": shown["c"]}),
        (committed(2), {"d": shown["d"], "of another repository": shown["d"]}),
    ]
    one = fleet_of("a", bills[0][1], bills[:1], NOW).held_back
    held = fleet_of("a", shown, bills, NOW).held_back
    assert (one.monthly, held.monthly, held.ends) == (30, 60, ends[::-1])
    assert held.covered_hourly == 2 * one.covered_hourly > 0
