import pytest

from bot.model import keys
from bot.simulation.spot_fit import why_not_spot
from tests.support.objects import bound_volume, mounts, node, node_pool, pdb, pod, replicas
from tests.support.reviews import pool_of

SCRATCH = [{"name": "scratch", "emptyDir": {}}]


def held_by(*objects):
    return why_not_spot(pool_of(node_pool(), node(), *objects))


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        (pod(owner=None), "no controller"),
        (pod(owner="Node"), "static pod"),
        (pod(annotations={keys.DO_NOT_DISRUPT: "true"}), "opts out"),
        (pod(annotations={keys.SAFE_TO_EVICT: "false"}), "safe-to-evict"),
        (pod(volumes=SCRATCH), "`scratch`"),
        ([pod(volumes=mounts("data")), bound_volume("data", local=True)], "`data`"),
        ([pod(volumes=mounts("data")), bound_volume("data")], "one replica"),
        (pod(terminationGracePeriodSeconds=300), "300 seconds"),
        ([pod(), pdb("web")], "PodDisruptionBudget `web`"),
    ],
)
def test_a_pod_that_cannot_take_an_interruption_is_named(objects, why):
    sentence = held_by(objects)
    assert sentence.startswith("`default/web")
    assert why in sentence


@pytest.mark.parametrize(
    "objects",
    [
        pod(),
        pod(owner=None, terminating=True),
        pod(owner="DaemonSet", volumes=SCRATCH, annotations={keys.DO_NOT_DISRUPT: "true"}),
        pod(annotations={keys.DO_NOT_DISRUPT: "false"}),
        pod(volumes=SCRATCH, annotations={keys.SAFE_TO_EVICT: "true"}),
        pod(volumes=SCRATCH, annotations={keys.SAFE_TO_EVICT_VOLUMES: "scratch"}),
        pod(volumes=[{"name": "scratch", "emptyDir": {"medium": "Memory"}}]),
        [replicas("web", "aa", volumes=mounts("data")), bound_volume("data")],
        pod(owner=None, nodeSelector={keys.CAPACITY_TYPE: "on-demand"}),
        [pod(), pdb("web", allowed=1)],
        [pod(), pdb("web", namespace="other")],
        [node("b", pool="other"), pod(on="b", owner=None)],
    ],
)
def test_spot_fits(objects):
    assert held_by(objects) is None


def test_a_report_without_pods_does_not_show_that_spot_fits():
    assert "no pods" in held_by()
