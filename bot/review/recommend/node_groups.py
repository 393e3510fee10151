"""The edit to a managed node group: `instance_types` and `capacity_type`, with one shape."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot.model import keys
from bot.model.changes import Change
from bot.model.node_groups import CAPACITY_TYPE, DESIRED_SIZE, INSTANCE_TYPES, group_capacity_type
from bot.model.nodes import CapacityType, pool_identity
from bot.model.pods import Pod
from bot.model.review import Fit, Recommendation
from bot.model.text import names
from bot.pricing.prices import cents
from bot.review.recommend import node_group_words as words
from bot.review.recommend.headroom import keeps_headroom
from bot.review.recommend.options import LEAST_SAVING, Advice, Option
from bot.review.recommend.rollout import Outlook, Rollout, why_not_now, why_withheld
from bot.review.recommend.widening import may_buy, new_families
from bot.scheduling.launcher import Offering
from bot.simulation.blockers.eviction import disruption_budget
from bot.simulation.evictions import harm_of_evicting
from bot.simulation.fit import Packing, cost_of, fit_of, placement_of
from bot.simulation.group_sizing import holds_the_largest, left_alone, needed, packed, scales
from bot.simulation.pool import NodeGroup
from bot.simulation.spend import share_spent
from bot.simulation.spot_fit import holds_back
from bot.simulation.week import Moment, Week


class _Listing(NamedTuple):
    """Types of one shape, and the one whose price is counted."""

    types: list[Offering]
    priced: Offering


def advise(group: NodeGroup, week: Week, declined: str | None) -> Advice:
    purchase = group.hosts[0].node.capacity_type
    fit = fit_of(group, _best_packing(group, _offerings(group, purchase)))
    if reason := declined or why_not_now(group) or _must_not_replace(group):
        return Advice(fit, declined=reason)
    if not group.settings.allows("node-group-replacement"):
        return Advice(fit, declined=words.NOT_ALLOWED)
    moments = week.moments(group)
    may_move = purchase == "on-demand" and group.settings.allows("spot") and not holds_back(group)
    purchases: list[CapacityType] = ["spot", purchase] if may_move else [purchase]
    unaided = [left_alone(each.pool) for each in moments]
    listings = (listing for each in purchases for listing in _listings(group, each))
    rollouts = ((_rollout(group, listing, moments, unaided), listing) for listing in listings)
    found = [(rollout, x) for rollout, x in rollouts if rollout and rollout.saving >= LEAST_SAVING]
    found = [(rollout, x) for rollout, x in found if keeps_headroom(rollout, moments)]
    # Of two that save alike, the one with fewer nodes.
    found.sort(key=lambda pair: (-cents(pair[0].saving), len(pair[0].nodes)))
    # The best of each family and purchase, since leaving either can strand a commitment.
    options: dict[tuple[str, CapacityType], Option] = {}
    for rollout, listing in found:
        key = (listing.priced.instance.family, listing.priced.capacity_type)
        if key not in options and not why_withheld(rollout):
            options[key] = _option(group, rollout, listing, fit)
    if options:
        return Advice(fit, list(options.values()))
    return Advice(fit, declined=why_withheld(found[0][0]) if found else words.why_none(group, fit))


def _offerings(group: NodeGroup, purchase: CapacityType) -> list[Offering]:
    types = (*(group.definition.instance_types or ()), *(each.name for each in group.instances))
    families = {name.partition(".")[0] for name in types} | new_families(group)
    sizes, settings = {name.partition(".")[2] for name in types}, group.settings
    instances = (
        each
        for each in group.cluster.catalogue.values()
        if each.family in families
        and (each.name in types or not settings.excludes(each.family))
        and (each.size in sizes or settings.allows("sizes"))
    )
    return group.comparable(Offering(each, purchase) for each in instances if may_buy(group, each))


def _best_packing(group: NodeGroup, offerings: Sequence[Offering]) -> Packing:
    today = [placement_of(group, host) for host in group.hosts]
    sets = [today, *filter(None, (packed(group, each) for each in offerings))]
    best = min(sets, key=lambda each: (cents(cost_of(group, each)), each is not today, len(each)))
    return Packing(best, cost_of(group, best), None)


def _must_not_replace(group: NodeGroup) -> str | None:
    if group.hosts[0].node.capacity_type == "reserved":
        return "It fills a capacity reservation, which is paid for even when empty."
    if named := [pod.workload_key for pod in group.pods if _selects_by_name(pod, group)]:
        return (
            f"A replaced group gets a new name, and {names(named)} select this one. Select a label "
            "of your own first."
        )
    held = [kept.pod or kept.node for kept in group.kept]
    held += [pod.key for pod in group.pods if _cannot_stand_it(pod, group)]
    if not held:
        return None
    return (
        f"An edit replaces every node, which {names(held)} cannot stand. "
        "Clear what holds them, or move them to another pool, first."
    )


def _cannot_stand_it(pod: Pod, group: NodeGroup) -> bool:
    """Whichever autoscaler the group has, or none."""
    harm = harm_of_evicting(pod, group.cluster)
    return bool(
        (harm and harm[0] != "running-job")
        or pod.annotations.get(keys.SAFE_TO_EVICT) == "false"
        or pod.annotations.get(keys.DO_NOT_DISRUPT) == "true"
        or disruption_budget(pod, group.cluster)
    )


def _selects_by_name(pod: Pod, group: NodeGroup) -> bool:
    asked = (each for each in pod.rules.node_requirements() if each.operator == "In")
    is_generated = pool_identity(group.name) != group.name
    return is_generated and any(each.key == keys.NODE_GROUP for each in asked)


def _listings(group: NodeGroup, purchase: CapacityType) -> Iterator[_Listing]:
    """The Cluster Autoscaler plans with the first type alone, so all must have its shape."""
    shapes: dict[tuple[int, int, str], list[Offering]] = defaultdict(list)
    for each in _offerings(group, purchase):
        shapes[each.instance.vcpus, each.instance.memory_mib, each.instance.arch].append(each)
    was_spot = group.hosts[0].node.capacity_type == "spot"
    for alike in shapes.values():
        holding = [each for each in alike if holds_the_largest(group, each) and packed(group, each)]
        if purchase != "spot":
            if holding:
                yield _Listing(holding, holding[0])  # launched in the order listed
            continue
        billed = any(map(group.has_billed_family, holding))
        types = holding if was_spot else holding[:2]
        if billed and len(types) >= (min(len(group.instances), 2) if was_spot else 2):
            yield _Listing(types, types[-1])  # EC2 picks by capacity, so the dearest


def _rollout(
    group: NodeGroup,
    listing: _Listing,
    moments: Sequence[Moment[NodeGroup]],
    unaided: Sequence[list[Offering]],
) -> Rollout | None:
    most = group.definition.max_size if scales(group) else len(group.hosts)

    def nodes(then: NodeGroup) -> list[Offering]:
        """Enough whichever listed type EC2 launches; none if the group cannot get there."""
        counts = [needed(then, each) or 0 for each in listing.types]
        reachable = all(counts) and (most is None or max(counts) <= most)
        return [listing.priced] * max(counts) if reachable else []

    after = {then: nodes(then) for then in dict.fromkeys([group, *(each.pool for each in moments)])}
    changes = _changes(group, listing)
    if not all(after.values()) or not changes:
        return None
    week = [
        Outlook(m.share, without, after[m.pool])
        for m, without in zip(moments, unaided, strict=True)
    ]
    return Rollout(group, changes, week, after[group], group.pods)


def _changes(group: NodeGroup, listing: _Listing) -> list[Change]:
    types = group.definition.instance_types or tuple(each.name for each in group.instances)
    wanted = [
        Change(INSTANCE_TYPES, types, tuple(each.instance.name for each in listing.types)),
        Change(
            CAPACITY_TYPE,
            group_capacity_type(group.hosts[0].node.capacity_type),
            group_capacity_type(listing.priced.capacity_type),
        ),
    ]
    return [each for each in wanted if each.before != each.after]


def _option(group: NodeGroup, rollout: Rollout, listing: _Listing, fit: Fit) -> Option:
    purchase = listing.priced.capacity_type
    offerings = [listing.priced] if rollout.adds_spot else _offerings(group, purchase)
    fitted = cost_of(group, _best_packing(group, offerings).placements)
    best = (group.spend_today() - fitted) * share_spent(group)
    peak = max(len(rollout.nodes), *(len(each.after) for each in rollout.week))
    written = group.definition.desired_size
    # A replacement starts at the written size, whatever the autoscaler had made of it.
    too_few = written is not None and written < peak
    grows = [Change(DESIRED_SIZE, str(written), str(peak))] if too_few else []
    recommendation = Recommendation(
        monthly_saving=cents(rollout.saving * rollout.scale),
        best_case_monthly_saving=cents(best),
        arrives=words.ARRIVAL,
        effect=words.effect(group, rollout),
        changes=(*rollout.changes, *grows),
        forecast=group.counted(rollout.nodes),
        nodes_replaced=len(group.hosts),
        pods_moved=len(group.pods),
        risks=words.risks(group, rollout, peak),
        steps=words.steps(group, rollout, peak),
        way_back=words.WAY_BACK,
        draft=not group.definition.replaces_safely or written is None,
    )
    return Option(recommendation, fit, rollout.removed())
