import pytest

from bot.model import keys
from tests.review.plan.plans import (
    NODES,
    ROLLS,
    SHOP,
    WEB,
    change,
    claim,
    codes,
    edit,
    plan,
    requiring,
    said,
    subjects,
)
from tests.support.objects import FAMILY, SIZE, ZONES, node, node_class, node_pool, pdb, pod

FLEX = "karpenter.k8s.aws/instance-capability-flex"
SOFT = [{"key": key, "effect": "PreferNoSchedule"} for key in "xy"]
HELD = pod("train-0", "a", annotations={keys.DO_NOT_DISRUPT: "true"})


def replaced(found):
    return found.pools[0].nodes_replaced


def test_f08_a_label_that_older_node_claims_lack_drifts_them():
    nodes = [node(f"n{index}") for index in range(20)]
    claims = [claim(one, without=[FLEX] * (index < 12)) for index, one in enumerate(nodes)]
    found = plan(requiring({FLEX: ["false"]}), node_pool(), node_class(), nodes, claims)
    assert (found.conclusion, replaced(found)) == ("neutral", 12)
    assert said(found, "drift").startswith("12 of 20 nodes will be replaced")
    assert "missing from 12 NodeClaims" in said(found, "drift")
    assert "2 nodes at all hours" in said(found, "pace")
    assert "6 rounds" in said(found, "pace")


def test_f08_adding_values_replaces_nothing_and_passes():
    found = plan(requiring({FAMILY: ["m6i", "m7i"]}), SHOP, list(map(claim, NODES)))
    assert (found.conclusion, replaced(found)) == ("success", 0)
    assert said(found, "no-drift") == "0 of 3 nodes will be replaced."


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        (ROLLS, "labels"),
        ({"template": {"taints": SOFT}}, "taints"),
        ({"template": {"startupTaints": SOFT}}, "startupTaints"),
        ({"template": {"expireAfter": "Never"}}, "expireAfter"),
        ({"template": {"terminationGracePeriod": "1h"}}, "terminationGracePeriod"),
    ],
)
def test_a_hashed_field_drifts_every_node(fields, named):
    found = plan(edit(**fields))
    assert replaced(found) == 3
    assert subjects(found, "drift") >= {named}
    assert [line.field for line in found.pools[0].changes] == [named]


@pytest.mark.parametrize(
    "fields", [{"weight": 5}, {"limits": {"cpu": 100}}, {"after": "5m"}, {"policy": "WhenEmpty"}]
)
def test_other_fields_drift_nothing(fields):
    found = plan(edit(**fields))
    assert (found.conclusion, replaced(found)) == ("success", 0)


def test_another_order_or_spelling_drifts_nothing():
    before = node_pool(template={"taints": SOFT, "expireAfter": "1h"})
    after = node_pool(template={"taints": SOFT[::-1], "expireAfter": "60m"}, weight=1)
    assert replaced(plan(change(before, after), before, node_class(), NODES, WEB)) == 0


def test_an_old_spelling_of_a_key_is_read_as_the_standard_one():
    assert replaced(plan(requiring({"failure-domain.beta.kubernetes.io/zone": ZONES[:2]}))) == 1


def test_what_differs_between_git_and_the_cluster_is_said_and_not_blamed():
    found = plan(edit(weight=5), node_pool(**ROLLS), node_class(), NODES, WEB)
    assert (found.conclusion, replaced(found)) == ("neutral", 0)
    assert "replaces 3 more nodes" in said(found, "differs-from-git")


def test_a_change_that_is_live_already_replaces_nothing():
    found = plan(edit(**ROLLS), node_pool(**ROLLS), node_class(), NODES, WEB)
    assert (found.conclusion, replaced(found)) == ("success", 0)
    assert "already-live" in codes(found)


def test_a_node_that_had_drifted_before_is_not_counted():
    found = plan(requiring({FAMILY: ["m6i", "m7i"]}), SHOP, node("old", "m5.xlarge"))
    assert replaced(found) == 0
    assert "1 node had drifted" in said(found, "drifted-already")


def test_a_renamed_pool_loses_all_nodes_at_once_and_its_pods_move():
    found = plan(change(node_pool(), None) + change(None, node_pool("main")))
    assert [(p.action, p.nodes_replaced) for p in found.pools] == [("delete", 3), ("create", 0)]
    assert found.conclusion == "neutral"
    assert "whatever the budgets say" in said(found, "pool-deleted")
    assert "`main`" in said(found, "moves")


def test_a_class_field_drifts_the_nodes_of_every_pool_that_uses_it_once():
    cluster = [SHOP, node_pool("batch"), node("d", pool="batch")]
    of_class = change(node_class(), node_class(userData="echo"))
    found = plan(of_class, cluster)
    assert replaced(found) == 4
    assert "`userData` in EC2NodeClass `default`" in said(found, "drift")
    both = plan(edit(weight=1) + of_class, cluster)
    assert [pool.nodes_replaced for pool in both.pools] == [3, 1]


def test_a_new_ami_may_drift_every_node():
    pinned = node_class(amiSelectorTerms=[{"alias": "al2023@v20260801"}])
    found = plan(change(node_class(), pinned), SHOP, pdb("web"))
    assert (found.conclusion, replaced(found)) == ("neutral", None)
    assert {"may-drift", "pace", "stalled"} <= codes(found)


def test_the_new_budgets_set_the_pace():
    assert "pace" in codes(plan(edit(**ROLLS, budgets=[{"nodes": "100%"}])), "warning")
    closed = [{"nodes": "0", "reasons": ["Drifted"]}]
    assert "drift-blocked" in codes(plan(edit(**ROLLS, budgets=closed)))


def test_pods_that_will_stall_it_are_named_only_on_nodes_that_go():
    found = plan(edit(**ROLLS), SHOP, HELD, pdb("web"))
    assert subjects(found, "stalled") == {"default/train", "default/web"}
    assert "stalled" not in codes(plan(requiring({keys.ZONE: ZONES[:2]}), SHOP, HELD))


def test_no_node_or_pod_is_a_subject():
    opted_out = node("d", annotations={keys.DO_NOT_DISRUPT: "true"})
    found = plan(edit(**ROLLS), SHOP, opted_out, pod("shell-x7k2p", owner=None))
    assert subjects(found, "stalled") == {keys.DO_NOT_DISRUPT}
    assert subjects(found, "lost-work") == {"default/*"}


def test_only_the_grace_period_that_a_node_was_launched_with_ends_a_stall():
    found = plan(edit(template={"terminationGracePeriod": "1h"}), SHOP, HELD)
    assert "only to new nodes" in said(found, "stalled")
    found = plan(edit(**ROLLS), SHOP, HELD, claim(NODES[0], terminationGracePeriod="2h"))
    assert "stalled" not in codes(found)
    assert "`2h`" in said(found, "forced-eviction")


def test_fewer_replicas_of_a_static_pool_remove_nodes():
    before = node_pool(replicas=4)
    found = plan(change(before, node_pool(replicas=3)), before, node_class(), NODES, WEB, node("d"))
    assert "1 of 4 nodes" in said(found, "scaled-down")
    assert (found.conclusion, found.pools[0].monthly_change) == ("neutral", -146)
    assert found.pools[0].nodes_drained == 1


def test_another_pinned_release_drifts_every_node():
    old, new = (node_class(amiSelectorTerms=[{"alias": f"al2023@v2026080{n}"}]) for n in "18")
    assert replaced(plan(change(old, new), node_pool(), old, NODES, WEB)) == 3


def test_new_subnets_are_not_taken_to_cover_todays_zones():
    moved = change(node_class(), node_class(subnetSelectorTerms=[{"id": "subnet-1"}]))
    assert any("new subnets of `general`" in text for text in plan(moved).unknown)


def test_lifting_a_budget_of_zero_replaces_the_nodes_that_had_drifted():
    shut = node_pool(budgets=[{"nodes": "0", "reasons": ["Drifted"]}])
    old = node("old", "m5.xlarge")
    found = plan(change(shut, node_pool()), shut, node_class(), NODES, WEB, old)
    assert (found.conclusion, replaced(found)) == ("neutral", 1)
    assert replaced(plan(edit(budgets=[{"nodes": "2"}]), SHOP, old)) == 0


def test_a_node_that_is_not_ready_uses_up_the_budget_unless_it_is_starting():
    sick = node("d", conditions={"Ready": "False"})
    assert "`d`" in said(plan(edit(**ROLLS), SHOP, sick), "budget-used-up")
    starting = claim(sick)
    starting["status"]["conditions"] = [{"type": "Launched", "status": "True"}]
    assert "pace" in codes(plan(edit(**ROLLS), SHOP, sick, starting))


@pytest.mark.parametrize(("most", "stalls"), [(3, True), (4, False)])
def test_a_static_pool_needs_room_for_one_more_node(most, stalls):
    fields = {"replicas": 3, "limits": {"nodes": most}}
    before = node_pool(**fields)
    found = plan(change(before, node_pool(**fields, **ROLLS)), before, node_class(), NODES, WEB)
    assert ("limits-stall" in codes(found)) == stalls


@pytest.mark.parametrize(("size", "stalls"), [("2xlarge", True), ("xlarge", False)])
def test_a_pool_at_its_limit_can_swap_a_node_only_for_one_no_larger(size, stalls):
    before = node_pool(limits={"cpu": 12})
    after = node_pool("general", {SIZE: [size]}, limits={"cpu": 12}, **ROLLS)
    found = plan(change(before, after), before, node_class(), NODES, WEB)
    assert ("limits-stall" in codes(found)) == stalls
