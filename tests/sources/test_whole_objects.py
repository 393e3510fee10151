"""A new pool is a copy of its sibling, and a deleted one takes nothing else with it."""

import pytest

from renderers.yaml_splice import load
from tests.sources.cases import POOL, SIZE, WIDENED, refused
from tests.sources.objects import CHART, deployer, edit, live, texts
from tests.sources.terraform.test_terraform_pools import heredoc, kubectl
from tests.support.objects import group_node
from tests.support.terraform import LIVE, MODULE, RESOURCE

pytestmark = pytest.mark.usefixtures("programs")

WIDER = [f"{SIZE}=4xlarge,2xlarge"]
SPOT = WIDENED.replace("general", "spot")
OTHER = POOL.replace("general", "batch")
RANGED = (
    "{{- range $name, $pool := .Values.pools }}\n---\n"
    + POOL.replace("general", "{{ $name }}").replace("[4xlarge]", "{{ toJson $pool.sizes }}")
    + "{{- end }}\n"
)
VALUES = "pools:\n  general:\n    sizes: [4xlarge]\n"


def pruning(**source):
    app = deployer(**source)
    app["spec"]["syncPolicy"] = {"automated": {"prune": True}}
    return app


def create(root, files, running=POOL, marks="basket"):
    objects = [live(running, app=marks), deployer()]
    return edit(root, files, objects, WIDER, target="spot", like="general")


def delete(root, files):
    return edit(root, files | {"app.json": pruning()}, [live(POOL), pruning()], deletes=True)


def test_a_manifest_is_copied_beside_itself(tmp_path):
    assert texts(create(tmp_path, {"prod/a.yaml": POOL})) == {"prod/a.yaml": f"{POOL}---\n{SPOT}"}


def test_the_copy_keeps_a_class_that_has_the_pools_name(tmp_path):
    pool = POOL.replace("standard", "general")
    (_, copy) = load(texts(create(tmp_path, {"prod/a.yaml": pool}, pool))["prod/a.yaml"])
    assert copy == load(SPOT.replace("standard", "general"))[0]


@pytest.mark.parametrize(
    ("template", "path", "after"),
    [
        (RANGED, "prod/values.yaml", f"{VALUES}  spot:\n    sizes: [4xlarge, 2xlarge]\n"),
        ("# {{ .Chart.Name }}\n" + POOL, "prod/templates/a.yaml", None),
    ],
)
def test_a_charts_entry_or_document_is_copied(tmp_path, template, path, after):
    files = {
        "prod/Chart.yaml": CHART,
        "prod/values.yaml": VALUES,
        "prod/templates/a.yaml": template,
    }
    changed = texts(create(tmp_path, files))
    assert [*changed] == [path]
    assert changed[path] == after if after else load(changed[path]) == load(f"{POOL}---\n{SPOT}")


def test_a_pool_from_a_shared_base_is_copied_into_the_overlay(tmp_path):
    files = {"base/kustomization.yaml": "resources: [a.yaml]\n", "base/a.yaml": POOL}
    files |= {
        f"{stage}/kustomization.yaml": "resources: [../base]\n" for stage in ("prod", "staging")
    }
    changed = texts(create(tmp_path, files))
    assert changed["prod/kustomization.yaml"] == "resources: [../base, spot.yaml]\n"
    assert load(changed["prod/spot.yaml"]) == load(SPOT)


def test_a_terraform_resource_is_copied_under_a_label_of_its_own(tmp_path):
    text = kubectl(heredoc(POOL))
    after = text + "\n" + kubectl(heredoc(SPOT)).replace('"pool"', '"spot"')
    assert texts(create(tmp_path, {"main.tf": text}, marks=None)) == {"main.tf": after}


def test_a_name_that_is_live_already_is_refused(tmp_path):
    objects = [live(POOL), live(OTHER), deployer()]
    result = edit(tmp_path, {"prod/a.yaml": POOL}, objects, target="batch", like="general")
    refused(result, "invalid-change")


def edit_group(root, text, *settings, **more):
    node = group_node()
    node["metadata"]["labels"]["eks.amazonaws.com/nodegroup"] = LIVE
    return edit(
        root, {"main.tf": text}, [node], settings, cluster="prod", **{"target": LIVE} | more
    )


@pytest.mark.parametrize("text", [MODULE, RESOURCE])
def test_a_node_group_is_added_beside_the_old_one(tmp_path, text):
    result = edit_group(tmp_path, text, "instance_types=m7i.xlarge", target="workers-v2", like=LIVE)
    after = texts(result)["main.tf"]
    old, _, new = after.partition("workers-v2" if text is MODULE else "workers_v2")
    assert ("m6i.xlarge" in old, "m7i.xlarge" in old) == (True, False)
    assert ("m6i.xlarge" in new, "m7i.xlarge" in new, "max_size" in new) == (False, True, True)


def test_a_node_group_is_removed_from_its_map(tmp_path):
    after = texts(edit_group(tmp_path, MODULE, deletes=True))["main.tf"]
    assert "workers" not in after
    assert 'cluster_name    = "prod"' in after


def test_a_document_is_deleted_and_its_neighbour_stays(tmp_path):
    result = delete(tmp_path, {"prod/a.yaml": f"{OTHER}---\n{POOL}"})
    assert (texts(result), result.held_back) == ({"prod/a.yaml": OTHER}, "")


def test_a_file_goes_with_its_last_object_and_with_its_line_in_the_kustomization(tmp_path):
    files = {
        "prod/a.yaml": POOL,
        "prod/b.yaml": OTHER,
        "prod/kustomization.yaml": "resources: [a.yaml, b.yaml]\n",
    }
    assert texts(delete(tmp_path, files)) == {
        "prod/a.yaml": None,
        "prod/kustomization.yaml": "resources: [b.yaml]\n",
    }


def test_a_deletion_that_nothing_prunes_says_so(tmp_path):
    result = edit(
        tmp_path,
        {"prod/a.yaml": POOL, "prod/b.yaml": OTHER},
        [live(POOL), deployer()],
        deletes=True,
    )
    assert "until it is pruned" in result.held_back


def test_a_pool_that_another_cluster_deploys_is_not_deleted(tmp_path):
    refused(delete(tmp_path, {"prod/a.yaml": POOL, "b.json": deployer("staging")}), "shared-source")
