import json
from decimal import Decimal

import pytest

from bot.levers import arm64
from bot.model import keys
from bot.model.labels import requirement_name
from bot.simulation import week
from tests.levers.clusters import BESIDE_A_GROUP, CATEGORY, GENERATION, QUEUE
from tests.review.plan.plans import TAINT
from tests.support.images import deployed, running
from tests.support.objects import (
    FAMILY,
    SIZE,
    expression,
    group_node,
    node,
    node_class,
    node_pool,
)
from tests.support.reviews import RATES, bill, changes_of, opportunities_in, review

MAKER = "karpenter.k8s.aws/instance-cpu-manufacturer"
RULED_OUT = requirement_name(FAMILY, "NotIn")
BOTH = {keys.ARCH: ("amd64", "arm64")}
WITH_GRAVITON = RATES | {"m6g.xlarge": "0.15"}
SAVING = Decimal("73.00")
WITNESS = [
    group_node("graviton", "m6g.xlarge", group="arm", **TAINT),
    running(
        "canary-0",
        "graviton",
        "web:1",
        "example/karpenter/controller:1.14.1",
        "example/cluster-autoscaler:v1.32.0",
        nodeSelector={keys.ARCH: "arm64"},
    ),
]
WEB = [running(f"web-{on}", on, "web:1", cpu="3500m", memory="13Gi") for on in "ab"]
FULL = [node("a"), node("b"), WEB]
PIN = f"spec.template.spec.nodeSelector.{keys.ARCH}"


def reviewed(*objects, rates=WITH_GRAVITON, spot=None, **options):
    return review(*objects, bill=bill(rates, spot), **options)


def entry(found):
    [own] = [item for item in found.opportunities if item.lever == "arm64"]
    return own.status, [note.code for note in own.notes]


def general(found):
    return next(pool for pool in found.pools if pool.name == "general")


def x86_only(name, cpu="10m", **fields):
    return [
        deployed("StatefulSet", name, f"{name}:1", count=1, **fields),
        running(f"{name}-0", "a", f"{name}:1", owner="StatefulSet", cpu=cpu),
    ]


def test_it_is_priced_and_blocked_where_no_image_is_known():
    found = reviewed(node_pool(), FULL)
    assert opportunities_in(found) == {("arm64", "blocked"): SAVING}
    assert entry(found) == ("blocked", ["new-architecture"])
    assert "`web:1`" in found.opportunities[0].detail


def test_there_is_none_without_a_rate_for_graviton():
    assert reviewed(node_pool(), FULL, WITNESS, rates=RATES).opportunities == ()


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({FAMILY: None, CATEGORY: ["m"]}, BOTH),
        ({FAMILY: None, CATEGORY: ["m"], MAKER: ["intel"]}, BOTH | {MAKER: ("intel", "aws")}),
        ({GENERATION: ["6"]}, BOTH | {FAMILY: ("m6i", "m6g")}),
        ({GENERATION: ["6"], keys.ARCH: None}, {FAMILY: ("m6i", "m6g")}),
        (
            {GENERATION: ["6"], FAMILY: None, keys.INSTANCE_TYPE: ["m6i.xlarge"]},
            BOTH | {keys.INSTANCE_TYPE: ("m6i.xlarge", "m6g.xlarge")},
        ),
    ],
)
def test_only_the_lists_that_keep_graviton_out_are_widened(lists, expected):
    found = reviewed(node_pool(requirements=lists), FULL, WITNESS, allowed_changes=("arm64",))
    assert changes_of(general(found)) == expected
    assert general(found).recommendation.monthly_saving > SAVING / 2


@pytest.mark.parametrize(
    ("lists", "alias", "excluded", "expected"),
    [
        ({}, "al2023", ("m7g", "m8g", "m9g"), {FAMILY: ("m6i", "m6g")}),
        ({FAMILY: None, CATEGORY: ["m"]}, "al2023", ("m7g",), {RULED_OUT: ("m7g",)}),
        ({FAMILY: None}, "bottlerocket", (), {RULED_OUT: ("a1",)}),
        ({FAMILY: None, CATEGORY: ["m"]}, "bottlerocket", (), {}),
        ({FAMILY: None}, "al2023", (), {}),
    ],
)
def test_unwanted_families_stay_out(lists, alias, excluded, expected):
    pool = node_pool(requirements=lists | {SIZE: ["xlarge"]})
    its_class = node_class(amiSelectorTerms=[{"alias": f"{alias}@latest"}])
    settings = {"allowed_changes": ("arm64",), "exclude_families": excluded}
    found = reviewed(pool, its_class, FULL, WITNESS, **settings)
    assert changes_of(general(found)) == BOTH | expected


def test_no_larger_node_comes_with_it():
    changes = changes_of(general(reviewed(node_pool(), FULL, WITNESS, allowed_changes=("arm64",))))
    assert "m8g" in changes[FAMILY]
    assert changes[requirement_name("karpenter.k8s.aws/instance-cpu", "Lt")] == ("129",)


def test_a_setting_in_its_way_is_named():
    found = reviewed(node_pool(), FULL, WITNESS, allowed_changes=())
    assert entry(found) == ("opt-in", ["allowed-changes"])


def test_a_class_with_no_ami_for_it_is_priced_and_blocked():
    only_x86 = node_class(amiSelectorTerms=[{"id": "ami-1"}])
    only_x86["status"]["amis"] = [
        {"id": "ami-1", "requirements": [expression(keys.ARCH, "In", "amd64")]}
    ]
    found = reviewed(node_pool(), only_x86, FULL, WITNESS)
    assert opportunities_in(found) == {("arm64", "blocked"): SAVING}
    assert "no-ami" in entry(found)[1]


def test_the_few_workloads_that_are_not_known_to_run_are_pinned():
    idle = deployed("Deployment", "idle", "idle:1", count=0)
    found = reviewed(node_pool(), FULL, WITNESS, x86_only("db"), idle)
    pins = {x.target: x.after for x in general(found).recommendation.changes if x.target}
    assert pins == {"Deployment/default/idle": "amd64", "StatefulSet/default/db": "amd64"}
    assert entry(found) == ("proposed", [])


@pytest.mark.parametrize(
    "objects",
    [
        [deployed("DaemonSet", "logs", "logs:1")],
        [x86_only(f"db{number}") for number in range(6)],
        [x86_only("db"), x86_only("managed", owner=("Operator", "managed"))],
    ],
)
def test_nothing_is_pinned_where_pins_would_not_do(objects):
    found = reviewed(node_pool(), FULL, WITNESS, objects)
    assert entry(found) == ("blocked", ["new-architecture"])
    assert [item.targets for item in found.opportunities] == [("NodePool/general",)]


def test_it_is_a_proposal_of_its_own():
    pool = node_pool(requirements={FAMILY: ["m6i", "m6a", "m7i"]})
    spot = {"m6i.xlarge": "0.07", "m6g.xlarge": "0.05"}
    found = reviewed(pool, FULL, WITNESS, QUEUE, spot=spot)
    assert [advice.levers for advice in general(found).proposals] == [("spot",), ("arm64",)]


def test_a_large_cluster_spends_one_forecast_on_it(monkeypatch):
    def forecasts(rates):
        made.clear()
        reviewed(
            node_pool(requirements={FAMILY: ["m6i", "m6a", "m7i"]}),
            FULL,
            QUEUE,
            rates=rates,
            spot={"m6i.xlarge": "0.07"},
        )
        return len(made)

    made, forecast = [], week.forecast
    monkeypatch.setattr(week, "forecast", lambda *a, **k: made.append(a) or forecast(*a, **k))
    monkeypatch.setattr(arm64, "LARGE_CLUSTER_PODS", 1)
    assert forecasts(WITH_GRAVITON) == forecasts(RATES) + 1


@pytest.mark.parametrize(
    ("witness", "expected"),
    [
        (WITNESS, ("manual", ["new-ami-type"])),
        ([], ("blocked", ["new-ami-type", "new-architecture"])),
    ],
)
def test_a_node_group_is_left_to_a_person(witness, expected):
    found = reviewed([group_node(name) for name in "ab"], WEB, BESIDE_A_GROUP, witness)
    [own] = [x for x in found.opportunities if (x.lever, x.pool) == ("arm64", "workers")]
    assert (own.status, [note.code for note in own.notes]) == expected
    assert (own.monthly_saving, own.notes[0].subjects) == (SAVING, ("m6g.xlarge",))


def test_a_built_in_pool_is_priced_as_a_copy():
    pool = node_pool("general-purpose", {GENERATION: ["6"]})
    nodes = [node(name, pool="general-purpose") for name in "ab"]
    text = json.dumps([pool, *nodes]).replace("karpenter.k8s.aws", "eks.amazonaws.com")
    found = reviewed(json.loads(text.replace("EC2NodeClass", "NodeClass")), WEB, WITNESS)
    assert entry(found) == ("manual", ["built-in"])
    assert "NodePool/general-purpose-arm64" in found.opportunities[0].targets
