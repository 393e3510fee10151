"""What the marks on a live NodePool say of the tool that deploys it."""

import re

from bot.model.gitops import ArgoApplication, DeployMarks
from bot.model.karpenter import NodePool
from bot.model.record import Record
from bot.model.text import code
from bot.sources.refusals import Code, Refused, Tool, unsupported

_TRACKING_ID = "argocd.argoproj.io/tracking-id"
_INSTANCE_LABELS = ("argocd.argoproj.io/instance", "app.kubernetes.io/instance")
_LABEL_LENGTH = 63
_MANAGERS = {
    "kustomize-controller": Tool.FLUX,
    "helm-controller": Tool.FLUX,
    "terraform": Tool.TERRAFORM,
    "helm": Tool.HELM,
}


class Tracking(Record):
    """How Argo CD names an Application: `name`, or `namespace_name` outside its own namespace."""

    instance: str

    def names(self, application: ArgoApplication) -> bool:
        spellings = (application.name, f"{application.namespace}_{application.name}")
        cut = (name[:_LABEL_LENGTH].rstrip("-_.") for name in spellings)
        return self.instance in (*spellings, *cut)


def tracking_of(pool: NodePool) -> Tracking | None:
    """The Application that claims the pool; None if nothing does. Any other tool is refused."""
    marks = pool.marks
    if flux := next((key for key in marks.labels if ".toolkit.fluxcd.io/" in key), None):
        raise unsupported(Tool.FLUX, f"it has the label {code(flux)}")
    # An id that names another object was copied here, and proves nothing.
    own_id = rf"([^:]+):karpenter\.sh/NodePool:[^/]*/{re.escape(pool.name)}"
    if tracked := re.fullmatch(own_id, marks.annotations.get(_TRACKING_ID, "")):
        return Tracking(tracked[1])
    if release := marks.annotations.get("meta.helm.sh/release-name"):
        raise unsupported(Tool.HELM, f"it belongs to the release {code(release)}")
    if instance := next(filter(None, map(marks.labels.get, _INSTANCE_LABELS)), None):
        return Tracking(instance)
    _check_managers(marks)
    return None


def is_from_helm(marks: DeployMarks) -> bool:
    return marks.labels.get("app.kubernetes.io/managed-by") == "Helm"


def _check_managers(marks: DeployMarks) -> None:
    if is_from_helm(marks):
        raise unsupported(Tool.HELM, "its labels say so")
    for manager in marks.managers:
        if tool := next((t for word, t in _MANAGERS.items() if word in manager.lower()), None):
            raise unsupported(tool, f"its fields are managed by {code(manager)}")
        if manager.startswith("argocd"):
            cause = "Argo CD manages the pool, but no annotation or label names its Application."
            raise Refused(Code.NOT_FOUND, cause)
