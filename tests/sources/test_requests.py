"""What `nodeopt edit` takes, and what it calls bad input."""

import pytest

from bot.cluster.dump import report_of
from bot.model.errors import InputError
from bot.model.patches import Target
from bot.sources.subjects.requests import parse_request
from tests.sources.cases import POOL
from tests.sources.objects import APP, BUDGET, CPU, live

REPORT = report_of([live(), live(BUDGET), live(POOL)], "test")
BASKET = "Deployment/shop/basket"


@pytest.mark.parametrize("target", [BASKET, "deploy/shop/basket", "deployments/shop/basket"])
def test_a_kind_may_be_spelt_as_for_kubectl(target):
    request = parse_request(REPORT, target, ["spec.replicas=1"], [])
    assert request.target == Target("Deployment", "basket", "shop")


@pytest.mark.parametrize(
    ("target", "setting", "last_step", "value"),
    [
        (BASKET, "spec.replicas=3", "replicas", 3),
        (BASKET, f"{CPU}=1", "cpu", "1"),
        (BASKET, f"{APP}.env[A].value=a=1,b=2", "value", "a=1,b=2"),
        (BASKET, "spec.template.metadata.annotations[a.b/c=d]=true", "a.b/c=d", "true"),
        (BASKET, "spec.template.spec.tolerations=[{key: a}]", "tolerations", [{"key": "a"}]),
        ("pdb/shop/basket", "spec.minAvailable=50%", "minAvailable", "50%"),
        ("NodePool/general", "spec.weight=10", "weight", 10),
        ("general", "spec.disruption.budgets[0].nodes=1", "nodes", "1"),
    ],
)
def test_a_value_has_its_fields_type(target, setting, last_step, value):
    (change,) = parse_request(REPORT, target, [setting], []).changes
    assert (change.path[-1], change.value) == (last_step, value)


@pytest.mark.parametrize(
    ("target", "settings", "unset", "cure"),
    [
        (BASKET, [], [], "Give --set"),
        ("Service/shop/basket", ["spec.a=1"], [], "The kinds are"),
        ("Deployment/test/basket", ["spec.replicas=1"], [], "It has `Deployment/shop/basket`"),
        ("StatefulSet/shop/basket", ["spec.replicas=1"], [], "Add each StatefulSet"),
        (BASKET, [f"{CPU.replace('requests', 'reqests')}=1"], [], "Try `requests`"),
        (BASKET, ["spec.selector.matchLabels[app]=x"], [], "cannot be set"),
        (BASKET, [f"{CPU}=lots"], [], "not a quantity"),
        (BASKET, [f"{CPU}=-1"], [], "negative"),
        (BASKET, ["spec.replicas=1.5"], [], "whole number"),
        (BASKET, ["spec..replicas=1"], [], "a path such as"),
        (BASKET, [f"{APP}.resources=big"], [], "a list or a map"),
        (BASKET, [f"{APP}.resources={{reqests: {{cpu: 1}}}}"], [], "Try `requests`"),
        (BASKET, [f"{CPU}=1"], [f"{APP}.resources"], "twice"),
        (BASKET, [], ["spec.template"], "within it"),
        (BASKET, [], [APP], "within it"),
    ],
)
def test_bad_input_names_its_cure(target, settings, unset, cure):
    with pytest.raises(InputError, match=cure):
        parse_request(REPORT, target, settings, unset)
