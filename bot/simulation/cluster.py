"""What every part of a review looks things up in."""

from collections.abc import Collection
from datetime import datetime
from decimal import Decimal
from functools import cached_property

from bot.model import keys
from bot.model.bill import BillSummary, local_zone_group
from bot.model.history import REVIEW_WINDOW, History
from bot.model.holds import AutoscalerName
from bot.model.nodes import Node
from bot.model.pods import Pod
from bot.model.report import ClusterReport, DisruptionBudget
from bot.model.settings import Settings
from bot.pricing.commitments import Commitments
from bot.pricing.cpu_credits import CpuCredits
from bot.pricing.foreign_bill import foreign_bill_warning
from bot.pricing.prices import HOURS_A_MONTH, Prices
from bot.scheduling.catalogue import InstanceType, catalogue_for
from bot.scheduling.launcher import Launcher
from bot.scheduling.node_rules import suits
from bot.scheduling.scheduler import Host, Scheduler
from bot.scheduling.templates import karpenter_templates
from bot.simulation.cluster_autoscaler import ClusterAutoscaler, version_of
from bot.simulation.pdb_index import PdbIndex

OPT_IN_LABEL = "nodeopt/recommendations"


class Cluster:
    def __init__(
        self,
        report: ClusterReport,
        history: History,
        bill: BillSummary | None,
        settings: Settings,
        now: datetime,
        outdated: Collection[str] = (),
    ) -> None:
        """`outdated` names the NodePools whose next node is set up otherwise than today's."""
        self.report = report
        self.history = history
        self.bill = bill
        self.settings = settings
        self.now = now
        self.currency = bill.currency if bill else None
        self.catalogue = catalogue_for(report.nodes)
        self.scheduler = Scheduler(report)
        self.hosts = list(self.scheduler.hosts.values())  # without those that a trial adds
        self.launchers = {
            name: Launcher(template, report, self.catalogue, self.scheduler)
            for name, template in karpenter_templates(report, self.catalogue, outdated).items()
        }
        self.karpenter_version = version_of(report.karpenter)
        self.cluster_autoscaler = ClusterAutoscaler(report.cluster_autoscaler)
        self.workloads = {(w.namespace, w.kind, w.name): w for w in report.workloads}
        self.node_claims = {claim.node: claim for claim in report.node_claims if claim.node}
        self._budgets = PdbIndex(report.disruption_budgets)
        self._destinations: dict[object, list[Host]] = {}
        self._prices: dict[tuple[str | None, str, str | None], Prices] = {}

    @cached_property
    def bill_warning(self) -> str | None:
        return foreign_bill_warning(self.bill, self.report, self.history)

    def autoscaler_of(self, node: Node) -> AutoscalerName | None:
        """None for a node that nothing removes."""
        if node.node_pool:
            return "karpenter"
        elsewhere = node.labels.get(keys.COMPUTE_TYPE) in ("fargate", "hybrid")
        if elsewhere or keys.PROVISIONER in node.labels:
            return None
        # A report without Deployments cannot show that there is none.
        may_run = self.report.cluster_autoscaler or "Deployment" not in self.report.kinds
        return "cluster-autoscaler" if may_run else None

    def destinations(self, pod: Pod) -> list[Host]:
        """Today's usable nodes whose labels and taints suit the pod."""
        rules = pod.rules
        key = (rules.node_selector, rules.node_affinity, rules.tolerations)
        if key not in self._destinations:
            self._destinations[key] = [h for h in self.hosts if suits(rules, h.node) and h.usable]
        return self._destinations[key]

    def instance_of(self, node: Node) -> InstanceType | None:
        return self.catalogue.get(node.instance_type or "")

    def prices_for(self, node: Node | None) -> Prices:
        """The rates in the node's region or Local Zone, for its operating system."""
        key: tuple[str | None, str, str | None] = (None, "linux", None)
        if node:
            key = (node.region, node.labels.get(keys.OS, "linux"), local_zone_group(node.zone))
        if key not in self._prices:
            self._prices[key] = Prices(self.bill, self.catalogue, *key)
        return self._prices[key]

    @cached_property
    def commitments(self) -> Commitments:
        return Commitments(self.bill)

    @cached_property
    def cpu_credits(self) -> CpuCredits:
        days = self.bill.complete_days()[-REVIEW_WINDOW.days :] if self.bill else []
        return CpuCredits(self.bill, self.catalogue, days)

    def monthly(self, node: Node) -> Decimal | None:
        """Return a month of the node's hours and CPU credits."""
        instance = self.instance_of(node)
        rate = self.prices_for(node).rate(instance, node.capacity_type) if instance else None
        if instance is None or rate is None:
            return None
        paid = self.cpu_credits.paid_by({node.instance_id or "": instance})
        return rate.monthly + self.cpu_credits.hourly(instance, node.region, paid) * HOURS_A_MONTH

    def budgets_of(self, pod: Pod) -> list[DisruptionBudget]:
        return self._budgets.selecting(pod)

    def opts_in(self, namespace: str) -> bool:
        """Whether it asks for recommendations about its workloads."""
        return self.report.namespaces.get(namespace, {}).get(OPT_IN_LABEL) == "true"

    @property
    def lacks_interruption_queue(self) -> bool:
        """False when the report does not show Karpenter's settings."""
        return self.karpenter_setting("interruption-queue") == ""

    def karpenter_setting(self, flag: str) -> str | None:
        """Empty when it is not set; None when the report does not show it."""
        karpenter = self.report.karpenter
        return karpenter.settings.get(flag, "") if karpenter else None

    def karpenter_gate(self, name: str) -> bool | None:
        """A feature gate that is off by default; None when the report does not show it."""
        gates = self.karpenter_setting("feature-gates")
        if gates is None:
            return None
        return f"{name.lower()}=true" in gates.lower().replace(" ", "").split(",")
