from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from bot.model import keys
from bot.model.bill import CoveredSpend, UncoveredSpend, UnusedCommitment
from bot.model.commitments import FreedUsage
from bot.pricing.commitments import Commitments
from tests.levers.clusters import QUEUE
from tests.support.objects import FAMILY, node, node_pool, replicas
from tests.support.reviews import (
    bill,
    changes_of,
    codes_of,
    opportunities_in,
    pool_review,
    review,
    usage,
)

DAY, RATE = date(2026, 9, 7), Decimal("0.192")
M6I = ("us-east-1", "m6i")


def committed(
    nodes, uncovered=0, *, kind="compute_plan", beside="m6i", spot="0.07", by_hour=(), **month
):
    """`nodes` m6i.xlarge are covered, and as many as `uncovered` of the family `beside` are not."""
    covered = (CoveredSpend(DAY, *M6I, kind, 24 * RATE * nodes),)
    others = (UncoveredSpend(DAY, "us-east-1", beside, 24 * RATE * uncovered, by_hour),)
    return bill(
        {"m6i.xlarge": RATE}, {"m6i.xlarge": spot}, covered=covered, uncovered=others, **month
    )


def nodes_stranded(account, removed):
    return (
        Commitments(account).stranded({family: n * RATE * 730 for family, n in removed.items()})
        / RATE
        / 730
    )


@pytest.mark.parametrize(("uncovered", "stranded"), [(0, 2), (1, 1), (4, 0)])
def test_removed_usage_is_saved_only_as_far_as_uncovered_usage_goes(uncovered, stranded):
    assert nodes_stranded(committed(10, uncovered, beside="c5"), {M6I: 2}) == stranded


@pytest.mark.parametrize(
    ("kind", "stranded"), [("compute_plan", 0), ("reserved", 2), ("instance_plan", 2)]
)
def test_leaving_a_family_strands_only_its_own_commitments(kind, stranded):
    assert nodes_stranded(committed(10, kind=kind), {M6I: 2, ("us-east-1", "c6i"): -2}) == stranded


@pytest.mark.parametrize("by_hour", [(), (2 * RATE,) * 24], ids=["daily", "hourly"])
@pytest.mark.parametrize(("hour", "stranded"), [(0, 0), (6, 0.5), (None, 2)])
def test_another_change_takes_room_only_until_the_bill_shows_it(by_hour, hour, stranded):
    shown_from = None if hour is None else datetime.combine(DAY, time(hour), UTC)
    elsewhere = (FreedUsage(*M6I, 2 * RATE * 730, shown_from),)
    commitments = Commitments(committed(10, 2, by_hour=by_hour), freed_elsewhere=elsewhere)
    assert commitments.stranded({M6I: 2 * RATE * 730}) / RATE / 730 == stranded


def test_an_hourly_bill_shows_the_hours_with_no_room():
    by_day = (Decimal(0),) * 12 + (4 * RATE,) * 12
    assert nodes_stranded(committed(10, 2, by_hour=by_day), {M6I: 2}) == 1


def test_an_unused_commitment_on_a_daily_bill_means_no_room():
    unused = (UnusedCommitment("compute_plan", "", "", Decimal(5)),)
    assert nodes_stranded(committed(10, 4, unused_commitments=unused), {M6I: 2}) == 2


@pytest.mark.parametrize("kind", ["compute_plan", "instance_plan", "reserved"])
@pytest.mark.parametrize(
    ("cost", "by_hour", "idle_hours"),
    [
        ("0.01", (), 0),
        ("1.152", (), 6),
        ("0.24", ["0.01"] * 24, 0),
        ("6", ["1"] * 6 + ["0"] * 18, 6),
    ],
    ids=["a cent", "a day's sum", "a cent in each hour", "six idle hours"],
)
def test_an_unused_commitment_counts_by_its_amount_and_its_hours(kind, cost, by_hour, idle_hours):
    scope = ("", "") if kind == "compute_plan" else M6I
    unused = UnusedCommitment(kind, *scope, Decimal(cost), DAY, tuple(map(Decimal, by_hour)))
    account = committed(10, 4, kind=kind, unused_commitments=(unused,))
    assert nodes_stranded(account, {M6I: 2}) == pytest.approx(Decimal(2) * idle_hours / 24)


def test_the_partial_days_at_the_end_of_a_bill_strand_nothing():
    days = [date(2026, 9, day) for day in range(1, 6)]
    account = bill(
        {},
        extra=[usage("m6i.xlarge", RATE, day=day.day) for day in days],
        covered=tuple(CoveredSpend(day, *M6I, "compute_plan", 24 * RATE * 6) for day in days),
        uncovered=tuple(UncoveredSpend(day, *M6I, 24 * RATE * 4) for day in days[:-1]),
        unused_commitments=(UnusedCommitment("compute_plan", "", "", Decimal(9), days[-2]),),
    )
    assert nodes_stranded(account, {M6I: 2}) == 0


def full(name="general", hosts="ab"):
    pods = replicas(name, hosts, cpu="3500m", memory="13Gi", nodeSelector={keys.NODE_POOL: name})
    pool = node_pool(name, {FAMILY: ["m6i", "m6a", "m7i"]})
    return [pool, [node(host, pool=name) for host in hosts], pods]


@pytest.mark.parametrize("spot", ["0.14", "0.07"])
def test_a_fully_covered_pool_is_not_moved_to_spot(spot):
    pool = pool_review(full(), QUEUE, bill=committed(2, spot=spot))
    assert (pool.recommendation, pool.reasons[0].code) == (None, "all-stranded")
    assert "$280.32" in pool.declined


def test_only_the_uncovered_hours_count_and_the_stranded_amount_is_stated():
    advice = pool_review(full(), QUEUE, bill=committed(1, 1)).recommendation
    assert (advice.monthly_saving, advice.stranded_monthly) == (Decimal("37.96"), Decimal("140.16"))
    assert "stranded-commitments" in codes_of(advice.notes)


def test_other_usage_that_absorbs_the_commitment_restores_the_saving():
    assert pool_review(
        full(), QUEUE, bill=committed(2, 5, beside="c5")
    ).recommendation.monthly_saving == Decimal("178.12")


def test_all_pools_share_one_allowance():
    cluster = [full("one", "ab"), full("two", "cd"), QUEUE]
    found = review(cluster, bill=committed(4, 2, beside="c5"))
    assert [codes_of(pool.reasons) for pool in found.pools] == [[], ["all-stranded"]]
    saving = found.pools[0].recommendation.monthly_saving
    assert opportunities_in(found) == {("spot", "proposed"): saving, ("spot", "blocked"): 0}
    assert found.savings.proposed_monthly == found.savings.possible_monthly == saving


def test_a_later_proposal_is_net_of_the_larger_ones():
    cluster = [full("one", "ab"), full("two", "cd"), QUEUE]
    found = review(cluster, bill=committed(4, 3, beside="c5"))
    first, second = (pool.recommendation for pool in found.pools)
    assert (first.monthly_saving, second.monthly_saving) == (Decimal("178.12"), Decimal("37.96"))
    assert "shared-commitments" in codes_of(second.notes)
    assert opportunities_in(found) == {("spot", "proposed"): found.savings.proposed_monthly}
    assert found.savings.proposed_monthly == first.monthly_saving + second.monthly_saving


def test_a_pool_keeps_the_family_that_its_reservations_cover():
    cluster = [node_pool(), node("a"), replicas("render", "a", cpu="3500m", memory="3Gi")]
    assert FAMILY in changes_of(pool_review(cluster, bill=committed(1, 1, beside="c5", spot="9")))
    pool = pool_review(cluster, bill=committed(1, 1, beside="c5", kind="reserved", spot="9"))
    assert (pool.recommendation, pool.reasons[0].code) == (None, "all-stranded")


def test_days_before_a_new_commitment_give_no_room():
    account = bill(
        extra=[usage("m6i.xlarge", RATE, day=6)],
        covered=(CoveredSpend(DAY, *M6I, "compute_plan", 24 * RATE * 6),),
        uncovered=(UncoveredSpend(date(2026, 9, 6), *M6I, 24 * RATE * 6),),
    )
    assert nodes_stranded(account, {M6I: 2}) == 2


def test_windows_usage_cannot_take_up_a_linux_reservation():
    account = bill(
        {},
        extra=[
            usage("m6i.xlarge", RATE, "reserved"),
            usage("m6i.8xlarge", "3", platform="windows"),
        ],
        covered=(CoveredSpend(DAY, *M6I, "reserved", 24 * RATE * 6),),
        uncovered=(UncoveredSpend(DAY, *M6I, Decimal(72)),),
    )
    assert nodes_stranded(account, {M6I: 2}) == 2
