"""What each fix frees, soft holders, and evictions that should not happen."""

from datetime import date
from decimal import Decimal

import pytest

from bot.model import keys
from bot.model.bill import CoveredSpend
from bot.model.node_groups import GroupDefinition
from bot.review.blockers import fixes as fixes_module
from tests.support.objects import (
    apart,
    bound_volume,
    cluster_autoscaler,
    expression,
    group_node,
    karpenter,
    mounts,
    node,
    node_pool,
    pdb,
    pod,
    replicas,
    spread,
    term,
    workload,
)
from tests.support.reviews import bill, review

LONE = [pod("db-0"), workload("ReplicaSet", "db", count=1), pdb("db", minAvailable=1)]
LONE[2]["status"]["expectedPods"] = 1


def test_a_budget_that_can_never_allow_an_eviction_is_a_permanent_priced_blocker():
    found = review(node_pool(), node("a"), node("b"), pod(on="b"), LONE)
    [fix] = found.fixes
    assert (fix.subject, fix.holds_monthly, fix.frees_monthly) == ("default/db", 146, 146)
    assert "permanent" in fix.detail
    assert all(words in fix.fix for words in ("two replicas", "maxUnavailable: 1", "downtime"))
    assert [each.kept for each in found.pools[0].fit.nodes] == [True]


def test_a_fix_frees_nothing_while_a_second_blocker_shares_the_node():
    second = pod(annotations={keys.DO_NOT_DISRUPT: "true"})
    fixes = review(node_pool(), node("a"), node("b"), LONE, second).fixes
    assert [fix.frees_monthly for fix in fixes] == [0, 0]
    assert fixes[0].caveat == "1 node would still be held by `default/web`."


def test_a_node_that_can_only_shrink_frees_the_difference():
    assert review(node_pool(), node(), LONE).fixes[0].frees_monthly == 146 - 73


def test_a_fix_frees_nothing_that_the_policy_would_still_keep():
    [fix] = review(node_pool(policy="WhenEmpty"), node("a"), node("b"), LONE).fixes
    assert (fix.frees_monthly, "WhenEmpty" in fix.caveat) == (0, True)


def test_without_a_bill_a_fix_has_no_price():
    [fix] = review(node_pool(), node("a"), node("b"), LONE, bill=None).fixes
    assert (fix.holds_monthly, fix.frees_monthly) == (None, None)


def test_room_is_counted_once_when_a_fix_frees_several_nodes():
    pods = replicas("web", "abc", cpu="1500m", affinity=apart(term("web")))
    [fix] = review(cluster_autoscaler(), [group_node(name) for name in "abc"], pods).fixes
    assert (fix.holds_monthly, fix.frees_monthly) == (3 * 146, 146)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], {"a": "--skip-nodes-with-local-storage", "b": "--skip-nodes-with-system-pods"}),
        (["--skip-nodes-with-local-storage=false"], {"b": "--skip-nodes-with-system-pods"}),
    ],
)
def test_each_node_of_a_held_group_names_its_pod_and_the_real_flag(flags, expected):
    pods = [
        pod(volumes=[{"name": "tmp", "emptyDir": {}}]),
        pod("dns-0", "b", namespace="kube-system"),
    ]
    found = review(cluster_autoscaler(*flags), group_node("a"), group_node("b"), pods)
    assert {each.node for each in found.blockers} == set(expected)
    assert all(expected[each.node] in each.detail for each in found.blockers)


SOFT = [spread("web", keys.HOSTNAME, whenUnsatisfiable="ScheduleAnyway")]
SPREAD_THIN = [
    node_pool(),
    [node(name, "m6i.large") for name in "abcdef"],
    replicas("web", "aabbccddeeff", topologySpreadConstraints=SOFT),
]


def test_a_soft_spread_is_the_likely_holder_and_its_money_is_in_no_recommendation():
    found = review(SPREAD_THIN)
    [holder] = found.soft_holders
    assert (holder.workloads, holder.holds_monthly) == (("default/web",), 5 * 73)
    assert (found.blockers, found.pools[0].recommendation) == ((), None)
    assert "soft-holder" in [finding.code for finding in found.pools[0].findings]


def test_preferences_hold_nothing_once_karpenter_ignores_them():
    assert review(SPREAD_THIN, karpenter(PREFERENCE_POLICY="Ignore")).soft_holders == ()


def test_preferences_hold_nothing_on_full_nodes():
    pods = replicas("web", "ab", cpu="1500m", topologySpreadConstraints=SOFT)
    assert (
        review(node_pool(), node("a", "m6i.large"), node("b", "m6i.large"), pods).soft_holders == ()
    )


@pytest.mark.parametrize(
    ("fields", "reasons"),
    [
        ({"owner": None}, ["no-controller"]),
        ({"owner": "Job"}, ["running-job"]),
        ({"volumes": mounts("disk")}, ["local-volume"]),
        ({"volumes": [{"name": "tmp", "emptyDir": {}}]}, ["local-files"]),
        ({"annotations": {keys.SAFE_TO_EVICT: "false"}}, ["ignored-annotation"]),
        ({"owner": "Job", "annotations": {keys.DO_NOT_DISRUPT: "true"}}, []),
        ({}, []),
    ],
)
def test_pods_that_karpenter_will_evict_but_should_not(fields, reasons):
    disk = bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True)
    assert [
        each.reason for each in review(node_pool(), node(), disk, pod(**fields)).unsafe_evictions
    ] == reasons


def test_one_annotation_that_clears_two_reasons_is_one_fix():
    shell = pod("shell", owner=None, volumes=[{"name": "tmp", "emptyDir": {}}])
    [fix] = review(cluster_autoscaler(), group_node("a"), group_node("b"), shell).fixes
    assert (fix.frees_monthly, "safe-to-evict" in fix.fix) == (146, True)


def test_a_fix_frees_nothing_that_a_commitment_pays_for():
    covered = (CoveredSpend(date(2026, 9, 7), "us-east-1", "m6i", "compute_plan", Decimal(99)),)
    [fix] = review(node_pool(), node("a"), node("b"), LONE, bill=bill(covered=covered)).fixes
    assert (fix.frees_monthly, fix.caveat) == (0, "Commitments already pay for $146.00 more.")


def test_a_fix_frees_nothing_below_a_groups_written_minimum():
    cluster = [cluster_autoscaler(), group_node("a"), group_node("b"), pod(owner=None)]
    assert (
        review(cluster, definitions={"workers": GroupDefinition(min_size=2)}).fixes[0].frees_monthly
        == 0
    )


def test_a_fix_that_runs_out_of_steps_counts_only_the_nodes_that_it_tried(monkeypatch):
    held = [pod(f"db-{name}", name, annotations={keys.DO_NOT_DISRUPT: "true"}) for name in "ab"]
    objects = (node_pool(), node("a"), node("b"), node("c"), pod(on="c"), held)
    assert review(*objects).fixes[0].frees_monthly == 2 * 146
    monkeypatch.setattr(fixes_module, "STEPS", 1)
    [fix] = review(*objects).fixes
    assert fix.frees_monthly == 146
    assert fix.caveat == "It may free more: the search left out 1 node."
