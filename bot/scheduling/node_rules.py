"""The filters that look at the node alone: selectors, node affinity, taints and cordons."""

from collections.abc import Iterable

from bot.model.labels import Labels, Requirement, first_unmet, matches
from bot.model.nodes import Node, Taint
from bot.model.pods import NodeTerm, Rules, Toleration
from bot.scheduling.rejection import Rejection, Rule

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_FILTERING_EFFECTS = ("NoSchedule", "NoExecute")
_PASSING_TAINTS = ("node.kubernetes.io/", "ToBeDeletedBy", "DeletionCandidateOf")


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(_covers(toleration, taint) for toleration in tolerations)


def lasting_taints(node: Node) -> tuple[Taint, ...]:
    """Return the taints that a new node would have too: none of a condition or a scale-down."""
    return tuple(taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS))


def any_term_matches(terms: Iterable[NodeTerm], labels: Labels, name: str) -> bool:
    return any(
        (term.labels or term.fields)
        and matches(term.labels, labels)
        and matches(term.fields, {"metadata.name": name})
        for term in terms
    )


def suits(rules: Rules, node: Node) -> bool:
    """Tell whether the node's labels and taints let the pod in, without wording a rejection."""
    terms = rules.node_affinity
    return (
        first_unmet(rules.node_selector, node.labels) is None
        and (terms is None or any_term_matches(terms, node.labels, node.name))
        and not (node.taints and taint_rejection(rules, node))
    )


def selector_rejection(rules: Rules, node: Node) -> Rejection | None:
    if unmet := first_unmet(rules.node_selector, node.labels):
        return Rejection(Rule.NODE_SELECTOR, str(unmet))
    terms = rules.node_affinity
    if terms is None or any_term_matches(terms, node.labels, node.name):
        return None
    alternatives = (" and ".join(map(str, term.labels + term.fields)) for term in terms)
    return Rejection(Rule.NODE_SELECTOR, " or ".join(alternatives))


def taint_rejection(rules: Rules, node: Node) -> Rejection | None:
    for taint in node.taints:
        if taint.effect in _FILTERING_EFFECTS and not tolerates(rules.tolerations, taint):
            return Rejection(Rule.TAINT, str(taint))
    return None


def cordon_rejection(rules: Rules, node: Node) -> Rejection | None:
    if node.cordoned and not tolerates(rules.tolerations, _CORDON):
        return Rejection(Rule.CORDON)
    return None


def _covers(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    match toleration.operator:
        case "Exists":
            return True
        case "Gt" | "Lt" as comparison:
            return Requirement(taint.key, comparison, (toleration.value,)).allows(taint.value)
    return toleration.value == taint.value
