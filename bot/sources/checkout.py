"""A user's own git checkout."""

import os
import subprocess
from pathlib import Path

from bot.model.edits import Checkout, Edit, RepositoryName
from bot.model.errors import InputError

_ORIGIN = "refs/remotes/origin/"


def open_checkout(path: Path) -> Checkout:
    """The checkout that holds `path`. What it knows of `origin` is as old as its last fetch."""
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
    for change in edit.files:
        path = edit.checkout.root / change.path
        try:
            if path.read_bytes() != change.before:
                raise InputError(f"{path} changed while the edit was being made. Try again.")
            path.write_bytes(change.after)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def tracked_paths(root: Path) -> list[str]:
    return [path for path in git_text(root, "ls-files", "-z").split("\0") if path]


def _under(refs: list[str], prefix: str) -> set[str]:
    return {ref.removeprefix(prefix) for ref in refs if ref.startswith(prefix)}


def git_text(folder: Path, *arguments: str) -> str:
    return os.fsdecode(git_bytes(folder, *arguments)).removesuffix("\n")


def git_bytes(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """What git prints, or nothing if it fails."""
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise InputError(f"Reading {folder} needs git. Install it.") from error
    return done.stdout if done.returncode == 0 else b""
