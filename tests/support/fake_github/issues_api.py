"""Issues, and the comments, labels and reactions that pull requests share with them."""

from aiohttp import web

from tests.support.fake_github.calls import REPO, Refused, check_text, one, operation
from tests.support.fake_github.items import Issue
from tests.support.fake_github.shapes import comment_json, issue_json, labels_json

ISSUE = f"{REPO}/issues/{{number:\\d+}}"
COMMENT = f"{REPO}/issues/comments/{{id}}"


def _require_issues(call):
    if not call.repository.has_issues:
        raise Refused(410, "Issues are disabled for this repo")


def _thread(call):
    number = int(call["number"])
    if number in call.repository.deleted_numbers:
        raise Refused(410, "This issue was deleted")
    thread = one(each for each in call.repository.threads if each.number == number)
    if isinstance(thread, Issue):
        _require_issues(call)
    return thread


def _comment(call):
    comments = (comment for thread in call.repository.threads for comment in thread.comments)
    return one(each for each in comments if each.id == int(call["id"]))


def update(thread, body):
    check_text(body)
    if state := body.get("state"):
        thread.reopen() if state == "open" else thread.close()
    for field in body.keys() & {"title", "body"}:
        setattr(thread, field, body[field])
    thread.touch()


@operation("issues/list-for-repo", f"GET {REPO}/issues", "issues=read")
def list_issues(call):
    _require_issues(call)
    threads = [
        thread
        for thread in call.ordered(call.repository.threads)
        if call.query.get("state", "open") in ("all", thread.state)
        and call.query.get("creator", thread.author) == thread.author
    ]
    return list(map(issue_json, call.page(threads)))


@operation("issues/create", f"POST {REPO}/issues", "issues=write")
def create_issue(call):
    _require_issues(call)
    check_text(call.body)
    title, body = call.body["title"], call.body.get("body")
    issue = call.repository.open_issue(title, body, by=call.github.bot_login)
    issue.labels += call.body.get("labels", [])
    return issue_json(issue)


@operation("issues/get", f"GET {ISSUE}", "issues=read")
def get_issue(call):
    return issue_json(_thread(call))


@operation("issues/update", f"PATCH {ISSUE}", "issues=write")
def update_issue(call):
    thread = _thread(call)
    update(thread, call.body)
    return issue_json(thread)


@operation("issues/add-labels", f"POST {ISSUE}/labels", "issues=write")
def add_labels(call):
    thread = _thread(call)
    if any(len(label) > 50 for label in call.body["labels"]):
        raise Refused(422, "Validation Failed", errors=[{"field": "name", "code": "invalid"}])
    thread.labels = list(dict.fromkeys([*thread.labels, *call.body["labels"]]))
    return web.json_response(labels_json(thread))


@operation("issues/list-comments", f"GET {ISSUE}/comments", "issues=read")
def list_comments(call):
    return list(map(comment_json, call.page(_thread(call).comments)))


@operation("issues/create-comment", f"POST {ISSUE}/comments", "issues=write")
def create_comment(call):
    thread = _thread(call)
    if thread.locked:
        raise Refused(403, "Unable to create comment because issue is locked.")
    check_text(call.body)
    return comment_json(thread.comment(call.body["body"], by=call.github.bot_login))


@operation("issues/delete-comment", f"DELETE {COMMENT}", "issues=write")
def delete_comment(call):
    comment = _comment(call)
    comment.issue.comments.remove(comment)
    return web.Response(status=204)


@operation("reactions/create-for-issue-comment", f"POST {COMMENT}/reactions", "issues=write")
def create_reaction(call):
    comment, content = _comment(call), call.body["content"]
    if content in comment.reactions:
        return web.json_response({"content": content})
    comment.reactions.append(content)
    return {"content": content}
