"""nodeopt: cheaper EKS nodes through pull requests."""
