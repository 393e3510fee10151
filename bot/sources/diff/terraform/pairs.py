"""Which group after a change is which group before it."""

import re
from collections.abc import Callable, Iterator, Sequence

from bot.model.node_groups import NAME
from bot.sources.diff.terraform.arguments import Group

# Terraform moves `x` to `x[0]` by itself, and the module's one resource goes with the module.
_IMPLIED = re.compile(r"\.aws_eks_node_group\.this(\[0\])?$")
_FIRST = re.compile(r"(aws_eks_node_group\.[\w-]+)\[0\]$")

Pair = tuple[Group | None, Group | None, bool]


def pairs_of(before: Sequence[Group], after: Sequence[Group]) -> Iterator[Pair]:
    """Yield the old, the new, and whether Terraform takes them for two groups."""
    moves = list(dict.fromkeys(move for group in after for move in group.plan.run.moves))
    old, new = list(before), list(after)

    def matching(alike: Callable[[Group, Group], bool]) -> Iterator[tuple[Group, Group]]:
        for one in list(old):
            if other := next((candidate for candidate in new if alike(one, candidate)), None):
                old.remove(one)
                new.remove(other)
                yield one, other

    def is_kept(one: Group, other: Group) -> bool:
        return _moved(one, moves) == _spelt(other.address, other)

    for one, other in matching(is_kept):
        yield one, other, False
    imported = [to for source, to in moves if not source]
    for one, other in matching(lambda was, now: was.get(NAME).plain == now.get(NAME).plain):
        yield (
            one,
            other,
            not any(_spelt(to, other) == _spelt(other.address, other) for to in imported),
        )
    if len(old) == len(new) == 1:
        for one, other in matching(lambda was, now: was.definition.taints == now.definition.taints):
            yield one, other, True
    yield from ((one, None, False) for one in old)
    yield from ((None, other, False) for other in new)


def is_forgotten(group: Group, moves: Sequence[tuple[str, str]]) -> bool:
    """Tell whether a `removed` block leaves it running."""
    return any(not to and _holds(source, group.address) for source, to in moves)


def _moved(group: Group, moves: Sequence[tuple[str, str]]) -> str:
    """Return a group's address after the new `moved` blocks. The base's were applied long ago."""
    address = group.address
    left = [move for move in moves if all(move) and move not in group.plan.run.moves]
    while move := next((one for one in left if _holds(_spelt(one[0], group), address)), None):
        left.remove(move)
        source, target = (_spelt(end, group) for end in move)
        address = target + address.removeprefix(source)
    return _spelt(address, group)


def _holds(outer: str, address: str) -> bool:
    return address == outer or address.startswith((f"{outer}.", f"{outer}["))


def _spelt(address: str, group: Group) -> str:
    inner = _IMPLIED.sub("", address) if group.is_module else address
    return _FIRST.sub(r"\1", inner)
