"""The bot's comments. No line starts with outside text, or with a command."""

from collections.abc import Collection, Sequence
from datetime import datetime

from bot.model.board import PoolOutcome, Status
from bot.model.holds import Explanation
from bot.model.ledger import Hold
from bot.model.text import code, money
from renderers import document, markdown
from renderers.holds import explanation_blocks

_MOST_ROWS = 30
_COMMANDS = (
    ("recheck", "Reviews the cluster again, and says what changed"),
    ("explain NODE", "Says why that node is still there"),
    ("ignore", "Closes this pool's pull request, and opens no other for the pool"),
    ("snooze 30d", "The same, for some days or weeks, up to a year"),
    ("help", "Shows this table"),
)


def help_text(is_understood: bool) -> str:
    rows = [[f"`/nodeopt {command}`", effect] for command, effect in _COMMANDS]
    return markdown.join(
        [
            None if is_understood else "That is not a command that nodeopt knows.",
            markdown.table(("Comment", "Effect"), rows),
            "A command needs write access, and a line of its own. On the dashboard, name the "
            "pool: `/nodeopt snooze 30d POOL`.",
        ]
    )


def which_pool(verb: str, pool: str | None, found: int) -> str:
    if pool is None:
        return f"Name the pool here, as in `/nodeopt {verb} POOL`."
    if found:
        return (
            f"Several pools are named {code(pool)}. Comment on the pull request or the dashboard."
        )
    return f"The last review has no pool named {code(pool)}."


def hold(held: Hold) -> str:
    if held.until:
        return f"It is snoozed until {held.until:%Y-%m-%d}, as {code(held.by)} asked."
    return f"It is ignored, as {code(held.by)} asked."


def closing(reason: str) -> str:
    return (
        f"Closing this. {reason}\n\nThis does not count as a no: the change may be proposed again."
    )


def failure(message: str) -> str:
    """A failure's message can quote a cluster, a repository or GitHub."""
    return f"The last review could not finish: {code(message)}"


def explanation(cluster: str, found: Explanation, reported_at: datetime | None) -> str:
    when = f", by its report of {reported_at:%Y-%m-%d %H:%M} UTC" if reported_at else ""
    first, *rest = explanation_blocks(found)
    blocks = [f"In {code(cluster)}{when}, {first}", *rest]
    return markdown.within_limit(document.as_markdown([each], _MOST_ROWS, 3) for each in blocks)


def held(pools: Sequence[PoolOutcome]) -> str:
    now = (f"Pool {code(each.pool)}: {each.message}" for each in pools)
    return " ".join(["Done.", *now, "Its box on the dashboard undoes that."])


def rechecked(cluster: str, problems: Sequence[str], changes: Sequence[str]) -> str:
    said = f"Reviewed {code(cluster)} again." + ("" if changes else " Nothing changed.")
    items = document.as_markdown([document.Bullets([*problems, *changes])], _MOST_ROWS)
    return markdown.within_limit(filter(None, [said, items]))


def news(
    pools: Sequence[PoolOutcome],
    earlier: Sequence[PoolOutcome],
    written: Collection[str],
    currency: str | None,
) -> list[str]:
    """A line for each pool whose status, saving or pull request has changed."""
    before = {each.branch: each for each in earlier}

    def standing(pool: PoolOutcome | None) -> tuple[Status, str | None]:
        saving = pool.monthly_saving if pool else None
        status = pool.outcome if pool else Status.DECLINED
        return status, None if saving is None else money(saving, currency, 0)

    lines = []
    for pool in pools:
        (was, old), (status, new) = standing(before.get(pool.branch)), standing(pool)
        if pool.branch in written or (was, old) != (status, new):
            moved = f"The saving is {new} a month, and was {old}." if old and new != old else None
            parts = [f"Pool {code(pool.pool)}:", pool.message, new and moved, pool.url]
            lines.append(" ".join(filter(None, parts)))
    return lines
