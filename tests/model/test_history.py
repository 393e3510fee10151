from datetime import timedelta
from functools import reduce

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from bot.model import wire
from bot.model.history import History, merged
from bot.model.report import Event, VolumeUsage
from bot.model.samples import samples, worth_keeping
from tests.support.objects import NOW, node, pod, report

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def at(hours_ago, *objects, **fields):
    return replace(report(*objects), taken_at=NOW - hours_ago * HOUR, **fields)


def interrupted(count=1, **place):
    return Event(
        "SpotInterrupted",
        "Node",
        "b",
        "warned",
        NOW - 9 * HOUR,
        NOW - 9 * HOUR + count * HOUR,
        count,
        **place,
    )


def used(days_ago, gib):
    return VolumeUsage("default", "data", NOW - days_ago * DAY, gib)


GONE = replace(report(node("b")).nodes[0], deleted_at=NOW - 8 * HOUR)
REPORTS = [
    at(300, node("old"), pod(on="old"), volume_usage=(used(40, 1), used(12, 2))),
    at(10, node("a"), node("b"), pod(on="b"), volume_usage=(used(0, 5),)),
    at(8, node("a"), pod(), departed=(GONE,), events=(interrupted(node="b", pool="general"),)),
    at(
        7,
        node("a", unschedulable=True),
        pod(cpu="2"),
        events=(interrupted(2),),
        volume_usage=(used(0, 4),),
    ),
]


@given(st.permutations(REPORTS + REPORTS[1:3]))
def test_reports_sent_twice_late_or_out_of_order_give_the_same_history(reports):
    def stored(history, new):
        return wire.decode(wire.encode(merged([history, History.of([new])])), History, "it")

    assert reduce(stored, reports, History()) == History.of(REPORTS)


def test_a_node_keeps_its_last_state_and_the_time_that_it_went():
    a, b = History.of(REPORTS).nodes
    assert (a.cordoned, a.requested.cpu_millis, a.gone_at) == (True, 2000, None)
    assert (b.requested.cpu_millis, b.seen_at) == (100, NOW - 8 * HOUR)


def test_a_reused_name_is_another_node():
    assert len(History.of([at(5, node(age=DAY)), at(0, node(age=HOUR))]).nodes) == 2


def test_an_event_counts_once_and_keeps_the_pool_that_an_earlier_report_knew():
    assert History.of(REPORTS).events == (interrupted(2, node="b", pool="general"),)


def test_volumes_keep_each_days_peak_for_thirty_days():
    assert History.of(REPORTS).volumes == (used(12, 2), used(0, 5))


def week(cores_at):
    nodes = [node("a", pool="day"), node("b", pool="night")]
    return History.of(
        at(
            hour,
            nodes,
            [pod(on, on, cpu=str(cores)) for on, cores in zip("ab", cores_at(hour), strict=True)],
        )
        for hour in range(8 * 24)
    )


def test_samples_hold_each_pools_own_peak_and_trough():
    history = week(lambda hour: ({100: 9, 50: 1}.get(hour, 3), 8 if hour == 30 else 2))
    assert samples(history) == [NOW - hours * HOUR for hours in (100, 50, 30, 0)]
    assert set(samples(history)) <= worth_keeping(history)


def test_a_steady_cluster_needs_one_report_for_each_settled_day():
    history = week(lambda hour: (3, 2))
    assert samples(history) == [NOW]
    assert len(worth_keeping(history)) == 6 + 24 + 13
