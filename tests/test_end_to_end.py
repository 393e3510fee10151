"""From pushes over HTTP to a pull request, through `nodeopt serve` as a process."""

import threading

import pytest
from msgspec.structs import replace

from tests.support.fake_github import FakeGitHub
from tests.support.outside import program
from tests.support.server import Server, free_port, holder, taken
from tests.support.shop import infra_files, shop_bill, shop_report, shop_with_only

REPOSITORY = "example-org/infra"
REACT = "reactions/create-for-issue-comment"


@pytest.fixture
def github(tmp_path):
    with FakeGitHub(tmp_path / "github") as github:
        yield github


@pytest.fixture
def infra(github):
    """Only the `general` pool has its source here, and it gets one pull request."""
    manifests = {path: text for path, text in infra_files().items() if path.endswith("pools.yaml")}
    settings = {".github/nodeopt.yml": "allowed_changes: [sizes, families, consolidation]"}
    return github.create_repository(REPOSITORY, manifests | settings)


@pytest.fixture
def server(tmp_path, github):
    """Not started yet."""
    config = {
        "clusters": {"shop": holder("shop", bill="main", repositories=[REPOSITORY])},
        "bills": {"main": holder("main")},
    }
    return Server(tmp_path, config, github=github)


def only(pool):
    """Its workloads claim no ready pods, or the server would take it for part of a dump."""
    report = shop_with_only(pool)
    workloads = tuple(replace(workload, ready_pods=0) for workload in report.workloads)
    return replace(report, workloads=workloads)


def general_report():
    return only("general")


def push_inputs(server, *hours_ago, report=None):
    assert server.push_bill("main", shop_bill())[0] == 200
    for hours in hours_ago:
        assert server.push_report("shop", taken(report or general_report(), hours))[0] == 201


def general(status):
    return next((pool for pool in status["pools"] if pool["pool"] == "general"), {})


def wait_until_general(server, outcome):
    return general(server.status_when("shop", lambda s: general(s).get("outcome") == outcome))


def review_checks(pull):
    return [run for run in pull.check_runs if run.name == "nodeopt / review"]


def with_busier_pods(report):
    """The pods of the `general` pool ask for twice the CPU."""
    nodes = {node.name for node in report.nodes if node.pool == "general"}

    def busier(pod):
        requests = replace(pod.requests, cpu_millis=2 * pod.requests.cpu_millis)
        return replace(pod, requests=requests) if pod.node in nodes else pod

    return replace(report, pods=tuple(map(busier, report.pods)))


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
        assert pull.changed_files == ["clusters/shop/karpenter/pools.yaml"]
        assert [line[0] + line[1:].strip() for line in pull.changed_lines] == [
            '-values: ["4xlarge"]  # sized for the autumn sale',
            '+values: ["4xlarge", "2xlarge", "xlarge", "large"]  # sized for the autumn sale',
            "-consolidationPolicy: WhenEmpty",
            "-consolidateAfter: 24h",
            "+consolidationPolicy: WhenEmptyOrUnderutilized",
            "+consolidateAfter: 1h",
        ]
        assert (check.status, check.conclusion) == ("completed", "success")
        assert "m6i.4xlarge" in check.summary

        first_title = pull.title
        server.push_report("shop", taken(with_busier_pods(general_report()), hours_ago=0.25))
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
    path = "clusters/shop/karpenter/pools.yaml"
    text = infra_files()[path]

    def planned(action):
        assert server.deliver(github.pull_event(pull, action))[0] == 202
        server.until(lambda: pull.check_runs)
        [run] = pull.check_runs
        return run.name, run.conclusion, [note["path"] for note in run.annotations]

    infra.push({path: text.replace("tier: general", "tier: storefront")}, "topic")
    pull = infra.open_pull_request("topic")
    with server:
        push_inputs(server, 0.5)
        assert planned("opened") == ("nodeopt / plan", "failure", [path])
        infra.push({path: text.replace('"400"', '"500"')}, "topic")
        assert planned("synchronize") == ("nodeopt / plan", "success", [path])


def test_only_a_signed_command_from_a_writer_is_obeyed_and_only_once(server, github, infra):
    infra.push({"notes.txt": "Hello"}, branch="topic")
    pull = infra.open_pull_request("topic")
    forged, by_reader, by_writer, last = (
        pull.comment("/nodeopt recheck", by) for by in ("alice", "rita", "alice", "alice")
    )
    with server:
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
    assert github.count(REACT) == 2


def test_a_command_that_came_while_the_server_was_down_is_fetched_again(server, github, infra):
    comment = infra.open_issue("A question", "").comment("/nodeopt help")
    github.lose(github.delivery(comment))
    server.port = free_port()
    github.webhook_url = f"http://127.0.0.1:{server.port}/webhooks/github"
    with server:
        server.until(lambda: len(comment.issue.comments) == 2)


def test_nothing_is_written_from_stale_reports_or_to_a_public_repository_unasked(
    server, github, infra
):
    infra.private = False
    with server:
        push_inputs(server, 48, 7)
        status = server.status_when("shop", general)
        assert (general(status)["outcome"], status["missing"][0]["code"]) == (
            "held",
            "fresh-report",
        )

        server.push_report("shop", taken(general_report()))
        server.status_when("shop", lambda s: "is public" in general(s)["message"])

        comment = infra.open_issue().comment("/nodeopt recheck")
        server.deliver(github.delivery(comment))
        server.until(lambda: server.events("notice ignored"))
    assert github.writes == []

    server.config["clusters"]["shop"]["allow_public_repositories"] = True
    with server:
        server.deliver(github.delivery(comment))
        assert wait_until_general(server, "pull-request")["url"] == infra.pull_requests[0].url


def test_an_uninstalled_app_and_then_a_refused_edit_each_show_in_the_status(server, github):
    infra = github.create_repository(REPOSITORY, {"README.md": "The pools have moved."})
    infra.installed = False
    with server:
        push_inputs(server, 25, 0.5)
        status = server.status_when("shop", lambda s: s["failure"])
        assert f"not installed on {REPOSITORY}" in status["failure"]
        assert status["review"]["pools"]

        infra.installed = True
        server.push_report("shop", taken(general_report()))
        outcome = wait_until_general(server, "refused")

    assert outcome["refusal"]
    assert (outcome["message"] in infra.issues[0].body, infra.pull_requests) == (True, [])


@pytest.mark.parametrize("end", [Server.stop, Server.kill])
def test_a_review_that_is_cut_short_is_finished_after_the_restart(server, github, infra, end):
    reached, ended = threading.Event(), threading.Event()
    github.before("pulls/create", lambda: (reached.set(), ended.wait()))
    with server:
        try:
            push_inputs(server, 25, 0.5)
            server.until(reached.is_set)
            end(server)
        finally:
            ended.set()

    with server:
        wait_until_general(server, "pull-request")

    [pull] = infra.pull_requests
    assert len(pull.commits) == len(review_checks(pull)) == 1


def test_helm_values_under_argo_cd_and_a_terraform_node_group_get_pull_requests(server, github):
    program("helm")
    infra = github.create_repository(REPOSITORY, infra_files())
    infra.push({".github/nodeopt.yml": "pull_requests: {max_open: 5, max_new_per_day: 5}"})
    with server:
        push_inputs(server, 25, 0.5, report=shop_report())
        wait_until_general(server, "pull-request")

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
        """+instance_types = ["m5.large"] # the storefront's web tier""",
        "-max_size       = 12",
        "+max_size       = 48",
    ]
    assert "[!WARNING]\n> This replaces all 4 nodes" in group.body.split("\n\n")[1]
    assert not group.draft


def test_a_group_that_terraform_would_destroy_first_gets_no_pull_request(server, github):
    text = infra_files()["terraform/shop/main.tf"]
    fixed_name = text.replace(
        "    web-ondemand = {\n", "    web-ondemand = {\n      use_name_prefix = false\n"
    )
    infra = github.create_repository(REPOSITORY, {"main.tf": fixed_name})
    with server:
        push_inputs(server, 25, 0.5, report=only("web-ondemand"))
        status = server.status_when("shop", lambda s: s["pools"] and not s["missing"])

    [group] = status["pools"]
    assert (group["outcome"], infra.pull_requests) == ("declined", [])
    assert "not safe" in group["message"]
