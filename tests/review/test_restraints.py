"""What each of a repository's settings does to a recommendation."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.model import keys
from bot.model.changes import apply_changes
from bot.model.settings import CHANGE_KINDS, Settings
from tests.support.objects import (
    FAMILY,
    SIZE,
    cluster_autoscaler,
    group_node,
    node,
    node_pool,
    replicas,
)
from tests.support.reviews import RATES, bill, changes_of, earlier, pool_of, pool_review, types_of

CATEGORY, GENERATION = (f"karpenter.k8s.aws/instance-{key}" for key in ("category", "generation"))
PIN = {SIZE: ["4xlarge"]}
BIG = [node(name, "m6i.4xlarge") for name in "abc"]
WEB = replicas("web", "abc", cpu="1", memory="4Gi")
PINNED = [node_pool(requirements=PIN), BIG, WEB]
IDLE = [node_pool(requirements=PIN, policy="WhenEmpty", after="24h"), BIG, WEB]
GROUP = [cluster_autoscaler(), [group_node(name, "m6i.2xlarge") for name in "abc"]]
WITH_SPOT = bill(spot={"m6i.4xlarge": "0.3"})
BUSY = replicas("api", "aaabbbccc", cpu="2", memory="2Gi")


def without(*kinds):
    return {"allowed_changes": tuple(each for each in CHANGE_KINDS if each not in kinds)}


def group(pods=WEB, **options):
    return pool_review(GROUP, pods, name="workers", **options)


def families_let_in(cluster, **options):
    pool = pool_of(cluster, **options)
    changes = pool_review(cluster, **options).recommendation.changes
    after = pool.launcher.offerings(apply_changes(pool.spec, changes).requirements)
    return {each.instance.family for each in set(after) - set(pool.launcher.offerings())}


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
    assert (ignored.recommendation, ignored.declined) == (None, "It is listed in `ignore_pools`.")
    assert (ignored.findings, ignored.fit) == (usual.findings, usual.fit)
    assert "`ignore_pools`" in group(ignore_pools=("workers",)).declined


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
    assert not fields & changes_of(pool_review(IDLE, bill=WITH_SPOT, **without(kind))).keys()


def test_the_reason_names_only_the_settings_that_matter():
    found = pool_review(PINNED, exclude_families=("r5",), **without("sizes", "spot", "families"))
    assert found.declined.endswith("up to $438.00 a month if `allowed_changes` had `sizes`.")


def test_a_setting_is_not_blamed_for_a_pool_that_has_no_saving():
    cluster = [node_pool(), node("a", "m6i.large"), WEB[0]]
    assert pool_review(cluster, allowed_changes=()).declined == pool_review(cluster).declined


@pytest.mark.parametrize("kind", ["node-group-replacement", "sizes"])
def test_a_group_needs_leave_for_its_replacement_and_for_the_change(kind):
    assert group(**without(kind)).declined.endswith(f"`allowed_changes` had `{kind}`.")


@pytest.mark.parametrize("options", [without("families"), {"exclude_families": ("c*",)}])
def test_a_group_does_not_move_to_a_family_that_is_ruled_out(options):
    prices = bill(RATES | {"c6i.2xlarge": "0.3"})
    assert changes_of(group(BUSY, bill=prices)) == {"instance_types": ("c6i.2xlarge",)}
    found = group(BUSY, bill=prices, **options)
    assert f"`{next(iter(options))}`" in found.declined
    assert all(each.instance_type.startswith("m6i.") for each in found.fit.nodes)


@pytest.mark.parametrize("options", [without("families"), {"exclude_families": ("m1",)}])
def test_a_wider_size_does_not_let_in_a_family_that_is_ruled_out(options):
    lists = PIN | {FAMILY: None, CATEGORY: ["m"]}  # m1 stops at xlarge
    cluster = [node_pool(requirements=lists), BIG, WEB]
    assert "m1" in families_let_in(cluster, allow_flex=True)
    assert "m1" not in families_let_in(cluster, allow_flex=True, **options)


def test_an_excluded_family_that_the_pool_allows_gains_no_size():
    cluster = [node_pool(requirements=PIN | {FAMILY: ["m6i", "m5"]}), BIG, WEB]
    assert "`exclude_families`" in pool_review(cluster, exclude_families=("m5",)).declined


@pytest.mark.parametrize(
    ("setting", "cheapest"), [("allow_burstable", "t3.large"), ("allow_flex", "m7i-flex.large")]
)
def test_burstable_and_flex_types_come_in_only_when_asked_for(setting, cheapest):
    prices = bill({"m7i.2xlarge": "0.4", "t3.large": "0.08", "m7i-flex.large": "0.09"})
    cluster = [cluster_autoscaler(), [group_node(name, "m7i.2xlarge") for name in "abc"], WEB]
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
    peak = earlier(5, GROUP, WEB, replicas("batch", "abc", cpu="400m", memory="1Gi"))
    assert changes_of(group(earlier=[peak])) == {"instance_types": ("m6i.large",)}
    roomy = group(earlier=[peak], headroom_percent=30)
    assert changes_of(roomy) == {"instance_types": ("m6i.xlarge",)}


def test_headroom_turns_down_a_tight_edit_but_not_spot_on_the_same_nodes():
    assert "`headroom_percent`" in pool_review(PINNED, headroom_percent=90).declined
    found = pool_review(PINNED, bill=WITH_SPOT, headroom_percent=90)
    assert list(changes_of(found)) == [keys.CAPACITY_TYPE]


@settings(max_examples=15, deadline=None)
@given(st.integers(1, 90), st.integers(2, 25), st.sampled_from(["general", "workers"]))
def test_headroom_never_raises_a_saving(percent, tenths, name):
    pods = replicas("web", "aabbc", cpu=f"{tenths}00m", memory="4Gi")
    cluster = [GROUP if name == "workers" else IDLE[:2], pods]
    usual, roomy = (
        pool_review(cluster, name=name, bill=WITH_SPOT, headroom_percent=each).recommendation
        for each in (0, percent)
    )
    assert roomy is None or roomy.monthly_saving <= usual.monthly_saving


def test_a_fee_that_takes_the_saving_is_named():
    pods = replicas("web", "aaabbbccc", cpu="1700m", memory="6Gi")
    prices = bill({"m6i.2xlarge": "0.4", "m6i.xlarge": "0.3", "m6i.large": "0.1"})
    assert "`node_fee_hourly`" in group(pods, bill=prices, node_fee_hourly=0.1).declined
