"""Spot comes with a pin for each workload that must stay, or not at all."""

import pytest
import yaml

from bot.billing.price_file import built_in_prices
from bot.model import keys
from bot.model.edits import Proposal
from bot.sources.checkout import open_checkout
from bot.sources.proposals import propose
from tests.levers.clusters import QUEUE
from tests.support.objects import (
    FAMILY,
    container,
    group_node,
    node,
    node_pool,
    pod,
    replicas,
    report,
    workload,
)
from tests.support.repositories import make_repository
from tests.support.reviews import bill, obstacles_of, opportunities_in, review

POOL = node_pool(requirements={FAMILY: ["m6i", "m6a", "m7i"]})
WITH_SPOT = bill(spot={"m6i.xlarge": "0.07"})
SIZE = {"cpu": "3500m", "memory": "13Gi"}
SELECTOR = f"spec.template.spec.nodeSelector[{keys.CAPACITY_TYPE}]"
WEB = [POOL, QUEUE, *map(node, "abc"), replicas("web", "ab", **SIZE)]


def stateful(name, nodes, *, template=None, size=SIZE, **pod_spec):
    containers = [container(requests=size)]
    pod_spec = {"containers": containers, **pod_spec}
    found = workload("StatefulSet", name, count=len(nodes), **pod_spec)
    found["spec"] |= {"selector": {"matchLabels": {"app": name}}, **(template or {})}
    return [found, *replicas(name, nodes, owner="StatefulSet", **pod_spec)]


def pinned(found):
    [advice] = found.pools[0].proposals
    return [change.target for change in advice.changes if change.field == SELECTOR]


def test_a_lone_stateful_replica_is_pinned_in_the_same_part_and_stays_on_demand():
    found = review(WEB, stateful("db", "c"), bill=WITH_SPOT)
    [advice] = found.pools[0].proposals
    assert pinned(found) == ["StatefulSet/default/db"]
    assert len(advice.parts) == 1
    assert {x.capacity_type: x.count for x in advice.forecast} == {"spot": 2, "on-demand": 1}
    assert {"restart-downtime", "pins-first"} <= {note.code for note in advice.notes}
    assert "default/db" in advice.restarts


def test_spot_is_not_offered_where_every_workload_would_be_pinned():
    calls = stateful("calls", "ab", terminationGracePeriodSeconds=3600)
    found = review(POOL, QUEUE, node("a"), node("b"), calls, bill=None, prices=built_in_prices())
    assert "spot" not in {opportunity.lever for opportunity in found.opportunities}


def test_replicas_that_can_take_an_interruption_get_no_pin():
    assert pinned(review(WEB, node("d"), stateful("db", "cd"), bill=WITH_SPOT)) == []


def test_a_daemonset_of_the_same_name_gets_no_pin_and_prevents_none():
    daemons = [pod(f"logs-{on}", on, owner="DaemonSet", cpu="0", memory="0") for on in "abcg"]
    slow = stateful("logs", "c", terminationGracePeriodSeconds=600)
    other = group_node("g", taints=[{"key": "x", "effect": "NoSchedule"}])
    found = review(WEB, other, workload("DaemonSet", "logs"), daemons, slow, bill=WITH_SPOT)
    assert pinned(found) == ["StatefulSet/default/logs"]


def test_the_pods_of_a_namesake_are_no_replicas_of_a_lone_stateful_one():
    lone = pod("web-9", "c", owner="StatefulSet", **SIZE)
    others = [node("d"), node("e"), replicas("api", "de", **SIZE)]
    found = review(WEB, others, stateful("web", "c")[0], lone, bill=WITH_SPOT)
    assert pinned(found) == ["StatefulSet/default/web"]


def owned_by_an_operator():
    found, *pods = stateful("db", "c")
    owner = {"kind": "Postgres", "name": "db", "controller": True}
    return [found | {"metadata": found["metadata"] | {"ownerReferences": [owner]}}, pods]


def with_host_data():
    mounted = container(requests=SIZE, volumeMounts=[{"name": "data", "mountPath": "/data"}])
    volume = {"name": "data", "hostPath": {"path": "/var/lib/db"}}
    return stateful("db", "c", containers=[mounted], volumes=[volume])


PARTITION = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}}


@pytest.mark.parametrize(
    "fragile",
    [
        owned_by_an_operator(),
        with_host_data(),
        stateful("db", "c", template=PARTITION),
        [group_node("g"), stateful("db", "cg", terminationGracePeriodSeconds=600)],
        [pod("bare", "c", owner=None, **SIZE)],
    ],
    ids=["operator", "host-data", "partition", "also-on-a-group", "bare-pod"],
)
def test_spot_is_blocked_where_a_pin_would_not_hold_or_would_harm(fragile):
    assert "spot-unsafe" in obstacles_of(WEB, fragile, bill=WITH_SPOT)
    assert not review(WEB, fragile, bill=WITH_SPOT).pools[0].proposals


@pytest.mark.parametrize(("percent", "pins"), [(100, []), (60, ["StatefulSet/default/cache"])])
def test_a_cap_on_the_spot_share_pins_more(percent, pins):
    cluster = [WEB, node("d"), stateful("cache", "cd")]
    assert pinned(review(cluster, bill=WITH_SPOT, max_spot_percent=percent)) == pins


def test_a_cap_that_no_pin_can_meet_is_a_setting_away():
    cluster = [POOL, QUEUE, *map(node, "ab"), replicas("web", "ab", **SIZE)]
    found = review(cluster, bill=WITH_SPOT, max_spot_percent=10)
    assert opportunities_in(found).keys() == {("spot", "opt-in")}


def proposed_from(root, files):
    cluster = [WEB, stateful("db", "c")]

    def review_with(sources):
        return review(cluster, bill=WITH_SPOT, sources=sources)

    checkout = open_checkout(make_repository(root, files))
    return propose(review_with({}), report(cluster), [checkout], review_with)


DATABASE = stateful("db", "c")[0]


@pytest.mark.parametrize(
    "files",
    [
        {"k8s/pool.yaml": yaml.safe_dump(POOL), "k8s/db.yaml": yaml.safe_dump(DATABASE)},
        {"k8s/all.yaml": yaml.safe_dump_all([POOL, DATABASE])},
    ],
    ids=["two-files", "one-file"],
)
def test_one_pull_request_holds_the_pool_and_its_pin(tmp_path, files):
    _, [outcome] = proposed_from(tmp_path, files)
    assert isinstance(outcome.result, Proposal)
    edited = outcome.result.edit.files
    assert {file.path: file.before.decode() for file in edited} == files
    objects = {x["kind"]: x for file in edited for x in yaml.safe_load_all(file.after)}
    pod_spec, pool_spec = (
        objects[k]["spec"]["template"]["spec"] for k in ("StatefulSet", "NodePool")
    )
    assert pod_spec["nodeSelector"] == {keys.CAPACITY_TYPE: "on-demand"}
    assert pool_spec["requirements"][0]["values"] == ["on-demand", "spot"]
    assert outcome.result.body.startswith("> [!WARNING]\n> The merge restarts 1 pod")


def test_spot_is_blocked_when_its_pin_has_no_source(tmp_path):
    found, outcomes = proposed_from(tmp_path, {"k8s/pool.yaml": yaml.safe_dump(POOL)})
    [opportunity] = found.opportunities
    assert (outcomes, found.savings.proposed_monthly, opportunity.status) == ((), 0, "blocked")
    assert [(x.code, x.subjects) for x in opportunity.notes] == [
        ("not-editable", ("StatefulSet/default/db",))
    ]


def test_a_lone_stateful_replica_on_a_managed_group_is_pinned_to_managed_groups():
    found = review(WEB, group_node("m"), stateful("db", "m"), bill=WITH_SPOT)
    [advice] = [own for own in found.pools[0].proposals if own.parts[0].lever == "spot"]
    pins = {change.target: (change.field, change.after) for change in advice.changes}
    selector = f"spec.template.spec.nodeSelector[{keys.GROUP_CAPACITY_TYPE}]"
    assert pins["StatefulSet/default/db"] == (selector, "ON_DEMAND")


@pytest.mark.parametrize(
    ("db", "is_blocked"),
    [
        (
            stateful("db", "m", template={"updateStrategy": {"rollingUpdate": {"partition": 1}}}),
            True,
        ),
        (stateful("db", "m", nodeSelector={keys.GROUP_CAPACITY_TYPE: "ON_DEMAND"})[1:], False),
    ],
)
def test_one_that_cannot_be_pinned_there_blocks_spot_unless_it_could_not_come(db, is_blocked):
    assert ("spot-unsafe" in obstacles_of(WEB, group_node("m"), db, bill=WITH_SPOT)) is is_blocked


@pytest.mark.parametrize(("homes", "status"), [("m", "blocked"), ("mm", "proposed")])
def test_an_autoscaler_on_a_node_group_holds_spot_back_only_with_one_replica(homes, status):
    controllers = replicas("karpenter", homes, namespace="karpenter")
    found = review(WEB, group_node("m"), controllers, bill=WITH_SPOT)
    spot = [entry for entry in found.opportunities if entry.lever == "spot"]
    assert [entry.status for entry in spot if entry.pool == "general"] == [status]
