"""The parts that people have said no to, as a review is told of them."""

from collections.abc import Mapping

from msgspec import field

from bot.model.node_groups import successor_name
from bot.model.nodes import pool_identity
from bot.model.patches import NODE_GROUP, Target, part_id, split_part
from bot.model.record import Record


class Answers(Record):
    """The parts that people have skipped or declined, each keyed by `lasting_part`."""

    skipped: Mapping[str, str] = field(default_factory=dict)  # who skipped it
    declined: Mapping[str, str] = field(default_factory=dict)  # the URL of what was closed


def lasting_part(part: str) -> str:
    """Return the part's id for every generation of its pool: with no generated suffix."""
    lever, target = split_part(part)
    if target.kind != NODE_GROUP:
        return part
    return part_id(lever, Target(NODE_GROUP, pool_identity(target.name)))


def with_successor(part: str) -> tuple[str, ...]:
    """Return the part's lasting id, and its id on a group that may take over from its own."""
    lever, target = split_part(lasting := lasting_part(part))
    if target.kind != NODE_GROUP:
        return (lasting,)
    return lasting, part_id(lever, Target(NODE_GROUP, successor_name(target.name)))
