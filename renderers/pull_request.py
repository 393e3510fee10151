"""A recommendation as a pull request: branch, title, commit, description and check run."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from bot.model.changes import COPY_OF, EXISTS, Change, copies_in, values_of
from bot.model.edits import Edit, Proposal
from bot.model.nodes import pool_identity
from bot.model.notes import Note
from bot.model.patches import Target
from bot.model.predictions import REMOVAL, Prediction, lone_lever
from bot.model.review import PartReview, PoolReview, Recommendation, Review
from bot.model.text import code, count, listed, money, names
from renderers import evidence, markdown, pools
from renderers.annotations import annotations
from renderers.document import Block, Bullets, Folded, Section, Table, as_markdown
from renderers.names import bare, branch_for, slug
from renderers.page import PagePart, fitted

MOST_WORDS = 250  # before anything is unfolded
NOT_VERIFIED = "; edit not verified"  # ends the title of a check
STEPS = "Steps, and the way back"

_SAVING_IN_TITLE = re.compile(r"^(Save|Spend) \$?[0-9,]+( [A-Z]+)? a month( more)?")
_MOST_ROWS = 60
_MOST_PARTS = 4  # before the table is folded
_MOST_VALUES = 4
_WORDS_OF_FOLDS = 40  # their summaries, and the heading of the risks
_DRAFT = "**This is a draft.** Do not merge it as it stands: follow the steps."
_UNVERIFIED = (
    "**This edit is not verified.** Check that it makes these changes and no other; the evidence "
    "says why nodeopt could not."
)
# No command starts a line, where a bot would take it for one.
_FOOTER = (
    "Closing this declines its parts. Comment `/nodeopt` followed by `skip PART`, `unskip PART`, "
    "`recheck`, `explain NODE`, `ignore`, `snooze 30d` or `help`."
)
# The notices that are particular to a change. Most others come with any saving.
_PARTICULAR = ("spot-interruptions", "no-fallback", "lost-files", "list-prices", "other-proposal")
# By lever, what it does, where that is not to one pool.
_ACTIONS = {
    "spot-to-spot": "let Karpenter shrink Spot nodes",
    "scale-down": "let the Cluster Autoscaler remove fuller nodes",
}


def proposal(review: Review, pool: PoolReview, advice: Recommendation, edit: Edit) -> Proposal:
    """Describe one of a pool's proposals. No text holds the time, so a quiet day changes none."""
    lever = lone_lever(advice.levers)
    saving = money(advice.monthly_saving, review.currency, places=0)
    if lever == REMOVAL:
        first, *rest = (slug(pool_identity(name)) for name in _removed(advice))
        others = f" and {len(rest)} more" if rest else ""
        title = subject = f"Remove the drained node group {first}{others} in {slug(review.cluster)}"
    elif action := _ACTIONS.get(lever or ""):
        title = f"Save {saving} a month in {slug(review.cluster)}: {action}"
        subject = f"{action[0].upper()}{action[1:]} in {slug(review.cluster)}"
    else:
        others = f" and {len(advice.other_pools)} more" if advice.other_pools else ""
        name = f"{pools.KINDS[pool.kind]} {slug(pool_identity(pool.name))}{others}"
        where, how = f"{name} in {slug(review.cluster)}", pools.with_lever(lever)
        title = f"Save {saving} a month on {where}{how}"
        subject = f"Let {where} run on cheaper nodes{how}"
        if pool.kind == "nodegroup" and copies_in(advice.changes):
            title += " (step 1 of 2)"
    check_title = f"Saves {saving} a month"
    if (share := advice.share) and _saves_only_together(advice):
        check_title = "Saves only with other teams' changes"
        title = f"{subject} (for {share.team.short_name}; saves only with other teams)"
    elif share and (share.others or share.team.id):
        title += f" (for {share.team.short_name})"
    return Proposal(
        edit=edit,
        prediction=prediction_of(review, pool, advice, edit.verified),
        branch=branch_for(review.cluster, pool, advice),
        title=title,
        body=_description(review, pool, advice, edit),
        commit_message=commit_message(subject, advice.changes),
        draft=advice.draft or not edit.verified,
        check_title=check_title if edit.verified else check_title + NOT_VERIFIED,
        check_summary=_check_summary(review, pool, advice, edit),
        annotations=annotations(edit, pool.kind, advice.changes),
    )


def repriced_title(title: str, saving: Decimal, currency: str | None) -> str:
    """Return the title with another saving. One that a person has reworded stays as it is."""
    amount = money(abs(saving), currency, places=0)
    claim = f"Save {amount} a month" if saving >= 0 else f"Spend {amount} a month more"
    return _SAVING_IN_TITLE.sub(claim, title)


def prediction_of(
    review: Review, pool: PoolReview, advice: Recommendation, is_verified: bool = True
) -> Prediction:
    """Return what a pull request promises the cluster, and what it tells the reader."""
    return Prediction(
        pool.name,
        pool.kind,
        advice.changes,
        advice.monthly_saving,
        review.currency,
        advice.way_back,
        parts=tuple(part.id for part in advice.parts),
        note_keys=_note_keys(advice, is_verified),
        pool_saving=pools.saving_of(pool) if len(pool.proposals) > 1 else None,
        other_pools=advice.other_pools,
        share=advice.share,
        freed=advice.freed,
        stranded_monthly=advice.stranded_monthly,
    )


def commit_message(subject: str, changes: Sequence[Change]) -> str:
    lines = dict.fromkeys(map(_commit_line, _outline(changes)))
    return "\n".join([subject, "", *lines])


def _saves_only_together(advice: Recommendation) -> bool:
    return advice.share is not None and advice.monthly_saving < 1 <= advice.share.joint_saving


def _removed(advice: Recommendation) -> list[str]:
    return [Target.parse(change.target).name for change in advice.changes if change.field == EXISTS]


def _outline(changes: Sequence[Change]) -> list[Change]:
    """Leave out the fields of a new manifest, which the diff shows better."""
    new = copies_in(changes)
    return [
        change
        for change in changes
        if not (change.target in new and change.field.startswith("spec."))
    ]


def _commit_line(change: Change) -> str:
    if change.field == EXISTS:
        return f"- {bare(change.target)}: removed"
    target = f"{bare(change.target)} " if change.target else ""
    values = ", ".join(map(bare, values_of(change.after))) or "removed"
    return f"- {target}{bare(change.name)}: {values}"


def _note_keys(advice: Recommendation, is_verified: bool) -> tuple[str, ...]:
    """List what the reader is told, whatever its words and figures. A new key is news."""
    codes = {note.code for note in advice.notes}
    if advice.pods_moved:
        codes.add("evicts-pods")
    if not is_verified:
        codes.add("unverified")
    if advice.share:
        codes.update(f"with:{team.id}" for team in advice.share.others)
    risks = (note for note in advice.notes if note.level != "step")
    subjects = {f"{note.code}:{subject}" for note in risks for subject in note.subjects}
    return (*sorted(codes), *sorted(subjects))


def _description(review: Review, pool: PoolReview, advice: Recommendation, edit: Edit) -> str:
    warnings = [
        advice.restarts,
        advice.effect if advice.replaces_group else None,
        *draft_warnings(advice.draft, edit),
    ]
    opening: list[Block] = [
        markdown.warning(warnings),
        _saving(review, pool, advice),
        None if advice.replaces_group else f"**Running pods:** {advice.effect}",
        parts_table(advice.parts, review.currency),
    ]
    folds = [
        Folded(STEPS, [Bullets(advice.steps, markdown.UNTICKED), advice.way_back]),
        Folded("Every field that changes", [pools.change_table(advice.changes)]),
        Folded("The nodes", evidence.nodes(review, pool, advice)),
        Folded("The saving and the prices", evidence.savings(review, pool, advice)),
        Folded("What was verified", evidence.checks(review, advice, edit)),
    ]
    return laid_out(opening, advice.notes, folds)


def draft_warnings(is_draft: bool, edit: Edit) -> list[str | None]:
    return [_DRAFT if is_draft else None, None if edit.verified else _UNVERIFIED]


def laid_out(
    opening: Sequence[Block],
    notes: Sequence[Note],
    evidence_folds: Sequence[Folded],
    most_bytes: int = markdown.ROOM,
) -> str:
    """Show what decides the merge, within `MOST_WORDS`, and fold the rest."""
    risks = [note for note in notes if note.level != "step"]
    shown = list(_within(words_left(opening), [note for note in risks if _is_particular(note)]))
    rest = [note for note in risks if note not in shown]
    folded_risks = [note for note in rest if _is_particular(note)]
    summary = f"{count(len(folded_risks), 'more risk')}, and caveats" if folded_risks else "Caveats"
    folds = [Folded(summary, [Bullets([note.text for note in rest])]), *evidence_folds]
    decision = [*opening, Section("Risks", [Bullets([note.text for note in shown])])]
    parts = [PagePart(decision, weight=8), *(PagePart([fold], most=_MOST_ROWS) for fold in folds)]
    return fitted([*parts, PagePart(["---", _FOOTER])], level=3, room=most_bytes)


def words_left(opening: Sequence[Block]) -> int:
    """Count the words that a description with this opening has left for its risks."""
    return MOST_WORDS - _WORDS_OF_FOLDS - markdown.words_in(as_markdown([*opening, _FOOTER]))


def _is_particular(note: Note) -> bool:
    return note.level == "warning" or note.code in _PARTICULAR


def _within(words: int, notes: Sequence[Note]) -> Iterator[Note]:
    """Yield the first notes, for as long as they fit in that many words."""
    for note in notes:
        words -= markdown.words_in(note.text)
        if words < 0:
            return
        yield note


def _saving(review: Review, pool: PoolReview, advice: Recommendation) -> str:
    saving = money(advice.monthly_saving, review.currency, places=0)
    if removed := _removed(advice):
        move = f"**Finishes the move** from {names(removed)} in cluster {code(review.cluster)}."
        left = f"What is left there costs {saving} a month, until this is applied."
        return f"{move} {left}" if advice.monthly_saving else move
    others = f" and {count(len(advice.other_pools), 'other pool')}" if advice.other_pools else ""
    where = f"{pools.KINDS[pool.kind]} {code(pool.name)}{others} in cluster {code(review.cluster)}"
    alone = f"**Saves about {saving} a month** on {where}."
    when = advice.arrives and f"**When:** {advice.arrives}"
    if _saves_only_together(advice):
        alone, when = f"**Saves nothing by itself** on {where}.", ""
    amounts = " ".join(filter(None, [alone, pools.with_the_others(advice, review.currency)]))
    return markdown.join([amounts, when])


def parts_table(parts: Sequence[PartReview], currency: str | None) -> Block:
    """Tabulate the parts. A row's saving is what it adds to those above, so the rows add up."""

    def row(part: PartReview) -> list[str]:
        saving = "with the others"
        if part.monthly_saving is not None and part.monthly_saving >= 1:
            saving = money(part.monthly_saving, currency, 0)
        return [code(part.name), _gist(part), saving]

    table = Table(("Part", "Change", "Saves"), list(map(row, parts)), right=(2,))
    if len(parts) > _MOST_PARTS:
        return Folded(f"Its {len(parts):,} parts", [table])
    return table


def _gist(part: PartReview) -> str:
    """Say what changes in the part's first object, and how many others change with it."""
    first = part.changes[0].target
    # The part that it builds on has said what is added.
    own = [
        change for change in _outline(part.changes) if not (part.needs and change.field == COPY_OF)
    ]
    phrases = [_phrase(change) for change in own if change.target == first]
    others = {change.target for change in part.changes} - {first}
    more = [f"{count(len(others), 'more object changes', 'more objects change')}"] if others else []
    return "; ".join([*phrases[:_MOST_VALUES], *more])


def _phrase(change: Change) -> str:
    name, before, after = code(change.name), values_of(change.before), values_of(change.after)
    if change.field == COPY_OF:
        return f"{code(change.target)} is added beside {code(change.after)}"
    if change.field == EXISTS:
        return f"{code(change.target)} goes"
    if not after:
        return f"{name} goes"
    if before and set(before) < set(after):
        gained = [code(value) for value in after if value not in before]
        return f"{name} gains {listed(gained, _MOST_VALUES)}"
    return f"{name} becomes {listed(map(code, after), _MOST_VALUES)}"


def _check_summary(review: Review, pool: PoolReview, advice: Recommendation, edit: Edit) -> str:
    """Return the check run's text, with no alert or chart: GitHub documents neither there."""
    sections = [
        Section("Saving", evidence.savings(review, pool, advice)),
        Section("Nodes", evidence.nodes(review, pool, advice)),
        Section("Verification", evidence.checks(review, advice, edit)),
    ]
    opening: list[Block] = [
        _DRAFT if advice.draft else None,
        _saving(review, pool, advice),
        f"**Running pods:** {pools.effect_of(advice)}",
        pools.change_table(advice.changes),
    ]
    return fitted(
        [PagePart(opening), *(PagePart([section], most=_MOST_ROWS) for section in sections)],
        level=3,
    )
