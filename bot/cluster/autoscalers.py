"""Karpenter's and the Cluster Autoscaler's own settings, and how a named list of them is read."""

import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from bot.cluster.schema import Metadata, Present, Schema
from bot.model.blockers import AutoscalerName
from bot.model.labels import Labels
from bot.model.report import Autoscaler

# Each may also be an environment variable: `feature-gates` is FEATURE_GATES.
KARPENTER_FLAGS = (
    "cluster-name",
    "feature-gates",
    "ignore-dra-requests",
    "interruption-queue",
    "min-values-policy",
    "preference-policy",
    "reserved-enis",
    "vm-memory-overhead-percent",
)
CLUSTER_AUTOSCALER_FLAGS = (
    "balance-similar-node-groups",
    "blocking-system-pod-distruption-timeout",  # misspelt upstream
    "enforce-node-group-min-size",
    "expander",
    "expendable-pods-priority-cutoff",
    "ignore-daemonsets-utilization",
    "ignore-mirror-pods-utilization",
    "max-graceful-termination-sec",
    "max-nodes-total",
    "min-replica-count",
    "scale-down-delay-after-add",
    "scale-down-enabled",
    "scale-down-gpu-utilization-threshold",
    "scale-down-unneeded-time",
    "scale-down-unready-time",
    "scale-down-utilization-threshold",
    "skip-nodes-with-custom-controller-pods",
    "skip-nodes-with-local-storage",
    "skip-nodes-with-system-pods",
)
_VERSION = re.compile(r"(?:^|:)v?(\d+\.\d+\.\d+)")
_FLAG = re.compile(r"--?([a-z][a-z0-9-]*)(?:=(.*))?")


class _Variable(Schema):
    name: str
    value: str | None = None
    value_from: Present | None = None


class ContainerCommand(Schema):
    """How a container is started."""

    name: str = ""
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    env_from: tuple[Present, ...] = ()

    @property
    def repository(self) -> str:
        return re.sub(r":[^/]*$", "", self.image.partition("@")[0])

    @property
    def version(self) -> str | None:
        found = _VERSION.search(self.image.partition("@")[0].rpartition("/")[2])
        return found[1] if found else None

    def flags(self, wanted: Collection[str]) -> dict[str, str | None]:
        # Splitting also opens up `sh -c "cluster-autoscaler --flag"`.
        words = [word.strip("\"'") for word in " ".join(self.command + self.args).split()]
        found: dict[str, str | None] = {}
        for word, following in zip(words, [*words[1:], "-"], strict=False):
            if (flag := _FLAG.fullmatch(word)) and flag[1] in wanted:
                spaced = "true" if following.startswith(("-", "\\")) else following
                value = spaced if flag[2] is None else flag[2].strip("\"'")
                found[flag[1]] = None if "$" in value else value
        return found

    def environment(self, wanted: Collection[str]) -> dict[str, str | None]:
        # `envFrom` could set any of them.
        found: dict[str, str | None] = dict.fromkeys(wanted) if self.env_from else {}
        for variable in self.env:
            if variable.name in wanted:
                found[variable.name] = None if variable.value_from else variable.value or ""
        return found

    def variables(self, wanted: Collection[str]) -> dict[str, str | None]:
        """Return the wanted flags that the environment sets."""
        flags = {flag.upper().replace("-", "_"): flag for flag in wanted}
        return {flags[name]: value for name, value in self.environment(flags).items()}


def find_autoscaler(
    deployment: Metadata, labels: Labels, containers: Sequence[ContainerCommand]
) -> tuple[AutoscalerName, Autoscaler] | None:
    def autoscaler(
        container: ContainerCommand, settings: dict[str, str | None], has_flags: bool
    ) -> Autoscaler:
        labelled = _VERSION.match(labels.get("app.kubernetes.io/version", ""))
        version = container.version or (labelled[1] if labelled else None)
        found = Autoscaler(deployment.namespace, deployment.name, version, settings, container.name)
        if not has_flags:
            return found
        return replace(found, settings_in="args" if container.args else "command")

    for container in containers:
        if _is_karpenter(container, labels, alone=len(containers) == 1):
            flags = container.flags(KARPENTER_FLAGS)
            settings = container.variables(KARPENTER_FLAGS) | flags
            return "karpenter", autoscaler(container, settings, "feature-gates" in flags)
        if _is_cluster_autoscaler(container):
            flags = container.flags(CLUSTER_AUTOSCALER_FLAGS)
            return "cluster-autoscaler", autoscaler(container, flags, has_flags=True)
    return None


def is_termination_handler(container: ContainerCommand) -> bool:
    """Tell whether it runs AWS's Node Termination Handler, from any registry."""
    return "aws-node-termination-handler" in container.repository.rpartition("/")[2]


def _is_karpenter(container: ContainerCommand, labels: Labels, alone: bool) -> bool:
    """Tell by any of several signs: the chart can rename the label, and mirrors the image."""
    variables = {variable.name for variable in container.env}
    labelled = labels.get("app.kubernetes.io/name") == "karpenter"
    return (
        "karpenter/controller" in container.repository
        or "KARPENTER_SERVICE" in variables
        or (labelled and (alone or "FEATURE_GATES" in variables))
        or "SpotToSpotConsolidation"
        in (container.variables(["feature-gates"]).get("feature-gates") or "")
    )


def _is_cluster_autoscaler(container: ContainerCommand) -> bool:
    programs = (container.repository, *container.command[:1])
    return any(program.rpartition("/")[2].startswith("cluster-autoscaler") for program in programs)
