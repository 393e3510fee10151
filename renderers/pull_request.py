"""A recommendation as a pull request: branch, title, commit, description and check run."""

from bot.model.changes import Value, values_of
from bot.model.edits import Edit, Proposal
from bot.model.nodes import pool_identity
from bot.model.offers import Offer, lone_lever
from bot.model.review import PoolReview, Recommendation, Review
from bot.model.text import code, money
from renderers import evidence, footer, markdown, pools
from renderers.annotations import annotations
from renderers.document import Block, Bullets, Folded, Section, Table
from renderers.names import bare, branch_of, slug
from renderers.page import Part, fitted

_MOST_ROWS = 60
_DRAFT = "**This is a draft.** Do not merge it as it stands: follow the steps."
_UNVERIFIED = (
    "**This edit is not verified.** nodeopt could not prove that it changes the pool as below, "
    "and nothing else. Check that before you merge; the evidence below says why."
)
_FOOTER = f"Closing this means no: it comes back only if the change differs. {footer.COMMANDS}"


def proposal(review: Review, pool: PoolReview, advice: Recommendation, edit: Edit) -> Proposal:
    """Describe one of a pool's proposals. No text holds the time, so a quiet day changes none."""
    lever = lone_lever(advice.levers)
    subject = f"{pools.KINDS[pool.kind]} {slug(pool_identity(pool.name))} in {slug(review.cluster)}"
    saving = money(advice.monthly_saving, review.currency, places=0)
    changes = (f"- {bare(change.field)}: {_bare(change.after)}" for change in advice.changes)
    unverified = "" if edit.verified else "; edit not verified"
    how = pools.with_lever(lever)
    return Proposal(
        edit=edit,
        offer=Offer(
            pool.name,
            pool.kind,
            advice.changes,
            advice.monthly_saving,
            review.currency,
            advice.way_back,
            parts=tuple(part.id for part in advice.parts),
            note_keys=_note_keys(advice, edit),
            pool_saving=pools.saving_of(pool) if len(pool.proposals) > 1 else None,
            other_pools=advice.other_pools,
        ),
        branch=branch_of(review.cluster, pool.kind, pool.name, lever),
        title=f"Save {saving} a month on {subject}{how}",
        body=_description(review, pool, advice, edit),
        commit_message="\n".join([f"Let {subject} run on cheaper nodes{how}", "", *changes]),
        draft=advice.draft or not edit.verified,
        check_title=f"Saves {saving} a month{unverified}",
        check_summary=_check_summary(review, pool, advice, edit),
        annotations=annotations(edit, pool.kind, advice.changes),
    )


def _note_keys(advice: Recommendation, edit: Edit) -> tuple[str, ...]:
    """List what the reader is told, whatever its words and figures. A new key is news."""
    codes = {note.code for note in advice.notes}
    if advice.pods_moved:
        codes.add("evicts-pods")
    if not edit.verified:
        codes.add("unverified")
    risks = (note for note in advice.notes if note.level != "step")
    subjects = {f"{note.code}:{subject}" for note in risks for subject in note.subjects}
    return (*sorted(codes), *sorted(subjects))


def _warnings(review: Review, pool: PoolReview, advice: Recommendation, edit: Edit) -> list[str]:
    warnings = [
        advice.effect if _replaces_nodes(pool) else None,
        _DRAFT if advice.draft else None,
        None if edit.verified else _UNVERIFIED,
    ]
    return list(filter(None, warnings))


def _replaces_nodes(pool: PoolReview) -> bool:
    """An edit to a NodePool only widens, and one to a group replaces it."""
    return pool.kind == "nodegroup"


def _description(review: Review, pool: PoolReview, advice: Recommendation, edit: Edit) -> str:
    decision: list[Block] = [
        markdown.warning(_warnings(review, pool, advice, edit)),
        *_overview(review, pool, advice, with_effect=not _replaces_nodes(pool)),
        Section("Risks", [Bullets(advice.risks)]),
        Section("Steps", [Bullets(advice.steps, markdown.UNTICKED)]),
        Section("The way back", [advice.way_back]),
    ]
    folds = [
        Folded("Today's and the fitted nodes", evidence.nodes(review, pool, advice)),
        Folded("The saving, the best case and the prices", evidence.savings(review, pool, advice)),
        Folded("What was verified, and on what data", evidence.checks(review, advice, edit)),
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
        Section("Saving", evidence.savings(review, pool, advice)),
        Section("Nodes", evidence.nodes(review, pool, advice)),
        Section("Verification", evidence.checks(review, advice, edit)),
    ]
    opening = [
        _DRAFT if advice.draft else None,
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
