"""What a pool's fields may be set to. Karpenter's rules are those of the NodePool CRD."""

import re
from collections.abc import Iterator, Sequence

from bot.model import keys
from bot.model.changes import (
    CONSOLIDATE_AFTER,
    DISRUPTION_FIELDS,
    POLICY,
    Change,
    Value,
    apply_changes,
)
from bot.model.errors import InputError
from bot.model.karpenter import NodePoolSpec
from bot.model.report import Autoscaler
from bot.model.text import code

UNDERUTILIZED = "WhenEmptyOrUnderutilized"
UNDERUTILIZED_IN_V1BETA1 = "WhenUnderutilized"

_CHOICES = {
    POLICY: ("WhenEmpty", UNDERUTILIZED, UNDERUTILIZED_IN_V1BETA1, "Balanced"),
    keys.CAPACITY_TYPE: ("on-demand", "spot", "reserved"),
    "capacity_type": ("ON_DEMAND", "SPOT", "CAPACITY_BLOCK"),
}
_TIMER = re.compile(r"([0-9]{1,6}[smh]){1,3}|Never")
_NAME = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = re.compile(rf"([a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_NAME}")
_INSTANCE_KEY = re.compile(
    r"ec2nodeclass|capacity-reservation-(id|type|interruptible)|placement-group-(id|partition)"
    r"|instance-(category|family|generation|size|cpu|memory|hypervisor|tenancy|local-nvme"
    r"|capability-flex|cpu-manufacturer|cpu-sustained-clock-speed-mhz|(ebs|network)-bandwidth"
    r"|encryption-in-transit-supported|gpu-memory|(gpu|accelerator)-(name|manufacturer|count))"
)


def policy_in_v1(policy: str) -> str:
    return UNDERUTILIZED if policy == UNDERUTILIZED_IN_V1BETA1 else policy


def parse_settings(settings: Sequence[str]) -> dict[str, Value]:
    """Each `FIELD=V1,V2` of the command line."""
    parsed: dict[str, Value] = {}
    for setting in settings:
        field, equals, text = setting.partition("=")
        value = text if field in DISRUPTION_FIELDS else tuple(map(str.strip, text.split(",")))
        if not equals:
            raise InputError(f"--set {code(setting)}: write it as FIELD=V1,V2.")
        if field in parsed:
            raise InputError(f"--set names {code(field)} twice. Give its values in one list.")
        if fault := next(_faults(field, value), None):
            raise InputError(f"--set {code(setting)}: {fault}.")
        parsed[field] = value
    return parsed


def faults_in(
    changes: Sequence[Change], spec: NodePoolSpec, karpenter: Autoscaler | None
) -> Iterator[str]:
    """Why the API server would reject the changed pool, or it could launch no node."""
    for change in changes:
        yield from _faults(change.field, change.after)
        if isinstance(change.after, tuple):
            yield from _faults_for_pool(change, change.after, spec)
        elif change.after == "Balanced" and _is_older(karpenter, (1, 14)):
            yield "the Balanced policy needs Karpenter 1.14 or later"


def _is_older(karpenter: Autoscaler | None, version: tuple[int, int]) -> bool:
    found = re.match(r"v?([0-9]+)\.([0-9]+)", karpenter.version or "") if karpenter else None
    return found is not None and (int(found[1]), int(found[2])) < version


def _faults(field: str, value: Value) -> Iterator[str]:
    values = (value,) if isinstance(value, str) else value
    if field in _CHOICES and not set(values) <= set(_CHOICES[field]):
        yield f"{code(field)} takes {', '.join(_CHOICES[field])}"
    if field == CONSOLIDATE_AFTER and not all(map(_TIMER.fullmatch, values)):
        yield f"{code(field)} takes whole hours, minutes and seconds, such as 1h30m, or Never"
    if not _is_allowed_key(field):
        yield f"{code(field)} is not a key that a NodePool's requirements may have"
    if not values or not all(re.fullmatch(_NAME, one) for one in values):
        yield "a value is 1 to 63 letters, digits, dots, dashes and underscores"
    if len(set(values)) < len(values):
        yield "a value is given twice"


def _is_allowed_key(key: str) -> bool:
    domain, _, name = key.rpartition("/")
    if domain == "karpenter.sh":
        return key == keys.CAPACITY_TYPE
    if domain == keys.KARPENTER_DOMAIN:
        return bool(_INSTANCE_KEY.fullmatch(name))
    return key != keys.HOSTNAME and bool(_LABEL_KEY.fullmatch(key))


def _faults_for_pool(change: Change, values: tuple[str, ...], spec: NodePoolSpec) -> Iterator[str]:
    key = change.field
    domain = key.rpartition("/")[0]
    if not any(entry.key == key for entry in spec.requirements):
        if not domain:  # far more likely a misspelt setting than a new label
            yield f"{code(key)} is neither a setting nor one of the pool's requirements"
        if domain in (keys.KARPENTER_DOMAIN, keys.AUTO_MODE_DOMAIN) and domain != spec.label_domain:
            yield f"this pool's instance labels are under {code(spec.label_domain)}"
    entries = [entry for entry in apply_changes(spec, [change]).requirements if entry.key == key]
    allowed = [value for value in values if all(entry.allows(value) for entry in entries)]
    least = max(entry.min_values or 1 for entry in entries)
    if len(allowed) < least:
        yield f"the pool allows {len(allowed)} of these values for {code(key)}, and needs {least}"
