"""A group that cannot be replaced in place gets a successor, and is removed once it is drained."""

from datetime import timedelta

import pytest

from bot.model import keys
from bot.model.changes import COPY_OF, copies_in
from bot.model.edits import Proposal, Refusal
from bot.model.node_groups import GroupDefinition, successor_name, successors_among
from bot.review.plan import plan_for
from bot.sources.checkout import open_checkout
from bot.sources.proposals import declared_in, propose
from tests.levers.clusters import BESIDE_A_GROUP
from tests.support.objects import (
    ZONES,
    apart,
    bound_volume,
    cluster_autoscaler,
    container,
    expression,
    group_node,
    mounts,
    pdb,
    pod,
    replicas,
    report,
    term,
)
from tests.support.repositories import make_repository
from tests.support.reviews import cluster_of, codes_of, earlier, obstacles_of, review
from tests.support.terraform import MODULE, difference, having

NEW = successor_name("workers")
SIZE = {"cpu": "1", "memory": "4Gi"}
SIZES = {"min_size": 3, "desired_size": 3, "max_size": 6}
SAFE = {"create_before_destroy": True, "generated_name": True}
SCALER = cluster_autoscaler()
LOCAL = bound_volume("data", expression(keys.HOSTNAME, "In", "a"), local=True)
WRITER = container(volumeMounts=[{"name": "data", "mountPath": "/data"}])
ON_THE_HOST = {"name": "data", "hostPath": {"path": "/var/lib/db"}}


def nodes(names="abc", instance_type="m6i.2xlarge", cordoned=False, **fields):
    built = [
        group_node(name, instance_type, zone=zone, **fields)
        for name, zone in zip(names, ZONES, strict=False)
    ]
    return [node | {"spec": node["spec"] | {"unschedulable": cordoned}} for node in built]


def web(on="abc", **fields):
    return replicas("web", on, affinity=apart(term("web")), **SIZE, **fields)


def proposals(*objects, written=SAFE, **options):
    definitions = options.pop("definitions", {"workers": GroupDefinition(**SIZES, **written)})
    found = review(*objects, definitions=definitions, **options)
    return [advice for pool in found.pools for advice in pool.proposals]


@pytest.mark.parametrize(
    ("cluster", "written", "moves"),
    [
        ([BESIDE_A_GROUP, web()], SAFE, False),
        ([BESIDE_A_GROUP, web(owner="StatefulSet")], SAFE, True),
        ([SCALER, web()], SAFE, True),
        ([BESIDE_A_GROUP, web()], {}, True),
        ([BESIDE_A_GROUP, web()], {"create_before_destroy": True}, True),
    ],
    ids=["in place", "stateful", "only group", "destroys first", "fixed name"],
)
def test_a_new_group_is_proposed_where_one_in_place_is_unsafe(cluster, written, moves):
    [advice] = proposals(nodes(), cluster, written=written)
    assert copies_in(advice.changes) == ({f"NodeGroup/{NEW}": "workers"} if moves else {})
    assert ("group-added" in codes_of(advice.notes)) == moves
    assert (advice.monthly_saving, advice.draft) == (3 * (292 - 73), False)


@pytest.mark.parametrize("budgets", [[], [pdb("web", 1)]])
def test_a_statefulset_with_no_pdb_gets_a_warning(budgets):
    [advice] = proposals(nodes(), SCALER, web(owner="StatefulSet"), budgets)
    assert ("stateful-unguarded" in codes_of(advice.notes)) == (not budgets)


def test_siblings_that_are_the_whole_cluster_each_get_a_successor():
    groups = [f"workers-{zone}" for zone in ZONES]
    zonal = [
        group_node(name, "m6i.2xlarge", group=group, zone=zone)
        for name, group, zone in zip("abc", groups, ZONES, strict=True)
    ]
    definition = GroupDefinition(min_size=1, desired_size=1, **SAFE)
    [advice] = proposals(zonal, SCALER, web(), definitions=dict.fromkeys(groups, definition))
    assert copies_in(advice.changes) == {f"NodeGroup/{successor_name(x)}": x for x in groups}
    assert advice.monthly_saving == 3 * (292 - 73)


@pytest.mark.parametrize(
    ("holder", "code"),
    [
        (pod("named-0", nodeSelector={keys.NODE_GROUP: "workers"}), "selected-by-name"),
        (
            pod("agent-0", owner="DaemonSet", nodeSelector={keys.NODE_GROUP: "workers"}),
            "selected-by-name",
        ),
        (pod("db-0", containers=[WRITER], volumes=[ON_THE_HOST]), "host-data"),
        (pdb("web"), "drain-stalls"),
    ],
)
def test_what_a_drain_cannot_move_still_blocks(holder, code):
    cluster = [nodes(), SCALER, web(), holder]
    assert not proposals(cluster)
    in_the_way = obstacles_of(cluster, name="workers")
    assert (code in in_the_way, "only-pool" in in_the_way) == (True, False)


def test_a_pod_on_a_local_volume_gets_no_move():
    assert not proposals(nodes(), SCALER, web(), LOCAL, pod("db-0", volumes=mounts("data")))


@pytest.mark.parametrize(
    "old", ["workers", NEW, "workers-us-east-1a", "general-us-east-1a-x86", "w" * 36, "w" * 63]
)
def test_a_successors_name_is_new_and_passes_no_limit_that_the_old_one_kept(old):
    new, suffix = successor_name(old), "-2025031409265358970000001c"
    assert all(len(new) <= limit for limit in (22, 36, 63) if len(old) <= limit)
    assert successors_among([old + suffix, new + suffix]) == {old + suffix: new + suffix}


SUCCESSOR = nodes("xyz", "m6i.xlarge", group=NEW)
MOVED = [SCALER, SUCCESSOR, web("xyz")]
CORDONED = nodes(cordoned=True)


def spare(**fields):
    return replicas("api", "ax", cpu="100m", **fields)


@pytest.mark.parametrize(
    ("cluster", "is_removed"),
    [
        ([MOVED, nodes()], True),
        ([MOVED, CORDONED], True),
        ([MOVED], True),
        ([MOVED, CORDONED, spare()], True),
        ([MOVED, nodes(), spare()], False),
        ([MOVED, CORDONED, spare(owner="StatefulSet")], False),
        ([MOVED, CORDONED, spare(), pdb("api", 1)], False),
        ([MOVED, CORDONED, pod("lone-0", cpu="100m")], False),
        ([MOVED, CORDONED, LOCAL], False),
        ([SCALER, SUCCESSOR, CORDONED, web()], False),
        ([SCALER, SUCCESSOR], False),
        (
            [SCALER, nodes("xyz", "m6i.xlarge", group=NEW, cordoned=True), web("xyz"), nodes()],
            False,
        ),
    ],
    ids=[
        "empty",
        "cordoned and empty",
        "no nodes left",
        "a spare replica on a cordoned node",
        "the same, not cordoned",
        "stateful",
        "under a PDB",
        "a lone replica",
        "local data",
        "only cordoned",
        "only scaled to zero",
        "the new group is being drained",
    ],
)
def test_during_a_move_the_only_proposal_is_the_removal_of_a_drained_group(cluster, is_removed):
    assert [advice.levers for advice in proposals(cluster)] == [("removal",)] * is_removed


def test_the_weeks_earlier_pods_do_not_hold_a_drained_group():
    before = earlier(30, SCALER, nodes(), web())
    [advice] = proposals(MOVED, CORDONED, earlier=[before])
    assert (advice.levers, advice.monthly_saving) == (("removal",), 3 * 292)


def test_a_group_that_a_person_superseded_is_not_removed():
    theirs = nodes("xyz", "m6i.xlarge", group="workers-v2")
    found = proposals(SCALER, theirs, web("xyz"), CORDONED)
    assert not any("removal" in advice.levers for advice in found)


def test_an_ignored_group_is_not_removed():
    assert not proposals(MOVED, CORDONED, ignore_pools=("workers",))


def test_a_successor_that_is_written_and_has_no_nodes_holds_the_old_group():
    both = dict.fromkeys(["workers", NEW], GroupDefinition(**SIZES, **SAFE))
    [pool] = review(nodes(), SCALER, web(), definitions=both).pools
    assert (pool.proposals, codes_of(pool.reasons)) == ((), ["moving"])


def edits(root, text, *objects):
    live, checkouts = report(*objects), [open_checkout(make_repository(root, {"main.tf": text}))]
    found = review(*objects, definitions=declared_in(live, checkouts).groups)
    return [outcome.result for outcome in propose(found, live, checkouts, None)[1]]


LARGE = MODULE.replace("m6i.xlarge", "m6i.2xlarge").replace("min_size       = 1", "min_size = 3")


def test_our_own_plan_check_passes_both_pull_requests(tmp_path):
    today, text = [nodes(), SCALER, web()], LARGE
    drained = [SCALER, CORDONED, nodes("xyz", "m6i.large", group=NEW), web("xyz")]
    week, changes = [earlier(30, today)], []
    for step, objects in (("add", today), ("remove", drained)):
        [proposal] = edits(tmp_path / step, text, objects)
        before, text = text, proposal.edit.files[0].after.decode()
        found = difference(tmp_path / f"{step}-plan", report(objects), before, text)
        plan = plan_for("prod", found, cluster_of(objects, earlier=week), timedelta(days=1), week)
        assert plan.conclusion in ("success", "neutral")
        changes += [(pool.action, pool.monthly_change) for pool in plan.pools]
    assert changes == [("create", 3 * 73), ("delete", -3 * 292)]


@pytest.mark.parametrize("is_drained", [True, False])
def test_siblings_are_removed_together_once_all_are_drained(tmp_path, is_drained):
    old = ["workers-a", "workers-b"]
    new = list(map(successor_name, old))
    types = dict.fromkeys(old, "m6i.2xlarge") | dict.fromkeys(new, "m6i.xlarge")
    entries = "".join(f'    {name} = {{ instance_types = ["{types[name]}"] }}\n' for name in types)
    cluster = [
        [
            group_node(name, group=group, zone=zone)
            for name, group, zone in zip("xy", new, ZONES, strict=False)
        ],
        group_node("a", "m6i.2xlarge", group=old[0]),  # its sibling has no node left
        [SCALER, web("xy" if is_drained else "ay")],
    ]
    found = edits(tmp_path, MODULE.replace("    # others\n", entries), cluster)
    left = [result.edit.files[0].after.decode() for result in found]
    assert [[name for name in old + new if f"{name} =" in text] for text in left] == [
        new
    ] * is_drained


def test_the_new_group_keeps_a_label_that_is_the_old_ones_name(tmp_path):
    text = having(LARGE, 'labels = { role = "workers" }')
    [result] = edits(tmp_path, text, nodes(labels={"role": "workers"}), SCALER, web())
    assert isinstance(result, Proposal)
    assert result.prediction.changes[0].field == COPY_OF
    assert result.edit.files[0].after.count(b'role = "workers"') == 2


def test_a_copy_whose_labels_would_follow_its_name_is_refused(tmp_path):
    text = """resource "aws_eks_node_group" "all" {
  for_each        = { workers = { types = ["m6i.2xlarge"], most = 6 } }
  cluster_name    = "prod"
  node_group_name = each.key
  instance_types  = each.value.types
  labels          = { role = LABEL }
  scaling_config {
    min_size     = 3
    desired_size = 3
    max_size     = each.value.most
  }
}
"""
    cluster = [nodes(labels={"role": "workers"}), SCALER, web()]
    for folder, label, kind in (("a", "each.key", Refusal), ("b", '"workers"', Proposal)):
        [result] = edits(tmp_path / folder, text.replace("LABEL", label), cluster)
        assert isinstance(result, kind)
