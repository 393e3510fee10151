"""Argo CD's Applications and ApplicationSets."""

from bot.sources.argocd.applications import deployments_of
from bot.sources.argocd.sets import Stamp, stamps_of

__all__ = ["Stamp", "deployments_of", "stamps_of"]
