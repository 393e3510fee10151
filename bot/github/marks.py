"""What we leave on commits and descriptions, to know our own work again without a database."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

import msgspec

from bot.github.git import Commit
from bot.model.edits import Edit, Proposal
from bot.model.record import Record

_MARKER = re.compile(r"<!-- nodeopt change=(?P<change>\w+) text=(?P<text>\w+) -->")
_TRAILERS = re.compile(
    r"(?P<sealed>.*^Nodeopt-Edit: (?P<edit>\w+))\s+Nodeopt-Seal: (?P<seal>\w+)\s*",
    re.DOTALL | re.MULTILINE,
)


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:20]


def edit_id(edit: Edit) -> str:
    """Differs whenever a byte of an edited file does, before or after."""
    return digest(edit.checkout.branch, sorted((f.path, f.before, f.after) for f in edit.files))


def change_id(edit: Edit) -> str:
    """Only the lines added and removed, so it outlives other people's work in the same file."""
    changes = []
    for file in edit.files:
        before, after = Counter(file.before.splitlines()), Counter(file.after.splitlines())
        added, removed = after - before, before - after
        changes.append((file.path, sorted(added.elements()), sorted(removed.elements())))
    return digest(edit.checkout.branch, sorted(changes))


class Marker(Record):
    """The hidden first line of a description."""

    change: str
    text: str  # of what we wrote, so that a person ticking a box is not news

    @classmethod
    def of(cls, proposal: Proposal) -> Self:
        return cls(change_id(proposal.edit), digest(proposal.title, proposal.body))

    @classmethod
    def read(cls, body: str) -> Self | None:
        match = _MARKER.match(body)
        return cls(match["change"], match["text"]) if match else None

    def __str__(self) -> str:
        return f"<!-- nodeopt change={self.change} text={self.text} -->"


def sealed_message(proposal: Proposal, tree: str, parents: Sequence[str]) -> str:
    text = f"{proposal.commit_message.strip()}\n\nNodeopt-Edit: {edit_id(proposal.edit)}"
    return f"{text}\nNodeopt-Seal: {_seal(text, tree, parents)}\n"


def sealed_edit(commit: Commit) -> str | None:
    """The `edit_id` of a commit that is just as we made it; None for a person's.

    The author is no guide: an amended, squashed or rebased commit keeps it. Each breaks the seal.
    """
    match = _TRAILERS.fullmatch(commit.message)
    parents = [parent.sha for parent in commit.parents]
    if match and match["seal"] == _seal(match["sealed"], commit.tree.sha, parents):
        return match["edit"]
    return None


def _seal(text: str, tree: str, parents: Sequence[str]) -> str:
    return digest(text.split(), tree, parents)  # GitHub may tidy a message's white space
