"""What each of a repository's settings does to a recommendation."""

import pytest

from bot.model import keys
from bot.model.changes import apply_changes
from bot.model.settings import CHANGE_KINDS, Settings
from tests.levers.clusters import APPS, BESIDE_A_GROUP, BIG, CATEGORY, PIN, QUEUE
from tests.support.objects import (
    FAMILY,
    SIZE,
    group_node,
    node,
    node_pool,
    replicas,
)
from tests.support.reviews import (
    RATES,
    bill,
    changes_of,
    codes_of,
    earlier,
    obstacles_of,
    opportunities_in,
    pool_of,
    pool_review,
    review,
    types_of,
)

PINNED = [QUEUE, node_pool(requirements=PIN), BIG, APPS]
IDLE = [QUEUE, node_pool(requirements=PIN, policy="WhenEmpty", after="24h"), BIG, APPS]
GROUP = [BESIDE_A_GROUP, [group_node(name, "m6i.2xlarge") for name in "abc"]]
WITH_SPOT = bill(spot={"m6i.4xlarge": "0.3"})
BUSY = replicas("api", "aaabbbccc", cpu="2", memory="2Gi")


def without(*kinds):
    return {"allowed_changes": tuple(kind for kind in CHANGE_KINDS if kind not in kinds)}


def group(pods=APPS, **options):
    return pool_review(GROUP, pods, name="workers", **options)


def subjects_in_the_way(*objects, **options):
    """Return the subjects of each note that is in the way of the opt-in opportunities."""
    opportunities = review(*objects, **options).opportunities
    notes = (note for found in opportunities if found.status == "opt-in" for note in found.notes)
    return {note.code: note.subjects for note in notes}


def families_let_in(cluster, **options):
    pool = pool_of(cluster, **options)
    changes = pool_review(cluster, **options).recommendation.changes
    after = pool.launcher.offerings(apply_changes(pool.spec, changes).requirements)
    return {offering.instance.family for offering in set(after) - set(pool.launcher.offerings())}


@pytest.mark.parametrize(
    ("entry", "ignored"),
    [
        ("web", True),
        ("prod/web", True),
        ("pr*/*", True),
        ("web-2026*", True),
        ("staging/web", False),
        ("we", False),
        ("prod*", False),
    ],
)
def test_a_pool_is_ignored_by_name_cluster_or_wildcard(entry, ignored):
    name = "web-20260101120000000000000001"
    assert Settings(ignore_pools=(entry,)).ignores("prod", name) == ignored


def test_an_ignored_pool_keeps_its_findings_and_its_fit():
    usual, ignored = pool_review(IDLE), pool_review(IDLE, ignore_pools=("prod/gen*",))
    assert (ignored.recommendation, codes_of(ignored.reasons)) == (None, ["ignored"])
    assert (ignored.findings, ignored.fit) == (usual.findings, usual.fit)
    assert codes_of(group(ignore_pools=("workers",)).reasons) == ["ignored"]


def test_an_ignored_pool_is_still_priced():
    found = review(PINNED, ignore_pools=("general",))
    assert opportunities_in(found) == {("sizes", "opt-in"): 438}
    assert (found.savings.proposed_monthly, found.savings.possible_monthly) == (0, 438)


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("sizes", {SIZE}),
        ("spot", {keys.CAPACITY_TYPE}),
        ("consolidation", {"consolidationPolicy", "consolidateAfter"}),
    ],
)
def test_a_kind_that_is_not_allowed_is_left_out_of_the_edit(kind, fields):
    assert fields <= changes_of(pool_review(IDLE, bill=WITH_SPOT)).keys()
    found = review(IDLE, bill=WITH_SPOT, **without(kind))
    assert not fields & changes_of(found.pools[0]).keys()
    assert [status for lever, status in opportunities_in(found) if lever == kind] == ["opt-in"]


def test_the_reason_names_only_the_settings_that_matter():
    options = {"exclude_families": ("r5",), **without("sizes", "spot", "families")}
    assert subjects_in_the_way(PINNED, **options) == {"allowed-changes": ("sizes",)}
    assert "$438.00" in pool_review(PINNED, **options).declined


def test_a_setting_is_not_blamed_for_a_pool_that_has_no_saving():
    cluster = [node_pool(), node("a", "m6i.large"), APPS[0]]
    assert pool_review(cluster, allowed_changes=()).declined == pool_review(cluster).declined


@pytest.mark.parametrize("kind", ["node-group-replacement", "sizes"])
def test_a_group_needs_leave_for_its_replacement_and_for_the_change(kind):
    assert group(**without(kind)).recommendation is None
    assert subjects_in_the_way(GROUP, APPS, **without(kind)) == {"allowed-changes": (kind,)}


@pytest.mark.parametrize("options", [without("families"), {"exclude_families": ("c*",)}])
def test_a_group_does_not_move_to_a_family_that_is_ruled_out(options):
    prices = bill(RATES | {"c6i.2xlarge": "0.3"})
    assert changes_of(group(BUSY, bill=prices)) == {"instance_types": ("c6i.2xlarge",)}
    found = group(BUSY, bill=prices, **options)
    assert f"`{next(iter(options))}`" in found.declined
    assert all(fitted.instance_type.startswith("m6i.") for fitted in found.fit.nodes)


@pytest.mark.parametrize("options", [without("families"), {"exclude_families": ("m1",)}])
def test_a_wider_size_does_not_let_in_a_family_that_is_ruled_out(options):
    lists = PIN | {FAMILY: None, CATEGORY: ["m"]}  # m1 stops at xlarge
    cluster = [node_pool(requirements=lists), BIG, APPS]
    assert "m1" in families_let_in(cluster, allow_flex=True)
    assert "m1" not in families_let_in(cluster, allow_flex=True, **options)


def test_an_excluded_family_that_the_pool_allows_gains_no_size():
    cluster = [node_pool(requirements=PIN | {FAMILY: ["m6i", "m5"]}), BIG, APPS]
    assert pool_review(cluster, exclude_families=("m5",)).recommendation is None
    assert obstacles_of(cluster, exclude_families=("m5",)) == {"excluded-families"}


@pytest.mark.parametrize(
    ("setting", "cheapest"), [("allow_burstable", "t3.large"), ("allow_flex", "m7i-flex.large")]
)
def test_burstable_and_flex_types_come_in_only_when_asked_for(setting, cheapest):
    prices = bill({"m7i.2xlarge": "0.4", "t3.large": "0.08", "m7i-flex.large": "0.09"})
    cluster = [BESIDE_A_GROUP, [group_node(name, "m7i.2xlarge") for name in "abc"], APPS]
    usual = pool_review(cluster, name="workers", bill=prices)
    assert changes_of(usual) == {"instance_types": ("m7i.large",)}
    advice = pool_review(cluster, name="workers", bill=prices, **{setting: True}).recommendation
    assert types_of(advice.forecast) == {cheapest: 3}
    assert any("do not promise their full vCPUs" in risk for risk in advice.risks)


def test_a_node_pool_gains_the_flex_family_when_asked():
    prices = bill({"m7i.xlarge": "0.2", "m7i-flex.xlarge": "0.15"})
    cluster = [node_pool(requirements={FAMILY: ["m7i"]}), node("a", "m7i.xlarge")]
    cluster.append(replicas("web", "aaa", cpu="1", memory="4Gi"))
    assert pool_review(cluster, bill=prices).recommendation is None
    found = pool_review(cluster, bill=prices, allow_flex=True)
    assert changes_of(found) == {FAMILY: ("m7i", "m7i-flex")}


def test_headroom_gives_a_group_a_roomier_type():
    assert changes_of(group(headroom_percent=30)) == {"instance_types": ("m6i.large",)}
    assert changes_of(group(headroom_percent=60)) == {"instance_types": ("m6i.xlarge",)}
    assert "`headroom_percent`" in group(headroom_percent=80).declined


def test_headroom_is_judged_at_the_weeks_peak():
    peak = earlier(5, GROUP, APPS, replicas("batch", "abc", cpu="400m", memory="1Gi"))
    assert changes_of(group(earlier=[peak])) == {"instance_types": ("m6i.large",)}
    roomy = group(earlier=[peak], headroom_percent=30)
    assert changes_of(roomy) == {"instance_types": ("m6i.xlarge",)}


def test_headroom_turns_down_a_tight_edit_but_not_spot_on_the_same_nodes():
    assert obstacles_of(PINNED, headroom_percent=90) == {"headroom"}
    wide = node_pool(requirements={SIZE: ["4xlarge", "8xlarge", "12xlarge"]})
    found = pool_review(wide, BIG, APPS, QUEUE, bill=WITH_SPOT, headroom_percent=90)
    assert found.recommendation.levers == ("spot",)


@pytest.mark.parametrize("name", ["general", "workers"])
def test_more_headroom_never_raises_a_saving(name):
    cluster = [GROUP, APPS] if name == "workers" else IDLE
    pools = (pool_review(cluster, name=name, headroom_percent=x) for x in (0, 30, 60, 90))
    savings = [pool.recommendation.monthly_saving if pool.recommendation else 0 for pool in pools]
    assert savings == sorted(savings, reverse=True)
    assert savings[0] > savings[2] > 0


def test_a_fee_that_takes_the_saving_is_named():
    pods = replicas("web", "aaabbbccc", cpu="1700m", memory="6Gi")
    prices = bill({"m6i.2xlarge": "0.4", "m6i.xlarge": "0.3", "m6i.large": "0.1"})
    assert group(pods, bill=prices).recommendation
    assert group(pods, bill=prices, node_fee_hourly=0.1).reasons[0].code == "node-fee"
