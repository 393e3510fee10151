"""The JSON of things that appear both in answers and in deliveries."""

from datetime import UTC

from tests.support.fake_github.items import PullRequest


def stamp(moment):
    return moment and moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def picked(thing, names):
    return {name: getattr(thing, name) for name in names.split()}


def user_json(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def repository_json(repository):
    names = "id node_id name full_name html_url private archived default_branch has_issues"
    visibility = getattr(repository, "visibility", "private" if repository.private else "public")
    owner = {"login": repository.owner}
    return picked(repository, names) | {"owner": owner, "visibility": visibility}


def labels_json(thread):
    return [{"name": label} for label in thread.labels]


def _thread_json(thread):
    times = picked(thread, "created_at updated_at closed_at")
    return {
        **picked(thread, "number state title body locked"),
        **{name: stamp(moment) for name, moment in times.items()},
        "html_url": thread.url,
        "user": user_json(thread.author),
        "labels": labels_json(thread),
    }


def issue_json(thread):
    if not isinstance(thread, PullRequest):
        return _thread_json(thread)
    mark = {"html_url": thread.url, "merged_at": stamp(thread.merged_at)}
    return _thread_json(thread) | {"pull_request": mark}


def listed_pull_json(pull):
    home = repository_json(pull.repository)
    fork = home | {"id": home["id"] + 1_000_000, "name": "fork"}
    return _thread_json(pull) | {
        "node_id": pull.node_id,
        "draft": pull.draft,
        "merged_at": stamp(pull.merged_at),
        "merge_commit_sha": pull.merge_commit_sha,
        "requested_reviewers": list(map(user_json, pull.reviewers)),
        "requested_teams": [{"slug": slug} for slug in pull.team_reviewers],
        "head": {
            "ref": pull.branch,
            "sha": pull.head_sha,
            "repo": fork if pull.from_fork else home,
        },
        "base": {"ref": pull.base, "sha": pull.base_sha, "repo": home},
    }


def pull_json(pull, mergeable=None):
    return listed_pull_json(pull) | {"merged": pull.merged, "mergeable": mergeable}


def comment_json(comment):
    return {
        **picked(comment, "id body"),
        "user": user_json(comment.author),
        "created_at": stamp(comment.created_at),
        "html_url": f"{comment.issue.url}#issuecomment-{comment.id}",
    }


def check_run_json(run):
    return {
        **picked(run, "id name head_sha status conclusion external_id"),
        "app": {"slug": run.app},
        "output": picked(run, "title summary") | {"annotations_count": len(run.annotations)},
    }
