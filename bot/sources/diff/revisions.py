"""A change in a user's own checkout: its working tree, against the branch that it will join."""

import os
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec.structs import replace

from bot.model.edits import Changeset, Checkout, RepositoryName, Version
from bot.model.errors import InputError
from bot.sources.checkout import git_bytes, git_text
from bot.sources.diff.sides import may_be_rendered, write_files
from bot.sources.files import KUSTOMIZATIONS, folder_of, folders_above

_FILES_AT_ONCE = 1_000


def as_seen_from(checkout: Checkout, ref: str) -> Checkout:
    """Return the checkout as `ref`'s remote has it. In a fork, that is another repository."""
    full = _full_name(checkout, ref)
    if not full.startswith("refs/remotes/"):
        return checkout
    url = git_text(checkout.root, "remote", "get-url", "--", full.split("/")[2])
    return replace(checkout, repository=RepositoryName.from_url(url) or checkout.repository)


def export_base(checkout: Checkout, ref: str, deployed: Collection[str], into: Path) -> Checkout:
    """Write `ref` out as a plain folder. `deployed` are the revisions that the cluster follows."""
    commit = _commit(checkout, ref)
    into.mkdir()
    every = _entries(checkout.root, commit)
    write_files(into.resolve(), dict.fromkeys(_only_named(every), Version(b"")))
    entries = [(path, facts) for path, facts in every.items() if may_be_rendered(path)]
    for start in range(0, len(entries), _FILES_AT_ONCE):
        write_files(into.resolve(), _versions(checkout.root, entries[start:][:_FILES_AT_ONCE]))
    branch = _branch(checkout, ref, deployed)
    default = checkout.default_branch or branch
    known = checkout.branches | {branch}
    return replace(
        checkout, root=into, branch=branch, default_branch=default, branches=known, commit=commit
    )


def working_changes(checkout: Checkout, ref: str) -> Changeset:
    """Return what has changed since the checkout parted from `ref`, committed or not."""
    root = checkout.root
    if not (start := git_text(root, "merge-base", _commit(checkout, ref), "HEAD")):
        raise InputError(
            f"{root} has no history in common with {ref}. In a shallow clone, run "
            "`git fetch --unshallow`, or check out with `fetch-depth: 0`."
        )
    changed = git_text(root, "diff", "--name-only", "--no-renames", "-z", start, "--")
    new = git_text(root, "ls-files", "--others", "--exclude-standard", "-z")
    paths = sorted({path for path in (changed + new).split("\0") if path and may_be_rendered(path)})
    entries = _entries(root, start)
    before = _versions(root, [(path, entries[path]) for path in paths if path in entries])
    return Changeset(
        {path: before.get(path) for path in paths}, {path: _on_disk(root / path) for path in paths}
    )


def _only_named(paths: Collection[str]) -> list[str]:
    """List the files that bear on no pool, but that a kustomization may need to exist."""
    overlays = {folder_of(path) for path in paths if path.endswith(KUSTOMIZATIONS)}
    unread = (path for path in paths if not may_be_rendered(path))
    return [path for path in unread if not overlays.isdisjoint(folders_above(path))]


def _commit(checkout: Checkout, ref: str) -> str:
    verify = ["rev-parse", "--quiet", "--verify", "--end-of-options", f"{ref}^{{commit}}"]
    if commit := git_text(checkout.root, *verify):
        return commit
    raise InputError(f"{checkout.root} has no branch or commit {ref!r}. Fetch it first.")


def _full_name(checkout: Checkout, ref: str) -> str:
    name = ["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", ref]
    return "" if ref in ("HEAD", "@") else git_text(checkout.root, *name)


def _branch(checkout: Checkout, ref: str, deployed: Collection[str]) -> str:
    """Return the branch of a ref. A commit stands for the branch that the cluster follows."""
    full = _full_name(checkout, ref)
    if full.startswith("refs/heads/"):
        return full.split("/", 2)[2]
    if full.startswith("refs/remotes/"):
        return full.split("/", 3)[3]
    candidates = [checkout.branch, checkout.default_branch, *sorted(checkout.branches)]
    followed = (branch for branch in candidates if branch in deployed)
    return next(followed, checkout.default_branch or checkout.branch)


def _entries(root: Path, commit: str) -> dict[str, list[str]]:
    """Return each file's mode, kind and id."""
    lines = (line.partition("\t") for line in git_text(root, "ls-tree", "-rz", commit).split("\0"))
    return {path: facts.split() for facts, _, path in lines if "blob" in facts}


def _versions(root: Path, entries: Iterable[tuple[str, list[str]]]) -> dict[str, Version]:
    """Read files from git's objects, so that no filter or attribute alters or hides one."""
    wanted = list(entries)
    ids = "".join(f"{blob}\n" for _, (_, _, blob) in wanted)
    output, at, found = git_bytes(root, "cat-file", "--batch", stdin=ids.encode()), 0, {}
    for path, (mode, _, _) in wanted:
        start = output.find(b"\n", at) + 1
        if not (size := output[at:start].rpartition(b" ")[2].strip()).isdigit():
            raise InputError(f"{root} lacks the content of {path}. Clone it whole.")
        found[path] = Version(output[start : start + int(size)], stat.S_ISLNK(int(mode, 8)))
        at = start + int(size) + 1
    return found


def _on_disk(path: Path) -> Version | None:
    try:
        if path.is_symlink():
            return Version(os.fsencode(path.readlink()), is_link=True)
        return Version(path.read_bytes()) if path.is_file() else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
