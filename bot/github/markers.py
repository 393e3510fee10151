"""What we leave on commits and descriptions, to know our own work after a crash."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import msgspec
from msgspec.structs import replace

from bot.github.git import Commit
from bot.model.bounds import is_figure
from bot.model.edits import Edit, Proposal
from bot.model.ledger import PublishedState
from bot.model.migrations import with_parts
from bot.model.predictions import Prediction
from bot.model.record import Record

WITHDRAWN = " - autoclosed"  # ends the title of a pull request that we closed

_NOTE_KEY_BYTES = 2_500  # in a marker, which shares the limit on a description
_MARKER = re.compile(r"<!-- nodeopt offer=([A-Za-z0-9+/=]+) -->")
_TRAILERS = re.compile(
    r"(?P<sealed>.*^Nodeopt-Edit: (?P<files>\w+)-(?P<lines>\w+))\s+Nodeopt-Seal: (?P<seal>\w+)\s*",
    re.DOTALL | re.MULTILINE,
)


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:20]


class EditId(Record):
    files: str  # differs whenever a byte of an edited file does, before or after
    lines: str  # of those added and removed, so it outlives other work in the same file

    @classmethod
    def of(cls, edit: Edit) -> "EditId":
        files = sorted((file.path, file.before, file.after) for file in edit.files)
        lines = [(path, _gained(old, new), _gained(new, old)) for path, old, new in files]
        return cls(digest(edit.checkout.branch, files), digest(edit.checkout.branch, lines))


def _gained(old: bytes | None, new: bytes | None) -> list[bytes] | None:
    """Return the lines that `new` adds, or None if it is absent: deleting is not emptying."""
    if new is None:
        return None
    return sorted((Counter(new.splitlines()) - Counter((old or b"").splitlines())).elements())


def described(proposal: Proposal, repository_id: int) -> PublishedState:
    edit = proposal.edit
    return PublishedState(
        prediction=proposal.prediction,
        target=f"{repository_id}:{edit.checkout.branch}",
        files=tuple(file.path for file in edit.files),
        lines=EditId.of(edit).lines,
        text=digest(proposal.title, proposal.body),
        basis=digest(edit.verified, [(file.path, file.before) for file in edit.files]),
        draft=proposal.draft,
        others=dict(proposal.others),
    )


def marker(description: PublishedState) -> str:
    """Return the hidden first line of a description. Only the ledger has every note key."""
    keys = description.prediction.note_keys
    lengths = accumulate(len(msgspec.json.encode(key)) for key in keys)
    kept = keys[: sum(length <= _NOTE_KEY_BYTES for length in lengths)]
    short = replace(
        description,
        prediction=replace(description.prediction, note_keys=kept),
        others={name: replace(other, note_keys=()) for name, other in description.others.items()},
    )
    return f"<!-- nodeopt offer={base64.b64encode(msgspec.json.encode(short)).decode()} -->"


def read_marker(body: str) -> PublishedState | None:
    match = _MARKER.match(body)
    if not match:
        return None
    try:  # anyone with write access can edit it
        found = msgspec.json.decode(base64.b64decode(match[1]), type=PublishedState)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    is_sound = all(map(_has_sound_figures, (found.prediction, *found.others.values())))
    return with_parts(found) if is_sound else None


def _has_sound_figures(prediction: Prediction) -> bool:
    figures = (
        prediction.monthly_saving,
        prediction.fitted_monthly,
        prediction.pool_saving,
        prediction.stake,
    )
    return all(is_figure(figure) for figure in figures if figure is not None)


def sealed_message(proposal: Proposal, tree: str, parents: Sequence[str]) -> str:
    edit = EditId.of(proposal.edit)
    text = f"{proposal.commit_message.strip()}\n\nNodeopt-Edit: {edit.files}-{edit.lines}"
    return f"{text}\nNodeopt-Seal: {_seal(text, tree, parents)}\n"


def sealed_edit(commit: Commit) -> EditId | None:
    """Return the edit of a commit that is just as we made it, or None for a person's.

    The author is no guide: an amended, squashed or rebased commit keeps it. Each breaks the seal.
    """
    match = _TRAILERS.fullmatch(commit.message)
    parents = [parent.sha for parent in commit.parents]
    if match and match["seal"] == _seal(match["sealed"], commit.tree.sha, parents):
        return EditId(match["files"], match["lines"])
    return None


def _seal(text: str, tree: str, parents: Sequence[str]) -> str:
    return digest(text.split(), tree, parents)  # GitHub may tidy a message's white space
