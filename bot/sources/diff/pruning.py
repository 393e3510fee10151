"""Whether an object that leaves Git also leaves the cluster."""

from bot.model.gitops import ArgoApplication, FluxKustomization
from bot.sources.diff.matching import Pair
from bot.sources.documents import Object, dig
from bot.sources.formats.helm import Release

_KEEP = {
    "argocd.argoproj.io/sync-options": ("Prune=false", "Prune=confirm"),
    "kustomize.toolkit.fluxcd.io/prune": ("disabled",),
    "helm.sh/resource-policy": ("keep",),
}
_ASSUMED = "The plan assumes that it is deleted."


def doubt_about_removal(pair: Pair, found: Object) -> str | None:
    """None when it will surely be deleted."""
    for key, values in _KEEP.items():
        marks = (dig(found, "metadata", part, key) for part in ("annotations", "labels"))
        if any(value in str(mark) for mark in marks for value in values):
            return f"Its `{key}` mark may keep it from being pruned. {_ASSUMED}"
    if not pair.after:
        return f"Its source goes too, so it is deleted only if that is pruned with it. {_ASSUMED}"
    if _prunes(pair):
        return None
    return f"It stays in the cluster until it is pruned from {pair.description}. {_ASSUMED}"


def _prunes(pair: Pair) -> bool:
    deployment = pair.after[0]
    if not (definition := deployment.definition):
        return isinstance(deployment.unit, Release)  # `helm upgrade` deletes
    spec = definition.body.get("spec")
    if isinstance(definition.deployer, ArgoApplication):
        automated = dig(spec, "syncPolicy", "automated")
        return dig(automated, "prune") is True and dig(automated, "enabled") is not False
    return not isinstance(definition.deployer, FluxKustomization) or dig(spec, "prune") is True
