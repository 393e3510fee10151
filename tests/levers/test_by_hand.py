"""The levers that are rows with steps: disks, gp3, released volumes and extended support."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot import kinds
from bot.impact.evaluation import impact_of
from bot.levers import BY_HAND
from bot.levers.by_hand import ByHand
from bot.model import keys
from bot.model.bill import SupportFee, VolumeSpend
from bot.model.history import History
from bot.model.settings import Settings
from bot.simulation.cluster import Cluster
from bot.simulation.week import Moment, Week
from tests.levers.clusters import APPS, BIG, PIN
from tests.support.objects import (
    NOW,
    bound_volume,
    container,
    group_node,
    node,
    node_class,
    node_pool,
    pod,
    report,
    resource,
    workload,
)
from tests.support.reviews import (
    bill,
    codes_of,
    earlier,
    listed,
    opportunities_in,
    review,
    storage,
)

EBS = storage(gp2="0.10", gp3="0.08")
BILL, LIST = bill(storage=EBS), listed()
GP2 = resource(
    "storage.k8s.io/v1",
    "StorageClass",
    "gp2",
    provisioner=keys.EBS_DRIVER,
    parameters={"type": "gp2"},
)
TWO = [node_pool(), node("a"), node("b"), pod()]


def week_of(*objects, bill=BILL, prices=LIST, now=NOW, before=()):
    reports = [*before, replace(report(*objects), cluster="prod")]
    return Week(Cluster(reports[-1], History.of(reports), bill, Settings(), now, prices), reports)


def rows(*objects, **options):
    return ByHand(week_of(*objects, **options)).opportunities


def savings(*objects, **options):
    return [row.monthly_saving and float(row.monthly_saving) for row in rows(*objects, **options)]


def disk(gib, volume_type="gp3", **ebs):
    ebs |= {"volumeSize": f"{gib}Gi", "volumeType": volume_type}
    return node_class(blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": ebs}])


def scratch(gib):
    return [container(requests={"ephemeral-storage": f"{gib}Gi"})]


def claim(name="data", gib=100, annotations=None, **spec):
    found, volume = bound_volume(name, size=f"{gib}Gi", storage_class="gp2")
    metadata = volume["metadata"] | {"annotations": annotations or {}}
    return [found, volume | {"metadata": metadata, "spec": volume["spec"] | spec}]


def released(name="old", phase="Released", **spec):
    spec = {"storageClassName": "gp2", "persistentVolumeReclaimPolicy": "Retain", **spec}
    return claim(name, **spec)[1] | {"status": {"phase": phase}}


def billed(*lines):
    spent = (
        VolumeSpend(f"vol-{name}", "us-east-1", volume_type, Decimal(10), Decimal(rate) * 10)
        for name, volume_type, rate in lines
    )
    return bill(storage=EBS, volumes=tuple(spent))


def running(version, name="a"):
    found = node(name)
    return found | {"status": found["status"] | {"nodeInfo": {"kubeletVersion": version}}}


def paying(cluster):
    fee = SupportFee(date(2026, 9, 7), "us-east-1", cluster, Decimal(24), Decimal("9.6"))
    return bill(extended_support=(fee,))


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([disk(200)], [19.2]),
        ([disk(200, "gp2")], [27.2]),
        ([disk(100)], []),
        ([disk(100, "gp2")], [4]),
        ([disk(200, "io2", iops=3000)], []),
        ([disk(200), pod("job-0", containers=scratch(96))], [6.4]),  # to 160 GiB
        ([disk(200), [pod(f"job-{n}", containers=scratch(48)) for n in "01"]], [6.4]),
        ([disk(200), pod("job-0", None, containers=scratch(96))], [6.4]),
        ([disk(200), workload("Deployment", "idle", count=0, containers=scratch(96))], [6.4]),
        ([disk(200), pod("job-0", containers=scratch(150))], []),
        ([disk(200), node("c", "g5.xlarge")], []),
        ([disk(200), node("c", labels={keys.OS: "windows"})], []),
        ([group_node("c", allocatable={"ephemeral-storage": "180Gi"})], [8]),
    ],
)
def test_disks_shrink_no_further_than_pods_request(objects, expected):
    assert savings(TWO, *objects) == expected


def test_disks_follow_the_weeks_requests_and_nodes():
    job = pod("job-0", "c", containers=scratch(96))
    busy = earlier(24, TWO, disk(200), node("c"), node("d"), job)
    assert savings(TWO, disk(200), before=[busy]) == [9.6]  # 40 GiB on three nodes


def test_a_class_is_one_row_for_all_its_pools_and_says_both_risks():
    [row] = rows(TWO, node_pool("batch"), node("c", pool="batch"), disk(200, "gp2"))
    assert (row.pool, row.status) == ("batch", "manual")
    assert row.targets == ("EC2NodeClass/default", "NodePool/batch", "NodePool/general")
    assert {"replaces-nodes", "disk-use-unknown", "slower-disk"} <= set(codes_of(row.notes))


@pytest.mark.parametrize(
    ("objects", "of", "expected"),
    [
        (claim(), BILL, [2]),
        (claim(gib=200), BILL, []),  # its throughput would cost more than gp3 saves
        (claim(gib=500), BILL, [5]),
        (claim(gib=2000), BILL, [20]),
        (claim(), billed(("data", "gp2", "0.12")), [4]),
        (claim(), billed(("data", "gp3", "0.08")), []),
        (claim(), billed(("data", "gp2", "0.1"), ("data", "gp3", "0.08")), []),
        (claim(), bill(storage=storage(gp3="0.08")), []),
        (claim(volumeAttributesClassName="fast"), BILL, []),
        (claim(annotations={f"{keys.EBS_DRIVER}/volumeType": "gp3"}), BILL, []),
        (claim(csi={"driver": "efs.csi.aws.com", "volumeHandle": "fs-1"}), BILL, []),
        ([released(phase="Available")], BILL, []),
    ],
)
def test_gp3_is_for_bound_volumes_that_are_still_gp2(objects, of, expected):
    assert savings(node(), GP2, objects, bill=of) == expected


def test_each_speed_has_its_own_command():
    small, large = rows(node(), GP2, claim("a"), claim("b"), claim("c", 2000))
    assert small.targets == ("PersistentVolume/pv-a", "PersistentVolume/pv-b")
    assert "--iops" not in small.detail
    assert "--iops 6000 --throughput 250" in large.detail


@pytest.mark.parametrize(
    ("objects", "of", "expected"),
    [
        ([released()], BILL, [10]),
        ([released(phase="Available")], BILL, []),
        ([released(persistentVolumeReclaimPolicy="Delete")], BILL, []),
        ([released(), released("new", "Bound", csi=released()["spec"]["csi"])], BILL, []),
        ([released(), released("twin", csi=released()["spec"]["csi"])], BILL, [10]),
        ([released(storageClassName="gone")], BILL, [None]),
        ([released(storageClassName="gone")], billed(("old", "st1", "0.04")), [4]),
        ([released()], billed(("other", "gp2", "0.1")), [None]),  # it may be deleted in EC2
        ([released(), released("gone")], billed(("old", "gp2", "0.1")), [10]),
    ],
)
def test_a_released_volume_counts_while_it_is_kept_and_paid_for(objects, of, expected):
    assert savings(node(), GP2, objects, bill=of) == expected


def test_the_snapshot_comes_before_the_deletion_and_an_unknown_cost_is_named():
    [row] = rows(node(), GP2, released(), released("odd", storageClassName="gone"))
    steps = ["data-unknown", "snapshot-first", "delete-volume", "cost-unknown"]
    assert codes_of(row.notes)[1:] == steps
    assert row.notes[-1].subjects == ("pv-odd",)


@pytest.mark.parametrize(
    ("versions", "of", "expected"),
    [
        (["v1.32.3-eks-1"], paying("prod"), [(292, "support-billed")]),
        ([""], paying("prod"), [(292, "support-billed")]),
        (["v1.34.1-eks-1"], paying("prod"), []),  # upgraded since
        (["v1.36.1-eks-1"], paying("prod"), []),
        (["v1.32.3-eks-1"], paying("other"), []),
        (["v1.32.3-eks-1"], paying(""), [(292, "support-by-calendar")]),
        (["v1.32.3-eks-1"], None, [(365, "support-by-calendar")]),
        (["v1.24.3-eks-1"], None, [(365, "support-by-calendar")]),
        (["v1.32.3-eks-1", "v1.34.1-eks-1"], None, []),
        (["v1.32.3"], None, []),
        ([""], None, []),
    ],
)
def test_extended_support_rests_on_the_bill_else_on_the_calendar(versions, of, expected):
    found = rows([running(version, f"n{n}") for n, version in enumerate(versions)], bill=of)
    assert [(row.monthly_saving, row.notes[0].code) for row in found] == expected


@pytest.mark.parametrize(("day", "expected"), [(1, []), (2, [292])])
def test_the_fee_starts_on_the_calendars_day_even_after_the_bills_last(day, expected):
    now = datetime(2026, 12, day, tzinfo=UTC)
    assert savings(running("v1.34.1-eks-1"), bill=paying("other"), now=now) == expected


LEFTOVERS = [running("v1.32.3-eks-1", "z"), GP2, claim(), released()]


def test_impact_of_gives_the_rows_figure_with_no_forecast_and_no_copy(monkeypatch):
    week = week_of(TWO, disk(200), LEFTOVERS)
    monkeypatch.delattr(Moment, "forecast")
    monkeypatch.delattr(Cluster, "_index")
    drafts = [draft for lever in BY_HAND for draft in lever.for_cluster(week)]
    impacts = [impact_of(draft.patches, week).monthly_saving for draft in drafts]
    assert impacts == [row.monthly_saving for row in ByHand(week).opportunities]
    assert impacts == [Decimal("28.8"), 2, 10, 365]


def test_once_carried_out_they_find_nothing():
    week = week_of(LEFTOVERS)
    patches = [x for lever in BY_HAND for draft in lever.for_cluster(week) for x in draft.patches]
    after = kinds.apply(kinds.Objects(week.cluster.report, {}), patches).report
    assert len(ByHand(week).opportunities) == 3
    assert not ByHand(Week(Cluster(after, History(), BILL, Settings(), NOW, LIST))).opportunities


def test_they_are_shown_and_possible_where_no_pool_can_get_a_proposal():
    found = review(LEFTOVERS, bill=BILL, prices=LIST)
    assert [(row.pool, row.status) for row in found.opportunities] == [("", "manual")] * 3
    assert (found.savings.proposed_monthly, found.savings.possible_monthly) == (0, 377)


def test_the_disks_of_nodes_that_would_go_count_once():
    def possible(gib):
        found = review(node_pool("general", PIN), BIG, APPS, disk(gib), GP2, released(), bill=BILL)
        return found.savings.possible_monthly, opportunities_in(found)

    (small, _), (large, alone) = possible(80), possible(200)
    assert alone["disks", "manual"] == Decimal("28.8")  # on today's three nodes
    assert large - small == Decimal("9.6")  # on the one that stays
    assert small >= alone["released-volumes", "manual"] + 1
