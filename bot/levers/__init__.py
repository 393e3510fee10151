"""The ways to save money. A new one is a module here that defines `LEVER`, and a line below."""

from importlib import import_module

from bot.levers.lever import Lever

# Each builds on those before it.
_MODULES = (
    "sizes",
    "larger_nodes",
    "families",
    "consolidation",
    "spot_to_spot",
    "scale_down",
    "pdb",
    "safe_to_evict",
    "requests",
    "spot",
    "arm64",
    "disks",
    "gp3",
    "released_volumes",
    "extended_support",
)

LEVERS: tuple[Lever, ...] = tuple(import_module(f"{__name__}.{name}").LEVER for name in _MODULES)
BUNDLED = tuple(lever for lever in LEVERS if not lever.stands_alone)
STANDING_ALONE = tuple(lever for lever in LEVERS if lever.stands_alone and not lever.for_cluster)
BY_HAND = tuple(lever for lever in LEVERS if lever.for_cluster)
