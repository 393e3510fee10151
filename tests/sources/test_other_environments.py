"""An edit stays out of what another environment is likely to read, though no deployer says so."""

import pytest

from tests.sources.cases import POOL
from tests.sources.objects import (
    RESOURCES,
    SMALLER,
    deployer,
    edit,
    live,
)
from tests.sources.repositories import OVERLAYS, POOLS, PROD, chart, elsewhere, is_promised, paths

pytestmark = pytest.mark.usefixtures("programs")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("chart/values-staging.yaml", "{}\n"),
        ("chart/values-staging.yaml", "# Staging takes the defaults.\n"),
        ("envs/staging/basket.yaml", "host: staging.example.com\n"),
    ],
)
def test_another_clusters_value_file_keeps_the_edit_out_of_the_defaults(tmp_path, path, text):
    files = chart() | {"chart/values-prod.yaml": "replicaCount: 2\n", path: text}
    files["chart/templates/b.yaml"] = (
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n"
        "data:\n  host: {{ quote .Values.host }}\n"
    )
    assert paths(edit(tmp_path, files, [live(), PROD], SMALLER)) == ["chart/values-prod.yaml"]


def test_a_pool_is_not_deleted_from_defaults_that_staging_takes(tmp_path):
    files = chart(POOLS, "pools:\n  general:\n    sizes: [4xlarge]\n  other:\n    sizes: [large]\n")
    files |= {"chart/values-prod.yaml": "{}\n", "chart/values-staging.yaml": "# The defaults.\n"}
    assert "chart/values.yaml" not in paths(edit(tmp_path, files, [live(POOL), PROD], deletes=True))


def test_common_values_of_a_chart_from_elsewhere_are_shared_with_staging(tmp_path):
    files = {
        "basket/common.yaml": RESOURCES,
        "basket/prod.yaml": "replicaCount: 2\n",
        "basket/staging.yaml": "replicaCount: 1\n",
    }
    objects = [live(), elsewhere("basket/common.yaml", "basket/prod.yaml")]
    assert "basket/common.yaml" not in paths(edit(tmp_path, files, objects, SMALLER))


def test_a_base_that_staging_takes_by_this_repositorys_url_is_shared(tmp_path):
    remote = "resources:\n  - https://github.com/example-org/infra//base?ref=main\n"
    files = OVERLAYS | {"staging/kustomization.yaml": remote}
    assert "base/deploy.yaml" not in paths(edit(tmp_path, files, [live(), deployer()], SMALLER))


def test_a_chart_that_a_workflow_installs_in_staging_is_shared(tmp_path):
    step = "helm upgrade --install basket ./chart --kube-context staging"
    files = chart() | {
        ".github/workflows/s.yaml": f"jobs:\n  s:\n    steps:\n      - run: {step}\n"
    }
    assert not is_promised(edit(tmp_path, files, [live(), deployer(path="chart")], SMALLER))
