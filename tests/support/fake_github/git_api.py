"""Refs, objects and archives."""

import base64
import re
import secrets

from aiohttp import web

from tests.support.fake_github.calls import Refused, not_found, operation
from tests.support.fake_github.git import ABSENT

GIT = "/repos/{owner}/{repo}/git"


def _ref(branch, sha):
    return {"ref": f"refs/heads/{branch}", "object": {"type": "commit", "sha": sha}}


def _branches(call):
    if branches := call.repository.branches:
        return branches
    raise Refused(409, "Git Repository is empty.")


@operation("git/list-matching-refs", f"GET {GIT}/matching-refs/heads/{{start:.*}}", "contents=read")
def list_refs(call):
    return [_ref(*each) for each in _branches(call).items() if each[0].startswith(call["start"])]


@operation("git/get-ref", f"GET {GIT}/ref/heads/{{branch:.+}}", "contents=read")
def get_ref(call):
    if sha := _branches(call).get(call["branch"]):
        return _ref(call["branch"], sha)
    raise not_found()


@operation("git/create-ref", f"POST {GIT}/refs", "contents=write")
def create_ref(call):
    branch = call.body["ref"].removeprefix("refs/heads/")
    if branch in _branches(call):
        raise Refused(422, "Reference already exists")
    call.repository.move(branch, call.body["sha"])
    return _ref(branch, call.body["sha"])


@operation("git/update-ref", f"PATCH {GIT}/refs/heads/{{branch:.+}}", "contents=write")
def update_ref(call):
    branch, sha = call["branch"], call.body["sha"]
    head = _branches(call).get(branch)
    if head is None:
        raise Refused(422, "Reference does not exist")
    if not _may_move(call.repository, head, sha, call.body.get("force")):
        raise Refused(422, "Update is not a fast forward")
    call.repository.move(branch, sha)
    return _ref(branch, sha)


def _may_move(repository, old, new, force):
    return (force and repository.allows_forced_pushes) or repository.git.is_ancestor(old, new)


def graphql_input(body):
    """The scalar fields of a mutation, with its variables filled in."""
    _, *found = re.split("updateRefs|convertPullRequestToDraft", body["query"], maxsplit=1)
    if not found:
        raise Refused(400, "The fake knows only updateRefs and convertPullRequestToDraft")
    [fields] = found
    return {
        name: body["variables"][value[1:]] if value.startswith("$") else value == "true"
        for name, value in re.findall(r"(\w+):\s*(\$\w+|true|false)", fields)
    }


@operation("graphql", "POST /graphql", "contents=write")
def mutate(call):
    fields = graphql_input(call.body)
    return (_to_draft if "pullRequestId" in fields else _update_refs)(call, fields)


def _to_draft(call, fields):
    if not call.repository.allows_drafts:
        return web.json_response({"errors": [{"message": "Drafts are not supported."}]})
    [pull] = [x for x in call.repository.pull_requests if x.node_id == fields["pullRequestId"]]
    pull.draft = True
    return web.json_response({"data": {"convertPullRequestToDraft": {"clientMutationId": None}}})


def _update_refs(call, update):
    branch, after = update["name"].removeprefix("refs/heads/"), update["afterOid"]
    head = call.repository.branches.get(branch, ABSENT)
    allowed = ABSENT in (head, after) or _may_move(
        call.repository, head, after, update.get("force")
    )
    if update.get("beforeOid", head) != head or not allowed:
        errors = [{"message": "Something went wrong while executing your query."}]
        return web.json_response({"data": {"updateRefs": None}, "errors": errors})
    call.repository.move(branch, None if after == ABSENT else after)
    return web.json_response({"data": {"updateRefs": {"clientMutationId": None}}})


@operation("git/get-commit", f"GET {GIT}/commits/{{sha}}", "contents=read")
def get_commit(call):
    return call.repository.git.read_commit(call["sha"])


@operation(
    "repos/compare-commits-with-basehead",
    "GET /repos/{owner}/{repo}/compare/{basehead}",
    "contents=read",
)
def compare(call):
    sha = call.repository.git.text("merge-base", *call["basehead"].split("..."))
    return {"merge_base_commit": {"sha": sha}}


@operation("git/create-commit", f"POST {GIT}/commits", "contents=write")
def create_commit(call):
    git, body = call.repository.git, call.body
    author = body.get("author", {}).get("name", call.github.bot_login)
    sha = git.write_commit(body["tree"], body.get("parents", []), body["message"], author)
    return git.read_commit(sha)


@operation("git/get-tree", f"GET {GIT}/trees/{{sha}}", "contents=read")
def get_tree(call):
    entries = call.repository.git.entries(call["sha"], recursive="recursive" in call.query)
    limit = call.github.max_tree_entries
    return {"sha": call["sha"], "tree": entries[:limit], "truncated": len(entries) > limit}


@operation("git/create-tree", f"POST {GIT}/trees", "contents=write")
def create_tree(call):
    git, entries = call.repository.git, []
    for entry in call.body["tree"]:
        if entry["path"].startswith(".github/workflows/"):
            raise Refused(403, "Resource not accessible by integration")
        blob = git.write_blob(entry["content"]) if "content" in entry else entry["sha"]
        entries.append((entry["mode"], blob, entry["path"]))
    return {"sha": git.write_tree(call.body.get("base_tree"), entries)}


@operation("git/get-blob", f"GET {GIT}/blobs/{{sha}}", "contents=read")
def get_blob(call):
    content = call.repository.git.run("cat-file", "blob", call["sha"])
    return {"encoding": "base64", "content": base64.encodebytes(content).decode()}


@operation("git/create-blob", f"POST {GIT}/blobs", "contents=write")
def create_blob(call):
    content = call.body["content"]
    if call.body.get("encoding") == "base64":
        content = base64.b64decode(content)
    return {"sha": call.repository.git.write_blob(content)}


@operation(
    "repos/download-tarball-archive", "GET /repos/{owner}/{repo}/tarball/{ref:.+}", "contents=read"
)
def download_tarball(call):
    github, repository, ticket = call.github, call.repository, secrets.token_hex()
    prefix = f"--prefix={repository.owner}-{repository.name}-{call['ref'][:7]}/"
    archive = repository.git.run("archive", "--format=tar.gz", prefix, call["ref"])
    github.downloads[ticket] = github.alter_tarball(archive)
    location = f"{github.download_url}/tarball?token={ticket}"
    return web.Response(status=302, headers={"Location": location})
