"""Blockers with one cause have one fix, and the prices of fixes add up."""

import random
from datetime import date
from decimal import Decimal

import pytest

from bot.model import keys
from bot.model.bill import CoveredSpend, UncoveredSpend
from bot.review.blockers.fix_savings import FixSavings
from bot.review.blockers.fixes import fixes_for
from bot.review.blockers.soft_blockers import unsafe_evictions
from bot.simulation.blockers import blockers_in
from bot.simulation.pool import pools_of
from tests.support.objects import (
    cluster_autoscaler,
    group_node,
    node,
    node_pool,
    pdb,
    pod,
    replicas,
    workload,
)
from tests.support.reviews import bill, cluster_of

OPT_OUT = {keys.DO_NOT_DISRUPT: "true"}
GROUP = [cluster_autoscaler(), [group_node(name) for name in "abc"]]
ONE_TYPE = {keys.INSTANCE_TYPE: ["m6i.xlarge"]}


def fixes(*objects, **options):
    cluster = cluster_of(*objects, **options)
    blockers, before = blockers_in(cluster), cluster.scheduler.version
    found = fixes_for(blockers, FixSavings(cluster, pools_of(cluster, blockers)))
    assert cluster.scheduler.version == before
    return found


def prices(*objects, **options):
    return {fix.subject: fix.frees_monthly for fix in fixes(*objects, **options)}


def scratch(*volumes):
    return [{"name": name, "emptyDir": {}} for name in volumes]


def meshed(volumes, apps=("web", "api", "cart")):
    return [replicas(app, "abc", owner="StatefulSet", volumes=volumes) for app in apps]


@pytest.mark.parametrize(
    "volumes", [["socket"], ["credential-socket", "istio-data", "workload-socket"]]
)
def test_a_sidecars_volumes_in_every_pod_are_one_fix(volumes):
    in_memory = {"name": "certs", "emptyDir": {"medium": "Memory"}}
    [fix] = fixes(GROUP, meshed([*scratch(*volumes), in_memory]))
    assert (fix.subject, len(fix.pods), fix.frees_monthly) == (", ".join(volumes), 9, 2 * 146)
    assert f"{keys.SAFE_TO_EVICT_VOLUMES}: {','.join(volumes)}`" in fix.fix


def test_two_workloads_share_a_volume_only_when_their_templates_lack_it():
    pods = meshed(scratch("tmp"), ("web", "api"))
    written = [workload("StatefulSet", app, volumes=scratch("tmp")) for app in ("web", "api")]
    assert prices(GROUP, pods, written) == {"default/web": 0, "default/api": 0}
    bare = [workload("StatefulSet", app) for app in ("web", "api")]
    assert prices(GROUP, pods, bare) == {"tmp": 2 * 146}


def test_a_workloads_own_volume_still_holds_its_node_and_is_named_beside_the_flag():
    own = [pod(f"db{on}-0", on, volumes=scratch("socket", f"rows-{on}")) for on in "ab"]
    found = fixes(GROUP, meshed(scratch("socket")), own)
    assert {fix.subject: fix.frees_monthly for fix in found} == {
        "socket": 146,
        "default/dba": 0,
        "default/dbb": 0,
    }
    assert "`default/dba`" in found[0].fix


def test_host_data_of_one_name_is_never_one_fix():
    main = {"name": "main", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    disk = [{"name": "data", "hostPath": {"path": "/mnt/data"}}]
    pods = [pod(f"db{on}-0", on, volumes=disk, containers=[main]) for on in "abc"]
    assert set(prices(GROUP, pods)) == {"default/dba", "default/dbb", "default/dbc"}


def test_under_karpenter_one_pod_stands_for_all_with_a_shared_volume():
    own = pod("db-0", volumes=scratch("socket", "rows"))
    cluster = cluster_of(node_pool(), list(map(node, "abc")), meshed(scratch("socket")), own)
    assert [found.pod for found in unsafe_evictions(cluster, ())] == [
        "default/db-0",
        "default/api-0",
    ]


def test_workloads_that_hold_the_same_nodes_by_one_annotation_are_one_fix():
    nodes = [node_pool(requirements=ONE_TYPE), list(map(node, "abc"))]
    tangled = [replicas(app, "abc", annotations=OPT_OUT) for app in ("web", "api", "cart")]
    assert prices(nodes, tangled) == {keys.DO_NOT_DISRUPT: 2 * 146}
    apart = [pod(f"{on}-0", on, annotations=OPT_OUT) for on in "abc"]
    assert prices(nodes, apart) == {"default/a": 146, "default/b": 146, "default/c": 0}


def test_a_fix_whose_room_is_taken_still_says_what_it_frees_alone():
    pods = [pod(f"{on}-0", on, annotations=OPT_OUT) for on in "ab"]
    found = fixes(node_pool(requirements=ONE_TYPE), node("a"), node("b"), pods)
    assert [(fix.frees_monthly, fix.frees_alone_monthly) for fix in found] == [(146, 146), (0, 146)]


def test_fixes_share_the_spend_that_no_commitment_covers():
    covered = (CoveredSpend(date(2026, 9, 7), "us-east-1", "m6i", "compute_plan", Decimal(99)),)
    uncovered = (UncoveredSpend(date(2026, 9, 7), "us-east-1", "m6i", Decimal("4.8")),)
    objects = [node_pool(), list(map(node, "abc")), pod(on="c")]
    held = [pod(f"{on}-0", on, annotations=OPT_OUT) for on in "ab"]
    assert list(prices(objects, held).values()) == [146, 146]
    committed = bill(covered=covered, uncovered=uncovered)
    assert list(prices(objects, held, bill=committed).values()) == [146, 0]


@pytest.mark.parametrize("karpenter", [True, False])
def test_fixes_never_claim_more_than_the_nodes_that_the_requests_leave_over(karpenter):
    overlapping = 0
    for seed in range(20):
        rng = random.Random(seed)
        hosts = [f"n{index}" for index in range(rng.randint(3, 9))]
        objects = [node_pool(requirements=ONE_TYPE), list(map(node, hosts))]
        if not karpenter:
            objects = [cluster_autoscaler(), list(map(group_node, hosts))]
        requested = 0
        for host in hosts:
            for index in range(rng.choice((1, 1, 1, 2))):
                app, cpu = f"app{rng.randrange(len(hosts) * 2)}", rng.randint(500, 1800)
                objects.append(pod(f"{app}-{host}x{index}", host, cpu=f"{cpu}m"))
                requested += cpu
        objects += [pdb(f"app{index}", maxUnavailable=0) for index in range(len(hosts) * 2)]
        most = (len(hosts) - -(-requested // 3900)) * 146
        found = fixes(objects)
        assert sum(fix.frees_monthly for fix in found) <= most, seed
        assert all(0 <= fix.frees_monthly <= fix.frees_alone_monthly for fix in found), seed
        assert found[0].frees_monthly == max(fix.frees_alone_monthly for fix in found), seed
        overlapping += sum(fix.frees_alone_monthly for fix in found) > most
    assert overlapping >= 5


@pytest.mark.parametrize(("opted_out", "frees"), [("a", 146), ("stuck", 0)])
def test_a_fix_frees_no_node_that_its_state_would_still_keep(opted_out, frees):
    stuck = node(
        "stuck", labels={"karpenter.sh/registered": "true", "karpenter.sh/initialized": None}
    )
    held = pod(on=opted_out, annotations=OPT_OUT)
    assert prices(node_pool(), node("a"), node("b"), stuck, held) == {"default/web": frees}
