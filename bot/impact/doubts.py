"""Requirements that may match something which nodeopt does not know, such as a newer type."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from bot.model import keys
from bot.model.karpenter import NodePool
from bot.model.labels import Requirement
from bot.model.report import ClusterReport
from bot.scheduling.catalogue import InstanceType, shipped
from bot.scheduling.templates import is_in_region, is_well_known, node_class_of, zones_for
from bot.simulation.cluster import Cluster
from bot.simulation.once import once_per_cluster

ZONE_KEYS = (keys.ZONE, keys.ZONE_ID)

_FAMILY = re.compile(r"[a-z]{1,4}[0-9]{1,2}[a-z]{0,5}(-[a-z0-9]+)?")
_SIZE = re.compile(r"nano|micro|small|medium|large|[0-9]*xlarge|metal(-[0-9]+xl)?")
_OPEN_ENDED = ("gpu-name", "gpu-manufacturer", "accelerator-name", "accelerator-manufacturer")


def doubts_in(pool: NodePool, report: ClusterReport, cluster: Cluster) -> Iterator[Requirement]:
    for entry in pool.spec.requirements:
        if entry.key in ZONE_KEYS:
            if _rules_out_every_known_zone(entry, pool, report):
                yield entry
        elif entry.key == keys.OS:  # the image decides, and a custom one could be either
            is_windows_only = entry.allows("windows") and not entry.allows("linux")
            if is_windows_only and not _has_known_system(pool, report):
                yield entry
        elif _is_doubtful(entry, pool, cluster):
            yield entry


def zones_of(pool: NodePool, key: str, report: ClusterReport) -> set[str]:
    """Return the zones of the class's subnets, or else those in which the cluster has nodes."""
    zones = node_class_of(pool, report).zones
    known = zones.keys() if key == keys.ZONE else zones.values()
    return set(filter(None, known if zones else (node.labels.get(key) for node in report.nodes)))


def may_be_zone(value: str, pool: NodePool, report: ClusterReport) -> bool:
    """Tell whether a zone that `zones_of` lacks could have one of the pool's subnets."""
    zones = node_class_of(pool, report).zones
    if re.fullmatch(r"[a-z0-9-]+-az[0-9]+", value):
        return not any(zones.values())
    return not zones and is_in_region(value, report)


def known_values(key: str, pool: NodePool, cluster: Cluster) -> Collection[str]:
    """Return the values that types have under a key, if it describes the type."""
    if key == keys.CAPACITY_TYPE:
        return ("on-demand", "spot", "reserved")
    if key == keys.OS:
        return ("linux", "windows")
    return _type_labels(cluster).get((pool.spec.label_domain, key), ())


@once_per_cluster
def _type_labels(cluster: Cluster) -> dict[tuple[str, str], set[str]]:
    """Return the values that the types have, by the pool's label domain and the key."""
    values = defaultdict(set)
    for domain in (keys.KARPENTER_DOMAIN, keys.AUTO_MODE_DOMAIN):
        for instance in cluster.catalogue.values():
            for key, value in instance.labels(domain).items():
                values[domain, key].add(value)
    return dict(values)


def may_be_newer(key: str, value: str) -> bool:
    """Tell whether AWS may add the value, as it does to its last two generations and later."""
    part = key.rpartition("/instance-")[2]
    if part in ("type", "family"):
        family, _, size = value.partition(".")
        if not (
            _FAMILY.fullmatch(family) and (_SIZE.fullmatch(size) if part == "type" else not size)
        ):
            return False
        named = InstanceType(family, 0, 0, "")
        return int(named.generation) >= _newest(named.category) - 1
    if part == "generation":
        return value.isdecimal() and len(value) < 3 and int(value) > _newest("m")
    if part == "category":
        return bool(re.fullmatch("[a-z]{1,3}", value))
    return part in _OPEN_ENDED and value == value.lower()


def _rules_out_every_known_zone(entry: Requirement, pool: NodePool, report: ClusterReport) -> bool:
    """Tell whether the entry allows only zones that we have not seen, and that may exist."""
    zones = zones_for(pool, report)
    known = zones.keys() if entry.key == keys.ZONE else zones.values()
    unseen = any(may_be_zone(value, pool, report) for value in entry.values)
    return unseen and not any(map(entry.allows, known))


def _has_known_system(pool: NodePool, report: ClusterReport) -> bool:
    found = node_class_of(pool, report)
    return bool(found.digests) and found.ami_family != "Custom"


def _is_doubtful(entry: Requirement, pool: NodePool, cluster: Cluster) -> bool:
    key = entry.key
    if key == keys.CAPACITY_TYPE:  # a capacity reservation is not in the report
        return entry.allows("reserved") and not any(map(entry.allows, ("on-demand", "spot")))
    if key == keys.REGION or entry.allows(None):
        return False
    if not (known := known_values(key, pool, cluster)):
        return is_well_known(key) and key not in pool.spec.labels
    if entry.operator == "In":
        return any(value not in known and may_be_newer(key, value) for value in entry.values)
    later = (number for number in map(str, range(100)) if may_be_newer(key, number))
    is_generation = key.endswith("/instance-generation")
    return is_generation and any(map(entry.allows, later)) and not any(map(entry.allows, known))


@cache
def _newest(category: str) -> int:
    types = (instance for instance in shipped().values() if instance.category == category)
    return max((int(instance.generation) for instance in types), default=0)
