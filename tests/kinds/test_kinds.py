"""Applying the patches that compare two objects makes the second of the first."""

from random import Random

import pytest
from msgspec.structs import replace

from bot import kinds
from bot.kinds import node_class, node_group, node_pool
from bot.model import keys
from bot.model.karpenter import Budget, Kubelet, NodeClass, NodePool, NodePoolSpec
from bot.model.labels import Requirement
from bot.model.node_groups import GroupDefinition
from bot.model.nodes import Taint
from bot.model.patches import Target
from bot.model.report import ClusterReport

NOTHING = kinds.Objects(ClusterReport(), {})
TAINTS = [Taint("a", "NoSchedule"), Taint("a", "NoExecute"), Taint("b", "NoSchedule", "1")]
REQUIREMENTS = [
    Requirement(keys.ARCH, "In", ("amd64",)),
    Requirement(keys.ARCH, "NotIn", ("arm64",)),
    Requirement(keys.CAPACITY_TYPE, "In", ("on-demand", "spot")),
    Requirement("team", "Exists"),
]


def some(random, items):
    return tuple(item for item in items if random.random() < 0.5)


def some_map(random, names, values):
    return {name: random.choice(values) for name in some(random, names)}


def any_pool(random):
    spec = NodePoolSpec(
        requirements=some(random, REQUIREMENTS),
        labels=some_map(random, "abc", ["", "1"]),
        taints=some(random, TAINTS),
        startup_taints=some(random, TAINTS),
        kubelet=random.choice([None, Kubelet(max_pods=20)]),
        expire_after=random.choice(["Never", "1h"]),
        termination_grace_period=random.choice([None, "1h"]),
        budgets=some(random, [Budget(), Budget("0", ("Drifted",))]),
        limits=some_map(random, ["cpu", "memory"], [0, 8000]),
        replicas=random.choice([None, 0, 3]),
        empty_in_template=some(random, ["spec.taints"]),
    )
    return NodePool("x", spec)


def any_class(random):
    return NodeClass(
        "x",
        kubelet=Kubelet(max_pods=random.choice([None, 20])),
        disk_bytes=random.choice([None, 2**30]),
        digests=some_map(random, ["role", "userData", "subnetSelectorTerms"], "12"),
    )


def any_group(random):
    return GroupDefinition(
        instance_types=some(random, ["m6i.large", "m6a.large"]) or None,
        min_size=random.choice([None, 0, 2]),
        create_before_destroy=random.random() < 0.5,
        labels=random.choice([None, some_map(random, "ab", ["1", None])]),
        taints=random.choice([None, some(random, TAINTS)]),
    )


def in_order(found):
    """The order of a NodePool's lists means nothing, and no source sets a class's status."""
    if isinstance(found, NodeClass):
        return replace(found, amis=None, subnets=None)
    if not isinstance(found, NodePool):
        return found
    lists = ("requirements", "taints", "startup_taints")
    ordered = {name: sorted(getattr(found.spec, name), key=repr) for name in lists}
    return replace(found, spec=replace(found.spec, **ordered))


MAKERS = {node_pool.KIND: any_pool, node_class.KIND: any_class, node_group.KIND: any_group}


@pytest.mark.parametrize("kind", MAKERS, ids=lambda kind: kind.name)
def test_applying_the_comparison_gives_the_other_object(kind):
    random, target = Random(13), Target(kind.name, "x")
    for _ in range(300):
        before, after = (None if random.random() < 0.1 else MAKERS[kind](random) for _ in "ab")
        objects = kind.put(NOTHING, {target: before} if before else {})
        found = kind.live(kinds.apply(objects, kind.compare("x", before, after))).get(target)
        assert in_order(found) == in_order(after)
        assert after is None or not list(kind.compare("x", after, found))


def test_a_patch_keeps_what_only_the_live_object_has():
    written, live = (NodePool("x", NodePoolSpec(labels=labels)) for labels in ({}, {"by": "hand"}))
    patches = node_pool.KIND.compare("x", written, NodePool("x", NodePoolSpec(labels={"a": "1"})))
    assert node_pool.KIND.patched(live, list(patches)).spec.labels == {"by": "hand", "a": "1"}


def test_another_spelling_is_no_patch():
    one, other = (
        NodePool("x", NodePoolSpec(taints=tuple(taints), expire_after=life))
        for taints, life in ((TAINTS, "1h"), (TAINTS[::-1], "60m"))
    )
    assert not list(node_pool.KIND.compare("x", one, other))
