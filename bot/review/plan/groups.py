"""What applying a change to a managed node group does to the cluster."""

from collections.abc import Collection, Iterator
from decimal import Decimal

from bot.model.changes import Change
from bot.model.difference import Difference, GroupChange
from bot.model.plan import Effect, PoolPlan
from bot.model.text import code, count, money, names
from bot.pricing.prices import cents
from bot.review.plan import group_effects
from bot.review.plan.group_outcome import Outcome
from bot.review.recommend.rollout import Outlook, removed_by
from bot.scheduling.launcher import Offering
from bot.simulation.cluster import Cluster
from bot.simulation.pool import NodeGroup


def plan_group(
    change: GroupChange, cluster: Cluster, stranded: Collection[str], whole: Difference
) -> tuple[PoolPlan, list[str]]:
    """The plan, and what could not be evaluated.

    `stranded` holds the keys of pods that the caller reports as having no pool. `whole` is the
    difference that the change is part of, whose other groups may take this one's pods.
    """
    outcome = Outcome(change, cluster, stranded, whole)
    effects = list(group_effects.effects_of(outcome))
    monthly, priced = (None, "") if change.faults else _cost(outcome)
    effects += [Effect("cost", "notice", "cost", priced)] if priced else []
    arguments = change.replacing | change.rolling | change.in_place
    plan = PoolPlan(
        name=change.name,
        kind="nodegroup",
        action="create" if not change.before else "change" if change.after else "delete",
        changes=tuple(Change(field, old or None, new) for field, (old, new) in arguments.items()),
        node_count=outcome.count,
        nodes_replaced=None if change.faults else outcome.count * outcome.loses_nodes,
        monthly_change=monthly,
        effects=tuple(effects),
        lines=change.lines,
    )
    return plan, list(_unknowns(outcome))


def _unknowns(outcome: Outcome) -> Iterator[str]:
    change, group = outcome.change, code(outcome.change.name)
    if change.faults or not change.after:
        return
    if outcome.is_new and change.after.instance_types is None:
        yield f"The instance types of {group} cannot be read, so today's were assumed."
    listed = change.after.instance_types or ()
    if strange := [name for name in listed if name not in outcome.cluster.catalogue]:
        yield f"{group} lists {names(strange)}, which nodeopt does not know. Check the spelling."
    if outcome.start is None:
        yield f"The apply sets {group} to its `desired_size`, which cannot be read."


def _cost(outcome: Outcome) -> tuple[Decimal | None, str]:
    group, size = outcome.today, outcome.settled
    if size == outcome.count and not outcome.is_new:
        return Decimal(0), "Its nodes stay the same in number and type, and so does their cost."
    if outcome.cluster.bill is None:
        return None, "The cost is unknown, since there is no bill."
    if size is None or not group.sized or (size and not outcome.offerings):
        return None, "The cost is unknown, since the number or the type of its nodes is."
    old = list(map(group.offering_of, group.hosts))
    new = _launched(outcome, old, size)
    if unpriced := [each for each in {*old, *new} if not group.rate(each)]:
        wanted = names(f"{each.instance.name} {each.capacity_type}" for each in unpriced)
        return None, f"The cost is unknown, since the bill gives no rate for {wanted}."
    before = cents(group.spend_on(old))
    after = cents(group.spend_on(new) + group.credits_kept(old, new))
    currency = outcome.cluster.currency
    account = (
        f"The group goes from {count(len(old), 'node')} at {money(before, currency)} a month to "
        f"{size} at {money(after, currency)}"
    )
    if any(pod.key in outcome.stranded for pod in outcome.leaving):
        return None, f"{account}. That is no saving while pods have no place."
    if (outcome.leaving or size < (outcome.need or 0)) and (left := outcome.overflow(size)):
        return None, f"{account}. The cost of a place for {count(len(left), 'pod')} is unknown."
    owed = _stranded(group, old, new)
    unused = f" Add {money(owed, currency)} of commitments left unused." if owed else ""
    return after - before + owed, f"{account}, for today's pods.{unused}"


def _stranded(group: NodeGroup, old: list[Offering], new: list[Offering]) -> Decimal:
    if not old:
        return Decimal(0)
    removed = removed_by(group, [Outlook(Decimal(1), old, new)])
    return cents(group.cluster.commitments.stranded(removed))


def _launched(outcome: Outcome, old: list[Offering], size: int) -> list[Offering]:
    """On-Demand types launch in the order listed. EC2 picks Spot by capacity, so the dearest."""
    before, after = outcome.change.before, outcome.written
    bought = (after.instance_types, after.capacity_type)
    if old and before and bought == (before.instance_types, before.capacity_type):
        return [old[index % len(old)] for index in range(size)]
    order, rate = after.instance_types or (), outcome.today.rate
    listed = sorted(
        outcome.offerings, key=lambda o: (*order, o.instance.name).index(o.instance.name)
    )
    if after.capacity_type == "SPOT":
        listed.sort(key=lambda each: -(known.hourly if (known := rate(each)) else 0))
    return listed[:1] * size
