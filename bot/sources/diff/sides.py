"""The two sides of a change, as folders to render.

Both are today's base branch, with the changed files as they were where the change began and as
they are now. So a cluster that has begun to read a file since then is seen, and what others have
merged meanwhile is not blamed on the change.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from bot.model.difference import Difference
from bot.model.edits import Changeset, Checkout, Version
from bot.model.record import Record
from bot.model.report import ClusterReport
from bot.sources.diff.repositories import Only, difference_of

_UNREAD_SUFFIXES = (
    *(".md", ".mdx", ".rst", ".adoc", ".pdf", ".png", ".jpg", ".jpeg", ".gif", ".svg"),
    *(".go", ".java", ".kt", ".rs", ".rb", ".c", ".h", ".cs", ".css", ".jsx", ".tsx"),
)


def may_be_rendered(path: str) -> bool:
    """Tell whether a chart or a module could read a file: all but prose, pictures and programs."""
    return not path.lower().endswith(_UNREAD_SUFFIXES)


def may_change_pools(paths: Iterable[str]) -> bool:
    return any(may_be_rendered(path) and not path.startswith(".github/") for path in paths)


class SideFolders(Record):
    """A change laid out on disk, to be compared for any number of clusters."""

    before: Path
    after: Path
    paths: tuple[str, ...]  # that differ

    def difference(
        self,
        base: Checkout,
        checkouts: Sequence[Checkout],
        report: ClusterReport,
        only: Only = None,
    ) -> Difference:
        """Return what the change does. `base` is the one among `checkouts` that it will join."""
        before, after = (
            [replace(own, root=root) if own == base else own for own in checkouts]
            for root in (self.before, self.after)
        )
        return difference_of(report, before, after, self.paths, only)


def scratch_beside(base: Checkout) -> tempfile.TemporaryDirectory[str]:
    """Make a folder for the sides. It is beside the base, whose files they share by hard links."""
    return tempfile.TemporaryDirectory(dir=base.root.parent)


def lay_out(changeset: Changeset, base: Checkout, scratch: str) -> SideFolders:
    """Write both sides of the change into the scratch folder."""
    before, after = (Path(scratch).resolve() / name for name in ("before", "after"))
    for root, files in ((before, changeset.before), (after, changeset.after)):
        shutil.copytree(base.root, root, symlinks=True, copy_function=os.link)
        write_files(root, files)
    return SideFolders(before, after, tuple(changeset.after))


def difference_made_by(
    changeset: Changeset, base: Checkout, checkouts: Sequence[Checkout], report: ClusterReport
) -> Difference:
    """Return what a change does to one cluster."""
    with scratch_beside(base) as scratch:
        return lay_out(changeset, base, scratch).difference(base, checkouts, report)


def write_files(root: Path, files: Mapping[str, Version | None]) -> None:
    """Write the files, or delete them for None. Each is replaced, since the base may share it."""
    for path in files:
        if _is_plain(target := root / path) and (target.is_symlink() or target.is_file()):
            target.unlink()
    for path, version in files.items():
        if version and _is_plain(target := root / path):
            _write(target, version)


def _is_plain(path: Path) -> bool:
    """Tell whether no link or `..` leads there, so that nothing is written outside."""
    return path.name != ".." and os.path.realpath(path.parent) == str(path.parent)


def _write(path: Path, version: Version) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():  # it gives way to a file
        shutil.rmtree(path)
    if version.is_link:
        path.symlink_to(os.fsdecode(version.content))
    else:
        path.write_bytes(version.content)
