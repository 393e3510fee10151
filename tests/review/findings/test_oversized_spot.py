import pytest

from bot.model.keys import CAPACITY_TYPE
from tests.support.objects import FAMILY, SIZE, ago, event, karpenter, node, node_pool, pod
from tests.support.reviews import pool_of
from tests.support.settings_findings import findings_in, found

CODE = "oversized-spot-node"
HELM_VALUE = "settings.featureGates.spotToSpotConsolidation"
DISABLED = "SpotToSpotConsolidation is disabled, can't replace a spot node with a spot node"
ON, OFF = (karpenter(FEATURE_GATES=f"SpotToSpotConsolidation={on}") for on in ("true", "false"))


def spot_pool(families, sizes=None, **fields):
    requirements = {CAPACITY_TYPE: ["spot"], FAMILY: families, SIZE: sizes}
    return node_pool(requirements=requirements, **fields)


WIDE = spot_pool(["m5", "m5a", "m5d", "m5n", "m6a", "m6i", "m6id", "m7a", "m7i"])
# 20 types: the two large ones are too small, and 12 are no cheaper than an m6i.8xlarge.
NARROW = spot_pool(
    ["m6i", "m6a"],
    ["large", "xlarge", *(f"{n}xlarge" for n in (2, 4, 8, 12, 16, 24, 32)), "metal"],
)


def oversized(name="a", **fields):
    requests = {"cpu": "3", "memory": "4Gi"} | fields
    return [node(name, "m6i.8xlarge", capacity_type="spot"), pod(f"web-{name}", name, **requests)]


def test_with_the_gate_off_it_names_the_smaller_type_the_helm_value_and_the_event():
    finding = found(CODE, WIDE, oversized(), OFF, event("Unconsolidatable", DISABLED))
    assert (finding.node, finding.field) == ("a", HELM_VALUE)
    assert "`m5.xlarge` would hold its pods" in finding.detail
    assert f"`{HELM_VALUE}: true`" in finding.detail
    assert f"5 minutes ago: `Unconsolidatable: {DISABLED}`" in finding.detail
    assert "expireAfter" not in finding.detail


def test_with_the_gate_on_it_counts_the_cheaper_types_that_hold_the_pods():
    finding = found(CODE, NARROW, oversized(), ON)
    assert "6 of the 15 needed" in finding.detail
    assert "allow at least 9 more" in finding.detail
    assert HELM_VALUE not in finding.detail


def test_with_the_gate_off_and_few_types_both_are_needed():
    detail = found(CODE, NARROW, oversized(), OFF).detail
    assert "6 of the 15 needed" in detail
    assert "needs both" in detail


def test_karpenters_own_count_wins_over_ours():
    message = "SpotToSpotConsolidation requires 15 cheaper instance type options, got 11"
    finding = found(CODE, WIDE, oversized(), ON, event("Unconsolidatable", message))
    assert "11 of the 15 needed" in finding.detail


def test_an_unknown_gate_is_not_off():
    assert not found(CODE, WIDE, oversized())
    assert not found(CODE, WIDE, oversized(), event("Unconsolidatable", "Can't replace"))
    assert found(CODE, WIDE, oversized(), event("Unconsolidatable", DISABLED)).field == HELM_VALUE
    assert "the report does not show" in found(CODE, NARROW, oversized()).detail


@pytest.mark.parametrize(
    "objects",
    [
        pytest.param([WIDE, oversized(), ON], id="karpenter can swap it"),
        pytest.param([WIDE, oversized(), ON, event("Unconsolidatable", DISABLED)], id="now on"),
        pytest.param([WIDE, oversized(cpu="16"), OFF], id="half its cpu"),
        pytest.param([WIDE, oversized(memory="60Gi"), OFF], id="half its memory"),
        pytest.param([WIDE, oversized(status={"startTime": ago(seconds=9)}), OFF], id="new pod"),
        pytest.param([spot_pool(["m6i"], ["8xlarge"]), oversized(), OFF], id="none smaller"),
        pytest.param([spot_pool(["m6i"], after="Never"), oversized(), OFF], id="never"),
        pytest.param([WIDE, oversized(nodeSelector={SIZE: "8xlarge"}), OFF], id="wants the size"),
        pytest.param([WIDE, node("a", "m6i.8xlarge"), pod(), OFF], id="on demand"),
    ],
)
def test_a_node_that_misses_one_condition_is_not_oversized(objects):
    assert not found(CODE, objects)


def test_a_big_pool_gets_one_finding_for_the_nodes_past_the_first_hundred():
    pool = pool_of(NARROW, OFF, [oversized(f"n{index}") for index in range(103)])
    *each, rest = [finding for finding in findings_in(pool) if finding.code == CODE]
    assert (len(each), rest.node) == (100, None)
    assert "3 more Spot nodes" in rest.detail
