"""What every format has in common: something that is deployed whole, and can be rendered."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from bot.model.edits import FileChange
from bot.sources.documents import Object
from bot.sources.files import Files
from bot.sources.formats.goals import Alternatives, Goal
from bot.sources.refusals import Place
from bot.sources.unreadable import check_readable

# New text for some files of a checkout, by path. The checkout itself is never written.
Edited = Mapping[str, str]


class Renderable(Protocol):
    """A folder of manifests, a release, an overlay or a Terraform resource, for one cluster."""

    files: Files  # the checkout that may be edited
    place: Place  # where the unit is declared

    @property
    def description(self) -> str:
        """For a sentence: "the Helm release `pools`"."""

    def paths(self) -> Sequence[str]:
        """Return every file whose text can change what it renders, the strongest first."""

    def render(self, edited: Edited) -> Sequence[Object]:
        """Return its objects. Raises `Refused` when it cannot be rendered."""

    def reads(self) -> frozenset[str]:
        return frozenset(self.paths())

    def may_change_with(self, edited: Edited) -> bool:
        """Tell, without rendering it, whether the edit reaches anything that it is given."""
        return not self.reads().isdisjoint(edited)

    def place_at(self, position: int) -> Place:
        """Return where one of the rendered objects is written, as nearly as that is known."""
        return self.place

    def overrides(self, goal: Goal, edited: Edited) -> Iterator[Alternatives]:
        """Yield the edits that only this format knows of, such as a new key or a patch."""
        return iter(())

    def is_general(self, path: str) -> bool:
        """Tell whether a file looks meant for every cluster, though no other is seen to read it."""
        return False

    def why_not_deployed(self, path: str) -> str | None:
        """Say why a change to this file alone would not be deployed, and the cure."""
        return None


def text_of(files: Files, path: str, edited: Edited) -> str:
    return edited[path] if path in edited else files.read(path)


def version_of(unit: Renderable, edited: Edited) -> frozenset[tuple[str, str]]:
    """Return the part of an edit that can bear on the unit: its own files, and new ones."""
    known, own = unit.files.paths, unit.paths()
    return frozenset(
        (path, text) for path, text in edited.items() if path in own or path not in known
    )


def file_changes(files: Files, edited: Edited) -> tuple[FileChange, ...]:
    """Return the edit in each file's own encoding. A file with no text left is deleted."""
    changes = []
    for path, text in sorted(edited.items()):
        check_readable(files, path)
        before = files.content(path) if path in files.paths else None
        changes.append(FileChange(path, before, files.content(path, text) if text else None))
    return tuple(changes)
