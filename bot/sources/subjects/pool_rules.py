"""What a pool's fields may be set to. Karpenter's rules are those of the NodePool CRD."""

from collections.abc import Iterator, Sequence

from bot.cluster.validity.labels import LABEL_KEY, LABEL_VALUE, VALUE_FORM
from bot.cluster.validity.node_pool import (
    LATER_POLICIES,
    REQUIREMENT_KEY,
    TIMER,
    TIMER_FORM,
    UNDERUTILIZED,
    UNDERUTILIZED_IN_V1BETA1,
)
from bot.cluster.validity.release import KarpenterRelease, dotted, release_of
from bot.cluster.validity.rules import FieldPlace, Rule, all_of
from bot.model import keys
from bot.model.changes import (
    CONSOLIDATE_AFTER,
    POLICY,
    Change,
    Value,
    apply_changes,
)
from bot.model.duration import parse_timer
from bot.model.karpenter import NodePoolSpec
from bot.model.labels import requirement_named
from bot.model.node_groups import CAPACITY_TYPE
from bot.model.report import Autoscaler
from bot.model.text import code

GROUP_CAPACITY_TYPES = ("ON_DEMAND", "SPOT", "CAPACITY_BLOCK")

_CHOICES = {
    POLICY: ("WhenEmpty", UNDERUTILIZED, UNDERUTILIZED_IN_V1BETA1, *LATER_POLICIES),
    keys.CAPACITY_TYPE: ("on-demand", "spot", "reserved"),
    CAPACITY_TYPE: GROUP_CAPACITY_TYPES,
}
_KEY = all_of(LABEL_KEY, REQUIREMENT_KEY)


def faults_in(
    changes: Sequence[Change], spec: NodePoolSpec, karpenter: Autoscaler | None
) -> Iterator[str]:
    """Yield why the API server would reject the changed pool, or it could launch no node."""
    for change in changes:
        yield from faults_in_setting(change.field, change.after)
        if isinstance(change.after, tuple):
            yield from _faults_for_pool(change, spec)
        elif release_of(karpenter).version < (since := LATER_POLICIES.get(change.after, (0, 0))):
            yield f"the {change.after} policy needs Karpenter {dotted(since)} or later"


def _passes(rule: Rule, *values: str) -> bool:
    return not any(list(rule(value, FieldPlace("", KarpenterRelease()))) for value in values)


def faults_in_setting(field: str, value: Value) -> Iterator[str]:
    values = (value,) if isinstance(value, str) else value
    if field in _CHOICES and not set(values) <= set(_CHOICES[field]):
        yield f"{code(field)} takes {', '.join(_CHOICES[field])}"
    if field == CONSOLIDATE_AFTER and not (_passes(TIMER, *values) and _is_in_range(values)):
        yield f"{code(field)} takes {TIMER_FORM}"
    if not _passes(_KEY, requirement_named(field).key):
        yield f"{code(field)} is not a key that a NodePool's requirements may have"
    if not values or not all(values) or not _passes(LABEL_VALUE, *values):
        yield f"a value is {VALUE_FORM}"
    if len(set(values)) < len(values):
        yield "a value is given twice"


def _is_in_range(timers: Sequence[str]) -> bool:
    """Tell whether Karpenter can read the times. The CRD takes longer ones than it can."""
    try:
        for timer in timers:
            parse_timer(timer)
    except ValueError:
        return False
    return True


def _faults_for_pool(change: Change, spec: NodePoolSpec) -> Iterator[str]:
    key = requirement_named(change.field).key
    domain = key.rpartition("/")[0]
    if not any(entry.key == key for entry in spec.requirements):
        if not domain:  # far more likely a misspelt setting than a new label
            yield f"{code(key)} is neither a setting nor one of the pool's requirements"
        if domain in (keys.KARPENTER_DOMAIN, keys.AUTO_MODE_DOMAIN) and domain != spec.label_domain:
            yield f"this pool's instance labels are under {code(spec.label_domain)}"
    entries = [entry for entry in apply_changes(spec, [change]).requirements if entry.key == key]
    lists = [entry.values for entry in entries if entry.operator == "In"]
    if not lists:
        return
    allowed = [value for value in lists[0] if all(entry.allows(value) for entry in entries)]
    least = max(entry.min_values or 1 for entry in entries)
    if len(allowed) < least:
        yield f"the pool allows {len(allowed)} of these values for {code(key)}, and needs {least}"
