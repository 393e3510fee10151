"""The bases of every record."""

from collections.abc import Iterable
from typing import dataclass_transform

from msgspec import Struct, field


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Record(Struct, frozen=True):
    """An immutable value. Its JSON has every field."""


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Stored(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """Part of a report, a bill summary, a history or a ledger.

    Its JSON leaves defaults out, so a default belongs to the stored format: never change one.
    """


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class ConfigSection(Struct, frozen=True, forbid_unknown_fields=True):
    """A mapping in a configuration file."""

    def mistakes(self) -> Iterable[tuple[tuple[str | int, ...], str]]:
        """Yield the place and the problem of what is wrong, though each value has its type."""
        return ()
