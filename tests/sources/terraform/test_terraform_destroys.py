"""`replace_triggered_by`, and an EC2NodeClass that Terraform deletes and creates again."""

import os
from pathlib import Path

import pytest

from bot.model.difference import Difference
from tests.sources.cases import POOL, live_pool
from tests.sources.terraform.test_terraform_pools import CHART, heredoc, kubectl, release
from tests.support.objects import group_node, node, node_class, node_pool, report
from tests.support.outside import program
from tests.support.terraform import LIVE, RESOURCE, difference, having
from tests.support.terraform_plans import effects, planned

DATA = 'resource "terraform_data" "x" {\n input = "one"\n}\n'
KEYED = DATA.replace('input = "one"', 'for_each = { a = "same", b = "one" }\n input = each.value')
TEMPLATE = 'resource "aws_launch_template" "own" {\n name = "n"\n user_data = "one"\n}\n'
CLASS = """apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: nodes
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {a: b}}]
  securityGroupSelectorTerms: [{tags: {a: b}}]
  tags: {team: one}
"""


def trigger(reference):
    return f"lifecycle {{ replace_triggered_by = [{reference}] }}\n"


def changed(tmp_path, text, *live):
    """`one` becomes `two`, and a comment is added."""
    return difference(tmp_path, report(*live), text, text.replace("one", "two") + "# new\n")


def verdict(found):
    is_sure = any(pool.recreated for pool in found.pools) or any(g.replacing for g in found.groups)
    assert bool(found) == (is_sure or bool(found.unknown))
    return "destroyed" if is_sure else "doubt" if found.unknown else "kept"


@pytest.mark.parametrize("kind", ["pool", "group"])
@pytest.mark.parametrize(
    ("reference", "others", "expected"),
    [
        ("terraform_data.x", DATA, "destroyed"),
        ("terraform_data.x", DATA.replace("one", "same") + TEMPLATE, "kept"),
        ("terraform_data.x.output", DATA, "destroyed"),
        ("terraform_data.x.id", DATA, "kept"),
        ("terraform_data.x.id", DATA.replace("input", "triggers_replace"), "destroyed"),
        ("terraform_data.x", DATA.replace('"one"', "timestamp()"), "destroyed"),
        (
            "terraform_data.x",
            DATA.replace('"one"', "data.a.one.id") + 'data "a" "one" {}\n',
            "doubt",
        ),
        ("terraform_data.x", DATA.replace("}", "lifecycle { ignore_changes = all }\n}"), "doubt"),
        ("terraform_data.x", KEYED, "destroyed"),
        ('terraform_data.x["b"]', KEYED, "destroyed"),
        ('terraform_data.x["a"]', KEYED, "kept"),
        ("aws_launch_template.own.latest_version", TEMPLATE, "doubt"),
        ("aws_launch_template.own.name", TEMPLATE, "kept"),
        (
            "terraform_data.x",
            DATA.replace('"one"', "aws_launch_template.own.latest_version") + TEMPLATE,
            "doubt",
        ),
        (
            "null_resource.y",
            f'resource "null_resource" "y" {{\n{trigger("terraform_data.x")}}}\n{DATA}',
            "destroyed",
        ),
    ],
)
def test_a_trigger_destroys_when_what_it_names_changes(tmp_path, kind, reference, others, expected):
    if kind == "pool":
        text, live = kubectl(heredoc(POOL), trigger(reference)), live_pool(marks={})
    else:
        text, live = having(RESOURCE, trigger(reference)), group_node(group=LIVE)
    assert verdict(changed(tmp_path, text + others, live)) == expected


def test_a_new_trigger_on_a_new_resource_destroys_nothing(tmp_path):
    after = having(RESOURCE, trigger("terraform_data.x")) + DATA
    assert difference(tmp_path, report(group_node(group=LIVE)), RESOURCE, after) == Difference()


def test_a_manifest_that_is_only_applied_outlives_its_resource(tmp_path):
    text = kubectl(heredoc(POOL), "apply_only = true\n" + trigger("terraform_data.x")) + DATA
    assert verdict(changed(tmp_path, text, live_pool(marks={}))) == "kept"


@pytest.mark.parametrize(("key", "expected"), [("a", "kept"), ("b", "destroyed")])
def test_each_instance_follows_its_own_key_in_its_own_module(tmp_path, key, expected):
    more = f'for_each = toset(["{key}"])\n{trigger("terraform_data.x[each.key]")}'
    files = {
        "main.tf": 'module "nodes" { source = "./nodes" }\n' + DATA,
        "nodes/main.tf": having(RESOURCE, more) + KEYED,
    }
    after = {path: text.replace("one", "two") for path, text in files.items()}
    found = difference(tmp_path, report(group_node(group=LIVE)), files, after)
    assert verdict(found) == expected


def class_manifest(more=""):
    return kubectl(heredoc(CLASS), more).replace('"pool"', '"class"')


BY_TEXT = f"""locals {{
  text = {heredoc(CLASS)}
}}
{kubectl("each.value", "for_each = toset([local.text])" + chr(10))}"""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BY_TEXT, "The class's text is its `for_each` key"),
        (class_manifest("force_new = true\n"), "`force_new`"),
        (class_manifest(trigger("terraform_data.x")).replace("one", "a") + DATA, "triggered_by"),
        (class_manifest(), None),
        (class_manifest("force_new = true\napply_only = true\n"), None),
    ],
)
def test_a_class_in_use_cannot_be_created_again(tmp_path, text, cause):
    plan = planned(tmp_path, text, text.replace("one", "two"), node_class(), node_pool(), node())
    assert (plan.conclusion == "failure") == bool(cause)
    if cause:
        assert "finalizer" in effects(plan)["rejected"]
        assert cause in effects(plan)["rejected"]


def test_a_class_without_nodes_can(tmp_path):
    [change] = changed(tmp_path, BY_TEXT, node_class(), node_pool()).classes
    assert change.faults == ()


@pytest.mark.parametrize(("hook", "faults"), [("post-upgrade", 1), ("post-install", 0)])
def test_a_class_that_is_a_releases_hook(tmp_path, monkeypatch, hook, faults):
    monkeypatch.setenv("PATH", str(Path(program("helm")).parent), prepend=os.pathsep)
    template = CLASS.replace("spec:", f"  annotations: {{helm.sh/hook: {hook}}}\nspec:")
    chart = CHART | {"chart/templates/pool.yaml": template}
    before, after = (
        chart | {"main.tf": release(f'values = [yamlencode({{ other = "{word}" }})]')}
        for word in ("one", "two")
    )
    found = difference(tmp_path, report(node_class(), node_pool(), node()), before, after)
    assert sum(len(change.faults) for change in found.classes) == faults
