"""What a pull request does to files."""

from collections.abc import Callable

from bot.github import git
from bot.github.app import Repository
from bot.github.errors import GitHubError
from bot.model.edits import Changeset, Version
from bot.model.quantity import MIB
from bot.model.record import Record
from bot.pull_requests.pulls import Pull

MOST_FILES = 300  # each costs up to two of the hour's 5,000 requests
MOST_BYTES = 128 * MIB


class _Comparison(Record):
    merge_base_commit: git.GitObject


async def read_changeset(
    repository: Repository, pull: Pull, matters: Callable[[str], bool]
) -> Changeset:
    """Return both sides of each changed file that `matters`, from the merge base to the head."""
    comparison = await repository.api.get(
        _Comparison, "/compare/{base}...{head}?per_page=1", base=pull.base.sha, head=pull.head.sha
    )
    commits = comparison.merge_base_commit.sha, pull.head.sha
    before, after = [await _entries(repository, commit) for commit in commits]
    paths = sorted({entry.path for entry in before ^ after if matters(entry.path)})
    old, new = ({entry.path: entry for entry in entries} for entries in (before, after))
    size = sum(side[path].size for side in (old, new) for path in paths if path in side)
    if len(paths) > MOST_FILES or size > MOST_BYTES:
        raise GitHubError(
            f"The pull request changes more than {MOST_FILES} files or {MOST_BYTES // MIB} MiB "
            "that could define a pool. Run `nodeopt plan` on a checkout."
        )
    return Changeset(
        {path: await _version(repository, old.get(path)) for path in paths},
        {path: await _version(repository, new.get(path)) for path in paths},
    )


async def _entries(repository: Repository, commit: str) -> set[git.TreeEntry]:
    tree = (await git.read_commit(repository, commit)).tree.sha
    return {entry async for entry in git.walk(repository, tree) if git.is_plain_path(entry.path)}


async def _version(repository: Repository, entry: git.TreeEntry | None) -> Version | None:
    if entry is None:
        return None
    return Version(await git.read_blob(repository, entry.sha), entry.mode == git.SYMLINK_MODE)
