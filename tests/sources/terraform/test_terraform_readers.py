"""Whatever else reads an edited line. Each case is tried with the line shared, and with it not."""

import json

import pytest

from bot.model.changes import Change
from tests.sources.cases import application, edit_pool, edited, folder, refused
from tests.sources.terraform.test_terraform_groups import (
    NEW,
    OLD,
    TYPES,
    eks,
    group,
    live,
    variable,
)

FLEET = 'resource "aws_ec2_fleet" "runners" {\n  types = %s\n}\n'
OUTPUT = 'output "types" {\n  value = %s\n}\n'
UNIT = 'terraform {\n  source = "%s"\n%s}\n'
PASSING = 'extra_arguments "a" {\n  required_var_files = ["../../@.tfvars"]\n}\n'
STATE = 'data "terraform_remote_state" "eks" {\n}\n'


def call(source, name="ci", more=""):
    return f'module "{name}" {{\n  source = "{source}"\n{more}}}\n'


def read(path):
    return f'yamldecode(file("{path}")).types'


# The group reads `ours`. The `@` in a case becomes `ours`, or `theirs`.
IN_A_FILE = {
    "eks/main.tf": group(f"tolist({read('../sizes/ours.yaml')})"),
    **{f"sizes/{name}.yaml": f"types: {OLD}\n" for name in ("ours", "theirs")},
}
IN_A_MODULE = {
    "eks/main.tf": call("../modules/ours", "sizes") + group("tolist(module.sizes.types)"),
    **{f"modules/{name}/main.tf": OUTPUT % OLD for name in ("ours", "theirs")},
}
IN_A_LOCAL = {
    "eks/main.tf": f"locals {{\n  ours = {OLD}\n  theirs = {OLD}\n}}\n"
    + group("tolist(local.ours)")
}
IN_VARIABLES = {
    "live/eks/terragrunt.hcl": UNIT % ("../../modules/eks", PASSING.replace("@", "ours")),
    "modules/eks/main.tf": variable("types") + group("tolist(var.types)"),
    **{f"{name}.tfvars": f"types = {OLD}\n" for name in ("ours", "theirs")},
}
READS_THE_FILE = {"modules/ci/main.tf": FLEET % read("${path.module}/../../sizes/@.yaml")}
CALLS_THE_MODULE = {"modules/ci/main.tf": call("../@", "sizes") + FLEET % "module.sizes.types"}
CALLED = {"eks/ci.tf": call("../modules/ci")}
APPLIED = {"live/ci/terragrunt.hcl": UNIT % ("../../modules/ci", "")}

CASES = {
    "a module with no pool, reading a file": IN_A_FILE | READS_THE_FILE | CALLED,
    "a module with no pool, calling a module": IN_A_MODULE | CALLS_THE_MODULE | CALLED,
    "such a module in another cluster's root": IN_A_FILE
    | READS_THE_FILE
    | {"stage/main.tf": group(cluster='"stage"') + call("../modules/ci")},
    "such a module that cannot be evaluated": IN_A_FILE
    | READS_THE_FILE
    | CALLED
    | {"modules/ci/override.tf": ""},
    "a resource beside the value": IN_A_MODULE
    | {"modules/ours/ci.tf": f"locals {{\n ours = {OLD}\n theirs = []\n}}\n" + FLEET % "local.@"}
    | {"modules/ours/main.tf": OUTPUT % "local.ours"},
    "a module that is passed whole": IN_A_MODULE
    | {"eks/ci.tf": call("../modules/@", "all") + FLEET % "jsonencode(module.all)"},
    "a Terragrunt unit's module": IN_A_MODULE | CALLS_THE_MODULE | APPLIED,
    "a Terragrunt unit's variable file": IN_VARIABLES
    | {"live/ci/terragrunt.hcl": UNIT % ("../../modules/ci", PASSING)}
    | {"modules/ci/main.tf": variable("types") + FLEET % "var.types"},
    "a remote module's variable file": IN_VARIABLES
    | {"live/ci/terragrunt.hcl": UNIT % ("tfr:///acme/ci/aws", PASSING)},
    "a variable file that Terragrunt decodes": IN_VARIABLES
    | {"ci/terragrunt.hcl": 'inputs = jsondecode(read_tfvars_file("../@.tfvars"))\n'}
    | {"ci/main.tf": variable("other") + FLEET % "var.other"},
    "a file that Terragrunt generates": IN_A_FILE
    | {"ci/terragrunt.hcl": f'generate "a" {{\n  contents = {read("../sizes/@.yaml")}\n}}\n'},
    "a root in JSON": IN_A_MODULE
    | {"ci/main.tf.json": '{"module": {"sizes": {\n"source": "../modules/@"}}}'},
    "a root in OpenTofu's files": IN_A_MODULE | {"ci/main.tofu": call("../modules/@")},
    "a root that cannot be parsed": IN_A_FILE
    | {"ci/main.tf": FLEET % read("../sizes/@.yaml") + "}"},
    "a path that is put together": IN_A_FILE
    | {"ci/main.tf": variable("a", '"@"') + FLEET % read("../sizes/${var.a}.yaml")},
    "a path with an unknown part": IN_A_FILE
    | {"ci/main.tf": variable("a") + FLEET % read("../${var.a}/@.yaml")},
    "a file's bytes": IN_A_FILE | {"eks/ci.tf": FLEET % 'filebase64("../sizes/@.yaml")'},
    "a path for a provider to read": IN_A_FILE | {"eks/ci.tf": FLEET % '"../sizes/@.yaml"'},
    "a provider": IN_A_LOCAL | {"eks/aws.tf": 'provider "aws" {\n  tags = local.@\n}\n'},
    "unknown instances": IN_A_LOCAL
    | {"eks/ci.tf": FLEET % "each.key\n  for_each = setunion(local.@, [])"},
    "an expression that fails here": IN_A_LOCAL
    | {"eks/ci.tf": variable("a", "{}") + FLEET % '"${var.a.set_outside}${local.@[0]}"'},
    "an output that another state reads": IN_A_LOCAL
    | {"eks/outputs.tf": OUTPUT % "local.@"}
    | {"ci/main.tf": STATE + FLEET % "data.terraform_remote_state.eks.outputs.types"},
    "Argo CD": IN_A_FILE
    | {"app.json": json.dumps(application(path="sizes", directory={"include": "@.yaml"}))},
}


def attempt(root, files):
    changes = [Change("instance_types", None, TYPES["instance_types"])]
    return edit_pool(live(), "workers", changes, [folder(root, files)])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_line_that_something_else_reads_is_refused(tmp_path, case):
    def reading(name):
        return attempt(tmp_path / name, {p: text.replace("@", name) for p, text in case.items()})

    assert edited(reading("theirs"))
    assert refused(reading("ours"), "shared-source")


def test_an_output_that_no_other_state_reads_may_change(tmp_path):
    files = IN_A_LOCAL | {"eks/outputs.tf": OUTPUT % "local.ours"}
    assert edited(attempt(tmp_path, files | {"ci/main.tf": STATE + FLEET % "var.types"}))


def test_what_uses_the_community_modules_output_does_not_read_the_types(tmp_path):
    text = eks(f"{{ workers = {{ instance_types = {OLD} }} }}")
    text += FLEET % 'module.eks.eks_managed_node_groups["workers"].node_group_labels'
    assert edited(attempt(tmp_path, {"main.tf": text})) == {"main.tf": text.replace(OLD, NEW)}


def test_a_unit_may_be_passed_a_variable_that_it_does_not_use(tmp_path):
    unit = UNIT % ("../../modules/ci", PASSING.replace("@", "ours"))
    files = {"live/ci/terragrunt.hcl": unit, "modules/ci/main.tf": FLEET % OLD}
    assert list(edited(attempt(tmp_path, IN_VARIABLES | files))) == ["ours.tfvars"]


def test_a_root_that_another_calls_as_a_module_is_still_applied(tmp_path):
    backend = 'terraform {\n  backend "s3" {\n    key = "stage"\n  }\n}\n'
    files = {
        "stage/main.tf": backend + variable("name", '"stage"') + group(cluster="var.name"),
        "prod/main.tf": call("../stage", more='  name = "prod"\n'),
    }
    assert "the root `stage`" in refused(attempt(tmp_path, files), "shared-source")
