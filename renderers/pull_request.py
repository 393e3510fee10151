"""A recommendation as a pull request: branch, title, commit, description and check run."""

import re
from collections.abc import Sequence

from bot.model.changes import Value
from bot.model.edits import Edit, Proposal
from bot.model.nodes import pool_identity
from bot.model.offers import Offer
from bot.model.review import Fit, PoolReview, Recommendation, Review
from bot.model.text import code, count, money, names
from renderers import markdown, pools
from renderers.names import branch_of, slug

_MOST_KEPT_ROWS = 25


def proposal(review: Review, pool: PoolReview, edit: Edit) -> Proposal:
    """No text holds the time, so that a day with no news leaves the pull request untouched."""
    advice, fit = pool.recommendation, pool.fit
    assert advice is not None
    assert fit is not None
    subject = f"{pools.KINDS[pool.kind]} {slug(pool_identity(pool.name))} in {slug(review.cluster)}"
    saving = money(advice.monthly_saving, review.currency, places=0)
    changes = (f"- {_bare(change.field)}: {_bare(change.after)}" for change in advice.changes)
    source = markdown.join(["### Source", edit.message])
    return Proposal(
        edit=edit,
        offer=Offer(
            pool.name,
            pool.kind,
            advice.changes,
            advice.monthly_saving,
            review.currency,
            advice.way_back,
            lacked=tuple(sorted({need.kind for need in review.needs})),
        ),
        branch=branch_of(review.cluster, pool.kind, pool.name),
        title=f"Save {saving} a month on {subject}",
        body=markdown.within_limit(
            [
                *_overview(review, pool, advice),
                markdown.folded("Today's and the fitted nodes", _nodes(review, pool, fit)),
                markdown.folded("How the source was found and checked", edit.message),
                "Comment `/nodeopt recheck` for a new review.",
            ]
        ),
        commit_message="\n".join([f"Let {subject} run on cheaper nodes", "", *changes]),
        draft=advice.draft,
        check_title=f"Saves {saving} a month",
        check_summary=markdown.within_limit(
            [advice.effect, _placement(fit), "### Nodes", _nodes(review, pool, fit), source]
        ),
    )


def _overview(review: Review, pool: PoolReview, advice: Recommendation) -> list[str]:
    saving = money(advice.monthly_saving, review.currency, places=0)
    where = f"{pools.KINDS[pool.kind]} {code(pool.name)} in cluster {code(review.cluster)}"
    replaces = pool.kind == "nodegroup"
    not_yet = " Do not merge it as it stands: follow the steps." if advice.draft else ""
    return [
        f"> [!WARNING]\n> {advice.effect}{not_yet}" if replaces else "",
        f"**Saves about {saving} a month** on {where}. {advice.arrives}",
        "" if replaces else f"**Running nodes:** {advice.effect}",
        markdown.table(pools.CHANGE_HEADER, pools.change_rows(advice.changes)),
        "### Risks",
        markdown.bullets(advice.risks),
        "### Steps",
        markdown.bullets(advice.steps, "- [ ]"),
    ]


def _node_table(review: Review, pool: PoolReview) -> str:
    rows = pools.node_rows(pool, review.currency)
    return markdown.table(pools.NODE_HEADER, rows, pools.NODE_NUMBERS)


def _nodes(review: Review, pool: PoolReview, fit: Fit) -> str:
    assert pool.recommendation is not None
    best = money(pool.recommendation.best_case_monthly_saving, review.currency, places=0)
    explanation = (
        "The forecast replays the autoscaler's own moves, and gives the saving. The fitted set "
        f"packs the pods afresh, and gives the best case: {best} a month. {pools.pricing(fit)}"
    )
    rows = [[code(k.node), code(k.pod) if k.pod else "", k.why] for k in fit.kept[:_MOST_KEPT_ROWS]]
    kept = markdown.table(("Node that stays", "Pod", "Why"), rows) if rows else None
    more = len(fit.kept) - len(rows)
    return markdown.join(
        [_node_table(review, pool), explanation, kept, f"And {more} more." if more else None]
    )


def _placement(fit: Fit) -> str:
    pods = sum(len(node.pods) for node in fit.nodes)
    staying = {kept.node for kept in fit.kept}
    stay = f" These nodes stay as they are: {names(staying)}." if staying else ""
    return (
        f"All {count(pods, 'pod')} have a place in the fitted set, by our copy of the scheduler's "
        f"rules, with room left for DaemonSets.{stay}"
    )


def _bare(value: Value) -> str:
    values: Sequence[str] = [value] if isinstance(value, str) else value
    return ", ".join(re.sub(r"[^A-Za-z0-9_./-]", "?", each) for each in values)
