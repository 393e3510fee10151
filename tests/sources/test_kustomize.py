from bot.sources.formats.inputs import Written
from tests.sources import units
from tests.sources.cases import POOL, SIZE, WIDEN, WIDENED
from tests.sources.units import SOONER, overlay, proved, refusal, texts

repository = units.repository

BASE = {"base/kustomization.yaml": "resources: [pool.yaml]\n", "base/pool.yaml": POOL}
ON_BASE = "resources:\n  - ../base\n"
PROD = "prod/kustomization.yaml"
PATCH = POOL[: POOL.index("spec:")] + "spec:\n  weight: 5\n"
TARGET = "patches:\n  - target:\n      kind: NodePool\n      name: general\n    patch: |-\n"
ENTRY = "/spec/template/spec/requirements/0"


def in_prod(files, *args, **more):
    return texts(overlay(files, "prod"), *args, others=[overlay(files, "base")], **more)


def test_a_base_that_nothing_else_builds_is_edited(repository):
    files = repository(BASE | {PROD: ON_BASE})
    assert texts(overlay(files, "prod")) == {"base/pool.yaml": WIDENED}


def test_a_base_that_an_overlay_builds_too_is_refused(repository):
    files = repository(BASE | {PROD: ON_BASE})
    refusal("shared-source", proved, overlay(files, "base"), others=[overlay(files, "prod")])


def test_a_shared_base_is_overridden_in_the_overlays_patch(repository):
    patched = {PROD: f"{ON_BASE}patches: [{{path: pool.yaml}}]", "prod/pool.yaml": PATCH}
    requirements = (
        f"  template:\n    spec:\n      requirements:\n        - key: {SIZE}\n"
        "          operator: In\n          values:\n            - 4xlarge\n            - 2xlarge\n"
    )
    assert in_prod(repository(BASE | patched), WIDEN | SOONER) == {
        "prod/pool.yaml": f"{PATCH}{requirements}  disruption:\n    consolidateAfter: 5m\n"
    }


def test_an_inline_json_patch_is_edited_and_extended_under_a_name_prefix(repository):
    text = (
        f"{ON_BASE}namePrefix: prod-\n{TARGET}"
        f"      - op: replace\n        path: {ENTRY}/values\n        value: [4xlarge]\n"
    )
    added = (
        "      - op: replace\n        path: /spec/disruption/consolidateAfter\n        value: 5m\n"
    )
    assert in_prod(repository(BASE | {PROD: text}), WIDEN | SOONER, name="prod-general") == {
        PROD: text.replace("4xlarge", "4xlarge, 2xlarge") + added
    }


def test_an_overlay_with_no_patch_gets_one_that_tests_the_index(repository):
    assert in_prod(repository(BASE | {PROD: ON_BASE})) == {
        PROD: f"{ON_BASE}{TARGET}"
        f'      - op: test\n        path: {ENTRY}/key\n        value: "{SIZE}"\n'
        f"      - op: replace\n        path: {ENTRY}/values\n"
        '        value: ["4xlarge", "2xlarge"]\n'
    }


def test_flux_variables_are_edited_or_added_for_a_folder_with_no_kustomization(repository):
    pool = POOL.replace("[4xlarge]", "${sizes}").replace("1h", "${delay:=1h}")
    files = repository({"pools/a/pool.yaml": pool, "flux.yaml": "sizes: '[4xlarge]'\n"})
    unit = overlay(files, "pools", variables=[Written(files, "flux.yaml")])
    assert texts(unit, WIDEN | SOONER) == {
        "flux.yaml": "sizes: '[4xlarge, 2xlarge]'\ndelay: '5m'\n"
    }


def test_a_patch_in_a_flux_kustomization_wins(repository):
    text = f"{TARGET}      - {{op: add, path: /spec/disruption/consolidateAfter, value: 1h}}\n"
    files = repository(BASE | {"flux.yaml": text})
    unit = overlay(files, "base", settings=Written(files, "flux.yaml"))
    assert texts(unit, SOONER) == {"flux.yaml": text.replace("1h", "5m")}


def test_an_overlay_that_cannot_be_built_still_knows_what_it_reads(repository):
    files = repository(BASE | {PROD: "resources: [../base, absent.yaml]"})
    assert overlay(files, "prod").reads() == {PROD, *BASE}
    refusal("unreadable-source", overlay(files, "prod").render, {})
