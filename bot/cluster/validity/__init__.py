"""What the API server would say to a NodePool or an EC2NodeClass, under strict validation.

The running controller's version selects the rules, and the installed CRDs are taken to match it.
Past 1.14, an unknown field or choice does not fail. With no known version, as in Auto Mode, an
unknown field fails only if it is misplaced or close to a known name. `status` is not checked.
"""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

from bot.cluster.validity import node_class, node_pool, transitions
from bot.cluster.validity.labels import DOMAIN, LABEL_KEY, LABEL_VALUE
from bot.cluster.validity.release import NEWEST, V1, V1BETA1, KarpenterRelease, dotted, release_of
from bot.cluster.validity.rules import FieldPlace, Violation, anything, fields, map_of, string, text
from bot.cluster.validity.transitions import CLASS_REFERENCE, value_at
from bot.model import keys
from bot.model.difference import Fault
from bot.model.report import Autoscaler
from bot.model.text import code

Document = Mapping[str, Any]

_KINDS = {
    "NodePool": ("karpenter.sh", node_pool.SPEC, transitions.of_pool),
    "EC2NodeClass": (keys.KARPENTER_DOMAIN, node_class.SPEC, transitions.of_class),
}
_DEEPEST = 12  # no rule looks further
_UNCHECKED_METADATA = (
    *("generateName", "uid", "resourceVersion", "generation", "selfLink"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
    *("ownerReferences", "finalizers", "managedFields"),
)
_METADATA = fields(
    {
        "name": text(rf"(?!.{{254}}){DOMAIN}", "a name of lower-case letters, digits and dashes"),
        "namespace": string,
        "labels": map_of(LABEL_KEY, LABEL_VALUE),
        "annotations": map_of(lambda key, at: LABEL_KEY(key.lower(), at), string),
    }
    | dict.fromkeys(_UNCHECKED_METADATA, anything),
    required=("name",),
)


def faults_of(
    found: Document, before: Document | None, karpenter: Autoscaler | None
) -> list[Fault]:
    """Return what is sure to be rejected. `before` is the object that `found` replaces."""
    problems = _problems(found, before, karpenter)
    return list(
        dict.fromkeys(
            Fault(problem.field, problem.message) for problem in problems if problem.is_sure
        )
    )


def doubts_of(found: Document, karpenter: Autoscaler | None) -> list[str]:
    """Say in Markdown what the known rules reject, but this cluster's Karpenter may accept."""
    paths = dict.fromkeys(
        problem.field for problem in _problems(found, None, karpenter) if not problem.is_sure
    )
    return [
        f"Karpenter {dotted(NEWEST)} would reject {code(path)}. "
        "This cluster's version is newer or unknown, and may accept it."
        for path in paths
    ]


def _problems(
    found: Document, before: Document | None, karpenter: Autoscaler | None
) -> Iterator[Violation]:
    kind, api_version = str(found.get("kind")), found.get("apiVersion")
    if kind not in _KINDS:
        yield Violation("kind", f"Write {' or '.join(map(code, _KINDS))}, with those capitals.")
        return
    group, spec, transition = _KINDS[kind]
    is_auto_mode = value_at(found, f"{CLASS_REFERENCE}.group") == keys.AUTO_MODE_DOMAIN
    # AWS does not say which release Auto Mode runs.
    running = KarpenterRelease() if is_auto_mode else release_of(karpenter)
    if api_version == f"{group}/v1":
        at = FieldPlace("", running._replace(version=max(running.version, V1)))
    elif api_version == f"{group}/v1beta1" and not (running.is_known and running.version > V1):
        at = FieldPlace("", KarpenterRelease(V1BETA1, is_known=True))
    else:
        served = code(f"{group}/v1")
        yield Violation(
            "apiVersion", f"The cluster does not serve {code(api_version)}. Use {served}."
        )
        return
    whole = fields(
        {"metadata": _METADATA, "spec": spec}
        | dict.fromkeys(("apiVersion", "kind", "status"), anything),
        required=("metadata", "spec"),
    )
    yield from whole(_as_json(found), at)
    if before and found.get("spec") and before.get("spec"):
        yield from transition(found, before, at)


def _as_json(value: object, depth: int = 0) -> object:
    """Convert YAML as kubectl sends it: keys and dates are strings, and 2.0 is 2."""
    if depth > _DEEPEST:
        return value
    if isinstance(value, Mapping):
        return {str(key): _as_json(entry, depth + 1) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(entry, depth + 1) for entry in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.isoformat() if isinstance(value, date) else value
