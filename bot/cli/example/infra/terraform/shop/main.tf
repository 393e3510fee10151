module "eks" {
  source  = "terraform-aws-modules/eks/aws"
  version = "~> 21.0"

  name               = "shop"
  kubernetes_version = "1.34"

  eks_managed_node_groups = {
    system = {
      instance_types = ["m6i.xlarge"]
      min_size       = 3
      max_size       = 3
      desired_size   = 3
    }

    web-ondemand = {
      instance_types = ["m5.2xlarge"] # the storefront's web tier
      min_size       = 4
      max_size       = 12
      desired_size   = 4
    }
  }
}
