"""Why no new node of a pool would take a pod."""

from msgspec.structs import replace

from bot.model import keys
from bot.model.labels import Requirement
from bot.model.nodes import Node
from bot.model.pods import Pod, Rules, Toleration
from bot.model.quantity import spelt_bytes, spelt_cpu
from bot.model.resources import Resources
from bot.model.text import code
from bot.scheduling.launcher import Launcher
from bot.scheduling.node_rules import selector_rejection, taint_rejection
from bot.scheduling.rejection import Rejection, Rule
from bot.scheduling.scheduler import Scheduler

_EVERY_TAINT = (Toleration(operator="Exists"),)
_WORDS = {
    Rule.NODE_SELECTOR: ("no node would match {}", "Correct the selector, or let a pool offer it."),
    Rule.TAINT: ("it does not tolerate {}", "Add the toleration, or a pool without the taint."),
    Rule.VOLUME: ("no node could reach claim {}", "Let a pool launch in the volume's zone."),
    Rule.HOST_PORT: ("a DaemonSet has its host port {}", "Use another port."),
    Rule.POD_AFFINITY: ("its pod affinity on {} is unmet", "Start the pods that it must be with."),
    Rule.POD_ANTI_AFFINITY: ("anti-affinity on {} excludes it", "Add a zone, or relax the rule."),
    Rule.TOPOLOGY_SPREAD: ("its spread on {} excludes it", "Add a zone, or relax the spread."),
    Rule.ATTACH_LIMIT: ("no node could attach all its {} volumes", "Mount fewer volumes."),
    Rule.RESOURCES: ("no node would have room for {}", "Request less, or allow a type that fits."),
}


def why_and_cure(rejection: Rejection) -> tuple[str, str]:
    why, cure = _WORDS[rejection.rule]
    return why.format(code(rejection.subject)), cure


def refusal_of(launcher: Launcher, scheduler: Scheduler, pod: Pod) -> Rejection:
    """Give the pod its demands back one by one, until no node of the pool takes it.

    The pod is unbound, and the pool has offerings, none of which serves it.
    """
    rules = pod.rules
    bare = bare_pod(Rules(rules.node_selector, rules.node_affinity))
    if not launcher.can_serve(bare):
        terms = rules.node_affinity or ()
        wanted = [*rules.node_selector, *(r for t in terms for r in t.labels + t.fields)]
        return Rejection(Rule.NODE_SELECTOR, "; ".join(map(str, wanted)))
    with scheduler.trial():
        if taint := taint_rejection(rules, launcher.launch(launcher.offerings()[0], 0).node):
            return taint
    mounting = replace(bare, namespace=pod.namespace, claims=pod.claims)
    if not launcher.can_serve(mounting):
        return Rejection(Rule.VOLUME, ", ".join(pod.claims))
    has_room = launcher.can_serve(replace(mounting, requests=pod.requests))
    return (has_room and _by_other_pods(launcher, scheduler, pod)) or too_large(pod)


def fixed_rejection(rules: Rules, sample: Node, launcher: Launcher) -> Rejection | None:
    """Return a rejection by a selector that no type or zone would change.

    `sample` is any node of the launcher's.
    """
    fixed = tuple(entry for entry in rules.node_selector if _is_fixed(entry, launcher))
    return selector_rejection(Rules(node_selector=fixed), sample)


def bare_pod(rules: Rules) -> Pod:
    """Return a pod that requests nothing and tolerates everything, to test its other rules."""
    return Pod("", "", Resources(), rules=replace(rules, tolerations=_EVERY_TAINT))


def too_large(pod: Pod) -> Rejection:
    requests = pod.requests
    amounts = [
        f"cpu: {spelt_cpu(requests.cpu_millis)}",
        f"memory: {spelt_bytes(requests.memory_bytes)}",
    ]
    amounts += (f"{name}: {n if '/' in name else spelt_bytes(n)}" for name, n in requests.other)
    return Rejection(Rule.RESOURCES, ", ".join(amounts))


def _is_fixed(requirement: Requirement, launcher: Launcher) -> bool:
    """Tell whether every node of the pool has the same value for the key, or none."""
    key = keys.ALIASES.get(requirement.key, requirement.key)
    varies = key in (keys.ARCH, keys.CAPACITY_TYPE, *launcher.sites[0]) or "/instance-" in key
    return not varies


def _by_other_pods(launcher: Launcher, scheduler: Scheduler, pod: Pod) -> Rejection | None:
    rules = replace(pod.rules, node_selector=(), node_affinity=None)
    unpinned = replace(pod, rules=rules, claims=(), requests=Resources())
    for site in range(len(launcher.sites)):
        with scheduler.trial():
            host = launcher.launch(launcher.offerings()[0], site)
            if rejection := scheduler.rejection(unpinned, host):
                return rejection
    return None
