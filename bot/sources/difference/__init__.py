"""What a change does to one cluster's pools: render before and after, and compare."""

from bot.sources.difference.manifest import difference_from
from bot.sources.difference.repositories import difference_of

__all__ = ["difference_from", "difference_of"]
