"""Requests come down toward use, where that is safe and frees a node."""

import pytest
from msgspec.structs import replace

from bot.impact.evaluation import impact_of
from bot.kinds.workload import setting
from bot.model.answers import Answers
from bot.model.history import History
from bot.model.node_groups import GroupDefinition
from bot.model.pods import Owner
from bot.model.quantity import MIB, spelt_exactly
from bot.model.settings import OPT_IN_LABEL, Settings
from bot.model.usage import ContainerUsage
from bot.review.findings.requests import usage_unknown
from bot.review.run import review_cluster
from bot.simulation.cluster import Cluster
from bot.simulation.pool import pools_of
from bot.simulation.right_sizing import sizings
from bot.simulation.usage import LEAST_HOURS
from bot.simulation.week import Week
from tests.levers.clusters import BESIDE_A_GROUP
from tests.support.objects import (
    NOW,
    SIZE,
    container,
    group_node,
    namespace,
    node,
    node_pool,
    replicas,
    report,
    resource,
    workload,
)
from tests.support.reviews import BILL, opportunities_in, review

LARGE = {"cpu": "3", "memory": "6Gi"}
USED = {"cpu": "1", "memory": "2000Mi"}
LOWERED = {"cpu": "1150m", "memory": "2304Mi"}
WEB = Owner("StatefulSet", "web")
OPTED_IN = namespace("default", **{OPT_IN_LABEL: "true"})
NODES = [node_pool(requirements={SIZE: ["xlarge"]}), *map(node, "abcd")]
KILLED = {
    "containerStatuses": [{"name": "main", "lastState": {"terminated": {"reason": "OOMKilled"}}}]
}


def app(name="web", nodes="abcd", requests=LARGE, limits=None, *, live=None, spec=None, **of_pods):
    containers = [container(requests=requests, limits=limits)]
    found = workload("StatefulSet", name, count=len(nodes), containers=containers)
    found["spec"] |= spec or {}
    return [
        found,
        replicas(name, nodes, owner="StatefulSet", containers=live or containers, **of_pods),
    ]


def vpa(name="web", target=USED, mode="Off", **bounds):
    spec = {
        "targetRef": {"kind": "StatefulSet", "name": name},
        "updatePolicy": {"updateMode": mode},
    }
    advice = {"containerRecommendations": [{"containerName": "main", "target": target, **bounds}]}
    status = {"recommendation": advice}
    return resource(
        "autoscaling.k8s.io/v1", "VerticalPodAutoscaler", name, spec=spec, status=status
    )


def hpa(name, target="Utilization", of=None):
    source = {"name": name, "container": of, "target": {"type": target}}
    metric = (
        {"type": "ContainerResource", "containerResource": source}
        if of
        else {"type": "Resource", "resource": source}
    )
    spec = {
        "scaleTargetRef": {"kind": "StatefulSet", "name": "web"},
        "maxReplicas": 9,
        "metrics": [metric],
    }
    return resource("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec)


def limit_range(scope="Container", **entry):
    return resource("v1", "LimitRange", "bounds", spec={"limits": [{"type": scope, **entry}]})


def measured(hours=LEAST_HOURS, cpu=500, mib=1000, name="main", **fields):
    return ContainerUsage("default", WEB, name, hours, cpu, 2 * cpu, mib * MIB, **fields)


def cluster_with(*objects, usage=()):
    newest = replace(report(NODES, *objects), container_usage=tuple(usage))
    return Cluster(newest, History.of([newest]), BILL, Settings(), NOW)


def lowered(*objects, usage=()):
    found = sizings(cluster_with(*objects, usage=usage)).values()
    excesses = (excess for sizing in found for excess in sizing.lowered)
    return {x.resource: spelt_exactly(x.resource, x.lowered) for x in excesses}


def only(name):
    return {name: LOWERED[name]}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        pytest.param([app(), vpa()], LOWERED, id="a margin above the target"),
        pytest.param([app()], {}, id="no usage"),
        pytest.param([app(), vpa(target={"cpu": "1"})], only("cpu"), id="one resource"),
        pytest.param([app(), vpa(target={"cpu": "2200m"})], {}, id="a small fall"),
        pytest.param(
            [app(), vpa(upperBound={"cpu": "9", "memory": "3Gi"})],
            {"memory": "3Gi"},
            id="upper bound",
        ),
        pytest.param([app(), vpa(uncappedTarget={"memory": "6Gi"})], only("cpu"), id="capped"),
        pytest.param([app(), vpa(mode="Initial")], {}, id="managed"),
        pytest.param([app(status=KILLED), vpa()], only("cpu"), id="OOM kill"),
        pytest.param([app(limits=LARGE), vpa()], {}, id="Guaranteed"),
        pytest.param([app(), vpa(), limit_range(default=LARGE)], {}, id="Guaranteed by default"),
        pytest.param([app(limits={"memory": "6Gi"}), vpa()], LOWERED, id="Burstable"),
        pytest.param(
            [app(requests={"cpu": "3"}, limits={"memory": "6Gi"}), vpa()],
            only("cpu"),
            id="not written",
        ),
        pytest.param(
            [app(live=[container(requests=LARGE | {"cpu": "2"})]), vpa()],
            only("memory"),
            id="a webhook",
        ),
        pytest.param([app(), vpa(), hpa("cpu")], only("memory"), id="HPA"),
        pytest.param([app(), vpa(), hpa("memory", of="main")], only("cpu"), id="HPA on it"),
        pytest.param([app(), vpa(), hpa("cpu", of="proxy")], LOWERED, id="HPA on another"),
        pytest.param([app(), vpa(), hpa("cpu", "AverageValue")], LOWERED, id="HPA on a value"),
        pytest.param(
            [app(), vpa(), limit_range(min={"cpu": "2"})], LOWERED | {"cpu": "2"}, id="min"
        ),
        pytest.param(
            [app(limits={"cpu": "4"}), vpa(), limit_range(maxLimitRequestRatio={"cpu": "2"})],
            LOWERED | {"cpu": "2"},
            id="ratio",
        ),
        pytest.param(
            [app(), vpa(), limit_range("Pod", min={"cpu": "2"})], only("memory"), id="pod's min"
        ),
        pytest.param(
            [app(), vpa(), limit_range("Pod", min={"cpu": "1"})], LOWERED, id="pod's low min"
        ),
    ],
)
def test_how_far_a_request_comes_down(objects, expected):
    assert lowered(objects) == expected


@pytest.mark.parametrize(
    ("usage", "scalers", "expected"),
    [
        (measured(), [], {"cpu": "575m", "memory": "1152Mi"}),
        (measured(), [vpa()], {"cpu": "575m", "memory": "1152Mi"}),
        (measured(oom_killed=True), [], {"cpu": "575m"}),
        (measured(LEAST_HOURS - 1), [], {}),
        (measured(LEAST_HOURS - 1), [vpa()], LOWERED),
        (measured(1, mib=6000), [vpa()], only("cpu")),
    ],
)
def test_a_week_in_prometheus_comes_before_a_vpa_and_a_peak_always_counts(usage, scalers, expected):
    assert lowered(app(), scalers, usage=[usage]) == expected


@pytest.mark.parametrize(("hours", "is_unknown"), [(30, True), (LEAST_HOURS, False)])
def test_too_little_history_is_unknown_with_the_reason(hours, is_unknown):
    [pool] = pools_of(cluster_with(OPTED_IN, app(), usage=[measured(hours)]), [])
    assert ["30 hours" in finding.detail for finding in usage_unknown(pool)] == [True] * is_unknown


def test_only_the_workloads_that_free_nodes_are_proposed_and_the_nodes_are_named():
    small = [app("small", "a", {"cpu": "200m", "memory": "64Mi"}), vpa("small", {"cpu": "50m"})]
    [advice] = review(NODES, OPTED_IN, app(), vpa(), small).pools[0].proposals
    assert {(change.target, change.name, change.after) for change in advice.changes} == {
        ("StatefulSet/default/web", "main requests.cpu", "1150m"),
        ("StatefulSet/default/web", "main requests.memory", "2304Mi"),
    }
    assert advice.monthly_saving == 2 * 146
    assert sum(f"`{name}`" in advice.effect for name in "abcd") == 2


@pytest.mark.parametrize(
    ("objects", "status"),
    [
        ([app()], "opt-in"),
        ([OPTED_IN, app(spec={"updateStrategy": {"type": "OnDelete"}})], "manual"),
    ],
)
def test_the_saving_is_shown_where_it_is_not_proposed(objects, status):
    assert opportunities_in(review(NODES, objects, vpa()))["requests", status] == 2 * 146


def test_a_skipped_workload_keeps_its_requests_and_is_shown_as_held_back():
    answers = Answers({"requests:StatefulSet/default/web": "alice"})
    found = review(NODES, OPTED_IN, app(), vpa(), answers=answers)
    [held] = [item for item in found.opportunities if item.lever == "requests"]
    assert (found.pools[0].proposals, held.monthly_saving) == ((), 2 * 146)
    assert [(note.code, note.subjects) for note in held.notes] == [("skipped", ("default/web",))]


def review_of(newest):
    return review_cluster("prod", [newest], History.of([newest]), BILL, Settings(), NOW)


@pytest.mark.parametrize("kind", ["HorizontalPodAutoscaler", "LimitRange"])
def test_a_kind_that_could_not_be_listed_blocks_it(kind):
    newest = replace(report(NODES, OPTED_IN, app(), vpa()), unread={kind: "no permission"})
    assert ("requests", "blocked") in opportunities_in(review_of(newest))


def notes_of_lowering(memory_mib, *objects, usage=()):
    """Return the codes of the notes on a person's change to 1 CPU and so much memory."""
    cluster = cluster_with(*objects, usage=usage)
    path = ("containers", "main", "resources", "requests")
    values = {(*path, "cpu"): 1000, (*path, "memory"): memory_mib * MIB}
    patches = list(setting(cluster.workloads["default", WEB.kind, WEB.name], values))
    return {note.code for note in impact_of(patches, Week(cluster)).notes}


@pytest.mark.parametrize(
    ("usage", "objects", "fires"),
    [
        ([], [], True),
        ([measured()], [], False),
        ([], [vpa()], False),
        ([measured(30)], [], True),
        ([measured(mib=14_000)], [], True),
        ([measured(oom_killed=True)], [], True),
    ],
)
def test_high_memory_limits_pass_where_usage_shows_that_the_peak_fits(usage, objects, fires):
    codes = notes_of_lowering(1536, app(limits={"memory": "16Gi"}), objects, usage=usage)
    assert ("memory-overcommit" in codes, "unsized-pods" in codes) == (fires, fires)


@pytest.mark.parametrize(
    ("usage", "fires"),
    [(measured(mib=1025), True), (measured(oom_killed=True), True), (measured(mib=1024), False)],
)
def test_a_persons_memory_request_is_held_against_the_peak(usage, fires):
    codes = notes_of_lowering(1024, app(), usage=[usage])
    assert ("memory-below-use" in codes) == fires
    assert {"usage-basis", "no-request-rules"} <= codes


@pytest.mark.parametrize(("cpu", "fires"), [(501, True), (500, False)])
def test_a_cpu_peak_above_the_new_request_is_named(cpu, fires):
    assert ("cpu-bursts" in notes_of_lowering(2048, app(), usage=[measured(cpu=cpu)])) == fires


def test_a_node_group_shrinks_with_its_pods():
    group = [BESIDE_A_GROUP, *map(group_node, "abcd")]
    definitions = {"workers": GroupDefinition(("m6i.xlarge",), min_size=1, max_size=4)}
    found = review(group, OPTED_IN, app(), vpa(), definitions=definitions)
    assert opportunities_in(found)["requests", "proposed"] == 2 * 146
