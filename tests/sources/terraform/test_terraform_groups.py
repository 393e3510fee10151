import subprocess
import sys

import pytest
from msgspec.structs import replace

from bot.model.changes import Change
from bot.model.node_groups import GroupDefinition
from bot.sources.formats.terraform import runs
from bot.sources.proposals import declared_in
from tests.sources.cases import edit_pool, edited, folder, refused
from tests.support.objects import group_node, report

OLD, NEW = '["m6i.xlarge"]', '["m6i.large", "m6a.large"]'
TYPES = {"instance_types": ("m6i.large", "m6a.large")}
SPOT = {"capacity_type": "SPOT"}
SUFFIX = "-2025031409265358970000001c"


def live(name="workers"):
    return replace(report(group_node(group=name)), cluster="prod")


def group(types=OLD, name='"workers"', cluster='"prod"', more="", label="this"):
    return f"""resource "aws_eks_node_group" "{label}" {{
  cluster_name    = {cluster}
  node_group_name = {name}
  instance_types  = {types}
{more}}}
"""


def eks(groups, more=""):
    return f"""module "eks" {{
  source       = "terraform-aws-modules/eks/aws"
  cluster_name = "prod"
  {more}
  eks_managed_node_groups = {groups}
}}
"""


def variable(name, default=None):
    return f'variable "{name}" {{\n' + f"  default = {default}\n" * bool(default) + "}\n"


@pytest.fixture
def attempt(tmp_path):
    def run(files, wanted=TYPES, name="workers"):
        files = {"main.tf": files} if isinstance(files, str) else files
        changes = [Change(field, None, value) for field, value in wanted.items()]
        return edit_pool(live(name), name, changes, [folder(tmp_path, files)])

    return run


@pytest.mark.parametrize(
    "types",
    [
        "@",
        "tolist(@)",
        'lookup({ a = @ }, "a", [])',
        "try([][0], @)",
        "coalesce(@, [])",
        "merge({ a = [] }, { a = @ }).a",
        '1 + 1 == 2 && !false ? @ : ["t3.small"]',
        "[for t in @ : lower(t)]",
        "{ for k, v in { a = @ } : upper(k) => v }.A",
        "([{ a = @ }][*].a)[0]",
        "concat(@, [])",
        "flatten([@])",
        '{ "a-1" = @ }["${"a"}-${1}"]',
        '{ (format("%s%d", "a", 1)) = @ }.a1',
    ],
)
def test_a_list_is_edited_through_expressions(attempt, types):
    result = attempt(group(types.replace("@", OLD)))
    assert edited(result) == {"main.tf": group(types.replace("@", NEW))}


def test_a_list_held_in_a_string_stays_one(attempt):
    result = attempt(group('split(",", "m6i.xlarge")'))
    assert edited(result) == {"main.tf": group('split(",", "m6i.large,m6a.large")')}


def test_a_byte_order_mark_and_line_ends_stay(attempt):
    def text(*args, **more):
        return f"\ufeff# Café\n{group(*args, **more)}".replace("\n", "\r\n")

    result = attempt(text(), TYPES | SPOT)
    assert edited(result) == {"main.tf": text(NEW, more='  capacity_type   = "SPOT"\n')}


def test_values_in_a_yaml_file_are_edited_there(attempt):
    files = {
        "main.tf": group('yamldecode(file("c.yaml")).types'),
        "c.yaml": "types: [m6i.xlarge]\n",
    }
    assert edited(attempt(files)) == {"c.yaml": "types: [m6i.large, m6a.large]\n"}


def test_a_local_that_two_groups_share_gives_way_to_a_literal(attempt):
    rest = f"locals {{\n  types = {OLD}\n}}\n" + group("local.types", '"other"', label="other")
    assert edited(attempt(group("local.types") + rest)) == {"main.tf": group(NEW) + rest}


def test_a_fallback_is_overridden_in_the_groups_own_entry(attempt):
    each = "  for_each = { workers = {}, other = {} }\n"
    text = group(f"try(each.value.types, {OLD})", "each.key", more=each)
    wanted = text.replace("workers = {}", f"workers = {{ types = {NEW} }}")
    assert edited(attempt(text)) == {"main.tf": wanted}


def test_an_optional_attribute_is_set_in_the_variable_file(attempt):
    kind = f"map(object({{ types = optional(list(string), {OLD}) }}))"
    files = {
        "main.tf": group("each.value.types", "each.key", more="  for_each = var.groups\n")
        + f'variable "groups" {{\n  type = {kind}\n}}\n',
        "terraform.tfvars": "groups = { workers = {} }\n",
    }
    wanted = f"groups = {{ workers = {{ types = {NEW} }} }}\n"
    assert edited(attempt(files)) == {"terraform.tfvars": wanted}


ENVIRONMENTS = {
    "main.tf": group("var.types", cluster="var.env") + variable("env") + variable("types", OLD),
    "prod.tfvars": 'env = "prod"\n',
    "stage.tfvars": 'env = "stage"\n',
}


def test_a_default_that_environments_share_is_overridden_in_one(attempt):
    assert edited(attempt(ENVIRONMENTS)) == {"prod.tfvars": f'env = "prod"\n\ntypes = {NEW}\n'}


def test_an_encrypted_variable_file_may_read_the_default(attempt):
    files = ENVIRONMENTS | {"stage.tfvars": "\0GITCRYPT\0"}
    assert list(edited(attempt(files))) == ["prod.tfvars"]


def test_a_literal_that_environments_share_is_refused(attempt):
    files = ENVIRONMENTS | {"main.tf": group(cluster="var.env") + variable("env")}
    assert "stage.tfvars" in refused(attempt(files), "shared-source")


def test_only_this_workspaces_entry_is_edited(attempt):
    def text(types):
        table = f"{{ stage = {OLD}, prod = {types} }}[terraform.workspace]"
        return group(table, cluster="terraform.workspace")

    assert edited(attempt(text(OLD))) == {"main.tf": text(NEW)}


def test_a_literal_serves_every_workspace(attempt):
    assert "workspaces" in refused(attempt(group(cluster="terraform.workspace")), "shared-source")


def test_twins_are_ambiguous_until_a_mapping_chooses(attempt):
    files = dict.fromkeys(("a/main.tf", "b/main.tf"), group(cluster="var.name"))
    refused(attempt(files), "ambiguous-source")
    files[".github/nodeopt.yml"] = "sources: [{cluster: prod, path: b}]\n"
    assert list(edited(attempt(files))) == ["b/main.tf"]


@pytest.mark.parametrize(("neighbour", "is_shared"), [("east/blog", True), ("west/blog", False)])
def test_a_mapped_file_under_the_clusters_own_serves_its_neighbours(attempt, neighbour, is_shared):
    layers = "[east/account.tfvars, east/shop/site.tfvars]"
    result = attempt(
        {
            ".github/nodeopt.yml": f"sources: [{{cluster: prod, path: ., var_files: {layers}}}]",
            "main.tf": group("var.types", cluster="var.name")
            + variable("types")
            + variable("name"),
            "east/account.tfvars": f"types = {OLD}\n",
            "east/shop/site.tfvars": 'name = "prod"\n',
            f"{neighbour}/site.tfvars": 'name = "blog"\n',
        }
    )
    assert list(edited(result)) == ["east/shop/site.tfvars" if is_shared else "east/account.tfvars"]


def test_an_accounts_variable_file_completes_those_in_its_own_folders_only(attempt):
    files = {
        "main.tf": group("var.types", cluster="var.name") + variable("types") + variable("name"),
        "east/account.tfvars": f"types = {OLD}\n",
        "east/shop/site.tfvars": 'name = "prod"\n',
        "west/account.tfvars": 'types = ["c6i.large"]\n',
        "west/blog/site.tfvars": 'name = "blog"\n',
    }
    assert list(edited(attempt(files))) == ["east/account.tfvars"]
    files["east/news/site.tfvars"] = 'name = "news"\n'
    assert list(edited(attempt(files))) == ["east/shop/site.tfvars"]


def test_a_root_named_for_the_cluster_is_not_passed_over_for_having_drifted(attempt):
    files = {"blog/main.tf": group(cluster="var.a"), "prod/main.tf": group(NEW, cluster="var.a")}
    assert "prod/main.tf" in refused(attempt(files, SPOT), "drifted-source")


def test_terragrunt_overrides_an_included_input_in_the_units_own_file(attempt):
    unit = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\ninputs = {\n%s}\n'
    root = f"""terraform {{
  source = "${{get_repo_root()}}/modules//eks"
}}
inputs = {{
  env   = basename(get_terragrunt_dir())
  types = {OLD}
}}
"""
    files = {"modules/eks/main.tf": ENVIRONMENTS["main.tf"], "live/root.hcl": root}
    files |= {f"live/{env}/terragrunt.hcl": unit % "" for env in ("prod", "stage")}
    assert edited(attempt(files)) == {"live/prod/terragrunt.hcl": unit % f"  types = {NEW}\n"}


def test_terragrunt_may_call_the_community_module(attempt):
    text = f"""terraform {{
  source = "tfr:///terraform-aws-modules/eks/aws?version=20.31.0"
}}
inputs = {{
  cluster_name            = "prod"
  eks_managed_node_groups = {{ workers = {{ instance_types = {OLD} }} }}
}}
"""
    result = attempt({"eks/terragrunt.hcl": text}, name=f"workers{SUFFIX}")
    assert edited(result) == {"eks/terragrunt.hcl": text.replace(OLD, NEW)}


def test_a_replacement_is_made_to_start_large_enough(attempt):
    text = eks(f"{{ workers = {{ instance_types = {OLD}, max_size = 4 }} }}")
    result = attempt(text, {"desired_size": "6", "max_size": "8"}, f"workers{SUFFIX}")
    assert edited(result) == {"main.tf": text.replace("= 4", "= 8, desired_size = 6")}
    refused(attempt(text, {"desired_size": "6"}, f"workers{SUFFIX}"), "invalid-change")


DOUBLING = "".join(f"  a{i + 1} = [local.a{i}, local.a{i}]\n" for i in range(40))
PINNED = 'module "m" {\n  source = "git::https://github.com/example-org/infra.git//m?ref=v1"\n}\n'
POLICY = '  capacity_type = "prod" == "prod" ? "ON_DEMAND" : "SPOT"\n'
NAMED = '  labels = { types = join(",", local.t) }\n'
VALIDATED = f"""variable "t" {{
  default = {OLD}
  validation {{
    condition = length(var.t) == 1
  }}
}}
"""
UNIFORM = """variable "g" {
  type    = map(any)
  default = { workers = { size = 1 }, other = { size = 2 } }
}
""" + group(f"try(each.value.t, {OLD})", "each.key", more="  for_each = var.g\n")


@pytest.mark.parametrize(
    ("files", "wanted", "code"),
    [
        (group(cluster='"stage"'), TYPES, "source-not-found"),
        (group(cluster='"stage-${var.id}"'), TYPES, "source-not-found"),
        ({"staging/main.tf": group(cluster="var.a")}, TYPES, "source-not-found"),
        (group(more="  count = 0\n"), TYPES, "source-not-found"),
        ({"main.tf": PINNED, "m/main.tf": group()}, TYPES, "source-not-found"),
        (group('["c5.large"]'), TYPES, "drifted-source"),
        (group("data.external.x.result"), TYPES, "unreadable-source"),
        (group(name="var.name"), TYPES, "unreadable-source"),
        (group('jsondecode(file("../outside.json"))'), TYPES, "unreadable-source"),
        (group("local.a") + "locals {\n  a = local.a\n}\n", TYPES, "unreadable-source"),
        (group() + "}", TYPES, "unreadable-source"),
        (group("var.t") + VALIDATED, TYPES, "unsupported-source"),
        (group(more="  tags = { env = var.env }\n") + variable("env"), TYPES, "shared-source"),
        (UNIFORM, TYPES, "shared-source"),
        (group(more=POLICY), SPOT, "unsupported-source"),
        (group(more="  lifecycle {\n ignore_changes = all\n }\n"), TYPES, "unsupported-source"),
        ({"main.tf": group(), "override.tf": ""}, TYPES, "unsupported-source"),
        ("# Generated by a script\n" + group(), TYPES, "generated-source"),
        (group(), {"capacity_type": ("SPOT", "ON_DEMAND")}, "invalid-change"),
    ],
)
def test_refusals(attempt, files, wanted, code):
    assert refused(attempt(files, wanted), code)


def test_a_value_that_doubles_forty_times_runs_out_of_steps(attempt, monkeypatch):
    monkeypatch.setattr(runs, "_MOST_STEPS", 10_000)
    text = group("local.a40") + f"locals {{\n  a0 = 1\n{DOUBLING}}}\n"
    assert "takes too long" in refused(attempt(text), "unreadable-source")


def test_a_variable_that_another_resource_reads_is_left_alone(attempt):
    rest = variable("type", '"m6i.xlarge"') + 'resource "aws_instance" "a" {\n t = f(var.type)\n}\n'
    result = attempt(group("[var.type]") + rest, {"instance_types": ("m6i.large",)})
    assert edited(result) == {"main.tf": group('["m6i.large"]') + rest}


def test_a_list_that_also_sets_the_groups_labels_is_left_alone(attempt):
    rest = f"locals {{\n t = {OLD}\n}}\n"
    result = attempt(group("local.t", more=NAMED) + rest)
    assert edited(result) == {"main.tf": group(NEW, more=NAMED) + rest}


def test_a_definition_has_the_modules_defaults(tmp_path):
    text = eks('{ workers = { instance_types = ["m5.xlarge", "m6i.xlarge"], max_size = 9 } }')
    files = folder(tmp_path, {"main.tf": text})
    wanted = GroupDefinition(("m5.xlarge", "m6i.xlarge"), "ON_DEMAND", 1, 9, 1, True, True)
    assert declared_in(live(f"workers{SUFFIX}"), [files]).groups == {f"workers{SUFFIX}": wanted}
    assert declared_in(live("other"), [files]).groups == {}


def test_the_parser_is_not_imported_until_there_is_terraform():
    script = "import sys, bot.sources.edit; sys.exit('hcl2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_the_parser_works_where_it_cannot_cache_its_grammar(tmp_path, monkeypatch):
    from hcl2 import parser

    monkeypatch.setattr(parser, "PARSER_FILE", tmp_path / "absent" / "cache")
    assert parser.parser.__wrapped__().parse("a = 1\n").data == "start"


ONE = {"instance_types": ("m6i.large",)}


def test_a_list_of_one_variable_is_edited_in_the_variable(attempt):
    text = group("[var.type]") + variable("type", '"m6i.xlarge"')
    assert edited(attempt(text, ONE)) == {"main.tf": text.replace("xlarge", "large")}
    assert refused(attempt(text), "unsupported-source")


def test_an_item_that_is_computed_stays_when_the_list_grows(attempt):
    text = group('[var.type, "m5.xlarge"]') + variable("type", '"m6i.xlarge"')
    result = attempt(text, {"instance_types": ("m6i.xlarge", "m5.xlarge", "m5a.xlarge")})
    assert edited(result) == {"main.tf": text.replace('"]', '", "m5a.xlarge"]')}


@pytest.mark.parametrize(
    ("entry", "name"),
    [
        ('name = "w"', "w"),
        ('name_prefix = "w"', f"w{SUFFIX[1:]}"),
        ("", f"prod-workers{SUFFIX[1:]}"),
    ],
)
def test_version_17_of_the_module_names_its_groups_differently(attempt, entry, name):
    text = eks(f"{{ workers = {{\n instance_types = {OLD}\n {entry}\n}} }}")
    text = text.replace("eks_managed_", "")
    assert edited(attempt(text, name=name)) == {"main.tf": text.replace(OLD, NEW)}


@pytest.mark.parametrize(
    "inputs",
    [
        f'node_group_name = "workers"\n instance_types = {OLD}',
        f"managed_node_groups = {{ workers = {{ instance_types = {OLD} }}, other = {{}} }}",
    ],
)
def test_a_module_from_elsewhere_is_edited_by_shape_and_gains_no_key(attempt, inputs):
    text = f'module "m" {{\n source = "acme/nodes/aws"\n {inputs}\n}}\n'
    result = attempt(text)
    assert [each.after.decode() for each in result.files] == [text.replace(OLD, NEW)]
    assert not result.verified
    assert refused(attempt(text, SPOT), "unreadable-source")


def test_a_module_from_elsewhere_gains_the_capacity_type_that_a_sibling_has(attempt):
    text = (
        'module "m" {\n source = "acme/nodes/aws"\n node_groups = {\n'
        f"  workers = {{\n   instance_types = {OLD}\n  }}\n"
        '  batch = { capacity_type = "SPOT" }\n }\n}\n'
    )
    result = attempt(text, SPOT)
    assert result.files[0].after.decode().partition("batch")[0].count('"SPOT"') == 1
    assert not result.verified


def test_a_type_in_a_launch_template_from_elsewhere_is_refused(attempt):
    text = group("null", more='  launch_template {\n id = "lt-1"\n }\n')
    assert refused(attempt(text), "unreadable-source")


def test_a_default_that_switches_a_live_group_off_is_doubted_only_without_variable_files(attempt):
    text = group(more="  count = var.on ? 1 : 0\n") + variable("on", "false")
    assert edited(attempt(text)) == {"main.tf": text.replace(OLD, NEW)}
    assert refused(attempt({"main.tf": text, "terraform.tfvars": "a = 1\n"}), "source-not-found")


def test_defaults_that_name_a_cluster_serve_it(attempt):
    files = {"main.tf": group(cluster="var.env") + variable("env", '"dev"')}
    assert refused(attempt(files | {"prod.tfvars": 'env = "prod"\n'}), "shared-source")


def test_variables_that_terragrunt_declares_are_read_from_their_files(attempt):
    files = {
        "eks/main.tf": group("var.types", cluster="var.env"),
        "env/variables.tf": variable("env") + variable("types"),
    }
    for env in ("prod", "stage"):
        files[f"env/{env}.tfvars"] = f'env = "{env}"\ntypes = {OLD}\na = 1\nb = 2\nc = 3\n'
    assert list(edited(attempt(files))) == ["env/prod.tfvars"]


def test_each_account_passes_its_own_files_together(attempt):
    files = {}
    for account in ("prod", "stage"):
        files[f"{account}/eks/main.tf"] = ENVIRONMENTS["main.tf"]
        files[f"{account}/config/account.tfvars"] = f'env = "{account}"\n'
        files[f"{account}/config/nodes.tfvars"] = f"types = {OLD}\n"
    assert edited(attempt(files)) == {"prod/config/nodes.tfvars": f"types = {NEW}\n"}


def test_a_common_file_in_one_environments_folder_is_not_for_the_others(attempt):
    files = {"eks/main.tf": ENVIRONMENTS["main.tf"], "vars/test/common.tfvars": 'env = "test"\n'}
    for env in ("prod", "stage"):
        files[f"vars/{env}/common.tfvars"] = f'env = "{env}"\n'
        files[f"vars/{env}/eks.tfvars"] = f"types = {OLD}\n"
    assert list(edited(attempt(files))) == ["vars/prod/eks.tfvars"]


def test_json_variables_are_read_but_not_edited(attempt):
    files = {"main.tf": ENVIRONMENTS["main.tf"], "a.auto.tfvars.json": '{"env": "prod"}'}
    assert edited(attempt(files)) == {"main.tf": files["main.tf"].replace(OLD, NEW)}
    files["a.auto.tfvars.json"] = f'{{"env": "prod", "types": {OLD}}}'
    assert refused(attempt(files), "unsupported-source")


RUNNERS = 'resource "aws_ec2_fleet" "runners" {\n  types = %s\n}\n'
SIZES_FILE = 'yamldecode(file("../sizes.yaml")).types'
SIZES_MODULE = 'module "sizes" {\n  source = "../sizes"\n}\n'


@pytest.mark.parametrize(
    ("shared", "declaration", "types"),
    [
        ({"common.tfvars": f"types = {OLD}\n"}, variable("types"), "var.types"),
        ({"sizes.yaml": f"types: {OLD}\n"}, "", SIZES_FILE),
        ({"sizes/a.tf": f'output "x" {{\n  value = {OLD}\n}}\n'}, SIZES_MODULE, "module.sizes.x"),
    ],
    ids=["variable file", "data file", "module"],
)
def test_a_root_with_no_node_group_is_a_reader_too(attempt, shared, declaration, types):
    files = shared | {"eks/main.tf": declaration + group(f"tolist({types})")}
    apart = files | {"ci/main.tf": declaration + RUNNERS % OLD}
    assert list(edited(attempt(apart))) == list(shared)
    sharing = files | {"ci/main.tf": declaration + RUNNERS % types}
    assert "the root `ci`" in refused(attempt(sharing), "shared-source")


def test_a_branch_that_was_fetched_for_a_deployer_is_no_second_source(tmp_path):
    checkouts = [folder(tmp_path / name, {"main.tf": group()}, name) for name in ("main", "next")]
    changes = [Change("instance_types", None, TYPES["instance_types"])]
    result = edit_pool(live(), "workers", changes, checkouts)
    assert edited(result) == {"main.tf": group(NEW)}
    assert result.checkout.branch == "main"


@pytest.mark.parametrize(
    ("pipeline", "code"),
    [
        ("env: {TF_VAR_types: '${{ vars.TYPES }}'}", "would-not-deploy"),
        ("env: {TF_VAR_types_of_disks: gp3}  # once TF_VAR_types", None),
    ],
)
def test_a_default_is_not_edited_where_a_pipeline_sets_the_variable(attempt, pipeline, code):
    files = {"main.tf": variable("types", OLD) + group("var.types"), "ci/apply.yaml": pipeline}
    assert getattr(attempt(files), "code", None) == code
