"""Check runs."""

from tests.support.fake_github.calls import REPO, Refused, invalid, one, operation
from tests.support.fake_github.items import CheckRun
from tests.support.fake_github.shapes import check_run_json


@operation("checks/list-for-ref", f"GET {REPO}/commits/{{sha}}/check-runs", "checks=read")
def list_check_runs(call):
    runs = [
        run
        for run in call.repository.check_runs
        if run.head_sha == call["sha"] and call.query.get("check_name", run.name) == run.name
    ]
    if call.query.get("filter", "latest") == "latest":
        runs = list({(run.app, run.name): run for run in runs}.values())
    page = call.page(runs[::-1])
    return {"total_count": len(runs), "check_runs": list(map(check_run_json, page))}


@operation("checks/create", f"POST {REPO}/check-runs", "checks=write")
def create_check_run(call):
    run = CheckRun(call.body["name"], call.body["head_sha"], call.github.slug)
    call.repository.git.read_commit(run.head_sha)
    _fill(run, call.body)
    call.repository.check_runs.append(run)
    return check_run_json(run)


@operation("checks/update", f"PATCH {REPO}/check-runs/{{id}}", "checks=write")
def update_check_run(call):
    run = one(each for each in call.repository.check_runs if each.id == int(call["id"]))
    if run.app != call.github.slug:
        raise Refused(403, "This check run belongs to another App")
    _fill(run, call.body)
    return check_run_json(run)


def _fill(run, body):
    output = body.get("output", {})
    _check_output(output)
    annotations = run.annotations + output.get("annotations", [])
    for field, value in (body | output | {"annotations": annotations}).items():
        if hasattr(run, field):
            setattr(run, field, value)
    if run.conclusion:
        run.status = "completed"


def _check_output(output):
    for field in ("summary", "text"):
        if len(output.get(field, "").encode()) > 65_535:
            raise invalid(f"{field} exceeds a maximum bytesize of 65535")
    annotations = output.get("annotations", [])
    if len(annotations) > 50:
        raise invalid("No more than 50 annotations are allowed")
    for each in annotations:
        if len(each.get("title", "")) > 255 or len(each["message"].encode()) > 64_000:
            raise invalid("an annotation is too long")
        if not 1 <= each["start_line"] <= each["end_line"]:
            raise invalid("an annotation's lines are invalid")
