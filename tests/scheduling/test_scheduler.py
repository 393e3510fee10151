import pytest

from bot.model import keys
from bot.scheduling.rejection import Rule
from bot.scheduling.scheduler import Scheduler
from tests.scheduling.other_hosts import other_hosts
from tests.support.objects import (
    REQUIRED,
    ZONES,
    apart,
    bound_volume,
    container,
    expression,
    mounts,
    namespace,
    node,
    node_affinity,
    pod,
    replicas,
    report,
    resource,
    spread,
    term,
    together,
    workload,
)
from tests.support.shop import kubernetes_answers, shop_report

A, B, C = (node(name, zone=zone) for name, zone in zip("abc", ZONES, strict=True))


def rejections(*objects):
    """The rule by which each node refuses the pending pod, or None."""
    cluster = report(*objects)
    scheduler = Scheduler(cluster)
    [pending] = (each for each in cluster.pods if each.node is None)
    verdicts = {name: scheduler.rejection(pending, host) for name, host in scheduler.hosts.items()}
    return {name: verdict and verdict.rule for name, verdict in verdicts.items()}


def feasible(*objects):
    return "".join(name for name, rule in rejections(*objects).items() if rule is None)


def new(name="web-new", **fields):
    return pod(name, None, **fields)


def test_every_shop_node_holds_what_the_scheduler_counts():
    ours = {
        name: (host.requested.cpu_millis, host.requested.memory_bytes, host.requested.pods)
        for name, host in Scheduler(shop_report()).hosts.items()
    }
    assert ours == {
        name: (each["scheduler_cpu_millis"], each["scheduler_memory_bytes"], each["pods"])
        for name, each in kubernetes_answers()["nodes"].items()
    }


def test_every_shop_pod_has_the_other_nodes_that_the_real_scheduler_found():
    scheduler, pods = Scheduler(shop_report()), {each.key: each for each in shop_report().pods}
    answers = kubernetes_answers()["pods"].items()
    theirs = {key: set(each["other_node"]["nodes"]) for key, each in answers if each["other_node"]}
    assert len(theirs) == 230
    assert {key: set(other_hosts(scheduler, pods[key])) for key in theirs} == theirs


@pytest.mark.parametrize(
    ("allocatable", "wants"),
    [
        ({"cpu": "199m"}, {"cpu": "100m"}),
        ({"memory": "255Mi"}, {"memory": "128Mi"}),
        ({"pods": "1"}, {}),
        ({"ephemeral-storage": "1Gi"}, {"ephemeral-storage": "2Gi"}),
    ],
)
def test_each_resource_must_fit(allocatable, wants):
    found = rejections(
        node(allocatable=allocatable), B, pod(), new(containers=[container(requests=wants)])
    )
    assert found == {"a": Rule.RESOURCES, "b": None}


def test_a_resource_that_a_node_lacks_is_zero():
    gpu = {"nvidia.com/gpu": "1"}
    assert feasible(node(allocatable=gpu), B, new(containers=[container(requests=gpu)])) == "a"


@pytest.mark.parametrize(
    ("effect", "toleration", "allowed"),
    [
        ("NoSchedule", None, False),
        ("NoExecute", None, False),
        ("PreferNoSchedule", None, True),
        ("NoSchedule", {"operator": "Exists"}, True),
        ("NoSchedule", {"key": "level", "operator": "Exists"}, True),
        ("NoSchedule", {"key": "level", "value": "5"}, True),
        ("NoSchedule", {"key": "level", "value": "6"}, False),
        ("NoSchedule", {"key": "other", "operator": "Exists"}, False),
        ("NoSchedule", {"operator": "Exists", "effect": "NoExecute"}, False),
        ("NoSchedule", {"key": "level", "operator": "Gt", "value": "4"}, True),
        ("NoSchedule", {"key": "level", "operator": "Lt", "value": "4"}, False),
    ],
)
def test_taints(effect, toleration, allowed):
    tainted = node(taints=[{"key": "level", "value": "5", "effect": effect}])
    assert bool(feasible(tainted, new(tolerations=[toleration] if toleration else []))) == allowed


def test_a_cordon_stops_all_but_those_that_tolerate_it():
    assert rejections(node(unschedulable=True), new()) == {"a": Rule.CORDON}
    assert feasible(node(unschedulable=True), new(tolerations=[{"operator": "Exists"}])) == "a"


def in_zone(*zones):
    return expression(keys.ZONE, "In", *zones)


def test_the_selector_and_any_one_affinity_term_must_hold():
    affinity = node_affinity(
        [in_zone(ZONES[0])], [in_zone(*ZONES[1:]), expression("x", "NotIn", "1")]
    )
    assert (
        feasible(A, B, node("c", zone=ZONES[2], labels={"x": "1"}), new(affinity=affinity)) == "ab"
    )
    assert feasible(A, B, C, new(affinity=affinity, nodeSelector={keys.HOSTNAME: "b"})) == "b"


def test_an_empty_term_matches_no_node():
    assert feasible(A, new(affinity=node_affinity([]))) == ""


def test_match_fields_read_the_nodes_name():
    terms = [{"matchFields": [expression("metadata.name", "NotIn", "a")]}]
    assert (
        feasible(A, B, new(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}))
        == "b"
    )


def test_a_template_that_names_a_node_pins_its_pods():
    assert feasible(A, B, new(), workload("ReplicaSet", "web", nodeName="b")) == "b"


def test_anti_affinity_works_both_ways():
    assert feasible(A, B, pod("db-0"), new(affinity=apart(term("db")))) == "b"
    assert feasible(A, B, pod("db-0", affinity=apart(term("web"))), new()) == "b"


def test_anti_affinity_covers_the_domain_and_spares_a_node_without_the_key():
    nodes = [A, node("b"), C, node("d", zone=None)]
    assert feasible(nodes, pod("db-0"), new(affinity=apart(term("db", keys.ZONE)))) == "cd"


@pytest.mark.parametrize(
    ("scope", "allowed"),
    [
        ({}, "bc"),
        ({"namespaces": ["blue"]}, "ac"),
        ({"namespaceSelector": {}}, ""),
        ({"namespaceSelector": {"matchLabels": {"colour": "green"}}}, "ab"),
        ({"namespaces": ["blue"], "namespaceSelector": {"matchLabels": {"colour": "green"}}}, "a"),
        ({"labelSelector": None}, "abc"),
    ],
)
def test_a_terms_scope(scope, allowed):
    spaces = {"a": "default", "b": "blue", "c": "green"}
    others = [
        [pod("db-0", on, namespace=name), namespace(name, colour=name)]
        for on, name in spaces.items()
    ]
    assert feasible(A, B, C, others, new(affinity=apart(term("db") | scope))) == allowed


@pytest.mark.parametrize(
    ("field", "allowed"), [("matchLabelKeys", "b"), ("mismatchLabelKeys", "a")]
)
def test_label_keys_add_the_pods_own_values(field, allowed):
    others = [pod("web-0", "a", labels={"v": "1"}), pod("web-1", "b", labels={"v": "2"})]
    incoming = new(labels={"v": "1"}, affinity=apart(term("web") | {field: ["v", "absent"]}))
    assert feasible(A, B, others, incoming) == allowed


def test_affinity_needs_one_pod_that_matches_every_term():
    tier = {"labelSelector": {"matchLabels": {"tier": "x"}}, "topologyKey": keys.HOSTNAME}
    others = [
        pod("db-0", "a"),
        pod("cache-0", "a", labels={"tier": "x"}),
        pod("db-1", "b", labels={"tier": "x"}),
    ]
    assert feasible(A, B, others, new(affinity=together(term("db"), tier))) == "b"


def test_affinity_is_not_symmetric():
    assert feasible(A, B, pod("db-0", affinity=together(term("web"))), new()) == "ab"


def test_the_first_of_a_group_may_start_wherever_the_key_is():
    nodes = [A, B, node("c", zone=None)]
    assert feasible(nodes, new(affinity=together(term("web", keys.ZONE)))) == "ab"
    assert feasible(nodes, pod(), new(affinity=together(term("web", keys.ZONE)))) == "a"
    assert feasible(nodes, new(affinity=together(term("db", keys.ZONE)))) == ""


def spreading(*constraints, **fields):
    return new(topologySpreadConstraints=list(constraints), **fields)


@pytest.mark.parametrize(
    ("placed", "options", "allowed"),
    [
        ("ab", {}, "c"),
        ("abc", {}, "abc"),
        ("aab", {"maxSkew": 2}, "bc"),
        ("abc", {"minDomains": 4}, ""),
        ("aab", {"whenUnsatisfiable": "ScheduleAnyway"}, "abc"),
        ("aab", {"labelSelector": {}}, "abc"),
    ],
)
def test_spread_allows_a_skew_above_the_emptiest_domain(placed, options, allowed):
    assert feasible(A, B, C, replicas("web", placed), spreading(spread("web") | options)) == allowed


def test_a_pod_outside_its_own_selector_adds_nothing_to_the_skew():
    assert feasible(A, B, replicas("db", "a"), spreading(spread("db"))) == "ab"


@pytest.mark.parametrize("fields", [{"terminating": True}, {"namespace": "other"}])
def test_spread_skips_terminating_pods_and_other_namespaces(fields):
    assert feasible(A, B, pod(**fields), spreading(spread("web"))) == "ab"


def test_a_terminating_pod_still_repels():
    assert feasible(A, B, pod(terminating=True), new(affinity=apart(term("web")))) == "b"


def test_a_node_missing_any_key_is_neither_counted_nor_allowed():
    nodes = [node("a", labels={"rack": "1"}), B]
    assert feasible(nodes, pod(), spreading(spread("web"), spread("web", "rack"))) == "a"


@pytest.mark.parametrize(
    ("options", "allowed"), [({}, "a"), ({"nodeAffinityPolicy": "Ignore"}, "")]
)
def test_spread_honours_node_affinity_by_default(options, allowed):
    incoming = spreading(spread("web") | options, nodeSelector={keys.ZONE: ZONES[0]})
    assert feasible(A, B, pod(), incoming) == allowed


@pytest.mark.parametrize(("options", "allowed"), [({}, ""), ({"nodeTaintsPolicy": "Honor"}, "a")])
def test_spread_counts_tainted_nodes_by_default(options, allowed):
    tainted = node("b", zone=ZONES[1], taints=[{"key": "x", "effect": "NoSchedule"}])
    assert feasible(A, tainted, pod(), spreading(spread("web") | options)) == allowed


@pytest.mark.parametrize(
    ("port", "conflicts"),
    [
        ({}, True),
        ({"hostIP": "0.0.0.0"}, True),
        ({"hostIP": "10.0.0.1"}, True),
        ({"hostIP": "10.0.0.2"}, False),
        ({"protocol": "UDP"}, False),
        ({"hostPort": 81}, False),
    ],
)
def test_host_ports(port, conflicts):
    def listening(**fields):
        return [container(ports=[{"containerPort": 8080, "hostPort": 80} | fields])]

    taken = pod(owner="DaemonSet", containers=listening(hostIP="10.0.0.1"))
    assert rejections(A, taken, new(containers=listening(**port))) == {
        "a": Rule.HOST_PORT if conflicts else None
    }


@pytest.mark.parametrize("key", [keys.ZONE, "topology.ebs.csi.aws.com/zone"])
def test_an_ebs_volume_pins_its_pod_to_a_zone(key):
    volume = bound_volume("data", expression(key, "In", ZONES[1]))
    assert rejections(A, B, volume, new(volumes=mounts("data"))) == {"a": Rule.VOLUME, "b": None}


def test_the_attach_limit_counts_distinct_volumes():
    driver = {"name": keys.EBS_DRIVER, "allocatable": {"count": 1}}
    limit = resource("storage.k8s.io/v1", "CSINode", "a", spec={"drivers": [driver]})
    cluster = [A, limit, bound_volume("one"), bound_volume("two"), pod(volumes=mounts("one"))]
    assert rejections(cluster, new(volumes=mounts("two"))) == {"a": Rule.ATTACH_LIMIT}
    assert feasible(cluster, new(volumes=mounts("one"))) == "a"


@pytest.mark.parametrize(
    ("fields", "what"),
    [
        ({"resourceClaims": [{"name": "gpu"}]}, "resource claims"),
        ({"schedulerName": "volcano"}, "a scheduler of its own"),
        ({"volumes": mounts("data")}, "`data`"),
        (
            {"affinity": apart(term("db", namespaceSelector={"matchLabels": {"a": "b"}}))},
            "namespace selector",
        ),
    ],
)
def test_a_rule_that_cannot_be_evaluated_is_named(fields, what):
    cluster = report(A, pod(**fields))
    [reason] = Scheduler(cluster).unreadable(cluster.pods[0])
    assert what in reason


def test_a_trial_leaves_no_trace():
    scheduler = Scheduler(shop_report())
    pods = [
        each
        for each in shop_report().pods
        if each.node and (each.rules.spreads or each.rules.anti_affinity)
    ]
    before = [other_hosts(scheduler, each) for each in pods]
    with scheduler.trial():
        hosts = list(scheduler.hosts.values())
        displaced = [each for host in hosts[::2] for each in scheduler.drain(host)]
        scheduler.place(displaced, [scheduler.add(report(node("new")).nodes[0]), *hosts[1::2]])
    assert [other_hosts(scheduler, each) for each in pods] == before


def test_placing_retries_a_pod_whose_company_comes_later():
    cluster = report(A, new("big-0", cpu="1", affinity=together(term("small"))), new("small-0"))
    scheduler = Scheduler(cluster)
    assert scheduler.place(cluster.pods, list(scheduler.hosts.values())) == []
