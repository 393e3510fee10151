"""The Cluster Autoscaler as it is really set up: its version, and its flags or their defaults."""

from contextlib import suppress
from datetime import timedelta

from bot.model.duration import parse_duration
from bot.model.report import Autoscaler
from bot.scheduling.scheduler import Host

UNKNOWN_VERSION = (999, 0)

_FALSE = ("false", "f", "0")


class ClusterAutoscaler:
    def __init__(self, found: Autoscaler | None) -> None:
        """Read the flags of its Deployment. Without one, the defaults hold."""
        self._flags = found.settings if found else {}
        self.version = version_of(found)
        self.scales_down = self.is_on("scale-down-enabled")
        self.threshold = self.number("scale-down-utilization-threshold", 0.5)
        self.unneeded_time = self.duration("scale-down-unneeded-time", timedelta(minutes=10))

    def is_on(self, flag: str, default: bool = True) -> bool:
        value = self._flags.get(flag)
        return default if value is None else value.lower() not in _FALSE

    def number(self, flag: str, default: float) -> float:
        with suppress(ValueError):
            return float(self._flags.get(flag) or "")
        return default

    def duration(self, flag: str, default: timedelta) -> timedelta:
        with suppress(ValueError):
            return parse_duration(self._flags.get(flag) or "")
        return default

    def utilization(self, host: Host) -> tuple[float, float]:
        """Return the node's utilization, and the most at which it may go.

        It follows simulator/utilization/info.go.
        """
        offered, requested = host.node.allocatable, host.requested
        if gpus := offered.amounts().get("nvidia.com/gpu"):
            most = self.number("scale-down-gpu-utilization-threshold", 0.5)
            return requested.amounts().get("nvidia.com/gpu", 0) / gpus, most
        for pod in host.daemons():
            kind = "mirror-pods" if pod.static else "daemonsets"
            if self.is_on(f"ignore-{kind}-utilization", default=False):
                offered, requested = offered - pod.requests, requested - pod.requests
        cpu = requested.cpu_millis / max(offered.cpu_millis, 1)
        return max(cpu, requested.memory_bytes / max(offered.memory_bytes, 1)), self.threshold

    def is_underused(self, host: Host) -> bool:
        used, most = self.utilization(host)
        return used <= most


def version_of(autoscaler: Autoscaler | None) -> tuple[int, int]:
    """Major and minor. An unknown version compares as the newest."""
    with suppress(ValueError):
        major, minor, *_ = map(int, ((autoscaler and autoscaler.version) or "").split("."))
        return major, minor
    return UNKNOWN_VERSION
