"""A user's own git checkout."""

import os
import subprocess
from pathlib import Path

from bot.model.edits import Checkout, Edit, FileChange, RepositoryName
from bot.model.errors import InputError

_ORIGIN = "refs/remotes/origin/"


def open_checkout(path: Path) -> Checkout:
    """Return the checkout that holds `path`. What it knows of `origin` is as of its last fetch."""
    top = git_text(path, "rev-parse", "--show-toplevel")
    if not top:
        raise InputError(f"{path} is not a git checkout that git can read. Clone the repository.")
    root = Path(top)
    branch = git_text(root, "symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")
    refs = git_text(root, "for-each-ref", "--format=%(refname)").splitlines()
    names = _under(refs, "refs/heads/") | _under(refs, _ORIGIN) | {branch}
    branches = frozenset(names - _under(refs, "refs/tags/") - {"HEAD", ""})
    default = git_text(root, "symbolic-ref", "--quiet", f"{_ORIGIN}HEAD").removeprefix(_ORIGIN)
    usual = (name for name in ("main", "master") if name in branches)
    return Checkout(
        root=root,
        repository=RepositoryName.from_url(git_text(root, "remote", "get-url", "origin")),
        branch=branch or "HEAD",
        default_branch=default or next(usual, branch),
        branches=branches,
        commit=git_text(root, "rev-parse", "--quiet", "--verify", "HEAD") or None,
    )


def write_edit(edit: Edit) -> None:
    """Write, create and delete the edit's files, once each is found to be as it was read."""
    root = edit.checkout.root
    for step in (_check_unchanged, _write):
        for change in edit.files:
            try:
                step(root, change)
            except OSError as error:
                raise InputError(f"Cannot write {root / change.path}: {error.strerror}.") from error


def _check_unchanged(root: Path, change: FileChange) -> None:
    path, names = root / change.path, change.path.split("/")
    if "\0" in change.path or not {"", ".", "..", ".git"}.isdisjoint(map(str.lower, names)):
        raise InputError(f"Cannot write {path}: it is not among the checkout's own files.")
    for depth in range(1, len(names) + 1):
        if (link := root.joinpath(*names[:depth])).is_symlink():
            raise InputError(f"Cannot write {path}: {link} is a symbolic link.")
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        content = None
    if content != change.before:
        raise InputError(f"{path} changed while the edit was being made. Try again.")


def _write(root: Path, change: FileChange) -> None:
    path = root / change.path
    if change.after is None:
        path.unlink()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb" if change.before is None else "wb") as file:
        file.write(change.after)


def tracked_paths(root: Path) -> list[str]:
    return [path for path in git_text(root, "ls-files", "-z").split("\0") if path]


def _under(refs: list[str], prefix: str) -> set[str]:
    return {ref.removeprefix(prefix) for ref in refs if ref.startswith(prefix)}


def git_text(folder: Path, *arguments: str) -> str:
    return os.fsdecode(git_bytes(folder, *arguments)).removesuffix("\n")


def git_bytes(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """Return what git prints, or nothing if it fails."""
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise InputError(f"Reading {folder} needs git. Install it.") from error
    return done.stdout if done.returncode == 0 else b""
