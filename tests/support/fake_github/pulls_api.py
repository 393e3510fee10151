"""Repositories and pull requests."""

from tests.support.fake_github.calls import (
    REPO,
    Refused,
    check_text,
    invalid,
    not_found,
    one,
    operation,
)
from tests.support.fake_github.issues_api import update
from tests.support.fake_github.shapes import listed_pull_json, pull_json, repository_json

PULL = f"{REPO}/pulls/{{number}}"
_STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}


@operation("repos/get", f"GET {REPO}", "metadata=read")
def get_repository(call):
    return repository_json(call.repository)


@operation(
    "repos/get-collaborator-permission-level",
    f"GET {REPO}/collaborators/{{login}}/permission",
    "metadata=read",
)
def get_permission(call):
    everyone = None if call.repository.private else "read"
    role = call.repository.collaborators.get(call["login"], everyone)
    if role is None:
        raise not_found()
    return {
        "permission": {"maintain": "write", "triage": "read"}.get(role, role),
        "role_name": role,
    }


@operation("pulls/list", f"GET {REPO}/pulls", "pull_requests=read")
def list_pulls(call):
    state, head = call.query.get("state", "open"), call.query.get("head", "")
    pulls = [
        pull
        for pull in call.ordered(call.repository.pull_requests)
        if state in ("all", pull.state)
        and call.query.get("base", pull.base) == pull.base
        # A filter without an owner is ignored. Forks here belong to the same owner.
        and (":" not in head or head == f"{call.repository.owner}:{pull.branch}")
    ]
    return [listed_pull_json(pull) for pull in call.page(pulls)]


@operation("pulls/create", f"POST {REPO}/pulls", "pull_requests=write")
def create_pull(call):
    repository, body, heads = call.repository, call.body, call.repository.branches
    branch, base = body["head"].rpartition(":")[2], body["base"]
    check_text(body)
    for field, name in [("head", branch), ("base", base)]:
        if name not in heads:
            raise Refused(422, "Validation Failed", errors=[{"field": field, "code": "invalid"}])
    if repository.open_between(branch, base):
        raise invalid(f"A pull request already exists for {repository.owner}:{branch}.")
    if body.get("draft") and not repository.allows_drafts:
        raise invalid("Draft pull requests are not supported in this repository.")
    if repository.git.is_ancestor(heads[branch], heads[base]):
        raise invalid(f"No commits between {base} and {branch}")
    pull = repository.open_pull_request(
        branch, base=base, title=body["title"], body=body.get("body"), by=call.github.bot_login
    )
    pull.draft = body.get("draft", False)
    return pull_json(pull)


def _pull(call):
    return one(each for each in call.repository.pull_requests if each.number == int(call["number"]))


@operation("pulls/get", f"GET {PULL}", "pull_requests=read")
def get_pull(call):
    pull = _pull(call)
    if pull.state != "open" or not call.repository.computes_mergeable:
        return pull_json(pull)
    # As on GitHub, only asking starts a test merge: lists show the last one, however stale.
    pull.merge_commit_sha = pull.test_merge()
    return pull_json(pull, mergeable=pull.merge_commit_sha is not None)


@operation("pulls/update", f"PATCH {PULL}", "pull_requests=write")
def update_pull(call):
    pull = _pull(call)
    update(pull, call.body)
    return pull_json(pull)


@operation("pulls/list-files", f"GET {PULL}/files", "pull_requests=read")
def list_files(call):
    return [
        {"filename": path, "status": _STATUSES[letter]}
        | ({"previous_filename": previous} if previous else {})
        for letter, path, previous in call.page(_pull(call).file_changes[:3000])
    ]


@operation("pulls/request-reviewers", f"POST {PULL}/requested_reviewers", "pull_requests=write")
def request_reviewers(call):
    pull, repository = _pull(call), call.repository
    people, teams = call.body.get("reviewers", []), call.body.get("team_reviewers", [])
    if pull.author in people:
        raise Refused(422, "Review cannot be requested from pull request author.")
    if set(people) - set(repository.collaborators) or set(teams) - set(repository.teams):
        raise Refused(422, "Reviews may only be requested from collaborators.")
    if teams and "members" not in call.github.permissions:
        raise Refused(422, "Could not resolve to a node with the global id of the team.")
    pull.reviewers = list(dict.fromkeys(pull.reviewers + people))
    pull.team_reviewers = list(dict.fromkeys(pull.team_reviewers + teams))
    return listed_pull_json(pull)
