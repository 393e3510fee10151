"""Several clusters' recommendations for one pool, as one pull request."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from bot.model.edits import Edit, Proposal
from bot.model.nodes import pool_identity
from bot.model.notes import Note
from bot.model.predictions import lone_lever
from bot.model.review import PartReview, PoolReview, Recommendation, Review
from bot.model.text import code, money, names
from renderers import evidence, markdown, pools, pull_request
from renderers.annotations import annotations
from renderers.document import Block, Bullets, Folded, Section, Series, Table
from renderers.names import branch_for, slug
from renderers.page import PagePart, fitted

_WORDS_FOR_RISKS = 30  # at least, before a table is shown unfolded


class ClusterAdvice(NamedTuple):
    review: Review
    pool: PoolReview
    advice: Recommendation


def joint_title(members: Sequence[ClusterAdvice]) -> str:
    return f"Save {_total(members)} a month on {_where(members)}{_how(members)}"


def joint_proposal(leader: str, members: Sequence[ClusterAdvice], edit: Edit) -> Proposal | None:
    """Describe an edit that the clusters share, on the `leader`'s branch.

    Return None if their predictions, which the description hides, would take over half its room.
    """
    by_name = {member.review.cluster: member for member in members}
    others = {name: pull_request.prediction_of(*member) for name, member in by_name.items()}
    prediction = others.pop(leader)
    hidden = msgspec.json.encode({name: replace(others[name], note_keys=()) for name in others})
    room = markdown.ROOM - len(hidden) * 4 // 3  # as Base64
    if room < markdown.ROOM // 2:
        return None
    _, pool, advice = by_name[leader]
    changes = tuple(dict.fromkeys(change for member in members for change in member.advice.changes))
    subject = f"Let {_where(members)} run on cheaper nodes{_how(members)}"
    unverified = "" if edit.verified else pull_request.NOT_VERIFIED
    is_draft = any(member.advice.draft for member in members)
    restarts = _by_cluster(members, lambda advice: [advice.restarts])
    warning = markdown.warning([*restarts[:1], *pull_request.draft_warnings(is_draft, edit)])
    opening = _opening(members, warning)
    folds = _folds(members, edit)
    return Proposal(
        edit=edit,
        prediction=prediction,
        branch=branch_for(leader, pool, advice),
        title=joint_title(members),
        body=pull_request.laid_out([warning, *opening], _notes(members), folds, room),
        commit_message=pull_request.commit_message(subject, changes),
        check_title=f"Saves {_total(members)} a month{unverified}",
        check_summary=fitted([PagePart([*restarts, *opening, _verified(members, edit)])], level=3),
        annotations=annotations(edit, pool.kind, changes),
        draft=is_draft or not edit.verified,
        others=others,
    )


def _total(members: Sequence[ClusterAdvice]) -> str:
    saving = sum((member.advice.monthly_saving for member in members), Decimal(0))
    return money(saving, members[0].review.currency, 0)


def _where(members: Sequence[ClusterAdvice]) -> str:
    pool, clusters = members[0].pool, [slug(member.review.cluster) for member in members]
    which = " and ".join(clusters) if len(clusters) < 3 else f"{len(clusters)} clusters"
    return f"{pools.KINDS[pool.kind]} {slug(pool_identity(pool.name))} in {which}"


def _how(members: Sequence[ClusterAdvice]) -> str:
    return pools.with_lever(lone_lever(members[0].advice.levers))


def _opening(members: Sequence[ClusterAdvice], warning: str) -> list[Block]:
    """Return what comes before the risks. The tables are folded if they leave those no room."""
    pool, currency = members[0].pool, members[0].review.currency
    arrives = _by_cluster(members, lambda advice: [advice.arrives])
    effects = _by_cluster(members, lambda advice: [advice.effect])
    restarts = _by_cluster(members, lambda advice: [advice.restarts])
    saving = (
        f"**Saves about {_total(members)} a month** on {pools.KINDS[pool.kind]} {code(pool.name)} "
        f"in {len(members)} clusters that share its source."
    )
    running_pods = f"**Running pods:** {effects[0]}"
    if len(effects) > 1:
        review, _, advice = max(members, key=lambda member: member.advice.pods_moved)
        worst = f"in {code(review.cluster)}, which has the most evictions"
        running_pods = f"**Running pods** {worst}: {advice.effect}"
    text: list[Block] = [saving, f"**When:** {arrives[0]}", running_pods]
    if max(len(arrives), len(effects), len(restarts)) > 1:
        text.append(
            Folded("What happens in each cluster", [Bullets([*restarts, *effects, *arrives])])
        )
    rows = [
        [
            code(review.cluster),
            ", ".join(code(part.name) for part in advice.parts),
            money(advice.monthly_saving, currency, 0),
        ]
        for review, _, advice in members
    ]
    clusters: Block = Table(("Cluster", "Parts", "Saves"), rows, right=(2,))
    parts = pull_request.parts_table(_parts(members), currency)

    def is_too_long() -> bool:
        return pull_request.words_left([warning, *text, clusters, parts]) < _WORDS_FOR_RISKS

    if is_too_long():
        clusters = Folded("The clusters, and the saving in each", [clusters])
    if is_too_long() and isinstance(parts, Table):
        parts = Folded("Its parts", [parts])
    return [*text, clusters, parts]


def _parts(members: Sequence[ClusterAdvice]) -> list[PartReview]:
    """Return each part once for each form that it takes, with its saving in all those clusters."""
    parts: dict[object, PartReview] = {}
    savings: dict[object, Decimal] = defaultdict(Decimal)
    for member in members:
        for part in member.advice.parts:
            form = (part.name, part.changes)
            savings[form] += part.monthly_saving or 0
            parts[form] = replace(part, monthly_saving=savings[form])
    return list(parts.values())


def _notes(members: Sequence[ClusterAdvice]) -> list[Note]:
    """Return each cluster's notes, and once what several have in common."""
    notes = {note.text: note for member in members for note in member.advice.notes}
    texts = _by_cluster(members, lambda advice: [note.text for note in advice.notes])
    return [replace(note, text=text) for note, text in zip(notes.values(), texts, strict=True)]


def _by_cluster(
    members: Sequence[ClusterAdvice], texts_of: Callable[[Recommendation], Iterable[str]]
) -> list[str]:
    """Return each text once. One that is not true of all the clusters names its own."""
    clusters: dict[str, set[str]] = defaultdict(set)
    for review, _, advice in members:
        for text in filter(None, texts_of(advice)):
            clusters[text].add(review.cluster)
    return [
        text if len(own) == len(members) else f"In {names(own)}: {text}"
        for text, own in clusters.items()
    ]


def _folds(members: Sequence[ClusterAdvice], edit: Edit) -> list[Folded]:
    def fold(title: str, blocks_of: Callable[[ClusterAdvice], Sequence[Block]]) -> Folded:
        sections = [Section(code(member.review.cluster), blocks_of(member)) for member in members]
        return Folded(title, [Series(sections)])

    steps = Bullets(_by_cluster(members, lambda advice: advice.steps), markdown.UNTICKED)
    ways_back = _by_cluster(members, lambda advice: [advice.way_back])
    return [
        Folded(pull_request.STEPS, [steps, Series(ways_back)]),
        fold(
            "Every field that changes", lambda member: [pools.change_table(member.advice.changes)]
        ),
        fold("The nodes", lambda member: evidence.nodes(*member)),
        fold("The saving and the prices", lambda member: evidence.savings(*member)),
        Folded("What was verified", [_verified(members, edit)]),
    ]


def _verified(members: Sequence[ClusterAdvice], edit: Edit) -> Series:
    brief = replace(edit, message="")
    sections = (
        Section(code(review.cluster), evidence.checks(review, advice, brief))
        for review, _, advice in members
    )
    return Series([f"Each cluster was judged on its own reports. {edit.message}", *sections])
