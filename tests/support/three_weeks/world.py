"""A fleet's clusters, their repository and their bill. Nothing here asks nodeopt what would happen.

Whenever a pool changes, its pods are packed afresh: they fill 16-core nodes to 55%, or to 97% if
the pool consolidates. Each node is then of the cheapest type that the pool allows and that holds
its pods. One Compute Savings Plan is applied to all the nodes, hour by hour.
"""

import csv
import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import replace
from ruamel.yaml import YAML

from bot.model import keys
from tests.support import bills, objects
from tests.support.bot import REPOSITORY, SETTINGS
from tests.support.outside import ROOT

CLUSTERS = (
    *("dev-ash", "dev-elm", "staging-ash", "staging-elm"),
    *("prod-ash", "prod-elm", "prod-fir", "prod-oak"),
)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
PLAN_RATE = 0.72  # of the On-Demand price
PLAN_ENDS = "2027-03-31"

_WITHOUT_A_FILE = ("staging-elm", "prod-oak")
_WORKLOADS = {"dev": 10, "staging": 12, "prod": 20}
_CORES = {"large": 2, "xlarge": 4, "2xlarge": 8, "4xlarge": 16}
_GIB_A_CORE = {"c": 2, "m": 4, "r": 8}
_FILL = {"WhenEmpty": 0.55, "WhenEmptyOrUnderutilized": 0.97}
_SETTINGS = """\
overrides:
  - clusters: ["prod-*"]
    allowed_changes: [sizes, families, consolidation]
rollout:
  stages: [["dev-*"], ["staging-*"], ["prod-*"]]
"""
_COMMON = """\
# Defaults for every cluster.
pools:
  general:
    families: [m6i]
    sizes: [4xlarge]
    capacityTypes: [on-demand]
    consolidationPolicy: WhenEmpty
    consolidateAfter: 24h
"""
_TEMPLATE = """\
{{- range $name, $pool := .Values.pools }}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: {{ $name }}
spec:
  template:
    spec:
      expireAfter: 720h
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: {{ toJson $pool.capacityTypes }}}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-family, operator: In,
           values: {{ toJson $pool.families }}}
        - {key: karpenter.k8s.aws/instance-size, operator: In, values: {{ toJson $pool.sizes }}}
  disruption:
    consolidationPolicy: {{ $pool.consolidationPolicy }}
    consolidateAfter: {{ $pool.consolidateAfter }}
{{- end }}
"""

with (ROOT / "bot/billing/us-east-1.csv").open() as _file:
    _PRICES = {row["instance_type"]: row for row in csv.DictReader(_file)}


def stage_of(cluster):
    return cluster.partition("-")[0]


def repository(clusters):
    """Return the files of an ApplicationSet that gives each cluster three layers of values."""
    layers = [f"../../{path}" for path in _value_files("{{cluster}}", "{{env}}")]
    source = {
        "repoURL": f"https://github.com/{REPOSITORY}",
        "targetRevision": "main",
        "path": "charts/pools",
        "helm": {"ignoreMissingValueFiles": True, "valueFiles": layers},
    }
    destination = {"name": "{{cluster}}", "namespace": "kube-system"}
    elements = [{"cluster": name, "env": stage_of(name)} for name in clusters]
    applications = objects.resource(
        "argoproj.io/v1alpha1",
        "ApplicationSet",
        "pools",
        metadata={"namespace": "argocd"},
        spec={
            "generators": [{"list": {"elements": elements}}],
            "template": {
                "metadata": {"name": "pools-{{cluster}}"},
                "spec": {"project": "default", "destination": destination, "source": source},
            },
        },
    )
    with_a_file = [name for name in clusters if name not in _WITHOUT_A_FILE]
    return {
        SETTINGS: _SETTINGS,
        "argocd/pools.yaml": json.dumps(applications, indent=2),
        "charts/pools/Chart.yaml": "apiVersion: v2\nname: pools\nversion: 1.0.0\n",
        "charts/pools/values.yaml": "pools: {}\n",
        "charts/pools/templates/pools.yaml": _TEMPLATE,
        "values/common.yaml": _COMMON,
        **{f"values/env/{stage}.yaml": f"environment: {stage}\n" for stage in _WORKLOADS},
        **{f"values/clusters/{name}.yaml": f"clusterName: {name}\n" for name in with_a_file},
    }


def _value_files(cluster, stage):
    return ["values/common.yaml", f"values/env/{stage}.yaml", f"values/clusters/{cluster}.yaml"]


@dataclass(frozen=True)
class Pod:
    name: str
    cpu_millis: int
    memory_mib: int


@dataclass
class Node:
    id: str
    instance_type: str
    capacity_type: str
    pods: list[Pod]
    started_at: datetime
    ended_at: datetime | None = None

    def runs_at(self, moment):
        return self.started_at <= moment and (self.ended_at is None or moment < self.ended_at)


def _price(instance_type, capacity_type):
    column = "spot_usd_hour" if capacity_type == "spot" else "on_demand_usd_hour"
    return float(_PRICES.get(instance_type, {}).get(column) or 0)


def _holds(instance_type, pods, fill):
    cores = _CORES[instance_type.partition(".")[2]]
    memory_mib = cores * _GIB_A_CORE[instance_type[0]] * 1024 * 0.88  # less the system's
    return (
        sum(pod.cpu_millis for pod in pods) <= cores * 1000 * fill
        and sum(pod.memory_mib for pod in pods) <= memory_mib * fill
    )


def _packed(pods, values):
    """Return each node's type, purchase option and pods, for a pool with these values."""
    purchase = "spot" if "spot" in values["capacityTypes"] else "on-demand"
    names = (f"{family}.{size}" for family in values["families"] for size in values["sizes"])
    sold = [name for name in names if name.partition(".")[2] in _CORES and _price(name, purchase)]
    sold.sort(key=lambda name: _price(name, purchase))
    fill, nodes = _FILL[values["consolidationPolicy"]], []
    for pod in sorted(pods, key=lambda pod: -pod.cpu_millis):
        hosts = (node for node in nodes if _holds("m6i.4xlarge", [*node, pod], fill))
        if host := next(hosts, None):
            host.append(pod)
        else:
            nodes.append([pod])
    return [
        (next(name for name in sold if _holds(name, node, fill)), purchase, node) for node in nodes
    ]


@dataclass
class Cluster:
    name: str
    pods: list[Pod]
    values: dict = field(default_factory=dict)  # of its pool, as deployed
    nodes: list[Node] = field(default_factory=list)  # also those that have gone
    has_trouble_on_spot: bool = False

    @classmethod
    def invented(cls, name, size, seed):
        rng, pods = random.Random(f"{name}-{seed}"), []
        for number in range(round(_WORKLOADS[stage_of(name)] * size)):
            cpu = rng.choice((250, 500, 500, 1000, 1000, 2000))
            memory, replicas = cpu * rng.choice((2, 2, 4, 4)), rng.choice((2, 3, 3, 4, 5))
            pods += [Pod(f"app{number}-{replica}", cpu, memory) for replica in range(replicas)]
        return cls(name, pods)

    @property
    def running(self):
        return [node for node in self.nodes if node.ended_at is None]

    def deploy(self, files, now):
        """Follow the repository's files, and tell whether the pool changed."""
        values = {}
        for path in _value_files(self.name, stage_of(self.name)):
            layer = YAML(typ="safe").load(files.get(path, "{}"))
            values |= layer.get("pools", {}).get("general", {})
        if values == self.values:
            return False
        self.values = values
        for node in self.running:
            node.ended_at = now
        for node in _packed(self.pods, values):
            instance = f"i-{CLUSTERS.index(self.name):02x}{len(self.nodes):015x}"
            self.nodes.append(Node(instance, *node, now))
        return True

    def report(self, now):
        values = self.values
        requirements = {
            keys.CAPACITY_TYPE: values["capacityTypes"],
            objects.FAMILY: values["families"],
            objects.SIZE: values["sizes"],
        }
        pool = objects.node_pool(
            requirements=requirements,
            policy=values["consolidationPolicy"],
            after=values["consolidateAfter"],
            template={"expireAfter": "720h"},
        )
        tracking = f"pools-{self.name}:karpenter.sh/NodePool:kube-system/general"
        pool["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": tracking}
        items = [pool, objects.node_class(), objects.karpenter(INTERRUPTION_QUEUE=self.name)]
        for number, node in enumerate(self.running):
            zone = objects.ZONES[number % len(objects.ZONES)]
            items.append(
                objects.node(
                    node.id,
                    node.instance_type,
                    zone=zone,
                    capacity_type=node.capacity_type,
                    age=objects.NOW - node.started_at,
                    providerID=f"aws:///{zone}/{node.id}",
                )
            )
            for pod in node.pods:
                requests = {"cpu": f"{pod.cpu_millis}m", "memory": f"{pod.memory_mib}Mi"}
                items.append(objects.pod(pod.name, node.id, namespace="shop", **requests))
        if self.has_trouble_on_spot and "spot" in values["capacityTypes"]:
            items += objects.replicas("worker", [None] * 4, namespace="shop")
        return replace(objects.report(items), taken_at=now, cluster=self.name)


class Bill:
    """The plan covers a share of what the clusters run at first, and is owed even if unused."""

    def __init__(self, clusters, first_day, covered):
        self._clusters, self._first_day = clusters, first_day
        self._covers_hourly = covered * self.on_demand_hourly(first_day)

    def rows(self, until):
        """Return the rows of a daily Cost and Usage Report, for the days that are over."""
        days = range((until - self._first_day).days)
        return [row for number in days for row in self._rows_of(self._first_day + number * DAY)]

    def monthly(self, first_day):
        """Return what is paid for the week from that day, scaled to a month."""
        rows = [row for number in range(7) for row in self._rows_of(first_day + number * DAY)]
        line_type, cost = bills.COLUMNS["line_type"], bills.COLUMNS["cost"]
        paid = sum(row[cost] for row in rows if row[line_type] != "SavingsPlanCoveredUsage")
        return paid * 730 / 168

    def on_demand_hourly(self, moment):
        """Return what the nodes of that moment would cost an hour at On-Demand prices."""
        running = (node for node in self._nodes() if node.runs_at(moment))
        return sum(_price(node.instance_type, "on-demand") for node in running)

    def _nodes(self):
        return [node for cluster in self._clusters for node in cluster.nodes]

    def _rows_of(self, day):
        hours, nodes = defaultdict(Counter), self._nodes()
        for hour in range(24):
            left = self._covers_hourly
            for node in (node for node in nodes if node.runs_at(day + hour * HOUR)):
                if node.capacity_type == "spot":
                    hours[node.id][bills.spot] += 1
                    continue
                price = _price(node.instance_type, "on-demand")
                share = min(left / price, 1)
                left = max(left - price, 0)
                hours[node.id] += Counter({bills.savings_plan: share, bills.on_demand: 1 - share})
        span = {"day": f"{day:%F}", "end": f"{day + DAY:%FT%TZ}"}
        plan = {"plan": "arn:aws:savingsplans::111122223333:savingsplan/example"}
        plan |= {"offering": "ComputeSavingsPlans", "savingsPlan/EndTime": f"{PLAN_ENDS}T00:00:00Z"}
        rows, used = [], 0
        for node in nodes:
            for row_of, quantity in hours[node.id].items():
                cost = quantity * _price(node.instance_type, node.capacity_type)
                fields = span | {"resource": node.id, "quantity": quantity, "cost": cost}
                if row_of is bills.savings_plan:
                    fields |= plan | {"plan_cost": cost * PLAN_RATE}
                    used += cost * PLAN_RATE
                rows.append(row_of(node.instance_type, **fields))
        owed = 24 * self._covers_hourly * PLAN_RATE
        fee = bills.plan_fee(**span, **plan, cost=owed, committed=owed, used=min(used, owed))
        return [*rows, fee]
