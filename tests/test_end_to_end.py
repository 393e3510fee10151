"""From pushes over HTTP to a pull request, through `nodeopt serve` as a process."""

import threading

import pytest
import yaml

from tests.support import objects
from tests.support.bot import POOLS, idle_pool, manifests
from tests.support.fake_github import FakeGitHub
from tests.support.faults.estate import todays_bill
from tests.support.outside import program
from tests.support.server import Server, free_port, holder, taken
from tests.support.shop import infra_files, shop_bill, shop_with_only

REPOSITORY = "example-org/infra"
REACT = "reactions/create-for-issue-comment"


@pytest.fixture
def github(tmp_path):
    with FakeGitHub(tmp_path / "github") as github:
        yield github


@pytest.fixture
def infra(github):
    return github.create_repository(REPOSITORY, {POOLS: manifests("general")})


@pytest.fixture
def server(tmp_path, github):
    """Not started yet."""
    config = {
        "clusters": {"shop": holder("shop", bill="main", repositories=[REPOSITORY])},
        "bills": {"main": holder("main")},
    }
    return Server(tmp_path, config, github=github)


def general_report(pod_cpu="1"):
    pool = idle_pool(yaml.safe_load(manifests("general")), pod_cpu)
    return objects.report(objects.pdb("nothing"), objects.node_class(), pool)


def push_inputs(server, *hours_ago, report=None, bill=None):
    assert server.push_bill("main", bill or todays_bill())[0] == 200
    for hours in hours_ago:
        assert server.push_report("shop", taken(report or general_report(), hours))[0] == 201


def general(status):
    return next((pool for pool in status["pools"] if pool["pool"] == "general"), {})


def wait_until_general(server, outcome):
    return general(server.status_when("shop", lambda s: general(s).get("outcome") == outcome))


def review_checks(pull):
    return [run for run in pull.check_runs if run.name == "nodeopt / review"]


def recheck(server, github, pull):
    """The comment, once the review that it asks for is done."""
    comment = pull.comment("/nodeopt recheck")
    status = server.reviewed_after("shop", lambda: server.deliver(github.delivery(comment)))
    assert status["failure"] is None
    return comment


def test_a_days_reports_and_a_bill_become_one_pull_request_that_is_kept_current(
    server, github, infra
):
    # Without the families that list prices bring in, which would follow the built-in table.
    infra.push({".github/nodeopt.yml": "allowed_changes: [sizes, consolidation]\n"})
    with server:
        push_inputs(server, 0.5)
        wait_until_general(server, "held")
        [dashboard] = infra.issues
        assert ("0 of the 24 hours" in dashboard.body, infra.pull_requests) == (True, [])

        server.push_report("shop", taken(general_report(), hours_ago=25))
        outcome = wait_until_general(server, "pull-request")
        [pull] = infra.pull_requests
        [check] = review_checks(pull)
        assert outcome["url"] == pull.url
        assert pull.changed_files == [POOLS]
        assert [line[0] + line[1:].strip() for line in pull.changed_lines] == [
            f"-- {{key: {objects.SIZE}, operator: In, values: [4xlarge]}}",
            f"+- {{key: {objects.SIZE}, operator: In, values: [4xlarge, 2xlarge, xlarge, large]}}",
            "-consolidationPolicy: WhenEmpty",
            "+consolidationPolicy: WhenEmptyOrUnderutilized",
        ]
        assert (check.status, check.conclusion) == ("completed", "success")
        assert "m6i.4xlarge" in check.summary

        first_title = pull.title
        server.push_report("shop", taken(general_report(pod_cpu="2"), hours_ago=0.25))
        assert recheck(server, github, pull).reactions == ["eyes"]
        assert infra.pull_requests == [pull]
        assert pull.title != first_title
        assert (len(pull.commits), len(review_checks(pull))) == (1, 2)  # the edit is the same

        head, body = pull.head_sha, pull.body
        recheck(server, github, pull)
        assert (pull.head_sha, pull.body) == (head, body)
        assert "Nothing changed" in pull.comments[-1].body

    for secret in [github.webhook_secret, "PRIVATE KEY", "token-of", *github.tokens]:
        assert secret not in server.log


def test_a_persons_pull_request_is_planned_and_again_on_the_next_push(server, github, infra):
    text = manifests("general")

    def planned(action):
        assert server.deliver(github.pull_event(pull, action))[0] == 202
        server.until(lambda: pull.check_runs)
        [run] = pull.check_runs
        return run.name, run.conclusion, [note["path"] for note in run.annotations]

    infra.push({POOLS: text.replace("name: general", "name: storefront")}, "topic")
    pull = infra.open_pull_request("topic")
    with server:
        push_inputs(server, 0.5)
        assert planned("opened") == ("nodeopt / plan", "failure", [POOLS])
        infra.push({POOLS: text.replace("cpu: 1000", "cpu: 2000")}, "topic")
        assert planned("synchronize") == ("nodeopt / plan", "success", [POOLS])


def test_a_writers_signed_command_is_obeyed_once_even_if_the_server_was_down(server, github, infra):
    infra.push({"notes.txt": "Hello"}, branch="topic")
    pull = infra.open_pull_request("topic")
    forged, by_reader, by_writer, last = (
        pull.comment("/nodeopt recheck", by) for by in ("alice", "rita", "alice", "alice")
    )
    missed = infra.open_issue("A question", "").comment("/nodeopt help")
    github.lose(github.delivery(missed))
    server.port = free_port()
    github.webhook_url = f"http://127.0.0.1:{server.port}/webhooks/github"
    with server:
        server.until(lambda: len(missed.issue.comments) == 2)
        assert server.deliver(github.delivery(forged, secret="a guess")) == (
            401,
            {"message": "The signature does not match the webhook secret."},
        )
        assert server.deliver(github.delivery(pull.comment("Looks good")))[0] == 200
        assert server.deliver(github.delivery(by_reader))[0] == 202
        assert server.deliver(delivery := github.delivery(by_writer))[0] == 202
        server.until(lambda: server.events("notice ignored") and by_writer.reactions)
        assert server.deliver(delivery)[0] == 202
        server.deliver(github.delivery(last))
        server.until(lambda: last.reactions)

    assert forged.reactions == by_reader.reactions == []
    assert github.count(REACT) == 2 + len(missed.reactions)


def test_a_review_that_is_stopped_is_finished_after_the_restart(server, github, infra):
    """tests/server/test_jobs.py and test_replicas.py kill one."""
    reached, ended = threading.Event(), threading.Event()
    github.before("pulls/create", lambda: (reached.set(), ended.wait()))
    with server:
        try:
            push_inputs(server, 25, 0.5)
            server.until(reached.is_set)
            server.stop()
        finally:
            ended.set()

    with server:
        wait_until_general(server, "pull-request")

    [pull] = infra.pull_requests
    assert len(pull.commits) == len(review_checks(pull)) == 1


def test_helm_values_under_argo_cd_and_a_terraform_node_group_get_pull_requests(server, github):
    program("helm")
    server.config["reports"] = {"min_history_hours": 0}
    infra = github.create_repository(REPOSITORY, infra_files())
    infra.push({".github/nodeopt.yml": "pull_requests: {max_open: 5, max_new_per_day: 5}"})
    with server:
        report = shop_with_only("render-arm", "web-ondemand", "system")
        push_inputs(server, 0.5, report=report, bill=shop_bill())
        server.status_when("shop", lambda status: status["pools"] and not status["missing"])

    pulls = {pull.branch: pull for pull in infra.pull_requests}
    helm, group = (
        pulls["nodeopt/shop/nodepool/render-arm"],
        pulls["nodeopt/shop/nodegroup/web-ondemand"],
    )
    assert helm.changed_files == ["clusters/shop/render-arm.values.yaml"]
    assert helm.changed_lines == ["+  - c7g"]
    assert group.changed_files == ["terraform/shop/main.tf"]
    assert [line[0] + line[1:].strip() for line in group.changed_lines] == [
        """-instance_types = ["m5.2xlarge"] # the storefront's web tier""",
        """+instance_types = ["m6a.large", "m5.large"] # the storefront's web tier""",
        "-max_size       = 12",
        "+max_size       = 48",
    ]
    assert "[!WARNING]\n> This replaces all 4 nodes" in group.body.split("\n\n")[1]
    assert not group.draft
