"""Objects that decide what a new node is."""

from bot.model import keys
from tests.support.objects import container, pod, workload

CUSTOM_NETWORKING = "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"
PREFIXES = "ENABLE_PREFIX_DELEGATION"


def vpc_cni(*switched_on, runs=True, **settings):
    values = {PREFIXES: "false", **dict.fromkeys(switched_on, "true"), **settings}
    env = [{"name": name, "value": value} for name, value in values.items()]
    daemon_set = workload("DaemonSet", "cni", containers=[container("aws-node", env=env)])
    running = pod("cni-0", cpu="0", memory="0", owner="DaemonSet")
    return [daemon_set, running] if runs else [daemon_set]


def in_paris(make, instance_type="m6i.xlarge", zones="a"):
    region = {keys.REGION: "eu-west-3"}
    return [make(zone, instance_type, zone=f"eu-west-3{zone}", labels=region) for zone in zones]
