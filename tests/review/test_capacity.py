"""Nodes over the window, their interruptions and the purchase balance."""

from datetime import timedelta
from decimal import Decimal

from msgspec.structs import replace

from bot.model import keys
from bot.model.bill import UnusedCommitment
from bot.review.capacity.balance import balance_in, balance_of
from bot.review.capacity.node_history import nodes_of
from bot.simulation.interruptions import interruptions_in, interruptions_of
from renderers.capacity import balance_section, interruptions_section, nodes_section
from renderers.document import as_text
from tests.support.objects import NOW, event, group_node, karpenter, node, node_pool, pod, report
from tests.support.reviews import bill, cluster_of, pool_of, review, usage

OLD = timedelta(days=30)
SPOT_BILL = bill(spot={"m6i.xlarge": "0.08"})
WATCHING = [karpenter(INTERRUPTION_QUEUE="queue"), event("Unconsolidatable")]


def spot(name="a", **fields):
    return node(name, capacity_type="spot", age=OLD, **fields)


def reports(hours_ago, *objects):
    seen = report(*objects)
    return [replace(seen, taken_at=NOW - timedelta(hours=hours)) for hours in hours_ago]


def interrupted(name, claim="general-x7k2p", **age):
    return [
        event(reason, on=on, kind=kind, **age)
        for reason in ("SpotInterrupted", "TerminatingOnInterruption")
        for kind, on in (("Node", name), ("NodeClaim", claim))
    ]


def text_of(section):
    text = as_text([section])
    assert max(map(len, text.splitlines())) <= 100
    return " ".join(text.split())


def test_nodes_that_went_are_listed_after_todays_with_how_they_went():
    earlier = reports([1], spot(), spot("lost"), spot("removed"))
    advice = event("SpotRebalanceRecommendation", on="removed")
    pool = pool_of(node_pool(), spot(), pod(), interrupted("lost"), advice, earlier=earlier)
    assert [(each.name, each.status, each.cpu_requested_millis) for each in nodes_of(pool)] == [
        ("a", "Ready", 100),
        ("lost", "Interrupted", None),
        ("removed", "Gone", None),
    ]


def test_a_node_shows_its_taints_cordon_and_opt_out():
    marked = node(
        taints=[{"key": "team", "value": "ml", "effect": "NoSchedule"}],
        unschedulable=True,
        annotations={keys.DO_NOT_DISRUPT: "true"},
    )
    text = text_of(nodes_section(nodes_of(pool_of(node_pool(), marked, node("b"), pod()))))
    assert "a m6i.xlarge On-Demand us-east-1a Ready 3% 1%" in text
    assert (
        "Cordoned: `a`. - Opted out of disruption: `a`. - Tainted `team=ml:NoSchedule`: `a`."
        in text
    )


def test_a_node_group_keeps_the_nodes_of_the_group_that_it_replaced():
    old, new = "web-20231029093419615600000018", "web-20260907093419615600000002"
    earlier = reports([5], group_node("old", group=old), group_node("other", group="api"))
    pool = pool_of(group_node("new", group=new), name=new, earlier=earlier)
    assert [each.name for each in nodes_of(pool)] == ["new", "old"]


def test_the_rate_counts_each_node_once_over_the_spot_node_days_watched():
    earlier = reports(range(1, 48), spot(), spot("lost"), node("steady"))
    pool = pool_of(node_pool(), spot(), WATCHING, interrupted("lost"), earlier=earlier)
    found = interruptions_of(pool)
    assert (found.count, found.spot_node_days, found.per_node_day) == (1, 3.96, 0.2526)
    assert [(day.interrupted, day.terminated) for day in found.days] == [(1, 1)]
    assert interruptions_in(pool.cluster) == found
    assert "1 node interrupted in 4.0 Spot node-days" in text_of(interruptions_section(found))


def test_a_quiet_day_of_reports_proves_zero():
    pool = pool_of(node_pool(), spot(), WATCHING, earlier=reports(range(1, 24), spot()))
    assert (interruptions_of(pool).count, interruptions_of(pool).per_node_day) == (0, 0)


def test_dumps_days_apart_cover_only_an_hour_each():
    found = interruptions_of(pool_of(node_pool(), spot(), WATCHING, earlier=reports([72], spot())))
    assert (found.count, found.per_node_day) == (None, None)
    assert "only 2 hours" in found.why_no_rate


def test_a_lone_dump_ties_a_gone_node_to_its_claim_but_gives_no_rate():
    found = interruptions_of(pool_of(node_pool(), spot(), WATCHING, interrupted("lost")))
    assert [(each.node, each.pool) for each in found.nodes] == [("lost", "general")]
    assert "At least 1 node interrupted. Events last" in text_of(interruptions_section(found))


def test_a_claims_event_long_after_a_nodes_is_another_interruption():
    events = [
        event("SpotInterrupted", on="lost", minutes=40),
        event("SpotInterrupted", on="general-x7k2p", kind="NodeClaim", minutes=5),
    ]
    assert interruptions_in(cluster_of(node_pool(), spot(), events)).count == 2


def test_without_the_queue_no_events_prove_nothing():
    earlier = reports(range(1, 48), spot())
    pool = pool_of(node_pool(), spot(), karpenter(), event("Unconsolidatable"), earlier=earlier)
    assert interruptions_of(pool).count is None
    assert "interruptionQueue" in interruptions_of(pool).why_no_rate


def test_a_node_group_has_no_events_to_count():
    assert interruptions_of(pool_of(group_node(spot=True), WATCHING, name="workers")).count is None


FULL = pod(cpu="3500m", memory="13Gi")


def balance(*objects, bill=SPOT_BILL, **options):
    found = review(node_pool(), node(age=OLD), FULL, *objects, bill=bill, **options)
    return found.pools[0].balance


def test_a_week_of_on_demand_hours_could_move_or_be_committed():
    found = balance(spot("b"), pod("api-0", "b", cpu="3500m", memory="13Gi"))
    assert (found.to_spot.node_hours, found.to_spot.monthly_saving) == (168, Decimal("87.60"))
    assert (found.baseline.uncovered_vcpus, found.baseline.uncovered_monthly_cost) == (4, 146)
    text = text_of(balance_section(found, "USD"))
    assert "Spot fits. 168 On-Demand node hours could move to Spot, and save $88 a month." in text
    assert "50% On-Demand and 50% Spot" in text
    assert "only today's nodes are known" in text


def test_a_node_that_ran_part_of_the_week_is_no_part_of_the_baseline():
    found = balance(node("b", age=timedelta(hours=42)))
    assert (found.to_spot.node_hours, found.baseline.vcpus) == (210, 4)


def test_a_replaced_node_keeps_the_baseline_up():
    earlier = reports([48, 10], node(age=OLD), node("old", age=OLD))
    found = balance(node("new", age=timedelta(hours=10)), earlier=earlier)
    assert (found.window_hours, found.baseline.vcpus, found.notes) == (48, 8, ())


def test_covered_hours_are_not_committed_again():
    covered = usage("m6i.xlarge", "0.2", "savings_plan", hours=72)
    unused = (UnusedCommitment("compute_plan", "", "", Decimal(40)),)
    rates = {"m6i.xlarge": "0.2"}, {"m6i.xlarge": "0.08"}
    found = balance(bill=bill(*rates, extra=[covered], unused_commitments=unused))
    assert (found.coverage, found.baseline.uncovered_vcpus) == (0.75, 1)
    text = text_of(balance_section(found, "USD"))
    assert "strands them" in text
    assert "$40.00 of unused commitment" in text


def test_the_saving_is_the_spot_levers():
    found = review(node_pool(), node(age=OLD), FULL, bill=SPOT_BILL)
    [entry] = found.opportunities
    assert (entry.lever, entry.monthly_saving) == ("spot", found.balance.to_spot.monthly_saving)
    move = balance(bill=bill(spot={"c6i.large": "0.04"})).to_spot
    assert (move.node_hours, move.monthly_saving) == (168, None)


def test_no_bill_or_an_unknown_type_gives_hours_but_no_money():
    for found in (balance(bill=None), balance(node("b", "zz9.huge", age=OLD))):
        assert found.to_spot.node_hours
        assert found.to_spot.monthly_saving is found.baseline.uncovered_monthly_cost is None
        assert found.to_spot.why_no_saving == found.baseline.why_no_cost is not None


def test_the_cluster_adds_up_its_pools_less_those_that_stay_off_spot():
    taints = [{"key": "held", "effect": "NoSchedule"}]
    own = {"nodeSelector": {keys.NODE_POOL: "held"}, "tolerations": [{"operator": "Exists"}]}
    held = [
        node_pool("held", template={"taints": taints}),
        node("b", pool="held", age=OLD, taints=taints),
        pod("lone", "b", owner=None, cpu="3500m", **own),
    ]
    empty = node_pool("empty", template={"taints": taints})
    found = review(node_pool(), node(age=OLD), FULL, held, empty, bill=SPOT_BILL)
    total, pools = found.balance, [pool.balance for pool in found.pools]
    assert (total.to_spot.node_hours, total.to_spot.monthly_saving) == (168, Decimal("87.60"))
    assert (total.baseline.vcpus, total.baseline.uncovered_monthly_cost) == (8, 292)
    text = text_of(balance_section(total, "USD", pools))
    assert "`held` stays off Spot. `default/lone` has no controller" in text


def test_a_report_with_no_date_and_no_nodes_has_an_empty_balance():
    pool = pool_of(node_pool())
    assert balance_in(pool.cluster, [balance_of(pool)]).mix == nodes_of(pool) == ()
