"""Which Karpenter's rules apply."""

import re
from typing import NamedTuple

from bot.model.report import Autoscaler

Version = tuple[int, int]

V1BETA1: Version = (0, 37)
V1: Version = (1, 0)
NEWEST: Version = (1, 14)  # the last whose CRDs these rules were compared with


class KarpenterRelease(NamedTuple):
    version: Version = NEWEST
    is_known: bool = False

    @property
    def is_newer(self) -> bool:
        return self.version > NEWEST

    def __str__(self) -> str:
        return "v1beta1" if self.version < V1 else f"Karpenter {dotted(self.version)}"


def release_of(karpenter: Autoscaler | None) -> KarpenterRelease:
    pattern = r"v?([0-9]{1,4})\.([0-9]{1,4})"
    found = re.match(pattern, karpenter.version or "") if karpenter else None
    return (
        KarpenterRelease((int(found[1]), int(found[2])), is_known=True)
        if found
        else KarpenterRelease()
    )


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
