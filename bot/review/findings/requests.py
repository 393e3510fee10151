"""Requests well above use, by the rule of the `requests` lever, in namespaces that opted in."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from bot.model.quantity import spelt_bytes, spelt_cpu
from bot.model.resources import Resources
from bot.model.review import Finding
from bot.model.text import code, listed, names
from bot.simulation.pod_categories import Nodes
from bot.simulation.right_sizing import Excess, Sizing, sizings
from bot.simulation.usage import WorkloadKey, usage_of


def far_above_vpa_target(nodes: Nodes) -> Iterator[Finding]:
    found = []
    for sizing, pods in _oversized(nodes):
        if lowered := sizing.lowered:
            total = Resources.total(
                Resources.of({excess.resource: pods * excess.fall}) for excess in lowered
            )
            found.append((total, _in_words(sizing, lowered)))
    if found:
        found.sort(key=lambda pair: (-pair[0].cpu_millis, -pair[0].memory_bytes))
        freed = Resources.total(total for total, _ in found).amounts()
        amounts = (_spelt(resource, amount) for resource, amount in freed.items() if amount)
        detail = (
            "Requests are well above use and its margin in "
            f"{listed((words for _, words in found), 3)}. Lowering them frees {listed(amounts)}."
        )
        yield Finding("above-vpa-target", "saving", "resources.requests", None, detail)


def request_under_hpa(nodes: Nodes) -> Iterator[Finding]:
    found = []
    for sizing, pods in _oversized(nodes):
        scaled = [excess for excess in sizing.excesses if excess.scaler]
        if scaled and (scaler := scaled[0].scaler):
            needed = max(math.ceil(pods * excess.request / excess.lowered) for excess in scaled)
            most = min(needed, scaler.max_replicas)
            growth = f"run up to {most} pods for {pods}"
            if most <= pods:
                growth = "stay at its `maxReplicas`"
            hpa = code(scaler.name)
            found.append(f"{_in_words(sizing, scaled)}, whose HPA {hpa} could then {growth}")
    if found:
        detail = (
            f"Requests are well above use and its margin in {listed(found, 3)}. A lower request "
            "saves nothing by itself: an HPA holds usage at a share of the request, so it adds "
            "pods, each with its other requests. Raise the HPA's target in the same change, or "
            "scale on `averageValue`."
        )
        yield Finding("request-under-hpa", "notice", "averageUtilization", None, detail)


def usage_unknown(nodes: Nodes) -> Iterator[Finding]:
    """Name the workloads of which Prometheus was asked, and tells too little."""
    usage = usage_of(nodes.cluster)
    if not usage.has_prometheus:
        return
    by_reason = defaultdict(list)
    for key in _opted_in(nodes):
        running = (own for own in usage.admitted(key) if own.role != "init")
        demands = (usage.demand(key, container.name) for container in running)
        if reason := next((demand for demand in demands if isinstance(demand, str)), None):
            by_reason[reason].append(f"{key[0]}/{key[1].name}")
    if by_reason:
        reasons = (f"{names(own, 3)} ({reason})" for reason, own in sorted(by_reason.items()))
        detail = f"Usage is unknown, so requests stay as they are, in {listed(reasons, 3)}."
        yield Finding("usage-unknown", "notice", "resources.requests", None, detail)


def _opted_in(nodes: Nodes) -> dict[WorkloadKey, int]:
    """Return the number of each workload's pods."""
    pods = Counter((pod.namespace, pod.workload) for pod in nodes.pods if pod.workload)
    return {key: number for key, number in pods.items() if nodes.cluster.opts_in(key[0])}


def _oversized(nodes: Nodes) -> list[tuple[Sizing, int]]:
    if not (found := sizings(nodes.cluster)):
        return []
    return [(found[key], pods) for key, pods in _opted_in(nodes).items() if key in found]


def _in_words(sizing: Sizing, excesses: Sequence[Excess]) -> str:
    name = f"{sizing.workload.namespace}/{sizing.workload.name}"
    pairs = (
        f"{_spelt(excess.resource, excess.request)} for {_spelt(excess.resource, excess.lowered)}"
        for excess in excesses
    )
    sources = sorted({excess.source for excess in excesses})
    return f"{code(name)} ({listed(pairs)}, by {listed(sources)})"


def _spelt(resource: str, amount: int) -> str:
    return f"{spelt_cpu(amount)} CPU" if resource == "cpu" else spelt_bytes(amount)
