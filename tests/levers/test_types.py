"""What `sizes`, `larger-nodes` and `families` offer to pools as people write them."""

import pytest

from bot.billing.price_file import built_in_prices
from bot.kinds import as_change
from bot.levers import families, larger_nodes, search, sizes
from bot.model import keys
from bot.model.changes import apply_changes
from bot.model.labels import matches
from bot.model.node_groups import GroupDefinition
from tests.levers.clusters import BESIDE_A_GROUP
from tests.support.objects import FAMILY, ZONES, expression, group_node, node, node_pool, pod
from tests.support.reviews import bill, changes_of, opportunities_in, pool_of, review

LISTED = {"bill": None, "prices": built_in_prices()}
FEE = {"node_fee_hourly": 0.05}
SAFE = {"create_before_destroy": True, "generated_name": True}
PREFIX = "karpenter.k8s.aws/instance-"


def cluster(written, running, gib_per_vcpu=4, nodes=2, vcpus=1):
    """`written` is such as `family In m5 c5; cpu Gt 3`."""
    entries = [entry.split() for entry in written.split(";")]
    extra = [
        expression(keys.INSTANCE_TYPE if label == "type" else PREFIX + label, *rest)
        for label, *rest in entries
    ]
    names = {f"n{n}-{kind}": kind for kind in running.split() for n in range(nodes)}
    return [
        node_pool(requirements={FAMILY: None}, extra=extra),
        [node(name, kind) for name, kind in names.items()],
        [pod(f"{on}-0", on, cpu=str(vcpus), memory=f"{vcpus * gib_per_vcpu}Gi") for on in names],
    ]


def boldest(lever, objects, **options):
    """Return the lever's first edit in short, having checked that it only widens."""
    pool = pool_of(objects, **LISTED | options)
    patches = next(filter(None, lever.for_node_pool(pool)), ())
    changes = [as_change(patch, patch.target) for patch in patches]
    after = apply_changes(pool.spec, changes).requirements
    assert set(pool.allowed) <= set(pool.launcher.offerings(after))
    assert all(matches(after, host.node.labels) for host in pool.hosts)
    said = (
        " ".join([change.field.rpartition("/instance-")[2], *change.after]) for change in changes
    )
    return "; ".join(sorted(said))


@pytest.mark.parametrize(
    ("limit", "edit"),
    [
        ("size In 2xlarge 4xlarge", "size 2xlarge 4xlarge xlarge large"),
        ("size In large 4xlarge", "size large 4xlarge 2xlarge xlarge"),
        ("cpu In 8 16 32", "cpu 8 16 32 4 2"),
        ("memory In 32768 65536", "memory 32768 65536 16384 8192"),
        ("type In m6i.4xlarge m6i.xlarge", "type m6i.4xlarge m6i.xlarge m6i.2xlarge m6i.large"),
        ("cpu Gt 7; cpu Lt 33", "cpu:Gt 1"),
        ("cpu Gte 8", "cpu:Gte 2"),
        ("cpu Gt 7; memory Gt 30000", "cpu:Gt 1; memory:Gt 8191"),
        ("size NotIn medium large xlarge metal", "size:NotIn medium metal"),
        ("size In large xlarge 2xlarge 4xlarge", ""),
        ("cpu Gt 1", ""),
    ],
)
def test_sizes_lifts_each_kind_of_limit(limit, edit):
    assert boldest(sizes, cluster(f"family In m6i; {limit}", "m6i.4xlarge")) == edit


@pytest.mark.parametrize(("vcpus", "is_offered"), [(3, False), (1, True)])
def test_a_large_pool_is_offered_a_size_only_if_some_nodes_pods_fit_it(vcpus, is_offered):
    objects = cluster("family In m6i; size In xlarge", "m6i.xlarge", nodes=51, vcpus=vcpus)
    assert bool(boldest(sizes, objects)) == is_offered


@pytest.mark.parametrize("lever", [sizes, families])
def test_only_larger_nodes_brings_larger_types(lever):
    objects = cluster("family In m5; cpu Gt 3; cpu Lt 9", "m5.2xlarge")
    assert boldest(lever, objects, allow_larger_nodes=True) == boldest(lever, objects) != ""


@pytest.mark.parametrize(
    ("limit", "edit"),
    [
        ("size In large", "size large 2xlarge xlarge"),
        ("cpu Lt 3", "cpu:Lt 9"),
        ("memory Lte 8192", "memory:Lte 32768"),
        ("type In m6i.large", "type m6i.large m6i.2xlarge m6i.xlarge"),
        ("cpu Lt 17", ""),
    ],
)
def test_larger_nodes_stop_at_the_size_of_which_the_pods_fill_two(limit, edit):
    objects = cluster(f"family In m6i; {limit}", "m6i.large", nodes=16)
    assert boldest(larger_nodes, objects, allow_larger_nodes=True, **FEE) == edit


def test_larger_nodes_are_not_offered_where_little_is_paid_for_each_node():
    objects = cluster("family In m6i; size In 4xlarge", "m6i.4xlarge", nodes=8, vcpus=12)
    assert not boldest(larger_nodes, objects, allow_larger_nodes=True)
    assert boldest(larger_nodes, objects, allow_larger_nodes=True, node_fee_hourly=0.2)


@pytest.mark.parametrize(("allowed", "status"), [(False, "opt-in"), (True, "proposed")])
def test_larger_nodes_are_priced_before_the_setting_allows_them(allowed, status):
    pool = node_pool(requirements={PREFIX + "size": ["large"]}, budgets=[{"nodes": "100%"}])
    _, *running = cluster("size In large", "m6i.large", nodes=8)
    found = review(pool, running, allow_larger_nodes=allowed, **FEE)
    assert list(opportunities_in(found)) == [("larger-nodes", status)]


CAP = "cpu Lt 17"


@pytest.mark.parametrize(
    ("written", "running", "edit"),
    [
        (f"family In m5; {CAP}", "m5.xlarge", "family m5 m6a"),  # m5a costs the same, and is older
        (f"family In m5 r5; {CAP}", "m5.xlarge r5.xlarge", "family m5 r5 m6a r6a"),
        ("family In m4", "m4.xlarge", "cpu:Lt 65; family m4 m6a"),  # nor m6a.metal, then
        ("type In m5.xlarge", "m5.xlarge", "type m5.xlarge m6a.xlarge"),
        (f"category In m; generation In 4; {CAP}", "m4.xlarge", "generation 4 6"),
        (f"category In m; generation Lt 5; {CAP}", "m4.xlarge", "generation:Lt 7"),
        (
            f"category In m; cpu-manufacturer In intel; generation Gt 5; {CAP}",
            "m6i.xlarge",
            "cpu-manufacturer intel amd",
        ),
        (f"family In m5d; {CAP}", "m5d.xlarge", "family m5d m5ad"),  # keeps local disks
        (f"family In m5n; {CAP}", "m5n.xlarge", ""),  # m6in costs more
        (f"family In m7i; {CAP}", "m7i.xlarge", ""),  # m6a is older, and m7i-flex unasked
        (f"family In m6a; {CAP}", "m6a.xlarge", ""),
        (f"family In m5; cpu-manufacturer NotIn amd; {CAP}", "m5.xlarge", ""),
        (f"category In m; family NotIn m5a m6a; {CAP}", "m5.xlarge", ""),
        ("category In c m r; generation Gt 2", "m5.xlarge", ""),
        ("family In t3", "t3.xlarge", ""),
    ],
)
def test_families_adds_the_few_that_are_cheaper_and_as_good(written, running, edit):
    assert boldest(families, cluster(written, running)) == edit


@pytest.mark.parametrize(
    ("written", "gib_per_vcpu", "edit"),
    [
        (f"family In m6a; {CAP}", 1, "family m6a c6a"),
        (f"family In m6a; {CAP}", 10, "family m6a r6a"),
        (
            f"category In m; generation Gt 4; {CAP}",
            1,
            "category m c; family:NotIn c5 c5a c5ad c5d c5n c7i-flex c8i-flex",
        ),
    ],
)
def test_a_better_shape_comes_without_older_or_flex_families(written, gib_per_vcpu, edit):
    assert boldest(families, cluster(written, "m6a.xlarge", gib_per_vcpu)) == edit


def test_an_excluded_family_gives_way_to_the_next_best():
    objects = cluster(f"family In m5; {CAP}", "m5.xlarge")
    assert boldest(families, objects, exclude_families=("m6a",)) == "family m5 m5a"


def test_another_processor_is_not_added_on_an_estimate():
    objects = cluster(f"family In m5; {CAP}", "m5.xlarge")
    rates = bill({"m5.xlarge": "0.192", "m6a.xlarge": "0.1728"})  # m7a would be priced as m6a
    assert boldest(families, objects, bill=rates, prices=None) == "family m5 m6a"


def zonal_groups(kind, each_zone=1, **requests):
    names = {f"{zone[-1]}{n}": zone for zone in ZONES for n in range(each_zone)}
    return [
        BESIDE_A_GROUP,
        [group_node(name, kind, group=f"w-{name[0]}", zone=zone) for name, zone in names.items()],
        [pod(f"{on}-0", on, **requests) for on in names],
    ]


def test_zonal_groups_move_to_a_cheaper_family_together_and_keep_their_max_size():
    written = GroupDefinition(instance_types=("m5.2xlarge",), max_size=5, desired_size=1, **SAFE)
    definitions = {f"w-{zone[-1]}": written for zone in ZONES}
    objects = zonal_groups("m5.2xlarge", cpu="6", memory="24Gi")
    found = review(objects, definitions=definitions, **LISTED)
    pool = next(pool for pool in found.pools if pool.name == "w-a")
    [proposal] = (advice for advice in pool.proposals if advice.levers == ("families",))
    assert [(change.field, change.after) for change in proposal.changes] == 3 * [
        ("instance_types", ("m6a.2xlarge", "m5.2xlarge"))
    ]


@pytest.mark.parametrize(("cpu", "offered"), [("6", 0), ("3", 1), ("1", 2)])
def test_a_group_is_offered_only_the_sizes_that_could_cost_less(cpu, offered):
    objects = zonal_groups("m6a.2xlarge", 2, cpu="500m", memory="1Gi")
    objects += [pod(f"x{n}-0", f"a{n % 2}", cpu=cpu, memory=f"{int(cpu) * 3}Gi") for n in (0, 1)]
    group = pool_of(objects, name="w-a", **LISTED)
    assert len(list(filter(None, sizes.for_node_group(group)))) == offered


def test_a_group_of_small_nodes_moves_to_larger_ones_when_asked():
    nodes = [group_node(f"n{n}", "m6i.large") for n in range(12)]
    pods = [pod(f"app{n}-0", f"n{n}", cpu="1200m", memory="4Gi") for n in range(12)]
    options = {
        "definitions": {"workers": GroupDefinition(min_size=1, desired_size=1, **SAFE)},
        **FEE,
    }
    found = review(BESIDE_A_GROUP, nodes, pods, **options)
    assert ("larger-nodes", "opt-in") in opportunities_in(found)
    found = review(BESIDE_A_GROUP, nodes, pods, allow_larger_nodes=True, **options)
    pool = next(pool for pool in found.pools if pool.name == "workers")
    assert changes_of(pool)["instance_types"] in [("m6i.xlarge",), ("m6i.2xlarge",)]


def test_a_large_pool_gets_the_same_three_levers_from_fewer_forecasts(monkeypatch):
    pool = node_pool(
        requirements={FAMILY: ["m5"], PREFIX + "size": ["4xlarge"]}, policy="WhenEmpty"
    )
    _, *running = cluster("size In 4xlarge", "m5.4xlarge", nodes=3)
    prices, found = [], []
    price = search.price
    monkeypatch.setattr(search, "price", lambda *args: prices.append(args) or price(*args))
    for steps_times_pods in (24_000, 30):
        monkeypatch.setattr(search, "_STEPS_TIMES_PODS", steps_times_pods)
        prices.clear()
        [proposal] = review(pool, running, **LISTED).pools[0].proposals
        found.append((proposal.levers, len(prices)))
    (small, more), (large, fewer) = found
    assert small == large == ("sizes", "families", "consolidation")
    assert fewer < more
