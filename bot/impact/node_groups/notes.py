"""What a change to a managed node group does, in sentences."""

import shlex
from collections.abc import Iterator, Mapping
from copy import copy

from bot.impact.evictions import eviction_notes, node_data_notes
from bot.impact.new_nodes import Route, bundle_note
from bot.impact.node_groups.outcome import GroupOutcome
from bot.impact.pool_checks.instance_types import mixed_shapes
from bot.model import keys
from bot.model.node_groups import ADDRESS, DESIRED_SIZE, INSTANCE_TYPES, MAX_SIZE, NAME
from bot.model.notes import Level, Note, about, workloads_of
from bot.model.quantity import scaled_count
from bot.model.text import code, count, listed, money, names
from bot.simulation.blockers.eviction import disruption_budget

ADDS_GROUP = "group-added"

_USE_LATEST = "`use_latest_ami_release_version`"
_DESTROYS_FIRST = (
    "Without `create_before_destroy` and a generated name, Terraform removes the old group "
    "before the new one exists, and all its pods are down until then."
)


def notes_of(outcome: GroupOutcome) -> Iterator[Note]:
    rules = (_replacement, _order, _stalls, _start, _bounds, _evictions, _shapes, _bundled)
    for rule in (*rules, _images, _unreadable):
        yield from rule(outcome)


def arrival(outcome: GroupOutcome) -> str:
    if outcome.successor:
        return "Only once the old nodes are drained, and a second pull request has removed them."
    return (
        f"On apply, when Terraform {'replaces' if outcome.change.after else 'removes'} the group."
    )


def way_back(outcome: GroupOutcome) -> str:
    if outcome.successor:
        return (
            "Before the drain, revert the merge and apply. After it, first uncordon the old nodes "
            "and drain the new ones."
        )
    if outcome.change.after is None:
        return "Revert the merge and apply. That creates the group again, with new nodes."
    return "Revert the merge and apply. That replaces the group, and all its nodes, again."


def effect(outcome: GroupOutcome, new_nodes: int) -> str:
    if outcome.successor:
        return (
            "The merge only adds nodes, so it costs more until you have drained the old ones. "
            "nodeopt then opens a second pull request, which removes them."
        )
    if not outcome.change.replacing:
        return next(_replacement(outcome)).text
    return (
        f"This replaces all {count(outcome.count, 'node')} at once, and PDBs will not stop it. "
        f"It evicts {count(len(outcome.today.pods), 'pod')}, which need "
        f"{count(new_nodes, 'new node')}."
    )


def steps(outcome: GroupOutcome) -> Iterator[Note]:
    if outcome.change.after is None:
        text = (
            f"Just before you apply, drain {code(outcome.change.name)} once more, since pods may "
            f"have come back: {_kubectl('drain', outcome.change.name)}."
        )
        if not outcome.count:
            text = f"Just before you apply, see that {code(outcome.change.name)} still has no node."
        yield Note("replacement", "step", "drain-group", text)
        return
    if not outcome.written.is_read:
        text = (
            f"Make `desired_size` at least {outcome.start}, so that the new group holds every pod, "
            "and raise `max_size` so that it can grow as large as today's."
        )
        yield Note("replacement", "step", "set-sizes", text)
    if outcome.successor:
        for name, text in _steps_of_a_move(outcome):
            yield Note("replacement", "step", name, text)
    elif outcome.written.replaces_safely:
        text = "See that `terraform plan` creates the new group before it destroys the old one."
        yield Note("replacement", "step", "plan", f"{text} Then apply.")
    else:
        for name, text in _safe_steps(outcome.change.name).items():
            yield Note("replacement", "step", name, text)


def _kubectl(verb: str, group: str) -> str:
    flags = " --ignore-daemonsets --delete-emptydir-data" if verb == "drain" else ""
    return code(f"kubectl {verb} -l {shlex.quote(f'{keys.NODE_GROUP}={group}')}{flags}")


def _steps_of_a_move(outcome: GroupOutcome) -> Iterator[tuple[str, str]]:
    """Yield the steps of a move. One that names no group is said once for all zonal siblings."""
    old, least = outcome.change.name, outcome.today.definition.min_size
    yield (
        "add-group",
        "See that `terraform plan` only adds, and apply. Once the new nodes are Ready, cordon all "
        "the old ones, so that each pod moves only once.",
    )
    drain = f"Drain {code(old)}: {_kubectl('drain', old)}. That obeys PDBs, so it may wait."
    if outcome.scales:
        kept = f"its `min_size` of {least}" if least is not None else "its `min_size`"
        drain += (
            f" The autoscaler removes the empty nodes only down to {kept}. If it adds a node to "
            "this group meanwhile, drain again."
        )
    yield "drain-group", drain
    yield "remove-group", "Merge the pull request that nodeopt opens once the drain has finished."


def _safe_steps(name: str) -> dict[str, str]:
    return {
        "add-group": "Add a second group with these values, and apply.",
        "drain-group": f"Drain the old one: {_kubectl('drain', name)}.",
        "remove-group": (
            "Once the drain has finished, and no pod keeps data there, remove the old group."
        ),
    }


def _replacement(outcome: GroupOutcome) -> Iterator[Note]:
    change, size = outcome.change, outcome.count
    share = f"{size:,} of {count(size, 'node')} will be"
    if change.before is None:
        nodes = "" if outcome.start is None else f" with {count(outcome.start, 'node')}"
        yield Note("replacement", "notice", "group-created", f"The group is created{nodes}.")
    elif outcome.successor:
        yield _addition(outcome, outcome.successor)
    elif not size:
        name = "group-deleted" if change.after is None else "scaled-to-zero"
        yield Note("replacement", "notice", name, "The group is scaled to zero, so no node goes.")
    elif change.after is None:
        detail = f"{share} removed at once with the group, and PDBs will not stop it."
        yield Note("replacement", "warning", "group-deleted", detail)
    elif change.replacing:
        detail = (
            f"{share} replaced. Terraform replaces all {count(size, 'node')} at once, and PDBs "
            f"will not stop it: a change of {_fields(change.replacing)} takes a new group."
        )
        yield Note("replacement", "warning", "group-replaced", detail, about(change.replacing))
    elif change.rolling:
        detail = (
            f"{share} replaced in a rolling update{_pace(outcome)}, for {_fields(change.rolling)}."
        )
        yield Note("replacement", "warning", "rolling-update", detail, about(change.rolling))
    else:
        detail = f"0 of {count(size, 'node')} will be replaced."
        yield Note("replacement", "notice", "in-place", detail)


def _addition(outcome: GroupOutcome, successor: str) -> Note:
    text = f"{code(successor)} is added beside {code(outcome.change.name)}"
    if outcome.start and outcome.offerings and all(map(outcome.today.rate, outcome.offerings)):
        one = max(outcome.after.spend_on([offering]) for offering in outcome.offerings)
        amount = money(one * outcome.start, outcome.cluster.currency, 0)
        text += f" with {count(outcome.start, 'node')}: up to {amount} a month while both run"
    return Note("replacement", "warning", ADDS_GROUP, f"{text}.", (successor,))


def _fields(arguments: Mapping[str, object]) -> str:
    return listed(map(code, arguments))


def _pace(outcome: GroupOutcome) -> str:
    if not (most := outcome.written.max_unavailable):
        return ""
    if most.endswith("%"):
        return f", {most} (about {scaled_count(most, outcome.count)}) at a time"
    return f", {most} at a time"


def _order(outcome: GroupOutcome) -> Iterator[Note]:
    change, written = outcome.change, outcome.written
    if not (change.replacing and change.before and change.after):
        return
    steps = "The safe way: " + " ".join(_safe_steps(change.name).values())
    keeps_name = not written.generated_name and NAME not in change.replacing
    if not written.is_read:
        risk = "Its sizes are not known." if outcome.successor else _DESTROYS_FIRST
        detail = f"nodeopt has not read its Terraform. {risk}"
        yield Note("disruption", "warning", "terraform-unread", detail)
    elif outcome.successor:
        return
    elif ADDRESS in change.replacing:
        old, new = map(code, change.replacing[ADDRESS])
        clash = " The new one fails if its name is still taken." if keeps_name else ""
        cure = steps if len(change.replacing) > 1 else "A `moved` block would keep the group."
        detail = (
            f"Terraform sees {old} and {new} as two groups, and removes the old one without "
            f"waiting for the new one, even with `create_before_destroy`.{clash} {cure}"
        )
        yield Note("replacement", "unsafe", "address-changed", detail)
    elif not written.create_before_destroy:
        yield Note("disruption", "unsafe", "destroy-before-create", f"{_DESTROYS_FIRST} {steps}")
    elif keeps_name:
        detail = (
            "With `create_before_destroy` and a fixed name, EKS rejects the new group, since the "
            "old one still has that name. Change the name too, or have it generated."
        )
        yield Note("validity", "failure", "name-collision", detail)


def _images(outcome: GroupOutcome) -> Iterator[Note]:
    change = outcome.change
    if change.follows_latest_image and outcome.count and not outcome.loses_nodes:
        detail = (
            "If AWS has released an AMI since the last apply, this one also rolls every node: "
            f"{_USE_LATEST} is on, as it is by default from version 21 of the EKS module."
        )
        yield Note("replacement", "notice", "latest-image", detail)
    if change.follows_latest_image and change.in_place.get("release_version", ("", ""))[1]:
        detail = f"The module ignores `ami_release_version` until {_USE_LATEST} is `false`."
        yield Note("validity", "warning", "ignored-release", detail)


def _unreadable(outcome: GroupOutcome) -> Iterator[Note]:
    written, group = outcome.change.after, code(outcome.change.name)
    if written is None:
        return
    if outcome.is_new and written.instance_types is None:
        detail = f"The instance types of {group} cannot be read, so today's were assumed."
        yield Note("stranded", "unjudged", "unreadable-types", detail, (INSTANCE_TYPES,))
    if strange := about(set(written.instance_types or ()) - outcome.cluster.catalogue.keys()):
        detail = f"{group} lists {names(strange)}, which nodeopt does not know. Check the spelling."
        yield Note("stranded", "unjudged", "unknown-types", detail, strange)
    if outcome.start is None:
        detail = f"The apply sets {group} to its `desired_size`, which cannot be read."
        yield Note("stranded", "unjudged", "unreadable-size", detail, (DESIRED_SIZE,))


def _stalls(outcome: GroupOutcome) -> Iterator[Note]:
    change = outcome.change
    if not outcome.loses_nodes:
        return
    verdicts = {
        pod.workload_key: disruption_budget(pod, outcome.cluster) for pod in outcome.today.pods
    }
    if not (details := sorted({verdict.detail for verdict in verdicts.values() if verdict})):
        return
    budgets = about(workload for workload, verdict in verdicts.items() if verdict)
    held = " ".join(details[:5])
    if len(details) > 5:
        held += f" There are {len(details) - 5} more."
    if outcome.successor:
        name, end = "drain-stalls", "The drain of the old group would never finish."
    elif change.replacing or change.after is None:
        name, end = "pdb-overridden", "EKS ends their nodes anyway, after a few minutes."
    elif outcome.written.forces_update:
        name, end = "pdb-overridden", "With `force_update_version`, EKS ends their nodes anyway."
    else:
        name, end = "update-stalls", "EKS waits 15 minutes for a drain, and then the update fails."
    yield Note("disruption", "unsafe", name, f"{held} {end}", budgets)


def _start(outcome: GroupOutcome) -> Iterator[Note]:
    """Say what comes of the apply's setting the group to its written `desired_size`."""
    start, size, change = outcome.start, outcome.count, outcome.change
    if start is None or not (change.before and change.after and outcome.written.is_read):
        return
    need = (outcome.need or 0) if outcome.is_new or start < size else 0
    resets = (
        f"`desired_size` is {start} and the group runs {count(size, 'node')}. The apply resets it"
    )
    short = ""
    if need > start:
        until = " until the autoscaler adds nodes" if outcome.scales else ""
        short = f" Today's pods need {need}, so some have no room in it{until}."
    if outcome.is_new and (short or (start < size and not outcome.successor)):
        detail = f"{resets}: the new group starts with {start}.{short}"
        if short:
            also = " and `max_size`" if need > (outcome.written.max_size or need) else ""
            detail += f" Raise `desired_size`{also} to {need}."
        level: Level = "unsafe" if short else "notice"
        yield Note("disruption", level, "starts-small", detail, (DESIRED_SIZE,))
    elif not outcome.is_new and start < size:
        cure = " Add it to `ignore_changes`." if outcome.scales else ""
        detail = (
            f"{resets}, which removes {count(size - start, 'node')} at once, and PDBs will not "
            f"stop it.{short}{cure}"
        )
        yield Note("disruption", "warning", "size-reset", detail, (DESIRED_SIZE,))
    elif not outcome.is_new and start > size:
        detail = f"{resets}, which adds {count(start - size, 'node')}."
        yield Note("disruption", "notice", "size-reset", detail, (DESIRED_SIZE,))


def _bounds(outcome: GroupOutcome) -> Iterator[Note]:
    """Warn of new bounds that exclude the live size, which the provider sends along."""
    before, written, size = outcome.change.before, outcome.written, outcome.count
    if outcome.is_new or not (before and written.ignores_desired_size):
        return
    least, most = written.min_size, written.max_size
    if written.desired_size != before.desired_size:
        detail = f"Terraform ignores changes to `desired_size`, so the group stays at {size}."
        yield Note("validity", "notice", "ignored-size", detail, (DESIRED_SIZE,))
    if least is not None and least != before.min_size and least > size:
        bound, value = "min_size", least
    elif most is not None and most != before.max_size and most < size:
        bound, value = MAX_SIZE, most
    else:
        return
    detail = (
        f"EKS rejects a {code(bound)} of {value} while the group's desired size is {size}, and "
        "Terraform leaves that alone. Scale the group first, with "
        "`aws eks update-nodegroup-config`."
    )
    yield Note("validity", "warning", "size-out-of-bounds", detail, (bound,))


def room(outcome: GroupOutcome) -> Iterator[Note]:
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
        level: Level = "unsafe" if outcome.pools_change else "failure"
        yield Note("stranded", level, "no-room", detail, workloads_of(homeless))
    elif cause:
        yield Note(
            "stranded",
            "unsafe",
            "group-too-small",
            f"{cause}The rest must run elsewhere.",
            (MAX_SIZE if outcome.scales else DESIRED_SIZE,),
        )


def _evictions(outcome: GroupOutcome) -> Iterator[Note]:
    if outcome.loses_nodes:
        yield from node_data_notes(outcome.today.node_names, outcome.cluster, "failure")
        yield from eviction_notes(outcome.today.pods, outcome.cluster)
    elif pods := list(filter(outcome.taints_evict, outcome.today.pods)):
        detail = (
            f"The taint {names(outcome.evicting_taints)} evicts {count(len(pods), 'pod')} at once, "
            f"and PDBs will not stop it: {names(workloads_of(pods))}."
        )
        yield Note("disruption", "warning", "taint-evicts", detail, workloads_of(pods))
        yield from eviction_notes(pods, outcome.cluster)


def _bundled(outcome: GroupOutcome) -> Iterator[Note]:
    """Name a new shape that comes with Spot, which needs only more types of today's shape."""
    if not outcome.keeps_shape and Route(outcome.today, outcome.after, ()).adds_spot:
        yield bundle_note("Spot", [INSTANCE_TYPES])


def _shapes(outcome: GroupOutcome) -> Iterator[Note]:
    if outcome.count and INSTANCE_TYPES in outcome.change.replacing:
        group = copy(outcome.after)
        group.instances = [offering.instance for offering in outcome.offerings]
        for finding in mixed_shapes(group):
            yield Note(
                "validity",
                "warning",
                finding.code,
                finding.detail,
                about(instance.name for instance in group.instances),
            )
