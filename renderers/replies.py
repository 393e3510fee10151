"""The bot's comments. No line starts with outside text, or with a command."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from bot.model.answers import lasting_part
from bot.model.blockers import Explanation
from bot.model.board import PoolOutcome, Status, Tick
from bot.model.ledger import Ledger, Request, Snooze
from bot.model.patches import part_name
from bot.model.text import code, money, names
from renderers import document, markdown
from renderers.blockers import explanation_blocks
from renderers.names import slug
from renderers.pools import with_lever

_MOST_ROWS = 30
_COMMANDS = (
    ("recheck", "Reviews the cluster again, or plans your own pull request again"),
    ("explain NODE", "Says why that node is still there"),
    ("skip PART", "Rebuilds this pull request without that part, and without what needs it"),
    ("unskip PART", "Lets a part that was skipped or closed be proposed again"),
    ("ignore", "Closes this pool's pull requests, and opens no other for the pool"),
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
        words = "snooze 30d" if verb == "snooze" else verb
        return f"Name the pool here, as in `/nodeopt {words} POOL`."
    if found:
        return (
            f"Several pools are named {code(pool)}. Comment on the pull request or the dashboard."
        )
    return f"The last review has no pool named {code(pool)}."


def which_part(verb: str, name: str | None, parts: Sequence[str]) -> str:
    """Answer a `skip` or an `unskip` that names none of `parts`, which are ids."""
    if not parts and verb == "skip":
        return "This pull request has no part to skip. To decline it, close it."
    if not parts:
        return "No part of this pool is skipped or declined."
    wrong = f"There is no part {code(name)} to {verb}." if name else "Name one part."
    known = [code(own) for own in dict.fromkeys(map(part_name, parts))]
    return _with_list(f"{wrong} Comment `/nodeopt {verb}` followed by one of these:", known)


def on_our_pull_request(verb: str) -> str:
    return f"Comment `/nodeopt {verb} PART` on nodeopt's pull request for that part."


def skipped(
    request: Request, ledger: Ledger, pools: Sequence[PoolOutcome], changes: Sequence[str]
) -> str:
    """Answer a `skip` or an `unskip`, with what the review then did."""
    part, name = lasting_part(request.parts[0]), part_name(request.parts[0])
    if (part in ledger.answers().skipped) != (request.verb == "skip"):
        return f"Nothing changed: a later request for {code(name)} stands."
    said = f"The part {code(name)} may be proposed again."
    if request.verb == "skip":
        undo = code(f"/nodeopt unskip {name}")
        said = f"Skipping {code(name)}, and what needs it. To undo that, comment {undo}."
    stuck = (Status.EDITED, Status.HELD, Status.FAILED, Status.REFUSED)
    unbuilt = [
        f"This pull request has not been rebuilt. {row.message}"
        for row in pools
        if row.branch == request.branch and row.outcome in stuck
    ]
    return _with_list(said, [*unbuilt, *changes])


def about_cluster(cluster: str, key: str, comment: str) -> tuple[str, str]:
    """Return the key and the text of one cluster's comment on a joint pull request."""
    return f"{key}-{slug(cluster)}", f"In the cluster {code(cluster)}:\n\n{comment}"


def hold(held: Snooze) -> str:
    if held.until:
        return f"The pool is snoozed until {held.until:%Y-%m-%d}, as {code(held.by)} asked."
    return f"The pool is ignored, as {code(held.by)} asked."


def closing(reason: str, status: Status) -> str:
    said = f"Closing this pull request. {reason}"
    if status is Status.IGNORED:
        return said
    return f"{said}\n\nThis does not count as a no: the change may be proposed again."


def not_introduced(refusals: Mapping[str, str], has_teams: bool) -> str:
    """Say which labels and reviewers GitHub refused, each with GitHub's reason."""
    said = "GitHub refused some of this pull request's labels or reviewers."
    if has_teams:
        said += (
            " A team needs access to the repository, and the App needs the organization "
            "permission `members: read`, which `nodeopt doctor` checks."
        )
    items = [f"Could not {action}: {code(cause)}" for action, cause in refusals.items()]
    return _with_list(said, items)


def failure(message: str) -> str:
    """Report a failed review. Its message is quoted, since it can hold outside text."""
    return f"The last review could not finish: {code(message)}"


def explanation(cluster: str, found: Explanation, reported_at: datetime | None) -> str:
    when = f", by its report of {reported_at:%Y-%m-%d %H:%M} UTC" if reported_at else ""
    first, *rest = explanation_blocks(found)
    blocks = [f"In {code(cluster)}{when}, {first}", *rest]
    return markdown.within_limit(document.as_markdown([block], _MOST_ROWS, 3) for block in blocks)


def held(held: Snooze | None, pools: Sequence[PoolOutcome], problems: Sequence[str]) -> str:
    """Answer an `ignore` or a `snooze`."""
    if held is None:
        return "Nothing changed: a later request for the pool stands, or the snooze is over."
    if all(row.tick is Tick.UNIGNORE for row in pools):
        until = f" before {held.until:%Y-%m-%d}" if held.until else ""
        which = names({row.pool for row in pools}) or "the pool"
        return (
            f"Done: nodeopt opens no pull request for {which}{until}. "
            "To undo that, tick the pool's box on the dashboard."
        )
    failed = [row.message for row in pools if row.outcome is Status.FAILED]
    said = f"{hold(held)} An open pull request stays open until a review can close it."
    return _with_list(said, [*problems, *failed])


def rechecked(cluster: str, problems: Sequence[str], changes: Sequence[str]) -> str:
    said = f"Reviewed {code(cluster)} again." + ("" if changes or problems else " Nothing changed.")
    return _with_list(said, [*problems, *changes])


def planned(title: str | None) -> str:
    if title is None:
        return "This pull request is closed, so there is nothing to plan."
    return f"Planned it again: **{title}.** The `nodeopt / plan` check has the details."


def _with_list(said: str, items: Sequence[str]) -> str:
    listing = document.as_markdown([document.Bullets(items)], _MOST_ROWS)
    return markdown.within_limit(filter(None, [said, listing]))


def news(
    pools: Sequence[PoolOutcome],
    earlier: Sequence[PoolOutcome],
    written: Collection[str],
    currency: str | None,
) -> list[str]:
    """Return a line for each pool whose status, saving or pull request has changed."""
    before = {row.branch: row for row in earlier}

    def standing(pool: PoolOutcome | None) -> tuple[Status, str | None]:
        saving = pool.monthly_saving if pool else None
        status = pool.outcome if pool else Status.DECLINED
        return status, None if saving is None else money(saving, currency, 0)

    lines = []
    for pool in pools:
        (was, old), (status, new) = standing(before.get(pool.branch)), standing(pool)
        if pool.branch in written or (was, old) != (status, new):
            moved = f"The saving is {new} a month, and was {old}." if old and new != old else None
            subject = f"Pool {code(pool.pool)}{with_lever(pool.lever)}:"
            parts = [subject, pool.message, new and moved, pool.url]
            lines.append(" ".join(filter(None, parts)))
    return lines
