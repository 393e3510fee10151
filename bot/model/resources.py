"""Amounts of CPU, memory, pod slots and everything else that a node offers."""

import operator
from collections.abc import Callable, Iterable, Mapping

from bot.model.quantity import GIB, Quantity, to_millis, to_units
from bot.model.record import Stored

EPHEMERAL_STORAGE = "ephemeral-storage"

# Sorted and without zeros, so that equal amounts compare equal.
_Others = tuple[tuple[str, int], ...]


def amount_of(name: str, quantity: Quantity) -> int:
    """Return millicores for CPU and whole units for the rest, rounded up as the scheduler does."""
    return to_millis(quantity) if name == "cpu" else to_units(quantity)


def in_units(name: str, amount: int) -> str:
    """Spell an amount as people write it: cores, or Gi."""
    if name in ("memory", EPHEMERAL_STORAGE):
        if 0 < amount < GIB // 1000:  # its unit was forgotten
            return str(amount)
        return f"{amount / GIB:.4g}Gi" if amount < 1000 * GIB else f"{amount // GIB}Gi"
    return f"{amount / 1000:g}" if name == "cpu" else str(amount)


class Resources(Stored):
    cpu_millis: int = 0
    memory_bytes: int = 0
    pods: int = 0
    other: _Others = ()

    @classmethod
    def of(cls, amounts: Mapping[str, int]) -> "Resources":
        rest = {name: amount for name, amount in amounts.items() if amount}
        cpu, memory, pods = (rest.pop(name, 0) for name in ("cpu", "memory", "pods"))
        return cls(cpu, memory, pods, tuple(sorted(rest.items())))

    @classmethod
    def parse(cls, quantities: Mapping[str, Quantity]) -> "Resources":
        return cls.of({name: amount_of(name, quantity) for name, quantity in quantities.items()})

    @classmethod
    def total(cls, parts: Iterable["Resources"]) -> "Resources":
        cpu = memory = pods = 0
        other: dict[str, int] = {}
        for part in parts:
            cpu += part.cpu_millis
            memory += part.memory_bytes
            pods += part.pods
            for name, amount in part.other:
                other[name] = other.get(name, 0) + amount
        return cls(cpu, memory, pods, cls.of(other).other if other else ())

    def amounts(self) -> dict[str, int]:
        named = {"cpu": self.cpu_millis, "memory": self.memory_bytes, "pods": self.pods}
        return named | dict(self.other)

    def __add__(self, other: "Resources") -> "Resources":
        return Resources(
            self.cpu_millis + other.cpu_millis,
            self.memory_bytes + other.memory_bytes,
            self.pods + other.pods,
            _combined(self.other, other.other, operator.add) if other.other else self.other,
        )

    def __sub__(self, other: "Resources") -> "Resources":
        return Resources(
            self.cpu_millis - other.cpu_millis,
            self.memory_bytes - other.memory_bytes,
            self.pods - other.pods,
            _combined(self.other, other.other, operator.sub) if other.other else self.other,
        )

    def at_least(self, other: "Resources") -> "Resources":
        """Return the larger amount of each resource."""
        return Resources(
            max(self.cpu_millis, other.cpu_millis),
            max(self.memory_bytes, other.memory_bytes),
            max(self.pods, other.pods),
            _combined(self.other, other.other, max) if self.other or other.other else (),
        )

    def shortage(self, request: "Resources") -> str | None:
        """Return the first resource of which `request` wants more than this. A zero always fits."""
        if request.cpu_millis and request.cpu_millis > self.cpu_millis:
            return "cpu"
        if request.memory_bytes and request.memory_bytes > self.memory_bytes:
            return "memory"
        if request.pods and request.pods > self.pods:
            return "pods"
        if not request.other:
            return None
        offered = dict(self.other)
        return next((name for name, want in request.other if want > offered.get(name, 0)), None)


def _combined(left: _Others, right: _Others, combine: Callable[[int, int], int]) -> _Others:
    ours, theirs = dict(left), dict(right)
    combined = []
    for name in sorted(ours | theirs):
        amount = combine(ours.get(name, 0), theirs.get(name, 0))
        if amount:
            combined.append((name, amount))
    return tuple(combined)
