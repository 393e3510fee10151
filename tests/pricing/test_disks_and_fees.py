from datetime import date
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.billing.read import read_bill
from bot.model.bill import SupportFee
from bot.pricing.disks import Disk, DiskPrices
from bot.pricing.extended_support import extended_support
from bot.scheduling.catalogue import shipped
from tests.review.plan.plans import NODES, WEB, change, codes, plan
from tests.support.bills import on_demand, write_bill
from tests.support.objects import NOW, group_node, node, node_class, node_pool, report, resource
from tests.support.reviews import bill, cluster_of, listed, pool_of, storage, usage

LIST = listed()
PROD = replace(report(node()), cluster="prod")
GP2_AT_HALF = bill(storage=storage(gp2="0.05"))
GP3 = bill(storage=storage(gp3="0.08"))
AUTO_MODE = {"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}}


def with_disk(size="100Gi", device="/dev/xvda", alias="al2023", **ebs):
    return node_class(
        amiSelectorTerms=[{"alias": f"{alias}@latest"}],
        blockDeviceMappings=[{"deviceName": device, "ebs": {"volumeSize": size, **ebs}}],
    )


@pytest.mark.parametrize(
    ("of", "prices", "disk", "monthly"),
    [
        (None, LIST, Disk("gp2", 100), 10),
        (None, LIST, Disk("gp2", 100, iops=6000), 10),
        (None, LIST, Disk("gp3", 100, 3000, 125), 8),
        (None, LIST, Disk("gp3", 100, 4000, 225), 8 + 5 + 4),
        (None, LIST, Disk("io1", 8, 1000), 1 + 65),
        (None, listed(storage={"gp3": Decimal("0.16")}), Disk("gp3", 100, 4000), 16 + 10),
        (GP2_AT_HALF, None, Disk("gp2", 100), 5),
        (GP2_AT_HALF, LIST, Disk("gp3", 100, 5000), 4 + 5),
        (GP2_AT_HALF, None, Disk("gp3", 100), None),
        (bill(), LIST, Disk("gp3", 100), None),
        (bill(storage=storage("eu-west-1", gp3="0.08")), LIST, Disk("gp3", 100), None),
        (None, LIST, Disk("gp9", 100), None),
        (None, None, Disk("gp3", 100), None),
    ],
)
def test_a_month_of_a_disk(of, prices, disk, monthly):
    assert DiskPrices(of, prices, "us-east-1").monthly(disk) == monthly


@pytest.mark.parametrize(
    ("of_class", "disks"),
    [
        (node_class(), [Disk("gp3", 20)]),
        (node_class(amiSelectorTerms=[{"alias": "windows2022@latest"}]), [Disk("gp3", 50)]),
        (with_disk(volumeType="gp2"), [Disk("gp2", 100)]),
        (with_disk("100G", iops=4000, throughput=250), [Disk("gp3", 94, 4000, 250)]),
        (with_disk(device="/dev/xvdb", alias="bottlerocket"), [Disk("gp3", 4), Disk("gp3", 100)]),
        (with_disk(device="/dev/xvdc"), [Disk("gp3", 20), Disk("gp3", 100)]),
        (node_class(amiSelectorTerms=[{"id": "ami-1"}], amiFamily="Custom"), [Disk("gp3", 60)]),
        ([], [Disk("gp3", 60)]),
    ],
)
def test_a_nodes_disks_are_its_classs_else_what_its_kubelet_reports(of_class, disks):
    running = node(allocatable={"ephemeral-storage": "61428Mi"})
    assert list(pool_of(node_pool(), of_class, running).disks) == disks


@pytest.mark.parametrize(("instance_type", "gib"), [("m6i.xlarge", 200), ("m6id.xlarge", 20)])
def test_an_instance_store_is_not_a_groups_disk(instance_type, gib):
    running = group_node("a", instance_type, allocatable={"ephemeral-storage": "200Gi"})
    assert pool_of(running, name="workers").disks == (Disk("gp3", gib),)


@pytest.mark.parametrize(("of", "monthly"), [(GP3, 146 + 8 + 73), (bill(), 146 + 73)])
def test_a_node_costs_its_instance_its_disks_and_its_fees(of, monthly):
    pool = pool_of(node_pool(), with_disk(), node(), bill=of, prices=LIST, node_fee_hourly=0.1)
    assert pool.spend_today() == pool.cluster.monthly(pool.hosts[0].node) == monthly


@pytest.mark.parametrize(("size", "gib"), [(None, 80), ("196Gi", 196)])
def test_auto_mode_at_list_prices_has_its_fee_and_its_classs_disk(size, gib):
    spec = {"ephemeralStorage": {"size": size}} if size else {}
    of_class = resource("eks.amazonaws.com/v1", "NodeClass", "default", spec=spec)
    pool = pool_of(node_pool(template=AUTO_MODE), of_class, node(), bill=None, prices=LIST)
    assert pool.spend_today() == 146 * Decimal("1.12") + (4 + gib) * Decimal("0.08")


def test_auto_modes_fee_is_unknown_without_a_list_or_a_bill_that_shows_it():
    cluster = cluster_of(node())
    assert cluster.prices_for(cluster.report.nodes[0]).auto_mode_fee(shipped()["m6i.large"]) is None


@pytest.mark.parametrize(
    ("after", "of", "monthly", "code"),
    [
        (with_disk("50Gi"), GP3, -3 * 4, "disk-cost"),
        (with_disk(iops=4000), GP3, 3 * 5, "disk-cost"),
        (with_disk(volumeType="gp2"), GP3, 3 * 2, "disk-cost"),
        (with_disk(encrypted=True), GP3, 0, None),
        (with_disk("50Gi"), bill(), 0, "disks-left-out"),
    ],
)
def test_a_plan_prices_a_change_of_disks(after, of, monthly, code):
    today = [node_pool(), with_disk(), NODES, WEB]
    found = plan(change(with_disk(), after), today, bill=of, prices=LIST)
    assert found.pools[0].monthly_change == monthly
    assert codes(found) & {"disk-cost", "disks-left-out"} == {code} - {None}


def test_a_disk_with_no_rate_is_not_taken_to_be_free():
    today = [node_pool(), with_disk(), NODES, WEB]
    found = plan(change(with_disk(), with_disk(volumeType="gp2")), today, bill=GP3)
    assert found.pools[0].monthly_change is None


def support_hour(cluster, meter="extendedSupport", **fields):
    arn = cluster and f"arn:aws:eks:us-east-1:111122223333:cluster/{cluster}"
    usage_type = f"USE1-AmazonEKS-Hours:{meter}"
    return on_demand(product="AmazonEKS", usage_type=usage_type, resource=arn, cost="0.4", **fields)


@pytest.mark.parametrize(
    ("rows", "prices", "monthly", "is_billed"),
    [
        ([support_hour("prod"), support_hour("other")], None, 292, True),
        ([support_hour("other")], LIST, 292, False),
        ([support_hour(None)], LIST, 292, None),
        ([support_hour("prod", "perCluster")], LIST, 365, None),
        ([], None, None, None),
    ],
)
def test_extended_support_costs_what_the_bill_shows_else_its_list_price(
    tmp_path, rows, prices, monthly, is_billed
):
    read = read_bill([str(write_bill(tmp_path / "b.csv", [on_demand(), *rows]))])
    found = extended_support(read, prices, PROD, NOW.date())
    assert (found.monthly, found.is_billed) == (monthly, is_billed)


@pytest.mark.parametrize(("last_fee", "is_billed"), [(5, True), (4, False)])
def test_extended_support_that_has_ended_is_not_billed(last_fee, is_billed):
    fee = SupportFee(date(2026, 9, last_fee), "us-east-1", "prod", Decimal(24), Decimal(12))
    week = [usage("m6i.large", "0.1", day=day) for day in range(1, 8)]
    of = bill(extra=week, extended_support=(fee,))
    assert extended_support(of, None, PROD, NOW.date()).is_billed is is_billed
