"""`nodeopt demo`: the real pipeline on a bundled example, with git in place of GitHub."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.options import Format, FormatOption
from bot.cli.review import show
from bot.model.errors import InputError

if TYPE_CHECKING:
    from bot.model.edits import Proposal

EXAMPLE = Path(__file__).with_name("example")
ORIGIN = "https://github.com/example-org/infra.git"

_DESCRIPTIONS = "pull-requests"


def demo(
    folder: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="A new folder for the scratch repository."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Review an example cluster, and make its pull requests as branches of a scratch repository."""
    from bot.cli.inputs import read_inputs
    from bot.model.edits import Proposal
    from bot.sources.checkout import open_checkout

    root = _scratch_repository(folder)
    inputs = read_inputs([EXAMPLE / "cluster.json.gz"], [str(EXAMPLE / "bill.csv.gz")])
    review, outcomes = inputs.review(open_checkout(root))
    show(review, outcomes, output)
    sys.stdout.flush()
    lines = ["", f"The scratch repository is {root}. Each pull request's diff and description:"]
    for outcome in outcomes:
        if isinstance(outcome.result, Proposal):
            description = _open(root, outcome.pool, outcome.result)
            diff = ["git", "-C", str(root), "diff", f"main..{outcome.result.branch}"]
            lines += [f"  {shlex.join(diff)}", f"  {shlex.join(['cat', str(description)])}"]
    print(*lines, sep="\n", file=sys.stderr)


def _scratch_repository(folder: Path | None) -> Path:
    if not shutil.which("git"):
        raise InputError("The demo needs git. Install it.")
    root = (folder or Path(tempfile.mkdtemp(prefix="nodeopt-demo-"))).resolve()
    try:
        root.mkdir(parents=True, exist_ok=True)
        if any(root.iterdir()):
            raise InputError(f"{root} is not empty. Give --dir a new folder.")
    except OSError as error:
        raise InputError(f"Cannot use {root}: {error.strerror}.") from error
    shutil.copytree(EXAMPLE / "infra", root, dirs_exist_ok=True, copy_function=shutil.copyfile)
    _git(root, "init", "--initial-branch=main")
    _git(root, "remote", "add", "origin", ORIGIN)
    _git(root, "add", "--all")
    _git(root, "commit", "--message", "Describe the example's clusters")
    (root / _DESCRIPTIONS).mkdir()
    (root / _DESCRIPTIONS / ".gitignore").write_text("*\n")
    return root


def _open(root: Path, pool: str, proposal: "Proposal") -> Path:
    from bot.sources.checkout import write_edit

    _git(root, "switch", "--create", proposal.branch)
    write_edit(proposal.edit)
    _git(root, "commit", "--all", "--message", proposal.commit_message)
    _git(root, "switch", "main")
    description = root / _DESCRIPTIONS / f"{pool}.md"
    description.write_text(f"# {proposal.title}\n\n{proposal.body}\n", encoding="utf-8")
    return description


def _git(root: Path, *arguments: str) -> None:
    """With none of the user's settings, hooks or signing keys."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    author = ["-c", "user.name=nodeopt", "-c", "user.email=nodeopt@example.org"]
    command = ["git", "-C", str(root), *author, *arguments]
    subprocess.run(command, env=environment, check=True, capture_output=True)
