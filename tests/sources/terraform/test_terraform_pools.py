import os
from pathlib import Path
from textwrap import indent

import pytest

from tests.sources.cases import (
    POOL,
    SIZE,
    WIDENED,
    application,
    attempt,
    edited,
    folder,
    live_pool,
    refused,
)
from tests.support.outside import program

ARCH = "kubernetes.io/arch"
CAPACITY = "karpenter.sh/capacity-type"
RELEASE = {"annotations": {"meta.helm.sh/release-name": "pools"}}
CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: pools\nversion: 1.0.0\n",
    "chart/templates/pool.yaml": POOL.replace("[4xlarge]", "{{ toJson .Values.sizes }}"),
}
MANIFEST = f"""resource "kubernetes_manifest" "pool" {{
  manifest = {{
    apiVersion = "karpenter.sh/v1"
    kind       = "NodePool"
    metadata   = {{ name = "general" }}
    spec = {{
      disruption = {{ consolidationPolicy = "WhenEmpty", consolidateAfter = "1h" }}
      template = {{ spec = {{
        nodeClassRef = {{ name = "standard" }}
        requirements = [
          {{ key = "{SIZE}", operator = "In", values = ["4xlarge"] }},
        ]
      }} }}
    }}
  }}
}}
"""


def kubectl(body, more=""):
    return f'resource "kubectl_manifest" "pool" {{\n{more}  yaml_body = {body}\n}}\n'


def heredoc(text):
    return f"<<-YAML\n{indent(text, '    ')}  YAML"


def release(more, label="pools"):
    return (
        f'resource "helm_release" "{label}" {{\n name = "{label}"\n chart = "./chart"\n{more}\n}}\n'
    )


@pytest.fixture
def edit(tmp_path, monkeypatch):
    def run(files, marks=None, **more):
        if marks:
            monkeypatch.setenv("PATH", str(Path(program("helm")).parent), prepend=os.pathsep)
        return attempt(folder(tmp_path, files), [live_pool(marks=marks or {})], **more)

    return run


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_heredoc_gains_a_requirement_at_its_own_indentation(edit, newline):
    def text(pool):
        return kubectl(heredoc(pool)).replace("\n", newline)

    added = f"[4xlarge]\n        - key: {ARCH}\n          operator: In\n          values: [arm64]"
    result = edit({"main.tf": text(POOL)}, wanted={ARCH: ("arm64",)})
    assert edited(result) == {"main.tf": text(POOL.replace("[4xlarge]", added))}


def test_an_object_gains_a_requirement(edit):
    added = f'          {{ key = "{ARCH}", operator = "In", values = ["arm64"] }},\n        ]'
    result = edit({"main.tf": MANIFEST}, wanted={ARCH: ("arm64",)})
    assert edited(result) == {"main.tf": MANIFEST.replace("        ]", added)}


def test_documents_in_a_folder_are_edited_in_their_file(edit):
    data = 'data "kubectl_path_documents" "all" {\n  pattern = "${path.module}/pools/*.yaml"\n}\n'
    each = "  for_each = data.kubectl_path_documents.all.manifests\n"
    other = POOL.replace("general", "other") + "---\n"
    files = {"main.tf": data + kubectl("each.value", each), "pools/a.yaml": other + POOL}
    assert edited(edit(files)) == {"pools/a.yaml": other + WIDENED}


def test_a_manifest_that_argo_cd_deploys_elsewhere_is_refused(edit):
    elsewhere = application(destination={"name": "stage"}, path="pools")
    files = {"main.tf": kubectl('file("pools/a.yaml")'), "pools/a.yaml": POOL, "a.json": elsewhere}
    assert "a.json" in refused(edit(files), "shared-source")


def test_a_manifest_that_an_overlay_lists_is_refused(edit):
    files = {"main.tf": kubectl('file("pools/a.yaml")'), "pools/a.yaml": POOL}
    files["stage/kustomization.yaml"] = "resources: [../pools/a.yaml]\n"
    assert "overlay `stage`" in refused(edit(files), "shared-source")


def test_a_loop_in_a_template_is_edited_through_its_list(edit):
    loop = "\n%{ for size in sizes ~}\n            - ${size}\n%{ endfor ~}"
    call = kubectl('templatefile("pool.tftpl", { sizes = ["4xlarge"] })')
    files = {"main.tf": call, "pool.tftpl": POOL.replace(" [4xlarge]", loop)}
    assert edited(edit(files)) == {"main.tf": call.replace('"]', '", "2xlarge"]')}


def test_a_literal_that_stamps_two_pools_is_refused(edit):
    each = '  for_each = toset(["general", "other"])\n'
    files = {"main.tf": kubectl(heredoc(POOL.replace("general", "${each.key}")), each)}
    assert "other" in refused(edit(files), "shared-source")


@pytest.mark.parametrize(
    ("size", "code"), [("large", "drifted-source"), ("${var.size}", "unreadable-source")]
)
def test_a_pool_that_is_not_known_to_equal_the_live_one_is_refused(edit, size, code):
    assert refused(edit({"main.tf": kubectl(heredoc(POOL.replace("4xlarge", size)))}), code)


@pytest.mark.parametrize(
    ("values", "added"),
    [
        ('values = [yamlencode({ sizes = ["4xlarge"@] })]', ', "2xlarge"'),
        ("values = [<<-E\n  sizes: [4xlarge@]\n  E\n]", ", 2xlarge"),
        ('set {\n name = "sizes"\n value = "{4xlarge@}"\n}', ",2xlarge"),
    ],
)
def test_a_releases_values_are_edited_in_terraform(edit, values, added):
    files = CHART | {"main.tf": release(values.replace("@", ""))}
    assert edited(edit(files, RELEASE)) == {"main.tf": release(values.replace("@", added))}


def test_a_releases_value_file_is_edited(edit):
    files = CHART | {
        "main.tf": release('values = [file("v.yaml")]'),
        "v.yaml": "sizes: [4xlarge]\n",
    }
    assert edited(edit(files, RELEASE)) == {"v.yaml": "sizes: [4xlarge, 2xlarge]\n"}


def test_a_chart_that_two_releases_share_is_refused(edit):
    files = CHART | {"main.tf": release("") + release("", "b"), "chart/templates/pool.yaml": POOL}
    assert "helm_release.b" in refused(edit(files, RELEASE), "shared-source")


def test_a_template_file_data_source_is_no_second_reader(edit):
    data = 'data "template_file" "pool" {\n  template = file("pool.tpl")\n}\n'
    files = {"main.tf": data + kubectl("data.template_file.pool.rendered"), "pool.tpl": POOL}
    assert edited(edit(files)) == {"pool.tpl": WIDENED}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("name: standard", "name: ${module.class.name}"),
        ("\nspec:\n", "\nspec:\n  limits: ${jsonencode(var.limits)}\n"),
        ("      requirements:", "      kubelet: {maxPods: 50}\n      requirements:"),
    ],
)
def test_a_part_that_cannot_be_compared_does_not_stop_an_edit_of_another(edit, old, new):
    before, after = (kubectl(heredoc(text.replace(old, new))) for text in (POOL, WIDENED))
    assert new.split()[-1] in before
    assert edited(edit({"main.tf": before})) == {"main.tf": after}


def test_a_chart_is_edited_although_a_value_is_unknown(edit):
    before, after = (text.replace("standard", "{{ .Values.class }}") for text in (POOL, WIDENED))
    files = CHART | {
        "chart/templates/pool.yaml": before,
        "main.tf": release("values = [yamlencode({ class = module.class.name })]"),
    }
    assert edited(edit(files, RELEASE)) == {"chart/templates/pool.yaml": after}


def test_a_setting_joins_the_pools_other_values_in_terraform(edit):
    after = '{{ .Values.pools.general.consolidateAfter | default "1h" }}'
    values = "values = [yamlencode({ pools = { general = { cpu = 1@ } } })]"
    files = CHART | {
        "chart/templates/pool.yaml": POOL.replace("1h", after),
        "main.tf": release(values.replace("@", "")),
    }
    result = edit(files, RELEASE, wanted={"consolidateAfter": "5m"})
    assert edited(result) == {"main.tf": release(values.replace("@", ', consolidateAfter = "5m"'))}


@pytest.mark.parametrize(
    "choice", ['[local.spot ? "spot" : "on-demand"]', 'local.spot ? ["spot"] : ["on-demand"]']
)
def test_a_choice_of_capacity_is_changed_only_by_its_switch(tmp_path, choice):
    text = MANIFEST.replace(SIZE, CAPACITY).replace('["4xlarge"]', choice)
    text += "locals {\n  spot = false\n}\n"
    pool = live_pool(POOL.replace(SIZE, CAPACITY).replace("4xlarge", "on-demand"), marks={})
    checkout = folder(tmp_path, {"main.tf": text})
    result = attempt(checkout, [pool], wanted={CAPACITY: ("spot",)})
    assert edited(result) == {"main.tf": text.replace("false", "true")}
    both = attempt(checkout, [pool], wanted={CAPACITY: ("on-demand", "spot")})
    assert refused(both, "unsupported-source")


def test_a_v1beta1_pool_is_not_given_a_policy_that_only_v1_has(edit):
    files = {"main.tf": MANIFEST.replace("sh/v1", "sh/v1beta1")}
    result = edit(files, wanted={"consolidationPolicy": "WhenEmptyOrUnderutilized"})
    assert "Move it to v1" in refused(result, "invalid-change")
