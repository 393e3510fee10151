"""A user's own git checkout."""

import os
import subprocess
from pathlib import Path

from bot.model.edits import Checkout, Edit, RepositoryName
from bot.model.errors import InputError

_ORIGIN = "refs/remotes/origin/"


def open_checkout(path: Path) -> Checkout:
    """The checkout that holds `path`. What it knows of `origin` is as old as its last fetch."""
    top = _git(path, "rev-parse", "--show-toplevel")
    if not top:
        raise InputError(f"{path} is not a git checkout that git can read. Clone the repository.")
    root = Path(top)
    branch = _git(root, "symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")
    refs = _git(root, "for-each-ref", "--format=%(refname)").splitlines()
    names = _under(refs, "refs/heads/") | _under(refs, _ORIGIN) | {branch}
    branches = frozenset(names - _under(refs, "refs/tags/") - {"HEAD", ""})
    default = _git(root, "symbolic-ref", "--quiet", f"{_ORIGIN}HEAD").removeprefix(_ORIGIN)
    usual = (name for name in ("main", "master") if name in branches)
    return Checkout(
        root=root,
        repository=RepositoryName.from_url(_git(root, "remote", "get-url", "origin")),
        branch=branch or "HEAD",
        default_branch=default or next(usual, branch),
        branches=branches,
        commit=_git(root, "rev-parse", "--quiet", "--verify", "HEAD") or None,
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
    return [path for path in _git(root, "ls-files", "-z").split("\0") if path]


def _under(refs: list[str], prefix: str) -> set[str]:
    return {ref.removeprefix(prefix) for ref in refs if ref.startswith(prefix)}


def _git(folder: Path, *arguments: str) -> str:
    """What git prints, or nothing if it fails."""
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise InputError(f"Reading {folder} needs git. Install it.") from error
    return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else ""
