"""Values that the CRD accepts, and with which Karpenter can launch nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from bot.model import keys
from bot.model.difference import ClassChange, Fault
from bot.model.karpenter import NodePool
from bot.model.labels import Requirement, Selector, selector_of
from bot.model.plan import Effect, Level
from bot.model.text import code, count, listed, names
from bot.review.plan.doubts import (
    ZONE_KEYS,
    doubts_in,
    known_values,
    may_be_newer,
    may_be_zone,
    zones_of,
)
from bot.review.plan.proposal import Edit, Proposal
from bot.scheduling.templates import node_class_of
from bot.simulation.karpenter.min_values import is_best_effort


def fault_effects(faults: Collection[Fault]) -> Iterator[Effect]:
    for fault in faults:
        named = fault.field and code(fault.field) not in fault.message
        detail = f"{code(fault.field)}: {fault.message}" if named else fault.message
        yield Effect("validity", "failure", "rejected", detail, fault.lines)


def validity_of(edit: Edit, proposal: Proposal) -> Iterator[Effect]:
    if edit.after is None:
        return
    yield from _class_reference(edit, edit.after, proposal)
    yield from _max_pods(edit, edit.after, proposal)
    if edit.live and not {"requirements", "labels", "node_class"} & set(edit.fields):
        return
    yield from _unknown_values(edit, edit.after, proposal)
    if proposal.after.launchers[edit.name].offerings():
        yield from _min_values(edit.after, proposal)
        return
    was_usable = edit.live is None or proposal.before.launchers[edit.name].offerings()
    level: Level = "failure" if was_usable else "warning"
    detail = f"The pool can launch no node: {_why_nothing(edit.after, proposal)}."
    yield Effect("validity", level, "no-instance-type", detail)


def unjudged(name: str, proposal: Proposal) -> Iterator[str]:
    pool = proposal.report.node_pool(name)
    if pool and (doubts := list(doubts_in(pool, proposal.report, proposal.today.catalogue))):
        yield (
            f"nodeopt cannot tell all that {names(doubts)} matches in {code(name)}, so it "
            "assumed that any pod can meet that."
        )


def unseen_subnets(edit: Edit, proposal: Proposal) -> Iterator[str]:
    if not (edit.live and edit.after and edit.nodes):
        return
    old = node_class_of(edit.live, proposal.today.report)
    new = node_class_of(edit.after, proposal.report)
    wanted = new.digests.get("subnetSelectorTerms")
    if not new.zones and wanted and wanted != old.digests.get("subnetSelectorTerms"):
        yield (
            f"Only AWS knows the new subnets of {code(edit.name)}, so today's zones were assumed. "
            "A pod whose volume is in a zone that they lack would have no place."
        )


def class_in_use(change: ClassChange, proposal: Proposal) -> Iterator[Effect]:
    pools = (each for each in proposal.report.node_pools if not each.spec.auto_mode)
    users = [each.name for each in pools if each.spec.node_class == change.name]
    if users and change.after is None and not change.faults:
        detail = (
            f"The class is deleted while still used by {names(users)}. Karpenter launches no node "
            "for a pool without its class."
        )
        yield Effect("validity", "failure", "class-in-use", detail)


def _class_reference(edit: Edit, pool: NodePool, proposal: Proposal) -> Iterator[Effect]:
    name, known = pool.spec.node_class, [each.name for each in proposal.report.node_classes]
    known += [each.name for each in proposal.difference.classes if each.faults]
    earlier = edit.live or edit.cause.before
    is_old = isinstance(earlier, NodePool) and earlier.spec.node_class == name
    if is_old or name in known or pool.spec.auto_mode:
        return
    if "EC2NodeClass" in proposal.report.kinds:
        detail = (
            f"`nodeClassRef` names {code(name)}, and neither the cluster nor this change has such "
            f"an EC2NodeClass, so the pool can launch no node.{_suggestion(name, known)}"
        )
        yield Effect("validity", "failure", "missing-class", detail)


def _max_pods(edit: Edit, pool: NodePool, proposal: Proposal) -> Iterator[Effect]:
    most = node_class_of(pool, proposal.report).kubelet.max_pods
    today = node_class_of(edit.live or pool, proposal.today.report).kubelet.max_pods
    if not most or most <= (today or 0):
        return
    types = {each.instance for each in proposal.after.launchers[pool.name].offerings()}
    if short := [each for each in types if (today or 1) <= each.pod_slots() < most]:
        least = min(short, key=lambda each: (each.pod_slots(), each.name))
        detail = (
            f"`maxPods` is {most}, more than {count(len(short), 'allowed type')} can give an "
            f"address to: {code(least.name)} has {least.pod_slots()}. Without prefix delegation "
            "or another CNI, further pods are scheduled and never start."
        )
        yield Effect("validity", "warning", "max-pods", detail)


def _unknown_values(edit: Edit, pool: NodePool, proposal: Proposal) -> Iterator[Effect]:
    earlier = edit.live.spec.requirements if edit.live else ()
    old = {(each.key, value) for each in earlier for value in each.values}
    for entry in (each for each in pool.spec.requirements if each.operator in ("In", "NotIn")):
        key, is_zone = entry.key, entry.key in ZONE_KEYS
        known = _known(key, pool, proposal)
        strange = [v for v in entry.values if known and v not in known and (key, v) not in old]
        if not strange:
            continue
        if is_zone:
            unsure = any(may_be_zone(value, pool, proposal.report) for value in strange)
            what = "no zone that has a node today" if unsure else "no zone of the pool's subnets"
        else:
            unsure = any(may_be_newer(key, value) for value in strange)
            what = "no instance type" + " that nodeopt knows, though a newer one may exist" * unsure
        detail = f"Under {code(key)}, {names(strange)} can match {what}."
        yield Effect(
            "validity", "warning", "unknown-value", detail + _suggestion(strange[0], known)
        )


def _known(key: str, pool: NodePool, proposal: Proposal) -> Collection[str]:
    if key in ZONE_KEYS:
        return zones_of(pool, key, proposal.report)
    return known_values(key, pool, proposal.today.catalogue)


def _suggestion(value: str, known: Collection[str]) -> str:
    spelling = {"x86_64": "amd64", "aarch64": "arm64"}.get(value, value.lower())
    nearest = None if value.isdecimal() else get_close_matches(spelling, sorted(known), 1, 0.7)
    return f" Did you mean {code(nearest[0])}?" if nearest else ""


def _why_nothing(pool: NodePool, proposal: Proposal) -> str:
    """The fewest requirements that still leave nothing."""
    launcher = proposal.after.launchers[pool.name]
    doubts = set(doubts_in(pool, proposal.report, proposal.today.catalogue))
    entries = [each for each in pool.spec.requirements if each not in doubts]
    if clash := _contradiction((*entries, *selector_of(pool.spec.labels))):
        return f"{listed(map(code, clash))} contradict each other"
    if not launcher.sites:
        zonal = [each for each in entries if each.key in ZONE_KEYS]
        zones = names(zones_of(pool, keys.ZONE, proposal.report))
        return f"none of its zones, {zones}, meets {names(zonal or entries)}"
    for entry in list(entries):
        rest = [each for each in entries if each is not entry]
        if rest and not launcher.offerings(tuple(rest)):
            entries = rest
    return f"no instance type meets {listed(map(code, entries))}"


def _contradiction(requirements: Selector) -> list[Requirement]:
    by_key: dict[str, list[Requirement]] = defaultdict(list)
    for each in requirements:
        by_key[each.key].append(each)
    for entries in by_key.values():
        for values in (each.values for each in entries if each.operator == "In"):
            if values and not any(all(each.allows(v) for each in entries) for v in values):
                return entries
    return []


def _min_values(pool: NodePool, proposal: Proposal) -> Iterator[Effect]:
    launcher = proposal.after.launchers[pool.name]
    doubts = set(doubts_in(pool, proposal.report, proposal.today.catalogue))
    for entry in pool.spec.requirements:
        if not entry.min_values or entry in doubts:
            continue
        labels = (each.instance.labels(pool.spec.label_domain) for each in launcher.offerings())
        found = {each[entry.key] for each in labels if entry.key in each}
        if found and len(found) < entry.min_values:
            lenient = is_best_effort(proposal.today)
            end = "`BestEffort` lets it launch anyway" if lenient else "It can launch no node"
            detail = (
                f"`minValues` asks for {entry.min_values} values of {code(entry.key)}, and the "
                f"pool's requirements leave {len(found)}: {names(found)}. {end}."
            )
            yield Effect("validity", "warning" if lenient else "failure", "min-values", detail)
