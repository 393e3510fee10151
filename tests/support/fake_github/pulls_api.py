"""Repositories, pull requests, check runs and reactions."""

from aiohttp import web

from tests.support.fake_github.calls import Refused, invalid, not_found, operation
from tests.support.fake_github.repository import CheckRun

REPO = "/repos/{owner}/{repo}"


def user_json(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def repository_json(repository):
    fields = [
        "id",
        "node_id",
        "name",
        "full_name",
        "html_url",
        "private",
        "archived",
        "default_branch",
    ]
    owner = {"login": repository.owner}
    return {name: getattr(repository, name) for name in fields} | {"owner": owner}


def _pull_json(pull):
    home = repository_json(pull.repository)
    fork = home | {"id": home["id"] + 1_000_000, "name": "fork"}
    return {
        "number": pull.number,
        "html_url": pull.url,
        "state": pull.state,
        "merged_at": "2026-01-01T00:00:00Z" if pull.merged else None,
        "title": pull.title,
        "body": pull.body,
        "user": user_json(pull.author),
        "head": {
            "ref": pull.branch,
            "sha": pull.head_sha,
            "repo": fork if pull.from_fork else home,
        },
        "base": {"ref": pull.base, "sha": pull.base_sha, "repo": home},
    }


def _check_run_json(run):
    fields = ["id", "name", "head_sha", "status", "conclusion", "external_id"]
    output = {"title": run.title, "summary": run.summary}
    return {name: getattr(run, name) for name in fields} | {
        "app": {"slug": run.app},
        "output": output,
    }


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
        for pull in reversed(call.repository.pull_requests)
        if state in ("all", pull.state)
        # A filter without an owner is ignored. Forks here belong to the same owner.
        and (":" not in head or head == f"{call.repository.owner}:{pull.branch}")
    ]
    return [_pull_json(pull) for pull in call.page(pulls)]


@operation("pulls/create", f"POST {REPO}/pulls", "pull_requests=write")
def create_pull(call):
    repository, body, heads = call.repository, call.body, call.repository.branches
    branch, base = body["head"].rpartition(":")[2], body["base"]
    _check_text(body)
    for field, name in [("head", branch), ("base", base)]:
        if name not in heads:
            raise Refused(422, "Validation Failed", errors=[{"field": field, "code": "invalid"}])
    for pull in repository.pull_requests:
        if (pull.state, pull.branch, pull.base, pull.from_fork) == ("open", branch, base, False):
            raise invalid(f"A pull request already exists for {repository.owner}:{branch}.")
    if repository.git.is_ancestor(heads[branch], heads[base]):
        raise invalid(f"No commits between {base} and {branch}")
    pull = repository.open_pull_request(
        branch, base=base, title=body["title"], body=body.get("body"), by=call.github.bot_login
    )
    pull.draft = body.get("draft", False)
    return _pull_json(pull)


@operation("pulls/update", f"PATCH {REPO}/pulls/{{number}}", "pull_requests=write")
def update_pull(call):
    pull = _one(
        each for each in call.repository.pull_requests if each.number == int(call["number"])
    )
    _check_text(call.body)
    for field in call.body.keys() & {"title", "body", "state"}:
        setattr(pull, field, call.body[field])
    return _pull_json(pull)


def _check_text(body):
    for field, limit in [("title", 256), ("body", 65_536)]:
        if len(body.get(field, "")) > limit:
            raise invalid(f"{field} is too long (maximum is {limit} characters)")


@operation("checks/list-for-ref", f"GET {REPO}/commits/{{sha}}/check-runs", "checks=read")
def list_check_runs(call):
    runs = [
        run
        for run in reversed(call.repository.check_runs)
        if run.head_sha == call["sha"] and call.query.get("check_name", run.name) == run.name
    ]
    return {"total_count": len(runs), "check_runs": list(map(_check_run_json, call.page(runs)))}


@operation("checks/create", f"POST {REPO}/check-runs", "checks=write")
def create_check_run(call):
    run = CheckRun(call.body["name"], call.body["head_sha"], call.github.slug)
    call.repository.git.read_commit(run.head_sha)
    _fill(run, call.body)
    call.repository.check_runs.append(run)
    return _check_run_json(run)


@operation("checks/update", f"PATCH {REPO}/check-runs/{{id}}", "checks=write")
def update_check_run(call):
    run = _one(each for each in call.repository.check_runs if each.id == int(call["id"]))
    if run.app != call.github.slug:
        raise Refused(403, "This check run belongs to another App")
    _fill(run, call.body)
    return _check_run_json(run)


def _fill(run, body):
    output = body.get("output", {})
    for field in ("summary", "text"):
        if len(output.get(field, "").encode()) > 65_535:
            raise invalid(f"{field} exceeds a maximum bytesize of 65535")
    for field, value in (body | output).items():
        if hasattr(run, field):
            setattr(run, field, value)
    if run.conclusion:
        run.status = "completed"


@operation(
    "reactions/create-for-issue-comment",
    f"POST {REPO}/issues/comments/{{id}}/reactions",
    "issues=write",
)
def create_reaction(call):
    comment = _one(each for each in call.repository.comments.values() if each.id == int(call["id"]))
    content = call.body["content"]
    if content in comment.reactions:
        return web.json_response({"content": content})
    comment.reactions.append(content)
    return {"content": content}


def _one(matches):
    for match in matches:
        return match
    raise not_found()
