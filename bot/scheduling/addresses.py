"""How many pods the VPC CNI can give an address to on one node."""

from bot.model.quantity import is_count
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.scheduling.catalogue import InstanceType

_CUSTOM_NETWORKING = "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"
_PREFIXES = "ENABLE_PREFIX_DELEGATION"
_ADDRESSES_IN_A_PREFIX = 16


class AddressShortage(Record):
    """A node takes `advertised` pods, and those beyond `addresses` never start."""

    advertised: int
    addresses: int
    cure: str  # Markdown


class Addresses(Record):
    """The CNI's settings. The rules are those of Karpenter's troubleshooting guide."""

    custom_networking: bool = False
    prefixes: bool = False
    trunk: bool = False  # for security groups for pods
    most_interfaces: int | None = None

    def _uses_prefixes(self, instance: InstanceType) -> bool:
        """Tell whether the type gets prefixes. Only Nitro can, and metal has no hypervisor."""
        return self.prefixes and instance.hypervisor != "xen"

    def pods_on(self, instance: InstanceType) -> int:
        unused = max(instance.interfaces - (self.most_interfaces or instance.interfaces), 0)
        per_address = _ADDRESSES_IN_A_PREFIX if self._uses_prefixes(instance) else 1
        return instance.pod_slots(unused + self._taken(instance), per_address)

    def cure(self, instance: InstanceType, by_karpenter: bool) -> str:
        """Say how to close the gap between the type's pod slots and its addresses."""
        if self.prefixes and not self._uses_prefixes(instance):
            return "Prefix delegation needs Nitro, so allow only Nitro types."
        if by_karpenter and (taken := self._taken(instance)):
            return f"Set Karpenter's `RESERVED_ENIS` to {taken}, and `maxPods` no higher."
        return "Lower `maxPods`" + ("." if self.prefixes else ", or turn prefix delegation on.")

    def _taken(self, instance: InstanceType) -> int:
        """Count the interfaces that give pods no address: the primary one, and the trunk."""
        return int(self.custom_networking) + int(self.trunk and instance.branch_interfaces > 0)


def addresses_in(report: ClusterReport) -> Addresses | None:
    """Return the CNI's settings, or None if they are unknown or set no limit."""
    cni = report.vpc_cni
    # Every release sets some, so a DaemonSet with none was stripped of them.
    if cni is None or not cni.settings or cni.settings.get(_PREFIXES, "") is None:
        return None
    on = {name for name, value in cni.settings.items() if (value or "").lower() in ("true", "1")}
    # Clusters with another CNI often keep the DaemonSet, and let it run nowhere.
    key = f"{cni.namespace}/{cni.name}"
    if "ENABLE_IPv6" in on or not any(pod.workload_key == key for pod in report.pods):
        return None
    most = cni.settings.get("MAX_ENI") or ""
    return Addresses(
        custom_networking=_CUSTOM_NETWORKING in on,
        prefixes=_PREFIXES in on,
        trunk="ENABLE_POD_ENI" in on,
        most_interfaces=int(most) if is_count(most) else None,
    )
