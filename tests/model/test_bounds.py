from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.model.bounds import refuse_odd_bill, refuse_odd_report
from bot.model.errors import InputError
from bot.model.karpenter import NodePool, NodePoolSpec
from bot.model.resources import Resources
from tests.support.objects import container, node, pod, report, workload
from tests.support.reviews import BILL, bill, usage

REPORT = report(node(), pod(), workload("DaemonSet", "logs"))
NODE, POD, DAEMONS = REPORT.nodes[0], REPORT.pods[0], REPORT.workloads[0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"pods": (replace(POD, started_at=datetime.fromisoformat("2026-01-01")),)}, "its zone"),
        ({"departed": (replace(NODE, created_at=datetime.max.replace(tzinfo=UTC)),)}, "time 9999"),
        ({"taken_at": datetime.min.replace(tzinfo=UTC)}, "time 0001"),
        ({"nodes": (replace(NODE, capacity=Resources(10**400)),)}, "digits as `cpu_millis`"),
        ({"nodes": (NODE, NODE)}, "the node 'a' twice"),
        ({"pods": (POD, POD)}, "the pod 'default/web-0' twice"),
        ({"workloads": (DAEMONS, DAEMONS)}, "DaemonSet/logs' twice"),
        ({"workloads": (replace(DAEMONS, template=POD),)}, "no DaemonSet controls"),
        ({"node_pools": (NodePool("p", NodePoolSpec(expire_after="1d")),)}, "'p', where '1d'"),
    ],
)
def test_a_report_that_no_cluster_gives_is_refused(fields, message):
    with pytest.raises(InputError, match=f"^It has .*{message}"):
        refuse_odd_report(replace(REPORT, **fields), "It")


def test_the_oddest_pod_that_kubernetes_takes_is_let_through():
    greedy = [container(name, requests={"cpu": "9e99", "memory": "8Ei"}) for name in "abc"]
    lingering = pod(containers=greedy)
    lingering["metadata"]["deletionTimestamp"] = "2318-01-01T00:00:00Z"
    found = report(node(), lingering)
    assert found.pods[0].requests.memory_bytes > 2**64
    refuse_odd_report(found, "It")


@pytest.mark.parametrize("cost", ["NaN", "sNaN", "-Infinity", "1e30", "1e999999"])
def test_a_bill_with_a_figure_that_is_no_money_is_refused(cost):
    refuse_odd_bill(BILL, "It")
    with pytest.raises(InputError, match="as `ebs_storage_cost`"):
        refuse_odd_bill(bill(ebs_storage_cost=Decimal(cost)), "It")


def test_a_bill_with_a_day_at_the_end_of_time_is_refused():
    with pytest.raises(InputError, match="'9999-12-31' as `day`"):
        refuse_odd_bill(bill(extra=[replace(usage("m6i.large", "1"), day=date.max)]), "It")
