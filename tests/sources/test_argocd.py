from pathlib import Path

import pytest

from bot.cluster.dump import report_of
from bot.model.edits import RepositoryName
from bot.sources.deployers.revisions import deployed_revisions
from tests.sources.cases import (
    POOL,
    TRACKING_ID,
    WIDENED,
    application,
    application_set,
    attempt,
    edited,
    folder,
    live_pool,
    refused,
)
from tests.support.repositories import ORIGIN

COPIES = {"prod/pool.yaml": POOL, "staging/pool.yaml": POOL, "docs/pool.yaml": POOL}
PROD = {"prod/pool.yaml": WIDENED}


def tracked_by(name, pool="general"):
    return {"annotations": {TRACKING_ID: f"{name}:karpenter.sh/NodePool:karpenter/{pool}"}}


def live(**source):
    return [live_pool(), application(**source)]


@pytest.mark.parametrize(
    "source",
    [
        {},
        {"path": "./prod/", "targetRevision": "refs/heads/main"},
        {"repoURL": "git@github.com:Example-Org/infra.git", "targetRevision": "HEAD"},
        {"path": ".", "directory": {"recurse": True, "include": "prod/*"}},
        {"path": ".", "directory": {"recurse": True, "exclude": "{docs,stag{e,ing}}/*.yaml"}},
    ],
)
def test_the_application_tells_identical_copies_apart(tmp_path, source):
    assert edited(attempt(folder(tmp_path, COPIES), live(**source))) == PROD


@pytest.mark.parametrize(
    "marks",
    [
        tracked_by("team_capacity"),
        {"labels": {"app.kubernetes.io/instance": "capacity"}},
        {"labels": {"argocd.argoproj.io/instance": "team_capacity"}},
    ],
)
def test_every_way_of_tracking_names_the_application(tmp_path, marks):
    objects = [live_pool(marks=marks), application(namespace="team")]
    assert edited(attempt(folder(tmp_path, COPIES), objects)) == PROD


def test_a_tracking_id_copied_from_another_object_proves_nothing(tmp_path):
    objects = [live_pool(marks=tracked_by("capacity", pool="batch")), application()]
    refused(attempt(folder(tmp_path, COPIES), objects, cluster="orchard"), "ambiguous-source")


@pytest.mark.parametrize(
    ("files", "source"),
    [
        ({"prod/deeper/pool.yaml": POOL}, {}),
        ({"prod/pool.yaml.bak": POOL}, {}),
        ({"prod/pool.yaml": POOL}, {"directory": {"include": "*.yml"}}),
        ({"prod/pool.yaml": POOL}, {"directory": {"exclude": "pool.*"}}),
        ({"prod/pool.yaml": POOL + "# +argocd:skip-file-rendering\n"}, {}),
        ({"prod/pool.yaml": POOL}, {"path": "../elsewhere"}),
    ],
)
def test_a_file_that_argo_cd_skips_is_not_the_source(tmp_path, files, source):
    message = refused(attempt(folder(tmp_path, files), live(**source)), "source-not-found")
    assert f"`{next(iter(files))}:4`" in message


@pytest.mark.parametrize("link", [{"prod": "outside"}, {"prod/pool.yaml": "outside/pool.yaml"}])
def test_no_link_leads_outside_the_checkout(tmp_path, link):
    folder(tmp_path / "outside", {"pool.yaml": POOL})
    checkout = folder(tmp_path / "repo", {name: tmp_path / target for name, target in link.items()})
    assert "nearest" not in refused(attempt(checkout), "source-not-found")


def test_a_pool_deployed_twice_is_ambiguous(tmp_path):
    checkout = folder(tmp_path, {"prod/a.yaml": POOL, "prod/b.yaml": POOL})
    assert "`prod/a.yaml:4` and `prod/b.yaml:4`" in refused(attempt(checkout), "ambiguous-source")


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ({"targetRevision": "v1.2.0"}, "pinned-revision"),
        ({"targetRevision": "9f2c41d7"}, "pinned-revision"),
        ({"targetRevision": "next"}, "other-branch"),
        ({"repoURL": "https://gitlab.com/example-org/infra"}, "other-repository"),
    ],
)
def test_a_source_that_a_merge_here_would_not_reach_is_refused(tmp_path, source, code):
    message = refused(attempt(folder(tmp_path, COPIES), live(**source)), code)
    assert f"`{next(iter(source.values()))}`" in message
    assert "`prod/pool.yaml:4`" in message


def test_the_edit_is_made_on_the_repository_and_branch_that_are_deployed(tmp_path):
    checkouts = [
        folder(tmp_path / "other", COPIES, branch="next", origin=f"{ORIGIN}-2"),
        folder(tmp_path / "main", COPIES),
        folder(tmp_path / "next", COPIES, branch="next"),
    ]
    assert attempt(checkouts, live(targetRevision="next")).checkout == checkouts[2]


def test_one_of_several_sources_can_hold_the_pool(tmp_path):
    several = application()
    chart = {"repoURL": "public.ecr.aws/karpenter", "chart": "karpenter"}
    several["spec"]["sources"] = [chart, {"repoURL": ORIGIN, "ref": "x"}, several["spec"]["source"]]
    assert edited(attempt(folder(tmp_path, COPIES), [live_pool(), several])) == PROD


@pytest.mark.parametrize(
    ("files", "source", "tool"),
    [
        ({}, {"plugin": {}}, "plugin"),
        ({"prod/.argocd-source-capacity.yaml": ""}, {}, "overrides"),
    ],
)
def test_a_folder_that_cannot_be_built_as_argo_cd_does_is_refused(tmp_path, files, source, tool):
    result = attempt(folder(tmp_path, COPIES | files), live(**source))
    assert tool in refused(result, "unsupported-source")


def test_an_application_of_a_hub_cluster_is_read_from_git(tmp_path):
    files = {
        f"hub/{name}.yaml": application(path=name, destination={"name": name})
        for name in ("prod", "staging")
    }
    result = attempt(folder(tmp_path, COPIES | files), [live_pool()])
    assert edited(result) == PROD
    assert "read from Git" in result.message


def test_an_application_set_of_a_hub_cluster_is_read_from_git(tmp_path):
    clusters = [{"list": {"elements": [{"name": "prod"}, {"name": "staging"}]}}]
    files = COPIES | {"hub/set.yaml": application_set(clusters, path="{{ .name }}")}
    objects = [live_pool(marks=tracked_by("capacity-prod"))]
    assert edited(attempt(folder(tmp_path, files), objects)) == PROD


@pytest.mark.parametrize(
    ("files", "others", "code"),
    [
        ({"a.yaml": application(destination={"name": "staging"})}, [], "source-not-found"),
        ({"a.yaml": application()}, [application("logs", path="logs")], "source-not-found"),
    ],
    ids=["for another cluster", "would be live"],
)
def test_an_application_in_git_must_surely_be_this_clusters(tmp_path, files, others, code):
    refused(attempt(folder(tmp_path, COPIES | files), [live_pool(), *others]), code)


def test_a_link_to_the_manifest_is_never_edited_through(tmp_path):
    files = {"common/pool.yaml": POOL, "prod/pool.yaml": Path("../common/pool.yaml")}
    assert "symbolic link" in refused(attempt(folder(tmp_path, files)), "shared-source")


@pytest.mark.parametrize(
    ("source", "revisions"),
    [
        ({"targetRevision": "refs/heads/next"}, {"next"}),
        ({"targetRevision": "HEAD"}, set()),
        ({"targetRevision": "next", "repoURL": f"{ORIGIN}-2"}, set()),
        ({"targetRevision": "next", "name": "logs"}, set()),
    ],
)
def test_deployed_revisions_are_those_that_the_pools_follow(source, revisions):
    report = report_of(live(**source), "test")
    assert deployed_revisions(report).get(RepositoryName.from_url(ORIGIN), set()) == revisions
