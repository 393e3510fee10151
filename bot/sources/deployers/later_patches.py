"""What a deployer does to its objects after they are rendered, which no render here applies."""

from collections.abc import Sequence

from bot.model.requests import FieldChange
from bot.model.text import code
from bot.sources.deployers.deployed import DeployedSource
from bot.sources.documents import dig, items
from bot.sources.refusals import unsupported

_OF_FLUX = ("postRenderers", "images", "commonMetadata")
_OF_ARGO_CD = ("images", "commonAnnotations", "commonLabels")
_OF_HELMFILE = ("jsonPatches", "strategicMergePatches", "transformers", "postRenderer")
_IN_EVERY_PATCH = ("spec", "template", "metadata", "containers", "value", "name")


def check_not_patched_later(owner: DeployedSource, changes: Sequence[FieldChange]) -> None:
    """Refuse a change to a field that such a patch names, since the patch may undo it."""
    spec = owner.definition.body.get("spec") if owner.definition else None
    patches = {key: dig(spec, key) for key in _OF_FLUX}
    for source in (dig(spec, "source"), *items(dig(spec, "sources"))):
        patches |= {
            key: dig(source, "kustomize", key)
            for key in _OF_ARGO_CD
            if dig(source, "kustomize", key)
        }
    patches |= {key: owner.left_out.get(key) for key in _OF_HELMFILE}
    for change in changes:
        named_items = {
            step
            for holder, step in zip(change.path, change.path[1:], strict=False)
            if holder == "containers"
        }
        keys = {*change.path} - {*_IN_EVERY_PATCH} - named_items - {"annotations", "labels"}
        for setting, patch in patches.items():
            if patch and any(key in f"{setting} {patch}" for key in keys):
                cause = f"its deployer's {code(setting)} may set {code(change.short)} afterwards"
                raise unsupported(cause, owner.unit.place)
