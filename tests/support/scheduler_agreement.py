"""Our feasible sets beside a real scheduler's, and which rules the comparison put to the test.

A rule decides a verdict when taking it alone out of the cluster's objects reverses that verdict.
"""

import json
from collections import Counter
from dataclasses import dataclass, field

from bot.model import keys
from bot.scheduling.scheduler import Scheduler
from tests.support.objects import REQUIRED, report
from tests.support.random_clusters import DISK, GPU, HUGE_PAGES, NODES, random_cluster
from tests.support.scheduler_oracle import drop_merged


def _at(value, path):
    """The mappings under a path of keys, through any lists on the way."""
    if isinstance(value, list):
        return [found for each in value for found in _at(each, path)]
    if not isinstance(value, dict):
        return []
    return _at(value.get(path[0]), path[1:]) if path else [value]


def _edit(kind, path, change):
    def apply(objects):
        for found in _at([each for each in objects if each["kind"] == kind], path.split()):
            change(found)

    return apply


def _drop(kind, path, key):
    return _edit(kind, path, lambda found: found.pop(key, None))


def _without(kind, path, key, unwanted):
    def change(found):
        found[key] = [each for each in found.get(key, ()) if not unwanted(each)]

    return _edit(kind, path, change)


def _plenty(resource):
    return _edit("Node", "status allocatable", lambda found: found.update({resource: "1P"}))


def _no_taint(effect):
    return _without("Node", "spec", "taints", lambda taint: taint["effect"] == effect)


def _always_true(operator):
    def change(found):
        if found["operator"] == operator:
            found.update(key=keys.HOSTNAME, operator="Exists", values=[])

    return _edit("Pod", f"{_NODE_TERMS} matchExpressions", change)


def _no_option(path, option):
    def change(term):
        if option.endswith("LabelKeys"):
            drop_merged(term, option)
        term.pop(option, None)

    return _edit("Pod", path, change)


def _no_terminating_pods(objects):
    objects[:] = [each for each in objects if "deletionTimestamp" not in each["metadata"]]


def _not_its_own_company(metadata):
    if metadata["labels"]["app"] == metadata["name"]:
        metadata["labels"]["app"] = "other"


_NODE_TERMS = f"spec affinity nodeAffinity {REQUIRED} nodeSelectorTerms"
_SPREADS, _PORTS = "spec topologySpreadConstraints", "spec containers ports"
_SIDES = {"pod affinity": "podAffinity", "pod anti-affinity": "podAntiAffinity"}
_SYMMETRY = "pod anti-affinity of a neighbour"
RULES = {
    **{name: _plenty(name) for name in ("cpu", "memory", "pods", DISK, GPU, HUGE_PAGES)},
    "init containers": _without(
        "Pod", "spec", "initContainers", lambda c: "restartPolicy" not in c
    ),
    "sidecars": _drop("Pod", "spec initContainers", "restartPolicy"),
    "overhead": _drop("Pod", "spec", "overhead"),
    "pod-level requests": _drop("Pod", "spec", "resources"),
    "resize in place": _drop("Pod", "status", "containerStatuses"),
    "infeasible resize": _drop("Pod", "status", "conditions"),
    **{f"taint {effect}": _no_taint(effect) for effect in ("NoSchedule", "NoExecute")},
    "tolerations": _drop("Pod", "spec", "tolerations"),
    "toleration effect": _drop("Pod", "spec tolerations", "effect"),
    "cordon": _drop("Node", "spec", "unschedulable"),
    "node selector": _drop("Pod", "spec", "nodeSelector"),
    **{
        f"node affinity {operator}": _always_true(operator)
        for operator in ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
    },
    "node affinity matchFields": _drop("Pod", _NODE_TERMS, "matchFields"),
    **{name: _drop("Pod", "spec affinity", side) for name, side in _SIDES.items()},
    **{
        f"{name} {option}": _no_option(f"spec affinity {side} {REQUIRED}", option)
        for name, side in _SIDES.items()
        for option in ("namespaces", "namespaceSelector", "matchLabelKeys", "mismatchLabelKeys")
    },
    "pod affinity, first of a group": _edit("Pod", "metadata", _not_its_own_company),
    _SYMMETRY: _drop("Pod", "spec affinity", "podAntiAffinity"),
    "spread": _drop("Pod", "spec", "topologySpreadConstraints"),
    **{
        f"spread {option}": _no_option(_SPREADS, option)
        for option in (
            *("maxSkew", "minDomains", "whenUnsatisfiable"),
            *("nodeAffinityPolicy", "nodeTaintsPolicy", "matchLabelKeys"),
        )
    },
    "terminating pods hold their place": _no_terminating_pods,
    "terminating pods leave a spread": _drop("Pod", "metadata", "deletionTimestamp"),
    "host ports": _drop("Pod", "spec containers", "ports"),
    "host port of a sidecar": _drop("Pod", "spec initContainers", "ports"),
    "host port protocol": _drop("Pod", _PORTS, "protocol"),
    "host port address": _drop("Pod", _PORTS, "hostIP"),
    "volume affinity": _drop("PersistentVolume", "spec", "nodeAffinity"),
    "volume zone label": _drop("PersistentVolume", "metadata", "labels"),
    "storage class topology": _drop("StorageClass", "", "allowedTopologies"),
    "attach limit": _drop("CSINode", "spec", "drivers"),
}


@dataclass
class Agreement:
    pods: int = 0
    verdicts: int = 0
    allowed: int = 0
    disagreements: list = field(default_factory=list)
    decided: Counter = field(default_factory=lambda: Counter(dict.fromkeys(RULES, 0)))

    @property
    def untested(self):
        return [rule for rule, count in self.decided.items() if not count]


def compare(oracle, seeds):
    result = Agreement()
    for seed in seeds:
        oracle.load(random_cluster(seed))
        stored = oracle.objects()
        asked = _replaceable(stored)
        ours = _feasible_sets(stored, asked)
        for key in asked:
            real = oracle.feasible_nodes(key)
            result.pods += 1
            result.verdicts += len(NODES)
            result.allowed += len(real)
            if real != ours[key]:
                result.disagreements.append(
                    f"seed {seed}, {key}: only we allow {sorted(ours[key] - real)}, "
                    f"only the scheduler {sorted(real - ours[key])}"
                )
        result.decided.update(_decided(stored, ours))
    return result


def _replaceable(objects):
    """A pod in mid-resize holds more than its replacement asks for, so it is only a neighbour."""
    return [
        f"{each['metadata']['namespace']}/{each['metadata']['name']}"
        for each in objects
        if each["kind"] == "Pod"
        and "deletionTimestamp" not in each["metadata"]
        and "containerStatuses" not in each["status"]
    ]


def _feasible_sets(objects, asked):
    cluster = report(objects)
    scheduler, found = Scheduler(cluster), {}
    for pod in (each for each in cluster.pods if each.key in asked):
        with scheduler.trial():
            scheduler.unbind(pod, scheduler.hosts[pod.node])
            found[pod.key] = {n for n, host in scheduler.hosts.items() if scheduler.fits(pod, host)}
    return found


def _decided(objects, ours):
    for each in objects:
        each["metadata"].pop("managedFields", None)  # most of the bytes to copy
    text, counts = json.dumps(objects), {}
    unwary = {pod.key for pod in report(objects).pods if not pod.rules.anti_affinity}
    for rule, take_out in RULES.items():
        changed = json.loads(text)
        take_out(changed)
        without = _feasible_sets(changed, unwary & set(ours) if rule == _SYMMETRY else ours)
        counts[rule] = sum(len(ours[key] ^ nodes) for key, nodes in without.items())
    return counts
