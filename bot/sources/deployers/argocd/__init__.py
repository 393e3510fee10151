"""Argo CD's Applications and ApplicationSets."""

from bot.sources.deployers.argocd.applications import named_by_failed, sources_of
from bot.sources.deployers.argocd.sets import stamps_of

__all__ = ["named_by_failed", "sources_of", "stamps_of"]
