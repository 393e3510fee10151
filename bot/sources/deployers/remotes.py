"""From a repository's URL and revision to the checkout that holds them."""

from collections.abc import Sequence

from msgspec.structs import replace

from bot.model.edits import RepositoryName
from bot.model.text import code
from bot.sources.deployers.deployed import Definition
from bot.sources.files import Files
from bot.sources.patterns import PLACEHOLDER, may_equal
from bot.sources.refusals import Code, Refused


def named_revision(revision: str) -> str | None:
    """Return the branch, tag or commit that a revision names, or None for the default branch."""
    return None if revision in ("", "HEAD") else revision.removeprefix("refs/heads/")


def default_branches(repositories: Sequence[Files]) -> list[Files]:
    """Return the default branches' checkouts. Others were fetched for a deployer's sake."""
    found = [
        files for files in repositories if files.checkout.branch == files.checkout.default_branch
    ]
    return found or list(repositories)


def locate(
    url: str, revision: str, reader: Definition, repositories: Sequence[Files]
) -> tuple[Files, Refused | None]:
    """Return the nearest checkout and, if a merge to it would not be deployed, why not."""
    subject = f"It depends on {reader.description}, which"
    clones = [files for files in repositories if _may_be(url, files, reader)]
    if not clones:
        cause = f"{subject} reads {code(url)}. That is the origin of no checkout here."
        raise Refused(Code.OTHER_REPOSITORY, cause)
    nearest = default_branches(clones)[0]
    known = nearest.checkout
    wanted = named_revision(revision) or known.default_branch
    if PLACEHOLDER.search(wanted) and may_equal(wanted, known.branch):
        return nearest, None
    if wanted not in known.branches:
        return nearest, Refused(
            Code.PINNED,
            f"{subject} is pinned to {code(wanted)}. That is not a known branch, so a merge "
            "would deploy nothing. Move the pin after the change.",
        )
    if files := next((clone for clone in clones if clone.checkout.branch == wanted), None):
        return files, None
    cause = f"{subject} follows {code(wanted)}, but the checkout is on {code(known.branch)}."
    return nearest, Refused(Code.OTHER_BRANCH, cause)


def _on_main_host(name: RepositoryName | None) -> RepositoryName | None:
    """Return the name on GitHub's main host. It serves SSH on port 443 under another."""
    return replace(name, host="github.com") if name and name.host == "ssh.github.com" else name


def _may_be(url: str, files: Files, reader: Definition) -> bool:
    """Tell whether a URL may name this checkout.

    A live deployer must name the very repository. In Git, a host can be an alias.
    """
    theirs, ours = map(_on_main_host, (RepositoryName.from_url(url), files.checkout.repository))
    if theirs and ours and not PLACEHOLDER.search(url):
        is_alias = bool(reader.body) and "." not in theirs.host
        return theirs == ours or (is_alias and str(theirs) == str(ours))
    return bool(reader.body) and files.checkout.root == reader.files.checkout.root
