import pytest

from bot.model.changes import Change
from bot.model.errors import InputError
from bot.model.karpenter import NodePoolSpec
from bot.model.labels import Requirement
from bot.model.report import Autoscaler
from bot.sources.subjects.assignments import parse_changes
from bot.sources.subjects.pool_rules import faults_in

CPU = "karpenter.k8s.aws/instance-cpu"


def test_a_requirement_is_a_list_and_a_disruption_setting_is_not():
    parsed = parse_changes("NodePool", [f"{CPU}=16, 8", "team=a", "consolidateAfter=1h30m"], [])
    assert {change.short: change.value for change in parsed} == {
        CPU: ["16", "8"],
        "team": ["a"],
        "consolidateAfter": "1h30m",
    }


@pytest.mark.parametrize(
    ("setting", "cure"),
    [
        ("consolidateAfter", "FIELD=VALUE"),
        ("consolidateAfter=1d", "such as 1h30m"),
        ("consolidateAfter=1.5h", "such as 1h30m"),
        ("consolidationPolicy=Always", "takes WhenEmpty"),
        ("karpenter.sh/capacity-type=ondemand", "takes on-demand"),
        ("karpenter.sh/nodepool=a", "not a key"),
        ("karpenter.k8s.aws/instance-sizes=large", "not a key"),
        ("kubernetes.io/hostname=a", "not a key"),
        ("=a", "not a key"),
        (f"{CPU}=", "1 to 63"),
        (f"{CPU}=4\nkind: X", "1 to 63"),
        (f"{CPU}={'4' * 64}", "1 to 63"),
        (f"{CPU}=4,4", "twice"),
        ("team=b", "twice"),
    ],
)
def test_a_bad_setting_is_bad_input(setting, cure):
    with pytest.raises(InputError, match=cure):
        parse_changes("NodePool", ["team=a", setting], [])


@pytest.mark.parametrize(
    ("requirement", "field", "value", "fault"),
    [
        (Requirement(CPU, "In", ("4", "8"), min_values=2), CPU, ("4",), "needs 2"),
        (Requirement(CPU, "Gt", ("8",)), CPU, ("4", "8"), "allows 0"),
        (Requirement(CPU, "Exists"), "consolidateafter", ("1h",), "neither a setting"),
        (Requirement(CPU, "Exists"), "eks.amazonaws.com/instance-cpu", ("4",), "karpenter.k8s.aws"),
        (Requirement(CPU, "Exists"), "consolidationPolicy", "Balanced", "1.14"),
    ],
)
def test_a_change_that_would_break_this_pool_is_a_fault(requirement, field, value, fault):
    karpenter = Autoscaler("kube-system", "karpenter", "1.8.2")
    (found,) = faults_in([Change(field, None, value)], NodePoolSpec((requirement,)), karpenter)
    assert fault in found
