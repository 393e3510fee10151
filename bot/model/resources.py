"""Amounts of CPU, memory, pod slots and everything else that a node offers."""

import operator
from collections.abc import Callable, Iterable, Mapping

from bot.model.quantity import GIB, Quantity, to_millis, to_units
from bot.model.record import Stored

EPHEMERAL_STORAGE = "ephemeral-storage"


def amount_of(name: str, quantity: Quantity) -> int:
    """Millicores for CPU and whole units for the rest, rounded up as the scheduler does."""
    return to_millis(quantity) if name == "cpu" else to_units(quantity)


def in_units(name: str, amount: int) -> str:
    """An amount as people write it: cores, or Gi."""
    if name in ("memory", EPHEMERAL_STORAGE):
        return f"{amount / GIB:.4g}Gi" if amount < 1000 * GIB else f"{amount // GIB}Gi"
    return f"{amount / 1000:g}" if name == "cpu" else str(amount)


class Resources(Stored):
    cpu_millis: int = 0
    memory_bytes: int = 0
    pods: int = 0
    # Sorted and without zeros, so that equal amounts compare equal.
    other: tuple[tuple[str, int], ...] = ()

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
        return sum(parts, cls())

    def amounts(self) -> dict[str, int]:
        named = {"cpu": self.cpu_millis, "memory": self.memory_bytes, "pods": self.pods}
        return named | dict(self.other)

    def __add__(self, other: "Resources") -> "Resources":
        return self._combine(other, operator.add)

    def __sub__(self, other: "Resources") -> "Resources":
        return self._combine(other, operator.sub)

    def at_least(self, other: "Resources") -> "Resources":
        """The larger amount of each resource."""
        return self._combine(other, max)

    def shortage(self, request: "Resources") -> str | None:
        """The first resource of which `request` wants more than this. A zero always fits."""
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

    def _combine(self, other: "Resources", combine: Callable[[int, int], int]) -> "Resources":
        rest: tuple[tuple[str, int], ...] = ()
        if self.other or other.other:
            ours, theirs = dict(self.other), dict(other.other)
            rest = tuple(
                (name, amount)
                for name in sorted(ours | theirs)
                if (amount := combine(ours.get(name, 0), theirs.get(name, 0)))
            )
        return Resources(
            combine(self.cpu_millis, other.cpu_millis),
            combine(self.memory_bytes, other.memory_bytes),
            combine(self.pods, other.pods),
            rest,
        )
