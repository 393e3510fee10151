"""Findings about a node group go by what its Terraform says."""

import pytest

from bot.model.node_groups import GroupDefinition
from bot.review.findings.rules import pool_findings
from tests.support.objects import cluster_autoscaler, group_node, replicas
from tests.support.reviews import pool_of


@pytest.mark.parametrize(
    ("written", "present", "absent"),
    [
        ({"min_size": 3}, "group-at-minimum", "group-not-shrinking"),
        ({"min_size": 2}, "group-not-shrinking", "group-at-minimum"),
        ({"instance_types": ("m6i.xlarge",)}, "spot-no-fallback", "mixed-shapes"),
        ({"instance_types": ("m6i.xlarge", "m6i.2xlarge")}, "mixed-shapes", "spot-no-fallback"),
    ],
)
def test_what_is_written_decides_the_finding(written, present, absent):
    nodes = [group_node(name, spot=True) for name in "abc"]
    group = pool_of(nodes, replicas("web", "abc"), cluster_autoscaler(), name="workers")
    group = group.defined_as(GroupDefinition(**written))
    codes = [found.code for found in pool_findings(group)]
    assert present in codes
    assert absent not in codes
