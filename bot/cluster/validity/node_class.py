"""The spec of an EC2NodeClass (aws/karpenter-provider-aws, pkg/apis/crds, 0.37 to 1.14)."""

import re
from collections.abc import Iterator
from typing import Any

from bot.cluster.validity.kubelet import KUBELET
from bot.cluster.validity.release import NEWEST, V1
from bot.cluster.validity.rules import (
    FILLED,
    FLAG,
    INT64,
    FieldPlace,
    Violation,
    added_in,
    all_of,
    at_most,
    by_release,
    choice,
    fields,
    list_of,
    map_of,
    must,
    number,
    string,
)
from bot.cluster.validity.selectors import (
    AMIS,
    PLACEMENT_GROUP,
    RESERVATIONS,
    SECURITY_GROUPS,
    SUBNETS,
)
from bot.model import keys
from bot.model.text import code

_LARGEST_VOLUME = {"Gi": 59000, "G": 64000, "Ti": 58, "T": 64}
_OWN_TAGS = ("eks:eks-cluster-name", keys.NODE_POOL, "karpenter.sh/nodeclaim")
_FAMILIES = ("AL2", "AL2023", "Bottlerocket", "Custom", "Windows2019", "Windows2022")
_SWITCH = choice("enabled", "disabled")
_WHOLE = number(-INT64 - 1, INT64)


def _is_volume_size(size: str) -> bool:
    found = re.fullmatch("([1-9][0-9]{0,4})([GT]i?)", size)
    is_left_out = re.fullmatch("[1-4][89]Ti", size)  # by a slip in the CRD's pattern
    return found is not None and int(found[1]) <= _LARGEST_VOLUME[found[2]] and not is_left_out


_VOLUME = fields(
    {
        "volumeSize": all_of(
            string,
            must(_is_volume_size, "Write a whole number of Gi up to 59000Gi, such as 100Gi."),
        ),
        "volumeType": choice("standard", "io1", "io2", "gp2", "gp3", "sc1", "st1"),
        "volumeInitializationRate": added_in((1, 5), number(100, 300)),
        "iops": _WHOLE,
        "throughput": _WHOLE,
        "encrypted": FLAG,
        "deleteOnTermination": FLAG,
        "kmsKeyID": string,
        "snapshotID": string,
    },
    must(
        lambda ebs: ebs.keys() & {"snapshotID", "volumeSize"}, "Add `volumeSize` or `snapshotID`."
    ),
    must(
        lambda ebs: "volumeInitializationRate" not in ebs or ebs.get("snapshotID"),
        "This needs a `snapshotID`.",
        "volumeInitializationRate",
    ),
)
_DEVICES = list_of(
    fields({"deviceName": string, "rootVolume": FLAG, "ebs": _VOLUME}),
    at_most(50),
    must(
        lambda devices: sum(bool(device.get("rootVolume")) for device in devices) <= 1,
        "Only one device may be the `rootVolume`.",
    ),
)


def _interfaces_fit_together(
    interfaces: list[dict[str, Any]], at: FieldPlace
) -> Iterator[Violation]:
    slots = [(interface["networkCardIndex"], interface["deviceIndex"]) for interface in interfaces]
    types = [interface["interfaceType"] for interface in interfaces]
    efa_cards = [card for (card, _), kind in zip(slots, types, strict=True) if kind == "efa-only"]
    if interfaces and ((0, 0), "interface") not in zip(slots, types, strict=True):
        yield at.problem("Add the primary interface: card 0, device 0, of the type `interface`.")
    if len(set(slots)) < len(slots):
        yield at.problem("Two interfaces have the same card and device. Renumber one.")
    if len(set(efa_cards)) < len(efa_cards):
        yield at.problem("A network card may have only one `efa-only` interface.")


_INTERFACES = list_of(
    fields(
        {
            "networkCardIndex": number(0),
            "deviceIndex": number(0),
            "interfaceType": choice("interface", "efa-only"),
        },
        required=("networkCardIndex", "deviceIndex", "interfaceType"),
    ),
    at_most(150),
    _interfaces_fit_together,
)
_TRACKING = fields(
    {
        "tcpEstablishedTimeout": number(60, 432000),
        "udpStreamTimeout": number(60, 180),
        "udpTimeout": number(30, 60),
    },
    must(bool, "Set at least one timeout, or remove this."),
)
_METADATA_OPTIONS = fields(
    {
        "httpEndpoint": _SWITCH,
        "httpProtocolIPv6": _SWITCH,
        "httpPutResponseHopLimit": number(1, 64),
        "httpTokens": choice("required", "optional"),
    }
)


def _tag_key(key: str, at: FieldPlace) -> Iterator[Violation]:
    is_beta = at.release.version < V1
    own = (*_OWN_TAGS[1:], "karpenter.sh/managed-by") if is_beta else _OWN_TAGS
    if not key:
        yield at.problem("A tag needs a key.")
    elif key in (*own, "karpenter.k8s.aws/ec2nodeclass") or key.startswith("kubernetes.io/cluster"):
        yield at.problem(f"Karpenter sets the tag {code(key)} itself. Remove it.")


def _family_suits_the_alias(spec: dict[str, Any], at: FieldPlace) -> Iterator[Violation]:
    family, at = spec.get("amiFamily"), at.child("amiFamily")
    aliases = [term["alias"] for term in spec["amiSelectorTerms"] if term.get("alias")]
    if not aliases and not family:
        yield at.problem("Add `amiFamily`, or select the AMI by an `alias`.")
    elif (
        aliases
        and family not in (None, "Custom")
        and not aliases[0].startswith(f"{family}@".lower())
    ):
        yield at.problem(f"This is not the family of the alias {code(aliases[0])}. Remove it.")


def _kubelet(value: object, at: FieldPlace) -> Iterator[Violation]:
    """Check the kubelet's settings. After 1.14 the schema takes any, so no fault is sure."""
    for problem in KUBELET(value, at):
        yield problem._replace(is_sure=problem.is_sure and at.release.version <= NEWEST)


_FIELDS = {
    "amiFamily": by_release(
        V1, older=choice(*_FAMILIES, "Ubuntu"), since=choice(*_FAMILIES, Windows2025=(1, 9))
    ),
    "amiSelectorTerms": AMIS,
    "subnetSelectorTerms": SUBNETS,
    "securityGroupSelectorTerms": SECURITY_GROUPS,
    "capacityReservationSelectorTerms": added_in((1, 3), RESERVATIONS),
    "placementGroupSelector": added_in((1, 11), PLACEMENT_GROUP),
    "role": FILLED,
    "instanceProfile": FILLED,
    "blockDeviceMappings": _DEVICES,
    "instanceStorePolicy": choice("RAID0"),
    "kubelet": added_in(V1, _kubelet),
    "userData": string,
    "context": string,
    "tags": map_of(_tag_key, string),
    "metadataOptions": _METADATA_OPTIONS,
    "detailedMonitoring": FLAG,
    "associatePublicIPAddress": FLAG,
    "ipPrefixCount": added_in((1, 8), number(0)),
    "networkInterfaces": added_in((1, 11), _INTERFACES),
    "connectionTracking": added_in((1, 13), _TRACKING),
    "cpuOptions": added_in((1, 13), fields({"nestedVirtualization": _SWITCH})),
}
_NETWORK = ("subnetSelectorTerms", "securityGroupSelectorTerms")
_ONE_IDENTITY = must(
    lambda spec: ("role" in spec) != ("instanceProfile" in spec),
    "Give either `role` or `instanceProfile`, and not both.",
    "role",
)
_CUSTOM_HAS_AMIS = must(
    lambda spec: spec["amiFamily"] != "Custom" or spec.get("amiSelectorTerms"),
    "The family `Custom` needs at least one term here.",
    "amiSelectorTerms",
)

SPEC = by_release(
    V1,
    older=fields(_FIELDS, _ONE_IDENTITY, _CUSTOM_HAS_AMIS, required=("amiFamily", *_NETWORK)),
    since=fields(
        _FIELDS, _ONE_IDENTITY, _family_suits_the_alias, required=("amiSelectorTerms", *_NETWORK)
    ),
)
