"""What a change to workloads, budgets and HPAs does to nodes and the bill."""

import pytest

from bot.model import keys
from bot.model.difference import Difference, WorkloadChange
from bot.model.patches import Target
from renderers.plan import title
from tests.review.plan.plans import NODES, TAINT, change, codes, effects, plan, said, subjects
from tests.support import objects
from tests.support.objects import apart, container, node_class, node_pool, pdb, replicas, term
from tests.support.reviews import earlier

NODE = 146  # a month of an m6i.xlarge
GPU = {"nodeSelector": {"gpu": "yes"}}
TOLERATES = {"tolerations": [{"key": "dedicated", "operator": "Exists"}]}


def web(count=3, cpu="3", name="web", kind="Deployment", annotations=None, **spec):
    containers = [container(requests={"cpu": cpu, "memory": "128Mi"})]
    found = objects.workload(kind, name, count=count, **{"containers": containers} | spec)
    found["spec"]["template"]["metadata"]["annotations"] = annotations or {}
    return found


def agent(cpu, **spec):
    return web(None, cpu, "agent", "DaemonSet", **spec)


def hpa(least, most):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    kind, metadata = "HorizontalPodAutoscaler", {"namespace": "default"}
    return objects.resource("autoscaling/v2", kind, "web", metadata=metadata, spec=spec)


def nightly(**spec):
    job = web(None, "1", "nightly", "CronJob", **spec) | {"apiVersion": "batch/v1"}
    return job | {"spec": {"schedule": "0 0 * * *", "jobTemplate": {"spec": job["spec"]}}}


def edit(before, after):
    def record(found):
        parsed = objects.report(*filter(None, [found]))
        own = (*parsed.workloads, *parsed.disruption_budgets, *parsed.horizontal_autoscalers)
        return next(iter(own), None)

    some = before or after
    target = Target(some["kind"], some["metadata"]["name"], "default")
    return Difference(workloads=(WorkloadChange(target, record(before), record(after)),))


def shop(*more, cpu="3", on="abc", **pool):
    """Each pod of 3 cores fills a node, and the pool has no other size."""
    sizes = {objects.FAMILY: ["m6i"], objects.SIZE: ["xlarge"]}
    pods = replicas("web", on, cpu=cpu, owner="Deployment")
    nodes = [node for node in NODES if node["metadata"]["name"] in on]
    return [
        node_pool("general", sizes, **pool),
        node_class(),
        nodes,
        pods,
        web(len(on), cpu),
        *more,
    ]


def added(found):
    return sum(pool.node_change for pool in found.pools)


@pytest.mark.parametrize(
    ("before", "after", "beside", "nodes"),
    [
        (web(), web(5), [], 2),
        (web(), web(1), [], -2),
        (web(), None, [], -3),
        (web(), web(cpu="3100m"), [], 0),
        (web(), web(cpu="1"), [], -2),
        (None, web(2, name="api"), [], 2),
        (None, web(None, name="api"), [], 1),
        (None, web(2, "100m", "api"), [], 0),
        (
            web(),
            web(containers=[*web()["spec"]["template"]["spec"]["containers"], container("log")]),
            [],
            0,
        ),
        (hpa(3, 6), hpa(5, 6), [hpa(3, 6)], 2),
        (hpa(1, 6), hpa(1, 2), [hpa(1, 6)], -1),
        (hpa(1, 6), hpa(2, 6), [hpa(1, 6)], 0),
        (web(), web(5), [hpa(1, 6)], 0),
        (web(), web(None), [], 0),
    ],
)
def test_a_change_is_priced_by_the_nodes_that_come_or_go(before, after, beside, nodes):
    found = plan(edit(before, after), *shop(*beside))
    assert found.conclusion in ("success", "neutral")
    assert added(found) == nodes
    assert sum(pool.monthly_change for pool in found.pools) == nodes * NODE


def test_the_title_counts_the_nodes_and_their_cost():
    assert title([plan(edit(web(), web(5)), *shop())]) == "2 more nodes, $292 a month more"


def test_pods_that_outgrow_their_node_get_another():
    found = plan(edit(web(cpu="1500m"), web(cpu="2500m")), *shop(cpu="1500m", on="aab"))
    assert (added(found), codes(found, "failure")) == (1, set())


@pytest.mark.parametrize(
    ("before", "after", "pool", "who"),
    [
        (web(), web(cpu="8"), {}, "web"),
        (web(), web(**GPU), {}, "web"),
        (web(), web(5), {"limits": {"cpu": "16"}}, "web"),
        (web(), web(4), {"limits": {"cpu": "16"}}, None),
        (web(), web(nodeSelector={keys.ZONE: objects.ZONES[0]}), {}, None),
        (None, web(1, name="api", **GPU), {}, "api"),
        (None, web(0, name="api", **GPU), {}, None),
        (None, web(4, "100m", "api", affinity=apart(term("api", keys.ZONE))), {}, "api"),
        (None, web(3, "100m", "api", affinity=apart(term("api", keys.ZONE))), {}, None),
        (None, nightly(**GPU), {}, "nightly"),
        (None, nightly(), {}, None),
        (None, agent("8"), {}, "agent"),
        (None, agent("1500m"), {}, "web"),
        (None, agent("8", **GPU), {}, None),
        (None, agent("100m"), {}, None),
    ],
)
def test_pods_with_no_place_fail_the_plan(before, after, pool, who):
    found = plan(edit(before, after), *shop(**pool))
    assert (found.conclusion == "failure") == bool(who), effects(found)
    if who:
        assert subjects(found, "stranded", "failure") == {f"default/{who}"}
        assert all(pool.monthly_change is None for pool in found.pools)


def test_a_pod_that_is_pending_already_is_not_blamed_on_the_change():
    stuck = [
        web(1, name="api", **GPU),
        objects.pod("api-0", None, cpu="3", owner="Deployment", **GPU),
    ]
    assert plan(edit(web(), web(4)), *shop(*stuck)).conclusion == "success"
    found = plan(edit(stuck[0], web(2, name="api", **GPU)), *shop(*stuck))
    assert (codes(found, "failure"), codes(found, "warning")) == (set(), {"unplaceable-already"})


def test_a_new_pool_serves_the_workload_that_comes_with_it():
    api = web(2, name="api", nodeSelector={keys.NODE_POOL: "ml"}, **TOLERATES)
    pool = node_pool("ml", {objects.FAMILY: ["m6i"], objects.SIZE: ["xlarge"]}, template=TAINT)
    found = plan(edit(None, api) + change(None, pool), *shop())
    assert (codes(found, "failure"), added(found)) == (set(), 2)
    assert found.pools[0].monthly_change == 2 * NODE


def test_a_daemonset_that_crowds_pods_out_brings_nodes():
    found = plan(edit(None, agent("1500m")), *shop(cpu="1500m", on="aab"))
    assert (added(found), subjects(found, "daemonset-no-room")) == (1, {"default/agent"})


@pytest.mark.parametrize(("autoscaler", "nodes"), [([objects.cluster_autoscaler()], 2), ([], None)])
def test_a_group_grows_only_under_the_cluster_autoscaler(autoscaler, nodes):
    group = [objects.group_node(name, "m6i.xlarge") for name in "abc"]
    pods = replicas("web", "abc", cpu="3", owner="Deployment")
    found = plan(edit(web(), web(5)), group, pods, web(), *autoscaler)
    assert (added(found), found.conclusion == "failure") == (nodes or 0, not nodes)


def test_a_limit_that_binds_only_at_the_peak_fails_the_plan():
    pool = {"limits": {"cpu": "12"}}
    week = [earlier(12, *shop(**pool))]
    found = plan(edit(None, web(1, name="api")), *shop(on="ab", **pool), earlier=week)
    assert codes(found, "failure") == {"stranded-at-times"}


@pytest.mark.parametrize(
    ("limits", "code"), [({}, "at-maximum"), ({"cpu": "16"}, "no-room-at-maximum")]
)
def test_a_higher_maximum_is_shown_at_its_worst(limits, code):
    found = plan(edit(hpa(1, 3), hpa(1, 5)), *shop(hpa(1, 3), limits=limits))
    assert (added(found), subjects(found, code)) == (0, {"default/web"})
    assert limits or "2 more nodes, at $292" in said(found, code)


TIGHT = pdb("web", 1, minAvailable=2)


@pytest.mark.parametrize(
    ("before", "after", "beside", "code"),
    [
        (None, pdb("web", maxUnavailable=0), [], "blocks-consolidation"),
        (None, pdb("web", maxUnavailable=1), [], None),
        (web(cpu="1"), web(2, "1"), [TIGHT], "blocks-consolidation"),
        (web(cpu="1"), web(4, "1"), [TIGHT], None),
        (
            web(cpu="1"),
            web(cpu="1", annotations={keys.DO_NOT_DISRUPT: "true"}),
            [],
            "blocks-consolidation",
        ),
        (web(cpu="1"), web(cpu="1", affinity=apart(term("web"))), [], "kept-apart"),
        (web(cpu="1"), web(cpu="1", affinity=apart(term("other"))), [], None),
    ],
)
def test_what_would_block_consolidation_is_a_warning_with_its_cost(before, after, beside, code):
    found = plan(edit(before, after), *shop(*beside, cpu="1"))
    warned = codes(found, "warning") & {"blocks-consolidation", "kept-apart"}
    assert warned == ({code} if code else set())
    if code:
        assert "a month" in said(found, code)
        assert sum(pool.monthly_change for pool in found.pools) > 100


def test_a_slip_of_the_finger_is_not_placed_pod_by_pod(monkeypatch):
    for module in ("kinds.pods", "impact.workload_guards"):
        monkeypatch.setattr(f"bot.{module}.MOST_NEW_PODS", 3)
    assert plan(edit(web(), web(10**9)), *shop()).conclusion == "action_required"


def test_in_a_pool_too_large_to_replay_the_nodes_that_are_launched_are_the_cost(monkeypatch):
    monkeypatch.setattr("bot.impact.node_pools.outlook.is_sampled", lambda pools: True)
    found = plan(
        edit(None, web(1, "3500m", "api")),
        *shop(
            cpu="3",
            on="abc",
        ),
        *[objects.node(x) for x in "de"],
        replicas("db", "de", cpu="3"),
    )
    assert (added(found), "launches 1 more node" in said(found, "cost")) == (1, True)
