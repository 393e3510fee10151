"""Edits that would change the wrong object, or break the right one."""

from textwrap import indent

import pytest

from bot.model.edits import Refusal
from tests.sources.cases import POOL
from tests.sources.objects import (
    APP,
    BASKET,
    BUDGET,
    CPU,
    RESOURCES,
    SCALER,
    SELECTOR,
    SMALLER,
    deployer,
    edit,
    live,
    texts,
)
from tests.sources.repositories import (
    assert_rejected,
    elsewhere,
    paths,
)

pytestmark = pytest.mark.usefixtures("programs")


ON_DEMAND = BASKET + "      nodeSelector: {karpenter.sh/capacity-type: on-demand}\n"


@pytest.mark.parametrize(
    ("manifest", "values", "setting"),
    [
        (BASKET, "replicas: 2", "spec.replicas=1"),
        (ON_DEMAND, "nodeSelector: {karpenter.sh/capacity-type: on-demand}", f"{SELECTOR}=spot"),
        (BUDGET, "pdb: {minAvailable: 2}", "spec.minAvailable=1"),
        (SCALER, "autoscaling: {minReplicas: 4}", "spec.minReplicas=2"),
    ],
    ids=["replicas", "selector", "budget", "scaler"],
)
def test_a_neighbours_values_are_not_edited(tmp_path, manifest, values, setting):
    objects = [live(manifest), live(manifest.replace("basket", "basket-worker")), elsewhere()]
    assert not paths(edit(tmp_path, {"prod.yaml": f"worker:\n  {values}\n"}, objects, [setting]))


def test_a_disabled_components_resources_are_not_edited(tmp_path):
    files = {"prod.yaml": "metrics:\n  enabled: false\n" + indent(RESOURCES, "  ")}
    assert not paths(edit(tmp_path, files, [live(), elsewhere()], SMALLER))


def test_an_unrelated_value_does_not_show_that_the_change_is_made(tmp_path):
    files = {"prod.yaml": "redis:\n  replicas: 1\n"}
    assert_rejected(tmp_path, files, [live(), elsewhere()], ["spec.replicas=1"])


def test_a_request_stays_under_its_limit_in_a_chart_from_elsewhere(tmp_path):
    objects = [live(BASKET + "            limits: {cpu: 1}\n"), elsewhere()]
    assert_rejected(
        tmp_path, {"prod.yaml": RESOURCES + "  limits: {cpu: 1}\n"}, objects, [f"{CPU}=2"]
    )


def test_a_variable_never_gets_both_value_and_value_from(tmp_path):
    text = BASKET + (
        "          env:\n            - name: X\n              valueFrom:\n"
        "                configMapKeyRef: {name: a, key: b}\n"
    )
    result = edit(
        tmp_path, {"prod/a.yaml": text}, [live(text), deployer()], [f"{APP}.env[X].value=1"]
    )
    assert isinstance(result, Refusal) or "valueFrom" not in texts(result)["prod/a.yaml"]


def test_memory_in_thousandths_of_a_byte_is_rejected(tmp_path):
    setting = f"{APP}.resources.requests.memory=512m"
    assert_rejected(tmp_path, {"prod/a.yaml": BASKET}, [live(), deployer()], [setting])


CLASS = """\
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: standard
spec:
  role: nodes
  amiSelectorTerms:
    - alias: al2023@latest
"""
CAPACITY = {"prod/pool.yaml": POOL, "prod/class.yaml": CLASS}


def test_a_class_that_a_pool_uses_is_not_deleted(tmp_path):
    assert_rejected(tmp_path, CAPACITY, [live(CLASS), live(POOL), deployer()], deletes=True)


def test_a_pool_is_not_moved_to_a_class_that_exists_nowhere(tmp_path):
    setting = "spec.template.spec.nodeClassRef.name=standrad"
    assert_rejected(tmp_path, CAPACITY, [live(POOL), live(CLASS), deployer()], [setting])


def test_like_does_not_take_over_a_different_pool_of_that_name(tmp_path):
    files = {
        "prod/pools.yaml": f"{POOL}---\n" + POOL.replace("general", "spot").replace("4xl", "l")
    }
    settings = ["karpenter.sh/capacity-type=spot"]
    objects = [live(POOL), deployer()]
    assert_rejected(tmp_path, files, objects, settings, target="NodePool/spot", like="general")
