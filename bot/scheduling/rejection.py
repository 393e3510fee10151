from enum import StrEnum

from bot.model.record import Record


class Rule(StrEnum):
    """The scheduler's filters, in the order that we try them: the lasting ones first."""

    NODE_SELECTOR = "node-selector"
    TAINT = "taint"
    VOLUME = "volume"
    CORDON = "cordon"
    HOST_PORT = "host-port"
    POD_AFFINITY = "pod-affinity"
    POD_ANTI_AFFINITY = "pod-anti-affinity"
    TOPOLOGY_SPREAD = "topology-spread"
    ATTACH_LIMIT = "attach-limit"
    RESOURCES = "resources"


class Rejection(Record):
    rule: Rule
    subject: str = ""  # the requirement, taint, claim, port, topology key or resource
