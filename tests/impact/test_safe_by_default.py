"""Each rule that stops our own proposals, with a case in which it fires and a near miss."""

from datetime import timedelta

import pytest

from bot.impact.cost import Cost
from bot.impact.evaluation import impact_of
from bot.kinds.node_pool import KIND
from bot.model import keys
from bot.simulation import week as weeks
from bot.simulation.week import Week
from tests.review.plan.plans import NODES, ROLLS, WEB, claim, week_of, with_host_data
from tests.support.objects import (
    FAMILY,
    SIZE,
    ZONES,
    bound_volume,
    container,
    expression,
    karpenter,
    mounts,
    node,
    node_class,
    node_pool,
    pod,
    replicas,
    report,
    resource,
    workload,
)
from tests.support.reviews import earlier

DATA = pod("db-0", **with_host_data())
GUARDED = pod("db-0", **with_host_data(), annotations={keys.DO_NOT_DISRUPT: "true"})
QUEUE = karpenter(INTERRUPTION_QUEUE="prod")
AUTO_MODE = {"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}}
MANY = {FAMILY: ["m6i", "m6a", "m7i"]}
SPOT = {keys.CAPACITY_TYPE: ["on-demand", "spot"]}
SHUT = [{"nodes": "0"}]
LARGE, ANY_SIZE = node_pool(requirements={SIZE: ["4xlarge"]}), node_pool()


def patches(before, after):
    old, new = (pool and report(pool).node_pools[0] for pool in (before, after))
    return list(KIND.compare((old or new).name, old, new))


def notes(before, after, *objects, nodes=(NODES, WEB), **options):
    """The level and subjects of each note of a change to a pool, by code."""
    cluster, reports = week_of(before or [], node_class(), list(nodes), *objects, **options)
    found = impact_of(patches(before, after), Week(cluster, reports)).notes
    return {note.code: (note.level, *note.subjects) for note in reversed(found)}


def graceful(period, **fields):
    return node_pool(template={"terminationGracePeriod": period}, **fields)


def expiring(life, **fields):
    return node_pool(template={"expireAfter": life}, **fields)


@pytest.mark.parametrize(
    ("before", "after", "level"),
    [
        (node_pool(), node_pool(**ROLLS), "failure"),
        (node_pool(), None, "failure"),
        (expiring("Never"), expiring("720h"), "failure"),
        (node_pool(policy="WhenEmpty"), node_pool(), "failure"),
        (node_pool(budgets=SHUT), node_pool(), "failure"),
        (node_pool(replicas=3), node_pool(replicas=0), "failure"),
        (node_pool(budgets=SHUT), node_pool(budgets=SHUT, **ROLLS), "unsafe"),
        (node_pool(), node_pool(requirements=MANY), "unsafe"),
        (node_pool(after="1h"), node_pool(), "unsafe"),
        (node_pool(), node_pool(budgets=[{"nodes": "2"}]), "unsafe"),
        (node_pool(), node_pool(after="1h"), None),
        (node_pool(), node_pool(budgets=SHUT), None),
        (node_pool(), node_pool(policy="WhenEmpty"), None),
        (node_pool(), node_pool(limits={"cpu": 100}), None),
        (node_pool(requirements=MANY), node_pool(), None),
        (node_pool(policy="WhenEmpty"), node_pool(requirements=MANY, policy="WhenEmpty"), None),
    ],
)
def test_a_node_with_data_may_not_be_let_go(before, after, level):
    assert notes(before, after, DATA).get("host-data") == (level and (level, "default/db"))


@pytest.mark.parametrize(
    ("before", "after", "level"),
    [
        (node_pool(), node_pool(**ROLLS), None),
        (graceful("1h", policy="WhenEmpty"), graceful("1h"), None),
        (graceful("1h"), graceful("1h", **ROLLS), "failure"),
        (node_pool(), graceful("1h"), "unsafe"),
        (node_pool(template=AUTO_MODE), node_pool(template=AUTO_MODE, **ROLLS), "failure"),
    ],
)
def test_do_not_disrupt_guards_data_unless_a_grace_period_overrides_it(before, after, level):
    assert notes(before, after, GUARDED).get("host-data") == (level and (level, "default/db"))


def test_the_grace_period_that_counts_is_the_nodes_own():
    launched = claim(NODES[0], terminationGracePeriod="2h")
    assert notes(node_pool(), node_pool(**ROLLS), GUARDED, launched)["host-data"][0] == "failure"


def test_data_on_a_node_that_stays_is_safe():
    assert "host-data" not in notes(
        node_pool(), node_pool(requirements={keys.ZONE: ["us-east-1a", "us-east-1b"]}), DATA
    )
    opted_out = [node("a", annotations={keys.DO_NOT_DISRUPT: "true"})]
    assert "host-data" not in notes(node_pool(), node_pool(**ROLLS), DATA, nodes=opted_out)


@pytest.mark.parametrize(
    ("after", "level"), [(node_pool(**ROLLS), "failure"), (node_pool(requirements=MANY), "unsafe")]
)
def test_data_of_another_hour_counts_unless_its_pods_are_guarded_by_now(after, level):
    night = [earlier(10, node_pool(), node_class(), NODES, WEB, DATA)]
    assert notes(node_pool(), after, earlier=night)["host-data"] == (level, "default/db")
    assert "host-data" not in notes(node_pool(), after, GUARDED, earlier=night)


@pytest.mark.parametrize(("host", "expected"), [("a", ("failure", "default/disk")), ("z", None)])
def test_a_local_volume_counts_while_no_pod_mounts_it(host, expected):
    volume = bound_volume("disk", expression(keys.HOSTNAME, "In", host), local=True)
    assert notes(node_pool(), node_pool(**ROLLS), volume).get("local-volume") == expected


@pytest.mark.parametrize(
    ("template", "controller", "is_unsafe"),
    [({}, karpenter(), True), ({}, [], True), ({}, QUEUE, False), (AUTO_MODE, [], False)],
)
def test_spot_needs_interruption_handling(template, controller, is_unsafe):
    before = node_pool(requirements={FAMILY: None}, template=template)
    after = node_pool(requirements={FAMILY: None} | SPOT, template=template)
    assert ("no-interruption-queue" in notes(before, after, controller)) == is_unsafe


def test_spot_needs_fifteen_types_that_hold_the_pods():
    assert notes(node_pool(), node_pool(requirements=SPOT), QUEUE)["few-spot-types"][0] == "unsafe"
    before, after = node_pool(requirements=MANY), node_pool(requirements=MANY | SPOT)
    assert "few-spot-types" not in notes(before, after, QUEUE)
    huge = [node("h", "m6i.32xlarge"), pod("huge-0", "h", cpu="100")]
    assert notes(before, after, QUEUE, huge)["few-spot-types"][0] == "unsafe"


FRAGILE = {
    "karpenter/karpenter": lambda **pin: replicas("karpenter", "ab", namespace="karpenter", **pin),
    "kube-system/coredns": lambda **pin: replicas("coredns", "ab", namespace="kube-system", **pin),
    "default/db": lambda **pin: pod("db-0", owner="StatefulSet", **pin),
    "default/cache": lambda **pin: replicas("cache", "ab", **with_host_data(), **pin),
    "default/slow": lambda **pin: pod("slow-0", terminationGracePeriodSeconds=121, **pin),
}


@pytest.mark.parametrize("name", FRAGILE)
def test_what_cannot_take_an_interruption_must_be_pinned(name):
    to_spot = (node_pool(requirements=MANY), node_pool(requirements=MANY | SPOT), QUEUE)
    assert notes(*to_spot, FRAGILE[name]())["spot-unsafe"] == ("unsafe", name)
    pinned = FRAGILE[name](nodeSelector={keys.CAPACITY_TYPE: "on-demand"})
    assert "spot-unsafe" not in notes(*to_spot, pinned)


def test_spot_is_safe_for_the_near_misses():
    others = [
        pod("slow-0", terminationGracePeriodSeconds=120),
        replicas("db", "ab", owner="StatefulSet"),
        replicas("coredns", "az", namespace="kube-system"),
        node("z", pool=None),
    ]
    found = notes(node_pool(requirements=MANY), node_pool(requirements=MANY | SPOT), QUEUE, others)
    assert {level for level, *_ in found.values()}.isdisjoint({"unsafe", "failure", "unjudged"})


def spot_pool(**fields):
    return node_pool("spot", {keys.CAPACITY_TYPE: ["spot"]}, **fields)


@pytest.mark.parametrize(
    ("before", "after", "is_unsafe"),
    [
        (None, spot_pool(weight=20), True),
        (spot_pool(weight=5), spot_pool(weight=20), True),
        (spot_pool(weight=20, limits={"cpu": 0}), spot_pool(weight=20), True),
        (None, spot_pool(weight=5), False),
        (None, spot_pool(weight=20, limits={"cpu": 0}), False),
    ],
)
def test_a_spot_pool_that_comes_first_takes_other_pools_pods(before, after, is_unsafe):
    found = notes(before, after, node_pool(weight=10), pod("db-0", owner="StatefulSet"))
    rules = {"spot-unsafe", "no-interruption-queue", "few-spot-types"}
    assert {code for code in rules & set(found) if found[code][0] == "unsafe"} == (
        rules if is_unsafe else set()
    )


def test_the_pods_of_a_deleted_pool_may_land_on_spot():
    found = notes(node_pool(), None, spot_pool(), pod("db-0", owner="StatefulSet"))
    assert found["spot-unsafe"] == ("unsafe", "default/db")


ARM = {keys.ARCH: ["amd64", "arm64"], FAMILY: ["m6i", "m7g"]}


@pytest.mark.parametrize(
    ("before", "after", "others"),
    [
        (node_pool(), node_pool(requirements=SPOT), None),
        (node_pool(), node_pool(requirements=MANY | SPOT), None),
        (node_pool(requirements=MANY), node_pool(requirements={FAMILY: None} | SPOT), FAMILY),
        (node_pool(after="1h"), node_pool(requirements=MANY | SPOT), "consolidateAfter"),
        (node_pool(), node_pool(requirements=ARM), None),
        (node_pool(after="1h"), node_pool(requirements=ARM), "consolidateAfter"),
    ],
)
def test_spot_and_arm64_come_with_nothing_that_they_do_not_need(before, after, others):
    assert notes(before, after, QUEUE).get("bundled") == (others and ("notice", others))


@pytest.mark.parametrize(
    ("second", "expected"), [("web", ("unsafe", "default/web")), ("api", None)]
)
def test_replicas_keep_two_nodes(second, expected):
    pods = [pod("web-0", "a"), pod(f"{second}-1", "b")]
    found = notes(node_pool(policy="WhenEmpty"), node_pool(), nodes=[NODES, pods])
    assert found.get("one-node") == expected


@pytest.mark.parametrize(
    ("limit", "expected"), [("15Gi", ("unsafe", "default/web")), ("8Gi", None)]
)
def test_memory_limits_stay_within_twice_the_nodes(limit, expected):
    main = container(requests={"cpu": "1", "memory": "2Gi"}, limits={"memory": limit})
    cluster = [node("a", "m6i.4xlarge"), replicas("web", "aa", containers=[main])]
    assert notes(LARGE, ANY_SIZE, nodes=cluster).get("memory-overcommit") == expected


@pytest.mark.parametrize(
    ("selector", "expected"), [({SIZE: "4xlarge"}, ("unsafe", "default/agent")), ({}, None)]
)
def test_new_nodes_keep_todays_daemon_sets(selector, expected):
    agent = workload("DaemonSet", "agent", nodeSelector=selector)
    found = notes(LARGE, ANY_SIZE, agent, nodes=[node("a", "m6i.4xlarge"), pod()])
    assert found.get("daemonset-lost") == expected


@pytest.mark.parametrize(("days", "expected"), [(29, ("unsafe",)), (27, None)])
def test_a_saving_that_expiry_is_about_to_bring_is_not_claimed(days, expected):
    cluster = [node("a", "m6i.4xlarge", age=timedelta(days=days)), pod()]
    assert notes(LARGE, ANY_SIZE, nodes=cluster).get("expires-soon") == expected


def test_an_earlier_hour_is_built_only_if_it_could_show_more(monkeypatch):
    shop = [node_pool(), node_class(), NODES, WEB]
    cluster, reports = week_of(shop, earlier=[earlier(hours, shop) for hours in (20, 10)])
    built, build = [], weeks.Cluster
    monkeypatch.setattr(weeks, "Cluster", lambda *given: built.append(given) or build(*given))
    week, wider = Week(cluster, reports), patches(node_pool(), node_pool(requirements=MANY))
    Cost(wider, week)
    impact_of(wider, week)
    assert built == []
    impact_of(patches(node_pool(), node_pool(**ROLLS)), week)
    assert len(built) == 2


@pytest.mark.parametrize(("where", "level"), [("a", "failure"), (ZONES[0], None)])
def test_a_csi_volume_that_one_node_reaches_is_local(where, level):
    volume = bound_volume("data", expression("topology.example.com/place", "In", where))
    found = notes(node_pool(), node_pool(**ROLLS), volume, pod("db-0", volumes=mounts("data")))
    assert found.get("local-volume", [None])[0] == level


@pytest.mark.parametrize("users", [[], [pod("db-0", owner="DaemonSet", volumes=mounts("data"))]])
@pytest.mark.parametrize(
    ("before", "after", "level"),
    [
        (node_pool(policy="WhenEmpty"), node_pool(), "failure"),
        (node_pool(after="1h"), node_pool(), "unsafe"),
        (node_pool(), node_pool(after="1h"), None),
    ],
)
def test_consolidation_spares_a_local_volume_of_no_pod_or_of_a_daemon(users, before, after, level):
    volume = bound_volume("data", expression(keys.HOSTNAME, "In", "a"), local=True)
    assert notes(before, after, volume, users).get("local-volume", [None])[0] == level


@pytest.mark.parametrize(("namespace", "is_named"), [("default", True), ("kube-system", False)])
def test_a_daemons_host_path_is_a_warning(namespace, is_named):
    daemon = pod("minio-0", owner="DaemonSet", namespace=namespace, **with_host_data())
    assert ("daemon-data" in notes(node_pool(), node_pool(**ROLLS), daemon)) == is_named


@pytest.mark.parametrize(("selector", "is_unsafe"), [({}, True), ({keys.NODE_POOL: "own"}, False)])
def test_spot_is_judged_on_the_pods_of_a_neighbouring_pool(selector, is_unsafe):
    neighbour = [node_pool("own"), node("d", pool="own")]
    database = pod("db-0", "d", owner="StatefulSet", nodeSelector=selector)
    before, after = (node_pool(requirements=MANY | more, weight=50) for more in ({}, SPOT))
    assert ("spot-unsafe" in notes(before, after, QUEUE, neighbour, database)) == is_unsafe


@pytest.mark.parametrize(("seconds", "is_unsafe"), [(3600, True), (60, False)])
def test_spot_is_judged_on_a_cron_job_that_is_not_running(seconds, is_unsafe):
    template = {"spec": {"terminationGracePeriodSeconds": seconds, "containers": [container()]}}
    spec = {"schedule": "0 2 1 * *", "jobTemplate": {"spec": {"template": template}}}
    cron = resource("batch/v1", "CronJob", "billing", metadata={"namespace": "default"}, spec=spec)
    before, after = (node_pool(requirements=MANY | more) for more in ({}, SPOT))
    assert ("spot-unsafe" in notes(before, after, QUEUE, cron)) == is_unsafe


def test_a_node_that_the_replicas_cannot_use_is_no_second_node():
    taints = [{"key": "tools", "effect": "NoSchedule"}]
    tools = [
        node_pool("tools", template={"taints": taints}, policy="WhenEmpty"),
        node("d", pool="tools", taints=taints),
        pod("tool-0", "d", tolerations=[{"operator": "Exists"}]),
    ]
    idle = (NODES, replicas("web", "abc"))
    found = notes(node_pool(policy="WhenEmpty"), node_pool(), tools, nodes=idle)
    assert found["one-node"] == ("unsafe", "default/web")
