"""From Terraform's text to the plan."""

from datetime import date
from decimal import Decimal

import pytest

from bot.model.bill import CoveredSpend
from bot.impact.group_template import template_after
from bot.review.plan.groups import plan_group
from tests.support.objects import (
    ZONES,
    cluster_autoscaler,
    group_node,
    node_class,
    node_pool,
    pdb,
    pod,
    replicas,
    workload,
)
from tests.support.reviews import BILL, bill, cluster_of
from tests.support.terraform import LIVE, MODULE, RESOURCE, difference, having

SCALED = cluster_autoscaler()
FIXED = workload("Deployment", "other")  # the report shows Deployments, and no autoscaler
SMALLER = ("m6i.xlarge", "m6i.large")


def busy(names="abc"):
    """Each node is three quarters full."""
    nodes = [group_node(name, group=LIVE, zone=ZONES[i % 3]) for i, name in enumerate(names)]
    return [nodes, replicas("web", names * 2, cpu="1500m")]


@pytest.fixture
def plan(tmp_path):
    def run(before, after, *objects, bill=BILL):
        cluster = cluster_of(*(objects or (SCALED, busy())), bill=bill)
        whole = difference(tmp_path, cluster.report, before, after)
        [change] = [each for each in whole.groups if each.name == LIVE]
        found, run.unknown = plan_group(change, cluster, (), whole)
        run.template = template_after(change, cluster)
        return found

    return run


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
    assert "$438.00 of commitments left unused" in said(found)["cost"]


def test_a_cost_with_no_rate_is_unknown_with_the_reason(plan):
    found = plan(MODULE, having(MODULE, 'capacity_type = "SPOT"'))
    assert found.monthly_change is None
    assert "`m6i.xlarge spot`" in said(found)["cost"]


def test_stranding_the_pods_is_no_saving(tmp_path):
    cluster = cluster_of(SCALED, group_node(group=LIVE), pod(cpu="3"))
    whole = difference(tmp_path, cluster.report, MODULE, MODULE.replace(*SMALLER))
    [change] = whole.groups
    assert plan_group(change, cluster, {"default/web-0"}, whole)[0].monthly_change is None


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
    assert [each.key for each in plan.template.taints] == ["a"]


def test_deleting_the_only_group_leaves_its_pods_no_room(plan):
    found = plan(MODULE, MODULE[: MODULE.index("  eks_managed")] + "}\n")
    assert (found.action, failures(found), plan.template) == ("delete", ["no-room"], None)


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
