"""Values that the CRD accepts, and with which Karpenter can launch nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from msgspec.structs import replace

from bot.impact.doubts import (
    ZONE_KEYS,
    doubts_in,
    known_values,
    may_be_newer,
    may_be_zone,
    zones_of,
)
from bot.impact.scenario import PoolDelta, Scenario
from bot.model import keys
from bot.model.karpenter import NodePool
from bot.model.labels import Requirement, Selector, selector_of
from bot.model.notes import Level, Note, about
from bot.model.text import code, count, listed, names
from bot.scheduling.templates import node_class_of
from bot.simulation.cluster import Cluster
from bot.simulation.karpenter.min_values import is_best_effort
from bot.simulation.karpenter.readiness import (
    LIFETIME_LIMIT,
    MISSING_CLASS,
    ami_architectures,
    class_of,
    stoppages,
)


def validity_of(delta: PoolDelta, scenario: Scenario) -> Iterator[Note]:
    if delta.after is None:
        return
    yield from _class_doubts(delta, delta.after, scenario)
    yield from _max_pods(delta, delta.after, scenario)
    if delta.live and not {"requirements", "labels", "node_class"} & set(delta.fields):
        return
    yield from _unknown_values(delta, delta.after, scenario)
    if scenario.after.launchers[delta.name].offerings():
        yield from _min_values(delta.after, scenario)
        return
    was_usable = delta.live is None or scenario.before.launchers[delta.name].offerings()
    level: Level = "failure" if was_usable else "warning"
    detail = f"The pool can launch no node: {_why_nothing(delta.after, scenario)}."
    yield Note("validity", level, "no-instance-type", detail, delta.settings)


def unjudged(name: str, scenario: Scenario, level: Level) -> Iterator[Note]:
    pool = scenario.report.node_pool(name)
    if pool and (doubts := list(doubts_in(pool, scenario.report, scenario.today))):
        detail = (
            f"nodeopt cannot tell all that {names(doubts)} matches in {code(name)}, so it "
            "assumed that any pod can meet that."
        )
        yield Note("stranded", level, "unknown-requirement", detail, about(doubts))


def unseen_subnets(delta: PoolDelta, scenario: Scenario) -> Iterator[Note]:
    if not (delta.live and delta.after and delta.nodes):
        return
    old = node_class_of(delta.live, scenario.today.report)
    new = node_class_of(delta.after, scenario.report)
    wanted = new.digests.get("subnetSelectorTerms")
    if not new.zones and wanted and wanted != old.digests.get("subnetSelectorTerms"):
        detail = (
            f"Only AWS knows the new subnets of {code(delta.name)}, so today's zones were assumed. "
            "A pod whose volume is in a zone that they lack would have no place."
        )
        yield Note("stranded", "unjudged", "unknown-subnets", detail, ("subnetSelectorTerms",))


def class_in_use(name: str, scenario: Scenario) -> Note | None:
    """Fail the deletion of a class that a pool still names."""
    pools = (pool for pool in scenario.report.node_pools if not pool.spec.auto_mode)
    users = about(pool.name for pool in pools if pool.spec.node_class == name)
    if not users or any(found.name == name for found in scenario.report.node_classes):
        return None
    detail = (
        f"The class is deleted while still used by {names(users)}. Karpenter launches no node "
        "for a pool without its class."
    )
    return Note("validity", "failure", "class-in-use", detail, users)


def stoppages_after(delta: PoolDelta, scenario: Scenario) -> Iterator[Note]:
    """Fail a pool that could launch no node once the change is live."""
    if delta.after is None:
        return
    today = _stoppages_today(delta, scenario)
    for note in stoppages(delta.after, scenario.after):
        text = note.text
        if note.code != LIFETIME_LIMIT:  # which is never applied
            text += " The pool can launch no node, so it replaces none and new pods stay Pending."
        if note.code == MISSING_CLASS:
            if _may_have_its_class(delta, delta.after):
                continue
            known = [found.name for found in scenario.report.node_classes]
            text += _suggestion(delta.after.spec.node_class, known)
        if note in today:
            text += " That is so today too, and this change does not mend it."
        yield replace(note, text=text)


def _stoppages_today(delta: PoolDelta, scenario: Scenario) -> list[Note]:
    return stoppages(delta.live, scenario.today) if delta.live else []


def _may_have_its_class(delta: PoolDelta, pool: NodePool) -> bool:
    """Tell whether a class that the report lacks may be deployed together with the pool."""
    earlier = delta.live or delta.undeployed
    if earlier and earlier.spec.node_class == pool.spec.node_class:
        return delta.live is None
    return pool.spec.auto_mode  # no source is read for a NodeClass


def _class_doubts(delta: PoolDelta, pool: NodePool, scenario: Scenario) -> Iterator[Note]:
    """Warn of what may stop a pool that `stoppages_after` lets pass."""
    name, node_class = pool.spec.node_class, class_of(pool, scenario.report)
    if pool.spec.auto_mode and stoppages(pool, scenario.after):
        detail = (
            f"The cluster has no NodeClass {code(name)}. Without it, the pool launches no node."
        )
        yield Note("validity", "warning", MISSING_CLASS, detail, (name,))
    keeps_its_class = delta.live is not None and delta.live.spec.node_class == name
    for note in _stoppages_today(delta, scenario) if keeps_its_class else ():
        if note.code in ("class-not-ready", "pool-not-ready"):
            detail = f"{note.text} This change may mend that, which only Karpenter can confirm."
            yield Note("validity", "warning", "may-recover", detail, note.subjects)
    added = _architectures(delta.name, scenario.after) - _architectures(delta.name, scenario.before)
    booted = ami_architectures(pool, scenario.report)
    if booted is not None and (lacking := added - booted):
        detail = (
            f"The node class {code(name)} has no AMI for {names(lacking)}, so no such node can "
            "launch, and the forecast counts on none."
        )
        yield Note("validity", "unsafe", "no-ami", detail, about(lacking))
    elif booted is None and added and delta.live and node_class and not node_class.ami_alias:
        detail = (
            f"Only AWS knows whether the node class {code(name)} has an AMI for {names(added)}."
        )
        if not pool.spec.auto_mode and "amiSelectorTerms" in node_class.digests:
            yield Note("validity", "unsafe", "unknown-ami", detail, about(added))


def _architectures(pool: str, cluster: Cluster) -> set[str]:
    launcher = cluster.launchers.get(pool)
    return launcher.architectures() if launcher else set()


def _max_pods(delta: PoolDelta, pool: NodePool, scenario: Scenario) -> Iterator[Note]:
    most = node_class_of(pool, scenario.report).kubelet.max_pods
    today = node_class_of(delta.live or pool, scenario.today.report).kubelet.max_pods
    if not most or most <= (today or 0) or scenario.after.launchers[pool.name].knows_addresses:
        return
    types = {offering.instance for offering in scenario.after.launchers[pool.name].offerings()}
    if short := [instance for instance in types if (today or 1) <= instance.pod_slots() < most]:
        least = min(short, key=lambda instance: (instance.pod_slots(), instance.name))
        detail = (
            f"`maxPods` is {most}, more than {count(len(short), 'allowed type')} can give an "
            f"address to: {code(least.name)} has {least.pod_slots()}. Without prefix delegation "
            "or another CNI, further pods are scheduled and never start."
        )
        yield Note("validity", "warning", "max-pods", detail, ("maxPods",))


def _unknown_values(delta: PoolDelta, pool: NodePool, scenario: Scenario) -> Iterator[Note]:
    earlier = delta.live.spec.requirements if delta.live else ()
    old = {(entry.key, value) for entry in earlier for value in entry.values}
    for entry in pool.spec.requirements:
        if entry.operator not in ("In", "NotIn"):
            continue
        key, is_zone = entry.key, entry.key in ZONE_KEYS
        known = _known(key, pool, scenario)
        strange = [v for v in entry.values if known and v not in known and (key, v) not in old]
        if not strange:
            continue
        if is_zone:
            unsure = any(may_be_zone(value, pool, scenario.report) for value in strange)
            what = "no zone that has a node today" if unsure else "no zone of the pool's subnets"
        else:
            unsure = any(may_be_newer(key, value) for value in strange)
            what = "no instance type"
            if unsure:
                what += " that nodeopt knows, though a newer one may exist"
        detail = f"Under {code(key)}, {names(strange)} can match {what}."
        yield Note(
            "validity",
            "warning",
            "unknown-value",
            detail + _suggestion(strange[0], known),
            about(strange),
        )


def _known(key: str, pool: NodePool, scenario: Scenario) -> Collection[str]:
    if key in ZONE_KEYS:
        return zones_of(pool, key, scenario.report)
    return known_values(key, pool, scenario.today)


def _suggestion(value: str, known: Collection[str]) -> str:
    spelling = {"x86_64": "amd64", "aarch64": "arm64"}.get(value, value.lower())
    nearest = None if value.isdecimal() else get_close_matches(spelling, sorted(known), 1, 0.7)
    return f" Did you mean {code(nearest[0])}?" if nearest else ""


def _why_nothing(pool: NodePool, scenario: Scenario) -> str:
    """Name the fewest requirements that still leave nothing."""
    launcher = scenario.after.launchers[pool.name]
    doubts = set(doubts_in(pool, scenario.report, scenario.today))
    entries = [entry for entry in pool.spec.requirements if entry not in doubts]
    if clash := _contradiction((*entries, *selector_of(pool.spec.labels))):
        return f"{listed(map(code, clash))} contradict each other"
    if not launcher.sites:
        zonal = [entry for entry in entries if entry.key in ZONE_KEYS]
        zones = names(zones_of(pool, keys.ZONE, scenario.report))
        return f"none of its zones, {zones}, meets {names(zonal or entries)}"
    for entry in list(entries):
        rest = [other for other in entries if other is not entry]
        if rest and not launcher.offerings(tuple(rest)):
            entries = rest
    return f"no instance type meets {listed(map(code, entries))}"


def _contradiction(requirements: Selector) -> list[Requirement]:
    by_key: dict[str, list[Requirement]] = defaultdict(list)
    for entry in requirements:
        by_key[entry.key].append(entry)
    for entries in by_key.values():
        for values in (entry.values for entry in entries if entry.operator == "In"):
            if values and not any(all(entry.allows(v) for entry in entries) for v in values):
                return entries
    return []


def _min_values(pool: NodePool, scenario: Scenario) -> Iterator[Note]:
    launcher = scenario.after.launchers[pool.name]
    doubts = set(doubts_in(pool, scenario.report, scenario.today))
    for entry in pool.spec.requirements:
        if not entry.min_values or entry in doubts:
            continue
        labels = (
            offering.instance.labels(pool.spec.label_domain) for offering in launcher.offerings()
        )
        found = {own[entry.key] for own in labels if entry.key in own}
        if found and len(found) < entry.min_values:
            lenient = is_best_effort(scenario.today)
            end = "`BestEffort` lets it launch anyway" if lenient else "It can launch no node"
            detail = (
                f"`minValues` asks for {entry.min_values} values of {code(entry.key)}, and the "
                f"pool's requirements leave {len(found)}: {names(found)}. {end}."
            )
            yield Note(
                "validity", "warning" if lenient else "failure", "min-values", detail, (entry.key,)
            )
