import csv
import json
from decimal import Decimal

import pytest

from bot.cli.fleet_review import origins_of
from bot.sources.refusals import Code
from tests.fleet.estate import CLUSTERS, objects_of, repository
from tests.support.command import in_process, refusal
from tests.support.objects import node_pool
from tests.support.repositories import make_repository


def dumps(folder, names=CLUSTERS):
    folder.mkdir()
    for name in names:
        dump = {"apiVersion": "v1", "kind": "List", "items": objects_of(name)}
        (folder / f"{name}.json").write_text(json.dumps(dump))
    return folder


def test_each_stage_gets_one_pull_request_and_the_later_one_waits(tmp_path):
    settings = "rollout: {stages: [[dev-*], [prod-*]]}\nallowed_changes: [consolidation]\n"
    repo = repository(tmp_path / "repo", **{".github/nodeopt.yml": settings})
    result = in_process(
        "fleet", "--clusters", dumps(tmp_path / "in"), "--repo", repo, "--format", "json"
    )
    fleet = json.loads(result.stdout)
    assert [(x["clusters"], x["files"], x["waits_for"]) for x in fleet["pull_requests"]] == [
        (["dev-a", "dev-b"], ["env/dev.yaml"], []),
        (["prod-a", "prod-b"], ["env/prod.yaml"], ["dev-a", "dev-b"]),
    ]
    total = sum(Decimal(cluster["savings"]["proposed_monthly"]) for cluster in fleet["clusters"])
    assert total == Decimal(fleet["savings"]["proposed_monthly"]) > 0
    assert (result.returncode, "(4 of 4)" in result.stderr) == (0, True)


def test_an_edit_is_refused_where_only_a_report_shows_that_it_reaches_a_later_stage(tmp_path):
    folder = dumps(tmp_path / "in", ["dev", "prod"])
    for dump in folder.iterdir():
        dump.write_text(dump.read_text().replace("argocd.argoproj.io/tracking-id", "note"))
    files = {
        "pool.yaml": json.dumps(node_pool(policy="WhenEmpty", after="1h"), indent=2),
        ".github/nodeopt.yml": "rollout: {stages: [[dev]]}\nallowed_changes: [consolidation]\n",
    }
    repo = make_repository(tmp_path / "repo", files)
    result = in_process("fleet", "--clusters", folder, "--repo", repo, "--format", "json")
    pulls = json.loads(result.stdout)["pull_requests"]
    assert [(pull["refused"], pull["diff"]) for pull in pulls] == [(Code.SHARED.value, "")] * 2


def test_a_cluster_with_bad_input_is_waited_for_and_spared(tmp_path):
    folder = dumps(tmp_path / "in", ["prod-a", "prod-b"])
    (folder / "dev-a.json").write_text("{")
    settings = "rollout: {stages: [[dev-*], [prod-*]]}\nallowed_changes: [consolidation]\n"
    repo = repository(tmp_path / "repo", **{".github/nodeopt.yml": settings})
    result = in_process("fleet", "--clusters", folder, "--repo", repo, "--format", "json")
    [pull] = json.loads(result.stdout)["pull_requests"]
    assert (pull["waits_for"], pull["refused"]) == (["dev-a"], Code.SHARED.value)


def test_clusters_with_other_rules_for_pull_requests_share_none(tmp_path):
    settings = {
        "rollout": {"stages": [["dev-*"]]},
        "allowed_changes": ["consolidation"],
        "overrides": [{"clusters": ["dev-b"], "pull_requests": {"require_approval": True}}],
    }
    repo = repository(tmp_path / "repo", **{".github/nodeopt.yml": json.dumps(settings)})
    folder = dumps(tmp_path / "in", ["dev-a", "dev-b"])
    result = in_process("fleet", "--clusters", folder, "--repo", repo, "--format", "json")
    pulls = json.loads(result.stdout)["pull_requests"]
    assert sorted(pull["clusters"] for pull in pulls) == [["dev-a"], ["dev-b"]]


def test_bad_input_holds_up_no_other_cluster_and_a_cell_stays_text(tmp_path):
    folder = dumps(tmp_path / "in", ["dev-a"])
    (folder / "=1+1.json").write_text("{")
    (folder / "twin.json").write_bytes((folder / "dev-a.json").read_bytes())
    result = in_process("fleet", "--clusters", folder, "--format", "csv")
    rows = csv.DictReader(result.stdout.splitlines())
    assert result.returncode == 1
    assert [(x["cluster"], bool(x["error"]), bool(x["proposed_monthly"])) for x in rows] == [
        ("'=1+1", True, False),
        ("dev-a", False, True),
        ("twin", True, False),
    ]


def test_with_no_cluster_to_review_there_is_no_result(tmp_path):
    assert "--clusters" in refusal(in_process("fleet"))
    assert "is empty" in refusal(in_process("fleet", "--clusters", tmp_path))
    (tmp_path / "a.json").write_text("{")
    assert "a.json" in refusal(in_process("fleet", "--clusters", tmp_path))


ARN = "arn:aws:eks:{}:111122223333:cluster/prod"


@pytest.mark.parametrize(
    ("contexts", "names"),
    [
        (["prod", "prod"], ["prod"]),
        (["ann@prod.us-east-1.eksctl.io"], ["prod"]),
        ([ARN.format("us-east-1"), ARN.format("eu-west-1")], ["prod", ARN.format("eu-west-1")]),
    ],
)
def test_a_context_gives_the_cluster_its_name(contexts, names):
    assert [origin.name for origin in origins_of(None, contexts)] == names
