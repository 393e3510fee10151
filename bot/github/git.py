"""Reading a repository's refs and objects."""

import base64
from collections.abc import AsyncIterator

from msgspec.structs import replace

from bot.github.app import Repository
from bot.github.errors import GitHubError
from bot.model.edits import blob_id
from bot.model.record import Record

HEADS = "refs/heads/"
EXECUTABLE_MODE = "100755"
FILE_MODES = ("100644", EXECUTABLE_MODE)
SYMLINK_MODE = "120000"


class GitObject(Record):
    sha: str


class Commit(Record):
    sha: str
    message: str
    tree: GitObject
    parents: tuple[GitObject, ...]


class TreeEntry(Record):
    path: str
    mode: str
    type: str  # blob, tree, or commit for a submodule
    sha: str
    size: int = 0


class _Tree(Record):
    tree: tuple[TreeEntry, ...]
    truncated: bool


class _Ref(Record):
    ref: str
    object: GitObject


class _Blob(Record):
    content: str


def is_plain_path(path: str) -> bool:
    """Tell whether the path stays below the repository's root, and out of git's own folder."""
    return "\0" not in path and {"", ".", "..", ".git"}.isdisjoint(path.lower().split("/"))


async def branch_heads(repository: Repository, prefix: str = "") -> dict[str, str]:
    path = "/git/matching-refs/heads/{+prefix}"
    return {
        ref.ref.removeprefix(HEADS): ref.object.sha
        async for page in repository.api.pages(list[_Ref], path, prefix=prefix)
        for ref in page
    }


async def branch_head(repository: Repository, branch: str) -> str | None:
    ref = await repository.api.find(_Ref, "/git/ref/heads{/parts*}", parts=branch.split("/"))
    return ref.object.sha if ref else None


async def read_commit(repository: Repository, sha: str) -> Commit:
    return await repository.api.get(Commit, "/git/commits/{sha}", sha=sha)


async def read_blob(repository: Repository, sha: str) -> bytes:
    blob = await repository.api.get(_Blob, "/git/blobs/{sha}", sha=sha)
    content = base64.b64decode(blob.content)
    if blob_id(content) != sha:
        raise GitHubError(f"Blob {sha} of {repository.full_name} arrived damaged.", transient=True)
    return content


async def walk(repository: Repository, tree: str, folder: str = "") -> AsyncIterator[TreeEntry]:
    """Yield every file and symlink below a tree, also where GitHub cuts the listing short."""
    whole = await repository.api.get(_Tree, "/git/trees/{sha}?recursive=1", sha=tree)
    for entry in await _children(repository, tree) if whole.truncated else whole.tree:
        if entry.type == "blob":
            yield replace(entry, path=folder + entry.path)
        elif entry.type == "tree" and whole.truncated:
            async for below in walk(repository, entry.sha, f"{folder}{entry.path}/"):
                yield below


async def find_entry(repository: Repository, tree: str, path: str) -> TreeEntry | None:
    name, _, rest = path.partition("/")
    children = await _children(repository, tree)
    entry = next((child for child in children if child.path == name), None)
    if entry is None or not rest:
        return entry
    return await find_entry(repository, entry.sha, rest) if entry.type == "tree" else None


async def _children(repository: Repository, tree: str) -> tuple[TreeEntry, ...]:
    listing = await repository.api.get(_Tree, "/git/trees/{sha}", sha=tree)
    if listing.truncated:
        raise GitHubError(f"A folder of {repository.full_name} has more files than GitHub lists.")
    return listing.tree
