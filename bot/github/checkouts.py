"""Branches as plain folders.

The tarball is only a quick way to get the bytes: `git archive` drops files marked
`export-ignore` and rewrites others (see `attributes`). The tree says what must be there.
"""

import asyncio
import os
import shutil
import tarfile
import tempfile
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import IO

from bot.github import attributes, git
from bot.github.app import Repository
from bot.github.errors import GitHubError
from bot.github.markers import digest
from bot.model.edits import Checkout, RepositoryName, blob_id
from bot.model.record import Record
from bot.sources.diff.sides import may_be_rendered


class Limits(Record):
    """The most that is fetched of one branch."""

    files: int = 200_000
    total_bytes: int = 2 * 2**30
    files_fetched_singly: int = 1_000  # each costs one of the hour's 5,000 requests


DEFAULT_LIMITS = Limits()

_KEEP = timedelta(hours=26)  # from one daily review to the next
_MOST_ENCODINGS = 8  # each may be tried on every file


async def fetch_checkouts(
    repository: Repository,
    revisions: Iterable[str],
    into: Path,
    limits: Limits = DEFAULT_LIMITS,
    name: RepositoryName | None = None,
) -> list[Checkout]:
    """Fetch the default branch, then each of `revisions` that is a branch.

    `into` is a cache: a commit is fetched once, and its folder goes when it is no longer asked for.
    `name` is what the cluster calls a repository that has been renamed.
    """
    await asyncio.to_thread(_forget_unused, into)
    heads = await git.branch_heads(repository)
    default = repository.default_branch
    if default not in heads:
        raise GitHubError(f"{repository.full_name} has no branch {default}.")
    named = {revision.removeprefix(git.HEADS) for revision in revisions}
    checkouts = []
    for branch in [default, *sorted(named & heads.keys() - {default})]:
        root = await _cached(repository, heads[branch], into, limits)
        checkouts.append(
            Checkout(
                root, name or repository.name, branch, default, frozenset(heads), heads[branch]
            )
        )
    return checkouts


async def _cached(repository: Repository, commit: str, cache: Path, limits: Limits) -> Path:
    root = cache / f"{repository.id}-{digest(commit)}"
    if not await asyncio.to_thread(root.is_dir):
        await asyncio.to_thread(cache.mkdir, parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=cache)
        try:
            fetched = await _fetch(repository, commit, Path(scratch.name), limits)
            # A folder gets its name only when whole. Another review may have got there first.
            with suppress(OSError):
                await asyncio.to_thread(fetched.rename, root)
        finally:
            await asyncio.to_thread(scratch.cleanup)
    await asyncio.to_thread(os.utime, root)
    return await asyncio.to_thread(root.resolve)


def _forget_unused(cache: Path) -> None:
    for folder in cache.glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _KEEP.total_seconds():
                # It loses its name first, or another review could take what is left of it.
                doomed = folder.rename(folder.with_name(f"unused-{uuid.uuid4().hex}"))
                shutil.rmtree(doomed, ignore_errors=True)


async def _fetch(repository: Repository, commit: str, into: Path, limits: Limits) -> Path:
    entries = await _list_files(repository, commit, limits)
    try:
        folder = await asyncio.to_thread(_Folder, into, entries)
        with tempfile.TemporaryFile(dir=into) as tarball:
            await repository.api.download("/tarball/{sha}", tarball, limits.total_bytes, sha=commit)
            await asyncio.to_thread(folder.unpack, tarball, limits.total_bytes)
        await asyncio.to_thread(folder.skip_unread)
        await asyncio.to_thread(folder.copy_from, into.parent.glob(f"{repository.id}-*"))
        if len(folder.missing) > limits.files_fetched_singly:
            raise GitHubError(
                f"{repository.full_name} keeps more than {limits.files_fetched_singly:,} files "
                "out of its archive, or rewrites them there. Narrow export-ignore and "
                "export-subst in its .gitattributes, and run `git add --renormalize .`."
            )
        for entry in list(folder.missing.values()):
            folder.add(entry, await git.read_blob(repository, entry.sha))
        await asyncio.to_thread(folder.make_links)
    except (tarfile.TarError, EOFError, OSError) as error:
        raise GitHubError(
            f"Could not unpack {repository.full_name}: {error}.",
            transient=not isinstance(error, OSError),
        ) from error
    return folder.root


async def _list_files(repository: Repository, commit: str, limits: Limits) -> list[git.TreeEntry]:
    entries = []
    total_bytes = 0
    async for entry in git.walk(repository, (await git.read_commit(repository, commit)).tree.sha):
        if not git.is_plain_path(entry.path):
            raise GitHubError(f"{repository.full_name} holds the unsafe path {entry.path!r}.")
        entries.append(entry)
        total_bytes += entry.size
        if len(entries) > limits.files or total_bytes > limits.total_bytes:
            raise GitHubError(
                f"{repository.full_name} is too large: a branch may hold "
                f"{limits.files:,} files and {limits.total_bytes:,} bytes."
            )
    return entries


class _Folder:
    """A folder that fills with a tree's files. Symlinks come last, so no write follows one."""

    def __init__(self, parent: Path, entries: list[git.TreeEntry]) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        self.root = Path(tempfile.mkdtemp(prefix="checkout-", dir=parent)).resolve()
        self.missing = {entry.path: entry for entry in entries}
        self._links: dict[Path, bytes] = {}

    def unpack(self, tarball: IO[bytes], max_bytes: int) -> None:
        """Take the members that give exactly what the tree lists."""
        tarball.seek(0)
        encodings: list[str] = []
        with tarfile.open(fileobj=tarball, mode="r|gz") as archive:
            for member in archive:
                if member.offset_data + member.size > 2 * max_bytes:  # headers take room too
                    raise GitHubError("GitHub's archive is far larger than the files it lists.")
                if entry := self.missing.get(member.name.partition("/")[2]):
                    archived = _content(archive, member, attributes.largest_archived(entry.size))
                    if entry.path.endswith(".gitattributes"):
                        named = [*encodings, *attributes.declared_encodings(archived)]
                        encodings = list(dict.fromkeys(named))[:_MOST_ENCODINGS]
                    blob = attributes.restored_blob(archived, entry.sha, encodings)
                    if blob is not None:
                        self.add(entry, blob)

    def skip_unread(self) -> None:
        """Leave missing prose, pictures and programs empty. A kustomization may need the name."""
        for entry in list(self.missing.values()):
            if entry.mode != git.SYMLINK_MODE and not may_be_rendered(entry.path):
                self.add(entry, b"")

    def copy_from(self, checkouts: Iterable[Path]) -> None:
        """Take the missing files that another commit's folder has unchanged."""
        for checkout in checkouts:
            for entry in list(self.missing.values()):
                try:
                    content = (checkout / entry.path).read_bytes()
                except OSError:  # not there, or that folder is being deleted
                    continue
                if blob_id(content) == entry.sha:
                    self.add(entry, content)

    def add(self, entry: git.TreeEntry, content: bytes) -> None:
        path = self.root / entry.path
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.mode == git.SYMLINK_MODE:
            self._links[path] = content
        else:
            path.touch(0o755 if entry.mode == git.EXECUTABLE_MODE else 0o644, exist_ok=False)
            path.write_bytes(content)
        del self.missing[entry.path]

    def make_links(self) -> None:
        """Make the links that stay inside. One may lead through another, so all are made first."""
        links = {path: to for path, to in self._links.items() if to and b"\0" not in to}
        for path, target in links.items():
            path.symlink_to(os.fsdecode(target))
        for path in [path for path in links if not self._leads_inside(path)]:
            path.unlink()

    def _leads_inside(self, link: Path) -> bool:
        try:
            return link.resolve(strict=True).is_relative_to(self.root)
        except (OSError, RuntimeError):  # it leads nowhere, or in a circle
            return False


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo, max_bytes: int) -> bytes:
    file = archive.extractfile(member) if member.isfile() else None
    return file.read(max_bytes) if file else os.fsencode(member.linkname)
