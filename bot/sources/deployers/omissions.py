"""What a deployer does after rendering that would undo a change or a deletion, or pass it over."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from bot.model.gitops import ArgoApplication, FluxKustomization, FluxRelease
from bot.model.labels import requirement_named
from bot.model.patches import Target
from bot.model.requests import NAMING_KEYS, FieldChange
from bot.model.text import code
from bot.sources.deployers.deployed import DeployedSource
from bot.sources.documents import Object, dig, items
from bot.sources.formats.helm import Release
from bot.sources.formats.terraform.applied import Applied
from bot.sources.formats.terraform.recreation import destroys
from bot.sources.refusals import not_deployed, unsupported

_OF_FLUX = ("postRenderers", "images", "commonMetadata")
_OF_ARGO_CD = ("images", "commonAnnotations", "commonLabels")
_OF_HELMFILE = ("jsonPatches", "strategicMergePatches", "transformers", "postRenderer")
_IN_EVERY_PATCH = {"spec", "template", "metadata", "annotations", "labels", "containers", "value"}
_OTHER_SIDE = {"requests": "limits", "limits": "requests"}

_KEEP = {
    "argocd.argoproj.io/sync-options": ("Prune=false", "Prune=confirm"),
    "kustomize.toolkit.fluxcd.io/prune": ("disabled",),
    "helm.sh/resource-policy": ("keep",),
}


def check_reaches(owner: DeployedSource, target: Target, changes: Sequence[FieldChange]) -> None:
    """Refuse a change that no render can show to arrive."""
    place = owner.unit.place
    for change in changes:
        for setting, patch in _later_patches(owner):
            if _names(f"{setting} {patch}", change):
                cause = f"its deployer's {code(setting)} may set {code(change.short)} afterwards"
                raise unsupported(cause, place)
        for setting, rule in _ignored(owner, target):
            if _names(str(rule), change):
                cause = f"Its deployer's {code(setting)} leaves {code(change.short)} as it is."
                raise not_deployed(cause, place)
        if change.value is None and (option := _keeps_values(owner)):
            cause = f"With {code(option)}, Helm keeps a value that is removed. Set it to `null`."
            raise not_deployed(cause, place)


def suspended(owner: DeployedSource) -> Iterator[str]:
    """Yield a sentence for each deployer that applies nothing for now."""
    for definition in owner.definitions():
        deployer = definition.deployer
        skips = dig(definition.body, "metadata", "annotations", "argocd.argoproj.io/skip-reconcile")
        is_flux = isinstance(deployer, FluxKustomization | FluxRelease)
        if skips == "true" or (is_flux and getattr(deployer, "suspended", False)):
            yield f"The {definition.title} is suspended, so a merge waits until it is resumed."


def _spec(owner: DeployedSource) -> object:
    return owner.definition.body.get("spec") if owner.definition else None


def _later_patches(owner: DeployedSource) -> Iterator[tuple[str, object]]:
    spec = _spec(owner)
    holders = [(spec, _OF_FLUX), (owner.left_out, _OF_HELMFILE)]
    sources = (dig(spec, "source"), *items(dig(spec, "sources")))
    holders += ((dig(source, "kustomize"), _OF_ARGO_CD) for source in sources)
    return ((key, dig(holder, key)) for holder, keys in holders for key in keys if dig(holder, key))


def _ignored(owner: DeployedSource, target: Target) -> Iterator[tuple[str, object]]:
    spec = _spec(owner)
    if "RespectIgnoreDifferences=true" in items(dig(spec, "syncPolicy", "syncOptions")):
        for rule in items(dig(spec, "ignoreDifferences")):
            if dig(rule, "kind") in (target.kind, "*") and dig(rule, "name") in (target.name, None):
                paths = [dig(rule, key) for key in ("jsonPointers", "jqPathExpressions")]
                yield "ignoreDifferences", paths
    if isinstance(owner.unit, Applied):
        yield "ignore_fields", owner.unit.resource.settings.get("ignore_fields").plain


def _keeps_values(owner: DeployedSource) -> str | None:
    unit = owner.unit
    if isinstance(unit, Applied) and unit.resource.settings.get("reuse_values").data:
        return "reuse_values"
    return "preserveValues" if dig(_spec(owner), "upgrade", "preserveValues") else None


def _names(text: str, change: FieldChange) -> bool:
    """Tell whether a patch or a path may be about the field. It is judged by its words alone."""
    steps = pairwise(("", *change.path))
    keys = [step for holder, step in steps if holder not in NAMING_KEYS or holder == "requirements"]
    keys = [requirement_named(key).key for key in keys]
    for side, other in _OTHER_SIDE.items():
        if side in keys and side not in text and other in text:
            return False
    return any(key in text for key in keys if key not in _IN_EVERY_PATCH)


def why_kept(found: Object, deployed: DeployedSource | None) -> str | None:
    """Say why it may stay. `deployed` is its source, or None if that goes too."""
    for key, values in _KEEP.items():
        marks = (dig(found, "metadata", part, key) for part in ("annotations", "labels"))
        if any(value in str(mark) for mark in marks for value in values):
            return f"Its `{key}` mark may keep it from being pruned."
    if not deployed:
        return "Its source goes too, so it is deleted only if that is pruned with it."
    if _prunes(deployed):
        return None
    source = (deployed.definition or deployed.unit).description
    return f"It stays in the cluster until it is pruned from {source}."


def _prunes(source: DeployedSource) -> bool:
    unit = source.unit
    if isinstance(unit, Applied):
        return destroys(unit.resource)
    if not (definition := source.definition):
        return isinstance(unit, Release)  # `helm upgrade` deletes
    spec = definition.body.get("spec")
    if isinstance(definition.deployer, ArgoApplication):
        automated = dig(spec, "syncPolicy", "automated")
        return dig(automated, "prune") is True and dig(automated, "enabled") is not False
    return not isinstance(definition.deployer, FluxKustomization) or dig(spec, "prune") is True
