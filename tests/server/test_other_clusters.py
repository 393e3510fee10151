"""No pull request for one cluster changes another that the repository serves."""

import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace
from ruamel.yaml import YAML

from bot.model import wire
from bot.model.board import Status
from bot.model.changes import Change
from bot.model.edits import Edit, FileChange
from bot.model.report import ClusterReport
from bot.server.reviews import other_clusters, worker_tasks
from bot.sources import reach
from tests.sources import cases
from tests.support import objects
from tests.support.bot import POOLS, REPOSITORY, deployed_by_argo, manifests
from tests.support.repositories import reach_in

WEB = manifests("web")
SHARED = {"shared/pools.yaml": WEB}
TWINS = {"one/pools.yaml": WEB, "two/pools.yaml": WEB}
CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: pools\nversion: 1.0.0\n",
    "chart/values.yaml": "policy: WhenEmpty\nsizes: [4xlarge]\nfamilies: [m6i]\n",
    "chart/templates/pool.yaml": manifests("{{ .Release.Name }}")
    .replace("WhenEmpty", "{{ .Values.policy }}")
    .replace("[4xlarge]", "{{ toJson .Values.sizes }} ")
    .replace("[m6i]", "{{ toJson .Values.families }} "),
}


@pytest.fixture(autouse=True)
def two_clusters(bot):
    bot.bind("staging", REPOSITORY)
    bot.infra.push({POOLS: None})
    bot.configure(rollout={"stages": [["*"]]})


def report(bot, cluster, folder=None, pool=WEB, **source):
    """With a `folder`, a live Application that is not in Git deploys the pool from there."""
    bot.wait(seconds=1)
    bot.cluster, bot.others = cluster, [objects.pdb("nothing")]
    bot.live = [YAML(typ="safe").load(pool)]
    bot.cpu[bot.live[0]["metadata"]["name"]] = "1"
    if folder:
        bot.others.append(deployed_by_argo(bot.live[0], folder, **source))
    bot.report()


def review(bot, cluster):
    bot.cluster = cluster
    [outcome] = bot.review().values()
    assert bot.last_run.failure is None
    return outcome


def outcomes(bot):
    return [review(bot, cluster).outcome for cluster in ("staging", "prod")]


def states(bot):
    return [pull.state for pull in bot.infra.pull_requests]


def damage(folder, table):
    with closing(sqlite3.connect(folder / "nodeopt.db")) as database, database:
        assert database.execute(f"UPDATE {table} SET body = x'00' WHERE cluster = 'prod'").rowcount


@pytest.mark.parametrize("folder", ["shared", None], ids=["argo", "unmarked"])
def test_two_stages_that_read_one_file_get_no_pull_request_until_they_are_one(bot, folder):
    bot.configure(rollout={"stages": [["staging"]]})
    bot.infra.push(SHARED)
    for cluster in ("staging", "prod"):
        report(bot, cluster, folder)
    for cluster, other in (("staging", "prod"), ("prod", "staging")):
        outcome = review(bot, cluster)
        assert (outcome.outcome, outcome.refusal) == ("refused", "shared-source")
        assert f"`web` in the cluster `{other}`" in outcome.message
        assert f"only `{cluster}` reads" in outcome.message
    assert states(bot) == []

    bot.configure(rollout={"stages": [["*"]]})
    assert outcomes(bot) == ["refused", "pull-request"]  # the first awaits the other's review
    assert (outcomes(bot), states(bot)) == (["pull-request"] * 2, ["open"])


def test_a_proposal_that_waited_is_tried_on_the_others_before_it_opens(bot):
    bot.infra.push(SHARED)
    for cluster in ("staging", "prod"):
        report(bot, cluster, "shared")
    bot.configure(rollout={"stages": [["staging"]]}, pull_requests={"require_approval": True})
    assert review(bot, "staging").outcome == Status.UNAPPROVED

    bot.configure(rollout={"stages": [["staging"]]})
    assert (review(bot, "staging").refusal, states(bot)) == ("shared-source", [])


def test_a_pull_request_closes_once_another_cluster_reads_its_file(bot):
    bot.infra.push(TWINS)
    report(bot, "staging", "one")
    report(bot, "prod", "two")
    assert review(bot, "staging").outcome == "pull-request"

    report(bot, "prod", "one", WEB.replace("1000", "500"))  # even before it has synced
    assert review(bot, "staging").refusal == "shared-source"
    assert states(bot) == ["closed"]


def test_shared_values_reach_a_pool_of_another_name(bot):
    bot.infra.push(CHART)
    report(bot, "staging", "chart", helm={"releaseName": "web"})
    report(bot, "prod", "chart", manifests("api"), helm={"releaseName": "api"})
    assert "`api` in the cluster `prod`" in review(bot, "staging").message
    assert states(bot) == []


def test_a_reader_that_cannot_be_rendered_holds_the_proposal(bot):
    bot.infra.push(CHART)
    report(bot, "staging", "chart", helm={"releaseName": "web"})
    report(bot, "prod", "chart", helm={"values": "policy: WhenEmpty"})
    outcome = review(bot, "staging")
    assert (outcome.outcome, states(bot)) == ("held", [])
    assert "the cluster `prod`" in outcome.message


def test_a_source_of_its_own_that_cannot_be_rendered_holds_nothing(bot):
    bot.infra.push(CHART | SHARED)
    report(bot, "staging", "shared")
    report(bot, "prod", "chart", helm={"values": "policy: WhenEmpty"})
    assert review(bot, "staging").outcome == "pull-request"


@pytest.mark.parametrize(
    "folders", [("staging", "prod"), ("staging", None), (None, None)], ids=["argo", "mixed", "none"]
)
def test_twins_in_their_own_folders_both_get_pull_requests(bot, folders):
    bot.infra.push({"staging/pools.yaml": WEB, "prod/pools.yaml": WEB})
    for cluster, folder in zip(("staging", "prod"), folders, strict=True):
        report(bot, cluster, folder)
    assert outcomes(bot) == ["pull-request"] * 2


def test_clusters_on_two_branches_both_get_pull_requests(bot):
    bot.infra.push(SHARED)
    bot.infra.push({"README.md": "Deployed"}, "production")
    report(bot, "staging", "shared")
    report(bot, "prod", "shared", targetRevision="production")
    assert outcomes(bot) == ["pull-request"] * 2
    assert [pull.base for pull in bot.infra.pull_requests] == ["main", "production"]


@pytest.mark.parametrize(
    ("files", "prod"),
    [
        ({}, {"pool": WEB.replace("1000", "500")}),
        ({"copy/pools.yaml": WEB}, {}),
        ({}, {"folder": "shared", "targetRevision": "v1.2.0"}),
        ({}, {"folder": "shared", "repoURL": "https://github.com/acme/other.git"}),
    ],
    ids=["unmarked-and-unlike", "unmarked-and-ambiguous", "pinned", "other-repository"],
)
def test_a_namesake_that_is_not_shown_to_read_the_file_stops_nothing(bot, files, prod):
    bot.infra.push(SHARED | files)
    report(bot, "staging", "shared")
    report(bot, "prod", **prod)
    assert review(bot, "staging").outcome == "pull-request"


def test_a_cluster_that_has_not_reported_stops_nothing(bot):
    bot.infra.push(SHARED)
    report(bot, "prod", "shared")
    assert review(bot, "prod").outcome == "pull-request"


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("fault", ["Application", "NodePool", "damaged"])
def test_nothing_opens_or_closes_while_the_other_report_cannot_tell(bot, tmp_path, fault, is_open):
    bot.infra.push(TWINS)
    report(bot, "staging", "one")
    report(bot, "prod", "two")
    if is_open:
        review(bot, "staging")
    if fault == "damaged":
        damage(tmp_path, "reports")
    else:
        bot.unread = {fault}
        report(bot, "prod", "two")

    outcome = review(bot, "staging")
    assert (outcome.outcome, states(bot)) == ("held", ["open"] if is_open else [])
    assert "the cluster `prod`" in outcome.message

    bot.unread = set()
    report(bot, "prod", "two")
    assert review(bot, "staging").outcome == "pull-request"


def test_a_whole_report_needs_no_history(bot, tmp_path):
    bot.infra.push(TWINS)
    report(bot, "staging", "one")
    report(bot, "prod", "two")
    damage(tmp_path, "histories")
    assert review(bot, "staging").outcome == "pull-request"


def test_pools_of_other_names_in_one_file_are_never_rendered(bot, monkeypatch):
    bot.infra.push({"shared/pools.yaml": manifests("web", "jobs")})
    report(bot, "staging", "shared")
    report(bot, "prod", "shared", manifests("jobs"))
    monkeypatch.delattr(other_clusters, "lay_out")
    assert outcomes(bot) == ["pull-request"] * 2


def test_the_other_report_is_decoded_only_for_a_proposal_that_gets_a_pull_request(bot, monkeypatch):
    bot.infra.push(TWINS)
    bot.stated = {"cluster": "prod"}
    report(bot, "prod", "two")
    bot.stated = {}
    report(bot, "staging", "one")
    bot.allow_spot()
    bot.configure(rollout={"stages": [["*"]]}, pull_requests={"max_open": 1})
    bot.next_day()
    decoded, decode = [], wire.decode

    def counting(body, kind, source):
        document = decode(body, kind, source)
        if kind is ClusterReport:
            decoded.append(document.cluster)
        return document

    monkeypatch.setattr(worker_tasks.wire, "decode", counting)
    assert sorted(row.outcome for row in bot.review().values()) == ["pull-request", "queued"]
    assert decoded.count("prod") == 1

    bot.full.add("web")
    assert bot.next_day()["web"].outcome == "declined"
    assert decoded.count("prod") == 1


@pytest.mark.parametrize(("owner", "changed"), [("prod", ("workers",)), ("staging", ())])
def test_a_node_group_is_reached_only_in_the_cluster_that_terraform_names(tmp_path, owner, changed):
    before = f"""resource "aws_eks_node_group" "this" {{
  cluster_name    = "{owner}"
  node_group_name = "workers"
  instance_types  = ["m6i.xlarge"]
}}
"""
    base = cases.folder(tmp_path, {"main.tf": before})
    change = FileChange("main.tf", before.encode(), before.replace("xlarge", "large").encode())
    edit = Edit(base, (change,), True, "")
    prod = replace(objects.report(objects.group_node(group="workers")), cluster="prod")
    scope = reach.scope_of(edit, "nodegroup")
    assert scope.meets(prod)
    assert reach_in(prod, edit, scope, base).pools == changed


@pytest.mark.parametrize(("target", "kept"), [("Deployment/default/api", ["api"]), ("", [])])
def test_an_outline_keeps_the_workloads_only_for_an_edit_to_one(tmp_path, target, kept):
    edit = Edit(
        cases.folder(tmp_path, {}), (FileChange("values.yaml", b"a: 1", b"a: 2"),), True, ""
    )
    scope = reach.scope_of(edit, "nodepool", [Change("field", "1", "2", target)])
    body = wire.encode(objects.report(objects.node_pool(), objects.workload("Deployment", "api")))
    outline = worker_tasks.outline("staging", body, None, scope, objects.NOW)
    assert [workload.name for workload in outline.report.workloads] == kept
