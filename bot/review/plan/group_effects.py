"""What a change to a managed node group does, in sentences."""

from collections.abc import Iterator, Mapping
from copy import copy

from bot.impact.pool_checks.instance_types import mixed_shapes
from bot.model.node_groups import ADDRESS, INSTANCE_TYPES, NAME
from bot.model.plan import Effect, Level
from bot.model.quantity import scaled_count
from bot.model.text import code, count, listed, names
from bot.review.plan.evictions import eviction_effects
from bot.review.plan.group_outcome import Outcome
from bot.review.recommend.node_group_words import DESTROYS_FIRST, safe_steps
from bot.scheduling.node_rules import tolerates
from bot.simulation.blockers.eviction import disruption_budget


def effects_of(outcome: Outcome) -> Iterator[Effect]:
    """A group with faults is never applied, so nothing else comes of it."""
    rules = (_replacement, _order, _stalls, _start, _bounds, _room, _evictions, _shapes)
    for rule in (_faults,) if outcome.change.faults else rules:
        yield from rule(outcome)


def _replacement(outcome: Outcome) -> Iterator[Effect]:
    change, size = outcome.change, outcome.count
    share = f"{size:,} of {count(size, 'node')} will be"
    level: Level = "warning" if size else "notice"
    if change.before is None:
        nodes = "" if outcome.start is None else f" with {count(outcome.start, 'node')}"
        yield Effect("replacement", "notice", "group-created", f"The group is created{nodes}.")
    elif change.after is None:
        detail = f"{share} removed at once with the group, and PDBs will not stop it."
        yield Effect("replacement", level, "group-deleted", detail)
    elif change.replacing:
        detail = (
            f"{share} replaced. Terraform replaces all {count(size, 'node')} at once, and PDBs "
            f"will not stop it: a change of {_fields(change.replacing)} takes a new group."
        )
        yield Effect("replacement", level, "group-replaced", detail)
    elif change.rolling:
        detail = (
            f"{share} replaced in a rolling update{_pace(outcome)}, for {_fields(change.rolling)}."
        )
        yield Effect("replacement", level, "rolling-update", detail)
    else:
        detail = f"0 of {count(size, 'node')} will be replaced."
        yield Effect("replacement", "notice", "in-place", detail)


def _fields(arguments: Mapping[str, object]) -> str:
    return listed(map(code, arguments))


def _pace(outcome: Outcome) -> str:
    if not (most := outcome.written.max_unavailable):
        return ""
    if most.endswith("%"):
        return f", {most} (about {scaled_count(most, outcome.count)}) at a time"
    return f", {most} at a time"


def _faults(outcome: Outcome) -> Iterator[Effect]:
    for fault in outcome.change.faults:
        yield Effect("validity", "failure", "invalid-group", fault.message, fault.lines)


def _order(outcome: Outcome) -> Iterator[Effect]:
    change, written = outcome.change, outcome.written
    if not (change.replacing and change.before and change.after):
        return
    steps = "The safe way: " + " ".join(safe_steps(change.name))
    keeps_name = not written.generated_name and NAME not in change.replacing
    if ADDRESS in change.replacing:
        old, new = map(code, change.replacing[ADDRESS])
        clash = " The new one fails if its name is still taken." * keeps_name
        cure = steps if len(change.replacing) > 1 else "A `moved` block would keep the group."
        detail = (
            f"Terraform sees {old} and {new} as two groups, and removes the old one without "
            f"waiting for the new one, even with `create_before_destroy`.{clash} {cure}"
        )
        yield Effect("replacement", "warning", "address-changed", detail)
    elif not written.create_before_destroy:
        yield Effect("disruption", "warning", "destroy-before-create", f"{DESTROYS_FIRST} {steps}")
    elif keeps_name:
        detail = (
            "With `create_before_destroy` and a fixed name, EKS rejects the new group, since the "
            "old one still has that name. Change the name too, or have it generated."
        )
        yield Effect("validity", "failure", "name-collision", detail)


def _stalls(outcome: Outcome) -> Iterator[Effect]:
    change = outcome.change
    if not outcome.loses_nodes:
        return
    verdicts = (disruption_budget(pod, outcome.cluster) for pod in outcome.today.pods)
    if not (details := sorted({verdict.detail for verdict in verdicts if verdict})):
        return
    held = " ".join(details[:5]) + f" There are {len(details) - 5} more." * (len(details) > 5)
    if change.replacing or change.after is None:
        name, end = "pdb-overridden", "EKS ends their nodes anyway, after a few minutes."
    elif outcome.written.forces_update:
        name, end = "pdb-overridden", "With `force_update_version`, EKS ends their nodes anyway."
    else:
        name, end = "update-stalls", "EKS waits 15 minutes for a drain, and then the update fails."
    yield Effect("disruption", "warning", name, f"{held} {end}")


def _start(outcome: Outcome) -> Iterator[Effect]:
    start, size = outcome.start, outcome.count
    if start is None or not (outcome.change.before and outcome.change.after):
        return
    written = f"`desired_size` is {start} and the group runs {count(size, 'node')}."
    until = " until the autoscaler adds nodes" * outcome.scales
    need = (outcome.need or 0) if outcome.is_new or start < size else 0
    short = f" Today's pods need {need}, so some have no room in it{until}." * (need > start)
    if outcome.is_new and (short or start < size):
        also = " and `max_size`" * (need > (outcome.written.max_size or need))
        cure = f" Raise `desired_size`{also} to {need}." * bool(short)
        detail = f"{written} The apply resets it: the new group starts with {start}.{short}{cure}"
        yield Effect("disruption", "warning" if short else "notice", "starts-small", detail)
    elif not outcome.is_new and start < size:
        cure = " Add it to `ignore_changes`." * outcome.scales
        detail = (
            f"{written} The apply resets it, which removes {count(size - start, 'node')} at once, "
            f"and PDBs will not stop it.{short}{cure}"
        )
        yield Effect("disruption", "warning", "size-reset", detail)
    elif not outcome.is_new and start > size:
        detail = f"{written} The apply resets it, which adds {count(start - size, 'node')}."
        yield Effect("disruption", "notice", "size-reset", detail)


def _bounds(outcome: Outcome) -> Iterator[Effect]:
    """Where it ignores `desired_size`, the provider sends the live one with the new bounds."""
    before, written, size = outcome.change.before, outcome.written, outcome.count
    if outcome.is_new or not (before and written.ignores_desired_size):
        return
    least, most = written.min_size, written.max_size
    if written.desired_size != before.desired_size:
        detail = f"Terraform ignores changes to `desired_size`, so the group stays at {size}."
        yield Effect("validity", "notice", "ignored-size", detail)
    if least is not None and least != before.min_size and least > size:
        bound = f"a `min_size` of {least}"
    elif most is not None and most != before.max_size and most < size:
        bound = f"a `max_size` of {most}"
    else:
        return
    detail = (
        f"EKS rejects {bound} while the group's desired size is {size}, and Terraform leaves that "
        "alone. Scale the group first, with `aws eks update-nodegroup-config`."
    )
    yield Effect("validity", "warning", "size-out-of-bounds", detail)


def _room(outcome: Outcome) -> Iterator[Effect]:
    most = outcome.ceiling
    cause, is_as_large = "", outcome.keeps_shape and (most or 0) >= outcome.count
    if outcome.change.after and most is not None and not is_as_large and most < (outcome.need or 0):
        limit = "`max_size`" if outcome.scales else "With no autoscaler, its size"
        cause = f"{limit} is {most}, and today's pods need {count(outcome.need or 0, 'node')}. "
    if homeless := outcome.homeless:
        detail = (
            f"{cause}The cluster's other nodes have no room for {count(len(homeless), 'pod')} of "
            f"{names(pod.workload_key for pod in homeless)}, and no other pool would add any."
        )
        level: Level = "warning" if outcome.pools_change else "failure"
        yield Effect("stranded", level, "no-room", detail)
    elif cause:
        yield Effect(
            "stranded", "warning", "group-too-small", f"{cause}The rest must run elsewhere."
        )


def _evictions(outcome: Outcome) -> Iterator[Effect]:
    pods, before = outcome.today.pods, outcome.change.before
    if not outcome.loses_nodes:
        added = set(outcome.written.taints or ()) - set((before and before.taints) or ())
        taints = [each for each in added if each.effect == "NoExecute"]
        pods = [p for p in pods if not all(tolerates(p.rules.tolerations, t) for t in taints)]
        if pods:
            detail = (
                f"The taint {names(taints)} evicts {count(len(pods), 'pod')} at once, and PDBs "
                f"will not stop it: {names(pod.workload_key for pod in pods)}."
            )
            yield Effect("disruption", "warning", "taint-evicts", detail)
    yield from eviction_effects(pods, outcome.cluster)


def _shapes(outcome: Outcome) -> Iterator[Effect]:
    if outcome.count and INSTANCE_TYPES in outcome.change.replacing:
        group = copy(outcome.after)
        group.instances = [each.instance for each in outcome.offerings]
        for finding in mixed_shapes(group):
            yield Effect("validity", "warning", finding.code, finding.detail)
