"""A recommendation as a pull request: branch, title, commit, description and check run."""

from bot.model.changes import Value, values_of
from bot.model.edits import Edit, Proposal
from bot.model.nodes import pool_identity
from bot.model.offers import Offer
from bot.model.review import PoolReview, Recommendation, Review
from bot.model.text import code, money
from renderers import evidence, footer, markdown, pools
from renderers.annotations import annotations
from renderers.document import Block, Bullets, Folded, Section, Table
from renderers.gist import gist
from renderers.names import bare, branch_of, slug
from renderers.page import Part, fitted

_MOST_ROWS = 60
_DRAFT = "**This is a draft.** Do not merge it as it stands: follow the steps."
_UNVERIFIED = (
    "**This edit is not verified.** nodeopt could not prove that it changes the pool as below, "
    "and nothing else. Check that before you merge; the evidence below says why."
)
_FOOTER = f"Closing this means no: it comes back only if the change differs. {footer.COMMANDS}"


def proposal(review: Review, pool: PoolReview, edit: Edit) -> Proposal:
    """No text holds the time, so that a day with no news leaves the pull request untouched."""
    advice = pool.recommendation
    assert advice is not None
    subject = f"{pools.KINDS[pool.kind]} {slug(pool_identity(pool.name))} in {slug(review.cluster)}"
    saving = money(advice.monthly_saving, review.currency, places=0)
    changes = (f"- {bare(change.field)}: {_bare(change.after)}" for change in advice.changes)
    warnings = _warnings(review, pool, advice, edit)
    said = [*warnings, advice.arrives, advice.effect, advice.way_back]
    doubt = pools.FOREIGN_BILL_CAVEAT if review.bill_warning else ""
    unverified = "" if edit.verified else "; edit not verified"
    return Proposal(
        edit=edit,
        offer=Offer(
            pool.name,
            pool.kind,
            advice.changes,
            advice.monthly_saving,
            review.currency,
            advice.way_back,
            gist([*said, *advice.risks, *advice.steps]),
            lacked=tuple(sorted({need.kind for need in review.needs})),
        ),
        branch=branch_of(review.cluster, pool.kind, pool.name),
        title=f"Save {saving} a month on {subject}{doubt}",
        body=_description(review, pool, advice, edit),
        commit_message="\n".join([f"Let {subject} run on cheaper nodes", "", *changes]),
        draft=advice.draft,
        check_title=f"Saves {saving} a month{doubt}{unverified}",
        check_summary=_check_summary(review, pool, advice, edit),
        annotations=annotations(edit, pool.kind, advice.changes),
    )


def _warnings(review: Review, pool: PoolReview, advice: Recommendation, edit: Edit) -> list[str]:
    applies = {
        advice.effect: pool.kind == "nodegroup",
        _DRAFT: advice.draft,
        _UNVERIFIED: not edit.verified,
        pools.bill_warning(review): True,
    }
    return [warning for warning, does in applies.items() if warning and does]


def _description(review: Review, pool: PoolReview, advice: Recommendation, edit: Edit) -> str:
    warnings = _warnings(review, pool, advice, edit)
    decision: list[Block] = [
        markdown.warning(warnings),
        *_overview(review, pool, advice, with_effect=advice.effect not in warnings),
        Section("Risks", [Bullets(advice.risks)]),
        Section("Steps", [Bullets(advice.steps, markdown.UNTICKED)]),
        Section("The way back", [advice.way_back]),
    ]
    folds = [
        Folded("Today's and the fitted nodes", evidence.nodes(review, pool)),
        Folded("The saving, the best case and the prices", evidence.savings(review, pool)),
        Folded("What was verified, and on what data", evidence.checks(review, pool, edit)),
    ]
    parts = [
        Part(decision, weight=8),
        Part(["### Evidence"]),
        *(Part([fold], most=_MOST_ROWS) for fold in folds),
    ]
    return fitted([*parts, Part(["---", _FOOTER])], level=3)


def _check_summary(review: Review, pool: PoolReview, advice: Recommendation, edit: Edit) -> str:
    """GitHub documents neither alerts nor charts for check runs."""
    sections = [
        Section("Saving", evidence.savings(review, pool)),
        Section("Nodes", evidence.nodes(review, pool)),
        Section("Verification", evidence.checks(review, pool, edit)),
    ]
    opening = [
        _DRAFT if advice.draft else None,
        pools.bill_warning(review),
        *_overview(review, pool, advice),
    ]
    return fitted([Part(opening), *(Part([each], most=_MOST_ROWS) for each in sections)], level=3)


def _overview(
    review: Review, pool: PoolReview, advice: Recommendation, with_effect: bool = True
) -> list[Block]:
    saving = money(advice.monthly_saving, review.currency, places=0)
    where = f"{pools.KINDS[pool.kind]} {code(pool.name)} in cluster {code(review.cluster)}"
    return [
        f"**Saves about {saving} a month** on {where}.",
        f"**When:** {advice.arrives}",
        f"**Running nodes:** {advice.effect}" if with_effect else None,
        Table(pools.CHANGE_HEADER, pools.change_rows(advice.changes)),
    ]


def _bare(value: Value) -> str:
    return ", ".join(map(bare, values_of(value)))
