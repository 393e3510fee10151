"""Tell a hostPath that may hold a workload's data from one that only reaches into the host."""

import posixpath
from collections.abc import Iterable

from bot.cluster.requests import VolumeMount
from bot.cluster.schema import Schema

_NOT_DIRECTORIES = ("Socket", "CharDevice", "BlockDevice", "File", "FileOrCreate")
# Every node makes these for itself. Not all of /usr: /usr/share/elasticsearch/data is data.
_SYSTEM_PATHS = (
    "/bin/",
    "/boot/",
    "/dev/",
    "/etc/",
    "/lib/",
    "/lib64/",
    "/opt/cni/",
    "/proc/",
    "/run/",
    "/sbin/",
    "/sys/",
    "/usr/bin/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/sbin/",
    "/usr/share/zoneinfo/",
    "/usr/src/",
    "/var/lib/cni/",
    "/var/lib/containerd/",
    "/var/lib/docker/",
    "/var/lib/kubelet/",
    "/var/log/",
    "/var/run/",
)


class HostPath(Schema):
    path: str = ""
    type: str = ""

    def may_hold_data(self, mounts: Iterable[VolumeMount]) -> bool:
        """Tell whether one of its mounts can write to a directory that is not the system's."""
        if self.type in _NOT_DIRECTORIES:
            return False
        written = (f"{self.path}/{mount.sub_path}" for mount in mounts if not mount.read_only)
        return any(map(_is_data_path, written))


def _is_data_path(path: str) -> bool:
    path = posixpath.normpath("/" + path.lstrip("/"))
    # A hostPath need not give its type, and a socket's usually does not.
    return not (f"{path}/".startswith(_SYSTEM_PATHS) or path.endswith((".sock", ".socket")))
