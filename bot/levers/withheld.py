"""Which parts stay out of a pool's proposals, because of what people have answered."""

from collections.abc import Collection, Iterable, Sequence

from bot.model.answers import Answers, lasting_part
from bot.model.notes import Note
from bot.model.patches import Part, part_name
from bot.model.text import code

SKIPPED, DECLINED = "skipped", "declined"

Withheld = dict[str, Note]  # by `lasting_part`


def withheld(answers: Answers, pull_requests: Iterable[Sequence[Part]]) -> Withheld:
    """Return the parts to leave out, given those of each pull request if nobody had answered.

    A declined part goes only to let others come. If there are none it stays in the proposal, whose
    pull request stays closed, so that its box on the dashboard can bring it back.
    """
    held = {
        part: _note(SKIPPED, part, f"was skipped by {code(login)}")
        for part, login in answers.skipped.items()
    }
    for parts in pull_requests:
        held = _with_dependants(held, parts)
        declined = {
            part: _note(DECLINED, part, f"was in {answers.declined[part]}, which a person closed")
            for part in _ids(parts)
            if part in answers.declined
        }
        more = _with_dependants(declined | held, parts)
        if not _ids(parts) <= more.keys():
            held = more
    return held


def is_answer(notes: Collection[Note]) -> bool:
    """Tell whether people's answers are all that is in a change's way."""
    return bool(notes) and all(note.code in (SKIPPED, DECLINED) for note in notes)


def _ids(parts: Iterable[Part]) -> set[str]:
    return {lasting_part(part.id) for part in parts}


def _with_dependants(held: Withheld, parts: Sequence[Part]) -> Withheld:
    """Add the parts that need a withheld one, with its note. They come after what they need."""
    held = dict(held)
    for part in parts:
        for need in map(lasting_part, part.needs):
            if need in held:
                held.setdefault(lasting_part(part.id), held[need])
    return held


def _note(reason: str, part: str, fate: str) -> Note:
    name = part_name(part)
    text = (
        f"The part {code(name)} {fate}. To have it back, with what needs it, comment "
        f"{code(f'/nodeopt unskip {name}')} on the pull request."
    )
    return Note("cost", "notice", reason, text, (name,))
