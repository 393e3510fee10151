"""A note on each run of edited lines, saying what it does. GitHub shows these as plain text."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from bot.model.changes import CONSOLIDATE_AFTER, EXISTS, POLICY, Change, copies_in, values_of
from bot.model.edits import Annotation, Edit
from bot.model.encoding import decode_leniently
from bot.model.labels import requirement_named
from bot.model.patches import NODE_GROUP
from bot.model.review import PoolKind
from bot.model.text import listed
from renderers.names import bare

_MOST = 50  # in one request to GitHub
_LONGEST_TITLE = 255
_MOST_VALUES = 20

_WORD = re.compile(r"[\w.-]+")
_LIMITS = {"NotIn": "not", "Gt": "above", "Gte": "at least", "Lt": "below", "Lte": "at most"}
_POLICIES = {
    "WhenEmpty": "Karpenter removes only empty nodes.",
    "WhenEmptyOrUnderutilized": (
        "Karpenter also removes or replaces underused nodes, and evicts their pods to do so."
    ),
}


def annotations(edit: Edit, kind: PoolKind, changes: Sequence[Change]) -> tuple[Annotation, ...]:
    runs = [
        (file.path, *run)
        for file in edit.files
        if file.after is not None  # a deleted file has no line to put a note on
        for run in changed_runs(decode_leniently(file.before or b""), decode_leniently(file.after))
    ]
    named = [[change for change in changes if _shows(change, words)] for *_, words in runs]
    # A chart or module may spell a change its own way, as `useSpot: true`.
    unnamed = [change for change in changes if not any(change in some for some in named)]

    new = copies_in(changes)

    def note(path: str, first: int, last: int, some: Sequence[Change]) -> Annotation:
        if any(change.target in new for change in some):
            title = f"Adds {listed(map(bare, new))}"[:_LONGEST_TITLE]
            return Annotation(path, first, last, "notice", title, "The merge replaces no node.")
        if gone := [bare(change.target) for change in some if change.field == EXISTS]:
            title = f"Removes {listed(gone)}"[:_LONGEST_TITLE]
            return Annotation(path, first, last, "warning", title, "Its nodes go at once.")
        fields = listed(dict.fromkeys(bare(change.name) for change in some))
        return Annotation(
            path,
            first,
            last,
            "warning" if any(_is_a_groups(change, kind) for change in some) else "notice",
            f"Changes {fields}"[:_LONGEST_TITLE],
            "\n".join(dict.fromkeys(_meaning(change, kind) for change in some[:_MOST_VALUES])),
        )

    return tuple(
        note(path, first, last, some or unnamed or changes)
        for (path, first, last, _), some in zip(runs[:_MOST], named, strict=False)
    )


def changed_runs(old: str, new: str) -> Iterator[tuple[int, int, set[str]]]:
    """Yield the first and last line of each run after the edit, and the words that it gains."""
    # git ends a line at LF and nowhere else.
    before, after = (text.removesuffix("\n").split("\n") for text in (old, new))
    if not old and new:
        before = []  # or its one empty line would match a blank one
    for tag, old_start, old_end, start, end in SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":
            first = min(start + 1, len(after))  # a deletion is noted on the line that follows it
            yield (
                first,
                max(first, end),
                _words(after[start:end]) - _words(before[old_start:old_end]),
            )


def _words(lines: Sequence[str]) -> set[str]:
    return set(_WORD.findall(" ".join(lines).lower()))


def _shows(change: Change, words: set[str]) -> bool:
    return any(value.lower() in words for value in _added(change))


def _is_a_groups(change: Change, kind: PoolKind) -> bool:
    return change.target.startswith(f"{NODE_GROUP}/") if change.target else kind == "nodegroup"


def _meaning(change: Change, kind: PoolKind) -> str:
    field, after = bare(change.field), _said(values_of(change.after))
    was = f" It was {_said(values_of(change.before))}." if change.before else ""
    if change.target and not _is_a_groups(change, kind):
        return (
            f"Sets {bare(change.name)} to {after}.{was}"
            if after
            else f"Removes {bare(change.name)}."
        )
    if kind == "nodegroup":
        return f"Sets {field} to {after}.{was} Terraform replaces the group, and all its nodes."
    if change.field == POLICY:
        return _POLICIES.get(after, f"Karpenter consolidates by the policy {after}.") + was
    if change.field == CONSOLIDATE_AFTER:
        return f"Karpenter may consolidate a node once its pods have not changed for {after}.{was}"
    entry = requirement_named(change.field)
    if limit := _LIMITS.get(entry.operator):
        values = _said(values_of(change.after), "or")
        return f"Karpenter launches only nodes whose {bare(entry.key)} is {limit} {values}.{was}"
    if change.before and set(values_of(change.before)) < set(values_of(change.after)):
        return (
            f"Karpenter may also launch nodes whose {field} is {_said(_added(change), 'or')}. "
            "Today's values stay allowed, so no running node drifts."
        )
    return (
        f"Karpenter may launch nodes whose {field} is {_said(values_of(change.after), 'or')}.{was}"
    )


def _added(change: Change) -> list[str]:
    return [value for value in values_of(change.after) if value not in values_of(change.before)]


def _said(values: Sequence[str], joint: str = "and") -> str:
    return listed(map(bare, values), _MOST_VALUES).replace(" and ", f" {joint} ")
