"""A group that changes, and whose nodes cannot be found."""

from datetime import timedelta

import pytest

from renderers.plan import summary
from tests.support.objects import cluster_autoscaler, group_node
from tests.support.terraform import LIVE, MODULE, RESOURCE
from tests.support.terraform_plans import effects, planned

LARGER = ("m6i.xlarge", "m6i.2xlarge")
MAY_BE_EMPTY = MODULE.replace("min_size       = 1", "min_size       = 0")
UNNAMED = RESOURCE.replace('"workers-"', "data.a.b.prefix")
OTHER = group_node("z", "c6i.large", group="other")


def nodes(group, **fields):
    return [group_node(f"{group}-{index}", group=group, **fields) for index in range(3)]


@pytest.fixture
def plan(tmp_path):
    def run(before, *live, after=None):
        after = before.replace(*LARGER, 1) if after is None else after
        return planned(tmp_path, before, after, cluster_autoscaler(), *live)

    return run


@pytest.mark.parametrize(
    ("text", "live", "reason"),
    [
        (MODULE, nodes("workers-wise-owl"), "It may be `workers-wise-owl`"),
        (MAY_BE_EMPTY, nodes("workers-wise-owl", instance_type="c6i.large"), "`workers-wise-owl`"),
        (MAY_BE_EMPTY, nodes("renamed"), "It may be `renamed`"),
        (MODULE, OTHER, "`min_size` keeps 1 node"),
        (MODULE.replace("= 1\n", "= data.a.b.least\n"), OTHER, "cannot be read"),
        (UNNAMED, [nodes("one"), nodes("two")], "it may be `one` and `two`"),
        (UNNAMED, OTHER, "it may be `other`"),
        (UNNAMED + UNNAMED.replace('"workers"', '"more"'), nodes("one"), "it may be `one`"),
        (MODULE.replace('"prod"', "data.a.b.name"), nodes("workers-x"), "may be this cluster's"),
    ],
)
def test_it_is_a_doubt_with_the_reason(plan, text, live, reason):
    found = plan(text, live)
    assert (found.conclusion, found.pools) == ("action_required", ())
    assert reason in " ".join(found.unknown)
    assert " 0 nodes" not in summary([found])


@pytest.mark.parametrize(
    ("after", "fate"),
    [
        (MODULE.replace("workers = {", "workers = {\ncreate = false"), "loses all its nodes"),
        (MODULE.replace("1.31", "1.32"), "gets a rolling update"),
        (MODULE.replace("= 10", "= 4"), "changes in place"),
        (MODULE.replace('["m6i.xlarge"]', "data.a.b.types"), "replaces the group's nodes"),
    ],
)
def test_the_doubt_says_what_would_happen(plan, after, fate):
    found = plan(MODULE, nodes("workers-x"), after=after)
    assert (found.conclusion, fate in " ".join(found.unknown)) == ("action_required", True)


def test_what_eks_rejects_still_fails(plan):
    found = plan(MODULE, nodes("workers-x"), after=MODULE.replace("= 1\n", "= 11\n"))
    assert (found.conclusion, len(found.unknown)) == ("failure", 1)


def test_a_group_that_is_scaled_to_zero_is_no_doubt(plan):
    found = plan(MAY_BE_EMPTY, OTHER)
    assert found.conclusion != "action_required"
    assert "scaled-to-zero" in effects(found)
    assert "0 of 0" not in summary([found])


def test_a_new_group_is_no_doubt(plan):
    after = MODULE.replace("# others", 'more = { instance_types = ["m6i.xlarge"] }')
    found = plan(MODULE, nodes("workers-x"), after=after)
    assert (found.conclusion != "action_required", "group-created" in effects(found)) == (True,) * 2


def test_a_root_whose_groups_are_unlike_any_here_is_another_clusters(plan):
    assert plan(MODULE.replace('"prod"', "data.a.b.name"), OTHER).conclusion == "success"


@pytest.mark.parametrize("text", [MODULE, UNNAMED])
def test_a_random_suffix_matches(plan, text):
    [group] = plan(text, nodes("workers-9f3ac07be1d24c58a6b0e7d912")).pools
    assert (group.node_count, group.nodes_replaced) == (3, 3)


def test_the_newer_generation_is_told_by_its_nodes(plan):
    older = nodes("workers-" + "f" * 26, age=timedelta(days=9))
    [group] = plan(MODULE, older, nodes(LIVE)).pools
    assert group.name == LIVE
