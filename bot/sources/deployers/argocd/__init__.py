"""Argo CD's Applications and ApplicationSets."""

from bot.sources.deployers.argocd.applications import deployments_of, named_by_failed
from bot.sources.deployers.argocd.sets import stamps_of

__all__ = ["deployments_of", "named_by_failed", "stamps_of"]
