"""Which types a managed node group could list, and the patches that list them.

The Cluster Autoscaler plans with the first type alone, so a list always has one shape.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal

from msgspec.structs import replace

from bot.impact.group_template import max_size_for
from bot.kinds.node_group import patches_between
from bot.levers.instance_types import may_buy
from bot.levers.lever import Alternatives
from bot.model.node_groups import group_capacity_type
from bot.model.nodes import CapacityType
from bot.model.patches import Patch
from bot.scheduling.catalogue import InstanceType
from bot.scheduling.launcher import Offering
from bot.simulation.group_sizing import holds_the_largest, needed, scales
from bot.simulation.pool import NodeGroup
from bot.simulation.shape import PoolDemand

# Of the cost at the peak. A group that shrinks may win that back at quiet hours.
_DEAREST_AT_PEAK = Decimal("1.1")


def listed_types(group: NodeGroup) -> list[InstanceType]:
    catalogue = group.cluster.catalogue
    written = (catalogue.get(name) for name in group.definition.instance_types or ())
    return list(filter(None, written)) or group.instances


def offerings_of(
    group: NodeGroup, families: Collection[str], purchase: CapacityType, larger: bool = False
) -> list[Offering]:
    """Return what the group may buy of those families, cheapest first."""
    listed = listed_types(group)
    instances = (
        instance
        for instance in group.cluster.catalogue.values()
        if instance.family in families
        and (instance in listed or not group.settings.excludes(instance.family))
        and may_buy(group, instance, larger or instance in listed)
        and group.launcher.can_run(instance)
    )
    return group.comparable(Offering(instance, purchase) for instance in instances)


def shapes_of(
    group: NodeGroup,
    families: Collection[str],
    purchase: CapacityType | None = None,
    larger: bool = False,
) -> list[list[Offering]]:
    """Group the types that hold the week's largest pod by their shape, cheapest first."""
    shapes: dict[tuple[int, int, str], list[Offering]] = defaultdict(list)
    for offering in offerings_of(
        group, families, purchase or group.hosts[0].node.capacity_type, larger
    ):
        if holds_the_largest(group, offering):
            instance = offering.instance
            shapes[instance.vcpus, instance.memory_mib, instance.arch].append(offering)
    return list(shapes.values())


def may_save(group: NodeGroup, alike: Sequence[Offering], load: PoolDemand) -> bool:
    """Tell whether a list would cost less than today's nodes, if its nodes were packed full."""
    bought = alike[-1] if alike[0].capacity_type == "spot" else alike[0]  # as it is priced
    nodes = load.nodes_of(bought.instance)
    if nodes == math.inf or not group.sized:
        return False
    least = group.spend_on([bought]) * max(math.ceil(nodes), group.min_size)
    shrinks = group.min_size < len(group.hosts)
    return least < group.spend_today() * (_DEAREST_AT_PEAK if shrinks else 1)


def listings(group: NodeGroup, shapes: Sequence[Sequence[Offering]]) -> Alternatives:
    """Yield a list of each shape. A Spot group keeps two types or more, if it has them today."""
    for alike in shapes:
        is_spot = alike[0].capacity_type == "spot"
        is_varied = len(alike) >= min(len(group.instances), 2)
        if not is_spot or (is_varied and any(map(group.has_billed_family, alike))):
            yield listing(group, alike)


def listing(group: NodeGroup, offerings: Sequence[Offering]) -> list[Patch]:
    """Return the patches that list the types, with the sizes that keep the group whole.

    There are none if no number of those nodes that the group can reach would hold its pods.
    """
    counts = [needed(group, offering) for offering in offerings]
    need = max(count or 0 for count in counts)
    if not all(counts) or (need > len(group.hosts) and not scales(group)):
        return []
    instances, before = [offering.instance for offering in offerings], group.definition
    if before.instance_types is None:
        before = replace(before, instance_types=tuple(own.name for own in group.instances))
    before = replace(before, capacity_type=before.capacity_type or _bought_as(group))
    after = replace(
        before,
        instance_types=tuple(instance.name for instance in instances),
        capacity_type=group_capacity_type(offerings[0].capacity_type),
    )
    if after == before:
        return []
    if scales(group) and before.max_size is not None:
        most = max(before.max_size, max_size_for(group, instances) or 0, need)
        after = replace(after, max_size=most)
    # A replacement starts at the written size, whatever the autoscaler had made of it.
    if before.desired_size is not None:
        after = replace(after, desired_size=max(before.desired_size, need))
    return list(patches_between(group.name, before, after))


def _bought_as(group: NodeGroup) -> str:
    return group_capacity_type(group.hosts[0].node.capacity_type)
