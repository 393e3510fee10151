"""The defaults of terraform-aws-modules/eks, by major version."""

import pytest

from bot.sources.formats.terraform.eks_module import majors_of
from bot.sources.formats.terraform.values import from_plain
from tests.support.objects import cluster_autoscaler, group_node, report
from tests.support.terraform import LIVE, MODULE, difference, having
from tests.support.terraform_plans import effects, planned

GIT = "git::https://github.com/terraform-aws-modules/terraform-aws-eks.git"
BOTTLEROCKET = 'ami_type = "BOTTLEROCKET_x86_64"'
AL2023 = 'ami_type = "AL2023_x86_64_STANDARD"'
OWN_IMAGE = 'ami_id = "ami-1"'
RELEASE = 'ami_release_version = "1.31.0-20250101"'
NOT_LATEST = "use_latest_ami_release_version = false"
SPOT = 'capacity_type = "SPOT"'
HOPS = "metadata_options = {{ http_put_response_hop_limit = {} }}"
AS_IN_20 = (AL2023, NOT_LATEST, "enable_monitoring = true")


def module(major, *lines):
    text = MODULE.replace("20.31.0", f"~> {major}.0")
    if major >= 21:
        text = text.replace("cluster_name", "name").replace("cluster_version", "kubernetes_version")
    return having(text, "\n".join(lines))


def submodule(version, *lines):
    return f"""module "workers" {{
      source         = "terraform-aws-modules/eks/aws//modules/eks-managed-node-group"
      version        = "{version}"
      cluster_name   = "prod"
      name           = "workers"
      instance_types = ["m6i.xlarge"]
      {chr(10).join(lines)}
    }}
    """


def version_17(*lines, workers="{}"):
    return f"""module "eks" {{
      source                 = "terraform-aws-modules/eks/aws"
      version                = "17.24.0"
      cluster_name           = "prod"
      workers_group_defaults = {workers}
      node_groups = {{
        a = {{
          name_prefix = "workers"
          {chr(10).join(lines)}
        }}
      }}
    }}
    """


@pytest.fixture
def compare(tmp_path):
    def run(before, after, os_image=None, **fields):
        node = group_node(group=LIVE, **fields)
        node["status"]["nodeInfo"] = {"osImage": os_image} if os_image else {}
        return difference(tmp_path, report([node]), before, after)

    return run


def disruptive(found):
    kinds = [(("replacing", c.replacing), ("rolling", c.rolling)) for c in found.groups]
    return " ".join(f"{kind}:{key}" for pairs in kinds for kind, keys in pairs for key in keys)


@pytest.mark.parametrize(
    ("source", "inputs", "expected"),
    [
        ("", {"version": "20.31.0"}, (20,)),
        ("", {"version": "~> 19.21"}, (19,)),
        ("", {"version": ">= 19.0, < 21.0.0"}, (19, 20)),
        ("", {"version": ">= 20.0, < 21.1"}, (20, 21)),
        ("", {"version": "~> 20"}, (20, 21)),
        ("", {"version": ">= 20", "cluster_name": "a"}, (20,)),
        ("", {"kubernetes_version": "1.33"}, (21,)),
        ("", {"version": "22.0.0"}, (21,)),
        ("", {"version": "16.2.0"}, (17,)),
        ("", {"version": "latest"}, (17, 18, 19, 20, 21)),
        (f"{GIT}?ref=v21.1.0", {}, (21,)),
        (f"{GIT}?depth=1&ref=v18.31.2", {}, (18,)),
        (f"{GIT}?ref=2012345", {"eks_managed_node_groups": {}}, (18, 19, 20, 21)),
        ("tfr:///terraform-aws-modules/eks/aws?version=20.8.4", {}, (20,)),
    ],
)
def test_the_pin_and_the_inputs_tell_the_version(source, inputs, expected):
    assert majors_of(from_plain(inputs), source, is_submodule=False) == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        # modules/eks-managed-node-group/variables.tf
        (module(21, BOTTLEROCKET), module(21), "replacing:ami_type"),
        (module(20, BOTTLEROCKET), module(20), ""),
        (module(21, AL2023), module(21), ""),
        (submodule("21.1.0", BOTTLEROCKET), submodule("21.1.0"), "replacing:ami_type"),
        (submodule("20.8.0", BOTTLEROCKET), submodule("20.8.0"), ""),
        (module(21), module(21, HOPS.format(2)), "rolling:metadata_options"),
        (module(21), module(21, HOPS.format(1)), ""),
        (module(20), module(20, HOPS.format(2)), "rolling:metadata_options"),
        (module(21), module(21, "enable_monitoring = true"), "rolling:enable_monitoring"),
        (module(20), module(20, "enable_monitoring = true"), ""),
        (module(21, NOT_LATEST), module(21), "rolling:use_latest_ami_release_version"),
        (module(20, NOT_LATEST), module(20), ""),
        (module(21), module(21, NOT_LATEST), ""),
        # modules/eks-managed-node-group/main.tf
        (module(20), module(20, RELEASE), "rolling:release_version"),
        (module(21), module(21, RELEASE), ""),
        (module(21, NOT_LATEST), module(21, NOT_LATEST, RELEASE), "rolling:release_version"),
        (module(21, OWN_IMAGE, BOTTLEROCKET), module(21, OWN_IMAGE), ""),
        (module(20, OWN_IMAGE), module(20, OWN_IMAGE).replace("1.31", "1.32"), ""),
        (
            module(21, OWN_IMAGE, "enable_bootstrap_user_data = true", BOTTLEROCKET),
            module(21, OWN_IMAGE, "enable_bootstrap_user_data = true"),
            "rolling:ami_type",
        ),
        (module(21, OWN_IMAGE), module(21), "replacing:ami_id"),
        (module(20, OWN_IMAGE), module(20), "rolling:ami_id"),
        # variables.tf: an entry's type drops what it lacks
        (module(21), module(21, 'cluster_version = "1.32"'), ""),
        (module(21), module(21, 'kubernetes_version = "1.32"'), "rolling:version"),
    ],
)
def test_a_change_is_read_with_the_versions_defaults(compare, before, after, expected):
    found = compare(before, after)
    assert (disruptive(found), found.unknown) == (expected, ())


@pytest.mark.parametrize(("major", "expected"), [(21, "replacing:capacity_type"), (20, "")])
def test_until_21_a_deleted_capacity_type_keeps_its_value(compare, major, expected):
    """node_groups.tf passes null."""
    assert disruptive(compare(module(major, SPOT), module(major), spot=True)) == expected


@pytest.mark.parametrize(
    ("workers", "expected"),
    [("{}", "replacing:instance_types"), ('{ instance_type = "m6i.xlarge" }', "")],
)
def test_version_17_falls_back_to_its_workers_type(compare, workers, expected):
    """modules/node_groups/locals.tf"""
    before = version_17('instance_types = ["m6i.xlarge"]', workers=workers)
    assert disruptive(compare(before, version_17(workers=workers))) == expected


@pytest.mark.parametrize(("version", "least"), [("20.8.0", 0), ("21.0.0", 1)])
def test_the_submodules_minimum(compare, version, least):
    [change] = compare(submodule(version, "min_size = 2"), submodule(version)).groups
    assert change.after.min_size == least


ROLLS = "rolling:enable_monitoring rolling:metadata_options rolling:use_latest_ami_release_version"


@pytest.mark.parametrize(
    ("os_image", "expected", "doubts"),
    [
        ("Amazon Linux 2", f"replacing:ami_type {ROLLS}", 1),
        ("Amazon Linux 2023.6.20250303", ROLLS, 1),
        (None, ROLLS, 2),
    ],
)
def test_the_upgrade_to_21_changes_defaults(compare, os_image, expected, doubts):
    found = compare(module(20), module(21), os_image)
    assert (disruptive(found), len(found.unknown)) == (expected, doubts)


def test_an_upgrade_that_keeps_the_old_values_changes_none(compare):
    assert disruptive(compare(module(20, AL2023), module(21, *AS_IN_20, HOPS.format(2)))) == ""


@pytest.mark.parametrize(("old", "expected"), [(18, "rolling:create_security_group"), (19, "")])
def test_version_19_drops_a_groups_own_security_group(compare, old, expected):
    assert disruptive(compare(module(old), module(old + 1))) == expected


@pytest.mark.parametrize(("major", "faults"), [(21, 1), (20, 0)])
def test_version_21_rejects_the_shared_defaults(compare, major, faults):
    shared = "eks_managed_node_group_defaults = { max_size = 5 }\n source "
    found = compare(module(major), module(major).replace("source ", shared))
    assert sum(len(change.faults) for change in found.groups) == faults


def test_under_terragrunt_it_drops_them_in_silence(compare):
    unit = """terraform { source = "tfr:///terraform-aws-modules/eks/aws?version=20.8.4" }
    inputs = {
      name         = "prod"
      cluster_name = "prod"
      eks_managed_node_group_defaults = { ami_type = "BOTTLEROCKET_x86_64" }
      eks_managed_node_groups = { workers = { instance_types = ["m6i.xlarge"] } }
    }
    """
    found = compare({"terragrunt.hcl": unit}, {"terragrunt.hcl": unit.replace("20.8.4", "21.0.0")})
    [change] = found.groups
    assert (list(change.replacing), change.faults) == (["ami_type"], ())


def test_an_open_version_is_a_doubt_where_it_matters(compare):
    found = compare(submodule(">= 20.0", BOTTLEROCKET), submodule(">= 20.0"))
    [doubt] = found.unknown
    assert "Under 20 it changes in place. Under 21 it loses all its nodes" in doubt
    assert not found.groups


def test_an_open_version_is_none_where_all_agree(compare):
    found = compare(submodule(">= 18.0"), submodule(">= 18.0").replace("m6i", "m7i"))
    assert (disruptive(found), found.unknown) == ("replacing:instance_types", ())


@pytest.mark.parametrize(
    ("major", "line", "expected"),
    [
        (21, 'labels = { a = "b" }', {"latest-image"}),
        (21, RELEASE, {"latest-image", "ignored-release"}),
        (21, BOTTLEROCKET, set()),
        (20, 'labels = { a = "b" }', set()),
    ],
)
def test_the_plan_says_that_the_group_follows_the_latest_image(tmp_path, major, line, expected):
    live = cluster_autoscaler(), group_node(group=LIVE)
    plan = planned(tmp_path, module(major), module(major, line), *live)
    assert effects(plan).keys() & {"latest-image", "ignored-release"} == expected
