"""The plan check, from a webhook to a check run."""

import json

import pytest

from bot.github.errors import GitHubError
from bot.pull_requests import changed_files
from tests.support import objects
from tests.support.bot import POOLS, REPOSITORY, SETTINGS, manifests
from tests.support.outside import program

TAINTED = manifests("web").replace(
    "      requirements:", "      taints: [{key: team, effect: NoSchedule}]\n      requirements:"
)
PATIENT = manifests("web").replace("consolidateAfter: 1m", "consolidateAfter: 5m")
INVALID = manifests("web").replace("consolidateAfter: 1m", "consolidateAfter: 1d")


def plans(pull):
    return [run for run in pull.check_runs if run.name == "nodeopt / plan"]


def opened(bot, files, **options):
    bot.infra.push(files, "topic")
    pull = bot.infra.open_pull_request("topic", **options)
    assert not bot.handle(bot.github.pull_event(pull, "opened"))
    return pull


def test_stranded_pods_fail_the_check_on_the_changed_line(bot):
    pull = opened(bot, {POOLS: TAINTED})
    [run] = plans(pull)
    [note] = run.annotations
    assert run.conclusion == note["annotation_level"] == "failure"
    assert run.title.startswith("Pods would have no place; 3 of 3 nodes will be replaced")
    assert "taints" in TAINTED.splitlines()[note["start_line"] - 1]
    assert "default/web" in note["message"]
    assert pull.comments == []


def deployment(replicas=2, image="api:1", **spec):
    containers = [objects.container(requests={"cpu": "14", "memory": "1Gi"}, image=image)]
    found = objects.workload("Deployment", "api", count=replicas, containers=containers, **spec)
    return json.dumps(found, indent=2)


def test_a_deployment_that_no_pool_can_serve_fails_the_check_on_its_file(bot):
    [run] = plans(opened(bot, {"apps/api.yaml": deployment(nodeSelector={"gpu": "a100"})}))
    [note] = run.annotations
    assert (run.conclusion, run.title) == ("failure", "Pods would have no place")
    assert (note["path"], note["annotation_level"]) == ("apps/api.yaml", "failure")
    assert "2 pods of default/api" in note["message"]


@pytest.mark.parametrize(
    ("text", "conclusion", "title"),
    [
        (deployment(5), "success", "2 more nodes, $"),
        (deployment(image="api:2"), "skipped", "No pool changes"),
    ],
)
def test_a_running_deployment_is_priced_unless_only_its_image_changes(bot, text, conclusion, title):
    bot.infra.push({"apps/api.yaml": deployment()})
    pods = objects.replicas("api", ["web-0", "web-1"], cpu="14", owner="Deployment")
    bot.others += [json.loads(deployment()), pods]
    bot.wait(minutes=5)
    bot.report()
    pull = opened(bot, {"apps/api.yaml": text})
    [run] = plans(pull)
    assert (run.conclusion, run.title[: len(title)], pull.comments) == (conclusion, title, [])


def test_a_harmless_change_passes_once_however_often_it_is_delivered(bot):
    pull = opened(bot, {POOLS: PATIENT})
    bot.handle(bot.github.pull_event(pull, "opened"))
    assert [(run.conclusion, run.title) for run in plans(pull)] == [
        ("success", "No node will be replaced")
    ]


def test_nothing_passes_on_a_stale_report(bot):
    bot.wait(hours=7)
    [run] = plans(opened(bot, {POOLS: PATIENT}))
    assert (run.conclusion, "7 hours old" in run.summary) == ("neutral", True)


def test_nothing_passes_for_a_cluster_that_has_never_reported(bot):
    bot.bind("new", REPOSITORY)
    [run] = plans(opened(bot, {POOLS: PATIENT}))
    assert (run.conclusion, "No report has arrived" in run.summary) == ("action_required", True)
    assert run.details_url == f"{bot.infra.pull_requests[0].url}/checks"


@pytest.mark.parametrize("cause", ["stale", "no-report", "fork", "failure"])
def test_what_could_not_be_judged_needs_action_unless_the_check_is_advisory(
    bot, monkeypatch, cause
):
    bot.wait(hours=7 if cause == "stale" else 0)
    if cause == "no-report":
        bot.bind("new", REPOSITORY)
    if cause == "failure":
        monkeypatch.setattr(changed_files, "MOST_FILES", 0)
    rolled = manifests("web").replace("    spec:", "    metadata: {labels: {a: b}}\n    spec:")
    pull = opened(bot, {POOLS: rolled}, from_fork=cause == "fork")
    assert plans(pull)[-1].conclusion == "action_required"

    bot.configure(plan={"advisory": True})
    pull.head_sha = bot.infra.push({"README.md": "News"}, "topic")
    bot.handle(bot.github.pull_event(pull, "synchronize"))
    [run] = plans(pull)
    assert (run.conclusion, "`plan.advisory` is set" in run.summary) == ("neutral", True)


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": "News"},
        {"app.yaml": "kind: ConfigMap"},
        {POOLS: f"# Ours\n{manifests('web')}"},
        {POOLS: None, "moved.yaml": manifests("web")},
    ],
)
def test_a_change_to_no_pool_gets_a_skipped_run_and_no_comment(bot, files):
    pull = opened(bot, files)
    assert ([run.conclusion for run in plans(pull)], pull.comments) == (["skipped"], [])


def test_a_change_to_a_branch_that_is_not_deployed_is_skipped(bot):
    bot.infra.push({"README.md": "News"}, "later")
    assert [run.conclusion for run in plans(opened(bot, {POOLS: TAINTED}, base="later"))] == [
        "skipped"
    ]


def test_what_others_have_merged_since_is_not_blamed_on_the_change(bot):
    bot.infra.push({POOLS: PATIENT}, "topic")
    bot.infra.push({POOLS: TAINTED})
    assert [run.conclusion for run in plans(opened(bot, {"README.md": "News"}))] == ["success"]


def test_only_the_default_branch_can_make_the_check_advisory(bot):
    pull = opened(bot, {POOLS: INVALID, SETTINGS: "plan: {advisory: true}"})
    bot.configure(plan={"advisory": True})
    bot.handle(bot.github.press(plans(pull)[0]))
    assert [run.conclusion for run in plans(pull)] == ["failure", "neutral"]
    assert plans(pull)[1].title.startswith("A pool is invalid")


def test_a_fork_is_rendered_only_when_a_writer_asks_and_only_that_commit(bot):
    pull = opened(bot, {POOLS: TAINTED}, from_fork=True, by="rita")
    bot.command(pull, "recheck", by="rita")
    assert [run.title for run in plans(pull)] == ["Waiting for a maintainer"]
    assert bot.github.count("repos/download-tarball-archive") == 0

    _, [answer] = bot.command(pull, "recheck")
    bot.handle(bot.github.pull_event(pull, "opened"))
    assert [run.conclusion for run in plans(pull)] == ["action_required", "failure"]
    assert "Pods would have no place" in answer
    assert bot.infra.pull_requests == [pull]  # it was no request for a review

    on_the_old_commit = bot.github.press(plans(pull)[-1])
    pull.head_sha = bot.infra.push({POOLS: PATIENT}, "topic")
    bot.handle(bot.github.pull_event(pull, "synchronize", by="rita"))
    bot.handle(on_the_old_commit)
    [waiting] = plans(pull)
    assert waiting.title == "Waiting for a maintainer"
    bot.handle(bot.github.press(waiting))
    assert plans(pull)[-1].title != waiting.title


def test_our_own_pull_request_is_planned_and_again_after_a_person_edits_it(bot, pull):
    bot.handle(bot.github.pull_event(pull, "opened", by=bot.github.bot_login))
    [ours] = plans(pull)
    assert (ours.conclusion != "failure", "a month less" in ours.title) == (True, True)
    assert ours.title.startswith("3 nodes should be drained; $1,621 a month less")
    assert "$1,621 a month" in pull.title
    bot.infra.push({POOLS: TAINTED}, pull.branch)
    bot.handle(bot.github.pull_event(pull, "synchronize"))
    assert [run.conclusion for run in plans(pull)] == ["failure"]


def test_a_passing_failure_is_tried_again_and_any_other_is_said(bot, monkeypatch):
    bot.github.fail("repos/download-tarball-archive", 502)
    with pytest.raises(GitHubError):
        opened(bot, {POOLS: TAINTED})
    [pull] = bot.infra.pull_requests
    assert plans(pull) == []
    monkeypatch.setattr(changed_files, "MOST_FILES", 0)
    bot.handle(bot.github.pull_event(pull, "opened"))
    [run] = plans(pull)
    assert (run.conclusion, "more than 0 files" in run.summary) == ("action_required", True)


def test_a_merge_queue_is_not_left_waiting(bot):
    branch = "gh-readonly-queue/main/pr-7-0123abcd"
    commit = bot.infra.push({POOLS: PATIENT}, branch)
    assert not bot.handle(bot.github.push_event(bot.infra, commit, branch))
    assert [(run.head_sha, run.conclusion) for run in bot.infra.check_runs] == [(commit, "skipped")]


def test_a_shared_value_file_is_planned_for_both_clusters(bot):
    program("helm")
    template = manifests("{{ .Values.pool }}").replace("After: 1m", "After: {{ .Values.after }}")
    sources = [
        {"cluster": name, "path": "chart", "value_files": ["common.yaml", f"{name}.yaml"]}
        for name in ("prod", "jobs")
    ]
    bot.configure(sources=sources)
    bot.infra.push(
        {
            POOLS: None,
            "chart/Chart.yaml": "apiVersion: v2\nname: pool\nversion: 1.0.0\n",
            "chart/templates/pool.yaml": template,
            "common.yaml": "# For all\nafter: 1m\n",
            "prod.yaml": "pool: web\n",
            "jobs.yaml": "pool: jobs\n",
        }
    )
    bot.bind("jobs", REPOSITORY)
    bot.cluster, bot.cpu = "jobs", {"jobs": "1"}
    bot.live[0]["metadata"]["name"] = "jobs"
    bot.report()

    pull = opened(bot, {"common.yaml": "# For all\nafter: 1d\n"})
    [run] = plans(pull)
    [note] = run.annotations
    assert (run.title, note["start_line"]) == ("A pool is invalid (2 clusters)", 2)
    assert ["web in prod" in note["message"], "jobs in jobs" in note["message"]] == [True, True]

    bot.infra.push(
        {"common.yaml": "# For all\nafter: 1m\n", "jobs.yaml": "pool: jobs\nafter: 5m\n"}, "topic"
    )
    bot.handle(bot.github.pull_event(pull, "synchronize"))
    [run] = plans(pull)
    assert ("`jobs`" in run.summary, "`prod`" in run.summary) == (True, False)
