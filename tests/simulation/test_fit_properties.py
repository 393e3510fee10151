"""What holds of every fit, on seeded random pools."""

import random
from collections import Counter
from decimal import Decimal
from functools import cache

import pytest

from bot.levers.instance_types import candidates
from bot.model import keys
from bot.model.resources import Resources
from bot.simulation.fit import best as best_module
from bot.simulation.fit import best_fit, cost_of, model, shapes
from bot.simulation.fit.bound import lower_bound
from bot.simulation.fit.drained import drained, spot_share
from bot.simulation.fit.model import Model
from bot.simulation.fit.problem import Effort
from tests.support.objects import (
    FAMILY,
    SIZE,
    ZONES,
    apart,
    bound_volume,
    container,
    expression,
    flat,
    mounts,
    node,
    node_pool,
    pdb,
    pod,
    spread,
    term,
    together,
)
from tests.support.reviews import bill, pool_of

RATES = {
    f"{family}.{size}": Decimal(rate) * vcpus
    for family, rate in {"c6i": "0.0425", "m6i": "0.048", "r6i": "0.063"}.items()
    for size, vcpus in {"large": 2, "xlarge": 4, "2xlarge": 8, "4xlarge": 16}.items()
}
BILL = bill(RATES, spot={name: rate * Decimal("0.4") for name, rate in RATES.items()})
CENT = Decimal("0.01")
NODE_RULES = ("none", "apart", "port", "volume", "family")
RULES = (*NODE_RULES, "none", "zone spread", "node spread", "zones apart", "beside", "near", "held")
SEEDS = range(8)


def workload(rng, app, rule, count):
    """Replica `n` runs on node `n`, and so in zone `n % 3`: legal under every rule."""
    cpu = rng.choice([100, 250, 500, 1000, 1500])
    requests = {"cpu": f"{cpu}m", "memory": f"{cpu * rng.choice([1, 2, 4, 6])}Mi"}
    ports = [{"containerPort": 80, "hostPort": 8000 + int(app[3:])}] if rule == "port" else []
    spec = {
        "apart": {"affinity": apart(term(app))},
        "zones apart": {"affinity": apart(term(app, keys.ZONE))},
        "zone spread": {"topologySpreadConstraints": [spread(app)]},
        "node spread": {"topologySpreadConstraints": [spread(app, keys.HOSTNAME)]},
        "beside": {"affinity": together(term("app0"))},
        "near": {"affinity": together(term("app0", keys.ZONE))},
        "family": {"nodeSelector": {FAMILY: "m6i"}},
    }.get(rule, {}) | {"containers": [container(requests=requests, ports=ports)]}
    if rule == "held":
        yield pdb(app)
    for n in range({"zones apart": min(count, 3), "held": 1}.get(rule, count)):
        claims = [f"{app}-data-{n}"] if rule == "volume" else []
        yield [bound_volume(each, expression(keys.ZONE, "In", ZONES[n % 3])) for each in claims]
        yield pod(f"{app}-{n}", f"node-{n}", volumes=mounts(*claims), **spec)


def random_pool(seed, *, apps=8, nodes=6, rules=RULES, spot=None):
    rng = random.Random(seed)
    purchases = ["on-demand", "spot"] if (seed % 2 if spot is None else spot) else ["on-demand"]
    allowed = {SIZE: ["4xlarge"], FAMILY: ["c6i", "m6i", "r6i"], keys.CAPACITY_TYPE: purchases}
    hosts = [
        node(f"node-{n}", "m6i.4xlarge", zone=ZONES[n % 3], capacity_type=rng.choice(purchases))
        for n in range(nodes)
    ]
    workloads = [list(workload(rng, "app0", "none", nodes))] + [
        list(workload(rng, f"app{n}", rng.choice(rules), rng.randint(1, nodes)))
        for n in range(1, apps)
    ]
    return flat([node_pool(requirements=allowed), hosts, workloads])


def fit(objects):
    pool = pool_of(objects, bill=BILL)
    return pool, best_fit(pool, candidates(pool))


@cache
def fitted(seed):
    return fit(random_pool(seed))


def proven(pool, steps):
    """The bound as it is proven, before `best_fit` caps it at the cost of its set."""
    with drained(pool, candidates(pool)) as start:
        problem = Model(start, spot_share(map(pool.offering_of, pool.hosts))).problem
        kept = pool.spend_on(map(pool.offering_of, start.kept))
    return kept + Decimal(lower_bound(problem, Effort(steps)))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_pod_is_placed_once(seed):
    pool, packing = fitted(seed)
    placed = Counter(each.key for placement in packing.placements for each in placement.pods)
    assert placed == Counter(each.key for each in pool.pods)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fit_lies_between_the_bound_and_first_fit(seed):
    pool, packing = fitted(seed)
    cost = cost_of(pool, packing.placements)
    assert 0 < packing.lower_bound <= cost <= packing.first_fit <= pool.cost(pool.hosts)
    assert max(proven(pool, 0), proven(pool, 300)) <= cost + CENT


@pytest.mark.parametrize("seed", SEEDS)
def test_the_share_of_spot_does_not_rise(seed):
    pool, packing = fitted(seed)
    today = spot_share(map(pool.offering_of, pool.hosts))
    assert spot_share(each.offering for each in packing.placements) <= today


@pytest.mark.parametrize("seed", SEEDS)
def test_each_pod_could_be_scheduled_where_it_is_once_all_the_others_are(seed):
    pool, packing = fitted(seed)
    scheduler, launcher = pool.cluster.scheduler, pool.launcher
    with drained(pool, []):
        moves = []
        for each in packing.placements:
            site = next(n for n in range(len(ZONES)) if launcher.zone(n) == each.zone)
            host = scheduler.hosts[each.node] if each.node else launcher.launch(each.offering, site)
            moves += [(moved, host) for moved in each.pods if moved.key not in host.pods]
        for move in moves:
            scheduler.bind(*move)
        for move in moves:
            scheduler.unbind(*move)
            assert scheduler.rejection(*move) is None
            scheduler.bind(*move)


def test_mixing_types_beats_first_fit_on_most_pools_with_rules():
    savings = [1 - cost_of(pool, p.placements) / p.first_fit for pool, p in map(fitted, SEEDS)]
    assert sum(saving > 0 for saving in savings) > len(SEEDS) / 2


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_the_order_of_the_input_changes_nothing(seed):
    objects = random_pool(seed)
    random.Random(seed).shuffle(objects)
    assert fit(objects)[1] == fitted(seed)[1]


def brute_force(pool):
    """The cheapest of all ways to split the pods over nodes, by the scheduler's word alone."""
    offerings, launcher = candidates(pool), pool.launcher

    @cache
    def one_node(indices):
        pods = [pool.pods[n] for n in indices]
        needed = Resources.total(each.requests for each in pods)
        holding = (o for o in offerings if launcher.site_for(pods, needed, o) is not None)
        return next((pool.spend_on([each]) for each in holding), Decimal("Infinity"))

    @cache
    def cheapest(indices):
        if not indices:
            return 0
        first, *rest = indices
        company = ([n for bit, n in enumerate(rest) if m >> bit & 1] for m in range(2 ** len(rest)))
        return min(
            one_node((first, *each)) + cheapest(tuple(n for n in rest if n not in each))
            for each in company
        )

    with drained(pool, []):
        return cheapest(tuple(range(len(pool.pods))))


@pytest.mark.parametrize("seed", range(12))
def test_on_a_tiny_pool_the_fit_equals_brute_force(seed):
    pool, packing = fit(random_pool(seed, apps=3, nodes=3, rules=NODE_RULES, spot=False))
    best = brute_force(pool)
    assert cost_of(pool, packing.placements) == best
    assert proven(pool, 300) <= best + CENT


@pytest.mark.parametrize("seed", SEEDS)
def test_merged_shapes_and_pooled_nodes_keep_the_set_whole_and_the_bound_valid(seed, monkeypatch):
    exact = cost_of(fitted(seed)[0], fitted(seed)[1].placements)
    monkeypatch.setattr(model, "_is_affordable", lambda units, steps: False)
    monkeypatch.setattr(shapes, "MOST_MERGED", 4)
    monkeypatch.setattr(shapes, "_MOST_RULES", 1)
    monkeypatch.setattr(model, "MOST_OPEN", 0)
    monkeypatch.setattr(best_module, "MOST_OPEN", 0)
    monkeypatch.setattr(best_module, "_LEAST_STEPS", 0)
    pool, packing = fit(random_pool(seed))
    placed = Counter(moved.key for placement in packing.placements for moved in placement.pods)
    assert placed == Counter(moved.key for moved in pool.pods)
    assert cost_of(pool, packing.placements) <= packing.first_fit
    assert 0 < proven(pool, 100) <= exact + CENT


def test_the_model_of_many_workloads_with_rules_stays_small():
    rng = random.Random(0)
    pods = [
        pod(f"app{app}-{n}", f"node-{n}", containers=[sized], affinity=apart(term(f"app{app}")))
        for app in range(600)
        for requests in [{"cpu": f"{rng.randint(1, 40)}m", "memory": f"{rng.randint(1, 90)}Mi"}]
        for sized in [container(requests=requests)]
        for n in (app % 12, (app + 1) % 12)
    ]
    hosts = [node(f"node-{n}", "m6i.4xlarge") for n in range(12)]
    pool = pool_of([node_pool(requirements={FAMILY: ["m6i"]}), *hosts, *pods], bill=BILL)
    with drained(pool, candidates(pool)) as start:
        problem = Model(start, spot_share([]), steps=1000).problem
    assert problem.demand.sum() == len(pods)
    assert problem.requests.size <= shapes.MOST_MERGED * 7


def test_dealing_a_shape_gives_no_node_two_rivals():
    rivals = [["a1", "a2", "a3"], ["b1"], ["c1", "c2"]]
    hands = list(shapes.Shape({}, b"", b"", rivals).dealt([2, 2, 2]))
    assert sorted(unit for hand in hands for unit in hand) == ["a1", "a2", "a3", "b1", "c1", "c2"]
    assert [len({unit[0] for unit in hand}) for hand in hands] == [2, 2, 2]
