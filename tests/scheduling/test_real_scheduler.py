"""Our rules beside a real kube-scheduler. benchmarks/scheduler_agreement.py runs more clusters."""

import pytest

from bot.model import keys
from bot.scheduling.scheduler import Scheduler
from tests.scheduling.other_hosts import other_hosts
from tests.support.objects import (
    ZONES,
    bound_volume,
    container,
    expression,
    mounts,
    node,
    pod,
    report,
    spread,
)
from tests.support.scheduler_agreement import compare
from tests.support.scheduler_oracle import running_oracle

# Between them, these let every rule decide a verdict.
SEEDS = (0, 1, 2, 8, 14)


@pytest.fixture(scope="module")
def oracle(control_plane):
    with running_oracle(control_plane) as running:
        yield running


def test_we_allow_the_nodes_that_the_real_scheduler_allows(oracle):
    result = compare(oracle, SEEDS)
    assert result.disagreements == []
    assert result.untested == []


def test_containers_resized_in_opposite_directions_each_hold_their_larger_size():
    sizes = {"growing": ("1", "2"), "shrinking": ("2", "1")}
    containers = [container(name, requests={"cpu": new}) for name, (_, new) in sizes.items()]
    statuses = [
        {"name": name, "resources": {"requests": {"cpu": old}}} for name, (old, _) in sizes.items()
    ]
    [resized] = report(pod(containers=containers, status={"containerStatuses": statuses})).pods
    assert resized.requests.cpu_millis == 4000


@pytest.mark.parametrize(("zones", "others"), [(ZONES[:1], ["b"]), ((), ["b", "c"])])
def test_match_fields_do_not_pin_a_volume(zones, others):
    claim, volume = bound_volume("data")
    term = {
        "matchExpressions": [expression(keys.ZONE, "In", zone) for zone in zones],
        "matchFields": [expression("metadata.name", "In", "a")],
    }
    volume["spec"]["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    nodes = [node("a"), node("b"), node("c", zone=ZONES[1])]
    cluster = report(nodes, claim, volume, pod(volumes=mounts("data")))
    assert other_hosts(Scheduler(cluster), cluster.pods[0]) == others


def listening(cpu):
    return [container(requests={"cpu": cpu}, ports=[{"containerPort": 80, "hostPort": 80}])]


def refused(oracle, moves):
    """Node `old` gives way to `new`, where a DaemonSet takes port 80 and 1 of the 1.9 CPUs."""
    spreading = {"topologySpreadConstraints": [spread("web", keys.ZONE)]}
    oracle.load(
        [
            node("old", zone=ZONES[0]),
            node("kept", zone=ZONES[1]),
            pod("web-0", "old", **spreading),
            pod("web-1", "kept", **spreading),
            pod("big-0", "old", cpu="1"),
            pod("proxy-0", "old", containers=listening("10m")),
        ]
    )
    planned = report(
        node("new", "m6i.large", zone=ZONES[0]),
        pod("agent-0", "new", owner="DaemonSet", containers=listening("1")),
    )
    return oracle.refused_moves(moves, remove=["old"], add=[(planned.nodes[0], planned.pods)])


def test_a_legal_placement_has_no_refused_move(oracle):
    moves = {"default/web-0": "new", "default/big-0": "kept", "default/proxy-0": "kept"}
    assert refused(oracle, moves) == {}


def test_moves_that_break_a_spread_or_crowd_a_daemon_set_are_refused(oracle):
    moves = {"default/web-0": "kept", "default/big-0": "new", "default/proxy-0": "new"}
    assert refused(oracle, moves) == moves
