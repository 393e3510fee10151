import os
from pathlib import Path

import pytest

from bot.model.difference import Difference, Lines
from bot.model.nodes import Taint
from tests.sources.cases import POOL, live_pool
from tests.sources.terraform.test_terraform_pools import CHART, MANIFEST, heredoc, kubectl, release
from tests.support.objects import group_node, report
from tests.support.outside import program
from tests.support.terraform import LIVE, MODULE, RESOURCE, difference, having

NODES = [group_node(name, group=LIVE) for name in "abc"]
TEMPLATE = 'resource "aws_launch_template" "own" {\n  user_data = "one"\n}\n'
SMALLER = ("m6i.xlarge", "m6i.large")


@pytest.fixture
def compare(tmp_path):
    def run(before, after, live=NODES, **more):
        return difference(tmp_path, report(live), before, after, **more)

    return run


def sorted_as(found):
    [change] = found.groups
    assert (change.name, found.unknown, change.faults) == (LIVE, (), ())
    kinds = {"replacing": change.replacing, "rolling": change.rolling, "in_place": change.in_place}
    return " ".join(f"{kind}:{key}" for kind, keys in kinds.items() for key in keys)


def doubt(found):
    assert not (found.groups)
    assert not (found.pools)
    return " ".join(found.unknown)


def templated(version):
    block = f"launch_template {{\n id = aws_launch_template.own.id\n version = {version}\n}}"
    return having(RESOURCE, block) + TEMPLATE


@pytest.mark.parametrize("text", [RESOURCE, MODULE, "\ufeff" + MODULE.replace("\n", "\r\n")])
def test_a_new_type_replaces_the_group_and_points_at_its_line(compare, text):
    [change] = compare(text, "# A note\n" + text.lstrip("\ufeff").replace(*SMALLER)).groups
    line = 2 + text[: text.index("instance_types")].count("\n")
    assert (change.name, change.replacing) == (LIVE, {"instance_types": SMALLER})
    assert Lines("main.tf", line, line) in change.lines


@pytest.mark.parametrize(
    ("text", "more", "expected"),
    [
        (RESOURCE, 'capacity_type = "SPOT"', "replacing:capacity_type"),
        (RESOURCE, "disk_size = 100", "replacing:disk_size"),
        (RESOURCE, 'ami_type = "BOTTLEROCKET_x86_64"', "replacing:ami_type"),
        (RESOURCE, 'release_version = "1.31.0-20250101"', "rolling:release_version"),
        (RESOURCE, 'tags = { team = "a" }', "in_place:tags"),
        (MODULE, "use_name_prefix = false", "replacing:name"),
        (MODULE, 'tags = { team = "a" }', "rolling:tags"),
        (MODULE, 'pre_bootstrap_user_data = "true"', "rolling:pre_bootstrap_user_data"),
        (MODULE, "disk_size = 100", "in_place:disk_size"),
        (MODULE, 'labels = { team = "a" }', "in_place:labels"),
    ],
)
def test_an_argument_is_sorted_by_what_terraform_does(compare, text, more, expected):
    assert sorted_as(compare(text, having(text, more))) == expected


def test_the_modules_groups_follow_the_clusters_version(compare):
    assert sorted_as(compare(MODULE, MODULE.replace("1.31", "1.32"))) == "rolling:version"


def test_a_computed_argument_that_is_taken_out_keeps_its_value(compare):
    found = compare(having(RESOURCE, 'capacity_type = "SPOT"'), RESOURCE)
    assert sorted_as(found) == "in_place:capacity_type"
    assert found.groups[0].after.capacity_type == "SPOT"


def test_an_ignored_argument_replaces_nothing(compare):
    text = having(RESOURCE, "lifecycle { ignore_changes = [instance_types] }")
    assert sorted_as(compare(text, text.replace(*SMALLER))) == "in_place:instance_types"


def test_taints_are_read_from_a_dynamic_block(compare):
    block = """dynamic "taint" {
      for_each = ["gpu"]
      content {
        key    = taint.value
        effect = "NO_SCHEDULE"
      }
    }"""
    [change] = compare(RESOURCE, having(RESOURCE, block)).groups
    assert change.after.taints == (Taint("gpu", "NoSchedule"),)


def test_a_launch_template_rolls_the_group_that_follows_its_versions(compare):
    text = templated("aws_launch_template.own.latest_version")
    found = compare(text, text.replace("one", "two"))
    assert sorted_as(found) == "rolling:launch_template.user_data"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (RESOURCE, RESOURCE + 'resource "aws_s3_bucket" "logs" {}\n'),
        (RESOURCE, RESOURCE.replace("= 3", '= "3"')),
        (RESOURCE, having(RESOURCE, 'capacity_type = "ON_DEMAND"')),
        (RESOURCE, having(RESOURCE, "count = 1")),
        (templated(1), templated(1).replace("one", "two")),
        ({"main.tf": MODULE}, {"main.tf": MODULE, "dns/main.tf": "not { valid"}),
        (MODULE.replace("prod", "dev"), MODULE.replace("prod", "dev").replace(*SMALLER)),
        ({"dev/main.tf": MODULE.replace("prod", "dev")}, {"dev/main.tf": MODULE[:90]}),
    ],
)
def test_a_change_that_leaves_this_clusters_groups_alone_is_empty(compare, before, after):
    assert compare(before, after) == Difference()


@pytest.mark.parametrize(("name", "changes"), [("prod", 1), ("staging", 0)])
def test_a_variable_file_reaches_its_own_cluster_only(compare, name, changes):
    text = RESOURCE.replace('"prod"', "data.x.y.name").replace('"m6i.xlarge"', "var.type")
    files = dict.fromkeys(("prod.tfvars", "staging.tfvars"), 'type = "m6i.xlarge"\n')
    files["main.tf"] = text + 'variable "type" {}\n'
    found = compare(files, files | {f"{name}.tfvars": 'type = "m6i.large"\n'})
    assert (len(found.groups), found.unknown) == (changes, ())


def test_two_roots_that_fit_alike_leave_a_doubt(compare):
    text = RESOURCE.replace('"prod"', "var.cluster")
    files = {"a/main.tf": text, "b/main.tf": text}
    assert "`sources:`" in doubt(compare(files, files | {"a/main.tf": text.replace(*SMALLER)}))


RENAMED = RESOURCE.replace('" "workers"', '" "main"')
NAMED = having(MODULE, 'name = "workers"\nlaunch_template_name = "workers"')
REKEYED = NAMED.replace("workers = {", "main = {")


@pytest.mark.parametrize(("before", "after"), [(RESOURCE, RENAMED), (NAMED, REKEYED)])
def test_a_new_address_replaces_the_group(compare, before, after):
    assert sorted_as(compare(before, after)) == "replacing:address"


@pytest.mark.parametrize(
    ("before", "after", "address"),
    [
        (RESOURCE, RENAMED, "aws_eks_node_group.{}"),
        (NAMED, REKEYED, 'module.eks.module.eks_managed_node_group["{}"]'),
    ],
)
def test_a_moved_block_keeps_the_group(compare, before, after, address):
    moved = f"moved {{\n from = {address.format('workers')}\n to = {address.format('main')}\n}}\n"
    assert compare(before, after + moved) == Difference()


def test_a_moved_key_still_renames_the_modules_launch_template(compare):
    before = having(MODULE, 'name = "workers"')
    old, new = (f'module.eks.module.eks_managed_node_group["{key}"]' for key in ("workers", "main"))
    after = (
        before.replace("workers = {", "main = {") + f"moved {{\n from = {old}\n to = {new}\n}}\n"
    )
    assert sorted_as(compare(before, after)) == "replacing:launch_template_name"


def test_a_deleted_file_deletes_its_group(compare):
    [change] = compare({"nodes.tf": RESOURCE, "a.md": ""}, {"a.md": ""}).groups
    assert (change.name, change.after) == (LIVE, None)


def test_a_removed_block_leaves_the_group_running(compare):
    removed = "removed {\n from = aws_eks_node_group.workers\n lifecycle { destroy = false }\n}\n"
    assert compare(RESOURCE, removed) == Difference()


GREEN = MODULE.replace("# others", 'green = { name = "workers", instance_types = ["c6i.large"] }')


def test_a_second_group_with_the_same_prefix_is_new(compare):
    [change] = compare(MODULE, GREEN).groups
    assert (change.name, change.before) == ("workers", None)


def test_groups_with_one_prefix_are_told_apart_by_their_nodes(compare):
    green = LIVE.replace("2025", "2024")
    [change] = compare(GREEN, MODULE, [NODES, group_node("d", "c6i.large", group=green)]).groups
    assert (change.name, change.after) == (green, None)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (MODULE, MODULE.replace("20.31.0", "20.37.2"), "was not read"),
        (RESOURCE, RESOURCE.replace("private_", "public_"), "replaces the group's 3 nodes"),
        (RESOURCE, RESOURCE.replace('["m6i.xlarge"]', "data.a.b.types"), "`instance_types`"),
        (RESOURCE, having(RESOURCE, "for_each = data.a.b.teams"), "cannot be evaluated"),
        (RESOURCE, RESOURCE[:-3], "cannot be parsed"),
        (MODULE, having(MODULE, "novelty = 1"), "does not know"),
        (RESOURCE.replace(*SMALLER), RESOURCE, "may already have it"),
    ],
)
def test_what_cannot_be_evaluated_is_a_doubt(compare, before, after, expected):
    assert expected in doubt(compare(before, after))


def test_a_live_group_that_a_default_hides_is_a_doubt(compare):
    text = MODULE.replace("groups = {", "groups = !var.on ? {} : {")
    text += 'variable "on" { default = false }\n'
    assert LIVE in doubt(compare(text, text.replace(*SMALLER)))


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (RESOURCE.replace("= 1\n", "= 11\n"), "above `max_size`"),
        (RESOURCE.replace("= 1\n", "= 4\n"), "below `min_size`"),
        (RESOURCE.replace("m6i", "m7g"), "default `ami_type` is for amd64"),
        (RESOURCE.replace('"m6i', '"m7g.large", "m6i'), "mix x86 and Arm"),
        (having(RESOURCE, 'ami_type = "AL2023_ARM_64_STANDARD"'), "is for arm64"),
        (having(RESOURCE, 'capacity_type = "spot"'), "none of"),
        (having(RESOURCE, 'taint {\n key = "a"\n effect = "NoSchedule"\n}'), "taint effect"),
        (
            having(RESOURCE, "disk_size = 50\nlifecycle { prevent_destroy = true }"),
            "cannot replace",
        ),
        (having(templated(1), "disk_size = 50"), "with a launch template"),
        (RESOURCE.replace("workers-", "w" * 38), "longer than 37"),
    ],
)
def test_what_eks_rejects_is_a_fault(compare, after, expected):
    [change] = compare(RESOURCE, after).groups
    assert [expected in each.message for each in change.faults] == [True]


def test_arm_types_with_an_arm_image_are_valid(compare):
    after = having(MODULE.replace("m6i", "m7g"), 'ami_type = "AL2023_ARM_64_STANDARD"')
    assert sorted_as(compare(MODULE, after)) == "replacing:ami_type replacing:instance_types"


@pytest.mark.parametrize("text", [MANIFEST, kubectl(heredoc(POOL))])
def test_a_node_pool_that_terraform_applies_is_compared(compare, text):
    found = compare(text, text.replace("4xlarge", "2xlarge"), [live_pool(marks={})])
    [change] = found.pools
    assert "2xlarge" in str(change.after.spec)
    assert "4xlarge" in str(change.before.spec)
    assert (change.faults, found.unknown, len(change.lines)) == ((), (), 1)


@pytest.mark.parametrize(
    "body",
    [heredoc(POOL + "a: [\n"), "data.a.b.text", heredoc(POOL.replace("4xlarge", "${a.b.c}"))],
)
def test_a_node_pool_that_cannot_be_read_is_not_taken_for_deleted(compare, body):
    found = compare(kubectl(heredoc(POOL)), kubectl(body), [live_pool(marks={})])
    assert doubt(found)


TEMPLATED = {
    "main.tf": 'resource "kubectl_manifest" "a" {\n  yaml_body = file("files/a.tftpl")\n}\n',
    "files/a.tftpl": POOL,
}


@pytest.mark.parametrize(
    ("more", "changes"),
    [
        ({}, {"main.tf": TEMPLATED["main.tf"] + "{"}),
        ({"override.tf": ""}, {"files/a.tftpl": POOL.replace("1h", "2h")}),
    ],
)
def test_a_failing_root_is_doubted_for_the_pools_in_its_templates(compare, more, changes):
    found = compare(TEMPLATED | more, TEMPLATED | more | changes, [live_pool(marks={})])
    assert "cannot be evaluated" in doubt(found)


def test_a_root_that_goes_destroys_nothing_by_itself(compare):
    found = compare({"main.tf": RESOURCE}, {"README.txt": ""})
    assert [change.after for change in found.groups] == [None]
    assert "until it is destroyed" in found.unknown[0]


def test_a_release_is_rendered_with_terraforms_values(compare, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(program("helm")).parent), prepend=os.pathsep)
    before, after = (
        CHART | {"main.tf": release(f'values = [yamlencode({{ sizes = ["{size}"] }})]')}
        for size in ("4xlarge", "2xlarge")
    )
    [change] = compare(before, after, [live_pool(marks={})]).pools
    assert "2xlarge" in str(change.after.spec)
