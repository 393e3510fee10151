import pytest

from bot.simulation.shape import better_category
from tests.support.objects import (
    FAMILY,
    SIZE,
    cluster_autoscaler,
    expression,
    group_node,
    karpenter,
    node,
    node_pool,
    pod,
    replicas,
)
from tests.support.reviews import pool_of
from tests.support.settings_findings import found

CATEGORY = "karpenter.k8s.aws/instance-category"


@pytest.mark.parametrize(
    ("requirements", "named"),
    [
        ({SIZE: ["xlarge"], FAMILY: ["m6i", "c6i"]}, "the size `xlarge`"),
        ({"node.kubernetes.io/instance-type": ["m6i.xlarge"]}, "`m6i.xlarge`"),
        ({"karpenter.k8s.aws/instance-cpu": ["128"]}, "`m6i.32xlarge`"),
    ],
)
def test_one_size_is_a_pin_however_it_is_written(requirements, named):
    assert named in found("size-pinned", node_pool(requirements=requirements), node()).detail


def test_two_sizes_or_a_static_pool_are_no_pin():
    assert not found("size-pinned", node_pool(requirements={SIZE: ["large", "xlarge"]}), node())
    assert not found("size-pinned", node_pool(requirements={SIZE: ["xlarge"]}, replicas=1), node())


@pytest.mark.parametrize(
    ("memory", "families", "category"),
    [
        ("2Gi", ["m6i"], "c"),
        ("3Gi", ["m6i"], None),
        ("6Gi", ["m6i"], None),
        ("7Gi", ["m6i", "c6i"], "r"),
        ("2Gi", ["m6i", "c5"], None),
    ],
)
def test_the_nearest_category_is_better_unless_it_is_allowed(memory, families, category):
    pool = pool_of(node_pool(requirements={FAMILY: families}), node(), pod(cpu="1", memory=memory))
    assert better_category(pool) == category


def test_the_shape_is_unknown_when_most_pods_request_no_memory():
    pods = [pod(cpu="1", memory="1Gi"), replicas("bare", "aa", memory="0")]
    assert not found("node-shape", node_pool(), node(), pods)


def test_a_gpu_pool_was_not_chosen_for_its_shape():
    pool = node_pool(requirements={FAMILY: ["g5"]})
    assert not found("node-shape", pool, node("a", "g5.xlarge"), pod(cpu="1", memory="1Gi"))


def test_a_group_off_its_pods_shape_is_told_the_sibling_family():
    finding = found("node-shape", group_node(), pod(cpu="1", memory="8Gi"), name="workers")
    assert finding.field == "instance_types"
    assert "from `m6i` to `r6i`, which replaces the group" in finding.detail


def test_a_group_of_several_sizes_may_not_grow_for_a_large_pod():
    nodes = [group_node("a", "m6i.large"), group_node("b", "m6i.2xlarge")]
    detail = found("mixed-shapes", nodes, cluster_autoscaler(), name="workers").detail
    assert "`m6i.2xlarge` (8 vCPUs, 32 GiB) and `m6i.large` (2 vCPUs, 8 GiB)" in detail


def test_types_of_one_shape_or_with_no_cluster_autoscaler_may_mix():
    alike = [group_node("a", "c4.large"), group_node("b", "c5.large"), cluster_autoscaler()]
    unscaled = [group_node("a", "m6i.large"), group_node("b", "m6i.2xlarge"), karpenter()]
    assert not found("mixed-shapes", alike, name="workers")
    assert not found("mixed-shapes", unscaled, name="workers")


def test_a_category_lets_flex_types_in_and_a_list_of_families_does_not():
    seventh = [expression("karpenter.k8s.aws/instance-generation", "In", "7")]
    by_category = node_pool(requirements={FAMILY: None, CATEGORY: ["m"]}, extra=seventh)
    finding = found("burstable-or-flex", by_category, node("a", "m7i.xlarge"))
    assert (finding.impact, "`m7i-flex`" in finding.detail) == ("notice", True)
    by_family = node_pool(requirements={FAMILY: ["m7i"]})
    assert not found("burstable-or-flex", by_family, node("a", "m7i.xlarge"))


def test_excluding_a_running_burstable_type_is_not_free():
    pool = node_pool(requirements={FAMILY: ["m6i", "t3"]})
    assert "drifts those nodes" in found("burstable-or-flex", pool, node("a", "t3.large")).detail
