"""The marks with which Helm, Argo CD and Flux delete a pool to change it, or never update it.

The rules are those of Helm's pkg/action/hooks.go, of pkg/sync in Argo CD's gitops-engine, and of
`shouldForceApply` in fluxcd/pkg/ssa.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from bot.model.gitops import ARGO_TRACKING_ID, ArgoApplication, DeployMarks, FluxKustomization
from bot.model.patches import NODE_POOL, Target
from bot.model.text import code
from bot.sources.deployers.deployed import DeployedSource
from bot.sources.documents import Object, dig, is_kind, items
from bot.sources.formats.helm import Release
from bot.sources.formats.terraform.applied import AppliedRelease
from bot.sources.refusals import Place, not_deployed, recreates
from bot.sources.subjects import Subject

_HELM_HOOK = "helm.sh/hook"
_ARGO_HOOK = "argocd.argoproj.io/hook"
_SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
_FLUX_FORCE = "kustomize.toolkit.fluxcd.io/force"
_FLUX_SKIPS = {
    "kustomize.toolkit.fluxcd.io/ssa": ("ifnotpresent", "ignore"),
    "kustomize.toolkit.fluxcd.io/reconcile": ("disabled",),
}
_UPGRADE_HOOKS = {"pre-upgrade", "post-upgrade"}
# Argo CD cannot tell an install from an upgrade, and runs both kinds at every sync.
_SYNC_HOOKS = {"PreSync", "Sync", "PostSync", "pre-install", "post-install", *_UPGRADE_HOOKS}
_DELETING = {"BeforeHookCreation", "HookSucceeded", "before-hook-creation", "hook-succeeded"}

Annotations = Mapping[str, object]


@dataclass(frozen=True)
class Applier:
    """The tool that applies a source's objects. The default is one that only patches them."""

    is_helm: bool = False
    is_argo: bool = False
    sync_options: frozenset[str] = frozenset()  # the Application's
    is_flux: bool = False  # a Kustomization
    forces: bool = False

    def recreation(self, annotations: Annotations) -> str | None:
        """Say why each deployment of the source deletes this object, and the cure."""
        key, hooks = self._hooks(annotations)
        policies = _listed(annotations, f"{_HELM_HOOK}-delete-policy")
        if self.is_argo:
            policies |= _listed(annotations, f"{_ARGO_HOOK}-delete-policy")
        runs = hooks & (_SYNC_HOOKS if self.is_argo else _UPGRADE_HOOKS)
        if runs and (not policies or policies & _DELETING):
            cause = f"Its {code(key)} annotation makes it a hook, which"
            if self.is_argo:
                return (
                    f"{cause} Argo CD deletes at every sync. First remove the annotation, and "
                    "order it with a sync wave."
                )
            return (
                f"{cause} Helm deletes at every upgrade. First remove the annotation, and give "
                "the live object Helm's ownership marks so that the release adopts it."
            )
        own = _listed(annotations, _SYNC_OPTIONS)
        # Argo CD reads `Force=true` only on the object. Either option alone updates it.
        if self.is_argo and "Force=true" in own and "Replace=true" in own | self.sync_options:
            return (
                "Argo CD syncs it with `Replace=true` and `Force=true`. First remove `Force=true`."
            )
        return None

    def recreation_if_rejected(self, annotations: Annotations) -> str | None:
        """Say why the object is deleted if the API server rejects the update."""
        is_marked = str(annotations.get(_FLUX_FORCE)).lower() == "enabled"
        if self.is_flux and (self.forces or is_marked):
            return "Flux's `force` deletes an object whose update is rejected."
        return None

    def omission(self, annotations: Annotations) -> str | None:
        """Say why a change to this object alone is not applied, and the cure."""
        for mark, values in _FLUX_SKIPS.items():
            if self.is_flux and str(annotations.get(mark)).lower() in values:
                return (
                    f"Its {code(mark)} annotation keeps Flux from updating it. First remove that."
                )
        key, hooks = self._hooks(annotations)
        if not hooks or self.recreation(annotations):
            return None
        return (
            f"Its {code(key)} annotation makes it a hook that "
            f"{'Argo CD' if self.is_argo else 'Helm'} does not update. Make it an ordinary object."
        )

    def _hooks(self, annotations: Annotations) -> tuple[str, set[str]]:
        key = _ARGO_HOOK if self.is_argo and _ARGO_HOOK in annotations else _HELM_HOOK
        return key, _listed(annotations, key) if self.is_argo or self.is_helm else set()


HELM = Applier(is_helm=True)


def applier_of(source: DeployedSource, marks: DeployMarks) -> Applier:
    """Return the source's tool. With no deployer in sight, the live pool's marks tell."""
    definition = source.definition
    deployer, spec = (
        (definition.deployer, definition.body.get("spec")) if definition else (None, {})
    )
    if isinstance(deployer, ArgoApplication):
        written = map(str, items(dig(spec, "syncPolicy", "syncOptions")))
        options = written if deployer.sync_options is None else deployer.sync_options
        return Applier(is_argo=True, sync_options=frozenset(options))
    if isinstance(deployer, FluxKustomization):
        return Applier(is_flux=True, forces=bool(deployer.force or dig(spec, "force") is True))
    is_argo = ARGO_TRACKING_ID in marks.annotations or "argocd-controller" in marks.managers
    if is_argo and source.is_guess:
        return Applier(is_argo=True)
    return Applier(is_helm=isinstance(source.unit, Release | AppliedRelease))


def annotations_by_pool(objects: Iterable[Object]) -> dict[str, Annotations]:
    pools = (found for found in objects if is_kind(found, "karpenter.sh", "NodePool"))
    written = {
        str(dig(pool, "metadata", "name")): dig(pool, "metadata", "annotations") for pool in pools
    }
    return {name: own if isinstance(own, dict) else {} for name, own in written.items()}


def check_updated_in_place(
    applier: Applier, objects: Sequence[Object], subject: Subject, place: Place
) -> None:
    """Refuse an edit that deletes its object or a pool of its source, or that is never applied."""
    written = (dig(found, "metadata", "annotations") for found in objects if subject.is_it(found))
    own = {
        **subject.marks.annotations,
        **next((marks for marks in written if isinstance(marks, dict)), {}),
    }
    pools = {Target(NODE_POOL, name): marks for name, marks in annotations_by_pool(objects).items()}
    pools.pop(subject.target, None)
    for target, annotations in {subject.target: own, **pools}.items():
        if cause := applier.recreation(annotations):
            raise recreates(target, cause, place)
    if cause := applier.omission(own):
        raise not_deployed(cause, place)


def _listed(annotations: Annotations, key: str) -> set[str]:
    return {word.strip() for word in str(annotations.get(key) or "").split(",")} - {""}
