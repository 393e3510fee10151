"""From Terraform's text to the plan."""

from datetime import date
from decimal import Decimal
from itertools import count

import pytest

from bot.model import keys
from bot.model.bill import CoveredSpend
from bot.review.plan import plan_for
from tests.review.plan.plans import STALE_AFTER, week_of, with_host_data
from tests.support.objects import (
    ZONES,
    bound_volume,
    cluster_autoscaler,
    expression,
    group_node,
    mounts,
    node,
    node_class,
    node_pool,
    pdb,
    pod,
    replicas,
    workload,
)
from tests.support.reviews import bill, earlier
from tests.support.terraform import LIVE, MODULE, RESOURCE, difference, having

SCALED = cluster_autoscaler()
FIXED = workload("Deployment", "other")  # the report shows Deployments, and no autoscaler
FARGATE = node(
    "fargate",
    pool=None,
    labels={keys.COMPUTE_TYPE: "fargate"},
    taints=[{"key": "fargate", "effect": "NoSchedule"}],
)
LARGER = ("m6i.xlarge", "m6i.2xlarge")
SMALLER = ("m6i.xlarge", "m6i.large")


def busy(names="abc"):
    """Each node is three quarters full."""
    nodes = [group_node(name, group=LIVE, zone=ZONES[i % 3]) for i, name in enumerate(names)]
    return [nodes, replicas("web", names * 2, cpu="1500m")]


@pytest.fixture
def plan(tmp_path):
    """The group's part of a plan. A node that takes no pod keeps it from being the only one."""
    runs = count()

    def run(before, after, *objects, alone=False, **options):
        objects = [*(objects or (SCALED, busy())), [] if alone else FARGATE]
        cluster, reports = week_of(objects, **options)
        whole = difference(tmp_path / str(next(runs)), cluster.report, before, after)
        found = plan_for("prod", whole, cluster, STALE_AFTER, reports)
        run.unknown, run.conclusion = found.unknown, found.conclusion
        return next(pool for pool in found.pools if pool.name == LIVE)

    return run


def levels(found):
    return {effect.code: effect.level for effect in found.effects}


def said(found):
    return {effect.code: effect.detail for effect in found.effects}


def failures(found):
    return [effect.code for effect in found.effects if effect.level == "failure"]


def test_f15_a_new_type_replaces_every_node_whatever_the_pdbs(plan):
    found = plan(
        RESOURCE, RESOURCE.replace("m6i.xlarge", "m6i.2xlarge"), SCALED, busy(), pdb("web")
    )
    assert "replaces all 3 nodes at once, and PDBs will not stop it" in found.effects[0].detail
    assert "kubectl drain" in said(found)["destroy-before-create"]
    assert "`default/web`" in said(found)["pdb-overridden"]
    assert (found.nodes_replaced, failures(found)) == (3, [])
    assert found.monthly_change == 2 * 292 - 3 * 146


def test_f15_the_module_creates_first_and_spot_is_priced_from_the_bill(plan):
    prices = bill(spot={"m6i.xlarge": "0.1"})
    found = plan(MODULE, having(MODULE, 'capacity_type = "SPOT"'), bill=prices)
    assert "destroy-before-create" not in said(found)
    assert (found.nodes_replaced, found.monthly_change) == (3, -3 * 73)


def test_usage_that_a_commitment_pays_for_is_no_saving(plan):
    covered = CoveredSpend(date(2026, 9, 7), "us-east-1", "m6i", "compute_plan", Decimal(100))
    prices = bill(spot={"m6i.xlarge": "0.1"}, covered=(covered,))
    found = plan(MODULE, having(MODULE, 'capacity_type = "SPOT"'), bill=prices)
    assert found.monthly_change == 3 * 73
    assert "$438.00" in said(found)["stranded-commitments"]


def test_a_cost_with_no_rate_is_unknown_with_the_reason(plan):
    found = plan(MODULE, having(MODULE, 'capacity_type = "SPOT"'))
    assert found.monthly_change is None
    assert "`m6i.xlarge spot`" in plan.unknown[0]


def test_stranding_the_pods_is_no_saving(plan):
    found = plan(MODULE, MODULE.replace(*SMALLER), SCALED, group_node(group=LIVE), pod(cpu="3"))
    assert (failures(found), found.monthly_change) == (["stranded"], None)


def test_a_fixed_name_collides_when_terraform_creates_first(plan):
    text = having(MODULE, f'name = "{LIVE}"\nuse_name_prefix = false')
    assert failures(plan(text, text.replace(*SMALLER))) == ["name-collision"]


def test_f18_any_apply_resets_a_group_that_the_autoscaler_has_grown(plan):
    found = plan(RESOURCE, having(RESOURCE, 'tags = { a = "b" }'), SCALED, busy("abcdef"))
    reset = said(found)["size-reset"]
    assert "`desired_size` is 3 and the group runs 6 nodes" in reset
    assert "removes 3 nodes" in reset
    assert "Today's pods need 6" in reset
    assert failures(found) == []


def test_f18_an_apply_for_another_group_resets_this_one_too(plan):
    more = RESOURCE + RESOURCE.replace("workers", "batch")
    assert "size-reset" in said(plan(RESOURCE, more, SCALED, busy("abcdef")))


@pytest.mark.parametrize(
    "text",
    [MODULE, having(RESOURCE, "lifecycle { ignore_changes = [scaling_config[0].desired_size] }")],
)
def test_f18_an_ignored_size_is_not_reset(plan, text):
    found = plan(text, text.replace("= 3", "= 2"), SCALED, busy("abcdef"))
    assert set(said(found)) == {"in-place", "ignored-size", "cost"}


def test_f18_a_replacement_starts_at_the_written_size(plan):
    found = plan(MODULE, having(MODULE, 'capacity_type = "SPOT"'), SCALED, busy("abcdef"))
    assert "Raise `desired_size` to 6" in said(found)["starts-small"]


@pytest.mark.parametrize(
    ("others", "expected"),
    [([], ["no-room"]), ([node_pool(), node_class()], []), ([group_node("z", group="spare")], [])],
)
def test_a_maximum_below_the_need_fails_only_if_nothing_else_takes_the_pods(plan, others, expected):
    after = RESOURCE.replace("= 3", "= 2").replace("= 10", "= 2")
    found = plan(RESOURCE, after, SCALED, busy(), others)
    assert failures(found) == expected
    assert "`max_size` is 2, and today's pods need 3 nodes" in " ".join(said(found).values())


@pytest.mark.parametrize(("autoscaler", "expected"), [(FIXED, ["no-room"]), (SCALED, [])])
def test_smaller_nodes_need_an_autoscaler_to_add_more(plan, autoscaler, expected):
    assert failures(plan(MODULE, MODULE.replace(*SMALLER), autoscaler, busy())) == expected


def test_eks_rejects_a_minimum_above_the_live_size(plan):
    found = plan(MODULE, MODULE.replace("= 1\n", "= 5\n"))
    assert "a `min_size` of 5" in said(found)["size-out-of-bounds"]
    assert (found.monthly_change, failures(found)) == (2 * 146, [])


def test_a_rolling_update_names_its_pace_and_what_stalls_or_suffers(plan):
    alone, job = pod("solo-0", "a"), pod("report-0", "b", owner="Job")
    found = plan(MODULE, MODULE.replace("1.31", "1.32"), SCALED, busy(), pdb("web"), alone, job)
    assert "3 of 3 nodes will be replaced in a rolling update, 33%" in said(found)["rolling-update"]
    assert "`default/web`" in said(found)["update-stalls"]
    assert "solo" in said(found)["one-replica"]
    assert "report" in said(found)["lost-work"]
    assert found.monthly_change == 0


def test_a_no_execute_taint_evicts_without_replacing(plan):
    found = plan(MODULE, having(MODULE, 'taints = [{ key = "a", effect = "NO_EXECUTE" }]'))
    assert found.nodes_replaced == 0
    assert "evicts 6 pods" in said(found)["taint-evicts"]


def test_deleting_the_only_group_leaves_its_pods_no_room(plan):
    found = plan(MODULE, MODULE[: MODULE.index("  eks_managed")] + "}\n")
    assert (found.action, failures(found)) == ("delete", ["stranded"])


def test_a_new_key_is_a_new_group_that_nothing_waits_for(plan):
    found = plan(MODULE, MODULE.replace("workers = {", "main = {"))
    assert found.nodes_replaced == 3
    assert "without waiting" in said(found)["address-changed"]
    assert (found.monthly_change, failures(found)) == (0, [])


def test_an_invalid_group_fails_and_says_nothing_else(plan):
    assert set(said(plan(MODULE, MODULE.replace("m6i", "m7g")))) == {"invalid-group"}


def test_f16_types_of_several_sizes_are_flagged(plan):
    assert "mixed-shapes" in said(plan(MODULE, MODULE.replace('"m6i', '"m6i.large", "m6i')))


def test_a_type_that_nodeopt_lacks_is_a_doubt_and_no_failure(plan):
    found = plan(MODULE, MODULE.replace("m6i", "m99z"))
    assert failures(found) == []
    assert "`m99z.xlarge`" in plan.unknown[0]


def test_replacing_in_place_is_unsafe_for_stateful_sets_the_only_group_and_a_destroy_first(plan):
    rules = {"stateful-at-once", "only-pool", "destroy-before-create"}
    larger, broker = MODULE.replace(*LARGER), replicas("kafka", "abc", owner="StatefulSet")
    assert not rules & set(levels(plan(MODULE, larger)))
    assert rules & set(levels(plan(MODULE, larger, SCALED, busy(), broker))) == {"stateful-at-once"}
    assert rules & set(levels(plan(MODULE, larger, alone=True))) == {"only-pool"}
    assert rules & set(levels(plan(RESOURCE, RESOURCE.replace(*LARGER)))) == {
        "destroy-before-create"
    }
    rolled = plan(MODULE, MODULE.replace("1.31", "1.32"), SCALED, busy(), broker, alone=True)
    assert not rules & set(levels(rolled))


def test_destroying_the_only_group_first_leaves_no_node(plan):
    assert failures(plan(RESOURCE, RESOURCE.replace(*LARGER), alone=True)) == ["no-node-left"]
    assert failures(plan(MODULE, MODULE.replace(*LARGER), alone=True)) == []


@pytest.mark.parametrize(("most", "is_lower"), [(19, True), (20, False)])
def test_smaller_nodes_need_a_higher_maximum(plan, most, is_lower):
    found = plan(MODULE, MODULE.replace(*SMALLER).replace("= 10", f"= {most}"))
    assert ("lower-ceiling" in levels(found)) == is_lower


@pytest.mark.parametrize(("cpu", "is_tight"), [("1", True), ("500m", False)])
def test_a_group_with_no_autoscaler_keeps_room_to_lose_a_node(plan, cpu, is_tight):
    nodes, _ = busy()
    found = plan(MODULE, MODULE.replace(*SMALLER), FIXED, nodes, replicas("web", "abc", cpu=cpu))
    assert ("no-spare-room" in levels(found)) == is_tight


@pytest.mark.parametrize(("most", "expected"), [(4, ["no-room"]), (6, [])])
def test_a_maximum_below_noons_need_fails_at_night(plan, most, expected):
    noon = earlier(12, SCALED, busy("abcdef"))
    assert failures(plan(MODULE, MODULE.replace("= 10", f"= {most}"), earlier=[noon])) == expected


def test_new_settings_for_updates_pass_whatever_the_pods(plan):
    unreadable = pod("db-0", volumes=mounts("unlisted"))
    once_larger = earlier(12, SCALED, busy("abcdefghijkl"))
    after = having(MODULE, "update_config = { max_unavailable = 2 }")
    found = plan(MODULE, after, SCALED, busy(), unreadable, earlier=[once_larger])
    assert (plan.unknown, set(levels(found).values())) == ((), {"notice"})


@pytest.mark.parametrize(
    ("types", "pods", "expected"),
    [
        ('"m6i.xlarge"', [], {"few-spot-types"}),
        ('"m6i.xlarge", "m6a.xlarge"', [], set()),
        ('"m6i.xlarge", "m6a.xlarge"', pod("db-0", owner="StatefulSet"), {"spot-unsafe"}),
        ('"m6i.2xlarge", "m6a.2xlarge"', [], {"bundled"}),
    ],
)
def test_a_group_that_goes_to_spot_is_judged_as_a_pool_is_but_needs_no_queue(
    plan, types, pods, expected
):
    after = having(MODULE, 'capacity_type = "SPOT"').replace('"m6i.xlarge"', types)
    rules = {"few-spot-types", "spot-unsafe", "bundled", "no-interruption-queue"}
    assert rules & set(levels(plan(MODULE, after, SCALED, busy(), pods))) == expected


@pytest.mark.parametrize(("nodes", "level"), [("abc", "failure"), ("a", "warning"), ("", None)])
def test_a_lower_desired_size_takes_nodes_whatever_they_hold(plan, nodes, level):
    data = replicas("db", nodes, **with_host_data())
    found = plan(RESOURCE, RESOURCE.replace("= 3", "= 2"), SCALED, busy()[0], pod(), data)
    assert (levels(found).get("host-data"), found.nodes_drained > 0) == (level, True)


@pytest.mark.parametrize(("skips", "level"), [("false", "warning"), ("true", None)])
def test_a_lower_minimum_lets_the_autoscaler_take_data_that_it_does_not_skip(plan, skips, level):
    autoscaler = cluster_autoscaler(f"--skip-nodes-with-local-storage={skips}")
    data = pod("db-0", **with_host_data())
    found = plan(MODULE.replace("= 1\n", "= 3\n"), MODULE, autoscaler, busy()[0], data)
    assert levels(found).get("host-data") == level


def test_a_rolling_update_takes_a_local_volume_whatever_its_pod_says(plan):
    volume = bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True)
    data = pod("db-0", volumes=mounts("disk"), annotations={keys.SAFE_TO_EVICT: "false"})
    found = plan(MODULE, MODULE.replace("1.31", "1.32"), SCALED, busy(), volume, data)
    assert levels(found)["local-volume"] == "failure"
