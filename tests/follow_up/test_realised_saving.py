from decimal import Decimal

import msgspec
import pytest
from msgspec.structs import replace

from bot.model.bill import PoolSpend
from bot.model.settings import Settings
from tests.follow_up.timeline import OFFER, WIDEN, Run, Timeline, at, halved


def each_month(edit):
    return lambda bill: replace(bill, months=tuple(map(edit, bill.months)))


@pytest.mark.parametrize(
    ("bill", "source"),
    [({"tag": "prod"}, "instance_ids"), ({"ids": False, "tag": "prod"}, "pool_tag"),
     ({"ids": False, "tag": ""}, "pool_tag"), ({"ids": False, "tag": "staging"}, "rates"),
     ({"ids": False}, "rates")],
)  # fmt: skip
def test_a_flat_load_gives_the_true_saving_from_the_best_source(bill, source):
    timeline = Timeline(**bill)
    state = timeline.until(14)
    found = state.measurement
    assert (state.billed_monthly_saving, found.raw_saving, found.source) == (292, 292, source)
    assert (found.days, found.before.monthly, found.after.monthly) == (7, 584, 292)
    assert timeline.stages == {"live": 0.5, "measured": 11.5}
    assert not state.daily_usage.days


@pytest.mark.parametrize(
    ("after", "raw", "adjusted"),
    [
        (Run(4, start=1, cpu=2), 0, 0),  # doubled, for which the old nodes had room
        (Run(4, start=1, cpu=3.4), 0, 0),  # just
        (Run(8, start=1, cpu=3.4, instance_type="m6i.large"), 0, 584),  # twice what they hold
        (Run(2, start=1), 292, 0),  # halved, and packed no better
        (Run(5, start=1, cpu=0.8), -146, -146),
        (Run(2, start=1, cpu=2, memory=4), 292, 292),  # more memory, of which there was plenty
        (Run(4, start=1, memory=27.2), 0, 584),  # so much more that it would fill the nodes first
    ],
)
def test_the_saving_allows_for_the_load(after, raw, adjusted):
    state = Timeline([Run(4, end=1), after]).until(12)
    assert (state.measurement.raw_saving, state.billed_monthly_saving) == (raw, adjusted)


def test_the_days_of_settling_do_not_count():
    assert Timeline([*halved(), Run(9, 1, 2.4, cpu=0)]).until(12).billed_monthly_saving == 292


def test_a_lagging_bill_is_waited_for_after_the_history_has_moved_on():
    timeline = Timeline(lag=15)
    assert timeline.until(26).stage == "live"
    state = timeline.until(27)
    assert (state.billed_monthly_saving, state.measurement.source) == (292, "instance_ids")


def test_a_restated_bill_counts_until_the_measurement_and_not_after_it():
    timeline = Timeline(price=lambda day, today: Decimal("0.9") if 8 < today < 12 else 1)
    state = timeline.until(12)
    assert state.billed_monthly_saving == Decimal("262.80")
    timeline.review(13)
    assert timeline.state == state


@pytest.mark.parametrize("ids", [True, False])
def test_each_side_has_the_prices_of_its_own_days(ids):
    state = Timeline(ids=ids, price=lambda day, today: 2 if day > 0 else 1).until(12)
    assert state.billed_monthly_saving == 0


def test_ids_that_begin_partway_are_not_taken_for_free_days():
    def late(month):
        return replace(month, spend=tuple(row for row in month.spend if row.day > at(-3).date()))

    state = Timeline(edit_bill=each_month(late)).until(12)
    assert (state.billed_monthly_saving, state.measurement.source) == (292, "rates")


@pytest.mark.parametrize(
    ("cluster", "ids", "source"), [("", False, "rates"), ("prod", True, "pool_tag")]
)
def test_a_tag_with_more_hours_than_the_reports_counts_only_with_its_cluster(cluster, ids, source):
    def more(month):
        days = {row.day for row in month.usage}
        extra = (PoolSpend(d, cluster, "general", "spot", Decimal(48), Decimal(9)) for d in days)
        return replace(month, pools=(*month.pools, *extra))

    state = Timeline(ids=ids, tag=cluster, edit_bill=each_month(more)).until(12)
    assert (state.billed_monthly_saving, state.measurement.source) == (292, source)


def test_a_monthly_bill_gives_only_its_rates():
    def undivided(month):
        rows = tuple(replace(row, day=month.month) for row in month.usage)
        return replace(month, usage=rows, granularity="monthly")

    state = Timeline(edit_bill=each_month(undivided)).until(12)
    assert (state.billed_monthly_saving, state.measurement.source) == (292, "rates")


def test_the_fee_on_each_node_counts_as_in_the_prediction():
    state = Timeline(settings=Settings(node_fee_hourly=0.1)).until(12)
    assert state.billed_monthly_saving == 292 + 2 * 73
    assert state.measurement.after.monthly_fees == 2 * 73


@pytest.mark.parametrize(
    ("covered_nodes", "after", "saving"),
    [
        (1, Run(2, start=1, cpu=2), 292),
        (3, Run(2, start=1, cpu=2), 146),
        (4, Run(2, start=1, cpu=2), 0),
        (4, Run(4, start=1, spot=True), -146),
        (4, Run(4, start=1, cpu=6.8), 584),  # the old pool would have outgrown the plan
        (4, Run(1, start=1, cpu=2), 0),  # and here it would have left it unused too
    ],
)
def test_what_a_savings_plan_still_charges_is_not_saved(covered_nodes, after, saving):
    state = Timeline([Run(4, end=1), after], plan=Decimal("4.8") * covered_nodes).until(12)
    assert (state.billed_monthly_saving, state.measurement.source) == (saving, "commitments")


def widened(runs, **fields):
    return Timeline(runs, prediction=replace(OFFER, changes=(WIDEN,)), **fields)


def test_a_saving_that_comes_as_nodes_expire_is_waited_for():
    timeline = widened([Run(4, end=21), Run(4, start=21, instance_type="m6i.large")])
    assert timeline.until(30).stage == "live"
    state = timeline.until(33)
    assert (state.billed_monthly_saving, state.measurement.old_nodes_ran) == (292, False)


def test_a_saving_that_has_arrived_does_not_wait_for_the_last_old_node():
    state = widened([*halved(), Run(1)]).until(12)
    assert (state.billed_monthly_saving, state.measurement.old_nodes_ran) == (292, True)


def test_nodes_that_never_expire_are_not_waited_for():
    state = widened([Run(4)], expire_after="Never").until(12)
    assert (state.billed_monthly_saving, state.measurement.old_nodes_ran) == (0, True)


@pytest.mark.parametrize("down", [(1, 8), (4.6, 11.6), (6, 15)])
def test_days_lost_while_the_server_was_down_are_made_up(down):
    state = Timeline(down=down).until(28)
    assert (state.billed_monthly_saving, state.measurement.days) == (292, 7)


def test_a_short_baseline_is_compared_with_the_same_days_of_the_week():
    found = Timeline(first_report=-2.5).until(12).measurement
    assert (found.saving, found.days) == (292, 2)
    assert found.before.first_day.weekday() == found.after.first_day.weekday()


def test_one_report_a_day_is_enough():
    assert Timeline(first_report=-8.5, hours_apart=24).until(12).billed_monthly_saving == 292


def test_reports_without_pods_are_not_taken_for_a_lighter_load():
    timeline = Timeline(kinds=lambda day: ("Node", "NodePool", *["Pod"] * (not 4 < day < 6)))
    assert timeline.until(20).billed_monthly_saving == 292


def in_another_region(month):
    return replace(month, usage=tuple(replace(row, region="eu-west-1") for row in month.usage))


def test_a_bill_that_stops_gives_the_days_that_it_has_in_the_end():
    def stopped(month):
        return replace(month, usage=tuple(row for row in month.usage if row.day <= at(7).date()))

    timeline = Timeline(edit_bill=each_month(stopped))
    state = timeline.until(43)
    assert (state.billed_monthly_saving, state.measurement.days) == (292, 3)
    assert timeline.stages["measured"] == 42.5


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"lag": None}, "no bill"),
        ({"lag": 45}, "does not cover"),
        ({"silent": 2}, "once the pool had settled"),
        ({"down": (0.3, 9)}, "week before the merge"),
        ({"runs": [Run(4, cpu=0, memory=0)]}, "no requests"),
        ({"prediction": replace(OFFER, currency="CNY")}, "now in `USD`"),
        (
            {"ids": False, "edit_bill": each_month(in_another_region)},
            "no rate for the pool's nodes of type `m6i.xlarge`",
        ),
    ],
)  # fmt: skip
def test_what_cannot_be_measured_ends_with_a_reason_and_no_figure(fields, reason):
    state = Timeline(**fields).until(43)
    assert (state.stage, state.billed_monthly_saving) == ("measured", None)
    assert reason in state.why_unmeasured


def test_a_thousand_nodes_are_kept_in_a_few_kilobytes():
    runs = [Run(125, day, day + 1) for day in range(-7, 1)]
    state = Timeline(runs, lag=None).until(0.5)
    assert len(state.daily_usage.days) == 7
    assert len(msgspec.json.encode(state)) < 10_000
