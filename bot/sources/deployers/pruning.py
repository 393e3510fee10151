"""Whether an object that leaves Git also leaves the cluster."""

from bot.model.gitops import ArgoApplication, FluxKustomization
from bot.sources.deployers.deployed import DeployedSource
from bot.sources.documents import Object, dig
from bot.sources.formats.helm import Release
from bot.sources.formats.terraform.applied import Applied
from bot.sources.formats.terraform.recreation import destroys

_KEEP = {
    "argocd.argoproj.io/sync-options": ("Prune=false", "Prune=confirm"),
    "kustomize.toolkit.fluxcd.io/prune": ("disabled",),
    "helm.sh/resource-policy": ("keep",),
}


def why_kept(found: Object, deployment: DeployedSource | None) -> str | None:
    """Say why it may stay. `deployment` is its source, or None if that goes too."""
    for key, values in _KEEP.items():
        marks = (dig(found, "metadata", part, key) for part in ("annotations", "labels"))
        if any(value in str(mark) for mark in marks for value in values):
            return f"Its `{key}` mark may keep it from being pruned."
    if not deployment:
        return "Its source goes too, so it is deleted only if that is pruned with it."
    if _prunes(deployment):
        return None
    source = (deployment.definition or deployment.unit).description
    return f"It stays in the cluster until it is pruned from {source}."


def _prunes(deployment: DeployedSource) -> bool:
    unit = deployment.unit
    if isinstance(unit, Applied):
        return destroys(unit.resource)
    if not (definition := deployment.definition):
        return isinstance(unit, Release)  # `helm upgrade` deletes
    spec = definition.body.get("spec")
    if isinstance(definition.deployer, ArgoApplication):
        automated = dig(spec, "syncPolicy", "automated")
        return dig(automated, "prune") is True and dig(automated, "enabled") is not False
    return not isinstance(definition.deployer, FluxKustomization) or dig(spec, "prune") is True
