"""A Kustomize overlay as a unit.

Overlay(files, place, "overlays/prod")
Overlay(files, place, "capacity", settings=Written(files, "flux.yaml", (0, "spec")),
        variables=(Written(files, "flux.yaml", (0, "spec", "postBuild", "substitute")),))
"""

from bot.sources.formats.kustomize.overlay import Overlay

__all__ = ["Overlay"]
