"""Kubernetes objects to a cluster report."""
