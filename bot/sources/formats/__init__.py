"""Manifests, Helm, Kustomize and Terraform. Each renders objects, and lists edits to try."""
