from collections.abc import Callable
from typing import NamedTuple

from bot.model.pods import Pod
from bot.simulation.cluster import Cluster


class Verdict(NamedTuple):
    reason: str
    detail: str
    fix: str
    subject: str | None = None  # what to change, when that is not the pod's workload


BlockerRule = Callable[[Pod, Cluster], Verdict | None]
