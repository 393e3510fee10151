"""Overlays that patch a base from elsewhere, which is never fetched."""

import pytest

from tests.sources.cases import refused
from tests.sources.objects import APP, BASKET, SMALLER, deployer, edit, live, texts

pytestmark = pytest.mark.usefixtures("programs")

PATCH = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: basket
spec:
  template:
    spec:
      containers:
        - name: app
          resources:
            requests:
              cpu: 500m
"""
FILES = {
    "base/kustomization.yaml": "resources: [https://example.com/install.yaml]\n",
    "prod/kustomization.yaml": (
        "resources: [../base, till.yaml]\npatches: [{path: basket.yaml}]\n"
        "replicas: [{name: sweeper, count: 0}]\n"
    ),
    "prod/basket.yaml": PATCH,
    "prod/till.yaml": BASKET.replace("basket", "till"),
}


def test_a_local_object_is_edited_beside_patches_to_remote_ones(tmp_path):
    running = [live(FILES["prod/till.yaml"]), deployer()]
    assert list(texts(edit(tmp_path, FILES, running, SMALLER))) == ["prod/till.yaml"]


def test_a_value_that_a_patch_sets_is_changed_there_unverified(tmp_path):
    result = edit(tmp_path, FILES, [live(), deployer()], SMALLER)
    assert texts(result, verified=False) == {"prod/basket.yaml": PATCH.replace("500m", "250m")}


def test_a_patch_must_agree_with_the_cluster(tmp_path):
    running = [live(BASKET.replace("500m", "600m")), deployer()]
    refused(edit(tmp_path, FILES, running, SMALLER), "drifted-source")


def test_nothing_is_added_to_an_object_whose_base_is_unknown(tmp_path):
    settings = [f"{APP}.resources.requests.memory=512Mi"]
    refused(edit(tmp_path, FILES, [live(), deployer()], settings), "unsupported-source")
