import pytest
from msgspec.structs import replace

from bot.simulation.missing_kinds import needs_of
from tests.support.objects import node, pdb, pod, report


def why(cluster, kind):
    return {need.kind: need.why for need in needs_of(cluster)}.get(kind)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "The dump has none."),
        (
            {"empty_lists": 1},
            "The dump has none, or kubectl could not list them. "
            "`nodeopt report write` tells which.",
        ),
        ({"agent_version": "0.0.1"}, "Agent `0.0.1` does not send them. Upgrade it."),
        (
            {"agent_version": "9", "unread": {"PodDisruptionBudget": "Refused (403)."}},
            "Refused (403).",
        ),
    ],
)
def test_a_missing_kind_is_named_with_the_reason(fields, reason):
    assert why(replace(report(node(), pod()), **fields), "PodDisruptionBudget") == reason


def test_nothing_is_asked_for_that_is_there_or_would_not_matter():
    cluster = report(node(pool=None), pod(), pdb("web"))
    assert {need.kind for need in needs_of(cluster)} == {"Deployment"}
