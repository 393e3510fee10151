"""Small clusters that the levers' tests share."""

from bot.model import keys
from tests.support.objects import SIZE, cluster_autoscaler, group_node, karpenter, node, pod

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
