"""A review for the terminal, as Markdown, and as JSON."""

from collections.abc import Sequence
from typing import Any

import msgspec

from bot.model.edits import Outcome, Proposal, Refusal
from bot.model.predictions import lone_lever
from bot.model.review import PoolReview, Recommendation, Review
from bot.model.text import code, count, listed, money
from renderers import blockers, capacity, document, findings, markdown, pools, terminal, volumes
from renderers.document import Block, Bullets, Section
from renderers.edit import diff, shown_diff

_SHORT_ROWS = 5
_SHORT_POOLS = 12
_SHORT_RECOMMENDATIONS = 3
_MARKDOWN_ROWS = 50


def as_text(review: Review, outcomes: Sequence[Outcome] = (), everything: bool = False) -> str:
    def cut(most: int) -> int | None:
        return None if everything else most

    recommendations = _recommendations(review, outcomes)
    rest = _details(review) if everything else [_what_else(review, bool(outcomes))]
    return markdown.join(
        [
            document.as_text(
                _summary(review, outcomes, is_brief=not everything), cut(_SHORT_POOLS)
            ),
            document.as_text(recommendations[: cut(_SHORT_RECOMMENDATIONS)]),
            document.as_text([*_highlights(review), *rest], cut(_SHORT_ROWS)),
            *(block for outcome in outcomes for block in _outcome_text(outcome)),
        ]
    )


def as_markdown(review: Review, outcomes: Sequence[Outcome] = (), everything: bool = False) -> str:
    blocks = [
        *_summary(review, outcomes),
        *_recommendations(review, outcomes),
        *map(_outcome_section, outcomes),
        *_highlights(review),
        *_details(review),
    ]
    page = document.as_markdown(blocks, None if everything else _MARKDOWN_ROWS)
    return markdown.join([f"# Cluster {code(review.cluster)}", page])


def as_json(review: Review, outcomes: Sequence[Outcome] = ()) -> str:
    return document.as_json(
        msgspec.to_builtins(review) | {"pull_requests": list(map(_outcome_json, outcomes))}
    )


def _summary(review: Review, outcomes: Sequence[Outcome], is_brief: bool = False) -> list[Block]:
    return [
        f"{pools.headline(review)} {_next_action(review, outcomes)}",
        pools.bill_warning(review),
        pools.cost_table(pools.by_saving(review.pools), review.currency),
        f"{pools.size(review)}. {pools.data_ages(review)}",
        Bullets(pools.notes(review)),
        pools.levers_section(review, is_brief=is_brief),
    ]


def _next_action(review: Review, outcomes: Sequence[Outcome]) -> str:
    if outcomes:
        return f"Next: read the change to {code(outcomes[0].pool)} below."
    if best := next((pool for pool in pools.by_saving(review.pools) if pool.recommendation), None):
        return f"Next: change {code(best.name)} as below."
    if step := pools.next_step(review.opportunities, review.currency):
        return f"Next: {step}."
    if review.fixes and (frees := review.fixes[0].frees_monthly):
        amount = money(frees, review.currency, 0)
        return f"Next: unblock {code(review.fixes[0].subject)}, which frees {amount} a month."
    return "Next: add `--bill` for prices." if review.currency is None else ""


def _recommendations(review: Review, outcomes: Sequence[Outcome]) -> list[Block]:
    """Show the recommendations that no pull request describes."""
    proposed = {
        (outcome.pool, outcome.levers, outcome.share)
        for outcome in outcomes
        if isinstance(outcome.result, Proposal)
    }
    return [
        _recommendation(review, pool, recommendation)
        for pool in pools.by_saving(review.pools)
        for recommendation in pool.proposals
        if (pool.name, recommendation.levers, recommendation.share) not in proposed
    ]


def _recommendation(review: Review, pool: PoolReview, recommendation: Recommendation) -> Section:
    saving = money(recommendation.monthly_saving, review.currency, places=0)
    best = money(recommendation.best_case_monthly_saving, review.currency, places=0)
    how = pools.with_lever(lone_lever(recommendation.levers)) + pools.for_team(recommendation.share)
    return Section(
        f"Save {saving} a month on {code(pool.name)}{how} (best case {best})",
        [
            f"{recommendation.arrives} {pools.effect_of(recommendation)}",
            pools.with_the_others(recommendation, review.currency),
            pools.change_table(recommendation.changes),
            *pools.fit_blocks(pool, recommendation, review.currency),
            Section("Risks", [Bullets(recommendation.risks)]),
            Section("Steps", [Bullets(recommendation.steps)]),
            Section("The way back", [recommendation.way_back or None]),
        ],
    )


def _highlights(review: Review) -> list[Block]:
    # A row about its disks does not say why a pool gets no proposal.
    rows = (item for item in review.opportunities if item.lever != "disks")
    held_back = {item.pool for item in rows if item.status != "proposed"}
    declined = [
        f"{code(pool.name)}: {pool.declined}"
        for pool in pools.by_saving(review.pools)
        if pool.declined and pool.name not in held_back
    ]
    return [
        Section("No recommendation", [Bullets(declined)]),
        blockers.fixes_section(review),
        blockers.soft_holders_section(review),
        Section("Findings", [Bullets([findings.line(*pair) for pair in findings.ranked(review)])]),
    ]


def _details(review: Review) -> list[Block]:
    currency = review.currency
    return [
        blockers.unsafe_section(review),
        blockers.held_nodes_section(review),
        blockers.blockers_section(review),
        capacity.balance_section(review.balance, currency, [pool.balance for pool in review.pools]),
        capacity.interruptions_section(review.interruptions),
        volumes.volumes_section(review.volumes, review.storage_classes, currency),
        *(
            Section(
                f"Pool {code(pool.name)}",
                [
                    pools.settings_table(pool),
                    *(() if pool.recommendation else pools.fit_blocks(pool, None, currency)),
                    capacity.balance_section(pool.balance, currency),
                    capacity.interruptions_section(pool.interruptions),
                    capacity.nodes_section(pool.nodes),
                ],
            )
            for pool in review.pools
        ),
    ]


def _what_else(review: Review, shows_edits: bool) -> str:
    counts = {
        "held node": len(review.held_nodes),
        "unsafe eviction": len(review.unsafe_evictions),
        "volume": len(review.volumes),
    }
    parts = [count(number, noun) for noun, number in counts.items() if number]
    parts += ["the purchase balance", "Spot interruptions"]
    repo = "" if shows_edits else ", and `--repo DIR` shows the edits"
    return (
        f"`--all` shows every row, and {listed(parts)}. "
        f"`nodeopt explain NODE` says why one node is still there{repo}."
    )


def _outcome_section(outcome: Outcome) -> Section:
    result = outcome.result
    if isinstance(result, Refusal):
        subject = code(outcome.pool) + pools.with_lever(lone_lever(outcome.levers))
        subject += pools.for_team(outcome.share)
        return Section(f"No pull request for {subject} ({result.code})", [result.message])
    return Section(
        f"Pull request: {result.title}",
        [result.body, markdown.fence(shown_diff(result.edit), "diff")],
    )


def _outcome_text(outcome: Outcome) -> list[str]:
    result = outcome.result
    if isinstance(result, Refusal):
        return [document.as_text([_outcome_section(outcome)])]
    rule = "=" * terminal.WIDTH
    return [
        f"{rule}\nPull request: {result.title}\nBranch:       {result.branch}\n{rule}",
        terminal.verbatim(shown_diff(result.edit)).rstrip("\n"),
        terminal.rendered(result.body),
    ]


def _outcome_json(outcome: Outcome) -> dict[str, Any]:
    result = outcome.result
    subject = {"pool": outcome.pool, "levers": outcome.levers, "share": outcome.share}
    if isinstance(result, Refusal):
        return {**subject, "refused": result.code, "message": result.message}
    return {
        **subject,
        "refused": None,
        "message": result.edit.message,
        "verified": result.edit.verified,
        "draft": result.draft,
        "branch": result.branch,
        "title": result.title,
        "body": result.body,
        "files": [file.path for file in result.edit.files],
        "diff": diff(result.edit),
    }
