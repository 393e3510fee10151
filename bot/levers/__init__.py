"""The ways to save money. A new one is a module here, and a line in `LEVERS`."""

from bot.levers import (
    arm64,
    consolidation,
    disks,
    extended_support,
    families,
    gp3,
    larger_nodes,
    pdb,
    released_volumes,
    requests,
    safe_to_evict,
    scale_down,
    sizes,
    spot,
    spot_to_spot,
)
from bot.levers.lever import Lever

# Each builds on those before it.
LEVERS: tuple[Lever, ...] = (
    sizes.LEVER,
    larger_nodes.LEVER,
    families.LEVER,
    consolidation.LEVER,
    spot_to_spot.LEVER,
    scale_down.LEVER,
    pdb.LEVER,
    safe_to_evict.LEVER,
    requests.LEVER,
    spot.LEVER,
    arm64.LEVER,
    disks.LEVER,
    gp3.LEVER,
    released_volumes.LEVER,
    extended_support.LEVER,
)

BUNDLED = tuple(lever for lever in LEVERS if not lever.stands_alone)
STANDING_ALONE = tuple(lever for lever in LEVERS if lever.stands_alone and not lever.for_cluster)
BY_HAND = tuple(lever for lever in LEVERS if lever.for_cluster)
