"""The kubelet's settings: in an EC2NodeClass, or in a v1beta1 NodePool."""

from collections.abc import Iterator
from typing import Any

from bot.cluster.validity.rules import (
    FLAG,
    FieldPlace,
    Violation,
    choice,
    fields,
    list_of,
    map_of,
    must,
    number,
    present,
    string,
    text,
)
from bot.model.text import code

_DECIMAL = r"(\d+(\.\d*)?|\.\d+)"
_SIZE = rf"{_DECIMAL}([KMGTPE]i|[numkMGTPE]|[eE][+-]?{_DECIMAL})?"
QUANTITY = rf"[+-]?{_SIZE}"
_PERCENTAGE = r"(\d\d?(\.\d\d?)?|100(\.00?)?)%"

_SIGNAL = choice(
    "memory.available",
    "pid.available",
    *(f"{disk}.{what}" for disk in ("nodefs", "imagefs") for what in ("available", "inodesFree")),
)
_THRESHOLDS = map_of(
    _SIGNAL, text(f"({_PERCENTAGE}|{QUANTITY})?", "a percentage or a quantity, such as 5% or 500Mi")
)
_RESERVED = map_of(
    choice("cpu", "memory", "ephemeral-storage", "pid"),
    text(rf"\+?{_SIZE}", "a quantity of zero or more, such as 200m or 1Gi"),
)
_HIGH, _LOW = "imageGCHighThresholdPercent", "imageGCLowThresholdPercent"
_SOFT, _GRACE = "evictionSoft", "evictionSoftGracePeriod"


def _soft_evictions_have_periods(kubelet: dict[str, Any], at: FieldPlace) -> Iterator[Violation]:
    for one, other in ((_SOFT, _GRACE), (_GRACE, _SOFT)):
        for signal in sorted(present(kubelet.get(one)).keys() - present(kubelet.get(other)).keys()):
            yield at.child(one).child(signal).problem(f"Set {code(signal)} in {code(other)} too.")


KUBELET = fields(
    {
        "clusterDNS": list_of(string),
        "cpuCFSQuota": FLAG,
        "maxPods": number(0),
        "podsPerCore": number(0),
        "kubeReserved": _RESERVED,
        "systemReserved": _RESERVED,
        "evictionHard": _THRESHOLDS,
        "evictionMaxPodGracePeriod": number(),
        _SOFT: _THRESHOLDS,
        _GRACE: map_of(_SIGNAL, string),
        _HIGH: number(0, 100),
        _LOW: number(0, 100),
    },
    must(
        lambda kubelet: kubelet.get(_HIGH, 101) > kubelet.get(_LOW, -1),
        f"This must be above {code(_LOW)}.",
        _HIGH,
    ),
    _soft_evictions_have_periods,
)
