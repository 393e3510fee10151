"""Objects, one at a time, into a report. Each is cut down to its record as it arrives."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from statistics import median_high, median_low
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from bot.cluster.containers import SeenPod, live_containers, restarts_of
from bot.cluster.gitops import with_relevant_deployers
from bot.cluster.karpenter import LegacyProvisioner
from bot.cluster.kinds import ApiResource
from bot.cluster.node_classes import AutoModeClass
from bot.cluster.nodes import AttachLimits, Namespace, NodeObject
from bot.cluster.pods import FINISHED
from bot.cluster.schema import Object, decode_as
from bot.cluster.workloads import Controller, WorkloadObject, with_workload
from bot.model import keys
from bot.model.blockers import AutoscalerName
from bot.model.bounds import is_time
from bot.model.containers import ContainerRestarts, LimitRange
from bot.model.errors import InputError
from bot.model.gitops import (
    ArgoApplication,
    Deployers,
    FluxKustomization,
    FluxRelease,
    FluxRepository,
)
from bot.model.karpenter import NodeClaim, NodeClass, NodePool
from bot.model.nodes import Node
from bot.model.report import (
    Autoscaler,
    Claim,
    ClusterReport,
    DisruptionBudget,
    Event,
    HorizontalAutoscaler,
    StorageClass,
    VerticalAutoscaler,
    Volume,
    VpcCni,
)
from bot.model.text import clipped, quoted

T = TypeVar("T")
_Key = tuple[str, str, str]  # kind, namespace, name

# A kubelet reports a Ready node's status every five minutes (`nodeStatusReportFrequency`).
_LONGEST_SILENCE = timedelta(minutes=10)
_WITNESSES = 5


class Inventory:
    def __init__(self) -> None:
        self.kinds: set[str] = set()
        self.not_installed: set[str] = set()
        self.empty_lists = 0
        self.unread: dict[str, str] = {}
        self._times: set[datetime] = set()
        self._heartbeats: dict[str, datetime] = {}  # by node
        self._records: dict[_Key, tuple[int, object]] = {}

    def add(self, kind: ApiResource, json: msgspec.Raw | bytes, source: str) -> None:
        try:
            self._add(kind, _decode(json, kind))
        except (msgspec.ValidationError, ValueError, RecursionError) as error:
            raise InputError(
                f"{source}: {kind.name} {_name_in(json)} is not as Kubernetes writes it: "
                f"{clipped(str(error))}."
            ) from error

    def lacks(self, kind: ApiResource, reason: str, *, not_installed: bool = False) -> None:
        self.unread[kind.name] = reason
        if not_installed:
            self.not_installed.add(kind.name)

    def merge(self, other: "Inventory") -> None:
        self.kinds |= other.kinds
        self.not_installed |= other.not_installed
        self.empty_lists += other.empty_lists
        self.unread |= other.unread
        self._times |= other._times
        self._heartbeats |= other._heartbeats
        for key, (version, record) in other._records.items():
            self._keep(key, version, record)

    def names(self, kind: str) -> set[str]:
        return {name for of_kind, _, name in self._records if of_kind == kind}

    def report(self, relevant_only: bool = True) -> ClusterReport:
        """Build the report. `relevant_only` drops deployers of nothing that nodeopt can edit."""
        by_type: dict[type, list[Any]] = defaultdict(list)
        for key in sorted(self._records):
            record = self._records[key][1]
            by_type[type(record)].append(record)

        def all_of(record_type: type[T]) -> tuple[T, ...]:
            return tuple(by_type[record_type])

        limits = {found.node: found.by_driver for found in all_of(AttachLimits)}
        controllers: dict[tuple[str, str, str], Controller] = {}
        for controller in all_of(Controller):
            workload = controller.workload
            controllers[workload.namespace, workload.kind, workload.name] = controller
        karpenter = _autoscaler("karpenter", controllers.values())
        pods, started, restarts = [], [], list[ContainerRestarts]()
        for seen in by_type[SeenPod]:
            pod = with_workload(seen.pod, controllers)
            if seen.restarted:
                restarts += restarts_of(pod, seen.restarted)
            if pod.phase not in FINISHED:
                pods.append(pod)
                started.append(seen.containers)
        report = ClusterReport(
            taken_at=dump_time(self._times, self._heartbeats.values()),
            cluster=karpenter.settings.get("cluster-name") if karpenter else None,
            kinds=tuple(sorted(self.kinds)),
            unread={kind: why for kind, why in self.unread.items() if kind not in self.kinds},
            not_installed=tuple(sorted(self.not_installed - self.kinds)),
            empty_lists=self.empty_lists,
            nodes=tuple(
                replace(node, attach_limits=limits.get(node.name, {})) for node in all_of(Node)
            ),
            pods=tuple(pods),
            containers=live_containers(pods, started, all_of(Node)),
            restarts=tuple(restarts),
            limit_ranges=all_of(LimitRange),
            workloads=tuple(controller.workload for controller in controllers.values()),
            namespaces={namespace.name: namespace.labels for namespace in all_of(Namespace)},
            disruption_budgets=all_of(DisruptionBudget),
            horizontal_autoscalers=all_of(HorizontalAutoscaler),
            vertical_autoscalers=all_of(VerticalAutoscaler),
            claims=all_of(Claim),
            volumes=all_of(Volume),
            storage_classes=all_of(StorageClass),
            node_pools=all_of(NodePool),
            node_classes=all_of(NodeClass),
            auto_mode_classes=tuple(found.node_class for found in all_of(AutoModeClass)),
            node_claims=all_of(NodeClaim),
            provisioners=tuple(provisioner.name for provisioner in all_of(LegacyProvisioner)),
            events=_located(all_of(Event), all_of(Node), all_of(NodeClaim)),
            karpenter=karpenter,
            cluster_autoscaler=_autoscaler("cluster-autoscaler", controllers.values()),
            vpc_cni=_vpc_cni(controllers.values()),
            termination_handlers=_termination_handlers(controllers.values()),
            applications=all_of(ArgoApplication),
            flux_kustomizations=all_of(FluxKustomization),
            flux_releases=all_of(FluxRelease),
            flux_repositories=all_of(FluxRepository),
            other_deployers=Deployers(),
        )
        return with_relevant_deployers(report) if relevant_only else report

    def _add(self, kind: ApiResource, item: Object) -> None:
        metadata = item.metadata
        if not metadata.name:
            raise ValueError("it has no name")
        version = int(metadata.resource_version) if metadata.resource_version.isdecimal() else 0
        self.kinds.add(kind.name)
        if (moment := item.seen_at()) and is_time(moment):
            self._times.add(moment)
        if isinstance(item, NodeObject) and (beat := item.heartbeat()) and is_time(beat):
            self._times.add(beat)
            self._heartbeats[metadata.name] = beat
        self._keep((kind.name, metadata.namespace, metadata.name), version, item.record())

    def _keep(self, key: _Key, version: int, record: object) -> None:
        """Keep the newer of two copies of an object."""
        if key not in self._records or self._records[key][0] <= version:
            self._records[key] = (version, record)


def _decode(json: msgspec.Raw | bytes, kind: ApiResource) -> Object:
    item = decode_as(json, kind.schema)
    # The items of a typed list do not say their kind.
    return replace(item, kind=kind.name) if isinstance(item, WorkloadObject) else item


def _name_in(json: msgspec.Raw | bytes) -> str:
    with suppress(ValueError, RecursionError):
        match msgspec.json.decode(json):
            case {"metadata": {"namespace": str(namespace), "name": str(name)}}:
                return quoted(f"{namespace}/{name}")
            case {"metadata": {"name": str(name)}}:
                return quoted(name)
    return "(no name)"


def _autoscaler(name: AutoscalerName, controllers: Iterable[Controller]) -> Autoscaler | None:
    running = (
        controller.autoscaler for controller in controllers if controller.workload.replicas != 0
    )
    return next((found[1] for found in running if found and found[0] == name), None)


def _vpc_cni(controllers: Iterable[Controller]) -> VpcCni | None:
    """Return the VPC CNI, and of several the one that most nodes run."""
    found = [controller for controller in controllers if controller.vpc_cni]
    return max(found, key=lambda cni: cni.workload.ready_pods).vpc_cni if found else None


def _termination_handlers(controllers: Iterable[Controller]) -> tuple[str, ...]:
    handlers = (found.workload for found in controllers if found.handles_terminations)
    return tuple(sorted({f"{handler.namespace}/{handler.name}" for handler in handlers}))


def _located(
    events: Iterable[Event], nodes: Iterable[Node], claims: Iterable[NodeClaim]
) -> tuple[Event, ...]:
    """Return each event with its node and pool, as far as the report still shows them."""
    places = {("Node", node.name): (node.name, node.pool) for node in nodes} | {
        ("NodeClaim", claim.name): (claim.node, claim.labels.get(keys.NODE_POOL))
        for claim in claims
    }

    def located(event: Event) -> Event:
        gone = {
            "Node": (event.name, None),
            # A NodeClaim is named after its pool, with a random suffix.
            "NodeClaim": (None, event.name.rpartition("-")[0] or None),
            "NodePool": (None, event.name),
        }
        node, pool = places.get((event.kind, event.name), gone[event.kind])
        return replace(event, node=node, pool=pool)

    return tuple(map(located, events))


def dump_time(times: Collection[datetime], heartbeats: Collection[datetime]) -> datetime | None:
    """Return the newest time that the Ready nodes' heartbeats bear out.

    Each writer has its own clock, and an Event may name any time, so the newest of all will not do.
    """
    if not times:
        return None
    agreed = median_low(heartbeats) if heartbeats else median_high(nlargest(_WITNESSES, times))
    return max(time for time in times if time <= agreed + _LONGEST_SILENCE).astimezone(UTC)
