"""Seeded clusters with money to save, each with its repository, a week of reports and a bill."""

from datetime import date, timedelta
from decimal import Decimal
from random import Random

import yaml
from msgspec.structs import replace

from bot.cli.inputs import CommandInputs
from bot.model import keys
from bot.model.bill import CoveredSpend, UncoveredSpend
from bot.model.history import History
from bot.model.settings import Settings
from tests.levers.clusters import BESIDE_A_GROUP, QUEUE
from tests.support import objects, reviews
from tests.support.objects import FAMILY, NOW, SIZE, ZONES, apart, term

GROUP = "workers-2025031409265358970000001c"

_MODULE = """module "eks" {{
  source          = "terraform-aws-modules/eks/aws"
  version         = "20.31.0"
  cluster_name    = "prod"
  cluster_version = "1.31"
  eks_managed_node_groups = {{
    workers = {{
      instance_types = ["{type}"]
      min_size       = {least}
      desired_size   = {desired}
      max_size       = {most}
      labels         = {{ role = "workers" }}
    }}
  }}
}}
"""
_RESOURCE = """resource "aws_eks_node_group" "workers" {{
  cluster_name           = "prod"
  node_group_name_prefix = "workers-"
  instance_types         = ["{type}"]
  labels                 = {{ role = "workers" }}
  scaling_config {{
    min_size     = {least}
    desired_size = {desired}
    max_size     = {most}
  }}
  lifecycle {{
    create_before_destroy = true
    ignore_changes        = [scaling_config[0].desired_size]
  }}
}}
"""


class Estate(Random):
    """`files` are the repository's, and `inputs` are what a review or a plan reads."""

    def __init__(self, seed):
        super().__init__(seed)
        self.files = {}
        self._fixed = [QUEUE, BESIDE_A_GROUP, objects.node_class()]
        self._pods = []
        shares_pods = self.random() < 0.5
        for name in ("blue", "green")[: self.randint(1, 2)]:
            self._add_node_pool(name, {} if shares_pods else {keys.NODE_POOL: name})
        if self.random() < 0.6:
            self._add_group()
        reports = [self._report(hours) for hours in self.choice([(0,), (0,), (30, 12, 0)])]
        settings = Settings(ignore_pools=("system",))  # the repository lacks it
        self.inputs = CommandInputs(
            "prod", reports, History.of(reports), self._bill(), settings, NOW
        )

    def _add_node_pool(self, name, selector):
        size = self.choice(["2xlarge", "4xlarge"])
        lists = {FAMILY: self.choice([["m6i"], ["m6i", "m6a", "m7i"]]), SIZE: [size]}
        pool = objects.node_pool(
            name,
            lists,
            policy=self.choice(["WhenEmpty", "WhenEmptyOrUnderutilized"]),
            after=self.choice(["1m", "24h"]),
            budgets=[{"nodes": self.choice(["1", "50%"])}],
            weight=self.choice([10, 50]),
        )
        written = {key: value for key, value in pool.items() if key != "status"}
        self.files[f"karpenter/{name}.yaml"] = yaml.safe_dump(written)
        nodes = [f"{name}-{index}" for index in range(self.randint(2, 3))]
        for node, zone in zip(nodes, ZONES, strict=False):
            self._fixed.append(objects.node(node, f"m6i.{size}", pool=name, zone=zone))
        self._fixed.append(pool)
        self._add_pods(name, nodes, selector)

    def _add_group(self):
        nodes, labels = [f"workers-{index}" for index in range(3)], {"role": "workers"}
        kind = self.choice(["m6i.2xlarge", "m6i.4xlarge"])
        for node, zone in zip(nodes, ZONES, strict=True):
            self._fixed.append(
                objects.group_node(node, kind, group=GROUP, zone=zone, labels=labels)
            )
        least = self.randint(1, 3)
        sizes = {"least": least, "desired": self.randint(least, 3), "most": self.randint(3, 6)}
        self.files["main.tf"] = self.choice([_MODULE, _RESOURCE]).format(type=kind, **sizes)
        self._add_pods("workers", nodes, labels)

    def _add_pods(self, pool, nodes, selector):
        for index in range(self.randint(1, 3)):
            app = f"{pool}{index}"
            fields = {"cpu": self.choice(["250m", "1", "2"]), "memory": f"{self.randint(1, 8)}Gi"}
            if self.random() < 0.5:
                fields["affinity"] = apart(term(app))
            hosts = self.sample(nodes, self.randint(1, len(nodes)))
            self._pods += objects.replicas(app, hosts, nodeSelector=selector, **fields)

    def _report(self, hours_ago):
        pods = [pod for pod in self._pods if self.random() < 0.8]
        taken_at = NOW - timedelta(hours=hours_ago)
        return replace(objects.report(self._fixed, pods), taken_at=taken_at, cluster="prod")

    def _bill(self):
        spot = self.choice([None, {"m6i.xlarge": "0.08"}])
        if self.random() < 0.5:
            return reviews.bill(spot=spot)
        where = (date(2026, 9, 7), "us-east-1", "m6i")
        covered = (CoveredSpend(*where, "compute_plan", Decimal(200)),)
        uncovered = (UncoveredSpend(*where, Decimal(self.choice([20, 30, 45]))),)
        return reviews.bill(spot=spot, covered=covered, uncovered=uncovered)
