import pytest

from bot.model import keys
from tests.support.objects import (
    ago,
    apart,
    bound_volume,
    expression,
    mounts,
    node,
    node_pool,
    pdb,
    pod,
    term,
)
from tests.support.reviews import review


def reasons(*objects):
    return [blocker.reason for blocker in review(node_pool(), node(), *objects).blockers]


def opted_out(value, **fields):
    return pod(annotations={keys.DO_NOT_DISRUPT: value}, **fields)


NOT_READY = {"conditions": [{"type": "Ready", "status": "False"}]}
LOCAL = bound_volume("disk", expression(keys.HOSTNAME, "In", "a"), local=True)
KARPENTER = {
    "opted out": ([opted_out("true")], ["do-not-disrupt"]),
    "opted out daemon": ([opted_out("true", owner="DaemonSet")], ["do-not-disrupt"]),
    "opted out but terminating": ([opted_out("true", terminating=True)], []),
    "opted out for a while": (
        [opted_out("2h", status={"startTime": ago(hours=1)})],
        ["do-not-disrupt"],
    ),
    "opt-out ran out": ([opted_out("2h", status={"startTime": ago(hours=3)})], []),
    "opt-out misspelt": ([opted_out("True")], []),
    "pdb at zero": ([pod(), pdb("web")], ["pdb-at-zero"]),
    "pdb with room": ([pod(), pdb("web", 1)], []),
    "pdb elsewhere": ([pod(), pdb("web", namespace="other")], []),
    "pdb on everything": ([pod(), pdb("x", selector={})], ["pdb-at-zero"]),
    "pdb on nothing": ([pod(), pdb("x", selector=None)], []),
    "two pdbs": ([pod(), pdb("web", 1), pdb("web", 1, name="again")], ["several-pdbs"]),
    "pdb on a pod that is never evicted": (
        [pod(tolerations=[{"operator": "Exists"}]), pdb("web")],
        [],
    ),
    "pdb that lets the unhealthy go": (
        [pod(status=NOT_READY), pdb("web", unhealthyPodEvictionPolicy="AlwaysAllow")],
        [],
    ),
    "pinned": ([pod(nodeSelector={keys.HOSTNAME: "a"})], ["nowhere-else"]),
    "a fresh node clears anti-affinity": ([pod(affinity=apart(term("web")))], []),
    "local volume": ([pod(volumes=mounts("disk")), LOCAL], []),
    "bare pod with local files": ([pod(owner=None, volumes=[{"name": "a", "emptyDir": {}}])], []),
    "every reason": ([opted_out("true"), pdb("web")], ["do-not-disrupt", "pdb-at-zero"]),
}


@pytest.mark.parametrize("case", KARPENTER)
def test_karpenters_rules(case):
    objects, expected = KARPENTER[case]
    assert reasons(objects) == expected


def test_a_node_may_opt_out_itself():
    [blocker] = review(node_pool(), node(annotations={keys.DO_NOT_DISRUPT: "true"})).blockers
    assert (blocker.node, blocker.pod, blocker.reason) == ("a", None, "node-opted-out")
