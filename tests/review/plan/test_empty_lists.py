"""Karpenter hashes `taints: []` otherwise than no `taints`, so writing it drifts every node."""

import json

import pytest

from tests.review.plan.plans import NODES, WEB, change, codes, plan
from tests.support.command import in_process
from tests.support.objects import NOW, flat, node_class, node_pool
from tests.support.repositories import make_repository, write_files


def pool_with(metadata=None, **spec):
    pool = node_pool(template=spec)
    pool["spec"]["template"]["metadata"] = metadata or {"labels": {"team": "a"}}
    del pool["status"], pool["spec"]["disruption"]["budgets"]
    return pool


PLAIN = pool_with()


@pytest.mark.parametrize(
    ("in_git", "live", "warns"), [({}, {"taints": []}, False), ({"taints": []}, {}, True)]
)
def test_an_apply_adds_an_empty_list_and_takes_none_away(in_git, live, warns):
    before, after = pool_with(**in_git), pool_with(**in_git)
    after["spec"]["weight"] = 5
    found = plan(change(before, after), pool_with(**live), node_class(), NODES, WEB)
    assert ("differs-from-git" in codes(found, "warning")) == warns


@pytest.mark.parametrize("through", ["--pools", "--repo"])
@pytest.mark.parametrize(
    ("before", "after", "replaced"),
    [
        (PLAIN, pool_with(taints=[]), 3),
        (PLAIN, pool_with({"labels": {"team": "a"}, "annotations": {}}), 3),
        (pool_with(startupTaints=[]), PLAIN, 3),
        (pool_with(taints=[]), pool_with(taints=[], requirements=[]), 0),
    ],
)
def test_an_empty_list_or_map_drifts_every_node(tmp_path, through, before, after, replaced):
    dump = tmp_path / "cluster.json"
    dump.write_text(json.dumps({"kind": "List", "items": flat([before, node_class(), NODES, WEB])}))
    repo = make_repository(tmp_path / "infra", {"pool.yaml": json.dumps(before, indent=1)})
    write_files(repo, {"pool.yaml": json.dumps(after, indent=1)})
    source = [repo / "pool.yaml"] if through == "--pools" else [repo, "--base", "HEAD"]
    given = ("--cluster", dump, "--now", NOW.isoformat(), "--format", "json", through, *source)
    [pool] = json.loads(in_process("plan", *given).stdout)["pools"]
    assert pool["nodes_replaced"] == replaced
