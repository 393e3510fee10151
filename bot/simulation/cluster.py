"""What every part of a review looks things up in."""

from collections.abc import Collection
from copy import copy
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from bot.model import keys
from bot.model.bill import BillSummary, local_zone_group
from bot.model.blockers import AutoscalerName
from bot.model.commitments import Freed
from bot.model.history import REVIEW_WINDOW, History
from bot.model.images import RegistryAnswers
from bot.model.karpenter import NodePool
from bot.model.nodes import Node
from bot.model.pods import Pod
from bot.model.price_list import PriceList
from bot.model.report import ClusterReport, DisruptionBudget
from bot.model.settings import Settings
from bot.model.text import names
from bot.pricing.commitments import Commitments
from bot.pricing.cpu_credits import CpuCredits
from bot.pricing.disks import Disk, DiskPrices, disks_of_class, disks_seen_on
from bot.pricing.extended_support import ExtendedSupport, extended_support
from bot.pricing.foreign_bill import foreign_bill_warning
from bot.pricing.prices import HOURS_A_MONTH, Prices, Rate, cents
from bot.pricing.volumes import VolumePrices
from bot.scheduling.blueprints import lend_library
from bot.scheduling.catalogue import InstanceType, catalogue_for
from bot.scheduling.launcher import Launcher
from bot.scheduling.node_rules import suits
from bot.scheduling.scheduler import Host, Scheduler
from bot.scheduling.templates import NodeSurvey, karpenter_templates, node_class_of
from bot.simulation.cluster_autoscaler import ClusterAutoscaler, version_of
from bot.simulation.pdb_index import PdbIndex

_SIZING = attrgetter("ami_family", "kubelet", "disk_bytes", "uses_instance_store")


class _Place(NamedTuple):
    """What a node's rates depend on, besides its type and purchase option."""

    region: str | None = None
    platform: str = "linux"
    zone_group: str | None = None
    zone_id: str | None = None


def _shapes_new_nodes(report: ClusterReport) -> object:
    daemon_sets = [workload for workload in report.workloads if workload.kind == "DaemonSet"]
    return report.nodes, report.karpenter, report.vpc_cni, daemon_sets


class Cluster:
    def __init__(
        self,
        report: ClusterReport,
        history: History,
        bill: BillSummary | None,
        settings: Settings,
        now: datetime,
        price_list: PriceList | None = None,
        registry_answers: RegistryAnswers | None = None,
        freed_elsewhere: Freed = (),
    ) -> None:
        """Take the cluster's own `settings`, as `Settings.for_cluster` returns them."""
        self.freed_elsewhere = freed_elsewhere
        self.registry_answers = registry_answers or {}
        self.newest: Cluster | None = None  # where this is an earlier report's
        self.history = history
        self.bill = bill
        self.settings = settings
        self.now = now
        self.price_list = price_list
        priced_by = bill or price_list
        self.has_prices = priced_by is not None
        self.currency = priced_by.currency if priced_by else None
        self.catalogue = catalogue_for(report.nodes)
        self._prices: dict[_Place, Prices] = {}
        self._has_zonal_prices = bool(
            price_list and any(price.spot_by_zone for price in price_list.prices)
        )
        self.is_rough = False
        self._index(report)

    def _index(self, report: ClusterReport, alike: "Cluster | None" = None) -> None:
        """Take what is known of new nodes from `alike`, whose next nodes are the same."""
        self.unpatched: Cluster | None = None
        self.report = report
        self.scheduler = Scheduler(report)
        self.hosts = list(self.scheduler.hosts.values())  # without those that a trial adds
        self._survey: NodeSurvey = alike._survey if alike else NodeSurvey(report, self.catalogue)
        if alike:
            lend_library(alike.scheduler, self.scheduler, report)
        self.launchers = self._launchers([pool.name for pool in report.node_pools])
        self.karpenter_version = version_of(report.karpenter)
        self.cluster_autoscaler = ClusterAutoscaler(report.cluster_autoscaler)
        self.workloads = {(w.namespace, w.kind, w.name): w for w in report.workloads}
        self.node_claims = {claim.node: claim for claim in report.node_claims if claim.node}
        self._budgets = PdbIndex(report.disruption_budgets)
        self._destinations: dict[object, list[Host]] = {}

    def roughly(self) -> "Cluster":
        """Return the same cluster, for forecasts that are replayed only once."""
        other = copy(self)
        other.unpatched, other.is_rough = self.unpatched or self, True
        return other

    def with_pods_of(self, report: ClusterReport) -> "Cluster":
        """Return the same nodes at the same prices, with other pods, budgets or autoscalers."""
        other = copy(self)
        is_alike = _shapes_new_nodes(report) == _shapes_new_nodes(self.report)
        other._index(report, self if is_alike else None)
        return other

    def with_pools_of(self, report: ClusterReport) -> "Cluster":
        """Return the same nodes and pods, on the same scheduler, under other pools and classes."""
        today, changed, outdated = self.report, [], []
        for pool in report.node_pools:
            live = today.node_pool(pool.name)
            old, new = node_class_of(live or pool, today), node_class_of(pool, report)
            if (live, old) != (pool, new):
                changed.append(pool.name)
            if live and _SIZING(old) != _SIZING(new):
                outdated.append(pool.name)
        if not changed and len(report.node_pools) == len(today.node_pools):
            return self
        other = copy(self)
        other.unpatched = self.unpatched or self
        other.cpu_credits = self.cpu_credits
        other.disk_prices = self.disk_prices
        other.report = replace(
            today, node_pools=report.node_pools, node_classes=report.node_classes
        )
        launchers = self.launchers | other._launchers(changed, outdated)
        other.launchers = {pool.name: launchers[pool.name] for pool in report.node_pools}
        return other

    def _launchers(
        self, pools: Collection[str], outdated: Collection[str] = ()
    ) -> dict[str, Launcher]:
        """Build the pools' launchers. The next node of an `outdated` one is set up anew."""
        templates = karpenter_templates(self.report, self.catalogue, outdated, pools, self._survey)
        return {
            name: Launcher(template, self.report, self.catalogue, self.scheduler)
            for name, template in templates.items()
        }

    @cached_property
    def bill_warning(self) -> str | None:
        return foreign_bill_warning(self.bill, self.report, self.history)

    @cached_property
    def priced_from(self) -> str | None:
        """What the totals rest on, to follow "Priced from". None when nothing has a price."""
        rates = self._origin_of_rates()
        if rates and not self.disk_prices:
            return f"{rates}, without disks: the bill has no EBS rate"
        return rates

    def _origin_of_rates(self) -> str | None:
        listed = self.price_list
        if listed is None:
            return "your bill" if self.bill else None
        title = listed.title
        regions = {node.region for node in self.report.nodes if node.region}
        if elsewhere := [region for region in regions if not listed.is_for(region)]:
            title += f", as a fallback for {names(elsewhere)}"
        if self.bill is None:
            return f"{title}, with no bill"
        if not self.bill.has_usage_in(self.report.region):
            return f"{title}, since your bill has no instance hours in the cluster's region"
        return f"your bill and, for types that it lacks, {title}, scaled to it"

    def autoscaler_of(self, node: Node) -> AutoscalerName | None:
        """Name what removes the node, or return None if nothing does."""
        if node.node_pool:
            return "karpenter"
        elsewhere = node.labels.get(keys.COMPUTE_TYPE) in ("fargate", "hybrid")
        if elsewhere or keys.PROVISIONER in node.labels:
            return None
        # A report without Deployments cannot show that there is none.
        may_run = self.report.cluster_autoscaler or "Deployment" not in self.report.kinds
        return "cluster-autoscaler" if may_run else None

    def destinations(self, pod: Pod) -> list[Host]:
        """Return today's usable nodes whose labels and taints suit the pod."""
        rules = pod.rules
        key = (rules.node_selector, rules.node_affinity, rules.tolerations)
        if key not in self._destinations:
            self._destinations[key] = [h for h in self.hosts if suits(rules, h.node) and h.usable]
        return self._destinations[key]

    def instance_of(self, node: Node) -> InstanceType | None:
        return self.catalogue.get(node.instance_type or "")

    def prices_for(self, node: Node | None) -> Prices:
        """Return the rates in the node's region or Local Zone, for its operating system."""
        place = _Place()
        if node:
            zone_id = node.labels.get(keys.ZONE_ID) if self._has_zonal_prices else None
            platform = node.labels.get(keys.OS, "linux")
            place = _Place(node.region, platform, local_zone_group(node.zone), zone_id)
        if place not in self._prices:
            self._prices[place] = Prices(
                self.bill, self.catalogue, *place[:3], self.price_list, place.zone_id
            )
        return self._prices[place]

    @cached_property
    def disk_prices(self) -> DiskPrices:
        return DiskPrices(self.bill, self.price_list, self.report.region)

    @property
    def extended_support(self) -> ExtendedSupport:
        return extended_support(self.bill, self.price_list, self.report, self.now.date())

    @cached_property
    def volumes(self) -> VolumePrices:
        return VolumePrices(self.report, self.bill, self.disk_prices)

    def disks_of(self, node_pool: NodePool | None, node: Node | None) -> tuple[Disk, ...]:
        """Return a node's disks: those of its pool's class, else what its kubelet reports."""
        if node_pool:
            node_class = node_class_of(node_pool, self.report)
            if disks := disks_of_class(node_class, node_pool.spec.auto_mode):
                return disks
        return disks_seen_on(node, self.instance_of(node)) if node else ()

    def rate_of(self, node: Node) -> Rate | None:
        instance = self.instance_of(node)
        return self.prices_for(node).rate(instance, node.capacity_type) if instance else None

    @cached_property
    def commitments(self) -> Commitments:
        return Commitments(self.bill, freed_elsewhere=self.freed_elsewhere)

    @cached_property
    def cpu_credits(self) -> CpuCredits:
        days = self.bill.complete_days()[-REVIEW_WINDOW.days :] if self.bill else []
        return CpuCredits(self.bill, self.catalogue, days)

    def monthly(self, node: Node) -> Decimal | None:
        """Return a month of the node's hours, disks, fees and CPU credits."""
        instance, rate = self.instance_of(node), self.rate_of(node)
        if instance is None or rate is None:
            return None
        paid = self.cpu_credits.paid_by({node.instance_id or "": instance})
        hourly = rate.hourly + self.cpu_credits.hourly(instance, node.region, paid)
        hourly += Decimal(str(self.settings.for_pool(node.pool).node_fee_hourly))
        node_pool = self.report.node_pool(node.node_pool) if node.node_pool else None
        if node_pool and node_pool.spec.auto_mode:
            hourly += self.prices_for(node).auto_mode_fee(instance) or 0
        disks = self.disk_prices.total(self.disks_of(node_pool, node))
        return hourly * HOURS_A_MONTH + (disks or 0)

    @property
    def node_monthly(self) -> Decimal | None:
        """What all the instances cost, unless one has no price."""
        nodes = (node for node in self.report.nodes if node.instance_type and not node.deleted_at)
        costs = list(map(self.monthly, nodes))
        if None in costs or not self.has_prices:
            return None
        return cents(sum(filter(None, costs), Decimal(0)))

    def budgets_of(self, pod: Pod) -> list[DisruptionBudget]:
        return self._budgets.selecting(pod)

    def opts_in(self, namespace: str) -> bool:
        return self.settings.opts_in(namespace, self.report.namespaces.get(namespace, {}))

    @property
    def shows_every_node_pool(self) -> bool:
        report = self.report
        runs_karpenter = report.karpenter or any(node.node_pool for node in report.nodes)
        return not report.provisioners and ("NodePool" in report.kinds or not runs_karpenter)

    @property
    def lacks_interruption_queue(self) -> bool:
        """False when the report does not show Karpenter's settings."""
        has_handler = bool(self.report.termination_handlers)
        return self.karpenter_setting("interruption-queue") == "" and not has_handler

    def karpenter_setting(self, flag: str) -> str | None:
        """Return a flag's value: empty if it is not set, None if the report does not show it."""
        karpenter = self.report.karpenter
        return karpenter.settings.get(flag, "") if karpenter else None

    def karpenter_gate(self, name: str) -> bool | None:
        """Tell whether a gate that is off by default is on. None if the report does not show."""
        gates = self.karpenter_setting("feature-gates")
        if gates is None:
            return None
        return f"{name.lower()}=true" in gates.lower().replace(" ", "").split(",")
