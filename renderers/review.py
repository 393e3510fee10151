"""A review for the terminal, as Markdown, and as JSON."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from bot.model.edits import Outcome, Proposal, Refusal
from bot.model.review import PoolReview, Recommendation, Review
from bot.model.text import code, money, visible
from renderers import markdown, pools, terminal
from renderers.edit import diff
from renderers.pull_request import node_table, recommendation_blocks
from renderers.terminal import paragraph

_POOL_HEADER = ("Pool", "Kind", "Nodes", "Today", "Fitted", "Saving")
_POOL_NUMBERS = (2, 3, 4, 5)


def as_text(review: Review, outcomes: Sequence[Outcome] = ()) -> str:
    results = {outcome.pool: outcome.result for outcome in outcomes}
    ranked = pools.by_saving(review.pools)
    blocks = [
        f"{visible(review.cluster)}: {pools.headline(review)}\n{paragraph(pools.inputs(review))}",
        "\n".join(paragraph(note, marker="Note: ") for note in pools.notes(review)),
        terminal.table(_POOL_HEADER, terminal.unquoted(_pool_rows(review)), _POOL_NUMBERS),
    ]
    for pool in ranked:
        if pool.recommendation and not isinstance(results.get(pool.name), Proposal):
            blocks += _recommendation_text(review, pool, pool.recommendation)
    if declined := [f"{pool.name}: {pool.declined}" for pool in ranked if pool.declined]:
        blocks.append(_list("No recommendation", declined))
    for outcome in outcomes:
        blocks += _outcome_text(outcome)
    return markdown.join(blocks)


def as_markdown(review: Review, outcomes: Sequence[Outcome] = ()) -> str:
    results = {outcome.pool: outcome.result for outcome in outcomes}
    blocks = [
        f"# Cluster {code(review.cluster)}",
        f"**{pools.headline(review)}** {pools.inputs(review)}",
        markdown.bullets(pools.notes(review)),
        markdown.table(_POOL_HEADER, _pool_rows(review), _POOL_NUMBERS),
    ]
    for pool in pools.by_saving(review.pools):
        blocks.append(f"## {code(pool.name)}")
        result = results.get(pool.name) if pool.recommendation else None
        if isinstance(result, Proposal):
            blocks += [result.body, markdown.fence(diff(result.edit), "diff")]
            continue
        if pool.recommendation:
            blocks += recommendation_blocks(review, pool, pool.recommendation)
        blocks += [pool.declined or "", f"**No pull request.** {result.message}" if result else ""]
        if pool.fit:
            blocks += [node_table(review, pool), pool.fit.priced_from]
    return markdown.join(blocks)


def as_json(review: Review, outcomes: Sequence[Outcome] = ()) -> str:
    document = msgspec.to_builtins(review) | {"pull_requests": list(map(_outcome_json, outcomes))}
    return msgspec.json.format(msgspec.json.encode(document)).decode()


def _pool_rows(review: Review) -> Iterator[list[str]]:
    for pool in pools.by_saving(review.pools):
        costs = (pool.fit.today_monthly, pool.fit.fitted_monthly) if pool.fit else ()
        today, fitted = [money(cost, review.currency, places=0) for cost in costs] or ["-", "-"]
        saving = money(pools.saving_of(pool), review.currency, 0) if pool.recommendation else "-"
        yield [code(pool.name), pools.KINDS[pool.kind], str(pool.node_count), today, fitted, saving]


def _recommendation_text(review: Review, pool: PoolReview, advice: Recommendation) -> list[str]:
    saving = money(advice.monthly_saving, review.currency, places=0)
    best = money(advice.best_case_monthly_saving, review.currency, places=0)
    changes = terminal.table(
        pools.CHANGE_HEADER, terminal.unquoted(pools.change_rows(advice.changes))
    )
    rows = terminal.unquoted(pools.node_rows(pool, review.currency))
    nodes = terminal.table(pools.NODE_HEADER, rows, pools.NODE_NUMBERS)
    return [
        f"{pools.KINDS[pool.kind]} {visible(pool.name)}: save {saving} a month (best case {best})\n"
        + paragraph(f"{advice.arrives} {advice.effect}", indent=2),
        textwrap.indent(changes, "  "),
        textwrap.indent(nodes, "  "),
        paragraph(pool.fit.priced_from if pool.fit else "", indent=2),
        _list("Risks", advice.risks, indent=2),
        _list("Steps", advice.steps, indent=2),
    ]


def _outcome_text(outcome: Outcome) -> list[str]:
    result = outcome.result
    if isinstance(result, Refusal):
        heading = f"No pull request for {visible(outcome.pool)} ({result.code})"
        return [f"{heading}\n{paragraph(result.message, indent=2)}"]
    rule = "=" * terminal.WIDTH
    return [
        f"{rule}\nPull request: {result.title}\nBranch:       {result.branch}\n{rule}",
        terminal.verbatim(diff(result.edit)).rstrip("\n"),
        terminal.rendered(result.body),
    ]


def _outcome_json(outcome: Outcome) -> dict[str, Any]:
    result = outcome.result
    if isinstance(result, Refusal):
        return {"pool": outcome.pool, "refused": result.code, "message": result.message}
    return {
        "pool": outcome.pool,
        "refused": None,
        "message": result.edit.message,
        "verified": result.edit.verified,
        "branch": result.branch,
        "title": result.title,
        "body": result.body,
        "files": [file.path for file in result.edit.files],
        "diff": diff(result.edit),
    }


def _list(title: str, items: Sequence[str], indent: int = 0) -> str:
    return "\n".join([" " * indent + title, *(paragraph(item, indent + 2, "- ") for item in items)])
