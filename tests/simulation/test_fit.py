from collections import Counter
from decimal import Decimal

import pytest

from bot.levers.instance_types import candidates
from bot.model import keys
from bot.simulation.fit import best_fit, fit_of
from tests.support.objects import (
    FAMILY,
    SIZE,
    ZONES,
    apart,
    bound_volume,
    expression,
    mounts,
    node,
    node_affinity,
    node_pool,
    pdb,
    pod,
    replicas,
    spread,
    term,
)
from tests.support.reviews import RATES, bill, codes_of, pool_of, pool_review, types_of

PINNED = node_pool(requirements={SIZE: ["4xlarge"]})
THREE = [node(name, "m6i.4xlarge", zone=zone) for name, zone in zip("abc", ZONES, strict=True)]


def fit(*objects, **options):
    pool = pool_of(*objects, **options)
    return fit_of(pool, best_fit(pool, candidates(pool, larger=pool.settings.allow_larger_nodes)))


def test_the_set_is_one_type_and_one_other_node_for_the_remainder():
    found = fit(PINNED, THREE, replicas("web", "aabbc", cpu="3500m"), pod("small-0", cpu="1"))
    assert (found.today_monthly, found.fitted_monthly) == (Decimal(1752), Decimal(730))
    assert types_of(found.fitted) == {"m6i.4xlarge": 1, "m6i.xlarge": 1}


def test_daemon_sets_take_room_on_every_node_and_are_not_listed():
    daemons = replicas("logs", "abc", cpu="1", owner="DaemonSet")
    found = fit(PINNED, THREE, daemons, pod(cpu="1"))
    assert [(each.instance_type, each.pods) for each in found.nodes] == [
        ("m6i.xlarge", ("default/web-0",))
    ]


@pytest.mark.parametrize(
    "rule",
    [
        {"affinity": apart(term("web"))},
        {"topologySpreadConstraints": [spread("web", keys.HOSTNAME)]},
    ],
)
def test_pods_kept_apart_get_a_node_each(rule):
    assert types_of(fit(PINNED, THREE, replicas("web", "abc", **rule)).fitted) == {"m6i.large": 3}


def test_a_hard_zone_spread_keeps_a_node_in_each_zone():
    found = fit(PINNED, THREE, replicas("web", "aabbcc", topologySpreadConstraints=[spread("web")]))
    assert {each.zone: len(each.pods) for each in found.nodes} == dict.fromkeys(ZONES, 2)


def test_a_volume_keeps_its_pod_in_its_zone():
    volume = bound_volume("data", expression(keys.ZONE, "In", ZONES[2]))
    assert [
        each.zone for each in fit(PINNED, THREE, volume, pod(on="c", volumes=mounts("data"))).nodes
    ] == [ZONES[2]]


def test_affinity_on_instance_labels_holds():
    affinity = node_affinity([expression("karpenter.k8s.aws/instance-cpu", "Gt", "3")])
    assert types_of(fit(PINNED, THREE, pod(affinity=affinity)).fitted) == {"m6i.xlarge": 1}


@pytest.mark.parametrize(
    ("holder", "why"),
    [
        ([pod("db-0"), pdb("db")], "PodDisruptionBudget `default/db`"),
        ([pod("db-0", resourceClaims=[{"name": "x"}])], "resource claims"),
        ([pod("db-0", nodeSelector={keys.HOSTNAME: "a"})], "nowhere else to go"),
        (
            [
                pod("db-0", volumes=mounts("disk")),
                bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True),
            ],
            "No new node",
        ),
    ],
)
def test_a_pod_that_stays_keeps_its_node_whose_room_is_used_first(holder, why):
    found = fit(PINNED, THREE, holder, replicas("web", "bc"))
    assert [(each.kept, len(each.pods)) for each in found.nodes] == [(True, 3)]
    assert [(kept.node, why in kept.why) for kept in found.kept] == [("a", True)]


def test_no_node_is_larger_than_todays_unless_allowed():
    cluster = [node_pool(), node("a"), node("b"), node("c"), replicas("web", "abc", cpu="2500m")]
    assert types_of(fit(cluster).fitted) == {"m6i.xlarge": 3}
    assert types_of(fit(cluster, allow_larger_nodes=True).fitted) == {"m6i.2xlarge": 1}


def test_the_fit_stays_on_todays_architecture_and_off_unusual_types():
    pool = node_pool(requirements={keys.ARCH: None, FAMILY: ["m6i", "m6g", "t3", "m7i-flex"]})
    cheap = dict.fromkeys(["m6g.large", "t3.large", "m7i-flex.large"], "0.01")
    assert types_of(fit(pool, THREE, pod(), bill=bill(RATES | cheap)).fitted) == {"m6i.large": 1}


def test_a_pinned_instance_type_keeps_its_family():
    pool = node_pool(requirements={FAMILY: None, keys.INSTANCE_TYPE: ["m6i.4xlarge"]})
    assert types_of(fit(pool, THREE, pod(), bill=bill(RATES | {"c6i.large": "0.01"})).fitted) == {
        "m6i.large": 1
    }


def test_the_fit_keeps_todays_share_of_spot():
    pool = node_pool(requirements={keys.CAPACITY_TYPE: ["spot", "on-demand"]})
    nodes = [
        node(name, capacity_type=kind)
        for name, kind in zip("abcd", ["spot", "on-demand"] * 2, strict=True)
    ]
    found = fit(
        pool,
        nodes,
        replicas("web", "abcd", affinity=apart(term("web"))),
        bill=bill(spot={"m6i.large": "0.03"}),
    )
    assert Counter(each.capacity_type for each in found.nodes) == {"spot": 2, "on-demand": 2}


def test_with_no_price_there_is_a_fit_but_no_money():
    pool = pool_review(PINNED, THREE, pod(), bill=bill({"c7g.large": "0.1"}))
    assert (types_of(pool.fit.fitted), pool.fit.fitted_monthly) == ({"m6i.large": 1}, None)
    assert "no rate for `on-demand m6i.4xlarge` in `us-east-1`" in pool.fit.priced_from
    assert pool.recommendation is None


def test_an_accelerator_pool_gets_no_fit():
    pool = pool_review(node_pool(), node("a", "g5.xlarge"), pod())
    assert (pool.fit, codes_of(pool.reasons)) == (None, ["accelerators"])


def test_a_dump_without_pods_is_not_an_empty_cluster():
    pool = pool_review(PINNED, THREE)
    assert (pool.fit, codes_of(pool.reasons)) == (None, ["no-pods"])


MIXED = node_pool(requirements={FAMILY: ["c6i", "m6i", "r6i"]})
LARGE_AND_SMALL = [
    PINNED,
    [node(name, "m6i.4xlarge") for name in "abcde"],
    replicas("large", "ab", cpu="15800m"),
    replicas("small", "cde", cpu="500m", affinity=apart(term("small"))),
]


def test_pods_that_need_different_families_get_a_mixed_set():
    selecting = [
        replicas(family, "abc", cpu="9", nodeSelector={FAMILY: family})[n]
        for n, family in enumerate(["c6i", "r6i"])
    ]
    rates = RATES | {"c6i.4xlarge": "0.6", "r6i.4xlarge": "1"}
    found = fit(MIXED, THREE, selecting, bill=bill(rates))
    assert types_of(found.fitted) == {"c6i.4xlarge": 1, "r6i.4xlarge": 1}


def test_a_mixed_set_beats_first_fit_and_the_bound_proves_it_the_best():
    found = fit(LARGE_AND_SMALL)
    assert types_of(found.fitted) == {"m6i.4xlarge": 2, "m6i.large": 3}
    assert found.lower_bound_monthly == found.fitted_monthly < found.first_fit_monthly


def test_a_pod_that_the_model_misplaces_gets_a_node_that_takes_it():
    """The model does not know of a pod that avoids another workload."""
    found = fit(LARGE_AND_SMALL, pod("shy-0", "a", cpu="400m", affinity=apart(term("small"))))
    assert types_of(found.fitted) == {"m6i.4xlarge": 2, "m6i.large": 4}
    assert ("default/shy-0",) in [each.pods for each in found.nodes]


def test_a_billed_rate_beats_an_estimate_that_is_a_little_lower():
    pool = node_pool(requirements={FAMILY: ["m6a", "m6i"]})
    found = fit(pool, LARGE_AND_SMALL[1:], bill=bill(RATES | {"m6a.2xlarge": "0.399"}))
    assert types_of(found.fitted) == {"m6i.4xlarge": 2, "m6i.large": 3}


def test_without_prices_there_is_no_bound():
    assert fit(PINNED, THREE, pod(), bill=None).lower_bound_monthly is None
