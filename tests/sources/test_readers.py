from pathlib import Path

import pytest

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

OWN = {"prod/pool.yaml": POOL, "apps/capacity.yaml": application()}
CLUSTERS = [{"clusters": {}}]
TWO = [{"list": {"elements": [{"name": "a"}, {"name": "b"}]}}]
EVERY_FOLDER = {"git": {"directories": [{"path": "*"}]}}
ADDONS = {"git": {"directories": [{"path": "addons/*"}]}}
FLUX = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nspec:\n  path: ./prod\n"
TEMPLATE = """\
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: {{ .Values.name }}
spec:
  source:
    path: %s
"""

SHARING = {
    "same name for another cluster": {"other.yaml": application()},
    "another destination": {"other.yaml": application(destination={"name": "edge"})},
    "from a folder above": {
        "other.yaml": application("all", path=".", directory={"recurse": True})
    },
    "through a host alias": {"other.yaml": application("b", repoURL="git@work:example-org/infra")},
    "set over a list": {"other.yaml": application_set(TWO)},
    "set over clusters": {"other.yaml": application_set(CLUSTERS)},
    "set by label": {"other.yaml": application_set(CLUSTERS, path="{{metadata.labels.env}}")},
    "set over a matrix": {
        "other.yaml": application_set(
            [{"matrix": {"generators": [EVERY_FOLDER, *CLUSTERS]}}], path="{{.path.path}}"
        )
    },
    "set with an override": {
        "other.yaml": application_set([{"clusters": {"template": application()}}], path="staging")
    },
    "patch": {"other.yaml": "- op: replace\n  path: /spec/source/path\n  value: prod\n"},
    "kustomization": {"other/kustomization.yaml": "resources:\n  - ../prod/pool.yaml\n"},
    "flux": {"other.yaml": FLUX},
    "template": {"other.yaml": TEMPLATE % "prod"},
    "template's values": {"other.yaml": "apps:\n  - path: prod\n"},
    "terraform": {"other.tf": 'source {\n  path = "prod"\n}\n'},
    "one that cannot be rendered": {
        "other.yaml": application("b", helm={"fileParameters": [{"name": "a", "path": "a.txt"}]})
    },
    "one with values from a URL": {
        "other.yaml": application("b", helm={"valueFiles": ["https://example.com/values.yaml"]})
    },
    "linked folder": {"other": Path("prod")},
}
NOT_SHARING = {
    "another folder": {"other.yaml": application(path="staging")},
    "another branch": {"other.yaml": application("b", targetRevision="next")},
    "another repository": {"other.yaml": application("b", repoURL="https://github.com/a/b")},
    "excluded": {"other.yaml": application("b", directory={"exclude": "pool.yaml"})},
    "set over other folders": {
        "addons/logs/a.yaml": "",
        "other.yaml": application_set(
            [{"matrix": {"generators": [ADDONS, *CLUSTERS]}}], path="{{path}}"
        ),
    },
    "commented out": {"other/kustomization.yaml": "resources:\n  # - ../prod/pool.yaml\n"},
    "template for elsewhere": {"other.yaml": TEMPLATE % "addons/{{ .name }}"},
    "the same word": {"other.yaml": "env: [{value: prod}]\nhttp: {path: /prod}\n"},
    "prose": {"README.md": TEMPLATE % "prod"},
    "one root application": {"root.yaml": application("root", path="apps")},
    "self-managed root": {"apps/root.yaml": application("root", path="apps")},
}


@pytest.mark.parametrize("files", SHARING.values(), ids=SHARING)
def test_a_file_that_may_reach_another_cluster_is_refused(tmp_path, files):
    message = refused(attempt(folder(tmp_path, OWN | files)), "shared-source")
    assert f"`{next(iter(files))}:" in message


@pytest.mark.parametrize("files", NOT_SHARING.values(), ids=NOT_SHARING)
def test_a_file_that_reaches_only_this_cluster_is_edited(tmp_path, files):
    assert edited(attempt(folder(tmp_path, OWN | files))) == {"prod/pool.yaml": WIDENED}


def test_an_application_that_two_clusters_install_is_shared(tmp_path):
    overlay = "resources: [../../apps]\n"
    files = {f"clusters/{name}/kustomization.yaml": overlay for name in "ab"}
    files["apps/kustomization.yaml"] = "resources: [capacity.yaml]\n"
    message = refused(attempt(folder(tmp_path, OWN | files)), "shared-source")
    assert "`apps/capacity.yaml:" in message


def test_another_live_application_counts_though_it_is_not_in_git(tmp_path):
    objects = [live_pool(), application(), application("edge", destination={"name": "edge"})]
    assert "`edge`" in refused(attempt(folder(tmp_path, OWN), objects), "shared-source")


@pytest.mark.parametrize(("path", "code"), [("{{name}}", None), ("prod", "shared-source")])
def test_our_own_application_set_must_give_each_cluster_its_own_folder(tmp_path, path, code):
    files = {"prod/pool.yaml": POOL, "set.yaml": application_set(CLUSTERS, "capacity", path=path)}
    result = attempt(
        folder(tmp_path, files), [live_pool(), application(destination={"name": "prod"})]
    )
    assert getattr(result, "code", None) == code


def test_a_template_may_point_at_a_folder_named_for_this_cluster(tmp_path):
    files = {"clusters/orchard-prod/pool.yaml": POOL, "app.yaml": TEMPLATE % "clusters/{{ .name }}"}
    objects = [live_pool(), application(path="clusters/orchard-prod")]
    assert edited(attempt(folder(tmp_path, files), objects))


@pytest.mark.parametrize(
    ("clusters", "revision", "code"),
    [
        (["in-cluster"], "main", None),
        (["in-cluster", "edge"], "main", "shared-source"),
        (["in-cluster"], "{{metadata.annotations.revision}}", "shared-source"),
    ],
)
def test_a_set_that_runs_here_serves_only_the_clusters_that_it_is_seen_to(
    tmp_path, clusters, revision, code
):
    owner = {"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "name": "capacity"}
    made = [application(f"capacity-{name}", destination={"name": name}) for name in clusters]
    for found in made:
        found["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    tracked = "capacity-in-cluster:karpenter.sh/NodePool:karpenter/general"
    pool = live_pool(marks={"annotations": {TRACKING_ID: tracked}})
    files = {"prod/pool.yaml": POOL, "set.yaml": application_set(CLUSTERS, targetRevision=revision)}
    assert getattr(attempt(folder(tmp_path, files), [pool, *made]), "code", None) == code
