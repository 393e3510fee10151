"""What every format has in common: something that is deployed whole, and can be rendered."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from bot.model.edits import FileChange
from bot.sources.documents import Object
from bot.sources.files import Files
from bot.sources.refusals import Place
from bot.sources.unreadable import check_readable

# New text for some files of a checkout, by path. The checkout itself is never written.
Edited = Mapping[str, str]


class Unit(Protocol):
    """A folder of manifests, a release or an overlay, for one cluster."""

    @property
    def files(self) -> Files: ...

    @property
    def place(self) -> Place:
        """Where the unit is declared."""

    @property
    def description(self) -> str:
        """For a sentence: "the Helm release `pools`"."""

    def reads(self) -> frozenset[str]:
        """Every path whose text can change what it renders."""

    def render(self, edited: Edited) -> Sequence[Object]:
        """Raises `Refused` when it cannot be rendered."""


def text_of(files: Files, path: str, edited: Edited) -> str:
    return edited[path] if path in edited else files.read(path)


def file_changes(files: Files, edited: Edited) -> tuple[FileChange, ...]:
    for path in edited:
        check_readable(files, path)
    return tuple(
        FileChange(path, files.content(path), files.content(path, text))
        for path, text in sorted(edited.items())
    )
