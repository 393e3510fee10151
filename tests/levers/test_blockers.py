"""The levers that let an autoscaler past a budget or a volume."""

import pytest
from msgspec.structs import replace

from bot.levers import pdb as pdb_lever
from bot.levers import safe_to_evict
from bot.model import keys
from bot.model.history import History
from bot.model.node_groups import GroupDefinition
from bot.model.patches import SCALER, Target
from bot.model.settings import Settings
from bot.review.run import review_cluster
from tests.support.objects import (
    NOW,
    SIZE,
    cluster_autoscaler,
    container,
    flat,
    group_node,
    node,
    node_pool,
    owned_by,
    pdb,
    replicas,
    report,
    workload,
)
from tests.support.reviews import BILL, codes_of, opportunities_in, pool_of, review

NODES = [node_pool("general", {SIZE: ["xlarge"]}), [node(name) for name in "abcd"]]
SOCKET = {"name": "mesh-certs", "emptyDir": {}}


def app(name, nodes, *, kind="Deployment", owner=None, written=(), **fields):
    controller = "StatefulSet" if kind == "StatefulSet" else "ReplicaSet"
    fields = {"cpu": "1500m", "owner": controller} | fields
    objects = [workload(kind, name, count=len(nodes), owner=owner, volumes=list(written))]
    if kind == "Deployment":
        objects.append(workload("ReplicaSet", name, count=len(nodes), owner=(kind, name)))
    return [objects, replicas(name, nodes, **fields)]


def drafts_of(lever, *objects, name="general"):
    pool = pool_of(*objects, name=name)
    every = (Target(kind, name, namespace) for namespace, kind, name in pool.cluster.workloads)
    return list(lever.for_workloads(pool, frozenset(every)))


def owned(budget):
    return budget | {"metadata": budget["metadata"] | {"ownerReferences": owned_by("Kafka", "k")}}


def with_a_leader(objects):
    flat(objects)[-1]["metadata"]["labels"]["role"] = "leader"
    return objects


@pytest.mark.parametrize(
    ("objects", "codes"),
    [
        ([app("web", "abc"), pdb("web", minAvailable=3)], [[]]),
        ([app("web", "abc"), pdb("web", minAvailable="90%")], [[]]),
        ([app("web", "abc"), pdb("web", maxUnavailable=0)], [[]]),
        ([app("web", "abc"), pdb("web", minAvailable=2)], []),  # at zero only for now
        ([app("web", "a"), pdb("web", minAvailable=1)], [["one-replica"]]),
        ([app("web", "abc"), owned(pdb("web", maxUnavailable=0))], [["operator-owned"]]),
        (
            [app("web", "abc", owner=("Shop", "s")), pdb("web", maxUnavailable=0)],
            [["operator-owned"]],
        ),
        ([app("db", "ab", kind="StatefulSet"), pdb("db", minAvailable=2)], [["may-guard-quorum"]]),
        (
            [
                with_a_leader(app("db", "abc")),
                pdb("db", minAvailable=1, selector={"matchLabels": {"role": "leader"}}),
            ],
            [["may-guard-quorum"]],
        ),
        ([workload("Job", "x"), replicas("x", "ab", owner="Job"), pdb("x", maxUnavailable=0)], []),
    ],
)
def test_which_budgets_are_edited(objects, codes):
    drafts = drafts_of(pdb_lever, NODES, objects)
    assert [codes_of(draft.obstacles) for draft in drafts] == codes


def test_a_budget_that_holds_nodes_is_proposed_once_its_namespace_opts_in():
    cluster = [NODES, app("web", "abcd"), pdb("web", minAvailable=4)]
    assert opportunities_in(review(cluster, allowed_changes=("pdb",)))["pdb", "opt-in"] == 292
    [pool] = review(cluster, allowed_changes=("pdb",), opt_in_namespaces=("default",)).pools
    [advice] = pool.proposals
    changes = {change.field: change.after for change in advice.changes}
    assert changes == {"spec.minAvailable": (), "spec.maxUnavailable": "1"}
    assert (advice.monthly_saving, advice.restarts) == (292, "")


def test_a_budget_stays_while_an_unseen_hpa_could_leave_it_one_replica():
    seen = report(NODES, app("web", "abcd"), pdb("web", minAvailable=4))
    reports = [replace(seen, unread={SCALER: "forbidden"})]
    settings = Settings(allowed_changes=("pdb",), opt_in_namespaces=("default",))
    found = review_cluster("prod", reports, History.of(reports), BILL, settings, NOW)
    [item] = (item for item in found.opportunities if item.lever == "pdb")
    assert (item.status, codes_of(item.notes)) == ("blocked", ["unseen-kind"])


def test_one_replica_is_left_to_a_person_with_the_cost_of_a_second():
    apps = [[app(name, name), pdb(name, minAvailable=1)] for name in "abcd"]
    found = review(NODES, apps, allowed_changes=("pdb",), opt_in_namespaces=("*",))
    [item] = (item for item in found.opportunities if item.lever == "pdb")
    assert (item.status, item.monthly_saving, found.pools[0].proposals) == ("manual", 292, ())
    assert "in place of the change: its share of a node costs about $5" in item.detail


def test_do_not_disrupt_stays_and_the_review_shows_what_it_costs():
    kept = app("web", "abcd", annotations={keys.DO_NOT_DISRUPT: "true"})
    found = review(NODES, kept, opt_in_namespaces=("*",))
    [fix] = found.fixes
    assert (fix.reason, fix.holds_monthly, fix.frees_monthly) == ("do-not-disrupt", 584, 292)
    assert not found.pools[0].proposals


def meshed(volumes=(SOCKET,), flags=(), **fields):
    apps = [app(name, name, cpu="500m", volumes=list(volumes), **fields) for name in "abc"]
    return [[group_node(name) for name in "abc"], cluster_autoscaler(*flags), apps]


DATA = {
    "volumes": [{"name": "data", "hostPath": {"path": "/var/lib/db"}}],
    "containers": [container(volumeMounts=[{"name": "data", "mountPath": "/data"}])],
}
UPLOADS = [{"name": "uploads", "emptyDir": {}}]
WRITTEN_SOCKET = [{"name": "workload-socket", "emptyDir": {}}]


@pytest.mark.parametrize(
    ("fields", "codes"),
    [
        ({}, [[]] * 3),
        ({"volumes": WRITTEN_SOCKET, "written": WRITTEN_SOCKET}, [[]] * 3),
        ({"volumes": UPLOADS, "written": UPLOADS}, [["files-may-matter"]] * 3),
        ({"annotations": {keys.SAFE_TO_EVICT_VOLUMES: "other"}}, [["not-editable"]] * 3),
        ({"annotations": {keys.SAFE_TO_EVICT_VOLUMES: "mesh-certs"}}, []),
        ({"annotations": {keys.SAFE_TO_EVICT: "false"}}, []),
        ({"annotations": {keys.DO_NOT_DISRUPT: "true"}}, []),
        ({"flags": ["--skip-nodes-with-local-storage=false"]}, []),
        (DATA, []),
    ],
)
def test_which_volumes_are_given_up(fields, codes):
    drafts = drafts_of(safe_to_evict, meshed(**fields), name="workers")
    assert [codes_of(draft.obstacles) for draft in drafts] == codes


def test_a_mesh_s_volume_is_annotated_on_the_workloads_that_free_nodes():
    definition = GroupDefinition(min_size=2, max_size=5, instance_types=("m6i.xlarge",))
    settings = {"allowed_changes": ("safe-to-evict",), "opt_in_namespaces": ("default",)}
    [pool] = review(meshed(), definitions={"workers": definition}, **settings).pools
    [advice] = pool.proposals
    [change] = advice.changes
    assert keys.SAFE_TO_EVICT_VOLUMES in change.field
    assert (change.after, advice.monthly_saving) == ("mesh-certs", 146)
    assert advice.restarts


@pytest.mark.parametrize(
    ("strategy", "codes"), [("RollingUpdate", []), ("OnDelete", ["not-editable"])]
)
def test_an_annotation_that_no_rollout_brings_to_the_pods_is_left_to_a_person(strategy, codes):
    objects = flat(meshed(kind="StatefulSet"))
    for found in objects:
        if found["kind"] == "StatefulSet":
            found["spec"]["updateStrategy"] = {"type": strategy}
    drafts = drafts_of(safe_to_evict, objects, name="workers")
    assert [codes_of(draft.obstacles) for draft in drafts] == [codes] * 3
