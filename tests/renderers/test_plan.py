import pytest

from bot.model.plan import Effect, Plan, PoolPlan
from renderers.document import as_markdown, as_text
from renderers.plan import blocks, title
from tests.review.plan.plans import NODES, ROLLS, WEB, change, edit, plan
from tests.support.objects import node_class, node_pool


def of_class(**spec):
    return change(node_class(), node_class(**spec))


@pytest.mark.parametrize(
    ("difference", "start"),
    [
        (of_class(userData="echo"), "3 of 3 nodes will be replaced;"),
        (of_class(userData="echo") + edit(**ROLLS), "3 of 3 nodes will be replaced;"),
        (of_class(subnetSelectorTerms=[{"id": "subnet-1"}]), "Up to 3 nodes may be replaced;"),
    ],
)
def test_the_title_counts_the_nodes_of_a_class_once(difference, start):
    assert title([plan(difference)]).startswith(start)


def test_the_title_has_the_cost_of_a_class():
    larger = of_class(kubelet={"systemReserved": {"cpu": "2"}})
    assert "a month more" in title([plan(larger)])


def test_the_title_does_not_hide_a_static_pools_loss_of_nodes():
    before = node_pool(replicas=4)
    found = plan(change(before, node_pool(replicas=2)), before, node_class(), NODES, WEB[:2])
    assert title([found]).startswith("Nodes will be removed")


def test_a_class_that_no_pool_uses_is_shown():
    spare = node_class()
    spare["metadata"]["name"] = "spare"
    assert "New EC2NodeClass spare" in as_text(blocks(plan(change(None, spare))))


def test_a_limit_with_no_unit_is_shown_as_written():
    assert "memory=1000" in as_text(blocks(plan(edit(limits={"memory": "1000"}))))


def test_only_markdown_is_bold():
    page = blocks(plan(edit(weight=1)))
    assert "- Replacement: 0 of 3" in as_text(page)
    assert "- **Replacement:** 0 of 3" in as_markdown(page)


@pytest.mark.parametrize(
    ("replaced", "drained", "failures", "expected"),
    [
        (0, 0, [], "No node will be replaced"),
        (0, 3, [], "3 nodes should be drained"),
        (2, 1, [], "2 of 5 nodes will be replaced; 1 more node should be drained"),
        (0, 1, ["host-data"], "Data would be lost; 1 node should be drained"),
        (None, 0, ["local-volume", "stranded"], "Data would be lost; pods would have no place"),
        (None, 0, ["no-node-left", "stranded"], "No node would be left"),
    ],
)
def test_the_title_counts_drains_and_names_the_failure(replaced, drained, failures, expected):
    effects = tuple(Effect("disruption", "failure", code, "") for code in failures)
    pool = PoolPlan("web", "nodepool", "change", (), 5, replaced, None, effects, (), drained)
    assert title([Plan("prod", "neutral", None, None, (pool,), ())]) == expected
