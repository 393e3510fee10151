"""What EC2's usage types and operations mean. Every bill format spells them alike."""

import re
from functools import lru_cache

from bot.billing.spelling import Sql
from bot.model.bill import Commitment, local_zone_group

PRODUCT_CODE = "AmazonEC2"
EKS_PRODUCT_CODE = "AmazonEKS"

# Patterns for both Python and DuckDB.
REGION = r"[a-z]+(-[a-z]+)+-[0-9]+"
AUTO_MODE_FEE = r"(?:[A-Z0-9]+-)*EKS-Auto:(.+)-management-hours"
EXTENDED_SUPPORT = r"(?:[A-Z0-9]+-)*AmazonEKS-Hours:extendedSupport"

# The one region whose usage types have no prefix. Other prefixes do not tell their region.
UNPREFIXED_REGION = "us-east-1"
UNKNOWN_PLATFORM = "unknown"

_REMEMBERED = 4096  # answers, since a month repeats the same few texts in all its rows
_UNNAMED_TYPE = "m1.small"  # it was once the only type
_VOLUME_TYPES = {"": "standard", "piops": "io1"}
_PLANS: dict[str, Commitment] = {"EC2": "instance_plan", "Compute": "compute_plan"}
_OFFERINGS: dict[str, Commitment] = {
    "EC2InstanceSavingsPlans": "instance_plan",
    "ComputeSavingsPlans": "compute_plan",
}
_LICENCES = {
    "0002": "windows",
    "0010": "rhel",
    "000g": "suse",
    "0g00": "ubuntu-pro",
    "0800": "windows-byol",
}
# In order: "Red Hat Enterprise Linux" and "SUSE Linux" must not be taken for plain Linux.
_DESCRIBED = {
    "SQL": UNKNOWN_PLATFORM,
    "Windows BYOL": "windows-byol",
    "Windows": "windows",
    "Red Hat": "rhel",
    "RHEL": "rhel",
    "SUSE": "suse",
    "Ubuntu Pro": "ubuntu-pro",
    "Linux": "linux",
}


def is_instance_hours(usage_type: Sql) -> Sql:
    """Select whether a usage type is an instance's hours.

    Much else looks like them: EBSOptimized, HeavyUsage, HostBoxUsage, split cost allocation.
    """
    return (
        f"({_is_meter(usage_type, 'BoxUsage', ':')} OR {_is_meter(usage_type, 'SpotUsage', ':')})"
    )


def is_volume_storage(usage_type: Sql) -> Sql:
    return _is_meter(usage_type, "EBS:VolumeUsage", ".")


def is_cpu_credits(usage_type: Sql) -> Sql:
    return _is_meter(usage_type, "CPUCredits", ":")


def is_idle_reservation(usage_type: Sql) -> Sql:
    return _is_meter(usage_type, "UnusedBox", ":")


def _is_meter(usage_type: Sql, meter: str, mark: str) -> Sql:
    """Select whether it is `[prefix-]meter[mark type]`, without a pattern, which is slow."""
    whole = f"contains('-' || {usage_type} || '{mark}', '-{meter}{mark}')"
    return f"if(contains({usage_type}, '{meter}'), {whole}, false)"


def instance_type(usage_type: str) -> str:
    return usage_type.partition(":")[2] or _UNNAMED_TYPE


def family(name: str) -> str:
    """Return m5 for m5.large, and for a plan's m5.1yrNoUpfront."""
    return name.partition(".")[0]


def is_spot(usage_type: str) -> bool:
    return "SpotUsage" in usage_type


@lru_cache(maxsize=_REMEMBERED)
def local_zone(usage_type: str, region: str, zone: str) -> str | None:
    """Return the group of the row's Local Zone, such as us-west-2-lax-1 for USW2-LAX1-BoxUsage."""
    if group := local_zone_group(zone) or local_zone_group(region):
        return group
    _, *places = usage_type.partition(":")[0].split("-")[:-1] or [""]
    if not places:
        return None
    return "-".join([region, *re.findall("[a-z]+|[0-9]+", "-".join(places).lower())])


def volume_type(usage_type: str) -> str:
    suffix = usage_type.partition(".")[2]
    return _VOLUME_TYPES.get(suffix, suffix)


def auto_mode_type(usage_type: str) -> str:
    return re.sub(AUTO_MODE_FEE, r"\1", usage_type)


@lru_cache(maxsize=_REMEMBERED)
def plan(usage_type: str, offering: str) -> Commitment | None:
    """Return the kind of a Savings Plan, or None if it covers no EC2, as SageMaker's does not."""
    if named := re.search(r"([A-Za-z0-9]+)SP:", usage_type):
        return _PLANS.get(named[1])
    return _OFFERINGS.get(offering) if offering else "savings_plan"


@lru_cache(maxsize=_REMEMBERED)
def platform(operation: str, description: str) -> str:
    """Return the platform, by the operation's licence code or else by the description.

    A Spot row has a zone number in place of the code (SV001).
    """
    if operation == "RunInstances":
        return "linux"
    if licence := re.match(r"RunInstances:([0-9a-z]{4})\b", operation):
        return _LICENCES.get(licence[1], f"licence-{licence[1]}")
    described = (name for words, name in _DESCRIBED.items() if words in description)
    return next(described, UNKNOWN_PLATFORM)
