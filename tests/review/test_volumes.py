import json
import shlex
from datetime import timedelta
from decimal import Decimal

import pytest
from msgspec.structs import replace

from bot.model import keys
from bot.model.bill import StorageUsage, VolumeSpend
from bot.model.quantity import GIB
from bot.model.report import VolumeUsage
from bot.model.settings import OPT_IN_LABEL
from bot.review.volumes.claims import storage_classes_in, volumes_in
from renderers.document import as_markdown
from renderers.volumes import volumes_section
from tests.support.objects import (
    NOW,
    bound_volume,
    mounts,
    namespace,
    node,
    pod,
    report,
    resource,
    workload,
)
from tests.support.reviews import bill, cluster_of

STORAGE = tuple(
    StorageUsage("us-east-1", name, *map(Decimal, (100, 8, 100, 8)))
    for name in ("gp3", "io2", "st1")
)
BILL = bill(storage=STORAGE)


def cluster(
    *,
    used=(10, 10),
    size="100Gi",
    claim="data",
    kind="Deployment",
    provisioner=keys.EBS_DRIVER,
    volume_type="gp3",
    expandable=True,
    policy="Delete",
    opted_in="true",
    mounted=True,
    phase="Bound",
    mode="Filesystem",
    bill=BILL,
    retention=None,
    has_workload=True,
):
    """`used` is in GiB, ten days apart and ending now."""
    pvc, pv = bound_volume(claim, size=size)
    pvc["status"]["phase"], pvc["spec"]["volumeMode"] = phase, mode
    pv["spec"]["persistentVolumeReclaimPolicy"] = policy
    storage_class = resource(
        "storage.k8s.io/v1",
        "StorageClass",
        "gp3",
        provisioner=provisioner,
        parameters={"type": volume_type},
        allowVolumeExpansion=expandable,
    )
    samples = tuple(
        VolumeUsage("default", claim, NOW - timedelta(days=10 * age), gib * GIB)
        for age, gib in enumerate(reversed(used))
    )
    owner = workload(kind, "db", count=3)
    owner["spec"]["persistentVolumeClaimRetentionPolicy"] = retention
    other_claim, other_volume = bound_volume("data-db-1", size="1Gi")
    other_volume["spec"]["persistentVolumeReclaimPolicy"] = "Delete"
    sibling = [other_claim, other_volume, pod("db-1", owner=kind, volumes=mounts("data-db-1"))]
    return cluster_of(
        sibling if kind == "StatefulSet" else [],
        [node(), pvc, pv, storage_class, namespace("default", **{OPT_IN_LABEL: opted_in})],
        [owner] if has_workload else [],
        pod("db-0", owner=kind, volumes=mounts(claim) if mounted else []),
        bill=bill,
        earlier=[replace(report(node()), volume_usage=samples)],
    )


def reviewed(**options):
    return volumes_in(cluster(**options))[0]


def commands(**options):
    return [command for step in reviewed(**options).resize.steps for command in step.commands]


@pytest.mark.parametrize(
    ("options", "gib"),
    [
        ({}, 13),
        ({"used": (10, 12)}, 24),
        ({"used": (20, 10)}, 26),
        ({"used": (0, 0)}, 1),
        ({"used": (1, 1), "volume_type": "io2"}, 4),
        ({"volume_type": "st1", "size": "500Gi"}, 125),
        ({"size": "26Gi"}, 13),
    ],
)
def test_the_new_size_is_peak_and_growth_with_headroom(options, gib):
    assert reviewed(**options).resize.new_size_gib == gib


def test_the_volumes_own_lines_price_it_before_its_types():
    assert reviewed().resize.monthly_saving == Decimal("6.96")
    own = VolumeSpend("vol-data", "us-east-1", "gp2", Decimal(100), Decimal(10))
    priced = reviewed(bill=bill(storage=STORAGE, volumes=(own,)))
    assert priced.resize.monthly_saving == Decimal("8.96")


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"provisioner": "kubernetes.io/aws-ebs"}, "in-tree"),
        ({"provisioner": "efs.csi.aws.com"}, "no EBS volumes"),
        ({"expandable": False}, "does not allow expansion"),
        ({"phase": "Lost"}, "not Bound"),
        ({"mounted": False}, "No workload"),
        ({"mode": "Block"}, "raw block"),
        ({"opted_in": "false"}, OPT_IN_LABEL),
        ({"used": ()}, "usage is unknown"),
        ({"used": (10,)}, "less than a day"),
        ({"used": (77, 77)}, "need all of it"),
        ({"volume_type": "st1", "size": "125Gi"}, "no smaller"),
        ({"size": "25Gi"}, "less than $1.00"),
        ({"bill": None}, "no bill"),
        ({"bill": bill()}, "no `gp3` storage"),
    ],
)
def test_a_claim_with_no_resize_has_a_reason(options, why):
    review = reviewed(**options)
    assert review.resize is None
    assert why in review.declined


def test_a_deployment_stops_for_the_copy_and_the_old_claim_goes_last():
    retain, create, stop, copy, _, start, delete = commands()
    assert all(word in retain for word in ("pv-data", "Retain"))
    assert json.loads(shlex.split(create)[1])["spec"]["resources"]["requests"] == {
        "storage": "13Gi"
    }
    assert stop == "kubectl -n default scale deployment/db --replicas=0"
    volumes = json.loads(shlex.split(copy)[1])["spec"]["volumes"]
    assert [each["persistentVolumeClaim"]["claimName"] for each in volumes] == ["data", "data-13gi"]
    assert start == "kubectl -n default scale deployment/db --replicas=3"
    assert delete.startswith("kubectl -n default delete pvc data --ignore-not-found && ")
    assert all(word in delete for word in ("pv-data", "Delete"))


def test_a_retained_volume_is_deleted_in_ec2_too():
    last = commands(policy="Retain")[-1]
    assert last == "aws ec2 delete-volume --region us-east-1 --volume-id vol-data"


def test_a_stateful_sets_claim_keeps_its_name_and_its_old_volume_until_the_end():
    steps = commands(kind="StatefulSet", claim="data-db-0")
    assert all(word in steps[0] for word in ("pv-data-db-0", "Retain"))
    assert "kubectl -n default delete statefulset db --cascade=orphan" in steps
    assert all(word in steps[-1] for word in ("pv-data-db-0", "Delete"))


@pytest.mark.parametrize("claim", ["data-db-0", "shared"])
@pytest.mark.parametrize("risk", [{"retention": {"whenScaled": "Delete"}}, {"has_workload": False}])
def test_a_stateful_set_that_may_delete_its_claims_is_never_scaled(claim, risk):
    steps = commands(kind="StatefulSet", claim=claim, **risk)
    assert not [command for command in steps if "--replicas" in command]
    assert all(word in steps[0] for word in (f"pv-{claim}", "pv-data-db-1", "Retain"))
    orphan = "kubectl -n default delete statefulset db --cascade=orphan"
    assert [command for command in steps if "orphan" in command] == [
        f"{orphan} && kubectl -n default delete pod db-0"
    ]
    assert all(word in steps[-2] for word in ("Bound", "pv-data-db-1", "Delete"))


def test_a_stateful_set_that_keeps_its_claims_when_scaled_is_scaled():
    steps = commands(kind="StatefulSet", claim="data-db-0", retention={"whenDeleted": "Delete"})
    assert "kubectl -n default scale statefulset/db --replicas=0" in steps


def test_long_names_that_differ_at_the_end_get_different_new_claims():
    created = (commands(claim=f"{'x' * 70}-{ordinal}")[1] for ordinal in range(2))
    first, second = (json.loads(shlex.split(text)[1])["metadata"]["name"] for text in created)
    assert first != second
    assert len(first) <= 63


def test_a_claim_that_no_template_made_is_simply_swapped():
    assert not any("orphan" in command for command in commands(kind="StatefulSet"))


def test_names_are_quoted_for_the_shell():
    last = commands(claim="my data")[-1]
    assert "delete pvc 'my data' " in last
    assert "patch pv 'pv-my data' " in last


def test_the_view_has_the_saving_whole_commands_and_the_classes():
    found = cluster()
    text = as_markdown([volumes_section(volumes_in(found), storage_classes_in(found), "USD")], 1)
    assert "| `default/data` | 100 GiB | 10 GiB | 0 GiB | 13 GiB | $6.96 |" in text
    assert all(f"\n{command}\n" in text for command in commands())
    assert "| `gp3` | `ebs.csi.aws.com` | `gp3` | yes | `Delete` | 1 | 100 GiB |" in text
