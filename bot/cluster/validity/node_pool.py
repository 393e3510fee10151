"""The spec of a NodePool (aws/karpenter-provider-aws, pkg/apis/crds, 0.37 to 1.14)."""

import re
from collections.abc import Iterator
from typing import Any

from bot.cluster.validity.kubelet import KUBELET, QUANTITY
from bot.cluster.validity.labels import LABEL_VALUE, QUALIFIED_NAME, unreserved
from bot.cluster.validity.release import V1
from bot.cluster.validity.rules import (
    FILLED,
    INT64,
    FieldPlace,
    Violation,
    added_in,
    all_of,
    anything,
    at_most,
    by_release,
    choice,
    fields,
    list_of,
    map_of,
    must,
    number,
    present,
    refused,
    string,
    text,
)
from bot.model.text import code, count

UNDERUTILIZED = "WhenEmptyOrUnderutilized"
UNDERUTILIZED_IN_V1BETA1 = "WhenUnderutilized"
LATER_POLICIES = {"Balanced": (1, 14)}
TIMER_FORM = "whole hours, minutes and seconds, such as 1h30m, or Never"

_SPAN = r"(\d+[smh])+"
_TIMER_IS = f"in {TIMER_FORM}"
TIMER = by_release(
    (1, 4),
    older=text(r"(?s)\d+[smh].*|.*Never", _TIMER_IS),  # its pattern was anchored at one end only
    since=text(f"{_SPAN}|Never", _TIMER_IS),
)
REQUIREMENT_KEY = all_of(
    QUALIFIED_NAME, must(lambda key: len(key) <= 316, "This key is too long."), unreserved
)

_HOMES = {
    name: home
    for home, names in {
        "`spec`": "disruption limits weight replicas template",
        "`spec.disruption`": "budgets consolidateAfter consolidationPolicy",
        "`spec.template.metadata`": "labels annotations",
        "`spec.template.spec`": "requirements taints startupTaints nodeClassRef "
        "expireAfter terminationGracePeriod",
        "the EC2NodeClass, as `spec.kubelet`": "kubelet kubeletConfiguration",
        "`spec.disruption`, as `consolidateAfter`": "ttlSecondsAfterEmpty",
        "`spec.template.spec`, as `expireAfter`": "ttlSecondsUntilExpired",
        "`spec.template.spec`, as `nodeClassRef`": "providerRef",
    }.items()
    for name in names.split()
}


def _values_suit_the_operator(entry: dict[str, Any], at: FieldPlace) -> Iterator[Violation]:
    operator, values, at = entry["operator"], entry.get("values", []), at.child("values")
    if operator == "In" and not values:
        yield at.problem("`In` needs at least one value.")
    elif operator == "In" and len(values) < entry.get("minValues", 0):
        given = count(len(values), "value")
        yield at.problem(f"`minValues` asks for more than the {given} here. Lower it, or add some.")
    elif operator in ("Gt", "Lt", "Gte", "Lte") and not (len(values) == 1 and _is_count(values[0])):
        yield at.problem(f"{code(operator)} needs exactly one value, a whole number of 0 or more.")


def _is_count(value: str) -> bool:
    return bool(re.fullmatch(r"\+?[0-9]{1,19}|-0{1,19}", value)) and int(value) <= INT64


_REQUIREMENT = fields(
    {
        "key": REQUIREMENT_KEY,
        "operator": choice(
            "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", Gte=(1, 9), Lte=(1, 9)
        ),
        "values": list_of(string),
        "minValues": number(1, 50),
    },
    _values_suit_the_operator,
    required=("key", "operator"),
)
_TAINTS = list_of(
    fields(
        {
            "key": QUALIFIED_NAME,
            "value": all_of(
                must(lambda value: value != "", "A taint with no value leaves `value` out."),
                lambda value, at: QUALIFIED_NAME(value, at) if value != "" else (),
            ),
            "effect": choice("NoSchedule", "PreferNoSchedule", "NoExecute"),
            "timeAdded": text(
                r"(?i)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)",
                "a time such as 2025-01-31T12:00:00Z",
            ),
        },
        required=("key", "effect"),
    )
)
_NAMED = by_release((1, 1), older=string, since=FILLED)
_CLASS_REFERENCE = by_release(
    V1,
    older=fields(dict.fromkeys(("apiVersion", "kind", "name"), string), required=("name",)),
    since=fields(
        {
            "group": all_of(_NAMED, text("[^/]*", "a group. Leave its version out")),
            "kind": _NAMED,
            "name": _NAMED,
        },
        required=("group", "kind", "name"),
        homes={"apiVersion": "v1beta1 only. Write `group`, without the version"},
    ),
)
_CLAIM_FIELDS = {
    "nodeClassRef": _CLASS_REFERENCE,
    "requirements": list_of(_REQUIREMENT, by_release(V1, older=at_most(30), since=at_most(100))),
    "taints": _TAINTS,
    "startupTaints": _TAINTS,
}
_CLAIM_NEEDS = ("nodeClassRef", "requirements")
_CLAIM = by_release(
    V1,
    older=fields(
        _CLAIM_FIELDS | {"kubelet": KUBELET, "resources": fields({})}, required=_CLAIM_NEEDS
    ),
    since=fields(
        _CLAIM_FIELDS
        | {
            "expireAfter": TIMER,
            "terminationGracePeriod": text(_SPAN, "in whole hours, minutes and seconds, as in 48h"),
        },
        required=_CLAIM_NEEDS,
        homes=_HOMES,
    ),
)
_NODE_METADATA = fields(
    {
        "labels": map_of(unreserved, LABEL_VALUE, at_most(100)),
        "annotations": map_of(anything, string),
    },
    homes=_HOMES,
)

_REASONS = list_of(
    choice("Underutilized", "Empty", "Drifted"),
    by_release(
        (1, 13), since=must(lambda names: len(set(names)) == len(names), "Name each reason once.")
    ),
)
_BUDGET = fields(
    {
        "nodes": text(r"(100|\d\d?)%|\d+", "a count of nodes, or a whole percentage up to 100%"),
        "reasons": added_in(V1, _REASONS),
        "schedule": text(
            r"@(annually|yearly|monthly|weekly|daily|midnight|hourly)(?s:.*)|(?>.+?\s){4}.+",
            "a cron schedule of five fields, or a name such as `@daily`",
        ),
        "duration": text(r"(\d+h|\d+m|\d+h\d+m)(0s)?", "in hours and minutes, such as 8h or 1h30m"),
    },
    must(
        lambda budget: ("schedule" in budget) == ("duration" in budget),
        "Give both `schedule` and `duration`, or neither.",
    ),
)
_BUDGETS = list_of(_BUDGET, at_most(50))


def _policy(value: object, at: FieldPlace) -> Iterator[Violation]:
    renamed = refused(f"In v1, this policy is named {code(UNDERUTILIZED)}.")
    current = choice("WhenEmpty", UNDERUTILIZED, **LATER_POLICIES)
    yield from (renamed if value == UNDERUTILIZED_IN_V1BETA1 else current)(value, at)


def _timer_suits_the_policy(disruption: dict[str, Any], at: FieldPlace) -> Iterator[Violation]:
    timer, at = disruption.get("consolidateAfter"), at.child("consolidateAfter")
    if disruption.get("consolidationPolicy") == "WhenEmpty":
        if timer is None:
            yield at.problem("In v1beta1, `WhenEmpty` needs `consolidateAfter`. Add it.")
    elif timer not in (None, "Never"):
        yield at.problem("In v1beta1, only `WhenEmpty` takes a time to wait. Remove it.")


_DISRUPTION = by_release(
    V1,
    older=fields(
        {
            "consolidationPolicy": choice("WhenEmpty", UNDERUTILIZED_IN_V1BETA1),
            "consolidateAfter": TIMER,
            "expireAfter": TIMER,
            "budgets": _BUDGETS,
        },
        _timer_suits_the_policy,
    ),
    since=fields(
        {"consolidationPolicy": _policy, "consolidateAfter": TIMER, "budgets": _BUDGETS},
        required=("consolidateAfter",),
        homes=_HOMES,
    ),
)


def _limit(value: object, at: FieldPlace) -> Iterator[Violation]:
    if type(value) is not int or abs(value) > INT64:
        yield from text(QUANTITY, "a quantity such as 1000 or 500Gi")(value, at)


def _static_pool_has_only_a_node_limit(spec: dict[str, Any], at: FieldPlace) -> Iterator[Violation]:
    if "replicas" in spec and "weight" in spec:
        yield at.child("weight").problem("A pool with `replicas` has no weight. Remove it.")
    if "replicas" in spec and present(spec.get("limits")).keys() - {"nodes"}:
        yield at.child("limits").problem("A pool with `replicas` may limit only `nodes`.")


SPEC = fields(
    {
        "template": fields(
            {"metadata": _NODE_METADATA, "spec": _CLAIM}, required=("spec",), homes=_HOMES
        ),
        "disruption": _DISRUPTION,
        "limits": map_of(anything, _limit),
        "weight": number(1, 100),
        "replicas": added_in((1, 8), number(0, INT64)),
    },
    _static_pool_has_only_a_node_limit,
    required=("template",),
    homes=_HOMES,
)
