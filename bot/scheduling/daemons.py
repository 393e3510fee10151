"""The DaemonSet and static pods that a pool's next node would run."""

from collections.abc import Iterable
from functools import reduce

from msgspec.structs import replace

from bot.model.nodes import Node
from bot.model.pods import Owner, Pod
from bot.model.report import Workload
from bot.model.resources import Resources
from bot.scheduling.node_rules import suits
from bot.scheduling.scheduler import Host


def daemon_templates(workloads: Iterable[Workload]) -> list[Pod]:
    templates = (workload.template for workload in workloads if workload.kind == "DaemonSet")
    # A real pod may have a DaemonSet's name, but none has brackets.
    return [replace(pod, name=f"({pod.name})") for pod in templates if pod]


class Daemons:
    def __init__(self, templates: list[Pod], hosts: Iterable[Host]) -> None:
        """Take the DaemonSets' pods, and the pool's nodes as they are today."""
        self._templates = templates
        running = [host.daemons() for host in hosts]
        self._busiest = reduce(Resources.at_least, map(_requests, running), Resources())
        # Without a template we cannot tell which nodes a pod goes to, so it goes to all.
        known = {pod.workload_key for pod in self._templates}
        fullest = max(running, key=len, default=[])
        self._untemplated = [pod for pod in fullest if pod.workload_key not in known]

    def on(self, node: Node) -> list[Pod]:
        """Return the DaemonSet pods that a new node would run.

        They take at least the room that the pool's busiest node gives to its own.
        """
        pods = self._untemplated + [pod for pod in self._templates if suits(pod.rules, node)]
        taken = _requests(pods)
        rest = Pod(
            "",
            "(reserve)",
            self._busiest.at_least(taken) - taken,
            controller=Owner("DaemonSet", ""),
        )
        return [*pods, rest] if rest.requests != Resources() else pods


def _requests(pods: Iterable[Pod]) -> Resources:
    return Resources.total(pod.requests for pod in pods)
