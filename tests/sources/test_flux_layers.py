"""Flux repositories in which Kustomizations install one another, for several clusters."""

import json

import pytest

from bot.sources.formats import sandbox
from renderers.yaml_splice import load
from tests.sources.cases import refused
from tests.sources.objects import BASKET, SMALLER, edit, live, texts
from tests.sources.repositories import BASE, GIT, OVERLAY, flux

pytestmark = pytest.mark.usefixtures("programs")

REMOTE = "resources: [https://example.com/operator.yaml]\n"


def owned_by(name):
    group = "kustomize.toolkit.fluxcd.io"
    return {f"{group}/name": name, f"{group}/namespace": "flux-system"}


def kustomization(name, path, parent=None, **spec):
    found = flux(path=path, **spec)
    del found["spec"]["targetNamespace"]
    labels = {"labels": owned_by(parent)} if parent else {}
    return found | {"metadata": {"name": name, "namespace": "flux-system"} | labels}


def twin_clusters(**spec):
    """Two clusters whose roots each install the same Kustomization, of the same base."""
    files = BASE | {"common/basket.json": kustomization("basket", "./base", **spec)}
    files["common/kustomization.yaml"] = "resources: [basket.json]\n"
    for name in ("prod", "staging"):
        files[f"{name}/root.json"] = kustomization("root", f"./{name}")
        files[f"{name}/kustomization.yaml"] = "resources: [root.json, ../common]\n"
    running = [
        live(app=None, labels=owned_by("basket")),
        kustomization("basket", "./base", "root", **spec),
        kustomization("root", "./prod", "root"),
        GIT,
    ]
    return files, running


LABEL = {
    "target": {"kind": "Deployment"},
    "patch": "- {op: add, path: /metadata/labels, value: {team: shop}}",
}


@pytest.mark.parametrize(
    ("spec", "pointer"), [({}, "/spec/patches"), ({"patches": [LABEL]}, "/spec/patches/-")]
)
def test_a_kustomization_that_two_clusters_install_is_patched_by_our_root(tmp_path, spec, pointer):
    [(path, text)] = texts(edit(tmp_path, *twin_clusters(**spec), SMALLER)).items()
    [patch] = load(text)[0]["patches"]
    [operation] = load(patch["patch"])[0]
    assert (path, patch["target"]["name"]) == ("prod/kustomization.yaml", "basket")
    assert operation["path"] == pointer
    assert "250m" in str(operation["value"])


def test_a_sibling_that_cannot_be_built_is_no_obstacle_if_it_is_given_the_same(tmp_path):
    files, running = twin_clusters()
    files["operator/kustomization.yaml"] = REMOTE
    files["common/operator.json"] = kustomization("operator", "./operator", patches=[LABEL])
    files["common/kustomization.yaml"] = "resources: [basket.json, operator.json]\n"
    assert list(texts(edit(tmp_path, files, running, SMALLER))) == ["prod/kustomization.yaml"]


def test_a_quoted_default_is_overridden_by_its_variable(tmp_path):
    own = kustomization("basket", "./base", postBuild={"substitute": {"team": "shop"}})
    files = BASE | {
        "base/deploy.yaml": BASKET.replace("500m", "${cpu:='500m'}"),
        "prod/basket.json": own,
        "staging/basket.json": own | {"metadata": {"name": "other", "namespace": "flux-system"}},
    }
    running = [live(app=None, labels=owned_by("basket")), own, GIT]
    after = json.loads(texts(edit(tmp_path, files, running, SMALLER))["prod/basket.json"])
    assert after["spec"]["postBuild"]["substitute"] == {"team": "shop", "cpu": "250m"}


def paths_from_variables():
    """Roots fill in each path, and one patch gives every Kustomization its source."""
    defaults = kustomization("defaults", "")
    del defaults["spec"]["path"]
    template = kustomization("basket", "./apps/${stage}", postBuild={"substitute": {"a": "b"}})
    unrelated = kustomization("mail", "./mail", postBuild={"substitute": {"a": "b"}})
    files = BASE | {
        "common/defaults.json": defaults,
        "common/basket.json": template,
        "common/mail.json": unrelated,
        "common/root.json": kustomization("root", "./clusters/${stage}"),
        "common/kustomization.yaml": {
            "resources": ["root.json", "basket.json", "mail.json"],
            "patches": [{"path": "defaults.json", "target": {"kind": "Kustomization"}}],
        },
        "mail/kustomization.yaml": "resources: [settings.yaml]\n",
        "mail/settings.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: mail}\n",
    }
    for stage in ("prod", "staging"):
        root = kustomization("root", f"./clusters/{stage}")
        root["spec"]["postBuild"] = {"substitute": {"stage": stage}}
        files[f"clusters/{stage}/root.json"] = root
        files[f"clusters/{stage}/kustomization.yaml"] = {
            "resources": ["../../common"],
            "patches": [{"path": "root.json"}],
        }
        files[f"apps/{stage}/kustomization.yaml"] = OVERLAY.replace("../", "../../")
    running = [
        live(app=None, labels=owned_by("basket")),
        kustomization("basket", "./apps/prod", "root", postBuild={"substitute": {"a": "b"}}),
        files["clusters/prod/root.json"],
        GIT,
    ]
    return files, running


def test_a_patch_is_no_deployer_and_unrelated_overlays_are_not_built(tmp_path, monkeypatch):
    built, run = [], sandbox.run

    def recording(program, arguments, tree, place):
        built.extend(tree)
        return run(program, arguments, tree, place)

    monkeypatch.setattr(sandbox, "run", recording)
    result = edit(tmp_path, *paths_from_variables(), SMALLER)
    assert list(texts(result)) == ["apps/prod/kustomization.yaml"]
    assert "repository/mail/settings.yaml" not in built


def test_a_root_that_a_patch_completes_is_not_its_own_second_reader(tmp_path):
    files, running = paths_from_variables()
    files["common/kustomization.yaml"]["resources"] = ["root.json", "../base"]
    running[0] = live(app=None, labels=owned_by("root"))
    result = edit(tmp_path, files, running, SMALLER)
    assert list(texts(result)) == ["clusters/prod/kustomization.yaml"]


def test_a_kustomization_with_no_namespace_is_the_live_one_unless_two_are(tmp_path):
    own = kustomization("basket", "./base")
    files = BASE | {"basket.json": own | {"metadata": {"name": "basket"}}}
    running = [live(app=None, labels=owned_by("basket")), own, GIT]
    assert list(texts(edit(tmp_path, files, running, SMALLER))) == ["base/deploy.yaml"]

    twin = own | {"metadata": {"name": "basket", "namespace": "other"}}
    other = {"kustomize.toolkit.fluxcd.io/namespace": "other"}
    running += [twin, live(app=None, namespace="other", labels=owned_by("basket") | other)]
    refused(edit(tmp_path, files, running, SMALLER), "shared-source")


def test_image_automation_deploys_nothing(tmp_path):
    own = kustomization("basket", "./base")
    automation = "kind: ImageUpdateAutomation\nspec:\n  update:\n    path: ./base\n"
    files = BASE | {"basket.json": own, "automation.yaml": automation}
    running = [live(app=None, labels=owned_by("basket")), own, GIT]
    assert list(texts(edit(tmp_path, files, running, SMALLER))) == ["base/deploy.yaml"]


def test_a_root_with_a_remote_base_still_shows_what_it_installs(tmp_path):
    files, running = paths_from_variables()
    files["common/kustomization.yaml"]["resources"].append("https://example.com/flux.yaml")
    assert list(texts(edit(tmp_path, files, running, SMALLER))) == ["apps/prod/kustomization.yaml"]
