"""The VPC CNI's settings that decide how many pods a node has addresses for."""

from collections.abc import Iterable

from bot.cluster.autoscalers import ContainerCommand
from bot.cluster.schema import Metadata
from bot.model.report import VpcCni

_VARIABLES = (
    "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG",
    "ENABLE_IPv4",
    "ENABLE_IPv6",
    "ENABLE_MULTI_NIC",
    "ENABLE_POD_ENI",
    "ENABLE_PREFIX_DELEGATION",
    "ENABLE_SUBNET_DISCOVERY",
    "MAX_ENI",
    "MINIMUM_IP_TARGET",
    "WARM_ENI_TARGET",
    "WARM_IP_TARGET",
    "WARM_PREFIX_TARGET",
)


def find_vpc_cni(daemon_set: Metadata, containers: Iterable[ContainerCommand]) -> VpcCni | None:
    for container in containers:
        # Mirrors rename the image, and the chart lets people rename the DaemonSet.
        if container.name == "aws-node" or container.repository.endswith("amazon-k8s-cni"):
            settings = container.environment(_VARIABLES)
            return VpcCni(daemon_set.namespace, daemon_set.name, container.version, settings)
    return None
