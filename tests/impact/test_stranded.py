import pytest

from bot.model import keys
from bot.model.difference import Difference, GroupChange
from bot.model.node_groups import GroupDefinition
from tests.review.plan.plans import (
    NODES,
    ROLLS,
    SHOP,
    TAINT,
    WEB,
    change,
    codes,
    edit,
    plan,
    requiring,
    said,
    subjects,
)
from tests.support.objects import (
    FAMILY,
    SIZE,
    ZONES,
    apart,
    bound_volume,
    cluster_autoscaler,
    container,
    expression,
    group_node,
    karpenter,
    mounts,
    node,
    node_affinity,
    node_class,
    node_pool,
    pod,
    replicas,
    spread,
    term,
    workload,
)
from tests.support.reviews import earlier

ARM = {keys.ARCH: ["arm64"], FAMILY: ["m7g"]}
TWO_ZONES = requiring({keys.ZONE: ZONES[:2]})
EMPTY = [node_pool(), node_class(), NODES]
TOLERANT = {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}
DATABASE = [
    pod("db-0", "c", volumes=mounts("data")),
    bound_volume("data", expression("topology.ebs.csi.aws.com/zone", "In", ZONES[2])),
]


@pytest.mark.parametrize(
    ("difference", "victim", "rule"),
    [
        (requiring(ARM), pod("db-0", nodeSelector={keys.ARCH: "amd64"}), "arch=amd64"),
        (
            requiring({keys.CAPACITY_TYPE: ["spot"]}),
            pod("db-0", affinity=node_affinity([expression(keys.CAPACITY_TYPE, "NotIn", "spot")])),
            "NotIn spot",
        ),
        (edit(template=TAINT), pod("db-0"), "`dedicated=ml:NoSchedule`"),
        (TWO_ZONES, DATABASE, "claim `data`"),
        (requiring({SIZE: ["large"]}), pod("db-0", cpu="3"), "cpu: 3"),
        (change(node_pool(), None), pod("db-0"), "`general` is gone"),
    ],
)
def test_a_workload_that_no_pool_could_serve_fails_with_the_rule(difference, victim, rule):
    found = plan(difference, EMPTY, victim, pod("fine-0", **TOLERANT) if "gone" not in rule else [])
    assert found.conclusion == "failure"
    assert subjects(found, "stranded") == {"default/db"}
    assert rule in said(found, "stranded")


def test_a_removed_label_strands_the_pods_that_select_it():
    before, labels = node_pool(labels={"team": "a"}), {"team": "a"}
    cluster = [before, node_class(), node(labels=labels), pod(nodeSelector=labels)]
    assert "`team=a`" in said(plan(change(before, node_pool()), cluster), "stranded")


def test_pools_are_judged_together():
    tainted, other = edit(template=TAINT), node_pool("other")
    assert "`other`" in said(plan(tainted, SHOP, other), "moves")
    assert plan(tainted + change(None, other)).conclusion == "neutral"
    assert plan(tainted + change(other, None), SHOP, other).conclusion == "failure"


def test_a_pool_whose_limits_cannot_hold_the_pods_is_no_refuge():
    found = plan(change(node_pool(), None), SHOP, node_pool("other", limits={"cpu": 4}))
    assert "2 pods of `default/web`: the `limits` of `other`" in said(found, "stranded")


def test_a_node_group_is_a_refuge_only_as_far_as_it_has_room_or_can_grow():
    tainted, system = edit(template=TAINT), group_node("system")
    found = plan(tainted, SHOP, system)
    assert "2 pods" in said(found, "stranded")
    assert "1 pod" in said(found, "spare-room-only")
    assert plan(tainted, SHOP, system, cluster_autoscaler()).conclusion == "neutral"


def test_the_pods_of_a_deleted_group_need_a_pool_that_is_still_there():
    gone = Difference(groups=(GroupChange("workers", GroupDefinition(), None),))
    cluster = [node_pool(), node_class(), group_node("g"), pod(on="g")]
    assert "`general`" in said(plan(gone, cluster), "moves")
    assert "stranded" in codes(plan(gone + edit(template=TAINT), cluster), "failure")


def test_a_pod_that_no_pool_could_serve_before_is_not_blamed_on_the_change():
    pinned = pod("pinned-0", nodeSelector={keys.HOSTNAME: "a"})
    hopeless = pod("hopeless-0", None, nodeSelector={"team": "none"})
    found = plan(edit(**ROLLS), SHOP, pinned, hopeless)
    assert found.conclusion == "neutral"
    assert "1 pod of `default/pinned`:" in said(found, "unplaceable-already")


def test_a_label_or_a_resource_from_an_agent_neither_strands_a_pod_nor_hides_it():
    labels, devices = {"agent/ready": "true"}, {"example.com/fuse": "1"}
    cluster = [
        node_pool(),
        node_class(),
        node(labels=labels, allocatable=devices),
        pod(nodeSelector=labels, containers=[container(requests=devices)]),
    ]
    assert not codes(plan(edit(**ROLLS), cluster)) & {"stranded", "unplaceable-already"}
    assert plan(edit(template=TAINT), cluster).conclusion == "failure"


def test_daemonsets_take_room_on_the_smaller_node():
    agent = workload("DaemonSet", "agent", containers=[container(requests={"cpu": "1"})])
    smaller, cluster = requiring({SIZE: ["large"]}), [EMPTY, pod(cpu="1500m")]
    assert plan(smaller, cluster).conclusion == "neutral"
    assert plan(smaller, cluster, agent).conclusion == "failure"


def test_a_daemonset_that_does_not_tolerate_the_new_taint_is_named():
    daemons = [workload("DaemonSet", "logs"), workload("DaemonSet", "cni", **TOLERANT)]
    found = plan(edit(template=TAINT), EMPTY, daemons, pod(**TOLERANT))
    assert found.conclusion == "neutral"
    assert subjects(found, "daemonset-lost") == {"default/logs"}


def test_new_kubelet_settings_count_and_not_the_sizes_of_todays_nodes():
    pinned = node_pool(requirements={SIZE: ["xlarge"]})
    cluster = [pinned, node_class(), NODES, WEB, workload("DaemonSet", "logs")]

    def under(**kubelet):
        return plan(change(node_class(), node_class(kubelet=kubelet)), cluster)

    assert "every pod slot" in said(under(maxPods=1), "stranded")
    assert "cpu: 3" in said(under(systemReserved={"cpu": "2"}), "stranded")
    assert under(maxPods=20).conclusion == "neutral"


def test_replicas_that_shun_each_others_zones_need_a_zone_each():
    shy = {"affinity": apart(term("db", keys.ZONE))}
    assert "anti-affinity" in said(plan(TWO_ZONES, EMPTY, replicas("db", "abc", **shy)), "stranded")
    two = replicas("db", "ac", **shy)
    assert plan(TWO_ZONES, EMPTY, two).conclusion == "neutral"
    found = plan(requiring({keys.ZONE: [ZONES[1]]}), node_pool(), node_class(), NODES[::2], two)
    assert "1 pod" in said(found, "stranded")


def test_a_dropped_zone_breaks_a_spread_for_good_only_while_the_zone_still_counts():
    def spread_over(**fields):
        return replicas("web", "abc", topologySpreadConstraints=[spread("web", **fields)])

    assert "spread-stalls" in codes(plan(TWO_ZONES, EMPTY, spread_over()), "warning")
    assert plan(TWO_ZONES, EMPTY, spread_over()).conclusion == "neutral"
    assert plan(TWO_ZONES, EMPTY, spread_over(minDomains=3)).conclusion == "failure"
    system = group_node("system", zone=ZONES[2], **TAINT)
    assert plan(TWO_ZONES, EMPTY, system, spread_over()).conclusion == "failure"


@pytest.mark.parametrize(
    ("cpu", "conclusion", "full"),
    [(100, "success", False), (13, "neutral", True), (10, "neutral", True), (4, "failure", True)],
)
def test_a_lower_limit_warns_when_no_node_fits_and_fails_when_the_pods_do_not(
    cpu, conclusion, full
):
    found = plan(edit(limits={"cpu": cpu}))
    assert (found.conclusion, "no-room-to-launch" in codes(found)) == (conclusion, full)


def test_a_pending_pod_fails_a_limit_that_takes_away_its_node():
    found = plan(edit(limits={"cpu": 12}), SHOP, pod("next-0", None, cpu="2"))
    assert "`default/next`" in said(found, "stranded")


def test_a_pool_that_was_over_its_limit_before_does_not_fail_the_next_change():
    before, after = node_pool(limits={"cpu": 4}), node_pool(limits={"cpu": 4}, **ROLLS)
    found = plan(change(before, after), before, node_class(), NODES, WEB)
    assert found.conclusion == "neutral"
    assert "every replacement" in said(found, "no-room-to-launch")


def test_a_job_of_another_hour_is_judged_too():
    night = earlier(10, EMPTY, pod("etl-0", owner="Job", nodeSelector={keys.ARCH: "amd64"}))
    found = plan(requiring(ARM), earlier=[night])
    assert found.conclusion == "failure"
    assert subjects(found, "stranded-at-times") == {"default/etl"}


def test_a_workload_that_has_other_rules_by_now_is_not_judged_by_its_old_ones():
    night = earlier(10, EMPTY, pod(nodeSelector={keys.ARCH: "amd64"}))
    assert not codes(plan(requiring(ARM), earlier=[night]), "failure")


@pytest.mark.parametrize(("cpu", "fails"), [(0, True), (8, True), (12, False)])
@pytest.mark.parametrize("tonight", [[], [NODES[0], WEB[0]]], ids=["empty", "quiet"])
def test_a_limit_below_noons_need_fails_at_night(cpu, fails, tonight):
    noon = earlier(12, SHOP)
    found = plan(edit(limits={"cpu": cpu}), node_pool(), node_class(), tonight, earlier=[noon])
    assert (found.conclusion == "failure") == fails


def test_a_limit_of_zero_passes_the_pods_to_a_pool_that_can_take_them():
    found = plan(edit(limits={"cpu": 0}), SHOP, node_pool("other"))
    assert (codes(found, "failure"), subjects(found, "moves")) == (set(), {"default/web"})


def test_two_reasons_for_one_workload_are_both_given():
    pods = [pod("db-0", cpu="3"), pod("db-1", "b", nodeSelector={SIZE: "xlarge"})]
    found = plan(requiring({SIZE: ["large"]}), EMPTY, pods)
    assert [effect.code for effect in found.pools[0].effects].count("stranded") == 2


def test_a_cluster_must_keep_a_node_or_the_means_to_launch_one():
    idle, renamed = [EMPTY, workload("Deployment", "other")], change(None, node_pool("main"))
    deleted = change(node_pool(), None)
    assert codes(plan(deleted, idle), "failure") == {"no-node-left"}
    assert not codes(plan(deleted + renamed, idle), "failure")
    assert not codes(plan(deleted, idle, group_node("system")), "failure")
    controller = [karpenter(), pod("karpenter-0", namespace="karpenter")]
    assert codes(plan(deleted + renamed, idle, controller), "failure") == {"no-node-left"}


def test_a_pod_whose_volume_the_report_lacks_is_unknown():
    found = plan(TWO_ZONES, EMPTY, DATABASE[0])
    assert found.conclusion == "action_required"
    assert any("`default/db`" in text for text in found.unknown)


def test_drift_waits_for_a_stranded_pod_but_a_deletion_does_not():
    assert "Drift waits" in said(plan(edit(template=TAINT)), "stranded")
    assert "Drift waits" not in said(plan(change(node_pool(), None)), "stranded")


def test_a_harmless_change_to_a_pool_that_was_full_already_passes():
    before = node_pool(limits={"cpu": 12}, status={"cpu": "12"})
    after = node_pool("general", {FAMILY: ["m6i", "m7i"]}, limits={"cpu": 12})
    found = plan(change(before, after), before, node_class(), NODES, WEB)
    assert found.conclusion == "success"
    assert "no-room-to-launch" in codes(found, "notice")
