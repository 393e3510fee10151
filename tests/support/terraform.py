"""Terraform for one managed node group, and the difference that a change to it makes."""

from msgspec.structs import replace

from bot.sources.diff.terraform import difference_of
from bot.sources.files import Files
from tests.sources.cases import folder

LIVE = "workers-2025031409265358970000001c"
RESOURCE = """resource "aws_eks_node_group" "workers" {
  cluster_name           = "prod"
  node_group_name_prefix = "workers-"
  subnet_ids             = module.vpc.private_subnets
  instance_types         = ["m6i.xlarge"]
  scaling_config {
    min_size     = 1
    desired_size = 3
    max_size     = 10
  }
  # more
}
"""
MODULE = """module "eks" {
  source          = "terraform-aws-modules/eks/aws"
  version         = "20.31.0"
  cluster_name    = "prod"
  cluster_version = "1.31"
  eks_managed_node_groups = {
    workers = {
      instance_types = ["m6i.xlarge"]
      min_size       = 1
      desired_size   = 3
      max_size       = 10
      # more
    }
    # others
  }
}
"""


def having(text, more):
    return text.replace("# more", f"{more}\n# more")


def difference(tmp_path, report, before, after, cluster="prod"):
    """Each side is the text of `main.tf`, or files by path."""
    sides = [{"main.tf": side} if isinstance(side, str) else side for side in (before, after)]
    paths = [path for path in sides[0] | sides[1] if sides[0].get(path) != sides[1].get(path)]
    assert paths
    base, head = (Files(folder(tmp_path / str(i), side)) for i, side in enumerate(sides))
    return difference_of(replace(report, cluster=cluster), [base], [head], paths)
