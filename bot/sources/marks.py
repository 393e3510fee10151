"""What the marks on a live NodePool say of the tool that deploys it."""

import re

from bot.model.gitops import ARGO_INSTANCE_LABELS, ARGO_TRACKING_ID, ArgoApplication, DeployMarks
from bot.model.karpenter import NodePool
from bot.model.record import Record
from bot.model.text import code
from bot.sources.refusals import Code, Refused, Tool, unsupported

_MANAGERS = {
    "kustomize-controller": Tool.FLUX,
    "helm-controller": Tool.FLUX,
    "terraform": Tool.TERRAFORM,
    "helm": Tool.HELM,
}


class Tracking(Record):
    """The name by which Argo CD's marks call an Application."""

    instance: str

    def names(self, application: ArgoApplication) -> bool:
        return application.answers_to(self.instance)


def tracking_of(pool: NodePool) -> Tracking | None:
    """The Application that claims the pool; None if nothing does. Any other tool is refused."""
    marks = pool.marks
    if flux := next((key for key in marks.labels if ".toolkit.fluxcd.io/" in key), None):
        raise unsupported(Tool.FLUX, f"it has the label {code(flux)}")
    # An id that names another object was copied here, and proves nothing.
    own_id = rf"([^:]+):karpenter\.sh/NodePool:[^/]*/{re.escape(pool.name)}"
    if tracked := re.fullmatch(own_id, marks.annotations.get(ARGO_TRACKING_ID, "")):
        return Tracking(tracked[1])
    if release := marks.annotations.get("meta.helm.sh/release-name"):
        raise unsupported(Tool.HELM, f"it belongs to the release {code(release)}")
    if instance := next(filter(None, map(marks.labels.get, ARGO_INSTANCE_LABELS)), None):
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
