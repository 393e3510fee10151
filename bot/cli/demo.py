"""`nodeopt demo`: the real pipeline on a bundled example, with git in place of GitHub."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.options import Format, FormatOption
from bot.cli.plan import plan_checkout, written
from bot.cli.review import show
from bot.model.errors import InputError
from bot.model.settings import STALE_AFTER_HOURS

if TYPE_CHECKING:
    from bot.cli.inputs import CommandInputs
    from bot.model.board import Board
    from bot.model.edits import Outcome, Proposal
    from bot.model.review import Review

EXAMPLE = Path(__file__).with_name("example")
ORIGIN = "https://github.com/example-org/infra.git"

_CLUSTER = EXAMPLE / "cluster.json.gz"
_BILL = EXAMPLE / "bill.csv.gz"
_DESCRIPTIONS = "pull-requests"
_MISTAKE = "rename-tier"


def demo(
    folder: Annotated[
        Path | None,
        typer.Option("--dir", metavar="DIR", help="A new folder for the scratch repository."),
    ] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Try nodeopt on an example cluster. Its pull requests are branches of a scratch repository."""
    from bot.cli.inputs import read_inputs
    from bot.model.edits import Proposal
    from bot.model.predictions import lone_lever
    from bot.sources.checkout import open_checkout
    from renderers import dashboard

    root = _scratch_repository(folder)
    inputs = read_inputs([_CLUSTER], [str(_BILL)])
    review, outcomes = inputs.review(open_checkout(root))
    show(review, outcomes, output)
    sys.stdout.flush()
    lines = [
        "",
        f"The scratch repository is {root}. Each pull request's diff, description and check:",
    ]
    for outcome in outcomes:
        if isinstance(proposal := outcome.result, Proposal):
            _commit(root, proposal)
            diff = ["git", "-C", str(root), "diff", f"main..{proposal.branch}"]
            team = proposal.prediction.team.id
            name = ".".join(filter(None, [outcome.pool, lone_lever(outcome.levers), team]))
            lines += [
                f"  {shlex.join(diff)}",
                _page(root, name, proposal.title, proposal.body),
                _page(root, f"{name}.check", proposal.check_title, proposal.check_summary),
            ]
    body = dashboard.body(_board(review, outcomes), review)
    lines += [
        "The dashboard issue:",
        _page(root, "dashboard", dashboard.title(review.cluster), body),
    ]
    lines += _plan_a_mistake(root, inputs)
    again = ["nodeopt", "review", "--cluster", _CLUSTER, "--bill", _BILL, "--repo", root]
    lines += [
        "",
        "To try other options and commands on the example, start from:",
        f"  {shlex.join(map(str, again))}",
    ]
    print(*lines, sep="\n", file=sys.stderr)


def _plan_a_mistake(root: Path, inputs: "CommandInputs") -> list[str]:
    """Plan a person's change that renames a label which pods select, as the schema allows."""
    from bot.sources.checkout import open_checkout
    from renderers import plan as views

    _git(root, "switch", "--create", _MISTAKE)
    pools = root / "clusters/shop/karpenter/pools.yaml"
    pools.write_text(pools.read_text().replace("tier: general", "tier: storefront"))
    _git(root, "commit", "--all", "--message", "Give the tier a clearer name")
    plan = plan_checkout(inputs, open_checkout(root), "main", timedelta(hours=STALE_AFTER_HOURS))
    _git(root, "switch", "main")
    return [
        "",
        "A person's change, and the plan check that it gets:",
        f"  {shlex.join(['git', '-C', str(root), 'diff', f'main..{_MISTAKE}'])}",
        _page(root, "plan.check", views.title([plan]), views.summary([plan])),
        "",
        written(plan, Format.TEXT),
    ]


def _board(review: "Review", outcomes: Sequence["Outcome"]) -> "Board":
    """Build the board as the App would have it on its first day, with no GitHub to link to."""
    from bot.model.board import Board, PoolOutcome, Status
    from bot.model.edits import Refusal
    from bot.model.predictions import lone_lever
    from bot.model.text import code

    def row(outcome: "Outcome") -> PoolOutcome:
        status, message, refusal = Status.OPEN, f"On the branch {code(outcome.branch)}.", None
        if isinstance(outcome.result, Refusal):
            status, message, refusal = Status.REFUSED, outcome.result.message, outcome.result.code
        return PoolOutcome(
            outcome.pool,
            outcome.branch,
            status,
            message,
            outcome.monthly_saving,
            refusal=refusal,
            lever=lone_lever(outcome.levers),
            share=outcome.share,
        )

    return Board(review.cluster, (), tuple(map(row, outcomes)), ())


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


def _commit(root: Path, proposal: "Proposal") -> None:
    from bot.sources.checkout import write_edit

    _git(root, "switch", "--create", proposal.branch)
    write_edit(proposal.edit)
    _git(root, "commit", "--all", "--message", proposal.commit_message)
    _git(root, "switch", "main")


def _page(root: Path, name: str, title: str, body: str) -> str:
    """Write a page, and return the line that lists it."""
    path = root / _DESCRIPTIONS / f"{name}.md"
    path.write_text(f"# {title}\n\n{body}\n", encoding="utf-8")
    return f"  {shlex.join(['cat', str(path)])}"


def _git(root: Path, *arguments: str) -> None:
    """Run git with none of the user's settings, hooks or signing keys."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    author = ["-c", "user.name=nodeopt", "-c", "user.email=nodeopt@example.org"]
    command = ["git", "-C", str(root), *author, *arguments]
    subprocess.run(command, env=environment, check=True, capture_output=True)
