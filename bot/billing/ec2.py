"""What EC2's usage types and operations mean. Every bill format spells them alike."""

import re

from bot.model.record import Record

PRODUCT_CODE = "AmazonEC2"

# Patterns for both Python and DuckDB. They list what counts, because much else looks like an
# instance's hours: EBSOptimized, HeavyUsage, UnusedBox, DedicatedUsage, split cost allocation.
INSTANCE_HOURS = r"((?:[A-Z0-9]+-)*)(Box|Spot)Usage(?::(.+))?"
VOLUME_STORAGE = r"(?:[A-Z0-9]+-)*EBS:VolumeUsage(?:\..+)?"

# The one region whose usage types have no prefix. Other prefixes do not tell their region.
UNPREFIXED_REGION = "us-east-1"
UNKNOWN_PLATFORM = "unknown"

_UNNAMED_TYPE = "m1.small"  # it was once the only type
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


class InstanceHours(Record):
    instance_type: str
    spot: bool
    local_zone: bool


def instance_hours(usage_type: str) -> InstanceHours | None:
    match = re.fullmatch(INSTANCE_HOURS, usage_type)
    if not match:
        return None
    prefixes, market, instance_type = match.groups()
    return InstanceHours(instance_type or _UNNAMED_TYPE, market == "Spot", prefixes.count("-") > 1)


def is_volume_storage(usage_type: str) -> bool:
    return re.fullmatch(VOLUME_STORAGE, usage_type) is not None


def platform(operation: str, description: str) -> str:
    """The operation's licence code tells it. Spot rows have a zone number there (SV001)."""
    if operation == "RunInstances":
        return "linux"
    if licence := re.match(r"RunInstances:([0-9a-z]{4})\b", operation):
        return _LICENCES.get(licence[1], f"licence-{licence[1]}")
    described = (name for words, name in _DESCRIBED.items() if words in description)
    return next(described, UNKNOWN_PLATFORM)
