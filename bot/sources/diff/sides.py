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


def difference_made_by(
    changeset: Changeset,
    base: Checkout,
    checkouts: Sequence[Checkout],
    report: ClusterReport,
    only: Only = None,
) -> Difference:
    """Return what a change does. `base` is the one among `checkouts` that it will join."""
    # Beside the base, since the sides share its files by hard links.
    with tempfile.TemporaryDirectory(dir=base.root.parent) as scratch:

        def with_side(name: str, files: Mapping[str, Version | None]) -> list[Checkout]:
            root = Path(scratch).resolve() / name
            shutil.copytree(base.root, root, symlinks=True, copy_function=os.link)
            write_files(root, files)
            return [
                replace(checkout, root=root) if checkout == base else checkout
                for checkout in checkouts
            ]

        before, after = with_side("before", changeset.before), with_side("after", changeset.after)
        return difference_of(report, before, after, list(changeset.after), only)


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
