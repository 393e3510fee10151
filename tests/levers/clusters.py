"""Small clusters that the levers' tests share."""

import json

from bot.model import keys
from tests.support.objects import (
    FAMILY,
    SIZE,
    cluster_autoscaler,
    group_node,
    karpenter,
    node,
    node_pool,
    pod,
)

CATEGORY, GENERATION = (f"karpenter.k8s.aws/instance-{key}" for key in ("category", "generation"))
PIN = {SIZE: ["4xlarge"]}
BIG = [node(name, "m6i.4xlarge") for name in "abc"]
# No workload has two replicas, so they may all end on one node.
APPS = [pod(f"app-{on}-0", on, cpu="1", memory="4Gi") for on in "abc"]
QUEUE = karpenter(INTERRUPTION_QUEUE="prod")
# A group is never replaced while it holds the cluster's only nodes.
BESIDE_A_GROUP = [
    cluster_autoscaler(),
    group_node(
        "system", "m6i.large", group="system", taints=[{"key": "x", "effect": "NoSchedule"}]
    ),
]
SPOT = {keys.CAPACITY_TYPE: ("on-demand", "spot")}


def in_auto_mode(*objects):
    text = json.dumps(objects).replace("karpenter.k8s.aws", "eks.amazonaws.com")
    return json.loads(text.replace("EC2NodeClass", "NodeClass"))


BUILT_IN = in_auto_mode(
    node_pool("general-purpose", {FAMILY: ["m6i", "m6a", "m7i"]}, budgets=[{"nodes": "10%"}]),
    *(node(name, pool="general-purpose") for name in "ab"),
)
# It has much that a copy of the built-in pool must not take over.
[OWN_POOL] = in_auto_mode(
    node_pool(
        "batch",
        {FAMILY: ["c6i"], SIZE: ["large"]},
        policy="WhenEmpty",
        budgets=[{"nodes": "1"}],
        labels={"team": "batch"},
        limits={"cpu": "8"},
        template={"expireAfter": "48h", "taints": [{"key": "batch", "effect": "NoSchedule"}]},
    )
)
del OWN_POOL["status"]
