"""What containers have used, as summaries of Prometheus's series."""

from bot.model.pods import Owner
from bot.model.record import Stored

CONTAINER_USAGE = "ContainerUsage"  # its key among a report's `unread`
USAGE_DAYS = 14
CPU_PERCENTILE = 95


class ContainerUsage(Stored):
    """The most that one container took in any pod of a workload, replaced pods included."""

    namespace: str
    workload: Owner
    container: str
    hours: int  # of the last `USAGE_DAYS`, those in which a pod was measured
    cpu_millis: int  # at `CPU_PERCENTILE`, on its busiest day
    peak_cpu_millis: int
    peak_memory_bytes: int  # of the working set
    oom_killed: bool = False
