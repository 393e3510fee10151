"""Git repositories made from a dict of files."""

import os
import subprocess
from pathlib import PurePath

from bot.model.edits import Changeset
from bot.sources.diff.sides import lay_out, scratch_beside
from bot.sources.reach import reach_of

ORIGIN = "https://github.com/example-org/infra"

_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.org",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.org",
}


def git(root, *args, stdin=None):
    """What git prints. The machine's own git settings play no part."""
    words = ["git", "-C", root, *args]
    done = subprocess.run(words, input=stdin, capture_output=True, env=os.environ | _ENVIRONMENT)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def write_files(root, files):
    """Text is written byte for byte. A `Path` makes a symbolic link to it."""
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, PurePath):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def make_repository(root, files, origin=ORIGIN, branch="main"):
    """A checkout with one commit."""
    write_files(root, files)
    git(root, "init", "--quiet", "--initial-branch", branch)
    if origin:
        git(root, "remote", "add", "origin", origin)
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--allow-empty", "--message", "Start")
    return root


def reach_in(report, edit, scope, base):
    with scratch_beside(base) as scratch:
        sides = lay_out(Changeset.of(edit.files), base, scratch)
        return reach_of(sides, scope, base, [base], report)
