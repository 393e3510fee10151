"""A small cluster and bill that have one of nearly everything, and what is done with them."""

from datetime import date, timedelta
from decimal import Decimal

from msgspec.structs import replace

from bot.model import bill as rows
from bot.model import keys, wire
from bot.model.board import Board, PoolOutcome, Status
from bot.model.history import History
from bot.model.report import VolumeUsage
from bot.server.http.intake import add_history
from bot.server.reviews import worker_tasks
from bot.sources.proposals import Declared
from tests.support import objects as o
from tests.support import reviews

_BUDGETS = [{"nodes": "20%"}, {"nodes": "0", "schedule": "0 9 * * 1-5", "duration": "8h"}]
_KUBELET = {
    "maxPods": 58,
    "podsPerCore": 10,
    "kubeReserved": {"cpu": "80m", "memory": "1Gi"},
    "evictionHard": {"memory.available": "5%"},
}
_TARGET = {"kind": "Deployment", "name": "web"}
_SIDECAR = o.container(limits={"memory": "1Gi"}, ports=[{"hostPort": 80}], restartPolicy="Always")

OBJECTS = o.flat(
    [
        o.karpenter(
            FEATURE_GATES="SpotToSpotConsolidation=true", VM_MEMORY_OVERHEAD_PERCENT="0.07"
        ),
        o.cluster_autoscaler(
            "--scale-down-utilization-threshold=0.5", "--scale-down-unneeded-time=10m"
        ),
        o.node_class(kubelet=_KUBELET, blockDeviceMappings=[{"ebs": {"volumeSize": "20Gi"}}]),
        o.node_pool(
            requirements={o.SIZE: ["4xlarge"]},
            extra=[o.expression("karpenter.k8s.aws/instance-cpu", "Gt", "1") | {"minValues": 1}],
            budgets=_BUDGETS,
            template={"expireAfter": "100h", "terminationGracePeriod": "1h"},
            limits={"cpu": "100"},
            status={"cpu": "32"},
            weight=10,
        ),
        o.node("a", "m6i.4xlarge"),
        o.node("b", "m6i.4xlarge", zone=o.ZONES[1], capacity_type="spot"),
        o.group_node("c", "m6i.2xlarge", taints=[{"key": "k", "effect": "PreferNoSchedule"}]),
        o.resource(
            "karpenter.sh/v1",
            "NodeClaim",
            "general-a",
            metadata={"labels": {keys.NODE_POOL: "general"}, "creationTimestamp": o.ago(days=3)},
            spec={"expireAfter": "100h", "terminationGracePeriod": "1h"},
            status={"nodeName": "a", "lastPodEventTime": o.ago(hours=1)},
        ),
        o.namespace("default", **{"nodeopt/recommendations": "true"}),
        o.workload("Deployment", "web", count=2),
        o.workload("ReplicaSet", "web", count=2, owner=("Deployment", "web")),
        o.workload("DaemonSet", "logs"),
        o.pod("logs-0", owner="DaemonSet"),
        o.replicas("web", "ab", topologySpreadConstraints=[o.spread("web", maxSkew=2)], priority=5),
        o.pod("db-0", volumes=o.mounts("data"), terminationGracePeriodSeconds=60),
        o.pod("job-0", "b", owner="Job", annotations={keys.DO_NOT_DISRUPT: "30m"}),
        o.pod("api-0", "c", affinity=o.apart(o.term("api")), initContainers=[_SIDECAR]),
        o.pod("old-0", "c", terminating=True),
        o.pod("late-0", None, cpu="40"),
        o.pdb("web", 1, minAvailable="50%"),
        o.pdb("api", 1, maxUnavailable=1),
        o.bound_volume("data", o.expression(keys.ZONE, "In", o.ZONES[0]), size="500Gi"),
        o.resource("storage.k8s.io/v1", "StorageClass", "gp3", provisioner=keys.EBS_DRIVER),
        o.resource(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "web",
            spec={"scaleTargetRef": _TARGET, "minReplicas": 2, "maxReplicas": 5},
        ),
        o.event("SpotInterrupted", on="b") | {"count": 2},
        o.event("Unconsolidatable", "Can't replace with a cheaper node"),
    ]
)
REPORT = replace(
    o.report(OBJECTS),
    departed=(replace(o.report(o.node("gone")).nodes[0], deleted_at=o.NOW),),
    volume_usage=(VolumeUsage("default", "data", o.NOW, 2**30),),
)

_DAY, _REGION, _SOME = date(2026, 9, 7), "us-east-1", Decimal(24)
BILL = reviews.bill(
    spot={"m6i.4xlarge": "0.3", "m6i.large": "0.04"},
    extra=[reviews.usage("m6i.4xlarge", "0.8", "savings_plan")],
    granularity="hourly",
    ebs_storage_cost=_SOME,
    spend=(rows.InstanceSpend(_DAY, "i-a", _SOME, _SOME),),
    pools=(rows.PoolSpend(_DAY, "prod", "general", "on_demand", _SOME, _SOME),),
    uncovered=(rows.UncoveredSpend(_DAY, _REGION, "m6i", _SOME, (Decimal(1),) * 24),),
    covered=(rows.CoveredSpend(_DAY, _REGION, "m6i", "compute_plan", _SOME),),
    unused_commitments=(rows.UnusedCommitment("compute_plan", "", "", Decimal(1)),),
    storage=(rows.StorageUsage(_REGION, "gp3", _SOME, _SOME, _SOME, _SOME),),
    volumes=(rows.VolumeSpend("vol-data", _REGION, "gp3", _SOME, _SOME),),
    auto_mode_fees=(rows.AutoModeFee(_REGION, "m6i.large", _SOME, Decimal(1)),),
)

_YESTERDAY = wire.encode(History.of([replace(REPORT, taken_at=o.NOW - timedelta(days=1))]))


def review_and_draw(report=REPORT, bill=BILL):
    """As the server's job does, from the stored forms, for a cluster with a day of history."""
    history = add_history(_YESTERDAY, wire.encode(History.of([report])))
    inputs = worker_tasks.StoredInputs(
        "prod", [wire.encode(report)], o.NOW, history, [wire.encode(bill)], o.NOW
    )
    worker_tasks.find_reports_to_keep(history)
    review, _, desired_state, _ = worker_tasks.study(inputs, Declared(), None)
    pools = (
        PoolOutcome(w.pool, w.branch, Status.QUEUED, "", w.monthly_saving)
        for w in desired_state.pools
    )
    page = worker_tasks.draw_dashboard(Board("prod", (), tuple(pools), ()), review)
    assert "There is no review to show yet" not in page
    assert len(page.encode().decode()) <= 65_536
