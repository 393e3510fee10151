"""A requirement's `minValues` (Karpenter, cloudprovider/types.go)."""

from collections.abc import Iterable

from bot.model.karpenter import NodePoolSpec
from bot.scheduling.launcher import Offering
from bot.simulation.cluster import Cluster


def is_best_effort(cluster: Cluster) -> bool:
    return cluster.karpenter_setting("min-values-policy") == "BestEffort"


def distinct(key: str, offerings: Iterable[Offering], spec: NodePoolSpec, enough: int) -> int:
    """Count the values of the key among the offerings, up to `enough`."""
    values = set()
    for offering in offerings:
        values.add(offering.instance.labels(spec.label_domain).get(key))
        # A key that is not the type's, such as the zone, has all its values in every type.
        if len(values) == enough or None in values:
            return enough
    return len(values)
