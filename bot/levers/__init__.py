"""The ways to save money. A new one is a module here, and a line in `LEVERS`."""

from bot.levers import consolidation, families, sizes, spot
from bot.levers.lever import Lever

# Each builds on those before it.
LEVERS: tuple[Lever, ...] = (
    sizes.LEVER,
    families.LEVER,
    consolidation.LEVER,
    spot.LEVER,
)
